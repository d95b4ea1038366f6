"""Source text into shapes and rows. A shape is parsed once, however many lines have it.

One regular expression cuts the addresses and tags out of many lines at a time, which leaves a
skeleton for each. A line joins the shape of its skeleton if its numbers are beyond doubt: in range,
aligned as the manual asks, and equal where operands share a port. Any other line is parsed by
itself, and so is a line that a diagnostic points at. So messages never see a template.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice, repeat
from operator import and_
from typing import NamedTuple

from vsm.arch import COLLECT, EMIT, MV, PLACES, WAIT, Opcode
from vsm.arch.caches import statement_cache
from vsm.arch.chip import CHUNK, CYCLES
from vsm.arch.shapes import Row, Shape, Shaped, Site, Slot, operands_of, site_of
from vsm.arch.statements import Move, Operand, Statement, Step
from vsm.arch.transfers import MV_UNIT, l1bm_rate
from vsm.syntax.datalines import LETTERS
from vsm.syntax.parse import masked, parse_line, read_lines
from vsm.text import limits
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic
from vsm.text.listing import Listing
from vsm.text.source import Source, code_of

_DIGITS = 9
_DECIMAL = f"[0-9]{{1,{_DIGITS}}}+"
# The name of a memory, then one address or a list of four. A tag is i01 to i3f.
_ADDRESSES = re.compile(
    rf"(\$l{{0,2}}+[rsmnbcpd]t?+\[?+)"
    rf"((?<!\[){_DECIMAL}(?![0-9xob])|(?<=\[){_DECIMAL}(?:,{_DECIMAL}){{3}}(?=\]))"
)
_TAG = re.compile(r"i(?:(?<=wait i)|(?<=[/0-9]i))(?!00)([0-3][0-9a-fA-F])(?![0-9a-fA-F])")
# In a skeleton, which has no comment, these stand for what was cut out.
_ADDRESS_HOLE, _TAG_HOLE = "#", "!"
_KEPT_SKELETONS = 1 << 16
_BANKS = ("grf", "lm")


class _Pattern(NamedTuple):
    """A shape, and what the numbers of a line must satisfy to have it."""

    shape: Shape
    forbidden: Row  # for each address, the bits that must be clear
    ties: tuple[tuple[int, int], ...]  # the addresses that must be equal


class Spelt(Shaped):
    """Gives each statement as its own line spells it, with the right spans."""

    def __init__(self, statements: Shaped, lines: list[int], source: Source) -> None:
        super().__init__(statements.shapes, statements.rows)
        self._lines, self._source = lines, source

    def statement(self, position: int) -> Statement:
        template = self.shapes[position].template
        if not isinstance(template, Step | Move):
            return template
        statement = parse_line(self._source.line(self._lines[position])).content
        assert isinstance(statement, Step | Move)
        setting = template.setting if isinstance(template, Step) else None
        return masked(statement, setting) if setting else statement


def parse_shapes(source: Source, tick: Tick | None = None) -> tuple[Listing, list[Diagnostic]]:
    """What `parse` gives, but with the statements as a `Shaped`."""
    statements, lines, diagnostics = read_lines(source, tick, _Cutter().cut)
    return Listing(Spelt(statements, lines, source), lines, source), diagnostics


class _Cutter:
    """Remembers the skeletons and the numbers of one source, which both recur."""

    def __init__(self) -> None:
        self.number = lru_cache(maxsize=None)(int)
        self.skeleton = lru_cache(maxsize=_KEPT_SKELETONS)(_skeleton)

    def cut(self, texts: Sequence[str]) -> Iterator[tuple[str, tuple[Shape, Row]]]:
        """Those of the lines that have a shape, each with that and its row."""
        texts = [text for text in texts if len(text) <= limits.DATA_LINE_CHARACTERS]
        pieces = _ADDRESSES.split("\n".join([code_of(text).rstrip(" \t") for text in texts]))
        numbers = tuple(map(self.number, ",".join(pieces[2::3]).split(","))) if pieces[1:] else ()
        pieces[2::3] = repeat(_ADDRESS_HOLE, len(pieces) // 3)
        pieces = _TAG.split("".join(pieces))
        tags = map(int, pieces[1::2], repeat(16))
        skeletons = map(self.skeleton, f"i{_TAG_HOLE}".join(pieces[::2]).split("\n"))
        start = 0
        for text, (addresses, tagged, pattern) in zip(texts, skeletons, strict=False):
            row = numbers[start : (start := start + addresses)]
            if tagged:
                row += tuple(islice(tags, tagged))
            if pattern:
                shape, forbidden, ties = pattern
                tied = not ties or all(row[first] == row[second] for first, second in ties)
                if tied and not any(map(and_, row, forbidden)):
                    yield text, (shape, row)


def _skeleton(skeleton: str) -> tuple[int, int, _Pattern | None]:
    """How many addresses and how many tags were cut out of the line, and its pattern if any."""
    lists, tags = skeleton.count("[" + _ADDRESS_HOLE), skeleton.count(_TAG_HOLE)
    addresses = skeleton.count(_ADDRESS_HOLE) + (CYCLES - 1) * lists
    too_long = len(skeleton) + (_DIGITS + 1) * addresses + tags > limits.STATEMENT_CHARACTERS
    skeleton = " ".join(filter(None, skeleton.replace("\t", " ").split(" ")))
    is_data = skeleton[:2].rstrip(" ") in LETTERS
    plain = is_data or too_long or "%" in skeleton or tags > 1
    return addresses, tags, None if plain else _pattern(skeleton)


@statement_cache(1 << 12)  # an editor or a judge assembles nearly the same text again and again
def _pattern(skeleton: str) -> _Pattern | None:
    """None unless the template is a valid instruction in which each hole has a site."""
    pieces = skeleton.replace(_TAG_HOLE, "01").split(_ADDRESS_HOLE)
    counts = [CYCLES if piece.endswith("[") else 1 for piece in pieces[:-1]]
    spelt = [piece + ",".join("0" * n) for piece, n in zip(pieces, counts, strict=False)]
    template, problems = parse_line("".join(spelt) + pieces[-1])
    if problems or not isinstance(template, Step | Move):
        return None
    # Each hole's last column in the template, and the indices of its numbers in the row.
    ends, firsts = accumulate(map(len, spelt)), accumulate(counts, initial=0)
    holes = [(end, range(k, k + n)) for end, k, n in zip(ends, firsts, counts, strict=False)]
    slots: dict[Site, Slot] = {}
    forbidden: dict[int, int] = {}
    sharers: dict[object, tuple[Operand, Sequence[int]]] = {}  # the first operand of each port
    ties: list[tuple[int, int]] = []
    for opcode, operand, writes in operands_of(template):
        start, stop = operand.span
        own = next((indices for end, indices in holes if start < end <= stop), range(0))
        if operand.kind in _BANKS:
            port = operand.place, writes and operand.kind == "grf"  # an LM has one port
            first, theirs = sharers.setdefault(port, (operand, own))
            if (len(theirs), first.stride) != (len(own), operand.stride):
                return None
            ties += [pair for pair in zip(theirs, own, strict=True) if pair[0] != pair[1]]
        if own:
            slots[site_of(opcode, operand, writes)] = tuple(own) * (CYCLES // len(own))
            forbidden |= dict.fromkeys(own, ~_free_bits(opcode, operand))
    tagged = template.tag if isinstance(template, Move) else WAIT in template.units
    if len(forbidden) != sum(counts) or (_TAG_HOLE in skeleton and not tagged):
        return None
    shape = Shape(template, slots, len(forbidden) if _TAG_HOLE in skeleton else None)
    return _Pattern(shape, tuple(forbidden[k] for k in sorted(forbidden)), tuple(ties))


def _free_bits(opcode: Opcode, operand: Operand) -> int:
    """The bits of an address that can be set without an error or a warning."""
    size = PLACES[operand.place].size
    if operand.kind in _BANKS:
        return size - operand.length
    if opcode.unit == MV:
        return size - (CHUNK if operand.place == "d" else MV_UNIT)
    if opcode.unit in (EMIT, COLLECT):
        pair = opcode.name == "l1bmp" and operand.length == 4  # doubtful at 57 to 63 modulo 64
        return size - (2 * CYCLES if pair else l1bm_rate(opcode, operand))
    sides = (side for side in ("source", "destination") if opcode.row[side] == operand.place)
    return size - max(int(opcode.row[f"{side}_rate"]) for side in sides)

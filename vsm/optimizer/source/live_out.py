"""The live-out places of a file: from `--keep`, from a testcase, or by default."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import depth, members, number
from vsm.arch.statements import Operand
from vsm.assembler.program import listing_of
from vsm.engine.cells import Cells, word_rows
from vsm.ir.effects import bits, region, touched
from vsm.ir.lower import Lowered
from vsm.ir.ops import START, Access
from vsm.ir.ports import Ports
from vsm.ir.spaces import BASES, SPACES
from vsm.ir.stream import each_lowered
from vsm.judge.testcase import Options, Testcase, output_cells, suffix_program
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.regions import (
    BANKS,
    EVERYTHING,
    MEMORIES,
    SEGMENTED,
    Range,
    Regions,
    accesses,
    ranges,
    runs,
    whole,
    wrapped,
)
from vsm.syntax.grammar import Token
from vsm.syntax.numbers import natural
from vsm.syntax.operands import parse_operand
from vsm.syntax.parse import NOP
from vsm.text.diagnostics import Problem, quoted

# Both differ from giving no place at all. Only the first asks for a program without results.
_NOTHING, _EMPTY = [Range("t", 0, 0)], [Range("r", 0, 0)]
_TITLES = {PLACES[name].title: name for name in "rsmntbcpd"}


def spelt(text: str) -> list[Range]:
    """One argument of `--keep`. Raises ValueError."""
    if text == "nothing":
        return _NOTHING
    if text in _TITLES:
        return [whole(_TITLES[text])]
    word, colon, count = text.partition(":")
    try:
        operand = parse_operand(Token(word, (0, len(word))))
        if operand.name or operand.place not in MEMORIES:
            raise Problem("S32", "it is not in a memory")
        if colon and not (count.isascii() and count.isdigit()):
            raise Problem("S3", "a decimal count follows the `:`")
        return _spelt(operand, natural(count) if colon else None) or _EMPTY
    except Problem as problem:
        forms = "an operand such as `$ln0v`, a range such as `$d64:256`, or a memory such as `LM1`"
        raise ValueError(f"cannot keep {quoted(text)}: {problem.message}; give {forms}") from None


def _spelt(operand: Operand, count: int | None) -> list[Range]:
    place, start, banked = operand.place, operand.address, operand.kind in ("grf", "lm")
    if place in SEGMENTED:
        location = operand.group, operand.l2b, None, None, None
        chosen = frozenset(map(number, product(*members(location, SPACES[place].level))))
        return wrapped(place, start, 1 if count is None else count, chosen)
    if place == "b" or (banked and count is not None):
        unit = operand.length if banked else operand.length // 2
        return wrapped(place, start, unit * (1 if count is None else count), None)
    if banked or operand.kind == "flags":
        return ranges(Ports(NOP.expressions[0], START, False).write(operand._replace(mask=None)))
    return [whole(place)]


def _checked(cells: Cells) -> Iterator[Range]:
    place = cells.place
    if place in SEGMENTED:
        located = cells.locations[:, : depth(SPACES[place].level)]
        for location in np.unique(located, axis=0):
            addresses = cells.addresses[(located == location).all(axis=1)] % SPACES[place].size
            member = frozenset([number(tuple(location.tolist()))])
            yield from runs(place, np.unique(addresses).tolist(), member)
    elif PLACES[place].kind == "matrix":
        yield whole(place)
    else:
        yield from runs(place, np.unique(word_rows(cells) // SPACES[place].words).tolist())


def suffix_of(testcase: Testcase | None) -> list[Lowered]:
    suffix = testcase and suffix_program(testcase, Options())
    return each_lowered(listing_of(suffix).statements) if suffix else []


def of_testcase(testcase: Testcase, program: Sequence[Lowered]) -> list[Range]:
    """The places of its outputs, and all that its suffix reads."""
    found = [each for cells in output_cells(testcase) for each in _checked(cells)]
    suffix = suffix_of(testcase)
    if live_registers(suffix)[0]:
        raise Problem("X6", "the testcase's suffix reads what the solution's last step forwards")
    based = program[-1].after.based if program else ()
    for read in (each for lowered in suffix for op in lowered.ops for each in op.reads):
        if read.space in MEMORIES:
            found += [whole(read.space)] if read.space in based else ranges(read)
    return found + [whole(BASES[lm]) for lm in based if suffix]


_ROOM = (*BANKS, "t")  # where named values can be


def by_default(program: Sequence[Lowered]) -> Sequence[Range]:
    """Every memory. Named values need room, so where they can be, only the program's addresses."""
    used = list(accesses(program))
    if not any(each.name for each in used):
        return EVERYTHING
    own = {part: None for each in used if each.memory in _ROOM for part in ranges(each)}
    return [*own, *(each for each in EVERYTHING if each.space not in _ROOM)]


def _written(program: Sequence[Lowered]) -> Iterator[Access]:
    writes = (write for each in set(program) for op in each.ops for write in op.outputs)
    return (each for each in writes if each.memory in MEMORIES)


def misses(kept: Sequence[Range], program: Sequence[Lowered]) -> bool:
    """Whether the program has results, and these places hold none of them."""
    if any(each in _NOTHING for each in kept):
        return False
    regions, writes = Regions(program, kept), list(_written(program))
    cells = defaultdict[str, int](int)
    for part in kept:
        cells[part.space] |= regions.cells(part)
    return bool(writes) and not any(cells[x.space] & regions.touched(x) for x in writes)


def taken(program: Sequence[Lowered], kept: Sequence[Range]) -> list[str]:
    """What it writes in the GRFs, the LMs and T beside the kept places, as `--keep` spells it."""
    cells = dict.fromkeys(_ROOM, 0)
    for write in (each for each in _written(program) if each.space in cells):
        cells[write.space] |= touched(write)
    for part in (each for each in kept if each.space in cells):
        cells[part.space] &= ~region(part.space, part.start, part.stop - part.start)
    parts = (
        part
        for space in sorted(BANKS, key="rsmn".index)
        for part in runs(space, bits(cells[space]))
    )
    return [f"${x.space}{x.start}:{x.stop - x.start}" for x in parts] + ["T"] * bool(cells["t"])

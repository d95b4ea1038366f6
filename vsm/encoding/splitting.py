"""Machine words into shapes and rows, as `syntax/shapes.py` does it for lines of source."""

from functools import cache
from typing import NamedTuple

from vsm.arch import MV, PLACES, Opcode
from vsm.arch.chip import CYCLES
from vsm.arch.shapes import Row, Shape, Site, Slot, operands_of, site_of
from vsm.arch.statements import Operand
from vsm.arch.transfers import MV_UNIT, l1bm_rate
from vsm.encoding.decode import decode
from vsm.encoding.encode import encode_template
from vsm.encoding.shapes import Encoded
from vsm.encoding.words import TAG_FIELDS, Word, address_bits, layout


class _Number(NamedTuple):
    """Where a word holds a number of the row."""

    shift: int
    bits: int  # of the field. Those that do more than move the address are left in the template
    unit: int


class _Form(NamedTuple):
    """What words have in common that differ only in their address fields and their tag."""

    numbers: list[_Number]
    slots: dict[Site, Slot]
    tag: int | None
    kept: int  # the bits of the word that the template keeps,
    added: int  # and the one that it gets for a tag


class WordShapes:
    """Finds the shapes of the words of one file."""

    def __init__(self) -> None:
        self._form = cache(_form)
        self._shapes: dict[Word, Encoded] = {}

    def split(self, word: Word) -> tuple[Encoded, Row]:
        """Raises Problem for bits that mean nothing."""
        kind, bits = word
        tag_bits = layout(kind).bits_of([TAG_FIELDS[kind]])
        lowest_tag = tag_bits & -tag_bits if bits & tag_bits else 0
        bare = Word(kind, bits & ~address_bits(kind) & ~tag_bits | lowest_tag)
        form = self._form(bare)
        row = tuple([(bits >> shift & held) * unit for shift, held, unit in form.numbers])
        template = Word(kind, bits & form.kept | form.added)
        if template not in self._shapes:
            statement = decode(template)
            shape, fields = (
                Shape(statement, form.slots, form.tag),
                encode_template(statement, kind)[1],
            )
            self._shapes[template] = Encoded(template, 1, shape, fields)
        return self._shapes[template], row


def _form(bare: Word) -> _Form:
    statement, places = decode(bare), layout(bare.kind)
    alignments = {site_of(*each): _alignment(*each[:2]) for each in operands_of(statement)}
    numbers: list[_Number] = []
    indices: dict[Site, list[int]] = {}
    known: dict[str, int] = {}  # operands that share a port share its fields
    tag, added = None, 0
    for name, site, _, address, unit in encode_template(statement, bare.kind)[1]:
        if site:
            if name not in known:
                known[name], free = len(numbers), PLACES[site[0]].size - alignments[site]
                numbers.append(_Number(places.shift(name), free // unit, unit))
            indices.setdefault(site, []).append(known[name])
        elif address:
            tag, added = len(numbers), 1 << places.shift(name)
            numbers.append(_Number(places.shift(name), (1 << places.widths[name]) - 1, 1))
    slots = {site: tuple(found * CYCLES)[:CYCLES] for site, found in indices.items()}
    return _Form(numbers, slots, tag, ~sum(x.bits << x.shift for x in numbers), added)


def _alignment(opcode: Opcode, operand: Operand) -> int:
    """The decoder ignores the lower bits of the address, or finds something else in them."""
    if operand.kind in ("grf", "lm"):
        return operand.length
    if opcode.name == "l1bmd":
        return l1bm_rate(opcode, operand)
    return MV_UNIT if opcode.unit == MV and operand.place == "c" else 1

"""Shapes as the machine sees them: a word, and the fields in it that take a row's numbers."""

from collections.abc import Iterable

from vsm.arch import PLACES
from vsm.arch.caches import statement_cache
from vsm.arch.shapes import Row, Shape
from vsm.arch.statements import Move, Step
from vsm.encoding.decode import decode
from vsm.encoding.encode import AddressField, encode_template
from vsm.encoding.words import Word, layout


class Encoded(Shape):
    """Its template is decoded from its word, so that the two cannot differ."""

    __slots__ = "_addresses", "_tag_shift", "bits", "kind", "repeat"

    def __init__(
        self,
        word: Word,
        repeat: int = 1,
        spelt: Shape | None = None,
        fields: Iterable[AddressField] = (),
    ) -> None:
        """`spelt` is the shape whose template gave the word, and put its numbers in `fields`."""
        statement = decode(word)
        if repeat != 1 and isinstance(statement, Step):
            statement = Step(statement.expressions, repeat)
        spelt = spelt or Shape(statement)
        super().__init__(statement, spelt.slots, spelt.tag)
        (self.kind, self.bits), self.repeat = word, repeat
        self._addresses: list[tuple[int, int, int, int, int]] = []
        self._tag_shift = 0
        for name, site, cycle, address, unit in {each.name: each for each in fields}.values():
            shift = layout(self.kind).shift(name)
            if site is None:
                self._tag_shift = shift
            elif slot := self.slots.get(site):
                self._addresses.append((slot[cycle], address, PLACES[site[0]].size, unit, shift))

    def word(self, row: Row) -> Word:
        bits = self.bits
        for index, first, size, unit, shift in self._addresses:
            bits += (row[index] - size * (first < size <= first + row[index])) // unit << shift
        if self.tag is not None:
            bits += row[self.tag] - 1 << self._tag_shift  # a template's tag is 1
        return Word(self.kind, bits)


@statement_cache(1 << 12)  # an editor or a judge assembles nearly the same text again and again
def encoded(shape: Shape, kind: str) -> Encoded:
    """Of a step or an MV. Raises Problem if no word of this kind can hold it."""
    template = shape.template
    assert isinstance(template, Step | Move)
    word, fields = encode_template(template, kind)
    return Encoded(word, template.repeat if isinstance(template, Step) else 1, shape, fields)

"""Programs as a few shapes and many rows of numbers.

The chip has no branches, so a long program repeats a few statements with other addresses. Such a
statement is a shape: its template has 0 for each address and 1 for its tag, and a row holds the
numbers of one line.

    fvadd $lm8v $lr[0,2,8,10] $ln16v; wait i05      the line
    fvadd $lm0v $lr[0,0,0,0] $ln0v; wait i01        its template
    (8, 0, 2, 8, 10, 16, 5)                         its row

Whatever does not depend on these numbers is done once, on the template. Any statement is also a
shape by itself, with no slot and an empty row.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, count
from operator import attrgetter
from typing import overload

from vsm.arch import COLLECT, EMIT, MV, PLACES, WAIT, Opcode
from vsm.arch.caches import statement_cache
from vsm.arch.statements import Expression, Move, Operand, Statement, Step

Row = tuple[int, ...]
# Which address of a statement is meant: its memory, the agent that reaches it as in
# isa/hazards.tsv, and whether that writes. Operands with the same site have the same addresses.
Site = tuple[str, str, bool]
# For each cycle, the index in the row of the number that is added to the template's address.
Slot = tuple[int, ...]

_AGENTS = {EMIT: "EMIT", COLLECT: "COLLECT", MV: "MV"}
_NO_SLOTS: Mapping[Site, Slot] = {}


def site_of(opcode: Opcode, operand: Operand, writes: bool) -> Site:
    if PLACES[operand.place].level == "p":
        return operand.place, "PE", writes
    return operand.place, opcode.row.get("agent") or _AGENTS.get(opcode.unit, "PE"), writes


def operands_of(statement: Step | Move) -> Iterator[tuple[Opcode, Operand, bool]]:
    """Each with its opcode, and whether it is written."""
    if isinstance(statement, Move):
        yield statement.opcode, statement.source, False
        yield statement.opcode, statement.destination, True
        return
    for each in statement.expressions:
        yield from ((each.opcode, operand, False) for operand in each.inputs)
        yield from ((each.opcode, operand, True) for operand in each.outputs)


class Shape:
    """Compared by identity, so that work on one is cached cheaply."""

    __slots__ = "slots", "tag", "template"

    def __init__(
        self, template: Statement, slots: Mapping[Site, Slot] = _NO_SLOTS, tag: int | None = None
    ) -> None:
        self.template = template
        self.slots = slots
        self.tag = tag  # the index in the row of the tag of its MV or `wait`

    def __repr__(self) -> str:
        return f"<Shape {self.template!r}>"


@statement_cache(1 << 12)
def instance(shape: Shape, row: Row) -> Statement:
    """The template with the numbers of a row. It keeps the template's spans."""

    def moved(opcode: Opcode, operand: Operand, writes: bool) -> Operand:
        if not (slot := shape.slots.get(site_of(opcode, operand, writes))):
            return operand
        size, pairs = PLACES[operand.place].size, zip(operand.addresses, slot, strict=False)
        if len(operand.addresses) == 1:
            return operand._replace(addresses=(operand.address + row[slot[0]],))
        return operand._replace(addresses=tuple([(first + row[k]) % size for first, k in pairs]))

    def filled(expression: Expression) -> Expression:
        if expression.unit == WAIT and shape.tag is not None:
            return expression._replace(value=row[shape.tag])
        inputs = tuple([moved(expression.opcode, each, False) for each in expression.inputs])
        outputs = tuple([moved(expression.opcode, each, True) for each in expression.outputs])
        return expression._replace(inputs=inputs, outputs=outputs)

    template = shape.template
    if isinstance(template, Step):
        return Step(tuple(map(filled, template.expressions)), template.repeat, template.setting)
    assert isinstance(template, Move)
    return template._replace(
        source=moved(template.opcode, template.source, False),
        destination=moved(template.opcode, template.destination, True),
        tag=template.tag if shape.tag is None else row[shape.tag],
    )


class Shaped(Sequence[Statement]):
    """Statements as a shape and a row each. To ask for a statement builds it, which is slow."""

    def __init__(self, shapes: list[Shape], rows: list[Row]) -> None:
        self.shapes, self.rows = shapes, rows

    @classmethod
    def of(cls, statements: Sequence[Statement], part: slice | None = None) -> "Shaped":
        """Any statements in this form, or a part of them."""
        if isinstance(statements, Shaped):
            return Shaped(statements.shapes[part], statements.rows[part]) if part else statements
        chosen = statements[part] if part else statements
        shapes = {id(each): Shape(each) for each in {id(each): each for each in chosen}.values()}
        return Shaped([shapes[id(each)] for each in chosen], [()] * len(chosen))

    def statement(self, position: int) -> Statement:
        shape, row = self.shapes[position], self.rows[position]
        return instance(shape, row) if row else shape.template

    def take(self, positions: Sequence[int]) -> "Shaped":
        return Shaped([self.shapes[k] for k in positions], [self.rows[k] for k in positions])

    def positions(self, shapes: Iterable[Shape]) -> Iterator[int]:
        """Of the statements that have one of these shapes, in order."""
        chosen = set(shapes)
        return compress(count(), map(chosen.__contains__, self.shapes) if chosen else ())

    def tags(self) -> dict[int, int]:
        """By position, the tags that stand in rows. The others are in their templates."""
        shapes, rows = self.shapes, self.rows
        places = {each: each.tag for each in set(shapes) if each.tag is not None}
        return {k: rows[k][places[shapes[k]]] for k in self.positions(places)}

    def __len__(self) -> int:
        return len(self.shapes)

    def __iter__(self) -> Iterator[Statement]:
        return map(self.statement, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Statement: ...
    @overload
    def __getitem__(self, index: slice) -> list[Statement]: ...
    def __getitem__(self, index: int | slice) -> Statement | list[Statement]:
        if isinstance(index, slice):
            return list(map(self.statement, range(len(self))[index]))
        return self.statement(index)


def templates(statements: Sequence[Statement], part: slice = slice(None)) -> Sequence[Statement]:
    """The statements, quickly, for whoever looks at neither addresses, tags nor spans."""
    if isinstance(statements, Shaped):
        return list(map(attrgetter("template"), statements.shapes[part]))
    return statements[part]

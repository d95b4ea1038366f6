"""Forms that assemble with a warning. isa/caveats.tsv describes each under its name.

What only the spelling shows, the parser notes in the statement's `caveats`. The rest is found here.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache

from vsm import arch
from vsm.arch import ALU, COLLECT, EMIT, MAU, MREAD, MWRITE, PLACES
from vsm.arch.caches import statement_cache
from vsm.arch.chip import MABS, PES
from vsm.arch.shapes import Shaped
from vsm.arch.statements import Expression, Move, Operand, Span, Statement, Step
from vsm.arch.transfers import MV_UNIT, l1bm_rate, l1bm_side
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

UNKNOWN, FORBIDDEN, MISLEADING = "W9", "W10", "W12"
_WORDING = {
    UNKNOWN: ("the vendor's verdict is unknown on {form}", "vsm accepts it, and {meaning}"),
    FORBIDDEN: ("the manual forbids {form}", "the vendor's tools accept it, and {meaning}"),
    MISLEADING: ("{form} is not what it seems", "the vendor's tools accept it, but {meaning}"),
}
COMPILER_SPELLING = "compiler spelling"  # named once in a file, since each of its lines has it
_LAST_TAG = 0x3F
_Found = Iterator[tuple[str, Span | None]]


@cache
def _rows() -> dict[str, arch.Row]:
    return {row["name"]: row for row in arch.table("caveats")}


def problem(name: str, span: Span | None) -> Problem:
    row = _rows()[name]
    message, advice = (text.format_map(row) for text in _WORDING[row["code"]])
    return Problem(row["code"], message, span, advice)


def _is_bank(operand: Operand) -> bool:
    """Whether it has a length of its own, which T and the forwarding registers have not."""
    return operand.kind in ("grf", "lm")


def _alu(expression: Expression) -> _Found:
    opcode = expression.opcode
    if opcode.mnemonic[0] == "u" and opcode.row["unsigned"] == "no":
        yield "needless u", expression.span
    for operand in expression.inputs:
        if operand.convert and opcode.precision == "s":
            yield "rounded integers", operand.span


def _mau(expression: Expression) -> _Found:
    opcode = expression.opcode
    if opcode.rounds and opcode.precision in "fg":
        yield "rounded product" if expression.is_product else "rounded singles", expression.span
    if expression.is_product:
        matrix, vector = expression.inputs[:2]
        if matrix.addresses:
            yield "product address", matrix.span
        if matrix.length == 4:
            yield "wide matrix", matrix.span
        if vector.convert:
            yield "rounded block" if vector.convert == "r" else "widened block", vector.span


def _lines(matrix: Operand) -> _Found:
    if matrix.length == 4 and matrix.address % 2:
        yield "odd line", matrix.span


def _mwrite(expression: Expression) -> _Found:
    (source,), (matrix,) = expression.inputs, expression.outputs
    yield from _lines(matrix)
    if expression.opcode.precision == "h" and (source.convert or _is_bank(source)):
        length = 2 if source.convert else source.length
        if length != matrix.length:
            yield "short rows" if length < matrix.length else "long row", source.span


def _l1bm(expression: Expression) -> _Found:
    opcode, side = expression.opcode, l1bm_side(expression)
    if side.address % l1bm_rate(opcode, side):
        observed = opcode.name == "l1bmr4" and side.length == 2
        yield "unaligned quads" if observed else "unaligned", side.span
    if opcode.name == "l1bmp" and side.length == 4 and side.address % 64 > 56:
        yield "late pair", side.span
    if opcode.name == "l1bmm4@" and expression.value >= MABS // PES:
        yield "high mab", expression.span
    if opcode.name == "l1bmd" and expression.turnaround:
        wide = (each for each in expression.outputs if _is_bank(each) and each.length == 4)
        yield from (("wide turnaround", each.span) for each in wide)
    if not opcode.reduction:
        return
    gives_halves = opcode.rounds or opcode.precision == "h"
    if side.length == 2:
        if expression.inputs[0].convert and opcode.precision == "f" and not gives_halves:
            yield "cut singles", side.span
    elif gives_halves:
        yield "wide halves", side.span
    elif opcode.precision != "f" and opcode.reduction != "bor":
        yield "wide reduction", side.span


def _wait(expression: Expression) -> _Found:
    if expression.value > _LAST_TAG:
        yield "high tag", expression.span


_UNITS: dict[str, Callable[[Expression], _Found]] = {
    ALU: _alu,
    MAU: _mau,
    MWRITE: _mwrite,
    MREAD: lambda expression: _lines(expression.inputs[0]),
    EMIT: _l1bm,
    COLLECT: _l1bm,
    arch.WAIT: _wait,
}


def _step(step: Step) -> _Found:
    for expression in step.expressions:
        for name in expression.caveats:
            yield name, expression.span
        for operand in expression.inputs + expression.outputs:
            for name in operand.caveats:
                yield name, operand.span
            if operand.stride and operand.stride >= PLACES[operand.place].size:
                yield "long stride", operand.span
        if expression.unit in _UNITS:
            yield from _UNITS[expression.unit](expression)


def _move(move: Move) -> _Found:
    source, destination = sides = move.source, move.destination
    yield from ((name, None) for name in move.caveats)
    for side in sides:
        yield from ((name, side.span) for name in side.caveats)
        if side.place == "p" and side.address % MV_UNIT:
            yield "fine pdm", side.span
    if move.run and "di" not in (source.place, destination.place):
        yield "needless run", None
    if move.tag > _LAST_TAG:
        yield "high tag", None
    if source.place == destination.place == "p" and source.group == destination.group:
        yield "own pdm", destination.span


def _found(statement: Statement) -> _Found:
    if isinstance(statement, Step):
        return _step(statement)
    return _move(statement) if isinstance(statement, Move) else iter(())


@statement_cache(1 << 12)
def _names(template: Statement) -> frozenset[str]:
    return frozenset(name for name, _ in _found(template))


def warnings(listing: Listing, codes: Collection[str], once: bool = False) -> Iterator[Diagnostic]:
    """Those with one of `codes`, of the statements as they were parsed. `once`: for each form.

    No row of a shape has a doubtful address, so its template has the same caveats.
    """
    statements = Shaped.of(listing.statements)
    wanted = {name for name, row in _rows().items() if row["code"] in codes}
    coded = (each for each in set(statements.shapes) if isinstance(each.template, Step | Move))
    names = {each: _names(each.template) for each in coded}
    for position in statements.positions(each for each in names if names[each] & wanted):
        if names[statements.shapes[position]].isdisjoint(wanted):
            continue
        for name, span in _found(statements[position]):
            if name in wanted:
                if once or name == COMPILER_SPELLING:
                    wanted.remove(name)
                line = listing.lines[position]
                yield listing.source.diagnose(line, problem(name, span), "warning")

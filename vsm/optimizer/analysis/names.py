"""Named values as the user writes them: which are the same value, and how long each is."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, count
from typing import NamedTuple

from vsm.arch import ALU, EMIT, FORWARDS, MWRITE, NOFORWARD, opcode
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import NO_SPAN, Expression, Operand, Statement, Step, named
from vsm.ir.forwarding import consumed_words
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.ir.rewrites import copy, input_lengths, output_lengths
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.text.diagnostics import AssemblyError, Problem, quoted
from vsm.text.listing import Listing

_MARK = "#"  # no user can spell it in a name


class Use(NamedTuple):
    operand: Operand
    writes: bool


def named_uses(expressions: Iterable[Expression]) -> list[Use]:
    """The reads come first."""
    found = [
        Use(operand, writes)
        for writes in (False, True)
        for each in expressions
        for operand in (each.outputs if writes else each.inputs)
        if operand.name
    ]
    return list(dict.fromkeys(found))


def uses_of(statement: Statement) -> list[Use]:
    return named_uses(statement.expressions) if isinstance(statement, Step) else []


def as_spelt(name: str) -> str:
    return name.partition(_MARK)[0]


def namer(listing: Listing) -> Callable[[], str]:
    """Makes names that the program does not have."""
    taken = {use.operand.name for each in listing.statements for use in uses_of(each)}
    fresh = (name for number in count() if (name := f"%{_MARK}{number}") not in taken)
    return fresh.__next__


def with_operands(statement: Statement, change: Callable[[Operand, bool], Operand]) -> Statement:
    """A step with each operand changed, given whether it is written. Inputs are asked for first."""
    if not isinstance(statement, Step):
        return statement
    inputs = [tuple([change(x, False) for x in each.inputs]) for each in statement.expressions]
    expressions = tuple(
        each._replace(inputs=new, outputs=tuple([change(x, True) for x in each.outputs]))
        for each, new in zip(statement.expressions, inputs, strict=True)
    )
    return statement if expressions == statement.expressions else Step(expressions)


def _written_twice(statement: Statement) -> Problem | None:
    written = [x for x in statement.outputs() if x.name] if isinstance(statement, Step) else []
    for first, second in combinations(written, 2):
        if first.name == second.name:
            message = f"{quoted(first.name)} is written twice in one step"
            return Problem("P11", message, second.span, "give one of the two another name")
    return None


def _versioned(listing: Listing) -> list[Statement]:
    """Each unmasked write starts a value of its own."""
    current: dict[str, str] = {}
    numbers, line = count(), 0

    def change(operand: Operand, writes: bool) -> Operand:
        name = operand.name
        if not name:
            return operand
        if writes and not (operand.mask and name in current):
            # What a first write would mask out is undefined, so it may as well be written.
            current[name], operand = f"{name}{_MARK}{next(numbers)}", operand._replace(mask=None)
        elif name not in current:
            problem = Problem("X4", f"{quoted(name)} is read before it is written", operand.span)
            raise AssemblyError(listing.source.diagnose(line, problem))
        return operand._replace(name=current[name])

    found = []
    for statement, line in zip(listing.statements, listing.lines, strict=True):
        if problem := _written_twice(statement):
            raise AssemblyError(listing.source.diagnose(line, problem))
        found.append(with_operands(statement, change))
    return found


def _passes_on(op: Op) -> str:
    """The name whose second long word is that of the result, if any."""
    return op.inputs[0].name if op.unit == ALU and op.inputs and not op.inputs[0].convert else ""


def _wide(program: Sequence[Lowered]) -> set[str]:
    """The names of two long words: something gives them the second one, and something takes it."""
    given: set[str] = set()
    taken: set[str] = set()
    needed: set[str] = set()  # by an instruction that has no shorter form
    live = live_registers(program)[1:]
    known = -1
    while known != len(given):  # a masked write can widen a value that was passed on before
        known = len(given)
        for op in (op for lowered in program for op in lowered.ops):
            if _gives(op, given):
                given.update(each.name for each in op.outputs if each.name)
    for lowered, read_later in zip(reversed(program), reversed(live), strict=True):
        for op in lowered.ops:
            low_used = FORWARDS.get(op.unit) in read_later or any(
                each.name in taken if each.name else each.operand and each.width == BUS_WORDS
                for each in op.outputs
            )
            for position, read in enumerate(op.inputs):
                if read.name and consumed_words(op, position, low_used) == BUS_WORDS:
                    taken.add(read.name)
                    needed.update([read.name] * (op.unit == MWRITE))
            if op.expression and op.unit == EMIT and op.expression.inputs[0].length == BUS_WORDS:
                needed.update(each.name for each in op.outputs)
    return given & taken | needed


def _gives(op: Op, given: set[str]) -> bool:
    source = _passes_on(op)
    narrow = op.expression and op.unit == EMIT and op.expression.inputs[0].length < BUS_WORDS
    return op.words == BUS_WORDS and not narrow and (not source or source in given)


def _sized(lowered: Lowered, wide: set[str]) -> list[Statement]:
    """An operand is never longer than its port allows. A copy completes such an output."""
    short = {
        access.operand
        for op in lowered.ops
        for access, lengths in [
            *((read, input_lengths(op, k)) for k, read in enumerate(op.inputs)),
            *((write, output_lengths(op)) for write in op.outputs),
        ]
        if access.name and BUS_WORDS not in lengths
    }
    copies: list[Statement] = []

    def change(operand: Operand, writes: bool) -> Operand:
        if not operand.name:
            return operand
        whole = named(operand.name, BUS_WORDS if operand.name in wide else 2)
        new = operand._replace(length=whole.length, addresses=whole.addresses, span=NO_SPAN)
        if operand not in short or operand.name not in wide:
            return new
        if not writes:
            return new._replace(length=2)
        half = named(operand.name + _MARK, 2)
        copies.append(inserted_copy(half, new))
        return half

    return [with_operands(lowered.statement, change), *copies]


def inserted_copy(source: Operand, target: Operand) -> Step:
    """A step that may stand anywhere, since it leaves the forwarding registers alone."""
    return Step((copy(source, (target,)), Expression(opcode(NOFORWARD))))


def declared(listing: Listing) -> Listing:
    """With a name of its own and a length for each value. Raises AssemblyError."""
    if "%" not in listing.source.text:
        return listing
    program = each_lowered(_versioned(listing))
    wide = _wide(program)
    groups = [_sized(each, wide) for each in program]
    lines = [line for group, line in zip(groups, listing.lines, strict=True) for _ in group]
    return Listing([each for group in groups for each in group], lines, listing.source)

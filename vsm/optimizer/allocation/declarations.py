"""Named values as a user or the compiler writes them: which are one value, and how long each is.

Afterwards each unmasked write defines a name of its own, as in static single assignment form, and
the operands of a name have its length: one long word a cycle, or two.
"""

from collections.abc import Sequence
from itertools import combinations, count

from vsm.arch import ALU, EMIT, FORWARDS, MWRITE
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import NO_SPAN, Operand, Statement, Step, named
from vsm.ir.forwarding import consumed_words
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.ir.rewrites import copy, input_lengths, output_lengths
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.names import MARK, has_names
from vsm.optimizer.form import NO_NOTE, Block, BlockError, packed, with_operands
from vsm.text.diagnostics import Problem, quoted


def _written_twice(statement: Statement) -> Problem | None:
    written = [x for x in statement.outputs() if x.name] if isinstance(statement, Step) else []
    for first, second in combinations(written, 2):
        if first.name == second.name:
            message = f"{quoted(first.name)} is written twice in one step"
            return Problem("P11", message, second.span, "give one of the two another name")
    return None


def _versioned(block: Block) -> list[Statement]:
    """Each unmasked write starts a value of its own."""
    current: dict[str, str] = {}
    numbers, note = count(), NO_NOTE

    def change(operand: Operand, writes: bool) -> Operand:
        name = operand.name
        if not name:
            return operand
        if writes and not (operand.mask and name in current):
            # What a first write would mask out is undefined, so it may as well be written.
            current[name], operand = f"{name}{MARK}{next(numbers)}", operand._replace(mask=None)
        elif name not in current:
            problem = Problem("X4", f"{quoted(name)} is read before it is written", operand.span)
            raise BlockError(problem, note)
        return operand._replace(name=current[name])

    found = []
    for statement, note in zip(block.statements, block.notes, strict=True):
        if problem := _written_twice(statement):
            raise BlockError(problem, note)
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
        half = named(operand.name + MARK, 2)
        copies.append(inserted_copy(half, new))
        return half

    return [with_operands(lowered.statement, change), *copies]


def inserted_copy(source: Operand, target: Operand) -> Step:
    """A step that may stand anywhere, since it leaves the forwarding registers alone."""
    return packed([copy(source, (target,))], holds=True)


def declared(block: Block) -> Block:
    """With a name of its own and a length for each value. Raises BlockError."""
    if not has_names(block):
        return block
    program = each_lowered(_versioned(block))
    wide = _wide(program)
    return block.replaced(_sized(each, wide) for each in program)

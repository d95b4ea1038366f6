"""When a forwarding register holds the same value as a memory operand (SDM 3.6.1.15-18)."""

from collections.abc import Callable

from vsm import isa
from vsm.isa import ALU, COLLECT, EMIT, MAU, MREAD, MWRITE
from vsm.isa.chip import BUS_WORDS, CYCLES
from vsm.isa.formats import WIDTHS
from vsm.isa.statements import Expression, Operand
from vsm.isa.transfers import l1bm_side


def is_steady(expression: Expression, steady: Callable[[Operand], bool]) -> bool:
    """Whether the result is the same in all four cycles.

    `steady` answers that for the forwarding registers and T.
    """
    if expression.unit not in (ALU, MAU) or expression.flush:
        return False
    return all(
        steady(operand)
        if operand.kind in ("forward", "t")
        else not operand.indirect and len(set(operand.addresses)) <= 1
        for operand in expression.inputs
    )


def _produced_words(expression: Expression) -> int:
    """How many words of the result can be non-zero."""
    opcode = expression.opcode
    if opcode.unit == MAU:
        return (4 if opcode.precision == "h" else 2) >> opcode.rounds
    if opcode.unit == MREAD:
        return 4 if opcode.precision == "h" else 2
    if opcode.unit == EMIT:
        return BUS_WORDS if expression.turnaround else l1bm_side(expression).length
    first = expression.inputs[0] if expression.inputs else None
    return max(2, first.length) if first and first.kind in ("grf", "lm") else BUS_WORDS


def _consumed_words(expression: Expression, index: int, forwarded: bool) -> int:
    """How many words of an input matter. `forwarded`: a later step may read the result's bus."""
    opcode, operand = expression.opcode, expression.inputs[index]
    if operand.convert == "r":
        return BUS_WORDS
    if opcode.unit == ALU:
        low_kept = forwarded or any(output.length == 4 for output in expression.outputs)
        return BUS_WORDS if index == 0 and low_kept else 2
    if opcode.unit == COLLECT:
        return BUS_WORDS if opcode.rounds else l1bm_side(expression).length
    if opcode.unit == MWRITE:
        return expression.outputs[0].length
    addend = opcode.row["ports"][index] == "c"
    return BUS_WORDS if addend and WIDTHS[opcode.precision] == 16 else 2


def can_forward(
    producer: Expression, reader: Expression, index: int, steady: bool, forwarded: bool = True
) -> bool:
    """Whether input `index` of `reader` may read the producer's forwarding register instead.

    The caller knows that nothing has written that operand since `producer` did.
    """
    wanted = reader.inputs[index]
    written = next((each for each in producer.outputs if each.place == wanted.place), None)
    if written is None or wanted.kind not in ("grf", "lm", "t"):
        return False
    if producer.unit == MREAD and (reader.unit != ALU or index):
        return False
    if written.mask or written.indirect or wanted.indirect or written.offset != wanted.offset:
        return False
    if written.length != wanted.length and written.kind == "lm":
        return False  # a base register or `j` moves the two lengths differently
    if written.addresses != wanted.addresses:
        if not (steady and set(wanted.addresses) <= set(written.addresses)):
            return False
    elif written.addresses and len(set(written.addresses)) < CYCLES and not steady:
        return False  # memory keeps the last cycle only
    consumed = _consumed_words(reader, index, forwarded)
    if min(consumed, wanted.length) > written.length:
        return False
    return min(consumed, _produced_words(producer)) <= wanted.length


def forwarded_operand(operand: Operand, producer: Expression) -> Operand:
    """The producer's forwarding register, with the modifiers of `operand`."""
    register = isa.FORWARDS[producer.unit]
    return Operand(register, negate=operand.negate, convert=operand.convert, span=operand.span)

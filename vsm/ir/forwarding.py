"""When a forwarding register holds the same value as a memory operand (SDM 3.6.1.15-18)."""

from collections.abc import Container

from vsm.arch import ALU, FORWARDS, MAU, MREAD
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import Operand
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.ports import NARROW
from vsm.ir.spaces import CONSTANTS

_STORES = frozenset("rsmnt")  # the spaces that keep a result as it was on the bus
_ALWAYS_STEADY = frozenset((*CONSTANTS, "x", "y"))


def _by_t(access: Access) -> bool:
    return access.indexing is not None and access.indexing.by_t


def is_steady(op: Op, registers: Container[str] = ()) -> bool:
    """Whether the result is the same in all four cycles, as the contents of `registers` are."""
    if op.unit not in (ALU, MAU) or op.flush:
        return False
    return all(
        each.space in _ALWAYS_STEADY
        or each.space in registers
        or (len(set(each.addresses)) == 1 and not _by_t(each))
        for each in op.inputs
    )


def consumed_words(op: Op, position: int, low_used: bool) -> int:
    """How many words of an input matter. `low_used`: the result's second long word does."""
    if convert := op.inputs[position].convert:
        return BUS_WORDS if convert == NARROW else 2
    if op.kind == Kind.COPY:
        return BUS_WORDS if op.rounds else op.words
    if op.unit == MAU:
        return BUS_WORDS if op.ports[position] == "c" and op.precision == "h" else 2
    return BUS_WORDS if position == 0 and low_used else 2


def can_forward(
    producer: Op, reader: Op, position: int, steady: bool, forwarded: bool = True
) -> bool:
    """Whether an input of `reader` may be the producer's forwarding register instead.

    The caller knows that nothing has written that operand since `producer` did. `steady` is about
    the producer's result. `forwarded`: a later step may read the reader's forwarding register.
    """
    wanted = reader.inputs[position]
    written = next((each for each in producer.outputs if each.memory == wanted.memory), None)
    if written is None or wanted.space not in _STORES:
        return False
    if producer.unit == MREAD and (reader.unit != ALU or position):
        return False
    if written.mask or _by_t(written) or written.indexing != wanted.indexing:
        return False
    if written.width != wanted.width and written.space in "mn":
        return False  # a base register or `j` moves the two lengths differently
    # Of several cycles that write one address, memory keeps the last only.
    same_cycles = written.addresses == wanted.addresses and len(set(written.addresses)) == CYCLES
    if not (same_cycles or (steady and set(wanted.addresses) <= set(written.addresses))):
        return False
    low_stored = any(each.width == BUS_WORDS and each.space in _STORES for each in reader.outputs)
    consumed = consumed_words(reader, position, forwarded or low_stored)
    stored_enough = min(consumed, wanted.width) <= written.width
    return stored_enough and min(consumed, producer.words) <= wanted.width


def forwarded_operand(operand: Operand, producer: Op) -> Operand:
    """The producer's forwarding register, with the modifiers of `operand`."""
    register = FORWARDS[producer.unit]
    return Operand(register, negate=operand.negate, convert=operand.convert, span=operand.span)

"""What the optimiser and the compiler know of single opcodes, and the ones that rewrites choose."""

from vsm import arch
from vsm.arch import EMIT, MAU, MWRITE
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import Expression, Operand
from vsm.ir.flow import CANCELLING
from vsm.ir.ops import Kind, Op

# The ALU's functions that give one input as it is, by the other inputs that may be zero for that.
_NEUTRAL_ZERO = {
    **dict.fromkeys(("add", "or", "xor"), (1, 0)),
    **dict.fromkeys(("sub", "lsl", "lsr", "bsl", "bsr"), (1,)),
}
MINDS_SIGN = {"max", "min", "lsr"}  # of other integer functions, `u` changes only the flags
_BITWISE_REDUCTIONS = {"band", "bor"}
_SUMS = {"fadd", "iadd"}


def copy(source: Operand, outputs: tuple[Operand, ...], precision: str = "") -> Expression:
    """All of the bus through the ALU, or the first long word through the MAU in `precision`."""
    return Expression(
        arch.opcode(precision + "vpassa" if precision else "lpassa"), (source,), outputs
    )


def literal(word: int, outputs: tuple[Operand, ...]) -> Expression:
    """The same word all over the bus."""
    return Expression(arch.opcode("imm" if word else "zero"), (), outputs, word)


def is_copy(op: Op) -> bool:
    return op.passes and not op.inputs[0].convert


def neutral_inputs(op: Op) -> tuple[int, ...]:
    """The inputs of a two-input op that leave the other one unchanged, if they are zero."""
    plain = op.kind == Kind.LANES and not any(each.convert for each in op.inputs)
    return _NEUTRAL_ZERO.get(op.function, ()) if plain else ()


def cancels(op: Op) -> bool:
    """Whether equal inputs give zero."""
    return bool(neutral_inputs(op)) and op.function in CANCELLING


def reduces_bitwise(op: Op) -> bool:
    return bool(op.tree) and op.function in _BITWISE_REDUCTIONS


def counts_copies(reduction: str) -> bool:
    """Whether it matters how often an input occurs. `reduction` has its precision, as `ffadd`."""
    return reduction[1:] in _SUMS


def normal_in(op: Op) -> str:
    """The precision in which the MAU can copy the result unchanged, if there is one."""
    if op.unit != MAU or op.rounds or op.flush:
        return ""
    return "d" if op.precision == "d" else "f"


def output_lengths(op: Op) -> tuple[int, ...]:
    """The lengths that an output in a GRF or an LM may have, in a confirmed form."""
    if op.unit == EMIT and op.expression:
        return (BUS_WORDS,) if op.expression.inputs[0].length == BUS_WORDS else (1, 2)
    return 1, 2, BUS_WORDS


def input_lengths(op: Op, position: int) -> tuple[int, ...]:
    """Likewise for an input, with the most useful first."""
    if op.unit == MWRITE and op.precision == "h" and not op.inputs[position].convert:
        return (op.words,)
    return 2, BUS_WORDS, 1

"""An op of the MAU as `arith` takes it, in all three engines."""

from vsm.arith import mau
from vsm.ir.ops import Kind, Op


def operation_of(op: Op) -> mau.Operation:
    negated = [port for port, each in zip(op.ports, op.inputs, strict=True) if each.negate]
    window = (mau.MATRIX_WINDOWS if op.kind == Kind.MATRIX else mau.VECTOR_WINDOWS)[op.precision]
    signs = ("a" in negated) != ("b" in negated), "c" in negated
    return mau.Operation(op.precision, op.rounds, *signs, op.pes.start, op.pes.stop, *window)

"""The shape and the rate of an L1BM expression, which the parser and the lowering both need."""

from vsm.arch import EMIT, Opcode
from vsm.arch.chip import MABS, PES
from vsm.arch.statements import Expression, Operand

LOW_OFFSET = PES  # in L1BM, a PE's second long word lies this far behind its first
MV_UNIT = 64  # an MV moves this many long words at a time
MV_MOST = 32768 - MV_UNIT  # and at most this many in all


def l1bm_side(expression: Expression) -> Operand:
    """The L1BM or turnaround operand of an L1BM expression."""
    return expression.inputs[0] if expression.unit == EMIT else expression.outputs[0]


def l1bm_rate(opcode: Opcode, side: Operand) -> int:
    """How far an L1BM expression advances in each cycle, in long words."""
    rate = int(opcode.row["rate"])
    return rate if rate == 1 else rate * side.length // 2


def l1bm_streams(opcode: Opcode) -> int:
    """How many MABs or groups of MABs have long words of their own: 1, 4 or 16."""
    return max(1, int(opcode.row["rate"]) // PES)


def l1bm_shape(expression: Expression) -> tuple[int, int, int]:
    """Streams, length and shift: what a turnaround read must share with its writer."""
    streams = l1bm_streams(expression.opcode)
    return streams, l1bm_side(expression).length, expression.value if streams == MABS else 0

"""Which long words the transfers touch. The checker and the emulator share these facts."""

from vsm.isa import EMIT, Opcode
from vsm.isa.chip import CHUNK, GROUPS, L2BS, L2BS_PER_GROUP, MABS, PES
from vsm.isa.statements import Expression, Move, Operand

LOW_OFFSET = PES  # in L1BM, a PE's second long word lies this far behind its first
MV_UNIT = 64  # an MV moves this many long words at a time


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


# For each way to spread a near stream over the far memory: far long words per near one.
_FAR_SHARE = {"same": 1, "pairs": L2BS_PER_GROUP / GROUPS, "slots": 1 / GROUPS, "deal": L2BS}


def far_size(move: Move) -> int:
    """How many long words an MV touches in each far memory."""
    chunks = move.size // CHUNK * _FAR_SHARE[move.opcode.row["spread"]]
    return int(chunks) * CHUNK


def groups_of(operand: Operand) -> list[int]:
    return list(range(GROUPS)) if operand.group is None else [operand.group]


def l2bs_of(operand: Operand) -> list[int]:
    """The L2Bs of a group that an MV operand names; one, numbered 0, for PDM and DRAM."""
    if operand.place == "c" and operand.l2b is None:
        return list(range(L2BS_PER_GROUP))
    return [operand.l2b or 0]

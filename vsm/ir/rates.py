"""How long an MV takes (SDM 3.5.8). Its latency is unpublished, and taken as zero."""

from vsm.arch.statements import Move


def duration(move: Move) -> int:
    """In cycles, when it runs alone."""
    groups = {move.source.group, move.destination.group} - {None}
    rate = int(move.opcode.row["remote_rate" if len(groups) > 1 else "rate"])
    return -(-move.size // rate)

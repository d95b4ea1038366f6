"""Quick reasons why a chain cannot make a move. Most chains have one, and need no plan."""

from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout.bits import NOWHERE, MoveTask
from vsm.compiler.relayout.layouts import BLOCK
from vsm.compiler.relayout.routes import Chain
from vsm.compiler.relayout.transfers import FIRST_ADDRESS, PE, Transfer, log2


def can_start(task: MoveTask, transfer: Transfer) -> bool:
    """Whether the addresses at which it would read the source are aligned."""
    window, alignment = FIRST_ADDRESS + transfer.windows[0], transfer.alignments[0]
    strides = (source.stride for source, *_ in task.bits if not 0 <= source.position < window)
    if transfer.picks and task.places[0] != PE:
        return False
    return not any(each % alignment for each in (task.bases[0], *strides))


def can_finish(task: MoveTask, transfer: Transfer) -> bool:
    """Whether all that it would write belongs to the destination, and is written once."""
    window, size = FIRST_ADDRESS + transfer.windows[1], 1 << transfer.windows[1]
    spare = FIRST_ADDRESS + (0 if in_pe(task.places[1]) else log2(BLOCK))
    homes = [bit.destination for bit in task.bits]
    filled = {bit.destination.position for bit in task.bits if not bit.ragged}
    return (
        task.bases[1] % min(size, BLOCK) == 0
        and all(0 <= position < window or stride % size == 0 for position, stride in homes)
        and filled.issuperset(range(spare, window))
    )


def clashes(task: MoveTask, chain: Chain) -> int:
    """How many bits the wires carry too far from the source to meet those to the destination."""
    count, end = 0, len(chain)
    for source, destination, _ in task.bits:
        position, reached = source.position, 0
        for transfer in chain:
            if position not in transfer.wires:
                break
            position, reached = transfer.wires[position], reached + 1
        if destination is NOWHERE:
            count += reached == end or position not in chain[reached].reduces
        elif reached == end:
            count += position != destination.position
        else:
            position, start, picked = destination.position, end, 0
            while start and position in chain[start - 1].origins:
                position = chain[start - 1].origins[position]
                picked = picked or (position in chain[start - 1].picks and start)
                start -= 1
            copies = position in (chain[start - 1].broadcasts if start else task.copies)
            if not copies:
                count += start <= reached
            elif source is not NOWHERE:
                gated = start and position in chain[start - 1].gated
                count += (picked or (gated and start)) <= reached
    return count

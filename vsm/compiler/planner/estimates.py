"""About how long a plan is once the optimiser has packed it."""

from collections import defaultdict

from vsm.arch import ALU, COLLECT, EMIT, L2BM, MREAD, MV
from vsm.arch.chip import CYCLES
from vsm.compiler.planner.layouts import BLOCK
from vsm.compiler.planner.local import WORD
from vsm.compiler.planner.plans import MovePlan
from vsm.compiler.planner.transfers import REPACK

# About how many steps pass between the statements of a unit and those that read their results.
_DELAYS = {ALU: 2, MREAD: 3, COLLECT: 3, EMIT: 2, L2BM: 2, MV: 0}
_PORTS = {COLLECT: EMIT}  # the PEs cannot read and write L1BM in one step
_SHOWING = 0.1  # how much of a lesser unit's work does not hide behind the busiest one's
_LATE_T = 0.5  # how much of the setting of T shows when earlier transfers are under way
_PER_HALVES = 3  # statements for each step's worth of elements, where they are halves


def _statements(plan: MovePlan, hop: int) -> float:
    transfer, loops = plan.chain[hop], plan.seating.loops(hop)
    before, after = plan.homes[hop : hop + 2]
    strides = {(before[k].stride, after[k].stride) for k in loops if k not in plan.tiled}
    count: float = 1 << len(loops)
    if transfer.unit == MV:  # neighbours merge into one
        first, last = (1 << window for window in transfer.windows)
        while (first, last) in strides:
            count, first, last = count / 2, 2 * first, 2 * last
    elif transfer is REPACK:
        count = max(1, count / CYCLES) * (_PER_HALVES if plan.task.width < WORD else 1)
    elif transfer.unit == ALU:
        count = max(1, count / CYCLES / (2 if (1, 1) in strides else 1))
    return count


def _delay(plan: MovePlan, hop: int) -> int:
    if hop + 1 == len(plan.chain):
        return 0
    writer, reader = plan.chain[hop : hop + 2]
    if plan.turns_around(hop + 1):
        return 1
    overtakes = writer.places[1] == "b" and writer.alignments[1] < reader.alignments[0]
    return _DELAYS[writer.unit] + overtakes


def words(plan: MovePlan) -> float:
    """An MV is a word of its own, and the ALU takes the ports of LM from its neighbours. The other
    units work side by side, each a little behind the last."""
    loads, total = defaultdict[str, float](float), 0.0
    for hop, transfer in enumerate(plan.chain):
        if transfer.unit in (MV, ALU):
            total += _statements(plan, hop)
        elif not plan.turns_around(hop):
            loads[_PORTS.get(transfer.unit, transfer.unit)] += _statements(plan, hop)
        total += _delay(plan, hop)
        if transfer.picks and (setting := plan.setting_t(hop)):
            total += (len(setting) + 1 << len(plan.tiled)) * (_LATE_T if hop else 1)
    busiest = max(loads.values(), default=0)
    return total + busiest + _SHOWING * (sum(loads.values()) - busiest)


def waiting(plan: MovePlan) -> float:
    """The steps that pass on a board while the MVs run, one after the other."""
    moves = [(hop, each) for hop, each in enumerate(plan.chain) if each.unit == MV]
    return sum((BLOCK << len(plan.seating.loops(hop))) / each.rate for hop, each in moves) / CYCLES

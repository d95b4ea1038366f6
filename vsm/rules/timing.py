"""An estimate of the time on a board, which counts MV transfers and waits. A lower bound."""

from functools import lru_cache

from vsm import isa
from vsm.isa.chip import CLOCK_HZ, CYCLES
from vsm.isa.statements import Move, Step
from vsm.isa.transfers import groups_of, l2bs_of
from vsm.text.listing import Listing

# A packed stream has one MV slot for every two PE steps at best.
_ISSUE_CYCLES = 2 * CYCLES


@lru_cache(maxsize=1 << 12)
def _demand(move: Move) -> tuple[int, list[tuple[str, int, int]]]:
    """The cycles that an MV takes alone, and the memories that it holds meanwhile."""
    if not move.moves:
        return 0, []
    remote = (
        None not in (move.source.group, move.destination.group)
        and move.source.group != move.destination.group
    )
    rate = int(move.opcode.row["remote_rate" if remote else "rate"])
    held = [
        (side.memory, group, l2b)
        for side in move.sides
        for group in groups_of(side)
        for l2b in l2bs_of(side)
    ]
    return -(-move.size // rate), held


def board_cycles(listing: Listing) -> int:
    """An MV starts once its memories are free. Latency is unpublished, and taken as zero."""
    clock = next_slot = 0
    free: dict[tuple[str, int, int], int] = {}
    ends: dict[int, int] = {}
    for statement in listing.statements:
        if type(statement) is Step:
            if ends and isa.WAIT in statement.units:
                clock = max(clock, ends.pop(statement.units[isa.WAIT].value, 0))
            clock += CYCLES * statement.repeat
        elif type(statement) is Move:
            clock = max(clock, next_slot)
            next_slot = clock + _ISSUE_CYCLES
            duration, held = _demand(statement)
            ends[statement.tag] = max([clock, *(free.get(memory, 0) for memory in held)]) + duration
            free.update(dict.fromkeys(held, ends[statement.tag]))
    return max([clock, *free.values()])


def estimate_text(listing: Listing) -> str:
    cycles = board_cycles(listing)
    micro = 1e6 * cycles / CLOCK_HZ
    time = f"{micro:.3g}" if micro < 100 else f"{micro:,.0f}"
    return f"on a board at least {cycles:,} cycles, {time} us (estimate)"

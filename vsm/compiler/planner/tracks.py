"""The tracks of a chain of transfers: the wires of one joined to those of the next.

Transfer h leads from stage h to stage h + 1. An index bit that rides a track costs nothing. Off
the tracks it lies in a higher address bit, and doubles the statements of the transfers there.
"""

from enum import Enum, auto
from functools import lru_cache

from vsm.compiler.planner.transfers import (
    FIRST_ADDRESS,
    Transfer,
    lane_positions,
    member_positions,
)

Chain = tuple[Transfer, ...]


class Gate(Enum):
    """How a bit gets on or off a track."""

    TENSOR = auto()  # the track starts in the source, or ends in the destination
    STATEMENT = auto()  # there is a statement for each value of the bit
    CYCLE = auto()  # the cycles of a PE's operand run through its values
    PICK = auto()  # each member reads its own part; on a track of copies that ends, none can leave
    REDUCTION = auto()
    BROADCAST = auto()  # none can enter


class Track:
    """`span` has bit 2s for each stage s at which a rider is here, and bit 2h + 1 for each transfer
    h that needs it as an address of the PE. Two tracks can carry one bit if their spans are apart.
    """

    __slots__ = "copies", "entry", "exit", "first", "gated", "last", "positions", "saves", "span"

    def __init__(self, first: int, position: int, entry: Gate, copies: bool = False) -> None:
        self.first = self.last = first  # stages
        self.positions = [position]  # at each
        self.entry, self.exit = entry, Gate.TENSOR
        self.copies = copies  # without a rider, both values of the position hold the same
        self.gated = False  # it ends in a reduction, but a statement can choose instead
        self.span = 1 << 2 * first
        self.saves = 0  # bit h for each transfer whose statements a rider does not double
        if entry in (Gate.CYCLE, Gate.PICK):
            self.span |= self.span >> 1
            self.saves = 1 << first - 1

    def _extend(self, position: int) -> None:
        self.span |= 6 << 2 * self.last
        self.saves |= 1 << self.last
        self.last += 1
        self.positions.append(position)

    def _end(self, gate: Gate) -> None:
        self.exit = gate
        if self.positions[-1] < FIRST_ADDRESS or gate is Gate.CYCLE:
            self.span |= 2 << 2 * self.last
        if gate is Gate.CYCLE:
            self.saves |= 1 << self.last


def _window(bits: int) -> range:
    return range(FIRST_ADDRESS, FIRST_ADDRESS + bits)


def _cross(live: dict[int, Track], transfer: Transfer, stage: int) -> dict[int, Track]:
    """The tracks that go on to `stage`, or that the PEs start there, by their new position."""
    after = {k: Track(stage, k, Gate.CYCLE) for k in transfer.cycles[1]}
    for position, track in live.items():
        wired = transfer.wires.get(position)
        if wired is None:
            track.gated = position in transfer.gated
            cycle, reduced = position in transfer.cycles[0], position in transfer.reduces
            track._end(Gate.CYCLE if cycle else Gate.REDUCTION if reduced else Gate.STATEMENT)
        elif track.copies and position in transfer.picks:
            track._end(Gate.PICK)
            after[wired] = Track(stage, wired, Gate.PICK, copies=True)
        else:
            track._extend(wired)
            after[wired] = track
    for position in transfer.broadcasts:
        gate = Gate.STATEMENT if position in transfer.gated else Gate.BROADCAST
        after[position] = Track(stage, position, gate, copies=True)
    return after


@lru_cache(maxsize=1 << 10)
def tracks_of(chain: Chain, width: int, copies: frozenset[int]) -> list[Track]:
    """`copies` are the positions over which the source is replicated."""
    found: list[Track] = []
    live: dict[int, Track] = {}
    for stage in range(len(chain) + 1):
        reader = chain[stage] if stage < len(chain) else None
        place = reader.places[0] if reader else chain[-1].places[1]
        window = _window(reader.windows[0] if reader else 0)
        for position in (*member_positions(place), *lane_positions(width), *window):
            if position not in live:
                gate = Gate.STATEMENT if stage else Gate.TENSOR
                live[position] = Track(stage, position, gate, not stage and position in copies)
        found += (track for track in live.values() if track.first == stage)
        if reader:
            live = _cross(live, reader, stage + 1)
    return found

"""The routes of a chain of transfers: the wires of one joined to those of the next.

Transfer h leads from stage h to stage h + 1. An index bit that is assigned to a route moves for
nothing. Any other lies in a higher address bit, and doubles the statements of the transfers there.
"""

from enum import Enum, auto
from functools import lru_cache

from vsm.compiler.relayout.transfers import (
    FIRST_ADDRESS,
    Transfer,
    lane_positions,
    member_positions,
)

Chain = tuple[Transfer, ...]


class Entry(Enum):
    """How a bit gets on or off a route."""

    TENSOR = auto()  # the route starts in the source, or ends in the destination
    STATEMENT = auto()  # there is a statement for each value of the bit
    CYCLE = auto()  # the cycles of a PE's operand run through its values
    PICK = auto()  # each member reads its own part through T; this only ever starts a bit's way
    REDUCTION = auto()
    BROADCAST = auto()  # the position gets copies, so the route starts without a bit


class Route:
    """The positions that one bit would take from stage to stage.

    `span` is its live range, as a set: 2s for each stage s that it covers, and 2h + 1 for each
    transfer h in which it is busy. One bit can take several routes if their spans are disjoint.
    """

    __slots__ = "copies", "entry", "exit", "first", "gated", "last", "positions", "saves", "span"

    def __init__(self, first: int, position: int, entry: Entry, copies: bool = False) -> None:
        self.first = self.last = first  # stages
        self.positions = [position]  # at each
        self.entry, self.exit = entry, Entry.TENSOR
        self.copies = copies  # without a bit, both values of the position hold the same
        self.gated = False  # it ends in a reduction, but a statement can choose instead
        self.span = 1 << 2 * first
        self.saves = 0  # bit h for each transfer whose statements its bit does not double
        if entry in (Entry.CYCLE, Entry.PICK):
            self.span |= self.span >> 1
            self.saves = 1 << first - 1

    def _extend(self, position: int) -> None:
        self.span |= 6 << 2 * self.last
        self.saves |= 1 << self.last
        self.last += 1
        self.positions.append(position)

    def _end(self, entry: Entry) -> None:
        self.exit = entry
        if self.positions[-1] < FIRST_ADDRESS or entry is Entry.CYCLE:
            self.span |= 2 << 2 * self.last
        if entry is Entry.CYCLE:
            self.saves |= 1 << self.last


def _window(bits: int) -> range:
    return range(FIRST_ADDRESS, FIRST_ADDRESS + bits)


def _cross(live: dict[int, Route], transfer: Transfer, stage: int) -> dict[int, Route]:
    """The routes that go on to `stage`, or that the PEs start there, by their new position."""
    after = {k: Route(stage, k, Entry.CYCLE) for k in transfer.cycles[1]}
    for position, route in live.items():
        wired = transfer.wires.get(position)
        if wired is None:
            route.gated = position in transfer.gated
            cycle, reduced = position in transfer.cycles[0], position in transfer.reduces
            route._end(Entry.CYCLE if cycle else Entry.REDUCTION if reduced else Entry.STATEMENT)
        elif route.copies and position in transfer.picks:
            route._end(Entry.PICK)
            after[wired] = Route(stage, wired, Entry.PICK, copies=True)
        else:
            route._extend(wired)
            after[wired] = route
    for position in transfer.broadcasts:
        entry = Entry.STATEMENT if position in transfer.gated else Entry.BROADCAST
        after[position] = Route(stage, position, entry, copies=True)
    return after


@lru_cache(maxsize=1 << 10)
def routes_of(chain: Chain, width: int, copies: frozenset[int]) -> list[Route]:
    """`copies` are the positions over which the source is replicated."""
    found: list[Route] = []
    live: dict[int, Route] = {}
    for stage in range(len(chain) + 1):
        reader = chain[stage] if stage < len(chain) else None
        place = reader.places[0] if reader else chain[-1].places[1]
        window = _window(reader.windows[0] if reader else 0)
        for position in (*member_positions(place), *lane_positions(width), *window):
            if position not in live:
                entry = Entry.STATEMENT if stage else Entry.TENSOR
                live[position] = Route(stage, position, entry, not stage and position in copies)
        found += (route for route in live.values() if route.first == stage)
        if reader:
            live = _cross(live, reader, stage + 1)
    return found

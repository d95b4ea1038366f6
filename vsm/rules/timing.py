"""MVs in flight on a board: when each ends, what it races with, and the time of a program.

An MV starts once its memories are free, and holds them until it ends. Those times are an
estimate, so they never prove that an MV has finished. Only a wait does, for the MV with its tag and
for those that this one `follows`. docs/isa/mv.md has the evidence.
"""

from collections import deque
from collections.abc import Iterator
from itertools import product, repeat
from typing import NamedTuple

from vsm.arch.caches import statement_cache
from vsm.arch.chip import CLOCK_HZ, CYCLES
from vsm.arch.shapes import Shaped, templates
from vsm.arch.statements import Move
from vsm.ir.effects import extent, members
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access
from vsm.ir.rates import duration
from vsm.ir.spaces import SPACES
from vsm.ir.stream import stream
from vsm.text.listing import Listing

# A board takes a packed stream: one MV word beside two `j` words, or three `i` words (SDM 1.2).
SLOT_CYCLES = {"flat": 2 * CYCLES, "auto-stride": 3 * CYCLES}
IN_FLIGHT = 256  # older MVs are taken to have finished


class Extent(NamedTuple):
    """The run of addresses that an access touches in a memory that MVs can reach."""

    access: Access
    writes: bool
    holders: frozenset[int] | None  # groups or L2Bs; None for all
    start: int
    size: int

    def clashes(self, other: "Extent") -> bool:
        if self.access.space != other.access.space or not (self.writes or other.writes):
            return False
        if self.holders and other.holders and self.holders.isdisjoint(other.holders):
            return False
        size = SPACES[self.access.space].size
        ahead = (other.start - self.start) % size
        return ahead < self.size or ahead + other.size > size


@statement_cache(1 << 14)
def extents(lowered: Lowered) -> list[Extent]:
    return [
        Extent(access, writes, members(access, ""), *extent(access))
        for op in lowered.ops
        for writes, accesses in ((False, op.reads), (True, op.outputs))
        for access in accesses
        if SPACES[access.space].level in "nc"
    ]


class Flight(NamedTuple):
    """An MV that has been issued."""

    position: int  # in the program
    move: Move
    extents: list[Extent]
    start: int  # the cycles in which it holds its memories
    end: int

    def follows(self, other: "Flight") -> bool:
        """Whether `other` is taken to have finished when this one has. True of itself."""
        late, early = self.move, other.move
        alike = late.opcode is early.opcode and late.size >= early.size
        behind = self.position >= other.position and self.end >= other.end
        return alike and behind and late.priority <= early.priority


class Clock:
    """Follows a program's time, in which addresses play no part."""

    def __init__(self, mode: str = "flat") -> None:
        self.clock = self._next_slot = 0
        self._slot_cycles = SLOT_CYCLES[mode]
        self._ends: dict[int, int] = {}  # of the last MV with each tag
        self._free: dict[tuple[str, int], int] = {}  # when each memory is

    @property
    def end(self) -> int:
        """The cycle in which the PEs and all MVs so far have finished."""
        return max([self.clock, *self._free.values()])

    def wait(self, tag: int) -> None:
        self.clock = max(self.clock, self._ends.pop(tag, 0))

    def advance(self, lowered: Lowered, tag: int) -> range | None:
        """Takes a statement or its template. Returns the cycles of an MV that moves data."""
        self.clock += CYCLES * lowered.steps
        if type(move := lowered.statement) is not Move:
            return None
        self.clock = max(self.clock, self._next_slot)
        self._next_slot = self.clock + self._slot_cycles
        if not lowered.ops:
            return None
        held = held_memories(lowered)
        start = max(self.clock, *map(self._free.get, held, repeat(0)))
        end = start + duration(move)
        self._free.update(dict.fromkeys(held, end))
        if tag:
            self._ends[tag] = max(end, self._ends.get(tag, 0))
        return range(start, end)


class Traffic(Clock):
    """Also follows the MVs. For each statement: `wait`, then any questions, then `issue`."""

    def __init__(self, mode: str = "flat") -> None:
        super().__init__(mode)
        self.flying: deque[Flight] = deque(maxlen=IN_FLIGHT)
        self._tagged: dict[int, list[Flight]] = {}

    def wait(self, tag: int) -> None:
        super().wait(tag)
        for flight in self._tagged.pop(tag, ()):
            self.finish(flight)

    def finish(self, last: Flight) -> None:
        self.flying = deque((each for each in self.flying if not last.follows(each)), IN_FLIGHT)

    def races(self, lowered: Lowered) -> Iterator[tuple[Flight, Extent, Extent]]:
        """The MVs that may clash with a statement, each with its extent and the statement's."""
        for late, flight in product(extents(lowered), self.flying):
            yield from ((flight, early, late) for early in flight.extents if early.clashes(late))

    def issue(self, lowered: Lowered, position: int) -> Flight | None:
        """Returns the flight of an MV that moves data."""
        cycles, move = self.advance(lowered, lowered.signal), lowered.statement
        if cycles is None or type(move) is not Move:
            return None
        flight = Flight(position, move, extents(lowered), cycles.start, cycles.stop)
        self.flying.append(flight)
        if lowered.signal:
            self._tagged.setdefault(lowered.signal, []).append(flight)
        return flight


@statement_cache(1 << 10)
def held_memories(lowered: Lowered) -> list[tuple[str, int]]:
    """The space and the member of each PDM, DRAM and L2BM that an MV uses."""
    sides = (side for op in lowered.ops for side in op.inputs + op.outputs)
    return [(side.space, member) for side in sides for member in members(side, "") or ()]


def board_cycles(listing: Listing, mode: str = "flat") -> int:
    statements = Shaped.of(listing.statements)
    if not any(type(each.template) is Move for each in set(statements.shapes)):
        return CYCLES * listing.sizes()[0]  # nothing to wait for, so nothing to lower
    clock, tags = Clock(mode), statements.tags()
    for position, lowered in enumerate(stream(templates(statements))):
        if lowered.wait:
            clock.wait(tags.get(position, lowered.wait))
        clock.advance(lowered, lowered.signal and tags.get(position, lowered.signal))
    return clock.end


def estimate_text(cycles: int) -> str:
    micro = 1e6 * cycles / CLOCK_HZ
    time = f"{micro:.3g}" if micro < 100 else f"{micro:,.0f}"
    return f"on a board an estimated {cycles:,} cycles, {time} us"

"""Where a machine stands in its loaded program."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from vsm.assembler.program import Program, listing_of
from vsm.engine.hardware import Schedule
from vsm.rules.timing import Flight
from vsm.text.listing import Listing
from vsm.text.source import Source

NO_SOURCE = Source("", "<machine>")
# Engines keep their plans by the identity of a listing, so a program keeps its reordered one.
_schedules = WeakKeyDictionary[Program, Schedule]()


class Cursor(NamedTuple):
    """Before the statement `index` of the schedule."""

    program: Program | None = None
    schedule: Schedule = Schedule([Listing([], [], NO_SOURCE)], False)
    index: int = 0  # type: ignore[assignment]

    @classmethod
    def start(cls, program: Program, hardware: bool, flying: Sequence[Flight]) -> "Cursor":
        if flying or not hardware:
            return cls(program, Schedule([listing_of(program)], hardware, flying))
        if program not in _schedules:
            _schedules[program] = Schedule([listing_of(program)], hardware)
        return cls(program, _schedules[program])

    def resumed(self, hardware: bool, flying: Sequence[Flight]) -> "Cursor":
        """Before the same statement, with other MVs in flight."""
        listing = listing_of(self.program) if self.program else self.listing
        position = self.schedule.position(self.index)
        return Cursor(self.program, Schedule([listing], hardware, flying, position), position)

    @property
    def listing(self) -> Listing:
        return self.schedule.listings[0]

    @property
    def at_end(self) -> bool:
        return self.index == len(self.listing.statements)

    def in_flight(self) -> list[Flight]:
        return [each.flight for each in self.schedule.in_flight(self.index)]

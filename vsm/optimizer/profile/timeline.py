"""When each unit and memory works in the time estimate, and where the PEs stall.

`rules/timing.py` is the model. This follows it through a program and keeps what happens.
"""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES
from vsm.arch.chip import CYCLES, GROUPS, L2BS_PER_GROUP, location_name
from vsm.arch.statements import Move, Step, awaited_tag
from vsm.ir.lower import lower
from vsm.rules.timing import Flight, Traffic, held_memories
from vsm.text.listing import Listing

# What a cycle of the PEs is spent on. The last three are stalls.
WORK, NOPS, WAIT, SLOT, END = USES = "work", "nops", "waits", "MV slots", "last MVs"
STALLS = "stalls"  # the name of their track
_MEMORIES = "dpc"  # in the order of their tracks


@dataclass(frozen=True, slots=True)
class Stall:
    """Cycles in which the PEs take no step."""

    cause: str  # WAIT, SLOT or END
    start: int
    cycles: int
    line: int  # of the statement that is held up; at the end, of the MV
    tag: int = 0
    mv_line: int | None = None  # of the MV that ends it

    @property
    def name(self) -> str:
        return {WAIT: f"wait i{self.tag:02x}", SLOT: "MV slot", END: "last MV"}[self.cause]


class Span(NamedTuple):
    """A bar on a track: an MV, a stall, or consecutive steps with one mnemonic."""

    start: int  # in cycles
    end: int
    name: str
    line: int
    last_line: int
    tag: int = 0
    mv_line: int | None = None


def _memory_name(space: str, member: int) -> str:
    location = divmod(member, L2BS_PER_GROUP) if space == "c" else (member,)
    return f"{PLACES[space].title} {location_name(location)}"


class Timeline:
    def __init__(self, listing: Listing, mode: str) -> None:
        self.source, self._lines = listing.source, listing.lines
        self._statements = listing.statements
        self.stalls: list[Stall] = []
        self._starts = array("q")  # the cycle of each statement, after any stall
        self._held: dict[tuple[str, int], list[Flight]] = {}  # the MVs that use each memory
        self.end = self._follow(Traffic(mode))

    def _follow(self, traffic: Traffic) -> int:
        lines = self._lines
        tagged: dict[int, Flight] = {}  # of each tag, the MV that ends last
        for position, statement in enumerate(self._statements):
            if tag := awaited_tag(statement):
                before, flight = traffic.clock, tagged.pop(tag, None)
                traffic.wait(tag)
                if flight and (cycles := traffic.clock - before):
                    cause = lines[flight.position]
                    self.stalls.append(Stall(WAIT, before, cycles, lines[position], tag, cause))
            self._starts.append(before := traffic.clock)
            if type(statement) is Step:
                traffic.clock += CYCLES * statement.repeat
            elif type(statement) is Move:
                flight = traffic.issue(lowered := lower(statement), position)
                if cycles := traffic.clock - before:
                    self.stalls.append(Stall(SLOT, before, cycles, lines[position]))
                if flight:
                    for memory in dict.fromkeys(held_memories(lowered)):
                        self._held.setdefault(memory, []).append(flight)
                    if flight.end >= tagged.get(statement.tag, flight).end:
                        tagged[statement.tag] = flight
        if cycles := traffic.end - traffic.clock:
            last = max((each[-1] for each in self._held.values()), key=lambda each: each.end)
            line = lines[last.position]
            self.stalls.append(Stall(END, traffic.clock, cycles, line, last.move.tag, line))
        return traffic.end

    @cached_property
    def steps(self) -> Counter[Step]:
        """How often each one occurs."""
        return Counter(each for each in self._statements if type(each) is Step)

    @cached_property
    def uses(self) -> dict[str, int]:
        """The cycles for each of USES. They add up to `end`."""
        found = dict.fromkeys(USES, 0)
        for step, count in self.steps.items():
            works = any(unit in arch.WORKING_UNITS for unit in step.units)
            found[WORK if works else NOPS] += CYCLES * step.repeat * count
        for stall in self.stalls:
            found[stall.cause] += stall.cycles
        return found

    @cached_property
    def _memories(self) -> dict[str, list[Flight]]:
        """Every DRAM, and the other memories that an MV uses."""
        held = {("d", group): list[Flight]() for group in range(GROUPS)} | self._held
        ordered = sorted(held, key=lambda each: (_MEMORIES.index(each[0]), each[1]))
        return {_memory_name(*memory): held[memory] for memory in ordered}

    @cached_property
    def busy(self) -> dict[str, int]:
        """For each unit and memory, the cycles in which it works."""
        found = dict.fromkeys(arch.WORKING_UNITS, 0)
        for step, count in self.steps.items():
            for unit in found.keys() & step.units:
                found[unit] += CYCLES * count
        for name, flights in self._memories.items():
            found[name] = sum(each.end - each.start for each in flights)
        return found

    def spans(self, track: str) -> Iterator[Span]:
        """In the order of time. `track` is STALLS, or a key of `busy`."""
        if track == STALLS:
            return map(_stall_span, self.stalls)
        if track in self._memories:
            return self._transfers(self._memories[track])
        return self._runs(track) if self.busy[track] else iter(())

    def _transfers(self, flights: Sequence[Flight]) -> Iterator[Span]:
        for each in flights:
            line, move = self._lines[each.position], each.move
            sides = " > ".join(
                PLACES[side.memory].title for side in (move.source, move.destination)
            )
            name = f"{move.opcode.mnemonic} {sides}"
            yield Span(each.start, each.end, name, line, line, move.tag)

    def _runs(self, unit: str) -> Iterator[Span]:
        using = (step for step in self.steps if unit in step.units)
        names: dict[object, str] = {step: step.units[unit].opcode.mnemonic for step in using}
        start = end = first = last = 0
        current = ""
        for statement, cycle, line in zip(self._statements, self._starts, self._lines, strict=True):
            if type(statement) is not Step or not (name := names.get(statement)):
                continue
            if name != current or cycle != end:
                if current:
                    yield Span(start, end, current, first, last)
                start, current, first = cycle, name, line
            end, last = cycle + CYCLES, line
        yield Span(start, end, current, first, last)


def _stall_span(stall: Stall) -> Span:
    end, line = stall.start + stall.cycles, stall.line
    return Span(stall.start, end, stall.name, line, line, stall.tag, stall.mv_line)

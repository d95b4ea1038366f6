"""When each unit and memory works in the time estimate, and where the PEs stall.

`rules/timing.py` is the model. This follows it through a program and keeps what happens.
"""

from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES
from vsm.arch.chip import CYCLES, GROUPS, L2BS_PER_GROUP, location_name
from vsm.arch.shapes import Shaped, templates
from vsm.arch.statements import Move, Step, awaited_tag
from vsm.ir.lower import lower
from vsm.rules.timing import Clock, held_memories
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
        self._statements = templates(listing.statements)
        self.stalls: list[Stall] = []
        self._starts = array("q")  # the cycle of each statement, after any stall
        self._held: dict[tuple[str, int], list[Span]] = {}  # the MVs that use each memory
        self.end = self._follow(Clock(mode), Shaped.of(listing.statements).tags())

    def _follow(self, clock: Clock, tags: dict[int, int]) -> int:
        tagged: dict[int, Span] = {}  # of each tag, the MV that ends last
        for position, (statement, line) in enumerate(
            zip(self._statements, self._lines, strict=True)
        ):
            if tag := awaited_tag(statement):
                tag, before = tags.get(position, tag), clock.clock
                clock.wait(tag)
                if (span := tagged.pop(tag, None)) and (cycles := clock.clock - before):
                    self.stalls.append(Stall(WAIT, before, cycles, line, tag, span.line))
            self._starts.append(clock.clock)
            if type(statement) is Step:
                clock.clock += CYCLES * statement.repeat
            elif type(statement) is Move:
                span = self._issue(clock, statement, tags.get(position, statement.tag), line)
                if span and span.end >= tagged.get(span.tag, span).end:
                    tagged[span.tag] = span
        if cycles := clock.end - clock.clock:
            last = max((each[-1] for each in self._held.values()), key=lambda each: each.end)
            self.stalls.append(Stall(END, clock.clock, cycles, last.line, last.tag, last.line))
        return clock.end

    def _issue(self, clock: Clock, move: Move, tag: int, line: int) -> Span | None:
        before, lowered = clock.clock, lower(move)
        cycles = clock.advance(lowered, tag)
        if clock.clock > before:
            self.stalls.append(Stall(SLOT, before, clock.clock - before, line))
        if not cycles:
            return None
        sides = " > ".join(PLACES[side.memory].title for side in (move.source, move.destination))
        span = Span(cycles.start, cycles.stop, f"{move.opcode.mnemonic} {sides}", line, line, tag)
        for memory in set(held_memories(lowered)):
            self._held.setdefault(memory, []).append(span)
        return span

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
    def _memories(self) -> dict[str, list[Span]]:
        """Every DRAM, and the other memories that an MV uses."""
        held = {("d", group): list[Span]() for group in range(GROUPS)} | self._held
        ordered = sorted(held, key=lambda each: (_MEMORIES.index(each[0]), each[1]))
        return {_memory_name(*memory): held[memory] for memory in ordered}

    @cached_property
    def busy(self) -> dict[str, int]:
        """For each unit and memory, the cycles in which it works."""
        found = dict.fromkeys(arch.WORKING_UNITS, 0)
        for step, count in self.steps.items():
            for unit in found.keys() & step.units:
                found[unit] += CYCLES * count
        for name, spans in self._memories.items():
            found[name] = sum(each.end - each.start for each in spans)
        return found

    def spans(self, track: str) -> Iterator[Span]:
        """In the order of time. `track` is STALLS, or a key of `busy`."""
        if track == STALLS:
            return map(_stall_span, self.stalls)
        if track in self._memories:
            return iter(self._memories[track])
        return self._runs(track) if self.busy[track] else iter(())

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

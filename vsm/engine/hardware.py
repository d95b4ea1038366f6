"""The hardware mode: each MV takes effect as late as the program's waits allow.

An engine finishes an MV at once, so the statements are put into another order before it sees them.
An `mvnop` stays where the MV is issued, and the MV goes before the wait that covers it:

    mvb2/n64i01 $d0 $lc0            mvnop
    l2bmb $lc0 $lb0          ->     l2bmb $lc0 $lb0         reads stale data
    nop; wait i01                   mvb2/n64i01 $d0 $lc0    reads and writes all at once
                                    nop; wait i01

So a step that reads the destination too early gets old data, and one that overwrites the source or
the DAR too early spoils the copy. Two MVs that race finish in the wrong order.

Only `Flight.follows` and `IN_FLIGHT`, the rule on the order of MVs, are shared with the warnings of
`rules/races.py`. Keep it so, since each tests the other.
"""

import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice
from typing import NamedTuple

from vsm import arch
from vsm.arch.chip import CYCLES
from vsm.arch.shapes import Shape, Shaped, templates
from vsm.arch.statements import Move, Operand, Step, awaited_tag
from vsm.ir.effects import extent, is_exact, members
from vsm.ir.lower import lower
from vsm.ir.spaces import SPACES
from vsm.rules.timing import IN_FLIGHT, Clock, Flight
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

NEVER = sys.maxsize
_ISSUE = Shape(Move(arch.opcode("mvnop")))


class _Side(NamedTuple):
    """The source or the destination of an MV."""

    space: str
    members: frozenset[int]
    start: int
    size: int

    def meets(self, other: "_Side") -> bool:
        if self.space != other.space or self.members.isdisjoint(other.members):
            return False
        size = SPACES[self.space].size
        return any((a.start - b.start) % size < b.size for a, b in ((self, other), (other, self)))


@lru_cache(maxsize=1 << 10)
def _sides_from_zero(move: Move) -> list[_Side]:
    """Where `$di` points is not known beforehand, so such a side has no members."""
    (op,) = lower(move).ops
    return [
        _Side(each.space, (is_exact(each) and members(each, "")) or frozenset(), *extent(each))
        for each in op.inputs + op.outputs
    ]


def _sides(move: Move) -> list[_Side]:
    """The source and the destination. MVs that differ only in addresses are lowered once."""
    operands = move.source, move.destination
    source, target = (Operand(x.place, x.length, (0,), group=x.group, l2b=x.l2b) for x in operands)
    found = _sides_from_zero(Move(move.opcode, source, target, move.size))
    return [
        _Side(space, chosen, start + operand.address, size)
        for (space, chosen, start, size), operand in zip(found, operands, strict=True)
    ]


class InFlight:
    """The MVs that have been issued and have not taken effect, the oldest first.

    A method returns those that now take effect, in the order in which they do.
    """

    def __init__(self, carried: Sequence[Flight] = ()) -> None:
        """`carried` are left from earlier runs. They are dated back to before this one."""
        self.flights: dict[int, Flight] = {}  # by position
        self._unclaimed: defaultdict[int, deque[Flight]] = defaultdict(deque)  # by tag
        self._sides: dict[int, list[_Side]] = {}
        now = max((each.end for each in carried), default=0)
        for position, each in enumerate(carried, -len(carried)):
            self.issue(each._replace(position=position, start=each.start - now, end=each.end - now))

    def issue(self, flight: Flight) -> list[Flight]:
        self.flights[flight.position] = flight
        if flight.move.tag:
            self._unclaimed[flight.move.tag].append(flight)
        return self._remove(list(islice(self.flights, len(self.flights) > IN_FLIGHT)))

    def unclaimed(self, tag: int) -> int:
        """How many MVs with this tag no wait has taken yet."""
        return len(self._unclaimed[tag])

    def wait(self, tag: int) -> list[Flight]:
        """The oldest MV with the tag ends the wait, and any later one flies on.

        One of an earlier run does not count: together with the next, it is the engine's fault R3.
        """
        done, queue = [], self._unclaimed[tag]
        while queue:
            is_own = queue[0].position >= 0
            done += self.receive(tag)
            if is_own:
                break
        return done

    def receive(self, tag: int) -> list[Flight]:
        """Finishes the oldest MV with the tag, and those that it covers."""
        if not self._unclaimed[tag]:
            return []
        last = self._unclaimed[tag].popleft()
        due = {position for position, each in self.flights.items() if last.follows(each)}
        # A later MV that depends on one of them overtakes it, or the race would not show. With
        # the same tag, that would only be the fault R3.
        for position, each in self.flights.items():
            may_pass = position not in due and each.move.tag != tag
            if may_pass and any(k < position and self._race(k, position) for k in due):
                due.add(position)
        return self._remove(sorted(due, reverse=True))

    def _race(self, first: int, second: int) -> bool:
        (source, target), later = self._sides_of(first), self._sides_of(second)
        return any(map(target.meets, later)) or source.meets(later[1])

    def _sides_of(self, position: int) -> list[_Side]:
        if position not in self._sides:
            self._sides[position] = _sides(self.flights[position].move)
        return self._sides[position]

    def _remove(self, positions: Sequence[int]) -> list[Flight]:
        for position in positions:
            self._sides.pop(position, None)
        return [self.flights.pop(position) for position in positions]


class Transfer(NamedTuple):
    """An MV in a schedule, with two indices."""

    flight: Flight
    issued: int  # of its `mvnop`; -1 in an earlier run
    done: int  # of the MV itself, or NEVER


class Schedule:
    """Listings that run one after the other, each in the order in which it takes effect.

    A position counts their statements as written, and an index those of the schedule. Without
    `hardware` the two are the same. Statements before the position `first` have run already.
    """

    def __init__(
        self,
        listings: Sequence[Listing],
        hardware: bool,
        carried: Sequence[Flight] = (),
        first: int = 0,
    ) -> None:
        self.listings, self.hardware = list(listings), hardware
        self.transfers: list[Transfer] = []  # in the order of issue
        self.effects: dict[int, Transfer] = {}  # by `done`
        self.warnings: list[Diagnostic] = []
        self._due: list[int] = []  # for each effect, the position before which it comes
        self._indices: list[int] = []  # and its own index
        if hardware:
            self._delay(InFlight(carried), first)

    def index(self, position: int) -> int:
        return position + bisect_right(self._due, position)

    def position(self, index: int) -> int:
        """For an MV that takes effect, that of the wait."""
        return index - bisect_left(self._indices, index)

    def in_flight(self, index: int = NEVER) -> list[Transfer]:
        """Before the statement with this index runs, or at the end."""
        return [each for each in self.transfers if each.issued < index <= each.done]

    def _delay(self, flying: InFlight, first: int) -> None:
        flights, due = list(flying.flights.values()), []
        clock = Clock()
        parts = [Shaped.of(each.statements) for each in self.listings]
        statements = Shaped(
            [*chain(*(x.shapes for x in parts))], [*chain(*(x.rows for x in parts))]
        )
        tags = statements.tags()
        for position, template in islice(enumerate(templates(statements)), first, None):
            if tag := awaited_tag(template):
                tag = tags.get(position, tag)
                if flying.unclaimed(tag) > 1 and not self.warnings:
                    self.warnings.append(self._shared_tag(position, tag))
                clock.wait(tag)
                due += [(position, each) for each in flying.wait(tag)]
            if type(template) is Step:
                clock.clock += CYCLES * template.repeat
            elif type(template) is Move:
                move = statements[position]
                assert type(move) is Move
                if cycles := clock.advance(lower(template), move.tag):
                    flights.append(Flight(position, move, [], cycles.start, cycles.stop))
                    due += [(position, each) for each in flying.issue(flights[-1])]
        self._due = [position for position, _ in due]
        self._indices = [position + count for count, position in enumerate(self._due)]
        done = {each.position: index for (_, each), index in zip(due, self._indices, strict=True)}
        for flight in flights:
            issued = self.index(flight.position) if flight.position >= 0 else -1
            self.transfers.append(Transfer(flight, issued, done.get(flight.position, NEVER)))
        self.effects = {each.done: each for each in self.transfers if each.done != NEVER}
        if flights:
            pairs = zip(self.listings, accumulate(map(len, parts), initial=0), strict=False)
            self.listings = [_reordered(each, offset, flights, due) for each, offset in pairs]

    def _shared_tag(self, position: int, tag: int) -> Diagnostic:
        for listing in self.listings:
            if position < len(listing.lines):
                break
            position -= len(listing.lines)
        message = f"several MVs with tag i{tag:02x} come before this wait, and the first ends it"
        advice = "wait for each transfer before its tag is used again; else the run stops with R3"
        problem = Problem("W11", message, help=advice)
        return listing.source.diagnose(listing.lines[position], problem, "warning")


def _reordered(
    listing: Listing, offset: int, flights: Sequence[Flight], due: Sequence[tuple[int, Flight]]
) -> Listing:
    """An MV of another listing or run has no line here, and gets that of its wait."""
    own = range(offset, offset + len(listing.statements))
    written = Shaped.of(listing.statements)
    # To choose from: the statements as written, then an `mvnop` or a foreign MV at a time.
    shapes, rows, lines = [*written.shapes], [*written.rows], [*listing.lines]

    def added(shape: Shape, position: int) -> int:
        shapes.append(shape)
        rows.append(())
        lines.append(lines[position])
        return len(shapes) - 1

    issued = list(range(len(own)))
    for position in (each.position - own.start for each in flights if each.position in own):
        issued[position] = added(_ISSUE, position)
    order: list[int] = []
    start = 0
    for position, flight in (each for each in due if each[0] in own):
        stop = position - own.start
        is_own = flight.position in own
        order += issued[start:stop]
        order.append(flight.position - own.start if is_own else added(Shape(flight.move), stop))
        start = stop
    return Listing(Shaped(shapes, rows), lines, listing.source).take(order + issued[start:])

"""A memory for each named value, such that the program is legal in its given order.

That is the plan. A timeline may depart from it, and can always fall back on it. Memory is handed
out in quads: four words, which hold any one cycle of an operand. Addresses come last, when the
lifetimes are known; a list of addresses can reach scattered quads, so no room is lost.
"""

import heapq
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import Operand, Statement, Step, named
from vsm.ir.effects import bits, touched
from vsm.ir.spaces import SPACES
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.names import Use, as_spelt, inserted_copy, namer, uses_of, with_operands
from vsm.optimizer.analysis.regions import BANKS, GRFS, LMS, Range, accesses
from vsm.syntax import coissue
from vsm.text.diagnostics import AssemblyError, Problem, quoted
from vsm.text.listing import Listing

LONGEST_RENAMED = 1000  # statements; what lives longer keeps its address, or names might not fit
_BRIEF = 24  # statements; a value that lives longer leaves the last of a GRF to those that do not
_RESERVE = 48  # quads

Space = dict[str, list[int]]  # the free quads of each memory


@dataclass(eq=False, slots=True)
class NamedValue:
    name: str
    first: int  # the statements that use it first and last
    last: int = 0
    size: int = 0  # in quads
    writers: int = 0
    home: str = ""
    barred: set[str] = field(default_factory=set)  # by the other operands of a step that uses it
    unwritable: set[str] = field(default_factory=set)  # those of them that a writer bars
    # The values that share a step with it, each with the memories that cannot hold both.
    interferes: dict["NamedValue", tuple[str, ...]] = field(default_factory=dict)
    written_with: set["NamedValue"] = field(default_factory=set)  # by one step


class Allocation(NamedTuple):
    values: dict[str, NamedValue]
    space: Space


NO_NAMES = Allocation({}, {})


class FreeQuads:
    """How many quads of one memory are free from which time on."""

    def __init__(self, quads: int) -> None:
        self.free = [-1] * quads

    def take(self, quads: int, time: int, spare: int = 0) -> list[int] | None:
        """The times since when the quads were free, or None if too few are."""
        stop = bisect_right(self.free, time)
        if stop < quads or len(self.free) < quads + spare:
            return None
        taken, self.free[stop - quads : stop] = self.free[stop - quads : stop], []
        return taken

    def give(self, times: Iterable[int]) -> None:
        for time in times:
            insort(self.free, time)


def free_space(listing: Listing, kept: Iterable[Range]) -> Space:
    """The quads that neither the program's addresses nor the kept places touch."""
    program = each_lowered(listing.statements)
    used = dict.fromkeys((*BANKS, "t"), 0)
    for access in accesses(program):
        if access.memory in used:
            used[access.space] |= touched(access)
    for space, start, stop, _ in kept:
        if space in used:
            used[space] |= (1 << stop) - (1 << start)
    for space in program[-1].after.based if program else ():
        used[space] = (1 << SPACES[space].size) - 1
    taken = {space: {word // BUS_WORDS for word in bits(cells)} for space, cells in used.items()}
    return {
        space: [quad for quad in range(SPACES[space].size // BUS_WORDS) if quad not in taken[space]]
        for space in used
    }


def _claims(step: Statement) -> coissue.Claims:
    assert isinstance(step, Step)
    return {claim.part: claim for each in step.expressions for claim in coissue.claims(each)}


def _with(held: coissue.Claims, use: Use, memory: str) -> coissue.Claims | None:
    return coissue.merged(held, list(coissue.port_claims(*use, memory)))


@lru_cache(maxsize=1 << 10)
def _barred(held: frozenset[str], writes: bool) -> set[str]:
    """The memories that a name cannot use in a step whose other operands take these parts."""
    claims = {x: coissue.port_claims(named("%", 2), writes, x) for x in BANKS}
    return {memory for memory in BANKS if any(each.part in held for each in claims[memory])}


def _survey(statements: Sequence[Statement]) -> dict[str, NamedValue]:
    values: dict[str, NamedValue] = {}
    for index, statement in enumerate(statements):
        uses = uses_of(statement)
        held = frozenset(_claims(statement) if uses else ())
        for position, use in enumerate(uses):
            operand, writes = use
            value = values.setdefault(operand.name, NamedValue(operand.name, index))
            value.last, value.writers = index, value.writers + writes
            value.size = max(value.size, max(operand.addresses) // BUS_WORDS + 1)
            barred = _barred(held, writes)
            value.barred |= barred
            value.unwritable |= barred if writes else set()
            for other, other_writes in uses[:position]:
                neighbor = values[other.name]
                if neighbor is value:
                    value.barred.update(LMS if other.port != operand.port else ())
                elif writes == other_writes:
                    value.interferes[neighbor] = neighbor.interferes[value] = BANKS
                    value.written_with.update([neighbor] * writes)
                    neighbor.written_with.update([value] * writes)
                elif neighbor not in value.interferes:
                    value.interferes[neighbor] = neighbor.interferes[value] = LMS
    return values


class _LinearScan:
    """Takes the values in program order. Where two inputs meet at a port, one gets a double."""

    def __init__(self, listing: Listing, space: Space) -> None:
        self.listing = listing
        self.values = _survey(listing.statements)
        self.rooms = {memory: FreeQuads(len(space[memory])) for memory in BANKS}
        self.fresh = namer(listing)
        self.steps = list(listing.statements)
        self.copies: dict[int, list[Step]] = {}  # to go before each statement
        self.doubles: dict[str, list[NamedValue]] = {}
        self.ending: dict[int, list[NamedValue]] = {}

    def run(self) -> Listing:
        for index, statement in enumerate(self.listing.statements):
            if uses := uses_of(statement):
                self._step(index, uses)
        statements, lines = [], []
        for index, (step, line) in enumerate(zip(self.steps, self.listing.lines, strict=True)):
            group = [*self.copies.get(index, ()), step]
            statements += group
            lines += [line] * len(group)
        return Listing(statements, lines, self.listing.source)

    def _step(self, index: int, uses: list[Use]) -> None:
        held = _claims(self.steps[index])
        for use in sorted(uses, key=lambda each: not each.writes):
            value = self.values[use.operand.name]
            if not value.home:
                self._allocate(value, self._choices(value), index)
            claims = _with(held, use, value.home)
            if claims is None and use.writes:
                raise self._no_room(value, index)
            held = claims or self._read_elsewhere(value, use, held, index)
        for value in self.ending.pop(index, ()):
            self.rooms[value.home].give([index] * value.size)

    def _choices(self, value: NamedValue) -> list[str]:
        def cost(memory: str) -> tuple[int, ...]:
            clashes = sum(
                x.home == memory and memory in both for x, both in value.interferes.items()
            )
            free = len(self.rooms[memory].free)
            crowded = memory in GRFS and free < _RESERVE and value.last - value.first > _BRIEF
            # With one LM closed, a result in the other leaves too few ports for three inputs.
            crowded |= memory in LMS and not all(self.rooms[each].free for each in LMS)
            return crowded, clashes + (memory in value.barred), memory in LMS, -free

        taken = value.unwritable | {each.home for each in value.written_with}
        return sorted((memory for memory in BANKS if memory not in taken), key=cost)

    def _take(self, value: NamedValue, choices: Iterable[str]) -> bool:
        for memory in choices:
            if self.rooms[memory].take(value.size, value.first - 1) is not None:
                value.home, self.values[value.name] = memory, value
                self.ending.setdefault(value.last, []).append(value)
                return True
        return False

    def _allocate(self, value: NamedValue, choices: Iterable[str], index: int) -> None:
        if not self._take(value, choices):
            raise self._no_room(value, index)

    def _no_room(self, value: NamedValue, index: int) -> AssemblyError:
        what = quoted(as_spelt(value.name)) if len(as_spelt(value.name)) > 1 else "a value"
        free = ", ".join(
            f"{BUS_WORDS * len(room.free)} in {PLACES[memory].title}"
            for memory, room in self.rooms.items()
        )
        message = f"no memory that this step can use has room for {what}; words left: {free}"
        advice = "use each value soon after it is made, or keep less"
        line = self.listing.lines[index]
        return AssemblyError(
            self.listing.source.diagnose(line, Problem("X5", message, help=advice))
        )

    def _read_elsewhere(
        self, value: NamedValue, use: Use, held: coissue.Claims, index: int
    ) -> coissue.Claims:
        """From a second output of the value's writer if that can have one, or else from a copy."""
        old = use.operand
        usable = [x for x in BANKS if _with(held, Use(old._replace(name="%"), False), x)]
        double = next((x for x in self.doubles.get(value.name, ()) if x.home in usable), None)
        if double := double or self._double(value, usable):
            new = old._replace(name=double.name)
        else:
            whole = named(self.fresh(), old.length)
            double = NamedValue(whole.name, index, index, old.length)
            self._allocate(double, (each for each in usable if each != value.home), index)
            move = inserted_copy(old._replace(negate=False, convert=""), whole)
            self.copies.setdefault(index, []).append(move)
            new = whole._replace(negate=old.negate, convert=old.convert)
        self.steps[index] = with_operands(
            self.steps[index], lambda each, writes: new if each == old and not writes else each
        )
        return _with(held, Use(new, False), double.home) or held

    def _double(self, value: NamedValue, usable: list[str]) -> NamedValue | None:
        step = self.steps[value.first]
        assert isinstance(step, Step)
        held = _claims(step)
        for use in uses_of(step):
            held = _with(held, use, self.values[use.operand.name].home) or held
        writer = next(x for x in step.expressions if any(o.name == value.name for o in x.outputs))
        output = next(each for each in writer.outputs if each.name == value.name)
        output = output._replace(name=self.fresh())
        double = NamedValue(output.name, value.first, value.last, value.size)
        choices = (each for each in usable if _with(held, Use(output, True), each))
        if value.writers > 1 or not self._take(double, choices):
            return None
        doubled = writer._replace(outputs=(*writer.outputs, output))
        self.steps[value.first] = Step(
            tuple(doubled if each is writer else each for each in step.expressions)
        )
        self.doubles.setdefault(value.name, []).append(double)
        return double


def planned(listing: Listing, kept: Iterable[Range]) -> tuple[Listing, Allocation]:
    """The program with the doubles and copies that its plan needs. Raises AssemblyError."""
    if not any(map(uses_of, listing.statements)):
        return listing, NO_NAMES
    space = free_space(listing, kept)
    planner = _LinearScan(listing, space)
    listing, given = planner.run(), listing
    values = (
        planner.values if listing.statements == given.statements else _survey(listing.statements)
    )
    for name, value in values.items():
        value.home = planner.values[name].home
    return listing, Allocation(values, space)


class LiveRange(NamedTuple):
    """A value in one memory. Another may be written there from time `stop` on."""

    start: int
    stop: int
    name: str
    memory: str
    size: int


def locator(stays: Iterable[LiveRange], space: Space) -> Callable[[Operand, str], Operand]:
    """Gives the stays their addresses. Returns what turns a named operand into one of a memory."""
    free = {memory: sum(1 << quad for quad in quads) for memory, quads in space.items()}
    leaving: list[tuple[int, str, int]] = []
    places: dict[tuple[str, str], Sequence[int]] = {}
    for start, stop, name, memory, size in sorted(stays):
        while leaving and leaving[0][0] <= start:
            _, left, quads = heapq.heappop(leaving)
            free[left] |= quads
        starts = free[memory]
        for shift in range(1, size):
            starts &= free[memory] >> shift
        found = bits((starts & -starts) * ((1 << size) - 1) or free[memory])
        places[name, memory] = [next(found) for _ in range(size)]
        quads = sum(1 << quad for quad in places[name, memory])
        free[memory] &= ~quads
        heapq.heappush(leaving, (stop, memory, quads))

    def locate(operand: Operand, memory: str) -> Operand:
        if memory == "t":
            return operand._replace(place=memory, length=BUS_WORDS, addresses=(), name="")
        own = places[operand.name, memory]
        addresses = (BUS_WORDS * own[x // BUS_WORDS] + x % BUS_WORDS for x in operand.addresses)
        return operand._replace(place=memory, addresses=tuple(addresses), stride=None, name="")

    return locate


def with_addresses(listing: Listing, plan: Allocation) -> Listing:
    """Without names. Like the input, it may lack nops."""
    values = plan.values
    stays = (LiveRange(x.first, x.last + 1, x.name, x.home, x.size) for x in values.values())
    locate = locator(stays, plan.space)

    def change(operand: Operand, _: bool) -> Operand:
        return locate(operand, values[operand.name].home) if operand.name else operand

    return listing._replace(statements=[with_operands(x, change) for x in listing.statements])

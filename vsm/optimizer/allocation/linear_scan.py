"""Linear-scan register allocation: a memory for each named value, with spills.

The registers are the two GRFs and the two LMs. Each has few ports, so values *interfere* not only
by overlapping live ranges, but also by sharing a step: `ladd %a %b` needs two memories.

The result is a plan under which the block is legal in its given order. The list scheduler may
depart from it to fill a step, and can fall back on it. Room is counted in quads of four words,
which hold any one cycle of an operand. Addresses come last, when the live ranges are final. An
address list can reach scattered quads, so no room is lost to fragmentation.
"""

import heapq
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import Operand, Statement, Step, named
from vsm.ir.effects import bits, touched
from vsm.ir.spaces import SPACES
from vsm.ir.stream import each_lowered
from vsm.optimizer.allocation.declarations import inserted_copy
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.names import Use, as_spelt, has_names, namer, uses_of
from vsm.optimizer.analysis.regions import BANKS, GRFS, LMS, accesses
from vsm.optimizer.form import Block, BlockError, with_operands
from vsm.syntax import coissue
from vsm.text.diagnostics import Problem, quoted

# Statements. Data that lives longer keeps its address: as a name, it would crowd out the others.
LONGEST_RENAMED = 1000
# The last `_RESERVE` quads of a GRF go to values that live for at most `_BRIEF` statements.
_BRIEF, _RESERVE = 24, 48
# Quads of a GRF that only spill code may use, tried in turn; an LM holds back half as many. The
# last is enough for a reload and a store of two long words a cycle. With none, nothing is spilled.
_HELD_BACK = (0, 4, 8)

Space = dict[str, list[int]]  # the free quads of each memory


@dataclass(eq=False, slots=True)
class NamedValue:
    name: str
    first: int  # the statements that use it first and last
    last: int = 0
    size: int = 0  # in quads
    writers: int = 0
    home: str = ""  # its memory
    # The memories whose port a fixed operand takes in a step that uses it; that writes it.
    barred: set[str] = field(default_factory=set)
    unwritable: set[str] = field(default_factory=set)
    # The values that share a step with it, each with the memories that cannot hold both.
    interferes: dict["NamedValue", tuple[str, ...]] = field(default_factory=dict)
    written_with: set["NamedValue"] = field(default_factory=set)  # by one step


class Allocation(NamedTuple):
    values: dict[str, NamedValue]
    space: Space
    spills: bool = False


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


def free_space(block: Block, constraints: Constraints) -> Space:
    """The quads that neither the program's addresses nor the kept places touch."""
    program = each_lowered(block.statements)
    used = dict.fromkeys((*BANKS, "t"), 0)
    for access in accesses(program):
        if access.memory in used:
            used[access.space] |= touched(access)
    for space, start, stop, _ in (*constraints.live_out, *constraints.off_limits):
        if space in used:
            used[space] |= (1 << stop) - (1 << start)
    for space in {lm for each in program for lm in each.after.based}:
        used[space] = (1 << SPACES[space].size) - 1
    return {space: _free_quads(cells, SPACES[space].size) for space, cells in used.items()}


@lru_cache(maxsize=1 << 6)
def _free_quads(used: int, words: int) -> list[int]:
    """A quad is one hexadecimal digit of the set of words."""
    digits = f"{used:0{words // BUS_WORDS}x}"[::-1]
    return [quad for quad, digit in enumerate(digits[: words // BUS_WORDS]) if digit == "0"]


def _claims(step: Statement) -> coissue.Claims:
    assert isinstance(step, Step)
    return {claim.part: claim for each in step.expressions for claim in coissue.claims(each)}


def _with(held: coissue.Claims, use: Use, memory: str) -> coissue.Claims | None:
    """The claims of a step if this use is served from `memory`; None if the port is taken."""
    return coissue.merged(held, list(coissue.port_claims(*use, memory)))


@lru_cache(maxsize=1 << 10)
def _barred(held: frozenset[str], writes: bool) -> set[str]:
    """The memories that a name cannot use in a step whose other operands take these parts."""
    claims = {x: coissue.port_claims(named("%", 2), writes, x) for x in BANKS}
    return {memory for memory in BANKS if any(each.part in held for each in claims[memory])}


def _survey(statements: Sequence[Statement]) -> dict[str, NamedValue]:
    """The live range and the interference of each value."""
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
                peer = values[other.name]
                if peer is value:
                    value.barred.update(LMS if other.port != operand.port else ())
                elif writes == other_writes:
                    value.interferes[peer] = peer.interferes[value] = BANKS
                    value.written_with.update([peer] * writes)
                    peer.written_with.update([value] * writes)
                elif peer not in value.interferes:
                    value.interferes[peer] = peer.interferes[value] = LMS
    return values


class _LinearScan:
    """Takes the values in program order, and gives each one memory for its whole live range.

    Where two inputs meet at a port, one is read from a double (a second output of its writer) or
    from a reload. If some room is `held_back` for reloads and stores, a value may
    live in any memory, also one that its steps cannot reach.
    """

    def __init__(self, block: Block, space: Space, held_back: int) -> None:
        self.block, self.held_back, self.spills = block, held_back, held_back > 0
        self.values = _survey(block.statements)
        self.rooms = {memory: FreeQuads(len(space[memory])) for memory in BANKS}
        self.fresh = namer(block)
        self.steps = list(block.statements)
        self.reloads: dict[int, list[Step]] = {}  # to go before each statement
        self.stores: dict[int, list[Step]] = {}  # and after it
        self.doubles: dict[str, list[NamedValue]] = {}
        self.ending: dict[int, list[NamedValue]] = {}

    def run(self) -> Block:
        for index, statement in enumerate(self.block.statements):
            if uses := uses_of(statement):
                self._step(index, sorted(uses, key=lambda each: not each.writes))
        return self.block.replaced(
            [*self.reloads.get(index, ()), step, *self.stores.get(index, ())]
            for index, step in enumerate(self.steps)
        )

    def _step(self, index: int, uses: list[Use]) -> None:
        held = _claims(self.steps[index])
        for value in (self.values[each.operand.name] for each in uses):
            if not value.home:
                choices = self._choices(value)
                if not (self._take(value, choices) or self._take(value, choices, urgent=True)):
                    raise self._no_room(value, index)
        for position, use in enumerate(uses):
            value, rest = self.values[use.operand.name], uses[position + 1 :]
            claims = _with(held, use, value.home)
            if claims is not None and self._can_serve(rest, claims):
                held = claims
                continue
            if use.writes and not self.spills:
                raise self._no_room(value, index)
            usable = [
                x for x, claims in self._stand_ins(use, held) if self._can_serve(rest, claims)
            ]
            replace = self._write_elsewhere if use.writes else self._read_elsewhere
            new = Use(replace(value, use.operand, usable, index), use.writes)
            self._replace(index, use, new.operand)
            held = _with(held, new, self.values[new.operand.name].home) or held
        for value in self.ending.pop(index, ()):
            self.rooms[value.home].give([index] * value.size)

    def _replace(self, index: int, use: Use, new: Operand) -> None:
        self.steps[index] = with_operands(
            self.steps[index], lambda each, writes: new if (each, writes) == use else each
        )

    @staticmethod
    def _stand_ins(use: Use, held: coissue.Claims) -> Iterator[tuple[str, coissue.Claims]]:
        """Each memory in which another value could take the operand's place in its step."""
        other = Use(use.operand._replace(name=f"%{len(held)}"), use.writes)
        return ((x, claims) for x in BANKS if (claims := _with(held, other, x)) is not None)

    def _can_serve(self, uses: list[Use], held: coissue.Claims) -> bool:
        """Whether ports are left for these operands, at home or through spill code."""
        if not (uses and self.spills):
            return True
        use = uses[0]
        ways = [_with(held, use, self.values[use.operand.name].home)]
        ways += (
            claims
            for memory, claims in self._stand_ins(use, held)
            if len(self.rooms[memory].free) >= use.operand.length
        )
        return any(each is not None and self._can_serve(uses[1:], each) for each in ways)

    def _choices(self, value: NamedValue) -> list[str]:
        """The memories, the best first: one with room, few clashes, a GRF, the emptiest."""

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
        direct = sorted((memory for memory in BANKS if memory not in taken), key=cost)
        return direct + [memory for memory in BANKS if self.spills and memory in taken]

    def _take(self, value: NamedValue, choices: Iterable[str], urgent: bool = False) -> bool:
        """`urgent`: it may use the room that is held back for spill code."""
        for memory in choices:
            spare = 0 if urgent else self.held_back if memory in GRFS else self.held_back // 2
            if self.rooms[memory].take(value.size, value.first - 1, spare) is not None:
                value.home, self.values[value.name] = memory, value
                self.ending.setdefault(value.last, []).append(value)
                return True
        return False

    def _temporary(
        self, value: NamedValue, like: Operand, usable: list[str], index: int
    ) -> Operand:
        """A value for this step alone. A copy cannot go from an LM to the same LM."""
        whole = named(self.fresh(), like.length)
        choices = (each for each in usable if each != value.home or each in GRFS)
        if not self._take(NamedValue(whole.name, index, index, like.length), choices, urgent=True):
            raise self._no_room(value, index)
        return whole

    def _no_room(self, value: NamedValue, index: int) -> BlockError:
        what = quoted(as_spelt(value.name)) if len(as_spelt(value.name)) > 1 else "a value"
        free = ", ".join(
            f"{BUS_WORDS * len(room.free)} in {PLACES[memory].title}"
            for memory, room in self.rooms.items()
        )
        message = f"no memory that this step can use has room for {what}; words left: {free}"
        advice = "use each value soon after it is made, or keep less"
        return BlockError(Problem("X5", message, help=advice), self.block.notes[index])

    def _write_elsewhere(
        self, value: NamedValue, old: Operand, usable: list[str], index: int
    ) -> Operand:
        """To a temporary, which is then stored. Under a mask, it starts with the old contents."""
        if old.mask and (index == value.first or len(set(old.addresses)) < CYCLES):
            raise self._no_room(value, index)  # only a rewrite makes these, and it can be left out
        temporary, unmasked = self._temporary(value, old, usable, index), old._replace(mask=None)
        if old.mask:
            self.reloads.setdefault(index, []).append(inserted_copy(unmasked, temporary))
        self.stores.setdefault(index, []).append(inserted_copy(temporary, unmasked))
        value.writers += 1  # so it gets no double
        return temporary._replace(mask=old.mask)

    def _read_elsewhere(
        self, value: NamedValue, old: Operand, usable: list[str], index: int
    ) -> Operand:
        """From a double if the value has or can have one, or else from a reload."""
        double = next((x for x in self.doubles.get(value.name, ()) if x.home in usable), None)
        if double := double or self._double(value, usable):
            return old._replace(name=double.name)
        temporary = self._temporary(value, old, usable, index)
        reload = inserted_copy(old._replace(negate=False, convert=""), temporary)
        self.reloads.setdefault(index, []).append(reload)
        return temporary._replace(negate=old.negate, convert=old.convert)

    def _double(self, value: NamedValue, usable: list[str]) -> NamedValue | None:
        if value.writers > 1:
            return None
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
        if not self._take(double, choices):
            return None
        doubled = writer._replace(outputs=(*writer.outputs, output))
        self.steps[value.first] = Step(
            tuple(doubled if each is writer else each for each in step.expressions)
        )
        self.doubles.setdefault(value.name, []).append(double)
        return double


def allocated(block: Block, constraints: Constraints) -> tuple[Block, Allocation]:
    """The block with the doubles and the spill code that it needs. Raises BlockError."""
    if not has_names(block):
        return block, NO_NAMES
    space = free_space(block, constraints)
    for held_back in _HELD_BACK:
        try:
            result = (scan := _LinearScan(block, space, held_back)).run()
            break
        except BlockError:
            if held_back == _HELD_BACK[-1]:
                raise
    values = scan.values if result.statements == block.statements else _survey(result.statements)
    for name, value in values.items():
        value.home = scan.values[name].home
    return result, Allocation(values, space, scan.spills)


class LiveRange(NamedTuple):
    """The time for which a value holds room in one memory. That is free again at `stop`."""

    start: int
    stop: int
    name: str
    memory: str
    size: int


def locator(ranges: Iterable[LiveRange], space: Space) -> Callable[[Operand, str], Operand]:
    """Gives the live ranges their quads. Returns a map from a named operand to a fixed one."""
    free = {memory: sum(1 << quad for quad in quads) for memory, quads in space.items()}
    leaving: list[tuple[int, str, int]] = []
    places: dict[tuple[str, str], Sequence[int]] = {}
    for start, stop, name, memory, size in sorted(ranges):
        while leaving and leaving[0][0] <= start:
            _, left, quads = heapq.heappop(leaving)
            free[left] |= quads
        # Adjacent quads if there are any, since a stride reaches them; else the lowest free ones.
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


def with_addresses(block: Block, plan: Allocation) -> Block:
    """Without names. Like the input, it may lack nops."""
    values = plan.values
    ranges = (LiveRange(x.first, x.last + 1, x.name, x.home, x.size) for x in values.values())
    locate = locator(ranges, plan.space)

    def change(operand: Operand, _: bool) -> Operand:
        return locate(operand, values[operand.name].home) if operand.name else operand

    return block._replace(statements=[with_operands(x, change) for x in block.statements])

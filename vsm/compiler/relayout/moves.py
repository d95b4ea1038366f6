"""A move as calls: by one chain of transfers, by an itinerary's legs, or element by element."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from vsm.arch import REACH
from vsm.arch.chip import CHUNK
from vsm.compiler.cost import Cost
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import Buffer, Call, Ref, in_pe
from vsm.compiler.options import Objective
from vsm.compiler.relayout import elementwise
from vsm.compiler.relayout.bits import NOWHERE, Home, Limit, MovedBit, MoveTask, task_of
from vsm.compiler.relayout.itinerary import (
    Itinerary,
    by_way_of_dram,
    homes_of,
    itinerary,
    through_dram,
)
from vsm.compiler.relayout.layouts import BLOCK, ChipLayout, levels_of
from vsm.compiler.relayout.legs import LOCAL, PASS, WINDOW, sharded
from vsm.compiler.relayout.plans import MovePlan, ScratchBits
from vsm.compiler.relayout.search import best_plan
from vsm.compiler.relayout.spelling import Speller, remaining, settings
from vsm.compiler.relayout.transfers import FIRST_ADDRESS, MEMBER_BITS, log2
from vsm.tensors.layout import ADDRESS, Factor

SCRATCH = 256  # long words of each LM that a move may take, and as many again for its stations
# The address bits of scratch space in one pass: a fraction of each memory, for the next to overlap.
_PASS = {"m": log2(SCRATCH), "n": log2(SCRATCH), "b": PASS - 2, "c": PASS, "p": 16, "d": 20}
_STATION = log2(SCRATCH) - 1
_SEARCHED = 18  # bits of a move for which a search of all ways is worth its time


class _Leg(NamedTuple):
    plan: MovePlan
    bits: tuple[int, ...]  # for each of its own, the number of that bit in the move
    place: str  # of its destination, unless that is the move's
    size: int


class _Route(NamedTuple):
    """The legs run once for each value of the `looped` bits, which they know nothing of."""

    legs: tuple[_Leg, ...]
    looped: tuple[int, ...] = ()
    rest: "tuple[MoveTask, _Route] | None" = None  # from where the last leg ends

    @property
    def cost(self) -> Cost:
        between = Cost(serial=REACH * (len(self.legs) - 1))
        own = sum((leg.plan.cost() for leg in self.legs), between)
        own = own.times(1 << len(self.looped))._replace(serial=own.serial)
        return own + self.rest[1].cost if self.rest else own


def _share(limits: Sequence[Limit], bits: Sequence[MovedBit]) -> float:
    """Of the statements that all bits in full would take, those that exist."""
    share = 1.0
    for weights, bound in limits:
        # Members work at once, so only what lies above the highest of them can be left out.
        members = [w for k, w in weights if any(0 <= x.position < MEMBER_BITS for x in bits[k][:2])]
        unit = 2 * max(members, default=0) or 1
        share *= -(-bound // unit) * unit / (1 + sum(weight for _, weight in weights))
    return min(share, 1.0)


@lru_cache(maxsize=1 << 12)
def estimate(source: ChipLayout, destination: ChipLayout, function: str = "") -> Cost:
    """Without a search. The first axes are reduced by `function`, if there is one."""
    source = _broadcast(source, destination, function)
    if source.place not in "mnrsd" or destination.place not in "mnrsd":
        source, destination = _in_dram(source), _in_dram(destination)
    task = task_of(source, destination, function)
    found = task and itinerary(task._replace(limits=()))
    if not (task and found):
        return elementwise.cost(source, destination)
    return found.cost.times(_share(task.limits, task.bits))._replace(serial=found.cost.serial)


def _broadcast(source: ChipLayout, destination: ChipLayout, function: str) -> ChipLayout:
    return source.broadcast_to(
        (*source.shape[: bool(function)], *destination.shape[bool(function) :])
    )


def _in_dram(layout: ChipLayout) -> ChipLayout:
    """A tensor of L1BM, L2BM or PDM with the memory of each member behind that of the last."""
    if in_pe(layout.place) or layout.place == "d":
        return layout
    stride = max(BLOCK, 1 << (layout.base % BLOCK + layout.extent - 1).bit_length())
    strides = {level: stride << 3 * k for k, level in enumerate(levels_of(layout.place)[::-1])}

    def factor(x: Factor) -> Factor:
        return Factor(x.size, ADDRESS, x.stride * strides[x.level]) if x.level in strides else x

    axes = tuple(tuple(map(factor, axis)) for axis in layout.axes)
    return replace(layout, place="d", axes=axes, base=layout.base % BLOCK)


def _extent(homes: Sequence[Home]) -> int:
    return 1 + sum(home.stride for home in homes)


def _part(task: MoveTask, kept: Sequence[int]) -> MoveTask:
    return task._replace(bits=tuple(task.bits[k] for k in kept), limits=())


def _can_loop(task: MoveTask, bit: MovedBit) -> bool:
    """Whether a loop can step through a bit by changing the two bases alone."""
    for place, home, grain in zip(task.places, bit[:2], (CHUNK, BLOCK), strict=False):
        in_window = not in_pe(place) and 0 <= home.position < FIRST_ADDRESS + WINDOW
        if not home.stride or in_window or home.stride % (2 if in_pe(place) else grain):
            return False
    return True


class Mover:
    """Plans each kind of move once. `room` has the free long words of each memory.

    With `searches`, a small move is also searched as a whole, which finds the contest's tricks.
    """

    def __init__(
        self, room: dict[str, int], registers: tuple[str, int], objective: Objective, searches: bool
    ) -> None:
        self.objective, self.searches = objective, searches
        self.speller = Speller(registers)
        whole = {place: log2(max(room[place], 1)) for place in _PASS}
        tight = {place: min(whole[place], bits) for place, bits in _PASS.items()}
        lms = {place: tight[place] for place in "mn"}
        self._rooms: list[ScratchBits] = [tuple(x.items()) for x in (tight, whole | lms)]
        self._plans: dict[Hashable, MovePlan | None] = {}
        self._routes: dict[MoveTask, _Route | None] = {}

    def _plan(self, task: MoveTask, direct: bool) -> MovePlan | None:
        key = task, direct
        if key not in self._plans:
            rooms = self._rooms if direct else self._rooms[1:]
            plans = (best_plan(task, room, self.objective, direct) for room in rooms)
            self._plans[key] = next(filter(None, plans), None)
        return self._plans[key]

    def _legs(self, task: MoveTask, found: Itinerary, numbers: Sequence[int]) -> list[_Leg] | None:
        """`numbers` are those of the task's bits in the whole move."""
        ends = task.ends
        order = sorted(
            range(len(task.bits)), key=lambda k: (task.bits[k].ragged, abs(ends[1][k].stride))
        )
        places = [task.places[0]]
        for station in found.stations:
            places.append("d" if station.near is None else "n" if places[-1] == "m" else "m")
        stages = [ends[0], *(homes_of(each, order) for each in found.stations), ends[1]]
        legs: list[_Leg] = []
        hops = zip(pairwise(stages), pairwise((*places, task.places[1])), strict=True)
        for k, ((before, after), pair) in enumerate(hops):
            is_last = k == len(found.stations)
            kept = [n for n in range(len(before)) if (before[n], after[n]) != (NOWHERE, NOWHERE)]
            bits = (MovedBit(before[n], after[n], is_last and task.bits[n].ragged) for n in kept)
            function = task.function * any(after[n] is NOWHERE for n in kept)
            bases = task.bases[0] * (not k), task.bases[1] * is_last
            copies = frozenset() if k else task.copies
            own = MoveTask(pair, bases, task.width, tuple(bits), (), copies, function)
            own_numbers = tuple(numbers[n] for n in kept)
            more = None
            if plan := self._plan(own, direct=True):
                more = [_Leg(plan, own_numbers, pair[1], _extent(after))]
            elif all(map(in_pe, pair)):  # L1BM or L2BM was too small, so by way of DRAM
                other = through_dram(*map(sharded, own.ends))
                more = other and self._legs(own, other, own_numbers)
            if not more:
                return None
            legs += more
        return legs

    def _in_two(self, task: MoveTask, homes: Sequence[Home]) -> _Route | None:
        """All of the tensor goes to these homes in DRAM, and only then on."""
        pairs = [*zip(task.bits, homes, strict=True)]
        bits = tuple(MovedBit(bit.source, home) for bit, home in pairs)
        storing = task._replace(places=(task.places[0], "d"), bases=(task.bases[0], 0), bits=bits)
        bits = tuple(bit._replace(source=home) for bit, home in pairs)
        places, bases = ("d", task.places[1]), (0, task.bases[1])
        loading = MoveTask(places, bases, task.width, bits, (), frozenset())
        legs = self._legs(storing, Itinerary((), Cost()), range(len(bits)))
        rest = self._by_legs(loading)
        return _Route(tuple(legs), rest=(loading, rest)) if legs and rest else None

    def _by_legs(self, task: MoveTask) -> _Route | None:
        everything = range(len(task.bits))
        loopable = [k for k in everything if _can_loop(task, task.bits[k])]
        loopable.sort(key=lambda k: sum(abs(home.stride) for home in task.bits[k][:2]))
        looped: list[int] = []
        while True:
            kept = [k for k in everything if k not in looped]
            if not (found := itinerary(part := _part(task, kept))):
                return None
            nears = [each.near for each in found.stations if each.near]
            excess = max((near.count(LOCAL) - _STATION for near in nears), default=0)
            if all(map(in_pe, task.places)) and loopable and not looped:  # to keep blocks short
                excess = max(excess, sharded(part.ends[1]).count(LOCAL) - _STATION)
            if excess <= 0 or not loopable:
                break
            looped += [loopable.pop() for _ in range(min(excess, len(loopable)))]
        if excess > 1 and in_pe(task.places[0]) and (first := by_way_of_dram(task)):
            return self._in_two(task, first.stations[0].far)
        legs = self._legs(part, found, kept)
        return _Route(tuple(legs), tuple(looped)) if legs else None

    def _route(self, task: MoveTask) -> _Route | None:
        task = task._replace(limits=())
        if task not in self._routes:
            by_legs, plan = self._by_legs(task), None
            is_small = sum(bit.source is not NOWHERE for bit in task.bits) <= _SEARCHED
            if not (by_legs or (is_small and self.searches)):  # to or from L1BM, L2BM or PDM
                plan = self._plan(task, direct=True)
            if is_small and (self.searches or not (by_legs or plan)):
                plan = self._plan(task, direct=False)
            whole = _Route((_Leg(plan, tuple(range(len(task.bits))), "", 0),)) if plan else None
            found = filter(None, (whole, by_legs))
            self._routes[task] = min(
                found, key=lambda x: x.cost.score(self.objective), default=None
            )
        return self._routes[task]

    def price(self, source: ChipLayout, destination: ChipLayout, function: str = "") -> Cost:
        """As `estimate`, of the very transfers that `calls` would give."""
        task = task_of(_broadcast(source, destination, function), destination, function)
        route = task and self._route(task)
        if not (task and route):
            return estimate(source, destination, function)
        return route.cost.times(_share(task.limits, task.bits))._replace(serial=route.cost.serial)

    def _follow(
        self, task: MoveTask, route: _Route, limits: Sequence[Limit], source: Ref, destination: Ref
    ) -> Iterator[Call]:
        stations = [
            Ref(Buffer(leg.place, leg.size)) for leg in route.legs[: None if route.rest else -1]
        ]
        for index in settings(route.looped, np.array(0, np.int64)).tolist():
            if (left := remaining(limits, route.looped, index)) is None:
                continue
            chosen = [task.bits[k] for k in route.looped if index >> k & 1]
            first = source.plus(sum(bit.source.stride for bit in chosen))
            last = destination.plus(sum(bit.destination.stride for bit in chosen))
            for leg, ends in zip(route.legs, pairwise((first, *stations, last)), strict=False):
                own = (
                    Limit(tuple((leg.bits.index(k), w) for k, w in weights if k in leg.bits), bound)
                    for weights, bound in left
                )
                yield from self.speller.calls(leg.plan, list(own), *ends)
        if route.rest:
            yield from self._follow(*route.rest, limits, stations[-1], destination)

    def direct(
        self, ends: tuple[Ref, Ref], source: ChipLayout, destination: ChipLayout, function: str = ""
    ) -> list[Call] | None:
        """The calls, unless the move is no matter of bits."""
        task = task_of(_broadcast(source, destination, function), destination, function)
        if not (task and (route := self._route(task))):
            return None
        first, last = ends[0].plus(source.base), ends[1].plus(destination.base)
        return list(self._follow(task, route, task.limits, first, last))

    def calls(
        self, ends: tuple[Ref, Ref], source: ChipLayout, destination: ChipLayout, function: str = ""
    ) -> list[Call]:
        """Copies a tensor, which is broadcast to the destination's shape as in numpy.

        The bases of the layouts count from `ends`, which must not overlap. Raises NoRoom.
        """
        if (calls := self.direct(ends, source, destination, function)) is not None:
            return calls
        for side, layout in enumerate((source, destination)):
            image = _in_dram(layout)
            if image is not layout and not (function and side == 0):
                middle = Ref(Buffer("d", image.base + image.extent))
                first = self.direct((ends[0], middle), source, image, function)
                last = self.direct((middle, ends[1]), image, destination)
                if first is not None and (last is not None or not side):
                    return first + (last or self.calls((middle, ends[1]), image, destination))
        if function:
            raise NoRoom("no transfer can combine these partial results")
        source = _broadcast(source, destination, "")
        if prod(source.shape) > elementwise.MOST:
            raise NoRoom(f"more than {elementwise.MOST:,} elements would move one by one")
        return elementwise.gather(self.direct, self.speller.registers, ends, source, destination)

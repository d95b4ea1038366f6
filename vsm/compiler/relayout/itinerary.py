"""Cuts any move into legs that one chain of transfers each can make, and estimates their cost.

Two kinds of leg suffice. An inner one exchanges the lanes and PEs of a MAB with addresses, by the
ALU and a matrix register. An outer one keeps those and moves all else, through L1BM, L2BM or DRAM.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, EMIT, MREAD
from vsm.arch.chip import CHUNK, CYCLES
from vsm.compiler.cost import DRAM_RATE, LATENCY, Cost
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout.bits import NOWHERE, Home, MoveTask, at_position
from vsm.compiler.relayout.layouts import BLOCK
from vsm.compiler.relayout.legs import (
    ABSENT,
    GROUPS,
    L1BS,
    L2BS,
    LANES,
    LOCAL,
    MABS,
    PES,
    WINDOW,
    Exchange,
    Sharded,
    exchange,
    leg_cost,
    sharded,
)
from vsm.compiler.relayout.transfers import FIRST_ADDRESS

INNER = (*PES, *LANES)
# Where `l2bmd` and `l1bmd` deal the window out to.
_DEALT = dict(enumerate((*PES, MABS[0], *L1BS), FIRST_ADDRESS))
_SETTING_T = 3  # steps
_WORTH = 1.5  # a way is tried only if its first leg is this much cheaper than the best whole one


class Station(NamedTuple):
    """The tensor between two legs: in the PEs, or else in DRAM."""

    near: Sharded | None = None
    far: tuple[Home, ...] = ()


class Itinerary(NamedTuple):
    stations: tuple[Station, ...]  # those between the ends
    cost: Cost

    def then(self, station: Station, rest: "Itinerary") -> "Itinerary":
        return Itinerary((*self.stations, station, *rest.stations), self.cost + rest.cost)


def _best(options: Iterator[Itinerary | None]) -> Itinerary | None:
    return min(filter(None, options), key=lambda each: each.cost.score("cycles"), default=None)


def _joined(first: Itinerary | None, near: Sharded, rest: Itinerary | None) -> Itinerary | None:
    return first and rest and first.then(Station(near), rest)


def _vectors(near: Sharded) -> float:
    return max(1, (1 << near.count(LOCAL)) / CYCLES)


def _replacing(
    near: Sharded, level: Sequence[int], goal: Sharded, spare: Sequence[int] = ()
) -> Sharded:
    """With the lanes or the PEs given up, and taken by the addresses that `goal` has there.

    What is left of them goes to the `spare` bits, so that the tensor grows no longer.
    """
    found = [
        y if y in level and x < 0 else LOCAL if x in level else x
        for x, y in zip(near, goal, strict=True)
    ]
    for position, bit in zip(
        (k for k in level if k in near and k not in found), spare, strict=False
    ):
        found[bit] = position
    return tuple(found)


def _inner(source: Sharded, destination: Sharded) -> Itinerary:
    """The ALU exchanges lanes with addresses. A matrix register exchanges both bits of the PE at
    once, so a bit that is to stay among them needs two turns."""
    pairs, nowhere = list(zip(source, destination, strict=True)), (LOCAL,) * len(source)
    idle = [k for k, pair in enumerate(pairs) if pair == (LOCAL, LOCAL)]
    nears, cost = [source], Cost()

    def go(near: Sharded, unit: str) -> None:
        nonlocal cost
        cost += Cost(2 * max(_vectors(nears[-1]), _vectors(near)), serial=LATENCY[unit])
        nears.append(near)

    if any(x != y and (x in PES or y in PES) for x, y in pairs):
        if any(x in LANES and y in PES for x, y in pairs):
            go(_replacing(source, LANES, nowhere, idle[::-1]), ALU)
        if any(x in PES and y in PES for x, y in pairs):
            go(
                _replacing(nears[-1], PES, nowhere, [k for k in idle if nears[-1][k] == LOCAL]),
                MREAD,
            )
        go(_replacing(nears[-1], PES, destination), MREAD)
    if any(
        x != y and (x in LANES or y in LANES) for x, y in zip(nears[-1], destination, strict=True)
    ):
        go(destination, ALU)
    return Itinerary(tuple(map(Station, nears[1:-1])), cost)


def _stored(near: Sharded, kept: Sequence[int]) -> tuple[tuple[Home, ...], Cost | None]:
    """The layout in DRAM that is best to write these bits to."""
    return exchange(Exchange(near, None, tuple(sorted(kept, key=lambda k: near[k] < 0))))


def through_dram(source: Sharded, destination: Sharded) -> Itinerary | None:
    pairs = list(zip(source, destination, strict=True))
    # In one order for all moves that are alike, so that they share a search.
    order = sorted(
        range(len(pairs)), key=lambda k: (ABSENT in pairs[k], pairs[k][1] < 0, pairs[k][::-1])
    )
    low = [k for k in order if ABSENT not in pairs[k]]
    first, last = (tuple([end[k] for k in order]) for end in (source, destination))
    homes, cost = exchange(Exchange(first, last, tuple(range(len(low)))))
    if cost:
        homes = tuple([home for _, home in sorted(zip(order, homes, strict=True))])
        return Itinerary((Station(far=homes),), cost)
    if all(y != ABSENT for x, y in pairs if x != ABSENT):
        return None
    homes, cost = _stored(source, low)  # a reduction leaves little choice, so the reader adapts
    rest = cost and _load(homes, destination)
    return cost and rest and Itinerary((), cost).then(Station(far=homes), rest)


def _outer(source: Sharded, destination: Sharded, copies: frozenset[int]) -> Itinerary | None:
    changes = [(x, y) for x, y in zip(source, destination, strict=True) if x != y]
    crossed = {x for x, _ in changes} | {y for _, y in changes if y not in copies}
    picks = any(y in copies and x != ABSENT for x, y in changes)
    if max(crossed, default=0) < MABS[0]:
        return Itinerary((), Cost(_vectors(destination), serial=_SETTING_T * picks))
    if max(crossed - {*LANES}) < L1BS[0]:
        dealt = sum(y in MABS and x != ABSENT for x, y in zip(source, destination, strict=True))
        takes = any(y in MABS and x != ABSENT for x, y in changes)
        gives = any(x in MABS and y != ABSENT for x, y in changes)
        # Each MAB gets all, two long words a cycle, and then picks its part if it has one.
        steps = _vectors(destination) * ((1 << dealt) / 2 + bool(dealt) if takes or gives else 1)
        latency = LATENCY[COLLECT] + LATENCY[EMIT] + _SETTING_T * takes
        return Itinerary((), Cost(_vectors(source) + steps, serial=latency - 2 * (not gives)))
    if crossed.isdisjoint(L2BS):
        within = [(x, y) for x, y in zip(source, destination, strict=True) if y not in L2BS]
        found = through_dram(tuple(x for x, _ in within), tuple(y for _, y in within))
        if found and len(found.stations) == 1:
            return Itinerary((), found.cost._replace(moves=0, traffic=0))
    return through_dram(source, destination)


def _with_inner(outer: Sharded, inner: Sharded) -> Sharded:
    """`outer`, with the lanes and PEs as in `inner`. The bits that leave them become addresses."""
    pairs = zip(outer, inner, strict=True)
    return tuple(y if y in INNER else x if x not in INNER else min(y, 0) or LOCAL for x, y in pairs)


def _is_within(near: Sharded, inner: Sharded) -> bool:
    """Whether an inner leg can give `near` the lanes and PEs of `inner`."""
    return all(x < 0 or x in INNER for x, y in zip(near, inner, strict=True) if y in INNER)


@lru_cache(maxsize=1 << 12)
def _between_pes(source: Sharded, destination: Sharded, copies: frozenset[int]) -> Itinerary | None:
    pairs = list(zip(source, destination, strict=True))
    changes = [(x, y) for x, y in pairs if x != y and not (x == ABSENT and y in copies)]
    if all(x not in INNER and y not in INNER for x, y in changes):
        return _outer(source, destination, copies)
    if all((x < 0 or x in INNER) and (y < 0 or y in INNER) for x, y in changes):
        return _inner(source, destination)

    def options() -> Iterator[Itinerary | None]:
        if _is_within(destination, source):
            middle = _with_inner(destination, source)
            yield _joined(_outer(source, middle, copies), middle, _inner(middle, destination))
        if _is_within(source, destination):
            middle = _with_inner(source, destination)
            yield _joined(_inner(source, middle), middle, _outer(middle, destination, frozenset()))
        if not (_is_within(destination, source) or _is_within(source, destination)):
            # Broadcasts wait for the last leg, and spare members take some of the addresses.
            late = tuple(ABSENT if x == ABSENT else y for x, y in pairs)
            spare = [y for x, y in pairs if x in INNER and y not in INNER and y >= 0]
            middle = tuple(
                spare.pop() if spare and y == LOCAL and x not in INNER else own
                for own, (x, y) in zip(_with_inner(late, source), pairs, strict=True)
            )
            rest = _between_pes(middle, destination, frozenset())
            yield _joined(_outer(source, middle, copies), middle, rest)

    return _best(options())


def _dealt(far: Sequence[Home], guide: Sharded, fixed: dict[int, int]) -> Sharded:
    """The `fixed` positions of DRAM at their places in the PEs, and the rest as near to `guide`."""
    fixed = fixed | {k: k for k in LANES}
    found = [ABSENT if home is NOWHERE else fixed.get(home.position) for home in far]
    taken = {*INNER, *fixed.values(), ABSENT}
    found = [y if x is None and y not in taken else x for x, y in zip(found, guide, strict=True)]
    spare = [k for k in (*L2BS, *L1BS, *MABS)[::-1] if k not in taken and k not in found]
    for k, own in enumerate(found):  # the guide's lanes and PEs need to be addresses
        if own is None:
            found[k] = spare.pop() if spare and guide[k] not in INNER else LOCAL
    return tuple(LOCAL if each is None else each for each in found)


def _detours(far: tuple[Home, ...], guide: Sharded) -> Iterator[Sharded]:
    """Layouts in the PEs that one leg joins to `far`."""
    pes = dict(enumerate(PES, FIRST_ADDRESS))
    local = dict.fromkeys(range(FIRST_ADDRESS, FIRST_ADDRESS + WINDOW), LOCAL) | pes
    groups = {home.position: home.position for home in far if home.position in GROUPS}
    kept = pes | {k: k for k in LANES}
    inner = tuple(ABSENT if x is NOWHERE else kept.get(x.position, LOCAL) for x in far)
    if _is_within(guide, inner):
        yield _with_inner(guide, inner)
    for fixed in local, local | groups, _DEALT | groups:
        yield _dealt(far, guide, fixed)


def _leg(near: Sharded, far: tuple[Home, ...], inward: bool) -> Itinerary | None:
    cost = leg_cost(near, far, inward)
    return cost and Itinerary((), cost)


def _is_fast(found: Itinerary | None, far: Sequence[Home]) -> bool:
    """Whether no detour could save much."""
    volume = 1 << sum(each is not NOWHERE and each.position not in LANES for each in far)
    return found is not None and found.cost.cycles < 5 * volume / DRAM_RATE + 4 * BLOCK


def _by_one_of(
    middles: Iterable[Sharded],
    leg: Callable[[Sharded], Itinerary | None],
    whole: Callable[[Sharded, Itinerary], Itinerary | None],
    best: Itinerary | None = None,
) -> Itinerary | None:
    """The best way through one of these. Where its `leg` alone costs too much, no more is asked."""
    legs = [(each, middle) for middle in dict.fromkeys(middles) if (each := leg(middle))]
    for each, middle in sorted(legs, key=lambda pair: pair[0].cost.cycles):
        if not best or _WORTH * each.cost.cycles < best.cost.cycles:
            best = _best(iter([best, whole(middle, each)]))
    return best


def _load(far: tuple[Home, ...], near: Sharded) -> Itinerary | None:
    def whole(middle: Sharded, first: Itinerary) -> Itinerary | None:
        return _joined(first, middle, _between_pes(middle, near, frozenset()))

    direct, leg = _leg(near, far, True), partial(_leg, far=far, inward=True)
    return direct if _is_fast(direct, far) else _by_one_of(_detours(far, near), leg, whole, direct)


def _store(near: Sharded, far: tuple[Home, ...], copies: frozenset[int]) -> Itinerary | None:
    def whole(middle: Sharded, last: Itinerary) -> Itinerary | None:
        return _joined(_between_pes(near, middle, copies), middle, last)

    direct, leg = _leg(near, far, False), partial(_leg, far=far, inward=False)
    return direct if _is_fast(direct, far) else _by_one_of(_detours(far, near), leg, whole, direct)


def _between_drams(source: tuple[Home, ...], destination: tuple[Home, ...]) -> Itinerary | None:
    def low(homes: Sequence[Home]) -> list[int | None]:
        stays = (*LANES, *range(FIRST_ADDRESS, FIRST_ADDRESS + WINDOW))
        return [each.position if each.position in stays else None for each in homes]

    nothing = (LOCAL,) * len(source)
    *_, dealt = _detours(destination, nothing)
    if low(source) == low(destination):  # MVs alone can do it
        loading, storing = leg_cost(dealt, source, True), leg_cost(dealt, destination, False)
        if loading and storing:
            both = loading + storing
            return Itinerary((), Cost(moves=both.moves, traffic=both.traffic))

    def whole(middle: Sharded, first: Itinerary) -> Itinerary | None:
        return _joined(first, middle, _store(middle, destination, frozenset()))

    return _by_one_of(_detours(source, dealt), partial(_leg, far=source, inward=True), whole)


def is_aligned(task: MoveTask) -> bool:
    """Whether MVs can reach each bit of an end in DRAM as it lies."""
    for side, grain in enumerate((CHUNK, BLOCK)):
        homes = task.ends[side]
        strides = (x.stride for x in homes if not 0 <= x.position < FIRST_ADDRESS + WINDOW)
        if task.places[side] == "d" and any(x % grain for x in (task.bases[side], *strides)):
            return False
    return True


@lru_cache(maxsize=1 << 12)
def itinerary(task: MoveTask) -> Itinerary | None:
    """For ends in the PEs or in DRAM. The cost is for all bits in full, whatever the limits."""
    if not is_aligned(task) or not all(in_pe(each) or each == "d" for each in task.places):
        return None
    source, destination = task.ends
    if not in_pe(task.places[0]):
        if in_pe(task.places[1]):
            return _load(source, sharded(destination))
        return _between_drams(source, destination)
    if in_pe(task.places[1]):
        return _between_pes(sharded(source), sharded(destination), task.copies)
    return _store(sharded(source), destination, task.copies)


def by_way_of_dram(task: MoveTask) -> Itinerary | None:
    """From the PEs, for a tensor that is too large to rearrange there."""
    kept = [k for k, bit in enumerate(task.bits) if NOWHERE not in bit[:2]]
    homes, cost = _stored(sharded(task.ends[0]), kept)
    return cost and Itinerary((Station(far=homes),), cost)


def homes_of(station: Station, order: Sequence[int]) -> tuple[Home, ...]:
    """In the PEs, the bits get their addresses in this order."""
    if station.near is None:
        return station.far
    local = [k for k in order if station.near[k] == LOCAL]
    return tuple(
        NOWHERE if x == ABSENT else at_position(FIRST_ADDRESS + local.index(k) if x == LOCAL else x)
        for k, x in enumerate(station.near)
    )

"""One leg between the PEs and DRAM: whether a layout allows it, what it costs, and which is best.

A leg leaves the low six address bits, its window, no freedom: the forms of transfer send them to
fixed members. Every other bit may go anywhere, by the choice of a statement. So a pair of layouts
is judged by matching the window against the few patterns that the forms make, with no search.
"""

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from itertools import product
from math import inf
from typing import NamedTuple

from vsm.arch import COLLECT, EMIT, L2BM
from vsm.arch.chip import CYCLES
from vsm.compiler.cost import DRAM_RATE, LATENCY, Cost, mv_rate
from vsm.compiler.relayout.bits import NO_POSITION, NOWHERE, Home, at_position
from vsm.compiler.relayout.layouts import BLOCK
from vsm.compiler.relayout.transfers import FIRST_ADDRESS, POSITIONS, log2
from vsm.tensors.layout import LANE

# Where a bit lies in the PEs: at the position of a member or a lane, in an address, or nowhere.
Sharded = tuple[int, ...]
LOCAL, ABSENT = -2, NO_POSITION
PES, MABS, L1BS, L2BS, LANES = (tuple(POSITIONS[x]) for x in ("PE", "MAB", "L1B", "L2B", LANE))
PAIR, *GROUPS = L2BS  # the L2B within its group, and the group
WINDOW = log2(BLOCK)
PASS = 13  # address bits of L2BM that one pass takes, so that several are under way at once

Seat = frozenset[int]  # the places in the PEs that one bit of the window can reach
_ANY = Seat((LOCAL, *PES, *MABS, *L1BS, *L2BS))
_OWN, _IN_L1B = Seat([LOCAL]), Seat((LOCAL, *MABS))
_LOCAL_RATE, _REMOTE_RATE = (mv_rate("mvp", "d@G", "c@G.L", remote) for remote in (False, True))
_BROADCAST_RATE = mv_rate("mvb", "d", "c")
_PICKED = 8  # address bits of what a PE can take at once, to pick its own part from it
_CONTENTION = 1.25  # single MVs wait for each other's memories


def _exactly(positions: Sequence[int]) -> tuple[Seat, ...]:
    return tuple(Seat([each]) for each in positions)


class Pattern(NamedTuple):
    seats: tuple[Seat, ...]
    cycles: tuple[int, ...]  # the seats that a step runs through: an empty one wastes its cycles
    serial: tuple[int, ...]  # the members that take a statement each
    l2bm_rate: int  # long words a step


_DEALT = _exactly((*PES, *MABS)), (), ()
_L1BM_FORMS = {  # by whether they lead to the PEs: l1bmd, l1bmm4, l1bmm and l1bmp
    False: (
        _DEALT,
        ((*_exactly((*PES, *MABS[2:])), _OWN, _OWN), (4, 5), MABS[:2]),
        ((*_exactly(PES), _OWN, _OWN, _IN_L1B, _IN_L1B), (2, 3), MABS),
    ),
    True: (
        _DEALT,
        ((*_exactly((*PES, *MABS[2:])), _IN_L1B, _IN_L1B), (4, 5), MABS[:2]),
        ((*_exactly(PES), *[_IN_L1B] * 4), (2, 3), MABS),
        ((_IN_L1B | {*PES},) * WINDOW, (0, 1), (*PES, *MABS)),
    ),
}


@lru_cache(maxsize=1 << 10)
def _patterns(inward: bool, spread: frozenset[int]) -> list[Pattern]:
    """The fastest first. `spread` are the positions that get copies, or that are reduced."""
    found = []
    # l2bmd deals to all L1Bs and l2bmb2 to pairs; l2bmb and its kin keep the window together.
    for dealt in (L1BS, *[L1BS[1:]] * (inward and L1BS[0] in spread), ()):
        for seats, cycles, serial in _L1BM_FORMS[inward]:
            wired = {*dealt, *PES, *MABS} - {*serial}
            if spread.isdisjoint(wired) and (
                inward or spread >= {*serial} or spread.isdisjoint(serial)
            ):
                kept = WINDOW - len(dealt)
                own = tuple(k for k in cycles if k < kept)
                rate = BLOCK * (CYCLES if dealt else 1)
                found.append(Pattern((*seats[:kept], *_exactly(dealt)), own, serial, rate))
    return found


def sharded(homes: Sequence[Home]) -> Sharded:
    return tuple(
        ABSENT if x is NOWHERE else x.position if 0 <= x.position < FIRST_ADDRESS else LOCAL
        for x in homes
    )


def _matches(pattern: Pattern, window: Sequence[int | None], used: set[int]) -> bool:
    """An empty seat is padding, unless it would bring junk to a member that is in use."""
    return all(
        (LOCAL in seat or used.isdisjoint(seat)) if place is None else place in seat
        for seat, place in zip(pattern.seats, window, strict=True)
    )


def _traffic(
    real: dict[int, Home], spread: frozenset[int], groups: Sequence[int | None], inward: bool
) -> tuple[float, int] | None:
    """Long words a cycle, and statements a pass. `groups` are the places of DRAM's group bits."""
    l2bs = [each for each in L2BS if each in real]
    drams = sum(each is not None for each in groups)
    copies = 1 << len(spread.intersection(L2BS))
    own = [each if each in real else None for each in GROUPS]
    if [*groups] == own and spread.isdisjoint(GROUPS):
        return _LOCAL_RATE << drams, 2 if PAIR in real else 1
    if copies > 1 and not inward:
        return None
    at_once = 1 << min(drams, len(l2bs) + log2(copies))
    statements = copies << len(l2bs) + sum(each not in (None, *l2bs) for each in groups)
    return _REMOTE_RATE * at_once / copies / (_CONTENTION if at_once > 1 else 1), statements


@lru_cache(maxsize=1 << 12)
def leg_cost(near: Sharded, far: tuple[Home, ...], inward: bool) -> Cost | None:
    """From DRAM to the PEs if `inward`, or else back. None if no one chain of transfers can."""
    at: dict[int, int] = {}  # for each position in DRAM, the place of its bit in the PEs
    real, spread_to, local, repeated = dict[int, Home](), set[int](), 0, 0
    for place, home in zip(near, far, strict=True):
        if (place in LANES or home.position in LANES) and place != home.position:
            return None
        if home is NOWHERE:
            spread_to.add(place)
            repeated += place == LOCAL
        elif place not in LANES:
            at[home.position] = LOCAL if place == ABSENT else place
            local += place < 0
            real[place] = home
    spread, used = frozenset(spread_to - {LOCAL, ABSENT}), {k for k in real if k >= 0}
    window, groups = [at.get(FIRST_ADDRESS + k) for k in range(WINDOW)], [at.get(k) for k in GROUPS]
    options = [(window, _traffic(real, spread, groups, inward))]
    # The DRAMs can take turns with 16 long words each. If the two L2Bs of a group differ, those
    # take turns too.
    is_whole = spread >= {*GROUPS} or (inward and used.isdisjoint(GROUPS) and any(groups))
    by_pairs = PAIR in real or not (inward or PAIR in spread)
    if is_whole and (not by_pairs or window[-2] == (PAIR if PAIR in real else None)):
        options.insert(0, ([*window[:-2], *groups], (_BROADCAST_RATE, 1)))
    costs = []
    for seats, traffic in options:
        pattern = next((x for x in _patterns(inward, spread) if _matches(x, seats, used)), None)
        if pattern is None or traffic is None:
            continue
        volume = 1 << local + len(used) + seats.count(None)
        each_l2b = volume >> len(used.intersection(L2BS))
        serial = len(used.intersection(pattern.serial))
        if inward and serial + seats.count(LOCAL) > _PICKED:
            continue
        idle = sum(seats[k] is None for k in pattern.cycles)
        own = (1 << local + repeated) / CYCLES
        pe = own * (1 << serial + idle)
        if inward and pattern.serial:  # two long words a cycle, and then each picks its own
            pe = pe / 2 + own * bool(serial)
        # An MV ends where the addresses of one L2B do.
        strides, run = (
            {abs(x.stride) for k, x in zip(near, far, strict=True) if k not in L2BS},
            BLOCK,
        )
        while run in strides and run < 1 << PASS:
            run *= 2
        rate, statements = traffic
        moves = max(statements, volume / run)
        if rate >= _LOCAL_RATE and statements <= 2:  # one statement serves all groups
            moves = max(statements, moves / (1 << sum(each is not None for each in groups)))
        latency = LATENCY[L2BM] + LATENCY[EMIT if inward else COLLECT] + 3 * (inward and serial > 0)
        steps = max(1, each_l2b / pattern.l2bm_rate)
        costs.append(Cost(max(1, pe), steps, moves, volume / rate, latency))
    return min(costs, key=lambda each: each.score("cycles"), default=None)


class Exchange(NamedTuple):
    """The bits of a tensor that goes through DRAM. An end that is None does not matter."""

    source: Sharded | None
    destination: Sharded | None
    # The bits that may take the low addresses, the best first. The others follow in their order.
    low: tuple[int, ...]
    high: tuple[int, ...] = ()


class _Seating(NamedTuple):
    """What one pattern asks of the positions in DRAM."""

    candidates: dict[int, int]  # for a position, the bits that suit it: bit k for `low[k]`
    widths: dict[int, int]  # and how much choice it leaves


def _seatings(end: Sharded | None, task: Exchange, inward: bool) -> list[_Seating]:
    if end is None:
        return [_Seating({}, {})]
    bits = {*task.low, *task.high}
    spread = frozenset(x for k, x in enumerate(end) if k not in bits and x >= 0)
    positions = [*range(FIRST_ADDRESS, FIRST_ADDRESS + WINDOW)]
    fixed = {k: Seat([k]) for k in GROUPS} if PAIR in spread and not inward else {}
    if spread >= {*GROUPS}:
        by_pairs = PAIR not in spread and (PAIR in end or not inward)
        fixed = {positions[-2]: Seat([PAIR])} if by_pairs else {}
        positions[-2:] = GROUPS

    @cache
    def suiting(seat: Seat) -> int:
        return sum(1 << k for k, bit in enumerate(task.low) if end[bit] in seat)

    found = []
    for pattern in _patterns(inward, spread):
        seats = dict(zip(positions, pattern.seats, strict=True)) | fixed
        widths = {k: len(seat) + (LOCAL in seat) for k, seat in seats.items()}
        found.append(_Seating({k: suiting(seat) for k, seat in seats.items()}, widths))
    return found


def _seated(first: _Seating, second: _Seating, left: int) -> dict[int, int]:
    """For each position, the best of the bits that are `left`. The narrowest chooses first."""
    widths = {**second.widths, **first.widths}
    for position in first.widths.keys() & second.widths.keys():
        widths[position] = min(first.widths[position], second.widths[position])
    found = {}
    for position in sorted(sorted(widths), key=widths.__getitem__):
        own = left & first.candidates.get(position, -1) & second.candidates.get(position, -1)
        found[position] = (own & -own).bit_length() - 1  # -1 for none
        left ^= own & -own
    return found


def _homes(task: Exchange, seated: dict[int, int], is_interleaved: bool) -> tuple[Home, ...]:
    """With the bits that have no seat above those that have one."""
    ends = [end for end in (task.destination, task.source) if end is not None]
    at = {position: task.low[k] for position, k in seated.items() if k >= 0}
    left = [bit for bit in task.low if bit not in at.values()]
    if GROUPS[0] not in seated:
        end = next((x for x in ends if any(x[k] in GROUPS for k in left)), None)
        for position in GROUPS:
            spare = left[-1:] if len(task.low) + len(task.high) > PASS else []
            for bit in [k for k in left if end[k] == position][:1] if end else spare:
                at[position] = bit
                left.remove(bit)
    left.sort(key=lambda k: sum([end[k] in L2BS for end in ends]))  # so that MVs are long
    taken, first = max([FIRST_ADDRESS, *at]), FIRST_ADDRESS + WINDOW
    if not left:  # single long words stay 16 apart, which is as close as MVs can tell apart
        first = max(first - 2, taken + 1)
    if is_interleaved:
        first = min(
            (k for k in range(first - 2, first) if k > taken and k not in seated), default=first
        )
    at.update(enumerate((*left, *task.high), first))
    positions = {bit: position for position, bit in at.items()}
    return tuple(
        [at_position(positions[k]) if k in positions else NOWHERE for k in range(len(ends[0]))]
    )


@lru_cache(maxsize=1 << 12)
def exchange(task: Exchange) -> tuple[tuple[Home, ...], Cost | None]:
    """The best layout in DRAM, and the cost of the two legs; None if they need help."""
    both = (task.source, False), (task.destination, True)
    ends = [(end, inward) for end, inward in both if end is not None]
    main = ends[-1][0]
    lanes = {main[bit]: k for k, bit in enumerate(task.low) if main[bit] in LANES}
    left = sum(
        1 << k for k, bit in enumerate(task.low) if all(x[bit] not in LANES for x, _ in ends)
    )
    options: dict[Hashable, tuple[int, dict[int, int], bool]] = {}
    for loading, storing in product(
        _seatings(task.destination, task, True), _seatings(task.source, task, False)
    ):
        seated = _seated(storing, loading, left)
        holes = sum([k < 0 for position, k in seated.items() if position >= FIRST_ADDRESS])
        is_interleaved = GROUPS[0] in seated and FIRST_ADDRESS + WINDOW - 1 not in seated
        options.setdefault(frozenset(seated.items()), (holes, seated | lanes, is_interleaved))
    least = 1 << left.bit_count() + len(task.high)
    found = list[tuple[float, tuple[Home, ...], Cost | None]]()
    for holes, seated, is_interleaved in sorted(options.values(), key=lambda each: each[0]):
        best = min((score for score, *_ in found), default=inf)
        if (least << holes) / DRAM_RATE > CYCLES * best:
            break
        homes = _homes(task, seated, is_interleaved)
        costs = [each for end, inward in ends if (each := leg_cost(end, homes, inward))]
        total, misses = sum(costs, Cost()), len(ends) - len(costs)
        score = total.score("cycles") + misses * (1 << 20) * (least << holes)
        found.append((score, homes, None if misses else total))
        if not misses and not holes and total.l2bm * CYCLES <= total.traffic / 4:
            break
    return min(found, key=lambda each: each[0])[1:]

"""A local search over the ways to deal a large group out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from vsm.compiler.layout.candidates import L1B, L2B, MAB
from vsm.compiler.layout.loops import shifted_axes
from vsm.compiler.layout.mapping import (
    PE,
    Mapping,
    Roles,
    classes,
    matrix_size,
    turned,
)
from vsm.compiler.layout.sharding import LOCAL, Bit, Sharding, bit_count, level_bits
from vsm.compiler.tensor.fusion import Group
from vsm.compiler.tensor.index import axes_of
from vsm.tensors.layout import LANE

_MEMBERS = (*PE, *MAB, *L1B, *L2B)
# The members that change their axis together, by their numbers: those that one transfer serves.
_LEVELS = range(2), range(2, 6), range(6, 9), range(9, 12)
_FIELDS = (
    *_LEVELS,
    range(2, 4),
    range(4, 6),
    range(6, 7),
    range(7, 9),
    range(9, 10),
    range(10, 12),
)
_HALOS = (0, 2, 3, 4, 6, 32)  # low bits to keep local, so that a shift moves only a halo
_SWEEPS = 4
_KINDS = 3


class Deal(NamedTuple):
    """For the lanes and each of `_MEMBERS`, its axis; None leaves it idle."""

    lanes: int | None
    members: tuple[int | None, ...]
    low: tuple[int, ...]  # for each axis, how many bits at most stay local below those
    roles: Roles | None = None
    cuts_rows: bool = True  # of a contraction that needs several tiles of sums


def mapping_of(group: Group, deal: Deal) -> Mapping:
    roles, lanes = deal.roles, group.formulas[0].lanes
    wanted: list[list[Bit]] = [[] for _ in group.shape]
    if roles:
        for axis in {roles.column, roles.depth} - {None}:
            wanted[axis or 0] = [LOCAL] * bit_count(matrix_size(group))
    elif deal.lanes is not None and lanes > 1:
        wanted[deal.lanes] = level_bits(LANE, lanes)
    for bit, axis in zip(_MEMBERS, deal.members, strict=True):
        if axis is not None and not (roles and bit in PE):
            wanted[axis].append(bit)
    bits = []
    for own, size, low in zip(wanted, group.shape, deal.low, strict=True):
        count = bit_count(size)
        below = max(0, min(low, count - len(own)))
        bits.append((*[LOCAL] * below, *own, *[LOCAL] * count)[:count])
    sharding = Sharding(group.shape, tuple(bits))
    return Mapping(turned(sharding, roles.column, matrix_size(group)) if roles else sharding, roles)


def _filled(
    group: Group, deal: Deal, orders: Sequence[Sequence[int]], evenly: bool = False
) -> Deal:
    """Gives each member to the first axis in its level's order that has a bit left.

    `evenly`: to the one that has most, which keeps halos small.
    """
    left = list(map(bit_count, group.shape))
    for axis in (deal.roles.column, deal.roles.depth) if deal.roles else (deal.lanes,):
        if axis is not None:
            left[axis] -= bit_count(matrix_size(group) if deal.roles else group.formulas[0].lanes)
    members: list[int | None] = []
    for level, order in zip(_LEVELS, orders, strict=True):
        for _ in level:
            options = [axis for axis in order if left[axis] > 0]
            if evenly and level != _LEVELS[0]:
                options.sort(key=lambda axis: -left[axis])
            members.append(options[0] if options else None)
            for axis in options[:1]:
                left[axis] -= 1
    return deal._replace(members=tuple(members))


def _orders(kinds: Sequence[Sequence[int]]) -> list[list[int]]:
    """One for each kind of axis, with that kind first."""
    everything = [axis for kind in kinds for axis in kind]
    return [[*dict.fromkeys((*kind, *everything))] for kind in kinds if kind]


def _starts(group: Group, options: Sequence[Roles], preferred: int | None) -> Iterator[Deal]:
    """Every way to give each level as a whole to one kind of axis."""
    shifted = shifted_axes(group)
    long = [axis for axis in reversed(range(len(group.shape))) if group.shape[axis] > 1]
    long.sort(key=lambda axis: axis in shifted)
    summed = sorted((k for k in long if k in group.summed), key=lambda axis: -group.shape[axis])
    lows = {tuple(low * (k in shifted) for k in range(len(group.shape))) for low in (0, _HALOS[-1])}
    for low in sorted(lows):
        for roles in options:
            rows, columns, batch = ([k for k in long if k in x] for x in classes(group, roles))
            for each in product(_orders([batch, columns, rows, [roles.depth]]), repeat=3):
                yield _filled(group, Deal(None, (), low, roles), ([], *each))
        if options:
            continue
        kinds: dict[object, list[int]] = {}  # by the operands that vary along them
        for axis in sorted(long, key=lambda axis: axis in summed):
            users = (axis in axes_of(term.index) for term in group.leaves)
            kinds.setdefault((axis in summed, *users), []).append(axis)
        orders = _orders([*kinds.values()][:_KINDS])
        for lanes in dict.fromkeys((long[0] if preferred is None else preferred, *summed[:1])):
            start, own = Deal(lanes, (), low), [lanes, *long]
            yield _filled(group, start, [own, *orders[:1] * 3], evenly=True)
            for first, *others in product([own, *orders], orders, orders, orders):
                yield _filled(group, start, (first, *others))


def _neighbours(group: Group, deal: Deal) -> Iterator[Deal]:
    axes = [axis for axis, size in enumerate(group.shape) if size > 1]

    def given(own: Deal, field: range, axis: int | None) -> Deal:
        members = (axis if k in field else old for k, old in enumerate(own.members))
        return own._replace(members=tuple(members))

    fields = _FIELDS[bool(deal.roles) :]
    for field in fields:
        yield from (given(deal, field, axis) for axis in (*axes, None))
    for x, y in combinations(fields, 2):
        if not {*x} & {*y} and abs(len(x) - len(y)) <= 1:
            yield given(given(deal, x, deal.members[y[0]]), y, deal.members[x[0]])
    for axis in shifted_axes(group):
        yield from (deal._replace(low=(*deal.low[:axis], n, *deal.low[axis + 1 :])) for n in _HALOS)
    if deal.roles:
        yield deal._replace(cuts_rows=not deal.cuts_rows)
    else:
        yield from (deal._replace(lanes=axis) for axis in axes)


def explore(
    group: Group,
    options: Sequence[Roles],
    preferred: int | None,
    bound: Callable[[Deal], float],
    score: Callable[[Deal], float],
    starts: int,
) -> None:
    """Descends from the best `starts`. `score` is to remember what it is shown, which is in the
    order of a quick lower `bound`."""
    deals = sorted(dict.fromkeys(_starts(group, options, preferred)), key=bound)
    for best in sorted(deals, key=score)[:starts]:
        for _ in range(_SWEEPS):
            found = min(_neighbours(group, best), key=score)
            if score(found) >= 0.99 * score(best):
                break
            best = found

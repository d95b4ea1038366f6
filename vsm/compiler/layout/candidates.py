"""The mappings that are worth pricing first: those that tensors lie in, and ones that spread."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from vsm.arch.chip import CYCLES
from vsm.compiler.layout.mapping import PE, WITHIN_MAB, Mapping, Roles, classes, matrix_size, turned
from vsm.compiler.layout.placement import weights
from vsm.compiler.layout.sharding import LOCAL, Bit, Sharding, bit_count, bits_of, level_bits
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.tensor.fusion import Group
from vsm.compiler.tensor.index import IndexMap, Shape, axes_of
from vsm.tensors.layout import ADDRESS, LANE

At = tuple[int, int]  # an axis, and a bit of its index
Known = tuple[ChipLayout, IndexMap]  # a tensor as it lies, and the index at which a group has it
MAB, L1B, L2B = map(level_bits, ("MAB", "L1B", "L2B"))
# The members that bits go to, the lowest first; LOCAL takes all that the others leave. The first
# order is that in which `l2bmd` and `l1bmd` deal out consecutive long words.
_ORDERS = (
    (MAB[0], *L1B, *MAB[1:], LOCAL, *L2B),
    (*MAB, *L1B, LOCAL, *L2B),
    (MAB[0], *L1B, *MAB[1:], *L2B, LOCAL),
)


def _local(sharding: Sharding, axes: Sequence[int]) -> list[At]:
    """In row-major order of these axes, the lowest first."""
    return [(axis, k) for axis, k, bit in sharding.each_bit(reversed(axes)) if bit == LOCAL]


def _dealt(sharding: Sharding, positions: Sequence[At], order: Sequence[Bit]) -> Sharding:
    """Gives the positions to those members of `order` that the sharding does not use yet."""
    taken = sharding.members()
    free = [bit for bit in order if bit not in taken]
    if LOCAL in free:
        at = free.index(LOCAL)
        free[at : at + 1] = [LOCAL] * (len(positions) - len(free) + 1)
    return sharding.with_bits(dict(zip(positions, free, strict=False)))


def _lying(shape: Shape, layout: ChipLayout, index: IndexMap) -> dict[At, Bit] | None:
    """Where a tensor has the bits of the iteration's index."""
    found: dict[At, Bit] = {}
    for factors, size, each in zip(layout.axes, layout.shape, index, strict=True):
        if (bits := bits_of(factors, size)) is None:
            return None
        by_weight = {1 << k: bit for k, bit in enumerate(bits)}
        found |= {(x, k): by_weight.pop(w) for x, k, w in weights(each, shape) if w in by_weight}
    return found


def _taken_from(shape: Shape, layout: ChipLayout, index: IndexMap) -> Sharding | None:
    """The sharding in which a tensor lies, if there is one. Axes that it lacks stay local."""
    lying = _lying(shape, layout, index)
    if lying is None or not in_pe(layout.place):
        return None
    changes = {at: bit for at, bit in lying.items() if bit.level != ADDRESS}
    lanes = {at: bit for at, bit in sorted(changes.items()) if bit.level == LANE}
    in_order = [*lanes.values()] == level_bits(LANE, 1 << len(lanes))
    distinct = len({*changes.values()}) == len(changes)
    if not (in_order and distinct) or len({axis for axis, _ in lanes}) > 1:
        return None
    return Sharding.all_local(shape).with_bits(changes)


def _within_mab(sharding: Sharding, axes: Sequence[int], lanes: int) -> Sharding:
    """Lanes and PEs, if they are free, take the lowest bits of these axes."""
    positions = _local(sharding, axes)
    if positions and sharding.lane_axis is None:
        lowest = [each for each in positions if each[0] == positions[0][0]]
        sharding = _dealt(sharding, lowest, level_bits(LANE, lanes) if lanes > 1 else [])
    return _dealt(sharding, _local(sharding, axes), PE)


def _spread(sharding: Sharding, axes: Sequence[int], kept: Collection[int]) -> Iterator[Sharding]:
    """Over all free MABs, L1Bs and L2Bs: in row-major order, and sparing the `kept` axes."""
    others = [axis for axis in axes if axis not in kept]
    for order in _ORDERS:
        yield _dealt(sharding, _local(sharding, axes), order)
        if kept:
            spared = _dealt(sharding, _local(sharding, others), order)
            yield spared
            yield _dealt(spared, _local(spared, axes), order)


def _among_mabs(sharding: Sharding, kept: Collection[int]) -> Iterator[Sharding]:
    """MABs that would all do the same can each take a share, and pool their results after."""
    everything, others = range(len(sharding.shape)), sharding.other_axes(kept)
    if sharding.members().isdisjoint(MAB) and sharding.slot_count(everything) > 2 * CYCLES:
        positions = _local(sharding, others)
        long = max(others, key=lambda axis: sharding.slot_count([axis]), default=0)
        for chosen in (positions, positions[-len(MAB) :], _local(sharding, [long])):
            yield _dealt(sharding, chosen, MAB)


def spread_out(shape: Shape, lanes: int) -> Sharding:
    """Over the whole chip, in row-major order."""
    everything = range(len(shape))
    inner = _within_mab(Sharding.all_local(shape), everything, lanes)
    return _dealt(inner, _local(inner, everything), _ORDERS[-1])


def _lanewise(group: Group, known: Sequence[Known], preferred: int | None) -> Iterator[Sharding]:
    shape, kept, lanes = group.shape, group.summed, group.formulas[0].lanes
    if group.picks:  # T has one address for all lanes, and each PE needs the whole axis
        local = Sharding.all_local(shape)
        along = group.formulas[0].axes
        for is_last in (True, False):
            axes = sorted(local.other_axes(kept), key=lambda axis: (axis in along) == is_last)
            yield from _spread(_within_mab(local, axes, 1), axes, ())
        return
    for layout, index in known:
        if sharding := _taken_from(shape, layout, index):
            lacking = sharding.other_axes(axes_of(index))
            sharding = _within_mab(sharding, lacking, lanes)
            yield from (
                sharding,
                next(_spread(sharding, lacking, kept)),
                *_among_mabs(sharding, kept),
            )
    for last in dict.fromkeys((None, preferred)):
        axes = sorted(range(len(shape)), key=lambda axis: axis == last)
        yield from _spread(_within_mab(Sharding.all_local(shape), axes, lanes), axes, kept)


def _lies_across(shape: Shape, known: Sequence[Known], among: Sequence[int]) -> int:
    """The axis that the first of these tensors has in its lanes, its PEs or its lowest address."""
    for each in known:
        ranked = [
            (bit.level not in WITHIN_MAB, bit.level != ADDRESS, bit.stride, axis)
            for (axis, _), bit in (_lying(shape, *each) or {}).items()
            if axis in among
        ]
        if ranked:
            return min(ranked)[-1]
    return among[0]


def possible_roles(
    group: Group, known: Sequence[Sequence[Known]], wished: Sequence[Known], transposes: bool
) -> list[Roles]:
    """The likeliest first. `known` is for each factor, and `wished` for the result."""
    shape, (x, y) = group.shape, (each.axes for each in group.formulas)
    depth = max(group.summed, key=lambda axis: (axis in x & y, shape[axis], axis))
    sides = [
        [k for k in sorted(own, reverse=True) if k not in group.summed] for own in (x - y, y - x)
    ]
    lying = [
        _lies_across(shape, own, (depth, *side)) if transposes else depth
        for own, side in zip(known, sides, strict=True)
    ]
    options: list[tuple[int, int | None]] = [(k, axis) for k in (1, 0) for axis in sides[k]]
    options = options or [(1, None)]
    if len(options) > 1:
        first = _lies_across(shape, wished, [axis for _, axis in options if axis is not None])
        options.sort(key=lambda each: each[1] != first)
    found = []
    for stationary, column in options:
        own = [*lying]
        own[stationary] = own[stationary] if own[stationary] == column else depth
        found.append(Roles(stationary, column, depth, (own[0], own[1])))
    return found


def _products(
    group: Group, roles: Roles, known: Sequence[Known], spreads: bool
) -> Iterator[Sharding]:
    rows, columns, batch = classes(group, roles)
    size, summed, local = matrix_size(group), [*group.summed], Sharding.all_local(group.shape)
    blocked = {roles.column, roles.depth, *roles.lying, *rows[-1:]}  # these keep a block in a MAB

    def spread(sharding: Sharding, axes: Sequence[int], order: Sequence[Bit]) -> Sharding:
        own = (
            _local(sharding, [k])[bit_count(size) * (k in blocked) :] for k in (*axes, *batch[::-1])
        )
        return _dealt(sharding, [at for each in own for at in each], order)

    found = []
    for layout, index in known:
        if sharding := _taken_from(group.shape, layout, index):
            lacking = [axis for axis in (*columns, *rows) if axis not in axes_of(index)]
            found += [sharding, spread(sharding, lacking, _ORDERS[1])]
    orders = (
        summed + rows + columns,
        summed + columns + rows,
        columns + rows + summed,
        rows + columns,
        rows,
    )
    found += [spread(local, *each) for each in product(orders, _ORDERS[:2]) if spreads]
    return (turned(each, roles.column, size) for each in found)


def candidates(
    group: Group, roles: Roles | None, known: Sequence[Known], preferred: int | None, spreads: bool
) -> list[Mapping]:
    """`preferred` is the axis that the result's readers want across the lanes and PEs."""
    found = _products(group, roles, known, spreads) if roles else _lanewise(group, known, preferred)
    return [Mapping(each, roles) for each in dict.fromkeys(found)]

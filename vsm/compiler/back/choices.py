"""The grids that are worth pricing: those that operands already lie in, and ones that spread."""

from collections.abc import Collection, Iterator, Sequence

from vsm.arch.chip import CYCLES
from vsm.compiler.back.grid import LOCAL, Grid, GridBit, bit_count, bits_of, level_bits
from vsm.compiler.graph import Axes, Shape
from vsm.compiler.planner import ChipLayout
from vsm.compiler.planner.layouts import in_pe
from vsm.tensors.layout import ADDRESS, LANE

Position = tuple[int, int]  # an axis, and a bit of its index
_MAB, _L1B, _L2B, PE = map(level_bits, ("MAB", "L1B", "L2B", "PE"))
# The members that bits go to, the lowest first; LOCAL takes all that the others leave. The first
# order is that in which `l2bmd` and `l1bmd` deal out consecutive long words.
ORDERS = (
    (_MAB[0], *_L1B, *_MAB[1:], LOCAL, *_L2B),
    (*_MAB, *_L1B, LOCAL, *_L2B),
    (_MAB[0], *_L1B, *_MAB[1:], *_L2B, LOCAL),
)


def all_local(shape: Shape) -> Grid:
    return Grid(shape, tuple((LOCAL,) * bit_count(size) for size in shape))


def local_positions(grid: Grid, axes: Sequence[int]) -> list[Position]:
    """In row-major order of these axes, the lowest first."""
    return [(axis, k) for axis, k, bit in grid.each_bit(reversed(axes)) if bit == LOCAL]


def dealt(grid: Grid, positions: Sequence[Position], order: Sequence[GridBit]) -> Grid:
    """Gives the positions to those members of `order` that the grid does not use yet."""
    taken = grid.members()
    free = [bit for bit in order if bit not in taken]
    if LOCAL in free:
        at = free.index(LOCAL)
        free[at : at + 1] = [LOCAL] * (len(positions) - len(free) + 1)
    return grid.with_bits(dict(zip(positions, free, strict=False)))


def taken_from(shape: Shape, layout: ChipLayout, axes: Axes) -> Grid | None:
    """The grid in which a tensor lies, if there is one. Axes that it lacks stay local."""
    changes: dict[Position, GridBit] = {}
    for factors, size, axis in zip(layout.axes, layout.shape, axes, strict=True):
        bits = bits_of(factors, size)
        if bits is None:
            return None
        if axis is not None:
            changes |= {(axis, k): bit for k, bit in enumerate(bits) if bit.level != ADDRESS}
    lanes = {position: bit for position, bit in changes.items() if bit.level == LANE}
    in_order = [*lanes.values()] == level_bits(LANE, 1 << len(lanes))
    distinct = len({*changes.values()}) == len(changes)
    if not (in_pe(layout.place) and in_order and distinct) or len({k for k, _ in lanes}) > 1:
        return None
    return all_local(shape).with_bits(changes)


def within_mab(grid: Grid, axes: Sequence[int], lanes: int) -> Grid:
    """Lanes and PEs, if they are free, take the lowest bits of these axes."""
    positions = local_positions(grid, axes)
    if positions and grid.lane_axis is None:
        lowest = [each for each in positions if each[0] == positions[0][0]]
        grid = dealt(grid, lowest, level_bits(LANE, lanes) if lanes > 1 else [])
    return dealt(grid, local_positions(grid, axes), PE)


def spread(grid: Grid, axes: Sequence[int], kept: Collection[int]) -> Iterator[Grid]:
    """Over all free MABs, L1Bs and L2Bs: in row-major order, and sparing the `kept` axes."""
    others = [axis for axis in axes if axis not in kept]
    for order in ORDERS:
        yield dealt(grid, local_positions(grid, axes), order)
        if kept:
            spared = dealt(grid, local_positions(grid, others), order)
            yield spared
            yield dealt(spared, local_positions(spared, axes), order)


def among_mabs(grid: Grid, kept: Collection[int]) -> Iterator[Grid]:
    """MABs that would all do the same can each take a share, and pool their results after."""
    everything = range(len(grid.shape))
    if grid.members().isdisjoint(_MAB) and grid.slot_count(everything) > 2 * CYCLES:
        positions = local_positions(grid, grid.other_axes(kept))
        long = max(grid.other_axes(kept), key=lambda axis: grid.slot_count([axis]), default=0)
        for chosen in (positions, positions[-len(_MAB) :], local_positions(grid, [long])):
            yield dealt(grid, chosen, _MAB)


def candidates(
    shape: Shape, lanes: int, known: Sequence[tuple[ChipLayout, Axes]], kept: Collection[int] = ()
) -> list[Grid]:
    """`known` are the operands and the destination. `kept` axes are best not split over MABs."""
    everything, found = range(len(shape)), list[Grid]()
    for layout, axes in known:
        if grid := taken_from(shape, layout, axes):
            lacking = grid.other_axes(axes)
            grid = within_mab(grid, lacking, lanes)
            found += [grid, next(spread(grid, lacking, kept)), *among_mabs(grid, kept)]
    found += spread(within_mab(all_local(shape), everything, lanes), everything, kept)
    return list(dict.fromkeys(found))

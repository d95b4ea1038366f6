"""Gives bits of a mapping to loops, until one iteration is a block of a good size."""

from vsm.arch.chip import CYCLES
from vsm.compiler.layout.mapping import (
    Mapping,
    classes,
    matrix_size,
    operand_shardings,
    steps,
    tile_steps,
    turned,
    with_loop,
)
from vsm.compiler.layout.placement import first_carry
from vsm.compiler.layout.plan import RESIDENT, Inventory
from vsm.compiler.layout.sharding import LOCAL
from vsm.compiler.tensor.fusion import Group

# The statements of a block. Longer ones hide their seams better, and take longer to optimise.
_BLOCK, _SUMMING_BLOCK, _SHIFTING_BLOCK, _CONTEST_BLOCK = 300, 600, 1200, 3000
_TILES = 10  # nothing hides the last tile of a product, so it is to be one of so many
_LEAST_DEPTH = 2  # blocks along the summed axes, so that sums are not read and stored in one step


def shifted_axes(group: Group) -> list[int]:
    """Those along which an operand is read at an offset, or with an odd step."""
    indices = (each for term in group.leaves for each in term.index)
    return sorted({k for x in indices if first_carry(x, group.shape) is not None for k in x.axes})


def _extent(group: Group, mapping: Mapping) -> int:
    """The long words of the largest operand or result of one iteration."""
    result = mapping.sharding
    extents = [
        result.slot_count(result.other_axes(group.summed)) * result.parts(group.node.dtype.width)
    ]
    for formula, own in zip(group.formulas, operand_shardings(group, mapping), strict=True):
        width = max((term.node.dtype.width for term in formula.leaves), default=0)
        extents.append(own.slot_count(formula.axes) * own.parts(width))
    return max(extents)


def _next_loop(group: Group, mapping: Mapping, cuts_rows: bool) -> int | None:
    """The axis whose tile is best halved next."""
    sharding, roles, shifted = mapping.sharding, mapping.roles, shifted_axes(group)
    if roles:
        inner = turned(sharding, roles.depth, matrix_size(group))
        rows, columns, batch = classes(group, roles)
        depth = inner.slot_count(group.summed)
        summed = [axis for axis in group.summed if inner.slot_count([axis]) > 1]
        summed.sort(key=lambda axis: axis in shifted)
        rows = rows * (sharding.slot_count(rows) > CYCLES)
        sides = rows + columns if cuts_rows else columns + rows
        deep = [k for k in summed if depth >= 2 * _LEAST_DEPTH and k not in shifted]
        order = [*batch, *deep, *sorted(sides, key=lambda axis: axis in shifted), *summed]
        return next((k for k in order if sharding.slot_count([k]) > 1), None)
    results = sharding.slot_count(sharding.other_axes(group.summed))
    terms = sharding.slot_count(group.summed)
    options = [axis for axis in range(len(group.shape)) if sharding.slot_count([axis]) > 1]
    options = [axis for axis in options if not (group.picks and axis in group.summed)]

    def merit(axis: int) -> tuple[bool, bool, int]:
        # A loop over the low bits of a shifted axis would turn all of it into halo.
        top = max(k for k, bit in enumerate(sharding.bits[axis]) if bit == LOCAL)
        is_halo = axis in shifted and {*sharding.bits[axis][:top]} <= {LOCAL}
        is_spare = terms > 2 * CYCLES if axis in group.summed else results > CYCLES
        first = axis in group.summed and is_spare
        return not is_halo, is_spare, sharding.slot_count([axis]) << 16 * first

    return max(options, key=merit, default=None)


def _most_statements(group: Group, mapping: Mapping, inventory: Inventory) -> float:
    if inventory.objective == "words" and steps(group, mapping) <= _CONTEST_BLOCK:
        return _CONTEST_BLOCK
    if group.precision:
        return min(_SUMMING_BLOCK, max(_BLOCK, steps(group, mapping) // _TILES))
    if group.reduction:
        return _SUMMING_BLOCK
    return _SHIFTING_BLOCK if shifted_axes(group) else _BLOCK  # each tile has a halo of its own


def with_loops(
    group: Group, mapping: Mapping, inventory: Inventory, cuts_rows: bool = True, depth: int = 0
) -> Mapping:
    """`depth` is that of the new loops in the nest."""
    statements = _most_statements(group, mapping, inventory)
    sharers = 1 if mapping.roles else len(group.leaves) // 2 + 1
    room = min(RESIDENT, *(inventory.room[place] // sharers for place in "mn"))
    while tile_steps(group, mapping) > statements or _extent(group, mapping) > room:
        if (axis := _next_loop(group, mapping, cuts_rows)) is None:
            break
        mapping = mapping._replace(sharding=with_loop(mapping.sharding, axis, depth))
    return mapping

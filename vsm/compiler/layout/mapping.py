"""How a group runs: its sharding, the roles of a contraction's axes, and its steps in the PEs."""

from functools import cache
from math import prod
from typing import NamedTuple

from vsm.arch.chip import CYCLES, PES
from vsm.arch.formats import MATRIX_SIZES
from vsm.compiler.lanes.code import Arithmetic, Code, LaneValue
from vsm.compiler.lanes.operations import OPERATIONS
from vsm.compiler.layout.sharding import LOCAL, LOOP, Bit, Loop, Sharding, level_bits
from vsm.compiler.machine.blocks import BlockBuilder
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import PRECISIONS
from vsm.compiler.tensor.fusion import Formula, Group
from vsm.compiler.tensor.index import axes_of
from vsm.tensors.dtypes import Dtype
from vsm.tensors.layout import LANE

PE = level_bits("PE")
WITHIN_MAB = (LANE, "PE")
SUMS = 32  # vectors of a contraction's sums that stay in registers at a time
_SEAM = 3  # steps between two blocks
_STEPS = {"cast": 3, form.IOTA: 2, form.INSIDE: 2, form.PICK: 3}


class Roles(NamedTuple):
    """A block of the `stationary` factor is the matrix, and the rows of the other pass by."""

    stationary: int  # which of the two factors
    column: int | None  # the axis of the result that lies across the lanes and PEs
    depth: int  # the summed axis that lies there in a product
    # For each factor, the axis that it has there in memory. Another than `depth` is transposed.
    lying: tuple[int, int]


class Mapping(NamedTuple):
    sharding: Sharding  # with the lanes and PEs as the result has them
    roles: Roles | None = None


def matrix_size(group: Group) -> int:
    return MATRIX_SIZES[PRECISIONS[group.precision].letter]


def turned(sharding: Sharding, axis: int | None, size: int) -> Sharding:
    """With a block of `size` along this axis, and nothing else, in the lanes and PEs.

    Those take its lowest local bits. An axis that has too few is padded.
    """
    bits = [[LOCAL if bit.level in WITHIN_MAB else bit for bit in own] for own in sharding.bits]
    if axis is not None:
        inner = [*level_bits(LANE, size // PES), *PE] if size > PES else [*PE]
        bits[axis] = [inner.pop(0) if bit == LOCAL and inner else bit for bit in bits[axis]]
        bits[axis] += inner
    return Sharding(sharding.shape, tuple(map(tuple, bits)))


def epilogue_mapping(group: Group, mapping: Mapping) -> Mapping:
    """The one in which it finds the result where it is."""
    bits = tuple(() if k in group.summed else own for k, own in enumerate(mapping.sharding.bits))
    return Mapping(Sharding(group.node.shape, bits))


def operand_shardings(group: Group, mapping: Mapping) -> list[Sharding]:
    """For each formula."""
    if mapping.roles is None:
        return [mapping.sharding] * len(group.formulas)
    return [turned(mapping.sharding, axis, matrix_size(group)) for axis in mapping.roles.lying]


def classes(group: Group, roles: Roles) -> tuple[list[int], list[int], list[int]]:
    """The result's axes: those of the passing factor alone, of the matrix alone, and of both."""
    stationary, passing = (group.formulas[k].axes for k in (roles.stationary, 1 - roles.stationary))
    own = [k for k, size in enumerate(group.shape) if k not in group.summed and size > 1]
    rows = [k for k in own if k not in stationary]
    return (
        rows,
        [k for k in own if k in stationary - passing],
        [k for k in own if k in stationary & passing],
    )


def nest(group: Group, sharding: Sharding) -> list[Loop]:
    """The loops from the outermost in. Those over summed axes come last."""
    return sorted(sharding.loops, key=lambda loop: (loop.depth, loop.axis in group.summed))


def partial_members(group: Group, sharding: Sharding) -> frozenset[Bit]:
    """The members whose sums are left to be combined. All four PEs do that among themselves."""
    members = sharding.members(group.summed)
    return members - {*PE} if members >= {*PE} else members


def folded_members(group: Group, sharding: Sharding) -> frozenset[Bit]:
    """The lanes and PEs that all end with the whole result."""
    lanes = sharding.lane_axis in group.summed and group.node.dtype.lanes > 1
    members = sharding.members(group.summed) - partial_members(group, sharding)
    return members | {*[Bit(LANE, 1)] * lanes}


def sharing(group: Group, sharding: Sharding) -> int:
    """How many cycles share one result: with few results, they divide the terms among them."""
    results = sharding.slot_count(sharding.other_axes(group.summed))
    return CYCLES // results if results <= 2 and sharding.slot_count(group.summed) >= 16 else 1


@cache
def _statements(op: str, dtype: Dtype, *integers: int | None) -> int:
    """Of a lane-wise operation, without its constants, which a block makes only once.

    `integers` has for each input its value, if that is a known integer.
    """
    if op not in OPERATIONS:
        return _STEPS.get(op, 0)
    block = BlockBuilder(("r", 0))
    a = Arithmetic(Code(block), dtype)
    inputs = (LaneValue(block.temporary()) if each is None else each for each in integers)
    a.value(OPERATIONS[op](a, *inputs))
    steps = block.finish().block.statements
    return max(1, sum(bool(each.expressions[0].inputs) for each in steps))  # type: ignore[union-attr]


def formula_steps(formula: Formula, sharding: Sharding, vectors: float) -> float:
    """For a tile of so many vectors. What does not vary along an axis is computed once."""
    total = 0.0
    for term in formula.terms:
        node, own = term.node, axes_of(term.index)
        if term in formula.inputs:
            known = (
                x.detail if x.op == form.SCALAR and x.dtype.kind != "float" else None
                for x in node.inputs
            )
            weight = _statements(node.op, (node.inputs or [node])[-1].dtype, *known)
        else:  # a value that the lanes share is copied to them
            weight = 2 * (sharding.lane_axis not in (None, *own) and node.dtype.lanes > 1)
        if weight:
            count = vectors if own >= formula.axes else min(vectors, sharding.slot_count(own) / 2)
            total += weight * sharding.parts(node.dtype.width) * max(1, count)
    return total


def _product_steps(group: Group, mapping: Mapping, roles: Roles) -> float:
    size, sharding = matrix_size(group), mapping.sharding
    rows, columns, batch = classes(group, roles)
    shardings = operand_shardings(group, mapping)
    passing = -(-sharding.slot_count(rows) // CYCLES)
    depth = turned(sharding, roles.depth, size).slot_count((*group.summed, *batch))
    matrices = sharding.slot_count(columns)
    twice = 2 if PRECISIONS[group.precision].letter in "df" else 1
    transposed = [axis != roles.depth for axis in roles.lying]
    loading = size // CYCLES * (1 + transposed[roles.stationary]) * -(-passing // SUMS)
    steps = matrices * twice * (passing + loading) + 2 * passing * transposed[1 - roles.stationary]
    counts = {roles.stationary: matrices * size // CYCLES, 1 - roles.stationary: passing}
    others = (formula_steps(group.formulas[k], shardings[k], counts[k] * depth) for k in (0, 1))
    return depth * steps + sum(others) * (PRECISIONS[group.precision].letter != "h")


def tile_steps(group: Group, mapping: Mapping) -> float:
    """About how long one iteration takes."""
    if mapping.roles:
        return _product_steps(group, mapping, mapping.roles)
    sharding, formula = mapping.sharding, group.formulas[-1]
    results = -(-sharding.slot_count(sharding.other_axes(group.summed)) // CYCLES)
    if group.picks:
        return formula_steps(formula, sharding, results) + _STEPS[form.PICK] * results
    vectors = results * -(-sharding.slot_count(group.summed) // sharing(group, sharding))
    steps = formula_steps(formula, sharding, vectors)
    if group.reduction:
        is_fused = formula.root.node.op == "multiply" and group.reduction.op == "add"
        accumulates = any(loop.axis in group.summed for loop in sharding.loops)
        steps += (0 if is_fused else vectors) * sharding.parts(group.node.dtype.width)
        steps += results * (2 * accumulates or 2 * len(folded_members(group, sharding)))
    return max(steps, vectors * max(1, len(formula.leaves) / 2))


def steps(group: Group, mapping: Mapping) -> float:
    loops = mapping.sharding.loops
    total = prod(loop.trips for loop in loops) * (tile_steps(group, mapping) + _SEAM * bool(loops))
    outer = [loop.trips for loop in loops if loop.axis not in group.summed]
    if len(outer) < len(loops):  # the sums are cleared first, and folded last
        sharding = mapping.sharding
        results = -(-sharding.slot_count(sharding.other_axes(group.summed)) // CYCLES)
        total += prod(outer) * results * (1 + 2 * len(folded_members(group, sharding)))
    return total


def with_loop(sharding: Sharding, axis: int, depth: int = 0) -> Sharding:
    """With the highest local bit of an axis given to a loop."""
    k = max(k for k, bit in enumerate(sharding.bits[axis]) if bit == LOCAL)
    return sharding.with_bits({(axis, k): Bit(LOOP, depth)})

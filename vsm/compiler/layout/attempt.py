"""One group under one mapping: its operands, the place of its result, and its price."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.compiler.cost import Cost
from vsm.compiler.layout import dram
from vsm.compiler.layout.mapping import (
    Mapping,
    epilogue_mapping,
    folded_members,
    partial_members,
    steps,
)
from vsm.compiler.layout.placement import (
    Placement,
    addressing,
    is_addressable,
    tile_of,
    transfer_function,
)
from vsm.compiler.layout.plan import RESIDENT, Plan, combined, price
from vsm.compiler.layout.sharding import LOOP, Bit, Sharding, bit_count, factors_of, level_bits
from vsm.compiler.layout.steps import Compute, result_axes, result_sharding
from vsm.compiler.layout.supply import Supplier
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import Buffer
from vsm.compiler.relayout.layouts import merged
from vsm.compiler.relayout.moves import estimate
from vsm.compiler.tensor.fusion import Group
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

LATENCY = 20  # steps of a short round trip through DRAM
_HALF_INDEX = 1 << 15  # masks on lanes of 16 bits count to this


class Goal(NamedTuple):
    """What is known of a result's future."""

    destination: Placement | None = None  # the place of an output, if it is given
    is_output: bool = False
    preferred: int | None = None  # the axis that its readers want across the lanes and PEs
    is_final: bool = False  # it combines partial results, and must not leave more to combine


class Attempt(NamedTuple):
    plan: Plan
    compute: Compute
    score: float


def as_tensor(partial: Placement) -> Placement:
    """Partial results that no transfer can combine, with an axis for the members that have them."""
    factors = merged(Factor(2, *bit) for bit in sorted(partial.partial, reverse=True))
    layout = partial.layout
    layout = replace(
        layout, axes=(factors, *layout.axes), shape=(1 << len(partial.partial), *layout.shape)
    )
    return Placement(partial.buffer, layout, partial.copies)


def _writes_directly(plan: Plan, group: Group, sharding: Sharding, destination: Placement) -> bool:
    if not is_addressable(destination, sharding, writes=True):
        return False
    reach = addressing(destination.layout, sharding)
    assert reach
    if group.precision == "half":  # its four sums are stored together, in two aligned long words
        offsets = reach.base, *(each for own in reach.offsets for each in own)
        if reach.parts != (0, 2) or any(each % BUS_WORDS for each in offsets):
            return False
    if group.precision and reach.by_word:
        return False
    return plan.pin(destination.buffer, plan.stepping(destination, sharding, result_axes(group)))


def can_mask(group: Group, sharding: Sharding) -> bool:
    """Halves that are padding can be cleared only by small indices that are known in the block."""
    for axis in group.summed if group.precision == "half" else ():
        tops = [loop.first + loop.count for loop in sharding.loops if loop.axis == axis]
        is_known = tops in ([], [len(sharding.bits[axis])])
        is_padded = group.shape[axis].bit_count() > 1
        if is_padded and not (is_known and sharding.reach(axis) < _HALF_INDEX - 1):
            return False
    return True


def _one_tile(placement: Placement, sharding: Sharding) -> Placement:
    """The buffer of one tile as the whole tensor, of which each tile lies there in its turn."""
    layout, axes = placement.layout, []
    for factors, own, size in zip(layout.axes, sharding.bits, sharding.shape, strict=True):
        inner = (
            Bit(x.level, x.stride << k) for x in factors[::-1] for k in range(bit_count(x.size))
        )
        bits = [Bit(ADDRESS, 0) if each.level == LOOP else next(inner) for each in own]
        axes.append(factors_of(bits, size))
    return placement._replace(layout=replace(layout, axes=tuple(axes), shape=sharding.shape))


def _afterwards(plan: Plan, result: Placement, sharding: Sharding, goal: Goal) -> Cost:
    """Of the moves that a result in the PEs is expected to need."""
    if result.partial and not result.function:
        tensor = as_tensor(result)
        return price(estimate, tensor, dram.between(tensor, None)).times(2) + Cost(serial=LATENCY)
    if goal.destination:
        return price(plan.pricing, result, goal.destination)
    is_large = result.partial and result.layout.extent > RESIDENT // 4
    if goal.is_output or goal.preferred is not None or is_large:
        cost = price(estimate, result, dram.between(result, None))
        if sharding.must_turn(goal.preferred):
            return cost.times(2) + Cost(result.layout.extent)
        return cost
    return price(plan.pricing, result, combined(result)) if result.partial else Cost()


def _with_result(plan: Plan, compute: Compute, goal: Goal) -> Compute:
    """Finds the place of the result, and adds the cost of what must follow."""
    group, mapping, dtype = compute.group, compute.mapping, compute.group.node.dtype
    sharding, members = result_sharding(group, mapping), partial_members(group, mapping.sharding)
    destination, function = goal.destination, ""
    if destination and not members and _writes_directly(plan, group, sharding, destination):
        return compute._replace(result=destination)
    if group.reduction and members:
        function = transfer_function(group.reduction.op, dtype, members)
        if not function and goal.is_final:
            raise NoRoom("these partial results could not be combined")
    pack = (destination is not None or goal.is_output) and not group.precision
    layout = sharding.layout(dtype.width, pack)
    copies = compute.result.copies | folded_members(group, mapping.sharding)
    copies -= {Bit(LANE, 1)} if any(each.level == LANE for each in layout.factors) else set()
    if layout.extent <= RESIDENT and plan.has_room(layout.extent):
        result = plan.in_pes(layout, copies)._replace(partial=members, function=function)
        plan.later.append(_afterwards(plan, result, sharding, goal))
        if group.epilogue and members:  # it needs the sums whole, and so a trip of its own
            plan.later.append(plan.later[-1].times(2))
        elif group.epilogue:
            plan.later.append(Cost(steps(group.epilogue, epilogue_mapping(group, mapping))))
        return compute._replace(result=result)
    if not sharding.loops or (members and not function):
        raise NoRoom("the LMs have too little room to work in")
    tile = plan.in_pes(sharding.tile.layout(dtype.width, pack), copies)
    tile = tile._replace(partial=members, function=function)
    if group.epilogue and not members:
        return compute._replace(result=_one_tile(tile, sharding), epilogue=compute)
    whole = dram.between(tile._replace(layout=layout), None, sharding.bits)
    cost = price(estimate, tile, tile_of(whole, sharding))
    plan.streaming += cost.times(prod(x.trips for x in sharding.loops))._replace(serial=cost.serial)
    if destination:
        plan.later.append(price(estimate, whole, destination))
    return compute._replace(result=whole, tile=tile)


def attempt(group: Group, mapping: Mapping, goal: Goal, plan: Plan) -> Attempt:
    """Raises NoRoom."""
    sharding, formulas = mapping.sharding, range(len(group.formulas))
    if not can_mask(group, sharding):
        raise NoRoom("the summed axis is too long for halves")
    readings = tuple(Supplier(plan, group, mapping, k).readings() for k in formulas)
    idle = {bit for level in SPLITS for bit in level_bits(level)} - sharding.members()
    operands = (x for own in readings for each in own.values() for x in each.operands)
    copies = frozenset(idle.intersection(*((x.tile or x.whole).copies for x in operands)))
    unknown = Placement(Buffer("m", 0), sharding.along(()).layout(64), copies)
    compute = _with_result(plan, Compute(group, mapping, readings, unknown), goal)
    if not mapping.roles and any(loop.axis in group.summed for loop in sharding.loops):
        vectors = -(-sharding.slot_count(sharding.other_axes(group.summed)) // CYCLES)
        size = CYCLES * vectors * sharding.parts(group.node.dtype.width)
        compute = compute._replace(sums=plan.scratch(size))
    phases = *plan.costs, plan.streaming + Cost(steps(group, mapping)), *plan.later
    return Attempt(plan, compute, sum(each.score(plan.inventory.objective) for each in phases))

"""Picks the mapping of one group: each candidate is tiled, supplied with operands, and priced."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from math import inf, prod
from operator import itemgetter
from typing import NamedTuple

from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.compiler.cost import Cost
from vsm.compiler.layout import dram, exploration
from vsm.compiler.layout.candidates import Known, candidates, possible_roles, spread_out
from vsm.compiler.layout.exploration import Deal, mapping_of, tiled
from vsm.compiler.layout.mapping import (
    Mapping,
    Roles,
    epilogue_mapping,
    folded_members,
    operand_shardings,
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
from vsm.compiler.layout.sharding import LOOP, Bit, Sharding, factors_of, level_bits
from vsm.compiler.layout.sketch import sketch
from vsm.compiler.layout.steps import Compute, result_axes, result_sharding
from vsm.compiler.layout.supply import RESIDENT, Inventory, Plan, Pricing, combined, price
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import Buffer
from vsm.compiler.options import Options
from vsm.compiler.relayout.layouts import merged
from vsm.compiler.relayout.moves import estimate
from vsm.compiler.tensor.fusion import Group
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

# The statements of a block. Longer ones hide their seams better, and take longer to optimise.
_BLOCK, _SUMMING_BLOCK, _SHIFTING_BLOCK, _CONTEST_BLOCK = 300, 600, 1200, 3000
_TILES = 10
_POOR, _LATENCY = 2, 20  # more mappings are priced if the best is this far above their estimates
_EXPLORED = 400  # steps, from which on a search for a better mapping is worth its time
_SMALL = 1 << 20  # iterations, up to which a contraction transposes its operands itself
_FINALISTS, _NEAR = 6, 1.5  # of that search, so many go on, if within this factor of its best
_TINY = 1 << 10  # iterations, up to which any mapping will do for a shift
_HOPELESS = 3  # times the best sketch
_NEW = 1.1  # a mapping must be this much better than one whose blocks exist already
_PRICED = 4  # for each unit of effort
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


def _can_mask(group: Group, sharding: Sharding) -> bool:
    """Halves that are padding can be cleared only by small indices that are known in the block."""
    for axis in group.summed if group.precision == "half" else ():
        bits, size = sharding.bits[axis], group.shape[axis]
        tops = [loop.first + loop.count for loop in sharding.loops if loop.axis == axis]
        if size & size - 1 and (
            sharding.reach(axis) >= _HALF_INDEX - 1 or tops not in ([], [len(bits)])
        ):
            return False
    return True


def _one_tile(placement: Placement, sharding: Sharding) -> Placement:
    """The buffer of one tile as the whole tensor, of which each tile lies there in its turn."""
    axes = []
    for factors, own, size in zip(
        placement.layout.axes, sharding.bits, sharding.shape, strict=True
    ):
        inner = iter(
            Bit(x.level, x.stride << k)
            for x in factors[::-1]
            for k in range((x.size - 1).bit_length())
        )
        axes.append(
            factors_of([Bit(ADDRESS, 0) if x.level == LOOP else next(inner) for x in own], size)
        )
    return placement._replace(
        layout=replace(placement.layout, axes=tuple(axes), shape=sharding.shape)
    )


class Chooser:
    def __init__(self, inventory: Inventory, options: Options, exact: Pricing) -> None:
        self.inventory, self.options, self.exact = inventory, options, exact
        self._explorations: dict[Hashable, list[Mapping]] = {}
        self._chosen: dict[Hashable, Mapping] = {}
        self._used: dict[Hashable, list[Mapping]] = {}

    def _result(self, plan: Plan, compute: Compute, goal: Goal) -> Compute:
        """Finds the place of the result, and adds the cost of what must follow."""
        group, sharding, node = (
            compute.group,
            result_sharding(compute.group, compute.mapping),
            compute.group.node,
        )
        members = partial_members(group, compute.mapping.sharding)
        if (
            goal.destination
            and not members
            and _writes_directly(plan, group, sharding, goal.destination)
        ):
            return compute._replace(result=goal.destination)
        function = (
            transfer_function(group.reduction.op, node.dtype, members)
            if group.reduction and members
            else ""
        )
        if members and not function and goal.is_final:
            raise NoRoom("these partial results could not be combined")
        pack = (goal.destination is not None or goal.is_output) and not group.precision
        layout = sharding.layout(node.dtype.width, pack)
        copies = compute.result.copies | folded_members(group, compute.mapping.sharding)
        copies -= {Bit(LANE, 1)} if any(each.level == LANE for each in layout.factors) else set()
        if layout.extent <= RESIDENT and plan.has_room(layout.extent):
            result = plan.in_pes(layout, copies)._replace(partial=members, function=function)
            plan.later.append(self._afterwards(plan, result, sharding, goal))
            if group.epilogue and members:  # it needs the sums whole, and so a trip of its own
                plan.later.append(plan.later[-1].times(2))
            elif group.epilogue:
                plan.later.append(
                    Cost(steps(group.epilogue, epilogue_mapping(group, compute.mapping)))
                )
            return compute._replace(result=result)
        if not sharding.loops or (members and not function):
            raise NoRoom("the LMs have too little room to work in")
        tile = plan.in_pes(sharding.tile.layout(node.dtype.width, pack), copies)
        tile = tile._replace(partial=members, function=function)
        if group.epilogue and not members:
            return compute._replace(result=_one_tile(tile, sharding), epilogue=compute)
        whole = dram.between(tile._replace(layout=layout), None, sharding.bits)
        cost = price(estimate, tile, tile_of(whole, sharding))
        plan.streaming += cost.times(prod(x.trips for x in sharding.loops))._replace(
            serial=cost.serial
        )
        if goal.destination:
            plan.later.append(price(estimate, whole, goal.destination))
        return compute._replace(result=whole, tile=tile)

    def _afterwards(self, plan: Plan, result: Placement, sharding: Sharding, goal: Goal) -> Cost:
        if result.partial and not result.function:
            tensor = as_tensor(result)
            return price(estimate, tensor, dram.between(tensor, None)).times(2) + Cost(
                serial=_LATENCY
            )
        if goal.destination:
            return price(plan.pricing, result, goal.destination)
        lies = {axis for axis, _, bit in sharding.each_bit() if bit.level in (LANE, "PE")}
        is_turned = goal.preferred is not None and lies - {goal.preferred}
        if (
            goal.is_output
            or goal.preferred is not None
            or (result.partial and result.layout.extent > RESIDENT // 4)
        ):
            cost = price(estimate, result, dram.between(result, None))
            return cost + (cost + Cost(result.layout.extent) if is_turned else Cost())
        return price(plan.pricing, result, combined(result)) if result.partial else Cost()

    def attempt(self, group: Group, mapping: Mapping, goal: Goal, plan: Plan) -> Attempt:
        """Raises NoRoom."""
        if not _can_mask(group, mapping.sharding):
            raise NoRoom("the summed axis is too long for halves")
        shardings = operand_shardings(group, mapping)
        readings = tuple(plan.readings(group, mapping, k, each) for k, each in enumerate(shardings))
        idle = {bit for level in SPLITS for bit in level_bits(level)} - mapping.sharding.members()
        operands = (x for own in readings for each in own.values() for x in each.operands)
        copies = frozenset(idle.intersection(*((x.tile or x.whole).copies for x in operands)))
        unknown = Placement(Buffer("m", 0), mapping.sharding.along(()).layout(64), copies)
        compute = self._result(plan, Compute(group, mapping, readings, unknown), goal)
        if not mapping.roles and any(loop.axis in group.summed for loop in mapping.sharding.loops):
            own = mapping.sharding
            vectors = -(-own.slot_count(own.other_axes(group.summed)) // CYCLES)
            compute = compute._replace(
                sums=plan.scratch(CYCLES * vectors * own.parts(group.node.dtype.width))
            )
        phases = *plan.costs, plan.streaming + Cost(steps(group, mapping)), *plan.later
        return Attempt(plan, compute, sum(each.score(self.options.objective) for each in phases))

    def tiled(
        self, group: Group, mapping: Mapping, cuts_rows: bool = True, depth: int = 0
    ) -> Mapping:
        most = _SUMMING_BLOCK if group.reduction else _BLOCK
        if group.precision:  # nothing hides the last tile, so it is to be a small share
            most = min(most, max(_BLOCK, int(steps(group, mapping)) // _TILES))
        elif not group.reduction and exploration.shifted_axes(group):  # each tile has a halo
            most = _SHIFTING_BLOCK
        if self.options.objective == "words" and steps(group, mapping) <= _CONTEST_BLOCK:
            most = _CONTEST_BLOCK
        room = min(self.inventory.room[place] for place in "mn")
        room = (
            min(RESIDENT, room)
            if mapping.roles
            else min(RESIDENT, room // max(1, len(group.leaves) // 2 + 1))
        )
        return tiled(group, mapping, most, room, cuts_rows, depth)

    def _known(self, group: Group) -> list[list[Known]]:
        """For each formula, the latest layouts of its largest operands."""
        found = []
        for formula in group.formulas:
            largest = sorted(formula.leaves, key=lambda term: -term.node.size)[:2]
            placements = self.inventory.placements
            found.append(
                [
                    (x.layout, index)
                    for node, index in largest
                    for x in placements.get(node, ())[-2:]
                ]
            )
        return found

    def _score(self, group: Group, mapping: Mapping, goal: Goal, plan: Plan) -> float:
        with suppress(NoRoom):
            return self.attempt(group, mapping, goal, plan).score
        return inf

    def _explored(self, group: Group, goal: Goal, options: Sequence[Roles]) -> list[Mapping]:
        """The best mappings by their sketches, which do not depend on the groups before."""
        epilogue = group.epilogue and group.epilogue.signature
        key = group.signature, goal.preferred, tuple(options), epilogue
        if key not in self._explorations:
            scores, effort = dict[Mapping, float](), max(1, self.options.effort)

            @cache
            def score(deal: Deal) -> float:
                mapping, least = mapping_of(group, deal), min(scores.values(), default=inf)
                if steps(group, mapping) >= _NEAR * least:
                    return inf
                mapping = self.tiled(group, mapping, deal.cuts_rows)
                if mapping not in scores and _can_mask(group, mapping.sharding):
                    scores[mapping] = sketch(group, mapping, goal.preferred)
                return scores.get(mapping, inf)

            def bound(deal: Deal) -> float:
                return steps(group, mapping_of(group, deal))

            preferred = None if goal.preferred is None else result_axes(group)[goal.preferred]
            exploration.explore(group, options, preferred, bound, score, effort)
            best = sorted(scores, key=scores.__getitem__)[: _FINALISTS * effort]
            self._explorations[key] = [x for x in best if scores[x] <= _NEAR * scores[best[0]]]
        return self._explorations[key]

    def _priced(self, group: Group, goal: Goal, scores: dict[Mapping, float]) -> Mapping:
        """The planner prices the most promising, until none can be expected to do better."""
        prices = dict[Mapping, float]()
        for mapping in sorted(scores, key=scores.__getitem__):
            least = min(prices.values(), default=inf)
            most = self.options.effort * (
                _PRICED + 2 * (least > _POOR * scores[mapping] + _LATENCY)
            )
            if scores[mapping] < least + _LATENCY and len(prices) <= most:
                prices[mapping] = self._score(
                    group, mapping, goal, Plan(self.inventory, self.exact)
                )
        return min(prices, key=prices.__getitem__)

    def _search(self, group: Group, goal: Goal) -> Mapping:
        known, scores = self._known(group), dict[Mapping, float]()
        wished = [(goal.destination.layout, group.result)] if goal.destination else []
        preferred = None if goal.preferred is None else result_axes(group)[goal.preferred]
        is_small = prod(group.shape) <= _SMALL
        options = possible_roles(group, known, wished, is_small) if group.precision else []
        options = [each for each in options if each.column == preferred] or options

        def consider(mappings: Iterable[Mapping]) -> None:
            for least, mapping in sorted(
                ((steps(group, x), x) for x in mappings), key=itemgetter(0)
            ):
                if mapping not in scores and least < min(scores.values(), default=inf):
                    scores[mapping] = self._score(group, mapping, goal, Plan(self.inventory))

        is_shifted = bool(exploration.shifted_axes(group))
        roles, spreads = next(iter(options), None), is_small or not group.precision
        found = candidates(group, roles, [*chain(*known), *wished], preferred, spreads)
        if goal.is_final:  # each PE takes all partial results of its elements
            others = spread_out((1, *group.shape[1:]), group.node.dtype.lanes).bits[1:]
            found.append(
                Mapping(Sharding(group.shape, (Sharding.all_local(group.shape).bits[0], *others)))
            )
        found = [self.tiled(group, each) for each in found]
        if is_shifted and prod(group.shape) > _TINY:
            # Plans with halos are slow to make, so the sketches weed out the hopeless.
            found += self._explored(group, goal, options)
            rough = {each: sketch(group, each, goal.preferred) for each in found}
            found = [x for x in rough if rough[x] <= _HOPELESS * min(rough.values())]
        consider(found)
        least = min(scores.values(), default=inf)
        moving = least - min(map(partial(steps, group), scores), default=0)
        if not group.picks and (least == inf or (moving > _EXPLORED and group.reduction)):
            consider(self._explored(group, goal, options))
        if not scores:
            raise NoRoom("the LMs have too little room to work in")
        is_exact = self.options.effort > (self.options.objective == "cycles")
        if is_exact and min(scores.values()) <= _EXPLORED:
            return self._priced(group, goal, scores)
        before = self._used.setdefault(group.signature, [])
        consider(before)
        before.append(best := min(scores, key=lambda x: scores[x] * (1 if x in before else _NEW)))
        return best

    def _situation(self, group: Group, goal: Goal) -> Hashable:
        """All that the choice depends on."""

        def facts(placement: Placement) -> Hashable:
            return placement.buffer.address is None, placement.buffer.size, *placement[1:]

        inventory = self.inventory
        leaves = tuple(
            (inventory.uses[node] > 1, *map(facts, inventory.placements.get(node, ())))
            for node, _ in group.leaves
        )
        future = goal.destination and facts(goal.destination), *goal[1:], bool(group.epilogue)
        return group.signature, leaves, future

    def choose(self, group: Group, goal: Goal) -> Attempt:
        """Groups that are alike in a like situation share one search. Raises NoRoom."""
        key = self._situation(group, goal)
        if key in self._chosen:
            with suppress(NoRoom):
                return self.attempt(group, self._chosen[key], goal, Plan(self.inventory))
        self._chosen[key] = self._search(group, goal)
        return self.attempt(group, self._chosen[key], goal, Plan(self.inventory))

"""Picks the mapping of one group: each candidate is tiled, supplied with operands, and priced."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from math import inf, prod

from vsm.compiler.layout import exploration
from vsm.compiler.layout.attempt import LATENCY, Attempt, Goal, attempt, can_mask
from vsm.compiler.layout.candidates import Known, candidates, possible_roles, spread_out
from vsm.compiler.layout.exploration import Deal, mapping_of
from vsm.compiler.layout.loops import shifted_axes, with_loops
from vsm.compiler.layout.mapping import (
    Mapping,
    Roles,
    steps,
)
from vsm.compiler.layout.placement import (
    Placement,
)
from vsm.compiler.layout.plan import Inventory, Plan, Pricing
from vsm.compiler.layout.sharding import Sharding
from vsm.compiler.layout.sketch import sketch
from vsm.compiler.layout.steps import result_axes
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.options import Options
from vsm.compiler.tensor.fusion import Group

_POOR = 2  # more mappings are priced if the best is this far above their estimates
_EXPLORED = 400  # steps, from which on a search for a better mapping is worth its time
_SMALL = 1 << 20  # iterations, up to which a contraction transposes its operands itself
_FINALISTS, _NEAR = 6, 1.5  # of that search, so many go on, if within this factor of its best
_TINY = 1 << 10  # iterations, up to which any mapping will do for a shift
_HOPELESS = 3  # times the best sketch
_NEW = 1.1  # a mapping must be this much better than one whose blocks exist already
_PRICED = 4  # for each unit of effort


class Chooser:
    def __init__(self, inventory: Inventory, options: Options, exact: Pricing) -> None:
        self.inventory, self.options, self.exact = inventory, options, exact
        self._explorations: dict[Hashable, list[Mapping]] = {}
        self._chosen: dict[Hashable, Mapping] = {}
        self._used: dict[Hashable, list[Mapping]] = {}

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
            return attempt(group, mapping, goal, plan).score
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
                mapping = with_loops(group, mapping, self.inventory, deal.cuts_rows)
                if mapping not in scores and can_mask(group, mapping.sharding):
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
            most = self.options.effort * (_PRICED + 2 * (least > _POOR * scores[mapping] + LATENCY))
            if scores[mapping] < least + LATENCY and len(prices) <= most:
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

        fewest = cache(partial(steps, group))

        def consider(mappings: Iterable[Mapping]) -> None:
            for mapping in sorted(mappings, key=fewest):
                if mapping not in scores and fewest(mapping) < min(scores.values(), default=inf):
                    scores[mapping] = self._score(group, mapping, goal, Plan(self.inventory))

        is_shifted = bool(shifted_axes(group))
        roles, spreads = next(iter(options), None), is_small or not group.precision
        found = candidates(group, roles, [*chain(*known), *wished], preferred, spreads)
        if goal.is_final:  # each PE takes all partial results of its elements
            others = spread_out((1, *group.shape[1:]), group.node.dtype.lanes).bits[1:]
            found.append(
                Mapping(Sharding(group.shape, (Sharding.all_local(group.shape).bits[0], *others)))
            )
        found = [with_loops(group, each, self.inventory) for each in found]
        if is_shifted and prod(group.shape) > _TINY:
            # Plans with halos are slow to make, so the sketches weed out the hopeless.
            found += self._explored(group, goal, options)
            rough = {each: sketch(group, each, goal.preferred) for each in found}
            found = [x for x in rough if rough[x] <= _HOPELESS * min(rough.values())]
        consider(found)
        least = min(scores.values(), default=inf)
        moving = least - min(map(fewest, scores), default=0)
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
                return attempt(group, self._chosen[key], goal, Plan(self.inventory))
        self._chosen[key] = self._search(group, goal)
        return attempt(group, self._chosen[key], goal, Plan(self.inventory))

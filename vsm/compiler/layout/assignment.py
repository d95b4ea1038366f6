"""The pass that gives every tensor its layouts, group by group.

A pass backward first tells each tensor what its readers will want. An argument, a constant or a
result without a place gets the layout in DRAM that suits the PEs which read or write it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vsm.compiler.layout.attempt import Attempt, Goal, as_tensor, attempt
from vsm.compiler.layout.builder import ShardedBuilder
from vsm.compiler.layout.choice import Chooser
from vsm.compiler.layout.loops import with_loops
from vsm.compiler.layout.mapping import epilogue_mapping
from vsm.compiler.layout.moved import MOVES
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.plan import Inventory
from vsm.compiler.layout.results import Results
from vsm.compiler.layout.steps import ShardedGraph, result_axes
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.options import Options
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Node, Reduction
from vsm.compiler.tensor.fusion import Formula, FusedGraph, Group, parts_of
from vsm.compiler.tensor.index import identity
from vsm.text.clock import Tick


class Places(NamedTuple):
    """Those that are given, of the inputs and the results."""

    inputs: Sequence[Placement | None]
    outputs: Sequence[Placement | None]
    room: dict[str, int]  # of each LM, for the tensors of one group


def _preferred_axes(steps: Sequence[Group | Node]) -> dict[Node, int]:
    """For a tensor that reaches a contraction, the axis that is summed there."""
    found: dict[Node, int] = {}
    groups = [x for step in steps if isinstance(step, Group) for x in (step, step.epilogue) if x]
    for group in reversed(groups):
        axis = result_axes(group)[found[group.node]] if group.node in found else None
        if group.precision:
            axis = max(group.summed, key=lambda k: (group.shape[k], k))
        for node, index in group.leaves if axis is not None else ():
            for own in (k for k, each in enumerate(index) if (axis, 1) in each.terms):
                found[node] = own
    return found


class _Assigner:
    def __init__(self, fused: FusedGraph, places: Places, options: Options, mover: Mover) -> None:
        self.options, self.inventory = options, Inventory(options.objective, places.room)
        parts = [each for step in fused.steps for each in parts_of(step)]
        self.inventory.uses.update(node for _, reads in parts for node in {*reads})
        self.built = ShardedBuilder(fused.graph, self.inventory, places.inputs)
        self.results = Results(self.built, places.outputs, {x for x, _ in parts}, options.carry)
        self.chooser = Chooser(self.inventory, options, mover.price)
        self.preferred = _preferred_axes(fused.steps)

    def _goal(self, node: Node) -> Goal:
        return self.results.goal(node, self.preferred.get(node))

    def _with_epilogue(self, chosen: Attempt, epilogue: Group) -> Attempt:
        """The result is too large to keep, so its reader works on each tile at once."""
        plan, compute, score = chosen
        plan.added[compute.group.node] = [compute.result]
        mapping = epilogue_mapping(compute.group, compute.mapping)
        mapping = with_loops(epilogue, mapping, self.inventory, depth=1)
        after = attempt(epilogue, mapping, self._goal(epilogue.node), plan).compute
        if any(move.node is compute.group.node for move in plan.moves):
            raise NoRoom("the reader of a tile cannot reach it")
        del plan.added[compute.group.node]
        return Attempt(plan, compute._replace(epilogue=after), score)

    def _group(self, group: Group, goal: Goal) -> None:
        chosen = self.chooser.choose(group, goal)
        if chosen.compute.epilogue and group.epilogue:
            try:
                chosen = self._with_epilogue(chosen, group.epilogue)
            except NoRoom:
                chosen = self.chooser.choose(replace(group, epilogue=None), goal)
        plan, compute, _ = chosen
        self.built.commit(plan)
        last = compute.epilogue or compute
        node, result = last.group.node, last.result
        self.built.add(compute, node, result)
        self.inventory.uses.subtract({term.node for term in group.leaves})
        if result.partial and not result.function:
            self._combine(group, as_tensor(result), goal)
        if group.epilogue and not compute.epilogue:
            self._group(group.epilogue, self._goal(group.epilogue.node))

    def _combine(self, group: Group, partial: Placement, goal: Goal) -> None:
        """By a reduction of its own, over the members that hold the partial results."""
        node, shape = group.node, partial.layout.shape
        assert group.reduction
        tensor = Node(form.INPUT, node.dtype, shape, (), None, node.origin)
        self.inventory.placements[tensor] = [partial]
        formula = Formula(tensor, identity(shape), [tensor])
        result, how = identity(shape)[1:], Reduction(group.reduction.op, (0,))
        self._group(Group(node, shape, result, (formula,), how), goal._replace(is_final=True))

    def step(self, number: int, step: Group | Node) -> None:
        self.built.owner = number
        if isinstance(step, Group):
            self._group(step, self._goal(step.node))
        else:
            MOVES[step.op](self.built, step, self.options)
        self.results.deliver([node for node, _ in parts_of(step)])

    def finish(self) -> ShardedGraph:
        outputs, built = self.results.finish(), self.built
        steps, inputs, constants = tuple(built.steps), tuple(built.inputs()), tuple(built.constants)
        return ShardedGraph(built.graph.names, steps, inputs, constants, outputs)


def with_layouts(
    fused: FusedGraph, places: Places, options: Options, mover: Mover, tick: Tick | None = None
) -> ShardedGraph:
    assigner = _Assigner(fused, places, options, mover)
    node = fused.graph.results[0]
    try:
        for number, step in enumerate(fused.steps):
            if tick:
                tick(number, len(fused.steps))
            node = step.node if isinstance(step, Group) else step
            assigner.step(number, step)
        return assigner.finish()
    except NoRoom as error:
        raise node.origin.too_large(error) from None

"""The pass that gives every tensor its layouts, group by group.

A pass backward first tells each tensor what its readers will want. An argument, a constant or a
result without a place gets the layout in DRAM that suits the PEs which read or write it.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from vsm.compiler.layout import dram
from vsm.compiler.layout.attempt import Attempt, Goal, as_tensor, attempt
from vsm.compiler.layout.choice import Chooser
from vsm.compiler.layout.loops import with_loops
from vsm.compiler.layout.mapping import epilogue_mapping
from vsm.compiler.layout.placement import Placement, level_copies, viewed
from vsm.compiler.layout.plan import Inventory, Plan
from vsm.compiler.layout.rows import for_entries, in_rows
from vsm.compiler.layout.sharding import Bit, bits_of
from vsm.compiler.layout.steps import Address, Fetch, Immediates, ShardedGraph, Step, result_axes
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.options import Options
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Node, Reduction
from vsm.compiler.tensor.fusion import Formula, FusedGraph, Group, parts_of
from vsm.compiler.tensor.index import identity, inverse
from vsm.tensors.layout import LANE
from vsm.text.clock import Tick

_FEW = 1 << 10  # elements, which may lie so that they must move one by one


class Places(NamedTuple):
    """Those that are given, of the inputs and the results."""

    inputs: Sequence[Placement | None]
    outputs: Sequence[Placement | None]
    room: dict[str, int]  # of each LM, for the tensors of one group


def overlap(x: Placement, y: Placement) -> bool:
    """Whether a move to one may overwrite the other."""
    ours, theirs = x.layout.footprint, y.layout.footprint
    return x.buffer is y.buffer and ours.start < theirs.stop and theirs.start < ours.stop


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


def _reshaped(placement: Placement, shape: tuple[int, ...]) -> Placement | None:
    view = placement.for_move().reshaped((1, *shape))
    if view is None or (prod(shape) > _FEW and None in map(bits_of, view.axes, view.shape)):
        return None
    return placement._replace(layout=replace(view, axes=view.axes[1:], shape=shape))


def _in_dram(source: Placement) -> Placement:
    """A new buffer for it."""
    layout = source.layout
    if in_pe(layout.place) and all(each.stride for each in layout.factors if each.size > 1):
        return dram.between(source, None)
    return dram.by_default(layout.shape, layout.width)


class _Assigner:
    def __init__(self, fused: FusedGraph, places: Places, options: Options, mover: Mover) -> None:
        self.graph, self.options = fused.graph, options
        self.inventory = Inventory(options.objective, places.room)
        self.chooser = Chooser(self.inventory, options, mover.price)
        self.preferred = _preferred_axes(fused.steps)
        self.steps: list[tuple[int, Step]] = []
        self.owner = 0
        self.homes = {n: x for n, x in zip(self.graph.inputs, places.inputs, strict=True) if x}
        self.inventory.placements.update({node: [home] for node, home in self.homes.items()})
        self.aliases: dict[Node, Node] = {}  # for an input that the host reshapes, the reshape
        self.constants: list[tuple[Node, Placement]] = []
        self.outputs = [*places.outputs]
        for step in fused.steps:
            self.inventory.uses.update(x for _, reads in parts_of(step) for x in {*reads})
        self.made = {node for step in fused.steps for node, _ in parts_of(step)}
        self.inventory.uses.update(map(self._source, self.graph.results))
        # A result that takes the place of an input must wait until all have been computed.
        given = [*self.homes.values()]
        self.late = {
            k
            for k, x in enumerate(self.outputs)
            if k < options.carry or (x and any(overlap(x, y) for y in given))
        }
        self.pending = [*range(len(self.outputs))]

    def _source(self, result: Node) -> Node:
        return result if result in self.made else result.base

    def _commit(self, plan: Plan) -> None:
        homes = {home.buffer for _, home in plan.homes}  # these need not wait for anything
        moves = sorted(plan.moves, key=lambda move: move.source.buffer not in homes)
        self.steps += [(self.owner, move) for move in moves]
        self.inventory.turn = plan.turn
        for node, added in plan.added.items():
            if node.op != form.CONSTANT or node not in dict(plan.homes):
                self.inventory.placements.setdefault(node, []).extend(added)
        for node, home in plan.homes:
            self._register(node, home)

    def _register(self, node: Node, home: Placement) -> None:
        """Each reader of a constant gets a copy of its own, in the layout that it likes."""
        if node.op == form.CONSTANT:
            self.constants.append((node, home))
        else:
            self.homes[node] = home

    def _place(self, node: Node, home: Placement) -> None:
        self._register(node, home)
        self.inventory.placements[node] = [home]

    def _goal(self, node: Node) -> Goal:
        goal = Goal(preferred=self.preferred.get(node))
        for k in (k for k in self.pending if self._source(self.graph.results[k]) is node):
            result, place = self.graph.results[k], self.outputs[k]
            goal = goal._replace(is_output=True)
            back = (
                identity(node.shape)
                if result is node
                else inverse(result.detail, node.shape, result.shape)
            )
            if place and back is not None and k not in self.late:
                place = place._replace(copies=frozenset())  # one copy is enough
                return goal._replace(destination=viewed(place, back, node.shape))
        return goal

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
        self._commit(plan)
        self.steps.append((self.owner, compute))
        last = compute.epilogue or compute
        node, result = last.group.node, last.result
        self.inventory.placements[node] = [result]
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

    def _constant(self, node: Node) -> None:
        if node.size <= self.options.immediates:
            layout = ChipLayout.row_major("n", node.shape, node.dtype.width)
            placement = Placement.new(layout, "n", level_copies(layout))
            self.steps.append((self.owner, Immediates(node, placement)))
            self.inventory.placements[node] = [placement]

    def _reshape(self, node: Node) -> None:
        (source,), plan, width = node.inputs, Plan(self.inventory), node.dtype.width
        if not plan.placements(source):
            carried = self.graph.inputs[: self.options.carry]
            if (
                self.inventory.uses[source] == 1
                and source.op == form.INPUT
                and source not in carried
            ):
                self.aliases[source] = node
                return
            self._place(source, dram.for_reshape(source.shape, node.shape, width, None))
        sources = plan.settled(source)
        found = [*filter(None, (_reshaped(each, node.shape) for each in sources))]
        if not found:
            first = min(sources, key=lambda each: not in_pe(each.place))
            staged = plan.move(
                source, first, dram.for_reshape(source.shape, node.shape, width, first)
            )
            found = [*filter(None, [_reshaped(staged, node.shape)])]
        self._commit(plan)
        self.inventory.placements[node] = found

    def _lying(self, node: Node, wanted: Placement) -> Placement:
        """The tensor in just this layout."""
        plan = Plan(self.inventory)
        if not plan.placements(node):
            self._place(node, wanted)
        for each in self.inventory.placements[node]:
            if each.layout == wanted.layout and each.buffer.address is None and not each.partial:
                return each
        plan.move(node, plan.nearest(plan.settled(node), wanted), wanted)
        self._commit(plan)
        self.inventory.placements[node].append(wanted)
        return wanted

    def _address(self, node: Node) -> None:
        (table,), layout = node.inputs, ChipLayout.row_major("n", node.shape, node.dtype.width)
        rows = self._lying(table, in_rows(table, node.detail.depth, node.detail))
        result = Placement.new(layout, "n", {*level_copies(layout), Bit(LANE, 1)})
        self.steps.append((self.owner, Address(node, rows, result)))
        self.inventory.placements[node] = [result]

    def _rows(self, node: Node) -> None:
        table, entries = node.inputs
        rows = self._lying(table, in_rows(table, node.detail.depth, node.detail))
        result = in_rows(node, len(entries.shape) - 1, node.detail)
        step = Fetch(node, rows, self._lying(entries, for_entries(entries)), result)
        self.steps.append((self.owner, step))
        self.inventory.placements[node] = [result]

    def _views(self, result: Node, plan: Plan) -> list[Placement]:
        source = self._source(result)
        if not plan.placements(source):
            self._place(source, dram.by_default(source.shape, source.dtype.width))
        if source is result:
            return plan.placements(source)
        keeps = inverse(result.detail, source.shape, result.shape) is not None
        own = plan.placements(source) if keeps else plan.settled(source)
        return [*filter(None, (viewed(each, result.detail, result.shape) for each in own))]

    def _free_place(self, result: Node, views: Sequence[Placement]) -> Placement:
        """Where it lies in DRAM already, unless that is the place of another port."""
        ports = *self.homes.values(), *(x for _, x in self.constants), *filter(None, self.outputs)
        taken, is_whole = {each.buffer for each in ports}, result.size == self._source(result).size
        own = (
            each for each in views if each.place == "d" and each.buffer not in taken and is_whole
        )
        return next(own, None) or _in_dram(min(views, key=lambda each: not in_pe(each.place)))

    def _deliver(self, numbers: Sequence[int]) -> None:
        """Moves results to their places. All are read before any is written."""
        plan, moves = Plan(self.inventory), []
        for k in numbers:
            self.pending.remove(k)
            result, place = self.graph.results[k], self.outputs[k]
            views = self._views(result, plan)
            if place is None:
                place = self._free_place(result, views)
            self.outputs[k] = place
            # The next run counts on an input's copies in the idle levels.
            wanted = place if k < self.options.carry else place._replace(copies=frozenset())
            if any(
                (x.buffer, x.layout) == (place.buffer, place.layout) and x.copies >= wanted.copies
                for x in views
            ):
                continue
            source = plan.nearest(views, wanted)
            if any(overlap(source, x) for x in (self.outputs[n] for n in self.late) if x):
                source = plan.move(result, source, _in_dram(source))
            moves.append((result, source, wanted))
        for move in moves:
            plan.move(*move)
        self._commit(plan)

    def step(self, step: Group | Node) -> None:
        if isinstance(step, Group):
            self._group(step, self._goal(step.node))
        else:
            moves = {
                form.CONSTANT: self._constant,
                form.RESHAPE: self._reshape,
                form.ADDRESS: self._address,
                form.ROWS: self._rows,
            }
            moves[step.op](step)
        made = [node for node, _ in parts_of(step)]
        ready = (k for k in self.pending if self._source(self.graph.results[k]) in made)
        self._deliver([k for k in ready if k not in self.late])

    def finish(self) -> ShardedGraph:
        graph = self.graph
        self._deliver([k for k in self.pending if k not in self.late])
        inputs = [self.aliases.get(node, node) for node in graph.inputs]
        for node in (each for each in inputs if each not in self.homes):
            self._place(node, dram.by_default(node.shape, node.dtype.width))
        self.outputs[: self.options.carry] = [self.homes[x] for x in inputs[: self.options.carry]]
        self._deliver([*self.pending])
        homes, outputs = (
            tuple(map(self.homes.__getitem__, inputs)),
            tuple(filter(None, self.outputs)),
        )
        return ShardedGraph(graph.names, tuple(self.steps), homes, tuple(self.constants), outputs)


def with_layouts(
    fused: FusedGraph, places: Places, options: Options, mover: Mover, tick: Tick | None = None
) -> ShardedGraph:
    assigner = _Assigner(fused, places, options, mover)
    node = fused.graph.results[0]
    try:
        for assigner.owner, step in enumerate(fused.steps):
            if tick:
                tick(assigner.owner, len(fused.steps))
            node = step.node if isinstance(step, Group) else step
            assigner.step(step)
        return assigner.finish()
    except NoRoom as error:
        raise node.origin.too_large(error) from None

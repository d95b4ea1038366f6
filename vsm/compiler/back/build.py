"""Decides which nodes are stored, computes them in order, and tiles what the LMs cannot hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from vsm.compiler import graph
from vsm.compiler.back.estimates import estimate
from vsm.compiler.back.formula import Term
from vsm.compiler.back.grid import Grid, Held, bit_count
from vsm.compiler.back.products import Product
from vsm.compiler.back.rearranging import rearrange, spell
from vsm.compiler.back.stages import Lanewise, Stage, StageGoal, StageTools
from vsm.compiler.back.storage import along, price
from vsm.compiler.graph import TensorNode, check_size
from vsm.compiler.planner import ChipLayout, NoRoom
from vsm.compiler.planner.emitter import footprint
from vsm.compiler.planner.layouts import BLOCK

MOST_STATEMENTS = 100_000
_LEAVES, _TERMS = 6, 100  # the most that one stage takes on
_WORTH = 0.85  # a grid is priced if its estimate is below this share of the best price so far
_POOR, _LATENCY = 2, 20  # and more of them are if that price is this far above their estimates
_ADVICE = "compile the function for a part of the data, and call it for each part"
_FREE = (graph.VIEW, graph.SCALAR, graph.IOTA)
_REARRANGING = (graph.SLICE, graph.RESHAPE)


def _base(node: TensorNode) -> TensorNode:
    return node.inputs[0] if node.op == graph.VIEW else node


def overlap(x: ChipLayout, y: ChipLayout) -> bool:
    ours, theirs = footprint(x), footprint(y)
    return x.place == y.place and ours.start < theirs.stop and theirs.start < ours.stop


class Builder:
    def __init__(self, tools: StageTools, inputs: Sequence[ChipLayout], effort: int) -> None:
        self.tools, self.storage, self.effort = tools, tools.storage, effort
        self.emitter, self._inputs = tools.code.emitter, inputs

    def _inputs_of(self, node: TensorNode) -> tuple[TensorNode, ...]:
        return () if node in self.storage else node.inputs

    def _stored(self, results: Sequence[TensorNode]) -> dict[TensorNode, set[TensorNode]]:
        """In order, the nodes that go to memory, each with the stored nodes that it reads."""
        order = graph.inputs_first(results, self._inputs_of)
        stored = {node for node in order if node.op in graph.STORED or node in self.storage}
        stored |= {node.inputs[0] for node in order if node.op in _REARRANGING and node.inputs}
        stored |= {node if _base(node) not in stored else _base(node) for node in results}
        # What two stages need is computed once.
        stages: dict[TensorNode, set[TensorNode]] = {node: set() for node in order}
        for node in reversed(order):
            if len(stages[node]) > 1 and node.op not in _FREE:
                stored.add(node)
            for each in self._inputs_of(node):
                stages[each] |= {node} if node in stored else stages[node]
        reads: dict[TensorNode, set[TensorNode]] = {}
        terms: dict[TensorNode, int] = {}
        for node in order:
            inputs = self._inputs_of(node)
            for each in map(_base, inputs):
                # Better to copy one result to many members than each of its operands.
                copied = node.op == graph.PRODUCT or each.size < node.size
                if len(reads[each]) > (1 if copied else _LEAVES) or terms[each] > _TERMS:
                    stored.add(each)
            reads[node] = {x for each in inputs for x in self._leaves(each, stored, reads)}
            terms[node] = 1 + sum(terms[each] for each in inputs if _base(each) not in stored)
        return {node: reads[node] for node in order if node in stored and node not in self.storage}

    @staticmethod
    def _leaves(
        node: TensorNode, stored: set[TensorNode], reads: dict[TensorNode, set[TensorNode]]
    ) -> set[TensorNode]:
        return {node} if node in stored else {_base(node)} if _base(node) in stored else reads[node]

    def build(self, results: Sequence[tuple[TensorNode, ChipLayout]]) -> None:
        """Computes each node and leaves it in its place, as far as member 0 of idle levels goes."""
        steps = self._stored([node for node, _ in results])
        # A result that takes the place of an input must wait until all have been computed.
        early = [(n, at) for n, at in results if not any(overlap(at, x) for x in self._inputs)]
        wishes = {node: Held(layout) for node, layout in reversed(early)}
        uses = Counter(each for reads in steps.values() for each in reads)
        uses.update(x for node, _ in results for x in {node, _base(node)})
        for node, layout in early:  # a view that only adds or drops axes of length 1
            base = _base(node)
            if base is not node and base.size == node.size:
                back = tuple(
                    node.detail.index(k) if k in node.detail else None
                    for k in range(len(node.shape))
                )
                wishes.setdefault(base, along(Held(layout), back, len(base.shape)))
        for node, reads in steps.items():
            with self._limits(node):
                self._compute(StageGoal(node, wishes.get(node)))
            uses.subtract(reads)
            self.storage.drop([each for each in reads if not uses[each] and each in steps])
        overwritten = [layout for node, layout in results if (node, layout) not in early]
        with self._limits(results[0][0]):
            sources = [self._source(node, layout, overwritten) for node, layout in results]
            for source, (node, layout) in zip(sources, results, strict=True):
                if source:  # the next run counts on an input's copies in the idle levels
                    place = Held.given(layout) if layout in self._inputs else Held(layout)
                    self.storage.copy(node, source, place)
        self.storage.drop(steps)

    def _source(
        self, node: TensorNode, layout: ChipLayout, overwritten: Sequence[ChipLayout]
    ) -> Held | None:
        """What to move to the place of a result, or None if it is there."""
        storage, rank, own = self.storage, len(node.shape), graph.own_axes(node.shape)
        base, axes = (node, own) if node in storage else (_base(node), node.detail)
        there = along(Held(layout), own, rank).layout
        if any(along(held, axes, rank).layout == there for held in storage[base]):
            return None
        held = min(storage[base], key=lambda each: estimate(along(each, axes, rank), Held(layout)))
        if any(overlap(held.layout, each) for each in overwritten):
            held = storage.fetch(base, Held(storage.row_major(base)))
        return along(storage.pin(held), axes, rank)

    @contextmanager
    def _limits(self, node: TensorNode) -> Iterator[None]:
        try:
            yield
        except NoRoom as error:
            raise node.origin.error("C3", f"this is too large: {error}", _ADVICE) from None
        self._check_length(node, 0)

    def _check_length(self, node: TensorNode, coming: int) -> None:
        if len(self.emitter.lines) + coming > MOST_STATEMENTS:
            message = f"the kernel would have more than {MOST_STATEMENTS:,} statements"
            raise node.origin.error("C3", message, _ADVICE)

    def _compute(self, goal: StageGoal) -> None:
        node = goal.node
        check_size(node.shape, node.origin)
        if node.op in (graph.TABLE, *_REARRANGING):
            self.emitter.comment(str(node.origin))
            (spell if node.op == graph.TABLE else rearrange)(self.tools, node)
            return
        stage = (Product if node.op == graph.PRODUCT else Lanewise)(self.tools, goal)
        room, grids = self.storage.room(), stage.grids()
        self._check_length(node, min(map(stage.steps, grids)))
        grids = [grid for grid in grids if stage.extent(grid) <= room]
        if not grids:
            self._tile(stage)
            return
        terms = (term for each in stage.formulas for term in each.terms if term not in each.leaves)
        origins = [term.node.origin for term in terms if term.node.op not in _FREE]
        lines = dict.fromkeys(map(str, (*origins, node.origin)))
        self.emitter.comment("\n".join(lines))
        stage.run(self._best(stage, grids))

    def _best(self, stage: Stage, grids: Sequence[Grid]) -> Grid:
        """The planner prices the most promising grids, until none can be expected to do better."""
        guesses = {grid: stage.price(grid, estimate) for grid in grids}
        first, *others = sorted(grids, key=guesses.__getitem__)
        if not self.effort or not others:
            return first
        prices = {first: stage.price(first, price)}
        for grid in others:
            best = min(prices.values())
            is_poor = best > _POOR * guesses[grid] + _LATENCY
            if guesses[grid] < _WORTH * best and len(prices) <= self.effort * (3 if is_poor else 1):
                prices[grid] = stage.price(grid, price)
        return min(prices, key=prices.__getitem__)

    def _tile(self, stage: Stage) -> None:
        """Halves the longest axis. The halves of a result meet in DRAM."""
        node, storage = stage.node, self.storage
        whole = storage.row_major(node)
        options = []
        for axis, size in enumerate(stage.shape):
            half = 1 << bit_count(size) >> 1
            second = half and axis not in stage.summed and whole.sliced(axis, range(half, size))
            if half and (axis in stage.summed or (second and second.base % BLOCK == 0)):
                options.append((size, -axis, half))
        if not options:
            raise NoRoom("the inputs and outputs leave too little of the LMs to work in")
        size, axis, half = max(options)
        axis, halves = -axis, (range(half), range(half, size))
        for each in stage.formulas:  # where any half has a name
            for leaf, _ in each.leaves:
                if not any(held.layout.at(0) == storage.row_major(leaf) for held in storage[leaf]):
                    storage.fetch(leaf, Held(storage.row_major(leaf)))
                    storage.drop(())
        parts = [_part(stage, axis, each) for each in halves]
        held = stage.destination
        if not (held and held.layout.at(0) == whole and held.layout.base % BLOCK == 0):
            held = storage.place(Held(whole))
        storage.add(node, held)
        if axis in stage.summed:
            self.build([(node.like(stage.op, *parts), held.layout)])
            return
        for part, kept in zip(parts, halves, strict=True):
            layout = held.layout.sliced(axis, kept)
            assert layout
            self.build([(part, layout)])


def _part(stage: Stage, axis: int, kept: range) -> TensorNode:
    """The stage's node for a range of one axis of its grid."""

    def cut(shape: graph.Shape, axes: graph.Axes) -> graph.Shape:
        return tuple(len(kept) if own == axis else n for n, own in zip(shape, axes, strict=True))

    roots = []
    for formula in stage.formulas:
        made: dict[Term, TensorNode] = {}
        for term in formula.terms:
            node, axes = term
            shape = cut(node.shape, axes)
            if axis not in axes:
                made[term] = node
            elif term in formula.leaves:
                detail = axes.index(axis), kept
                made[term] = replace(
                    node, op=graph.SLICE, shape=shape, inputs=(node,), detail=detail
                )
            else:
                new = replace(node, shape=shape, inputs=tuple(made[each] for each in term.inputs))
                if node.op == graph.VIEW:
                    new = replace(
                        new, detail=graph.through(graph.own_axes(new.inputs[0].shape), node.detail)
                    )
                if node.op == graph.IOTA and axes[node.detail] == axis:
                    new = new.like("add", new, new.like(graph.SCALAR, detail=kept.start))
                made[term] = new
        roots.append(made[formula.root])
    node = stage.node
    if node.op == graph.PRODUCT:
        assert isinstance(stage, Product)
        roots = roots if stage.rows < stage.columns else roots[::-1]
    elif node.op != graph.REDUCE:
        return roots[0]
    return replace(node, shape=cut(node.shape, stage.axes), inputs=tuple(roots))

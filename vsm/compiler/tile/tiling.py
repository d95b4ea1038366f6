"""Makes the loops of each group. A streamed operand is copied in the outermost loop that can."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from vsm.arch.chip import CHUNK
from vsm.compiler.layout.l1bm import l1bm_load
from vsm.compiler.layout.mapping import nest
from vsm.compiler.layout.placement import Placement, addressing, loop_strides, tile_of
from vsm.compiler.layout.plan import Move, Operand
from vsm.compiler.layout.sharding import Bit, Loop, Sharding
from vsm.compiler.layout.steps import (
    Address,
    Compute,
    Fetch,
    Immediates,
    ShardedGraph,
    Step,
    described,
    result_axes,
    result_sharding,
)
from vsm.compiler.machine.buffers import Buffer, Counter, Ref, in_pe
from vsm.compiler.relayout.legs import PASS
from vsm.compiler.select.fetching import BATCH
from vsm.compiler.select.task import Access, Leaf, Phase, Task
from vsm.compiler.tile.form import (
    Assign,
    Copy,
    Evaluate,
    Fill,
    For,
    Gather,
    Op,
    Section,
    TileProgram,
)
from vsm.tensors.layout import LANE

# For each loop that has begun: its counter and the iterations that run, or just one iteration.
_Scope = dict[Loop, tuple[Counter | None, range]]


class _Nest:
    def __init__(self, compute: Compute, ports: Container[Buffer]) -> None:
        self.compute, self.group, self.sharding = compute, compute.group, compute.mapping.sharding
        self.loops = nest(self.group, self.sharding)
        self.result = result_sharding(self.group, compute.mapping), result_axes(self.group)
        readings = (each for own in compute.readings for each in own.values())
        # Each copy in the program lands in a buffer of its own.
        operands = [x for each in readings for x in each.operands]
        operands.sort(key=lambda x: x.whole.buffer not in ports)  # those need not wait for anything
        self.landed, self.ports = {x: x.tile for x in operands if x.tile}, ports

    def _ref(
        self, whole: Placement, sharding: Sharding, axes: Sequence[int | None], scope: _Scope
    ) -> Ref:
        """Of the current tile. `axes` are those of the iteration, for those of `sharding`."""
        ref, strides = Ref(whole.buffer), loop_strides(whole.layout, sharding)
        assert strides is not None
        for axis in dict.fromkeys(loop.axis for loop in sharding.loops):
            own = (n for loop, n in zip(sharding.loops, strides, strict=True) if loop.axis == axis)
            loops = (loop for loop in self.sharding.loops if loop.axis == axes[axis])
            for loop, stride in zip(loops, own, strict=True):
                counter, trips = scope[loop]
                ref = ref.plus(stride * trips.start)
                if counter and stride:
                    ref = ref._replace(strides=(*ref.strides, (counter, stride)))
        return ref

    def loads(self, depths: range, scope: _Scope) -> Iterator[Op]:
        for operand, tile in self.landed.items():
            piece, whole, _ = operand
            if piece.depth(self.loops) in depths:
                tile = self.landed[operand] = tile._replace(buffer=replace(tile.buffer))
                source = self._ref(whole, piece.sharding, piece.axes, scope)
                yield Copy(tile_of(whole, piece.sharding), tile, (source, Ref(tile.buffer)))

    def _evaluate(self, phase: Phase, scope: _Scope) -> Evaluate:
        compute, slots = self.compute, dict[tuple[object, ...], Ref]()

        def slot(ref: Ref) -> int:
            slots.setdefault(key := (ref.buffer, frozenset(ref.strides), ref.offset), ref)
            return [*slots].index(key)

        def access(
            whole: Placement,
            tile: Placement | None,
            sharding: Sharding,
            axes: Sequence[int | None],
            load: str = "",
        ) -> Access:
            ref = Ref(tile.buffer) if tile else self._ref(whole, sharding, axes, scope)
            own = tile or whole
            reach = addressing(own.layout, sharding)
            assert reach
            return Access(slot(ref), reach, Bit(LANE, 1) in own.copies, load)

        def reading(operand: Operand) -> Access:
            piece, whole, tile = operand.piece, operand.whole, self.landed.get(operand)
            load = l1bm_load(piece) if tile and not in_pe(tile.place) else ""
            return access(whole, tile, piece.sharding, piece.axes, load or "")

        leaves = tuple(
            tuple(
                Leaf(own[x].footprint, tuple(map(reading, own[x].operands))) for x in formula.leaves
            )
            for formula, own in zip(self.group.formulas, compute.readings, strict=True)
            if phase in (Phase.WHOLE, Phase.ADD)
        )
        sums = None if compute.sums is None else slot(Ref(compute.sums))
        writes = sums is None or phase is Phase.FINISH
        result = access(compute.result, compute.tile, *self.result) if writes else None
        trips = tuple((loop, scope[loop][1]) for loop in self.loops if loop in scope and leaves)
        places = tuple(ref.buffer.place for ref in slots.values())
        task = Task(compute.mapping, phase, places, leaves, result, sums, trips)
        counters = {loop: counter for loop, (counter, _) in scope.items() if counter}
        return Evaluate(self.group, task, tuple(slots.values()), counters)

    def _repeated(self, depth: int, scope: _Scope) -> Iterator[Op]:
        """Only the last tile along a summed axis has padding to mask, so it stands apart."""
        loop = self.loops[depth]
        size, top = self.sharding.shape[loop.axis], len(self.sharding.bits[loop.axis])
        is_ragged = loop.first + loop.count == top and size % (1 << loop.first) != 0
        apart = is_ragged and loop.axis in self.group.summed
        whole = loop.trips - apart
        for trips in filter(None, (range(whole), range(whole, loop.trips))):
            counter = Counter() if len(trips) > 1 else None
            inner = scope | {loop: (counter, trips)}
            body = *self.loads(range(depth + 1, depth + 2), inner), *self.ops(depth + 1, inner)
            yield from [For(counter, len(trips), body)] if counter else body

    def ops(self, depth: int, scope: _Scope) -> Iterator[Op]:
        """From this depth of the nest inward."""
        compute, parallel = self.compute, sum(x.axis not in self.group.summed for x in self.loops)
        if depth > parallel and depth == len(self.loops):
            yield self._evaluate(Phase.ADD, scope)
        elif depth != parallel:
            yield from self._repeated(depth, scope)
        elif depth == len(self.loops):
            yield self._evaluate(Phase.WHOLE, scope)
        else:
            yield self._evaluate(Phase.CLEAR, scope)
            yield from self._repeated(depth, scope)
            yield from [self._evaluate(Phase.FINISH, scope)] if compute.sums else ()
        if depth == parallel and compute.tile:
            refs = Ref(compute.tile.buffer), self._ref(compute.result, *self.result, scope)
            yield Copy(compute.tile, tile_of(compute.result, self.result[0]), refs)
        if depth == parallel and compute.epilogue:
            after = _Nest(compute.epilogue, self.ports)
            yield from after.loads(range(depth + 1), scope)
            yield from after.ops(depth, scope)


def _batches(step: Fetch) -> Iterator[Op]:
    rows, entries = step.node.detail, step.node.inputs[1]
    batch = min(BATCH, (1 << PASS) // (rows.run * CHUNK))
    trips, rest = divmod(entries.size, batch)

    def gather(count: int, first: int, counter: Counter | None = None) -> Gather:
        listed, result = (
            Ref(each.buffer, size * first, ((counter, size),) if counter else ())
            for each, size in ((step.entries, batch // 2), (step.result, batch * rows.run * CHUNK))
        )
        return Gather(rows, count, (Ref(step.table.buffer), listed, result))

    if trips > 1:
        yield For(counter := Counter(), trips, (gather(batch, 0, counter),))
    yield from [gather(batch, 0)] * (trips == 1) + [gather(rest, trips)] * bool(rest)


def _section(owner: int, step: Step, ports: Container[Buffer]) -> Section:
    ops: tuple[Op, ...]
    if isinstance(step, Move):
        node, source, destination = step
        verb = "combine into" if source.partial else "move to"
        ops = (Copy(source, destination, (Ref(source.buffer), Ref(destination.buffer))),)
        return Section(owner, node.origin, (f"{verb} {described(node, destination)}",), ops)
    if isinstance(step, Immediates):
        ops = (Fill(*step, (Ref(step.result.buffer),)),)
        return Section(owner, step.node.origin, (f"constant {described(*step)}",), ops)
    if isinstance(step, Address):
        ops = (Assign(step.node.dtype, (), (Ref(step.result.buffer), Ref(step.table.buffer))),)
        return Section(owner, step.node.origin, ("the address of a table",), ops)
    if isinstance(step, Fetch):
        comment = f"fetch {described(step.node, step.result)}"
        return Section(owner, step.node.origin, (comment,), tuple(_batches(step)))
    last = step.epilogue or step
    origins = dict.fromkeys(map(str, (*step.group.origins, *last.group.origins)))
    comments = *origins, f"compute {last.group.node.type} over {step.mapping.sharding}"
    loops = _Nest(step, ports)
    return Section(
        owner, step.group.node.origin, comments, (*loops.loads(range(1), {}), *loops.ops(0, {}))
    )


def tiled(graph: ShardedGraph) -> TileProgram:
    ports = dict.fromkeys(each.buffer for each in graph.ports)
    return TileProgram(tuple(_section(*each, ports) for each in graph.steps), tuple(ports))

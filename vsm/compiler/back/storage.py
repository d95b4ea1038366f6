"""Where the tensors that have been computed lie. When the PEs fill up, tensors go to DRAM."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from vsm.compiler.back.estimates import estimate
from vsm.compiler.back.grid import Addressing, Grid, Held, bits_of
from vsm.compiler.graph import Axes, TensorNode
from vsm.compiler.planner import ChipLayout, Emitter, cost, move
from vsm.compiler.planner.layouts import in_pe, long_words_of
from vsm.tensors.layout import LANE

Pricing = Callable[[Held, Held], float]
_SMALL = 8  # long words. Such a tensor waits in a GRF, which has no turnaround between accesses
_SPARE = {"r": 224, "s": 224, "m": 512, "n": 512}  # what the planner and the optimiser may need


def along(held: Held, axes: Axes, rank: int) -> Held:
    """As a tensor of `rank` axes, of length 1 where it has none of its own."""
    layout, extra = held.layout, int(held.pending is not None)
    own = {axis: k + extra for k, axis in enumerate(axes) if axis is not None}
    order = [0] * extra + [own.get(axis) for axis in range(rank)]
    factors = tuple(() if k is None else layout.axes[k] for k in order)
    shape = tuple(1 if k is None else layout.shape[k] for k in order)
    return replace(held, layout=replace(layout, axes=factors, shape=shape))


def _ends(source: Held, destination: Held) -> tuple[ChipLayout, ChipLayout]:
    return source.for_planner(), destination.for_planner(is_destination=True)


def price(source: Held, destination: Held) -> int:
    return cost(*_ends(source, destination), source.pending)


def combined(held: Held) -> Held:
    """Where a pending reduction comes to rest: in every member that took part."""
    across = set(bits_of(held.layout.axes[0], held.layout.shape[0]) or ())
    return Held(held.own_layout, Held.given(held.own_layout).copies | across)


def described(node: TensorNode, held: Held) -> str:
    layout = held.layout
    return f"{node.dtype.name} {list(node.shape)} in {layout} from {layout.address}"


class Storage:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter, self.memory = emitter, emitter.memory
        self._held: dict[TensorNode, list[Held]] = {}
        # The range behind each tensor that has one of ours. A view shares that of its base.
        self._blocks: dict[Held, ChipLayout] = {}
        self._pinned: set[ChipLayout] = set()  # what the current stage works on
        self._turn = 0

    def __contains__(self, node: object) -> bool:
        return node in self._held

    def __getitem__(self, node: TensorNode) -> list[Held]:
        return self._held[node]

    def add(self, node: TensorNode, held: Held, base: Held | None = None) -> None:
        self._held.setdefault(node, []).append(held)
        if base in self._blocks:
            self._blocks[held] = self._blocks[base]

    def owns(self, held: Held) -> bool:
        return held in self._blocks

    def drop(self, nodes: Collection[TensorNode]) -> None:
        """Ends a stage. These tensors are not needed again."""
        for node in nodes:
            self._held.pop(node, None)
        self._pinned.clear()
        self._sweep()

    def _sweep(self) -> None:
        live = {held for each in self._held.values() for held in each}
        before = {*self._blocks.values()}
        self._blocks = {
            held: block
            for held, block in self._blocks.items()
            if held in live or block in self._pinned
        }
        for block in before - {*self._blocks.values()}:
            self.memory.release(block)

    def room(self) -> int:
        """The long words of LM that a stage can count on, once all else has gone to DRAM."""
        ours = sum(block.extent for block in {*self._blocks.values()} if block.place in "mn")
        free = ours + self.memory.room("m") + self.memory.room("n")
        return min(free // 2, long_words_of("m") // 2)

    def _places(self, layout: ChipLayout, lm0: bool) -> Iterator[str]:
        """In turn, so that the operands of a statement tend to have a port each."""
        self._turn += 1
        for pair in ("rs", "nm") if layout.extent <= _SMALL and not lm0 else ("nm",):
            for place in pair[:: -1 if self._turn % 2 or lm0 else 1]:
                if self.memory.room(place) >= layout.extent + _SPARE[place]:
                    yield place

    def place(self, held: Held, lm0: bool = False) -> Held:
        """Finds room. In a PE any memory will do, and `lm0` asks for that one first."""
        layout = held.layout
        if in_pe(layout.place):
            while not (place := next(self._places(layout, lm0), None)) and self._evict():
                pass
            layout = layout.at(0, place or max("mn", key=self.memory.room))
        held = replace(held, layout=self.memory.place(layout))
        self._blocks[held] = held.layout
        self._pinned.add(held.layout)
        return held

    def _evict(self) -> bool:
        """Takes the oldest tensor that the stage does not need out of the LMs, if there is one."""
        for node, copies in self._held.items():
            for held in copies:
                block = self._blocks.get(held)
                if block and block.place in "mn" and block not in self._pinned:
                    if len(copies) == 1:
                        self.fetch(node, Held(self.row_major(node)))
                    copies.remove(held)
                    self._pinned.discard(block)
                    self._sweep()
                    return True
        return False

    def pin(self, held: Held) -> Held:
        if held in self._blocks:
            self._pinned.add(self._blocks[held])
        return held

    @staticmethod
    def row_major(node: TensorNode) -> ChipLayout:
        return ChipLayout.row_major("d", node.shape, node.dtype.width)

    def copy(self, node: TensorNode, source: Held, destination: Held) -> None:
        verb = "combine into" if source.pending else "move to"
        self.emitter.comment(f"{verb} {described(node, destination)}")
        move(self.emitter, *_ends(source, destination), source.pending)

    def _nearest(self, node: TensorNode, destination: Held) -> Held:
        return min(self._held[node], key=lambda each: estimate(each, destination))

    def fetch(self, node: TensorNode, wanted: Held) -> Held:
        """A new copy, in the given layout but at a base of its own."""
        source = self.pin(self._nearest(node, wanted))
        held = self.place(wanted)
        self.copy(node, source, held)
        self.add(node, held)
        return held

    def settled(self, node: TensorNode) -> list[Held]:
        """Its copies that are whole."""
        if all(held.pending for held in self._held[node]):
            self.fetch(node, combined(self._held[node][0]))
        return [held for held in self._held[node] if not held.pending]

    def operand_price(self, node: TensorNode, axes: Axes, grid: Grid, pricing: Pricing) -> float:
        if any(grid.reads(held, axes) for held in self._held[node]):
            return 0
        wanted = self._wanted(node, axes, grid)
        return pricing(self._nearest(node, wanted), wanted)

    def _wanted(self, node: TensorNode, axes: Axes, grid: Grid) -> Held:
        packed = any(f.level == LANE for f in self._held[node][0].layout.factors)
        return grid.wanted(axes, node.dtype.width, packed)

    def operand(self, node: TensorNode, axes: Axes, grid: Grid) -> tuple[Held, Addressing]:
        """A copy that the PEs of a grid can read, moved there if there is none."""
        held = next((each for each in self._held[node] if grid.reads(each, axes)), None)
        held = self.pin(held) if held else self.fetch(node, self._wanted(node, axes, grid))
        reach = grid.reads(held, axes)
        assert reach
        return held, reach

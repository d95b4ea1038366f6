"""What one group would take and move under one mapping, and at what cost.

A `Plan` changes nothing until it is committed, so many can be made and compared.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vsm.compiler.cost import Cost
from vsm.compiler.layout import dram
from vsm.compiler.layout.pieces import (
    Footprint,
    Piece,
)
from vsm.compiler.layout.placement import (
    Placement,
    level_copies,
    loop_strides,
)
from vsm.compiler.layout.sharding import (
    Bit,
    Sharding,
)
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import Buffer, long_words_of
from vsm.compiler.options import Objective
from vsm.compiler.relayout.layouts import LONG_WORD, ChipLayout
from vsm.compiler.relayout.moves import estimate
from vsm.compiler.tensor.form import Node

Pricing = Callable[[ChipLayout, ChipLayout, str], Cost]
RESIDENT = long_words_of("m") // 2  # the most long words of a tensor that stays in each PE
HOISTED = RESIDENT // 4  # likewise, of an operand that only one group reads
_SMALL = 8  # long words of a tensor that may lie in a GRF


class Move(NamedTuple):
    """Of a whole tensor."""

    node: Node
    source: Placement
    destination: Placement


class Operand(NamedTuple):
    """`tile` is where each tile lands if it is streamed. Otherwise `whole` lies in the PEs."""

    piece: Piece
    whole: Placement
    tile: Placement | None = None


class Reading(NamedTuple):
    """A leaf of a formula: an operand for each piece of its footprint."""

    footprint: Footprint
    operands: tuple[Operand, ...]


@dataclass
class Inventory:
    """Where the tensors that exist so far lie. One without a placement can still get any."""

    objective: Objective
    room: dict[str, int]  # of each LM, for the tensors of one group
    placements: dict[Node, list[Placement]] = field(default_factory=dict)
    uses: Counter[Node] = field(default_factory=Counter)  # by the steps still to come
    turn: int = 0


def price(pricing: Pricing, source: Placement, destination: Placement) -> Cost:
    return pricing(source.for_move(), destination.for_move(is_destination=True), source.function)


def combined(placement: Placement) -> Placement:
    """Where partial results come to rest: in every member that took part."""
    copies = level_copies(placement.layout) | placement.partial | placement.copies
    return Placement(placement.buffer, placement.layout, copies)


class Plan:
    def __init__(self, inventory: Inventory, pricing: Pricing = estimate) -> None:
        self.inventory, self.pricing = inventory, pricing
        self.moves: list[Move] = []
        self.added: dict[Node, list[Placement]] = {}  # new placements of whole tensors
        self.homes: list[tuple[Node, Placement]] = []  # of those that had none
        self.costs: list[Cost] = []  # of the phases that follow each other
        self.streaming = Cost()  # of what overlaps the arithmetic
        self.later: list[Cost] = []  # of what the result is expected to need
        # On a board each plan starts afresh, so that groups which are alike can share their blocks.
        self.turn = inventory.turn if inventory.objective == "words" else 0
        self._pinned: dict[Buffer, object] = {}  # with how the loops step through each
        self.staged: dict[object, Placement] = {}  # parts of tensors that have gone to DRAM

    def placements(self, node: Node) -> list[Placement]:
        return [*self.inventory.placements.get(node, ()), *self.added.get(node, ())]

    def add(self, node: Node, placement: Placement) -> Placement:
        self.added.setdefault(node, []).append(placement)
        return placement

    def _fits(self, place: str, size: int) -> bool:
        taken = sum(x.size for x in self._pinned if x.place == place and x.address is None)
        return taken + size <= self.inventory.room[place]

    def in_pes(
        self,
        layout: ChipLayout,
        copies: Iterable[Bit],
        beside: Placement | None = None,
        is_indexed: bool = False,
    ) -> Placement:
        """A new buffer. The LMs take turns, so that operands tend to have a port each.

        It `is_indexed` if T will be added to its addresses, which only LM0 allows.
        """
        self.turn += 1
        order = -1 if self.turn % 2 else 1
        lms = "nm"[::order]
        if self.inventory.objective == "cycles":
            lms = "".join(sorted(lms, key=[x.place for x in self._pinned].count))
        places = "sr"[::order] * (layout.extent <= _SMALL) + lms
        for place in "m" if is_indexed else places:
            own = beside.buffer if beside else None
            busy = own.size if own and own.place == place and own.address is None else 0
            if self._fits(place, layout.extent + busy * (own not in self._pinned)):
                placement = Placement.new(layout, place, copies)
                self._pinned[placement.buffer] = None
                return placement
        raise NoRoom("the LMs have too little room to work in")

    def move(self, node: Node, source: Placement, destination: Placement) -> Placement:
        self.moves.append(Move(node, source, destination))
        self.costs.append(price(self.pricing, source, destination))
        return destination

    def nearest(self, sources: Sequence[Placement], destination: Placement) -> Placement:
        if len(sources) == 1:
            return sources[0]
        objective = self.inventory.objective
        return min(sources, key=lambda each: price(estimate, each, destination).score(objective))

    def settled(self, node: Node) -> list[Placement]:
        """Its placements that hold whole values."""
        first, *_ = found = self.placements(node)
        if all(each.partial for each in found):
            resting = combined(first)
            is_small = first.layout.extent <= HOISTED
            new = (
                self.in_pes(first.layout, resting.copies, first)
                if is_small
                else dram.between(first, None)
            )
            found = [self.add(node, self.move(node, first, new))]
        return [each for each in found if not each.partial]

    @staticmethod
    def stepping(placement: Placement, sharding: Sharding, axes: Sequence[int | None]) -> object:
        """How the loops move through a buffer. `axes` are those of the iteration."""
        pairs = zip(sharding.loops, loop_strides(placement.layout, sharding) or (), strict=True)
        return sorted((axes[loop.axis], loop.count, loop.trips, stride) for loop, stride in pairs)

    def has_room(self, size: int) -> bool:
        return any(self._fits(place, size) for place in "mn")

    def scratch(self, size: int) -> Buffer:
        return self.in_pes(ChipLayout.row_major("m", (size,), LONG_WORD), ()).buffer

    def pin(self, buffer: Buffer, stepping: object) -> bool:
        """Whether the group's block can have it as a slot. One slot steps in one way."""
        if (
            buffer not in self._pinned
            and buffer.address is None
            and not self._fits(buffer.place, buffer.size)
        ):
            return False
        if self._pinned.get(buffer) is None:
            self._pinned[buffer] = stepping
        return self._pinned[buffer] == stepping

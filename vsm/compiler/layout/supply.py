"""How the PEs get the operands of a group under one mapping, and where its result goes.

An operand is read where it lies, or moved to the PEs as a whole, or streamed from DRAM tile by
tile. A `Plan` only says what would happen, and at what cost. It is made for many mappings.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

from vsm.arch.chip import CYCLES
from vsm.compiler.cost import Cost
from vsm.compiler.layout import dram
from vsm.compiler.layout.mapping import Mapping, classes, nest
from vsm.compiler.layout.pieces import (
    Footprint,
    Piece,
    aligned,
    axis_by_axis,
    families,
    footprint,
    residues_of,
)
from vsm.compiler.layout.placement import (
    Placement,
    is_addressable,
    level_copies,
    loop_strides,
    tile_of,
    viewed,
)
from vsm.compiler.layout.sharding import (
    LOCAL,
    Bit,
    Sharding,
    bits_of,
    factors_of,
    level_bits,
)
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.buffers import Buffer, in_pe, long_words_of
from vsm.compiler.options import Objective
from vsm.compiler.relayout.layouts import LONG_WORD, ChipLayout
from vsm.compiler.relayout.moves import estimate
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.fusion import Group, Term
from vsm.compiler.tensor.index import identity
from vsm.tensors.layout import ADDRESS, LANE, SPLITS

Pricing = Callable[[ChipLayout, ChipLayout, str], Cost]
RESIDENT = long_words_of("m") // 2  # the most long words of a tensor that stays in each PE
HOISTED = RESIDENT // 4  # likewise, of an operand that only one group reads
_IN_L1BM = long_words_of("b") // 2  # and of a tile that a contraction reads straight from L1BM
_SMALL = 8  # long words of a tensor that may lie in a GRF
_MAB = level_bits("MAB")
# The loads from L1BM, by the MABs that they tell apart. The others get the same.
L1BM_LOADS = {(): "l1bmm", tuple(_MAB[2:]): "l1bmm4", tuple(_MAB): "l1bmd"}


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
        self._staged: dict[object, Placement] = {}
        self._is_indexed = False  # T will be added to its addresses, which only LM0 allows

    def placements(self, node: Node) -> list[Placement]:
        return [*self.inventory.placements.get(node, ()), *self.added.get(node, ())]

    def _add(self, node: Node, placement: Placement) -> Placement:
        self.added.setdefault(node, []).append(placement)
        return placement

    def _fits(self, place: str, size: int) -> bool:
        taken = sum(x.size for x in self._pinned if x.place == place and x.address is None)
        return taken + size <= self.inventory.room[place]

    def in_pes(
        self, layout: ChipLayout, copies: Iterable[Bit], beside: Placement | None = None
    ) -> Placement:
        """A new buffer. The LMs take turns, so that operands tend to have a port each."""
        self.turn += 1
        order = -1 if self.turn % 2 else 1
        lms = "nm"[::order]
        if self.inventory.objective == "cycles":
            lms = "".join(sorted(lms, key=[x.place for x in self._pinned].count))
        places = "sr"[::order] * (layout.extent <= _SMALL) + lms
        for place in "m" if self._is_indexed else places:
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
            found = [self._add(node, self.move(node, first, new))]
        return [each for each in found if not each.partial]

    def _wanted(self, node: Node, piece: Piece, fastest: int | None = None) -> Placement:
        """In every PE that works on it. For the contest, idle levels get copies too."""
        first = next(iter(self.placements(node)), None)
        packed = first is None or any(each.level == LANE for each in first.layout.factors)
        layout = piece.sharding.layout(node.dtype.width, packed, fastest)
        idle = level_copies(layout) if self.inventory.objective == "words" else frozenset()
        return Placement(Buffer("m", 0), layout, piece.shared | idle)

    def _in_place(self, view: Placement, piece: Piece) -> bool:
        if (
            view.partial
            or self._is_indexed
            or not piece.shared <= view.copies
            or not is_addressable(view, piece.sharding)
        ):
            return False
        return self.pin(view.buffer, self.stepping(view, piece.sharding, piece.axes))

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

    def _views(self, node: Node, piece: Piece) -> list[Placement]:
        is_whole = piece.shape == node.shape and piece.index == identity(node.shape)
        sources = self.placements(node) if is_whole else self.settled(node)
        return [*filter(None, (viewed(each, piece.index, piece.shape) for each in sources))]

    def _staged_view(self, node: Node, piece: Piece) -> Placement:
        """For a piece that no layout of the tensor can name: by way of one in DRAM that can.

        Only the residues that the piece has go there, which for a halo is a small part.
        """
        part, shape, wanted = residues_of(node.shape, piece)
        sources = [*filter(None, (viewed(each, part, shape) for each in self.settled(node)))]
        if not sources:
            sources, part, wanted = self.settled(node), identity(node.shape), piece
        view = min(sources, key=lambda each: not in_pe(each.place))
        key: tuple[object, ...] = node, part
        for step, index, shape in axis_by_axis(view.layout.shape, wanted):
            known = self._staged.get(key)
            if not (found := known and viewed(known, index, shape)):
                staged = dram.for_view(view.layout.shape, node.dtype.width, step, view)
                self._staged.setdefault(key, self.move(node, view, staged))
                found = viewed(staged, index, shape)
            assert found
            view, key = found, (*key, index)
        return view

    def _home(self, node: Node, piece: Piece, fastest: int | None) -> None:
        """An argument or a constant gets the layout that this reader likes best."""
        if piece.shape == node.shape and piece.index == identity(node.shape):
            home = dram.between(None, self._wanted(node, piece, fastest), piece.sharding.bits)
        else:
            home = dram.for_view(node.shape, node.dtype.width, piece, None)
        self.homes.append((node, self._add(node, home)))

    def _cover(self, node: Node, pieces: Sequence[Piece]) -> None:
        """Brings the whole tensor once, if several pieces are most of it."""
        main = pieces[0]
        bits = tuple(tuple(bit or LOCAL for bit in own) for own in aligned(node.shape, main))
        spread = [bit for own in bits for bit in own if bit.level in (LANE, *SPLITS)]
        sharding = Sharding(node.shape, bits)
        if len({*spread}) < len(spread) or sharding.lanes != main.sharding.lanes:
            return
        whole = main._replace(index=identity(node.shape), sharding=sharding)
        wanted = self._wanted(node, whole)
        view = viewed(
            wanted._replace(buffer=Buffer("m", wanted.layout.extent)), main.index, main.shape
        )
        has = any(
            x.copies >= main.shared and is_addressable(x, main.sharding)
            for x in self._views(node, main)
        )
        is_useful = view and is_addressable(view, main.sharding) and not has
        if (
            is_useful
            and wanted.layout.extent <= RESIDENT
            and 2 * sum(prod(x.shape) for x in pieces) >= node.size
        ):
            source = self.nearest(self.placements(node), wanted)
            self._add(
                node, self.move(node, source, self.in_pes(wanted.layout, wanted.copies, source))
            )

    def _landing(self, wanted: Placement, piece: Piece, fastest: int | None) -> Placement:
        """Where a streamed tile goes: to an LM, or only to L1BM if a product can read it there."""
        layout = piece.sharding.tile.layout(wanted.layout.width, True, fastest)
        if fastest is None or not (image := _in_l1bm(layout, piece, fastest)):
            packed = any(each.level == LANE for each in wanted.layout.factors)
            return self.in_pes(
                piece.sharding.tile.layout(layout.width, packed, fastest), wanted.copies
            )
        return Placement.new(
            image, "b", (bit for bit in wanted.copies if bit.level in ("L1B", "L2B"))
        )

    def _operand(self, node: Node, piece: Piece, trips: int, fastest: int | None) -> Operand:
        """`trips` is how many tiles would be streamed, counting those that come again."""
        views = self._views(node, piece)
        if view := next((each for each in views if self._in_place(each, piece)), None):
            return Operand(piece, view)
        wanted, sharding = self._wanted(node, piece, fastest), piece.sharding
        source = self.nearest(views, wanted) if views else self._staged_view(node, piece)
        is_whole = piece.shape == node.shape and piece.index == identity(node.shape)
        repeats = trips > prod(loop.trips for loop in sharding.loops)
        is_kept = is_whole and self.inventory.uses[node] > 1 and not piece.shared
        most = RESIDENT if is_kept else HOISTED if repeats or in_pe(source.place) else 0
        fits = self.has_room(wanted.layout.extent + HOISTED)
        if not sharding.loops or (wanted.layout.extent <= most and fits):
            resident = self.move(node, source, self.in_pes(wanted.layout, wanted.copies, source))
            return Operand(piece, self._add(node, resident) if is_whole else resident)
        tile, staged = (
            self._landing(wanted, piece, fastest),
            dram.between(source, wanted, sharding.bits),
        )
        in_lm = Placement(
            tile.buffer, sharding.tile.layout(node.dtype.width, True, fastest), wanted.copies
        )

        def streamed(whole: Placement) -> Cost:
            cost = price(estimate, tile_of(whole, sharding), tile if in_pe(tile.place) else in_lm)
            cost = cost if in_pe(tile.place) else cost._replace(pe=0)
            return cost.times(trips)._replace(serial=cost.serial)

        objective, cost = self.inventory.objective, streamed(staged)
        if source.place == "d" and loop_strides(source.layout, sharding) is not None:
            direct = streamed(source)
            is_same = source.layout == staged.layout
            if is_same or direct.score(objective) <= (cost + price(estimate, source, staged)).score(
                objective
            ):
                if not (is_same or in_pe(tile.place)):
                    tile = self._landing(wanted, piece, None)
                    direct = streamed(source)
                self.streaming += direct
                return Operand(piece, source, tile)
        self.streaming += cost
        return Operand(piece, self.move(node, source, staged), tile)

    def readings(
        self, group: Group, mapping: Mapping, number: int, sharding: Sharding
    ) -> dict[Term, Reading]:
        """For the leaves of one formula, which has this sharding."""
        self._is_indexed = group.picks and not number
        own_families, loops = families(group.formulas[number]), nest(group, mapping.sharding)
        prints = [
            footprint(x[0].node.shape, tuple(t.index for t in x), sharding) for x in own_families
        ]
        pieces: dict[Node, list[Piece]] = {}
        for family, each in zip(own_families, prints, strict=True):
            pieces.setdefault(family[0].node, []).extend(piece for _, piece in each.pieces)
        rows = (
            classes(group, mapping.roles)[0]
            if mapping.roles and mapping.roles.stationary != number
            else []
        )
        passing = next((axis for axis in rows[::-1] if sharding.slot_count([axis]) > 1), None)
        is_plain = (
            len(group.formulas[number].terms) == 1
            and mapping.roles
            and mapping.roles.lying[number] == mapping.roles.depth
        )

        def fastest(piece: Piece) -> int | None:
            return (
                piece.axes.index(passing)
                if is_plain
                and passing is not None
                and passing in piece.axes
                and not any(piece.residues)
                else None
            )

        for node, own in ((node, own) for node, own in pieces.items() if own):
            own.sort(key=lambda piece: -prod(piece.shape))
            if not self.placements(node):
                self._home(node, own[0], fastest(own[0]))
            if len(own) > 1:
                self._cover(node, own)
        found: dict[Term, Reading] = {}
        for family, each in zip(own_families, prints, strict=True):
            operands = []
            for _, piece in each.pieces:
                inner = max((k + 1 for k, x in enumerate(loops) if x.axis in piece.axes), default=0)
                trips = prod(loop.trips for loop in loops[:inner])
                operands.append(self._operand(family[0].node, piece, trips, fastest(piece)))
            found |= dict.fromkeys(family, Reading(each, tuple(operands)))
        return found


def l1bm_load(piece: Piece) -> str | None:
    """The load that gives each MAB its own part of a piece."""
    own = piece.sharding.members() & {*_MAB}
    loads = (
        name
        for mabs, name in L1BM_LOADS.items()
        if own <= {*mabs} and piece.shared.isdisjoint(mabs)
    )
    return next(loads, None)


def _in_l1bm(layout: ChipLayout, piece: Piece, fastest: int) -> ChipLayout | None:
    """A tile as the load finds it: the PEs, then the MABs, then four slots along `fastest`."""
    name, tile = l1bm_load(piece), piece.sharding.tile
    if name is None or tile.slot_count([fastest]) % CYCLES or tile.parts(layout.width) > 1:
        return None
    order = [*level_bits("PE"), *next(mabs for mabs, own in L1BM_LOADS.items() if own == name)]

    def address(bit: Bit) -> Bit:
        if bit in order:
            return Bit(ADDRESS, 1 << order.index(bit))
        return Bit(ADDRESS, bit.stride << len(order)) if bit.level == ADDRESS else bit

    bits = (
        [*map(address, bits_of(*each) or ())]
        for each in zip(layout.axes, layout.shape, strict=True)
    )
    image = replace(layout, place="b", axes=tuple(map(factors_of, bits, layout.shape)))
    return image if layout.extent << len(order) <= _IN_L1BM else None

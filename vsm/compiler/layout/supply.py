"""How the PEs get the operands of a formula.

An operand is read where it lies, or moved to the PEs as a whole, or streamed from DRAM tile by
tile.
"""

from collections.abc import Sequence
from math import prod

from vsm.compiler.cost import Cost
from vsm.compiler.layout import dram
from vsm.compiler.layout.l1bm import in_l1bm
from vsm.compiler.layout.mapping import Mapping, classes, nest, operand_shardings
from vsm.compiler.layout.pieces import (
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
from vsm.compiler.layout.plan import HOISTED, RESIDENT, Operand, Plan, Reading, price
from vsm.compiler.layout.sharding import (
    LOCAL,
    Sharding,
)
from vsm.compiler.machine.buffers import Buffer, in_pe
from vsm.compiler.relayout.moves import estimate
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.fusion import Group, Term
from vsm.compiler.tensor.index import identity
from vsm.tensors.layout import LANE, SPLITS


def _is_whole(node: Node, piece: Piece) -> bool:
    return piece.shape == node.shape and piece.index == identity(node.shape)


class Supplier:
    """For the formula of a group that has this number. What it decides goes into `plan`."""

    def __init__(self, plan: Plan, group: Group, mapping: Mapping, number: int) -> None:
        self.plan, self.formula = plan, group.formulas[number]
        self.sharding = operand_shardings(group, mapping)[number]
        self.loops = nest(group, mapping.sharding)
        self.is_indexed = group.picks and not number
        self.passing: int | None = None  # the axis along which a factor's rows pass the matrix
        roles, is_plain = mapping.roles, len(self.formula.terms) == 1
        if roles and roles.stationary != number and roles.lying[number] == roles.depth and is_plain:
            rows = classes(group, roles)[0]
            self.passing = next((k for k in rows[::-1] if self.sharding.slot_count([k]) > 1), None)

    def _fastest(self, piece: Piece) -> int | None:
        """The axis of a piece that is to have the lowest addresses, if that matters."""
        if self.passing is None or self.passing not in piece.axes or any(piece.residues):
            return None
        return piece.axes.index(self.passing)

    def _in_pes(self, wanted: Placement, beside: Placement | None = None) -> Placement:
        return self.plan.in_pes(wanted.layout, wanted.copies, beside, self.is_indexed)

    def _wanted(self, node: Node, piece: Piece, fastest: int | None = None) -> Placement:
        """In every PE that works on it. For the contest, idle levels get copies too."""
        first = next(iter(self.plan.placements(node)), None)
        packed = first is None or any(each.level == LANE for each in first.layout.factors)
        layout = piece.sharding.layout(node.dtype.width, packed, fastest)
        idle = level_copies(layout) if self.plan.inventory.objective == "words" else frozenset()
        return Placement(Buffer("m", 0), layout, piece.shared | idle)

    def _in_place(self, view: Placement, piece: Piece) -> bool:
        if (
            view.partial
            or self.is_indexed
            or not piece.shared <= view.copies
            or not is_addressable(view, piece.sharding)
        ):
            return False
        return self.plan.pin(view.buffer, self.plan.stepping(view, piece.sharding, piece.axes))

    def _views(self, node: Node, piece: Piece) -> list[Placement]:
        is_whole = _is_whole(node, piece)
        sources = self.plan.placements(node) if is_whole else self.plan.settled(node)
        return [*filter(None, (viewed(each, piece.index, piece.shape) for each in sources))]

    def _staged_view(self, node: Node, piece: Piece) -> Placement:
        """For a piece that no layout of the tensor can name: by way of one in DRAM that can.

        Only the residues that the piece has go there, which for a halo is a small part.
        """
        part, shape, wanted = residues_of(node.shape, piece)
        sources = [*filter(None, (viewed(each, part, shape) for each in self.plan.settled(node)))]
        if not sources:
            sources, part, wanted = self.plan.settled(node), identity(node.shape), piece
        view = min(sources, key=lambda each: not in_pe(each.place))
        key: tuple[object, ...] = node, part
        for step, index, shape in axis_by_axis(view.layout.shape, wanted):
            known = self.plan.staged.get(key)
            if not (found := known and viewed(known, index, shape)):
                staged = dram.for_view(view.layout.shape, node.dtype.width, step, view)
                self.plan.staged.setdefault(key, self.plan.move(node, view, staged))
                found = viewed(staged, index, shape)
            assert found
            view, key = found, (*key, index)
        return view

    def _home(self, node: Node, piece: Piece, fastest: int | None) -> None:
        """An argument or a constant gets the layout that this reader likes best."""
        if _is_whole(node, piece):
            home = dram.between(None, self._wanted(node, piece, fastest), piece.sharding.bits)
        else:
            home = dram.for_view(node.shape, node.dtype.width, piece, None)
        self.plan.homes.append((node, self.plan.add(node, home)))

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
            source = self.plan.nearest(self.plan.placements(node), wanted)
            self.plan.add(node, self.plan.move(node, source, self._in_pes(wanted, source)))

    def _landing(self, wanted: Placement, piece: Piece, fastest: int | None) -> Placement:
        """Where a streamed tile goes: to an LM, or only to L1BM if a product can read it there."""
        tile, width = piece.sharding.tile, wanted.layout.width
        image = fastest is not None and in_l1bm(tile.layout(width, True, fastest), piece, fastest)
        if image:
            return Placement.new(
                image, "b", (x for x in wanted.copies if x.level in ("L1B", "L2B"))
            )
        packed = any(each.level == LANE for each in wanted.layout.factors)
        return self._in_pes(wanted._replace(layout=tile.layout(width, packed, fastest)))

    def _streamed(self, node: Node, piece: Piece, source: Placement, wanted: Placement) -> Operand:
        """From where it lies in DRAM, or from a layout there that suits better."""
        plan, sharding, fastest = self.plan, piece.sharding, self._fastest(piece)
        tile = self._landing(wanted, piece, fastest)
        staged = dram.between(source, wanted, sharding.bits)
        in_lm = wanted._replace(layout=sharding.tile.layout(node.dtype.width, True, fastest))

        def streaming(whole: Placement, to: Placement) -> Cost:
            cost = price(estimate, tile_of(whole, sharding), to if in_pe(to.place) else in_lm)
            cost = cost if in_pe(to.place) else cost._replace(pe=0)
            return cost.times(piece.loads(self.loops))._replace(serial=cost.serial)

        objective, cost = plan.inventory.objective, streaming(staged, tile)
        if source.place == "d" and loop_strides(source.layout, sharding) is not None:
            is_same, direct = (
                source.layout == staged.layout,
                streaming(source, tile).score(objective),
            )
            if is_same or direct <= (cost + price(estimate, source, staged)).score(objective):
                tile = tile if is_same or in_pe(tile.place) else self._landing(wanted, piece, None)
                plan.streaming += streaming(source, tile)
                return Operand(piece, source, tile)
        plan.streaming += cost
        return Operand(piece, plan.move(node, source, staged), tile)

    def _operand(self, node: Node, piece: Piece) -> Operand:
        plan, loops, views = self.plan, piece.sharding.loops, self._views(node, piece)
        if view := next((each for each in views if self._in_place(each, piece)), None):
            return Operand(piece, view)
        wanted, is_whole = self._wanted(node, piece, self._fastest(piece)), _is_whole(node, piece)
        source = plan.nearest(views, wanted) if views else self._staged_view(node, piece)
        repeats = piece.loads(self.loops) > prod(loop.trips for loop in loops)
        is_kept = is_whole and plan.inventory.uses[node] > 1 and not piece.shared
        most = RESIDENT if is_kept else HOISTED if repeats or in_pe(source.place) else 0
        size = wanted.layout.extent
        if loops and not (size <= most and plan.has_room(size + HOISTED)):
            return self._streamed(node, piece, source, wanted)
        resident = plan.move(node, source, self._in_pes(wanted, source))
        return Operand(piece, plan.add(node, resident) if is_whole else resident)

    def readings(self) -> dict[Term, Reading]:
        """For each leaf."""
        needs = [
            (terms, footprint(terms[0].node.shape, tuple(x.index for x in terms), self.sharding))
            for terms in families(self.formula)
        ]
        pieces: dict[Node, list[Piece]] = {}
        for terms, each in needs:
            for _, piece in each.pieces:
                pieces.setdefault(terms[0].node, []).append(piece)
        for node, own in pieces.items():
            own.sort(key=lambda piece: -prod(piece.shape))
            if not self.plan.placements(node):
                self._home(node, own[0], self._fastest(own[0]))
            if len(own) > 1:
                self._cover(node, own)
        found: dict[Term, Reading] = {}
        for terms, each in needs:
            operands = tuple(self._operand(terms[0].node, piece) for _, piece in each.pieces)
            found |= dict.fromkeys(terms, Reading(each, operands))
        return found

"""Brings each result to its place, as soon as it is made and nothing else needs that place."""

from collections.abc import Sequence

from vsm.compiler.layout import dram
from vsm.compiler.layout.attempt import Goal
from vsm.compiler.layout.builder import ShardedBuilder
from vsm.compiler.layout.placement import Placement, viewed
from vsm.compiler.layout.plan import Plan
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.index import identity, inverse


def _overlap(x: Placement, y: Placement) -> bool:
    """Whether a move to one may overwrite the other."""
    ours, theirs = x.layout.footprint, y.layout.footprint
    return x.buffer is y.buffer and ours.start < theirs.stop and theirs.start < ours.stop


def _in_dram(source: Placement) -> Placement:
    """A new buffer for it."""
    layout = source.layout
    if in_pe(layout.place) and all(each.stride for each in layout.factors if each.size > 1):
        return dram.between(source, None)
    return dram.by_default(layout.shape, layout.width)


class Results:
    """`places` are those that are given. `made` are the nodes that some step makes."""

    def __init__(
        self, built: ShardedBuilder, places: Sequence[Placement | None], made: set[Node], carry: int
    ) -> None:
        self.built, self.nodes, self.places = built, built.graph.results, [*places]
        self.made, self.carry = made, carry
        built.inventory.uses.update(map(self._source, self.nodes))
        # A result that takes the place of an input must wait until all have been computed.
        given = [*built.homes.values()]
        self.late = {k for k, x in enumerate(places) if x and any(_overlap(x, y) for y in given)}
        self.late.update(range(carry))
        self.pending = [*range(len(places))]

    def _source(self, result: Node) -> Node:
        return result if result in self.made else result.base

    def goal(self, node: Node, preferred: int | None) -> Goal:
        goal = Goal(preferred=preferred)
        for k in (k for k in self.pending if self._source(self.nodes[k]) is node):
            result, place = self.nodes[k], self.places[k]
            goal = goal._replace(is_output=True)
            index = identity(node.shape) if result is node else result.detail
            back = index if result is node else inverse(index, node.shape, result.shape)
            if place and back is not None and k not in self.late:
                place = place._replace(copies=frozenset())  # one copy is enough
                return goal._replace(destination=viewed(place, back, node.shape))
        return goal

    def _views(self, result: Node, plan: Plan) -> list[Placement]:
        source = self._source(result)
        if not plan.placements(source):
            self.built.place(source, dram.by_default(source.shape, source.dtype.width))
        if source is result:
            return plan.placements(source)
        keeps = inverse(result.detail, source.shape, result.shape) is not None
        own = plan.placements(source) if keeps else plan.settled(source)
        return [*filter(None, (viewed(each, result.detail, result.shape) for each in own))]

    def _free_place(self, result: Node, views: Sequence[Placement]) -> Placement:
        """Where it lies in DRAM already, unless that is the place of another port."""
        ports = *self.built.homes.values(), *(x for _, x in self.built.constants), *self.places
        taken = {each.buffer for each in ports if each}
        is_whole = result.size == self._source(result).size
        own = (x for x in views if x.place == "d" and x.buffer not in taken and is_whole)
        return next(own, None) or _in_dram(min(views, key=lambda each: not in_pe(each.place)))

    def _deliver(self, numbers: Sequence[int]) -> None:
        """Moves results to their places. All are read before any is written."""
        plan, moves = Plan(self.built.inventory), []
        for k in numbers:
            self.pending.remove(k)
            result, place = self.nodes[k], self.places[k]
            views = self._views(result, plan)
            if place is None:
                place = self._free_place(result, views)
            self.places[k] = place
            # The next run counts on an input's copies in the idle levels.
            wanted = place if k < self.carry else place._replace(copies=frozenset())
            if any(
                (x.buffer, x.layout) == (place.buffer, place.layout) and x.copies >= wanted.copies
                for x in views
            ):
                continue
            source = plan.nearest(views, wanted)
            if any(_overlap(source, x) for x in (self.places[n] for n in self.late) if x):
                source = plan.move(result, source, _in_dram(source))
            moves.append((result, source, wanted))
        for move in moves:
            plan.move(*move)
        self.built.commit(plan)

    def deliver(self, made: Sequence[Node]) -> None:
        """Those that these nodes complete."""
        ready = (k for k in self.pending if self._source(self.nodes[k]) in made)
        self._deliver([k for k in ready if k not in self.late])

    def finish(self) -> tuple[Placement, ...]:
        self._deliver([k for k in self.pending if k not in self.late])
        self.places[: self.carry] = self.built.inputs()[: self.carry]
        self._deliver([*self.pending])
        return tuple(filter(None, self.places))

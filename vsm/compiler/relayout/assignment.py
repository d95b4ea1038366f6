"""Assigns the bits of a task to the routes of one chain.

The routes that touch the source or the destination leave no choice. If they disagree, the chain
cannot make the move, and the number of such conflicts tells the search how far off it is.
"""

from math import inf

from vsm.arch import MV
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout.bits import NO_POSITION, NOWHERE, Home, MoveTask
from vsm.compiler.relayout.routes import Chain, Entry, Route, routes_of
from vsm.compiler.relayout.transfers import MEMBER_BITS, PE
from vsm.ir.rewrites import counts_copies


def _by_stride(homes: list[Home]) -> list[int]:
    return sorted(range(len(homes)), key=lambda k: homes[k].stride or inf)


class Assignment:
    """Some routes cost words to use: more MVs, or the setting of T between two transfers. They get
    the bits that are left over, or with `eager` the first pick."""

    def __init__(self, task: MoveTask, chain: Chain, eager: bool = False) -> None:
        self.task, self.chain = task, chain
        self.routes = routes_of(chain, task.width, task.copies)
        self.carried: dict[Route, int] = {}
        self.saves = [0] * len(task.bits)  # as of a route, for each bit
        self._spans = [0] * len(task.bits)
        self.conflicts = 0
        self.has_choice = False  # whether `eager` can matter
        self._orders = (
            _by_stride([bit.source for bit in task.bits]),
            _by_stride([bit.destination for bit in task.bits]),
        )
        self._assign_forced()
        self._check_routes()
        if not self.conflicts:
            self._assign_idle(eager)

    def _assign(self, bit: int, route: Route) -> None:
        self.conflicts += bool(self._spans[bit] & route.span)
        self._spans[bit] |= route.span
        self.saves[bit] |= route.saves
        self.carried[route] = bit

    def _assign_at_source(self, bit: int, route: Route) -> None:
        self._assign(bit, route)
        wanted = self.task.bits[bit].destination
        if wanted is NOWHERE:  # once reduced, it takes no room and no statement
            self.conflicts += route.exit is not Entry.REDUCTION
            self.saves[bit] = self._spans[bit] = -1
        elif route.exit is Entry.TENSOR:
            self.conflicts += route.positions[-1] != wanted.position
        else:
            self.conflicts += route.exit is Entry.REDUCTION and not route.gated

    def _assign_for_destination(self, bit: int, route: Route) -> None:
        self._assign(bit, route)
        if self.task.bits[bit].source is NOWHERE and route.copies:
            self.saves[bit] = -1
        else:
            self.conflicts += route.entry in (Entry.TENSOR, Entry.BROADCAST)

    def _assign_forced(self) -> None:
        bits = self.task.bits
        starting = {bit.source.position: k for k, bit in enumerate(bits)}
        ending = {bit.destination.position: k for k, bit in enumerate(bits)}
        for route in self.routes:
            if route.entry is Entry.TENSOR and route.positions[0] in starting:
                self._assign_at_source(starting[route.positions[0]], route)
            elif route.exit is Entry.TENSOR and route.positions[-1] in ending:
                self._assign_for_destination(ending[route.positions[-1]], route)
        needed = {bit: route.first for route, bit in self.carried.items()}
        for k, bit in enumerate(bits):
            if bit.source is NOWHERE:  # it takes no room and no statement before it is needed
                stage = needed.get(k, len(self.chain))
                self.saves[k] |= (1 << stage) - 1 >> 1
                self._spans[k] |= (1 << 2 * stage) - 1

    def _check_routes(self) -> None:
        for route in self.routes:
            bit = self.carried.get(route)
            if bit is not None:
                self.conflicts += not self._can_enter(bit, route)
            elif route.exit is Entry.REDUCTION and not route.gated:
                adds = counts_copies(self.task.function) and self.reduced(route.last)
                self.conflicts += bool(adds) or not route.copies

    def _can_enter(self, bit: int, route: Route) -> bool:
        """T is made by shifts, so it picks only strides that are powers of two."""
        position, stride = self.task.bits[bit].source
        picks = route.entry is Entry.PICK and route.first == 1
        return not (picks and stride and position == NO_POSITION)

    def _is_costly(self, route: Route) -> bool:
        ends = (route.first - 1, route.positions[0]), (route.last, route.positions[-1])
        by_mv = any(self.chain[hop].unit == MV and k < MEMBER_BITS for hop, k in ends)
        return by_mv or (route.entry is Entry.PICK and route.first > 1)

    def _assign_idle(self, eager: bool) -> None:
        """Each free route takes a bit that would double statements there; the best routes first."""
        free = [
            route
            for route in self.routes
            if route.saves
            and route.entry in (Entry.STATEMENT, Entry.CYCLE, Entry.PICK)
            and (route.exit in (Entry.STATEMENT, Entry.CYCLE) or route.gated)
            and route not in self.carried
        ]
        free.sort(key=lambda route: (route.first, -route.saves.bit_count(), route.positions[0]))
        costly = [route for route in free if self._is_costly(route)]
        for route in reversed(costly) if eager else ():
            if idle := self._idle_for(route):
                self._assign(idle[-1], route)
        for route in free:
            if route not in costly and (idle := self._idle_for(route)):
                self._assign(idle[0], route)
        for route in () if eager else costly:
            if len(idle := self._idle_for(route)) > 1:  # halving two statements gains nothing
                self._assign(idle[0], route)
        self.has_choice = bool(costly)

    def _idle_for(self, route: Route) -> list[int]:
        idle = (k for k in self._order_at(route.first) if not self._spans[k] & route.span)
        return [k for k in idle if self._can_enter(k, route)]

    def _order_at(self, stage: int) -> list[int]:
        """The bits by their strides at the end that MVs lead to, so that those MVs are long."""
        first, last = map(in_pe, self.task.places)
        passed_pes = any(each.places[0] == PE for each in self.chain[:stage])
        return self._orders[first or (passed_pes and not last)]

    def stored(self, stage: int) -> list[int]:
        """The bits that need an address bit of their own in scratch space, the lowest first."""
        return [k for k in self._order_at(stage) if not self._spans[k] >> 2 * stage & 1]

    def loops(self, hop: int) -> list[int]:
        """The bits for each of whose values a transfer has a statement."""
        return [k for k, saves in enumerate(self.saves) if not saves >> hop & 1]

    def reduced(self, hop: int) -> list[int]:
        """The positions over which a transfer combines elements, rather than copies of one."""
        return [
            route.positions[-1]
            for route, bit in self.carried.items()
            if route.last == hop and self.task.bits[bit].destination is NOWHERE
        ]

    def bit_at(self, stage: int, position: int) -> int | None:
        present = ((t, bit) for t, bit in self.carried.items() if t.first <= stage <= t.last)
        return next((bit for t, bit in present if t.positions[stage - t.first] == position), None)

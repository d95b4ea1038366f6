"""Puts the bits of a task on the tracks of one chain.

The tracks that touch the source or the destination leave no choice. If they disagree, the chain
cannot make the move, and the number of such conflicts tells the search how far off it is.
"""

from math import inf

from vsm.arch import MV
from vsm.compiler.planner.bits import NO_POSITION, NOWHERE, Home, MoveTask
from vsm.compiler.planner.layouts import in_pe
from vsm.compiler.planner.tracks import Chain, Gate, Track, tracks_of
from vsm.compiler.planner.transfers import MEMBER_BITS, PE
from vsm.ir.rewrites import counts_copies


def _by_stride(homes: list[Home]) -> list[int]:
    return sorted(range(len(homes)), key=lambda k: homes[k].stride or inf)


class Seating:
    """Some tracks cost words to use: more MVs, or the setting of T between two transfers. They get
    the bits that are left over, or with `eager` the first pick."""

    def __init__(self, task: MoveTask, chain: Chain, eager: bool = False) -> None:
        self.task, self.chain = task, chain
        self.tracks = tracks_of(chain, task.width, task.copies)
        self.riders: dict[Track, int] = {}
        self.saves = [0] * len(task.bits)  # as of a track, for each bit
        self._spans = [0] * len(task.bits)
        self.conflicts = 0
        self.has_choice = False  # whether `eager` can matter
        self._orders = (
            _by_stride([bit.source for bit in task.bits]),
            _by_stride([bit.destination for bit in task.bits]),
        )
        self._board_forced()
        self._check_tracks()
        if not self.conflicts:
            self._board_idle(eager)

    def _board(self, bit: int, track: Track) -> None:
        self.conflicts += bool(self._spans[bit] & track.span)
        self._spans[bit] |= track.span
        self.saves[bit] |= track.saves
        self.riders[track] = bit

    def _board_at_source(self, bit: int, track: Track) -> None:
        self._board(bit, track)
        wanted = self.task.bits[bit].destination
        if wanted is NOWHERE:  # once reduced, it takes no room and no statement
            self.conflicts += track.exit is not Gate.REDUCTION
            self.saves[bit] = self._spans[bit] = -1
        elif track.exit is Gate.TENSOR:
            self.conflicts += track.positions[-1] != wanted.position
        else:
            self.conflicts += track.exit is Gate.REDUCTION and not track.gated

    def _board_for_destination(self, bit: int, track: Track) -> None:
        self._board(bit, track)
        if self.task.bits[bit].source is NOWHERE and track.copies:
            self.saves[bit] = -1
        else:
            self.conflicts += track.entry in (Gate.TENSOR, Gate.BROADCAST)

    def _board_forced(self) -> None:
        bits = self.task.bits
        starting = {bit.source.position: k for k, bit in enumerate(bits)}
        ending = {bit.destination.position: k for k, bit in enumerate(bits)}
        for track in self.tracks:
            if track.entry is Gate.TENSOR and track.positions[0] in starting:
                self._board_at_source(starting[track.positions[0]], track)
            elif track.exit is Gate.TENSOR and track.positions[-1] in ending:
                self._board_for_destination(ending[track.positions[-1]], track)
        needed = {bit: track.first for track, bit in self.riders.items()}
        for k, bit in enumerate(bits):
            if bit.source is NOWHERE:  # it takes no room and no statement before it is needed
                stage = needed.get(k, len(self.chain))
                self.saves[k] |= (1 << stage) - 1 >> 1
                self._spans[k] |= (1 << 2 * stage) - 1

    def _check_tracks(self) -> None:
        for track in self.tracks:
            rider = self.riders.get(track)
            if rider is not None:
                self.conflicts += not self._can_enter(rider, track)
            elif track.exit is Gate.REDUCTION and not track.gated:
                adds = counts_copies(self.task.function) and self.reduced(track.last)
                self.conflicts += bool(adds) or not track.copies

    def _can_enter(self, bit: int, track: Track) -> bool:
        """T is made by shifts, so it picks only strides that are powers of two."""
        position, stride = self.task.bits[bit].source
        picks = track.entry is Gate.PICK and track.first == 1
        return not (picks and stride and position == NO_POSITION)

    def _is_costly(self, track: Track) -> bool:
        ends = (track.first - 1, track.positions[0]), (track.last, track.positions[-1])
        by_mv = any(self.chain[hop].unit == MV and k < MEMBER_BITS for hop, k in ends)
        return by_mv or (track.entry is Gate.PICK and track.first > 1)

    def _board_idle(self, eager: bool) -> None:
        """Each free track takes a bit that would double statements there; the best tracks first."""
        free = [
            track
            for track in self.tracks
            if track.saves
            and track.entry in (Gate.STATEMENT, Gate.CYCLE, Gate.PICK)
            and (track.exit in (Gate.STATEMENT, Gate.CYCLE) or track.gated)
            and track not in self.riders
        ]
        free.sort(key=lambda track: (track.first, -track.saves.bit_count(), track.positions[0]))
        costly = [track for track in free if self._is_costly(track)]
        for track in reversed(costly) if eager else ():
            if idle := self._idle_for(track):
                self._board(idle[-1], track)
        for track in free:
            if track not in costly and (idle := self._idle_for(track)):
                self._board(idle[0], track)
        for track in () if eager else costly:
            if len(idle := self._idle_for(track)) > 1:  # halving two statements gains nothing
                self._board(idle[0], track)
        self.has_choice = bool(costly)

    def _idle_for(self, track: Track) -> list[int]:
        idle = (k for k in self._order_at(track.first) if not self._spans[k] & track.span)
        return [k for k in idle if self._can_enter(k, track)]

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
            track.positions[-1]
            for track, rider in self.riders.items()
            if track.last == hop and self.task.bits[rider].destination is NOWHERE
        ]

    def rider_at(self, stage: int, position: int) -> int | None:
        present = ((t, bit) for t, bit in self.riders.items() if t.first <= stage <= t.last)
        return next((bit for t, bit in present if t.positions[stage - t.first] == position), None)

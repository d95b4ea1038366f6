"""Puts the bits of a task on the tracks of one chain, and counts the words that this takes.

The tracks that touch the source or the destination leave no choice. If they disagree, the chain
cannot make the move, and the number of such conflicts tells the search how far off it is.
"""

from collections import Counter
from math import inf
from typing import NamedTuple

from vsm.compiler.planner import local
from vsm.compiler.planner.bits import NO_POSITION, NOWHERE, Home, Task, at_position
from vsm.compiler.planner.layouts import BLOCK, LONG_WORD, in_pe
from vsm.compiler.planner.tracks import Chain, Gate, Track, tracks_of
from vsm.compiler.planner.transfers import (
    FIRST_ADDRESS,
    MEMBER_BITS,
    PE,
    REPACK,
    Transfer,
    log2,
)
from vsm.isa import ALU, COLLECT, EMIT, L2BM, MREAD, MV
from vsm.isa.chip import CYCLES

Room = tuple[tuple[str, int], ...]  # for each memory, how many address bits scratch space can have
# About how many steps after a unit's first statement the next transfer can start, less its own.
_DELAYS = {ALU: 2, MREAD: 3, COLLECT: 3, EMIT: 2, L2BM: 2, MV: 0}
_HIDDEN = 0.5  # how much of the setting of T shows when earlier transfers are under way
_OVERLAP = 0.9  # how much of a lesser unit's work hides behind the busiest one's
_NOT_IDEMPOTENT = ("fadd", "iadd")
_OTHER_LM = {"m": "n"}


class Score(NamedTuple):
    conflicts: int
    words: float


class Plan:
    """`homes[s][b]` is where bit b lies at stage s; the bits in `tiled` have none in scratch space,
    since the whole chain runs for each of their values."""

    def __init__(self, task: Task, chain: Chain, room: Room) -> None:
        self.task, self.chain = task, chain
        self.tracks = tracks_of(chain, task.width, task.copies)
        self.riders: dict[Track, int] = {}
        self.saves = [0] * len(task.bits)  # as of a track, for each bit
        self._spans = [0] * len(task.bits)
        self._conflicts = 0
        self.tiled: list[int] = []
        self._board_forced()
        self._check_tracks()
        if self._conflicts:
            self.score = Score(self._conflicts, 0)
            return
        self._orders = [
            self._order([bit.source for bit in task.bits]),
            self._order([bit.destination for bit in task.bits]),
        ]
        self._board_idle()
        self.places = self._choose_places(dict(room))
        self._lay_out(dict(room))
        self.score = Score(self._conflicts, self._words())

    def _board(self, bit: int, track: Track) -> None:
        self._conflicts += bool(self._spans[bit] & track.span)
        self._spans[bit] |= track.span
        self.saves[bit] |= track.saves
        self.riders[track] = bit

    def _board_forced(self) -> None:
        bits, end = self.task.bits, len(self.chain)
        starting = {bit.source.position: k for k, bit in enumerate(bits)}
        ending = {bit.destination.position: k for k, bit in enumerate(bits)}
        for track in self.tracks:
            first = starting.get(track.positions[0]) if track.entry is Gate.TENSOR else None
            last = ending.get(track.positions[-1]) if track.exit is Gate.TENSOR else None
            if first is not None:
                self._board(first, track)
                if bits[first].destination is NOWHERE:
                    self._conflicts += track.exit is not Gate.REDUCTION
                    self.saves[first] |= (1 << end) - (1 << track.last)
                    self._spans[first] = -1
                elif track.exit is Gate.TENSOR:
                    self._conflicts += first != last
                else:
                    self._conflicts += track.exit is Gate.REDUCTION and not track.gated
            elif last is not None:
                self._board(last, track)
                if bits[last].source is NOWHERE and track.copies:
                    self.saves[last] |= 1 << track.first >> 1
                else:
                    self._conflicts += track.entry in (Gate.TENSOR, Gate.BROADCAST)
        for k, bit in enumerate(bits):
            if bit.source is NOWHERE:  # it takes no room and no statement before it is needed
                since = min(
                    (t.first for t, rider in self.riders.items() if rider == k), default=end
                )
                self.saves[k] |= (1 << max(since - 1, 0)) - 1
                self._spans[k] |= (1 << 2 * since) - 1

    def reduces_at(self, hop: int) -> bool:
        """Whether a transfer combines elements, rather than copies of one."""
        return any(
            self.task.bits[rider].destination is NOWHERE and track.last == hop
            for track, rider in self.riders.items()
        )

    def _check_tracks(self) -> None:
        for track in self.tracks:
            rider = self.riders.get(track)
            if rider is None and track.exit is Gate.REDUCTION and not track.gated:
                adds = self.task.function.endswith(_NOT_IDEMPOTENT) and self.reduces_at(track.last)
                self._conflicts += adds or not track.copies
            elif rider is not None and track.entry is Gate.PICK and track.first == 1:
                position, stride = self.task.bits[rider].source  # T is made by shifts alone
                self._conflicts += bool(stride) and position == NO_POSITION

    def _order(self, homes: list[Home]) -> list[int]:
        """The bits by their strides at one end. Scratch space follows, so that MVs are long."""
        return sorted(range(len(homes)), key=lambda k: homes[k].stride or inf)

    def _order_at(self, stage: int) -> list[int]:
        passed_pes = any(each.places[0] == PE for each in self.chain[:stage])
        ends_in_pes = in_pe(self.task.places[1])
        from_source = not in_pe(self.task.places[0]) and (ends_in_pes or not passed_pes)
        return self._orders[0 if from_source else 1]

    def _board_idle(self) -> None:
        """Each free track takes a bit that would double statements there; the best tracks first."""
        free = [
            track
            for track in self.tracks
            if track.saves
            and track.entry in (Gate.STATEMENT, Gate.CYCLE, Gate.PICK)
            and (track.exit in (Gate.STATEMENT, Gate.CYCLE) or track.gated)
            and track not in self.riders
        ]
        bits = self.task.bits
        for track in sorted(free, key=self._merit):
            idle = [k for k in self._order_at(track.first) if not self._spans[k] & track.span]
            if track.entry is Gate.PICK and track.first == 1:
                idle = [k for k in idle if bits[k].source.position != NO_POSITION]
            if len(idle) > self._merit(track)[0]:
                self._board(idle[0], track)

    def _merit(self, track: Track) -> tuple[bool, int, int, int]:
        """First, whether a rider costs words: more MVs, or the setting of T."""
        ends = (track.first - 1, track.positions[0]), (track.last, track.positions[-1])
        by_mv = any(self.chain[hop].unit == MV and k < MEMBER_BITS for hop, k in ends)
        costly = by_mv or track.entry is Gate.PICK
        return costly, track.first, -track.saves.bit_count(), track.positions[0]

    def _choose_places(self, room: dict[str, int]) -> list[str]:
        """T indexes LM0 only, and one LM cannot be read and written in a step."""
        places = [self.task.places[0], *(each.places[1] for each in self.chain)]
        places[-1] = self.task.places[1]
        for stage in reversed(range(1, len(self.chain))):
            if places[stage] == PE and not self.chain[stage].picks:
                neighbour = places[stage + 1] if in_pe(places[stage + 1]) else places[stage - 1]
                other = _OTHER_LM.get(neighbour, PE)
                places[stage] = (
                    other if room[other] >= log2(BLOCK) else max("mn", key=room.__getitem__)
                )
        return places

    def _lay_out(self, room: dict[str, int]) -> None:
        """A bit on no track lies above the windows, unless only tiles of the tensor fit."""
        bits, end = self.task.bits, len(self.chain)
        stages = range(1, end)
        windows = {s: max(self.chain[s - 1].windows[1], self.chain[s].windows[0]) for s in stages}
        stored = {
            s: [k for k in self._order_at(s) if not self._spans[k] >> 2 * s & 1] for s in stages
        }
        excess = max(
            (windows[s] + len(stored[s]) - room[self.places[s]] for s in stages), default=0
        )
        if excess > 0:
            idle = [k for k in self._order_at(1) if all(k in each for each in stored.values())]
            self.tiled = [k for k in idle if not self.saves[k]][-excess:]
            self._conflicts += excess - len(self.tiled)
        self.homes = [[bit.source for bit in bits], *([NOWHERE] * len(bits) for _ in stages)]
        self.sizes = {}
        for s in stages:
            kept = [k for k in stored[s] if k not in self.tiled]
            self.sizes[s] = 1 << windows[s] + len(kept)
            for position, k in enumerate(kept, FIRST_ADDRESS + windows[s]):
                self.homes[s][k] = at_position(position)
        self.homes.append([bit.destination for bit in bits])
        for track, k in self.riders.items():
            for s, position in enumerate(track.positions, track.first):
                if 0 < s < end:
                    self.homes[s][k] = at_position(position)

    def loops(self, hop: int) -> list[int]:
        """The bits for each of whose values a transfer has a statement."""
        return [k for k, saves in enumerate(self.saves) if not saves >> hop & 1]

    def _statements(self, hop: int, transfer: Transfer) -> float:
        loops = self.loops(hop)
        before, after = self.homes[hop : hop + 2]
        strides = {(before[k].stride, after[k].stride) for k in loops if k not in self.tiled}
        count: float = 1 << len(loops)
        if transfer.unit == MV:  # neighbours merge into one
            first, last = (1 << window for window in transfer.windows)
            while (first, last) in strides:
                count, first, last = count / 2, 2 * first, 2 * last
        elif transfer is REPACK:
            count = max(1, count / CYCLES) * (1.5 if self.task.width < LONG_WORD // 2 else 1)
        elif transfer.unit == ALU:
            count = max(1, count / CYCLES / (2 if (1, 1) in strides else 1))
        return count

    def picked(self, hop: int) -> list[tuple[int, int]]:
        """For each member position that steers T in a transfer, the stride that it chooses."""
        origins = self.chain[hop].origins
        found = [
            (origins[track.positions[0]], self.homes[hop][k].stride)
            for track, k in self.riders.items()
            if track.entry is Gate.PICK and track.first == hop + 1
        ]
        return sorted(each for each in found if each[1])

    def setting_t(self, hop: int) -> list[str]:
        """As `local.setting_t`. Only member 0 matters where nothing rides on or reads the other."""
        picks, wires = self.picked(hop), self.chain[hop].wires
        if not picks:
            return []
        used = [t for t in self.tracks if t in self.riders or t.exit in (Gate.PICK, Gate.REDUCTION)]
        onward = {t.positions[hop + 1 - t.first] for t in used if t.first <= hop + 1 <= t.last}
        ending = {t.positions[-1] for t in used if t.last == hop and t.exit is not Gate.PICK}
        zeros = [k for k in range(MEMBER_BITS) if k not in ending and wires.get(k) not in onward]
        return list(local.setting_t(picks, zeros))

    def _words(self) -> float:
        """An MV is a word of its own. The other units work side by side, each behind the last."""
        loads = Counter[str]()
        words, tiles = 0.0, 1 << len(self.tiled)
        for hop, transfer in enumerate(self.chain):
            count = self._statements(hop, transfer)
            if transfer.unit in (MV, ALU):  # the ALU shares the ports of LM with its neighbours
                words += count
            else:
                loads[transfer.unit] += count  # type: ignore[assignment]
            words += _DELAYS[transfer.unit] * (hop + 1 < len(self.chain))
            if transfer.picks:
                setting = len(self.setting_t(hop))
                words += (setting and setting + 1) * (1 if hop == 0 else _HIDDEN) * tiles
        busiest = max(loads.values(), default=0)
        return words + busiest + (1 - _OVERLAP) * (sum(loads.values()) - busiest)

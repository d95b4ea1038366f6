"""A seating with scratch space: the memory of each stage, and where each bit lies there."""

from collections import Counter

from vsm.arch import COLLECT, EMIT
from vsm.compiler.planner import local
from vsm.compiler.planner.bits import NOWHERE, at_position
from vsm.compiler.planner.emitter import grain
from vsm.compiler.planner.layouts import BLOCK, in_pe, power_of_two
from vsm.compiler.planner.seating import Seating
from vsm.compiler.planner.tracks import Gate
from vsm.compiler.planner.transfers import FIRST_ADDRESS, MEMBER_BITS, PE, log2

ScratchBits = tuple[
    tuple[str, int], ...
]  # for each memory, how many address bits scratch space can have
_LMS = "m", "n"


class MovePlan:
    """`homes[s][b]` is where bit b lies at stage s. The bits in `tiled` have no home in scratch
    space: the whole chain runs for each of their values. `excess` more of them would be needed."""

    def __init__(self, seating: Seating, room: ScratchBits) -> None:
        self.seating, self.task, self.chain = seating, seating.task, seating.chain
        most, bits, stages = dict(room), self.task.bits, range(1, len(self.chain))
        self.places = self._choose_places(most)
        stored = {s: seating.stored(s) for s in stages}
        windows = {s: max(self.chain[s - 1].windows[1], self.chain[s].windows[0]) for s in stages}
        for place, count in Counter(self.places[1:-1]).items():
            most[place] -= log2(power_of_two(count))
        needs = {s: max(windows[s] + len(stored[s]), log2(grain(self.places[s]))) for s in stages}
        excess = max([0, *(needs[s] - most[self.places[s]] for s in stages)])
        self.tiled: list[int] = []
        if excess:
            idle = [k for k in stored[1] if all(k in each for each in stored.values())]
            self.tiled = [k for k in idle if not seating.saves[k]][-excess:]
        self.excess = excess - len(self.tiled)
        self.homes = [[bit.source for bit in bits], *([NOWHERE] * len(bits) for _ in stages)]
        self.homes.append([bit.destination for bit in bits])
        self.scratch = Counter[str]()  # the long words that it needs of each memory
        self.offsets: list[int] = []  # there, of each stage between the ends
        for s in stages:
            kept = [k for k in stored[s] if k not in self.tiled]
            self.offsets.append(self.scratch[self.places[s]])
            self.scratch[self.places[s]] += max(1 << windows[s] + len(kept), grain(self.places[s]))
            for position, k in enumerate(kept, FIRST_ADDRESS + windows[s]):
                self.homes[s][k] = at_position(position)
        for track, k in seating.riders.items():
            for s, position in enumerate(track.positions, track.first):
                if s in stages:
                    self.homes[s][k] = at_position(position)

    def _choose_places(self, most: dict[str, int]) -> list[str]:
        """T indexes LM0 only, and one LM cannot be read and written in a step."""
        first, last = self.task.places
        places = [first, *(each.places[1] for each in self.chain[:-1]), last]
        for stage in reversed(range(1, len(self.chain))):
            if places[stage] == PE and not self.chain[stage].picks:
                neighbour = places[stage + 1] if in_pe(places[stage + 1]) else places[stage - 1]
                places[stage] = max(
                    _LMS, key=lambda lm: (min(most[lm], log2(BLOCK)), lm != neighbour)
                )
        return places

    def picked(self, hop: int) -> list[tuple[int, int]]:
        """For each member position that steers T in a transfer, the stride that it chooses."""
        found = [
            (self.chain[hop].origins[track.positions[0]], self.homes[hop][k].stride)
            for track, k in self.seating.riders.items()
            if track.entry is Gate.PICK and track.first == hop + 1
        ]
        return sorted(each for each in found if each[1])

    def setting_t(self, hop: int) -> list[str]:
        """As `local.setting_t`. Only member 0 matters where nothing rides on or reads the other."""
        picks, wires, riders = self.picked(hop), self.chain[hop].wires, self.seating.riders
        if not picks:
            return []
        both = Gate.PICK, Gate.REDUCTION
        used = [t for t in self.seating.tracks if t in riders or t.exit in both]
        onward = {t.positions[hop + 1 - t.first] for t in used if t.first <= hop + 1 <= t.last}
        ending = {t.positions[-1] for t in used if t.last == hop and t.exit is not Gate.PICK}
        zeros = [k for k in range(MEMBER_BITS) if k not in ending and wires.get(k) not in onward]
        return list(local.setting_t(picks, zeros))

    def turns_around(self, stage: int) -> bool:
        """Whether each statement that writes L1BM has one of the same shape that reads it back."""
        if not 0 < stage < len(self.chain):
            return False
        writer, reader = self.chain[stage - 1 : stage + 1]
        return (
            (writer.unit, reader.unit) == (COLLECT, EMIT)
            and writer.cycles[1] == reader.cycles[0]
            and self.seating.loops(stage - 1) == self.seating.loops(stage)
        )

"""A assignment with scratch space: the memory of each stage, and where each bit lies there."""

from collections import Counter

from vsm.arch import ALU, COLLECT, EMIT, L2BM, MV
from vsm.arch.chip import CYCLES
from vsm.arch.statements import Expression
from vsm.compiler.cost import LATENCY, Cost
from vsm.compiler.machine.arena import grain
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout import local
from vsm.compiler.relayout.assignment import Assignment
from vsm.compiler.relayout.bits import NOWHERE, at_position
from vsm.compiler.relayout.layouts import BLOCK, power_of_two
from vsm.compiler.relayout.routes import Entry
from vsm.compiler.relayout.transfers import FIRST_ADDRESS, MEMBER_BITS, PE, REPACK, log2

# For each memory, how many address bits scratch space can have.
ScratchBits = tuple[tuple[str, int], ...]
_LMS = "m", "n"
_LATE_T = 0.5  # how much of the setting of T shows when earlier transfers are under way
_PER_HALVES = 3  # statements for each step's worth of elements, where they are halves


class MovePlan:
    """`homes[s][b]` is where bit b lies at stage s. The bits in `tiled` have no home in scratch
    space: the whole chain runs for each of their values. `excess` more of them would be needed."""

    def __init__(self, assignment: Assignment, room: ScratchBits) -> None:
        self.assignment, self.task, self.chain = assignment, assignment.task, assignment.chain
        most, bits, stages = dict(room), self.task.bits, range(1, len(self.chain))
        self.places = self._choose_places(most)
        stored = {s: assignment.stored(s) for s in stages}
        windows = {s: max(self.chain[s - 1].windows[1], self.chain[s].windows[0]) for s in stages}
        for place, count in Counter(self.places[1:-1]).items():
            most[place] -= log2(power_of_two(count))
        needs = {s: max(windows[s] + len(stored[s]), log2(grain(self.places[s]))) for s in stages}
        excess = max([0, *(needs[s] - most[self.places[s]] for s in stages)])
        self.tiled: list[int] = []
        if excess:
            idle = [k for k in stored[1] if all(k in each for each in stored.values())]
            self.tiled = [k for k in idle if not assignment.saves[k]][-excess:]
        self.excess = excess - len(self.tiled)
        self.homes = [[bit.source for bit in bits], *([NOWHERE] * len(bits) for _ in stages)]
        self.homes.append([bit.destination for bit in bits])
        self.scratch: list[int] = []  # the long words of each stage between the ends
        for s in stages:
            kept = [k for k in stored[s] if k not in self.tiled]
            self.scratch.append(max(1 << windows[s] + len(kept), grain(self.places[s])))
            for position, k in enumerate(kept, FIRST_ADDRESS + windows[s]):
                self.homes[s][k] = at_position(position)
        for route, k in assignment.carried.items():
            for s, position in enumerate(route.positions, route.first):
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
            (self.chain[hop].origins[route.positions[0]], self.homes[hop][k].stride)
            for route, k in self.assignment.carried.items()
            if route.entry is Entry.PICK and route.first == hop + 1
        ]
        return sorted(each for each in found if each[1])

    def setting_t(self, hop: int) -> list[Expression]:
        """As `local.setting_t`. Only member 0 matters where no bit takes or reads the other."""
        picks, wires, carried = self.picked(hop), self.chain[hop].wires, self.assignment.carried
        if not picks:
            return []
        both = Entry.PICK, Entry.REDUCTION
        used = [t for t in self.assignment.routes if t in carried or t.exit in both]
        onward = {t.positions[hop + 1 - t.first] for t in used if t.first <= hop + 1 <= t.last}
        ending = {t.positions[-1] for t in used if t.last == hop and t.exit is not Entry.PICK}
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
            and self.assignment.loops(stage - 1) == self.assignment.loops(stage)
        )

    def _statements(self, hop: int) -> float:
        transfer, loops = self.chain[hop], self.assignment.loops(hop)
        before, after = self.homes[hop : hop + 2]
        strides = {(before[k].stride, after[k].stride) for k in loops if k not in self.tiled}
        count: float = 1 << len(loops)
        if transfer.unit == MV:  # neighbours merge into one
            first, last = (1 << window for window in transfer.windows)
            while (first, last) in strides:
                count, first, last = count / 2, 2 * first, 2 * last
        elif transfer is REPACK:
            count = max(1, count / CYCLES) * (_PER_HALVES if self.task.width < local.WORD else 1)
        elif transfer.unit == ALU:
            count = max(1, count / CYCLES / (2 if (1, 1) in strides else 1))
        return count

    def _latency(self, hop: int) -> int:
        if hop + 1 == len(self.chain):
            return 0
        writer, reader = self.chain[hop : hop + 2]
        if self.turns_around(hop + 1):
            return 1
        overtakes = writer.places[1] == "b" and writer.alignments[1] < reader.alignments[0]
        return LATENCY[writer.unit] + overtakes

    def cost(self) -> Cost:
        """The ALU takes the ports of LM from its neighbours, so its steps hide behind nothing."""
        pe = l2bm = moves = traffic = serial = 0.0
        for hop, transfer in enumerate(self.chain):
            count = self._statements(hop)
            if transfer.unit == MV:
                moves += count
                traffic += (BLOCK << len(self.assignment.loops(hop))) / transfer.rate
            elif transfer.unit == ALU:
                serial += count
            elif transfer.unit == L2BM:
                l2bm += count
            elif not self.turns_around(hop):
                pe += count
            serial += self._latency(hop)
            if transfer.picks and (setting := self.setting_t(hop)):
                serial += (len(setting) + 1 << len(self.tiled)) * (_LATE_T if hop else 1)
        return Cost(pe, l2bm, moves, traffic, serial)

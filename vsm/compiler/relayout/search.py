"""Finds the chain of transfers that makes a move in the fewest words.

A way through the memories is a list of hops, each with its choices. Their product is too large to
try, so the search keeps a few best chains and varies two neighbouring hops at a time.
"""

from collections.abc import Iterator
from functools import cache, partial
from heapq import nsmallest
from itertools import chain, combinations, compress, pairwise, product
from math import inf
from operator import getitem
from typing import NamedTuple

from vsm.arch import ALU, MV
from vsm.arch.chip import CYCLES
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.options import Objective
from vsm.compiler.relayout.assignment import Assignment
from vsm.compiler.relayout.bits import NOWHERE, MovedBit, MoveTask
from vsm.compiler.relayout.feasibility import can_finish, can_start, clashes
from vsm.compiler.relayout.plans import MovePlan, ScratchBits
from vsm.compiler.relayout.routes import Chain
from vsm.compiler.relayout.transfers import (
    COPY,
    PE,
    POSITIONS,
    REPACK,
    TRANSPOSE,
    between,
    lane_positions,
    log2,
    member_positions,
    picking,
)
from vsm.tensors.layout import LANE, SPLITS

Choices = list[Chain]

_INWARD = (PE, "b", "c")  # the memories that steps reach, from the PEs outward
_FAR = ("p", "d")
_TO_L2BM = {"b": ["b", "c"]}
_LEVELS = tuple(SPLITS)
_PICK, _PICK_NEAR = picking(COPY, _LEVELS), picking(COPY, ("MAB", "PE"))
# What the PEs can do among themselves: before the first transfer, between two, and after the last.
_BEFORE: Choices = [(), (COPY,), (TRANSPOSE,), (REPACK,)]
_BETWEEN: Choices = [(), (TRANSPOSE,), (REPACK,), (REPACK, TRANSPOSE), (TRANSPOSE, REPACK)]
_AFTER: Choices = [
    *((_PICK,), (COPY,), (_PICK_NEAR,), (_PICK, TRANSPOSE), *_BETWEEN),
    *((REPACK, _PICK), (_PICK, REPACK), (REPACK, TRANSPOSE, REPACK), (COPY, _PICK)),
]
_BEAM = 3
_MOST_PLANS = 150  # on one way, after which no new round starts
_NEARLY = 1.3  # times the best words: such a chain is also tried with the other assignment
_SCREENED = 100  # conflicts, so that any chain with a plan ranks higher
_DETOUR = 20  # words; a longer way is not tried to save fewer


class Score(NamedTuple):
    conflicts: int
    cost: float = inf  # for the objective
    words: float = inf


def _within_pes(task: MoveTask, choices: Choices) -> Choices:
    """Elements are repacked only if their lanes change, and then that is the first choice."""
    ends = [(bit.source.position, bit.destination.position) for bit in task.bits]
    if any(first != last and {first, last} & {*POSITIONS[LANE]} for first, last in ends):
        return sorted(choices, key=lambda each: (each != (REPACK, _PICK), each != (REPACK,)))
    return [each for each in choices if REPACK not in each]


@cache
def _hop(source: str, destination: str, function: str) -> Choices:
    """The first choice is the one that leaves most open."""
    direct = sorted(between(source, destination, function), key=lambda each: len(each.wires))
    found: Choices = [(each,) for each in direct]
    if {source, destination} <= {"c", *_FAR}:
        for middle in sorted({"c", *_FAR} - {source, destination}):
            found += product(between(source, middle, function), between(middle, destination))
        found.sort(key=lambda each: (-len(each[-1].broadcasts), len(each[0].wires)))
    return found


def _first_hop(task: MoveTask) -> Choices:
    """From the source's PEs. Setting T takes a few words for each level, so all sets are tried."""
    levels = [level for level in _LEVELS if POSITIONS[level].start in task.copies]
    sets = [each for n in range(len(levels), -1, -1) for each in combinations(levels, n)]
    sets = sets if task.places[0] == PE else sets[::-1]  # T indexes no other memory
    collects = _hop(PE, "b", task.function)
    return [(picking(each, chosen),) for chosen in sets for (each,) in collects]


def _outward(place: str) -> list[str]:
    """The memories from the PEs out to this one."""
    if place in _FAR:
        return [*_INWARD, place]
    return list(_INWARD[: _INWARD.index(place) + 1])


def _ways(source: str, destination: str) -> Iterator[list[str]]:
    """Lists of memories, the shorter ones first. From L2BM to L2BM is by way of PDM or DRAM."""
    down, up = _outward(source)[::-1], _outward(destination)
    if source in _FAR and destination in _FAR:
        yield [source, destination]
    elif PE not in (source, destination):
        rising, falling = _TO_L2BM.get(source, [source]), _TO_L2BM.get(destination, [destination])
        if (source in _FAR) == (destination in _FAR):
            yield rising + falling[-2::-1]
        yield rising + falling[::-1]
    if "b" in down[1:] and "b" in up[:-1]:
        yield down[:-1] + up[2:]
    rounds = [[], ["b", PE], ["b", "c", "b", PE], ["b", "c", "c", "b", PE]]
    yield from (down + each + up[1:] for each in rounds)
    yield down + rounds[-1] + rounds[1] + up[1:]


def _choices_along(task: MoveTask, way: list[str]) -> list[Choices]:
    if way == [PE]:
        return [_within_pes(task, _AFTER)]
    hops = [_within_pes(task, _BEFORE)] if way[0] == PE else []
    for k, (source, destination) in enumerate(pairwise(way), 2):
        hop = _hop(source, destination, task.function)
        if source == PE:
            hop = _first_hop(task) if k == 2 else [(picking(each, _LEVELS),) for (each,) in hop]
        hops.append(hop)
        if destination == PE:
            hops.append(_within_pes(task, _AFTER if k == len(way) else _BETWEEN))
    return hops


def _reaches(task: MoveTask, way: list[str]) -> bool:
    """Whether a way goes far enough out for every bit that leaves its members."""
    if {*way} & {*_FAR} or ("c", "c") in pairwise(way):
        return True
    kept = member_positions(max(way, key=_INWARD.index))
    if way == [PE]:  # a matrix register joins the PEs of a MAB
        kept = kept[len(POSITIONS["PE"]) :]
    ends = ((bit.source.position, bit.destination.position) for bit in task.bits)
    return all(
        first == last or (first not in kept and (last not in kept or last in task.copies))
        for first, last in ends
    )


def _moving(task: MoveTask) -> list[MovedBit]:
    """The bits that are neither broadcast nor reduced."""
    return [bit for bit in task.bits if NOWHERE not in (bit.source, bit.destination)]


def _least_steps(task: MoveTask, transfers: Chain) -> float:
    """Of the busiest transfer, if all its wires carry bits."""
    moving = len(_moving(task))
    absent = len(POSITIONS[LANE]) - len(lane_positions(task.width))
    widths = (len(each.wires) - absent + log2(CYCLES) * any(each.cycles) for each in transfers)
    steps = (each.unit not in (MV, ALU) for each in transfers)
    return max((2.0 ** (moving - n) for n in compress(widths, steps)), default=0)


class _Search:
    """For one task: the best plan so far, on any way."""

    def __init__(self, task: MoveTask, room: ScratchBits, objective: Objective) -> None:
        self.task, self.room, self.objective = task, room, objective
        self.best: MovePlan | None = None
        self.score = Score(0)
        self._starts = cache(partial(can_start, task))
        self._finishes = cache(partial(can_finish, task))
        self._plans = 0

    def _score(self, transfers: Chain) -> Score:
        misfits = (not self._starts(transfers[0])) + (not self._finishes(transfers[-1]))
        if reasons := misfits + clashes(self.task, transfers):
            return Score(_SCREENED + reasons)
        self._plans += 1
        assignment = Assignment(self.task, transfers)
        score = self._offer(assignment)
        if assignment.has_choice and score.words < _NEARLY * self.score.words:
            score = min(score, self._offer(Assignment(self.task, transfers, eager=True)))
        return score

    def _offer(self, assignment: Assignment) -> Score:
        if assignment.conflicts:
            return Score(assignment.conflicts)
        plan = MovePlan(assignment, self.room)
        cost = plan.cost()
        score = Score(plan.excess, cost.score(self.objective), cost.words)
        if score < self.score:
            self.best, self.score = plan, score
        return score

    def _useful(self, hops: list[Choices]) -> list[Choices]:
        """Without the choices that cannot be at an end."""
        hops = [*hops]
        hops[0] = [each for each in hops[0] if not each or self._starts(each[0])]
        hops[-1] = [each for each in hops[-1] if not each or self._finishes(each[-1])]
        return hops

    def descend(self, way: list[str]) -> None:
        hops = self._useful(_choices_along(self.task, way))
        bounds = [[_least_steps(self.task, each) for each in hop] for hop in hops]
        scores: dict[tuple[int, ...], Score] = {}
        waiting, done = [(0,) * len(hops)] if all(hops) else [], set[tuple[int, ...]]()
        self._plans = 0
        while waiting and not (self.best and self._plans > _MOST_PLANS):
            centre = waiting[0]
            done.add(centre)
            for k in range(max(len(hops) - 1, 1)):
                for pair in product(*(range(len(hop)) for hop in hops[k : k + 2])):
                    choice = (*centre[:k], *pair, *centre[k + 2 :])
                    if (
                        choice not in scores
                        and max(map(getitem, bounds[k:], pair)) <= self.score.words
                    ):
                        transfers = tuple(chain(*map(getitem, hops, choice)))
                        scores[choice] = self._score(transfers or (COPY,))
                if len(done) == 1:  # the first round moves on at once, which saves several
                    centre = min(scores, key=scores.__getitem__, default=centre)
            leaders = nsmallest(_BEAM, scores, key=scores.__getitem__)
            waiting = [each for each in leaders if each not in done]
        for best in nsmallest(1, scores, key=scores.__getitem__):  # it may have a hop too many
            chosen = [*map(getitem, hops, best)]
            for k in (k for k, hop in enumerate(hops) if () in hop and chosen[k]):
                self._score(tuple(chain(*chosen[:k], *chosen[k + 1 :])) or (COPY,))

    def exhaust(self, way: list[str]) -> None:
        """Tries every chain, for where the descent has found none."""
        for choice in product(*self._useful(_choices_along(self.task, way))):
            self._score(tuple(chain(*choice)) or (COPY,))


def best_plan(
    task: MoveTask, room: ScratchBits, objective: Objective, direct: bool
) -> MovePlan | None:
    """A `direct` way passes the PEs only at its ends, and from there stays within an L2B."""
    source, destination = (PE if in_pe(place) else place for place in task.places)
    search = _Search(task, room, objective)
    for way in _ways(source, destination):
        if search.score.words < _DETOUR + _least_steps_on(task, way):
            break
        detours = PE in way[1:-1] or ("c", "c") in pairwise(way)
        if len(way) + (source == PE) > 1 and _reaches(task, way) and not (direct and detours):
            search.descend(way)
            if search.best is None and direct and source != destination:
                search.exhaust(way)
    return search.best


def _least_steps_on(task: MoveTask, way: list[str]) -> float:
    """A rough bound: what each L2B needs of the source, at the full rate of L2BM."""
    if "c" not in way or "b" not in way:
        return 0
    spread = POSITIONS["L2B"]
    homes = [bit.destination if in_pe(task.places[1]) else bit.source for bit in _moving(task)]
    count = sum(home.position not in spread for home in homes)
    rate = max(each.windows[0] for each in between("c", "b"))
    return 2.0 ** (count - len(lane_positions(task.width)) - rate)

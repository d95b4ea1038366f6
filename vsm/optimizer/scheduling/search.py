"""A seeded local search over the list scheduler's priorities and port choices.

Each candidate version of a block is first scheduled in its own order and by critical path. The
rest of the effort goes to the candidates that did best, as small changes to their best priorities.
Effort counts nodes placed, so the result never depends on time.
"""

import random
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from vsm.ir.stream import each_lowered
from vsm.optimizer.allocation.linear_scan import Allocation
from vsm.optimizer.analysis.regions import GRFS, LMS
from vsm.optimizer.form import Block
from vsm.optimizer.scheduling.chains import Chain, chains, heights, in_order
from vsm.optimizer.scheduling.dependences import critical_path, graph
from vsm.optimizer.scheduling.list_scheduler import ListScheduler
from vsm.optimizer.scheduling.padding import padded
from vsm.optimizer.scheduling.port_assignment import PortOptions
from vsm.optimizer.scheduling.pressure import pressures
from vsm.text.clock import Tick

_NODES = 30_000  # placed for each unit of effort
_MOST_TRIES = 300  # likewise; a small program needs no more
# Tries without any gain that end a level of effort; three times as many after a gain. On the MNIST
# programs, a first gain came within 33 tries and a further one within 99.
_PATIENCE = 40
_EQUALS = 4  # schedules of one length that are compared, where more than their length counts
_FINALISTS = 3  # candidates, likewise


class _Try(NamedTuple):
    urgency: dict[Chain, float]
    port_options: PortOptions
    scheduler: ListScheduler
    words: int


class Candidate:
    """One version of the program, and the best schedule for it so far."""

    def __init__(
        self, block: Block, plan: Allocation, loose: bool, timed: bool, ties: bool
    ) -> None:
        """`loose` and `timed` are as for `graph`. `ties`: more than a schedule's length counts."""
        self.block, self.plan, self.timed, self.ties = block, plan, timed, ties
        self.nodes = graph(each_lowered(block.statements), loose, timed)
        self.chains = chains(self.nodes)
        self.moves = sum(node.is_move for node in self.nodes)
        self.best: _Try | None = None
        self.emitted: set[ListScheduler] = set()
        self.equals = deque[ListScheduler](maxlen=_EQUALS if ties else 1)

    @cached_property
    def bound(self) -> int:
        """No schedule has fewer words."""
        return self.moves + max([critical_path(self.nodes), *pressures(self.nodes).values()])

    @cached_property
    def heights(self) -> dict[Chain, int]:
        return heights(self.nodes, self.chains)

    @property
    def words(self) -> float:
        return self.best.words if self.best else float("inf")

    @property
    def wants_more(self) -> bool:
        """Whether another schedule of the same length could still be of use."""
        return len(self.equals) < (self.equals.maxlen or 0)

    def attempt(self, urgency: dict[Chain, float], port_options: PortOptions) -> None:
        scheduler = ListScheduler(self.nodes, self.plan, port_options)
        # Branch and bound: a chain that starts too late to match the best schedule ends the try.
        length = self.best.scheduler.length if self.best else 0
        deadlines = {x: length - height for x, height in self.heights.items()} if self.best else {}
        if scheduler.fill(in_order(self.chains, urgency.__getitem__), deadlines):
            words = self.moves + scheduler.length
            if words < self.words:
                self.equals.clear()
            if words <= self.words:
                self.best = _Try(urgency, port_options, scheduler, words)
                self.equals.append(scheduler)

    def blend(self, weight: float) -> dict[Chain, float]:
        """From the program's own order at 0 to the critical path first at 1."""
        if not weight:
            return {each: -each.number for each in self.chains}
        return {
            each: weight * self.heights[each] - (1 - weight) * each.number for each in self.chains
        }

    def vary(self, chance: random.Random) -> None:
        best, kind = self.best, chance.random()
        if best is None or kind < 0.3:
            urgency, port_options = self.blend(chance.random() ** 0.5), _port_options(chance)
        else:
            urgency, port_options = (
                best.urgency,
                best.port_options if kind < 0.8 else _port_options(chance),
            )
            if kind < 0.5:
                times = best.scheduler.times
                urgency = {each: -times[each.number] for each in self.chains}
        noise, share = chance.choice((0.5, 1, 3, 10, 30)), chance.choice((0.05, 0.2, 1))
        changed = {
            chain: value + noise * (chance.random() - 0.5) * (chance.random() < share)
            for chain, value in urgency.items()
        }
        self.attempt(changed, port_options)

    def results(self) -> Iterator[Block]:
        """The best schedules that have not been handed out yet."""
        for scheduler in self.equals:
            if scheduler not in self.emitted:
                block = scheduler.emit(self.block)
                # A timed schedule idles while an MV runs. A wait does that at no cost in words.
                yield (padded(block) or block) if self.timed and self.moves else block
        self.emitted = set(self.equals)


def _port_options(chance: random.Random) -> PortOptions:
    near, far = chance.sample((*GRFS, "t"), len(GRFS) + 1), chance.sample(LMS, len(LMS))
    return PortOptions((*near, *far), chance.random() < 0.5)


class Search:
    """It goes on from where it stands, so more effort only adds to what less effort finds."""

    def __init__(self, seed: int, tick: Tick | None = None) -> None:
        self.chance, self.tick = random.Random(seed), tick
        self.candidates: list[Candidate] = []

    def add(self, candidate: Candidate, thorough: bool) -> None:
        """Tries the block's own order and, if `thorough`, the critical path first."""
        self.candidates.append(candidate)
        for weight in (0, 1) if thorough else (0,):
            if not weight or candidate.words > candidate.bound:
                candidate.attempt(candidate.blend(weight), PortOptions())

    def improve(self, effort: float) -> None:
        found = self.candidates
        size = max((len(each.nodes) for each in found), default=0)
        tries = int(effort * min(_NODES // max(size, 1), _MOST_TRIES)) if found else 0
        best, deadline = min((each.words for each in found), default=0), _PATIENCE
        for done in range(tries):
            if self.tick:
                self.tick(done, tries)
            found.sort(key=lambda each: each.words)
            if found[0].words < best:
                best, deadline = found[0].words, done + 3 * _PATIENCE
            hopeful = [each for each in found if each.bound < best + each.wants_more]
            if not hopeful or (done >= deadline and found[0].best):
                break
            # The field narrows as the effort runs out.
            field = hopeful[: 1 + len(hopeful) * (tries - done) ** 2 // tries**2]
            self.chance.choice(field).vary(self.chance)

    def results(self) -> Iterator[Block]:
        """The best schedules that are new. There is none if no try has worked."""
        found = sorted(self.candidates, key=lambda each: each.words)
        for candidate in found[:_FINALISTS]:
            if candidate is found[0] or candidate.ties:
                yield from candidate.results()

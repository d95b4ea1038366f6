"""A seeded search for the order in which a timeline is filled, and for its habits.

Each draft gets the obvious orders. The rest of the effort goes to the drafts that did best, as
small changes to their best order. Effort counts nodes placed, so the result never depends on time.
"""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vsm.ir.stream import each_lowered
from vsm.optimizer.allocation.linear_scan import Allocation
from vsm.optimizer.analysis.regions import GRFS, LMS
from vsm.optimizer.goal import Goal, without_stalls
from vsm.optimizer.scheduling.chains import Chain, chains, in_order
from vsm.optimizer.scheduling.dependences import critical_path, graph
from vsm.optimizer.scheduling.list_scheduler import ListScheduler
from vsm.optimizer.scheduling.port_assignment import PortOptions
from vsm.optimizer.scheduling.pressure import pressures
from vsm.optimizer.source import printing
from vsm.text.clock import Tick
from vsm.text.listing import Listing

_NODES = 30_000  # placed for each unit of effort
_MOST_TRIES = 300  # likewise; a small program needs no more
_EQUALS = 4  # timelines of one length that are compared, where more than their length counts
_FINALISTS = 3  # drafts, likewise


class _Try(NamedTuple):
    urgency: dict[Chain, float]
    port_options: PortOptions
    scheduler: ListScheduler
    words: int


class Candidate:
    """One version of the program, and the best timeline for it so far."""

    def __init__(self, listing: Listing, plan: Allocation, goal: Goal, loose: bool) -> None:
        self.listing, self.plan, self.goal = listing, plan, goal
        self.nodes = graph(each_lowered(listing.statements), loose, goal.hardware)
        self.chains = chains(self.nodes)
        self.moves = sum(node.is_move for node in self.nodes)
        self.bound = self.moves + max([critical_path(self.nodes), *pressures(self.nodes).values()])
        self.best: _Try | None = None
        self.equals = deque[ListScheduler](maxlen=_EQUALS if goal.terse or goal.hardware else 1)

    @property
    def words(self) -> float:
        return self.best.words if self.best else float("inf")

    @property
    def wants_more(self) -> bool:
        """Whether another timeline of the same length could still be of use."""
        return len(self.equals) < (self.equals.maxlen or 0)

    def attempt(self, urgency: dict[Chain, float], port_options: PortOptions) -> None:
        scheduler = ListScheduler(self.nodes, self.plan, port_options)
        if scheduler.fill(in_order(self.chains, urgency.__getitem__)):
            words = self.moves + scheduler.length
            if words < self.words:
                self.equals.clear()
            if words <= self.words:
                self.best = _Try(urgency, port_options, scheduler, words)
                self.equals.append(scheduler)

    def blend(self, weight: float) -> dict[Chain, float]:
        """From the program's own order at 0 to the critical path first at 1."""
        return {each: weight * each.height - (1 - weight) * each.number for each in self.chains}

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

    def texts(self) -> Iterator[str]:
        for scheduler in self.equals:
            text = printing.from_schedule(self.listing, scheduler)
            yield without_stalls(text) if self.goal.hardware else text


def _port_options(chance: random.Random) -> PortOptions:
    near, far = chance.sample((*GRFS, "t"), len(GRFS) + 1), chance.sample(LMS, len(LMS))
    return PortOptions((*near, *far), chance.random() < 0.5)


def search(
    candidates: Iterable[Candidate], effort: float, seed: int, tick: Tick | None
) -> list[str]:
    """The texts of the best timelines. There is none if no try has worked."""
    chance, found = random.Random(seed), list[Candidate]()
    for candidate in candidates:
        found.append(candidate)
        for weight in (0, 1) if effort else (0,):
            if candidate.words > candidate.bound:
                candidate.attempt(candidate.blend(weight), PortOptions())
    size = max((len(each.nodes) for each in found), default=0)
    tries = int(effort * min(_NODES // max(size, 1), _MOST_TRIES))
    for done in range(tries):
        if tick:
            tick(done, tries)
        found.sort(key=lambda each: each.words)
        hopeful = [each for each in found if each.bound < found[0].words + each.wants_more]
        if not hopeful:
            break
        # The field narrows as the effort runs out.
        chance.choice(hopeful[: 1 + len(hopeful) * (tries - done) ** 2 // tries**2]).vary(chance)
    found.sort(key=lambda each: each.words)
    finalists = [x for x in found[:_FINALISTS] if x is found[0] or x.goal.terse or x.goal.hardware]
    return [text for each in finalists for text in each.texts()]

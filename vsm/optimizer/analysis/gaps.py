"""The distances that hazards ask of statements in their given order, and the nops for them.

Padding is put in greedily, each nop as late as it can stand, where it serves the most later
readers. That gives the fewest.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from vsm.arch import REACH
from vsm.arch.statements import is_padding
from vsm.ir.lower import Lowered
from vsm.ir.spaces import TURNAROUND
from vsm.optimizer.analysis.forwarding import read_by, written_by
from vsm.rules.hazards import Footprint, distance, footprint, hazards

DAR_RUN = "DAR"  # not a rule of the assembler: two adjacent `l2bmdars` mean something else


class Gap(NamedTuple):
    """Statement `reader` must come at least `steps` steps after statement `writer`."""

    writer: int
    reader: int
    steps: int
    code: str


def unmatched_waits(program: Sequence[Lowered]) -> Iterator[tuple[int, int]]:
    """The index and tag of each wait that only a host can end."""
    pending = set()
    for index, lowered in enumerate(program):
        if lowered.wait and lowered.wait not in pending:
            yield index, lowered.wait
        pending.discard(lowered.wait)
        pending.add(lowered.signal)


def _sends_addresses(lowered: Lowered) -> bool:
    return bool(lowered.steps) and lowered.after.dar.sending


def continues_dar_run(lowered: Lowered) -> bool:
    """Whether it has `l2bmdars`, like the step before."""
    return lowered.before.dar.sending and _sends_addresses(lowered)


def separations(program: Sequence[Lowered]) -> Iterator[Gap]:
    """The steps that must not become adjacent, though they have no hazard."""
    sender = destroyer = None
    for index, lowered in enumerate(program):
        if _sends_addresses(lowered):
            if sender is not None and not continues_dar_run(lowered):
                yield Gap(sender, index, 2, DAR_RUN)
            sender = index
        if destroyer is not None and TURNAROUND in read_by(lowered.ops):
            yield Gap(destroyer, index, 2, "F3")
            destroyer = None
        for op in lowered.ops:
            if TURNAROUND in written_by([op]):
                destroyer = index if op.hidden else None


def gaps(program: Sequence[Lowered], strict: bool) -> list[Gap]:
    """All that would be too short without padding, in the order of their readers."""
    found = list(separations(program))
    recent: deque[tuple[int, Footprint]] = deque(maxlen=REACH)
    longest: dict[int, int] = {}  # from each writer; it serves the later readers too
    for index, lowered in enumerate(program):
        reader = footprint(lowered)
        for given, (earlier, writer) in enumerate(recent, 1):
            if distance(writer, reader, strict) > max(given, longest.get(earlier, 0)):
                worst = max((h.steps, h.rule.code) for h in hazards(writer, reader, strict))
                found.append(Gap(earlier, index, *worst))
                longest[earlier] = worst[0]
        if _works(lowered):
            recent.appendleft((index, reader))
    return sorted(found, key=lambda gap: gap.reader)


def _works(lowered: Lowered) -> bool:
    return bool(lowered.steps) and not is_padding(lowered.statement)


def least_padding(program: Sequence[Lowered]) -> dict[int, int] | None:
    """The fewest nops to put before each statement, once all padding is gone.

    None if only a nop inside a run of `l2bmdars` would do, which would change its meaning.
    """
    busy = list(accumulate(map(_works, program), initial=0))
    places = list(range(len(program)))  # the latest one at which a nop can precede each statement
    previous = 0
    for index, lowered in enumerate(program):
        if continues_dar_run(lowered):
            places[previous + 1 : index + 1] = [places[previous]] * (index - previous)
        previous = index if lowered.steps else previous
    padding: dict[int, int] = {}
    for writer, reader, steps, _ in gaps(program, strict=True):
        given = busy[reader] - busy[writer]
        if given < steps:
            given += sum(padding.get(index, 0) for index in range(writer + 1, reader + 1))
        if given < steps:
            if places[reader] <= writer:
                return None
            padding[places[reader]] = padding.get(places[reader], 0) + steps - given
    return padding


class Padding(NamedTuple):
    """One `nop` or `nop/N` statement."""

    statement: int
    steps: int
    needed: int
    reason: Gap | None


def judge_padding(program: Sequence[Lowered]) -> list[Padding]:
    """For each nop, how much of it is needed. All the spare ones can go together."""
    starts = list(accumulate((each.steps for each in program), initial=0))
    nops = [index for index, each in enumerate(program) if is_padding(each.statement)]
    slack: dict[Gap, int] = {}
    spanning: dict[int, list[Gap]] = {index: [] for index in nops}
    for gap in gaps(program, strict=False):
        slack[gap] = starts[gap.reader] - starts[gap.writer] - gap.steps
        first, last = bisect_left(nops, gap.writer), bisect_left(nops, gap.reader)
        if gap.code == "H1" and slack[gap] < 0:  # the vendor overlooks it for the nops before it
            first = max(first - 2, 0)
        for index in nops[first:last]:
            spanning[index].append(gap)
    verdicts = []
    for index in nops:
        steps = starts[index + 1] - starts[index]
        tightest = min(spanning[index], key=slack.__getitem__, default=None)
        spare = steps if tightest is None else min(steps, max(slack[tightest], 0))
        for gap in spanning[index]:
            slack[gap] -= spare
        verdicts.append(Padding(index, steps, steps - spare, tightest if spare < steps else None))
    return verdicts

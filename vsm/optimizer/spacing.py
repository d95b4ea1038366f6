"""The gaps that statements need in their given order, and which nops provide them."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vsm import isa
from vsm.isa import REACH
from vsm.isa.statements import Move, Step, is_padding
from vsm.rules.accesses import Footprint, LiveCycles, footprint
from vsm.rules.hazards import hazards
from vsm.text.listing import Listing

DAR_RUN = "DAR"  # not a rule of the assembler: two adjacent `l2bmdars` mean something else


class Gap(NamedTuple):
    """Statement `reader` must come at least `steps` steps after statement `writer`."""

    writer: int
    reader: int
    steps: int
    code: str


def sends_addresses(step: Step) -> bool:
    return isa.L2BM in step.units and step.units[isa.L2BM].opcode.name == "l2bmdars"


def dar_runs(listing: Listing) -> Iterator[tuple[int, int, bool]]:
    """Each two successive `l2bmdars` statements, and whether their steps are adjacent."""
    previous, adjacent = -1, False
    for index, statement in enumerate(listing.statements):
        if isinstance(statement, Step):
            sends = sends_addresses(statement)
            if sends and previous >= 0:
                yield previous, index, adjacent
            previous, adjacent = index if sends else previous, sends


@lru_cache(maxsize=1 << 16)
def _worst(writer: Footprint, reader: Footprint) -> tuple[int, str]:
    return max(((each.steps, each.rule.code) for each in hazards(writer, reader)), default=(1, ""))


def gaps(listing: Listing, strict: bool) -> list[Gap]:
    """All that would be too short without padding, in the order of their readers."""
    found = [
        Gap(first, second, 2, DAR_RUN)
        for first, second, adjacent in dar_runs(listing)
        if not adjacent
    ]
    live, accesses_of = LiveCycles(), lru_cache(maxsize=None)(footprint)
    recent: list[tuple[int, Footprint]] = []
    destroyed = False
    for index, statement in enumerate(listing.statements):
        if is_padding(statement) or not isinstance(statement, Step | Move):
            continue
        accesses = accesses_of(
            statement, live.passing(statement) if isinstance(statement, Step) else 0, strict
        )
        for distance, (writer, earlier) in enumerate(recent, 1):
            steps, code = _worst(earlier, accesses)
            if steps > distance:
                found.append(Gap(writer, index, steps, code))
        if isinstance(statement, Step):
            if destroyed and statement.reads_turnaround:
                found.append(Gap(recent[0][0], index, 2, "F3"))
            destroyed = statement.only_reads_turnaround
            recent = [(index, accesses), *recent[: REACH - 1]]
    return sorted(found, key=lambda gap: gap.reader)


def least_padding(listing: Listing) -> dict[int, int] | None:
    """The fewest nops to put before each statement, once all padding is gone.

    None if only a nop inside a run of `l2bmdars` would do, which would change its meaning.
    """
    busy = [0]
    for statement in listing.statements:
        busy.append(busy[-1] + (isinstance(statement, Step) and not is_padding(statement)))
    run_starts: dict[int, int] = {}
    for first, second, adjacent in dar_runs(listing):
        for index in range(first + 1, second + 1) if adjacent else ():
            run_starts[index] = run_starts.get(first, first)
    padding: dict[int, int] = {}
    for writer, reader, steps, _ in gaps(listing, strict=True):
        given = busy[reader] - busy[writer]
        if given < steps:
            given += sum(padding.get(index, 0) for index in range(writer + 1, reader + 1))
        if given < steps:
            place = run_starts.get(reader, reader)
            if place <= writer:
                return None
            padding[place] = padding.get(place, 0) + steps - given
    return padding


class Padding(NamedTuple):
    """One `nop` or `nop/N` statement."""

    statement: int
    steps: int
    needed: int
    reason: Gap | None


def judge_padding(listing: Listing) -> list[Padding]:
    """For each nop, how much of it is needed. All the spare ones can go together."""
    starts = [0]
    for statement in listing.statements:
        starts.append(starts[-1] + (statement.repeat if isinstance(statement, Step) else 0))
    nops = [index for index, each in enumerate(listing.statements) if is_padding(each)]
    slack: dict[Gap, int] = {}
    spanning: dict[int, list[Gap]] = {index: [] for index in nops}
    for gap in gaps(listing, strict=False):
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

"""In the hardware mode: the MVs that a line on the value's way has not waited for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vsm.debug.causes import naming
from vsm.debug.causes.explanation import Clue
from vsm.debug.causes.places import Halves
from vsm.debug.causes.slicing import Slice
from vsm.debug.causes.walk import Touch
from vsm.engine.access import reach
from vsm.engine.hardware import NEVER, Transfer
from vsm.ir.effects import extent
from vsm.ir.lower import lower
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import SPACES
from vsm.ir.stream import BULK

_MOST_RACES = 3  # spelt out


class Race(NamedTuple):
    position: int  # of the statement that comes too early
    transfer: Transfer
    clause: str  # what the statement does, with {place} and {mv}
    halves: Halves


_READS = "reads {place} before the MV on {mv} has finished"
_LOOKS = "the value is read from {place} before the MV on {mv} has finished"
_OVERWRITES = "overwrites {place} before the MV on {mv} has read it"
_WRITES = "writes {place} before the MV on {mv} has finished, which then overwrites it"


def _halves(found: Slice, touch: Touch, position: int) -> Halves:
    return Halves.of(touch.where(found.walk.steer(position)), touch.chosen)


def _written(found: Slice, halves: Halves, write: Access, position: int) -> Halves | None:
    """Those of the half words that the write of a statement reaches, if there are any."""
    if write.space != halves.space:
        return None
    _, size, words = SPACES[write.space]
    first, length = extent(write)
    if not ((halves.words // words - first) % size < length).any():  # far quicker than its reach
        return None
    _, units, places = reach(found.walk.steer(position), write)
    stride = np.int64(size * words)  # numpy's own integers have 32 bits in a browser
    hit = np.isin(halves.units * stride + halves.words, units * stride + places)
    return halves.some(hit) if hit.any() else None


def _early_reads(found: Slice) -> Iterator[Race]:
    reads = [(k.position, touch, _READS) for k in reversed(found.links) for touch in k.reads]
    reads.append((found.position, found.touch, _LOOKS))
    transfers, flying = found.job.schedule.transfers[::-1], list[Transfer]()
    for position, touch, clause in reads:
        if SPACES.get(touch.access.space, SPACES["r"]).level not in "nc":
            continue
        while transfers and transfers[-1].issued < position:
            flying.append(transfers.pop())
        # A link reads as its statement runs, and the value itself is read before one.
        flying = [each for each in flying if each.done >= position + (clause is _READS)]
        halves = _halves(found, touch, position)
        for transfer in flying:
            (op,) = lower(transfer.flight.move).ops
            if stale := _written(found, halves, op.outputs[0], transfer.issued):
                yield Race(position, transfer, clause, stale)


def _ops(found: Slice, position: int) -> Sequence[Op]:
    """Those of a data line too."""
    lowered = found.walk.lowered[position]
    return (lower(found.job.statements[position]) if lowered is BULK else lowered).ops


def _early_writes(found: Slice) -> Iterator[Race]:
    for link in found.links:
        if link.is_edit or not (transfer := found.job.schedule.effects.get(link.position)):
            continue
        touches = [(t, _OVERWRITES) for t in link.reads] + [(t, _WRITES) for t in link.wrote]
        sides = [(_halves(found, touch, link.position), clause) for touch, clause in touches]
        for position in range(transfer.issued + 1, transfer.done):
            for write in (w for op in _ops(found, position) for w in op.outputs):
                for halves, clause in sides:
                    if lost := _written(found, halves, write, position):
                        yield Race(position, transfer, clause, lost)


def unfinished_moves(found: Slice) -> list[Clue]:
    """The first race of each MV. The earliest comes first, as later ones may follow from it."""
    job = found.job
    if not job.schedule.transfers:
        return []
    races: dict[int, Race] = {}
    for race in sorted([*_early_reads(found), *_early_writes(found)], key=lambda k: k.position):
        races.setdefault(race.transfer.issued, race)
    clues = []
    for position, transfer, clause, halves in list(races.values())[:_MOST_RACES]:
        said = clause.format(place=halves.text(found.shape), mv=job.where(transfer.issued))
        if clause is _LOOKS:
            clues.append(naming.clue(job, said, transfer.issued))
        else:
            said = f"{job.where(position)} {said}"
            clues.append(naming.clue(job, said, position, transfer.issued))
        cover, waits = "no wait covers it", []
        if transfer.done != NEVER:
            waits = [job.schedule.index(job.schedule.position(transfer.done))]
            cover = f"it takes effect before {job.where(waits[0])}"
        said = f"  {naming.statement(job, transfer.issued, None)}: {cover}"
        clues.append(naming.clue(job, said, *waits))
    if more := list(races)[_MOST_RACES:]:
        said = f"the value also meets unfinished MVs on {naming.lines(job, more)}"
        clues.append(naming.clue(job, said, *more))
    return clues

"""The sentences after the table, which point at lines that may be at fault."""

from collections.abc import Iterator

from vsm.debug.causes import naming
from vsm.debug.causes.explanation import Explanation
from vsm.debug.causes.places import Halves
from vsm.debug.causes.walk import Touch
from vsm.ir.effects import extent
from vsm.ir.spaces import SPACES

MOST_CLUES = 3  # of one kind, spelt out


def _nearest_write(found: Explanation, index: int, touch: Touch) -> Iterator[str]:
    """What is read unwritten was often written at a slightly wrong address."""
    stop = found.links[index].position if index >= 0 else found.position
    halves = Halves.of(touch.where(found.walk.steer(stop)), touch.chosen)
    address = int(halves.words.min()) // SPACES[halves.space].words
    way = set(found.walk.twin_way)
    idle, writes = {position for position, _ in found.walk.idle}, []
    for position, lowered in enumerate(found.walk.lowered[:stop]):
        for op in lowered.ops:
            for write in (w for w in op.outputs if w.space == halves.space and w.operand):
                if found.job.name(position, write.operand):  # no address can have meant it
                    continue
                first, length = extent(write)
                distance = max(0, first - address, address - first - length + 1)
                # It carries the expected value elsewhere, or nothing reads its result.
                signs = (position in way) * 2 + (position in idle)
                writes.append((-signs, distance, -position, op))
    if writes:
        *_, latest, op = min(writes, key=lambda each: each[:3])
        text = f"{found.job.where(-latest)}: {naming.statement(found.job, -latest, op)}"
        yield f"  the write that may have been meant is {text}"


def unwritten_reads(found: Explanation) -> Iterator[str]:
    for index, touch in found.unwritten[:MOST_CLUES]:
        if index < 0:
            yield f"nothing has written {found.place(touch, found.position)}"
        else:
            position, op, *_ = found.links[index]
            place = found.place(touch, position, op)
            yield f"{found.job.where(position)} reads {place}, which nothing has written"
        if touch is found.unwritten[0][1]:
            yield from _nearest_write(found, index, touch)
    if more := [found.links[k].position for k, _ in found.unwritten[MOST_CLUES:] if k >= 0]:
        yield f"so {'does' if len(set(more)) == 1 else 'do'} {naming.lines(found.job, more)}"


def detour(found: Explanation) -> str:
    """The lines that the twin passes, and the chosen value does not."""
    own = {link.position for link in found.links}
    others = [position for position in found.walk.twin_way if position not in own]
    return f", by way of {naming.lines(found.job, others)}" if others else ""


def idle_lines(found: Explanation) -> Iterator[str]:
    linked = {link.key for link in found.links}  # by what their masks spare
    idle = [(k, op) for k, op in reversed(found.walk.idle) if (k, op.unit) not in linked]
    if len(idle) > MOST_CLUES:
        yield f"no output depends on {naming.lines(found.job, [position for position, _ in idle])}"
        return
    for position, op in idle:
        text = naming.statement(found.job, position, op)
        yield f"no output depends on {found.job.where(position)}: {text}"

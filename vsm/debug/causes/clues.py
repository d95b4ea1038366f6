"""The sentences after the table, which point at lines that may be at fault."""

from collections.abc import Iterator

from vsm.debug.causes import naming
from vsm.debug.causes.explanation import Clue
from vsm.debug.causes.places import Halves
from vsm.debug.causes.slicing import Slice
from vsm.debug.causes.walk import Touch
from vsm.ir.effects import extent
from vsm.ir.spaces import SPACES

MOST_CLUES = 3  # of one kind, spelt out


def _nearest_write(found: Slice, index: int, touch: Touch) -> Iterator[Clue]:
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
                writes.append((-signs, distance, -position, op, write))
    if writes:
        _, distance, latest, op, write = min(writes, key=lambda each: each[:3])
        where, text = found.job.where(-latest), naming.statement(found.job, -latest, op)
        said = f"the write that may have been meant is {where}: {text}"
        if any(link.position == -latest and link.spared for link in found.links):
            said = f"the mask of {where} keeps it from writing there"
        elif distance == 1 and write.width == 1 and write.space in "rsmn":
            said += f", whose `${write.space}` is one word; `$l{write.space}` is a long word"
        yield naming.clue(found.job, f"  {said}", -latest)


def unwritten_reads(found: Slice) -> Iterator[Clue]:
    for index, touch in found.unwritten[:MOST_CLUES]:
        if index < 0:
            yield Clue(f"nothing has written {found.place(touch, found.position)}")
        else:
            position, op, *_ = found.links[index]
            place = found.place(touch, position, op)
            text = f"{found.job.where(position)} reads {place}, which nothing has written"
            yield naming.clue(found.job, text, position)
        if touch is found.unwritten[0][1]:
            yield from _nearest_write(found, index, touch)
    if more := [found.links[k].position for k, _ in found.unwritten[MOST_CLUES:] if k >= 0]:
        text = f"so {'does' if len(set(more)) == 1 else 'do'} {naming.lines(found.job, more)}"
        yield naming.clue(found.job, text, *more)


def detour(found: Slice) -> list[int]:
    """The statements that the twin passes, and the chosen value does not."""
    own = {link.position for link in found.links}
    return [position for position in found.walk.twin_way if position not in own]


def idle_lines(found: Slice) -> Iterator[Clue]:
    linked = {link.key for link in found.links}  # by what their masks spare
    idle = [(k, op) for k, op in reversed(found.walk.idle) if (k, op.unit) not in linked]
    if len(idle) > MOST_CLUES:
        positions = [position for position, _ in idle]
        text = f"no output depends on {naming.lines(found.job, positions)}"
        yield naming.clue(found.job, text, *positions)
        return
    for position, op in idle:
        text = f"{found.job.where(position)}: {naming.statement(found.job, position, op)}"
        yield naming.clue(found.job, f"no output depends on {text}", position)

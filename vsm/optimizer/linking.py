"""Finished blocks moved to other addresses, and joined into one.

The chip has no branches, so a loop is its body again and again, at other addresses. The body is
optimised once. Only the seams are new: a block may need nops after the one before it, or it may
start while that one still drains, which pipelines the loop.

A block reads no forwarding or turnaround register that it has not filled itself.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from operator import itemgetter

from vsm import arch
from vsm.arch import REACH
from vsm.arch.caches import statement_cache
from vsm.arch.statements import Expression, Move, Operand, Statement, Step, is_padding, strided
from vsm.ir.effects import touched
from vsm.ir.lower import Lowered, lower
from vsm.ir.spaces import TURNAROUND
from vsm.optimizer.analysis.forwarding import Registers, live_registers
from vsm.optimizer.analysis.liveness import CONTEXT
from vsm.optimizer.analysis.regions import SEGMENTED, Range
from vsm.optimizer.form import NO_NOTE, Block, Note, merged_note, packed, with_operands
from vsm.optimizer.scheduling.nodes import Mode
from vsm.optimizer.scheduling.padding import nops
from vsm.rules.hazards import distance, footprint
from vsm.rules.timing import extents
from vsm.syntax import coissue
from vsm.syntax.parse import NOP

_MOST_SHARED = 8  # steps at a seam; a block takes about this long to fill the units


def relocated(block: Block, offsets: Mapping[Range, int]) -> Block:
    """With its buffer's offset added to each address. The caller keeps operands aligned."""
    buffers: dict[str, list[tuple[int, int, int]]] = {}
    for part, offset in offsets.items():
        if offset:
            buffers.setdefault(part.space, []).append((part.start, part.stop, offset))

    def change(operand: Operand, _: bool = False) -> Operand:
        own = buffers.get(operand.place)
        if not own or operand.name:
            return operand
        addresses = operand.addresses
        for start, stop, offset in own:
            if start <= max(operand.addresses) and min(operand.addresses) < stop:
                pairs = zip(addresses, operand.addresses, strict=True)
                addresses = tuple([x + offset * (start <= old < stop) for x, old in pairs])
        stride = operand.stride
        if stride is not None and len(addresses) > 1:
            stride = stride if strided(operand.place, addresses[0], stride) == addresses else None
        return operand._replace(addresses=addresses, stride=stride)

    def moved(statement: Statement) -> Statement:
        if isinstance(statement, Move):
            source, destination = change(statement.source), change(statement.destination)
            return statement._replace(source=source, destination=destination)
        return with_operands(statement, change)

    return block._replace(statements=list(map(moved, block.statements))) if buffers else block


def _timed(statements: Iterable[Statement], steps: int) -> Iterator[tuple[int, Lowered]]:
    """Those within the first `steps` steps, each with the steps before it."""
    time = 0
    for statement in statements:
        if time >= steps:
            return
        yield time, lower(statement)
        time += statement.repeat if isinstance(statement, Step) else 0


def _distance(earlier: Lowered, later: Lowered) -> int:
    if earlier.after.dar.sending and later.after.dar.sending:  # side by side they would be one run
        return 2
    writer, reader = footprint(earlier), footprint(later)
    return distance(writer, reader) if writer.writes & reader.reads else 1


def _nops(first: Sequence[Statement], second: Sequence[Statement]) -> int:
    last = list(_timed(reversed(first), REACH))
    needs = (
        _distance(earlier, later) - (back + 1 + ahead)
        for ahead, later in _timed(second, REACH)
        for back, earlier in last
    )
    return max([0, *needs])


def seam_nops(first: Block, second: Block) -> int:
    """How many nops must stand between two finished blocks."""
    return _nops(first.statements, second.statements)


@statement_cache(1 << 12)
def _cells(lowered: Lowered) -> tuple[dict[str, int], dict[str, int]]:
    """The addresses that a step reads and that it writes, within an L1B."""
    found: tuple[dict[str, int], dict[str, int]] = {}, {}
    for op in lowered.ops:
        for cells, accesses in zip(found, (op.reads, op.outputs), strict=True):
            for each in accesses:
                if each.space not in arch.PRODUCERS and each.space not in SEGMENTED:
                    cells[each.space] = cells.get(each.space, 0) | touched(each)
    return found


def _meet(first: dict[str, int], second: dict[str, int]) -> bool:
    return any(cells & second.get(space, 0) for space, cells in first.items())


def _fits(earlier: Lowered, later: Lowered, steps: int) -> bool:
    """Whether `later` may stand this many steps after `earlier`, or before it if negative."""
    if steps > 0:
        return _distance(earlier, later) <= steps
    (read, written), (reads, writes) = _cells(earlier), _cells(later)
    if _meet(written, reads) or _meet(written, writes) or (steps and _meet(read, writes)):
        return False
    if any(a.clashes(b) for a in extents(earlier) for b in extents(later)):
        return False
    return not steps or _distance(later, earlier) <= -steps


def _work(step: Step) -> tuple[Expression, ...]:
    return tuple(each for each in step.expressions if each.unit in arch.WORKING_UNITS)


def _can_share(statement: Statement) -> bool:
    """MVs, waits and whatever has effects on later steps' meaning keep steps of their own."""
    if not isinstance(statement, Step) or statement.reads_turnaround:
        return False
    lowered = lower(statement)
    writes = (write.space for op in lowered.ops for write in op.outputs)
    return not lowered.wait and CONTEXT.isdisjoint(writes)


def _modes(steps: Sequence[Step], live_after: Registers) -> list[Mode]:
    """What each needs of a step that it shares."""
    live = live_registers([lower(each) for each in steps], live_after)
    return [
        (Mode.UPDATE if step.updates else Mode.HOLD)
        if read_later - {TURNAROUND} or (TURNAROUND in read_later and arch.COLLECT in step.units)
        else Mode.EITHER
        for step, read_later in zip(steps, live[1:], strict=True)
    ]


def _shared(last: Sequence[Step], first: Sequence[Step], live: Registers) -> list[Step] | None:
    """The steps of both together, if each pair can be one. `live` is read after `first`."""
    found = []
    modes = zip(_modes(last, Registers()), _modes(first, live), strict=True)
    for earlier, later, (mode, other) in zip(last, first, modes, strict=True):
        work = _work(earlier) + _work(later)
        if not mode.admits(other) or (work and coissue.conflicts(work)):
            return None
        found.append(packed(work, holds=Mode.HOLD in (mode, other)))
    return found


def _single_steps(statements: Iterable[Statement]) -> Iterator[Statement]:
    for each in statements:
        yield from [NOP] * each.repeat if isinstance(each, Step) and is_padding(each) else [each]


def _sharable(statements: Iterable[Statement]) -> list[Step]:
    steps = takewhile(_can_share, islice(_single_steps(statements), _MOST_SHARED))
    return [each for each in steps if isinstance(each, Step)]


def _overlap(before: Sequence[Statement], after: Sequence[Statement]) -> list[Step]:
    """The most steps that the end of one block and the start of the next can share."""
    tail, head = _sharable(reversed(before)), _sharable(after)  # both count from the seam
    most = min(len(tail), len(head))
    earlier, later = (list(_timed(each, most + REACH)) for each in (reversed(before), after))
    # With their distance if the blocks only touch. The nearest are the likeliest to clash.
    pairs = sorted(
        (
            (back + 1 + ahead, a, b)
            for back, a in earlier
            for ahead, b in later
            if a.ops and b.ops and back + 1 + ahead <= most + REACH
        ),
        key=itemgetter(0),
    )
    for count in reversed(range(1, most + 1)):
        if all(_fits(a, b, steps - count) for steps, a, b in pairs if steps - count <= REACH):
            live = _live_before(islice(_single_steps(after), count, None))
            if shared := _shared(tail[:count][::-1], head[:count], live):
                return shared
    return []


def _live_before(statements: Iterable[Statement]) -> Registers:
    """The registers that these may read before they fill them."""
    found = {TURNAROUND}
    for lowered in map(lower, statements):
        found |= lowered.uses
        if lowered.updates:
            break
    return Registers(found)


def _take(block: Block, steps: int, at_end: bool) -> list[Note]:
    """Cuts these steps off one end of the block. Returns the note of each, from that end on."""
    end, taken = -at_end, list[Note]()
    while len(taken) < steps:
        statement = block.statements[end]
        assert isinstance(statement, Step)
        if statement.repeat > 1:
            block.statements[end] = nops(statement.repeat - 1)
            taken.append(NO_NOTE)
        else:
            del block.statements[end]
            taken.append(block.notes.pop(end))
    return taken


def joined(blocks: Iterable[Block], overlap: bool = True) -> Block:
    """Finished blocks as one. Each starts as early as it can; without `overlap`, in a new step."""
    result, comments = Block([], []), tuple[str, ...]()
    for block in blocks:
        if not block.statements:
            comments += block.below
            continue
        block = Block(list(block.statements), list(block.notes), block.below)
        if comments:
            block.notes[0] = block.notes[0]._replace(above=comments + block.notes[0].above)
        shared = _overlap(result.statements, block.statements) if overlap else []
        if shared:
            last, first = _take(result, len(shared), True), _take(block, len(shared), False)
            result.statements.extend(shared)
            result.notes.extend(map(merged_note, zip(last[::-1], first, strict=True)))
        elif gap := _nops(result.statements, block.statements):
            result.statements.append(nops(gap))
            result.notes.append(NO_NOTE)
        result.statements.extend(block.statements)
        result.notes.extend(block.notes)
        comments = block.below
    return result._replace(below=comments)

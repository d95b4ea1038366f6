"""Redundant transfers among L1BM, L2BM, PDM and DRAM, and MVs that merge into a longer one.

Neither pass touches an MV that has a tag, or moves anything across a wait.
"""

from collections.abc import Hashable
from functools import cache

from vsm.arch.statements import Move, Statement, Step
from vsm.arch.transfers import MV_MOST
from vsm.ir.effects import is_exact
from vsm.ir.lower import Lowered, lower
from vsm.ir.ops import Access, Kind, Op, Taps
from vsm.ir.spaces import SPACES
from vsm.optimizer.analysis.last_writers import LastWriters
from vsm.optimizer.analysis.liveness import Liveness
from vsm.optimizer.analysis.regions import BLOCKS
from vsm.optimizer.form import Block, packed
from vsm.optimizer.rewrites.dead_code import rebuilt
from vsm.rules.timing import extents

_LOOK_BACK = 16  # statements that an MV may pass to join another


@cache
def _wiring(source: Taps | None, target: Taps | None) -> frozenset[tuple[object, ...]]:
    """Each lane of a transfer: where it comes from, and where it goes."""
    sides = (zip(x.members, x.offsets, strict=True) if x else () for x in (source, target))
    return frozenset(zip(*sides, strict=True))


def _route(source: Access, target: Access) -> Hashable:
    """Equal for two transfers that copy the same cells to the same cells."""
    ends = tuple((each.space, each.addresses, each.width) for each in (source, target))
    return ends, _wiring(source.taps, target.taps)


def _is_plain_copy(op: Op) -> bool:
    sides = op.inputs + op.outputs
    between = len(sides) == len({each.space for each in sides if each.space in BLOCKS}) == 2
    return op.kind == Kind.COPY and not op.function and between and all(map(is_exact, sides))


def without_round_trips(analysis: Liveness) -> Block:
    """Without each transfer that repeats or reverses an earlier one whose data has not changed."""
    last_writers, groups = LastWriters(analysis.regions), list[list[Statement]]()
    equal: dict[Hashable, set[Hashable]] = {}  # the contents at both ends

    def ends(op: Op) -> set[Hashable]:
        return {(each.space, last_writers.contents(each)) for each in (op.inputs[0], op.outputs[0])}

    for lowered in analysis.program:
        last_writers.enter(lowered)
        statement = lowered.statement
        copies = [op for op in lowered.ops if _is_plain_copy(op)]
        writes = [x for op in lowered.ops for x in op.outputs if x.space in BLOCKS]
        alone = len(copies) == len(writes) == 1 and not lowered.signal
        if alone and equal.get(_route(*copies[0].inputs, *copies[0].outputs)) == ends(copies[0]):
            rest = statement.expressions if isinstance(statement, Step) else ()
            kept = packed([each for each in rest if each is not copies[0].expression])
            groups.append([kept] * bool(rest))
            continue
        for write in writes:
            last_writers.write(write, object())
        if alone:
            sides = *copies[0].inputs, *copies[0].outputs
            equal[_route(*sides)] = equal[_route(*sides[::-1])] = ends(copies[0])
        groups.append([statement])
    return rebuilt(analysis, groups)


def _continues(first: Move, first_op: Op, second: Move, second_op: Op) -> bool:
    """Whether `second` takes up both sides where `first` leaves them."""
    pairs = zip(
        first_op.inputs + first_op.outputs, second_op.inputs + second_op.outputs, strict=True
    )
    return (first.opcode, first.priority) == (second.opcode, second.priority) and all(
        (a.space, a.taps) == (b.space, b.taps)
        and isinstance(a.addresses, range)
        and a.addresses.stop == b.addresses[0]
        for a, b in pairs
    )


def with_longer_moves(analysis: Liveness) -> Block:
    """Each MV that continues an earlier one becomes part of that."""
    program, together = list(analysis.program), analysis.constraints.move_together
    groups = [[each.statement] for each in program]
    recent: list[int] = []  # the statements that use L2BM, PDM or DRAM, or wait
    for index, lowered in enumerate(program):
        move = lowered.statement
        for earlier in reversed(recent[-_LOOK_BACK:]) if _is_plain_move(lowered) else ():
            other = program[earlier]
            if other.wait or other.signal:
                break
            if any(a.clashes(b) for a in extents(other) for b in extents(lowered)):
                break
            first = other.statement
            if not (_is_plain_move(other) and isinstance(first, Move) and isinstance(move, Move)):
                continue
            fits = first.size + move.size <= MV_MOST
            starts = zip(extents(other), extents(lowered), strict=True)
            fits &= all(together(a.access.space, (a.start, b.start)) for a, b in starts)
            if fits and _continues(first, other.ops[0], move, lowered.ops[0]):
                longer = first._replace(size=first.size + move.size)
                program[earlier], groups[earlier], groups[index] = lower(longer), [longer], []
                break
        if groups[index] and (lowered.wait or lowered.signal or extents(lowered)):
            recent.append(index)
    return rebuilt(analysis, groups)


def _is_plain_move(lowered: Lowered) -> bool:
    """Whether it is an MV without a tag, between two kinds of memory, that does not wrap."""
    if not (isinstance(lowered.statement, Move) and lowered.ops) or lowered.signal:
        return False
    sides = extents(lowered)
    fits = all(x.start + x.size <= SPACES[x.access.space].size for x in sides)
    return (
        fits
        and all(is_exact(x.access) for x in sides)
        and sides[0].access.space != sides[-1].access.space
    )

"""Which words of each result are ever used, and the program without the rest.

One pass backward from the kept places. It follows single words through the PE memories, named
values and forwarding registers, cycles through L1BM, and whole transfers beyond it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm import arch
from vsm.arch import COLLECT, FORWARDS
from vsm.arch.statements import NOWRITE, Expression, Move, Statement, Step, is_padding
from vsm.ir import flow
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BASES, CONSTANTS, DAR, DAR_BUFFER, FLAGS
from vsm.ir.stream import each_lowered
from vsm.optimizer.atlas import SEGMENTED, Atlas, Range
from vsm.optimizer.liveness import effective_ops, live_registers
from vsm.syntax.parse import NOP
from vsm.text.listing import Listing

# A write to these changes what later statements mean, so it always stays.
_CONTEXT = frozenset((*BASES.values(), DAR, DAR_BUFFER))


class Demand(NamedTuple):
    op: Op
    grid: int  # the words of its result that are used; 0 if the op can go
    stored: list[int]  # for each output, the cells that something reads later
    wanted: list[int]  # for each input, the words of its bus that are used
    reads: list[tuple[Access, int]]  # the cells that it needs, with those that steer it


class Analysis(NamedTuple):
    listing: Listing
    program: list[Lowered]
    demands: list[list[Demand]]  # for each statement and op
    atlas: Atlas
    kept: dict[str, int]  # the cells of each space


def is_plain_spoken(program: Sequence[Lowered]) -> bool:
    """Whether it reads forwarding and turnaround registers only where an expression filled them.

    Otherwise even a step whose results are dead matters, and we rewrite nothing.
    """
    live = live_registers(program)
    return not live[0] and not any(
        later & lowered.spoils or any(op.hidden for op in effective_ops(lowered, later))
        for lowered, later in zip(program, live[1:], strict=True)
        if later
    )


def may_be_invalid(program: Sequence[Lowered]) -> set[tuple[int, str]]:
    """The results of a product that the program never stores in full, by statement and unit.

    Where its blocks are malformed, storing one would fault. So they stay forwarded.
    """
    sources: dict[tuple[int, str], list[tuple[int, str]]] = {}
    stored, producers = [], dict[str, tuple[int, str]]()
    for index, lowered in enumerate(program):
        made = {}
        for op in lowered.ops:
            earlier = [producers[x.space] for x in op.inputs if x.space in producers]
            if earlier or op.kind == Kind.MATRIX:
                sources[index, op.unit] = earlier
                made[FORWARDS.get(op.unit, "")] = index, op.unit
                whole = (x.operand and not x.mask and x.space != FLAGS for x in op.outputs)
                if op.function if op.unit == COLLECT else any(whole):
                    stored.append((index, op.unit))
        producers = made if lowered.updates else producers
    while stored:
        stored += sources.pop(stored.pop(), ())
    return set(sources)


def _grid(write: Access, cells: int) -> int:
    if write.space in SEGMENTED or write.space in _CONTEXT:
        return flow.ALL_WORDS
    grid = flow.lasting(write, cells)
    return grid & flow.FIRST_LONG_WORDS if write.space == FLAGS else grid


def _demand(op: Op, live: dict[str, int], atlas: Atlas, stays: bool) -> Demand:
    grid, stored = flow.ALL_WORDS * stays, []
    for write in op.outputs:
        cells = live[write.memory]
        stored.append(1 if write.space in _CONTEXT else cells and cells & atlas.touched(write))
        if stored[-1]:
            grid |= _grid(write, stored[-1])
    if not grid:
        return Demand(op, 0, stored, [0] * len(op.inputs), [])
    # A product faults on a malformed block in any cycle, so all its inputs must stay as they are.
    computed = flow.FIRST_LONG_WORDS if op.kind == Kind.MATRIX else grid
    wanted = [flow.wanted(op, position, computed) for position in range(len(op.inputs))]
    reads = [
        (read, flow.from_grid(read, words) if _in_words(op, read) else atlas.touched(read))
        for read, words in zip(op.inputs, wanted, strict=True)
        if read.space not in CONSTANTS
    ]
    # A name needs a writer, even where only the zeros behind its length are used.
    reads = [(x, atlas.touched(x) if x.name and not cells else cells) for x, cells in reads]
    dead = [write.operand for write, cells in zip(op.outputs, stored, strict=True) if not cells]
    for read in op.steering:
        if not (op.unit in FORWARDS and read.operand and any(read.operand is x for x in dead)):
            reads.append((read, atlas.touched(read)))
    return Demand(op, grid, stored, wanted, reads)


def _in_words(op: Op, read: Access) -> bool:
    return op.kind != Kind.DATA and read.space not in SEGMENTED


def analysed(listing: Listing, kept: Sequence[Range]) -> Analysis:
    program = each_lowered(listing.statements)
    atlas, live = Atlas(program, kept), defaultdict[str, int](int)
    for part in kept:
        live[part.space] |= atlas.cells(part)
    finally_live, demands = dict(live), []
    for lowered in reversed(program):
        stays = bool(lowered.signal) or not isinstance(lowered.statement, Step | Move)
        found = [_demand(op, live, atlas, stays) for op in lowered.ops if not op.hidden]
        for demand in found:
            for write, cells in zip(demand.op.outputs, demand.stored, strict=True):
                if cells and write.space not in _CONTEXT:
                    live[write.memory] &= ~atlas.overwritten(write)
        for demand in found:
            for read, cells in demand.reads:
                live[read.memory] |= cells
        demands.append(found)
    return Analysis(listing, program, demands[::-1], atlas, finally_live)


def _live_parts(step: Step, demands: list[Demand]) -> Iterator[Expression]:
    by_unit = {each.op.unit: each for each in demands}
    for expression in step.expressions:
        demand = by_unit.get(expression.unit)
        if demand is None:
            yield expression
        elif demand.grid and expression.unit in FORWARDS:
            pairs = zip(demand.op.outputs, demand.stored, strict=True)
            outputs = tuple([x.operand for x, cells in pairs if cells and x.operand]) or (NOWRITE,)
            same = outputs == expression.outputs
            yield expression if same else expression._replace(outputs=outputs)
        elif demand.grid:
            yield expression


def step_of(expressions: Sequence[Expression]) -> Step:
    """A nop, if none of them does any work."""
    waits = [each for each in expressions if each.unit == arch.WAIT]
    if any(each.unit in arch.WORKING_UNITS for each in expressions):
        return Step(tuple(expressions))
    return Step((*NOP.expressions, *waits)) if waits else NOP


def rebuilt(analysis: Analysis, groups: Sequence[Sequence[Statement]]) -> Listing:
    """With these statements in the place of each. Padding goes, unless it parts DAR transfers."""
    listing, parts = analysis.listing, any(each.after.dar.sending for each in analysis.program)
    pairs = [
        (statement, line)
        for group, line in zip(groups, listing.lines, strict=True)
        for statement in group
        if parts or not is_padding(statement)
    ]
    return Listing([each for each, _ in pairs], [line for _, line in pairs], listing.source)


def swept(analysis: Analysis) -> Listing:
    """Without the outputs, expressions and MVs whose results nothing uses."""
    groups: list[list[Statement]] = []
    for lowered, demands in zip(analysis.program, analysis.demands, strict=True):
        statement = lowered.statement
        if isinstance(statement, Step):
            parts = tuple(_live_parts(statement, demands))
            groups.append([statement if parts == statement.expressions else step_of(parts)])
        else:
            groups.append([statement] * bool(lowered.signal or any(x.grid for x in demands)))
    return rebuilt(analysis, groups)


def parted(analysis: Analysis) -> Listing:
    """With a step for each expression, wherever that means the same."""
    live = live_registers(analysis.program)
    groups: list[list[Statement]] = []
    for index, lowered in enumerate(analysis.program):
        step = lowered.statement
        tied = live[index] or live[index + 1] or lowered.wait or lowered.after.dar.sending
        ops = None if tied or not isinstance(step, Step) else _readers_first(analysis, lowered)
        if ops and isinstance(step, Step) and len(step.expressions) > 1:
            groups.append([Step((op.expression,)) for op in ops if op.expression])
        else:
            groups.append([step])
    return rebuilt(analysis, groups)


def _readers_first(analysis: Analysis, lowered: Lowered) -> list[Op] | None:
    def spoils(op: Op, other: Op) -> bool:
        return any(
            write.memory == access.memory and touched(write) & touched(access)
            for write in op.outputs
            for access in (*other.reads, *other.outputs)
        )

    touched, rest, found = analysis.atlas.touched, list(lowered.ops), []
    if len(rest) > 1 and any(x.space in _CONTEXT for op in rest for x in op.outputs):
        return None
    while rest:
        op = next((x for x in rest if not any(spoils(x, y) for y in rest if y is not x)), None)
        if op is None:
            return None
        found.append(op)
        rest = [each for each in rest if each is not op]
    return found

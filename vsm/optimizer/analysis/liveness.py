"""Which words of each result are ever used, and the program without the rest.

One pass backward from the kept places. It follows single words through the PE memories, named
values and forwarding registers, cycles through L1BM, and whole transfers beyond it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vsm.arch import COLLECT, FORWARDS
from vsm.arch.statements import Move, Step
from vsm.ir import flow
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BASES, CONSTANTS, DAR, DAR_BUFFER, FLAGS
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.forwarding import effective_ops, live_registers
from vsm.optimizer.analysis.regions import SEGMENTED, Regions, whole
from vsm.optimizer.form import Block

# A write to these changes what later statements mean, so it always stays.
CONTEXT = frozenset((*BASES.values(), DAR, DAR_BUFFER))


class Demand(NamedTuple):
    op: Op
    grid: int  # the words of its result that are used; 0 if the op can go
    stored: list[int]  # for each output, the cells that something reads later
    wanted: list[int]  # for each input, the words of its bus that are used
    reads: list[tuple[Access, int]]  # the cells that it needs, with those that steer it


class Liveness(NamedTuple):
    block: Block
    constraints: Constraints
    program: list[Lowered]
    demands: list[list[Demand]]  # for each statement and op
    regions: Regions
    live_out: dict[str, int]  # the cells of each space


def has_explicit_forwarding(program: Sequence[Lowered]) -> bool:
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
    if write.space in SEGMENTED or write.space in CONTEXT:
        return flow.ALL_WORDS
    grid = flow.lasting(write, cells)
    return grid & flow.FIRST_LONG_WORDS if write.space == FLAGS else grid


def _demand(op: Op, live: dict[str, int], regions: Regions, stays: bool) -> Demand:
    grid, stored = flow.ALL_WORDS * stays, []
    for write in op.outputs:
        cells = live[write.memory]
        stored.append(1 if write.space in CONTEXT else cells and cells & regions.touched(write))
        if stored[-1]:
            grid |= _grid(write, stored[-1])
    if not grid:
        return Demand(op, 0, stored, [0] * len(op.inputs), [])
    # A product faults on a malformed block in any cycle, so all its inputs must stay as they are.
    computed = flow.FIRST_LONG_WORDS if op.kind == Kind.MATRIX else grid
    wanted = [flow.wanted(op, position, computed) for position in range(len(op.inputs))]
    reads = [
        (read, flow.from_grid(read, words) if _in_words(op, read) else regions.touched(read))
        for read, words in zip(op.inputs, wanted, strict=True)
        if read.space not in CONSTANTS
    ]
    # A name needs a writer, even where only the zeros behind its length are used.
    reads = [(x, regions.touched(x) if x.name and not cells else cells) for x, cells in reads]
    dead = [write.operand for write, cells in zip(op.outputs, stored, strict=True) if not cells]
    for read in op.steering:
        if not (op.unit in FORWARDS and read.operand and any(read.operand is x for x in dead)):
            reads.append((read, regions.touched(read)))
    return Demand(op, grid, stored, wanted, reads)


def _in_words(op: Op, read: Access) -> bool:
    return op.kind != Kind.DATA and read.space not in SEGMENTED


def liveness(block: Block, constraints: Constraints) -> Liveness:
    program = each_lowered(block.statements)
    regions, live = Regions(program, constraints.live_out), defaultdict[str, int](int)
    for part in constraints.live_out:
        live[part.space] |= regions.cells(part)
    finally_live, demands = dict(live), []
    for lowered in reversed(program):
        if lowered.signal:  # a host that sees the tag may read any of the PDM
            live["p"] = regions.cells(whole("p"))
        stays = bool(lowered.signal) or not isinstance(lowered.statement, Step | Move)
        found = [_demand(op, live, regions, stays) for op in lowered.ops if not op.hidden]
        for demand in found:
            for write, cells in zip(demand.op.outputs, demand.stored, strict=True):
                if cells and write.space not in CONTEXT:
                    live[write.memory] &= ~regions.overwritten(write)
        for demand in found:
            for read, cells in demand.reads:
                live[read.memory] |= cells
        demands.append(found)
    return Liveness(block, constraints, program, demands[::-1], regions, finally_live)

"""Liveness: which words of each result are ever used.

One backward pass from the live-out places. It follows single words through the PE memories, named
values and forwarding registers, cycles through L1BM, and whole transfers beyond it. The words of a
result are a *grid* (see `ir/flow.py`). Every rewrite starts from this analysis.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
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
from vsm.optimizer.analysis.regions import MEMORIES, SEGMENTED, Range, Regions, whole
from vsm.optimizer.form import Block

# A write to these changes what later statements mean, so it always stays.
CONTEXT = frozenset((*BASES.values(), DAR, DAR_BUFFER))


class Demand(NamedTuple):
    """What is needed of one op."""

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

    def writes(self, spaces: Container[str]) -> bool:
        """Whether any statement has an output at a fixed address in one of these."""
        outputs = (x for each in set(self.program) for op in each.ops for x in op.outputs)
        return any(each.space in spaces and not each.name for each in outputs)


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
    """The results that come from a matrix product and are never stored in full.

    They are given by statement and unit. A product of malformed block floats faults only when its
    result is stored, so no rewrite may store these: they stay forwarded.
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


def _demand(op: Op, stored: list[int], regions: Regions, stays: bool) -> Demand:
    grid = flow.ALL_WORDS * stays
    for write, cells in zip(op.outputs, stored, strict=True):
        if cells:
            grid |= _grid(write, cells)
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
    # A name must keep its writer, even if only the zeros that pad it to the bus are used.
    reads = [(x, regions.touched(x) if x.name and not cells else cells) for x, cells in reads]
    dead = [write.operand for write, cells in zip(op.outputs, stored, strict=True) if not cells]
    for read in op.steering:
        if not (op.unit in FORWARDS and read.operand and any(read.operand is x for x in dead)):
            reads.append((read, regions.touched(read)))
    return Demand(op, grid, stored, wanted, reads)


def _in_words(op: Op, read: Access) -> bool:
    return op.kind != Kind.DATA and read.space not in SEGMENTED


class _Transfer(NamedTuple):
    """What a statement does to the live cells of each memory, going backward."""

    demands: list[Demand]
    kills: list[tuple[str, int]]
    uses: list[tuple[str, int]]


class LivenessAnalysis:
    """Analyses a block and its rewritten versions. A statement in a known state is looked up.

    The versions must keep the block's addresses in L2BM, PDM and DRAM, which `regions` is cut by.
    """

    def __init__(self, block: Block, constraints: Constraints) -> None:
        self.constraints = constraints
        self.regions = Regions(each_lowered(block.statements), constraints.live_out)
        self.live_out = defaultdict[str, int](int)
        for part in constraints.live_out:
            self.live_out[part.space] |= self.regions.cells(part)
        self._writes: dict[Lowered, list[tuple[str, int]]] = {}
        self._transfers: dict[tuple[Lowered, tuple[int, ...]], _Transfer] = {}

    def of(self, block: Block) -> Liveness:
        program, live = each_lowered(block.statements), self.live_out.copy()
        demands = [self._step_back(each, live) for each in reversed(program)][::-1]
        return Liveness(block, self.constraints, program, demands, self.regions, self.live_out)

    def live_before(self, block: Block, places: Container[int]) -> dict[int, list[Range]]:
        """What is live in the memories before each of these statements, or at the end."""
        program, live, found = each_lowered(block.statements), self.live_out.copy(), {}
        for index in reversed(range(1, len(program) + 1)):
            if index in places:
                found[index] = [
                    x for space in MEMORIES for x in self.regions.addresses(space, live[space])
                ]
            self._step_back(program[index - 1], live)
        return found

    def _step_back(self, lowered: Lowered, live: dict[str, int]) -> list[Demand]:
        if lowered.signal:  # a host that sees the tag may read any of the PDM
            live["p"] = self.regions.cells(whole("p"))
        if (writes := self._writes.get(lowered)) is None:
            outputs = (x for op in lowered.ops if not op.hidden for x in op.outputs)
            writes = self._writes[lowered] = [(x.memory, self.regions.touched(x)) for x in outputs]
        key = lowered, tuple([live[memory] & cells for memory, cells in writes])
        transfer = self._transfers.get(key) or self._transfers.setdefault(key, self._transfer(*key))
        for memory, cells in transfer.kills:
            live[memory] &= ~cells
        for memory, cells in transfer.uses:
            live[memory] |= cells
        return transfer.demands

    def _transfer(self, lowered: Lowered, read_later: tuple[int, ...]) -> _Transfer:
        """`read_later`: for each output of its ops, the cells of it that are live."""
        stays = bool(lowered.signal) or not isinstance(lowered.statement, Step | Move)
        found, later = _Transfer([], [], []), iter(read_later)
        for op in (each for each in lowered.ops if not each.hidden):
            pairs = list(zip(op.outputs, later, strict=False))
            stored = [1 if write.space in CONTEXT else cells for write, cells in pairs]
            demand = _demand(op, stored, self.regions, stays)
            found.demands.append(demand)
            for write, cells in pairs:
                if cells and write.space not in CONTEXT:
                    found.kills.append((write.memory, self.regions.overwritten(write)))
            found.uses.extend([(read.memory, cells) for read, cells in demand.reads])
        return found


def liveness(block: Block, constraints: Constraints) -> Liveness:
    return LivenessAnalysis(block, constraints).of(block)

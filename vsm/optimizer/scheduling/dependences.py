"""The dependence graph: for each node, the least number of steps from the nodes before it.

An edge gives the order only: 0 steps or 1, and 2 for a separation. Hazards depend on whether an
input is forwarded, so `latencies` and the list scheduler add them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from vsm import arch
from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import Move, Step
from vsm.ir.effects import bits, lowest, spelt
from vsm.ir.forwarding import can_forward, forwarded_operand
from vsm.ir.lower import Lowered, lower
from vsm.ir.ops import Access
from vsm.ir.rates import duration
from vsm.ir.spaces import BASES, DAR, DAR_BUFFER, FLAGS, SPACES, TURNAROUND
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.gaps import DAR_RUN, separations
from vsm.optimizer.analysis.regions import OFF_CHIP, Regions
from vsm.optimizer.scheduling.nodes import CodeNode, Form, Mode, by_statement, cut, uses_turnaround
from vsm.rules.hazards import distance

# The memories that are tracked by address, each in pieces of this many.
_GRANULES = {**dict.fromkeys("rsmnt", 1), "x": 2, "y": 2, FLAGS: CYCLES, "b": 4, "c": 16}
# Nothing that uses the memory on the right crosses a write to the space on the left. A base
# register moves all addresses, and so do the DAR's pointers.
_FENCES = {**{base: lm for lm, base in BASES.items()}, DAR: DAR, DAR_BUFFER: DAR}


@lru_cache(maxsize=1 << 16)
def _cells(memory: str, addresses: int, based: bool) -> tuple[int, ...]:
    """A base register can shift an address by part of an operand's length."""
    granule, size = _GRANULES[memory], SPACES[memory].size
    reach = range(1 - BUS_WORDS, BUS_WORDS) if based else (0,)
    found: set[int] = set()
    while addresses:
        first = lowest(addresses)
        beyond = addresses + (1 << first)  # carries past the run of ones that starts there
        last = lowest(beyond) - 1
        for shift in reach:
            found.update(range((first + shift) // granule, (last + shift) // granule + 1))
        addresses &= beyond
    return tuple({cell % size for cell in found} if based else found)


def _depend(later: CodeNode, earlier: CodeNode, steps: int) -> None:
    if earlier is not later and later.after.get(earlier, -1) < steps:
        later.after[earlier] = steps


def _order(earlier: CodeNode, later: CodeNode, earlier_writes: bool) -> None:
    """A step reads before it writes, so a write may share the step of an earlier read."""
    if not earlier.takes_step:
        _depend(later, earlier, 0)
    elif earlier.index != later.index:
        _depend(later, earlier, int(earlier_writes or not later.takes_step))
    else:
        _depend(later, earlier, 0)
        if earlier_writes:  # which of two writes stays is decided within their step
            _depend(earlier, later, 0)


class _Memory:
    """The last writer of each cell, and its readers since."""

    def __init__(self) -> None:
        self.writers: dict[int, CodeNode] = {}
        self.readers: dict[int, list[CodeNode]] = {}
        self.last_fence: tuple[CodeNode, bool] | None = None

    def access(
        self, node: CodeNode, cells: tuple[int, ...] | None, writes: bool
    ) -> CodeNode | None:
        """Returns the node that wrote all of `cells`, if there is one. None is all cells."""
        if self.last_fence:
            _order(self.last_fence[0], node, self.last_fence[1])
        reached = {*self.writers, *self.readers} if cells is None else cells
        writers = set(map(self.writers.get, reached))
        for writer in filter(None, writers):
            _order(writer, node, True)
        if writes or cells is None:
            for reader in {each for cell in reached for each in self.readers.pop(cell, ())}:
                _order(reader, node, False)
        if cells is None:
            self.writers, self.last_fence = {}, (node, writes)
        elif writes:
            self.writers.update(dict.fromkeys(cells, node))
        else:
            for cell in cells:
                self.readers.setdefault(cell, []).append(node)
        return writers.pop() if cells and len(writers) == 1 else None


def _known_cells(node: CodeNode, access: Access) -> tuple[int, ...] | None:
    based = access.space in node.form.lowered.before.based
    by_t = access.indexing and access.indexing.by_t
    physical = based and access.agent == "DEBUG"  # while the steps' addresses are relative
    if by_t or physical or access.space in _FENCES:
        return None
    return _cells(access.space, spelt(access), based)


def _order_memories(nodes: list[CodeNode], regions: Regions | None) -> None:
    """PDM and DRAM count only with their `regions`."""
    memories = defaultdict[str, _Memory](_Memory)

    def visit(node: CodeNode, access: Access, writes: bool) -> CodeNode | None:
        if regions and access.space in OFF_CHIP:
            cells = tuple(bits(regions.touched(access)))
            return memories[access.space].access(node, cells, writes)
        if access.space in _GRANULES or access.space in _FENCES:
            if access.space in _FENCES and not (writes or access.space == DAR):
                return None
            memory = memories[_FENCES.get(access.space, access.memory)]
            return memory.access(node, _known_cells(node, access), writes)
        return None

    for step in by_statement(nodes):
        for node in step:
            for op in node.form.ops:
                for position, read in enumerate(op.inputs + op.steering):
                    writer = visit(node, read, False)
                    if writer and position < len(op.inputs) and _may_forward(writer, node):
                        node.sources[position] = writer
        for node in step:
            for write in (each for op in node.form.ops for each in op.outputs):
                visit(node, write, True)


def _may_forward(writer: CodeNode, reader: CodeNode) -> bool:
    movable = all(node.takes_step and not node.barrier for node in (writer, reader))
    return movable and writer.mode is not Mode.HOLD


def _order_turnaround(nodes: list[CodeNode]) -> None:
    """Its reads and writes keep their order. Within a step, the read comes first."""
    uses = sorted(
        (node.index, op.unit == arch.COLLECT, node.number)
        for node in nodes
        for op in filter(uses_turnaround, node.form.ops)
    )
    for (_, writes, earlier), (_, next_writes, later) in pairwise(uses):
        _depend(nodes[later], nodes[earlier], int(writes or not next_writes))


def _order_transfers(nodes: list[CodeNode], moves: bool) -> None:
    """Waits, data lines and perhaps `moves` keep their order. L2BM's users stay behind a wait."""
    last: CodeNode | None = None
    wait: CodeNode | None = None
    for node in nodes:
        waits = arch.WAIT in node.form.units
        if wait and (arch.L2BM in node.form.units or arch.DARW in node.form.units):
            _depend(node, wait, 0)
        if waits or (not node.takes_step and (moves or not node.is_move)):
            if last:
                _depend(node, last, int(last.takes_step))
            last, wait = node, node if waits else wait


def _order_barriers(nodes: list[CodeNode]) -> None:
    since: list[CodeNode] = []
    barrier: CodeNode | None = None
    for node in nodes:
        if barrier:
            _depend(node, barrier, int(barrier.takes_step))
        if node.barrier:
            for earlier in since:
                _depend(node, earlier, int(earlier.takes_step))
            since, barrier = [], node
        else:
            since.append(node)


def _await_moves(nodes: list[CodeNode]) -> None:
    """On a board, what depends on an MV stalls until it ends. Other work should come first."""
    for node in nodes:
        for earlier in node.after:
            if isinstance(move := earlier.form.lowered.statement, Move) and move.moves:
                node.after[earlier] = -(-duration(move) // CYCLES)


def graph(program: Sequence[Lowered], loose: bool = False, timed: bool = False) -> list[CodeNode]:
    """The nodes of a program with all their dependences.

    `loose`: MVs may pass each other, unless there are tags; a wait may vouch for an earlier MV.
    `timed`: they take as long as on a board.
    """
    live = live_registers(program)
    nodes = cut(program, live)
    for node in nodes:
        for tie in node.ties:
            _depend(node, tie, 1)
    by_unit = {(node.index, unit): node for node in nodes for unit in node.form.units}
    for gap in separations(program):
        unit = arch.L2BM if gap.code == DAR_RUN else arch.EMIT
        _depend(by_unit[gap.reader, unit], by_unit[gap.writer, unit], gap.steps)
    if any(TURNAROUND in each for each in live):
        _order_turnaround(nodes)
    loose = loose and not any(each.wait or each.signal for each in program)
    _order_memories(nodes, Regions(program) if loose else None)
    _order_transfers(nodes, not loose)
    _order_barriers(nodes)
    if timed:
        _await_moves(nodes)
    return nodes


@statement_cache(1 << 16)
def _forwarding_form(
    form: Form, producers: tuple[tuple[int, Form, bool], ...], forwarded: bool
) -> Form:
    (expression,), (op,) = form.expressions, form.ops
    inputs = list(expression.inputs)
    for position, producer, steady in producers:
        if can_forward(producer.ops[0], op, position, steady, forwarded):
            inputs[position] = forwarded_operand(inputs[position], producer.ops[0])
    changed = (expression._replace(inputs=tuple(inputs)),)
    if changed == form.expressions:
        return form
    return Form(lower(Step(changed), form.lowered.before), changed)


def forwarding_form(node: CodeNode, producers: dict[int, Form]) -> Form:
    """The node, reading through forwarding where it can. `producers`: some of its `sources`."""
    key = tuple((k, form, node.sources[k].steady) for k, form in producers.items())
    return _forwarding_form(node.form, key, node.forwarded) if key else node.form


def latencies(node: CodeNode) -> Iterator[tuple[CodeNode, int]]:
    """The least distance from each node before it, if forwarding is used wherever it can be."""
    best = forwarding_form(node, {k: writer.form for k, writer in node.sources.items()}).footprint
    for earlier, steps in node.after.items():
        if steps and earlier.form.footprint.writes & best.reads:
            steps = max(steps, distance(earlier.form.footprint, best))
        yield earlier, steps


def critical_path(nodes: list[CodeNode]) -> int:
    """The steps that the longest chain of dependences takes."""
    starts = [0] * len(nodes)
    for step in by_statement(nodes):
        for node in step * len(step):  # those of one step may depend on each other in any order
            starts[node.number] = max(
                (starts[each.number] + steps for each, steps in latencies(node)), default=0
            )
    return max((starts[node.number] + node.takes_step for node in nodes), default=0)

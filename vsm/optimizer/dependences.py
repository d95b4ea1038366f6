"""The order that nodes must keep because they use the same memory."""

from functools import lru_cache

from vsm import isa
from vsm.isa import PLACES
from vsm.isa.chip import BUS_WORDS
from vsm.isa.statements import Expression, Step
from vsm.optimizer.nodes import Form, Node, by_statement, cut, steps_between
from vsm.rules.accesses import Access
from vsm.rules.forwarding import can_forward, forwarded_operand
from vsm.text.listing import Listing

# Block memories are tracked in pieces of this many long words.
_GRANULES = {"b": 4, "c": 16}


@lru_cache(maxsize=1 << 16)
def _cells(memory: str, addresses: int, based: bool) -> tuple[int, ...]:
    """A base register can shift an address by part of an operand's length."""
    granule, size = _GRANULES.get(memory, 1), PLACES[memory].size
    reach = range(1 - BUS_WORDS, BUS_WORDS) if based else (0,)
    found: set[int] = set()
    while addresses:
        first = (addresses & -addresses).bit_length() - 1
        beyond = addresses + (1 << first)  # carries past the run of ones that starts there
        last = (beyond & -beyond).bit_length() - 2
        for shift in reach:
            found.update(range((first + shift) // granule, (last + shift) // granule + 1))
        addresses &= beyond
    return tuple({cell % size for cell in found} if based else found)


def _order(earlier: Node, later: Node, earlier_writes: bool) -> None:
    """A step reads before it writes, so a write may share the step of an earlier read."""
    if not earlier.takes_step:
        later.depend(earlier, 0)
    elif earlier.index != later.index:
        later.depend(earlier, int(earlier_writes or not later.takes_step))
    else:
        later.depend(earlier, 0)
        if earlier_writes:  # which of two writes stays is decided within their step
            earlier.depend(later, 0)


class _Memory:
    def __init__(self, name: str) -> None:
        self.name = name
        self.based = False
        self.writers: dict[int, Node] = {}
        self.readers: dict[int, list[Node]] = {}
        self.fence: tuple[Node, bool] | None = None  # the last access to unknown addresses

    def _is_exact(self, access: Access) -> bool:
        # Debug statements take physical addresses.
        return access.exact and not (self.based and access.agent == "DEBUG")

    def _fence(self, node: Node, writes: bool) -> None:
        for reader in {reader for readers in self.readers.values() for reader in readers}:
            _order(reader, node, False)
        for writer in set(self.writers.values()):
            _order(writer, node, True)
        self.writers, self.readers, self.fence = {}, {}, (node, writes)

    def read(self, node: Node, access: Access) -> Node | None:
        """Returns the node that wrote all that is read, if there is one."""
        if self.fence:
            _order(self.fence[0], node, self.fence[1])
        if not self._is_exact(access):
            self._fence(node, False)
            return None
        cells = _cells(self.name, access.cells, self.based)
        writers = set(map(self.writers.get, cells))
        for writer in writers:
            if writer:
                _order(writer, node, True)
        for cell in cells:
            self.readers.setdefault(cell, []).append(node)
        return writers.pop() if len(writers) == 1 else None

    def write(self, node: Node, access: Access) -> None:
        if self.fence:
            _order(self.fence[0], node, self.fence[1])
        if not self._is_exact(access):
            self._fence(node, True)
            return
        cells = _cells(self.name, access.cells, self.based)
        for reader in {reader for cell in cells for reader in self.readers.pop(cell, ())}:
            _order(reader, node, False)
        for writer in set(map(self.writers.get, cells)):
            if writer:
                _order(writer, node, True)
        self.writers.update(dict.fromkeys(cells, node))


def _order_memories(nodes: list[Node]) -> None:
    memories = {name: _Memory(name) for name in PLACES if name != "bi"}
    for step in by_statement(nodes):
        for node in step:
            inputs = node.form.expressions[0].inputs if node.takes_step and not node.barrier else ()
            for access in node.form.accesses.reads:
                writer = (
                    memories[access.memory].read(node, access)
                    if access.memory in memories
                    else None
                )
                if writer and writer.takes_step and not (writer.barrier or writer.held):
                    node.sources |= {
                        k: writer for k, each in enumerate(inputs) if each.place == access.memory
                    }
        for node in step:
            for access in node.form.accesses.writes:
                if access.memory in memories:
                    memories[access.memory].write(node, access)
        if isinstance(step[0].statement, Step):
            for output in step[0].statement.outputs():
                if output.kind == "base":
                    memories[output.memory].based = True


def _order_transfers(nodes: list[Node]) -> None:
    """MVs, waits and data lines keep their order. What uses L2BM stays behind an earlier wait."""
    last: Node | None = None
    wait: Node | None = None
    for node in nodes:
        waits = node.has(isa.WAIT)
        if wait and (node.has(isa.L2BM) or node.has(isa.DARW)):
            node.depend(wait, 0)
        if waits or not node.takes_step:
            if last:
                node.depend(last, int(last.takes_step))
            last, wait = node, node if waits else wait


def _order_barriers(nodes: list[Node]) -> None:
    since: list[Node] = []
    barrier: Node | None = None
    for node in nodes:
        if barrier:
            node.depend(barrier, int(barrier.takes_step))
        if node.barrier:
            for earlier in since:
                node.depend(earlier, int(earlier.takes_step))
            since, barrier = [], node
        else:
            since.append(node)


def graph(listing: Listing) -> list[Node]:
    """The nodes of a program with all their dependences."""
    nodes = cut(listing)
    _order_memories(nodes)
    _order_transfers(nodes)
    _order_barriers(nodes)
    return nodes


@lru_cache(maxsize=1 << 16)
def _forwarding_form(
    form: Form, producers: tuple[tuple[int, Form, bool], ...], forwarded: bool
) -> Form:
    (expression,) = form.expressions
    inputs = list(expression.inputs)
    for position, producer, steady in producers:
        if can_forward(producer.expressions[0], expression, position, steady, forwarded):
            inputs[position] = forwarded_operand(inputs[position], producer.expressions[0])
    changed: Expression = expression._replace(inputs=tuple(inputs))
    return form if changed == expression else Form((changed,), form.live)


def forwarding_form(node: Node, producers: dict[int, tuple[Node, Form]]) -> Form:
    """The node with those of the given inputs read through forwarding that can be."""
    if not producers:
        return node.form
    key = tuple((position, form, writer.steady) for position, (writer, form) in producers.items())
    return _forwarding_form(node.form, key, node.forwarded)


def latencies(node: Node) -> list[tuple[Node, int]]:
    """The least distance from each node before it, if forwarding is used wherever it can be."""
    best = forwarding_form(node, {k: (writer, writer.form) for k, writer in node.sources.items()})
    return [
        (
            earlier,
            max(steps, steps_between(earlier.form, best))
            if steps and earlier.form.writes & best.reads
            else steps,
        )
        for earlier, steps in node.after.items()
    ]


def critical_path(nodes: list[Node]) -> int:
    """The steps that the longest chain of dependences takes."""
    starts = [0] * len(nodes)
    for step in by_statement(nodes):
        for node in step * len(step):  # those of one step may depend on each other in any order
            starts[node.number] = max(
                (starts[each.number] + steps for each, steps in latencies(node)), default=0
            )
    return max((starts[node.number] + node.takes_step for node in nodes), default=0)

"""A program cut into the smallest pieces that can move: single expressions, MVs and data lines.

This module ties together what must stay together through forwarding and turnaround.
"""

from collections.abc import Iterator
from functools import lru_cache

from vsm import isa
from vsm.isa import COLLECT, EMIT, FORWARDS, PLACES, PRODUCERS
from vsm.isa.statements import (
    ALL_CYCLES,
    DebugSet,
    Expression,
    HostLine,
    Move,
    Operand,
    Statement,
    Step,
    is_padding,
)
from vsm.isa.transfers import l1bm_side
from vsm.optimizer.spacing import dar_runs
from vsm.rules.accesses import Footprint, LiveCycles, expression_footprint, footprint
from vsm.rules.forwarding import is_steady
from vsm.rules.hazards import distance
from vsm.syntax import coissue
from vsm.text.listing import Listing

_MEMORY_BITS = {name: 1 << bit for bit, name in enumerate(PLACES)}


class Form:
    """Expressions that share a step, or another statement, with what they use."""

    __slots__ = "accesses", "claims", "expressions", "live", "reads", "writes"

    def __init__(
        self, expressions: tuple[Expression, ...], live: int, accesses: Footprint | None = None
    ) -> None:
        self.expressions = expressions
        self.live = live
        self.accesses = accesses or expression_footprint(expressions, live, strict=True)
        self.claims = [claim for each in expressions for claim in coissue.claims(each)]
        self.reads = sum({_MEMORY_BITS[each.memory] for each in self.accesses.reads})
        self.writes = sum({_MEMORY_BITS[each.memory] for each in self.accesses.writes})


@lru_cache(maxsize=1 << 18)
def steps_between(writer: Form, reader: Form) -> int:
    return distance(writer.accesses, reader.accesses)


class Node:
    """A piece of a statement. Those without expressions take no step, and stand before one."""

    __slots__ = (
        "after",
        "barrier",
        "follows",
        "form",
        "forwarded",
        "held",
        "index",
        "links",
        "number",
        "sources",
        "statement",
        "steady",
        "updates",
    )

    def __init__(self, number: int, index: int, statement: Statement, form: Form) -> None:
        self.number = number  # its place among the nodes
        self.index = index  # its statement's place in the listing
        self.statement = statement
        self.form = form
        self.after: dict[Node, int] = {}  # the least number of steps from each of these
        self.links: list[Node] = []  # whose results it reads through forwarding
        self.follows: Node | None = None  # must be in the step directly before
        self.sources: dict[int, Node] = {}  # the only writer of an input, by its position
        self.forwarded = False  # some node links to it
        self.updates = False  # its step must replace the forwarding registers
        self.held = False  # its step must not
        self.barrier = False  # nothing moves past it, and nothing joins its step
        self.steady = False  # its result is the same in all four cycles

    @property
    def takes_step(self) -> bool:
        return bool(self.form.expressions)

    def has(self, unit: str) -> bool:
        return any(each.unit == unit for each in self.form.expressions)

    def depend(self, earlier: "Node", steps: int) -> None:
        if earlier is not self and self.after.get(earlier, -1) < steps:
            self.after[earlier] = steps


def unmatched_waits(listing: Listing) -> Iterator[tuple[int, int]]:
    """The index and tag of each wait that only a host can end."""
    pending = set()
    for index, statement in enumerate(listing.statements):
        tag = statement.wait if isinstance(statement, HostLine) else 0
        if isinstance(statement, Step) and isa.WAIT in statement.units:
            tag = statement.units[isa.WAIT].value
        if tag and tag not in pending:
            yield index, tag
        pending.discard(tag)
        if isinstance(statement, Move | HostLine):
            pending.add(statement.tag)


def _forwards_read(step: Step) -> set[str]:
    return {operand.place for operand in step.inputs() if operand.place in PRODUCERS}


class _SideEffects:
    """Finds the steps whose unwritten effects are observed, by a walk from the end."""

    def __init__(self, listing: Listing) -> None:
        self.whole = {index for index, _ in unmatched_waits(listing)}  # steps that stay as they are
        self.turnaround_read: set[int] = set()  # steps after which that register still matters
        self.any_turnaround = False
        wanted: set[str] = set()
        turnaround, earliest_reader = False, -1
        for index in reversed(range(len(listing.statements))):
            step = listing.statements[index]
            if not isinstance(step, Step) or step.idle:
                continue
            if turnaround:
                self.turnaround_read.add(index)
            reads, used = step.reads_turnaround, _forwards_read(step)
            if step.updates:
                hidden = {name for name in wanted if PRODUCERS[name] not in step.units}
                overwrites = step.only_reads_turnaround
                if overwrites and turnaround:  # what it leaves there comes from `$lbf`
                    used.add("lbf")
                if hidden or (overwrites and turnaround):
                    self.whole.add(index)
                turnaround &= not overwrites and COLLECT not in step.units
                reads |= "lbf" in hidden and COLLECT in step.units
                wanted, earliest_reader = set(), -1
            wanted |= used
            earliest_reader = max(earliest_reader, index if used else -1)
            turnaround |= reads
            self.any_turnaround |= reads
        # These read registers that nothing has filled, so no step may move in front of them.
        self.whole.update(range(earliest_reader + 1))


def cut(listing: Listing) -> list[Node]:
    """The nodes in program order, with their links but without their memory dependences."""
    effects, live = _SideEffects(listing), LiveCycles()
    forms: dict[tuple[object, ...], list[Form]] = {}
    nodes: list[Node] = []
    for index, statement in enumerate(listing.statements):
        if is_padding(statement):
            continue
        whole = index in effects.whole
        key = (
            statement,
            live.passing(statement) if isinstance(statement, Step) else ALL_CYCLES,
            whole,
        )
        for form in forms.get(key) or forms.setdefault(key, _forms(*key)):
            node = Node(len(nodes), index, statement, form)
            node.barrier = whole or (isinstance(statement, HostLine) and statement.letter != "r")
            if whole and isinstance(statement, Step) and not statement.idle:
                node.updates, node.held = statement.updates, not statement.updates
            nodes.append(node)
    _link_forwards(nodes)
    if effects.any_turnaround:
        _chain_turnarounds(nodes, effects.turnaround_read)
    senders = {node.index: node for node in nodes if node.has(isa.L2BM)}
    for first, second, adjacent in dar_runs(listing):
        senders[second].depend(senders[first], 1 if adjacent else 2)
        senders[second].follows = senders[first] if adjacent else None
    return nodes


def _forms(statement: Statement, live: int, whole: bool) -> list[Form]:
    if not isinstance(statement, Step):
        return [Form((), live, footprint(statement))]
    working = [each for each in statement.expressions if each.unit not in (isa.NOP, isa.NOFORWARD)]
    working.sort(key=lambda each: each.unit != isa.WAIT)  # a wait acts before the rest of its line
    groups = [working] if whole and working else [[each] for each in working]
    return [Form(tuple(group), live) for group in groups]


def by_statement(nodes: list[Node]) -> Iterator[list[Node]]:
    start = 0
    for end in range(1, len(nodes) + 1):
        if end == len(nodes) or nodes[end].index != nodes[start].index:
            yield nodes[start:end]
            start = end


def _link_forwards(nodes: list[Node]) -> None:
    producers: dict[str, Node] = {}
    steady: dict[str, bool] = {}  # of the forwarding registers and T

    def is_known_steady(operand: Operand) -> bool:
        return steady.get(operand.place, False)

    for step in by_statement(nodes):
        statement = step[0].statement
        if not isinstance(statement, Step):
            if isinstance(statement, DebugSet) and statement.target.place == "t":
                steady["t"] = False
            continue
        for node in step:
            expressions = node.form.expressions
            used = {operand.place for each in expressions for operand in each.inputs}
            if node.barrier and statement.reads_turnaround:
                used.add("lbf")
            node.links = list(dict.fromkeys(producers[name] for name in producers if name in used))
            for producer in node.links:
                producer.updates = producer.forwarded = True
                node.depend(producer, 1)
            node.steady = not node.barrier and is_steady(expressions[0], is_known_steady)
        for node in step:
            for output in (
                o for each in node.form.expressions for o in each.outputs if o.place == "t"
            ):
                steady["t"] = node.steady and not output.mask
        if statement.updates:
            producers = {
                FORWARDS[n.form.expressions[0].unit]: n
                for n in step
                if n.form.expressions[0].unit in FORWARDS
            }
            if step[0].barrier:
                producers = dict.fromkeys(PRODUCERS, step[0])
            steady = {"t": steady.get("t", False)} | {
                name: n.steady for name, n in producers.items()
            }


def _chain_turnarounds(nodes: list[Node], still_read: set[int]) -> None:
    """Keeps the reads and writes of the turnaround register in their order."""
    last: Node | None = None
    last_reads = False
    for step in by_statement(nodes):
        statement = step[0].statement
        if not isinstance(statement, Step):
            continue
        matters = step[0].index in still_read
        if statement.reads_turnaround:
            reader = next(node for node in step if node.has(EMIT))
            reader.held |= matters and not statement.updates
            if last:
                reader.depend(last, 2 if last_reads else 1)  # F3
            last, last_reads = reader, True
        if COLLECT in statement.units:
            writer = next(node for node in step if node.has(COLLECT))
            # The second long word stays in the register until another transfer of two replaces it.
            lasts = matters or l1bm_side(statement.units[COLLECT]).length == 4
            writer.updates |= lasts and statement.updates
            writer.held |= not statement.updates
            if last:
                writer.depend(last, 0 if last_reads else 1)
            last, last_reads = writer, False

"""A program cut into the smallest pieces that can move: single expressions, MVs and data lines.

A node says what it needs of its step, and whose results it reads through forwarding. That is
settled here and never changes. `dependences` adds the order among the nodes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import count, groupby

from vsm import arch
from vsm.arch import COLLECT, FORWARDS, L2BM, PRODUCERS
from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import Expression, HostLine, Move, Step
from vsm.ir.forwarding import is_steady
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.ir.spaces import TURNAROUND
from vsm.optimizer.analysis.forwarding import Registers, effective_ops, read_by, written_by
from vsm.optimizer.analysis.gaps import continues_dar_run, unmatched_waits
from vsm.optimizer.analysis.names import named_uses
from vsm.rules.hazards import Footprint
from vsm.syntax import coissue


class Mode(Enum):
    """What a step does to the forwarding and turnaround registers."""

    EITHER = "nothing depends on it"
    UPDATE = "it replaces them"
    HOLD = "it is a nop, or has `noforward`"

    def admits(self, other: "Mode") -> bool:
        return self is other or self is _EITHER or other is _EITHER


_EITHER = Mode.EITHER
_CLAIM_BITS = defaultdict[str, int](map((1).__lshift__, count()).__next__)  # 1, 2, 4, ...


class Part:
    """Something that takes room in a step: an expression, or a named value's use of a port."""

    __slots__ = "claimed", "claims", "exclusive", "footprint"

    def __init__(self, claims: list[coissue.Claim], footprint: Footprint) -> None:
        self.claims, self.footprint = claims, footprint
        self.claimed = self.exclusive = 0  # a bit for each claim; for each that cannot be shared
        for claim in claims:
            self.claimed |= _CLAIM_BITS[claim.part]
            self.exclusive |= _CLAIM_BITS[claim.part] if claim.value is None else 0


class Form(Part):
    """Some expressions of a step, or all of another statement, and what they use."""

    __slots__ = "expressions", "lowered", "named", "ops", "units"

    def __init__(self, lowered: Lowered, expressions: tuple[Expression, ...] = ()) -> None:
        self.lowered = lowered  # the whole statement
        self.expressions = expressions
        self.units = [each.unit for each in expressions]
        self.ops = [op for op in lowered.ops if op.expression in (None, *expressions)]
        self.named = named_uses(expressions)
        claims = [claim for each in expressions for claim in coissue.claims(each)]
        super().__init__(claims, Footprint(self.ops))


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class CodeNode:
    number: int  # its place among the nodes
    index: int  # its statement's place in the program
    form: Form
    mode: Mode  # that its step must have
    barrier: bool  # it is a whole statement: nothing moves past it, and nothing joins its step
    links: list["CodeNode"]  # whose results it reads through forwarding
    follows: "CodeNode | None"  # must be in the step directly before
    forwarded: bool  # some node links to it
    steady: bool  # its result is the same in all four cycles
    # `dependences.graph` fills these two.
    after: dict["CodeNode", int] = field(default_factory=dict)  # the least steps from each of these
    sources: dict[int, "CodeNode"] = field(default_factory=dict)  # by input: its only writer

    @property
    def takes_step(self) -> bool:
        """An MV or a data line does not. It stands before a step."""
        return bool(self.form.expressions)

    @property
    def is_move(self) -> bool:
        return isinstance(self.form.lowered.statement, Move)

    @property
    def ties(self) -> list["CodeNode"]:
        """The nodes that it must stay close behind."""
        return [*self.links, self.follows] if self.follows else self.links


def by_statement(nodes: list[CodeNode]) -> Iterator[list[CodeNode]]:
    return (list(group) for _, group in groupby(nodes, lambda node: node.index))


def cut(program: Sequence[Lowered], live: list[Registers]) -> list[CodeNode]:
    """The nodes in program order. Padding has none."""
    barriers = _barriers(program, live)
    turns_around = any(TURNAROUND in each for each in live)
    nodes: list[CodeNode] = []
    producers: dict[str, CodeNode] = {}  # of each forwarding register
    steady: set[str] = set()  # among those registers and T
    sender = None  # the latest L2BM expression
    for index, lowered in enumerate(program):
        whole, read_later, first = index in barriers, live[index + 1], len(nodes)
        for form in _forms(lowered, whole):
            used = read_by(effective_ops(lowered, read_later) if whole else form.ops)
            forwarded = bool(written_by(form.ops) & read_later - {TURNAROUND})
            pinned = whole or forwarded or (turns_around and _keeps_turnaround(form, read_later))
            node = CodeNode(
                len(nodes),
                index,
                form,
                _mode(lowered) if pinned else Mode.EITHER,
                whole,
                links=list(dict.fromkeys(producers[name] for name in producers if name in used)),
                follows=sender if L2BM in form.units and continues_dar_run(lowered) else None,
                forwarded=forwarded,
                steady=not whole and all(is_steady(op, steady) for op in form.ops),
            )
            nodes.append(node)
            sender = node if L2BM in form.units else sender
        if lowered.updates:
            producers = _producers(nodes[first:])
        steady = _steady_after(nodes[first:], steady & {"t"} if lowered.updates else steady)
    return nodes


def _barriers(program: Sequence[Lowered], live: list[Registers]) -> set[int]:
    """The statements that deal with the host, or whose unspoken effects something reads."""
    found = {index for index, _ in unmatched_waits(program)}
    unfilled = True
    for index, lowered in enumerate(program):
        read_later, statement = live[index + 1], lowered.statement
        hidden = any(op.hidden for op in effective_ops(lowered, read_later))
        # No step may move in front of one that reads what the program has not forwarded.
        early = unfilled and not live[index].isdisjoint(PRODUCERS)
        transfer = isinstance(statement, HostLine) and statement.letter != "r"
        if hidden or early or transfer or read_later & lowered.spoils:
            found.add(index)
        unfilled &= not lowered.updates
    return found


@statement_cache(1 << 14)
def _forms(lowered: Lowered, whole: bool) -> list[Form]:
    step = lowered.statement
    if not isinstance(step, Step):
        return [Form(lowered)]
    working = [each for each in step.expressions if each.unit not in (arch.NOP, arch.NOFORWARD)]
    working.sort(key=lambda each: each.unit != arch.WAIT)  # a wait acts before the rest of its line
    groups = [working] if whole and working else [[each] for each in working]
    return [Form(lowered, tuple(group)) for group in groups]


def _mode(lowered: Lowered) -> Mode:
    return Mode.UPDATE if lowered.updates else Mode.HOLD if lowered.steps else Mode.EITHER


def uses_turnaround(op: Op) -> bool:
    """Whether it reads that register, or writes it unless its step holds."""
    return op.unit == COLLECT or TURNAROUND in read_by([op])


def _keeps_turnaround(form: Form, read_later: Registers) -> bool:
    """Whether the mode of its step decides what a later turnaround read gets."""
    for op in filter(uses_turnaround, form.ops):
        if op.unit == COLLECT:  # a second long word stays until another transfer of two
            return TURNAROUND in read_later or op.words == BUS_WORDS
        return TURNAROUND in read_later and not form.lowered.updates
    return False


def _producers(step: list[CodeNode]) -> dict[str, CodeNode]:
    if step[0].barrier:
        return dict.fromkeys(PRODUCERS, step[0])
    return {FORWARDS[unit]: node for node in step for unit in node.form.units if unit in FORWARDS}


def _steady_after(step: list[CodeNode], steady: set[str]) -> set[str]:
    for node in step:
        for write in (each for op in node.form.ops for each in op.outputs):
            if write.space == "t" or write.space in PRODUCERS:
                same = node.steady and not write.mask
                steady = steady | {write.space} if same else steady - {write.space}
    return steady

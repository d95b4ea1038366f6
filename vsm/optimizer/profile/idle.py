"""Why a unit is idle in a step: what keeps its next expressions from moving up into that slot.

Each expression is tried alone, with all else where it stands. Of the next few, the one that comes
nearest to fitting gives the answer, since a port is easier to change than a dependence.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from vsm import arch
from vsm.arch import PLACES, PRODUCERS, REACH
from vsm.ir.effects import touched
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access
from vsm.optimizer.analysis.names import as_spelt
from vsm.optimizer.scheduling.dependences import forwarding_form
from vsm.optimizer.scheduling.nodes import CodeNode, Form, Mode
from vsm.rules.hazards import Footprint, distance, hazards
from vsm.syntax import coissue

_CANDIDATES, HORIZON = 8, 32  # how many expressions are tried, from how many steps further on
# Each kind of answer as the grid shows it, the nearest to fitting first.
_KINDS = {
    "fits": "line {candidate} fits{what}",
    "port": "line {candidate} needs {what}",
    "hazard": "line {candidate} would break {what} with line {other}",
    "forwarding": "line {candidate} forwards its result",
    "dependence": "line {candidate} {what} line {other}",
}
_RANKS = {kind: rank for rank, kind in enumerate(_KINDS)}


@dataclass(frozen=True)
class IdleSlot:
    line: int
    unit: str
    candidate: int  # the line of the expression that was tried
    kind: str  # a key of _KINDS
    what: str = ""
    other: int | None = None  # the line that is in its way

    def __str__(self) -> str:
        return _KINDS[self.kind].format_map(vars(self))

    @property
    def cause(self) -> str:
        """What the summary counts it under."""
        return self.what.removeprefix("the ") if self.kind in ("port", "hazard") else self.kind


def nearest(slots: Iterable[IdleSlot]) -> IdleSlot:
    """The one that comes nearest to being filled."""
    return min(slots, key=lambda each: (_RANKS[each.kind], each.candidate))


def _shared(first: list[Access], second: list[Access]) -> str:
    """The name of a memory or register in which they overlap, if there is one."""
    for one in first:
        for other in second:
            if one.name and one.name == other.name:
                return as_spelt(one.name)
            if one.memory == other.memory in PLACES and touched(one) & touched(other):
                return f"${one.space}" if one.space in PRODUCERS else PLACES[one.space].title
    return ""


def _dependence(earlier: Form, later: Form) -> str:
    def reads(form: Form) -> list[Access]:
        return [each for op in form.ops for each in op.reads]

    def writes(form: Form) -> list[Access]:
        return [each for op in form.ops for each in op.outputs]

    if memory := _shared(writes(earlier), reads(later)):
        return f"reads {memory} of"
    stores = [each for each in writes(later) if each.space not in PRODUCERS]
    memory = _shared(reads(earlier) + writes(earlier), stores)
    return f"overwrites {memory} of" if memory else "stays behind"


def _taken(held: coissue.Claims, form: Form) -> str:
    """The first part that the step cannot give it, if any."""
    for claim in form.claims:
        if coissue.merged(held, [claim]) is None:
            return (
                as_spelt(claim.part) if claim.part in held else "a third of MAU, mwrite and mread"
            )
    return ""


class _Steps:
    """The nodes of a program at the steps where they are written."""

    def __init__(self, program: Sequence[Lowered], nodes: list[CodeNode], lines: list[int]) -> None:
        self.lines = lines
        self.starts = list(accumulate((each.steps for each in program), initial=0))
        self.at: defaultdict[int, list[CodeNode]] = defaultdict(list)  # an MV: at the step after it
        self.ready: dict[CodeNode, int] = {}  # the first step that its dependences allow
        for node in nodes:
            self.at[self.time(node)].append(node)
            self.ready[node] = max((self.time(x) + n for x, n in node.after.items()), default=0)
        self._last_dependence = cache(self._find_last_dependence)

    def time(self, node: CodeNode) -> int:
        return self.starts[node.index]

    def _find_last_dependence(self, node: CodeNode) -> tuple[str, int]:
        """In words, and the line that it depends on."""
        deciding = (
            x for x, steps in node.after.items() if self.time(x) + steps == self.ready[node]
        )
        last = max(deciding, key=lambda each: each.number)
        if last.index == node.index:
            return "stays with the rest of", self.lines[last.index]
        return _dependence(last.form, node.form), self.lines[last.index]

    def _hazard(self, node: CodeNode, own: Footprint, time: int) -> tuple[str, CodeNode] | None:
        for steps in range(1, REACH + 1):
            pairs = [(each.form.footprint, own, each) for each in self.at.get(time - steps, ())]
            pairs += [(own, each.form.footprint, each) for each in self.at.get(time + steps, ())]
            for writer, reader, other in pairs:
                applies = other is not node and writer.writes & reader.reads
                if applies and distance(writer, reader) > steps:
                    worst = max(hazards(writer, reader, True), key=lambda each: each.steps)
                    return worst.rule.code, other
        return None

    def _forms(self, node: CodeNode, time: int) -> list[Form]:
        """As it is written, and perhaps reading what the step before forwards."""
        near = {k: x.form for k, x in node.sources.items() if self.time(x) == time - 1}
        updating = all(each.lowered.updates for each in near.values())
        return list(dict.fromkeys([node.form, forwarding_form(node, near if updating else {})]))

    def _is_tied(self, node: CodeNode, time: int) -> bool:
        """Whether some other work would come between it and the reader of its result."""
        between = (x for step in range(time, self.time(node) + 1) for x in self.at.get(step, ()))
        return node.mode is not Mode.EITHER and any(x.takes_step and x is not node for x in between)

    def attempt(self, node: CodeNode, index: int, unit: str) -> IdleSlot:
        """Tries the node in the last step of statement `index`."""
        time, slot = self.starts[index + 1] - 1, (self.lines[index], unit, self.lines[node.index])
        if self.ready[node] > time:
            return IdleSlot(*slot, "dependence", *self._last_dependence(node))
        held = {each.part: each for x in self.at.get(time, ()) for each in x.form.claims}
        for form in self._forms(node, time):
            if part := _taken(held, form):
                found = IdleSlot(*slot, "port", part)
            elif hazard := self._hazard(node, form.footprint, time):
                found = IdleSlot(*slot, "hazard", hazard[0], self.lines[hazard[1].index])
            elif self._is_tied(node, time):
                return IdleSlot(*slot, "forwarding")
            else:
                return IdleSlot(*slot, "fits", " by forwarding" * (form is not node.form))
        return found


def idle_slots(
    program: Sequence[Lowered], nodes: list[CodeNode], lines: list[int]
) -> Iterator[IdleSlot]:
    """For each step, and each idle unit that has an expression within reach."""
    steps = _Steps(program, nodes, lines)
    queues = {unit: [x for x in nodes if unit in x.form.units] for unit in arch.WORKING_UNITS}
    for index, lowered in enumerate(program):
        for unit, queue in queues.items() if lowered.steps else ():
            first = bisect_right(queue, index, key=lambda node: node.index)
            if first and queue[first - 1].index == index:
                continue
            end = steps.starts[index + 1]
            near = [x for x in queue[first : first + _CANDIDATES] if steps.time(x) < end + HORIZON]
            if tried := [each for each in near if steps.ready[each] < end] or near[:1]:
                yield nearest(steps.attempt(each, index, unit) for each in tried)

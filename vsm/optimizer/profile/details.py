"""The slow part of a profile: the lines, the needed nops, the idle slots, the lower bound.

It takes the optimiser's analyses, and so about a millisecond for two words. Each part is worked out
when it is first asked for.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import TYPE_CHECKING

from vsm import arch
from vsm.arch.shapes import templates
from vsm.arch.statements import Move, Step
from vsm.ir.lower import Lowered
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.gaps import judge_padding
from vsm.optimizer.analysis.regions import EVERYTHING, Range
from vsm.optimizer.profile.dead_stores import DeadStore, dead_stores
from vsm.optimizer.profile.idle import HORIZON, IdleSlot, idle_slots
from vsm.optimizer.scheduling.dependences import critical_path, graph
from vsm.optimizer.scheduling.nodes import CodeNode
from vsm.optimizer.scheduling.pressure import pressures
from vsm.optimizer.source.reading import without_empty_masks
from vsm.text.diagnostics import Problem
from vsm.text.listing import Listing
from vsm.text.source import code_of

if TYPE_CHECKING:
    from vsm.judge.testcase import Testcase

UNITS = (*arch.WORKING_UNITS, arch.MV)


@dataclass(frozen=True)
class Line:
    line: int
    text: str
    words: int
    units: dict[str, str]  # the mnemonic in each busy unit


@dataclass(frozen=True)
class Nop:
    line: int
    steps: int
    needed: int
    rule: str | None
    writer: int | None  # the two lines that need it
    reader: int | None

    def __str__(self) -> str:
        if not self.needed:
            return "can go"
        spare = f"; {self.steps - self.needed} can go" if self.needed < self.steps else ""
        return f"{self.rule}: lines {self.writer} and {self.reader}{spare}"


class Details:
    def __init__(self, listing: Listing, testcase: "Testcase | None" = None) -> None:
        self._given, self._testcase = listing, testcase

    def around(self, lines: range) -> "Details":
        """Of some lines alone, with as many steps on each side as the answers for them look at."""
        statements, numbers, source = self._given
        starts = list(
            accumulate(
                (x.repeat if type(x) is Step else 0 for x in templates(statements)), initial=0
            )
        )
        first, stop = bisect_left(numbers, lines.start), bisect_left(numbers, lines.stop)
        margin = HORIZON + arch.REACH + 1
        first = max(bisect_left(starts, starts[first] - margin) - 1, 0)
        part = slice(first, max(stop, bisect_left(starts, starts[stop] + margin)))
        return Details(Listing(statements[part], numbers[part], source))

    @cached_property
    def _listing(self) -> Listing:
        return without_empty_masks(self._given._replace(statements=list(self._given.statements)))

    @cached_property
    def _program(self) -> list[Lowered]:
        return each_lowered(self._listing.statements)

    @cached_property
    def _nodes(self) -> list[CodeNode]:
        return graph(self._program)

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        statements, numbers, source = self._given
        found = []
        for statement, number in zip(templates(statements), numbers, strict=True):
            text = code_of(source.line(number)).strip()
            if isinstance(statement, Move):
                found.append(Line(number, text, 1, {arch.MV: statement.opcode.mnemonic}))
            elif isinstance(statement, Step):
                units = {u: x.opcode.mnemonic for u, x in statement.units.items() if u in UNITS}
                found.append(Line(number, text, statement.repeat, units))
        return tuple(found)

    @cached_property
    def nops(self) -> tuple[Nop, ...]:
        numbers, found = self._given.lines, []
        for index, steps, needed, gap in judge_padding(self._program):
            rule, writer, reader = (
                (gap.code, numbers[gap.writer], numbers[gap.reader]) if gap else (None, None, None)
            )
            found.append(Nop(numbers[index], steps, needed, rule, writer, reader))
        return tuple(found)

    @cached_property
    def pressure(self) -> tuple[str, int]:
        """The busiest unit or port, and the steps that it needs."""
        return max(pressures(self._nodes).items(), key=itemgetter(1), default=("", 0))

    @cached_property
    def critical_path(self) -> int:
        return critical_path(self._nodes)

    @cached_property
    def idle(self) -> tuple[IdleSlot, ...]:
        return tuple(idle_slots(self._program, self._nodes, self._given.lines))

    @cached_property
    def dead_stores(self) -> tuple[DeadStore, ...]:
        kept = _kept(self._program, self._testcase)
        return () if kept is None else tuple(dead_stores(self._listing, kept))


def _kept(program: Sequence[Lowered], testcase: "Testcase | None") -> Sequence[Range] | None:
    if testcase is None:
        return EVERYTHING
    from vsm.optimizer.source.live_out import of_testcase  # only a testcase needs numpy

    try:
        return of_testcase(testcase, program)
    except Problem:  # its suffix reads a forwarding register, so no store is sure to be dead
        return None

"""The rules that look at neighbouring statements: hazards (H) and forwarding (F).

Programs are unrolled loops, so the check is an automaton over shapes, built as it is needed. Its
states are windows of the last few templates. A transition holds the tests on addresses that remain
for each row. Only a statement that fails one is built, and examined by `reports`.
"""

from itertools import count
from typing import NamedTuple

from vsm.arch import EMIT
from vsm.arch.shapes import Row, Shape, Shaped
from vsm.arch.statements import Move, Step
from vsm.ir.lower import Lowered, lower
from vsm.rules.hazards import BREAKABLE, Overlap, distance, footprint, overlaps
from vsm.rules.reports import Reporter
from vsm.rules.window import Earlier, Window, unfilled_lbf
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import Diagnostic
from vsm.text.listing import Listing

_KEPT_STATES = 1 << 15
# An `Overlap`, after the number of steps but nops that lie between its writer and the reader.
_Test = tuple[int, int, int, bytes]


class _State(NamedTuple):
    window: Window
    transitions: dict[Shape, "_Transition"]


class _Transition(NamedTuple):
    target: _State
    tests: list[_Test] | None  # None if every row must be examined
    works: bool  # whether it is a step that enters the window


class _Automaton(dict[Window, _State]):
    def __missing__(self, window: Window) -> _State:
        return self.setdefault(window, _State(window, {}))

    def transition(self, state: _State, shape: Shape) -> _Transition:
        template, window = shape.template, state.window
        if not isinstance(template, Step | Move):  # data lines seldom recur
            return _Transition(state, [], False)
        if isinstance(template, Step) and template.idle:
            found = _Transition(self[window.after_nops(template.repeat)], [], False)
        else:
            lowered = lower(template, window.context)
            target = self[window.after(shape, lowered)]
            found = _Transition(target, _tests(window, shape, lowered), isinstance(template, Step))
        state.transitions[shape] = found
        return found

    def forget(self) -> None:
        """States refer to each other, which would leave them to the garbage collector."""
        for state in self.values():
            state.transitions.clear()
        self.clear()


def _tests(window: Window, shape: Shape, reader: Lowered) -> list[_Test] | None:
    step = shape.template
    if not window.has_lbf and unfilled_lbf(reader):
        return None
    turns = isinstance(step, Step) and step.reads_turnaround and step.units[EMIT]
    if turns and window.turnaround_fault(turns):
        return None
    tests: list[_Test] = []
    for between, (found, writer) in enumerate(window.working()):
        pending = _overlaps(writer, Earlier(shape, reader), found)
        if pending is None:
            return None
        tests += [(between, *each) for each in pending]
    return tests


def _overlaps(writer: Earlier, reader: Earlier, found: int) -> tuple[Overlap, ...] | None:
    stores, loads = footprint(writer.lowered), footprint(reader.lowered)
    if not stores.writes & loads.reads & BREAKABLE[found]:
        return ()
    if writer.shape.slots or reader.shape.slots:
        return overlaps(stores, writer.shape, loads, reader.shape, found)
    return None if distance(stores, loads, False) > found else ()


def check(listing: Listing, tick: Tick | None = None) -> list[Diagnostic]:
    statements, reporter, automaton = Shaped.of(listing.statements), Reporter(listing), _Automaton()
    state = automaton[Window()]
    recent: tuple[Row, Row, Row] = (), (), ()  # of the steps but nops in the window, the last first
    for batch in batches(len(statements), tick, 1024):
        if len(automaton) > _KEPT_STATES:
            automaton.forget()
        for index, shape, row in zip(
            count(batch.start), statements.shapes[batch], statements.rows[batch]
        ):
            target, tests, works = state.transitions.get(shape) or automaton.transition(
                state, shape
            )
            suspect = tests is None
            for between, written, read, table in tests or ():
                if table[row[read] - recent[between][written]]:
                    suspect = True
            if suspect:
                window = reporter.examine(index, state.window)
                target = automaton.transition(automaton[window], shape).target
                if reporter.errors > limits.ERRORS:
                    return reporter.found
            state = target
            if works:
                recent = row, recent[0], recent[1]
    automaton.forget()
    return reporter.found

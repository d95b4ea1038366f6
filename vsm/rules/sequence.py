"""The rules that look at neighbouring statements: hazards (H) and forwarding (F).

Programs are unrolled loops, so the check is an automaton over shapes, built as it is needed. Its
states are windows of the last few templates. A transition holds the tests on addresses that remain
for each row. Only a statement that fails one is built, and examined by `reports`.
"""

from itertools import count
from typing import NamedTuple

from vsm.arch import EMIT
from vsm.arch.caches import statement_cache
from vsm.arch.shapes import Row, Shape, Shaped
from vsm.arch.statements import Move, Step
from vsm.ir.lower import Lowered, lower
from vsm.rules.hazards import BREAKABLE, Overlap, distance, footprint, overlaps
from vsm.rules.window import Earlier, Window, unfilled_lbf
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import Diagnostic
from vsm.text.listing import Listing

# How many transitions are kept during a check, and from one to the next.
_MOST_TRANSITIONS, _KEPT_TRANSITIONS = 1 << 15, 1 << 11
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
    size = 0  # its transitions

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
        self.size += 1
        return found

    def bound(self, most: int) -> None:
        """Starts anew if it is larger. A state that is in use stays right, with no transition."""
        if self.size > most:
            for state in list(self.values()):  # they refer to each other
                state.transitions.clear()
            self.clear()
            self.size = 0


@statement_cache(1)
def _shared() -> _Automaton:
    """An editor or a judge checks nearly the same shapes again and again."""
    return _Automaton()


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
    recurs = isinstance(listing.statements, Shaped)
    automaton = _shared() if recurs else _Automaton()
    try:
        return _check(listing, automaton, tick)
    finally:
        automaton.bound(_KEPT_TRANSITIONS * recurs)


def _check(listing: Listing, automaton: _Automaton, tick: Tick | None) -> list[Diagnostic]:
    statements, reporter = Shaped.of(listing.statements), None
    shapes, rows, transition = statements.shapes, statements.rows, automaton.transition
    state = automaton[Window()]
    recent: tuple[Row, Row, Row] = (), (), ()  # of the steps but nops in the window, the last first
    for batch in batches(len(statements), tick, 1024):
        automaton.bound(_MOST_TRANSITIONS)
        for index, shape, row in zip(count(batch.start), shapes[batch], rows[batch]):
            target, tests, works = state.transitions.get(shape) or transition(state, shape)
            suspect = tests is None
            for between, written, read, table in tests or ():
                if table[row[read] - recent[between][written]]:
                    suspect = True
            if suspect:
                from vsm.rules.reports import Reporter

                reporter = reporter or Reporter(listing)
                window = reporter.examine(index, state.window)
                target = transition(automaton[window], shape).target
                if reporter.errors > limits.ERRORS:
                    return reporter.found
            state = target
            if works:
                recent = row, recent[0], recent[1]
    return reporter.found if reporter else []

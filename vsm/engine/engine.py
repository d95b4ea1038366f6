"""Runs a program's statements in their order.

Here are the tags, the faults and the data lines, and the ops go through the interpreter. A compiled
engine, native or CUDA, takes every stretch of statements that holds none of those surprises.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from typing import Any

from vsm.arch import FORWARDS
from vsm.arch.shapes import templates
from vsm.arch.statements import DebugGet, HostLine
from vsm.engine import cells, debug, native
from vsm.engine.choice import Choice, settled
from vsm.engine.debug import Reading
from vsm.engine.plan import Plan
from vsm.engine.state import Cause, SourceLine, State
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.ir.stream import BULK, is_bulk, placed, stream
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, Problem, RunError
from vsm.text.listing import Listing

WINDOW = 1 << 13  # statements that are made ready at a time; each takes about 2 KB of code
# The latest plans are kept, for the programs that a machine runs again and again.
_KEPT_PLANS, _KEPT_BYTES = 32, 64 << 20


class Output:
    """Receives what a program prints. This one discards it."""

    def reading(self, reading: Reading) -> None:
        """Lines of `d get`."""

    def host(self, line: HostLine, data: bytes) -> None:
        """What an `e` line has read from PDM."""


class Engine:
    """Runs statements on one state."""

    def __init__(
        self,
        state: State,
        host_tags: Collection[int] = (),
        check_blocks: bool = True,
        choice: Choice = Choice(),
    ) -> None:
        self.state = state
        self.host_tags = host_tags
        self.check_blocks = check_blocks
        self.name, self.threads = settled(choice)
        self._driver: Callable[[State, Plan, int, int, int, bool], int] = native.run
        if self.name == "cuda":
            from vsm.engine.cuda import Gpu

            self._driver = Gpu(state).run
        self.stall: Diagnostic | None = None  # the wait that never ends, once one is met
        self._plans: dict[tuple[object, ...], Plan] = {}

    def run(
        self,
        listing: Listing,
        output: Output,
        part: range | None = None,
        goes_on: bool = True,
        tick: Tick | None = None,
    ) -> None:
        """Runs the statements in `part`. `goes_on`: more steps may follow on this state.

        `tick` gets the index of the next statement whenever the state stands right before one.
        """
        state, (statements, lines, source) = self.state, listing
        index, stop = (0, len(statements)) if part is None else (part.start, part.stop)
        window, plan = range(0), None
        try:
            while index < stop:
                if tick:
                    tick(index, stop)
                if index not in window:
                    window = range(index, min(index + WINDOW, stop))
                    plan, lowered = self._prepare(listing, window, goes_on or window.stop < stop)
                template = lowered[index - window.start]
                if plan and (count := self._compiled(plan, index - window.start)):
                    index += count
                elif template is BULK:
                    index = self._bulk(listing, index, stop, output)
                else:
                    own = template if state.stalled else placed(template, statements[index])
                    self._statement(own, (source, lines[index]), output)
                    index += 1
        except Problem as problem:
            raise RunError(source.diagnose(lines[index], problem)) from None

    def _prepare(
        self, listing: Listing, window: range, goes_on: bool
    ) -> tuple[Plan | None, list[Lowered]]:
        """The plan for a compiled engine, and the lowered templates."""
        state = self.state
        if self.name == "numpy":
            part = templates(listing.statements, slice(window.start, window.stop))
            return None, stream(part, state.context, goes_on)
        # A tag that nothing waits for counts up with every run, but a wait only asks if it is 1.
        tags = frozenset((tag, count == 1) for tag, count in state.finished.items())
        entry = state.context, state.invalid, tags
        key = id(listing.statements), window, goes_on, entry  # a plan keeps its statements alive
        if (plan := self._plans.get(key)) is None:
            plans = self._plans
            while (
                len(plans) >= _KEPT_PLANS or sum(len(x.code) for x in plans.values()) > _KEPT_BYTES
            ):
                del plans[next(iter(plans))]
            plan = plans[key] = Plan(listing, window, goes_on, state, self.host_tags)
        return plan, plan.templates

    def _compiled(self, plan: Plan, start: int) -> int:
        """How many statements from this position on the compiled engine has run."""
        state, stop = self.state, plan.stop_from(start)
        if stop == start or state.causes or state.stalled:
            return 0
        reached = self._driver(state, plan, start, stop, self.threads, self.check_blocks)
        if reached > start:
            plan.account(state, start, reached)
        return reached - start

    def _statement(self, lowered: Lowered, origin: SourceLine, output: Output) -> None:
        state, statement = self.state, lowered.statement
        if lowered.wait and not state.stalled:
            self._wait(lowered.wait, origin)
        if state.stalled and not isinstance(statement, DebugGet):  # the host's reads go on
            return
        if lowered.trap:
            raise RunError(origin[0].diagnose(origin[1], lowered.trap))
        causes = {}
        if isinstance(statement, HostLine):
            self._host(statement, output)
        elif lowered.ops:
            causes = self._ops([op for op in lowered.ops if not op.late], origin)
            self._ops([op for op in lowered.ops if op.late], origin)
        if lowered.updates:
            state.invalid, state.causes = lowered.spoils.union(causes), causes
            state.updated = origin
        if lowered.signal:
            state.signal(lowered.signal)
        state.steps += lowered.steps
        state.context = lowered.after

    def _ops(self, ops: Sequence[Op], origin: SourceLine) -> dict[str, tuple[Cause, ...]]:
        """All read, then all write. Returns why results that are forwarded are invalid."""
        from vsm.engine import interpreter, validity  # which most runs never need

        state, forwarded, pending = self.state, {}, []
        for op in ops:
            outcome = interpreter.evaluate(state, op)
            if not self.check_blocks:
                outcome = outcome._replace(malformed=None)
            causes = validity.check(state, op, outcome, origin)
            if causes and op.unit in FORWARDS:
                forwarded[FORWARDS[op.unit]] = causes
            pending += interpreter.writes(state, op, outcome)
        interpreter.commit(state, pending)
        return forwarded

    def _wait(self, tag: int, origin: SourceLine) -> None:
        """Takes the tag's completion, or stalls the chip for good."""
        count = self.state.finished.pop(tag, 0)
        if count > 1:
            message = f"{count} transfers with tag i{tag:02x} have finished since the last wait"
            advice = "wait for each transfer before its tag is used again"
            raise Problem("R3", message, help=advice)
        if not count and tag not in self.host_tags:
            advice = (
                f"if the host completes this tag, run with `--host-tag i{tag:02x}`, "
                f"or in Python `send` with `tag={tag:#04x}` first"
            )
            message = (
                f"this wait never ends: no earlier transfer with tag i{tag:02x} is left to wait for"
            )
            self.stall = origin[0].diagnose(origin[1], Problem("R7", message, help=advice))
            self.state.stalled = True

    def _bulk(self, listing: Listing, index: int, stop: int, output: Output) -> int:
        """Runs data lines that all read or all write, and returns the index after them."""
        statements = listing.statements
        reads = type(statements[index]) is DebugGet
        following = map(statements.__getitem__, range(index, min(stop, index + debug.BATCH)))
        alike = takewhile(lambda x: is_bulk(x) and (type(x) is DebugGet) == reads, following)
        run: list[Any] = list(alike)
        end = index + len(run)
        if reads:
            for reading in debug.readings(self.state, run, listing.lines[index:end]):
                output.reading(reading)
        else:
            for store in debug.stores(run):
                cells.write(self.state, store)
        return end

    def _host(self, line: HostLine, output: Output) -> None:
        blank = bytes(8 * line.target.count)
        (store,) = debug.stores([line._replace(payload=line.payload or blank)])
        if line.letter == "c":
            cells.write(self.state, store)
        elif line.letter == "e":
            output.host(line, cells.read(self.state, store.cells).astype(">u4").tobytes())

"""Runs a program's statements in their order.

Here are the tags, the faults and the data lines, and the ops go through the interpreter. A compiled
engine, native or CUDA, takes every stretch of statements that holds none of those surprises.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from vsm.arch import FORWARDS
from vsm.arch.statements import DebugGet, HostLine
from vsm.engine import cells, debug, interpreter, native, validity
from vsm.engine.choice import Choice, settled
from vsm.engine.debug import Reading
from vsm.engine.plan import Plan
from vsm.engine.state import Cause, SourceLine, State
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.ir.stream import BULK, is_bulk, stream
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, Problem, RunError
from vsm.text.listing import Listing

_KEPT_PLANS = 8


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
        lowered: list[Lowered] | None = None,
    ) -> None:
        """Runs the statements in `part`. `goes_on`: more steps may follow on this state.

        `lowered` is their `stream`, if the caller has it.
        """
        state, (statements, lines, source) = self.state, listing
        first, stop = (0, len(statements)) if part is None else (part.start, part.stop)
        plan = None if self.name == "numpy" else self._plan(listing, first, stop, goes_on, lowered)
        lowered = plan.lowered if plan else lowered
        lowered = lowered or stream(statements[first:stop], state.context, goes_on)
        index = first
        try:
            while index < stop:
                if tick:
                    tick(index, stop)
                if plan and (count := self._compiled(plan, index - first)):
                    index += count
                elif lowered[index - first] is BULK:
                    index = self._bulk(listing, index, stop, output)
                else:
                    self._statement(lowered[index - first], (source, lines[index]), output)
                    index += 1
        except Problem as problem:
            raise RunError(source.diagnose(lines[index], problem)) from None

    def _plan(
        self, listing: Listing, first: int, stop: int, goes_on: bool, lowered: list[Lowered] | None
    ) -> Plan:
        """A few are kept, for the programs that a machine runs again and again."""
        state, statements = self.state, listing.statements
        # A tag that nothing waits for counts up with every run, but a wait only asks if it is 1.
        tags = frozenset((tag, count == 1) for tag, count in state.finished.items())
        entry = state.context, state.invalid, tags
        key = id(statements), first, stop, goes_on, entry  # a plan keeps its statements alive
        if key not in self._plans:
            if len(self._plans) >= _KEPT_PLANS:
                del self._plans[next(iter(self._plans))]
            lowered = lowered or stream(statements[first:stop], state.context, goes_on)
            self._plans[key] = Plan(listing, first, lowered, state, self.host_tags)
        return self._plans[key]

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
        end, limit = index + 1, min(stop, index + debug.BATCH)
        while end < limit and is_bulk(statements[end]):
            if (type(statements[end]) is DebugGet) != reads:
                break
            end += 1
        run: Any = statements[index:end]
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

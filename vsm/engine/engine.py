"""The step loop. A distinct step is bound to the state once, into a list of small actions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from vsm import isa
from vsm.arith import kernels
from vsm.engine import alu, cells, debug, l1bm, l2bm, mau, mv, validity
from vsm.engine.debug import Reading
from vsm.engine.ports import Action, Binder, Workspace
from vsm.engine.state import SourceLine, State
from vsm.isa import ALU, COLLECT, EMIT, FORWARDS, MAU, MREAD, SPOILABLE
from vsm.isa.statements import DebugGet, DebugSet, Expression, HostLine, Move, Statement, Step
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, Problem, RunError
from vsm.text.listing import Listing

# In the order of their reads: a unit that reads a forwarding register before the one that fills it.
_UNITS: dict[str, Callable[[Binder, Expression], None]] = {
    COLLECT: l1bm.bind_collect,
    isa.L2BM: l2bm.bind,
    isa.DARW: l2bm.bind_dar_write,
    isa.MWRITE: mau.bind_write,
    MAU: mau.bind,
    ALU: alu.bind,
    EMIT: l1bm.bind_emit,
    MREAD: mau.bind_read,
}
# Every step fills these two registers, whatever it says. We do so only where one may be read.
_HIDDEN_READS = {"lbf": l1bm.hidden_read, "mreadf": mau.hidden_read}
_BOTH, _NEITHER = frozenset(_HIDDEN_READS), frozenset[str]()
_MOST_BOUND = 1 << 14
_TICK_EVERY = 64


class Output:
    """Receives what a program prints. This one discards it."""

    def reading(self, reading: Reading) -> None:
        """Lines of `d get`."""

    def host(self, line: HostLine, data: bytes) -> None:
        """What an `e` line has read from PDM."""


class _Bound(NamedTuple):
    actions: list[Action]
    reads: int  # how many of the actions come before the first write
    forwards: frozenset[str]  # the registers it reads that may be invalid
    leaves_invalid: frozenset[str]
    careful: bool  # it has a wait, a matrix product or a base register write


def _overwrites_turnaround(step: Step) -> bool:
    return step.updates and step.only_reads_turnaround


def _hidden_needs(
    statements: Sequence[Statement], first: int, goes_on: bool
) -> dict[int, frozenset[str]]:
    """For the steps whose hidden reads matter, the registers concerned."""
    used = {
        step: _BOTH
        & {*(each.place for each in step.inputs()), *["lbf"] * _overwrites_turnaround(step)}
        for step in {each for each in statements if type(each) is Step}
    }
    if goes_on:  # the run may also end at a wait
        used.update((step, _BOTH) for step in list(used) if isa.WAIT in step.units)
    needs, wanted = {}, _BOTH if goes_on else _NEITHER
    anywhere = any(used.values())
    for index in reversed(range(len(statements))):
        step = statements[index]
        if not (wanted or anywhere):
            break
        if type(step) is Step:
            if step.updates and wanted:
                needs[first + index], wanted = wanted, _NEITHER
            wanted |= used[step]
    return needs


class Engine:
    """Runs statements on one state."""

    def __init__(
        self, state: State, host_tags: Collection[int] = (), check_blocks: bool = True
    ) -> None:
        self.state = state
        self.space = Workspace(state, kernels.chosen())
        self.host_tags = host_tags
        self.check_blocks = check_blocks
        self.stall: Diagnostic | None = None  # the wait that never ends, once one is met
        self._bound: dict[object, _Bound] = {}

    def run(
        self,
        listing: Listing,
        output: Output,
        part: range | None = None,
        goes_on: bool = True,
        tick: Tick | None = None,
    ) -> None:
        """Runs the statements in `part`. `goes_on`: more steps may follow on this state."""
        statements, lines, source = listing
        index, stop = (0, len(statements)) if part is None else (part.start, part.stop)
        hidden = _hidden_needs(statements[index:stop], index, goes_on)
        state, known, next_tick = self.state, self._bound, 0
        try:
            while index < stop:
                if tick and index >= next_tick:
                    tick(index, stop)
                    next_tick = index + _TICK_EVERY
                step = statements[index]
                if type(step) is not Step:
                    index = self._other(listing, index, stop, output)
                    next_tick = index  # one MV or `d get` can take as long as many steps
                    continue
                key = (step, hidden[index]) if index in hidden else step
                bound = known.get(key) or self._bind(key, step, hidden.get(index, _NEITHER))
                if bound.careful or state.stalled or not bound.forwards.isdisjoint(state.invalid):
                    self._careful(step, bound, (source, lines[index]))
                else:
                    for action in bound.actions:
                        action()
                    state.steps += step.repeat
                    if step.updates:
                        state.invalid, state.causes = bound.leaves_invalid, {}
                        state.updated = source, lines[index]
                index += 1
        except Problem as problem:
            raise RunError(source.diagnose(lines[index], problem)) from None

    def _bind(self, key: object, step: Step, hidden: frozenset[str]) -> _Bound:
        binder, units = Binder(self.space, step), dict(step.units)
        for register in hidden:
            units.setdefault(isa.PRODUCERS[register], _HIDDEN_READS[register](step))
        if _overwrites_turnaround(step):
            units[COLLECT] = l1bm.OVERWRITE
        for unit, bind in _UNITS.items():
            if unit in units:
                bind(binder, units[unit])
        careful = (
            isa.WAIT in units
            or (MAU in units and units[MAU].is_product)
            or any(output.kind == "base" for output in step.outputs())
        )
        if len(self._bound) >= _MOST_BOUND:
            self._bound.clear()
        bound = self._bound[key] = _Bound(
            binder.reads + binder.all_writes(),
            len(binder.reads),
            SPOILABLE.intersection([operand.place for operand in step.inputs()]),
            SPOILABLE.difference([FORWARDS.get(unit) for unit in units]),
            careful,
        )
        return bound

    def _careful(self, step: Step, bound: _Bound, origin: SourceLine) -> None:
        state = self.state
        if state.stalled or (
            isa.WAIT in step.units and not self._wait(step.units[isa.WAIT].value, origin)
        ):
            return
        based = state.based
        self.space.malformed = False
        for action in bound.actions[: bound.reads]:
            action()
        self.space.malformed &= self.check_blocks
        doubtful = self.space.malformed or not bound.forwards.isdisjoint(state.invalid)
        causes = validity.check(self.space, step, origin) if doubtful else {}
        for action in bound.actions[bound.reads :]:
            action()
        state.steps += step.repeat
        if step.updates:
            state.invalid, state.causes = bound.leaves_invalid.union(causes), causes
            state.updated = origin
        if state.based != based:  # from now on, the addresses of that LM differ between PEs
            self.rebind()

    def rebind(self) -> None:
        """Call after a base register has first been written."""
        self._bound.clear()

    def _wait(self, tag: int, origin: SourceLine) -> bool:
        """Takes the tag's completion, or stalls the chip for good."""
        count = self.state.finished.pop(tag, 0)
        if count > 1:
            advice = "wait for each transfer before its tag is used again"
            raise Problem(
                "R3",
                f"{count} transfers with tag i{tag:02x} have finished since the last wait",
                help=advice,
            )
        if not count and tag not in self.host_tags:
            advice = f"if the host completes this tag, run with `--host-tag i{tag:02x}`"
            message = (
                f"this wait never ends: no earlier transfer with tag i{tag:02x} is left to wait for"
            )
            self.stall = origin[0].diagnose(origin[1], Problem("R7", message, help=advice))
            self.state.stalled = True
        return not self.state.stalled

    def _finish(self, tag: int) -> None:
        if tag:
            self.state.finished[tag] = self.state.finished.get(tag, 0) + 1

    def _other(self, listing: Listing, index: int, stop: int, output: Output) -> int:
        """Runs an MV or a run of data lines, and returns the index after it."""
        statements, first = listing.statements, listing.statements[index]
        if isinstance(first, Move):
            if not self.state.stalled:
                mv.transfer(self.state, first)
                self._finish(first.tag)
            return index + 1
        if isinstance(first, HostLine) and first.letter != "r":
            self._host(first, (listing.source, listing.lines[index]), output)
            return index + 1
        if isinstance(first, DebugGet) and not first.printable:
            raise Problem("R6", "a single word is printed with a dtype only: `d getf` or `d geth`")
        end, limit = index + 1, min(stop, index + debug.BATCH)
        while end < limit and _is_alike(first, statements[end]):
            end += 1
        run: Any = statements[index:end]
        if isinstance(first, DebugGet):
            for reading in debug.readings(self.state, run, listing.lines[index:end]):
                output.reading(reading)
        else:
            for store in debug.stores(run):
                cells.write(self.state, store)
        return end

    def _host(self, line: HostLine, origin: SourceLine, output: Output) -> None:
        if self.state.stalled or (line.wait and not self._wait(line.wait, origin)):
            return
        (store,) = debug.stores(
            [line._replace(payload=line.payload or bytes(8 * line.target.count))]
        )
        if line.letter == "c":
            cells.write(self.state, store)
        elif line.letter == "e":
            output.host(line, cells.read(self.state, store.cells).astype(">u4").tobytes())
        self._finish(line.tag)


def _is_alike(first: Statement, other: Statement) -> bool:
    if type(other) is DebugGet:
        return type(first) is DebugGet and other.printable
    writes = type(other) is DebugSet or (type(other) is HostLine and other.letter == "r")
    return writes and type(first) is not DebugGet

"""The chip as a Python object."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from vsm import host
from vsm.arch.chip import CLOCK_HZ, CYCLES
from vsm.arch.statements import Statement, Step
from vsm.arith.lanes import Array
from vsm.assembler.program import Program, assemble, listing_of, writes_dram
from vsm.engine import cells
from vsm.engine.choice import ENGINES, Choice
from vsm.engine.cursor import NO_SOURCE, Cursor
from vsm.engine.engine import Engine, Output
from vsm.engine.hardware import InFlight
from vsm.engine.initial import starting
from vsm.engine.state import State
from vsm.judge.selfcheck import Result, Watcher
from vsm.judge.testcase import Testcase, load_inputs
from vsm.rules.timing import Flight
from vsm.tensors import arguments, memories
from vsm.tensors.dtypes import as_array, dtype_named
from vsm.tensors.layout import MEMORIES, parse_layout
from vsm.tensors.ownership import USER, Claim, Ownership
from vsm.tensors.placement import Placement
from vsm.text import markup
from vsm.text.clock import Tick
from vsm.text.diagnostics import RunError, blaming, counted
from vsm.text.interrupts import safe_points
from vsm.text.listing import Listing
from vsm.text.progress import progress

_guarded = blaming("<machine>")  # for the limit on DRAM
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _exclusive(method: _Method) -> _Method:
    @wraps(method)
    def locked(machine: "Machine", *given: Any, **named: Any) -> Any:
        with machine.lock:
            return method(machine, *given, **named)

    return cast(_Method, locked)


@dataclass(frozen=True)
class Event:
    """A statement that has just run."""

    line: int
    text: str
    """Its source line."""
    steps: int
    """The PE steps that the machine has run so far."""
    dump: tuple[str, ...] = ()
    """What it printed."""


class Snapshot:
    """The whole state of a machine at one moment, with its place in the loaded program."""

    def __init__(self, state: State, cursor: Cursor | None = None, idle: int = 0) -> None:
        self._ownership = Ownership()
        self._state, self._cursor, self._idle = state, cursor or Cursor(), idle

    def __repr__(self) -> str:
        return f"<Snapshot after {counted(self._state.steps, 'step')}>"


class MemoryView:
    """A table of values by location. It shows as text, and in a notebook as HTML."""

    def __init__(self, caption: str, labels: list[str], values: Array) -> None:
        self._caption = caption
        self._header = ["", *(f"+{k}" for k in range(values.shape[-1]))]
        rows = values.reshape(len(labels), -1).tolist()
        self._rows = [
            [label, *(f"{value:.7g}" if isinstance(value, float) else str(value) for value in row)]
            for label, row in zip(labels, rows, strict=True)
        ]

    def __repr__(self) -> str:
        rows = [self._header, *self._rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([self._caption, *("  ".join(map(str.rjust, row, widths)) for row in rows)])

    def _repr_html_(self) -> str:
        return markup.table(self._caption, self._header, self._rows)


class Machine:
    """A whole MN-Core 2. It keeps its state from one run to the next.

    `dirty` starts the memories from junk, made from `seed`, in place of zeros. A `wait` for one
    of `host_tags`, such as 16 or "i10", ends at once, as if a host had completed it.

    With `hardware`, each MV takes effect as late as the waits allow, so that a missing `wait`
    gives stale data, as it can on a board.

    `engine` is "native", the default if it is built, "numpy" or "cuda". All give the same bits.
    The native one uses at most `threads` threads, by default one for each core.
    """

    lock: "threading.RLock"
    """Each call holds it. Hold it yourself to keep other threads out between several calls."""

    def __init__(
        self,
        *,
        dirty: bool = False,
        seed: int = 0,
        host_tags: Collection[int | str] = (),
        hardware: bool = False,
        engine: str | None = None,
        threads: int | None = None,
    ) -> None:
        if engine is not None and arguments.text("engine", engine) not in ENGINES:
            raise ValueError(f"`engine` is one of {', '.join(map(repr, ENGINES))}, not {engine!r}")
        threads = None if threads is None else arguments.whole("threads", threads, least=1)
        self._choice = Choice(engine, threads)
        self._host_tags = arguments.tags(host_tags)
        initial = starting(arguments.flag("dirty", dirty), arguments.whole("seed", seed))
        self._hardware = arguments.flag("hardware", hardware)
        self.lock = threading.RLock()
        self._ownership = Ownership()
        self._start(State(initial=initial), Cursor(), 0)

    def _start(self, state: State, cursor: Cursor, idle: int) -> None:
        self._engine = Engine(state, self._host_tags, choice=self._choice)
        self._cursor = cursor
        self._idle = idle  # the cycles that the PEs of a board would have spent without a step

    def _claim(self, *written: Claim) -> None:
        self._ownership = self._ownership.after(*written)

    @property
    def _state(self) -> State:
        return self._engine.state

    @property
    def steps(self) -> int:
        """The PE steps run so far."""
        return self._state.steps

    @property
    def board_cycles(self) -> int:
        """The estimated time of all runs so far on a board, one after the other.

        The MVs and waits of a program count once it has reached its end.
        """
        return CYCLES * self.steps + self._idle

    @property
    def board_seconds(self) -> float:
        """`board_cycles` as a time."""
        return self.board_cycles / CLOCK_HZ

    @_exclusive
    def send(
        self, values: Any, *, offset: int = 0, tag: int | str = 0, dtype: str | None = None
    ) -> None:
        """Stores an array in the PDM of group 0, in row-major order, as a host does.

        `offset` counts bytes. It and the size are multiples of 8. A `tag` other than 0 ends one
        `wait` for it. `dtype` follows the array unless it is named.
        """
        host.send(self._state, values, dtype, offset, arguments.host_tag(tag))
        self._claim(Claim.whole("p", USER))

    @_exclusive
    def receive(self, count: int, dtype: str, *, offset: int = 0, tag: int | str = 0) -> Array:
        """Reads `count` elements from the PDM of group 0, from the byte `offset`, as a host does.

        A `tag` other than 0 takes one finished transfer with that tag, whether or not the kernel
        has waited for it too. Raises `RunError` if there is none.
        """
        return host.receive(
            self._state, count, dtype, offset, arguments.host_tag(tag), self._finish
        )

    @_exclusive
    @_guarded
    def write(self, layout: str, values: Any, *, base: int = 0, dtype: str | None = None) -> None:
        """Stores an array by layout, such as `((4:2), (2:1, 4_PE:1, 2_W:1))@LM0`.

        Every member of a level that the layout lacks gets a copy. `base` counts words in LM and
        GRF, long words elsewhere. `dtype` follows the array unless it is named; numpy's float16
        is converted to the chip's own Half. Lanes of a written long word that hold no element
        become zero.
        """
        parsed = parse_layout(layout)
        array, element = as_array(values, dtype or parsed.dtype)
        placement = Placement(parsed, array.shape, element, base)
        for store in placement.stores(array):
            cells.write(self._state, store)
        self._claim(Claim(parsed.place, *placement.span, USER))

    @_exclusive
    @_guarded
    def read(
        self,
        layout: str,
        dtype: str | None = None,
        *,
        base: int = 0,
        shape: tuple[int, ...] | None = None,
    ) -> Array:
        """Reads an array by layout, from member 0 of each level that the layout lacks.

        `dtype` is a Dtype such as "Float" or "Int"; "Half" comes back as float32. `shape` cuts
        off the layout's padding.
        """
        parsed = parse_layout(layout)
        name = dtype or parsed.dtype
        if name is None:
            raise ValueError('name a Dtype, such as "Float" or "Int"')
        given = (parsed.shape or parsed.capacity) if shape is None else shape
        sizes = tuple(arguments.whole("shape", n) for n in (given if np.ndim(given) else [given]))
        placement = Placement(parsed, sizes, dtype_named(name), base)
        return placement.gather(lambda where: cells.read(self._state, where))

    @_exclusive
    @_guarded
    def get(
        self, memory: str, address: int = 0, count: int = 1, *, at: str = "", dtype: str = "UInt"
    ) -> Array:
        """Reads `count` consecutive elements of a memory, such as "LM0", "GRF1", "T" or "DRAM".

        `at` is a location such as "n0c0b0m0". The result has an axis for each level that it
        leaves open, then one for the elements. `dtype` is a Dtype, of which the unsigned ones
        give the raw bits, or "BlockDouble", "BlockFloat", "BlockPseudo" or "BlockHalf".
        """
        return memories.get(self._state, memory, address, count, at, dtype)[1]

    @_exclusive
    @_guarded
    def set(
        self, memory: str, address: int, values: Any, *, at: str = "", dtype: str | None = None
    ) -> None:
        """The inverse of `get`. Leading axes of `values` broadcast over the open levels."""
        where = memories.set_values(self._state, memory, address, values, at, dtype)
        self._claim(
            Claim(where.place, where.first // 2, (where.first + where.words + 1) // 2, USER)
        )

    @_exclusive
    @_guarded
    def view(
        self,
        memory: str,
        address: int = 0,
        count: int = 8,
        *,
        at: str = "n0c0b0m0",
        dtype: str = "Float",
    ) -> MemoryView:
        """What `get` reads, as a table with a row for each location."""
        where, values = memories.get(self._state, memory, address, count, at, dtype)
        return MemoryView(f"{memory} from address {address}, as {dtype}", where.labels(), values)

    @_exclusive
    def write_inputs(self, testcase: Testcase) -> None:
        """Stores the inputs of a testcase, to try a solution step by step."""
        if not isinstance(testcase, Testcase):
            raise TypeError("expected a Testcase; `vsm.Testcase.load` reads one from a file")
        load_inputs(testcase, self._state)
        self._claim(*(Claim.whole(place, USER) for place in MEMORIES.values()))

    @_exclusive
    def load(self, program: Program | str) -> None:
        """Makes a program or source text the one that `step` works through."""
        program = program if isinstance(program, Program) else assemble(program)
        cursor = self._cursor
        flying = cursor.in_flight()
        if cursor.index and not cursor.at_end:  # it is given up, and with it its waits
            self._run_moves(flying)
            flying = []
        self._cursor = Cursor.start(program, self._hardware, flying)
        self._ownership = self._ownership.after_run(
            listing_of(program).source.text, writes_dram(program)
        )

    @_exclusive
    def step(self) -> Event | None:
        """Runs the next statement of the loaded program. Returns None at its end."""
        if self._cursor.at_end:
            return None
        dump: list[str] = []
        return self._advance(Watcher(self._cursor.listing, dump.extend, checks=False), dump)[1]

    def _advance(self, watcher: Watcher, dump: list[str]) -> tuple[Statement, Event]:
        """Runs one statement, after the MVs that take effect before it."""
        _, schedule, index = self._cursor
        listing, index = self._cursor.listing, schedule.index(schedule.position(index))
        printed, line = len(dump), listing.lines[index]
        self._execute(watcher, index + 1)
        event = Event(line, listing.source.line(line), self.steps, tuple(dump[printed:]))
        return listing.statements[index], event

    def _execute(self, output: Output, stop: int, tick: Tick | None = None) -> None:
        """After Ctrl-C, a fault or a wait that never ends, the cursor is where the run stopped."""
        cursor, engine = self._cursor, self._engine
        program, schedule, first = cursor
        assert program is not None
        ends = stop == len(cursor.listing.statements)
        idle = program.board_cycles - program.cycles if ends else 0

        def reach(index: int, total: int) -> None:
            if not engine.stall:
                self._cursor = Cursor(program, schedule, index)
            if index - 1 not in schedule.effects:  # a wait and its MVs stay together
                safe_point()
            if tick:
                tick(index, total)

        with safe_points() as safe_point:
            try:
                engine.run(cursor.listing, output, range(first, stop), tick=reach)
                if engine.stall:
                    raise RunError(engine.stall)
            finally:
                engine.stall, engine.state.stalled = None, False  # the machine stays usable
            self._cursor = Cursor(program, schedule, stop)
            self._idle += idle

    def _run_moves(self, flights: Sequence[Flight]) -> None:
        """Lets MVs take effect outside any program."""
        if flights:
            moves = Listing([each.move for each in flights], [1] * len(flights), NO_SOURCE)
            self._engine.run(moves, Output())

    def _finish(self, tag: int) -> None:
        """The host waits for an MV in flight."""
        flying = InFlight(self._cursor.in_flight())
        if done := flying.receive(tag):
            cursor = self._cursor.resumed(self._hardware, list(flying.flights.values()))
            with safe_points() as safe_point:
                safe_point()
                self._run_moves(done)
                self._cursor = cursor

    @_exclusive
    def run(
        self, program: Program | str, *, hook: Callable[["Machine", Event], object] | None = None
    ) -> Result:
        """Runs a program or source text, and checks its `# expect=` comments.

        `hook` is called after each PE statement. Raises `AssemblyError` for source that is
        rejected, and `RunError` for a fault or a `wait` that never ends. After that, or after
        Ctrl-C, `step` goes on with the statement at which the run stopped.
        """
        if hook is not None and not callable(hook):
            raise arguments.wrong_type("hook", "a function", hook)
        self.load(program)
        loaded, schedule, _ = self._cursor
        assert loaded is not None
        steps, cycles = self.steps, self.board_cycles
        dump: list[str] = []
        watcher = Watcher(listing_of(loaded), dump.extend)
        if hook is None:
            with progress("running") as tick:
                self._execute(watcher, len(self._cursor.listing.statements), tick)
        while hook is not None and self._cursor.program is loaded and not self._cursor.at_end:
            statement, event = self._advance(watcher, dump)
            if isinstance(statement, Step):
                hook(self, event)
        steps, cycles = self.steps - steps, self.board_cycles - cycles
        warnings, flying = [*watcher.warnings, *schedule.warnings], len(self._cursor.in_flight())
        return Result(watcher.comparisons, dump, steps, warnings, cycles, flying)

    @_exclusive
    def snapshot(self) -> Snapshot:
        """A copy of the whole state, which `restore` can bring back any number of times."""
        snapshot = Snapshot(self._state.copy(), self._cursor, self._idle)
        snapshot._ownership = self._ownership
        return snapshot

    @_exclusive
    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to the state, the program and the position of a snapshot."""
        if not isinstance(snapshot, Snapshot):
            raise arguments.wrong_type("snapshot", "a Snapshot", snapshot)
        cursor = snapshot._cursor
        self._start(snapshot._state.copy(), cursor, snapshot._idle)
        self._ownership = snapshot._ownership
        if cursor.schedule.hardware != self._hardware:  # it comes from another machine
            self._run_moves(cursor.in_flight())
            self._cursor = cursor.resumed(self._hardware, [])

    @_exclusive
    def __getstate__(self) -> dict[str, Any]:
        """A copy needs an engine of its own: this one knows its programs by their identity."""
        return vars(self) | {"_engine": self._state.copy(), "lock": None}

    def __setstate__(self, given: dict[str, Any]) -> None:
        vars(self).update(given, lock=threading.RLock())
        self._start(given["_engine"], self._cursor, self._idle)

    def __repr__(self) -> str:
        flying = len(self._cursor.in_flight())
        note = f", {counted(flying, 'MV')} in flight" * bool(flying)
        return f"<Machine after {counted(self.steps, 'step')}{note}>"

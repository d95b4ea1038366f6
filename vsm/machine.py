"""The chip as a Python object."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from vsm import host
from vsm.arch.chip import CLOCK_HZ, CYCLES
from vsm.arch.statements import Step
from vsm.arith.lanes import Array
from vsm.assembler.program import Program, assemble, listing_of
from vsm.engine import cells
from vsm.engine.choice import ENGINES, Choice
from vsm.engine.engine import Engine
from vsm.engine.initial import starting
from vsm.engine.state import State
from vsm.judge.selfcheck import Result, Watcher
from vsm.judge.testcase import Testcase, load_inputs
from vsm.tensors import arguments, memories
from vsm.tensors.dtypes import as_array, dtype_named
from vsm.tensors.layout import parse_layout
from vsm.tensors.placement import Placement
from vsm.text import markup
from vsm.text.clock import Tick
from vsm.text.diagnostics import RunError, blaming, counted
from vsm.text.progress import progress

_guarded = blaming("<machine>")  # for the limit on DRAM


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

    def __init__(self, state: State, program: Program | None, position: int, idle: int) -> None:
        self._state, self._program, self._position, self._idle = state, program, position, idle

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

    `engine` is "native", the default if it is built, "numpy" or "cuda". All give the same bits.
    The native one uses at most `threads` threads, by default one for each core.
    """

    def __init__(
        self,
        *,
        dirty: bool = False,
        seed: int = 0,
        host_tags: Collection[int | str] = (),
        engine: str | None = None,
        threads: int | None = None,
    ) -> None:
        if engine is not None and arguments.text("engine", engine) not in ENGINES:
            raise ValueError(f"`engine` is one of {', '.join(map(repr, ENGINES))}, not {engine!r}")
        threads = None if threads is None else arguments.whole("threads", threads, least=1)
        self._choice = Choice(engine, threads)
        self._host_tags = arguments.tags(host_tags)
        initial = starting(arguments.flag("dirty", dirty), arguments.whole("seed", seed))
        self._start(State(initial=initial), None, 0, 0)

    def _start(self, state: State, program: Program | None, position: int, idle: int) -> None:
        self._engine = Engine(state, self._host_tags, choice=self._choice)
        self._program, self._position = program, position
        self._idle = idle  # the cycles that the PEs of a board would have spent without a step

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

    def send(
        self, values: Any, *, offset: int = 0, tag: int | str = 0, dtype: str | None = None
    ) -> None:
        """Stores an array in the PDM of group 0, in row-major order, as a host does.

        `offset` counts bytes. It and the size are multiples of 8. A `tag` other than 0 ends one
        `wait` for it. `dtype` follows the array unless it is named.
        """
        host.send(self._state, values, dtype, offset, arguments.host_tag(tag))

    def receive(self, count: int, dtype: str, *, offset: int = 0, tag: int | str = 0) -> Array:
        """Reads `count` elements from the PDM of group 0, from the byte `offset`, as a host does.

        A `tag` other than 0 takes one finished transfer with that tag, whether or not the kernel
        has waited for it too. Raises `RunError` if there is none.
        """
        return host.receive(self._state, count, dtype, offset, arguments.host_tag(tag))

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
        for store in Placement(parsed, array.shape, element, base).stores(array):
            cells.write(self._state, store)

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

    @_guarded
    def set(
        self, memory: str, address: int, values: Any, *, at: str = "", dtype: str | None = None
    ) -> None:
        """The inverse of `get`. Leading axes of `values` broadcast over the open levels."""
        memories.set_values(self._state, memory, address, values, at, dtype)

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

    def write_inputs(self, testcase: Testcase) -> None:
        """Stores the inputs of a testcase, to try a solution step by step."""
        if not isinstance(testcase, Testcase):
            raise TypeError("expected a Testcase; `vsm.Testcase.load` reads one from a file")
        load_inputs(testcase, self._state)

    def load(self, program: Program | str) -> None:
        """Makes a program or source text the one that `step` works through."""
        self._program = program if isinstance(program, Program) else assemble(program)
        self._position = 0

    def step(self) -> Event | None:
        """Runs the next statement of the loaded program. Returns None at its end."""
        program = self._program
        if program is None or self._position >= len(listing_of(program).statements):
            return None
        dump: list[str] = []
        return self._advance(program, Watcher(listing_of(program), dump.extend, checks=False), dump)

    def _advance(self, program: Program, watcher: Watcher, dump: list[str]) -> Event:
        listing = listing_of(program)
        printed, line = len(dump), listing.lines[self._position]
        self._execute(program, watcher, range(self._position, self._position + 1))
        return Event(line, listing.source.line(line), self.steps, tuple(dump[printed:]))

    def _execute(
        self, program: Program, watcher: Watcher, part: range, tick: Tick | None = None
    ) -> None:
        listing = listing_of(program)
        self._engine.run(listing, watcher, part, tick=tick)
        stall, self._engine.stall = self._engine.stall, None
        if stall:
            self._state.stalled = False  # so that the machine stays usable
            raise RunError(stall)
        self._position = part.stop
        if part.stop == len(listing.statements):
            self._idle += program.board_cycles - program.cycles

    def run(
        self, program: Program | str, *, hook: Callable[["Machine", Event], object] | None = None
    ) -> Result:
        """Runs a program or source text, and checks its `# expect=` comments.

        `hook` is called after each PE statement. Raises `AssemblyError` for source that is
        rejected, and `RunError` for a fault or a `wait` that never ends.
        """
        if hook is not None and not callable(hook):
            raise arguments.wrong_type("hook", "a function", hook)
        self.load(program)
        assert self._program is not None
        program, listing = self._program, listing_of(self._program)
        steps, cycles = self.steps, self.board_cycles
        dump: list[str] = []
        watcher = Watcher(listing, dump.extend)
        end = len(listing.statements)
        if hook is None:
            with progress("running") as tick:
                self._execute(program, watcher, range(end), tick)
        while hook is not None and self._program is program and self._position < end:
            statement = listing.statements[self._position]
            event = self._advance(program, watcher, dump)
            if isinstance(statement, Step):
                hook(self, event)
        steps, cycles = self.steps - steps, self.board_cycles - cycles
        return Result(watcher.comparisons, dump, steps, watcher.warnings, cycles)

    def snapshot(self) -> Snapshot:
        """A copy of the whole state, which `restore` can bring back any number of times."""
        return Snapshot(self._state.copy(), self._program, self._position, self._idle)

    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to the state, the program and the position of a snapshot."""
        if not isinstance(snapshot, Snapshot):
            raise arguments.wrong_type("snapshot", "a Snapshot", snapshot)
        self._start(snapshot._state.copy(), snapshot._program, snapshot._position, snapshot._idle)

    def __getstate__(self) -> dict[str, Any]:
        """A copy needs an engine of its own: this one knows its programs by their identity."""
        return vars(self) | {"_engine": self._state.copy()}

    def __setstate__(self, given: dict[str, Any]) -> None:
        vars(self).update(given)
        self._start(given["_engine"], self._program, self._position, self._idle)

    def __repr__(self) -> str:
        return f"<Machine after {counted(self.steps, 'step')}>"

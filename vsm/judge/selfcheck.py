"""Programs that carry their own expectations in `# expect=` comments."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby

import numpy as np

from vsm.arch.chip import CLOCK_HZ, CYCLES
from vsm.arch.shapes import templates
from vsm.arch.statements import DebugGet, HostLine
from vsm.assembler.program import Program, listing_of
from vsm.engine import cells
from vsm.engine.debug import Reading, run_store
from vsm.engine.dump import dump_lines
from vsm.engine.engine import Engine, Output
from vsm.engine.hardware import Schedule
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.state import State
from vsm.judge.compare import Checked, Comparison, expectation
from vsm.judge.notes import parse_notes
from vsm.syntax import bulk
from vsm.syntax.expectations import expects, misplaced, overlooked
from vsm.text import markup
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, InputError, Problem, RunError, counted
from vsm.text.listing import Listing
from vsm.text.source import Source, comment_of

_DEFAULT_DTYPES = {"d": "Double", "f": "Float", "h": "Half"}
Printer = Callable[[list[str]], object]


class Result(Checked):
    """What a run printed, and how its `# expect=` comments fared."""

    dump: list[str]
    """The lines of `d get` statements, in the vendor's format."""
    steps: int
    """The PE steps that ran."""
    board_cycles: int
    """The estimated time of the run on a board, with MVs and waits."""
    diagnostics: tuple[Diagnostic, ...]
    """Warnings, as for comments that look like expectations and were not checked."""
    in_flight: int
    """In the hardware mode, how many MVs have not taken effect, since no wait has covered them."""

    def __init__(
        self,
        comparisons: Sequence[Comparison],
        dump: list[str],
        steps: int,
        diagnostics: Sequence[Diagnostic] = (),
        board_cycles: int = 0,
        in_flight: int = 0,
    ) -> None:
        super().__init__(comparisons)
        self.diagnostics = tuple(diagnostics)
        self.dump = dump
        self.steps = steps
        self.board_cycles = board_cycles
        self.in_flight = in_flight

    def __bool__(self) -> bool:
        """Whether no value is wrong."""
        return not self.wrong

    @property
    def cycles(self) -> int:
        """Four for each step."""
        return CYCLES * self.steps

    @property
    def board_seconds(self) -> float:
        """`board_cycles` as a time."""
        return self.board_cycles / CLOCK_HZ

    def __str__(self) -> str:
        checked = counted(self.correct + self.wrong, "value") + " checked"
        values = f"{checked}, {f'{self.wrong:,}' if self.wrong else 'none'} wrong; " * bool(
            self._comparisons
        )
        if unread := sum(each.code == "J5" for each in self.diagnostics):
            values += f"{counted(unread, 'comment')} not checked; "
        if self.in_flight:
            values += f"{counted(self.in_flight, 'MV')} still in flight; "
        return f"{values}{counted(self.steps, 'step')}, {counted(self.cycles, 'cycle')}"

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _repr_html_(self) -> str:
        dump = "\n".join(map(markup.text, self.dump[: markup.ROWS]))
        if len(self.dump) > markup.ROWS:
            dump += f"\nand {counted(len(self.dump) - markup.ROWS, 'more line')}"
        summary = markup.notes(self.diagnostics) + f"<p>{self}</p>"
        return f"<pre>{dump}</pre>" * bool(dump) + summary + self._tensors_html()


class Watcher(Output):
    """Prints the dump, and compares it with the expectations in the listing's comments."""

    def __init__(
        self,
        listing: Listing,
        printer: Printer,
        host_printer: Printer | None = None,
        checks: bool = True,
    ) -> None:
        self.source = listing.source
        self.printer = printer
        self.host_printer = host_printer or printer
        self.checks = checks and "expect" in self.source.text
        self.warnings = overlooked(self.source) if checks else []
        self.comparisons: list[Comparison] = []
        self._compared = 0  # the last line with an expectation
        for statement, line in (
            zip(templates(listing.statements), listing.lines, strict=True) if self.checks else ()
        ):
            # An expectation that nothing reads would pass unnoticed.
            if type(statement) is not DebugGet and misplaced(comment_of(self.source.line(line))):
                problem = Problem("J2", "`# expect=` belongs on a `d get` line")
                raise InputError(self.source.diagnose(line, problem))

    def reading(self, reading: Reading) -> None:
        self.printer(dump_lines(reading))
        if not self.checks:
            return
        found, row = [], 0
        for line, rows in groupby(reading.lines):
            count = sum(1 for _ in rows)
            comment = comment_of(self.source.line(line))
            if expects(comment) and line != self._compared:
                found.append((comment, line, row, count))
                self._compared = line
            row += count
        if found:
            comments, lines, firsts, units = zip(*found, strict=True)
            read = reading.cells._replace(length=reading.words.shape[1])
            for notes in parse_notes(
                comments, lines, self.source, _DEFAULT_DTYPES.get(reading.dtype, "")
            ):
                expected = expectation(
                    notes, read, np.array(firsts), np.array(units), lines, self.source
                )
                self.comparisons.append(
                    Comparison(expected._replace(cells=reading.cells), reading.words)
                )

    def host(self, line: HostLine, data: bytes) -> None:
        self.host_printer([f"{line.text}: {data.hex().upper()}"])


def read_with_dram(source: Source) -> tuple[Program, Callable[[State], None]]:
    """The program of `.asm` text, and apart from it the work of the `r` lines at its start.

    A host sends its inputs as such lines, too many to make a statement of each.
    """
    from vsm.assembler.machinecode import read_asm

    runs = bulk.leading_dram(source.text)
    firsts = list(accumulate((len(run.addresses) for run in runs), initial=source.first))

    def fill_dram(state: State) -> None:
        for run, line in zip(runs, firsts, strict=False):
            try:
                cells.write(state, run_store(run))
            except Problem as problem:
                raise RunError(source.diagnose(line, problem)) from None

    rest = source.text[runs[-1].stop if runs else 0 :]
    return read_asm(Source(rest, source.name, firsts[-1])), fill_dram


def run_alone(
    program: Program,
    watcher: Watcher,
    initial: Initial,
    host_tags: Sequence[int] = (),
    tick: Tick | None = None,
    prepare: Callable[[State], None] | None = None,
    hardware: bool = False,
) -> tuple[Result, Diagnostic | None]:
    """Runs a whole program on the PEs that it needs. Also returns a wait that never ended.

    `prepare` may fill DRAM first.
    """
    schedule = Schedule([listing_of(program)], hardware)
    (listing,), needs = schedule.listings, Needs()
    needs.program(listing.statements)
    if initial.seed is not None:
        needs.dirty()
    engine = Engine(State(needs.shape(), initial), host_tags)
    if prepare:
        prepare(engine.state)
    engine.run(listing, watcher, goes_on=False, tick=tick)
    warnings, flying = [*watcher.warnings, *schedule.warnings], len(schedule.in_flight())
    result = Result(watcher.comparisons, [], engine.state.steps, warnings, in_flight=flying)
    return result, engine.stall

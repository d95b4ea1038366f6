"""Testcases, and judging a solution on one."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from vsm.arch.shapes import templates
from vsm.arch.statements import DebugGet, DebugSet, HostLine
from vsm.assembler.program import Program, Reader, in_order, listing_of, translate
from vsm.engine import cells
from vsm.engine.debug import Reading
from vsm.engine.engine import Engine, Output
from vsm.engine.initial import Initial, starting
from vsm.engine.pruning import Needs
from vsm.engine.shape import Shape
from vsm.engine.state import State
from vsm.judge import reader
from vsm.judge.compare import Comparison
from vsm.judge.verdict import ACCEPTED, FAULTED, INVALID, REJECTED, Verdict, byte_count
from vsm.rules import sequence as rules
from vsm.syntax.shapes import parse_shapes
from vsm.tensors import arguments
from vsm.tensors.dtypes import DTYPES
from vsm.text import source as files
from vsm.text.clock import Tick
from vsm.text.diagnostics import (
    AssemblyError,
    Diagnostic,
    InputError,
    Problem,
    RunError,
    blaming,
    counted,
)
from vsm.text.listing import Listing
from vsm.text.output import write_file
from vsm.text.progress import progress
from vsm.text.source import Path, Source

if TYPE_CHECKING:
    from vsm.judge.writer import Tensor


class Options(NamedTuple):
    """The flags of the vendor's judge.py, the hardware mode, and what a problem adds."""

    dirty: bool = False
    enable_get: bool = False
    enable_set: bool = False
    device: str = "noto"
    verbose: bool = False
    hardware: bool = False
    junk_seed: int | None = None  # for junk of its own, also in DRAM and PDM
    must_end: bool = False  # a wait that never ends is a fault

    @property
    def mode(self) -> str:
        return "auto-stride" if self.device == "lime" else "flat"

    @property
    def initial(self) -> Initial:
        if self.junk_seed is not None:
            return starting(self.dirty, self.junk_seed)
        return Initial(0 if self.dirty else None, "zero" if self.device == "noto" else "unique")


class _Wiring:
    """How a testcase's inputs and outputs reach the states of one shape."""

    def __init__(self, testcase: "Testcase", shape: Shape) -> None:
        self.shape = shape
        self.inputs = [cells.writing(shape, store) for store in testcase._stores]
        self.outputs = [cells.reading(shape, output.cells) for output in testcase._outputs]


class _Dump(Output):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def reading(self, reading: Reading) -> None:
        from vsm.engine.dump import dump_lines

        self.lines += dump_lines(reading)


class Testcase:
    """A problem of the contest: inputs, expected outputs and their places on the chip.

    It is parsed once, and can judge any number of solutions.
    """

    __test__ = False  # pytest would take it for a test class

    def __init__(self, text: str, name: str = "<testcase>") -> None:
        """Reads the text of a testcase. Raises `InputError` if it is broken."""
        self._source = source = Source(text, os.fspath(name))
        self._parts = parts = reader.find_parts(source)
        self._stores = list(reader.inputs(source, parts.inputs))
        self._outputs = [
            o
            for block in reader.blocks(source, parts.outputs)
            for o in reader.outputs(source, block)
        ]
        if not self._outputs:
            raise InputError(Diagnostic("J1", "the testcase has no output lines", self.name))
        if not any(e.notes.can_fail for output in self._outputs for e in output.expectations):
            problem = Problem("J1", "the testcase checks no value, so it would accept anything")
            raise InputError(source.diagnose(self._outputs[0].block.lines[0], problem))
        self._suffix = Source(parts.suffix.text(source), self.name, parts.suffix.first)
        self._suffix_programs: dict[Options, Program] = {}
        self._wiring: _Wiring | None = None  # for the last shape, which most solutions share
        self._needs = Needs()
        for store in self._stores:
            self._needs.load(store.cells)
        for output in self._outputs:
            self._needs.observe(output.cells)

    @classmethod
    def load(cls, path: Path) -> "Testcase":
        """Reads a testcase file, which may be xz-compressed."""
        return cls(files.read_text(path), files.display_name(path))

    @classmethod
    def from_arrays(
        cls, inputs: Sequence["Tensor"], outputs: Sequence["Tensor"], *, suffix: str = ""
    ) -> "Testcase":
        """Makes a testcase in the official format. `suffix` is VSM that runs after the solution.

        Raises `ValueError` if an array does not fit its layout or its Dtype.
        """
        from vsm.judge.writer import testcase_text

        return cls(testcase_text(inputs, outputs, suffix))

    @property
    def name(self) -> str:
        """What diagnostics and rankings call it."""
        return self._source.name

    @property
    def text(self) -> str:
        """The contents of its file."""
        return self._source.text

    @property
    def inputs(self) -> list["Tensor"]:
        """The input blocks that have a header."""
        from vsm.judge.blocks import tensors

        return tensors(self._source, self._parts.inputs)

    @property
    def outputs(self) -> list["Tensor"]:
        """The output blocks that have a header."""
        from vsm.judge.blocks import tensors

        return tensors(self._source, self._parts.outputs)

    def save(self, path: Path) -> None:
        """Writes the file, xz-compressed if its name ends in `.xz`."""
        data = files.encode(self.text)
        if files.display_name(path).endswith(".xz"):
            import lzma

            data = lzma.compress(data)
        write_file(path, [data])

    def judge(
        self,
        source: str,
        *,
        name: str = "<solution>",
        dirty: bool = False,
        enable_get: bool = False,
        enable_set: bool = False,
    ) -> Verdict:
        """Judges the source text of a solution. A bad solution is a verdict, not an exception.

        `dirty` starts the on-chip memories from junk. `d get` and `d set` statements of the
        solution are dropped unless they are enabled.
        """
        options = Options(
            arguments.flag("dirty", dirty),
            arguments.flag("enable_get", enable_get),
            arguments.flag("enable_set", enable_set),
        )
        with progress("judging") as tick:
            return judge(self, source, os.fspath(name), options, tick)

    def __repr__(self) -> str:
        values = sum(len(each.rows) for output in self._outputs for each in output.expectations)
        return f"<Testcase {self.name}: {counted(values, 'value')} checked>"


def stores_of(testcase: Testcase) -> list[cells.Store]:
    return testcase._stores


def output_cells(testcase: Testcase) -> list[cells.Cells]:
    return [output.cells for output in testcase._outputs]


def sections_of(testcase: Testcase) -> tuple[Source, reader.Parts, list[reader.OutputLines]]:
    return testcase._source, testcase._parts, testcase._outputs


def input_dtype(testcase: Testcase) -> str:
    """The Dtype of its inputs, if they all have the same one."""
    blocks = reader.blocks(testcase._source, testcase._parts.inputs)
    names = {name for block in blocks for name in re.findall(r" / (\w+) @", block.texts[0])}
    return names.pop() if len(names) == 1 and names <= DTYPES.keys() - {"String"} else ""


def _wired(testcase: Testcase, shape: Shape) -> _Wiring:
    wiring = testcase._wiring
    if wiring is None or wiring.shape != shape:
        wiring = testcase._wiring = _Wiring(testcase, shape)
    return wiring


def load_inputs(testcase: Testcase, state: State) -> None:
    with blaming(testcase.name):
        for write in _wired(testcase, state.shape).inputs:
            write(state)


def load_beside(path: Path, solution: Path) -> Testcase:
    """Loads the testcase of a command line, where the two files are easily swapped."""
    try:
        return Testcase.load(path)
    except InputError as error:
        first = error.diagnostics[0]
        lacks_marker = first.code == "J1" and first.help
        if lacks_marker and files.INSERTION_MARKER in files.read_text(solution):
            message = "the two files are swapped: this one is the solution"
            raise InputError(Diagnostic("T5", message, first.file, help=first.help)) from None
        raise


def needs_of(testcase: Testcase) -> Needs:
    """What its inputs and outputs require of the simulated part of the chip."""
    return testcase._needs.copy()


def assemble_solution(
    source: Source, options: Options, tick: Tick | None, parse: Reader = parse_shapes
) -> Program:
    """Without the data lines that the judge drops, but with a warning about them."""
    kinds = (
        HostLine,
        *[DebugGet] * (not options.enable_get),
        *[DebugSet] * (not options.enable_set),
    )
    dropped: list[int] = []

    def select(listing: Listing) -> Listing:
        drops = [type(each) in kinds for each in templates(listing.statements)]
        dropped.extend(compress(listing.lines, drops))
        return listing.take([k for k, drop in enumerate(drops) if not drop]) if dropped else listing

    program = translate(source, options.mode, True, tick, select, parse)
    # Some people paste their solution into a copy of the testcase, which is fine.
    if not program.score and files.INSERTION_MARKER in source.lines:
        line = source.first + source.lines.index(files.INSERTION_MARKER)
        advice = "the order is `vsm judge TESTCASE SOLUTION`"
        raise AssemblyError(
            source.diagnose(line, Problem("T5", "this is a testcase, not a solution", help=advice))
        )
    if dropped:
        more = f" and {len(dropped) - 1:,} more" * (len(dropped) > 1)
        advice = "`--enable-get` and `--enable-set` keep debug statements"
        problem = Problem("W5", f"the judge drops this data line{more}", help=advice)
        program.warnings += (source.diagnose(dropped[0], problem, "warning"),)
    return program


def suffix_program(testcase: Testcase, options: Options) -> Program | None:
    if not testcase._suffix.text.strip():
        return None
    try:
        if options not in testcase._suffix_programs:
            testcase._suffix_programs[options] = assemble_solution(testcase._suffix, options, None)
    except AssemblyError as error:
        raise InputError(*error.diagnostics) from None
    return testcase._suffix_programs[options]


def _boundary_warnings(solution: Source, suffix: Source, tick: Tick | None) -> list[Diagnostic]:
    """The vendor assembles the two apart, and so accepts a hazard between them."""
    try:
        both = Source(f"{solution.text}\n{suffix.text}", f"{solution.name} + suffix")
    except InputError:  # too long together
        return []
    # Their shapes are parsed and lowered already, and nothing is encoded again.
    found = in_order(rules.check(parse_shapes(both, tick)[0], tick), both.name)
    advice = "the hazard spans the end of the solution, where the contest's judge does not look"
    hazards = [each for each in found if each.code[0] == "H"]
    return [replace(each, code="W6", severity="warning", help=advice) for each in hazards]


def judge(
    testcase: Testcase,
    text: str,
    name: str,
    options: Options,
    tick: Tick | None = None,
    parse: Reader = parse_shapes,
) -> Verdict:
    suffix = suffix_program(testcase, options)
    try:
        source = Source(text, name)
        program = assemble_solution(source, options, tick, parse)
    except (AssemblyError, InputError) as error:
        return Verdict(REJECTED, None, 0, error.diagnostics)
    warnings, size = list(program.warnings), byte_count(source.lines)
    listings = [listing_of(program)]
    if suffix:
        warnings += _boundary_warnings(source, testcase._suffix, tick)
        listings.append(listing_of(suffix))
    if options.hardware:
        from vsm.engine.hardware import Schedule

        schedule = Schedule(listings, True)
        listings, warnings = schedule.listings, warnings + schedule.warnings
    needs = needs_of(testcase)
    needs.program([each for listing in listings for each in templates(listing.statements)])
    if options.dirty:
        needs.dirty()
    state = State(needs.shape(), options.initial)
    engine, dump = Engine(state), _Dump()
    load_inputs(testcase, state)
    try:
        for listing in listings:
            goes_on = listing is not listings[-1]
            engine.run(listing, dump, None, goes_on, tick)
        if engine.stall and options.must_end:
            raise RunError(replace(engine.stall, help="give an earlier MV this tag"))
    except RunError as error:
        return Verdict(FAULTED, program, size, [*warnings, *error.diagnostics], dump=dump.lines)
    if engine.stall:  # the vendor's emulator ends normally, so the frozen state is judged
        warnings.append(replace(engine.stall, severity="warning", help="nothing after it runs"))
    with blaming(testcase.name):
        words = [read(state) for read in _wired(testcase, state.shape).outputs]
    pairs = list(zip(testcase._outputs, words, strict=True))
    comparisons = [Comparison(each, read) for output, read in pairs for each in output.expectations]
    sets = options.enable_set and DebugSet in map(type, templates(listings[0].statements))
    verdict = Verdict(
        INVALID if sets else ACCEPTED,
        program,
        size,
        warnings,
        comparisons,
        dump.lines,
        options.mode == "flat",
    )
    if options.verbose:
        for output, read in pairs:
            dump.reading(Reading(output.cells, "d", read, output.block.texts, output.block.lines))
        verdict._emulator_output = dump.lines
    return verdict

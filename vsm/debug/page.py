"""The trace as a page: where that of a testcase opens, and `vsm.trace`, which shows it inline."""

from collections.abc import Iterable, Sequence
from html import escape

from vsm import named
from vsm.arch.chip import LEVELS, Location
from vsm.assembler.program import Program, listing_of
from vsm.debug.causes import question
from vsm.debug.causes.places import Halves
from vsm.debug.causes.walk import Walk
from vsm.debug.job import Job
from vsm.debug.tracing import formats
from vsm.debug.tracing.tracer import Opening, Trace, chosen_pes
from vsm.engine.initial import starting
from vsm.ir.spaces import SPACES
from vsm.judge.compare import comparisons_of
from vsm.judge.pattern import pattern
from vsm.judge.testcase import Options, Testcase
from vsm.syntax.datalines import parse_location
from vsm.tensors import arguments
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem
from vsm.text.output import write_file
from vsm.text.progress import progress
from vsm.text.source import Path, Source, encode

FIRST_PE = (0,) * len(LEVELS)


def opening(job: Job, tick: Tick | None = None) -> Opening:
    """The verdict, and the last op in a PE that has a share in the first wrong value."""
    verdict = job.outcome(tick)
    if not verdict.wrong:
        return Opening([str(verdict)], bool(verdict))
    comparisons = comparisons_of(verdict)
    chosen = question.choose(comparisons)
    lines = [str(verdict), chosen.text(comparisons), *pattern(comparisons, chosen.output)]
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    found = Opening(lines, False)
    for link in walk.links(question.seeds(job, walk.state, comparisons, chosen, False)):
        if link.op and not found.unit:
            found = Opening(lines, False, link.position, link.op.unit)
        for touch in (*link.wrote, *link.spared) if link.op else ():
            if link.op and SPACES[touch.access.space].level == "p":
                pe = Halves.of(touch.where(walk.state), touch.chosen).locations(walk.state.shape)[0]
                cycle = int(touch.chosen.any(axis=(1, 2)).argmax())
                return Opening(lines, False, link.position, link.op.unit, cycle, tuple(pe.tolist()))
    return found


def opened(
    job: Job,
    locations: Sequence[Location],
    steps: range | None,
    lines: range | None,
    tick: Tick | None = None,
) -> Trace:
    """A trace for the page. With no locations, it follows the PE of the first wrong value."""
    start = opening(job, tick) if job.testcase else Opening()
    return Trace(job, chosen_pes(locations or [start.pe or FIRST_PE]), steps, lines, tick, start)


class TracePage:
    """What each unit read and wrote in each cycle. A notebook shows it as the interactive page."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._html = "".join(formats.html(trace, trace.job.dtype))

    def save(self, path: Path) -> None:
        """Writes the page as one HTML file that loads nothing else."""
        write_file(path, [encode(self._html)])

    def __str__(self) -> str:
        """The trace as `vsm trace` prints it."""
        return "".join(formats.text(self._trace, self._trace.job.dtype))

    def __repr__(self) -> str:
        return f"<TracePage of {self._trace.job.main.source.name}>"

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's script and styles apart from the notebook's.
        frame = 'sandbox="allow-scripts" style="width:100%;height:560px;border:1px solid #8884"'
        return f'<iframe title="vsm trace" {frame} srcdoc="{escape(self._html)}"></iframe>'


def trace(
    program: Program | str,
    testcase: Testcase | None = None,
    *,
    pes: str | Sequence[str] = (),
    steps: range | None = None,
    lines: range | None = None,
    dirty: bool = False,
    hardware: bool = False,
    name: str = "<source>",
) -> TracePage:
    """Traces a program on a new machine, or as the solution of a testcase.

    `pes` are locations such as "n0c0b0m1": by default the PE behind the first wrong value, or else
    the first PE. `dirty` and `hardware` are as for a `Machine`. Raises `AssemblyError` for source
    that is rejected. A fault ends the trace.
    """
    for label, given, kind, wanted in (
        ("program", program, Program | str, "a Program or source text"),
        ("testcase", testcase, Testcase | None, "a Testcase"),
        ("pes", pes, Iterable, "a location or a list of them"),
        ("steps", steps, range | None, "a range"),
        ("lines", lines, range | None, "a range"),
        ("name", name, str, "text"),
    ):
        if not isinstance(given, kind):
            raise arguments.wrong_type(label, wanted, given)
        if isinstance(given, range) and given.step != 1:
            raise ValueError(f"`{label}` counts up by 1, not by {given.step}")
    options = Options(arguments.flag("dirty", dirty), hardware=arguments.flag("hardware", hardware))
    if testcase:
        source = Source(program, name) if isinstance(program, str) else listing_of(program).source
        job = Job.solving(testcase, source, options)
    else:
        program = named.assemble(program, name) if isinstance(program, str) else program
        job = Job(program, starting(options.dirty, 0), options=options)
    return page_of(job, pes, steps, lines)


def page_of(
    job: Job, pes: str | Sequence[str], steps: range | None = None, lines: range | None = None
) -> TracePage:
    try:
        texts = pes.split(",") if isinstance(pes, str) else pes
        locations = [parse_location(arguments.text("pes", each)) for each in texts]
    except Problem as problem:
        raise ValueError(f"`pes`: {problem.message}") from None
    try:
        with progress("tracing") as tick:
            return TracePage(opened(job, locations, steps, lines, tick))
    except Problem as problem:
        raise ValueError(problem.message) from None

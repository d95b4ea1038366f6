"""`vsm.why` and `vsm.trace`."""

from collections.abc import Iterable, Sequence

from vsm import named
from vsm.assembler.program import Program, listing_of
from vsm.debug.causes import answer
from vsm.debug.causes.explanation import Explanation
from vsm.debug.causes.table import RowLimits
from vsm.debug.job import Job
from vsm.debug.page import TracePage, page_of
from vsm.engine.initial import starting
from vsm.judge.testcase import Options, Testcase
from vsm.problems import problem as problems
from vsm.tensors import arguments
from vsm.text.diagnostics import Problem
from vsm.text.progress import progress
from vsm.text.source import Source

_ROWS = 40


def _require_ranges(**ranges: range | None) -> None:
    for label, given in ranges.items():
        if not isinstance(given, range | None):
            raise arguments.wrong_type(label, "a range", given)
        if given is not None and given.step != 1:
            raise ValueError(f"`{label}` counts up by 1, not by {given.step}")


def _job(
    program: Program | str,
    testcase: Testcase | problems.Attempt | None,
    dirty: bool,
    hardware: bool,
    name: str,
) -> Job:
    if not isinstance(program, Program | str):
        raise arguments.wrong_type("program", "a Program or source text", program)
    if not isinstance(testcase, Testcase | problems.Attempt | None):
        raise arguments.wrong_type("testcase", "a Testcase or an Attempt", testcase)
    name = arguments.text("name", name)
    options = Options(arguments.flag("dirty", dirty), hardware=arguments.flag("hardware", hardware))
    if isinstance(testcase, problems.Attempt):
        options = problems.options_for(testcase.problem, testcase.seed, options)
        testcase = testcase.testcase
    if testcase:
        source = Source(program, name) if isinstance(program, str) else listing_of(program).source
        return Job.solving(testcase, source, options)
    program = named.assemble(program, name) if isinstance(program, str) else program
    return Job(program, starting(options.dirty, 0), options=options)


def why(
    program: Program | str,
    testcase: Testcase | problems.Attempt | None = None,
    *,
    index: str = "",
    lines: range | None = None,
    height: int | None = _ROWS,
    dirty: bool = False,
    hardware: bool = False,
    name: str = "<source>",
) -> Explanation:
    """Finds the lines that produced a wrong value of a testcase, or of an `# expect=` comment.

    With the `Attempt` of a problem, it explains the run on that seed. `index` is another value than
    the first wrong one, as in "Out(1)[3,4]". `lines` chooses the rows. The most telling of them are
    kept, for a text of `height` lines; None keeps all. Raises `AssemblyError` for source that is
    rejected, and `ValueError` if no such value is checked.
    """
    _require_ranges(lines=lines)
    height = None if height is None else arguments.whole("height", height, 1)
    limits = RowLimits(height, lines=lines, advice="`lines=` and `height=None` show them")
    index, job = arguments.text("index", index), _job(program, testcase, dirty, hardware, name)
    try:
        with progress("explaining") as tick:
            return answer.of_run(job, index, limits, tick)
    except Problem as problem:
        raise ValueError(problem.message) from None


def trace(
    program: Program | str,
    testcase: Testcase | problems.Attempt | None = None,
    *,
    pes: str | Sequence[str] = (),
    steps: range | None = None,
    lines: range | None = None,
    dirty: bool = False,
    hardware: bool = False,
    name: str = "<source>",
) -> TracePage:
    """Traces a program on a new machine, or as the solution of a testcase or of an `Attempt`.

    `pes` are locations such as "n0c0b0m1": by default the PEs behind the first wrong value, or else
    the first MAB. `dirty` and `hardware` are as for a `Machine`. Raises `AssemblyError` for source
    that is rejected. A fault ends the trace.
    """
    _require_ranges(steps=steps, lines=lines)
    if not isinstance(pes, Iterable):
        raise arguments.wrong_type("pes", "a location or a list of them", pes)
    return page_of(_job(program, testcase, dirty, hardware, name), pes, steps, lines)

"""`vsm why`."""

from typing import Any

import click

from vsm.cli import jobs, options, terminal
from vsm.cli.main import REJECTED, WRONG_VALUES
from vsm.debug.causes import answer
from vsm.debug.causes.table import RowLimits
from vsm.debug.job import Job
from vsm.judge.compare import comparisons_of
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem, RunError, printable
from vsm.text.progress import progress


@click.command()
@jobs.arguments
@click.option(
    "-i",
    "--index",
    default="",
    metavar="INDEX",
    help="The value to explain, as in 3,4 or Out(1)[3,4].  [default: the first wrong one]",
)
@click.option("--lines", metavar="A-B", callback=options.span, help="Only the rows of these lines.")
@click.option("--all", "everything", is_flag=True, help="Every row, not only a screenful.")
@click.pass_context
def why(
    ctx: click.Context, /, index: str, lines: range | None, everything: bool, **given: Any
) -> None:
    """Show the lines that produced a wrong value, back to the inputs.

    Runs SOLUTION on TESTCASE, or a FILE with `# expect=` comments.
    """
    job = jobs.load(ctx, warns=False, **given)
    firsts = {each.code: each for each in reversed(job.program.warnings)}
    warnings = [f"warning[{k}] line {each.line}: {each.message}" for k, each in firsts.items()]
    terminal.write_lines(list(map(printable, warnings)), err=True)
    limits = (RowLimits() if everything else jobs.screen(len(warnings) + 1))._replace(lines=lines)
    with progress("explaining") as tick:
        try:
            status, text = _explained(job, index, limits, tick)
        except Problem as problem:
            raise click.UsageError(str(problem)) from None
    terminal.write_lines(text)
    ctx.exit(status)


def _explained(job: Job, index: str, limits: RowLimits, tick: Tick | None) -> tuple[int, list[str]]:
    try:
        outcome = job.outcome(tick)
        problems = [each for each in outcome.diagnostics if each not in job.program.warnings]
    except RunError as error:
        problems = list(error.diagnostics)
    terminal.report_briefly(problems)
    if any(each.severity == "error" for each in problems):
        return REJECTED, answer.of_fault(job, limits, tick)
    if not (comparisons := comparisons_of(outcome)):
        raise Problem(
            "",
            "the program checks no value",
            help="give a TESTCASE first, or use `why` in `vsm debug`",
        )
    text = answer.of_output(job, comparisons, index, limits, tick)
    return (WRONG_VALUES, text) if outcome.wrong else (0, [f"no value is wrong: {outcome}", *text])

"""`vsm why`."""

import json
from typing import Any

import click

from vsm.cli import jobs, options, terminal
from vsm.cli.main import REJECTED, WRONG_VALUES
from vsm.debug.causes import answer
from vsm.debug.causes.explanation import FAULT, RIGHT, WRONG
from vsm.debug.causes.table import RowLimits
from vsm.text.diagnostics import Problem, printable
from vsm.text.progress import progress

_STATUS = {RIGHT: 0, WRONG: WRONG_VALUES, FAULT: REJECTED}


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
@options.as_json
@click.pass_context
def why(
    ctx: click.Context,
    /,
    index: str,
    lines: range | None,
    everything: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Show the lines that produced a wrong value, back to the inputs.

    Runs SOLUTION on TESTCASE, or a FILE with `# expect=` comments.
    """
    job = jobs.load(ctx, warns=False, **given)
    firsts = {each.code: each for each in reversed(job.program.warnings)}
    warnings = [f"warning[{k}] line {each.line}: {each.message}" for k, each in firsts.items()]
    terminal.write_lines(list(map(printable, warnings)), err=True)
    limits = (RowLimits() if everything or as_json else jobs.screen(len(warnings) + 1))._replace(
        lines=lines
    )
    with progress("explaining") as tick:
        try:
            found = answer.of_run(job, index, limits, tick)
        except Problem as problem:
            raise click.UsageError(str(problem)) from None
    terminal.report_briefly(found.diagnostics)
    terminal.write_lines([json.dumps(found.to_dict())] if as_json else found.text_lines())
    ctx.exit(_STATUS[found.status])

"""`vsm trace`."""

import os
import sys
from contextlib import nullcontext
from typing import Any

import click

from vsm.arch.chip import Location
from vsm.cli import jobs, options, terminal
from vsm.debug.page import Page
from vsm.debug.tracing.formats import FORMATS
from vsm.debug.tracing.records import TYPES
from vsm.debug.tracing.tracer import FIRST_PE, Trace, chosen_pes
from vsm.syntax.datalines import parse_location
from vsm.text.diagnostics import Problem, RunError
from vsm.text.progress import progress

_FORMS = [*FORMATS, "html"]


@click.command()
@jobs.arguments
@click.option(
    "--pe",
    "locations",
    multiple=True,
    metavar="LOCATION",
    callback=options.each_read_by(lambda text: map(parse_location, text.split(","))),
    help="A PE to follow, or several, as in n0c0b0m1. May be repeated.  "
    "[default: n0c0b0m0p0; on a page, the PEs behind the first wrong value]",
)
@click.option(
    "--steps", metavar="A-B", callback=options.span, help="Only these steps, counted from 0."
)
@click.option("--lines", metavar="A-B", callback=options.span, help="Only these source lines.")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMS),
    help="[default: by the ending of OUT, else text]",
)
@click.option(
    "--dtype",
    type=click.Choice(TYPES, case_sensitive=False),
    metavar="DTYPE",
    help="A type such as Float, for the values to which no opcode has given one.",
)
@options.output
@click.pass_context
def trace(
    ctx: click.Context,
    /,
    locations: list[Location],
    steps: range | None,
    lines: range | None,
    form: str | None,
    dtype: str | None,
    output: str | None,
    **given: Any,
) -> None:
    """Record what each unit reads and writes in each cycle, and where each value comes from.

    Runs FILE, or SOLUTION on the inputs of TESTCASE. After a fault, the trace ends at its line.
    """
    job = jobs.load(ctx, **given)
    ending = os.path.splitext(output or "")[1][1:].lower()
    form, dtype = form or (ending if ending in _FORMS else "text"), dtype or job.dtype
    on_screen = output in (None, "-") and sys.stdout.isatty()
    with nullcontext() if on_screen else progress("tracing") as tick:
        try:
            if form == "html":
                page = Page(job, locations, steps, lines, tick)
                recording, text = page.trace, page.html(dtype)
            else:
                recording = Trace(job, chosen_pes(locations or [FIRST_PE]), steps, lines, tick)
                text = FORMATS[form](recording, dtype)
        except Problem as problem:
            raise click.UsageError(str(problem)) from None
        terminal.deliver(text, output)
    if recording.fault:
        raise RunError(recording.fault)

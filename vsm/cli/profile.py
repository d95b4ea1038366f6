"""`vsm profile`."""

import json
import os
from contextlib import suppress

import click

from vsm.arch import WORKING_UNITS
from vsm.cli import options, terminal
from vsm.optimizer.profile import report as profiling
from vsm.optimizer.profile.trace_events import trace_events
from vsm.text import source as files
from vsm.text.progress import progress

_MOST_DRAWN = 2000  # rich takes a millisecond for a row


@click.command()
@click.argument("file")
@options.as_json
@options.mode
@click.option("--summary", is_flag=True, help="Leave out the grid of lines and units.")
@click.option("--lines", metavar="A-B", callback=options.span, help="Only these lines of the grid.")
@click.option(
    "--details",
    is_flag=True,
    help=f"Explain every line, also of more than {profiling.LONG:,} statements.",
)
@click.option(
    "--unit",
    type=click.Choice(WORKING_UNITS, case_sensitive=False),
    help="Say what blocks each idle slot of this unit.",
)
@click.option("--testcase", metavar="FILE", help="A store is dead unless its outputs depend on it.")
@click.option(
    "--timeline",
    metavar="OUT.json",
    help="Write when each unit and DRAM works, and each stall, for ui.perfetto.dev.",
)
def profile(
    file: str,
    as_json: bool,
    mode: str,
    summary: bool,
    lines: range | None,
    details: bool,
    unit: str | None,
    testcase: str | None,
    timeline: str | None,
) -> None:
    """Show what FILE keeps busy, what blocks the rest, where its cycles go, and a lower bound."""
    if lines and (summary or as_json):
        raise click.UsageError("--lines is for the grid, which --summary and --json leave out")
    for given in filter(None, (file, testcase)) if timeline else ():
        with suppress(OSError):
            if os.path.samefile(given, str(timeline)):
                raise click.UsageError(f"--timeline would overwrite {files.display_name(given)}")
    problem = None
    if testcase is not None:
        from vsm.judge.testcase import load_beside

        problem = load_beside(testcase, file)
    text, name = files.read_text(file), files.display_name(file)
    details = details or bool(unit and not lines)
    found = profiling.profile(text, name=name, testcase=problem, mode=mode, details=details)
    if timeline == "-":
        terminal.deliver(trace_events(profiling.timeline_of(found)), None)
        return
    if timeline is not None:
        found.save_timeline(timeline)
    if as_json:
        with progress("profiling"):
            fields = found.to_dict()
        click.echo(json.dumps(fields))
        return
    if not summary and (lines or profiling.is_detailed(found)):
        _show_grid(found, unit, lines)
    terminal.write(f"{found}\n")


def _show_grid(found: profiling.Profile, unit: str | None, lines: range | None) -> None:
    with progress("profiling"):
        header, rows, spare = profiling.grid(found, unit, lines)
    if lines and not rows:
        raise click.UsageError("no PE or MV statement lies in the range of --lines")
    if len(rows) <= _MOST_DRAWN:
        terminal.table(header, rows, spare, left=range(1, len(header)))
    else:
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        terminal.write_lines(
            ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
        )
    terminal.write("\n")

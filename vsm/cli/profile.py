"""`vsm profile`."""

import json

import click

from vsm.arch import WORKING_UNITS
from vsm.cli import options, terminal
from vsm.optimizer.profile import report as profiling
from vsm.text import source as files

_MOST_DRAWN = 2000  # rich takes a millisecond for a row


@click.command()
@click.argument("file")
@options.as_json
@click.option("--summary", is_flag=True, help="Leave out the grid of lines and units.")
@click.option(
    "--unit",
    type=click.Choice(WORKING_UNITS, case_sensitive=False),
    help="Say what blocks each idle slot of this unit.",
)
@click.option("--testcase", metavar="FILE", help="A store is dead unless its outputs depend on it.")
def profile(
    file: str, as_json: bool, summary: bool, unit: str | None, testcase: str | None
) -> None:
    """Show what FILE keeps busy, what blocks the rest, which nops it needs, and a lower bound."""
    problem = None
    if testcase is not None:
        from vsm.judge.testcase import load_beside

        problem = load_beside(testcase, file)
    found = profiling.profile(
        files.read_text(file), name=files.display_name(file), testcase=problem
    )
    if as_json:
        click.echo(json.dumps(found.to_dict()))
        return
    if not summary:
        header, rows, spare = profiling.grid(found, unit)
        if len(rows) <= _MOST_DRAWN:
            terminal.table(header, rows, spare, left=range(1, len(header)))
        else:
            widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
            terminal.write_lines(
                ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
            )
        terminal.write("\n")
    terminal.write(f"{found}\n")

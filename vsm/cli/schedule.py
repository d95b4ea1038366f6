"""`vsm schedule`."""

import click

from vsm.cli import options, terminal
from vsm.optimizer.in_order import without_names
from vsm.optimizer.schedule import checked, shorten
from vsm.text import source as files
from vsm.text.progress import progress

for_hardware = click.option(
    "--hardware", is_flag=True, help="Add the tags and waits that a board needs; aim at its time."
)


@click.command()
@click.argument("file")
@options.output
@click.option("--nops-only", is_flag=True, help="Keep the order and only set the gaps.")
@for_hardware
def schedule(file: str, output: str | None, nops_only: bool, hardware: bool) -> None:
    """Make FILE legal and as short as we can find. It needs no nops at all.

    Both versions are run on random state first; if they differ, nothing is written.
    """
    source = without_names(files.read_source(file))
    with progress("scheduling") as tick:
        text = shorten(source, nops_only, tick, hardware)
        before, after, uncovered = checked(source, text, hardware)
    terminal.report_briefly([*after.warnings, *uncovered])
    terminal.deliver([text], output)
    grew = f", with the {'steps' if hardware else 'nops'} that were missing" * (
        after.score > before.score
    )
    terminal.write(f"score {before.score:,} -> {after.score:,}{grew}\n", err=True)

"""`vsm schedule`."""

import click

from vsm.assembler.program import listing_of
from vsm.cli import options, terminal
from vsm.optimizer.cover import lost_cover
from vsm.optimizer.schedule import shorten, verified
from vsm.text import source as files


@click.command()
@click.argument("file")
@options.output
@click.option("--nops-only", is_flag=True, help="Keep the order and only set the gaps.")
def schedule(file: str, output: str | None, nops_only: bool) -> None:
    """Make FILE legal and as short as we can find. It needs no nops at all.

    Both versions are run on random state first; if they differ, nothing is written.
    """
    source = files.read_source(file)
    with terminal.progress("scheduling") as tick:
        text = shorten(source, nops_only, tick)
        before, after = verified(source, text)
    terminal.report_briefly([*after.warnings, *lost_cover(listing_of(before), listing_of(after))])
    terminal.deliver([text], output)
    grew = ", with the nops that were missing" * (after.score > before.score)
    terminal.write(f"score {before.score:,} -> {after.score:,}{grew}\n", err=True)

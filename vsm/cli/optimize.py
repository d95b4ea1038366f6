"""`vsm optimize`."""

import click

from vsm.cli import options, terminal
from vsm.cli.schedule import for_hardware
from vsm.judge.testcase import load_beside
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.optimize import Request, shortened
from vsm.optimizer.source import live_out
from vsm.problems.problem import Problem
from vsm.text import source as files
from vsm.text.progress import progress


@click.command()
@click.argument("file")
@options.output
@click.option("--testcase", metavar="FILE", help="Keep its outputs, and what its suffix reads.")
@options.problem
@click.option(
    "--keep",
    multiple=True,
    metavar="OPERAND",
    callback=options.each_read_by(live_out.spelt),
    help="Keep this place: '$ln0v', '$d64:256', LM1 or `nothing`. May be repeated.",
)
@for_hardware
@click.option("--bytes", "terse", is_flag=True, help="Also spell it in as few bytes as we can.")
@click.option(
    "--effort",
    type=click.IntRange(0),
    default=1,
    show_default=True,
    help="How long to search; 0 makes one try.",
)
@click.option("--seed", type=int, default=0, help="The seed of the search.")
def optimize(
    file: str,
    output: str | None,
    testcase: str | None,
    problem: str | None,
    keep: list[Range],
    hardware: bool,
    terse: bool,
    effort: int,
    seed: int,
) -> None:
    """Shorten FILE by any means that keeps its results. It may use named values such as %sum.

    Without --testcase, --problem and --keep, every memory is a result. Every `d get` is one
    too. Both versions are run on random state first; if they differ, nothing is written.
    """
    source = files.read_source(file)
    loaded, waits = None if testcase is None else load_beside(testcase, file), False
    if problem is not None:
        if loaded:
            raise click.UsageError("--problem takes the place of --testcase")
        chosen = Problem(problem)
        loaded, waits = chosen.testcase(), chosen.hardware
    request = Request(loaded, keep, hardware, effort, seed, terse, waits=waits)
    with progress("optimising") as tick:
        text, words, after = shortened(source, request, tick)
    terminal.report_briefly(after.warnings)
    terminal.deliver([text], output)
    terminal.write(f"score {words:,} -> {after.score:,}\n", err=True)

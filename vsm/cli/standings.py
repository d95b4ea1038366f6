"""`vsm standings`."""

import json
from collections.abc import Callable, Iterator, Sequence

import click

from vsm.cli import options, ranking, terminal
from vsm.engine.cores import cores
from vsm.judge import batch
from vsm.judge.entry import Entry
from vsm.problems import publishing
from vsm.problems import standings as contest
from vsm.problems.problem import FRESH_SEEDS, fresh_seed
from vsm.problems.submissions import SKIPPED, contest_problems
from vsm.text.diagnostics import printable
from vsm.text.progress import progress


def _print_table(result: contest.Standings) -> None:
    terminal.table(*publishing.table(result), left=(1,), folds=False)
    for heading, lines in publishing.notes(result).items():
        terminal.write_lines(["", f"{heading}:", *(f"  {printable(line)}" for line in lines)])


_PRINTERS: dict[str | None, Callable[[contest.Standings], None]] = {
    None: _print_table,
    "csv": lambda result: ranking.print_csv(publishing.csv_rows(result)),
    "json": lambda result: click.echo(json.dumps(publishing.as_json(result), indent=1)),
    "html": lambda result: terminal.deliver(publishing.html(result), None),
}


@click.command()
@click.argument("names", metavar="PROBLEMS")
@click.argument("folder", metavar="SUBMISSIONS")
@click.option("--html", "form", flag_value="html", help="Print one page to publish.")
@click.option("--csv", "form", flag_value="csv", help="Print a row for each person.")
@click.option("--json", "form", flag_value="json", help="Print the totals and every entry.")
@click.option(
    "--seed", type=click.IntRange(1), help="The first of the kept seeds.  [default: a fresh one]"
)
@click.option(
    "--seeds",
    "count",
    type=click.IntRange(1, 100),
    default=FRESH_SEEDS,
    show_default=True,
    help="How many are kept.",
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 256), help="Processes.  [default: one for each core]"
)
@options.ranking_limits
@options.engine
def standings(
    names: str,
    folder: str,
    form: str | None,
    seed: int | None,
    count: int,
    jobs: int | None,
    cluster: str | None,
    time_limit: float | None,
    size_limit: int | None,
) -> None:
    """Rank the people of a class or a contest by their best entries.

    PROBLEMS is a folder of problems, or a list such as 1-6,collatz,./mine. SUBMISSIONS has a folder
    for each person, with files such as collatz.vsm and collatz-2.vsm.
    """
    problems, first = contest_problems(names, folder), seed or fresh_seed()
    seconds, size = ranking.limits_of(time_limit, size_limit)
    with ranking.connected(cluster) as client:

        def run(batches: Sequence[batch.Batch]) -> Iterator[Entry]:
            total = sum(len(each.solutions) for each in batches)
            with progress("judging") as tick:
                entries = batch.fingerprinted(batches, client, jobs or cores(), seconds, size)
                for done, entry in enumerate(entries, 1):
                    if tick:
                        tick(done, total)
                    yield entry

        result = contest.standings(problems, folder, range(first, first + count), run)
    _PRINTERS[form](result)
    skipped = (each for each in result.submissions if each.status == SKIPPED)
    lines = [printable(f"skipped {each.file}: {each.message}") for each in skipped]
    lines += [f"--seed {first} gives these standings again; keep it to yourself"] * (not seed)
    terminal.write_lines(lines, err=True)

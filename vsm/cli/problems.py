"""`vsm problems`."""

from collections.abc import Sequence

import click

from vsm.cli import terminal
from vsm.problems.folder import number_of
from vsm.problems.problem import SAMPLE, Problem, course_folder, folder_of
from vsm.problems.submissions import problems_inside
from vsm.text.diagnostics import counted


def _list(found: Sequence[Problem], first: str) -> None:
    rows = [(number_of(folder_of(x)) or "", x.name, x.par, x.topic, x.title) for x in found]
    terminal.table(("", "name", "par", "topic", "title"), rows, left=(1, 3, 4))
    command = f"vsm problems {terminal.argument(first)}"
    terminal.write(f"\n`{command}` shows the first statement.\n", err=True)


def _show_hints(problem: Problem, count: int) -> None:
    terminal.write_lines([f"{k}. {hint}" for k, hint in enumerate(problem.hints[:count], 1)])
    if left := len(problem.hints[count:]):
        terminal.write(f"{counted(left, 'more hint')}: --hint {count + 1}\n", err=True)


@click.command()
@click.argument("name", metavar="[NAME | NUMBER | FOLDER]", required=False)
@click.option(
    "--hint",
    type=click.IntRange(1),
    is_flag=False,
    flag_value=1,
    metavar="[N]",
    help="Show the first hint, or the first N.",
)
@click.option("--answer", is_flag=True, help="Show the reference answer.")
@click.option("--testcase", metavar="OUT", help="Write a testcase in the vendor's format.")
@click.option("--seed", type=click.IntRange(0), help=f"That of --testcase.  [default: {SAMPLE}]")
def problems(
    name: str | None, hint: int | None, answer: bool, testcase: str | None, seed: int | None
) -> None:
    """List the problems of the course or of a folder, or show the statement of one.

    `vsm judge --problem NAME SOLUTION` judges a solution.
    """
    if seed is not None and testcase is None:
        raise click.UsageError("--seed is for --testcase")
    asks = hint or answer or testcase is not None
    if name is None:
        if asks:
            raise click.UsageError("name a problem first, as in `vsm problems 1 --hint`")
        course = Problem.course()
        return _list(course, course[0].name)
    if not (asks or course_folder(name)) and (inside := problems_inside(name)):
        return _list([Problem(each) for each in inside], str(inside[0]))
    problem = Problem(name)
    if (hint and not problem.hints) or (answer and problem.answer is None):
        raise click.UsageError(f"{problem.name} has no {'answer' if answer else 'hints'}")
    if hint:
        _show_hints(problem, hint)
    if answer:
        terminal.write(problem.answer or "")
    if testcase == "-":
        terminal.write(problem.testcase(seed or SAMPLE).text)
    elif testcase is not None:
        problem.testcase(seed or SAMPLE).save(testcase)
    if not asks:
        terminal.write(problem.statement)
        judging = f"`vsm judge --problem {terminal.argument(name)} SOLUTION` judges a file"
        terminal.write(f"\n{judging}{'; --hint helps' * bool(problem.hints)}.\n", err=True)

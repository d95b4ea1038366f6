"""What a program is judged on, and the form of a table."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the editor starts without numpy
    from vsm.judge.testcase import Testcase
    from vsm.problems.problem import Problem

NAME = "program.vsm"
Json = dict[str, Any]
# `{"problem": name}` of the course, `{"name": ..., "text": ...}` of a testcase, or nothing.
Task = dict[str, str] | None


@lru_cache(4)
def _problem(name: str) -> "Problem":
    from vsm.problems.problem import Problem

    return Problem(name)


@lru_cache(2)
def read_testcase(text: str, name: str) -> "Testcase":
    from vsm.judge.testcase import Testcase

    return Testcase(text, name)


def problem_of(task: Task) -> "Problem | None":
    return _problem(task["problem"]) if task and "problem" in task else None


def testcase_of(task: Task, seed: int = 0) -> "Testcase | None":
    if problem := problem_of(task):
        return problem.testcase(seed)
    return read_testcase(task["text"], task["name"]) if task else None


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], marked: Collection[tuple[int, int]] = ()
) -> Json:
    """`marked` holds the row and column of each cell that stands out."""
    return {"header": header, "rows": rows, "marked": sorted(marked)}

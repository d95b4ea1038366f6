"""`Problem`, and judging a solution on several of its seeds."""

import os
import random
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vsm.judge.compare import comparisons_of
from vsm.judge.testcase import Options, Testcase
from vsm.judge.verdict import Verdict
from vsm.judge.writer import testcase_text
from vsm.named import Solution
from vsm.problems import folder as folders
from vsm.problems.reference import Reference
from vsm.problems.statement import data_section
from vsm.tensors import arguments
from vsm.text import markup
from vsm.text import source as files
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, InputError, counted, quoted, suggestion
from vsm.text.progress import progress

COURSE = Path(__file__).with_name("course")
SAMPLE = 0  # the seed that is published
FRESH_SEEDS = 4


def fresh_seed() -> int:
    """Short enough to type, and too many to prepare for."""
    return random.SystemRandom().randrange(10**5, 10**6)


def _course_folders() -> list[Path]:
    return sorted(COURSE.glob("[0-9][0-9]-*"))


def course_folder(word: str) -> Path | None:
    for number, folder in enumerate(_course_folders(), 1):
        if word.lower() in (folder.name, folders.name_of(folder), str(number), f"{number:02}"):
            return folder
    return None


class Problem:
    """A statement, seeded inputs, a numpy reference, the places of its tensors, and a par score."""

    name: str
    """That of its folder, without a leading number."""
    par: int
    """The score of a good solution."""
    topic: str
    hints: tuple[str, ...]
    """The gentlest first."""
    hardware: bool
    """Whether an MV takes effect only when it is waited for."""

    def __init__(self, name_or_folder: files.Path) -> None:
        """Takes a name or a number of the course, or the path of a folder.

        Raises `InputError` if it is unknown or broken. The folder's reference.py is Python, and
        runs when the first testcase is made.
        """
        known = course_folder(name_or_folder) if isinstance(name_or_folder, str) else None
        if known and Path(name_or_folder, folders.SETTINGS).exists():
            message = "both the course and this folder have a problem of that name"
            advice = f"write `./{name_or_folder}` for the folder, or else `{known.name[:2]}`"
            raise folders.broken(Path(name_or_folder), message, advice)
        self._folder = known or Path(name_or_folder)
        if not known and not os.path.isdir(name_or_folder):
            word = os.fspath(name_or_folder)
            advice = suggestion(word, map(folders.name_of, _course_folders()))
            message = f"{quoted(word)} is neither a problem of the course nor a folder"
            advice = advice or "`vsm problems` lists the course"
            raise InputError(Diagnostic("J8", message, "", help=advice))
        self._settings = settings = folders.read_settings(self._folder)
        self._text = files.read_text(self._folder / folders.STATEMENT).strip()
        self.name = folders.name_of(Path(os.path.abspath(self._folder)))
        self.par, self.topic, self.hints = settings.par, settings.topic, settings.hints
        self.hardware = settings.hardware

    @classmethod
    def course(cls) -> list["Problem"]:
        """The problems that come with vsm, in the order in which they teach."""
        return [cls(folder) for folder in _course_folders()]

    @property
    def title(self) -> str:
        """The heading with which its statement starts, or else its name."""
        heading = re.match("#+ +(.*)", self._text)
        return heading[1].strip() if heading else self.name

    @property
    def statement(self) -> str:
        """In Markdown, with the place and range of every value, and the par."""
        return f"{self._text}\n\n{data_section(self._settings)}\n"

    @property
    def answer(self) -> str | None:
        """The source of a solution, if the folder has one."""
        path = self._folder / folders.ANSWER
        return files.read_text(path) if path.exists() else None

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._folder / folders.REFERENCE, self._settings)

    def testcase(self, seed: int = SAMPLE) -> Testcase:
        """The inputs of a seed with their outputs, which `save` writes for the vendor's judge."""
        seed = arguments.whole("seed", seed, least=0)
        try:
            text = testcase_text(*self._reference.tensors(seed), "")
        except ValueError as error:
            raise folders.broken(self._folder / folders.SETTINGS, str(error)) from None
        return Testcase(text, f"<{self.name}, seed {seed}>")

    def judge(self, source: str, *, name: str = "<solution>", seed: int | None = None) -> "Attempt":
        """Judges source text from junk: on `seed`, or else on seed 0 and four fresh ones."""
        with progress("judging") as tick:
            return attempt(self, source, os.fspath(name), seed, Options(), tick)

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {self.title}, par {self.par}>"

    def _repr_markdown_(self) -> str:
        return self.statement


@dataclass(frozen=True, repr=False)
class Attempt:
    """What a problem says of a solution. `str()` gives the verdict's line, with par or the seed."""

    problem: Problem
    verdict: Verdict
    """On `seed`."""
    seed: int
    """The one on which it failed, or else the first."""
    testcase: Testcase
    """That of `seed`."""
    seeds: tuple[int, ...]
    """All on which it was judged."""

    def __bool__(self) -> bool:
        return self.verdict.accepted

    def _standing(self) -> str:
        if not self or self.verdict.score is None:
            return f"on seed {self.seed}" * bool(self.verdict.program)
        over = self.verdict.score - self.problem.par
        margin = f"{abs(over)} {'over' if over > 0 else 'under'} par {self.problem.par}"
        return f"{margin if over else 'at par'}, on {counted(len(self.seeds), 'seed')}"

    def __str__(self) -> str:
        standing = self._standing()
        return f"{self.verdict}" + f" ({standing})" * bool(standing)

    def __repr__(self) -> str:
        return f"<Attempt {self}>"

    def _repr_html_(self) -> str:
        standing = f"<p>{markup.text(self.problem.name)} {markup.text(self._standing())}</p>"
        return standing + self.verdict._repr_html_()


def options_for(problem: Problem, seed: int, given: Options = Options()) -> Options:
    """How a solution runs on a seed: from that seed's junk, and to its end."""
    hardware = given.hardware or problem.hardware
    return given._replace(dirty=True, hardware=hardware, junk_seed=seed, must_end=True)


def folder_of(problem: Problem) -> Path:
    return problem._folder


def drawn_seeds() -> list[int]:
    """The sample comes first, so that a plain mistake shows on the same values each time."""
    return [SAMPLE, *(fresh_seed() for _ in range(FRESH_SEEDS))]


def attempt(
    problem: Problem, text: str, name: str, seed: int | None, given: Options, tick: Tick | None
) -> Attempt:
    seeds = drawn_seeds() if seed is None else [arguments.whole("seed", seed, least=0)]
    return attempt_on(seeds, problem, text, name, given, tick)


def attempt_on(
    seeds: list[int], problem: Problem, text: str, name: str, given: Options, tick: Tick | None
) -> Attempt:
    """Stops at the first seed on which the solution fails."""
    solution, tried = Solution(text, name), []
    for each in seeds:
        testcase = problem.testcase(each)
        verdict = solution.judge(testcase, options_for(problem, each, given), tick)
        tried.append((verdict, each, testcase))
        if not verdict:
            return Attempt(problem, *tried[-1], tuple(seeds[: len(tried)]))
    return Attempt(problem, *tried[0], tuple(seeds))


def likely_cause(failed: Attempt, text: str, given: Options, tick: Tick | None) -> str:
    """Of wrong values, as far as runs under other conditions show it. Else nothing."""
    if not failed.verdict.wrong:
        return ""
    if not failed.verdict.score:
        return "the solution has no instructions"
    strict = options_for(failed.problem, failed.seed, given)
    laxer = {
        "it would be right if MVs took no time, so a `wait` is missing": {"hardware": False},
        "it would be right if memory started at zero, but memory starts as junk": {"dirty": False},
    }
    for cause, change in laxer.items():
        options = Options(**{**strict._asdict(), **change})
        if options != strict and Solution(text, "").as_written(failed.testcase, options, tick):
            return cause
    wrong = failed.verdict.wrong
    # A few may be the same by chance.
    if 2 * (kept := _unchanged(failed, "", strict, tick)) >= wrong:
        share = "the" if kept == wrong else f"{kept:,} of the {wrong:,}"
        return f"{share} wrong values are what memory held before the run: is a write missing?"
    if _unchanged(failed, text, strict._replace(junk_seed=failed.seed + 1), tick) < wrong:
        return "wrong values change with the junk: they come from memory that nothing has written"
    return ""


def _unchanged(failed: Attempt, text: str, options: Options, tick: Tick | None) -> int:
    """How many of the wrong values another run gives too."""
    other = Solution(text, "").as_written(failed.testcase, options, tick)
    pairs = zip(
        comparisons_of(failed.verdict), comparisons_of(other), strict=False
    )  # a fault has none
    return sum(int((a.wrong & (a.actual == b.actual)).sum()) for a, b in pairs)

"""Finds the problems of a contest, and tells whose each submitted file is and for which problem."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from vsm.judge.folders import HIDDEN, NOT_VSM, files_below, listed, why_skipped
from vsm.problems.folder import SETTINGS, broken, number_of
from vsm.problems.problem import Problem, folder_of
from vsm.text.diagnostics import Diagnostic, InputError, quoted, suggestion

MISNAMED, SKIPPED = "misnamed", "skipped"
_Names = Mapping[str, int | None]  # of the problems, each with its number if it has one


class File(NamedTuple):
    path: str  # below the folder of all submissions
    person: str  # empty outside a person's folder
    problem: str = ""
    status: str = ""  # MISNAMED or SKIPPED, if it is not to be judged
    reason: str = ""


def _subfolders(folder: str) -> list[Path]:
    found = (each for each in listed(folder) if each.is_dir() and not each.name.startswith("."))
    return sorted(map(Path, found), key=_numbers_in_order)


def _numbers_in_order(folder: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", folder.name)]


def _is_problem(folder: str | Path) -> bool:
    return Path(folder, SETTINGS).exists()


def problems_inside(folder: str) -> list[Path]:
    """The folders in a folder of problems; none if this is a problem itself, or no folder."""
    inside = _subfolders(folder) if os.path.isdir(folder) and not _is_problem(folder) else []
    return inside if any(map(_is_problem, inside)) else []


def _named(text: str) -> Iterator[str | Path]:
    for item in [text] if os.path.isdir(text) else text.split(","):
        if inside := problems_inside(item):
            yield from inside
        elif numbers := re.fullmatch("([0-9]{1,3})-([0-9]{1,3})", item.strip()):
            yield from map(str, range(int(numbers[1]), int(numbers[2]) + 1))
        else:
            yield item.strip()


def contest_problems(text: str, submissions: str) -> list[Problem]:
    """From a folder of problems, or a list such as `1-4,collatz,./mine`.

    None of their code has run when this returns, and none of it lies among the submissions.
    """
    advice = "the order is `vsm standings PROBLEMS SUBMISSIONS`"
    if not os.path.exists(submissions):
        raise InputError(Diagnostic("T1", "there is no such folder", submissions, help=advice))
    people = _subfolders(submissions)
    if _is_problem(submissions) or (people and all(map(_is_problem, people))):
        raise broken(Path(submissions), "this folder holds problems, not submissions", advice)
    problems = [Problem(each) for each in _named(text)]
    if not problems:
        raise InputError(Diagnostic("J8", f"{quoted(text)} names no problem", ""))
    names = Counter(_plain(problem.name) for problem in problems)
    for problem in problems:
        folder = folder_of(problem)
        if folder.resolve().is_relative_to(Path(submissions).resolve()):
            raise broken(folder, "a problem runs as Python, so it cannot lie among the submissions")
        if names[_plain(problem.name)] > 1:
            raise broken(folder, f"two problems are called {quoted(problem.name)}")
    return problems


def _plain(name: str) -> str:
    return re.sub("[ _]", "-", name.casefold())


def _problem_of(path: PurePath, names: _Names) -> str:
    """The longest name with which the file's name starts, or else that of a folder above it.

    Failing both, the one problem whose number is all of such a name, as in `3.vsm` or `p03/a.vsm`.
    """
    parts = [_plain(part) for part in reversed(path.parts)]
    for part in parts:
        for name in sorted(names, key=len, reverse=True):
            if re.match(rf"([0-9]+-)?{re.escape(_plain(name))}(?![^\W\d])", part):
                return name
    for part in reversed(parts):  # `3/1.vsm` is a first try at problem 3
        if found := re.fullmatch(r"(?:p|problem)?-?([0-9]+)(?:\..*)?", part):
            numbered = [name for name, number in names.items() if number == int(found[1])]
            return numbered[0] if len(numbered) == 1 else ""
    return ""


def _files_of(person: os.DirEntry[str], names: _Names) -> Iterator[File]:
    for found, reason in sorted(files_below(person.path)):
        path = PurePath(found).relative_to(person.path)
        file = File((person.name / path).as_posix(), person.name, _problem_of(path, names))
        if reason is None and file.problem:
            yield file
        elif reason is None:
            near = suggestion(_plain(path.name).partition(".")[0], names)
            advice = near or f"name it after one, as in {quoted(f'{next(iter(names))}.vsm')}"
            reason = f"its name is that of no problem; {advice}"
            yield file._replace(status=MISNAMED, reason=reason)
        elif reason == NOT_VSM and _problem_of(PurePath(path.name), names):
            yield file._replace(status=MISNAMED, reason=reason)
        elif reason != HIDDEN or path.suffix == ".vsm":  # .git is no news
            yield file._replace(status=SKIPPED, reason=reason)


def submitted(folder: str, problems: Sequence[Problem]) -> tuple[list[str], list[File]]:
    """The people, each of whom has a folder, and all files."""
    names = {each.name: number_of(folder_of(each)) for each in problems}
    people, files = [], list[File]()
    for each in sorted(listed(folder), key=lambda each: each.name):
        reason = why_skipped(each)
        if reason is None and each.is_dir():
            people.append(each.name)
            files += _files_of(each, names)
        elif reason != HIDDEN:
            reason = "it is in no person's folder" if reason in (None, NOT_VSM) else reason
            files.append(File(each.name, "", "", SKIPPED, str(reason)))
    if not people:
        raise InputError(Diagnostic("T1", "the folder holds no folder of a person", folder))
    return people, files

"""The standings of a contest: every entry judged, the best of each person, totals and ranks.

An entry runs on the public seed, and if it is right there, on the seeds that the organiser keeps.
Nothing in the result names those seeds, so it can be published.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vsm.judge.batch import Batch
from vsm.judge.entry import Entry, Fingerprinted
from vsm.judge.verdict import ACCEPTED, FAULTED, WRONG
from vsm.problems.problem import SAMPLE, Problem, options_for
from vsm.problems.submissions import File, submitted
from vsm.text.diagnostics import counted

EMPTY, HARD_CODED, ENDLESS = "empty", "hard-coded", "never ends"


class Submission(NamedTuple):
    """A file, and what became of it."""

    file: str
    person: str
    problem: str
    status: str  # of an `Entry` or a `File`, or one of the three above
    message: str
    score: int | None = None
    bytes: int | None = None
    warnings: tuple[str, ...] = ()
    same_code: int | None = None  # the number of its group, if another person has the same


class Row(NamedTuple):
    rank: int
    person: str
    solved: int
    over_par: int  # summed over the solved problems, as are the bytes
    bytes: int
    best: dict[str, Submission]  # by problem; if none is accepted, one that shows why


class Standings(NamedTuple):
    problems: Sequence[Problem]
    rows: list[Row]
    submissions: list[Submission]


def _failure(sample: Entry, kept: Sequence[Entry]) -> tuple[str, str] | None:
    """The status and the message."""
    failed = [each for each in (sample, *kept) if not each]
    if not failed:
        return None
    first = next((each for each in failed if each.status != WRONG), failed[0])
    message = first.message.removeprefix(f"{first.status}: ")
    if first.score == 0:
        return EMPTY, "it has no instructions"
    if first.status == FAULTED and message.endswith("[R7]"):
        return ENDLESS, message
    if first.status != WRONG or first is sample:
        return first.status, message
    outputs = {each.outputs for each in (sample, *kept) if isinstance(each, Fingerprinted)}
    if len(outputs) == 1:
        return HARD_CODED, f"it gives the outputs of seed {SAMPLE} whatever the inputs"
    seeds = counted(len(kept), "kept seed")
    return WRONG, f"right on seed {SAMPLE}, but wrong on {len(failed)} of {seeds}"


def _submission(file: File, entries: Sequence[Entry]) -> Submission:
    if file.status:
        return Submission(*file)
    sample, *kept = entries
    status, message = _failure(sample, kept) or (ACCEPTED, "")
    return Submission(*file[:3], status, message, sample.score, sample.bytes, sample.warnings)


def _same_code(files: Iterable[File], samples: Iterable[Entry]) -> dict[str, int]:
    """Numbers the groups of files that several people have, wrong ones too."""
    groups = defaultdict(list)
    for file, sample in zip(files, samples, strict=True):
        if isinstance(sample, Fingerprinted) and sample.score:
            groups[file.problem, sample.code].append(file)
    shared = [group for group in groups.values() if len({file.person for file in group}) > 1]
    return {file.path: number for number, group in enumerate(shared, 1) for file in group}


def _merit(each: Submission) -> tuple[bool, bool, int, int]:
    return each.status != ACCEPTED, each.score is None, each.score or 0, each.bytes or 0


def _rows(
    problems: Sequence[Problem], people: Sequence[str], submissions: Sequence[Submission]
) -> list[Row]:
    best: dict[str, dict[str, Submission]] = {person: {} for person in people}
    for each in sorted(submissions, key=_merit):
        if each.problem:
            best[each.person].setdefault(each.problem, each)
    pars, totals = {problem.name: problem.par for problem in problems}, []
    for person, own in best.items():
        solved = [each for each in own.values() if each.status == ACCEPTED]
        over_par = sum((each.score or 0) - pars[each.problem] for each in solved)
        totals.append(((-len(solved), over_par, sum(each.bytes or 0 for each in solved)), person))
    ranks: dict[tuple[int, int, int], int] = {}
    return [
        Row(ranks.setdefault(total, place), person, -total[0], *total[1:], best[person])
        for place, (total, person) in enumerate(sorted(totals), 1)
    ]


def standings(
    problems: Sequence[Problem],
    folder: str,
    kept_seeds: Sequence[int],
    run: Callable[[Sequence[Batch]], Iterable[Entry]],
) -> Standings:
    """`folder` has a folder for each person. `run` judges batches of paths, with fingerprints."""
    people, files = submitted(folder, problems)
    order = {problem.name: k for k, problem in enumerate(problems)}
    judged = sorted((file for file in files if not file.status), key=lambda x: order[x.problem])
    paths = {file: os.path.join(folder, file.path) for file in judged}
    # All are made first, so that a broken problem stops the contest before it starts.
    testcases = {(x, seed): x.testcase(seed) for x in problems for seed in (SAMPLE, *kept_seeds)}
    entries: dict[str, list[Entry]] = {path: [] for path in paths.values()}
    for seeds in [SAMPLE], kept_seeds:
        batches = []
        for problem in problems:
            own = [paths[file] for file in judged if file.problem == problem.name]
            right = [path for path in own if all(entries[path])]
            batches += [Batch(testcases[problem, k], options_for(problem, k), right) for k in seeds]
        for entry in run(batches):
            entries[entry.solution].append(entry)
    for each in entries.values():  # workers finish in any order
        each[1:] = sorted(each[1:], key=lambda entry: entry.testcase)
    groups = _same_code(judged, (entries[paths[file]][0] for file in judged))
    submissions = [
        _submission(file, entries.get(paths.get(file, ""), ()))._replace(
            same_code=groups.get(file.path)
        )
        for file in files
    ]
    return Standings(problems, _rows(problems, people, submissions), submissions)

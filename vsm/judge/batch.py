"""Many solutions on many testcases, in this process or on any executor."""

import hashlib
import os
import signal
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from vsm.core import limits
from vsm.core import source as files
from vsm.core.clock import Timeout, deadline
from vsm.core.diagnostics import InputError
from vsm.core.source import Path
from vsm.judge.testcase import Options, Testcase, judge, suffix_program
from vsm.judge.verdict import ACCEPTED

_CACHED_TESTCASES = 4
_IN_FLIGHT = 64  # on an executor whose size is unknown


@dataclass(frozen=True)
class Entry:
    """The verdict of one solution on one testcase, small enough to send between machines."""

    testcase: str
    solution: str
    status: str
    """A status of `Verdict`, or `unreadable`, `too large`, `too slow` or `crashed`."""
    message: str
    score: int | None = None
    bytes: int | None = None
    seconds: float = 0.0
    rank: int | None = None
    """Set by `rank` for accepted solutions. Equal ones share a rank."""

    @property
    def accepted(self) -> bool:
        return self.status == ACCEPTED


class _Packed(NamedTuple):
    """A testcase on its way to a worker, which may share no files with us."""

    name: str
    digest: bytes
    data: bytes


class _Task(NamedTuple):
    testcase: Testcase | _Packed
    name: str
    data: bytes
    options: Options
    seconds: float
    size_limit: int


_parsed: dict[bytes, Testcase] = {}
_parsing = threading.Lock()


def _pack(testcase: Testcase) -> _Packed:
    data = files.encode(testcase.text)
    return _Packed(testcase.name, hashlib.sha256(data).digest(), zlib.compress(data, 1))


def _unpack(packed: _Packed) -> Testcase:
    with _parsing:
        if packed.digest not in _parsed:
            if len(_parsed) >= _CACHED_TESTCASES:
                del _parsed[next(iter(_parsed))]
            _parsed[packed.digest] = Testcase(
                files.decode(zlib.decompress(packed.data), packed.name), packed.name
            )
        return _parsed[packed.digest]


def _refusal(testcase: str, solution: str, error: InputError) -> Entry:
    first = error.diagnostics[0]
    return Entry(
        testcase, solution, "too large" if first.code == "L1" else "unreadable", first.message
    )


def _crash(task: _Task, error: BaseException) -> Entry:
    return Entry(
        task.testcase.name,
        task.name,
        "crashed",
        f"the judge did not finish: {type(error).__name__}",
    )


def work(task: _Task) -> Entry:
    testcase = task.testcase if isinstance(task.testcase, Testcase) else _unpack(task.testcase)
    names, start = (task.testcase.name, task.name), time.monotonic()
    try:
        text = files.decode(task.data, task.name, task.size_limit)
        verdict = judge(testcase, text, task.name, task.options, deadline(task.seconds))
        size = None if verdict.program is None else verdict.bytes
        entry = Entry(
            *names, verdict.status, " ".join(str(verdict).splitlines()), verdict.score, size
        )
    except InputError as error:
        entry = _refusal(*names, error)
    except Timeout:
        entry = Entry(*names, "too slow", f"stopped after {task.seconds:g} seconds")
    except Exception as error:  # one submission must not end a contest
        entry = _crash(task, error)
    return replace(entry, seconds=round(time.monotonic() - start, 3))


def _quiet_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _pool(jobs: int) -> Executor:
    return ProcessPoolExecutor(jobs, initializer=_quiet_interrupt)


def _alone(task: _Task) -> Entry:
    """A dying worker takes all tasks of its pool with it. Alone, only the culprit dies again."""
    with _pool(1) as pool:
        try:
            return pool.submit(work, task).result()
        except BrokenExecutor as error:
            return _crash(task, error)


def _spread(tasks: Iterator[_Task | Entry], given: Executor | None, jobs: int) -> Iterator[Entry]:
    executor = given or _pool(jobs)
    flying: dict[
        Future[Entry], tuple[_Task, bool]
    ] = {}  # each task, and whether it has failed before
    again: deque[tuple[_Task, bool]] = deque()
    try:
        while True:
            while len(flying) < (_IN_FLIGHT if executor is given else 2 * jobs):
                task, failed = again.popleft() if again else (next(tasks, None), False)
                if task is None:
                    break
                if isinstance(task, Entry):
                    yield task
                    continue
                try:
                    flying[executor.submit(work, task)] = task, failed
                except BrokenExecutor:
                    executor = _pool(jobs)
                    again.append((task, failed))
            if not flying:
                return
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                task, failed = flying.pop(future)
                try:
                    entry = future.result()
                except BrokenExecutor:
                    entry = _alone(task)
                except Exception as error:  # such as Dask's KilledWorker
                    if not failed:
                        again.append((task, True))
                        continue
                    entry = _crash(task, error)
                yield entry
    finally:
        for future in flying:
            future.cancel()
        if executor is not given:
            executor.shutdown(cancel_futures=True)


def judge_many(
    testcases: Iterable[Testcase | Path],
    solutions: Iterable[Path] | Mapping[str, str],
    *,
    executor: Executor | None = None,
    jobs: int = 1,
    time_limit: float = limits.SUBMISSION_SECONDS,
    size_limit: int = limits.SUBMISSION_BYTES,
    dirty: bool = False,
) -> Iterator[Entry]:
    """Judges every solution on every testcase, and yields the entries as they finish.

    `solutions` are paths, or a mapping from names to source text. The work runs on `executor`,
    or on `jobs` processes, or else right here. Each solution gets `time_limit` seconds on each
    testcase and `size_limit` bytes. A broken testcase raises `InputError` before any work starts.
    """
    return entries(testcases, solutions, executor, jobs, time_limit, size_limit, Options(dirty))


def entries(
    testcases: Iterable[Testcase | Path],
    solutions: Iterable[Path] | Mapping[str, str],
    executor: Executor | None,
    jobs: int,
    seconds: float,
    size_limit: int,
    options: Options,
) -> Iterator[Entry]:
    if isinstance(testcases, str) or isinstance(solutions, str):
        raise TypeError("testcases and solutions are lists, not single strings")
    loaded = [each if isinstance(each, Testcase) else Testcase.load(each) for each in testcases]
    for testcase in loaded:
        suffix_program(testcase, options)
    names, here = [os.fspath(each) for each in solutions], executor is None and jobs == 1

    def tasks() -> Iterator[_Task | Entry]:
        for testcase in loaded:
            sent = testcase if here else _pack(testcase)
            for name in names:
                try:
                    if isinstance(solutions, Mapping):
                        data = files.within(files.encode(solutions[name]), name, size_limit)
                    else:
                        data = files.read_bytes(name, size_limit)
                    yield _Task(sent, name, data, options, seconds, size_limit)
                except InputError as error:
                    yield _refusal(testcase.name, name, error)

    if here:
        return (task if isinstance(task, Entry) else work(task) for task in tasks())
    return _spread(tasks(), executor, jobs)


def rank(entries: Iterable[Entry]) -> list[Entry]:
    """For each testcase: the accepted entries by score, then bytes, with ranks; then the rest."""

    def merit(entry: Entry) -> tuple[bool, int | None, int | None]:
        return (False, entry.score, entry.bytes) if entry.accepted else (True, 0, 0)

    ranked = []
    ordered = sorted(entries, key=lambda entry: (entry.testcase, merit(entry), entry.solution))
    for _, group in groupby(ordered, lambda entry: entry.testcase):
        places: dict[object, int] = {}
        for place, entry in enumerate(group, 1):
            ranked.append(
                replace(
                    entry, rank=places.setdefault(merit(entry), place) if entry.accepted else None
                )
            )
    return ranked

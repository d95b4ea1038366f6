"""Many solutions on many testcases, in this process or on any executor."""

import hashlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from multiprocessing import connection
from typing import Any, NamedTuple

from vsm.asm.program import assemble
from vsm.core import limits
from vsm.core import source as files
from vsm.core.clock import Tick
from vsm.core.diagnostics import InputError
from vsm.core.source import Path
from vsm.judge.testcase import Options, Testcase, judge, suffix_program
from vsm.judge.verdict import ACCEPTED

_CACHED_TESTCASES = 4
_IN_FLIGHT = 64  # on an executor whose size is unknown
_TRIES_ALONE = 2  # one death may be someone else's doing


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
    """Of processor time."""
    rank: int | None = None
    """Set by `rank` for accepted solutions. Equal ones share a rank."""

    @property
    def accepted(self) -> bool:
        """Whether the status is `accepted`."""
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
    failures: int = 0  # while it ran alone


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


class _Timeout(Exception):
    pass


def _deadline(seconds: float) -> Tick:
    """Counts processor time, so that a verdict does not depend on what else the machine does."""
    end = time.thread_time() + seconds

    def tick(done: int, total: int) -> None:
        if time.thread_time() > end:
            raise _Timeout

    return tick


@cache
def _warm_up() -> None:
    """Loads the grammar, which is not to be charged to a worker's first submission."""
    assemble("lpassa $lm0 $ln0")


def work(task: _Task) -> Entry:
    testcase = task.testcase if isinstance(task.testcase, Testcase) else _unpack(task.testcase)
    _warm_up()
    names, start = (task.testcase.name, task.name), time.thread_time()
    try:
        text = files.decode(task.data, task.name, task.size_limit)
        verdict = judge(testcase, text, task.name, task.options, _deadline(task.seconds))
        size = None if verdict.program is None else verdict.bytes
        entry = Entry(
            *names, verdict.status, " ".join(str(verdict).splitlines()), verdict.score, size
        )
    except InputError as error:
        entry = _refusal(*names, error)
    except _Timeout:
        entry = Entry(*names, "too slow", f"stopped after {task.seconds:g} seconds")
    except Exception as error:  # one submission must not end a contest
        entry = _crash(task, error)
    return replace(entry, seconds=round(time.thread_time() - start, 3))


def _start_worker(stop: Any) -> None:
    """A worker ends at once and quietly on Ctrl-C, on a word from the judge or with the judge."""

    def follow() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        connection.wait([parent.sentinel, stop])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow, daemon=True).start()


class _Workers:
    """The caller's executor or a pool of our own. A pool replaces either once it is broken."""

    def __init__(self, given: Executor | None, jobs: int) -> None:
        from vsm.judge.cluster import dependable  # asyncio is slow to import

        self.given, self.jobs = given and dependable(given), jobs
        self.executor = self.given or self._pool()

    def _pool(self) -> Executor:
        heard, self.stop = multiprocessing.Pipe(duplex=False)
        return ProcessPoolExecutor(self.jobs, initializer=_start_worker, initargs=(heard,))

    @property
    def room(self) -> int:
        return _IN_FLIGHT if self.executor is self.given else 2 * self.jobs

    def submit(self, task: _Task) -> Future[Entry]:
        try:
            return self.executor.submit(work, task)
        except BrokenExecutor:
            self.close(broken=True)
            self.executor = self._pool()
            return self.executor.submit(work, task)

    def close(self, unfinished: Collection[Future[Entry]] = (), broken: bool = False) -> None:
        if self.executor is self.given:
            for future in unfinished:
                future.cancel()
        else:
            if unfinished or broken:
                self.stop.send_bytes(b"stop")
            self.executor.shutdown(cancel_futures=True)


def _ended(flying: Collection[Future[Entry]]) -> dict[Future[Entry], BaseException | None]:
    """Waits until some futures have ended, and gives the error of each."""
    errors = {
        future: CancelledError() if future.cancelled() else future.exception()
        for future in wait(flying, return_when=FIRST_COMPLETED).done
    }
    for error in errors.values():
        if isinstance(error, BrokenExecutor):
            # In Python 3.11, a pool that breaks during `submit` leaves futures pending for ever.
            return {future: errors.get(future, error) for future in flying}
    return errors


def _spread(tasks: Iterator[_Task | Entry], given: Executor | None, jobs: int) -> Iterator[Entry]:
    """A dying worker takes other tasks with it. Each runs again alone, so only a culprit fails."""
    workers = _Workers(given, jobs)
    flying: dict[Future[Entry], _Task] = {}
    suspects: list[_Task] = []
    try:
        while True:
            alone = bool(suspects) and not flying
            if alone:
                suspect = suspects.pop()
                flying[workers.submit(suspect)] = suspect
            while not (alone or suspects) and len(flying) < workers.room:
                task = next(tasks, None)
                if task is None:
                    break
                if isinstance(task, Entry):
                    yield task
                else:
                    flying[workers.submit(task)] = task
            if not flying:
                return
            for future, error in _ended(flying).items():
                task = flying.pop(future)
                if error is None:
                    yield future.result()
                elif isinstance(error, InputError):  # the executor's failure, not the task's
                    raise error
                elif task.failures + alone == _TRIES_ALONE:
                    yield _crash(task, error)
                else:
                    suspects.append(task._replace(failures=task.failures + alone))
    finally:
        workers.close(flying)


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
    or on `jobs` processes, or else right here. Each solution gets `size_limit` bytes, and
    `time_limit` seconds of processor time on each testcase. A broken testcase raises `InputError`
    before any work starts.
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
    if isinstance(testcases, str | os.PathLike | Testcase) or isinstance(
        solutions, str | os.PathLike
    ):
        raise TypeError("testcases and solutions are lists, even if they hold one item")
    loaded = [each if isinstance(each, Testcase) else Testcase.load(each) for each in testcases]
    for testcase in loaded:
        suffix_program(testcase, options)
    # `rank` groups by name, and testcases made from arrays all have the same one.
    taken = Counter(testcase.name for testcase in loaded)
    loaded = [
        Testcase(each.text, f"{each.name} #{k}") if taken[each.name] > 1 else each
        for k, each in enumerate(loaded)
    ]
    names, here = [os.fspath(each) for each in solutions], executor is None and jobs == 1

    # stdin can be read only once, however many testcases there are.
    piped = "-" in names and not isinstance(solutions, Mapping)
    stdin = sys.stdin.buffer.read(size_limit + 1) if piped else None

    def tasks() -> Iterator[_Task | Entry]:
        for testcase in loaded:
            sent = testcase if here else _pack(testcase)
            for name in names:
                try:
                    if isinstance(solutions, Mapping):
                        data = files.within(files.encode(solutions[name]), name, size_limit)
                    elif name == "-" and stdin is not None:
                        data = files.within(stdin, name, size_limit)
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

"""Many solutions on many testcases: reads the files and makes a task of each pair."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from vsm.engine import choice
from vsm.engine.cores import cores
from vsm.judge.entry import Entry
from vsm.judge.testcase import Options, Testcase, suffix_program
from vsm.judge.worker import Task, pack, work
from vsm.tensors import arguments
from vsm.text import limits
from vsm.text import source as files
from vsm.text.diagnostics import InputError
from vsm.text.source import Path

if TYPE_CHECKING:
    from distributed import Client


class Batch(NamedTuple):
    testcase: Testcase
    options: Options
    solutions: Sequence[str]


def judge_many(
    testcases: Iterable[Testcase | Path],
    solutions: Iterable[Path] | Mapping[str, str],
    *,
    executor: "Executor | Client | None" = None,
    jobs: int = 1,
    time_limit: float | None = limits.SUBMISSION_SECONDS,
    size_limit: int = limits.SUBMISSION_BYTES,
    dirty: bool = False,
) -> Iterator[Entry]:
    """Judges every solution on every testcase, and yields the entries as they finish.

    `solutions` are paths, or a mapping from names to source text. The work runs on `executor`,
    which may be a Dask `Client`, or on `jobs` processes, or else right here. Each solution gets
    `size_limit` bytes, and `time_limit` seconds of processor time on each testcase (None for no
    limit). A broken testcase raises `InputError` before any work starts.
    """
    if any(isinstance(each, str | os.PathLike | Testcase) for each in (testcases, solutions)):
        raise TypeError("testcases and solutions are lists, even if they hold one item")
    if executor is not None and not hasattr(executor, "submit"):
        raise arguments.wrong_type("executor", "an Executor or a Dask Client", executor)
    if isinstance(executor, Executor) and _is_dask(executor):  # its futures may never settle
        raise TypeError("`executor` is the Dask Client itself, not its `get_executor()`")
    seconds = math.inf if time_limit is None else arguments.real("time_limit", time_limit)
    if not seconds > 0:
        raise ValueError(f"`time_limit` is above 0, not {seconds:g}")
    jobs = arguments.whole("jobs", jobs, least=1)
    size = min(arguments.whole("size_limit", size_limit, least=1), limits.FILE_BYTES)
    options = Options(arguments.flag("dirty", dirty))
    return entries(testcases, solutions, executor, jobs, seconds, size, options)


def _is_dask(executor: object) -> bool:
    return any(kind.__module__.startswith("distributed.") for kind in type(executor).__mro__)


def _loaded(testcases: Iterable[Testcase | Path], options: Options) -> list[Testcase]:
    loaded = [each if isinstance(each, Testcase) else Testcase.load(each) for each in testcases]
    for testcase in loaded:
        suffix_program(testcase, options)
    # `rank` groups by name, and testcases made from arrays all have the same one.
    taken = Counter(testcase.name for testcase in loaded)
    return [
        Testcase(each.text, f"{each.name} #{k}") if taken[each.name] > 1 else each
        for k, each in enumerate(loaded)
    ]


def _reader(solutions: object, size_limit: int) -> Callable[[str], bytes]:
    """Gives the bytes of a solution by its name."""
    if isinstance(solutions, Mapping):
        texts = {os.fspath(k): arguments.text(f"solutions[{k!r}]", v) for k, v in solutions.items()}
        return lambda name: files.encode(texts[name])
    stdin = cache(lambda: sys.stdin.buffer.read(size_limit + 1))  # once for all testcases
    return lambda name: stdin() if name == "-" else files.read_bytes(name, size_limit)


def entries(
    testcases: Iterable[Testcase | Path],
    solutions: Iterable[Path] | Mapping[str, str],
    executor: Any,
    jobs: int,
    seconds: float,
    size_limit: int,
    options: Options,
) -> Iterator[Entry]:
    loaded, read = _loaded(testcases, options), _reader(solutions, size_limit)
    names = [arguments.text("a solution's name", os.fspath(each)) for each in solutions]
    batches = [Batch(testcase, options, names) for testcase in loaded]
    return _judged(batches, read, executor, jobs, seconds, size_limit, for_standings=False)


def fingerprinted(
    batches: Sequence[Batch], executor: Any, jobs: int, seconds: float, size_limit: int
) -> Iterator[Entry]:
    """For paths of strangers' files, which always run in a worker."""
    read = _reader((), size_limit)
    return _judged(batches, read, executor, jobs, seconds, size_limit, for_standings=True)


def _judged(
    batches: Sequence[Batch],
    read: Callable[[str], bytes],
    executor: Any,
    jobs: int,
    seconds: float,
    size_limit: int,
    for_standings: bool,
) -> Iterator[Entry]:
    here = executor is None and jobs == 1 and not for_standings
    # Processes already share the cores out, and idle threads would be charged to a solution.
    engine, threads = choice.surrounding()
    choice.settled()  # an engine that is missing is no fault of a solution
    chosen = choice.Choice(engine, max(1, min(threads or 1, cores() // jobs)))

    def tasks() -> Iterator[Task | Entry]:
        for testcase, options, names in batches:
            sent = testcase if here else pack(testcase)
            for name in names:
                task = Task(sent, name, options, seconds, size_limit, chosen, b"", for_standings)
                try:
                    yield task._replace(data=files.within(read(name), name, size_limit))
                except InputError as error:
                    yield task.failed(error)

    if here:
        return (task if isinstance(task, Entry) else work(task) for task in tasks())
    from vsm.judge.pool import spread  # asyncio is slow to import

    if _is_dask(executor):
        from vsm.judge.cluster import Cluster

        executor = Cluster(executor)
    return spread(tasks(), executor, min(jobs, sum(len(each.solutions) for each in batches)))

"""Spreads tasks over workers that may die or hang. Every task ends in exactly one entry."""

import multiprocessing
import os
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import suppress
from typing import Any

from pebble import ProcessPool

from vsm.judge.entry import Entry
from vsm.judge.worker import Task, work
from vsm.text import limits
from vsm.text.diagnostics import InputError

_IN_FLIGHT = 64  # on an executor whose size is unknown
_TRIES_ALONE = 2  # one death may be someone else's doing


def _end_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: parent.join() or os._exit(1), daemon=True).start()


class _Processes:
    """`multiprocessing` for a pool, with a list of its living workers."""

    def __init__(self) -> None:
        self.started: list[multiprocessing.Process] = []
        self.context: Any = multiprocessing

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def Process(self, **arguments: Any) -> multiprocessing.Process:
        process: multiprocessing.Process = self.context.Process(**arguments)
        self.started = [*(each for each in self.started if each.exitcode is None), process]
        return process

    def kill(self) -> None:
        for process in self.started:
            if process.pid:
                process.kill()


class _Workers:
    """The caller's executor or a pool of our own. A new pool replaces either once it is broken."""

    def __init__(self, given: Any, jobs: int) -> None:
        self.given, self.jobs = given, jobs
        self.pool: Any = None
        self.processes: Any = _Processes()

    def submit(self, task: Task) -> Any:
        if self.given is not None:
            with suppress(BrokenExecutor):
                return self.given.submit(work, task)
            self.given = None
        if not (self.pool and self.pool.active):
            self.close()
            if task.choice.engine == "cuda":  # CUDA has started here, and does not survive a fork
                self.processes.context = multiprocessing.get_context("spawn")
            self.pool = ProcessPool(self.jobs, initializer=_end_with_parent, context=self.processes)
        # For a worker that no longer looks at its clock. All jobs may be sharing one core.
        patience = self.jobs * (task.seconds + limits.HUNG_SECONDS)
        return self.pool.schedule(work, [task], timeout=patience)

    def close(self) -> None:
        if self.pool:
            self.pool.stop()
            # `join` removes the pool's locks first, which crashes a worker that is still starting.
            self.processes.kill()
            self.pool.join()


def _ended(flying: Collection[Future[Entry]]) -> dict[Future[Entry], BaseException | None]:
    """Waits until some futures have ended, and gives the error of each."""
    errors = {
        future: CancelledError() if future.cancelled() else future.exception()
        for future in wait(flying, return_when=FIRST_COMPLETED).done
    }
    for error in errors.values():
        if isinstance(error, BrokenExecutor):  # a broken pool may leave futures pending for ever
            return {future: errors.get(future, error) for future in flying}
    return errors


def spread(tasks: Iterator[Task | Entry], given: Any, jobs: int) -> Iterator[Entry]:
    """A dying worker takes other tasks with it. Each runs again alone, so only a culprit fails."""
    workers, room = _Workers(given, jobs), 2 * jobs if given is None else _IN_FLIGHT
    flying: dict[Future[Entry], tuple[Task, int]] = {}  # each with the number of its try alone
    suspects: list[tuple[Task, int]] = []
    try:
        while True:
            if suspects and not flying:
                task, tries = suspects.pop()
                flying[workers.submit(task)] = task, tries + 1
            else:
                while not suspects and len(flying) < room:
                    if (item := next(tasks, None)) is None:  # an entry that failed is false too
                        break
                    if isinstance(item, Entry):
                        yield item
                    else:
                        flying[workers.submit(item)] = item, 0
            if not flying:
                return
            for future, error in _ended(flying).items():
                task, tries = flying.pop(future)
                hung = isinstance(error, TimeoutError) and workers.given is None
                if error is None:
                    yield future.result()
                elif isinstance(error, InputError):  # the executor's failure, not the task's
                    raise error
                elif hung or tries == _TRIES_ALONE:
                    yield task.failed(error)
                else:
                    suspects.append((task, tries))
    finally:
        workers.close()
        for future in flying:
            future.cancel()

"""An executor on a Dask cluster whose futures always settle."""

import asyncio
import time
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any

from vsm.core import limits
from vsm.core.diagnostics import Diagnostic, InputError

_POLLS = 10  # within the time allowed to a cluster without workers


class _Cluster(Executor):
    """Stands in for Dask's own executor, which leaves a future pending for ever

    - when a result is lost with its worker and the second run fails;
    - when the scheduler has gone;
    - when the cluster has no workers.

    The first gives the task's error here, and the other two `InputError`.
    """

    def __init__(self, client: Any, **options: Any) -> None:
        self.client, self.address = client, client.scheduler and client.scheduler.address
        # A task that runs again needs a new key, or Dask answers with the old failure.
        self.options = options | {"pure": False}

    def submit(self, *arguments: Any, **named: Any) -> Future[Any]:
        self._require_scheduler()
        task = self.client.submit(*arguments, **self.options, **named)
        return asyncio.run_coroutine_threadsafe(self._outcome(task), self.client.loop.asyncio_loop)

    def _failure(self, cause: str) -> InputError:
        return InputError(Diagnostic("T1", cause, self.address or "Dask"))

    def _require_scheduler(self) -> None:
        if self.client.status != "running":
            raise self._failure("the Dask scheduler has gone")

    async def _outcome(self, task: Any) -> Any:
        patience = limits.CLUSTER_SECONDS
        fetching, deadline = asyncio.ensure_future(task), time.monotonic() + patience
        try:
            while not (await asyncio.wait([fetching], timeout=patience / _POLLS))[0]:
                with suppress(OSError):  # TimeoutError too: a silent scheduler shows no workers
                    if await asyncio.wait_for(self.client.nthreads(), patience):
                        deadline = time.monotonic() + patience
                if time.monotonic() > deadline and not fetching.done():
                    raise self._failure(f"the Dask cluster has had no worker for {patience:g} s")
            return fetching.result()
        except Exception:
            self._require_scheduler()  # its loss is no fault of this task
            raise
        finally:
            fetching.cancel()
            task.release()


def dependable(executor: Executor) -> Executor:
    """The executor itself, unless it is Dask's."""
    if type(executor).__module__ != "distributed.cfexecutor":
        return executor
    theirs: Any = executor  # it has no public way to its client and options
    return _Cluster(theirs._client, **theirs._kwargs)

"""Futures on a Dask cluster that always settle.

Those of Dask's own executor stay pending for ever when a result is lost with its worker and the
second run fails, when the scheduler has gone, and when the cluster has no workers. The first gives
the task's error here, and the other two `InputError`.
"""

import asyncio
import time
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

import distributed
from distributed.client import ClosedClientError

from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError

_POLLS = 10  # within the time allowed to a cluster without workers
_GONE = "the Dask scheduler has gone"
_dask: Any = distributed  # most of it has no annotations


class Cluster:
    def __init__(self, given: Any) -> None:
        """Takes a `Client` or its executor, which does not tell its client: we try the current."""
        self.given, self.client = given, None if isinstance(given, Executor) else given
        with suppress(ValueError):
            self.client = self.client or _dask.Client.current()
        self.address = self.client and self.client.scheduler and self.client.scheduler.address

    def submit(self, *arguments: Any) -> Any:
        key = f"vsm-{uuid4().hex}"  # or Dask would answer a second try with the old failure
        try:
            sent = self.given.submit(*arguments, key=key)
        except ClosedClientError:
            raise self._failure(_GONE) from None
        client: Any = self.client
        if client is None or key not in client.futures:  # the executor of some other client
            return sent
        outcome = self._outcome(client, _dask.Future(key, client))
        watched = asyncio.run_coroutine_threadsafe(outcome, client.loop.asyncio_loop)
        if isinstance(sent, Future):  # it would keep an abandoned task alive
            watched.add_done_callback(lambda done: done.cancelled() and sent.cancel())
        return watched

    def _failure(self, cause: str) -> InputError:
        return InputError(Diagnostic("T1", cause, self.address or "Dask"))

    async def _outcome(self, client: Any, task: Any) -> Any:
        patience = limits.CLUSTER_SECONDS
        fetching, deadline = asyncio.ensure_future(task), time.monotonic() + patience
        try:
            while not (await asyncio.wait([fetching], timeout=patience / _POLLS))[0]:
                with suppress(OSError):  # TimeoutError too: a silent scheduler shows no workers
                    if await asyncio.wait_for(client.nthreads(), patience):
                        deadline = time.monotonic() + patience
                if time.monotonic() > deadline and not fetching.done():
                    raise self._failure(f"the Dask cluster has had no worker for {patience:g} s")
            return fetching.result()
        except Exception:
            if client.status != "running":  # which is no fault of this task
                raise self._failure(_GONE) from None
            raise
        finally:
            fetching.cancel()
            task.release()

"""Futures on a Dask cluster that always settle.

Those of Dask's own executor stay pending for ever when a result is lost with its worker and the
second run fails, when the scheduler has gone, and when the cluster has no workers. The first gives
the task's error here, and the other two `InputError`.
"""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

from distributed.client import ClosedClientError

from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError

_POLLS = 10  # within the time allowed to a cluster without workers
_GONE = "the Dask scheduler has gone"


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client, self.address = client, client.scheduler and client.scheduler.address

    def submit(self, *arguments: Any) -> Future[Any]:
        key = f"vsm-{uuid4().hex}"  # or Dask would answer a second try with the old failure
        try:
            task = self.client.submit(*arguments, key=key)
        except ClosedClientError:
            raise self._failure(_GONE) from None
        return asyncio.run_coroutine_threadsafe(self._outcome(task), self.client.loop.asyncio_loop)

    def _failure(self, cause: str) -> InputError:
        return InputError(Diagnostic("T1", cause, self.address or "Dask"))

    async def _outcome(self, task: Any) -> Any:
        client, patience = self.client, limits.CLUSTER_SECONDS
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

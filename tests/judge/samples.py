"""A small problem that many tests share: copy eight Ints from LM0 to LM1."""

import logging
import multiprocessing
from contextlib import contextmanager

import numpy as np
import pytest

import vsm

HERE = "# ======= YOUR VSM WILL BE INSERTED HERE ======="
OUTPUT = "# ======= Output ======="
RIGHT = "lpassa $lm0v $ln0v\n"
WRONG = "lpassa $lm0v $ln0v/1110\n"  # the last long word is not copied
ACCEPTED = "ACCEPTED!! score=1 j=1 m=0 bytes=18"
VALUES = np.arange(1, 9, dtype=np.int32)


def copying(values=VALUES, suffix=""):
    layout = "((4:1, 2_W:1))@LM"
    inputs, outputs = [vsm.Tensor(layout + "0", values)], [vsm.Tensor(layout + "1", values)]
    return vsm.Testcase.from_arrays(inputs, outputs, suffix=suffix)


def text_of(*pairs):
    """A testcase that stores each payload in LM1, and checks it against its comment."""
    inputs = [f"d set $ln{2 * k} 1 {payload}" for k, (payload, _) in enumerate(pairs)]
    outputs = [
        f"d getd $ln{2 * k}n0c0b0m0p0 1 # expect={comment}" for k, (_, comment) in enumerate(pairs)
    ]
    return "\n".join([*inputs, HERE, OUTPUT, *outputs]) + "\n"


def codes(diagnostics):
    return [each.code for each in diagnostics]


@contextmanager
def local_cluster(workers, processes=True):
    """The client of a Dask cluster on this host, where one death is enough to fail a task."""
    distributed = pytest.importorskip("distributed")
    import dask

    settings = {
        "distributed.comm.timeouts.connect": "2s",  # to a worker that has died
        # LocalCluster gives up for good on a worker that is down this long after one of its deaths.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    if "forkserver" in multiprocessing.get_all_start_methods():  # imports Dask once for all workers
        settings["distributed.worker.multiprocessing-method"] = "forkserver"
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=workers,
            processes=processes,
            protocol="tcp",
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            # Dask serves HTTP even without a dashboard, so that too is kept on this host.
            scheduler_kwargs={"allowed_failures": 0, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as running,
        distributed.Client(running) as client,
    ):
        yield client

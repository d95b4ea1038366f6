"""Where a future of Dask's own executor would stay pending for ever."""

import threading
import time
from functools import partial

import pytest

import vsm
from tests.judge.samples import RIGHT, copying, local_cluster
from vsm.cli.main import cli, invoke
from vsm.judge import pool, worker
from vsm.text import limits

# Run in a worker. The first run ends it as the result is fetched, and the second at once.
LOSE_THE_RESULT = """
import os
from vsm.judge import worker
def judge(*arguments, real=worker.judge):
    with open(runs, "a") as file:
        file.write("x")
    if runs.read_text() == "x":
        worker.Entry.__reduce__ = lambda entry: os._exit(9)
    if runs.read_text() == "xx":
        os._exit(9)
    return real(*arguments)
worker.judge = judge
"""


def judged_on(executor):
    return list(vsm.judge_many([copying()], {"a": RIGHT}, executor=executor))


def test_a_result_lost_with_its_worker_is_made_again(tmp_path):
    with local_cluster(workers=2) as client:
        client.register_worker_callbacks(partial(exec, LOSE_THE_RESULT, {"runs": tmp_path / "n"}))
        assert [entry.status for entry in judged_on(client)] == ["accepted"]
    assert (tmp_path / "n").read_text() == "xxx"


def test_a_cluster_without_workers_is_given_up(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(limits, "CLUSTER_SECONDS", 0.5)
    copying().save(tmp_path / "t.vsm")
    (tmp_path / "a.vsm").write_text(RIGHT)
    with local_cluster(workers=0) as client:
        address = client.scheduler.address
        files = [str(tmp_path / "t.vsm"), str(tmp_path / "a.vsm")]
        assert invoke(cli, "vsm", ["judge", *files, "--cluster", address]) == 2
    message = capsys.readouterr().err
    assert "has had no worker for 0.5 s" in message and address in message


def test_a_busy_cluster_is_not_given_up(monkeypatch):
    def dawdle(*arguments, real=worker.judge):
        time.sleep(2)
        return real(*arguments)

    monkeypatch.setattr(worker, "judge", dawdle)
    monkeypatch.setattr(limits, "CLUSTER_SECONDS", 1.5)
    with local_cluster(workers=1, processes=False) as client:
        assert [entry.status for entry in judged_on(client)] == ["accepted"]


def test_no_work_goes_to_the_executor_of_a_client_or_to_a_cluster_that_has_gone():
    with local_cluster(workers=0) as client, pytest.raises(TypeError, match="Client itself"):
        judged_on(client.get_executor())
    with pytest.raises(vsm.InputError, match="has gone"):
        judged_on(client)


def test_no_solution_is_blamed_when_the_scheduler_goes(monkeypatch):
    monkeypatch.setattr(pool, "_TRIES_ALONE", 0)  # any failure would be the last
    with local_cluster(workers=0) as client:
        scheduler = client.cluster.scheduler

        def end_it():
            while not scheduler.tasks:
                time.sleep(0.01)
            client.sync(scheduler.close)

        threading.Thread(target=end_it, daemon=True).start()
        with pytest.raises(vsm.InputError, match="has gone"):
            judged_on(client)

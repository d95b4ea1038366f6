import json
import lzma
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial

import numpy as np
import pytest

import vsm
from tests.judge.samples import RIGHT, VALUES, WRONG, copying, local_cluster
from vsm.cli.main import cli, invoke
from vsm.judge import worker
from vsm.text import limits

SIZE_LIMIT = 100_000
ODD_ONES = {
    "empty": (b"", "wrong"),
    "binary": (bytes(range(256)), "unreadable"),
    "huge": (b"nop\n" * SIZE_LIMIT, "too large"),
    "bomb": (lzma.compress(b"nop\n" * SIZE_LIMIT), "too large"),
    "endless": (b"nop/99999999999", "rejected"),
    "typo": (b"lpasa $lm0v $ln0v", "rejected"),
    "utf16": (RIGHT.encode("utf-16"), "accepted"),
    "slow": (b"mvrhfadd/n32704 $lc0 $d0\n" * 3900, "too slow"),
}
needs_fork = pytest.mark.skipif(
    multiprocessing.get_all_start_methods()[0] != "fork", reason="workers must inherit a patch"
)


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    """A folder with a testcase and 200 submissions, and the status that each deserves."""
    folder = tmp_path_factory.mktemp("contest")
    copying().save(folder / "testcase.vsm")
    (folder / "in").mkdir()
    submissions = dict(ODD_ONES)
    for k in range(200 - len(ODD_ONES)):
        text = (RIGHT if k % 3 else WRONG) + "nop\n" * (k % 7)
        submissions[f"s{k}"] = text.encode(), "accepted" if k % 3 else "wrong"
    for name, (data, _) in submissions.items():
        (folder / "in" / f"{name}.vsm").write_bytes(data)
    return folder, {name: status for name, (_, status) in submissions.items()}


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(workers=2) as client:
        yield client


@pytest.mark.parametrize("where", ["here", "jobs", "cluster"])
def test_200_submissions_are_ranked_alike_everywhere(contest, where, request, capsys):
    folder, deserved = contest
    flags = ["--jobs", 2] * (where == "jobs")
    if where == "cluster":
        flags = ["--cluster", request.getfixturevalue("cluster").scheduler.address]
    bounds = ["--size-limit", SIZE_LIMIT, "--time-limit", 0.5]
    arguments = ["judge", folder / "testcase.vsm", folder / "in", "--json", *bounds, *flags]
    assert invoke(cli, "vsm", list(map(str, arguments))) == 1
    ranking = json.loads(capsys.readouterr().out)
    names = [os.path.basename(row["solution"]).removesuffix(".vsm") for row in ranking]
    assert len(names) == 200
    assert {name: row["status"] for name, row in zip(names, ranking, strict=True)} == deserved
    scores = [1 if n == "utf16" else 1 + int(n[1:]) % 7 for n in names if deserved[n] == "accepted"]
    assert scores == sorted(scores)
    wanted = [(score, scores.index(score) + 1) for score in scores]
    assert [(row["score"], row["rank"]) for row in ranking[: len(scores)]] == wanted


def test_bytes_break_ties_and_equals_share_a_rank():
    solutions = {"a": RIGHT + "nop", "b": "lpassa  $lm0v $ln0v", "c": RIGHT, "d": RIGHT, "e": ""}
    ranked = vsm.rank(vsm.judge_many([copying()], solutions))
    assert [(e.solution, e.rank) for e in ranked] == list(
        zip("cdbae", [1, 1, 3, 4, None], strict=True)
    )


def test_unnamed_testcases_are_ranked_apart():
    ranked = vsm.rank(vsm.judge_many([copying(), copying(0 * VALUES)], {"a": RIGHT, "b": ""}))
    assert [(e.solution, e.rank) for e in ranked] == [("a", 1), ("b", None), ("b", 1), ("a", 2)]


def test_results_stream_out_and_a_missing_file_is_one_of_them(tmp_path):
    results = vsm.judge_many([copying()], [tmp_path / "a", tmp_path / "b"])
    assert next(results).status == "unreadable"
    (tmp_path / "b").write_text(RIGHT)
    assert next(results).accepted


def test_a_broken_testcase_stops_everything_at_once():
    with pytest.raises(vsm.InputError):
        vsm.judge_many([copying(), copying(suffix="bad")], {"a": RIGHT})


# A worker keeps four testcases, and one of two threads may fall behind by any number.
@pytest.mark.parametrize(("threads", "count"), [(1, 6), (2, 4)])
def test_a_testcase_is_parsed_once_for_each_worker(threads, count, monkeypatch):
    testcases = [vsm.Testcase(copying(VALUES + k).text, f"t{k}") for k in range(count)]
    parsed, parse = Counter(), vsm.Testcase.__init__
    worker._unpack.cache_clear()
    monkeypatch.setattr(
        vsm.Testcase,
        "__init__",
        lambda self, text, name: (parsed.update([name]), parse(self, text, name))[1],
    )
    with ThreadPoolExecutor(threads) as pool:
        entries = vsm.judge_many(testcases, {str(k): RIGHT for k in range(10)}, executor=pool)
        assert sum(entry.accepted for entry in entries) == 10 * count
    assert parsed == {f"t{k}": 1 for k in range(count)}


# Run in a worker: "killer" ends it every time, and "unlucky" the first time only.
SABOTAGE = """
import os
from vsm.judge import worker
def judge(testcase, text, name, *rest, real=worker.judge):
    if name == "killer" or name == "unlucky" and not os.path.exists(mark):
        open(mark if name == "unlucky" else os.devnull, "w").close()
        os._exit(9)
    return real(testcase, text, name, *rest)
worker.judge = judge
"""


def survives(tmp_path, **where):
    solutions = dict.fromkeys([*"abc", "killer", *"defgh", "unlucky", *"ijklmnop"], RIGHT)
    entries = list(vsm.judge_many([copying()], solutions, **where))
    assert (tmp_path / "mark").exists()
    assert sorted((e.solution, e.status) for e in entries) == [
        (name, "crashed" if name == "killer" else "accepted") for name in sorted(solutions)
    ]


@needs_fork
@pytest.mark.parametrize("own_pool", [False, True])
def test_a_dying_process_loses_no_submission(tmp_path, monkeypatch, own_pool):
    monkeypatch.setattr(worker, "judge", worker.judge)
    exec(SABOTAGE, {"mark": tmp_path / "mark"})
    with ProcessPoolExecutor(2) as pool:
        survives(tmp_path, **({"executor": pool} if own_pool else {"jobs": 2}))


def test_a_future_that_a_broken_pool_forgets_is_not_waited_for():
    failed, forgotten = Future(), Future()
    failed.set_exception(BrokenExecutor())
    futures = [forgotten, failed]

    class Breaking(Executor):
        def submit(self, *arguments):
            if not futures:
                raise BrokenExecutor
            return futures.pop()

    entries = vsm.judge_many([copying()], {"a": RIGHT, "b": WRONG}, executor=Breaking())
    assert {e.solution: e.status for e in entries} == {"a": "accepted", "b": "wrong"}


def test_a_dying_dask_worker_loses_no_submission(tmp_path, cluster):
    cluster.register_worker_callbacks(partial(exec, SABOTAGE, {"mark": tmp_path / "mark"}))
    survives(tmp_path, executor=cluster)


def test_leaving_early_stops_the_workers():
    solutions = {"a": RIGHT, "b": ODD_ONES["slow"][0].decode() * 50}
    results = vsm.judge_many([copying()], solutions, jobs=2, time_limit=3600)
    assert next(results).solution == "a"
    # Dask's processes, which other tests leave restarting, are daemons; ours are not.
    workers = [each for each in multiprocessing.active_children() if not each.daemon]
    results.close()
    assert workers and not any(each.is_alive() for each in workers)


@needs_fork  # a worker that is started in another way would see through the pretence
def test_more_jobs_than_windows_allows_to_a_pool(monkeypatch):
    solutions = {str(k): RIGHT for k in range(62)}
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        with pytest.raises(ValueError, match="61"):
            ProcessPoolExecutor(62)
    results = vsm.judge_many([copying()], solutions, jobs=64)
    monkeypatch.setattr(sys, "platform", "win32")
    assert sum(entry.accepted for entry in results) == 62


# The second worker is still starting when the ranking ends, and the first is slow to leave.
LATE_WORKER = """
import multiprocessing, os, signal, time, vsm
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    entries = vsm.judge_many(["testcase.vsm"], {"a": "nop", "b": "nop"}, jobs=2)
    print(next(entries).status, next(entries).status)
    os.mkdir("ended")
    entries.close()
else:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        os.mkdir("first")
    except FileExistsError:
        while not os.path.exists("ended"):
            time.sleep(0.1)
        time.sleep(1)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it blocks a signal")
def test_a_worker_that_is_still_starting_ends_in_silence(tmp_path):
    copying().save(tmp_path / "testcase.vsm")
    (tmp_path / "rank.py").write_text(LATE_WORKER)
    done = subprocess.run([sys.executable, "rank.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("wrong wrong\n", "")


@needs_fork
def test_a_worker_that_never_looks_at_its_clock_is_ended(monkeypatch):
    def judge(testcase, text, name, *rest, real=worker.judge):
        return threading.Event().wait() if name == "stuck" else real(testcase, text, name, *rest)

    monkeypatch.setattr(worker, "judge", judge)
    monkeypatch.setattr(limits, "HUNG_SECONDS", 1)
    entries = vsm.judge_many([copying()], {"stuck": RIGHT, "a": RIGHT}, jobs=2, time_limit=0.5)
    assert {e.solution: e.status for e in entries} == {"stuck": "too slow", "a": "accepted"}


def burn_in_another_thread(monkeypatch, seconds):
    def burn():
        while time.thread_time() < seconds:
            pass

    def judge(*arguments, real=worker.judge):
        helper = threading.Thread(target=burn)
        helper.start()
        helper.join()
        return real(*arguments)

    monkeypatch.setattr(worker, "judge", judge)


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=needs_fork)])
def test_the_time_limit_counts_all_threads_of_a_task(monkeypatch, jobs):
    burn_in_another_thread(monkeypatch, 0.3)
    (entry,) = vsm.judge_many([copying()], {"a": RIGHT}, jobs=jobs, time_limit=0.25)
    assert entry.status == "too slow" and entry.seconds >= 0.3


def test_a_task_among_threads_is_not_charged_for_its_neighbours(monkeypatch):
    burn_in_another_thread(monkeypatch, 0.6)
    with ThreadPoolExecutor(2) as pool:
        (entry,) = vsm.judge_many([copying()], {"a": RIGHT}, executor=pool, time_limit=0.5)
    assert entry.accepted


@pytest.mark.parametrize(
    "options",
    [
        {"time_limit": None},
        {"time_limit": None, "jobs": np.uint8(200)},
        {"time_limit": np.float32(9), "size_limit": np.uint8(255)},
        {"size_limit": 10**30, "dirty": np.True_},
    ],
    ids=str,
)
def test_options_that_are_taken(options, tmp_path):
    (tmp_path / "a").write_text(RIGHT)
    for solutions in [tmp_path / "a"], {tmp_path / "b": RIGHT}:
        assert [e.status for e in vsm.judge_many([copying()], solutions, **options)] == ["accepted"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("time_limit", each) for each in (0, -1, float("nan"), "5", True, 10**400)),
        *(("size_limit", each) for each in (0, -1, None, 1e6)),
        *(("jobs", each) for each in (0, -1, None, 2.5, "2")),
        ("dirty", "no"),
        ("executor", 4),
        ("solutions", {"a": b"nop"}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_options_that_are_refused_before_any_work(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        vsm.judge_many([copying()], **{"solutions": {"a": RIGHT}, name: value})


def test_any_text_of_a_testcase_reaches_a_worker():
    testcase = vsm.Testcase("# \0 \ud800\n" + copying().text)
    assert [e.accepted for e in vsm.judge_many([testcase], {"a": RIGHT}, jobs=2)] == [True]


def test_a_warning_from_the_suffix_names_the_testcase():
    testcase = vsm.Testcase(copying(suffix="nop; wait i01").text, "t.vsm")
    (entry,) = vsm.judge_many([testcase], {"a": RIGHT})
    (warning,) = entry.warnings
    assert warning.startswith("t.vsm line 8: ") and warning.endswith("[R7]")

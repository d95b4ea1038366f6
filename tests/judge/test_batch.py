import json
import lzma
import multiprocessing
import os
from collections import Counter
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial

import pytest

import vsm
from tests.judge.samples import RIGHT, VALUES, WRONG, copying, local_cluster
from vsm.cli.main import cli, invoke
from vsm.judge import batch

SIZE_LIMIT = 100_000
ODD_ONES = {
    "empty": (b"", "wrong"),
    "binary": (bytes(range(256)), "rejected"),
    "huge": (b"nop\n" * SIZE_LIMIT, "too large"),
    "bomb": (lzma.compress(b"nop\n" * SIZE_LIMIT), "too large"),
    "endless": (b"nop/99999999999", "rejected"),
    "typo": (b"lpasa $lm0v $ln0v", "rejected"),
    "utf16": (RIGHT.encode("utf-16"), "accepted"),
    "slow": (b"mvrffadd/n4096 $lc0 $d0\n" * 3900, "too slow"),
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
    limits = ["--size-limit", SIZE_LIMIT, "--time-limit", 0.5]
    arguments = ["judge", folder / "testcase.vsm", folder / "in", "--json", *limits, *flags]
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


def test_a_testcase_is_parsed_once_for_each_worker(monkeypatch):
    testcases = [vsm.Testcase(copying(VALUES + k).text, f"t{k}") for k in range(6)]
    parsed, parse = Counter(), vsm.Testcase.__init__
    monkeypatch.setattr(batch, "_parsed", {})
    monkeypatch.setattr(
        vsm.Testcase,
        "__init__",
        lambda self, text, name: (parsed.update([name]), parse(self, text, name))[1],
    )
    with ThreadPoolExecutor(2) as pool:
        solutions = {str(k): RIGHT for k in range(10)}
        assert sum(e.accepted for e in vsm.judge_many(testcases, solutions, executor=pool)) == 60
    assert parsed == {f"t{k}": 1 for k in range(6)}


# Run in a worker: "killer" ends it every time, and "unlucky" the first time only.
SABOTAGE = """
import os
from vsm.judge import batch
def judge(testcase, text, name, *rest, real=batch.judge):
    if name == "killer" or name == "unlucky" and not os.path.exists(mark):
        open(mark if name == "unlucky" else os.devnull, "w").close()
        os._exit(9)
    return real(testcase, text, name, *rest)
batch.judge = judge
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
    monkeypatch.setattr(batch, "judge", batch.judge)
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
    survives(tmp_path, executor=cluster.get_executor())


def test_leaving_early_stops_the_workers():
    solutions = {"a": RIGHT, "b": ODD_ONES["slow"][0].decode() * 50}
    results = vsm.judge_many([copying()], solutions, jobs=2, time_limit=3600)
    assert next(results).solution == "a"
    # Dask's processes, which other tests leave restarting, are daemons; ours are not.
    workers = [each for each in multiprocessing.active_children() if not each.daemon]
    results.close()
    assert workers and not any(each.is_alive() for each in workers)

import csv
import io
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

import vsm
from tests.judge.samples import local_cluster
from tests.problems.classroom import FORMULA, MARKUP, answer, write_class
from vsm.problems.problem import COURSE

pytestmark = pytest.mark.skipif(os.name == "nt", reason="its file names cannot hold markup")
SEED = "314159"


@pytest.fixture
def standings(call):
    write_class("class", 10, ["increment", "collatz"])

    def run(*flags, problems="increment,collatz"):
        done = call("standings", problems, "class", "--seed", SEED, "--seeds", 2, *flags)
        assert done.status == 0 and SEED not in done.out, done.err
        return done

    return run


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_each_entry_is_reported_for_what_it_is(standings):
    result = json.loads(standings("--json").out)
    failed = {x["file"]: x["status"] for x in result["submissions"] if x["status"] != "accepted"}
    assert failed == {
        "hard/increment.vsm": "hard-coded",
        "blank/collatz.vsm": "empty",
        "typo/colatz.vsm": "misnamed",
        "waiter/increment.vsm": "never ends",
    }
    copies = [x["file"] for x in result["submissions"] if x["same_code"]]
    assert copies == ["copier/collatz.vsm", "original/collatz.vsm"]
    assert [(x["rank"], x["person"], x["solved"], x["over_par"]) for x in result["people"]] == [
        (1, "ada", 2, 0),
        (2, "original", 2, 4),
        (3, "copier", 2, 5),
        (4, "utf16", 2, 10),
        (5, MARKUP, 2, 16),
        (6, FORMULA, 2, 18),
        (7, "hard", 1, 1),
        (8, "blank", 1, 4),
        (9, "typo", 1, 6),
        (10, "waiter", 1, 7),
    ]


def test_the_best_of_several_entries_counts_and_equals_share_a_rank(call):
    # Right only where x is not negative.
    lucky = "zero $nowrite\nlmax $lm0 $aluf $nowrite\nlinc $aluf $ln0"
    xs = [vsm.Problem("1").testcase(seed).inputs[0].values[0] for seed in range(7)]
    assert xs[0] > 0 > min(xs)
    files = {
        "a/Increment_v1.vsm": answer("1", 2),
        "a/01-increment/b.VSM": answer("1", 1),
        "a/increment (2).vsm": "ldec $lm0 $ln0",
        "b/increment.vsm": answer("1", 1),
        "b/.git/config": "",
        "b/README.md": "",
        "c/increment.vsm": lucky,
        "c/increment.vsm.txt": answer("1"),
        "c/incremental.vsm": answer("1"),
        "c/increment2.vsm": "#" * 999,
        "d/increment.py": "open('ran', 'w')",
        "stray.vsm": answer("1"),
    }
    write({f"s/{name}": text for name, text in files.items()})
    Path("s/d/increment.vsm").symlink_to("../b/increment.vsm")
    done = call("standings", 1, "s", "--json", "--seed", 1, "--seeds", 6, "--size-limit", 500)
    result = json.loads(done.out)
    assert [(x["rank"], x["best"]) for x in result["people"]] == [
        (1, {"increment": "a/01-increment/b.VSM"}),
        (1, {"increment": "b/increment.vsm"}),
        (3, {}),
        (3, {}),
    ]
    found = {x["file"]: x for x in result["submissions"]}
    statuses = "accepted accepted wrong accepted - skipped wrong misnamed misnamed too misnamed"
    for name, status in zip(files, [*statuses.split(), "skipped"], strict=True):
        assert found.get(name, {"status": "-"})["status"].startswith(status), name
    assert f"wrong on {sum(x < 0 for x in xs)} of 6" in found["c/increment.vsm"]["message"]
    assert "skipped d/increment.vsm: it is a link" in done.err and not Path("ran").exists()


def test_a_number_names_a_problem_if_no_name_does_and_only_one_has_it(call):
    shutil.copytree(COURSE / "01-increment", "own/04-mine")
    problems = {
        "2.vsm": "difference",
        "P02.vsm": "difference",
        "problem 3.vsm": "lanes",
        "3/2.vsm": "lanes",
        "lanes/2.vsm": "lanes",
        "1.vsm": "",  # the first of this contest is number 2
        "4.vsm": "",  # two have this number
        "2b.vsm": "",
    }
    write({f"s/a/{name}": "nop" for name in problems})
    found = json.loads(call("standings", "2-4,own", "s", "--json", "-j", 1).out)["submissions"]
    assert {x["file"][2:]: x["problem"] or "" for x in found} == problems
    assert "as in `difference.vsm`" in found[0]["message"]


def test_swapped_arguments_are_pointed_out(call):
    write({"s/a/1.vsm": "nop"})
    done = call("standings", "s", "1-2")
    assert done.status == 2 and "the order is" in done.err


def test_names_stay_text_in_html_and_csv(standings):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    write({f"class/ada/{MARKUP}.vsm": "", "class/ada/collatz-2.vsm": MARKUP})
    parser.feed(standings("--html").out)
    assert MARKUP in texts and not tags & {"img", "script"}
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(standings("--csv").out))}
    assert rows[f"'{FORMULA}"]["collatz score"] == "15"
    assert (rows["blank"]["collatz score"], rows["blank"]["collatz status"]) == ("", "empty")


def test_a_cluster_gives_the_same_table(standings):
    with local_cluster(workers=1, processes=False) as client:
        assert standings("--cluster", client.scheduler.address).out == standings().out


def test_a_folder_of_problems_is_taken_in_the_order_of_its_numbers(standings):
    shutil.copytree(COURSE / "01-increment", "set/10-increment")
    shutil.copytree(COURSE / "11-collatz", "set/9-collatz")
    assert standings(problems="set").out.split("\n")[0].split()[-2:] == ["collatz", "increment"]


@pytest.mark.parametrize(
    ("problems", "submissions", "message"),
    [
        ("s", "p", "holds problems, not submissions"),
        ("s/eve", "s", "cannot lie among the submissions"),
        ("s", "s", "has no problem.toml"),
        ("1,increment", "s", "two problems are called"),
        ("1", "s/bob", "no folder of a person"),
        ("1", "missing", "there is no such folder"),
        ("3-1", "s", "names no problem"),
    ],
)
def test_a_submission_never_runs_as_python(call, problems, submissions, message):
    for folder in "p/one", "s/eve":
        shutil.copytree(COURSE / "01-increment", folder)
    write({"s/eve/reference.py": "open('ran', 'w')", "s/bob/one.vsm": ""})
    done = call("standings", problems, submissions)
    assert done.status == 2 and message in done.err and not Path("ran").exists()

import re
import shutil
from pathlib import Path

import pytest

import vsm
from tests.problems.classroom import answer, hard_coded
from vsm.problems.problem import course_folder

HALF_DONE = "imax $lm0v $ln0v $ls0v"  # of `lanes`


def test_a_statement_hides_its_hints_and_its_answer(call):
    problem, shown = vsm.Problem("lanes"), call("problems", 3).out
    assert shown == problem.statement and "imax" not in shown
    assert call("problems", "lanes", "--hint").out == f"1. {problem.hints[0]}\n"
    assert problem.hints[1] in call("problems", "lanes", "--hint", 9).out
    assert call("problems", "lanes", "--answer").out == problem.answer


def test_the_written_testcase_is_a_plain_one(call):
    assert call("problems", "dot", "--testcase", "dot.vsm", "--seed", 5).status == 0
    assert Path("dot.vsm").read_text() == vsm.Problem("dot").testcase(5).text
    assert call("check", "--testcase", "dot.vsm").status == 0
    assert call("judge", "dot.vsm", "-", stdin=answer("dot")).out.startswith("ACCEPTED!! score=3")


@pytest.mark.parametrize(
    ("name", "source", "status", "said"),
    [
        ("1", "linc $lm0 $ln0\nnop", 0, "(1 over par 1, on 5 seeds)"),
        ("1", "# to do", 1, "has no instructions"),
        ("1", "ladd $lm0 $lr0 $nowrite\nlinc $aluf $ln0", 1, "memory starts as junk"),
        ("fetch", "mvp/n64 $d256@0 $lc0@0.0\nl2bmb $lc0 $lb0", 1, "a `wait` is missing"),
        ("1", "linc $lm0 $ln0\nnop; wait i01", 3, "this wait never ends"),
        ("1", "inc $lm0 $ln0", 3, "needs a precision letter"),
        ("lane", "", 2, "did you mean `lanes`"),
    ],
)
def test_verdicts(call, name, source, status, said):
    done = call("judge", "--problem", name, "-", stdin=source)
    assert done.status == status and said in done.out + done.err


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("2", "lsub $lm0 $ln0 $lr0", "the wrong values are what memory held before the run"),
        ("2", "lsub $lm0v $ln0v $lr0", "3 of the 4 wrong values are what memory held"),
        ("2", "lsub $lm0v $ls0v $lr0v", "wrong values change with the junk"),
        ("2", "ladd $lm0v $ln0v $lr0v", ""),
    ],
)
def test_junk_is_blamed_only_where_it_shows(call, name, source, cause):
    said = call("judge", "--problem", name, "-", stdin=source).err
    assert cause in said and ("memory" in said) == bool(cause)


def test_a_folder_of_problems_is_listed(call):
    for name, folder in ("lanes", "10-late"), ("increment", "9-early"):
        shutil.copytree(course_folder(name), f"set/{folder}")
    rows = [line.split()[:3] for line in call("problems", "set").out.splitlines()[1:]]
    assert rows == [["9", "early", "1"], ["10", "late", "2"]]


@pytest.mark.parametrize(
    ("query", "advice"), [("$lm(2i)", "not a formula"), ("$lm28v-4", "list the addresses")]
)
def test_explain_gives_the_advice_for_a_malformed_operand(call, query, advice):
    assert advice in call("explain", query).err


def test_a_layout_that_starts_like_an_operand_is_still_one(call):
    assert "A layout for shape [4]" in call("explain", "$lm[0:8],((4:1))").out


def test_why_sees_the_values_of_the_seed_that_failed(call):
    Path("a.vsm").write_text(hard_coded())
    command = re.search("`vsm (why .*?)`", call("judge", "--problem", 1, "a.vsm").err)[1].split()
    unasked = call("why", "--problem", 1, "a.vsm")
    for seed, done in (command[-2], call(*command)), (unasked.err.split()[-1], unasked):
        x = vsm.Problem("1").testcase(int(seed)).inputs[0].values[0]
        assert done.status == 1 and f"but should be {x + 1}" in done.out


def test_trace_starts_from_the_judges_junk(call):
    junk = vsm.Problem("1").judge("linc $lr0 $ln0", seed=3).verdict.mismatches[0].actual
    assert str(junk) in call("trace", "--problem", 1, "--seed", 3, "-", stdin="linc $lr0 $ln0").out


def test_the_debugger_prints_inputs_and_outputs(call):
    Path("a.vsm").write_text(f"{HALF_DONE}\nzero $lm0")
    a, b = (each.values for each in vsm.Problem("lanes").testcase(2).inputs)
    typed = "p In(1)\np Out(0)\nstep 2\np Out(0)\np out(0)[3]\np In(0)[1]\nwhy Out(0)[2]\n"
    typed += "p In(2)\np In(0)[16]\np In(x\n"
    done = call("debug", "--problem", "lanes", "--seed", 2, "a.vsm", stdin=typed)
    shown = " ".join((done.out + done.err).split())
    for expected in (
        "In(1) Int [16]: all as at the start",
        f"[0] {b[0]} {b[1]}",
        "16 of 16 differ, shown as now (expected)",
        "8 of 16 differ",
        f"Out(0)[3] = {max(a[3], b[3])}, at $ls2n0c0b0m0p0 lane 1",
        f"In(0)[1] = 0 (at the start {a[1]}), at $lm0n0c0b0m0p0 lane 1",
        f"Out(0)[2] is {max(a[2], b[2])}, which is right",
        "the tensors are In(0), In(1), Out(0)",
        "has no [16]",
        "is not a tensor",
    ):
        assert expected in shown


@pytest.mark.parametrize("name", ["pipeline", "fetch", "round-trip"])
def test_optimize_reaches_par_and_keeps_the_waits(call, name):
    short = call("optimize", "--problem", name, "-", stdin=answer(name, 3)).out
    assert "(at par," in call("judge", "--problem", name, "-", stdin=short).out


@pytest.mark.parametrize(
    "line",
    [
        "judge --problem 1 t.vsm right.vsm",
        "judge --problem 1 --csv right.vsm",
        "judge increment right.vsm",
        "judge --seed 1 t.vsm right.vsm",
        "why --problem 1 t.vsm right.vsm",
        "trace --problem 1 --no-check right.vsm",
        "optimize --problem 1 --testcase t.vsm right.vsm",
        "problems --answer",
    ],
)
def test_what_does_not_go_together(call, line):
    done = call(*line.split())
    assert (done.status, done.out) == (2, "") and "Error: " in done.err

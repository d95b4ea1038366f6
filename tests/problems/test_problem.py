import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vsm
from tests.problems.classroom import hard_coded

SETTINGS = """format = 1
par = 2
[inputs.x]
layout = "((4:1, 2_W:1))@LM0"
dtype = "Half"
range = [-2.0, 2.0]
[outputs.y]
layout = "((4:1, 2_W:1))@LM1"
dtype = "Half"
"""
COPY = "lpassa $lm0v $ln0v"


@pytest.fixture
def write(tmp_path):
    def write(settings=SETTINGS, reference="def reference(x):\n    return x\n", encoding="utf-8"):
        folder = tmp_path / "07-mine"
        folder.mkdir(exist_ok=True)
        (folder / "statement.md").write_text("# Café\n\nCopy x.\n", encoding)
        (folder / "problem.toml").write_text(settings, encoding)
        (folder / "reference.py").write_text(reference, encoding)
        return folder

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_of_ones_own(write, encoding):
    problem = vsm.Problem(folder := write(encoding=encoding))
    assert (problem.name, problem.title, problem.answer) == ("mine", "Café", None)
    assert "x[2i + w] is lane w of `$lm(2i)`" in problem.statement
    assert str(problem.judge(COPY)).endswith("(1 under par 2, on 5 seeds)")
    assert str(problem.judge(f"{COPY}\nnop/3", seed=9)).endswith("(2 over par 2, on 1 seed)")
    assert len(list(folder.iterdir())) == 3  # no __pycache__


def test_a_seed_fixes_the_inputs_which_fill_their_range():
    problem = vsm.Problem("fill-gaps")
    assert problem.testcase(7).text == vsm.Problem("10").testcase(7).text
    assert problem.testcase(7).text != problem.testcase(8).text
    drawn = np.concatenate([problem.testcase(seed).inputs[0].values for seed in range(8)])
    assert set(drawn) == {-2, -1, 0, 1, 2}


def test_the_reference_sees_inputs_as_the_chip_holds_them_and_may_change_them(write):
    code = "def reference(x):\n    assert (x * 2**30 % 1 == 0).all()\n    x *= -1\n    return x\n"
    testcase = vsm.Problem(write(reference=code)).testcase()
    assert (testcase.outputs[0].values == -testcase.inputs[0].values).all()
    assert testcase.inputs[0].values.any()


def test_a_hard_coded_answer_fails_on_a_fresh_seed_which_can_be_replayed():
    problem = vsm.Problem("increment")
    assert problem.testcase().judge(hard_coded())
    attempt = problem.judge(hard_coded())
    assert not attempt and attempt.seeds == (0, attempt.seed)
    again = problem.judge(hard_coded(), seed=attempt.seed)
    assert again.verdict.mismatches == attempt.verdict.mismatches


def test_junk_follows_the_seed_and_reaches_dram():
    problem = vsm.Problem("round-trip")
    first, second = (problem.judge("nop", seed=k).verdict.mismatches[0].actual for k in (1, 2))
    assert len({first, second, 0}) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2\nnew = 1", "a newer vsm"),
        ("format = 1", "", "`format` is missing"),
        ("par = 2", "par = ", "line 2"),
        ("par = 2", "par = true", "`par` is a whole number"),
        ("par = 2", "par = 2\nhint = []", "did you mean `hints`"),
        ("[-2.0, 2.0]", "[2, 1]", "in [inputs.x]: `range` is two numbers"),
        ("[-2.0, 2.0]", "[0, 1e30]", "infinity of Half"),
        ('"Half"', '"half"', "did you mean `Half`"),
        ("@LM0", "@LM7", "a layout ends in"),
        ("(4:1, 2_W:1))@LM1", "(4:1), (4:1))@LM1", "two elements in the same place"),
        ("@LM0", "@PDM", "cannot load PDM"),
        ("[outputs.y]", "base = 4095\n[outputs.y]", "addresses in LM0"),
        (
            "[outputs.y]",
            '[inputs.z]\nlayout = "((2_PE:1))@LM0"\ndtype = "Long"\nbase = 6\nrange = [0, 1]\n'
            "[outputs.y]",
            "`x` and `z` overlap",
        ),
    ],
)
def test_broken_settings_are_named(write, old, new, message):
    with pytest.raises(vsm.InputError) as caught:
        vsm.Problem(write(SETTINGS.replace(old, new, 1))).testcase()
    (found,) = caught.value.diagnostics
    assert (found.code, Path(found.file).name) == ("J8", "problem.toml")
    assert message in found.message


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("def reference(x):\n    return z", 2, "on seed 0, NameError"),
        ("\ndef reference(x:\n", 2, "SyntaxError"),
        ("raise SystemExit(0)", 1, "SystemExit"),
        ("", 0, "defines no function `reference`"),
        ("def reference(a):\n    return a", 0, "write `def reference(x)`"),
        ("def reference(x):\n    return {'y': x}", 0, "write `return y`"),
        ("def reference(x):\n    pass", 0, "does not return y"),
        ("def reference(x):\n    return x[:3]", 0, "`y`: the layout is for shape (8,), not (3,)"),
        ("def reference(x):\n    return x * float('nan')", 0, "no NaN"),
        ("reference = abs\ndef inputs(rng):\n    return {'x': [3] * 8}", 0, "outside its range"),
    ],
)
def test_a_broken_reference_is_named_with_its_line(write, code, line, message):
    problem = vsm.Problem(write(reference=code))
    assert "Copy x" in problem.statement  # which runs nothing
    with pytest.raises(vsm.InputError) as caught:
        problem.judge(COPY)
    (found,) = caught.value.diagnostics
    assert (Path(found.file).name, found.line) == ("reference.py", line)
    assert message in found.message


def test_a_name_that_is_also_a_folder_is_refused(write, tmp_path, monkeypatch):
    write().rename(tmp_path / "lanes")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(vsm.InputError, match=r"`\./lanes` for the folder, or else `03`"):
        vsm.Problem("lanes")
    assert (vsm.Problem("./lanes").title, vsm.Problem("03").par) == ("Café", 2)


def test_judging_needs_no_front_end_and_no_processes():
    script = (
        "import sys, vsm; p = vsm.Problem('1'); assert p.judge(p.answer) and p.statement; "
        "assert not {'click', 'rich', 'pebble', 'multiprocessing'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])

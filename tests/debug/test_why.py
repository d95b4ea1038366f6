import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vsm
from tests.cli.conftest import call, folder  # noqa: F401
from tests.debug.kernels import SOURCE, planted, rotating

PROGRAMS = Path(__file__).parents[2] / "programs"


@pytest.fixture
def why(call):  # noqa: F811
    def run(source, *options, testcase=None):
        Path("s.vsm").write_text(source)
        if not testcase:
            rotating().save(testcase := "t.vsm")
        done = call("why", testcase, "s.vsm", *options)
        return done._replace(out=re.sub(" +", " ", done.out))

    return run


@pytest.fixture
def example(why):
    def run(name, old="", new="", *options):
        source = (PROGRAMS / name / "solution.vsm").read_text()
        (testcase,) = (PROGRAMS / name).glob("testcase.vsm*")
        return why(planted(old, new, source) if old else source, *options, testcase=testcase)

    return run


def rows(text):
    return [int(each) for each in re.findall(r"(?m)^[ !]*([0-9]+) [a-z]", text)]


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (
            "$d256@0 $lc0",
            "$d128@0 $lc0",
            [
                "wrong: Out(0)[512:1024]\nthey are shifted: [i] holds what [i-256] should",
                "! 2 mvp/n256i02 $d128@0 $lc0@0.1",
                "in DRAM[131] n0 <- In(0)[262]",
                "Out(0)[511] is right, and is made from In(0)[509]",
                "no output depends on In(0)[768:1024]",
            ],
        ),
        (
            "msl",
            "msr",
            [
                "rotated in groups of 8",
                " 7 msr $lbf $nowrite",
                "in n0c0b0m0p1 <- line 6",
                "it is made from In(0)[2]",
                "Out(0)[4] has the expected value, and is made from In(0)[6]",
            ],
        ),
        (
            "$lr0 $ls0",
            "$lr0 $ls2",
            [
                "they are too small by 1",
                " 8 fvfma $aluf $lr0 $ls2 $nowrite",
                "$ls2 = 0 in GRF1[2] <- NEVER WRITTEN",
                'no output depends on line 4: imm f"1" $ls0',
            ],
        ),
        ("$d1280@0", "$d1536@0", ["they are zero", "nothing has written DRAM[1280] n0", "line 14"]),
        (
            "$lb0 $lc0",
            "$lb0 $lc64",
            ["Out(0)[128] has the expected value", "by way of lines 3, 4, 6-9, 11\n"],
        ),
        ("$d1280@0", "$d1344@0", ["may have been meant is line 14: mvp/n256i02 $lc0@0.1 $d1344@0"]),
        ("$mauf $lb0", "$mauf $lb64", ["no output depends on lines 3, 4, 6-9"]),
    ],
)
def test_a_planted_bug_is_visible_in_one_screen(why, old, new, shown):
    status, text, _ = why(planted(old, new))
    assert status == 1
    assert [each for each in shown if each not in text] == []
    assert len(text.splitlines()) <= 28


def test_only_the_lines_that_produced_the_value_are_shown(why):
    status, text, _ = why(SOURCE, "--index", "[515]")
    x = rotating().inputs[0].values
    assert (status, rows(text)) == (0, [14, 11, 9, 8, 7, 6, 4, 4, 3, 2])
    assert f"Out(0)[515] is {2 * x[513] + 1:g}, which is right" in text
    assert text.endswith("it is made from In(0)[513]\n")
    assert rows(why(SOURCE, "--lines", "6-8").out) == [8, 7, 6]


def test_a_product_names_its_row_and_its_column(example):
    assert "made from In(0)[5, 0:8], In(1)[0:8, 3]\n" in example("matmul", "", "", "-i5,3").out
    text = example("matmul", "$lx4 $no", "$lx0 $no").out
    assert "! 15 gmread $lx0 $nowrite" in text
    assert "no output depends on In(1)[0:8, 4:8]" in text


def test_a_wrong_stride(example):
    text = example("matmul", "gbfn $lm0v", "gbfn $lm0v4").out
    assert re.search(
        r"Out\(0\)\[1, 0\] is .*\$lm0v4 = [^\n]* <- In\(0\)\[2, 0:8\]", text, re.DOTALL
    )


def test_a_missing_reduction(example):
    assert "made from In(0)[0:4096]\n" in example("reduce").out
    text = example("reduce", "l1bmrliadd", "l1bmm@0").out
    assert "no output depends on In(0)[4:64 of every 64 in 0:4096]" in text
    assert "(64 values) in L1BM[0] n*c*b*" in text


def test_a_wrong_mask(example):
    text = example("masks", "$ln0v/$imr1", "$ln0v/$imr2").out
    assert "MASKED OFF in LM1[0] n0c0b0m0p0\n mask $imr2 = 0 0 in MASK[2] cycle 0 <- NEVER" in text


def test_a_long_history_keeps_its_clue_on_the_screen(why):
    source = planted(
        "msl $lbf $nowrite\n", "iadd $lbf $lm6 $nowrite\n" + "msl $aluf $nowrite\n" * 101
    )
    text = why(source, "--dirty").out
    assert len(text.splitlines()) <= 40
    assert "more rows" in text
    assert re.search(r"\$lm6 = \S+ in LM0\[6\] <- NEVER WRITTEN", text)
    assert len(rows(why(source, "--all").out)) == 111


def test_a_fault_shows_the_factor_that_is_no_block(example):
    status, text, error = example("matmul", "gbfn $lm8v", "ipassa $lm8v")
    assert (status, rows(text), "error[R2]" in error) == (3, [11], True)


@pytest.mark.parametrize(
    ("source", "options", "status", "said"),
    [
        ("bad", [], 3, "unknown opcode"),
        ("lpassa $mauf $lr0", [], 3, "stops before line 1"),
        (planted("i02 $d256", " $d256"), [], 1, "this wait never ends"),
        (SOURCE, ["-i", "1024"], 2, "checks no [1024]"),
        (SOURCE, ["-i", "1,2"], 2, "checks no [1, 2]"),
        (SOURCE, ["-i", "Out(1)"], 2, "there is no Out(1)"),
        (SOURCE, ["-i", "x"], 2, "is not an index"),
    ],
)
def test_what_cannot_be_explained_says_why(why, source, options, status, said):
    done = why(source, *options)
    assert done.status == status
    assert said in done.out + done.err


def test_a_file_is_explained_where_it_checks(call):  # noqa: F811
    lines = ["d set $lm0 1 0000000000000001", "d set $lm0 1 4000000040400000"]
    lines += ["d set $lm2 1 0000000000000001", "fvmul $lm0 $lm0 $lr0"]
    lines += ["d getf $lr0n0c0b0m0p1 1 # expect=[4.0, 6.0]", "zero $lr0"]
    status, text, _ = call("why", "-", stdin="\n".join(lines))
    assert (status, rows(re.sub(" +", " ", text))) == (1, [4, 2])
    assert text.startswith("Out(0)[1] is 9, but should be 6; it lies in GRF0[1] n0c0b0m0p1")
    assert "checks no value" in call("why", "-", stdin="nop").err


def test_describe(call):  # noqa: F811
    layout, values = "((3:1), (4_PE:1, 2_W:1))@LM0", np.arange(24, dtype=np.float32).reshape(3, 8)
    output = vsm.Tensor("((12:1, 2_W:1))@DRAM", values.ravel() / 2, base=64, atol=0.25)
    vsm.Testcase.from_arrays([vsm.Tensor(layout, values, base=8)], [output], suffix="nop").save("d")
    assert re.sub(" +", " ", call("describe", "d").out).splitlines() == [
        "In(0) Float [3, 8], lines 2 to 13",
        f" layout {layout} / Float",
        " base 8 in LM0",
        " place words 8:14:2 of n*c*b*m*p*, the same in each n, c, b, m",
        " values 0 to 23, whole numbers",
        "suffix of 1 line, from line 16",
        "Out(0) Float [24], lines 19 to 30",
        " layout ((12:1, 2_W:1))@DRAM / Float",
        " base 64 in DRAM",
        " place long words 64:76 of n0",
        " values 0 to 11.5",
        " tolerance atol 0.25",
    ]


def test_a_verdict_has_the_pattern_on_a_terminal_only(call, monkeypatch):  # noqa: F811
    assert "they are" not in call("judge", "t.vsm", "wrong.vsm").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "wrong: Out(0)[6:8]\nthey are zero\n" in call("judge", "t.vsm", "wrong.vsm").err


def test_the_explanation_is_data_and_the_text_of_the_command(call):  # noqa: F811
    source = planted("$ln8v", "$ln10v", (PROGRAMS / "matmul/solution.vsm").read_text())
    Path("s.vsm").write_text(source)
    testcase = PROGRAMS / "matmul/testcase.vsm"
    found = vsm.why(source, vsm.Testcase.load(testcase), height=None)
    assert f"{found}\n" == call("why", "--all", testcase, "s.vsm").out
    assert json.loads(json.dumps(found.to_dict())) == json.loads(
        call("why", "--json", testcase, "s.vsm").out
    )
    assert (found.status, found.rows[0].line, found.clues[0].lines) == ("wrong", 20, (11,))
    assert [(x.operand, x.lines) for x in found.rows[0].reads] == [("$ly", (16,)), ("$lr0v", (10,))]


def test_a_problem_is_explained_without_the_libraries_of_the_front_ends():
    script = """import sys
sys.modules.update(dict.fromkeys(["click", "rich", "pebble"]))
import vsm
source = "ladd $lm0v $lr0v %a\\nladd %a $lm0v $ln0v"
attempt = vsm.Problem("triple").judge(source)
print(vsm.why(source, attempt), "<html" in vsm.trace(source, attempt).html)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "line 1 reads GRF0[0:2] n0c0b0m0p0, which nothing has written" in printed
    assert printed.endswith("True\n")


@pytest.mark.parametrize(
    ("problem", "source", "shown"),
    [
        ("increment", "linc $m0 $n0", "whose `$n` is one word; `$ln` is a long word"),
        ("increment", "linc $m0 $n0", "$m0 = 0x0000003f in LM0[0]"),
        ("increment", "ldec $lm0 $ln0", "it lies in LM1[0] n0c0b0m0p0"),
        ("ends", "lpassa $lm0v $ln0v/1001", "the mask of line 1 keeps it from writing there"),
    ],
)
def test_the_slips_of_a_beginner(problem, source, shown):
    assert shown in str(vsm.why(source, vsm.Problem(problem).judge(source, seed=0)))

"""Every front end on a file with named values."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vsm
from tests.cli.conftest import call, folder  # noqa: F401
from tests.optimizer.named import by_hand, program
from vsm import named
from vsm.cli.vendor import command_of
from vsm.debug.job import Job

MATMUL = Path(__file__).parents[1] / "programs/matmul/testcase.vsm"
PRODUCT = """# 100% by name
gmwrite $ln0v $lx0; gbfn $lm0v %top
gmwrite $ln8v $lx4; gbfn $lm8v %bottom
gmread $lx0 %left
gmread $lx4 %right
gbfn %left %left
gbfn %right %right
gmwrite %left $ly0
gmwrite %right $ly4
gmmul $ly %top $ln16v
gmmul $ly %bottom $ln24v
"""
COUNTER = 'imm i"5" %n\niinc %n %n\nidec %n %m\niadd %n %m $ln0v\nd get $ln0n0c0b0m0p0 1\n'


@pytest.fixture
def run(call):  # noqa: F811
    def on(source, *arguments, **options):
        Path("s.vsm").write_text(source)
        return call(*arguments, "s.vsm", **options)

    return on


@pytest.mark.parametrize("seed", range(4))
def test_it_computes_what_addresses_chosen_by_hand_do(seed):
    source = program(random.Random(seed), 60)
    own, twin = vsm.Machine(dirty=True), vsm.Machine(dirty=True)
    ours = named.assemble(source, "s.vsm")
    own.run(ours)
    twin.run(vsm.schedule(by_hand(source), nops_only=True))
    results = [each.get("LM1", 64, 24, at="n0c0b0") for each in (own, twin)]
    assert np.array_equal(*results)
    job = Job(ours)
    texts = [job.text(k) for k in range(len(job.statements))]
    assert [each for each in texts if "# added" not in each] == source.split("\n")


def test_why_shows_the_line_and_the_name_of_a_bug(run):
    done = run(PRODUCT.replace("$ly %bottom", "$ly %top"), "why", MATMUL)
    lines = [" ".join(each.split()) for each in done.out.splitlines()]
    assert done.status == 1
    assert any(each.startswith("! 11 gmmul $ly %top $ln24v") for each in lines)
    assert any(each.startswith("%top = ") and each.endswith("<- line 2") for each in lines)
    assert "no output depends on line 3: gbfn $lm8v %bottom" in lines
    assert "GRF" not in done.out


def test_the_judge_scores_what_the_optimiser_makes(run):
    shortened = run(PRODUCT, "optimize", "--testcase", MATMUL).out
    done = run(PRODUCT, "judge", MATMUL)
    assert (done.status, done.out) == (0, f"{vsm.Testcase.load(MATMUL).judge(shortened)}\n")
    assert "the score is that of `vsm optimize`'s output" in done.err
    assert vsm.Problem("triple").judge("ladd $lm0v $lm0v %a\nladd %a $lm0v $ln0v")


def test_a_ranking_and_the_stand_ins_reject_names(run):
    (entry,) = json.loads(run(PRODUCT, "judge", "--json", MATMUL).out)
    assert (entry["status"], "[X3]" in entry["message"]) == ("rejected", True)
    for tool, *arguments in ("judge.py", MATMUL), ("assemble3",):
        done = run(PRODUCT, *arguments, command=command_of(tool))
        assert (bool(done.status), done.out, "error[X3]" in done.err) == (True, "", True)


@pytest.mark.parametrize("command", ["run", "check", "asm", "schedule", "profile", "trace", "why"])
def test_an_error_is_on_the_line_of_the_user(run, command):
    done = run("zero %a\niinc %a %a\niinc %b $ln0v\n", command)
    assert done.status
    assert "s.vsm:3:6" in done.out + done.err


def test_run_asm_and_schedule_give_one_dump(run):
    dump = run(COUNTER, "run").out
    assert "B0000000B" in dump.upper()
    for command in "asm", "schedule":
        made = run(COUNTER, command)
        assert "overwrite" in made.out + made.err
        assert run(made.out, "run").out == dump


def test_the_trace_and_the_profile_use_the_names(run):
    records = map(
        json.loads, run(COUNTER, "trace", "--format", "jsonl", "--lines", "4").out.split("\n")[:1]
    )
    assert [(x["operand"], x["from"][0]["line"]) for x in next(records)["reads"]] == [
        ("%n", 2),
        ("%m", 3),
    ]
    profile = run(PRODUCT.replace("$ly %bottom", "$ly %top"), "profile").out
    assert "line 6 reads %left of line 4" in profile
    assert "line 3: %bottom, with its expression" in profile


def test_the_debugger_follows_a_name_from_write_to_write(run):
    commands = "p %n\np %nn\nformat i\nwatch %n\nc\nc\ndelete\ngoto 4\np %m\n"
    done = run(COUNTER, "debug", stdin=commands)
    assert "`%n` has no value before line 1" in done.err
    assert "has no named value `%nn`" in done.err
    changes = [each for each in done.out.split("(vsm) ") if "changed by" in each]
    assert ["%n cycle 3 = 5 5" in changes[0], "%n cycle 3 = 6 6" in changes[1]] == [True] * 2
    assert "%m cycle 0 = 5 5" in done.out


def test_the_debugger_shows_no_value_in_reused_memory(run):
    source = "zero %first\n" + "".join(f"iinc $lm0v %v{k}\n" for k in range(1200))
    assert "its memory has been reused" in run(source, "debug", stdin="c\np %first\n").err


def test_a_plain_file_loads_nothing_of_the_optimiser(tmp_path):
    (path := tmp_path / "s.vsm").write_text("zero $lr0  # 100%\nquit\n%a")
    script = f"import sys, vsm.named; vsm.named.load({str(path)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [each for each in loaded if each.startswith(("vsm.optimizer", "numpy"))] == []


def test_a_copy_to_a_free_port_keeps_the_name_and_the_line():
    # Written twice, `%a` cannot have a double, and it meets an operand of every memory.
    source = 'imm i"1" %a\nimm i"2" %a/1000\n'
    source += "".join(f"iadd $l{x}0v %a %{x}\n" for x in "rsmn")
    source += "iadd %r %s %low\niadd %m %n %high\niadd %low %high $ln8v\n"
    found = vsm.why(source + "d getf $n8n0c0b0m0p0 1 # expect=[0] / Int", height=None)
    (copy,) = (row for row in found.rows if "lpassa" in row.statement)
    assert found.summary[0].startswith("Out(0)[0] is 8,")
    assert (copy.line in range(3, 7), copy.gives[0][:16]) == (True, "2 in %a cycle 0 ")
    assert "added" in copy.statement

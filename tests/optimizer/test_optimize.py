import random
import re

import numpy as np
import pytest
from hypothesis import assume, given

import vsm
from tests.generator import Generator, seeds
from tests.optimizer import named
from vsm.text.source import code_of

RACES = {"W2", "W3", "W8"}


def code(text):
    return [line for line in (code_of(each).strip() for each in text.splitlines()) if line]


def lm1_after(source):
    """From ordinary floats in LM0 and junk elsewhere."""
    machine = vsm.Machine(dirty=True)
    values = np.random.default_rng(0).normal(size=(4, 128)).astype(np.float32)
    machine.set("LM0", 0, values, at="n0c0b0m0")
    machine.run(vsm.assemble(source, check=False))
    return machine.get("LM1", 0, 256, at="n0c0b0m0").tolist()


@pytest.mark.parametrize("seed", range(12))
def test_named_values_mean_what_addresses_would(seed):
    source = named.program(random.Random(seed), 30)
    result = vsm.optimize(source, keep="$ln0:128", effort=0)
    assert not vsm.check(result)
    assert lm1_after(result) == lm1_after(named.by_hand(source))


@given(seeds)
def test_any_program_passes_the_safety_check_and_is_safe_on_a_board(chance):
    source = "\n".join(Generator(chance).lines(chance.randrange(1, 20)))
    if chance.random() < 0.5 or "$p" in source:  # a host may wait for an MV that uses PDM
        source = re.sub(r"; wait i\w\w|wait i\w\w; |(?<=\d)i[0-3][0-9a-f]", "", source)
    keep = chance.sample(["GRF0", "LM1", "T", "L2BM", "DRAM", "$lm0:16", "$lb0:64"], 2)
    try:
        result = vsm.optimize(source, keep=[*keep, "nothing"], hardware=True, effort=0)
    except vsm.AssemblyError as error:
        assume(error.diagnostics[0].code != "X1")
        raise
    assert not RACES & {each.code for each in vsm.check(result, hardware=True)}


def test_a_value_that_is_only_forwarded_is_not_stored():
    result = vsm.optimize("iinc $lm0v %a\niadd %a %a $ln0v")
    assert code(result) == ["iinc $lm0v $nowrite", "iadd $aluf $aluf $ln0v"]


def test_a_name_is_written_once_in_a_step():
    with pytest.raises(vsm.AssemblyError, match=r"P11.*`%a` is written twice"):
        vsm.optimize("zero %a; fvpassa $lm0v %a\nlpassa %a $ln0v")


def test_a_mask_statement_covers_no_name():
    source = "zero %a\nmaskrsmnt 24\nlinc $lm0v %a\nmask 0\nlpassa %a $ln0v"
    assert code(vsm.optimize(source)) == ["linc $lm0v $ln0v"]


@pytest.mark.parametrize("shorten", [vsm.optimize, vsm.schedule])
@pytest.mark.parametrize("reset", ["maskr 0", "maskllr 0"])
def test_a_reset_of_the_mask_leaves_no_mask_on_an_operand(shorten, reset):
    source = f"maskr 24\nlinc $lm0v $lr0v\n{reset}\nldec $lm8v $lr8v\ndvpassa $ln0v $ls0v/0110"
    result = shorten(source)
    assert "$imr" not in result
    assert "W10" not in {each.code for each in vsm.check(result, hardware=True)}


def test_a_result_leaves_the_last_open_lm_to_a_third_input():
    """A read through T may reach all of LM0, so no value can lie there. The GRFs nearly fill."""
    made = [f"iinc $lmt{8 * k}v %{k}" for k in range(60)]
    sums = [f"fvfma %{k} %{k + 1} %{k + 2} %s{k}" for k in range(58)]
    used = [f"iadd %s{k} %total %total\niadd %{k} %total %total" for k in range(58)]
    source = "\n".join(["zero $t", "zero %total", *made, *sums, *used, "lpassa %total $ln0v"])
    assert vsm.check(vsm.optimize(source, keep="$ln0v", effort=0)) == []


def test_values_that_are_alive_together_must_fit():
    def source(count):
        made = [f"iinc $lm{8 * (k % 512)}v %{k}" for k in range(count)]
        return "\n".join(made + [f"iadd %{k} $ln0v $ln0v" for k in range(count)])

    with pytest.raises(vsm.AssemblyError, match=r"X5.*room for `%"):
        vsm.optimize(source(700), keep=["LM0", "LM1"], effort=0)
    assert vsm.optimize(source(120), keep=["LM0", "LM1"], effort=0)


@pytest.mark.parametrize("keep", ["$aluf", "%a", "$lm1", "$d0:x", "LM2", "$d0:" + "9" * 5000])
def test_a_bad_place_to_keep(keep):
    with pytest.raises(ValueError, match="cannot keep"):
        vsm.optimize("zero $lr0", keep=[keep])


def test_command(cli, tmp_path):
    (tmp_path / "a.vsm").write_text("zero %a\nnop/5\nlinc %a $ln0v\n")
    done = cli("optimize", "a.vsm", "--keep", "$ln0v", "-o", "b.vsm")
    assert (done.returncode, done.stderr) == (0, "score 7 -> 2\n")
    assert cli("check", "b.vsm").returncode == 0
    assert cli("optimize", "a.vsm", "--keep", "$q").returncode == 2


def test_moves_merge_only_up_to_the_largest_size():
    source = "mvp/n16384 $d0@0 $p0@0\nmvp/n16384 $d16384@0 $p16384@0\n"
    assert vsm.assemble(vsm.optimize(source, keep=["PDM"])).moves == 2


def test_a_copy_that_is_folded_for_one_cycle_says_nothing_of_the_others():
    source = """
    l1bmd $lb0 $ls0v
    l1bmd $lb256 $ls8/1000
    lpassa $ls2 %second
    fmin $ls0 %second %low
    lpassa $ls6 %fourth
    fmin $ls4 %fourth %high
    fmin %high $ls8 %high
    fmin %low %high %least
    lpassa %least $lr0
    fvmul $lr0 $lm12 %product
    lpassa %product $lr4
    l1bmd $lr4 $lb1280
    """
    machine = vsm.Machine()
    for block, value in enumerate([5.0, 6.0, 4.0, 3.0, 7.0]):
        machine.set("L1BM", 64 * block, [value] * 128, dtype="Float")
    machine.set("LM0", 12, [2.0, 2.0], dtype="Float")
    machine.run(vsm.optimize(source, keep=["$lb1280:64"], effort=0))
    assert machine.get("L1BM", 1280, 2, at="n0c0b0", dtype="Float").tolist() == [6, 6]

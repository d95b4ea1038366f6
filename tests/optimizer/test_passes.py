"""Each rewrite on a program that needs it. `optimize` itself compares what the two compute."""

import random

import numpy as np
import pytest

import vsm
from tests.optimizer import plain
from tests.optimizer.test_optimize import code
from vsm.optimizer.rewrites import pipeline as passes

LOAD = "mvb2/n64 $d0 $lc0\nl2bmb $lc0 $lb0\nl1bmm $lb0 $lm0v\n"
MATRIX = "fbfn $lm{0}v $nowrite\nfmwrite $aluf $ly0\nfbfn $lm{1}v $nowrite\nfmwrite $aluf $ly4\n"
PRODUCT = "fbfn $lm{0}v $nowrite\nfmmul $ly $aluf $ln{0}v\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("linc $lm0v $lr0v $ln0v\nzero $ls0v\nl1bmd $ls0v $lb0", ["linc $lm0v $ln0v"]),
        ("lpassa $lm0v $lr0v\nlpassa $lr0v $t\nlinc $t $ln0v", ["linc $lm0v $ln0v"]),
        ("linc $lm0v $lr0v\nlpassa $lr[6,4,2,0] $ln0v", ["linc $lm0v $ln[6,4,2,0]"]),
        ('imm i"3" %a\niinc %a %b\nilsl %a %b $ln0v', ['imm ui"0x00000030" $ln0v']),
        ("lpassa $lm0v4 $ln0v4\nlpassa $lm2v4 $ln2v4", ["lpassa $llm0v $lln0v"]),
        ("iinc $m0v $n0v\niinc $m4v $n4v", ["iinc $lm0v $ln0v"]),
        (
            "\n".join(f"linc $lm{k} $lr0\nladd $lr0 $ls{k} $ln{k}" for k in (0, 2, 6, 10)),
            ["linc $lm[0,2,6,10] $nowrite", "ladd $aluf $ls[0,2,6,10] $ln[0,2,6,10]"],
        ),
    ],
)
def test_what_is_left(source, expected):
    assert code(vsm.optimize(source, keep="LM1")) == expected


def test_a_long_lane_is_not_made_of_two_single_words():
    assert len(code(vsm.optimize("linc $m0v $n0v\nlinc $m4v $n4v", keep="LM1"))) == 2


def test_a_repeated_load_goes():
    source = LOAD + "linc $lm0v $ln0v\nzero $lm0v\n" + LOAD + "ldec $lm0v $ln8v"
    assert vsm.optimize(source, keep="LM1").count("mvb2") == 1


def test_a_load_stays_if_its_source_has_changed():
    source = LOAD + "linc $lm0v $ln0v\nmvp/n64 $p0@0 $d0@0\n" + LOAD + "ldec $lm0v $ln8v"
    assert vsm.optimize(source, keep="LM1").count("mvb2") == 2


def test_a_round_trip_goes():
    source = "mvp/n64 $lc0@.0 $d0\nmvp/n64 $d0 $lc0@.0"
    assert not code(vsm.optimize(source, keep="L2BM"))


def test_moves_merge_and_share_a_wait():
    source = "mvb2/n64i01 $d0 $lc0\nnop; wait i01\nmvb2/n64i01 $d64 $lc64\nnop; wait i01"
    for hardware in False, True:
        result = vsm.optimize(source, hardware=hardware)
        assert code(result) == ["mvb2/n128i01 $d0 $lc0", "nop; wait i01"]


def test_two_matrices_are_loaded_once_each():
    source = "".join(
        MATRIX.format(*rows) + PRODUCT.format(8 * k)
        for k, rows in enumerate([(64, 72), (80, 88)] * 2)
    )
    assert vsm.optimize(source, keep="LM1").count("fmwrite") == 4


def test_a_product_that_was_stored_only_under_a_mask_is_not_stored_whole():
    source = "fmmul $lx $lr0v $nowrite\nfvadd $mauf $ls0v $nowrite\nlinc $mauf $ln0v/$imr1"
    assert vsm.optimize(source, keep="LM1").count("$nowrite") == 2


@pytest.mark.parametrize(("literal", "moves"), [('f"1.5"', True), ('i"1"', False)])
def test_the_mau_copies_only_what_it_leaves_unchanged(literal, moves):
    lines = (f"ixor $lm{8 * k}v $ls0v $omr1\nipassa $t $ln{8 * k}v/$imr1" for k in range(6))
    result = vsm.optimize(f"imm {literal} $t\n" + "\n".join(lines), keep="LM1")
    assert ("vpassa" in result) == moves


def test_a_testcase_gives_the_places_and_what_its_suffix_reads():
    layout = "((4:1, 2_W:1))@{}"
    values = np.arange(8, dtype=np.int32)
    testcase = vsm.Testcase.from_arrays(
        [vsm.Tensor(layout.format("LM0"), values)],
        [vsm.Tensor(layout.format("LM1"), values + 2)],
        suffix="nop/2\niinc $lr0v $ln0v",
    )
    result = vsm.optimize("iinc $lm0v $lr0v $ls0v\nzero $lr8v", testcase=testcase)
    assert code(result) == ["iinc $lm0v $lr0v"]
    assert testcase.judge(result, dirty=True).status == "accepted"


def test_a_short_write_to_a_long_name_clears_its_second_long_word():
    source = "l1bmd $lb0 %a\nlpassa $llm0v %a/$llimr1\nlpassa %a $lln0v"
    machine = vsm.Machine(dirty=True)
    machine.run(vsm.optimize(source, keep="LM1"))
    assert not machine.get("LM1", 0, 16, at="n0c0b0m0p0").reshape(4, 4)[:, 2:].any()


def test_an_input_of_which_only_the_padding_is_used():
    source = "isub $ln0 $lr8v $lls0v4/$imr1p\n" * 2 + "l1bmd $ls0v $lb0\nl1bmm $llb64 $lls0v\n"
    assert not vsm.check(vsm.optimize(source + "isub $t $ls8 $ln0v", keep=["T", "$ln0:16"]))


def test_two_writes_of_one_step_to_one_address_move_together():
    source = "l2bmb $lc64 $lb64; l1bmm4@1 $lln8v $llb32\nl1bmm4 $lb64 $ln2v"
    assert len(code(vsm.optimize(source, keep="LM1"))) == 3


def test_an_expression_on_a_forwarded_product_is_not_taken_for_a_copy():
    source = "gmmul $lx $ls8v $ls0v\nhftoi $mauf $lm16v/1010\nldec $ls0v $ls16v\nlinc $lr0v $ln0v"
    assert "hftoi" in vsm.optimize(source, keep=["LM0", "LM1", "GRF1"])


def test_bytes():
    source = 'imm f"0.50000" %a\nfvmul $lm[0,2,4,6] %a $ln[0,2,4,6]'
    result = vsm.optimize(source, keep="LM1", bytes=True)
    assert code(result) == ['imm f".5" $t', "fvmul $lm0v $aluf $ln0v"]


@pytest.mark.parametrize("seed", range(10))
def test_every_recipe_passes_the_safety_check(seed, monkeypatch):
    recipes = [*passes.recipes(1, 1), *passes.FRUGAL]
    monkeypatch.setattr(passes, "_QUICK", recipes[seed % len(recipes)])
    source, keep = plain.program(random.Random(seed), 25)
    assert not vsm.check(vsm.optimize(source, keep=[*keep, "nothing"] * bool(keep), effort=0))

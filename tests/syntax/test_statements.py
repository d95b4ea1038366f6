"""The F rules, the limits of operands, literals and mask statements."""

import random
import re
from fractions import Fraction

import numpy as np
import pytest

import vsm


def codes(source, **options):
    return [each.code for each in vsm.check(source.replace(" | ", "\n"), **options)]


W, R = "l1bmd $lr0v $lbi", "l1bmd $lbi $nowrite"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("lpassa $lbf $lr0", ["F2"]),
        ("l1bmp $lb0 $nowrite | ladd $ls0 $lbf $lr0", []),
        ("l1bmd $lr0v $lb0 | lpassa $lbf $ls0", []),
        ("l1bmp $lb0 $nowrite | nop/5 | mvnop | lpassa $lbf $lr0", []),
        ("l1bmp $lb0 $nowrite; noforward | lpassa $lbf $lr0", ["F2"]),
        ("l1bmp $lb0 $nowrite | l2bmdarw | lpassa $lbf $nowrite", ["F2"]),
        ("zero $ls0 | lpassa $lbf $lr0; l1bmp $lb0 $nowrite", ["F2"]),
        ("zero $ls0 | dvpassa $lbf $lr0", []),
        ("ladd $aluf $mauf $lr0 | lpassa $mreadf $ls0", ["W11"]),
        ("zero $ls0 | ladd $lr0 $lbf $ln0", ["W9"]),
        (R, ["F3"]),
        (f"{R}; {W}", ["F3"]),
        (f"{W} | nop | zero $ls0 | l1bmp $lb0 $nowrite | {R}", []),
        (f"{W} | {R} | {R}", ["F3"]),
        (f"{W} | {R} | mvnop | {R}", ["F3"]),
        (f"{W} | {R}; {W} | {R}", []),
        (f"{W} | {R}; noforward | {R}", []),
        (f"{W} | {R} | {R}; noforward", ["F3"]),
        (f"{W} | l1bmm@0 $lr0v $lbi; noforward | {R}", []),
        (f"{W}; noforward | {R}", ["W9"]),
        (f"{W} | {W}; noforward | {R} | nop | {R}", []),
        (f"{W} | nop | {R}; noforward | nop | {R}", []),
        (f"{W} | {R}; l1bmm@0 $lr0v $lbi | l1bmm $lbi $nowrite", []),
        (f"{W} | l1bmm@0 $lr0v $lbi | {R}", ["F4"]),
        (f"{W} | l1bmp $lbi $nowrite", ["F4"]),
    ],
)
def test_forwarding_and_turnaround(source, expected):
    assert codes(source) == expected


SHAPES = {
    "l1bmm $lbi": ["l1bmm@3 $lr0v $lbi", "l1bmrffadd $lr0v $lb0"],
    "l1bmm $llbi": ["l1bmm@3 $llr0v $llbi", "l1bmrffadd $llr0v $llb0"],
    "l1bmm4 $lbi": ["l1bmm4@3 $lr0v $lbi", "l1bmr4liadd $lr0v $lbi"],
    "l1bmm4 $llbi": ["l1bmm4@3 $llr0v $llb0"],
    "l1bmd $lbi": ["l1bmd $lr0v $lbi", "l1bmd+16 $lr0v $lbi"],
    "l1bmd-1 $lbi": ["l1bmd-1 $lr0v $lbi", "l1bmd15 $lr0v $lb64"],
}


@pytest.mark.parametrize("reader", SHAPES)
def test_a_turnaround_read_has_the_shape_of_its_write(reader):
    for fitting, writers in SHAPES.items():
        for writer in writers:
            found = vsm.check(f"{writer}\n{reader} $nowrite")
            wanted = [] if fitting == reader else [("F4", f"read it with `{fitting}`")]
            if wanted and fitting[:5] == reader[:5] == "l1bmd":
                wanted = [("W9", "vsm accepts it, and the writer's shift applies")]
            assert [(each.code, each.help) for each in found] == wanted


# The last statement that is accepted, the first that is not or gets a warning, and its code.
BOUNDARIES = r"""
zero $r511 | zero $r512 | S8
zero $n[0,0,0,4095] | zero $n[0,0,0,4096] | S8
zero $ln4090v | zero $ln4091v | S9
zero $lr0v510 | zero $lr0v512 | W9
zero $lm1000/1000 | zero $lm1000/10000 | S3
zero $lm[1000,1010,1100,1110] | zero $lm[1000,1010,1100,1110,0] | S10
zero $lm0x10j3 | zero $lr0x10j3 | S12
zero $omr15 | zero $omr16 | S15
zero $llr0/1000p | zero $lr0/1000p | W9
zero $llr0/1000p | zero $llr0/1000t | S17
zero $lr0/ll1000t | zero $llr0/ll1000t | W9
zero $lr0/ll1000t | zero $lr0/ll1000 | S17
zero $omr1/ll1000 | zero $omr1/ll1000t | W9
zero/ll1000 $r0 | zero/ll1000t $r0 | S27
zero $nowrite | zero $nowrite/1000 | S3
zero $mb $n0 | zero $mb $m0 | S6
nop/1000 | nop/ | S25
uhbfe/9/0111 $lr0 $ls0 | hbfe/10 $lr0 $ls0 | S27
hbfn/6 $lr0 $ls0 | hbfn/5 $lr0 $ls0 | S27
udbfn $lr0 $ls0 | ugbfn $lr0 $ls0 | S1
hpassa $llr0r $ls0 | hpassa $lr0e $ls0 | S28
dvaddr $lr0 $ls0 $n0 | dvaddu $lr0 $ls0 $n0 | S1
hvfma -$llr0r $lls0r $lm0e $lln0 | hvfma $lr0e $ls0 $llm0 $lln0 | S28
hvadd $llr0r $ls0e $lln0 | hvadd $lr0 $lls0r $lln0 | S28
gmfma $llx -$lr0 $s0e $ln0 | gmfma $lx $llr0r $ls0 $ln0 | S28
gmmul $lx $lr0 $ls0 | gmmul $lx1 $lr0 $ls0 | S18
hmwrite $llr0r $lx15 | fmwrite $llr0 $llx0 | S18
hmread $llx1 $llr0v | hmread $lx0 $llr0v | S18
fvpassa $lr0 $omr1 | fmread $lx0 $omr1 | S5
l1bmp $llb56 $t | l1bmp $llb57 $t | W9
l1bmm $llb8 $nowrite | l1bmm $llb4 $nowrite | S21
l1bmr4ffadd $lr0v $lb4 | l1bmr4ffadd $lr0v $lb2 | S21
l1bmd $lb64 $t | l1bmd $lb4 $t | S21
l1bmd $lb0 $llt | l1bmd $lb0 $llm0v | S33
l1bmm4@15 $r0 $llb32 | l1bmm4@16 $r0 $llb32 | S27
l1bmd-255/1000 $lb0 $r0 | l1bmd-256 $lb0 $r0 | S27
l1bmd127 $lr0 $lb64 | l1bmd $llr0 $llb64 | S33
l1bmrsbor $llr0 $llb0 | l1bmrsband $llr0 $llb0 | W9
l1bmrfmaxr $lr0e $lb0 | l1bmrfmax $lr0e $lb0 | W9
l1bmrffaddr $lr0e $lb0 | l1bmrhfadd $lr0e $lb0 | S28
l1bmm@0 $lbf $lb0 | l1bmm@0 $peid $lb0 | F1
l2bmd $lc64 $lb8 | l2bmd $lc16 $lb8 | S30
l2bmb2 $lc64 $lb16 | l2bmb2 $lc64 $lb8 | S21
l2bmb@[6,4,2,0] $lc32752 $lb0 | l2bmb@[0,3] $lc0 $lb0 | S29
l2bmd@1/2 $lc0 $lb0 | l2bmd@1/2 $lb0 $lc0 | S29
l2bmi@0/6 $lb0 $lb0 | l2bmi@0/7 $lb0 $lb0 | S29
l2bmdars $lc64@.1 $dar1023 | l2bmdars $lc64@.1 $dar1024 | S30
l2bmdars $lc0@.1 $dar1 | l2bmdars $lc0 $dar1 | S31
mvb/i9fp3n32704 $d528 $lc0 | mvb/n32768 $d0 $lc0 | S34
mvb/n64nd31 $di1023 $lc0 | mvb/n64nd32 $di0 $lc0 | S34
mvb/n0x40 $d16 $lc0 | mvb/n64n128 $d16 $lc0 | S34
mvb/n64 $p64@0 $lc0 | mvb/n64 $p8@0 $lc0 | S30
l2bm@1 $lb0 $lc0 | l2bm@[0,1] $lb0 $lc0 | S29
l2bmd $lb0 $lc0 | l2bmd $llbi $lc0 | S22
mvp/n128 $d0@0 $p0x7ffc0@0 | mvp/n128 $d0@0 $p0x80000@0 | S30
mvd/n64 $p0@0 $d0 | mvd/n64 $p0@0 $d0@0 | S35
mvr2hmax/n64 $lc0@1 $p0@1 | mvr2hmax/n64 $lc0@1 $p0@0 | S35
mvp/n64 $p0@1 $p0@1 | mvp/n64 $d0@1 $d0@2 | S35
nop; wait iFF; | nop; wait i100 | S24
imm s"-0x8000" $r0 | imm s"0x8000" $r0 | S23
imm i"+1" $r0 | imm ui"-1" $r0 | S23
imm i"1" $nb | imm i"1" $mb | P14
linc $lm[0,2,4,6] $lm0v | linc $lm0vj0 $lm0v | P8
linc $lr0 $ls0/1000; fvpassa -$lr0e $ln0/$imr24 | zero $ls0/1000; dvpassa $t $ln0/ll1000t | P9
fvadd $lr0 $ls0 $ln0; fmwrite $lm0 $lx0 | fvmul $lr0 $ls0 $ln0; fmwrite -$ls0 $lx0 | P5
d get $llm3n0b1 1 | d get $llm3n0b8 1 | S36
d set $r0 2 l1h1_2_3_4 | d set $r0 2 l1h1_2_3 | S26
"""


@pytest.mark.parametrize("row", BOUNDARIES.strip().splitlines())
def test_boundaries(row):
    accepted, rejected, code = row.split(" | ")
    assert (codes(accepted), codes(rejected)) == ([], [code])


def test_strides_of_auto_stride_words():
    assert codes("zero $r0v255 $m0v2047", mode="auto-stride") == []
    assert codes("zero $r0v256 | zero $m0v2048", mode="auto-stride") == ["S9", "S9"]


def payload(literal):
    text = vsm.disassemble(vsm.assemble(f"imm {literal} $r0"))
    return int(re.search("0x(.{8})", text)[1], 16)


@pytest.mark.parametrize(
    ("literal", "bits"),
    [
        ('f"-0"', 0x80000000),
        ('f".5e1"', 0x40A00000),
        ('f"0x3.p+22"', 0x4B400000),
        ('f"-0X.8P1"', 0xBF800000),
        ('f"-Infinity"', 0xFF800000),
        ('f"1e39"', 0x7F800000),
        ('f"-0x1p99999999999"', 0xFF800000),
        ('f"1e-9999999999"', 0),
        ('f"16777217"', 0x4B800000),
        ('f"16777219"', 0x4B800002),
        ('f"16777217.00000000000000000001"', 0x4B800001),  # a double would round it to the tie
        ('f"0x1.00000100000000000001p0"', 0x3F800001),
        ('f"0x1.000002ffffffffffffffp0"', 0x3F800001),
        ('f"0x1.ffffffp127"', 0x7F800000),
        ('f"0x1.fffffeffffffffffffp127"', 0x7F7FFFFF),
        ('f"0x1p-150"', 0),
        ('f"0x1.000000000000000001p-150"', 1),
        ('h"1.5"', 0x3F003F00),
        ('h"-0x1.004p0"', 0xBE00BE00),
        ('h"0x1.00cp0"', 0x3E023E02),
        ('h"inf"', 0x7E007E00),
        ('i"-2147483648"', 0x80000000),
        ('i"010"', 10),
        ('ui"0o17"', 15),
        ('s"-0b10"', 0xFFFEFFFE),
        ('us"65535"', 0xFFFFFFFF),
    ],
)
def test_literals(literal, bits):
    assert payload(literal) == bits


@pytest.mark.parametrize(
    "text", ["", ".", "0x", "0x.p1", "1e", "1.0ff", "inff", "1_0", "--1", "in"]
)
def test_malformed_floats(text):
    assert codes(f'imm f"{text}" $r0') == ["S23"]


def test_decimals_at_and_beside_ties_between_singles():
    rng = random.Random(1)
    for _ in range(100):
        bits = rng.randrange(0x7F7FFFFF)
        low, high = np.array([bits, bits + 1], np.uint32).view(np.float32).tolist()
        tie = int((Fraction(low) + Fraction(high)) / 2 * 10**200)
        for nudge, expected in (-1, bits), (0, bits + bits % 2), (1, bits + 1):
            assert payload(f'f"{tie + nudge}e-200"') == expected


def mask_fields(source):
    """For each word: the entry, the width, and the targets GRF0, GRF1, T, LM0, LM1 and flags."""
    words = [line[2:] for line in vsm.assemble(source.replace(" | ", "\n")).to_asm().splitlines()]
    return [(int(word[2:7], 2), word[7], word[8:14]) for word in words]


MASKED = {
    "maskr 3 | zero $r0": [(3, "0", "100000")],
    "maskllknt 0b11000 | zero $r0": [(24, "1", "001011")],
    "masklsm 31 | zero $s0 | nop | zero $m0": [
        (31, "0", "010100"),
        (0, "0", "000000"),
        (31, "0", "010100"),
    ],
    "maskr 3 | masks 4 | zero $r0 | mask 0 | zero $r0": [(4, "0", "010000"), (0, "0", "000000")],
    "maskrs 3 | zero $r0 $s0/0001 | zero $r0": [(17, "0", "010000"), (3, "0", "110000")],
    "maskr 3 | zero/1000 $r0": [(24, "0", "000000")],
    "maskm 5 | zero $mb": [(5, "0", "000100")],
    "maskll 7 | zero $r0": [(7, "1", "000000")],
}


@pytest.mark.parametrize("source", MASKED)
def test_mask_statements_go_into_the_words_and_come_back(source):
    assert mask_fields(source) == MASKED[source]
    program = vsm.assemble(source.replace(" | ", "\n"))
    assert vsm.assemble(vsm.disassemble(program)).to_asm() == program.to_asm()


def test_a_mask_statement_is_disassembled_only_where_no_suffix_gives_the_word():
    assert vsm.disassemble(vsm.assemble("maskr 3\nzero $r0")) == "zero $r0/$imr3\n"
    assert vsm.disassemble(vsm.assemble("masksr 3\nzero $r0")) == "maskrs 3\nzero $r0\n"

"""What a reader of the diagnostics sees."""

from textwrap import dedent

import pytest

import vsm


def check(source, **options):
    return vsm.check(source.replace(" | ", "\n"), name="a.vsm", **options)


WHOLE = {
    "linc $lm0 $lr0 | nop | fvpassa $lr0 $ls0 # copy": """
        error[H10]: GRF0 address 0 is read 5 cycles after it is written; 7 are needed
         --> a.vsm:3:9
        1 | linc $lm0 $lr0
          |           ---- written in cycle 3
        3 | fvpassa $lr0 $ls0 # copy
          |         ^^^^ read in cycle 0, 2 steps later
          = help: read `$aluf` instead, which needs no wait
          = help: insert 1 nop before line 3
        """,
    "zero $lm0 | linc $lm8 $ls0": """
        error[H9]: LM0 is read 4 cycles after a write; 12 are needed, whatever the address
         --> a.vsm:2:6
        1 | zero $lm0
          |      ---- this write keeps the port busy
        2 | linc $lm8 $ls0
          |      ^^^^ read 1 step later
          = help: insert 2 nops before line 2
        """,
    "linc $lm0v $lr0v; dvpassa $ln0v $lr8v": """
        error[P11]: the write port of GRF0 is used twice in one step
         --> a.vsm:1:33
        1 | linc $lm0v $lr0v; dvpassa $ln0v $lr8v
          |            ----- takes the write port of GRF0
          |                                 ^^^^^ needs it too
          = help: move one of the two to another step
        """,
    "zero\t$lr[0,4,8,13]": """
        error[S9]: addresses and strides of `$lr` are multiples of 2
         --> a.vsm:1:6
        1 | zero $lr[0,4,8,13]
          |      ^^^^^^^^^^^^^
          = help: they count 32-bit words, and this operand is 2 words long
        """,
}


@pytest.mark.parametrize("source", WHOLE)
def test_whole_messages(source):
    assert list(map(str, check(source))) == [dedent(WHOLE[source]).strip()]


ADVICE = r"""
add $r0 $s0 $n0 => `ladd`, `iadd`, `sadd`
vmul $r0 $s0 $n0 => `dvmulu`, `dvmuld`, `fvmul`, `hvmul`
fadd $r0 $s0 $n0 => `fvadd`
dvmul $lr0 $ls0 $ln0 => `dvmulu` or `dvmuld`
dmfma $lx $lr0 $ls0 $ln0 => `dmfmau` or `dmfmad`
hvsub $r0 $s0 $n0 => `hvadd $lr0 -$ls0 $ln0`
imul $r0 $s0 $n0 => no integer multiplication
fdiv $r0 $s0 $n0 => no division
mov $r0 $s0 => `lpassa` copies
lpasa $r0 $s0 => did you mean `lpassa`
l1bmr $lr0 $lb0 => `l1bmrffadd`
mvr/n64 $lc0 $d0 => `mvrffadd`
dget $lr0 1 => `d get`
d gett $lr0 1 => did you mean `get`
d get $lr0 => `d get $lm0n0c0b0m0p0 1`
d set $lr0 1 1.0 => 16 hex digits
loop: => no labels
// a note => comments start with `#`
zero $r0 // a note => comments start with `#`
zero $r0 ; a note => comments start with `#`
zero $r0; mask 0 => a line of its own
zero $r0 fvpassa $s0 $n0 => separated by `;`
zero lr0v => write `$lr0v`
iadd $r0 1 $s0 => through `imm`
linc $alu $s0 => did you mean `$aluf`
linc $pid $s0 => did you mean `$peid`
linc $imr1 $s0 => only as a mask
linc $r0, $s0 => not commas
linc $r[0, 1, 2, 3] $s0 => no blanks
zero $r0/100 => four binary digits
linc $lb0 $s0 => `l1bmd $lb0 $lr0v`
linc $s0 $lb0 => `l1bmd $lr0v $lb0`
fpassa -$r0 $s0 => only the MAU negates
mvb/n64 $d0 $lm0 => PDM, DRAM and L2BM only
l2bmb@[0,1,2] $lc0 $lb0 => [0,1,2,3]
imm s"0xffff" $r0 => us"0xffff"
lpassa $lm28v-4 $ln0v => list the addresses
zero $lr8v-2/1000 => list the addresses
linc $lm(2i) $ln0 => `$lm0v` moves on
linc $lm(8 + 2i) $ln0 => not a formula
linc $lm0 $ln0n0c0b0m0p0 => only `d get` and `d set`
linc $alufv $ln0v => needs no `v`
linc $lm0 $aluf => write `$nowrite`
linc $lm0 $lm1 => LM1 is `$ln0`
linc $lm0 $grf0 => GRF0 is `$r`
linc $lm0 $imr1 => `$omr1` stores flags
linc $lm0 $ln0 /1001 => without a blank
linc /1001 $lm0 $ln0 => without a blank
linc $lm0 $ln0/!$imr1 => cannot be inverted
zero $lr[0,2,4,6,8] => another step
zero $lr[0,2] => may be repeated
frelu $lm0v $lr0v => an input or the output is missing
ladd $lm0 -$ln0 $lr0 => `sub` subtracts
idiv $r0 $s0 $n0 => `ilsr` or `iand`
div $r0 $s0 $n0 => `frsqrt`
icmp $r0 $omr1 => `vsm explain compare`
y = x + 1 => starts with an opcode
nop 3 => `nop/3`
Zero $R0 => write `zero $r0`
D GET $lr0 1 => write `d get $lr0 1`
d get $LR0 1 => write `d get $lr0 1`
zero　$r0 => a plain space
"""


@pytest.mark.parametrize("row", ADVICE.strip().split("\n"))
def test_one_slip_gives_one_error_with_advice(row):
    source, advice = row.split(" => ")
    (found,) = check(source)
    assert advice in found.help


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("zero $lm0 | linc $lm0 $r0 | linc $lm0 $s0", [("H9", 2)]),
        ("zero $lm0 | nop 2 | linc $lm0 $r0", [("S25", 2)]),
        ("zero $lm0 | nop/two | linc $lm0 $r0", [("S25", 2)]),
        ("zero $lm0 | NOP/2 | linc $lm0 $r0", [("T4", 2)]),
        ("zero $lr0v | bad | linc $lr0v $s0", [("S1", 2)]),
        ("l1bmp $lb0 $q0 | linc $lbf $s0", [("S2", 1)]),
        ("l1bmd $lr1v $lbi | l1bmd $lbi $s0", [("S9", 1)]),
        # Independent problems are all reported.
        ("zero $lm0 $ln0 | ladd $lm0 $ln0 $r0", [("H9", 2), ("H9", 2)]),
        ("ladd $lr1 $q $ls0; fvmull $r0", [("S9", 1), ("S2", 1), ("S1", 1)]),
        ("bad | zero $t | linc $t $r0 | bad", [("S1", 1), ("H11", 3), ("S1", 4)]),
        ("quit | bad", []),
    ],
)
def test_no_cascades(source, expected):
    assert [(each.code, each.line) for each in check(source)] == expected


def test_the_list_of_errors_is_cut_off():
    found = vsm.check("bad\n" * 2000)
    assert (len(found), found[-1].code) == (501, "L5")


def test_control_characters_stay_out_of_messages():
    for source in "zero $r0\x1b[2J", "bad # \x1b[2J", "d get \x1b[2J 1":
        assert "\x1b" not in str(check(source)[0])
    assert [each.code for each in check("nop # \0 | zero\0 $r0")] == ["T3"]

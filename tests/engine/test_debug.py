"""`d set` and `d get` for every memory and dtype, to the letter; and what memories start with."""

import random
import re
from itertools import product

import numpy as np
import pytest

import vsm

PE = "n1c0b2m3p1"
ONE, TWO = "(1) (0x3ff0000000000000)", "(2) (0x4000000000000000)"
ZERO = "(0) (0x0000000000000000)"
SET = "l3ff0000000000000l4000000000000000"


def dump(source, **options):
    """The dump without its prefix and without the echo of the statement."""
    lines = vsm.Machine(**options).run(source.replace(" | ", "\n")).dump
    return [line.removeprefix("DEBUG-").partition(" #")[0] for line in lines]


@pytest.mark.parametrize(
    ("letter", "name"), [("r", "GREG0"), ("s", "GREG1"), ("m", "LM0"), ("n", "LM1")]
)
def test_pe_memories(letter, name):
    gets = f"d getd $l{letter}4{PE} 2 | d getd $ll{letter}4{PE} 1 | d getf ${letter}5{PE} 2"
    assert dump(f"d set $l{letter}4{PE} 2 {SET} | {gets}") == [
        f"{name}({PE},4):{ONE}",
        f"{name}({PE},6):{TWO}",
        f"{name}({PE},4):{{{ONE}, {TWO}}}",
        f"{name}({PE},5):(0) (0x00000000)",
        f"{name}({PE},6):(2) (0x40000000)",
    ]


TARGETS = {
    f"d set $r5 2 {SET} | d getf $lr4{PE} 2": [
        f"GREG0({PE},4):(0, 1.875) (0x00000000, 0x3ff00000)",
        f"GREG0({PE},6):(2, 0) (0x40000000, 0x00000000)",
    ],
    f"d set $lm2 2 {SET} | d getd $lm3{PE} 1 | d getd $llm2{PE} 1": [
        f"LM0({PE},3):{ONE}",
        f"LM0({PE},2):{{{ONE}, {TWO}}}",
    ],
    f"d set $lln4 2 l0{SET}l0 | d getd $ln6{PE} 2": [f"LM1({PE},6):{ONE}", f"LM1({PE},8):{TWO}"],
    f"d set $lr510 2 {SET} | d getd $lr0{PE} 1": [f"GREG0({PE},0):{TWO}"],
    f'imm i"8" $nb | d set $ln0 2 {SET} | d getd $ln0{PE} 1': [f"LM1({PE},0):{ONE}"],
    f"maskr 16 | d set $lr0 2 {SET} | d getd $lr0{PE} 1": [f"GREG0({PE},0):{ONE}"],
    f"d set $llt 1 {SET} | d set $t 1 l0 | d getd $llt{PE} 1": [f"TREG({PE},0):{{{ZERO}, {TWO}}}"],
    f"d set $lt 2 {SET} | d getd $t{PE} 5": [
        f"TREG({PE},{k}):{body}" for k, body in enumerate([ONE, TWO, ZERO, ZERO, ONE])
    ],
    f"d set $llb8191n0c1b7 1 {SET} | d getd $lb3n0c1b7 1 | d getd $llb8191n0c1b7m3 1": [
        f"L1BM(n0c1b7,3):{TWO}",
        f"L1BM(n0c1b7,8191):{{{ONE}, {TWO}}}",
    ],
    f"d set $lc7n2c1 2 {SET} | d getd $lc8n2 1": [f"L2BM(n2c0,8):{ZERO}", f"L2BM(n2c1,8):{TWO}"],
    "r 1 000000010 001 3FF0000000000000 | mvp/n64 $d16@1 $p0@3 | d getd $p0n3 1 | d getd $d16 1": [
        f"PIU(n3,0):{ONE}",
        *(f"DRAM(n{n},16):{ONE if n == 1 else ZERO}" for n in range(4)),
    ],
    f"d set $lr2 1 h0_1_0_1 | spassa $lr0v $omr15 | d get $omr15{PE} 2": [
        f"OMR({PE},{entry}):Mask{{{flags}}}"
        for cycle in (15, 10, 15, 15)
        for entry, flags in ((15, cycle), (16, 0))
    ],
    f"d set $lr0p1 2 {SET} | dmwrite $lr0v $ly3 | d getd $ly0n0c0b0m2 1": [
        f"MRy(n0c0b0m2,0):{{{ZERO}, {TWO}, {ZERO}, {ZERO}}}"
    ],
    f"d set $lr0n0c0b1m0p0 2 {SET} | d getd $lr0n0c0b1m0p0 1 | d getd $lr0n0c1b0m0p0 1": [
        f"GREG0(n0c0b1m0p0,0):{ONE}",
        f"GREG0(n0c1b0m0p0,0):{ZERO}",
    ],
    f"d set $lb0n0b1 2 {SET} | d getd $lb0n0b1 1": [f"L1BM(n0c{c}b1,0):{ONE}" for c in (0, 1)],
}


@pytest.mark.parametrize("source", TARGETS, ids=range(len(TARGETS)))
def test_targets(source):
    assert dump(source) == TARGETS[source]


@pytest.mark.parametrize(
    ("dtype", "payload", "body"),
    [
        ("", "l0", "(f:0, i:{{0x0,0x0},{0x0,0x0}}, v:0x0)"),
        ("", "hc02f_0_ab_1", "(f:-15.5, i:{{0xC02F,0x0},{0xAB,0x1}}, v:0xC02F000000AB0001)"),
        ("d", "l7ff8000000000001", "(inf) (0x7ff8000000000001)"),
        ("d", "l8000000000000001", "(-0) (0x8000000000000001)"),
        ("d", "l7fefffffffffffff", "(1.79769e+308) (0x7fefffffffffffff)"),
        ("d", "l10000000000000", "(2.22507e-308) (0x0010000000000000)"),
        ("f", "s40ad8000_ffc00000", "(5.42188, -inf) (0x40ad8000, 0xffc00000)"),
        ("f", "s7fffff_33333333", "(0, 4.17233e-08) (0x007fffff, 0x33333333)"),
        (
            "h",
            "h3e00_7dff_200_81ff",
            "(1, 4.29077e+09, 9.31323e-10, -0) (0x3e00, 0x7dff, 0x0200, 0x81ff)",
        ),
        ("bd", "l3ff8000000000000", "(1) (0x3ff8000000000000)"),
        ("bf", "s3fc00000_bf800010", "(1, -3.8147e-06) (0x3fc00000, 0xbf800010)"),
        ("bg", "s3fc00000_3f800010", "(1, 0) (0x3fc00000, 0x3f800010)"),
        ("bh", "h3f00_3e80_3e00_bf80", "(1, 0.5, 0, -1.5) (0x3f00, 0x3e80, 0x3e00, 0xbf80)"),
    ],
)
def test_dtypes(dtype, payload, body):
    assert dump(f"d set $lr0 1 {payload} | d get{dtype} $lr0{PE} 1") == [f"GREG0({PE},0):{body}"]


def test_only_the_second_float_of_a_raw_pair_is_upper_case():
    (line,) = dump(f"d set $llr0 1 lfff0000000000000lfff0000000000000 | d get $llr0{PE} 1")
    assert re.findall(r"f:([^,]*)", line) == ["-inf", "-INF"]


def test_the_echo_is_canonical():
    lines = vsm.Machine().run(f"  d   getf $t{PE}  1 # a comment\nd geth $r0x10{PE} 1").dump
    assert [line.partition(" #")[2] for line in lines] == [
        f"d getf $lt{PE} 1",
        f"d geth $r16{PE} 1",
    ]


@pytest.mark.parametrize(("target", "levels"), [("$ls", 5), ("$lb", 3), ("$lc", 2)])
def test_partial_locations_select_and_order(target, levels):
    """Random overlapping `d set` lines, in bulk, against a dictionary."""
    rng, sizes, held, lines = random.Random(levels), (4, 2, 8, 16, 4)[:levels], {}, []
    spacing = 2 if levels == 5 else 1

    def name(location):
        return "".join(f"{k}{i}" for k, i in zip("ncbmp", location, strict=False) if i is not None)

    def members(location):
        return product(
            *(range(n) if i is None else [i] for i, n in zip(location, sizes, strict=True))
        )

    def somewhere():
        location = [rng.choice([None, 0, size - 1]) for size in sizes]
        return location if location[0] is not None else [None, None, None, *location[3:]][:levels]

    for number in range(1, 80):
        location, first, count = somewhere(), rng.randrange(2), rng.choice([1, 1, 1, 2])
        payload = "".join(f"l{2 * number + k:x}" for k in range(count))
        lines.append(f"d set {target}{spacing * first}{name(location)} {count} {payload}")
        for at, k in product(members(location), range(count)):
            held[at, first + k] = 2 * number + k
    expected = []
    for location in [[None] * levels, *(somewhere() for _ in range(5))]:
        lines.append(f"d getd {target}0{name(location)} 3")
        for at, k in product(members(location), range(3)):
            expected.append(f"({name(at)},{spacing * k}):(0) (0x{held.get((at, k), 0):016x})")
    assert [line[line.index("(") :] for line in dump(" | ".join(lines))] == expected


JUNK = ["GRF0", "GRF1", "LM0", "LM1", "L1BM", "L2BM", "PDM", "DRAM"]


@pytest.mark.parametrize("memory", [*JUNK, "T", "X", "Y", "BAR0", "BAR1", "DAR"])
def test_what_a_memory_starts_with(memory):
    count = 8 if memory in JUNK else 1

    def start(**options):
        return vsm.Machine(**options).get(memory, 0, count, at="n1")

    assert not start().any()
    junk = start(dirty=True, seed=1)
    if memory not in JUNK:
        assert not junk.any()
        return
    assert len(np.unique(junk)) > 0.99 * junk.size
    assert np.array_equal(junk, start(dirty=True, seed=1))
    assert (junk != start(dirty=True, seed=2)).mean() > 0.99


def test_junk_in_dram_stays_put_around_a_write():
    machine = vsm.Machine(dirty=True)
    expected = vsm.Machine(dirty=True).get("DRAM", 1 << 28, 4, dtype="ULong")
    expected[2, 1] = 5
    machine.run(f"r 2 010000001 001 {5:016X}")
    assert np.array_equal(machine.get("DRAM", 1 << 28, 4, dtype="ULong"), expected)

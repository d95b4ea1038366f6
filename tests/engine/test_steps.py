"""One small program for each rule of a PE step, with its result worked out from the rule.

At the start, word a of GRF0 holds 0x100 + a, of LM0 0x200 + a and of LM1 0x300 + a, for a < 64;
GRF1 holds 0xEEEEEEEE; L1BM's long word a holds 0xB00 + a. Expectations are hex words.
"""

import numpy as np
import pytest

import vsm
from tests.model.bench import Bench, integers, words
from tests.model.mau import SIZE
from tests.model.numerics import BITS

OLD = "eeeeeeee"
# Source, and the words from `$s0` on in PE 1 of MAB 5. " | " separates lines.
CASES = {
    "no stride": ("lpassa $lr2 $ls0v", "102 103 102 103 102 103 102 103"),
    "word stride": ("ipassa $r3v $s0v", f"103 104 105 106 {OLD}"),
    "a stride counts words": ("lpassa $lr2v6 $ls0v", "102 103 108 109 10e 10f 114 115"),
    "a stride wraps": ("ipassa $r510v $s0v", "0 0 100 101"),
    "the last cycle stays": ("lpassa $lr0v $ls0", f"106 107 {OLD}"),
    "flat input": ("ipassa $m[8,0,8,30] $s0v", "208 200 208 21e"),
    "flat output": ("ipassa $r0v $s[2,0,2,1]", f"101 103 102 {OLD}"),
    "a falling list": ("ipassa $r[3,2,1,0] $s[6,4,2,0]", f"100 {OLD} 101 {OLD} 102 {OLD} 103"),
    "a short source is zero-filled": ("lpassa $r1 $lls0", "101 0 0 0"),
    "T-indirect adds word 1": ('immu i"9" $t | lpassa $lmt4 $ls0', "204 205"),
    "T-indirect by cycle": ("lpassa $lr0v $t | ipassa $mt3840 $s0v", "201 203 205 207"),
    "T-indirect rounds down": ('imm i"7" $t | lpassa $llmt $lls0', "204 205 206 207"),
    "T-indirect output": ("lpassa $subpeid $t | zero $mt2 | ipassa $m1v $s0v", "201 202 0 204"),
    "T-indirect takes the old T": ('imm i"2" $t | zero $t $mt | ipassa $m0v $s0v', "200 201 0 203"),
    "j up to this PE": ("lpassa $ln4j1 $ls0", "306 307"),
    "j below this PE": ("lpassa $ln4j0 $ls0", "304 305"),
    "$mb takes word 0": ("lpassa $lr4 $mb | ipassa $m3840 $s0", "204"),
    "$lnb takes word 1": ("lpassa $lr0v $lnb | ipassa $n3840 $s0", "307"),
    "a base is for one LM": ('imm i"8" $nb | ipassa $m0 $s0 | ipassa $n0 $s1', "200 308"),
    "a base by PE": ("ipassa $subpeid $nb | zero $n1 | zero $nb | ipassa $n0v $s0v", "300 301 0"),
    "a base moves a line met before": (
        'ipassa $n0 $s0 | imm i"4" $nb | ipassa $n0 $s0',
        "304",
    ),
    "a masked base": ("ipassa $r0v $nb/0100 | ipassa $n3840 $s0", "301"),
    "constants": (
        "ipassa $l2bid $s0 | ipassa $l1bid $s1 | ipassa $mabid $s2 | ipassa $peid $s3",
        "5 5 5 15",
    ),
    "constants by width": ("hpassa $subpeid $ls0 | dpassa $msb1 $ls2", "10001 10001 80000000 0"),
    "imm": ('imm h"1.5" $lls0 | immu i"-2" $lls4', "3f003f00 " * 4 + "fffffffe 0 fffffffe 0"),
    "msl and msr": ("msl $subpeid $lls0 | msr $subpeid $lls4", "0 0 0 0 0 2 0 0"),
    "the ALU passes x's low long word": ("iadd $llr0 $llm0 $lls0", "300 302 102 103"),
    "bfn clears it": ("fbfn $llr0 $lls0", "0 0 0 0"),
    "a fixed mask": ("ipassa $r0v $s0v/0101", f"{OLD} 101 {OLD} 103"),
    "a mask statement": ("masks 0b11001 | ipassa $r0v $s0v", f"100 {OLD} {OLD} 103"),
    "it names its memories": ("maskrtmnk 16 | ipassa $r0v $s0v", "100 101 102 103"),
    "the next replaces it": ("masks 16 | maskr 16 | ipassa $r0v $s0v", "100 101 102 103"),
    "an operand mask suspends it": ("masks 16 | ipassa $r0v $s0v $n0/1000", "100 101 102 103"),
    "flags by half word": ("spassa $lr0 $omr1 | zero $ls0/$imr1", "eeee eeee"),
    "flags by word": ("spassa $lr0 $omr1 | zero $lls0/$llimr1", f"0 {OLD} 0 {OLD}"),
    "a long mask spares the low long word": ("lpassa $llr0 $lls0/0000p", f"{OLD} {OLD} 102 103"),
    "T skips a cycle without flags": (
        "lpassa $llr0 $t/0100 | lpassa $t $lls0v",
        "0 0 0 0 100 101 102 103",
    ),
    "T with some flags": (
        "spassa $lr0 $omr1 | snot $llr0 $t/$imr1 | lpassa $t $lls0",
        "ffff0000 ffff0000 102 103",
    ),
    "masked flags become 0": (
        "ixor $r0 $r0 $omr1 | ixor $r0 $r0 $omr1/1010 | zero $s0v/$imr1",
        f"0 {OLD} 0 {OLD}",
    ),
    "a mask is the entry before the step": ("ixor $r0 $r0 $omr1 $s0/$imr1", OLD),
    "zero flush": ("lpassa/0100 $llr0 $lls0v", "0 0 102 103 100 101 102 103"),
    "zero flush before forwarding": (
        "ipassa/1001 $r0v $nowrite | ipassa $aluf $s0v",
        "100 0 0 103",
    ),
    "flags before zero flush": ("ipassa/0000 $lr0 $omr1 | zero $s0/$imr1", OLD),
    "forwarding ignores write masks": (
        "lpassa $llr0 $n0/0000 | lpassa $aluf $lls0",
        "100 101 102 103",
    ),
    "every read before any write": (
        "lpassa $lr0v $lr2v | lpassa $lr2v $ls0v",
        "100 101 102 103 104 105 106 107",
    ),
    "units swap through forwarding": (
        'imm f"2" $nowrite; fvpassa $r0 $nowrite | fvadd $aluf $aluf $s0; iinc $mauf $nowrite'
        " | ipassa $aluf $s1",
        "40800000 1",
    ),
    "nop keeps forwarding": ("ipassa $r0v $nowrite | nop/3 | mvnop | ipassa $aluf $s0v", "100 101"),
    "noforward": (
        "ipassa $r0 $nowrite | iinc $aluf $s0; noforward | noforward | ipassa $aluf $s1",
        "101 100",
    ),
    "$lbf": ("l1bmm $lb8 $nowrite | lpassa $lbf $ls0v", "0 b09 0 b0d"),
    "$lbf without a transfer": ("zero $nowrite | lpassa $lbf $ls0v", "0 b00 0 b01 0 b02 0 b03"),
    "it shows L1BM before the step": (
        "l2bmb $lc0 $lb0 | nop | zero $n0; noforward | lpassa $lbf $ls0v",
        "0 b00 0 b01",
    ),
    "$lbf after a transfer to L1BM": (
        "l1bmd $lr2 $lbi | l1bmd $lr4 $lb0 | lpassa $lbf $ls0",
        "102 103",
    ),
    "$mreadf without mread": (
        "dmwrite $lr0v $ly0 | zero $nowrite | lpassa $mreadf $ls0v",
        "102 103 102 103",
    ),
    "it avoids the written plane": (
        "dmwrite $lr0v $lx0 | dmwrite $lm0v $ly0 | lpassa $mreadf $ls0",
        "102 103",
    ),
    "it has the MAU's precision": (
        "fmwrite $lr0v $ly0 | fvpassa $r0 $nowrite | lpassa $mreadf $ls0v",
        "104 106 105 107",
    ),
    "a turnaround shifts once": (
        "ipassa $peid $nowrite | l1bmd+3 $aluf $lbi | zero $n0 | l1bmp $lb0 $n0 | l1bmd+3 $lbi $s0",
        "9",
    ),
    "a turnaround pipelines": (
        "l1bmd $lr0 $lbi | l1bmd $lr2 $lbi; l1bmd $lbi $ls0 | l1bmd $lbi $ls2",
        "100 101 102 103",
    ),
    "it keeps an old low long word": (
        "l1bmm@0 $llr0 $llbi | l1bmm@0 $lm0 $lbi | l1bmm $lbi $lls0",
        "200 201 102 103",
    ),
    "noforward leaves it alone": (
        "l1bmd $lr0 $lbi | l1bmd $lr2 $lb0; noforward | l1bmd $lbi $ls0; noforward"
        " | l1bmd $lbi $ls2 | l1bmd $lb0 $ls4",
        "100 101 100 101 102 103",
    ),
    "a read destroys it": (
        "l1bmd $lr0 $lbi | l1bmm $lb8 $nowrite | l1bmd $lbi $ls0 | nop | l1bmd $lbi $ls2",
        "100 101 0 b15",
    ),
    "the idle PEs of a double product pass c": (
        'immu i"0x40000000" $t | dvfmad $t $t $t $ls0 | dvfmau $t $t $t $ls2',
        "40000000 0 40180000 0",
    ),
    "fmfma skips the odd columns": (
        'imm f"3" $nowrite | fbfn $aluf $t | fmwrite $t $lx0 | imm f"1" $nowrite'
        " | fmfma $lx $t $aluf $ls0",
        "42140000 42140000",
    ),
    "invalid flags are 0": (
        "ixor $r0 $r0 $omr1 | ixor $mauf $mauf $omr1 | zero $s0/$imr1",
        OLD,
    ),
    "quit": ("zero $s0 | quit | zero $s1 | not a statement", f"0 {OLD}"),
}


def prepared():
    bench, numbers = Bench(range(16)), np.arange(64)[:, None, None]
    for place, first in ("r", 0x100), ("m", 0x200), ("n", 0x300):
        bench[place][:64] = first + numbers
    bench["s"][...] = int(OLD, 16)
    bench["b"][1:512:2] = 0xB00 + np.arange(256)
    return bench


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    source, expected = CASES[name][0].replace(" | ", "\n"), CASES[name][1].split()
    ways = [[vsm.assemble(source, check=False)]]
    if "[" not in source:
        ways.append([vsm.assemble(source, mode="auto-stride", check=False)])
    if "mask" not in source and "quit" not in source:
        ways.append(source.split("\n"))
    for way, programs in enumerate(ways):
        bench = prepared()
        for program in programs:
            bench.run(program)
        assert [f"{word:x}" for word in bench["s"][: len(expected), 5, 1]] == expected, way


@pytest.mark.parametrize("name", [name for name in CASES if "$lbf" in name or "$mreadf" in name])
@pytest.mark.parametrize("way", ["step", "runs", "snapshots"])
def test_hidden_reads_outlast_a_call(name, way):
    machine, lines, expected = vsm.Machine(), CASES[name][0].split(" | "), CASES[name][1].split()
    machine.set("GRF0", 0, np.arange(0x100, 0x110, dtype=np.uint32))
    machine.set("L1BM", 0, np.arange(0xB00, 0xB40, dtype=np.uint64))
    machine.load(vsm.assemble("\n".join(lines), check=False))
    for line in lines:
        if way == "runs":
            machine.run(vsm.assemble(line, check=False))
        else:
            machine.step()
        if way == "snapshots":
            machine.restore(machine.snapshot())
    found = machine.get("GRF1", 0, len(expected), at="n3c0b2m5p1")
    assert [f"{word:x}" for word in found] == expected


def test_constants_on_the_whole_chip():
    machine = vsm.Machine()
    names = "$l2bid", "$l1bid", "$mabid", "$peid", "$subpeid"
    machine.run("\n".join(f"ipassa {name} $r{k}" for k, name in enumerate(names)))
    n, c, b, m, p = np.indices((4, 2, 8, 16, 4))
    assert np.array_equal(machine.get("GRF0", 0, 5), np.stack([2 * n + c, b, m, 4 * m + p, p], -1))


@pytest.mark.parametrize("first", [0, 2, 14])
@pytest.mark.parametrize(("prec", "wide"), [*((prec, False) for prec in "dfgh"), ("h", True)])
def test_mwrite_then_mread_transposes(prec, wide, first):
    size, bench, w = SIZE[prec], Bench([3]), BITS[prec]
    matrix = np.arange(1, size * size + 1, dtype=f"u{w // 8}").reshape(size, size)
    per_cycle = 1 + wide
    shares = matrix.reshape(-1, per_cycle, 4, size // 4).swapaxes(1, 2)
    bench.put("r", words(shares.reshape(-1, 1, 4, per_cycle * size // 4)))
    for step, row in enumerate(range(0, size, 4 * per_cycle)):
        bench.run(f"{prec}mwrite $llr{16 * step}v $l{'l' * wide}x{(first + row) % 16}")
    columns, per_cycle = np.roll(matrix, first, axis=0).T, 1 + (prec == "h")
    for column in 0, 6, 12:
        bench.run(f"{prec}mread $l{'l' * (prec == 'h')}x{column} $lln0v")
        read = columns[(column + np.arange(4 * per_cycle)) % size]
        expected = read.reshape(4, per_cycle, 4, -1).swapaxes(1, 2).reshape(4, 1, 4, -1)
        assert bench.take("n") == integers(words(expected))
    assert not bench["y"].any()


@pytest.mark.parametrize(
    ("write", "base"),
    [
        ("zero $nb", 0),
        ("zero $nb/0000", 8),
        ("zero $nb/$imr1", 8),
        ('immu i"4" $lnb', 0),
        ('immu i"4" $nb', 4),
        ("zero $mb", 8),
    ],
)
def test_a_base_register_counts_until_it_is_surely_zero(write, base, each_engine):
    machine = vsm.Machine()
    machine.set("LM1", 0, list(range(16)), dtype="UInt")
    machine.run(f'imm i"8" $nb\n{write}\nnop/2\nipassa $n1 $r0')
    assert machine.get("GRF0", 0, at="n0c0b0m0p0").tolist() == [base + 1]
    assert ("n" in machine.snapshot()._state.context.based) == bool(base)

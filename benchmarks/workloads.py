"""Generated programs and testcases, sized like the real ones that they stand for."""

import random
import re
from pathlib import Path

import numpy as np

import vsm

MATMUL = Path(__file__).parents[1] / "programs" / "matmul"
# Each takes a base address, so that a run moves through memory.
STEPS = {
    "iadd": "iadd $lm{0}v $ln{0}v $lr{0}v",
    "masked iadd": "iadd $lm{0}v $ln{0}v $lr{0}v/$imr1",
    "gbfn": "gbfn $lm{0}v $lr{0}v",
    "l1bmrffadd": "l1bmrffadd $lm{0}v $lb{0}",
    "fvadd": "fvadd $lm{0}v $ln{0}v $lr{0}v",
    "fvfma": "fvfma $lm{0}v $ln{0}v $ls{0}v $lr{0}v",
    "dvfma": "dvfmau $lm{0}v $ln{0}v $ls{0}v $lr{0}v",
    "gmfma": "gmfma $lx $lm{0}v $ls{0}v $lr{0}v",
    "hmfma": "hmfma $lx $lm{0}v $lls{0}v $llr{0}v",
    "hmfma, extended halves": "hmfma $lx $lm{0}v $lls{0}v $llr{0}v",
}
_BLOCK_FORMS = {"gmfma": "gbfn", "hmfma": "hbfn/9", "hmfma, extended halves": "hbfe/9"}


def whole_chip(name, steps):
    """A machine full of random data, and a program of one kind of step."""
    machine, chance = vsm.Machine(threads=1), np.random.default_rng(0)
    dtype = {"d": "Double", "h": "Half"}.get(name[0], "Float")
    count = {"Double": 32, "Float": 64, "Half": 128}[dtype]
    for memory in "LM0", "LM1", "GRF1":
        machine.set(memory, 0, chance.normal(size=(4, 2, 8, 16, 4, count)), dtype=dtype)
    if dtype == "Half":  # whose addends are singles
        machine.set("GRF1", 0, chance.normal(size=(4, 2, 8, 16, 4, 64)), dtype="Float")
    machine.set("MASK", 1, chance.integers(0, 16, (4, 2, 8, 16, 4, 4)), dtype="UInt")
    if name in _BLOCK_FORMS:
        lines = [f"{_BLOCK_FORMS[name]} $lm{a}v $lm{a}v" for a in range(0, 64, 8)]
        lines += [f"{name[0]}mwrite $lm{2 * row}v $lx{row}" for row in range(0, 16, 4)]
        machine.run(vsm.assemble("\n".join(lines), check=False))
    return machine, vsm.assemble("\n".join(STEPS[name].format(k % 4 * 16) for k in range(steps)))


def variants(text, count):
    """A solution with other registers and other spacing: no line comes twice."""
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    for k in range(count):

        def moved(match, k=k):
            return f"{match[1]}{int(match[2]) + 8 * (k % 40)}"

        spacing = format(k, "012b").replace("0", " ").replace("1", "\t")
        yield "\n".join(spacing + re.sub(r"(\$l+[rs])(\d+)", moved, line) for line in lines if line)


def scalar(steps):
    """A particle on a spring, logged to one L1BM: scalar float code with many nops."""
    start = ["d set $lm0n0c0b0m0p0 2 s3f800000_3f800000s0_0", 'imm f"0.001" $lr0', "nop/2"]
    loop = """\
        fvmul $lm0 $lm0 $lr4
        nop/2
        frsqrt $lr4 $nowrite
        fvmul $aluf $aluf $ls4
        imm f"0.5" $nowrite
        fvmul $aluf $lr0 $t
        nop
        fvfma $t -$lm0 $ln0 $ln0
        nop/2
        fvfma $lr0 $ln0 $lm0 $lm0
        fvmul $ls4 $lr4 $nowrite
        nop
        fvfma $t -$mauf $ln0 $ln0
        fvpassa $mauf $ls8
        nop
        fvadd $lm0 $ls4 $nowrite
        l1bmm@0 $mauf $lb{}""".splitlines()
    body = "\n".join(line.strip() for line in loop)
    rounds = steps // vsm.assemble(body.format(0)).steps
    return "\n".join(
        [*start, *(body.format(k % 800 * 4) for k in range(rounds)), "d getf $lb0n0c0b0 3200"]
    )


def _solved(inputs, source, layout, base=0):
    """A testcase that expects whatever the source computes."""
    machine = vsm.Machine()
    for tensor in inputs:
        machine.write(tensor.layout, tensor.values, base=tensor.base)
    machine.run(source)
    result = vsm.Tensor(layout, machine.read(layout, "Float", base=base), base=base, atol=1e-4)
    return vsm.Testcase.from_arrays(inputs, [result]), source


def _values(shape):
    return (np.random.default_rng(0).integers(-4000, 4000, shape) / 4).astype(np.float32)


def upload():
    """32,768 `d set` lines and 8,192 outputs: a 16 x 1024 matrix goes from the PEs to DRAM."""
    lines = [f"l1bmd $lm{8 * k}v $lb{256 * k}" for k in range(4)]
    lines += [f"l2bmd $lb{32 * k} $lc{256 * k}" for k in range(32)]
    lines += [f"mvp/n2048 $lc{2048 * g}@{g}.0 $d0@{g}" for g in range(4)]
    matrix = vsm.Tensor("((16:1), (8_L1B:1, 16_MAB:1, 4_PE:1, 2_W:1))@LM0", _values((16, 1024)))
    source = vsm.schedule("\n".join(lines), nops_only=True)
    return _solved([matrix], source, "((4_L2B:2, 4:512), (512:1, 2_W:1))@DRAM")


def layers(count):
    """Rounds of download, product, activation, reduction and upload, on the whole chip."""
    for k in range(count):
        near, far, own = 256 * (k % 24), 2048 * (k % 16), 32 * (k % 12)
        yield f"mvp/n2048i01 $d{far} $lc{far}@.{k % 2}"
        yield "nop; wait i01"
        yield from (f"l2bmd $lc{far + 256 * j} $lb{near + 32 * j}" for j in range(8))
        yield f"l1bmd $lb{near} $lm{own}v"
        for j in range(2):
            yield f"l1bmm $lb{near + 16 * j} $ln{own + 8 * j}v"
            yield f"gbfn $ln{own + 8 * j}v $nowrite"
            yield f"gmwrite $aluf $lx{4 * j}"
        yield f"gbfn $lm{own}v $nowrite"
        yield f"gmmul $lx $aluf $lr{own}v"
        yield f"fmax $lr{own}v $lm{own}v $ls{own}v"
        yield "msr $aluf $nowrite"
        yield f"fvadd $aluf $lr{own}v $nowrite"
        yield f"fvmul $mauf $ln{own}v $lr{own + 8}v"
        yield f"fvadd $ls{own}v $lr{own + 8}v $lm{own + 8}v"
        yield f"l1bmd $lm{own + 8}v $lb{near}"
        yield from (f"l2bmd $lb{near + 32 * j} $lc{far + 256 * j}" for j in range(2))
        yield f"mvp/n512 $lc{far}@.{k % 2} $d{40960 + 512 * (k % 10)}"


def training(rows=2180, rounds=72):
    """With the defaults: 139,520 `r` lines, 37,440 values checked and about 2,900 words."""
    data = vsm.Tensor(f"((4_L2B:2, {rows}:16), (16:1, 2_W:1))@DRAM", _values((4 * rows, 32)))
    source = vsm.schedule("\n".join(layers(rounds)), nops_only=True)
    checked = f"((4_L2B:2), ({4680 * rows // 2180}:1, 2_W:1))@DRAM"
    return _solved([data], source, checked, base=40960)


def unrolled(count):
    """One busy step with other addresses each time, and an MV with its wait for every twentieth.

    No line comes twice, and none has a hazard or reads a register that nothing has filled.
    """
    chance = random.Random(0).randrange
    yield "l1bmm $lb0 $nowrite"
    for k in range(1, count):
        half = k // 20 % 2  # of L2BM, which the steps read while an MV fills the other
        if k % 20 == 0:
            other = 16384 * (1 - half) + 64 * chance(256)
            yield f"mvb2/n64i0{1 + half} $d{64 * chance(4096)} $lc{other}"
            continue
        wait = f"; wait i0{1 + half}" * (k % 20 == 19 and k > 20)
        yield (
            f"l1bmm $lb{4 * chance(1000)} $nowrite; gbfn $lr{8 * chance(64)}v $nowrite; "
            f"fvfma $lbf $ls{8 * chance(64)}v $lm{8 * chance(512)}v $ln{8 * chance(512)}v; "
            f"l2bmb $lc{16384 * half + 64 * chance(256)} $lb{4096 + 64 * chance(64)}{wait}"
        )


def compiled(count, shapes=300):
    """As a compiler prints it: blocks of a few hundred shapes, with lists, masks and comments."""
    chance = random.Random(0)
    pick, below = chance.choice, chance.randrange

    def address(name):
        return pick(["{x}v", "{x}v", "[{x},{x2},{x8},{x10}]"]).replace("x", name)

    def step():
        alu = f"{pick('ils')}{pick(['add', 'sub', 'max', 'xor', 'and'])} $lr{address('r')} $aluf"
        mau = f"{pick(['fvadd', 'fvmul'])} $lm{address('m')} {pick(['', '-'])}$mauf"
        mask = pick(["", "", "/1100", "/$imr1"])
        transfer = pick(["", "; l1bmd $lb{b} $t", "; l2bmd $lc{c} $lb{far}"])
        return f"{alu} $ls{address('s')}{mask}; {mau} $ln{address('n')}{transfer}"

    blocks = [[step() for _ in range(10)] for _ in range(shapes // 10)]
    yield "zero $nowrite; fvpassa $lr0v $nowrite"
    for k in range(count // 11):
        half, tag = k % 2, 1 + k % 63
        yield f"# block {k}"
        yield f"mvb2/n{64 << k % 3}i{tag:02x} $d{256 * below(1024)} $lc{16384 * (1 - half)}"
        for j, line in enumerate(pick(blocks)):
            numbers = {"b": 256 * below(16), "far": 4096 + 32 * below(128)}
            numbers["c"] = 16384 * half + 256 * below(64)
            for name, size in {"r": 512, "s": 512, "m": 4096, "n": 4096}.items():
                first = 16 * below(size // 16)
                numbers |= {name: first} | {f"{name}{d}": first + d for d in (2, 8, 10)}
            yield line.format_map(numbers) + f"; wait i{tag:02x}" * (j == 9) + f"  # t{k}[{j}]"

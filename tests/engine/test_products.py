"""Long runs of matrix products, where compiled engines skip checks and keep unpacked matrices."""

import random

import numpy as np
import pytest

import vsm
from tests.agreement import assert_agree, start
from tests.model.inputs import ROUNDS
from vsm.engine import cuda
from vsm.engine.choice import Choice
from vsm.engine.shape import Shape

SHAPE = Shape((0, 2), (1,), (0, 5))


def lines(chance):
    """Factors are mostly made by `bfn`, and now and then spoiled on their way."""
    p = chance.choice("dfgh")

    def place():
        return f"$l{chance.choice('rm')}{chance.choice([0, 8, 16, 4])}v"

    def convert(precision=p):
        return f"{precision}bfn" + "/9" * (precision == "h")

    for _ in range(40):
        matrix, mask = chance.choice("xy"), chance.choice([""] * 20 + ["/0110"])
        product = f"{p}mfma{chance.choice('ud') * (p == 'd')} $l{matrix}"
        row, store = chance.choice([0, 0, 4]) * (p != "d"), chance.choice(["$ln64v", "$nowrite"])
        yield from chance.choices(
            [
                [f"{convert()} $ls8v {place()}{mask}"],
                [f"{convert()}{mask} $ls16v $nowrite", f"{product} $aluf $ln64v {store}"],
                [f"{convert()} $ls0v $nowrite", f"{p}mwrite $aluf $l{matrix}{row}"],
                [f"{product} {place()} $ln64v {store}"],
                [f"{p}mwrite {place()} $l{matrix}{row}"],
                [f"lpassa {place()} $nowrite", f"{product} $aluf $ln64v {store}"],
                ["mvb/n64 $d0 $lc0", "l2bmb $lc0 $lb0"],
                [f"{convert(chance.choice('dfgh'))} $ls8v {place()}"],
                [f"lpassa $ls0v {chance.choice([place(), '$lmt0v', '$m9'])}"],
                [f"lpassa $ls0v $lr8v; {product} $lm24v $ln64v {store}"],
            ],
            [6, 4, 4, 8, 2, 2, 1, 0.4, 0.4, 0.4],
        )[0]


def state(seed):
    """All is a block float of every precision, but for GRF1 in one MAB of the last L1B."""
    made = start(SHAPE, 0)
    for name in "rsm":
        words = made.array(name)[:, :96]
        words[...] = words & 0x800F81FF | 0x3F803E00
    made.array("t")[...] = 0
    stray = np.random.default_rng(seed).integers(0, 4, (32, 4), np.uint32)
    made.array("s")[-1, :32, :, 11] ^= stray << 25 | stray << 9
    return made


@pytest.mark.parametrize("seed", range(48 * len(ROUNDS)))
def test_every_malformed_block_is_met_and_no_stale_matrix(compiled, seed, monkeypatch):
    monkeypatch.setattr(cuda, "BYTES_PER_MEETING", seed % 2 << 40)  # with and without a copy
    program = vsm.assemble("\n".join(lines(random.Random(seed))), check=False)
    assert_agree(program, [Choice(compiled, 1 + seed % 4)], lambda: state(seed))


SPOILERS = [
    "gbfn/$imr1 $lr0v $lm0v",  # zeros in some PEs
    "zero $lm0v | gbfn $lr0v $lm0v/$imr1",
    "gbfn $lr0v $lm0v | lpassa $ls0v $lmt64v",  # T leads it back to address 0
    "gbfn $lr0v $lm0v | lpassa $s0 $m3",
    "gbfn $lr0v $lm0v | msl $ls0v $lm0v",
    "fbfn $ls0v $lm0v",
    "hbfn/9 $ls0v $lm0v",
    "gbfn $lr0v $lm0v | gbfn/$imr1 $lr0v $nowrite | gmwrite $aluf $lx4",
    "gbfn $lr0v $lm0v | gmwrite $ls0v $lx0",
]


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_block_that_is_spoiled_after_bfn_is_a_fault(compiled, spoiler):
    def spoiled():
        made = state(0)
        made.array("omr")[:, 4:8] = 15
        made.array("omr")[-1, 4:8, 2, 11] = 0
        made.array("t")[...] = 4096 - 64
        return made

    source = f"gmmul $lx $lr0v $ln0v | {spoiler} | gmmul $lx $lm0v $ln0v".replace(" | ", "\n")
    assert "R2" in assert_agree(vsm.assemble(source, check=False), [Choice(compiled)], spoiled)

"""The answers and examples that the reference prints, read from its own text."""

import re

import numpy as np
import pytest

import vsm
from tests.model import alu, numerics
from tests.model.bench import Bench, integers, words
from tests.model.mau import SIZE
from tests.model.numerics import BITS, MAT, VEC, width


def section(data, name, number):
    text = (data / "reference" / f"{name}.md").read_text(encoding="utf-8")
    return re.search(rf"^#+ {re.escape(number)}\.? .*?(?=^## )", text, re.M | re.S)[0]


def answers(text):
    """(operation, inputs, outputs); an input is a list of numbers."""
    for name, given, result in re.findall(r"^([\w./]+) ([0-9a-f, ]+) -> (.*)$", text, re.M):
        inputs = [[int(x, 16) for x in each.split(",")] for each in given.split()]
        yield name, inputs, [int(x, 16) for x in result.split()]


def put(bench, place, values, w, pes=1):
    """Deals lanes of w bits out to the first PEs of MAB 0, or to PE 0 of each MAB."""
    lanes = np.array(values, f"u{w // 8}").reshape(pes, -1)
    bench[place][:4, 0, :pes] = words(lanes).T


def lanes(bench, w, count, pes=1):
    return [x for bus in bench.take("n")[0][0][:pes] for x in alu.take(bus, w, count)]


def emulated(name, inputs):
    bench, flat = Bench(range(16), tuple(range(8))), [x for each in inputs for x in each]
    if name == "narrow":
        put(bench, "r", flat, 32)
        bench.run("hpassa $llr0r $lln0")
        return lanes(bench, 16, 1)
    if "fma" in name:
        prec, rounds, matrix = name[5], name[6:], name[0] == "m"
        f, fc, small = (MAT if matrix else VEC)[prec][:3]
        for place, values, form in zip("rsm", inputs, (f, f, fc), strict=True):
            put(bench, place, values, width(form), 4 if len(values) > 1 else 1)
        opcode = f"{prec}{name[:4]}{'u' * (prec == 'd')}{rounds}"
        first = f"{prec}mwrite $lr0v $lx0\n{opcode} $lx" if matrix else f"{opcode} $lr0"
        bench.run(f"{first.replace('0v', '0v4')} $ls0v4 $llm0 $lln0v")
        return lanes(bench, width(small if rounds else fc), 1)
    if "bf" in name:
        put(bench, "r", flat, BITS[name[0]], 4)
        bench.run(f"{name} $lr0 $lln0")
        return lanes(bench, BITS[name[0]], SIZE[name[0]] // 4, 4)
    machine, w = vsm.Machine(), BITS[name[-5]]
    for k, value in enumerate(flat):
        memory, at = ("GRF0", f"n0c0b0m{k}") if name[1] == "1" else ("L1BM", f"n0c0b{k}")
        machine.set(memory, 0, np.uint64([value << (64 - w)]), at=at)
    machine.run(f"{name} $lr0 $lb0" if name[1] == "1" else f"{name} $lb0 $lc0")
    result = machine.get("L1BM" if name[1] == "1" else "L2BM", dtype="ULong")
    return [int(result.flat[0]) >> (64 - w)]


def modelled(name, inputs):
    flat = [x for each in inputs for x in each]
    if name == "narrow":
        return [numerics.narrow(*flat)]
    if name.startswith("vfma"):
        return [numerics.vfma(name[5], *flat, r=bool(name[6:]))]
    if name.startswith("mfma"):
        return [numerics.mfma(name[5], *inputs[:2], flat[-1], r=bool(name[6:]))]
    if "bf" in name:
        return numerics.to_block(alu.FLOAT[name[0]], flat, int(name[5:] or 18), "bfe" in name)
    if name.startswith("l1bm"):
        return [numerics.l1bm_fadd(name[-5], flat)]
    return [numerics.reduce_lane("fadd", name[-5], flat)]


def test_numerics(data, each_engine):
    text = section(data, "numerics", "8")
    table = list(answers(text))
    assert len(table) == text.count(" -> ") - 1 > 130
    for name, inputs, expected in table:
        assert emulated(name, inputs) == modelled(name, inputs) == expected, (name, inputs)


def test_alu(data):
    table = list(answers(section(data, "alu", "6")))
    assert len(table) == 24
    for name, inputs, expected in table:
        bench = Bench([0])
        for place, values in zip("rs", inputs, strict=False):
            put(bench, place, values, 64)
        bench.run(f"{name} {' '.join(['$lr0', '$ls0'][: len(inputs)])} $lln0 $omr1")
        assert [*lanes(bench, 64, 1), bench.flags(1)[0][0][0]] == expected, (name, inputs)
        bus, flags = alu.alu(name[1:], name[0], False, *(each[0] << 64 for each in inputs))
        assert [bus >> 64, flags] == expected


def test_dump(data):
    source, dump = re.findall(r"```\n(.*?)```", section(data, "syntax", "5.6"), re.S)
    assert vsm.Machine().run(source).dump == dump.splitlines()


def span(first, last, step=1):
    return list(range(first, last + 1, step))


# The tables of examples give their results in prose. For each row, in order:
# (memory, location, address, long words).
EXAMPLES = {
    ("l1bm", "9"): [
        [("GRF0", "m7p2", 8, [3, 7, 4, 8, 5, 9, 6, 10])],
        [("GRF0", "m11p1", 8, span(17, 45, 4))],
        [("GRF0", "m9p2", 8, [42, 58, 74, 90])],
        [("GRF0", "m0p3", 8, [127, 191, 255, 319])],
        [("L1BM", "", a + k, span(v, v + 3)) for a in (0, 64, 192) for k, v in ((0, 8), (56, 0))],
        [("L1BM", "", 16, [4, 5, 6, 7, 20, 21, 22, 23])],
        [("L1BM", "", 0, [480, 496, 512, 528] * 4)],
        [("GRF1", "m9p3", 0, [64 * 2 + 24 + 4 * 3]), ("L1BM", "", 0, span(0, 255))],
        [("GRF1", "m1p0", 0, [56])],
    ],
    ("l2bm", "8"): [
        [*(("L1BM", b, 16, span(48, 111)) for b in ("b2", "b6")), ("L1BM", "b3", 16, [3016])],
        [("L1BM", b, 0, span(96, 111) + span(160, 175)) for b in ("b4", "b5")],
        [("L1BM", "b3", 8, span(24, 31) + span(88, 95)), ("L1BM", "b2", 8, [2008])],
        [("L2BM", "", 64, [*span(8, 15), 1008]), ("L2BM", "", 128, [16])],
        [("L2BM", "", 16, span(22000, 22252, 4))],
        [("L2BM", "", a, [v]) for a, v in ((0, 1032), (16, 5032), (64, 1064))],
        [("L1BM", b, 64, [v]) for b, v in (("b6", 2000), ("b7", 3000), ("b2", 2064))],
        [("DAR", "", 1022, [64]), ("DAR", "", 0, [65])],
    ],
    ("mv", "9"): [
        [("L2BM", "n1c0", 64, span(30016, 30143))],
        [("L2BM", "", a, [v]) for a, v in ((0, 32), (16, 10032), (63, 30047), (64, 48))],
        [("L2BM", "n3c0", 16, [10000]), ("L2BM", "n2c1", 16, [10016]), ("L2BM", "n0c1", 64, [48])],
        [("DRAM", "n1", 0, [12064]), ("DRAM", "n1", 16, [16064])],
        [("DRAM", "n2", 0, span(28256, 28376, 8))],
        [("L2BM", "n2c1", 0, [10080]), ("L2BM", "n2c1", 16, [10208])],
        [("PDM", "n0", a, [v]) for a, v in ((64, 0), (80, 10000), (128, 16))],
        [("L2BM", "n0c0", 0, span(20160, 20207) + span(20016, 20031))],
    ],
}


def prepared(name):
    machine, x = vsm.Machine(), np.arange(512, dtype=np.uint64)

    def units(*shape):
        return np.arange(np.prod(shape), dtype=np.uint64).reshape(*shape, 1)

    contents = {
        "l1bm": {"L1BM": x, "GRF0": units(16, 4)},
        "l2bm": {"L2BM": x, "L1BM": 1000 * units(8) + x},
        "mv": dict.fromkeys(["PDM", "DRAM"], 10000 * units(4) + x)
        | {"L2BM": 1000 * units(4, 2) + x, "DAR": np.uint32([0, 0, 0, 0, 0, 10, 1])},
    }
    for memory, values in contents[name].items():
        machine.set(memory, 0, values)
    return machine


@pytest.mark.parametrize(("name", "number"), EXAMPLES)
def test_transfer_examples(data, name, number):
    rows = re.findall(r"^\| (`.*?) \|", section(data, name, number), re.M)
    for row, checks in zip(rows, EXAMPLES[name, number], strict=True):
        machine = prepared(name)
        machine.run("\n".join(re.findall(r"`((?:l[12]bm|mv)[^`]*)`", row)))
        for memory, at, address, expected in checks:
            found = machine.get(memory, address, len(expected), at=at, dtype="ULong")
            assert (found == expected).all(), row


def test_the_sum_of_the_tutorial():
    bench = Bench(range(16))
    bench.put("m", words(((np.arange(64.0) - 32) / 2).view(np.uint64).reshape(1, 16, 4, 1)))
    bench.run("l1bmrdfadd $lm0 $lb0")
    sums = np.uint64(integers(bench["b"][:8].reshape(4, 2)))
    assert sums.view(np.float64).tolist() == [-16, -8, 0, 8]

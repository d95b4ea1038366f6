"""Each L1BM and L2BM form moves numbered long words, on the whole chip, and touches no others."""

import numpy as np
import pytest

import vsm
from tests.model import inputs
from tests.model.numerics import BITS, REDUCTIONS, reduce_long_words

L1BM, L2BM = 8192, 32768
# GRF0 as [group, L2B, L1B, MAB, PE, long word], of which a step uses at most eight.
SHAPES = {"GRF0": (4, 2, 8, 16, 4, 10), "L1BM": (4, 2, 8, L1BM), "L2BM": (4, 2, L2BM)}
NUMBERED = {
    name: np.arange(np.prod(shape), dtype=np.uint64).reshape(shape) * np.uint64(0x100000003) + tag
    for tag, (name, shape) in enumerate(SHAPES.items())
}


class Chip:
    """A machine, and beside it what its memories should hold."""

    def __init__(self, *names):
        self.machine, self.expected = vsm.Machine(), {}
        for name in names:
            self.expected[name] = NUMBERED[name].copy()
            self.machine.set(name, 0, NUMBERED[name])

    def check(self, source):
        self.machine.run(vsm.assemble(source, check=False))
        for name, expected in self.expected.items():
            found = self.machine.get(name, 0, expected.shape[-1], dtype="ULong")
            assert np.array_equal(found, expected), (source, name)


def long_words(operand):
    return operand.count("l")


# Where the first long word of PE p of MAB m lies in cycle c. The second is four further.
PLACES = {
    ("l1bmp", "$lb"): lambda c, m, p: c,
    ("l1bmp", "$llb"): lambda c, m, p: c,
    ("l1bmm", "$lb"): lambda c, m, p: 4 * c + p,
    ("l1bmm", "$llb"): lambda c, m, p: 8 * c + p,
    ("l1bmm4", "$lb"): lambda c, m, p: 16 * c + 4 * (m // 4) + p,
    ("l1bmm4", "$llb"): lambda c, m, p: 32 * c + 8 * (m // 4) + p,
    ("l1bmd", "$lb"): lambda c, m, p: 64 * c + 4 * m + p,
}
# An address that is no multiple of the rate is a plain offset.
ADDRESSES = {"l1bmp": (5, 8184), "l1bmm": (28, 8184), "l1bmm4": (100, 8160), "l1bmd": (64, 8128)}


def addresses(name, operand):
    step = 8 if operand == "$llb" and name != "l1bmp" else 1
    return [a - a % step for a in ADDRESSES[name]]


def shifts(name):
    return ["", "+1", "-3", "+15", "+0", "-255", "127"] if name == "l1bmd" else [""]


@pytest.mark.parametrize(("name", "operand"), PLACES)
def test_l1bm_to_the_pes(name, operand):
    chip, place = Chip("GRF0", "L1BM"), PLACES[name, operand]
    last = [8190] * ((name, operand) == ("l1bmp", "$lb"))
    for shift in shifts(name):
        for a in [*addresses(name, operand), *last]:
            for c, m, p, half in np.ndindex(4, 16, 4, 2):
                x = a + place(c, (m - int(shift or 0)) % 16, p) + 4 * half
                value = NUMBERED["L1BM"][..., x % L1BM] if half < long_words(operand) else 0
                chip.expected["GRF0"][..., m, p, 2 * c + half] = value
            # Of outputs of two long words, `l1bmd` takes only T.
            output = "$t\nlpassa $t $llr0v" if name == "l1bmd" else "$llr0v"
            chip.check(f"{name}{shift} {operand}{a} {output}")


@pytest.mark.parametrize(("name", "operand"), list(PLACES)[2:])
def test_the_pes_to_l1bm(name, operand):
    chip, place = Chip("GRF0", "L1BM"), PLACES[name, operand]
    senders = {
        "l1bmm": {"@0": [0], "@9": [9], "@15": [15]},
        "l1bmm4": {"@0": range(0, 16, 4), "@3": range(3, 16, 4), "@6": range(2, 16, 4)},
        "l1bmd": dict.fromkeys(shifts(name), range(16)),
    }
    for suffix, mabs in senders[name].items():
        shift = int(suffix or 0) if name == "l1bmd" else 0
        for a in addresses(name, operand):
            for m in mabs:
                for c, p, half in np.ndindex(4, 4, long_words(operand)):
                    x = (a + place(c, (m + shift) % 16, p) + 4 * half) % L1BM
                    chip.expected["L1BM"][..., x] = NUMBERED["GRF0"][..., m, p, 2 * c + half]
            chip.check(f"{name}{suffix} $llr0v {operand}{a}")


@pytest.mark.parametrize("four", ["", "4"])
@pytest.mark.parametrize(("op", "operand"), [("liadd", "$lb"), ("lbor", "$llb")])
def test_l1bm_reductions_keep_pes_cycles_and_l1bs_apart(four, op, operand):
    chip, place, count = Chip("GRF0", "L1BM"), PLACES[f"l1bmm{four}", operand], int(four or 16)
    combine = np.add if op == "liadd" else np.bitwise_or
    for a in addresses(f"l1bmm{four}", operand):
        for c, q, p, half in np.ndindex(4, 16 // count, 4, long_words(operand)):
            given = NUMBERED["GRF0"][..., count * q : count * (q + 1), p, 2 * c + half]
            x = (a + place(c, count * q, p) + 4 * half) % L1BM
            chip.expected["L1BM"][..., x] = combine.reduce(given, axis=-1)
        chip.check(f"l1bmr{four}{op} $llr0v {operand}{a}")


SETS = {
    "": range(8),
    "@5": [5],
    "@2/1": [2, 3],
    "@4/6": [0, 2, 4, 6],
    "@[1,5]": [1, 5],
    "@[7,6,3,2]": [2, 3, 6, 7],
}
ENDS = [(128, 48), (L2BM - 64, L1BM - 16)]  # of L2BM and L1BM; the second pair wraps
# L1BM's long words in a cycle, and where L1B b's first one lies in L2BM.
STREAMS = {
    "l2bmb": (16, lambda c, b: 16 * c),
    "l2bmb2": (16, lambda c, b: 64 * c + 16 * (b // 2)),
    "l2bmd": (8, lambda c, b: 64 * c + 8 * b),
}


def pairs(name, ac, ab, b):
    """The L2BM and the L1BM addresses that a transfer connects for L1B b."""
    rate, start = STREAMS[name]
    c, k = np.divmod(np.arange(4 * rate), rate)
    return (ac + start(c, b) + k) % L2BM, (ab + rate * c + k) % L1BM


@pytest.mark.parametrize("name", STREAMS)
def test_l2bm_to_l1bm(name):
    chip = Chip("L1BM", "L2BM")
    for number, (subset, members) in enumerate(SETS.items()):
        ac, ab = ENDS[number % 2]
        ac -= 64 * (number // 2)
        for b in members:
            far, near = pairs(name, ac, ab, b)
            chip.expected["L1BM"][:, :, b, near] = NUMBERED["L2BM"][..., far]
        chip.check(f"{name}{subset} $lc{ac} $lb{ab}")


UPWARD = {
    "l2bm@0": ("l2bmb", [[0]]),
    "l2bm@6": ("l2bmb", [[6]]),
    "l2bmd": ("l2bmd", [[b] for b in range(8)]),
    "l2bmr2liadd": ("l2bmb2", [[0, 1], [2, 3], [4, 5], [6, 7]]),
    **{f"l2bmrliadd{subset}": ("l2bmb", [list(members)]) for subset, members in SETS.items()},
}


@pytest.mark.parametrize("opcode", UPWARD)
def test_l1bm_to_l2bm(opcode):
    chip, (layout, nodes) = Chip("L1BM", "L2BM"), UPWARD[opcode]
    for ac, ab in ENDS:
        for members in nodes:
            far, near = pairs(layout, ac, ab, members[0])
            chip.expected["L2BM"][..., far] = sum(NUMBERED["L1BM"][:, :, b, near] for b in members)
        chip.check(f"{opcode} $lb{ab} $lc{ac}")


MULTICASTS = {
    "@5": {5: [0, 1, 2, 3, 4, 6, 7]},
    "@0/4": {0: [1, 2, 3], 4: [5, 6, 7]},
    "@[1,3,5,7]": {1: [0], 3: [2], 5: [4], 7: [6]},
    "@2/1": {2: [0, 4, 6], 3: [1, 5, 7]},
    "@7/2": {5: [0, 1, 4], 7: [2, 3, 6]},
}


@pytest.mark.parametrize("senders", MULTICASTS)
def test_multicast_spares_the_senders_and_wraps_its_source_only(senders):
    chip = Chip("L1BM")
    for source, target in (32, 48), (L1BM - 16, 256), (512, L1BM - 32):
        k = np.arange(min(64, L1BM - target))
        for sender, receivers in MULTICASTS[senders].items():
            values = NUMBERED["L1BM"][:, :, sender, (source + k) % L1BM]
            for b in receivers:
                chip.expected["L1BM"][:, :, b, target + k] = values
        chip.check(f"l2bmi{senders} $lb{source} $lb{target}")


@pytest.mark.parametrize("op", REDUCTIONS)
def test_l2bm_reductions(op):
    rng, w, machine = inputs.seeded(op), BITS[op[0]], vsm.Machine()
    lanes = inputs.close_floats(rng, inputs.FORMATS[w], (8, 64, 64 // w), (0,))
    values = (lanes * (rng.random(lanes.shape) > 0.1)).view(np.uint64)[..., 0]
    machine.set("L1BM", 0, values, at="n1c1")
    for opcode, (layout, nodes) in UPWARD.items():
        if "liadd" in opcode:
            machine.run(f"{opcode.replace('liadd', op)} $lb0 $lc0")
            found = machine.get("L2BM", 0, 256, at="n1c1", dtype="ULong")
            for members in nodes:
                expected = [reduce_long_words(op, xs) for xs in values[members].T.tolist()]
                assert found[pairs(layout, 0, 0, members[0])[0]].tolist() == expected, opcode


def test_both_sides_read_l1bm_before_either_writes():
    chip = Chip("GRF0", "L1BM", "L2BM")
    chip.expected["L2BM"][..., :64] = NUMBERED["L1BM"][:, :, 3, :64]
    sent = NUMBERED["GRF0"][..., 2, :, :4]
    chip.expected["L1BM"][..., :16] = sent.swapaxes(-1, -2).reshape(4, 2, 8, 16)
    chip.check("l1bmm@2 $lr0v $lb0; l2bm@3 $lb0 $lc0")
    chip.expected["GRF0"][..., :4] = NUMBERED["L1BM"][..., None, None, 64:68]
    chip.expected["L1BM"][..., 64:128] = NUMBERED["L2BM"][..., None, 128:192]
    chip.check("l2bmb $lc128 $lb64; l1bmp $lb64 $lr0v")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("pe_side", "l2bm_side"), [(16, 16), (0, 16), (32, 16)])
def test_of_two_writes_to_l1bm_the_later_cycle_wins_and_then_l2bm(order, pe_side, l2bm_side):
    chip = Chip("GRF0", "L1BM", "L2BM")
    for c in range(4):
        first, second = pe_side + 16 * c, l2bm_side + 16 * c
        sent = NUMBERED["GRF0"][..., 1::4, :, c].reshape(4, 2, 8, 16)
        chip.expected["L1BM"][..., first : first + 16] = sent
        chip.expected["L1BM"][..., second : second + 16] = NUMBERED["L2BM"][
            ..., None, 16 * c : 16 * c + 16
        ]
    chip.check("; ".join([f"l1bmm4@1 $lr0v $lb{pe_side}", f"l2bmb $lc0 $lb{l2bm_side}"][::order]))


# A program, and the runs of (DAR entry, L2B, first word of L2BM, count) that it loads.
DAR_LOADS = {
    "l2bmdars $lc64@.1 $dar5; l2bmdarw": [(5, 1, 128, 4)],
    "l2bmdarw; l2bmdars $lc64@.0 $dar1022": [(1022, 0, 128, 4)],
    "l2bmdars $lc0@.1 $dar7": [],
    "l2bmdars $lc0@.1 $dar7\nl2bmdarw\nnop/3\nl2bmdarw; noforward": [(7, 1, 0, 8)],
    "l2bmdars $lc32704@.0 $dar0\n" + "l2bmdarw\n" * 129: [(0, 0, 65408, 512), (512, 0, 65408, 4)],
    # In a run of l2bmdars only the first sets the pointers and the L2B. An MV does not end a run.
    "l2bmdars $lc0@.1 $dar8; l2bmdarw\nmvnop\nl2bmdars $lc64@.0 $dar99; l2bmdarw": [
        (8, 1, 0, 4),
        (12, 1, 132, 4),
    ],
    "l2bmdars $lc0@.1 $dar8; l2bmdarw\nnop\nl2bmdars $lc64@.0 $dar99; l2bmdarw": [
        (8, 1, 0, 4),
        (99, 0, 128, 4),
    ],
}


@pytest.mark.parametrize("source", DAR_LOADS, ids=range(len(DAR_LOADS)))
def test_loading_the_dar(source):
    chip, expected = Chip("L2BM"), np.zeros((4, 1024), np.uint32)
    words = NUMBERED["L2BM"].astype(">u8").view(">u4")
    for entry, l2b, first, count in DAR_LOADS[source]:
        k = np.arange(count)
        expected[:, (entry + k) % 1024] = words[:, l2b, (first + k) % (2 * L2BM)]
    chip.check(source)
    assert np.array_equal(chip.machine.get("DAR", 0, 1024), expected)

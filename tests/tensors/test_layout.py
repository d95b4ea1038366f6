from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vsm
from vsm.tensors.dtypes import DTYPES
from vsm.tensors.layout import parse_layout
from vsm.tensors.placement import Placement

# Factors that never collide: the members of each level are split between two digits.
FACTORS = [
    *[(2, "L2B", 1), (2, "L2B", 4), (2, "L1B", 1), (3, "L1B", 2), (2, "MAB", 8), (3, "MAB", 1)],
    *[(2, "PE", 1), (2, "PE", 2), (3, "", 1), (2, "", 5), (2, "W", 1), (2, "W", 2)],
]


def slow_place(axes, index):
    """The contest's formula, digit by digit."""
    coordinate = dict.fromkeys(["L2B", "L1B", "MAB", "PE", "", "W"], 0)
    for axis, i in zip(axes, index, strict=True):
        for j, (_, level, stride) in enumerate(axis):
            below = prod(size for size, _, _ in axis[j + 1 :])
            coordinate[level] += i // below % axis[j][0] * stride
    return coordinate


@given(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=6, unique=True), st.data())
def test_placement_follows_the_formula(factors, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(factors)), max_size=2)) | {0, len(factors)})
    axes = [factors[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    shape = tuple(data.draw(st.integers(1, prod(f[0] for f in axis))) for axis in axes)
    spelled = (", ".join(f"{n}{'_' * bool(k)}{k}:{s}" for n, k, s in axis) for axis in axes)
    layout = parse_layout(f"({', '.join(f'({axis})' for axis in spelled)})@LM1")
    placement = Placement(layout, shape, DTYPES["Half"], 6)
    keys, lanes = placement.locate(slice(None))
    cells = placement.cells(keys, writing=False)
    for k, index in enumerate(product(*map(range, shape))):
        at = slow_place(axes, index)
        location = [at["L2B"] // 2, at["L2B"] % 2, at["L1B"], at["MAB"], at["PE"]]
        assert cells.locations[k].tolist() == location
        assert (cells.addresses[k], lanes[k]) == (6 + 2 * at[""], at["W"])


def test_the_form_of_problem_statements():
    layout = parse_layout("$lm[8:24], (250,16)/((8_L2B, 4:2, 8_L1B), (2:1, 4_PE, 2_W); B@[MAB])")
    assert str(layout) == "((8_L2B:1, 4:2, 8_L1B:1), (2:1, 4_PE:1, 2_W:1))@LM0"
    assert (layout.base, layout.shape, layout.capacity) == (8, (250, 16), (256, 16))
    assert str(parse_layout("((2:1); B@[8_L2B:1, PE])@LM1")) == "((2:1))@LM1"


def lines(layout, values, part):
    tensor = vsm.Tensor(layout, values)
    text = vsm.Testcase.from_arrays([tensor], [tensor]).text
    return [line.partition(" #")[0] for line in text.splitlines() if line.startswith(part)]


def test_inputs_fill_the_missing_levels_and_outputs_read_member_0():
    arguments = "((2_MAB:3))@LM0", np.int64([1, 2])
    assert [line.split()[2] for line in lines(*arguments, "d set")] == ["$lm0m0", "$lm0m3"]
    assert lines(*arguments, "d get")[1] == "d getd $lm0n0c0b0m3p0 1"


def test_an_l1b_without_an_l2b_is_repeated_for_each_group():
    targets = [line.split()[2] for line in lines("((2_L1B:1))@LM0", np.int64([1, 2]), "d set")]
    assert targets == [f"$lm0n{group}b{l1b}" for l1b in (0, 1) for group in range(4)]


def test_dram_counts_long_words_and_takes_its_group_from_the_l2b():
    arguments = "((2_L2B:6, 2:17))@DRAM", np.int64([1, 2, 3, -1])
    assert lines(*arguments, "r ")[3] == "r 3 000000011 001 FFFFFFFFFFFFFFFF"
    assert lines(*arguments, "d get")[3] == "d getd $d17n3 1"


@pytest.mark.parametrize(
    ("layout", "shape", "base", "cause"),
    [
        ("(4:1)@LM0", 4, 0, "not a layout"),
        ("((4:1))", 4, 0, "ends in `@`"),
        ("((4:1))@LM2", 4, 0, "ends in `@`"),
        ("((4_XY:1))@LM0", 4, 0, "not a factor"),
        ("((0:1))@LM0", 1, 0, "not a factor"),
        ("((4_PE:1); B@[PE])@LM0", 4, 0, "does not use"),
        ("((4:1))@LM0", 5, 0, "for shape"),
        ("((4:1))@LM0", (2, 2), 0, "for shape"),
        ("(3)/((4:1))@LM0", 4, 0, "for shape"),
        ("((4:1))@LM0", 4, 1, "even"),
        ("((4:1))@LM0", 4, 4090, "0 to 4095"),
        ("((4:1))@LM0", 4, -2, "0 to 4095"),
        ("((4_W:1))@LM0", 4, 0, "2 lanes"),
        ("((5_PE:1))@LM0", 5, 0, "no PE 4"),
        ("((2_MAB:1))@DRAM", 2, 0, "no MAB"),
        ("((2:1, 2:1))@LM0", 4, 0, "same place"),
    ],
)
def test_refusals(layout, shape, base, cause):
    with pytest.raises(ValueError, match=cause):
        vsm.Machine().write(layout, np.zeros(shape, np.float32), base=base)


def test_a_huge_layout_is_refused_before_it_is_laid_out():
    with pytest.raises(ValueError, match="at most"):
        vsm.Machine().read("((9999999999:1), (9999999999:1))@DRAM", "Long")

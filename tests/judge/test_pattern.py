import numpy as np
import pytest

import vsm
from vsm.judge.compare import comparisons_of
from vsm.judge.pattern import pattern
from vsm.judge.ranges import cover

LAYOUT = "((16:2), (2:1, 4_PE:1, 2_W:1))@LM0"
Y = np.float32(np.random.default_rng(0).permutation(256) + 1).reshape(16, 16)
FEW = np.float32(np.random.default_rng(1).integers(1, 4, (2, 16, 16)))


def described(actual, expected=Y):
    tensors = ([vsm.Tensor(LAYOUT, np.float32(each))] for each in (actual, expected))
    return pattern(comparisons_of(vsm.Testcase.from_arrays(*tensors).judge("")), 0)


def zeroed(index):
    found = Y.copy()
    found[index] = 0
    return found


@pytest.mark.parametrize(
    ("actual", "where"),
    [
        (0 * Y, "all of Out(0)"),
        (zeroed(np.s_[8:, 3]), "Out(0)[8:16, 3]; only in p1"),
        (zeroed(np.s_[:, 1::2]), "Out(0)[0:16, 1:16:2]"),
        (zeroed(([0, 1], [0, 1])), "2 of the 4 values in Out(0)[0:2, 0:2]; only in p0"),
    ],
)
def test_where(actual, where):
    assert described(actual) == [f"wrong: {where}", "they are zero"]


@pytest.mark.parametrize(
    ("actual", "kind"),
    [
        (Y.T, "transposed: [i, j] holds what [j, i] should"),
        (np.pad(Y[2:], ((0, 2), (0, 0))), "shifted: [i, j] holds what [i+2, j] should"),
        (np.roll(Y, 3, axis=1), "rotated: [i, j] holds what [i, (j-3) % 16] should"),
        (
            np.roll(Y.reshape(-1, 8), 2, 1).reshape(16, 16),
            "groups of 8: [i, j] holds what [i, j-2]",
        ),
        (Y[::-1], "reversed: [i, j] holds what [15-i, j] should"),
        (Y[[0] * 16], "repeated: [i, j] holds what [0, j] should"),
        (np.random.default_rng(2).permuted(Y), "expected at other indices"),
        (-Y, "negated"),
        (Y / 4, "0.25 times the expected values"),
        (Y + 1000, "too large by 1000"),
        (Y + (Y % 7 + 1) / 64, "close: off by about 0.11 at most"),
    ],
)
def test_what_they_are_instead(actual, kind):
    assert kind in described(actual)[1]


def test_chance_is_no_pattern():
    assert len(described(*FEW)) == 1
    assert "transposed" in described(FEW[0].T, FEW[0])[1]


@pytest.mark.parametrize(
    ("numbers", "size", "text"),
    [
        ([5], 1, "5"),
        ([3, 9], 2, "3 9"),
        ([0, 1, 2, 8, 9], 5, "0:3 8:10"),
        ([k for k in range(256) if k % 16 in (4, 5, 6)], 48, "4:7 of every 16 in 0:256"),
        ([k for k in range(1000) if k % 7 != 3], 1000, "0:1000"),
    ],
)
def test_cover(numbers, size, text):
    assert cover(np.array(numbers)) == (size, text)

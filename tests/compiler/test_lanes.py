"""Each exact lane-wise operation against numpy, on many values and at the ends of their ranges."""

import numpy as np
import pytest

import vsm

FLOAT_TYPES = ["f2", "f4", "f8"]
INTEGER_TYPES = ["i2", "u2", "i4", "u4", "i8", "u8"]
COUNT = 4096 * 4
INF = np.inf


def on_the_pes(function, *dtypes, results=1):
    """A kernel that moves nothing: each of the PEs has four elements of each array."""
    lanes = 8 // min(np.dtype(each).itemsize for each in dtypes)
    spread = "8_L2B:1, 8_L1B:1, 16_MAB:1, 4_PE:1"
    layout = f"(({spread}, {4 // lanes}:1, {lanes}_W:1))@LM"
    inputs = [
        vsm.Tensor(layout + "0", np.zeros(COUNT, each), base=8 * k) for k, each in enumerate(dtypes)
    ]
    return vsm.compile(function, *inputs, outputs=[layout + "1"] * results, effort=0)


def integers(dtype, rng):
    info = np.iinfo(dtype)
    x = rng.integers(info.min, info.max, COUNT, dtype, endpoint=True)
    x >>= rng.integers(0, info.bits, COUNT).astype(dtype) * rng.integers(0, 2, COUNT).astype(dtype)
    return rng.permutation(
        np.concatenate([x[400:], np.array([info.min, info.max, 0, 1] * 100, dtype)])
    )


def assert_same(kernel, function, *inputs):
    for number, (found, expected) in enumerate(
        zip(kernel(*inputs), function(*inputs), strict=True)
    ):
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found, expected, f"result {number}")


def choices(x, y):
    """Each comparison sets a bit."""
    tests = [x < y, x <= y, x == y, x != y, x > 0, x >= 0, (x >= y) & (y >= 1), ~(x > y) ^ (y == 0)]
    bits = [np.where(test, x.dtype.type(1 << k), 0) for k, test in enumerate(tests)]
    return sum(bits), np.maximum(x, y), np.minimum(x, y), abs(x), -x, np.maximum(x, 0)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_are_exact(dtype):
    def function(x, y):
        arithmetic = x + y, x - y, x * y, x * 10_007, x * ~x.dtype.type(2)
        return *arithmetic, x << y, x >> y, x >> 3, x << 70, ~x ^ (x & y | 5), *choices(x, y)

    rng = np.random.default_rng(1)
    kernel = on_the_pes(function, dtype, dtype, results=16)
    assert_same(kernel, function, integers(dtype, rng), integers(dtype, rng))


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_divide_as_in_numpy(dtype):
    rng = np.random.default_rng(6)
    x, y = integers(dtype, rng), integers(dtype, rng)
    y[:2000] = rng.integers(-3, 9, 2000).astype(dtype)
    x[-2000:] -= x[-2000:] % (y[-2000:] | 1) + rng.integers(0, 2, 2000).astype(dtype)
    with np.errstate(all="ignore"):
        assert_same(on_the_pes(np.divmod, dtype, dtype, results=2), np.divmod, x, y)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_comparisons_and_rounding_of_floats_are_exact(dtype):
    def function(x, y):
        return np.floor(x), np.ceil(x), np.trunc(x), np.sign(x), np.clip(x, -1, 2), *choices(x, y)

    values = np.array([0, -0.0, 1, -1, 0.25, -0.25, 2.5, -2.5, 300, 2.0**-14, INF, -INF], dtype)
    inputs = np.random.default_rng(2).choice(values, (2, COUNT))
    assert_same(on_the_pes(function, dtype, dtype, results=11), function, *inputs)


@pytest.mark.parametrize("dtype", [*FLOAT_TYPES, *INTEGER_TYPES])
def test_every_cast(dtype):
    """Each is taken there and back, and on to one type, so that no array has to move."""
    rng, is_float = np.random.default_rng(3), dtype in FLOAT_TYPES
    others = [*FLOAT_TYPES[1:], *INTEGER_TYPES, bool]

    def function(x):
        small = abs(x) if is_float else x & 255
        there = [
            (small if is_float or other in FLOAT_TYPES else x).astype(other) for other in others
        ]
        return [(each + each.dtype.type(1)).astype(dtype) for each in (*there, small.astype("f2"))]

    x = (rng.integers(-250, 250, COUNT) / 2).astype(dtype) if is_float else integers(dtype, rng)
    assert_same(on_the_pes(function, dtype, results=len(others) + 1), function, x)


@pytest.mark.parametrize("dtype", INTEGER_TYPES[2:])
def test_large_integers_are_rounded_once_to_floats(dtype):
    def function(x):
        return (x.astype(f"f{dtype[1]}"),)

    assert_same(on_the_pes(function, dtype), function, integers(dtype, np.random.default_rng(4)))

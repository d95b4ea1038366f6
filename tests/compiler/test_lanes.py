"""Each lane-wise operation against numpy, on many values and at the ends of their ranges.

`python -m tests.compiler.test_lanes ROUNDS` prints the worst errors that docs/compiler.md quotes.
"""

import sys
from functools import cache

import numpy as np
import pytest

import vsm
from vsm.compiler.tensor.form import FLOATS

# The documented bounds, in units in the last place, for halves, singles and doubles.
BOUNDS = {
    np.divide: (0.51, 0.51, 0.51),
    np.sqrt: (0.51, 0.51, 0.51),
    np.exp: (0.51, 1.1, 1.1),
    np.log: (0.51, 1.5, 1.5),
    np.tanh: (0.51, 3, 3),
}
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


@cache
def elementary(function, dtype):
    return on_the_pes(function, *[dtype] * function.nin)


def arguments(function, dtype, rng):
    """Half of them are spread over all exponents, and half lie where the function bends."""
    form = FLOATS[8 * np.dtype(dtype).itemsize].form
    most = 14 if dtype == "f2" else form.bias
    # Remainders underflow in the lowest binades, so there a result is a little less exact.
    least = (
        -most + 2 * form.fraction + 4
        if dtype != "f2" and function in (np.divide, np.sqrt)
        else 1 - most
    )
    found = []
    for _ in range(function.nin):
        far = 2 ** rng.uniform(least, most, COUNT // 2)
        if function is np.exp:
            far = rng.uniform(0, (most - 1) * np.log(2), COUNT // 2)
        x = np.concatenate([far, rng.uniform(0.01, 3, COUNT // 2)])
        x *= 1 if function in (np.sqrt, np.log) else rng.choice([-1, 1], COUNT)
        fraction, exponent = np.frexp(x)
        kept = 2.0 ** (form.fraction + 1)  # a half has one bit less than a float16
        found.append(np.ldexp(np.rint(fraction * kept) / kept, exponent).astype(dtype))
    return found


def worst_error(function, dtype, rng):
    inputs, info = arguments(function, dtype, rng), np.finfo(dtype)
    found = elementary(function, dtype)(*inputs).astype(np.longdouble)
    with np.errstate(all="ignore"):
        exact = function(*(x.astype(np.longdouble) for x in inputs))
    usable = (abs(exact) > 2 * info.tiny) & (abs(exact) < info.max / 2)
    fraction = FLOATS[info.bits].form.fraction
    unit = np.ldexp(np.longdouble(1), np.frexp(exact[usable])[1] - 1 - fraction)
    return float((abs(found[usable] - exact[usable]) / unit).max())


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("function", BOUNDS, ids=lambda each: each.__name__)
def test_the_error_is_within_its_bound(function, dtype):
    reference = dtype == "f8" and np.finfo(np.longdouble).bits == 64  # then numpy errs too
    bound = BOUNDS[function][FLOAT_TYPES.index(dtype)] + reference
    assert (
        0.4
        < worst_error(function, dtype, np.random.default_rng(0)) + reference
        <= bound + reference
    )


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_the_ends_of_the_ranges(dtype):
    small = float(np.finfo(dtype).tiny)
    big = 2.0 ** (np.finfo(dtype).maxexp - 2)
    cases = {
        np.divide: [
            *[(1, 0, INF), (-1, 0, -INF), (0, 0, 0), (0, 3, 0), (3, INF, 0), (big, INF, 0)],
            *[
                (INF, 2, INF),
                (INF, INF, 0),
                (-INF, 2, -INF),
                (INF, -2, -INF),
                (-big, small, -INF),
                (small, 0, INF),
            ],
            *[(2 * big, 2 * big, 1), (small, small, 1), (small, big, 0), (6, 3, 2), (-35, 7, -5)],
        ],
        np.sqrt: [(0, 0), (INF, INF), (-4, 0), (-INF, 0), (49, 7), (small, small**0.5)],
        np.exp: [
            (0, 1),
            (INF, INF),
            (-INF, 0),
            (big, INF),
            (-big, 0),
            (800, INF),
            (-800, 0),
            (small, 1),
        ],
        np.log: [(1, 0), (0, -INF), (-0.0, -INF), (-2, -INF), (INF, INF), (-INF, -INF)],
        np.tanh: [(0, 0), (INF, 1), (-INF, -1), (big, 1), (-30, -1), (small, small)],
    }
    for function, rows in cases.items():
        *inputs, expected = (
            np.resize(np.array(column, dtype), COUNT) for column in zip(*rows, strict=True)
        )
        found = elementary(function, dtype)(*inputs)
        assert found[: len(rows)].tolist() == expected[: len(rows)].tolist(), function


def test_the_quick_division_of_a_lenient_testcase_is_within_two_units():
    x, y = arguments(np.divide, "f4", np.random.default_rng(5))
    testcase = elementary(np.divide, "f4").testcase(*[np.ones_like(y)] * 2, rtol=1e-3)
    kernel = vsm.compile(np.divide, like=testcase, effort=0)
    exact = x.astype("f8") / y
    usable = (abs(y) < 2.0**125) & (abs(exact) > 1e-37) & (abs(exact) < 1e38)
    errors = abs(kernel(x, y)[usable] - exact[usable]) / np.spacing(abs(exact[usable]).astype("f4"))
    assert 0.6 < errors.max() <= 2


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


if __name__ == "__main__":
    for each in BOUNDS:
        rngs = [np.random.default_rng(seed) for seed in range(int(sys.argv[1]))]
        errors = (max(worst_error(each, dtype, rng) for rng in rngs) for dtype in FLOAT_TYPES)
        print(each.__name__, *(f"{error:.3f}" for error in errors))

"""The inexact functions against exact values, and at the ends of their ranges.

`python -m tests.compiler.test_functions ROUNDS` prints the table of errors in docs/numpy.md.
"""

import sys
from functools import cache
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
import scipy.special

import vsm
from tests.compiler.test_lanes import COUNT, INF, on_the_pes
from vsm.compiler.tensor.form import FLOATS


def spread(rng, form, least=None, most=None):
    """Half of them are spread over the exponents, and half lie where functions bend."""
    top = 14 if form.fraction < 10 else form.bias
    least, most = max(least or -top, 1 - top), min(most or top, top) if most != 0 else 0
    far, near = 2 ** rng.uniform(least, most, COUNT), rng.uniform(0.01, min(3, 2.0**most), COUNT)
    return np.where(np.arange(COUNT) % 2, far, near)


def signed(rng, form, least=None, most=None):
    return spread(rng, form, least, most) * rng.choice([-1, 1], COUNT)


def remainders_fit(rng, form):
    """Remainders underflow in the lowest binades, so there a result is a little less exact."""
    return signed(rng, form, 2 * form.fraction + 4 - form.bias if form.fraction > 10 else None)


def exponents(rng, form, unit=0.6931):
    far = rng.uniform(-1, 1, COUNT) * unit * (13 if form.fraction < 10 else form.bias + 1)
    return np.where(np.arange(COUNT) % 4, signed(rng, form, most=2), far)


def angles(rng, form):
    """With the floats next to multiples of a right angle."""
    x = signed(rng, form, -12, form.fraction - 3 - (form.fraction > 23))
    return np.where(np.arange(COUNT) % 4 == 1, np.rint(x / (np.pi / 2)) * (np.pi / 2), x)


def below_one(rng, form):
    x = signed(rng, form, most=0)
    return np.where(np.arange(COUNT) % 4 == 1, 1 - spread(rng, form, -form.fraction, 0), x)


def powers(rng, form):
    x = spread(rng, form)
    return x, np.clip(exponents(rng, form) / np.log(x), -6e4, 6e4)


def precise(function):
    """For what numpy has no `longdouble` of. It is slow, so it takes only some of the values."""

    def exact(x):
        with mpmath.workdps(25):
            found = [np.longdouble(str(function(float(each)))) for each in x[: COUNT // 16]]
        return np.pad(found, (0, len(x) - len(found)))

    return exact


class Case(NamedTuple):
    function: object
    bounds: tuple[float, float]  # in units in the last place, for singles and for doubles
    draw: object = signed
    exact: object = None


CASES = {
    "divide": Case(np.divide, (0.51, 0.51), lambda *x: (remainders_fit(*x), remainders_fit(*x))),
    "sqrt": Case(np.sqrt, (0.51, 0.51), lambda *x: abs(remainders_fit(*x))),
    "x ** -0.5": Case(lambda x: x**-0.5, (1, 1), spread),
    "x ** -1.5": Case(lambda x: x**-1.5, (6, 6), spread),
    "x ** -16": Case(lambda x: x**-16, (32, 32), lambda *x: signed(*x, -8, 8)),
    "power": Case(np.power, (2.5, 20), powers),
    "cbrt": Case(np.cbrt, (1.5, 1.5)),
    "hypot": Case(np.hypot, (1.5, 1.5), lambda *x: (signed(*x), signed(*x))),
    "exp": Case(np.exp, (1.1, 1.1), exponents),
    "exp2": Case(np.exp2, (1.2, 1.2), lambda *x: exponents(*x, unit=1)),
    "expm1": Case(np.expm1, (2.5, 2.5), exponents),
    "log": Case(np.log, (1.5, 1.5), spread),
    "log2": Case(np.log2, (0.6, 0.6), spread),
    "log10": Case(np.log10, (0.6, 0.6), spread),
    "log1p": Case(np.log1p, (2, 2)),
    "sin": Case(np.sin, (2.5, 2.5), angles),
    "cos": Case(np.cos, (2.5, 2.5), angles),
    "tan": Case(np.tan, (5, 5), angles),
    "arctan2": Case(np.arctan2, (2.5, 2.5), lambda *x: (signed(*x), signed(*x))),
    "arctan": Case(np.arctan, (2.5, 2.5)),
    "arcsin": Case(np.arcsin, (4, 4), below_one),
    "arccos": Case(np.arccos, (4, 4), below_one),
    "sinh": Case(np.sinh, (3, 3), exponents),
    "cosh": Case(np.cosh, (3, 3), exponents),
    "tanh": Case(np.tanh, (3, 3)),
    "arcsinh": Case(np.arcsinh, (3, 3)),
    "arccosh": Case(np.arccosh, (3, 3), lambda *x: 1 + spread(*x)),
    "arctanh": Case(np.arctanh, (3, 3), below_one),
    "erf": Case(scipy.special.erf, (2, 2), lambda *x: signed(*x, most=4), precise(mpmath.erf)),
    "erfc": Case(scipy.special.erfc, (6, 6), lambda *x: signed(*x, -2, 5), precise(mpmath.erfc)),
    "expit": Case(scipy.special.expit, (3, 3), exponents),
}
HALF_BOUND = 0.51  # halves are computed as singles


@cache
def kernel(name, dtype):
    function = CASES[name].function
    return on_the_pes(function, *[dtype] * getattr(function, "nin", 1))


def arguments(name, dtype, rng):
    form = FLOATS[8 * np.dtype(dtype).itemsize].form
    fraction, exponent = np.frexp(np.atleast_2d(CASES[name].draw(rng, form)))
    kept = 2.0 ** (form.fraction + 1)  # a half has one bit less than a float16
    return np.ldexp(np.rint(fraction * kept) / kept, exponent).astype(dtype)


def worst_error(name, dtype, rng):
    case, info = CASES[name], np.finfo(dtype)
    with np.errstate(all="ignore"):
        inputs = arguments(name, dtype, rng)
        exact = (case.exact or case.function)(*inputs.astype(np.longdouble))
    found = kernel(name, dtype)(*inputs).astype(np.longdouble)
    usable = (abs(exact) > 2 * info.tiny) & (abs(exact) < info.max * 0.99)
    fraction = FLOATS[info.bits].form.fraction
    unit = np.ldexp(np.longdouble(1), np.frexp(exact[usable])[1] - 1 - fraction)
    return float((abs(found[usable] - exact[usable]) / unit).max())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", CASES)
def test_the_error_is_within_its_bound(name, dtype):
    reference = dtype == "f8" and np.finfo(np.longdouble).bits == 64  # then numpy errs too
    error = worst_error(name, dtype, np.random.default_rng(0))
    assert 0.4 - reference < error <= CASES[name].bounds[dtype == "f8"] + reference


@pytest.mark.parametrize("name", ["divide", "sqrt", "exp", "log", "tanh", "power", "sinh"])
def test_halves_are_rounded_well(name):
    assert 0.4 < worst_error(name, "f2", np.random.default_rng(0)) <= HALF_BOUND


def exact_values(small, big):
    """Arguments, and then the result. Where numpy has NaN, these are the chip's own."""
    pi = np.pi
    return {
        "divide": [
            *[(1, 0, INF), (-1, 0, -INF), (0, 0, 0), (0, 3, 0), (3, INF, 0), (big, INF, 0)],
            *[(INF, 2, INF), (INF, INF, 0), (-INF, 2, -INF), (INF, -2, -INF), (-big, small, -INF)],
            *[(small, 0, INF), (2 * big, 2 * big, 1), (small, small, 1), (small, big, 0)],
            *[(6, 3, 2), (-35, 7, -5)],
        ],
        "sqrt": [(0, 0), (INF, INF), (-4, 0), (-INF, 0), (49, 7), (small, small**0.5)],
        "exp": [
            *[(0, 1), (INF, INF), (-INF, 0), (big, INF), (-big, 0), (800, INF), (-800, 0)],
            (small, 1),
        ],
        "log": [(1, 0), (0, -INF), (-0.0, -INF), (-2, -INF), (INF, INF), (-INF, -INF)],
        "tanh": [(0, 0), (INF, 1), (-INF, -1), (big, 1), (-30, -1), (small, small)],
        "power": [
            *[(0, 0, 1), (0, 2, 0), (0, -1, INF), (INF, 0, 1), (INF, 1, INF), (INF, -1, 0)],
            *[
                (1, INF, 1),
                (2, INF, INF),
                (0.5, INF, 0),
                (2, -INF, 0),
                (-1, INF, 1),
                (big, big, INF),
            ],
            *[(-2, 3, -8), (-2, -2, 0.25), (-2, 0.5, 0), (3, 2, 9), (10, 2, 100), (49, 0.5, 7)],
        ],
        "sinh": [(0, 0), (small, small), (INF, INF), (-INF, -INF), (-800, -INF)],
        # Halves stop here.
        "x ** -0.5": [(0, INF), (-0.0, INF), (-1, INF), (INF, 0), (1, 1), (4, 0.5)],
        "cbrt": [(0, 0), (-27, -3), (1000, 10), (-INF, -INF)],
        "hypot": [
            (0, 0, 0),
            (-5, 12, 13),
            (INF, 1, INF),
            (3 * small, 4 * small, 5 * small),
            (big, 1, big),
        ],
        "exp2": [(0, 1), (10, 1024), (-3, 0.125), (INF, INF), (-INF, 0), (np.log2(small), small)],
        "expm1": [(0, 0), (small, small), (INF, INF), (-INF, -1), (-800, -1), (800, INF)],
        "log2": [(1, 0), (1024, 10), (small, np.log2(small)), (0, -INF), (INF, INF)],
        "log10": [*((10.0**k, k) for k in range(11)), (0, -INF), (INF, INF)],
        "log1p": [(0, 0), (small, small), (-1, -INF), (-2, -INF), (INF, INF)],
        "sin": [(0, 0), (small, small), (pi / 2, 1), (-pi / 2, -1)],
        "cos": [(0, 1), (small, 1), (pi, -1)],
        "arctan2": [(0, 0, 0), (0, -1, pi), (1, 0, pi / 2), (-INF, 1, -pi / 2), (1, INF, 0)],
        "arcsin": [(0, 0), (1, pi / 2), (-2, -pi / 2)],
        "arccos": [(1, 0), (-1, pi), (2, 0)],
        "cosh": [(0, 1), (-INF, INF), (800, INF)],
        "arcsinh": [(0, 0), (small, small), (-INF, -INF)],
        "arccosh": [(1, 0), (0, 0), (-big, 0), (INF, INF)],
        "arctanh": [(0, 0), (1, INF), (-1, -INF), (2, INF)],
        "erf": [(0, 0), (7, 1), (big, 1), (-INF, -1)],
        "erfc": [(0, 1), (30, 0), (INF, 0), (-INF, 2)],
        "expit": [(0, 0.5), (INF, 1), (-INF, 0)],
    }


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_ends_of_the_ranges(dtype):
    info, wrong = np.finfo(dtype), {}
    cases = list(exact_values(float(info.tiny), 2.0 ** (info.maxexp - 2)).items())
    for name, rows in cases[: 7 if dtype == "f2" else None]:
        *inputs, expected = (np.resize(np.array(x, dtype), COUNT) for x in zip(*rows, strict=True))
        found = kernel(name, dtype)(*inputs)
        wrong |= {
            (name, row): x for row, x, y in zip(rows, found, expected, strict=False) if x != y
        }
    assert wrong == {}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sine_just_beyond_its_range_is_that_of_a_neighbouring_argument(dtype):
    form = FLOATS[8 * np.dtype(dtype).itemsize].form
    x = signed(np.random.default_rng(1), form, form.fraction - 4, form.fraction - 1).astype(dtype)
    x[:2] = np.finfo(dtype).max / 2, INF
    found = kernel("sin", dtype)(x)
    assert abs(found).max() <= 1
    assert (abs(found[2:] - np.sin(x[2:])) <= 2 * np.spacing(abs(x[2:]))).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_remainders_and_rounding_are_exact(dtype):
    def function(x, y):
        return np.fmod(x, y), x % y, np.rint(x), np.round(y / 2)

    rng, form = np.random.default_rng(2), FLOATS[8 * np.dtype(dtype).itemsize].form
    y = signed(rng, form, -40, 15)
    near_multiples = np.rint(signed(rng, form, -1, 20)) / 2 * y
    x = np.where(
        rng.random(COUNT) < 0.3, near_multiples, y * signed(rng, form, -9, 2 * form.fraction + 4)
    )
    x[:5], y[:5] = (1, -1, 0, 6, 2.5), (INF, INF, 3, -3, 5)
    x, y = x.astype(dtype), y.astype(dtype)
    np.testing.assert_equal(on_the_pes(function, dtype, dtype, results=4)(x, y), function(x, y))
    x, y = (signed(rng, form, -9, 9).astype(dtype) for _ in range(2))
    np.testing.assert_equal(on_the_pes(np.floor_divide, dtype, dtype)(x, y), x // y)


def test_the_quick_division_of_a_lenient_testcase_is_within_two_units():
    x, y = arguments("divide", "f4", np.random.default_rng(5))
    testcase = kernel("divide", "f4").testcase(*[np.ones_like(y)] * 2, rtol=1e-3)
    quick = vsm.compile(np.divide, like=testcase, effort=0)
    exact = x.astype("f8") / y
    usable = (abs(y) < 2.0**125) & (abs(exact) > 1e-37) & (abs(exact) < 1e38)
    errors = abs(quick(x, y)[usable] - exact[usable]) / np.spacing(abs(exact[usable]).astype("f4"))
    assert 0.6 < errors.max() <= 2


if __name__ == "__main__":
    for each in sys.argv[2:] or CASES:
        cells = []
        for dtype, bound in zip(("f4", "f8"), CASES[each].bounds, strict=True):
            rngs = map(np.random.default_rng, range(int(sys.argv[1])))
            cells.append(f"{bound}; {max(worst_error(each, dtype, rng) for rng in rngs):.2f}")
        print(f"| `{each}` | {' | '.join(cells)} | {kernel(each, 'f4').score} |", flush=True)

"""Division, square root, exp, log and tanh of singles and doubles.

They start from the ALU's five bits of `rsqrt`, or reduce the argument by its exponent field and sum
a series. The chip has no NaN: zero times infinity is zero, and infinity minus infinity is plus
infinity. The sequences rely on both to come out right at the ends of the range without a branch.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from numpy.polynomial.chebyshev import cheb2poly

from vsm.compiler.lanes.code import Arithmetic, LaneOperand, LaneValue


class Approximation(NamedTuple):
    reciprocal: tuple[int, ...]  # by how much each step multiplies the number of good bits
    root: int  # steps that double them
    exp: int  # the terms of each polynomial
    log: int
    ln2: tuple[float, float]  # the first part is short, so that its multiples are exact


_RECIPES = {
    32: Approximation((3, 2), 3, 5, 3, (0.693145751953125, 1.4286068203094173e-06)),
    64: Approximation((3, 3, 2), 4, 11, 7, (0.6931471803691238, 1.9082149292705877e-10)),
}


def _economised(series: list[Fraction], radius: float, terms: int, step: int = 1) -> list[float]:
    """Fewer terms with about the least error up to `radius`: each last term gives way to the lower
    ones of its Chebyshev polynomial. With a step of 2 the series is in the square."""
    while len(series) > terms:
        degree = step * (len(series) - 1)
        chebyshev = cheb2poly([0] * degree + [1])[::step]
        scaled = [int(c) / Fraction(radius) ** (step * k) for k, c in enumerate(chebyshev)]
        series = [a - series[-1] * b / scaled[-1] for a, b in zip(series, scaled, strict=True)][:-1]
    return list(map(float, series))


@cache
def _exp_terms(count: int) -> list[float]:
    """Of (exp(r) - 1 - r) / r**2."""
    return _economised([Fraction(1, math.factorial(k + 2)) for k in range(16)], 0.35, count)


@cache
def _log_terms(count: int) -> list[float]:
    """Of (2 atanh(s) - 2 s) / s**3, in powers of s**2."""
    return _economised([Fraction(2, 2 * k + 3) for k in range(14)], 0.172, count, 2)


def _polynomial(a: Arithmetic, x: LaneValue, terms: Sequence[float]) -> LaneValue:
    total = a.value(terms[-1])
    for term in reversed(terms[:-1]):
        total = a.fma(total, x, term)
    return total


def shifter(a: Arithmetic) -> float:
    """A sum with this is rounded to an integer, which then stands in the low bits."""
    return float(3 << a.dtype.form.fraction - 1)


def _refined(a: Arithmetic, x: LaneOperand, guess: LaneValue) -> LaneValue:
    for order in _RECIPES[a.width].reciprocal:
        error = a.fma(a.negative(x), guess, 1)
        guess = a.fma(guess, a.fma(error, error, error) if order == 3 else error, guess)
    return guess


def _positive_reciprocal(a: Arithmetic, x: LaneValue) -> LaneValue:
    root = a.alu("rsqrt", x)
    return _refined(a, x, a.multiply(root, root))


def _positive_quotient(a: Arithmetic, x: LaneValue, y: LaneValue) -> LaneValue:
    reciprocal = _positive_reciprocal(a, y)
    quotient = a.multiply(x, reciprocal)
    return a.fma(a.fma(a.negative(y), quotient, x), reciprocal, quotient)


def _scale(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """A power of two that takes x halfway to 1, where its reciprocal is far from underflow."""
    return a.signed.alu("and", a.alu("rsqrt", x), a.bits(math.inf))


def divide(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    if isinstance(y, float) and abs(math.frexp(y)[0]) == 0.5 and 2.0**-100 < abs(y) < 2.0**100:
        return a.multiply(x, 1 / y)
    scale = _scale(a, y)
    quotient = _positive_quotient(a, *(a.multiply(a.magnitude(each), scale) for each in (x, y)))
    return a.signed.alu("or", quotient, a.sign(a.signed.alu("xor", a.value(x), a.value(y))))


def divide_quickly(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    """Times the reciprocal, which is shared where y is broadcast."""
    root = a.alu("rsqrt", y)
    guess = a.multiply(root, a.signed.alu("or", root, a.sign(y)))
    return a.multiply(x, _refined(a, y, guess))


def sqrt(a: Arithmetic, x: LaneOperand) -> LaneValue:
    x = a.alu("max", x, 0)
    guess = a.alu("rsqrt", x)
    root, half = a.multiply(x, guess), a.multiply(guess, 0.5)  # half the root's reciprocal
    for _ in range(_RECIPES[a.width].root):
        error = a.fma(a.negative(root), half, 0.5)
        root, half = a.fma(root, error, root), a.fma(half, error, half)
    return a.fma(a.fma(a.negative(root), root, x), half, root)


def _reduced(a: Arithmetic, x: LaneValue) -> tuple[LaneValue, LaneValue, LaneValue]:
    """For x = n ln 2 + r: n in the place of an exponent, r, and (exp(r) - 1 - r) / r**2."""
    recipe = _RECIPES[a.width]
    shifted = a.fma(x, 1 / math.log(2), shifter(a))
    minus_n = a.subtract(shifter(a), shifted)
    for part in recipe.ln2:
        x = a.fma(minus_n, part, x)
    exponent = a.signed.alu("lsl", shifted, a.dtype.form.fraction)
    return exponent, x, _polynomial(a, x, _exp_terms(recipe.exp))


def exp(a: Arithmetic, x: LaneOperand) -> LaneValue:
    # At these limits the exponent field just reaches that of zero and that of infinity.
    bias = a.dtype.form.bias
    low, high = (round(power * math.log(2), 2) for power in (0.75 - bias, bias + 1.25))
    exponent, r, tail = _reduced(a, a.alu("min", a.alu("max", x, low), high))
    return a.normalised(a.signed.add(a.fma(a.fma(tail, r, 1), r, 1), exponent))


def tanh(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """t / (t + 2) for t = exp(2 |x|) - 1, which is formed without cancellation."""
    size = a.alu("min", a.magnitude(x), 20)  # where even a double has reached 1
    exponent, r, tail = _reduced(a, a.add(size, size))
    power = a.signed.add(exponent, a.value(1))
    t = a.fma(power, a.fma(a.multiply(r, r), tail, r), a.subtract(power, 1))
    return a.signed.alu("or", _positive_quotient(a, t, a.add(t, 2)), a.sign(x))


def log(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """For x = 2**n (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2 s is f - s f."""
    recipe, whole, fraction = _RECIPES[a.width], a.signed, a.dtype.form.fraction
    x = a.value(x)
    n = whole.alu("lsr", whole.subtract(x, a.bits(math.sqrt(0.5))), fraction)
    f = a.subtract(whole.subtract(x, whole.alu("lsl", n, fraction)), 1)
    s = a.multiply(f, _positive_reciprocal(a, a.add(f, 2)))
    square = a.multiply(s, s)
    rest = a.fma(square, _polynomial(a, square, _log_terms(recipe.log)), a.negative(f))
    total, count = a.fma(s, rest, f), a.subtract(whole.add(n, a.value(shifter(a))), shifter(a))
    for part in reversed(recipe.ln2):
        total = a.fma(count, part, total)
    total = a.select(a.flags("max", x, math.inf), math.inf, total)
    return a.select(a.flags("max", 0, x), -math.inf, total)

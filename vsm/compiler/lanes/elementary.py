"""Division, roots, exponentials and logarithms of singles and doubles.

They start from the ALU's five bits of `rsqrt`, or reduce the argument by its exponent field and sum
a series. The chip has no NaN: zero times infinity is zero, and infinity minus infinity is plus
infinity. The sequences rely on both to come out right at the ends of the range without a branch.
"""

import math
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from vsm.compiler.lanes.code import Arithmetic, LaneOperand, LaneValue
from vsm.compiler.lanes.polynomials import DIGITS, exact_bits, fitted, parts, series


class Approximation(NamedTuple):
    reciprocal: tuple[int, ...]  # by how much each step multiplies the number of good bits
    root: int  # steps that double them
    ln2: tuple[float, float]  # the first part is short, so that its multiples are exact


_RECIPES = {
    32: Approximation((3, 2), 3, (0.693145751953125, 1.4286068203094173e-06)),
    64: Approximation((3, 3, 2), 4, (0.6931471803691238, 1.9082149292705877e-10)),
}
# (exp(r) - 1 - r) / r**2, and (2 atanh(s) - 2 s) / s**3 as a function of s**2.
_EXP_TAIL = series(lambda k: 1 / Decimal(math.factorial(k + 2)))
_LOG_TAIL = series(lambda k: 2 / Decimal(2 * k + 3))
_FMOD_ROUNDS = 3  # each takes nearly `exact_bits` of the quotient


def shifter(a: Arithmetic) -> float:
    """A sum with this is rounded to an integer, which then stands in the low bits."""
    return float(3 << a.dtype.form.fraction - 1)


def _refined(a: Arithmetic, x: LaneOperand, guess: LaneValue) -> LaneValue:
    for order in _RECIPES[a.width].reciprocal:
        error = a.fma(a.negative(x), guess, 1)
        guess = a.fma(guess, a.fma(error, error, error) if order == 3 else error, guess)
    return guess


def positive_reciprocal(a: Arithmetic, x: LaneValue) -> LaneValue:
    root = a.alu("rsqrt", x)
    return _refined(a, x, a.multiply(root, root))


def _positive_quotient(a: Arithmetic, x: LaneValue, y: LaneValue) -> LaneValue:
    reciprocal = positive_reciprocal(a, y)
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


def rsqrt(a: Arithmetic, x: LaneOperand) -> LaneValue:
    guess = a.alu("rsqrt", x)
    for order in _RECIPES[a.width].reciprocal:
        error = a.fma(a.negative(a.multiply(x, guess)), guess, 1)
        factor = a.fma(error, 0.375, 0.5) if order == 3 else 0.5
        guess = a.fma(a.multiply(guess, factor), error, guess)
    guess = a.select(~a.signed.flags("max", a.bits(math.inf) - 1, a.value(x)), 0, guess)
    return a.select(a.flags("max", 0, x), math.inf, guess)


def with_sign(a: Arithmetic, size: LaneValue, x: LaneOperand) -> LaneValue:
    return a.signed.alu("or", size, a.sign(x))


def rint(a: Arithmetic, x: LaneOperand) -> LaneValue:
    size, whole = a.magnitude(x), 2.0**a.dtype.form.fraction  # from here on, all floats are whole
    rounded = a.subtract(a.add(size, whole), whole)
    return with_sign(a, a.select(a.flags("max", size, whole), size, rounded), x)


def fmod(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    """Long division. A digit is short and rounded to nearest, so that its remainder is exact."""
    rest, y = a.magnitude(x), a.magnitude(y)
    scale, dropped = _scale(a, y), a.dtype.form.fraction + 1 - exact_bits(a)
    reciprocal = positive_reciprocal(a, a.multiply(y, scale))
    for _ in range(_FMOD_ROUNDS):
        quotient = a.multiply(a.multiply(rest, scale), reciprocal)
        short = a.signed.alu("and", a.signed.add(quotient, 1 << dropped - 1), -1 << dropped)
        rest = a.fma(a.negative(a.alu("floor", a.add(short, 0.5))), y, rest)
    rest = a.alu("max", a.select(a.flags("max", rest, 0), rest, a.add(rest, y)), 0)
    rest = a.select(a.flags("max", rest, y), 0, rest)
    return with_sign(a, a.select(a.flags("max", a.magnitude(x), y), rest, a.magnitude(x)), x)


def _clipped(a: Arithmetic, x: LaneOperand, unit: float) -> LaneValue:
    """To where the exponent field of 2**(x / unit) just reaches that of zero or of infinity."""
    bias = a.dtype.form.bias
    low, high = (round(power * unit, 2) for power in (0.75 - bias, bias + 1.25))
    return a.alu("min", a.alu("max", x, low), high)


def _reduced(a: Arithmetic, x: LaneValue) -> tuple[LaneValue, LaneValue]:
    """For x = n ln 2 + r: n in the place of an exponent, and r."""
    shifted = a.fma(x, 1 / math.log(2), shifter(a))
    minus_n = a.subtract(shifter(a), shifted)
    for part in _RECIPES[a.width].ln2:
        x = a.fma(minus_n, part, x)
    return a.signed.alu("lsl", shifted, a.dtype.form.fraction), x


def _exp_tail(a: Arithmetic, r: LaneValue) -> LaneValue:
    return fitted(a, _EXP_TAIL, r, (-0.35, 0.35), (5, 11))


def _scaled_exp(a: Arithmetic, exponent: LaneValue, r: LaneValue) -> LaneValue:
    return a.normalised(a.signed.add(a.fma(a.fma(_exp_tail(a, r), r, 1), r, 1), exponent))


def _scaled_expm1(a: Arithmetic, exponent: LaneValue, r: LaneValue) -> LaneValue:
    power = a.signed.add(exponent, a.value(1))
    return a.fma(power, a.fma(a.multiply(r, r), _exp_tail(a, r), r), a.subtract(power, 1))


def exp(a: Arithmetic, x: LaneOperand) -> LaneValue:
    return _scaled_exp(a, *_reduced(a, _clipped(a, x, math.log(2))))


def exp2(a: Arithmetic, x: LaneOperand) -> LaneValue:
    x = _clipped(a, x, 1)
    shifted = a.add(x, shifter(a))
    r = a.multiply(a.subtract(x, a.subtract(shifted, shifter(a))), math.log(2))
    return _scaled_exp(a, a.signed.alu("lsl", shifted, a.dtype.form.fraction), r)


def expm1(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """From 40 on the 1 is lost, and further up the power of two would overflow before exp does."""
    reduced = _reduced(a, _clipped(a, x, math.log(2)))
    return a.select(a.flags("max", x, 40), _scaled_exp(a, *reduced), _scaled_expm1(a, *reduced))


def tanh(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """t / (t + 2) for t = exp(2 |x|) - 1, which is formed without cancellation."""
    size = a.alu("min", a.magnitude(x), 20)  # where even a double has reached 1
    t = _scaled_expm1(a, *_reduced(a, a.add(size, size)))
    return with_sign(a, _positive_quotient(a, t, a.add(t, 2)), x)


def _decomposed(a: Arithmetic, x: LaneValue) -> tuple[LaneValue, LaneValue, LaneValue]:
    """For x = 2**n (1 + f): n in the place of an exponent, n as a float, and f."""
    whole, fraction = a.signed, a.dtype.form.fraction
    n = whole.alu("lsr", whole.subtract(x, a.bits(math.sqrt(0.5))), fraction)
    exponent = whole.alu("lsl", n, fraction)
    count = a.subtract(whole.add(n, a.value(shifter(a))), shifter(a))
    return exponent, count, a.subtract(whole.subtract(x, exponent), 1)


def _log_ends(a: Arithmetic, x: LaneValue, total: LaneValue) -> LaneValue:
    total = a.select(a.flags("max", x, math.inf), math.inf, total)
    return a.select(a.flags("max", 0, x), -math.inf, total)


def _log(a: Arithmetic, n: LaneValue, f: LaneValue) -> LaneValue:
    """For s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2 s is f - s f."""
    s = a.multiply(f, positive_reciprocal(a, a.add(f, 2)))
    square = a.multiply(s, s)
    rest = a.fma(square, fitted(a, _LOG_TAIL, square, (0, 0.0296), (3, 7)), a.negative(f))
    total = a.fma(s, rest, f)
    for part in reversed(_RECIPES[a.width].ln2):
        total = a.fma(n, part, total)
    return total


def log(a: Arithmetic, x: LaneOperand) -> LaneValue:
    return _log_ends(a, a.value(x), _log(a, *_decomposed(a, a.value(x))[1:]))


def log1p(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """What 1 + x loses in rounding is given back to f."""
    total = a.add(x, 1)
    exponent, n, f = _decomposed(a, total)
    scale = a.signed.alu("max", a.signed.subtract(a.value(1), exponent), 0)
    return _log_ends(a, total, _log(a, n, a.fma(a.subtract(x, a.subtract(total, 1)), scale, f)))


def _long_log(a: Arithmetic, x: LaneValue) -> tuple[LaneValue, LaneValue]:
    """The logarithm, and what it lacks: some six more bits."""
    _, n, f = _decomposed(a, x)
    reciprocal = positive_reciprocal(a, a.add(f, 2))
    s = a.multiply(f, reciprocal)
    lost = a.multiply(a.fma(a.negative(s), f, a.fma(s, -2, f)), reciprocal)  # by s
    square, (first, second) = a.multiply(s, s), _RECIPES[a.width].ln2
    tail = fitted(a, _LOG_TAIL, square, (0, 0.0296), (4, 8))
    low = a.fma(
        a.multiply(s, square), tail, a.fma(lost, a.fma(square, 2, 2), a.multiply(n, second))
    )
    high = a.fma(n, first, a.add(s, s))
    low = a.add(low, a.fma(s, 2, a.fma(n, first, a.negative(high))))
    total = a.add(high, low)
    return total, a.add(a.subtract(high, total), low)


def _logarithm(base: int, a: Arithmetic, x: LaneOperand) -> LaneValue:
    """It is exact for the powers of the base."""
    high, low = _long_log(a, a.value(x))
    first, second = parts(a, DIGITS.divide(1, DIGITS.ln(base)), 2)
    total = a.fma(high, first, a.fma(low, first, a.multiply(high, second)))
    return _log_ends(a, a.value(x), total)


log2, log10 = partial(_logarithm, 2), partial(_logarithm, 10)


def power(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    """Of the size of x."""
    x = a.magnitude(x)
    high, low = _long_log(a, x)
    high = _log_ends(a, x, high)
    product = a.multiply(y, high)
    lost = a.fma(y, low, a.fma(y, high, a.negative(product)))
    lost = a.alu("min", a.alu("max", lost, -(2.0**-10)), 2.0**-10)  # more only beyond the range
    exponent, r = _reduced(a, _clipped(a, product, math.log(2)))
    return _scaled_exp(a, exponent, a.add(r, lost))

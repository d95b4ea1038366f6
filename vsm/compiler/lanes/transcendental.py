"""Sine, cosine, arc tangent and the error function, of singles and doubles."""

import math
from decimal import Decimal
from functools import partial

from vsm.compiler.lanes.code import Arithmetic, LaneOperand, LaneValue
from vsm.compiler.lanes.elementary import divide, exp, positive_reciprocal, shifter, with_sign
from vsm.compiler.lanes.polynomials import DIGITS, PI, fitted, parts, series

_REACH = 0.83  # pi / 4, and what the rounding of 2 / pi adds for large arguments
# As functions of x**2: (sin(x) - x) / x**3, (cos(x) - 1) / x**2, and erf(x) / x - 1.
_SIN_TAIL = series(lambda k: Decimal(-1) ** (k + 1) / math.factorial(2 * k + 3))
_COS_TAIL = series(lambda k: Decimal(-1) ** (k + 1) / math.factorial(2 * k + 2))
_ERF_TAIL = series(lambda k: 2 / PI.sqrt() * (-1) ** k / math.factorial(k) / (2 * k + 1) - (not k))


def _sine(quarters: int, a: Arithmetic, x: LaneOperand) -> LaneValue:
    """So many quarters of a turn further on. The sine and the cosine of one x share most steps."""
    shifted = a.fma(x, 2 / math.pi, shifter(a))
    minus_n = a.subtract(shifter(a), shifted)
    for part in parts(a, DIGITS.divide(PI, 2), 4):
        x = a.fma(minus_n, part, x)
    r = a.alu("min", a.alu("max", x, -_REACH), _REACH)
    square, span = a.multiply(r, r), (0, _REACH**2)
    sine = a.fma(a.multiply(r, square), fitted(a, _SIN_TAIL, square, span, (4, 7)), r)
    cosine = a.fma(square, fitted(a, _COS_TAIL, square, span, (4, 7)), 1)
    n = a.signed.add(shifted, quarters) if quarters else shifted
    chosen = a.select(a.signed.flags("and", n, 1), sine, cosine)
    return a.signed.alu("xor", chosen, a.sign(a.signed.alu("lsl", n, a.width - 2)))


sin, cos = partial(_sine, 0), partial(_sine, 1)


def _arctan_tail(square: Decimal) -> Decimal:
    """(atan(x) - x) / x**3, by Euler's series."""
    term, total = 1 / (1 + square), Decimal(0)
    for k in range(1, 150):
        total, term = total + term, term * 2 * k / (2 * k + 1) * square / (1 + square)
    return (total - 1) / square


def arctan2(a: Arithmetic, y: LaneOperand, x: LaneOperand) -> LaneValue:
    """The angle in the first octant, mirrored. A zero counts as positive."""
    up, across = a.magnitude(y), a.magnitude(x)
    small, large = a.alu("min", up, across), a.alu("max", up, across)
    t = a.select(a.flags("max", small, math.inf), 1, divide(a, small, large))
    square = a.multiply(t, t)
    angle = a.fma(a.multiply(t, square), fitted(a, _arctan_tail, square, (0, 1), (9, 21)), t)
    angle = a.select(a.flags("max", across, up), angle, a.subtract(math.pi / 2, angle))
    angle = a.select(a.flags("max", x, 0), angle, a.subtract(math.pi, angle))
    return a.select(a.flags("max", y, 0), angle, a.negative(angle))


def _erfc_factor(u: Decimal) -> Decimal:
    """(x + 2) exp(x**2) erfc(x) for u = (x - 2) / (x + 2), by Laplace's continued fraction."""
    total = x = 4 / (1 - u) - 2
    for k in range(2000, 0, -1):
        total = x + k / (2 * total)
    return (x + 2) / total / PI.sqrt()


def _far_erfc(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """For a size of x from 0.5 on."""
    most = math.sqrt(a.dtype.form.bias * math.log(2)) + 0.1  # where it has underflowed
    x = a.alu("min", a.magnitude(x), most)
    t, square = positive_reciprocal(a, a.add(x, 2)), a.multiply(x, x)
    span = (-0.6, (most - 2) / (most + 2))
    factor = a.multiply(t, fitted(a, _erfc_factor, a.fma(t, -4, 1), span, (9, 22)))
    factor = a.fma(factor, a.fma(a.negative(x), x, square), factor)  # for what the square lost
    return a.multiply(factor, exp(a, a.negative(square)))


def _near_erf(a: Arithmetic, x: LaneOperand) -> LaneValue:
    """For a size of x up to 1."""
    return a.fma(x, fitted(a, _ERF_TAIL, a.multiply(x, x), (0, 1), (7, 13)), x)


def erf(a: Arithmetic, x: LaneOperand) -> LaneValue:
    far = with_sign(a, a.subtract(1, _far_erfc(a, x)), x)
    return a.select(a.flags("max", a.magnitude(x), 1), far, _near_erf(a, x))


def erfc(a: Arithmetic, x: LaneOperand) -> LaneValue:
    far = _far_erfc(a, x)
    far = a.select(a.flags("max", x, 0), far, a.subtract(2, far))
    return a.select(a.flags("max", a.magnitude(x), 0.5), far, a.subtract(1, _near_erf(a, x)))

"""Polynomials that stand for smooth functions on an interval."""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from functools import cache

from vsm.compiler.lanes.code import Arithmetic, LaneValue

Smooth = Callable[[Decimal], Decimal]
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
DIGITS = Context(prec=60)


def series(term: Callable[[int], Decimal]) -> Smooth:
    """With these coefficients, which fall quickly."""
    return lambda x: term(0) + sum(term(k) * x**k for k in range(1, 40))


@cache
def _coefficients(function: Smooth, low: float, high: float, count: int) -> list[float]:
    """Interpolation at Chebyshev's nodes, whose greatest error is close to the least possible."""
    angles = (math.pi * (k + 0.5) / count for k in range(count))
    nodes = [Decimal((low + high + (high - low) * math.cos(each)) / 2) for each in angles]
    with localcontext(DIGITS):
        newton = list(map(function, nodes))
        for order in range(1, count):
            for k in reversed(range(order, count)):
                newton[k] = (newton[k] - newton[k - 1]) / (nodes[k] - nodes[k - order])
        found: list[Decimal] = []
        for node, term in zip(reversed(nodes), reversed(newton), strict=True):
            found = [
                x - node * y for x, y in zip([term, *found], [*found, Decimal(0)], strict=True)
            ]
    return list(map(float, found))


def fitted(
    a: Arithmetic, function: Smooth, x: LaneValue, span: tuple[float, float], terms: tuple[int, int]
) -> LaneValue:
    """The function at x. `terms` has the length of the polynomial for singles and for doubles."""
    *others, last = _coefficients(function, *span, terms[a.width == 64])
    total = a.value(last)
    for term in reversed(others):
        total = a.fma(total, x, term)
    return total


def parts(a: Arithmetic, number: Decimal, count: int) -> list[float]:
    """Floats that sum to it. All but the last are short enough to be exact as factors."""
    found: list[float] = []
    with localcontext(DIGITS):
        for bits in [*[exact_bits(a)] * (count - 1), a.dtype.form.fraction + 1]:
            fraction, exponent = math.frexp(number)
            found.append(math.ldexp(round(fraction * 2**bits), exponent - bits))
            number -= Decimal(found[-1])
    return found


def exact_bits(a: Arithmetic) -> int:
    """The MAU leaves out the products of the low bits of both factors. These are not low."""
    return 19 if a.width == 32 else 37

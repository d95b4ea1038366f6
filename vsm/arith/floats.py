"""Rounding, conversion and the finite adder of the MAU (SDM 4.1, 4.3).

Host doubles serve as exact containers only: every value is scaled to lie near 1, sums are split
into their rounded part and their error, and the last rounding is done on the bits.
"""

from typing import NamedTuple

import numpy as np

from vsm.arch.formats import DOUBLE, HALF, LOWER, SINGLE, Format, narrow, round_shift
from vsm.arith import lanes
from vsm.arith.lanes import Array
from vsm.arith.rounding import to_nearest

_MAGNITUDE = (1 << 63) - 1


class Window(NamedTuple):
    """The reach of the adder, counted from the sum of the factors' exponents."""

    below: int  # K: the addend is cut off this many bits down, with a sticky bit
    above: int  # T: an addend this many bits up, or more, hides the product


def widen(bits: Array, source: Format, target: Format, keep: bool = False) -> Array:
    """The `e` suffix. Zeros and infinities lose their fraction unless `keep` is set."""
    sign, exponent, fraction = source.split(lanes.integers(bits))
    ordinary = (exponent != 0) & (exponent != source.top)
    exponent = np.where(
        ordinary, exponent + (target.bias - source.bias), (exponent != 0) * target.top
    )
    fraction = fraction if keep else fraction * ordinary
    return np.asarray(target.join(sign, exponent, fraction << (target.fraction - source.fraction)))


def widen_bus(bus: Array, target: Format, count: int, keep: bool = False) -> Array:
    source = LOWER[target]
    return lanes.join(
        widen(lanes.split(bus, source.width, count), source, target, keep), target.width
    )


def narrow_bus(bus: Array) -> Array:
    """The `r` suffix of an input: four singles become four halves."""
    return lanes.join(narrow(lanes.integers(lanes.split(bus, SINGLE.width, 4))), HALF.width)


@to_nearest
def to_host(bits: Array, form: Format, block: bool = False) -> Array:
    """The values as doubles. A block float has no hidden bit."""
    sign, exponent, fraction = form.split(lanes.integers(bits))
    significand = 2 * fraction if block else (fraction | 1 << form.fraction) * (exponent != 0)
    scale = np.minimum(exponent, form.top - 1) - form.bias - form.fraction
    value = np.where(exponent == form.top, np.inf, np.ldexp(significand.astype(np.float64), scale))
    return np.asarray(np.where(sign, -value, value))


def from_host(values: Array, form: Format) -> Array:
    """Doubles rounded to nearest even, with underflow to a signed zero."""
    values = np.asarray(values, np.float64)
    sign = np.signbit(values).astype(np.int64) << (form.width - 1)
    bits = np.where(np.isinf(values), form.top << form.fraction, pack(form, np.abs(values), 0))
    return np.asarray((bits | sign).astype(lanes.UNSIGNED[form.width]))


def pack(form: Format, value: Array, scale: Array | int) -> Array:
    """value * 2**scale, rounded and normalised. `value` is exact or rounded to odd."""
    bits = value.view(np.int64)
    body = bits & _MAGNITUDE
    if form != DOUBLE:
        body = round_shift(body, DOUBLE.fraction - form.fraction)
    exponent = (body >> form.fraction) + (scale + (form.bias - DOUBLE.bias))
    fraction = body & ((1 << form.fraction) - 1)
    fraction *= exponent < form.top
    result: Array = form.join((bits >> 63) & 1, np.minimum(exponent, form.top), fraction)
    result *= (exponent > 0) & (value != 0)
    return result


def infinity(form: Format, sign: Array | int) -> Array:
    return np.asarray(form.join(np.asarray(sign, np.int64), form.top, 0))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error."""
    total = a + b
    virtual = total - a
    return total, (a - (total - virtual)) + (b - virtual)


def _odd_sum(a: Array, b: Array) -> Array:
    """a + b rounded to odd, which a second, shorter rounding cannot tell from the exact sum."""
    total, error = _two_sum(a, b)
    bits, inexact = total.view(np.int64), error != 0
    bits -= inexact & ((bits ^ error.view(np.int64)) < 0)
    bits |= inexact
    return total


def accumulate(
    product: list[Array],
    scale: Array,
    live: Array,
    addend: Array,
    forms: tuple[Format, Format],
    window: Window,
) -> Array:
    """sum(product) * 2**scale + addend, through the finite adder.

    `product` is one or two exact doubles; where `live` is false it counts as absent. `forms` are
    those of the addend and of the result. The host must round to nearest.
    """
    form, out = forms
    sign, exponent, fraction = form.split(addend)
    unbiased = exponent - form.bias
    present = exponent != 0
    live = live & ~(present & (unbiased - scale >= window.above))
    scale = np.where(live, scale, unbiased)
    gap = np.clip(unbiased - scale, -window.below - 2, window.above)
    present &= gap > -window.below - 2
    gap = np.maximum(gap, -window.below)
    unit = 1 << np.maximum(form.fraction - window.below - gap, 0)
    cut = fraction & (unit - 1)
    fraction = (fraction - cut | (cut != 0) * unit) & ((1 << form.fraction) - 1)
    bits = DOUBLE.join(sign, gap + DOUBLE.bias, fraction << (DOUBLE.fraction - form.fraction))
    value = (bits * present).view(np.float64)
    if len(product) == 1:
        total = _odd_sum(product[0] * live, value)
    else:  # Boldo and Melquiond's correctly rounded sum of three
        upper, lower = _two_sum(product[1] * live, value)
        upper, error = _two_sum(product[0] * live, upper)
        rest = _odd_sum(error, lower)
        total = upper + rest if out == DOUBLE else _odd_sum(upper, rest)
    result = pack(out, total, scale)
    infinite = exponent == form.top
    return np.where(infinite, infinity(out, sign), result) if infinite.any() else result

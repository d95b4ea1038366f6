"""Vector and matrix multiply-add (SDM 4.3, 4.5), in numpy. c/mau.h mirrors this file."""

from functools import cache
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import PES
from vsm.arch.formats import (
    BLOCK_BITS,
    EXTENDED_SHIFT,
    FLOATS,
    LOWER,
    Format,
    lane_count,
    result_format,
)
from vsm.arith import lanes
from vsm.arith.floats import Window, accumulate, infinity
from vsm.arith.lanes import Array
from vsm.arith.rounding import to_nearest

# The multiplier leaves out the product of this many low bits of its two factors.
TRUNCATED = {"d": 16, "f": 5, "g": 0, "h": 0}
VECTOR_WINDOWS = {"d": Window(88, 55), "f": Window(41, 26), "h": Window(28, 26)}
MATRIX_WINDOWS = {
    "d": Window(86, 57),
    "f": Window(39, 28),
    "g": Window(34, 29),
    "h": Window(26, 30),
}
_LIMB = 26  # a double's significand is multiplied in two parts


class Operation(NamedTuple):
    """What a kernel needs to know of an MAU expression. c/formats.h declares its twin."""

    precision: str
    rounds: bool
    negate_product: bool
    negate_addend: bool
    first: int  # the PEs from `first` up to `last` multiply; the others pass their addend
    last: int
    below: int
    above: int

    @property
    def forms(self) -> tuple[Format, Format]:
        addend = result_format(self.precision)
        return addend, LOWER[addend] if self.rounds else addend


def _product(precision: str, x: Array, y: Array) -> list[Array]:
    """The truncated product of significands; for doubles as hi * 2**52 + lo."""
    low_bits = TRUNCATED[precision]
    missing: Array | int = 0
    if low_bits:
        low = (x & ((1 << low_bits) - 1)) * (y & ((1 << low_bits) - 1))
        missing = low - (low != 0) * (1 << (2 * low_bits - 2))
    if precision != "d":
        return [x * y - missing]
    mask = (1 << _LIMB) - 1
    x_hi, x_lo, y_hi, y_lo = x >> _LIMB, x & mask, y >> _LIMB, y & mask
    middle = x_hi * y_lo + x_lo * y_hi
    return [x_hi * y_hi + (middle >> _LIMB), ((middle & mask) << _LIMB) + x_lo * y_lo - missing]


def _exact(parts: list[Array], point: int) -> list[Array]:
    """A signed product or sum of products, over 2**point, as exact doubles."""
    if len(parts) == 1:
        return [parts[0] * 2.0**-point]
    hi, lo = parts  # lo has 16 zero bits at its end, so it has room for 8 bits of hi
    return [(hi >> 8) * 2.0 ** (60 - point), (((hi & 255) << 52) + lo) * 2.0**-point]


def _active(operation: Operation, pes: int) -> Array:
    position = np.arange(pes) * PES // pes
    return np.asarray((position >= operation.first) & (position < operation.last))


def _addend(operation: Operation, c: Array) -> Array:
    width = operation.forms[0].width
    addend = lanes.integers(lanes.split(c, width, lane_count(operation.precision)))
    return addend ^ (np.int64(1) << (width - 1)) if operation.negate_addend else addend


@to_nearest
def vector_fma(operation: Operation, a: Array, b: Array, c: Array, out: Array) -> None:
    """out = a * b + c in each lane."""
    precision, forms = operation.precision, operation.forms
    form, count = FLOATS[precision], lane_count(precision)
    sign_a, exponent_a, x = form.split(lanes.integers(lanes.split(a, form.width, count)))
    sign_b, exponent_b, y = form.split(lanes.integers(lanes.split(b, form.width, count)))
    addend = _addend(operation, c)
    sign = sign_a ^ sign_b ^ operation.negate_product
    live = (exponent_a != 0) & (exponent_b != 0) & _active(operation, out.shape[-1])
    parts = _product(precision, x | 1 << form.fraction, y | 1 << form.fraction)
    product = _exact([part * (1 - 2 * sign) for part in parts], 2 * form.fraction)
    scale = exponent_a + exponent_b - 2 * form.bias
    result = accumulate(product, scale, live, addend, forms, Window(*operation[-2:]))
    infinite = live & (np.maximum(exponent_a, exponent_b) == form.top)
    if infinite.any():  # +inf wins over -inf
        plus_infinity = addend >> forms[0].fraction == forms[0].top
        result = np.where(infinite, infinity(forms[1], sign & ~plus_infinity), result)
    lanes.put(out, lanes.join(result, forms[1].width))


def _extended_product(a: Array, b: Array, shift: int) -> Array:
    """a * b / 2**shift for 9-bit mantissas, with the multiplier's own faulty rounding.

    Fitted to the vendor's outputs: it rounds to nearest even, but the half bit misses some low
    carries and the sticky bit some positions.
    """
    product, split = a * b, shift // 2
    floor, half = product >> shift, 1 << (shift - 1)

    def corner(bits: int) -> Array:
        return np.asarray((a % (1 << bits)) * (b % (1 << bits)))

    inner, rim = corner(split - 1), corner(split) - corner(split - 1)
    if shift == EXTENDED_SHIFT:
        lost = inner % 16 + rim % 16
    else:
        lost = corner(4) + (inner - corner(4)) % 512 + rim % 256
    unit = 1 << (split // 3)
    unseen = ((a & -a) == unit) & ((b & -b) == unit)
    sticky = product % (2 << split) != unseen * unit * unit
    if shift != EXTENDED_SHIFT:
        sticky |= ((product - lost) & 1024 | inner & 256) != 0
    rounds = (product & half != 0) & (lost <= product % half)
    return np.asarray(floor + (rounds & (sticky | (floor & 1 == 1))))


@cache
def extended_round_up() -> Array:
    """[extended factors, a, b]: 1 where the shifted product of two mantissas rounds up."""
    mantissas = np.arange(1 << BLOCK_BITS["h"], dtype=np.int32)
    a, b = mantissas[:, None], mantissas[None, :]
    table = np.zeros((3, a.size, b.size), np.uint8)
    for count in 1, 2:
        shift = EXTENDED_SHIFT * count
        table[count] = _extended_product(a, b, shift) - (a * b >> shift)
    return table


class _Blocks(NamedTuple):
    """Block floats as [block, element, MAB]."""

    sign: Array  # 1 or -1
    mantissa: Array
    extended: Array
    exponent: Array  # [block, MAB]
    malformed: Array  # [block, MAB]


def _blocks(precision: str, bus: Array) -> _Blocks:
    form, count = FLOATS[precision], 1 if precision == "f" else lane_count(precision)
    elements = lanes.integers(lanes.split(bus, form.width, count))
    elements = elements.reshape(len(bus), count * PES, -1)  # their order is of no account
    sign, exponent, fraction = form.split(elements)
    common = exponent.max(axis=1)
    extended = (exponent == 0) & (precision == "h")
    malformed = ((exponent != common[:, None]) & ~extended).any(axis=1)
    mantissa = fraction >> (form.fraction - BLOCK_BITS[precision])
    return _Blocks(1 - 2 * sign, mantissa, extended & (mantissa != 0), common, malformed)


def _dot(precision: str, rows: _Blocks, x: _Blocks) -> list[Array]:
    """The exact sums of the products, as [cycle, row, MAB]."""
    if not (TRUNCATED[precision] or rows.extended.any() or x.extended.any()):
        left, right = ((each.sign * each.mantissa).astype(np.float64) for each in (rows, x))
        return [np.einsum("rem,cem->crm", left, right)]
    totals = [np.zeros((), np.int64)] * 2
    for element in range(rows.sign.shape[1]):
        a, b = rows.mantissa[None, :, element], x.mantissa[:, None, element]
        parts = _product(precision, a, b)
        if precision == "h":
            count = 1 * rows.extended[None, :, element] + x.extended[:, None, element]
            parts = [(parts[0] >> EXTENDED_SHIFT * count) + extended_round_up()[count, a, b]]
        sign = rows.sign[None, :, element] * x.sign[:, None, element]
        totals = [total + sign * part for total, part in zip(totals, parts, strict=False)]
    return totals


@to_nearest
def matrix_fma(
    operation: Operation, matrix: Array, x: Array, c: Array, out: Array, malformed: Array
) -> bool:
    """out = matrix @ x + c in each MAB. `matrix` holds the logical rows as buses.

    Sets `malformed`, [cycle, 1, MAB], to 1 where x is no block float, plus 2 where a row in use
    is none. Returns whether it set any.
    """
    precision, forms = operation.precision, operation.forms
    form, count = FLOATS[precision], lane_count(precision)
    rows, vector = _blocks(precision, matrix), _blocks(precision, x)
    used = rows.malformed[operation.first * count : operation.last * count]
    malformed[:, 0] = vector.malformed + 2 * used.any(axis=0)

    def by_pe(array: Array) -> Array:
        """[cycle, row, MAB] as [cycle, lane, PE]."""
        grouped = array.reshape(len(array), PES, count, -1).swapaxes(1, 2)
        return grouped.reshape(len(array), count, -1)

    left, right = rows.exponent[None], vector.exponent[:, None]
    live = by_pe((left != 0) & (right != 0)) & _active(operation, out.shape[-1])
    parts = [
        by_pe(-part if operation.negate_product else part) for part in _dot(precision, rows, vector)
    ]
    product = _exact(parts, 2 * (BLOCK_BITS[precision] - 1))
    scale = by_pe(left + right - 2 * form.bias)
    result = accumulate(product, scale, live, _addend(operation, c), forms, Window(*operation[-2:]))
    infinite = live & by_pe(np.maximum(left, right) == form.top)
    lanes.put(out, lanes.join(np.where(infinite, infinity(forms[1], 0), result), forms[1].width))
    return bool(malformed.any())


def flags(operation: Operation, result: Array) -> Array:
    """1 for each result that is not negative (SDM 3.6.9.26)."""
    width, count = operation.forms[1].width, lane_count(operation.precision)
    positive = lanes.split(result, width, count) >> (width - 1) == 0
    return lanes.flag_bits(positive, 1 if operation.precision == "h" else width // 16)

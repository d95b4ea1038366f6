"""Seeded inputs that are rich in ties, cancellation, window edges, zeros and infinities."""

import os
import zlib

import numpy as np

from tests.model.numerics import MAT, VEC, D, F, H, bias, top, width

# VSM_EXAMPLES=600 repeats each seeded test ten times with other inputs.
ROUNDS = range(max(1, int(os.environ.get("VSM_EXAMPLES", "60")) // 60))
FORMATS = {64: D, 32: F, 16: H}


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def mix(rng, shape, *choices):
    """Each element from one of the choices."""
    return np.choose(rng.integers(0, len(choices), shape, np.uint8), choices)


def fractions(rng, bits, shape):
    """Random bits, short ones that make ties, and long runs that make carries."""
    full = (1 << bits) - 1
    noise = rng.integers(0, full + 1, shape)
    high, low = (1 << rng.integers(0, bits, shape, np.uint8).astype(np.int64) for _ in range(2))
    short, few = noise & -high, noise & 7 << (bits - 3)
    return mix(
        rng, shape, noise, noise, short, short | (low - 1), few, few | low, full, 0, full - low
    )


def exponents(rng, f, shape):
    near = bias(f) + rng.integers(-3, 4, shape)
    edge = rng.choice([0, 0, 1, 2, 3, 4, top(f) - 2, top(f) - 1, top(f)], shape)
    wide = bias(f) + rng.integers(-f[1] - 3, f[1] + 14, shape)
    return mix(rng, shape, near, near, near, wide, edge, rng.integers(0, top(f) + 1, shape))


def assembled(rng, f, exponent, fraction):
    sign = rng.integers(0, 2, np.shape(fraction))
    bits = sign << (width(f) - 1) | np.clip(exponent, 0, top(f)) << f[1] | fraction
    return bits.astype(f"u{width(f) // 8}")


def floats(rng, f, shape, exponent=None):
    exponent = exponents(rng, f, shape) if exponent is None else exponent
    return assembled(rng, f, exponent, fractions(rng, f[1], shape))


def lanes(rng, w, shape):
    """Hard floats mixed with the integers at which sums, shifts and comparisons turn."""
    msb = 1 << (w - 1)
    edges = np.array([0, 1, msb - 1, msb, msb + 1, 2 * msb - 1, w - 1, w, 2 * w], f"u{w // 8}")
    small = rng.integers(0, 2 * w + 2, shape).astype(edges.dtype)
    hard = floats(rng, FORMATS[w], shape)
    return mix(rng, shape, hard, hard, rng.choice(edges, shape), small)


def close_floats(rng, f, shape, axes, spread=0):
    """Floats whose exponents lie close together along `axes`."""
    shared = exponents(rng, f, [1 if k in axes else n for k, n in enumerate(shape)])
    drop = rng.integers(0, (spread or f[1] + 6) + 1, shape)
    return floats(rng, f, shape, mix(rng, shape, shared, shared, shared - 1, shared - drop, 0))


def blocks(rng, prec, shape, extended):
    """Valid block floats, [row, MAB, PE, lane], and their exponents."""
    f = MAT[prec][0]
    common = exponents(rng, f, (*shape[:2], 1, 1))
    exponent = mix(rng, shape, common, common, 0) if extended else common
    fraction = fractions(rng, f[1], shape)
    # In some blocks every product but one is zero, so that the sum can be a tie.
    sparse = rng.integers(0, 3, common.shape) == 0
    fraction[:, :, 1:] *= ~sparse
    return assembled(rng, f, exponent, fraction), common


def factors(rng, prec, shape, rounds):
    """a and b, often with a product at the edge of the result's range; and its exponent."""
    f, fc, small = VEC[prec][:3]
    edge = bias(small if rounds else fc)
    first = exponents(rng, f, shape)
    target = rng.choice([-edge - 1, -edge, 1 - edge, edge - 1, edge, 0, 0, 0], shape)
    second = mix(rng, shape, exponents(rng, f, shape), target + 2 * bias(f) - first, bias(f))
    second = np.clip(second, 0, top(f))
    return floats(rng, f, shape, first), floats(rng, f, shape, second), first + second - 2 * bias(f)


def addends(rng, f, scale, product, below, above):
    """c for products with the exponents `scale`, whose rounded values are `product`."""
    shape = product.shape
    edges = [-below - 2, -below - 1, -below, f[1] - below, above - 2, above - 1, above, -f[1] - 1]
    gap = mix(rng, shape, rng.choice(edges, shape), rng.integers(-below - 4, above + 3, shape))
    placed = floats(rng, f, shape, scale + gap + bias(f))
    opposite = product ^ product.dtype.type(1 << (width(f) - 1))
    nearly = opposite + rng.integers(-2, 3, shape).astype(product.dtype)
    return mix(rng, shape, placed, placed, placed, opposite, nearly, floats(rng, f, shape))

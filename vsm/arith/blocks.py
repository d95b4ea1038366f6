"""Conversion to block floats (SDM 4.4), in numpy. c/blocks.h mirrors this file."""

import numpy as np

from vsm.arch.chip import PES
from vsm.arch.formats import EXTENDED_SHIFT, FLOATS, round_shift
from vsm.arith import lanes
from vsm.arith.lanes import Array

# Blocks per cycle, and elements that each PE gives to one.
_SHAPES = {"d": (1, 1), "f": (2, 1), "g": (1, 2), "h": (2, 4)}


def to_blocks(precision: str, keep: int, extended: bool, x: Array, out: Array) -> None:
    """Gives the elements of each MAB a common exponent, keeping `keep` mantissa bits."""
    form, (blocks, share) = FLOATS[precision], _SHAPES[precision]
    elements = lanes.split(x, form.width, blocks * share).astype(lanes.SIGNED[max(form.width, 32)])
    sign, exponent, fraction = form.split(elements.reshape(len(x), blocks, share * PES, -1))
    spare = form.fraction - keep
    # Halves drop their spare bits by raising the exponent, pseudo-singles by clearing them.
    raised, cleared = (spare, 0) if precision == "h" else (0, spare)
    carries = fraction >> spare == (1 << keep) - 1
    present = exponent != 0
    common = ((exponent + carries + raised) * present).max(axis=2, keepdims=True)
    shift = common - exponent + (1 + cleared)
    tiny = extended and shift - 1 - carries >= EXTENDED_SHIFT + spare
    if extended:
        shift -= EXTENDED_SHIFT * tiny
    mantissa = round_shift(fraction | 1 << form.fraction, np.clip(shift, 1, form.fraction + 2))
    mantissa = (mantissa << cleared) * (present & (common < form.top))
    field = np.minimum(common, form.top)
    if extended:
        field = field * ((common >= form.top) | ~(tiny | (mantissa == 0)))
    result = form.join(sign, field, mantissa).reshape(elements.shape)
    lanes.put(out, lanes.join(result, form.width))

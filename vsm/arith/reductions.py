"""The nodes of the reduction network (SDM 3.5.5, 4.2). Each reduces axis 0 of its lanes."""

from collections.abc import Callable

import numpy as np

from vsm.arch.formats import FLOATS, HALF, SINGLE, WIDTHS, Format, round_shift
from vsm.arith import lanes
from vsm.arith.floats import infinity, narrow_bus, pack
from vsm.arith.lanes import Array
from vsm.arith.rounding import to_nearest

_GUARD_BITS = 3


@to_nearest
def float_sum(inputs: Array, form: Format, out: Format) -> Array:
    """One addition of all inputs: each is aligned with three guard bits, the sum rounded once."""
    sign, exponent, fraction = form.split(lanes.integers(inputs))
    greatest = exponent.max(axis=0)
    significand = (fraction | 1 << form.fraction) * (exponent != 0) << (_GUARD_BITS + 1)
    aligned = round_shift(significand, np.minimum(greatest - exponent + 1, 60))
    # For doubles, this conversion is itself the one rounding.
    total = (aligned * (1 - 2 * sign)).sum(axis=0).astype(np.float64)
    result = pack(out, total, greatest - (form.bias + form.fraction + _GUARD_BITS))
    infinite = greatest == form.top
    if not infinite.any():
        return result
    negative = ~((exponent == form.top) & (sign == 0)).any(axis=0)
    return np.where(infinite, infinity(out, negative), result)


def _extreme(choose: Callable[..., Array]) -> Callable[[Array], Array]:
    def node(inputs: Array) -> Array:
        width = 8 * inputs.itemsize

        def ordered(bits: Array) -> Array:
            """Sign-magnitude to two's complement order, and back."""
            return np.asarray(bits ^ ((bits >> (width - 1)) & ((1 << (width - 1)) - 1)))

        signed = inputs.view(lanes.SIGNED[width])
        return ordered(choose(ordered(signed), axis=0)).view(inputs.dtype)

    return node


_EXACT: dict[str, Callable[[Array], Array]] = {
    "max": _extreme(np.max),
    "min": _extreme(np.min),
    "iadd": lambda inputs: inputs.sum(axis=0, dtype=inputs.dtype),
    "band": np.bitwise_and.reduce,
    "bor": np.bitwise_or.reduce,
    "and": lambda inputs: inputs.all(axis=0).astype(inputs.dtype),
    "or": lambda inputs: inputs.any(axis=0).astype(inputs.dtype),
}


def node(name: str, precision: str, inputs: Array) -> Array:
    """Reduces buses shaped [input, ..., word, PE], lane by lane.

    An input that is left out gives the same result as one that holds the identity.
    """
    width = WIDTHS[precision]
    split = lanes.split(inputs, width, inputs.shape[-2] * 32 // width)
    if name == "fadd":
        return lanes.join(float_sum(split, FLOATS[precision], FLOATS[precision]), width)
    return lanes.join(_EXACT[name](split), width)


def narrowing_node(name: str, precision: str, inputs: Array) -> Array:
    """The last node of a reduction with `r`, which gives halves. A sum is rounded only once."""
    if name == "fadd":
        return lanes.join(float_sum(inputs, SINGLE, HALF), HALF.width)
    return narrow_bus(node(name, precision, inputs))

"""The lane-wise operations of the ALU (SDM 3.6.12): one small function for each row of isa/alu.tsv.

Lanes are unsigned arrays of the operation's width, so sums and shifts wrap by themselves.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vsm.arch.formats import FLOATS, WIDTHS, Format
from vsm.arith import lanes
from vsm.arith.floats import from_host, to_host
from vsm.arith.lanes import Array


class LaneType(NamedTuple):
    """How an opcode reads its lanes."""

    precision: str
    unsigned: bool

    @property
    def width(self) -> int:
        return WIDTHS[self.precision]

    @property
    def form(self) -> Format:
        return FLOATS[self.precision]

    @property
    def msb(self) -> Any:
        return lanes.UNSIGNED[self.width](1 << (self.width - 1))

    def signed(self, x: Array) -> Any:
        return x.view(lanes.SIGNED[self.width])


Operation = Callable[[LaneType, Array, Array], Any]


def _rank(kind: LaneType, x: Array) -> Any:
    """Numbers in the order of `max` and `min`."""
    if kind.precision not in FLOATS:
        return x if kind.unsigned else kind.signed(x)
    magnitude = kind.signed(x & ~kind.msb)
    magnitude *= magnitude >> kind.form.fraction != 0
    return np.where(x >= kind.msb, -magnitude, magnitude)


def _count(kind: LaneType, y: Array) -> Array:
    """A shift count. numpy defines shifts by the width or more: all bits leave."""
    return np.asarray(y & (2 * kind.width - 1))


def _shift_right(kind: LaneType, x: Array, y: Array) -> Any:
    if kind.unsigned:
        return x >> _count(kind, y)
    return (kind.signed(x) >> kind.signed(_count(kind, y))).view(x.dtype)


def _rotate_left(kind: LaneType, x: Array, y: Array) -> Any:
    count = y & (kind.width - 1)
    return x << count | x >> (kind.width - count)


# The top five fraction bits of rsqrt, by the exponent's parity and the input's top four.
_RSQRT = np.array(
    [
        [13, 11, 10, 9, 8, 7, 6, 5, 4, 4, 3, 2, 2, 1, 1, 0],
        [31, 30, 28, 26, 25, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13],
    ],
    np.uint16,
)


def _rsqrt(kind: LaneType, x: Array, y: Array) -> Any:
    form = kind.form
    _, exponent, fraction = form.split(x)
    estimate = _RSQRT[exponent & 1, fraction >> (form.fraction - 4)].astype(x.dtype)
    exponent = (3 * form.bias - 1) // 2 - ((exponent + 1) >> 1)
    return form.join(0, exponent, estimate << (form.fraction - 5))


def _floor(kind: LaneType, x: Array, y: Array) -> Any:
    _, exponent, _ = kind.form.split(x)
    unchanged = (exponent == 0) | (exponent == kind.form.top)
    return np.where(unchanged, x, from_host(np.floor(to_host(x, kind.form)), kind.form))


def _to_integer(kind: LaneType, x: Array, y: Array) -> Any:
    magnitude = np.abs(to_host(x, kind.form))
    limit = 1 << (kind.width if kind.unsigned else kind.width - 1)
    saturates = magnitude >= float(limit)
    whole = np.where(saturates, 0, magnitude).astype(x.dtype)
    positive = np.where(saturates, x.dtype.type(limit - 1), whole)
    if kind.unsigned:
        return positive
    return np.where(x >= kind.msb, np.where(saturates, kind.msb, -whole), positive)


def _is_clear(kind: LaneType, x: Array, bit: int) -> Any:
    """Whether a bit of x is 0, counting from the top."""
    return x & (kind.msb >> bit) == 0


def _relu(bit: int) -> Operation:
    return lambda kind, x, y: np.where(_is_clear(kind, x, bit), y, kind.msb)


def _leaky(doublings: int) -> Operation:
    def operation(kind: LaneType, x: Array, y: Array) -> Any:
        form = kind.form
        _, exponent, _ = form.split(y)
        step = abs(doublings) << form.fraction
        scaled = y + step if doublings > 0 else np.where(exponent > -doublings, y - step, kind.msb)
        return np.where((x < kind.msb) | (exponent == form.top), y, scaled)

    return operation


OPERATIONS: dict[str, Operation] = {
    "add": lambda kind, x, y: x + y,
    "sub": lambda kind, x, y: x - y,
    "inc": lambda kind, x, y: x + 1,
    "dec": lambda kind, x, y: x - 1,
    "not": lambda kind, x, y: ~x,
    "and": lambda kind, x, y: x & y,
    "or": lambda kind, x, y: x | y,
    "xor": lambda kind, x, y: x ^ y,
    "max": lambda kind, x, y: np.where(_rank(kind, x) >= _rank(kind, y), x, y),
    "min": lambda kind, x, y: np.where(_rank(kind, x) <= _rank(kind, y), x, y),
    "passa": lambda kind, x, y: x,
    "lsl": lambda kind, x, y: x << _count(kind, y),
    "lsr": _shift_right,
    "bsl": _rotate_left,
    "bsr": lambda kind, x, y: _rotate_left(kind, x, -y),
    "lnot": lambda kind, x, y: (x == 0).astype(x.dtype),
    "rsqrt": _rsqrt,
    "packbit": lambda kind, x, y: x << 1 | y >> (kind.width - 1),
    "relu": _relu(0),
    "relu0": _relu(0),
    "relu1": _relu(1),
    "relu2": _relu(2),
    "relu3": _relu(3),
    "lrelud": _leaky(-1),
    "lreluo": _leaky(-3),
    "ilrelud": _leaky(1),
    "floor": _floor,
    "ftoi": _to_integer,
}

# By the `flag` column of isa/alu.tsv; z is the result.
FLAGS: dict[str, Callable[[LaneType, Array, Array, Array], Any]] = {
    "carry": lambda kind, x, y, z: z >= x if kind.unsigned else z < kind.msb,
    "borrow": lambda kind, x, y, z: z <= x if kind.unsigned else z < kind.msb,
    "zero": lambda kind, x, y, z: z == 0,
    "chosen": lambda kind, x, y, z: z == x,
    "x0": lambda kind, x, y, z: _is_clear(kind, x, 0),
    "x1": lambda kind, x, y, z: _is_clear(kind, x, 1),
    "x2": lambda kind, x, y, z: _is_clear(kind, x, 2),
    "x3": lambda kind, x, y, z: _is_clear(kind, x, 3),
    "y0": lambda kind, x, y, z: _is_clear(kind, y, 0),
}


def lane_wise(
    name: str, kind: LaneType, x: Array, y: Array, out: Array
) -> tuple[Array, Array, Array]:
    """Computes the first long word of `out`. Returns the lanes of x, y and the result."""
    width = kind.width
    left = lanes.split(x, width, 64 // width)
    right = left if y is x else lanes.split(y, width, 64 // width)
    result = OPERATIONS[name](kind, left, right)
    out[:, :2] = lanes.join(result, width)
    return left, right, result

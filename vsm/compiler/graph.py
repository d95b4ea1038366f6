"""A function as a graph of tensors in the chip's own types.

numpy's promotion and broadcasting are spelt out as `cast` and `view` nodes, so the inputs of a
lane-wise node have its shape and, but for a cast, its width. A truth value is an integer, 0 or 1.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeVar

from vsm.compiler.origin import PythonLine
from vsm.tensors.dtypes import DTYPES, Dtype
from vsm.text import limits

Shape = tuple[int, ...]
# For each axis of a tensor, the axis of another that it runs along. None goes with a length of 1.
Axes = tuple[int | None, ...]

# Every other op works lane by lane. The comment says what a node's `detail` is.
INPUT = "input"  # its number
SCALAR = "scalar"  # the value of all elements
TABLE = "table"  # an array
IOTA = "iota"  # the axis whose index is the value
VIEW = "view"  # Axes: a transpose, a broadcast, or axes of length 1 that come or go
SLICE = "slice"  # an axis and a range
RESHAPE = "reshape"
REDUCE = "reduce"  # the lane-wise op, and the axes, which stay with length 1
PRODUCT = "product"  # the precision's letter; [..., m, k] times [..., k, n]
STORED = (INPUT, TABLE, SLICE, RESHAPE, REDUCE, PRODUCT)  # these end up in a memory

FLOATS = {width: DTYPES[name] for width, name in ((16, "Half"), (32, "Float"), (64, "Double"))}
SIGNED = {width: DTYPES[name] for width, name in ((16, "Short"), (32, "Int"), (64, "Long"))}
UNSIGNED = {width: DTYPES["U" + each.name] for width, each in SIGNED.items()}


@dataclass(frozen=True, eq=False)
class TensorNode:
    op: str
    dtype: Dtype
    shape: Shape
    inputs: tuple["TensorNode", ...] = field(repr=False)
    detail: Any
    origin: PythonLine

    @property
    def size(self) -> int:
        return prod(self.shape)

    def like(self, op: str, *inputs: "TensorNode", detail: Any = None) -> "TensorNode":
        """Another node of this type, shape and origin."""
        return TensorNode(op, self.dtype, self.shape, inputs, detail, self.origin)


def check_size(shape: Shape, origin: PythonLine) -> None:
    """For a tensor that is stored. One that is only summed over may be larger."""
    if 0 in shape:
        raise origin.error("C1", f"an array of shape {shape} is empty")
    if prod(shape) > limits.TENSOR_ELEMENTS:
        most = f"{limits.TENSOR_ELEMENTS:,}"
        raise origin.error("C3", f"shape {shape} has more than the {most} elements of a tensor")


def own_axes(shape: Shape) -> Axes:
    return tuple(axis if size > 1 else None for axis, size in enumerate(shape))


def through(inner: Axes, outer: Axes) -> Axes:
    """One mapping of axes after another."""
    return tuple(None if axis is None else outer[axis] for axis in inner)


Item = TypeVar("Item")


def inputs_first(roots: Iterable[Item], inputs: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Depth first, but without recursion: a loop in the user's function makes a long chain."""
    done: dict[Item, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            done[item] = None
        elif item not in done:
            stack += [(item, True), *((each, False) for each in reversed(inputs(item)))]
    return list(done)

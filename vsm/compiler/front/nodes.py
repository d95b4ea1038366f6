"""Makes the nodes of a graph: each only once, and in its simplest form."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler import graph
from vsm.compiler.graph import FLOATS, SIGNED, UNSIGNED, Axes, Shape, TensorNode
from vsm.compiler.origin import PythonLine, here, unsupported
from vsm.tensors.dtypes import Dtype

TRUTH = SIGNED[32]  # how arrays of bool are stored
_KINDS = {"f": FLOATS, "i": SIGNED, "u": UNSIGNED}
_EXACT = 2**24  # a single holds every integer up to this


def chip_type(dtype: np.dtype[Any]) -> Dtype:
    found = TRUTH if dtype.kind == "b" else _KINDS.get(dtype.kind, {}).get(8 * dtype.itemsize)
    if found is None:
        advice = "it has floats and integers of 16, 32 and 64 bits"
        raise unsupported(f"the chip has no {dtype}", advice)
    return found


def numpy_type(dtype: Dtype) -> np.dtype[Any]:
    letter = {"float": "f", "signed": "i", "unsigned": "u"}[dtype.kind]
    return np.dtype(f"{letter}{dtype.width // 8}")


def converted(values: Any, dtype: Dtype) -> Array:
    """As the chip would cast them. Halves come as singles, since float16 lacks their range."""
    own = np.dtype(np.float32) if dtype == FLOATS[16] else numpy_type(dtype)
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(own)


class Nodes:
    def __init__(self) -> None:
        self._made: dict[Hashable, TensorNode] = {}
        self.origin: PythonLine | None = None  # of new nodes, once the function has returned

    def make(
        self, op: str, dtype: Dtype, shape: Shape, *inputs: TensorNode, detail: Any = None
    ) -> TensorNode:
        if 0 in shape:
            raise unsupported(f"an array of shape {shape} is empty", "")
        key = op, dtype, shape, inputs, detail.tobytes() if op == graph.TABLE else detail
        if key not in self._made:
            self._made[key] = TensorNode(op, dtype, shape, inputs, detail, self.origin or here())
        return self._made[key]

    def lanewise(self, op: str, *inputs: TensorNode, dtype: Dtype | None = None) -> TensorNode:
        return self.make(op, dtype or inputs[-1].dtype, inputs[0].shape, *inputs)

    def scalar(self, value: Any, dtype: Dtype, shape: Shape) -> TensorNode:
        return self.make(graph.SCALAR, dtype, shape, detail=converted(value, dtype).item())

    def constant(self, values: Array, dtype: Dtype) -> TensorNode:
        """What repeats is broadcast, and what counts up is computed, so that it needs no table."""
        shape, values = values.shape, converted(values, dtype)
        if np.isnan(values).any():
            raise unsupported("the chip has no NaN", "")
        for axis in range(values.ndim if values.size else 0):
            if (values == values.take([0], axis)).all():
                values = values.take([0], axis)
        if values.size == 1:
            return self.scalar(values.item(), dtype, shape)
        made = self._progression(values, dtype)
        return self.broadcast(
            made or self.make(graph.TABLE, dtype, values.shape, detail=values), shape
        )

    def _progression(self, values: Array, dtype: Dtype) -> TensorNode | None:
        line, shape = values.ravel(), values.shape
        if line.size not in shape or line.size < 2 or not np.isfinite(line).all():
            return None
        whole = SIGNED[max(dtype.width, 32)] if dtype.kind == "float" else dtype
        if dtype.kind == "float":
            if (line % 1).any() or np.abs(line).max() > _EXACT:
                return None
            line = converted(line, whole)
        steps = np.diff(line)
        if (steps != steps[0]).any():
            return None
        node = self.make(graph.IOTA, whole, shape, detail=shape.index(line.size))
        for op, number, neutral in (("multiply", steps[0], 1), ("add", line[0], 0)):
            if number != neutral:
                node = self.lanewise(op, node, self.scalar(number, whole, shape))
        return self.cast(node, dtype)

    def view(self, node: TensorNode, axes: Axes, shape: Shape) -> TensorNode:
        axes = graph.through(graph.own_axes(node.shape), axes)
        if node.op == graph.SCALAR:
            return self.scalar(node.detail, node.dtype, shape)
        if node.op == graph.VIEW:
            node, axes = node.inputs[0], graph.through(node.detail, axes)
        if node.shape == shape and axes == graph.own_axes(shape):
            return node
        return self.make(graph.VIEW, node.dtype, shape, node, detail=axes)

    def broadcast(self, node: TensorNode, shape: Shape) -> TensorNode:
        return self.view(node, tuple(range(len(shape) - len(node.shape), len(shape))), shape)

    def reshape(self, node: TensorNode, shape: Shape) -> TensorNode:
        if node.op == graph.RESHAPE:
            node = node.inputs[0]
        long = [axis for axis, size in enumerate(shape) if size > 1]
        if node.op == graph.SCALAR:
            return self.scalar(node.detail, node.dtype, shape)
        if [shape[axis] for axis in long] != [size for size in node.shape if size > 1]:
            return self.make(graph.RESHAPE, node.dtype, shape, node)
        return self.view(node, tuple(long.pop(0) if n > 1 else None for n in node.shape), shape)

    def slice(self, node: TensorNode, axis: int, kept: range) -> TensorNode:
        shape = (*node.shape[:axis], len(kept), *node.shape[axis + 1 :])
        if kept == range(node.shape[axis]):
            return node
        if node.op == graph.SCALAR:
            return self.scalar(node.detail, node.dtype, shape)
        return self.make(graph.SLICE, node.dtype, shape, node, detail=(axis, kept))

    def cast(self, node: TensorNode, dtype: Dtype) -> TensorNode:
        """In steps that each change either the kind or, by a factor of two, the width."""
        have = node.dtype
        if have == dtype:
            return node
        if node.op == graph.SCALAR:
            return self.scalar(converted(node.detail, have), dtype, node.shape)
        if node.op == "where" and all(each.op == graph.SCALAR for each in node.inputs[1:]):
            return self.where(node.inputs[0], *(self.cast(x, dtype) for x in node.inputs[1:]))
        if node.op == "cast" and node.inputs[0].dtype == dtype and _holds(have, dtype):
            return node.inputs[0]
        return self.cast(self.lanewise("cast", node, dtype=_next_type(have, dtype)), dtype)

    def where(self, truth: TensorNode, yes: TensorNode, no: TensorNode) -> TensorNode:
        if truth.op == graph.SCALAR:
            return yes if truth.detail else no
        return self.lanewise("where", self.cast(truth, SIGNED[yes.dtype.width]), yes, no)

    def reduce(self, op: str, node: TensorNode, axes: tuple[int, ...]) -> TensorNode:
        axes = tuple(sorted(axis for axis in axes if node.shape[axis] > 1))
        if not axes:
            return node
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(node.shape))
        wide = self.cast(node, _doubled(node.dtype)) if node.dtype.width == 16 else node
        made = self.make(graph.REDUCE, wide.dtype, shape, wide, detail=(op, axes))
        return self.cast(made, node.dtype)


def _family(dtype: Dtype) -> dict[int, Dtype]:
    return _KINDS[numpy_type(dtype).kind]


def _doubled(dtype: Dtype) -> Dtype:
    return _family(dtype)[2 * dtype.width]


def _holds(wide: Dtype, narrow: Dtype) -> bool:
    return wide.kind == narrow.kind and wide.width >= narrow.width


def _next_type(have: Dtype, want: Dtype) -> Dtype:
    """Widen first and narrow last, so that nothing is lost on the way."""
    widest = max(have.width, want.width, 32 * ((have.kind == "float") != (want.kind == "float")))
    if have.width < (want.width if have.kind == want.kind else widest):
        return _doubled(have)
    if have.kind != want.kind:
        return _family(want)[have.width]
    return _family(have)[have.width // 2]

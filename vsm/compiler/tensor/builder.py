"""Makes the nodes of a graph: each only once, with constants folded and views composed."""

from collections.abc import Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.origin import Origin, here, unsupported
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import FLOATS, PRECISIONS, SIGNED, UNSIGNED, Graph, Node, Reduction
from vsm.compiler.tensor.index import Affine, IndexMap, Shape, composed, identity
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


def digest(values: Array) -> bytes:
    return blake2b(np.ascontiguousarray(values).data, digest_size=16).digest()


def fingerprint(graph: Graph) -> tuple[object, ...]:
    """Equal for graphs that compute the same."""
    return str(graph), *(digest(x.detail) for x in graph.nodes if x.op == form.CONSTANT)


def _without_repeats(values: Array) -> Array:
    """With length 1 along each axis that it does not vary over."""
    for axis, size in enumerate(values.shape):
        first, last = (values[(slice(None),) * axis + (slice(k, k + 1),)] for k in (0, size - 1))
        if not values.strides[axis] or ((first == last).all() and (values == first).all()):
            values = first
    return values


def splitting(old: Shape, new: Shape) -> IndexMap | None:
    """The map of a reshape that merges no axes."""
    found, axes = [], [axis for axis, size in enumerate(new) if size > 1]
    for size in reversed(old):
        terms, stride = [], 1
        while stride < size:
            terms.append((axes[-1], stride))
            stride *= new[axes.pop()]
        if stride != size:
            return None
        found.append(Affine.of(0, terms))
    return tuple(reversed(found))


class GraphBuilder:
    def __init__(self) -> None:
        self._made: dict[Hashable, Node] = {}
        self.origin: Origin | None = None  # of new nodes; by default the line that is running

    def make(self, op: str, dtype: Dtype, shape: Shape, *inputs: Node, detail: Any = None) -> Node:
        if 0 in shape:
            raise unsupported(f"an array of shape {shape} is empty", "")
        key = op, dtype, shape, inputs, digest(detail) if op == form.CONSTANT else detail
        if key not in self._made:
            self._made[key] = Node(op, dtype, shape, inputs, detail, self.origin or here())
        return self._made[key]

    def lanewise(self, op: str, *inputs: Node, dtype: Dtype | None = None) -> Node:
        return self.make(op, dtype or inputs[-1].dtype, inputs[0].shape, *inputs)

    def scalar(self, value: Any, dtype: Dtype, shape: Shape) -> Node:
        return self.make(form.SCALAR, dtype, shape, detail=converted(value, dtype).item())

    def constant(self, values: Array, dtype: Dtype) -> Node:
        """What repeats is broadcast, and what counts up is computed, so that it needs no table."""
        shape = values.shape
        values = converted(_without_repeats(values) if values.size else values, dtype)
        if np.isnan(values).any():
            raise unsupported("the chip has no NaN", "")
        if values.size == 1:
            return self.scalar(values.item(), dtype, shape)
        made = self._progression(values, dtype)
        return self.broadcast(
            made or self.make(form.CONSTANT, dtype, values.shape, detail=values), shape
        )

    def _progression(self, values: Array, dtype: Dtype) -> Node | None:
        if values.size not in values.shape or values.size < 2 or not np.isfinite(values).all():
            return None
        line, shape = values.ravel(), values.shape
        whole = SIGNED[max(dtype.width, 32)] if dtype.kind == "float" else dtype
        if dtype.kind == "float":
            if (line % 1).any() or np.abs(line).max() > _EXACT:
                return None
            line = converted(line, whole)
        steps = np.diff(line)
        if (steps != steps[0]).any():
            return None
        index = Affine.along(shape.index(line.size), steps[0], line[0])
        return self.cast(self.iota(index, whole, shape), dtype)

    def iota(self, index: Affine, dtype: Dtype, shape: Shape) -> Node:
        """Integers, which wrap as sums of their type would."""
        index = index.after(identity(shape))
        if not index.terms:
            return self.scalar(np.uint64(index.offset % 2**64), dtype, shape)
        return self.make(form.IOTA, dtype, shape, detail=index)

    def inside(self, conditions: Iterable[Affine], shape: Shape, dtype: Dtype = TRUTH) -> Node:
        """True where no function of the index is negative."""
        own = (each.after(identity(shape)) for each in conditions)
        open_ones = tuple(sorted({each for each in own if each.bounds(shape)[0] < 0}))
        if not open_ones or any(each.bounds(shape)[1] < 0 for each in open_ones):
            return self.scalar(not open_ones, dtype, shape)
        if dtype.width < TRUTH.width:  # an index may not fit
            return self.lanewise("cast", self.inside(open_ones, shape), dtype=dtype)
        return self.make(form.INSIDE, dtype, shape, detail=open_ones)

    def view(self, node: Node, index: IndexMap, shape: Shape) -> Node:
        """Elements that `index` takes from outside `node` are undefined; see `masked`."""
        index = composed(composed(identity(node.shape), index), identity(shape))
        if node.op == form.VIEW:
            node, index = node.inputs[0], composed(node.detail, index)
        if node.shape == shape and index == identity(shape):
            return node
        if node.op == form.SCALAR:
            return self.scalar(node.detail, node.dtype, shape)
        if node.op == form.IOTA:
            return self.iota(node.detail.after(index), node.dtype, shape)
        if node.op == form.INSIDE:
            return self.inside(composed(node.detail, index), shape, node.dtype)
        return self.make(form.VIEW, node.dtype, shape, node, detail=index)

    def masked(self, node: Node, index: IndexMap, other: Node) -> Node:
        """A view in the shape of `other`, which has the elements for where it leaves `node`."""
        ends = (x.scaled(-1, size - 1) for x, size in zip(index, node.shape, strict=True))
        mask = self.inside((*index, *ends), other.shape)
        return self.where(mask, self.view(node, index, other.shape), other)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        return self.view(node, identity(shape)[len(shape) - len(node.shape) :], shape)

    def transposed(self, node: Node, order: Sequence[int]) -> Node:
        """As `np.transpose`."""
        index = tuple(Affine.along(order.index(axis)) for axis in range(len(order)))
        return self.view(node, index, tuple(node.shape[axis] for axis in order))

    def slice(self, node: Node, axis: int, kept: range) -> Node:
        index, shape = [*identity(node.shape)], [*node.shape]
        index[axis], shape[axis] = Affine.along(axis, kept.step, kept.start), len(kept)
        return self.view(node, tuple(index), tuple(shape))

    def reshape(self, node: Node, shape: Shape) -> Node:
        if 0 in shape or node.op == form.SCALAR:
            return self.make(form.SCALAR, node.dtype, shape, detail=node.detail)
        if node.op == form.CONSTANT:
            return self.constant(node.detail.reshape(shape), node.dtype)
        if node.op == form.RESHAPE or _keeps_order(node):
            return self.reshape(node.inputs[0], shape)
        if (index := splitting(node.shape, shape)) is not None:
            return self.view(node, index, shape)
        return self.make(form.RESHAPE, node.dtype, shape, node)

    def gather(self, table: Node, indices: Node, axis: int) -> Node:
        """As `np.take_along_axis`, of two nodes that are broadcast along the other axes."""
        return self.make(form.GATHER, table.dtype, indices.shape, table, indices, detail=axis)

    def cast(self, node: Node, dtype: Dtype) -> Node:
        """In steps that each change either the kind or, by a factor of two, the width."""
        have = node.dtype
        if have == dtype:
            return node
        if node.op == form.SCALAR:
            return self.scalar(converted(node.detail, have), dtype, node.shape)
        if node.op == form.INSIDE and dtype.kind == "signed":
            return self.inside(node.detail, node.shape, dtype)
        if node.op == "where" and all(each.op == form.SCALAR for each in node.inputs[1:]):
            return self.where(node.inputs[0], *(self.cast(x, dtype) for x in node.inputs[1:]))
        if node.op == "cast" and node.inputs[0].dtype == dtype and _holds(have, dtype):
            return node.inputs[0]
        if node.op == form.VIEW and node.size > node.base.size:  # once for each element
            return self.view(self.cast(node.base, dtype), node.detail, node.shape)
        return self.cast(self.lanewise("cast", node, dtype=_next_type(have, dtype)), dtype)

    def where(self, truth: Node, yes: Node, no: Node) -> Node:
        if truth.op == form.SCALAR or yes is no:
            return yes if truth.detail else no
        return self.lanewise("where", self.cast(truth, SIGNED[yes.dtype.width]), yes, no)

    def reduce(self, op: str, node: Node, axes: Iterable[int]) -> Node:
        """The axes stay, with length 1. Elements of 16 bits are combined in 32."""
        axes = tuple(sorted(axis for axis in axes if node.shape[axis] > 1))
        if not axes:
            return node
        wide = self.cast(node, _doubled(node.dtype)) if node.dtype.width == 16 else node
        shape = _reduced_shape(node.shape, axes)
        made = self.make(form.REDUCE, wide.dtype, shape, wide, detail=Reduction(op, axes))
        return self.cast(made, node.dtype)

    def contract(self, x: Node, y: Node, axes: Iterable[int], precision: str | None) -> Node:
        """The sum of the products of two floats of one type and shape, whose `axes` stay.

        A `precision` chooses the matrix unit and its block floats. Without one, the vector unit
        rounds as numpy does. The sums keep their own type, which is at least a single.
        """
        axes = tuple(sorted(axis for axis in axes if x.shape[axis] > 1))
        if precision is None or not axes:
            wide = FLOATS[max(x.dtype.width, 32)]
            products = self.lanewise("multiply", self.cast(x, wide), self.cast(y, wide))
            return self.reduce("add", products, axes)
        _, narrow, sums = PRECISIONS[precision]
        factors = (self.cast(each, FLOATS[narrow]) for each in (x, y))
        shape, how = _reduced_shape(x.shape, axes), Reduction("add", axes, precision)
        return self.make(form.REDUCE, FLOATS[sums], shape, *factors, detail=how)


def _reduced_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _keeps_order(node: Node) -> bool:
    """Whether it is a view that only reshapes."""
    same = node.op == form.VIEW and node.size == node.base.size
    return same and node.detail == splitting(node.base.shape, node.shape)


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

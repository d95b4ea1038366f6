"""Operators that rearrange or pick elements."""

from itertools import accumulate
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vsm.compiler.front.traced import Traced
from vsm.compiler.models.operators.table import Hollow, Known, Tensor, operator


@operator("Shape")
def shape_of(x: Hollow, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size_of(x: Hollow) -> Tensor:
    return np.array(x.size, np.int64)


@operator("Reshape")
def reshape(x: Tensor, shape: Known, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[k] for k, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Known = None) -> Tensor:
    return np.squeeze(x, None if axes is None else tuple(np.ravel(axes).tolist()))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Known) -> Tensor:
    return np.expand_dims(x, axes)


@operator("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return np.transpose(x, perm)


@operator("Expand")
def expand(x: Tensor, shape: Known) -> Tensor:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


@operator("Tile")
def tile(x: Tensor, repeats: Known) -> Tensor:
    return np.tile(x, repeats)


@operator("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    return np.concatenate([each for each in inputs if each.size] or inputs, axis)


@operator("Slice")
def sliced(
    x: Tensor, starts: Known, ends: Known, axes: Known = None, steps: Known = None
) -> Tensor:
    index, count = [slice(None)] * x.ndim, len(starts)
    parts = zip(axes or range(count), starts, ends, steps or [1] * count, strict=True)
    for axis, start, end, step in parts:
        # Unlike Python, a backward slice that starts before the first element includes it.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    shape = [len(range(n)[part]) for n, part in zip(x.shape, index, strict=True)]
    return x[tuple(index)] if all(shape) else np.empty(shape, x.dtype)


@operator("Split")
def split(
    x: Tensor, split: Known = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> Tensor:
    sizes = split or [-(-x.shape[axis] // outputs)] * outputs
    if split and sum(split) != x.shape[axis]:
        raise ValueError(f"parts of {split} do not make {x.shape[axis]}")
    ends = zip(accumulate(sizes), sizes, strict=True)
    return tuple(sliced(x, [end - size], [end], [axis]) for end, size in ends)


@operator("Pad")
def pad(
    x: Tensor, pads: Known, value: Tensor = None, axes: Known = None, *, mode: str = "constant"
) -> Tensor:
    axes = axes or range(x.ndim)
    widths = np.zeros((x.ndim, 2), int)
    widths[list(axes)] = np.reshape(pads, (2, len(axes))).T
    kept = tuple(slice(a, -b or None) for a, b in np.maximum(-widths, 0).tolist())
    added = np.maximum(widths, 0).tolist()
    if mode != "constant":
        return np.pad(x[kept], added, mode)  # type: ignore[call-overload]
    if isinstance(value, Traced):
        inside = np.pad(np.ones_like(x, bool), added)
        return np.where(inside, np.pad(x, added), value.reshape(()))[kept]
    fill = value.item() if value is not None and value.size else 0
    return np.pad(x, added, constant_values=fill)[kept]


@operator("Trilu")
def trilu(x: Tensor, k: Known = 0, *, upper: int = 1) -> Tensor:
    return (np.triu if upper else np.tril)(x, np.ravel(k).item())


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if isinstance(indices, Traced):  # `np.take` looks for traced arrays only in its table
        x = indices.tracer.array(x)
    return np.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normalize_axis_index(axis, x.ndim)
    reached = tuple(slice(None if k == axis else n) for k, n in enumerate(indices.shape))
    return np.take_along_axis(x[reached], indices, axis)

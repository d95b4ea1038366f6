"""Arrays that are put together from parts. Each is a choice between views, by the index."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from vsm.compiler.front.indexing import rearranged
from vsm.compiler.front.memory import repeated
from vsm.compiler.front.refusals import SHAPE_OF_VALUES, missing
from vsm.compiler.front.traced import FunctionTrace, Traced, hollow, rule, sample
from vsm.compiler.front.views import along
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.index import Affine


def _resized(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


@rule(np.concatenate)
def _concatenate(
    trace: FunctionTrace,
    arrays: Any,
    axis: Any = 0,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if axis is None:
        arrays, axis = [np.ravel(each) for each in arrays], 0
    hollows = [np.asarray(hollow(each)) for each in arrays]
    axis = normalize_axis_index(axis, hollows[0].ndim) if hollows[0].ndim else 0
    nothing = [each[along(axis, slice(0))] if each.ndim > axis else each for each in hollows]
    empty = np.concatenate(nothing, axis, dtype=dtype, casting=casting)
    parts = [trace.array(a, empty.dtype) for a, x in zip(arrays, hollows, strict=True) if x.size]
    shape = _resized(empty.shape, axis, sum(each.shape[axis] for each in parts))
    result, start = None, 0
    for part in parts:
        own = trace.slice(part.node, axis, range(-start, shape[axis] - start))
        reached = trace.inside([Affine.along(axis, 1, -start)], shape)
        result = trace.where(reached, trace.cast(own, result.dtype), result) if result else own
        start += part.shape[axis]
    assert result
    return Traced(trace, result, empty.dtype)


@rule(np.stack)
def _stack(trace: FunctionTrace, arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = [np.expand_dims(trace.array(each), axis) for each in arrays]
    return _concatenate(trace, parts, axis, dtype=dtype)


def _joined(widen: Any, axis: int, trace: FunctionTrace, tup: Any, *, dtype: Any = None) -> Any:
    parts = [widen(trace.array(each)) for each in tup]
    return _concatenate(trace, parts, min(axis, parts[0].ndim - 1), dtype=dtype)


rule(np.vstack)(partial(_joined, np.atleast_2d, 0))
rule(np.hstack)(partial(_joined, np.atleast_1d, 1))
rule(np.dstack)(partial(_joined, np.atleast_3d, 2))
rule(np.column_stack)(partial(_joined, lambda a: a if a.ndim > 1 else a.reshape(-1, 1), 1))
rule(np.append)(lambda trace, arr, values, axis=None: _concatenate(trace, [arr, values], axis))


@rule(np.block)
def _block(trace: FunctionTrace, arrays: Any) -> Any:
    def joined(items: Any) -> tuple[Any, int]:
        """With the depth of the lists."""
        if not isinstance(items, list):
            return trace.array(items), 0
        parts, depths = zip(*map(joined, items), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("the lists of a block have different depths")
        depth = depths[0] + 1
        ndim = max(depth, *(each.ndim for each in parts))
        return np.concatenate([x[(None,) * (ndim - x.ndim)] for x in parts], -depth), depth

    return joined(arrays)[0]


@rule(np.pad)
def _pad(
    trace: FunctionTrace,
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
) -> Any:
    if isinstance(pad_width, dict):
        given = {normalize_axis_index(k, array.ndim): x for k, x in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(k, 0), 2) for k in range(array.ndim)]
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    np.pad(np.ones(1), widths.min(initial=0))  # raises unless they are whole and not negative
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        for axis, width in enumerate(widths):
            array = rearranged(array, axis, np.pad(np.arange(array.shape[axis]), width, mode))
        return array
    if mode not in ("constant", "empty"):
        raise missing(np.pad, f" with the mode {mode!r}")
    if not np.ndim(constant_values):
        shape = tuple(map(int, array.shape + widths.sum(axis=1)))
        index = tuple(Affine.along(axis, 1, -before) for axis, (before, _) in enumerate(widths))
        fill = trace.cast(trace.node(constant_values, array.dtype, shape), array.node.dtype)
        return Traced(trace, trace.masked(array.node, index, fill), array.dtype)
    for axis, values in enumerate(np.broadcast_to(constant_values, widths.shape)):
        for side, value in enumerate(values):
            width = np.zeros_like(widths)
            width[axis, side] = widths[axis, side]
            array = _pad(trace, array, width, constant_values=value)
    return array


@rule(np.roll)
def _roll(trace: FunctionTrace, a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(trace, a.ravel(), shift, 0).reshape(a.shape)
    if isinstance(shift, Traced):
        size = a.shape[axis]
        return a.take(np.arange(size, dtype=np.int32) - (shift % size).astype(np.int32), axis)
    for steps, each in np.broadcast(shift, normalize_axis_tuple(axis, a.ndim, None, True)):
        a = rearranged(a, int(each), np.roll(np.arange(a.shape[each]), steps))
    return a


@rule(np.delete)
def _delete(_: FunctionTrace, arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    return rearranged(arr, axis, np.delete(np.arange(arr.shape[axis]), obj))


@rule(np.tile)
def _tile(trace: FunctionTrace, A: Any, reps: Any) -> Any:
    a = trace.array(A)
    ndim = max(a.ndim, np.size(reps))
    sizes, times = ((1,) * (ndim - len(x)) + tuple(x) for x in (a.shape, np.atleast_1d(reps)))
    spaced = a.reshape([n for size in sizes for n in (1, size)])
    copies = np.broadcast_to(spaced, [n for pair in zip(times, sizes, strict=True) for n in pair])
    return copies.reshape(np.multiply(times, sizes))


@rule(np.repeat)
def _repeat(trace: FunctionTrace, a: Any, repeats: Any, axis: Any = None) -> Any:
    if isinstance(repeats, Traced):
        raise unsupported("the shape of this `np.repeat` depends on values", SHAPE_OF_VALUES)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    positions = np.repeat(np.arange(a.shape[axis]), repeats)
    if np.ndim(repeats):
        return rearranged(a, axis, positions)
    return Traced(trace, repeated(trace, a.node, axis, int(repeats)), a.dtype)


def _triangle(sign: int, trace: FunctionTrace, m: Any, k: int = 0) -> Any:
    shape = m.shape if m.ndim > 1 else m.shape * 2
    kept = Affine.of(-sign * k, [(len(shape) - 1, sign), (len(shape) - 2, -sign)])
    return np.where(Traced(trace, trace.inside([kept], shape), bool), m, np.zeros((), m.dtype))


rule(np.triu)(partial(_triangle, 1))
rule(np.tril)(partial(_triangle, -1))


@rule(np.diag, aliasing=True)
def _diag(_: FunctionTrace, v: Any, k: int = 0) -> Any:
    np.diag(np.ones((1,) * v.ndim))  # raises unless it is a vector or a matrix
    if v.ndim == 2:
        return v.diagonal(k)
    return np.tril(np.triu(np.pad(v, (max(k, 0), max(-k, 0))), k), k)


@rule(np.diff, aliasing=True)
def _diff(
    trace: FunctionTrace,
    a: Any,
    n: int = 1,
    axis: int = -1,
    prepend: Any = None,
    append: Any = None,
) -> Any:
    np.diff(np.ones((1,) * a.ndim), n, axis)  # raises what numpy would
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        ends = (trace.array(x) for x in (prepend, a, append) if x is not None)
        slab = _resized(a.shape, axis, 1)
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, slab) for x in ends], axis)
    subtract = np.not_equal if a.dtype.kind == "b" else np.subtract
    for _ in range(n):
        a = subtract(a[along(axis, slice(1, None))], a[along(axis, slice(-1))])
    return a


@rule(np.gradient)
def _gradient(_: FunctionTrace, f: Any, *spacings: Any, axis: Any = None) -> Any:
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if any(map(np.ndim, spacings)):
        raise missing(np.gradient, " with coordinates: each spacing is one number")
    f, found = f.astype(np.true_divide(sample(f), 1).dtype), []
    spacings = (spacings or (1.0,)) * (1 if len(spacings) > 1 else len(axes))
    for k, spacing in zip(axes, spacings, strict=True):
        line = np.moveaxis(f, k, 0)
        inner = [(line[2:] - line[:-2]) / (2.0 * spacing)] if len(line) > 2 else []
        first, last = ((line[j, None] - line[j - 1, None]) / spacing for j in (1, -1))
        found.append(np.moveaxis(np.concatenate([first, *inner, last]), 0, k).astype(f.dtype))
    return tuple(found) if len(found) > 1 else found[0]


@rule(np.trapezoid)
def _trapezoid(trace: FunctionTrace, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(trace.array(y), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)

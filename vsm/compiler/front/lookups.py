"""The functions that look elements up, by position or by value."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vsm.compiler.front.indexing import is_mask, items_of
from vsm.compiler.front.traced import FunctionTrace, hollow, rule
from vsm.compiler.front.views import along

_FEW = 8  # constants, which are compared one by one and need no table


@rule(np.take)
def _take(
    trace: FunctionTrace, a: Any, indices: Any, axis: Any = None, *, mode: str = "raise"
) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    (indices,), size = items_of(trace, (indices,)), a.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"`mode` is 'raise', 'wrap' or 'clip', not {mode!r}")
    if is_mask(indices):
        indices = indices.astype(np.int32)
    if mode != "raise":
        indices = indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)
    return a[along(axis, indices)]


@rule(np.take_along_axis)
def _take_along_axis(trace: FunctionTrace, arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = trace.array(arr)
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    np.take_along_axis(np.ones((1,) * arr.ndim), np.zeros((1,) * indices.ndim, indices.dtype), axis)
    index: list[Any] = [*np.indices(arr.shape, sparse=True)]
    index[axis] = indices
    return arr[tuple(index)]


@rule(np.isin)
def _isin(
    trace: FunctionTrace,
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
) -> Any:
    element = trace.array(element)
    if hollow(test_elements) is test_elements and np.size(test_elements) <= _FEW:
        tests = (element == each for each in np.ravel(test_elements))
        found = (
            reduce(operator.or_, tests) if np.size(test_elements) else np.zeros_like(element, bool)
        )
    else:
        found = (element[..., None] == trace.array(test_elements).ravel()).any(-1)
    return ~found if invert else found


@rule(np.searchsorted)
def _searchsorted(trace: FunctionTrace, a: Any, v: Any, side: Any = "left") -> Any:
    np.searchsorted(np.ones((1,) * np.ndim(a)), 0, side)  # raises what numpy would
    before = (np.less if side == "left" else np.less_equal)(a, trace.array(v)[..., None])
    return np.count_nonzero(before, axis=-1)


@rule(np.interp)
def _interp(
    trace: FunctionTrace, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None
) -> Any:
    x, xp, fp = (trace.array(each, float) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("`xp` and `fp` are vectors of one length")
    k = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    found = (np.diff(fp) / np.diff(xp))[k] * (x - xp[k]) + fp[k]
    found = np.where(
        x < xp[0], fp[0] if left is None else left, np.where(x < xp[-1], found, fp[-1])
    )
    return found if right is None else np.where(x > xp[-1], right, found)


@rule(np.digitize)
def _digitize(trace: FunctionTrace, x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = trace.array(x), trace.array(bins)
    found = np.searchsorted(bins, x, "left" if right else "right")
    return np.where(bins[-1] < bins[0], len(bins) - found, found)


@rule(np.unravel_index)
def _unravel_index(_: FunctionTrace, indices: Any, shape: Any) -> Any:
    rest, found = indices.astype(np.intp), []
    for size in reversed(np.atleast_1d(shape).tolist()):
        rest, position = divmod(rest, size)
        found.append(position)
    return tuple(reversed(found))

"""Reading and assigning `x[index]`, and the look-ups that are built on it.

Slices are views, and so are constant arrays of indices that count evenly. What remains is one
`gather`. An index that is only known at run time counts from the end if it is negative, and is then
clipped to its axis.
"""

import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vsm.arith.lanes import Array
from vsm.compiler.front.refusals import SHAPE_OF_VALUES
from vsm.compiler.front.traced import (
    FunctionTrace,
    Traced,
    TracedScalar,
    common_shape,
    copy_to,
    hollow,
    rule,
)
from vsm.compiler.front.views import along
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.index import Affine, identity

_MOST_RUNS = 8  # each is a view that every element may have to read


def _runs(positions: Array) -> list[tuple[int, int]] | None:
    """Where each run of neighbours or of repeats starts, and its step. None if they are many."""
    steps, runs, start = np.append(np.diff(positions), 2), [], 0
    while start < len(positions):
        step = int(steps[start]) if abs(steps[start]) <= 1 else 1
        last = start + int(np.argmax(steps[start:] != step))
        last -= step != 1 and steps[last] == 1  # a shift costs least, so it gets what it can
        runs.append((start, step if last > start else 1))
        if len(runs) > _MOST_RUNS:
            return None
        start = last + 1
    return runs


def _has_few_runs(positions: Any) -> bool:
    return not isinstance(positions, Traced) and bool(_runs(positions))


def rearranged(a: Any, axis: int, positions: Array) -> Any:
    """As `np.take`, for a constant vector of positions within the axis."""
    trace, runs = a.tracer, _runs(positions)
    if not runs:
        return a[along(axis, positions)]
    shape, result = (*a.shape[:axis], len(positions), *a.shape[axis + 1 :]), None
    for start, step in runs:
        index = [*identity(a.shape)]
        index[axis] = Affine.along(axis, step, positions[start] - step * start)
        own = trace.view(a.node, tuple(index), shape)
        result = trace.where(
            trace.inside([Affine.along(axis, 1, -start)], shape), own, result or own
        )
    assert result
    return Traced(trace, result, a.dtype)


def _is_basic(item: Any) -> bool:
    whole = isinstance(item, int | np.integer) and not isinstance(item, bool)
    return whole or isinstance(item, slice) or item is None or item is ...


def _items(trace: FunctionTrace, index: Any) -> list[Any]:
    """Lists become arrays."""
    items = list(index) if isinstance(index, tuple) else [index]
    for k, item in enumerate(items):
        if isinstance(item, slice) and any(
            isinstance(x, Traced) for x in (item.start, item.stop, item.step)
        ):
            advice = "`x[start + np.arange(n)]` has a fixed length"
            raise unsupported("the bounds of a slice are constants", advice)
        if not (_is_basic(item) or isinstance(item, Traced)):
            items[k] = np.asarray(item) if hollow(item) is item else trace.array(item)
    return items


def _is_mask(item: Any) -> bool:
    return not _is_basic(item) and item.dtype.kind == "b"


def _spelt_out(a: Traced, items: list[Any]) -> list[Any]:
    """With an item for each axis, and None for each new one. Masks become positions."""
    if any(_is_mask(x) and (isinstance(x, Traced) or not x.ndim) for x in items):
        raise unsupported("the shape of `x[mask]` depends on values", SHAPE_OF_VALUES)
    items = [x for item in items for x in (item.nonzero() if _is_mask(item) else [item])]
    at = next((k for k, item in enumerate(items) if item is ...), len(items))
    count = a.ndim - sum(item is not None and item is not ... for item in items)
    return [*items[:at], *[slice(None)] * count, *items[at + 1 :]]


def _sliced(a: Traced, items: list[Any]) -> Any:
    index, shape, sizes = [], list[int](), iter(a.shape)
    for item in items:
        kept = range(1) if item is None else range(next(sizes))[item]
        if isinstance(kept, int):
            index.append(Affine(kept))
        else:
            index += [Affine.along(len(shape), kept.step, kept.start)] * (item is not None)
            shape.append(len(kept))
    return a.viewed(tuple(index), tuple(shape))


def _within(positions: Any, size: int) -> Any:
    """As `int32`. Those of run time may still lie outside the axis, which `gather` allows."""
    if not isinstance(positions, Traced):
        return (positions % np.int64(size)).astype(np.int32)
    if not np.can_cast(positions.dtype, np.int32):
        positions = positions.clip(-size, size)
    positions = positions.astype(np.int32)
    return np.where(positions < 0, positions + size, positions)


def _as_affine(positions: Any, first: int) -> Affine | None:
    """The constant as a function of the axes from `first` on, if it is one."""
    if isinstance(positions, Traced):
        return None
    start, grid = int(positions.flat[0]), np.indices(positions.shape, sparse=True)
    steps = [
        int(positions[(0,) * k + (1,)].flat[0]) - start if n > 1 else 0
        for k, n in enumerate(positions.shape)
    ]
    found = Affine.of(start, enumerate(steps))
    return (
        Affine.of(start, enumerate(steps, first)) if (positions == found.at(grid)).all() else None
    )


def _picked(a: Any, items: list[Any], in_place: bool) -> Any:
    """Each item is a whole slice or an array. The arrays' axes go first, unless `in_place`."""
    trace, axes = a.tracer, [k for k, item in enumerate(items) if not isinstance(item, slice)]
    block = common_shape(*(items[k] for k in axes)) or (1,)
    arrays = {k: _within(items[k], a.shape[k]) for k in axes}
    arrays = {k: x.reshape((1,) * (len(block) - x.ndim) + x.shape) for k, x in arrays.items()}
    others, first = [k for k in range(a.ndim) if k not in axes], axes[0] * in_place
    shape = (*(a.shape[k] for k in others[:first]), *block, *(a.shape[k] for k in others[first:]))
    index = {k: Affine.along(j + len(block) * (j >= first)) for j, k in enumerate(others)}
    index |= {k: found for k, x in arrays.items() if (found := _as_affine(x, first)) is not None}
    rest = [k for k in axes if k not in index]
    if rest == axes == [first] and len(block) == 1 and _has_few_runs(arrays[first]):
        return rearranged(a, first, arrays[first])
    if rest:
        # The gather is along an axis of its own, unless the table is the same along one of these.
        taken = {axis for each in index.values() for axis in each.axes}
        free = [k for k in range(first, first + len(block)) if k not in taken]
        axis = max(free, key=shape.__getitem__, default=len(shape))
        positions, size = arrays[rest[0]], int(np.prod([a.shape[k] for k in rest]))
        for k in rest[1:]:
            outer = positions.clip(0, a.shape[rest[0]] - 1) if k == rest[1] else positions
            positions = outer * a.shape[k] + arrays[k].clip(0, a.shape[k] - 1)
        order = sorted([*index, rest[0]])
        table = a.transpose([k for each in order for k in (rest if each == rest[0] else [each])])
        table = table.reshape([a.shape[k] if k in index else size for k in order])
        wide = shape if free else (*shape, 1)
        view = tuple(index.get(k, Affine.along(axis)) for k in order)
        table = table.viewed(view, (*wide[:axis], size, *wide[axis + 1 :]), writeable=False)
        positions = trace.array(positions)[(..., *[None] * (len(wide) - first - len(block)))]
        node = trace.gather(table.node, trace.broadcast(positions.node, wide), axis)
    else:
        node = trace.view(a.node, tuple(index[k] for k in range(a.ndim)), shape)
    return Traced(trace, node, a.dtype)


def _checked(a: Traced, items: list[Any]) -> Any:
    """What numpy gives or raises, for elements that take no memory."""
    return np.broadcast_to(np.zeros((), "V0"), a.shape)[tuple(map(hollow, items))]


@rule(operator.getitem, aliasing=True)
def _getitem(trace: FunctionTrace, a: Traced, index: Any) -> Any:
    given = _items(trace, index)
    part, items = _checked(a, given), _spelt_out(a, given)
    if not part.size:  # it has no values to wait for
        return np.zeros(part.shape, a.dtype)
    if all(map(_is_basic, items)):
        found = _sliced(a, items)
    else:
        # Beside an array, an integer counts as one.
        picks = [x is not None and x is not ... and not isinstance(x, slice) for x in given]
        in_place = picks[picks.index(True) :][: sum(picks)] == [True] * sum(picks)
        is_cut = [item is None or isinstance(item, slice) for item in items]
        cut = _sliced(a, [x if own else slice(None) for x, own in zip(items, is_cut, strict=True)])
        items = [
            slice(None) if own else x if isinstance(x, Traced) else np.asarray(x)
            for x, own in zip(items, is_cut, strict=True)
        ]
        found = _picked(cut, items, in_place)
        node = trace.reshape(found.node, part.shape)
        found = Traced(trace, node, a.dtype)
        if all(isinstance(x, TracedScalar) or _is_basic(x) for x in given):  # a view in numpy
            found = a.perhaps_copied(node)
    return TracedScalar(trace, found.node, a.dtype) if isinstance(part, np.generic) else found


@rule(operator.setitem)
def _setitem(trace: FunctionTrace, a: Any, index: Any, value: Any) -> None:
    items = _items(trace, index)
    part = _checked(a, items)
    if not (part.size or any(isinstance(each, Traced) for each in items)):
        return
    value = trace.array(value, a.dtype)
    while value.ndim > part.ndim and len(value) == 1:
        value = value[0]
    arrays = [k for k, item in enumerate(items) if not _is_basic(item)]
    if not arrays:
        copy_to(_sliced(a, _spelt_out(a, items)), value)
    elif len(arrays) == 1 and _is_mask(mask := items[arrays[0]]) and value.size == 1:
        front, back = items[: arrays[0]], items[arrays[0] + 1 :]
        whole = _spelt_out(a, [*front, *[slice(None)] * mask.ndim, *back])
        behind = back if any(x is ... for x in front) else whole[len(front) + mask.ndim :]
        kept = sum(x is None or isinstance(x, slice) for x in behind)
        copy_to(_sliced(a, whole), value.reshape(()), where=mask[(..., *[None] * kept)])
    elif any(isinstance(items[k], Traced) for k in arrays):
        advice = "`x[mask] = 0` can be compiled, and so can `x = np.where(mask, y, x)`"
        raise unsupported("the places of this assignment are only known at run time", advice)
    else:  # numpy tells which element of the value ends up where
        sources = np.full(a.shape, -1, np.int32)
        sources[tuple(items)] = np.arange(value.size, dtype=np.int32).reshape(value.shape)
        copy_to(a, value.ravel()[np.maximum(sources, 0)], where=sources >= 0)


@rule(np.take)
def _take(
    trace: FunctionTrace, a: Any, indices: Any, axis: Any = None, *, mode: str = "raise"
) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    (indices,), size = _items(trace, (indices,)), a.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"`mode` is 'raise', 'wrap' or 'clip', not {mode!r}")
    if _is_mask(indices):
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
    if hollow(test_elements) is test_elements and np.size(test_elements) <= _MOST_RUNS:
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

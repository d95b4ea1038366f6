"""Reading `x[index]`.

Slices are views, and so are constant arrays of indices that count evenly. What remains is one
`gather`. An index that is only known at run time counts from the end if it is negative, and is then
clipped to its axis.
"""

import operator
from typing import Any

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.front.selection import Selection, refuse
from vsm.compiler.front.traced import (
    FunctionTrace,
    Traced,
    TracedScalar,
    common_shape,
    hollow,
    rule,
)
from vsm.compiler.front.views import along
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.form import Node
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


def is_basic(item: Any) -> bool:
    whole = isinstance(item, int | np.integer) and not isinstance(item, bool)
    return whole or isinstance(item, slice) or item is None or item is ...


def items_of(trace: FunctionTrace, index: Any) -> list[Any]:
    """Lists become arrays."""
    items = list(index) if isinstance(index, tuple) else [index]
    for k, item in enumerate(items):
        if isinstance(item, slice) and any(
            isinstance(x, Traced) for x in (item.start, item.stop, item.step)
        ):
            advice = "`x[start + np.arange(n)]` has a fixed length"
            raise unsupported("the bounds of a slice are constants", advice)
        if not (is_basic(item) or isinstance(item, Traced)):
            items[k] = np.asarray(item) if hollow(item) is item else trace.array(item)
    return items


def is_mask(item: Any) -> bool:
    return not is_basic(item) and item.dtype.kind == "b"


def spelt_out(a: Traced, items: list[Any]) -> list[Any]:
    """With an item for each axis, and None for each new one. Masks become positions."""
    if any(is_mask(x) and (isinstance(x, Traced) or not x.ndim) for x in items):
        refuse()
    items = [x for item in items for x in (item.nonzero() if is_mask(item) else [item])]
    at = next((k for k, item in enumerate(items) if item is ...), len(items))
    count = a.ndim - sum(item is not None and item is not ... for item in items)
    return [*items[:at], *[slice(None)] * count, *items[at + 1 :]]


def sliced(a: Traced, items: list[Any]) -> Any:
    index, shape, sizes = [], list[int](), iter(a.shape)
    for item in items:
        kept = range(1) if item is None else range(next(sizes))[item]
        if isinstance(kept, int):
            index.append(Affine(kept))
        else:
            index += [Affine.along(len(shape), kept.step, kept.start)] * (item is not None)
            shape.append(len(kept))
    return a.viewed(tuple(index), tuple(shape))


def within(positions: Any, size: int) -> Any:
    """As `int32`. Those of run time may still lie outside the axis, which `gather` allows."""
    if not isinstance(positions, Traced):
        return (positions % np.int64(size)).astype(np.int32)
    if not np.can_cast(positions.dtype, np.int32):
        positions = positions.clip(-size - 1, size)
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
    arrays = {k: within(items[k], a.shape[k]) for k in axes}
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


def _advanced(a: Traced, given: list[Any], items: list[Any]) -> Any:
    """numpy's advanced indexing, in which an integer counts as an array too."""
    picks = [x is not None and x is not ... and not isinstance(x, slice) for x in given]
    in_place = all(picks[picks.index(True) :][: sum(picks)])
    slices, arrays = [], []
    for item in items:
        is_cut = item is None or isinstance(item, slice)
        slices.append(item if is_cut else slice(None))
        arrays.append(slice(None) if is_cut else np.asarray(item) if is_basic(item) else item)
    return _picked(sliced(a, slices), arrays, in_place)


def checked(a: Traced, items: list[Any]) -> Any:
    """What numpy gives or raises, for elements that take no memory."""
    return np.broadcast_to(np.zeros((), "V0"), a.shape)[tuple(map(hollow, items))]


@rule(operator.getitem, aliasing=True)
def _getitem(trace: FunctionTrace, a: Traced, index: Any) -> Any:
    given = items_of(trace, index)
    part = checked(a, given)
    if len(given) == 1 and isinstance(given[0], Traced) and is_mask(given[0]) and given[0].ndim:
        return Selection.of(a, given[0])
    items = spelt_out(a, given)
    if not part.size:  # it has no values to wait for
        return np.zeros(part.shape, a.dtype)

    def read() -> Node:
        return trace.reshape(_advanced(a, given, items).node, part.shape)

    if all(map(is_basic, items)):
        found = sliced(a, items)
    elif all(isinstance(each, TracedScalar) or is_basic(each) for each in given):
        found = a.picked(tuple(given), read)
    else:
        found = Traced(trace, read(), a.dtype)
    return TracedScalar(trace, found.node, a.dtype) if isinstance(part, np.generic) else found

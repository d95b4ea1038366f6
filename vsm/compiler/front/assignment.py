"""`x[index] = value`, and the functions that assign. `memory` makes every view see the change."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from vsm.compiler.front.indexing import (
    checked,
    is_basic,
    is_mask,
    items_of,
    sliced,
    spelt_out,
    within,
)
from vsm.compiler.front.refusals import missing
from vsm.compiler.front.selection import Selection
from vsm.compiler.front.traced import FunctionTrace, Traced, common_shape, copy_to, rule, sample
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.index import Affine

_FEW = 8  # indices, for which a choice each is cheaper than a look-up


def _under_mask(a: Any, front: list[Any], mask: Any, back: list[Any], value: Any) -> None:
    """The value is one number."""
    whole = spelt_out(a, [*front, *[slice(None)] * mask.ndim, *back])
    behind = back if any(x is ... for x in front) else whole[len(front) + mask.ndim :]
    kept = sum(x is None or isinstance(x, slice) for x in behind)
    copy_to(sliced(a, whole), value.reshape(()), where=mask[(..., *[None] * kept)])


def _matches(a: Any, items: list[Any], value: Any) -> tuple[Any, Any, Any]:
    """Compares each place with each index. One that is out of range matches none.

    Gives a view of `a` with the indexed axes first, whether each index names each place along
    those, and a value for each index.
    """
    trace, shape, items = a.tracer, checked(a, items).shape, spelt_out(a, items)
    axes = [k for k, x in enumerate(items) if not (x is None or isinstance(x, slice))]
    if axes != list(range(axes[0], axes[-1] + 1)):
        raise unsupported("a slice stands between the indices of this assignment", "transpose")
    cut = sliced(a, [slice(None) if k in axes else x for k, x in enumerate(items)])
    block = common_shape(*(items[k] for k in axes))
    target, hits = np.moveaxis(cut, axes, range(len(axes))), []
    for k, places in zip(
        axes, np.indices(target.shape[: len(axes)], np.int32, sparse=True), strict=True
    ):
        positions = within(trace.array(items[k]), cut.shape[k])
        hits.append(np.broadcast_to(positions, block).reshape(-1, *[1] * len(axes)) == places)
    own = range(axes[0], axes[0] + len(block))
    values = np.moveaxis(np.broadcast_to(trace.array(value), shape), own, range(len(block)))
    return target, reduce(operator.and_, hits), values.reshape(-1, *values.shape[len(block) :])


def _at_run_time(a: Any, items: list[Any], value: Any) -> None:
    """Of several values for one place the last one stays, as in numpy."""
    target, hits, values = _matches(a, items, value)
    rest = (..., *[None] * (values.ndim - 1))
    if value.size == 1:
        copy_to(target, value.reshape(()), where=hits.any(0)[rest])
    elif len(values) <= _FEW:
        for hit, own in zip(hits, values.copy(), strict=True):
            copy_to(target, own, where=hit[rest])
    else:
        numbers = np.arange(len(hits), dtype=np.int32).reshape(-1, *[1] * (hits.ndim - 1))
        last = np.where(hits, numbers, -1).max(0)
        copy_to(target, values[last], where=(last >= 0)[rest])


@rule(operator.setitem)
def _setitem(trace: FunctionTrace, a: Any, index: Any, value: Any) -> None:
    items = items_of(trace, index)
    part, arrays = checked(a, items), [k for k, item in enumerate(items) if not is_basic(item)]
    is_known = not any(isinstance(each, Traced) for each in items)
    if is_known and not part.size:
        return
    if len(items) == 1 and not is_known and is_mask(items[0]):
        chosen = Selection.of(a, items[0])
        if isinstance(value, Selection) or np.size(value) > 1:
            copy_to(a, chosen.aligned(value), "unsafe", chosen.mask)
            return
    value = trace.array(value, a.dtype)
    while value.ndim > part.ndim and len(value) == 1:
        value = value[0]
    if not arrays:
        copy_to(sliced(a, spelt_out(a, items)), value)
    elif len(arrays) == 1 and is_mask(items[k := arrays[0]]) and value.size == 1:
        _under_mask(a, items[:k], items[k], items[k + 1 :], value)
    elif is_known:  # numpy tells which element of the value ends up where
        sources = np.full(a.shape, -1, np.int32)
        sources[tuple(items)] = np.arange(value.size, dtype=np.int32).reshape(value.shape)
        copy_to(a, value.ravel()[np.maximum(sources, 0)], where=sources >= 0)
    else:
        _at_run_time(a, items, value)


@rule("at")
def _at(trace: FunctionTrace, ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if ufunc not in (np.add, np.subtract):
        raise missing(ufunc, method="at")
    items = items_of(trace, indices)
    if not isinstance(a, Traced):
        copy_to(a, b)  # refuses
    if all(map(is_basic, items)):
        a[indices] = ufunc(a[indices], b)
        return
    target, hits, values = _matches(a, items, trace.array(b, np.result_type(a.dtype, sample(b))))
    spread = values[(slice(None), *[None] * (hits.ndim - 1))]
    terms = np.where(hits[(..., *[None] * (values.ndim - 1))], spread, values.dtype.type(0))
    ufunc(target, terms.sum(0, terms.dtype), out=target)


@rule(np.copyto)
def _copyto(
    _: FunctionTrace, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    copy_to(dst, src, casting, where)


@rule(np.fill_diagonal)
def _fill_diagonal(trace: FunctionTrace, a: Any, val: Any) -> None:
    if a.ndim != 2:
        raise missing(np.fill_diagonal, " for other arrays than matrices")
    values = trace.array(val, a.dtype).ravel()
    on = trace.inside([Affine.of(0, [(0, sign), (1, -sign)]) for sign in (1, -1)], a.shape)
    copy_to(a, values[np.arange(a.shape[1]) % values.size], where=Traced(trace, on, bool))

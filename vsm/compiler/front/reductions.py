"""Reductions, running totals and statistics."""

from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from vsm.compiler.front.refusals import missing
from vsm.compiler.front.traced import FunctionTrace, Traced, rule, sample
from vsm.compiler.tensor.index import Affine, identity

# The operation of the tensor form for each ufunc that can reduce: on numbers, and on truth values.
_OPS: dict[Any, tuple[str, str]] = {
    np.add: ("add", "maximum"),
    np.multiply: ("multiply", "minimum"),
    **dict.fromkeys((np.maximum, np.fmax, np.logical_or), ("maximum", "maximum")),
    **dict.fromkeys((np.minimum, np.fmin, np.logical_and), ("minimum", "minimum")),
}


def _axes(a: Traced, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _count(a: Traced, axis: Any) -> int:
    return prod(a.shape[k] for k in _axes(a, axis))


def _in_pairs(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    """For the ufuncs that the reduction trees lack."""
    half = a.shape[axis] // 2
    if not half:
        return a
    a = np.moveaxis(a, axis, 0)
    found = _in_pairs(ufunc, ufunc(a[:half], a[half : 2 * half]), 0)
    return np.moveaxis(ufunc(found, a[-1:]) if len(a) % 2 else found, 0, axis)


_ASSOCIATIVE = {*_OPS, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor}
_ASSOCIATIVE |= {np.logaddexp, np.hypot}


@rule("reduce")
def _reduce(
    trace: FunctionTrace,
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if ufunc not in _ASSOCIATIVE:
        raise missing(ufunc, method="reduce")
    a = trace.array(a, ufunc.reduce(sample(a)[None], dtype=dtype).dtype)
    if where is not True:
        given = {} if initial is None else {"initial": initial}
        neutral = ufunc.reduce(sample(a)[None], where=False, **given)  # raises if there is none
        a = np.where(
            where,
            a,
            neutral
            if ufunc.identity is None
            else ufunc.reduce(np.zeros(0, a.dtype), dtype=a.dtype),
        )
    axes = _axes(a, axis if a.ndim else None)
    if ufunc in _OPS:
        a = Traced(trace, trace.reduce(_OPS[ufunc][a.dtype.kind == "b"], a.node, axes), a.dtype)
    for each in axes:
        a = _in_pairs(ufunc, a, each)
    a = a if keepdims else a.squeeze(axes)
    return a if initial is None else ufunc(a, a.dtype.type(initial))


def _total(
    ufunc: np.ufunc,
    trace: FunctionTrace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return _reduce(trace, ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)


def _extreme(
    ufunc: np.ufunc, trace: FunctionTrace, a: Any, axis: Any = None, **options: Any
) -> Any:
    """These have no `dtype`, and `out` in its place."""
    return _total(ufunc, trace, a, axis, **options)


@rule("accumulate")
def _accumulate(
    trace: FunctionTrace, ufunc: np.ufunc, a: Any, axis: int = 0, dtype: Any = None
) -> Any:
    """In each round, an element takes in the one that lies twice as far before it."""
    if ufunc not in _ASSOCIATIVE:
        raise missing(ufunc, method="accumulate")
    result = ufunc.accumulate(sample(a)[None], dtype=dtype).dtype
    a = trace.array(a, result).astype(np.float32 if result == np.float16 else result)
    axis = normalize_axis_index(axis, a.ndim)
    for power in range((a.shape[axis] - 1).bit_length()):
        index = [*identity(a.shape)]
        index[axis] = Affine.along(axis, 1, -(1 << power))
        before = Traced(trace, trace.view(a.node, tuple(index), a.shape), a.dtype)
        has_one = Traced(trace, trace.inside([index[axis]], a.shape), bool)
        a = np.where(has_one, ufunc(before, a), a)
    return a.astype(result)


def _running(
    ufunc: np.ufunc, trace: FunctionTrace, a: Any, axis: Any = None, dtype: Any = None
) -> Any:
    return _accumulate(trace, ufunc, a.ravel() if axis is None else a, axis or 0, dtype)


# The chip has no NaN to leave out.
for _meaning, _ufunc, _functions in (
    (_total, np.add, (np.sum, np.nansum)),
    (_total, np.multiply, (np.prod, np.nanprod)),
    (_extreme, np.maximum, (np.max, np.amax, np.nanmax)),
    (_extreme, np.minimum, (np.min, np.amin, np.nanmin)),
    (_extreme, np.logical_or, (np.any,)),
    (_extreme, np.logical_and, (np.all,)),
    (_running, np.add, (np.cumsum, np.nancumsum)),
    (_running, np.multiply, (np.cumprod, np.nancumprod)),
):
    rule(*_functions)(partial(_meaning, _ufunc))


def _counted(a: Any, axis: Any, keepdims: bool, where: Any, dtype: Any) -> Any:
    if where is True:
        return float(_count(a, axis))
    chosen = np.broadcast_to(a.tracer.array(where), a.shape)
    return chosen.sum(axis, np.int32, keepdims=keepdims).astype(dtype)


@rule(np.mean, np.nanmean)
def _mean(
    trace: FunctionTrace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    a, result = trace.array(a), np.mean(sample(a), dtype=dtype).dtype
    wide = np.float32 if result == np.float16 else result
    total = a.sum(axis, wide, keepdims=keepdims, where=where)
    return (total / _counted(a, axis, keepdims, where, wide)).astype(result)


@rule(np.var, np.nanvar)
def _var(
    _: FunctionTrace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Any:
    squares = np.square(a - a.mean(axis, dtype, keepdims=True))
    return squares.sum(axis, dtype, keepdims=keepdims) / max(_count(a, axis) - float(ddof), 0)


rule(np.std, np.nanstd)(lambda _, *arguments, **options: np.sqrt(np.var(*arguments, **options)))


@rule(np.cov)
def _cov(
    trace: FunctionTrace,
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
) -> Any:
    given = (trace.array(each, float) for each in (m, y) if each is not None)
    rows = np.vstack([each if rowvar else each.T for each in given])
    rows = rows - rows.mean(1, keepdims=True)
    return (rows @ rows.T).squeeze() / (rows.shape[1] - (not bias if ddof is None else ddof))


@rule(np.corrcoef)
def _corrcoef(trace: FunctionTrace, x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.atleast_2d(_cov(trace, x, y, rowvar))
    scale = covariance.diagonal() ** -0.5
    return (covariance * scale * scale[:, None]).clip(-1, 1).squeeze()


def _position(
    best: Any, _: FunctionTrace, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if axis is None:
        return _position(best, _, a.ravel(), 0).reshape((1,) * a.ndim * keepdims)
    axis = normalize_axis_index(axis, a.ndim)
    index = np.arange(a.shape[axis], dtype=np.int32).reshape(-1, *[1] * (a.ndim - 1 - axis))
    found = np.where(a == best(a, axis, keepdims=True), index, len(index))
    return found.min(axis, keepdims=keepdims).astype(np.intp)


rule(np.argmax, np.nanargmax)(partial(_position, np.max))
rule(np.argmin, np.nanargmin)(partial(_position, np.min))


@rule(np.ptp)
def _ptp(_: FunctionTrace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@rule(np.count_nonzero)
def _count_nonzero(_: FunctionTrace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, np.int32, keepdims=keepdims).astype(np.intp)


@rule(np.average)
def _average(
    trace: FunctionTrace, a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    dtype = np.average(sample(a), weights=sample(weights)).dtype
    a, weights = trace.array(a, dtype), trace.array(weights, dtype)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[k] for k in _axes(a, axis)):
            raise ValueError("the weights have neither the array's shape nor that of `axis`")
        weights = np.moveaxis(
            weights[(..., *[None] * (a.ndim - weights.ndim))], range(weights.ndim), _axes(a, axis)
        )
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def _floats(a: Any) -> Any:
    return a if a.dtype.kind == "f" else a.astype(float)


@rule(np.linalg.vector_norm)
def _vector_norm(
    _: FunctionTrace, x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Any:
    x, over = _floats(x), {"axis": axis, "keepdims": keepdims}
    norms = {
        0: lambda: (x != 0).astype(x.dtype).sum(**over),
        1: lambda: abs(x).sum(**over),
        2: lambda: np.sqrt((x * x).sum(**over)),
        np.inf: lambda: abs(x).max(**over),
        -np.inf: lambda: abs(x).min(**over),
    }
    return norms[ord]() if ord in norms else (abs(x) ** float(ord)).sum(**over) ** (1 / float(ord))


@rule(np.linalg.norm)
def _norm(
    trace: FunctionTrace, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    axes = _axes(x, axis)
    if ord is not None or axis is not None:
        np.linalg.norm(np.ones((1,) * x.ndim), ord, axis)  # raises what numpy would
    if ord in (None, "fro") or len(axes) == 1:
        return _vector_norm(
            trace, x, axis=axes, keepdims=keepdims, ord=2 if ord in (None, "fro") else ord
        )
    if ord in (2, -2, "nuc"):
        raise missing(np.linalg.norm, f" with `ord={ord!r}`, which needs singular values")
    sums = abs(_floats(x)).sum(axes[abs(ord) != 1], keepdims=True)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)

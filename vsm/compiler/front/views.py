"""The functions that numpy answers with a view, or with a new array that holds given values."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from vsm.compiler.front.traced import (
    FunctionTrace,
    Traced,
    TracedScalar,
    common_shape,
    hollow,
    rule,
    sample,
)
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.index import Affine, identity

_aliasing = partial(rule, aliasing=True)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def _permuted(function: Any, _: FunctionTrace, a: Traced, *arguments: Any, **options: Any) -> Any:
    """numpy permutes a stand-in, whose strides then tell where each axis went."""
    probe = as_strided(np.zeros(a.ndim**2 + 1, "u1"), (2,) * a.ndim, range(a.ndim))
    order = function(probe, *arguments, **options).strides
    index = tuple(Affine.along(order.index(axis)) for axis in range(a.ndim))
    return a.viewed(index, tuple(a.shape[axis] for axis in order)) if a.ndim else a


def _reshaped(
    function: Any, trace: FunctionTrace, a: Traced, *arguments: Any, **options: Any
) -> Any:
    orders = {each for each in (*arguments, *options.values()) if isinstance(each, str)}
    if orders - {"C", "F"}:
        raise unsupported("the order of an array in memory is not known", 'give "C" or "F"')
    shape = function(a.hollow, *arguments, **options).shape
    if isinstance(a, TracedScalar):
        return trace.array(a).reshaped(shape) if shape else a
    found = a.T.reshaped(shape[::-1]).T if "F" in orders else a.reshaped(shape)
    if options.get("copy"):
        return found.copy()
    return found.perhaps_copied() if function is np.ravel else found


def _each_reshaped(function: Any, trace: FunctionTrace, *arrays: Any) -> Any:
    found = tuple(trace.array(a).reshaped(function(hollow(a)).shape) for a in arrays)
    return found if len(found) > 1 else found[0]


def _told(function: Any, _: FunctionTrace, *arguments: Any, **options: Any) -> Any:
    return function(*map(hollow, arguments), **options)


def _made(function: Any, trace: FunctionTrace, *arguments: Any, **options: Any) -> Any:
    """A constant that was asked for with `like=`."""
    return trace.array(function(*arguments, **options))


def _parts(
    function: Any, _: FunctionTrace, ary: Any, indices_or_sections: Any, axis: int = 0
) -> Any:
    axis = normalize_axis_index(axis, ary.ndim)
    parts = function(np.arange(ary.shape[axis]), indices_or_sections)
    return [ary[along(axis, slice(x[0], x[-1] + 1) if x.size else slice(0))] for x in parts]


for _meaning, _functions in (
    (_permuted, (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)),
    (_reshaped, (np.reshape, np.ravel, np.squeeze, np.expand_dims)),
    (_each_reshaped, (np.atleast_1d, np.atleast_2d, np.atleast_3d)),
    (_told, (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)),
    (_told, (np.triu_indices_from, np.tril_indices_from, np.diag_indices_from)),
    (_made, (np.arange, np.eye, np.identity, np.tri)),
    (_parts, (np.split, np.array_split)),
):
    for _function in _functions:
        _aliasing(_function)(partial(_meaning, _function))
_aliasing(np.vsplit)(lambda _, a, parts: np.split(a, parts, 0))
_aliasing(np.hsplit)(lambda _, a, parts: np.split(a, parts, int(a.ndim > 1)))
_aliasing(np.dsplit)(lambda _, a, parts: np.split(a, parts, 2))
_aliasing(np.flipud)(lambda _, m: np.flip(m, 0))
_aliasing(np.fliplr)(lambda _, m: np.flip(m, 1))
_aliasing(np.real)(lambda _, val: val)
_aliasing(np.astype)(lambda _, x, dtype, copy=True: x.astype(dtype, copy=copy))
_aliasing(np.copy)(lambda trace, a, order="K": trace.array(a).copy())
if hasattr(np, "unstack"):  # since numpy 2.1
    _aliasing(np.unstack)(lambda _, x, axis=0: tuple(np.moveaxis(x, axis, 0)))


@_aliasing(np.asarray, np.asanyarray)
def _asarray(trace: FunctionTrace, a: Any, dtype: Any = None, order: str = "K") -> Any:
    return trace.array(a, dtype)


@_aliasing(np.array)
def _array(trace: FunctionTrace, object: Any, dtype: Any = None) -> Any:
    return trace.array(object, dtype).copy()


@_aliasing(np.full)
def _full(
    trace: FunctionTrace, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C"
) -> Any:
    return np.broadcast_to(trace.array(fill_value, dtype), shape).copy()


@_aliasing(np.full_like)
def _full_like(
    trace: FunctionTrace,
    a: Traced,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    *,
    shape: Any = None,
) -> Any:
    return _full(trace, a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _filled(
    value: int, trace: FunctionTrace, shape: Any, dtype: Any = None, order: str = "C"
) -> Any:
    return _full(trace, shape, value, dtype or float)


def _filled_like(
    value: int,
    trace: FunctionTrace,
    a: Traced,
    dtype: Any = None,
    order: str = "K",
    *,
    shape: Any = None,
) -> Any:
    return _full_like(trace, a, value, dtype, shape=shape)


_aliasing(np.zeros, np.empty)(partial(_filled, 0))
_aliasing(np.ones)(partial(_filled, 1))
_aliasing(np.zeros_like, np.empty_like, np.imag)(partial(_filled_like, 0))
_aliasing(np.ones_like)(partial(_filled_like, 1))


@_aliasing(np.broadcast_to)
def _broadcast_to(trace: FunctionTrace, array: Any, shape: Any) -> Any:
    shape = np.broadcast_to(array.hollow, shape).shape
    return array.viewed(identity(shape)[len(shape) - array.ndim :], shape, writeable=False)


@_aliasing(np.broadcast_arrays)
def _broadcast_arrays(trace: FunctionTrace, *arrays: Any) -> Any:
    shape = common_shape(*arrays)
    return tuple(np.broadcast_to(trace.array(each), shape) for each in arrays)


@_aliasing(np.meshgrid)
def _meshgrid(trace: FunctionTrace, *xi: Any, indexing: Any = "xy", sparse: bool = False) -> Any:
    shapes = (x.shape for x in np.meshgrid(*map(hollow, xi), indexing=indexing, sparse=True))
    lines = [trace.array(x).reshape(shape) for x, shape in zip(xi, shapes, strict=True)]
    return tuple(each.copy() for each in (lines if sparse else np.broadcast_arrays(*lines)))


@_aliasing(np.flip)
def _flip(_: FunctionTrace, m: Traced, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@_aliasing(np.rot90)
def _rot90(_: FunctionTrace, m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _turn in range(k % 4):
        m = np.flip(m, second).swapaxes(first, second)
    return m


@_aliasing(np.diagonal)
def _diagonal(_: FunctionTrace, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    shape = a.hollow.diagonal(offset, axis1, axis2).shape
    starts = (max(-offset, 0), max(offset, 0))
    index = (*identity(shape)[:-1], *(Affine.along(len(shape) - 1, 1, each) for each in starts))
    return np.moveaxis(a, (axis1, axis2), (-2, -1)).viewed(index, shape, writeable=False)


@_aliasing(sliding_window_view)
def _windows(_: FunctionTrace, x: Traced, window_shape: Any, axis: Any = None) -> Any:
    shape = sliding_window_view(x.hollow, window_shape, axis).shape
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    within = list(enumerate(axes, x.ndim))
    index = tuple(
        Affine.of(0, [(k, 1), *((own, 1) for own, over in within if over == k)])
        for k in range(x.ndim)
    )
    return x.viewed(index, shape, writeable=False)


@rule(np.linspace)
def _linspace(
    trace: FunctionTrace, start: Any, stop: Any, num: int = 50, endpoint: bool = True
) -> Any:
    dtype = np.linspace(sample(start), sample(stop), 1).dtype
    start, stop = np.broadcast_arrays(trace.array(start, dtype), trace.array(stop, dtype))
    shares = np.linspace(0, 1, num, endpoint, dtype=dtype).reshape(-1, *[1] * start.ndim)
    return np.where(shares == 1, stop, start + shares * (stop - start))

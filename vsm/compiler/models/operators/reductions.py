"""Operators that work along axes."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from vsm.compiler.models.operators.table import Known, Tensor, operator

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL2": lambda x, axes, keepdims: np.sqrt(np.sum(x * x, axes, keepdims=keepdims)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceSum": lambda x, axes, keepdims: np.sum(x, axes, x.dtype, keepdims=keepdims),
}


def _reduce(
    function: Callable[..., Any],
    x: Tensor,
    axes: Known = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = axes or (() if noop_with_empty_axes else range(x.ndim))
    return function(x, tuple(chosen), keepdims=bool(keepdims)).astype(x.dtype)


def _position(
    function: Callable[..., Any],
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    found = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
    return (x.shape[axis] - 1 - found if select_last_index else found).astype(np.int64)


for _name, _function in _REDUCTIONS.items():
    operator(_name)(partial(_reduce, _function))
operator("ArgMax")(partial(_position, np.argmax))
operator("ArgMin")(partial(_position, np.argmin))


@operator("CumSum")
def cumsum(x: Tensor, axis: Known, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = np.ravel(axis).item()
    x = np.moveaxis(x, axis, -1)[..., :: -1 if reverse else 1]
    if exclusive:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 0)])[..., :-1]
    return np.moveaxis(np.cumsum(x, -1, x.dtype)[..., :: -1 if reverse else 1], -1, axis)


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    x = x - x.max(axis, keepdims=True)
    # The sum less 1, which keeps the digits of a probability that is close to 1.
    ties = (x == 0).astype(x.dtype).sum(axis, keepdims=True) - 1
    return x - np.log1p(np.where(x == 0, 0, np.exp(x)).sum(axis, keepdims=True) + ties)


def _over_the_rest(function: Callable[..., Any], x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, all axes from `axis` on count as one."""
    return function(x.reshape(*x.shape[:axis], prod(x.shape[axis:]))).reshape(x.shape)


operator("Softmax")(partial(_over_the_rest, softmax))
operator("LogSoftmax")(partial(_over_the_rest, log_softmax))

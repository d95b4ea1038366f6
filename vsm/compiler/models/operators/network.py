"""Products, convolutions, pools and normalisations."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from vsm.compiler.models.operators.table import Tensor, operator
from vsm.compiler.origin import unsupported


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    y = y if c is None or not beta else y + (c if beta == 1 else beta * c)
    return y.astype(a.dtype)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *inputs)


class _Window(NamedTuple):
    """The attributes that convolutions and pools share. They concern the last axes of an array."""

    kernel_shape: list[int]
    strides: list[int] | None = None
    dilations: list[int] | None = None
    pads: list[int] | None = None
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.kernel_shape), 0))

    def _along(self, axis: int) -> tuple[int, int, int]:
        """The stride, the dilation, and the elements from a window's first to its last."""
        stride, gap = (each[axis] if each else 1 for each in (self.strides, self.dilations))
        if min(stride, gap, self.kernel_shape[axis]) < 1:
            raise ValueError("a window's sizes, strides and dilations are positive")
        return stride, gap, (self.kernel_shape[axis] - 1) * gap + 1

    def _padding(self, axis: int, size: int) -> tuple[int, int, int]:
        """Before and after, and what the last window of `ceil_mode` reaches beyond that."""
        stride, _, span = self._along(axis)
        if self.auto_pad.startswith("SAME"):
            total = max(0, (size - 1) // stride * stride + span - size)
            before = (total + (self.auto_pad == "SAME_LOWER")) // 2
            return before, total - before, 0
        if self.auto_pad == "VALID":
            return 0, 0, 0
        before, after = (self.pads[k] if self.pads else 0 for k in (axis - len(self.axes), axis))
        last = before + size + after - span
        beyond = -last % stride
        return before, after, beyond if self.ceil_mode and last + beyond < before + size else 0

    def over(self, x: Tensor, fill: Any = 0, overhang: Any = None) -> Tensor:
        """[..., *sizes] as [..., *positions, *window], with `fill` for the padding."""
        front = [(0, 0)] * (x.ndim - len(self.axes))
        ends = [self._padding(axis, x.shape[axis]) for axis in self.axes]
        if overhang is None:
            x = np.pad(x, front + [(a, b + c) for a, b, c in ends], constant_values=fill)
        else:
            x = np.pad(x, front + [(a, b) for a, b, _ in ends], constant_values=fill)
            x = np.pad(x, front + [(0, c) for *_, c in ends], constant_values=overhang)
        strides, gaps, spans = zip(*map(self._along, self.axes), strict=True)
        steps = (slice(None, None, step) for step in (*strides, *gaps))
        windows: Tensor = sliding_window_view(x, spans, self.axes)
        return windows[..., *steps]


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.ndim - 2))


@operator("Conv")
def conv(x: Tensor, w: Tensor, bias: Tensor = None, *, group: int = 1, **window: Any) -> Tensor:
    own = _Window(**{**window, "kernel_shape": w.shape[2:]})
    if x.shape[1] != group * w.shape[1]:
        raise ValueError(f"the weights are for {group * w.shape[1]} channels, not {x.shape[1]}")
    at, within, groups = "pqrstu"[: x.ndim - 2], "PQRSTU"[: x.ndim - 2], "g" * (group > 1)
    if groups:
        x, w = x.reshape(len(x), group, -1, *x.shape[2:]), w.reshape(group, -1, *w.shape[1:])
    equation = f"n{groups}c{at}{within},{groups}mc{within}->n{groups}m{at}"
    y = np.einsum(equation, own.over(x), w, optimize=True)
    y = y.reshape(len(y), -1, *y.shape[-len(at) :])
    return y if bias is None else y + _by_channel(bias, y)


@operator("MaxPool")
def max_pool(x: Tensor, *, outputs: int, storage_order: int = 0, **window: Any) -> Tensor:
    own = _Window(**window)
    windows = own.over(x, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    y = windows.max(own.axes)
    if outputs == 1:
        return y
    sizes = x.shape[2:]
    places = np.arange(prod(sizes), dtype=np.int32).reshape(sizes, order="CF"[storage_order])  # type: ignore[call-overload]
    planes = np.arange(0, x.size, prod(sizes)).reshape(*x.shape[:2], *[1] * len(sizes))
    found = np.where(windows == np.expand_dims(y, own.axes), own.over(places, x.size), x.size)
    return y, found.min(own.axes).astype(np.int64) + planes.astype(np.int64)


@operator("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **window: Any) -> Tensor:
    own = _Window(**window)
    counts = own.over(np.ones(x.shape[2:], x.dtype), count_include_pad, 0).sum(own.axes)
    # What `ceil_mode` adds is no padding to PyTorch. It has no dilations to settle this case.
    if count_include_pad and max(own.dilations or [1]) > 1 and counts.min() < counts.max():
        raise unsupported("runtimes differ on what a dilated window counts beyond the padding", "")
    return own.over(x).sum(own.axes) / counts


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


def _widened(x: Tensor) -> Tensor:
    """Statistics are taken in singles at least."""
    return x.astype(np.result_type(x.dtype, np.float32))


@operator("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    running = []
    if training_mode:
        axes = (0, *range(2, x.ndim))
        own = _widened(x).mean(axes), _widened(x).var(axes)
        pairs = zip((mean, var), own, strict=True)
        running = [(a * momentum + b * (1 - momentum)).astype(a.dtype) for a, b in pairs]
        mean, var = own
    factor = scale / np.sqrt(_widened(var) + epsilon)
    y = (x - _by_channel(mean, x)) * _by_channel(factor, x) + _by_channel(bias, x)
    return y.astype(x.dtype), *running


def _standardized(x: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Over the axes from `axis` on. Also returns the mean and the inverse of the deviation."""
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    mean = _widened(x).mean(axes, keepdims=True)
    centred = x - mean
    inverse = ((centred * centred).mean(axes, keepdims=True) + epsilon) ** -0.5
    return (centred * inverse).astype(x.dtype), mean, inverse


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    y, *statistics = _standardized(x, axis, epsilon)
    y = y * scale if bias is None else y * scale + bias
    return y, *(each.astype(np.float32) for each in statistics)


@operator("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return _standardized(x, 2, epsilon)[0] * _by_channel(scale, x) + _by_channel(bias, x)


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    squares = np.square(_widened(x)).mean(axes, keepdims=True)
    return (x * (squares + epsilon) ** -0.5).astype(scale.dtype) * scale

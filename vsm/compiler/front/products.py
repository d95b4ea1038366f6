"""Products that sum over axes. Each is a contraction of two broadcast views."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from vsm.compiler.front.mathematics import by_squaring
from vsm.compiler.front.refusals import missing
from vsm.compiler.front.traced import FunctionTrace, Traced, hollow, rule
from vsm.compiler.tensor.builder import chip_type
from vsm.compiler.tensor.index import Affine

Labels = Sequence[Any]  # a name for each axis
Factor = tuple[Any, Labels]


def _sum_of_products(x: Any, y: Any, axes: Sequence[int]) -> Any:
    """Of two arrays with one dtype and one number of axes."""
    trace, dtype, shape = x.tracer, x.dtype, np.broadcast_shapes(x.shape, y.shape)
    if dtype.kind != "f":
        return (x * y).sum(tuple(axes), dtype)
    factors = (trace.broadcast(each.node, shape) for each in (x, y))
    sums = trace.contract(*factors, axes, trace.precision)
    return Traced(trace, trace.cast(sums, chip_type(dtype)), dtype).squeeze(tuple(axes))


def _aligned(a: Any, own: Labels, labels: Labels) -> Any:
    """A view with an axis for each of the `labels`. One that it has twice is a diagonal."""
    sizes = dict(zip(own, a.shape, strict=True))
    if tuple(map(sizes.get, own)) != a.shape:
        raise ValueError(f"axes with the same subscript have different lengths in {a.shape}")
    index = tuple(Affine.along(labels.index(each)) for each in own)
    return a.viewed(index, tuple(sizes.get(each, 1) for each in labels))


def _contracted(factors: Sequence[Factor], kept: Labels) -> Any:
    """Of one or two factors. An axis that only one of two has is summed first."""
    summed = list(dict.fromkeys(x for _, own in factors for x in own if x not in kept))
    arrays = [_aligned(a, own, [*kept, *summed]) for a, own in factors]
    axes = tuple(range(len(kept), len(kept) + len(summed)))
    if len(arrays) == 1:
        return arrays[0].sum(axes, arrays[0].dtype) if axes else arrays[0]
    alone = tuple(k for k in axes if min(a.shape[k] for a in arrays) == 1)
    x, y = (a.sum(alone, a.dtype, keepdims=True) for a in arrays)
    return _sum_of_products(x, y, axes)


def _promoted(trace: FunctionTrace, *values: Any) -> list[Any]:
    dtype = np.result_type(*(np.asarray(hollow(each)) for each in values))
    return [trace.array(each, dtype) for each in values]


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """`einsum` also takes a list of numbers after each array."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]
    letters: dict[Any, str] = {...: "...", **dict(enumerate(sorted(ascii_letters)))}
    lists = [*operands[1::2], *operands[len(operands) // 2 * 2 :]]
    terms = ["".join(letters[x] for x in each) for each in lists]
    count = len(operands) // 2
    return "->".join([",".join(terms[:count]), *terms[count:]]), operands[: 2 * count : 2]


def _labels(term: str, ndim: int) -> list[Any]:
    """The axes under `...` are numbered from the last."""
    front, dots, back = term.partition("...")
    return [*front, *range(len(front + back) - ndim if dots else 0, 0), *back]


@rule(np.einsum, aliasing=True)
def _einsum(trace: FunctionTrace, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    """Three factors or more are always taken in pairs, in the cheapest order that numpy finds."""
    text, values = _subscripts(operands)
    arrays = _promoted(trace, *values) if dtype is None else [trace.array(x, dtype) for x in values]
    ndim = np.einsum(text, *(np.ones((1,) * a.ndim) for a in arrays)).ndim
    terms, arrow, result = text.partition("->")
    once = sorted(x for x, count in Counter(terms).items() if count == 1 and x.isalpha())
    kept = _labels(result if arrow else "..." + "".join(once), ndim)
    factors = [(a, _labels(x, a.ndim)) for a, x in zip(arrays, terms.split(","), strict=True)]
    path, _ = np.einsum_path(text, *(a.hollow for a in arrays), optimize=("greedy", 2**62))
    for step in path[1:]:
        taken = [factors.pop(k) for k in sorted(step, reverse=True)][::-1]
        while len(taken) > 2 or (factors and len(taken) == 2):
            pair, taken = taken[:2], taken[2:]
            needed = {*kept, *(x for _, own in (*factors, *taken) for x in own)}
            labels = list(dict.fromkeys(x for _, own in pair for x in own if x in needed))
            taken.insert(0, (_contracted(pair, labels), labels))
        factors += taken
    found = _contracted(factors, kept)
    return found if found.ndim else found[()]


@rule(np.tensordot, np.linalg.tensordot, aliasing=True)
def _tensordot(trace: FunctionTrace, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = _promoted(trace, a, b)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    ours, theirs = normalize_axis_tuple(ours, a.ndim), normalize_axis_tuple(theirs, b.ndim)
    if [a.shape[k] for k in ours] != [b.shape[k] for k in theirs]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ in the axes to sum over")
    labels = [ours[theirs.index(k)] if k in theirs else a.ndim + k for k in range(b.ndim)]
    kept = [each for each in (*range(a.ndim), *labels) if each not in ours]
    return trace.array(_contracted([(a, range(a.ndim)), (b, labels)], kept))


@rule(np.matmul, np.linalg.matmul)
def _matmul(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = _promoted(trace, a, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        np.matmul(a.hollow, b.hollow)  # raises
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    return _sum_of_products(a[..., None], b[..., None, :, :], [max(a.ndim, b.ndim) - 1])


@rule(np.dot)
def _dot(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = _promoted(trace, a, b)
    if not (a.ndim and b.ndim):
        return a * b
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


@rule(np.inner)
def _inner(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = _promoted(trace, a, b)
    return np.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@rule(np.vdot)
def _vdot(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = _promoted(trace, a, b)
    return np.tensordot(a, b.reshape(a.shape), a.ndim)


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(trace: FunctionTrace, a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(each, axis, -1) for each in _promoted(trace, a, b))
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


rule("matvec")(lambda trace, _, a, b: (a @ trace.array(b)[..., None])[..., 0])
rule("vecmat")(lambda trace, _, a, b: (trace.array(a)[..., None, :] @ b)[..., 0, :])


@rule("outer")
def _each_with_each(trace: FunctionTrace, ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = trace.array(a), trace.array(b)
    return ufunc(a[(..., *[None] * b.ndim)], b)


@rule(np.outer, np.linalg.outer)
def _outer(trace: FunctionTrace, a: Any, b: Any) -> Any:
    return trace.array(a).reshape(-1, 1) * trace.array(b).ravel()


@rule(np.kron)
def _kron(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = _promoted(trace, a, b)
    axes = range(2 * max(a.ndim, b.ndim))
    x = _aligned(a, axes[::2][len(axes) // 2 - a.ndim :], axes)
    y = _aligned(b, axes[1::2][len(axes) // 2 - b.ndim :], axes)
    return (x * y).reshape(np.multiply(x.shape[::2], y.shape[1::2]))


@rule(np.trace)
def _trace(
    _: FunctionTrace, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Any:
    return a.diagonal(offset, axis1, axis2).sum(-1, dtype)


@rule(np.cross, np.linalg.cross)
def _cross(trace: FunctionTrace, a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(each, axis, -1) for each in _promoted(trace, a, b))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError("a cross product takes vectors of three elements")
    parts = [a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axis)


@rule(np.linalg.multi_dot)
def _multi_dot(trace: FunctionTrace, arrays: Any) -> Any:
    terms = [[k, k + 1] for k in range(len(arrays))]
    terms[0], terms[-1] = terms[0][-np.ndim(arrays[0]) :], terms[-1][: np.ndim(arrays[-1])]
    return _einsum(trace, *(x for pair in zip(arrays, terms, strict=True) for x in pair))


@rule(np.linalg.matrix_power)
def _matrix_power(trace: FunctionTrace, a: Any, n: int) -> Any:
    if n < 0:
        raise missing(np.linalg.inv)
    eye = trace.array(np.eye(a.shape[-1], dtype=a.dtype))
    return by_squaring(np.matmul, a, n) if n else np.broadcast_to(eye, a.shape)


@rule(np.correlate)
def _correlate(trace: FunctionTrace, a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _promoted(trace, a, v)
    np.correlate(np.ones((1,) * a.ndim), np.ones((1,) * v.ndim), mode)  # type: ignore[call-overload]
    if len(a) < len(v):
        return _correlate(trace, v, a, mode)[::-1]
    most = len(v) - 1
    widths = {"valid": (0, 0), "same": (len(v) // 2, most // 2), "full": (most, most)}[mode]
    return sliding_window_view(np.pad(a, widths), len(v)) @ v


@rule(np.convolve)
def _convolve(trace: FunctionTrace, a: Any, v: Any, mode: str = "full") -> Any:
    v, a = sorted(map(np.atleast_1d, _promoted(trace, v, a)), key=len)
    return _correlate(trace, a, v[::-1], mode)

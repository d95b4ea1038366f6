"""What each numpy function means in nodes. Those that others can express are written in numpy."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from vsm.compiler.front.traced import RULES, FunctionTrace, Traced
from vsm.compiler.lanes.operations import COMPARISONS, IN_WORDS, OPERATIONS
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.builder import chip_type, converted
from vsm.compiler.tensor.form import FLOATS, QUICK, SIGNED
from vsm.compiler.tensor.index import Shape

_ON_TRUTH = {"add": "bitwise_or", "multiply": "bitwise_and", "invert": "logical_not"}
_ON_TRUTH |= {f"logical_{name}": f"bitwise_{name}" for name in ("and", "or", "xor")}
_SAME_AS = {"fmax": "maximum", "fmin": "minimum", "fabs": "absolute"}
_MOST_POWER = 1024

Rule = TypeVar("Rule", bound=Callable[..., Any])


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(meaning: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, meaning))
        return meaning

    return register


def _hollow(value: Any) -> Any:
    return value.hollow if isinstance(value, Traced) else value


def _sample(value: Any) -> Any:
    """One element, of which numpy tells the dtype of a result. Python's numbers stay weak."""
    weak = type(value) in (int, float)
    return value if weak else np.ones((), np.asarray(_hollow(value)).dtype)


def _shape(*values: Any) -> Shape:
    return np.broadcast_shapes(*(np.shape(_hollow(value)) for value in values))


def traced(trace: FunctionTrace, value: Any, dtype: Any = None) -> Traced:
    own = np.asarray(_hollow(value))
    dtype = own.dtype if dtype is None else np.dtype(dtype)
    return Traced(trace, trace.node(value, dtype, own.shape), dtype)


def _compared_as(inputs: tuple[Any, ...], promoted: np.dtype[Any]) -> np.dtype[Any]:
    """A comparison with constants needs no promotion if the array's own type holds them."""
    arrays = [each for each in inputs if isinstance(each, Traced)]
    if len(arrays) > 1 or arrays[0].dtype.kind == "b" or arrays[0].dtype == np.float16:
        return promoted
    values = np.asarray(next(each for each in inputs if not isinstance(each, Traced)))
    held = converted(values, chip_type(arrays[0].dtype))
    exact = promoted.kind == arrays[0].dtype.kind and (held == values).all()
    return arrays[0].dtype if exact else promoted


def _is_beyond(number: Any, array: Any) -> bool:
    """Whether it is a Python integer outside the range of an array of integers."""
    if type(number) is not int or not isinstance(array, Traced) or array.dtype.kind not in "iu":
        return False
    return not np.iinfo(array.dtype).min <= number <= np.iinfo(array.dtype).max


def _across_signs(ufunc: np.ufunc, *arrays: Traced) -> Any:
    """A comparison of signed integers with `uint64`. No type holds both."""
    signed = next(each for each in arrays if each.dtype.kind == "i")
    if_negative = ufunc(*(-1 if each is signed else 0 for each in arrays))
    return np.where(signed < 0, if_negative, ufunc(*(each.astype(np.uint64) for each in arrays)))


def _lanewise(ufunc: np.ufunc, trace: FunctionTrace, *inputs: Any) -> Any:
    if ufunc.__name__ in COMPARISONS and (_is_beyond(*inputs) or _is_beyond(*inputs[::-1])):
        answer = ufunc(*map(_sample, inputs))  # the same for every element
        return traced(trace, np.broadcast_to(answer, _shape(*inputs)))
    kinds = [type(x) if type(x) in (int, float) else _sample(x).dtype for x in inputs]
    *types, result = ufunc.resolve_dtypes((*kinds, None))
    name, shape = _SAME_AS.get(ufunc.__name__, ufunc.__name__), _shape(*inputs)
    if name.startswith("logical_"):
        types = [np.dtype(bool)] * len(types)
    if {each.kind for each in types} == {"i", "u"}:
        return _across_signs(ufunc, *(traced(trace, each) for each in inputs))
    if len(set(types)) > 1:
        raise unsupported(f"`np.{name}` of {' and '.join(map(str, types))} cannot be compiled")
    common = _compared_as(inputs, types[0]) if name in COMPARISONS else types[0]
    nodes = [trace.node(each, common, shape) for each in inputs]
    if common.kind == "b":
        name = _ON_TRUTH.get(name, name)
        arrays = (node for node, x in zip(nodes, inputs, strict=True) if isinstance(x, Traced))
        nodes = list(map(partial(trace.cast, dtype=next(arrays).dtype), nodes))
    own = nodes[0].dtype
    if name in COMPARISONS:
        node = trace.lanewise(name, *nodes, dtype=SIGNED[own.width])
    elif own.width == 16 and (name, own.kind == "float") in IN_WORDS:
        wide = (FLOATS if own.kind == "float" else SIGNED)[32]
        node = trace.cast(trace.lanewise(name, *(trace.cast(x, wide) for x in nodes)), own)
    else:
        node = trace.lanewise(name, *nodes)
    return Traced(trace, node, result)


for _name in {*OPERATIONS, *_ON_TRUTH, *_SAME_AS} - {"where", *QUICK.values()}:
    RULES[getattr(np, _name)] = partial(_lanewise, getattr(np, _name))


@rule(np.where)
def _where(trace: FunctionTrace, condition: Any, x: Any, y: Any) -> Traced:
    dtype, shape = np.where(True, _sample(x), _sample(y)).dtype, _shape(condition, x, y)
    yes, no = (trace.node(each, dtype, shape) for each in (x, y))
    truth = trace.node(condition, np.dtype(bool), shape)
    return Traced(trace, trace.where(truth, yes, trace.cast(no, yes.dtype)), dtype)


@rule(np.power)
def _power(trace: FunctionTrace, x: Any, exponent: Any) -> Any:
    known = not isinstance(exponent, Traced) and np.ndim(exponent) == 0
    if not known or abs(exponent) > _MOST_POWER or (exponent % 1 and abs(exponent) != 0.5):
        advice = "for positive x, write `np.exp(y * np.log(x))`"
        raise unsupported(f"an exponent is 0.5, -0.5 or a whole number up to {_MOST_POWER}", advice)
    x = x.astype(np.power(_sample(x), exponent).dtype)
    result: Any = np.sqrt(x) if exponent % 1 else x if exponent else np.ones_like(x)
    for bit in f"{int(abs(exponent)):b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return 1 / result if exponent < 0 else result


def _typed(function: Any, meaning: Callable[..., Any]) -> None:
    """For a function of one array, whose meaning works in the dtype of numpy's result."""
    RULES[function] = lambda _, x: meaning(x.astype(function(_sample(x)).dtype))


def _reciprocal(x: Any) -> Any:
    if x.dtype.kind != "f":
        raise unsupported("the chip cannot divide integers", "cast them to floats first")
    return 1 / x


_typed(np.positive, lambda x: x)
_typed(np.square, lambda x: x * x)
_typed(np.reciprocal, _reciprocal)
_typed(np.ceil, lambda x: -np.floor(-x) if x.dtype.kind == "f" else x)
_typed(np.trunc, lambda x: np.where(x < 0, np.ceil(x), np.floor(x)))
_typed(np.sign, lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@rule(np.clip)
def _clip(
    trace: FunctionTrace,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    result: Any = traced(trace, a)
    if low is not None and not (_is_beyond(low, a) and low < 0):
        result = np.maximum(result, low)
    if high is not None and not (_is_beyond(high, a) and high > 0):
        result = np.minimum(result, high)
    return result


def _axes(a: Traced, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _reduced(op: str, a: Traced, axis: Any, keepdims: bool) -> Traced:
    axes = _axes(a, axis)
    node = a.trace.reduce(op, a.node, axes)
    if not keepdims:
        node = a.trace.reshape(node, tuple(n for k, n in enumerate(a.shape) if k not in axes))
    return Traced(a.trace, node, a.dtype)


@rule(np.sum)
def _sum(
    _: FunctionTrace, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    a = a.astype(np.sum(_sample(a), dtype=dtype).dtype)
    return _reduced("maximum" if a.dtype.kind == "b" else "add", a, axis, keepdims)


def _extreme(
    op: str, truth: bool, _: FunctionTrace, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    return _reduced(op, a.astype(bool) if truth else a, axis, keepdims)


rule(np.max, np.amax)(partial(_extreme, "maximum", False))
rule(np.min, np.amin)(partial(_extreme, "minimum", False))
rule(np.any)(partial(_extreme, "maximum", True))
rule(np.all)(partial(_extreme, "minimum", True))


def _count(a: Traced, axis: Any) -> int:
    return prod(a.shape[k] for k in _axes(a, axis))


@rule(np.mean)
def _mean(
    _: FunctionTrace, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    result = np.mean(_sample(a), dtype=dtype).dtype
    wide = np.float32 if result == np.float16 else result
    return (a.sum(axis, wide, keepdims=keepdims) / _count(a, axis)).astype(result)


@rule(np.var)
def _var(
    _: FunctionTrace, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    squares = np.square(a - a.mean(axis, keepdims=True))
    return squares.sum(axis, keepdims=keepdims) / max(_count(a, axis) - float(ddof), 0)


@rule(np.std)
def _std(
    _: FunctionTrace, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(a.var(axis, ddof=ddof, keepdims=keepdims))


def _position(
    best: Any, _: FunctionTrace, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if axis is None:
        return _position(best, _, a.ravel(), 0).reshape((1,) * a.ndim * keepdims)
    axis = normalize_axis_index(axis, a.ndim)
    index = np.arange(a.shape[axis], dtype=np.int32).reshape(-1, *[1] * (a.ndim - 1 - axis))
    found = np.where(a == best(a, axis, keepdims=True), index, len(index))
    return found.min(axis, keepdims=keepdims).astype(np.intp)


rule(np.argmax)(partial(_position, np.max))
rule(np.argmin)(partial(_position, np.min))


@rule(np.matmul)
def _matmul(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = traced(trace, a), traced(trace, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        np.matmul(a.hollow, b.hollow)  # raises
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    dtype, batch = np.result_type(a.dtype, b.dtype), np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if dtype.kind != "f":
        return (a[..., None] * b[..., None, :, :]).sum(axis=-2, dtype=dtype)
    shape = (*batch, *a.shape[-2:], b.shape[-1])
    x, y = (trace.node(each.astype(dtype), dtype, each.shape) for each in (a, b))
    x, y = trace.reshape(x, (*x.shape, 1)), trace.reshape(y, (*y.shape[:-2], 1, *y.shape[-2:]))
    factors = trace.broadcast(x, shape), trace.broadcast(y, shape)
    sums = trace.contract(*factors, [len(shape) - 2], trace.precision)
    node = trace.reshape(trace.cast(sums, chip_type(dtype)), (*shape[:-2], shape[-1]))
    return Traced(trace, node, dtype)


@rule(np.dot)
def _dot(trace: FunctionTrace, a: Any, b: Any) -> Any:
    a, b = traced(trace, a), traced(trace, b)
    if b.ndim > 2:
        raise unsupported("`np.dot` takes a vector or a matrix on its right", "use `@`")
    return a @ b if a.ndim and b.ndim else a * b


@rule(np.outer)
def _outer(trace: FunctionTrace, a: Any, b: Any) -> Any:
    return traced(trace, a).reshape(-1, 1) * traced(trace, b).ravel()


def _permuted(
    function: Any, trace: FunctionTrace, a: Traced, *arguments: Any, **options: Any
) -> Traced:
    """numpy permutes a stand-in, whose strides then tell where each axis went."""
    probe = np.lib.stride_tricks.as_strided(
        np.zeros(a.ndim + 1, "u1"), (2,) * a.ndim, range(a.ndim)
    )
    order = function(probe, *arguments, **options).strides
    return a.viewed(trace.transposed(a.node, order))


def _reshaped(
    function: Any, trace: FunctionTrace, a: Traced, *arguments: Any, **options: Any
) -> Traced:
    if any(isinstance(each, str) and each != "C" for each in (*arguments, *options.values())):
        raise unsupported("only row-major order can be compiled", "")
    return a.viewed(trace.reshape(a.node, function(a.hollow, *arguments, **options).shape))


def _filled(value: int, trace: FunctionTrace, a: Traced, dtype: Any = None) -> Traced:
    return _full_like(trace, a, value, dtype)


def _told(function: Any, _: FunctionTrace, *arguments: Any) -> Any:
    return function(*map(_hollow, arguments))


for _meaning, _functions in (
    (_permuted, (np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose)),
    (_reshaped, (np.reshape, np.ravel, np.squeeze, np.expand_dims)),
    (_told, (np.shape, np.ndim, np.size, np.result_type)),
):
    RULES.update({function: partial(_meaning, function) for function in _functions})
rule(np.zeros_like)(partial(_filled, 0))
rule(np.ones_like)(partial(_filled, 1))
rule(np.copy)(lambda trace, a: traced(trace, a))
rule(np.astype)(lambda _, x, dtype: x.astype(dtype))


@rule(np.full_like)
def _full_like(trace: FunctionTrace, a: Traced, fill_value: Any, dtype: Any = None) -> Traced:
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    np.broadcast_to(_hollow(fill_value), a.shape)
    return Traced(trace, trace.node(fill_value, dtype, a.shape), dtype)


@rule(np.broadcast_to)
def _broadcast_to(trace: FunctionTrace, array: Traced, shape: Any) -> Traced:
    return array.viewed(trace.broadcast(array.node, np.broadcast_to(array.hollow, shape).shape))


@rule(np.flip)
def _flip(_: FunctionTrace, m: Traced, axis: Any = None) -> Traced:
    return m[tuple(slice(None, None, -1 if k in _axes(m, axis) else 1) for k in range(m.ndim))]

"""Functions of each element that a few lines of numpy make from the lane-wise operations."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from vsm.compiler.front.refusals import missing
from vsm.compiler.front.traced import FunctionTrace, Traced, hollow, loop_types, rule, sample
from vsm.compiler.front.ufuncs import is_beyond, operation
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.builder import chip_type

_MOST_SQUARED = 16  # of a float's exponent: the error of repeated squaring grows with it
_LARGE = 2.0**30  # beside the square of this, 1 is lost even in a double


def _signed(size: Any, x: Any) -> Any:
    return np.where(x < 0, -size, size)


def _is_float(x: Any) -> bool:
    return bool(x.dtype.kind == "f")


def _reciprocal(x: Any) -> Any:
    return 1 / x if _is_float(x) else np.where(abs(x) == 1, x, 0)


def _overshoots(rest: Any, y: Any) -> Any:
    return (rest != 0) & ((rest < 0) != (y < 0))


def _fmod(x: Any, y: Any) -> Any:
    if _is_float(x):
        return operation("fmod", x, y)
    return np.where(_overshoots(rest := x % y, x), rest - y, rest)


def _remainder(x: Any, y: Any) -> Any:
    if not _is_float(x):
        return operation("remainder", x, y)
    return np.where(_overshoots(rest := np.fmod(x, y), y), rest + y, rest)


def _floor_divide(x: Any, y: Any) -> Any:
    if not _is_float(x):
        return operation("floor_divide", x, y)
    rest = np.fmod(x, y)
    return np.rint((x - rest) / y - _overshoots(rest, y))


def _half_exp(x: Any) -> Any:
    """exp(|x|) / 2, also where the exponential alone would overflow."""
    is_far = abs(x) > 40
    return np.exp(abs(x) - is_far) * np.where(is_far, x.dtype.type(math.e / 2), 0.5)


def _sinh(x: Any) -> Any:
    t = np.expm1(abs(x))
    return _signed(
        np.where(abs(x) > 40, _half_exp(x), np.where(t < 2.0**-60, t, (t + t / (t + 1)) / 2)), x
    )


def _log_of_sum(x: Any, near: Any) -> Any:
    """log1p(near), where `near` tends to 2 x but overflows early."""
    is_far = x > _LARGE
    return np.log1p(np.where(is_far, x - 1, near)) + np.where(is_far, x.dtype.type(math.log(2)), 0)


def _arccosh(x: Any) -> Any:
    t = np.maximum(x - 1, 0)
    return _log_of_sum(x, t + np.sqrt(t * (x + 1)))


def _hypot(x: Any, y: Any) -> Any:
    """A power of two takes the squares away from the ends of the range."""
    size, most = np.maximum(abs(x), abs(y)), np.finfo(x.dtype).maxexp
    edge, step = 2.0 ** (most * 3 // 8), x.dtype.type(2.0 ** (most * 11 // 16))
    there, back = (
        np.where(size > edge, 1 / k, np.where(size < 1 / edge, k, 1)) for k in (step, 1 / step)
    )
    return np.sqrt(np.square(x * there) + np.square(y * there)) * back


def _cbrt(x: Any) -> Any:
    """A third is not a float, which a step of Newton's method makes up for."""
    root = _signed(abs(x) ** (1 / 3), x)
    return np.where(np.isinf(x), x, root + (x / (root * root) - root) * (1 / 3))


def _expit(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


# Each gets arrays of the dtype in which numpy works, but singles for halves.
_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.reciprocal: _reciprocal,
    np.fmod: _fmod,
    np.remainder: _remainder,
    np.floor_divide: _floor_divide,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: np.deg2rad,
    np.degrees: np.rad2deg,
    np.hypot: _hypot,
    np.cbrt: _cbrt,
    np.float_power: np.power,
    np.logaddexp: lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arctan: lambda x: np.arctan2(x, 1),
    np.arcsin: lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    np.arccos: lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    np.sinh: _sinh,
    np.cosh: lambda x: _half_exp(x) + 0.25 / _half_exp(x),
    np.arcsinh: lambda x: _signed(
        _log_of_sum(abs(x), abs(x) + x * x / (1 + np.sqrt(1 + x * x))), x
    ),
    np.arccosh: _arccosh,
    np.arctanh: lambda x: _signed(np.log1p(2 * abs(x) / np.maximum(1 - abs(x), 0)) / 2, x),
}
# These are exact, so halves stay halves.
_EXACT_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.ceil: lambda x: -np.floor(-x) if _is_float(x) else x,
    np.trunc: lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    np.sign: lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    np.signbit: lambda x: x < 0,
    np.copysign: lambda x, y: _signed(abs(x), y),
    np.heaviside: lambda x, y: np.where(x == 0, y, x > 0),
    np.isnan: lambda x: np.zeros_like(x, bool),
    np.isinf: lambda x: abs(x) == np.inf if _is_float(x) else np.isnan(x),
    np.isfinite: lambda x: ~np.isinf(x),
}
# SciPy's, by their names in `scipy.special`.
_SPECIAL: dict[str, Callable[[Any], Any]] = {
    "erf": partial(operation, "erf"),
    "erfc": partial(operation, "erfc"),
    "expit": _expit,
}


def _typed(ufunc: np.ufunc, meaning: Any, widens: bool, trace: FunctionTrace, *inputs: Any) -> Any:
    *types, result = loop_types(ufunc, inputs)
    arrays = map(trace.array, inputs, types)
    return meaning(*(x.astype("f4") if widens and x.dtype == "f2" else x for x in arrays)).astype(
        result
    )


def special(name: str, x: Any) -> Any:
    """`scipy.special.erf` or another of that module, of a traced array and in its dtype."""
    return _SPECIAL[name](x.astype(np.result_type(x.dtype, "f4"))).astype(x.dtype)


def _foreign(trace: FunctionTrace, ufunc: np.ufunc, x: Any) -> Any:
    return special(ufunc.__name__, trace.array(x, loop_types(ufunc, [x])[0]))


for _ufunc, _meaning in (_UFUNCS | _EXACT_UFUNCS).items():
    rule(_ufunc)(partial(_typed, _ufunc, _meaning, _ufunc in _UFUNCS))
rule(*_SPECIAL)(_foreign)
rule(np.divmod)(lambda _, x, y: (x // y, x % y))
rule(np.modf)(lambda _, x: (np.fmod(x * 1.0, 1), np.trunc(x * 1.0)))
rule(np.fix)(lambda _, x: np.trunc(x))
rule(np.isposinf)(lambda _, x: np.isinf(x) & (x > 0))
rule(np.isneginf)(lambda _, x: np.isinf(x) & (x < 0))


def by_squaring(product: Callable[[Any, Any], Any], x: Any, exponent: int) -> Any:
    """For a positive exponent."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = product(result, result)
        result = product(result, x) if bit == "1" else result
    return result


def _constant_power(x: Any, exponent: Any) -> Any:
    """For a whole exponent, or half of one."""
    whole = int(abs(exponent))
    if exponent % 1 and exponent < 0:
        return by_squaring(np.multiply, operation("rsqrt", x), 2 * whole + 1)
    if exponent % 1:
        return np.sqrt(x) * _constant_power(x, whole) if whole else np.sqrt(x)
    if exponent < 0:
        return by_squaring(np.multiply, 1 / x, whole)
    return by_squaring(np.multiply, x, whole) if whole else np.ones_like(x)


def _integer_power(x: Any, y: Any) -> Any:
    result: Any = x.dtype.type(1)
    for bit in range(8 * y.itemsize - (y.dtype.kind == "i")):
        result, x = np.where((y >> bit) & 1, result * x, result), x * x
    return result


@rule(np.power)
def _power(trace: FunctionTrace, base: Any, exponent: Any) -> Any:
    dtype = loop_types(np.power, (base, exponent))[0]
    x, y = (trace.array(each, dtype) for each in (base, exponent))
    is_base, is_exponent = (not (isinstance(z, Traced) or np.ndim(z)) for z in (base, exponent))
    if dtype.kind != "f":
        if not isinstance(exponent, Traced):
            np.power(sample(x), exponent)  # raises if one is negative
        if is_base and base == 2:
            return x.dtype.type(1) << y
        return _constant_power(x, exponent) if is_exponent else _integer_power(x, y)
    x, y = (each.astype(np.result_type(dtype, "f4")) for each in (x, y))
    if is_exponent and abs(exponent) <= _MOST_SQUARED and not 2 * exponent % 1:
        return _constant_power(x, float(exponent)).astype(dtype)
    if is_base and base == 2:
        return np.exp2(y).astype(dtype)
    size = operation("power", x, y)
    if is_base and base >= 0:
        return size.astype(dtype)
    y = np.asarray(exponent, dtype) if is_exponent else y
    sign = np.where(np.floor(y) != y, 0, np.where(np.floor(y / 2) != y / 2, x.dtype.type(-1), 1))
    return np.where(x < 0, size * sign, size).astype(dtype)


@rule(np.round, np.around)
def _round(_: FunctionTrace, a: Any, decimals: int = 0) -> Any:
    dtype, scale = np.round(sample(a), decimals).dtype, 10.0 ** abs(decimals)
    if dtype.kind != "f" and decimals >= 0:
        return a
    if decimals > 0:
        return np.rint(a * scale) / scale
    return (np.rint(a / scale) * scale if decimals else np.rint(a)).astype(dtype)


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
    result = trace.array(a)
    if low is not None and not (is_beyond(low, a) and low < 0):
        result = np.maximum(result, low)
    if high is not None and not (is_beyond(high, a) and high > 0):
        result = np.minimum(result, high)
    return result


@rule(np.nan_to_num)
def _nan_to_num(
    _: FunctionTrace, x: Any, *, nan: Any = 0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not _is_float(x):
        return x
    most = np.finfo(x.dtype).max
    for end, value in (
        (np.inf, most if posinf is None else posinf),
        (-np.inf, -most if neginf is None else neginf),
    ):
        x = np.where(x == end, x.dtype.type(value), x)
    return x


@rule(np.isclose)
def _isclose(trace: FunctionTrace, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = (trace.array(b) if isinstance(b, list | tuple) else b) * 1.0
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


rule(np.allclose)(lambda _, *arguments, **options: np.isclose(*arguments, **options).all())
rule(np.array_equal)(
    lambda trace, a, b: np.equal(a, b).all() if np.shape(a) == np.shape(b) else False
)


@rule(np.sinc)
def _sinc(_: FunctionTrace, x: Any) -> Any:
    return np.where(x == 0, 1, np.sin(math.pi * x) / (math.pi * x))


@rule(np.polyval)
def _polyval(trace: FunctionTrace, p: Any, x: Any) -> Any:
    x, (first, *terms) = trace.array(x), np.asarray(p) if hollow(p) is p else trace.array(p)
    return reduce(lambda total, term: total * x + term, terms, np.zeros_like(x) + first)


@rule(np.select)
def _select(trace: FunctionTrace, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(trace.array(condition), choice, default)
    return default


@rule(np.ndarray.view, aliasing=True)
def _view(trace: FunctionTrace, a: Any, dtype: Any = None) -> Any:
    dtype = np.dtype(dtype or a.dtype)
    if dtype == a.dtype:
        return a[...]
    if dtype.itemsize != a.itemsize or "f2" in (dtype, a.dtype):
        advice = "use shifts and `astype`; the chip's halves have other bits than `float16`"
        raise unsupported(f"{a.dtype} cannot be viewed as {dtype}", advice)
    return a.perhaps_copied(trace.lanewise("bitcast", a.node, dtype=chip_type(dtype)), dtype)


@rule(np.ndarray.byteswap)
def _byteswap(_: FunctionTrace, a: Any) -> Any:
    if a.dtype.kind not in "iu":
        raise missing(".byteswap", f" for {a.dtype}: view it as integers first")
    x, width = a.astype(f"u{a.itemsize}"), 8 * a.itemsize
    for shift in (k for k in (8, 16) if 2 * k < width):
        low = (1 << width) // ((1 << shift) + 1)  # 0x00FF00FF for a shift of 8
        x = (x & low) << shift | (x >> shift) & low
    return (x << width // 2 | x >> width // 2).astype(a.dtype)

"""Operators that work element by element."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from vsm.compiler.front.mathematics import special
from vsm.compiler.front.traced import Traced
from vsm.compiler.models.operators.table import Hollow, Known, Tensor, operator
from vsm.compiler.origin import unsupported

_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Exp": np.exp,
    "Floor": np.floor,
    "Identity": lambda x: x,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}
_FOLDED: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Sum": np.add,
    "Xor": np.logical_xor,
}

for _name, _function in _UNARY.items():
    operator(_name)(partial(lambda function, x: function(x), _function))
for _name, _function in _FOLDED.items():
    operator(_name)(partial(lambda function, *inputs: reduce(function, inputs), _function))


@operator("Div")
def div(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


@operator("Mod")
def mod(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    if x.dtype == np.float16:
        message = "the chip's halves have a bit less than float16, which a remainder magnifies"
        raise unsupported(message, "keep the operands in singles")
    return np.fmod(x, y) if fmod else np.mod(x, y)


@operator("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if isinstance(y, np.ndarray) and y.size == 1:
        x, y = x.reshape(np.broadcast_shapes(x.shape, y.shape)), y.item()
    elif x.dtype.kind == "f":
        y = y.astype(x.dtype)
    elif y.dtype.kind == "f":  # an error in the last place would be cut to the integer below
        raise unsupported("an integer has no power to an array of floats", "cast it to a float")
    return np.power(x, y).astype(x.dtype)


@operator("Erf")
def erf(x: Tensor) -> Tensor:
    if isinstance(x, Traced):
        return special("erf", x)
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x < 0, alpha * (np.exp(np.minimum(x, 0)) - 1), x)


@operator("LeakyRelu", "PRelu")
def leaky_relu(x: Tensor, alpha: Tensor = 0.01) -> Tensor:
    return np.where(x < 0, alpha * x, x)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return np.clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Clip")
def clip(x: Tensor, low: Tensor = None, high: Tensor = None) -> Tensor:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return np.where(condition, x, y)


# `saturate` and `round_mode` concern floats of 8 bits, which the chip lacks.
@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "") -> Tensor:
    return x.astype(tensor_dtype_to_np_dtype(to))


@operator("CastLike")
def cast_like(x: Tensor, like: Hollow, *, saturate: int = 1, round_mode: str = "") -> Tensor:
    return x.astype(like.dtype)


@operator("Dropout")
def dropout(x: Tensor, ratio: Known = None, training: Known = False, *, seed: int = 0) -> Tensor:
    if training and (ratio is None or ratio):
        raise unsupported("dropout is random while a model trains", "call `module.eval()` first")
    return x, np.broadcast_to(True, x.shape)

"""The stand-in for an array while a function is traced.

It has a shape and a dtype, and no values. numpy hands it every operation, and is asked in turn for
the dtype and the shape of the result, so its rules and its errors are those of the real arrays.
"""

import inspect
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from vsm.arith.lanes import Array
from vsm.compiler.origin import here, unsupported
from vsm.compiler.tensor.builder import GraphBuilder, chip_type
from vsm.compiler.tensor.form import SIGNED, Node
from vsm.compiler.tensor.index import Shape
from vsm.tensors.dtypes import is_masked

# What each numpy function or ufunc does to traced arrays. rules.py fills it.
RULES: dict[Any, Callable[..., Any]] = {}
_REDUCTIONS = {
    np.add: np.sum,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_or: np.any,
    np.logical_and: np.all,
}
_METHODS = {"sum", "mean", "max", "min", "any", "all", "var", "std", "argmax", "argmin"}
_METHODS |= {"clip", "dot", "ravel", "squeeze", "swapaxes"}
# Any other function gives a scalar where its result has no axes.
_GIVE_ARRAYS = {np.where, np.zeros_like, np.ones_like, np.full_like}
_GIVE_ARRAYS |= {np.broadcast_to, np.copy}
# These give a scalar only for a scalar.
_KEEP_KIND = {np.reshape, np.squeeze, np.transpose, np.astype}


def check_plain(value: Any) -> None:
    """Refuses the arrays whose operations mean something else than a plain array's."""
    if isinstance(value, np.matrix):
        raise unsupported(
            "`*` of an `np.matrix` is a matrix product", "`np.asarray` it, and use `@`"
        )
    if is_masked(value):
        raise unsupported("a masked element has no value", "`.filled(0)` gives it one")


class FunctionTrace(GraphBuilder):
    """One run of a function."""

    def __init__(self, precision: str | None) -> None:
        super().__init__()
        self.precision = precision

    def node(self, value: Any, dtype: np.dtype[Any], shape: Shape) -> Node:
        """An array, a number or a traced array, cast and broadcast."""
        if not isinstance(value, Traced):
            check_plain(value)
            # numpy refuses a Python integer that is out of range here.
            values = np.asarray(value, dtype if type(value) is int else None)
            values = values.astype(bool) if dtype.kind == "b" else values
            return self.broadcast(self.constant(values, chip_type(dtype)), shape)
        node = value.node
        if value.trace is not self:
            raise unsupported("this array is left over from another compilation", "")
        if dtype.kind == "b" and value.dtype.kind != "b":
            zero, width = self.scalar(0, node.dtype, node.shape), node.dtype.width
            node = self.lanewise("not_equal", node, zero, dtype=SIGNED[width])
        elif value.dtype.kind == "b" and dtype.kind == "f":
            node = self.where(node, *(self.scalar(n, chip_type(dtype), node.shape) for n in (1, 0)))
        elif dtype.kind != "b":  # a truth value keeps the width of what was compared
            node = self.cast(node, chip_type(dtype))
        return self.broadcast(node, shape)


class Traced(NDArrayOperatorsMixin):
    def __init__(
        self, trace: FunctionTrace, node: Node, dtype: Any, base: "Traced | None" = None
    ) -> None:
        self.trace, self._node, self.dtype = trace, node, np.dtype(dtype)
        # In numpy a view changes with its base. Here it cannot, so it must not be used afterwards.
        self._writes: list[int] = base._writes if base is not None else [0]
        self._seen = self._writes[0]

    @property
    def node(self) -> Node:
        if self._seen != self._writes[0]:
            advice = "write `x = x + y` for `x += y`"
            raise unsupported("this array shares memory with one that was changed", advice)
        return self._node

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def hollow(self) -> Array:
        """A real array of this shape and dtype that takes no memory."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def viewed(self, node: Node) -> "Traced":
        return Traced(self.trace, node, self.dtype, self)

    def __len__(self) -> int:
        return len(self.hollow)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc in _REDUCTIONS:
            return self._apply(_REDUCTIONS[ufunc], inputs, {"axis": 0} | options)
        if method != "__call__":
            raise unsupported(f"`np.{ufunc.__name__}.{method}` cannot be compiled")
        (target,) = options.pop("out", (None,))[:1]
        result = self._apply(ufunc, inputs, options)
        if target is None:
            return result
        if not isinstance(target, Traced):
            advice = "write `x = x + y` for `x += y`"
            raise unsupported("a real array cannot take values that are yet to be computed", advice)
        return target._assign(result)

    def _assign(self, result: "Traced") -> "Traced":
        np.copyto(np.zeros((), self.dtype), np.zeros((), result.dtype))  # numpy's casting rule
        np.broadcast_to(result.hollow, self.shape)
        self._node = self.trace.node(result, self.dtype, self.shape)
        self._writes[0] = self._seen = self._writes[0] + 1
        return self

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self._apply(function, arguments, options)

    def _apply(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        module = getattr(function, "__module__", "numpy").replace("numpy", "np", 1)
        name = f"`{module}.{function.__name__}`"
        if function not in RULES:
            raise unsupported(f"{name} cannot be compiled")
        try:
            inspect.signature(RULES[function]).bind(self.trace, *arguments, **options)
        except TypeError as error:
            raise unsupported(f"{name} cannot be compiled with these arguments: {error}") from None
        result = RULES[function](self.trace, *arguments, **options)
        keeps = function in _KEEP_KIND and not isinstance(arguments[0], TracedScalar)
        if isinstance(result, Traced) and not (result.shape or keeps or function in _GIVE_ARRAYS):
            return TracedScalar(self.trace, result.node, result.dtype)
        return result

    def _method(self, function: Any, *arguments: Any, **options: Any) -> Any:
        return self._apply(function, (self, *arguments), options)

    def astype(self, dtype: Any, *, copy: bool = True, **others: Any) -> "Traced":
        if others:
            raise unsupported(f"`.astype` cannot be compiled with `{min(others)}`")
        if not copy and np.dtype(dtype) == self.dtype:
            return self
        return type(self)(self.trace, self.trace.node(self, np.dtype(dtype), self.shape), dtype)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._method(np.reshape, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return self._method(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def copy(self) -> "Traced":
        return self.astype(self.dtype)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __getitem__(self, index: Any) -> "Traced":
        items = list(index) if isinstance(index, tuple) else [index]
        for item in items:
            basic = isinstance(item, int | np.integer | slice) or item is None or item is ...
            if not basic or isinstance(item, bool):
                advice = "`np.where(i[:, None] == np.arange(n), x, 0).sum(axis=1)` picks by index"
                raise unsupported("an index is an integer, a slice, `...` or None", advice)
        part, node = self.hollow[index], self.node
        items = [item for item in items if item is not None]
        if ... in items:
            at = items.index(...)
            items[at : at + 1] = [slice(None)] * (self.ndim - len(items) + 1)
        for axis, item in enumerate(items):
            kept = range(self.shape[axis])[item]
            node = self.trace.slice(
                node, axis, range(kept, kept + 1) if type(kept) is int else kept
            )
        node = self.trace.reshape(node, part.shape)
        is_scalar = isinstance(part, np.generic)
        return TracedScalar(self.trace, node, self.dtype) if is_scalar else self.viewed(node)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise unsupported("a part of an array cannot be assigned", "`np.where` makes a new array")

    def _needs_values(self, *_: Any, **__: Any) -> NoReturn:
        advice = "a kernel has no branches; `np.where(condition, x, y)` chooses for each element"
        raise here().error("C2", "this needs values, which only the running kernel has", advice)

    __bool__ = __int__ = __float__ = __index__ = __complex__ = __array__ = _needs_values
    item = tolist = _needs_values

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(self._method, getattr(np, name))
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise unsupported(f"`.{name}` cannot be compiled")


class TracedScalar(Traced):
    """Like numpy's scalars it never changes: Python takes `s += x` as `s = s + x`."""

    def _refuse(self, _: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse

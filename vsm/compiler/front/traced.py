"""The stand-in for an array while a function is traced.

It has a shape and a dtype, and no values. numpy hands it every operation, and is asked in turn for
the dtype and the shape of the result, so its rules and its errors are those of the real arrays.
"""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from vsm.arith.lanes import Array
from vsm.compiler.front.memory import Memory, Picked, is_invertible
from vsm.compiler.front.refusals import missing
from vsm.compiler.front.selection import Selection
from vsm.compiler.origin import here, unsupported
from vsm.compiler.tensor.builder import GraphBuilder, chip_type, splitting
from vsm.compiler.tensor.form import SIGNED, Node
from vsm.compiler.tensor.index import IndexMap, Shape, composed, identity
from vsm.tensors.dtypes import is_masked

# What each function does to traced arrays. It gets the trace, and then numpy's arguments. The key
# of a ufunc of another library is its name, and that of a ufunc's method is the method's name.
# Those two get the ufunc after the trace.
RULES: dict[Any, Callable[..., Any]] = {}
_ALIASING: set[Any] = set()  # the functions whose result is not always new memory
_METHODS = {"sum", "prod", "mean", "max", "min", "any", "all", "var", "std", "argmax", "argmin"}
_METHODS |= {"clip", "dot", "ravel", "squeeze", "swapaxes", "cumsum", "cumprod", "round"}
_METHODS |= {"take", "repeat", "diagonal", "trace", "conj", "conjugate"}
_PROPERTIES = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}

Rule = TypeVar("Rule", bound=Callable[..., Any])


def rule(*functions: Any, aliasing: bool = False) -> Callable[[Rule], Rule]:
    """The result is copied, and is a scalar if it has no axes, unless the rule is `aliasing`."""

    def register(meaning: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, meaning))
        _ALIASING.update(functions * aliasing)
        return meaning

    return register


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
        if value.tracer is not self:
            raise unsupported("this array is left over from another compilation", "")
        if dtype.kind == "b" and value.dtype.kind != "b":
            zero, width = self.scalar(0, node.dtype, node.shape), node.dtype.width
            node = self.lanewise("not_equal", node, zero, dtype=SIGNED[width])
        elif value.dtype.kind == "b" and dtype.kind == "f":
            node = self.where(node, *(self.scalar(n, chip_type(dtype), node.shape) for n in (1, 0)))
        elif dtype.kind != "b":  # a truth value keeps the width of what was compared
            node = self.cast(node, chip_type(dtype))
        return self.broadcast(node, shape)

    def array(self, value: Any, dtype: Any = None) -> Any:
        """As `np.asarray`."""
        if isinstance(value, list | tuple) and _has_traced(value):
            value = np.stack([self.array(each) for each in value])
        own = np.asarray(hollow(value))
        dtype = own.dtype if dtype is None else np.dtype(dtype)
        if type(value) is Traced and value.tracer is self and value.dtype == dtype:
            return value
        return Traced(self, self.node(value, dtype, own.shape), dtype)

    def apply(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        key = function
        if key not in RULES and type(function) is np.ufunc:
            key, arguments = function.__name__, (function, *arguments)
        if key not in RULES:
            raise missing(function)
        options.pop("device", None)  # numpy knows only one
        target = options.pop("out", None)
        try:
            inspect.signature(RULES[key]).bind(self, *arguments, **options)
        except TypeError as error:
            raise missing(function, f" with these arguments: {error}") from None
        result = RULES[key](self, *arguments, **options)
        if target is not None:
            return copy_to(target, result)
        if isinstance(result, Traced) and key not in _ALIASING:
            return (Traced if result.shape else TracedScalar)(self, result.node, result.dtype)
        return result


def _has_traced(values: Any) -> bool:
    nested = isinstance(values, list | tuple)
    return any(map(_has_traced, values)) if nested else isinstance(values, Traced)


def hollow(value: Any) -> Any:
    """For a traced array, a real one of its shape and dtype that takes no memory."""
    if isinstance(value, list | tuple) and _has_traced(value):
        return type(value)(map(hollow, value))
    return value.hollow if isinstance(value, Traced) else value


def sample(value: Any) -> Any:
    """One element, of which numpy tells the dtype of a result. Python's numbers stay weak."""
    weak = type(value) in (int, float)
    return value if weak else np.ones((), np.asarray(hollow(value)).dtype)


def loop_types(ufunc: np.ufunc, inputs: Any, result: Any = None) -> tuple[np.dtype[Any], ...]:
    """The dtypes that numpy casts the inputs to, and then those of the results."""
    kinds = [type(x) if type(x) in (int, float) else sample(x).dtype for x in inputs]
    given = {"signature": (*[None] * ufunc.nin, *[np.dtype(result)] * ufunc.nout)} if result else {}
    return ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), **given)  # type: ignore[arg-type]


def common_shape(*values: Any) -> Shape:
    return np.broadcast_shapes(*(np.shape(hollow(value)) for value in values))


def copy_to(target: Any, values: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    if type(target) is not Traced:
        advice = "write `x = x + y` for `x += y`, or make `x` with `like=y` or `np.zeros_like`"
        raise unsupported("a real array cannot take values that are yet to be computed", advice)
    np.copyto(np.zeros((), target.dtype), sample(values), casting)
    if where is not True:
        values = np.where(where, target.tracer.array(values, target.dtype), target)
    np.broadcast_to(hollow(values), target.shape)
    target.assign(target.tracer.node(values, target.dtype, target.shape))
    return target


class Traced(NDArrayOperatorsMixin):
    """The elements of a `Memory` that an index map picks."""

    def __init__(self, trace: FunctionTrace, node: Node, dtype: Any) -> None:
        self.tracer, self.dtype, self.shape = trace, np.dtype(dtype), node.shape
        self._memory, self._index = Memory(node), identity(node.shape)
        self._is_writeable = True

    @property
    def node(self) -> Node:
        return self.tracer.view(self._memory.node, self._index, self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def hollow(self) -> Array:
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def perhaps_copied(self, node: Node | None = None, dtype: Any = None) -> "Traced":
        """An array of which it is not known whether numpy would make it a view of this one."""
        found = Traced(self.tracer, node or self.node, dtype or self.dtype)
        found._memory = Memory(found.node, self._memory)
        return found

    def picked(self, index: Any, read: Callable[[], Node]) -> "Traced":
        """The view `self[index]`, where an integer of the index is only known at run time."""
        found = Traced(self.tracer, read(), self.dtype)
        found._memory = Picked(
            self._memory,
            read,
            lambda node: self.__setitem__(index, Traced(self.tracer, node, self.dtype)),
        )
        return found

    def viewed(self, index: IndexMap, shape: Shape, writeable: bool = True) -> Any:
        view = self.perhaps_copied(self.tracer.view(self.node, index, shape))
        view._is_writeable = writeable and self._is_writeable
        index = composed(composed(self._index, index), identity(shape))
        if is_invertible(index) or not view._is_writeable:
            view._memory, view._index = self._memory, index
        return view

    def reshaped(self, shape: Shape) -> Any:
        index = splitting(self.shape, shape) if 0 not in shape else None
        if index is None:
            return self.perhaps_copied(self.tracer.reshape(self.node, shape))
        return self.viewed(index, shape)

    def assign(self, values: Node) -> None:
        if not self._is_writeable:
            raise ValueError("assignment destination is read-only")
        self._memory.assign(self.tracer, self._index, values)

    def __len__(self) -> int:
        return len(self.hollow)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Selection) for each in inputs) and method == "__call__":
            return NotImplemented
        if method != "at":  # whose tuple is an index
            inputs = tuple(
                self.tracer.array(x) if isinstance(x, list | tuple) else x for x in inputs
            )
        target, *others = options.pop("out", (None,))
        if any(each is not None for each in others):
            raise missing(ufunc, " with `out`")
        if method not in ("__call__", *RULES):
            raise missing(ufunc, method=method)
        if method != "__call__":
            return self.tracer.apply(method, ufunc, *inputs, out=target, **options)
        where = options.pop("where", True) if target is not None else True
        if (dtype := options.pop("dtype", None)) is not None:
            inputs = tuple(map(self.tracer.array, inputs, loop_types(ufunc, inputs, dtype)))
        result = self.tracer.apply(ufunc, *inputs, **options)
        return result if target is None else copy_to(target, result, where=where)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.tracer.apply(function, *arguments, **options)

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True, **others: Any) -> "Traced":
        if others:
            raise unsupported(f"`.astype` cannot be compiled with `{min(others)}`")
        if not copy and np.dtype(dtype) == self.dtype:
            return self
        return type(self)(self.tracer, self.tracer.node(self, np.dtype(dtype), self.shape), dtype)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.tracer.apply(
            np.reshape, self, shape[0] if len(shape) == 1 else shape, **options
        )

    def transpose(self, *axes: Any) -> Any:
        return self.tracer.apply(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: str = "C") -> "Traced":
        return self.astype(self.dtype)

    __copy__ = __deepcopy__ = copy

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, index: Any) -> Any:
        return self.tracer.apply(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tracer.apply(operator.setitem, self, index, value)

    def __round__(self, digits: int | None = None) -> Any:
        return self.round().astype(int) if digits is None else self.round(digits)

    def _needs_values(self, *_: Any, **__: Any) -> NoReturn:
        advice = "a kernel has no branches; `np.where(condition, x, y)` chooses for each element"
        raise here().error("C2", "this needs values, which only the running kernel has", advice)

    __bool__ = __int__ = __complex__ = item = tolist = _needs_values

    def _needs_a_real_array(self, *_: Any, **__: Any) -> NoReturn:
        """numpy asks for this where it does not dispatch, so which call it was is not known."""
        advice = (
            "give `like=x` to what makes an array, as in `np.asarray(table, like=x)[x]`, "
            "`np.zeros(n, like=x)` and `np.array([x, y], like=x)`; leave `np.asarray(x)` out; "
            "write `x.astype(t)` for `np.float32(x)`, and `np.sqrt` for `math.sqrt`"
        )
        raise here().error("C2", "this needs values, which only the running kernel has", advice)

    __array__ = __float__ = __index__ = _needs_a_real_array

    def __getattr__(self, name: str) -> Any:
        if name in _PROPERTIES:
            return self.tracer.apply(_PROPERTIES[name], self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        function = getattr(np if name in _METHODS else np.ndarray, name)
        if not callable(function) or function not in RULES:
            raise missing(f".{name}")
        return partial(self.tracer.apply, function, self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and not name.startswith("_"):
            raise unsupported(f"`.{name}` cannot be assigned", "use `reshape` or `view`")
        super().__setattr__(name, value)


class TracedScalar(Traced):
    """Like numpy's scalars it never changes: Python takes `s += x` as `s = s + x`."""

    def _refuse(self, _: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __ifloordiv__ = __imod__ = _refuse
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse

"""The ufuncs that are lane-wise operations, and `where`."""

from functools import partial
from typing import Any

import numpy as np

from vsm.compiler.front.refusals import missing
from vsm.compiler.front.traced import (
    RULES,
    FunctionTrace,
    Traced,
    common_shape,
    loop_types,
    rule,
    sample,
)
from vsm.compiler.lanes.operations import COMPARISONS, IN_WORDS, OPERATIONS
from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.builder import chip_type, converted
from vsm.compiler.tensor.form import FLOATS, SCALAR, SIGNED, UNSIGNED, Node

_ON_TRUTH = {"add": "bitwise_or", "multiply": "bitwise_and", "invert": "logical_not"}
_ON_TRUTH |= {f"logical_{name}": f"bitwise_{name}" for name in ("and", "or", "xor")}
_SAME_AS = {"fmax": "maximum", "fmin": "minimum", "fabs": "absolute"}


def _compared_as(inputs: tuple[Any, ...], promoted: np.dtype[Any]) -> np.dtype[Any]:
    """A comparison with constants needs no promotion if the array's own type holds them."""
    arrays = [each for each in inputs if isinstance(each, Traced)]
    if len(arrays) > 1 or arrays[0].dtype.kind == "b" or arrays[0].dtype == np.float16:
        return promoted
    values = np.asarray(next(each for each in inputs if not isinstance(each, Traced)))
    held = converted(values, chip_type(arrays[0].dtype))
    exact = promoted.kind == arrays[0].dtype.kind and (held == values).all()
    return arrays[0].dtype if exact else promoted


def is_beyond(number: Any, array: Any) -> bool:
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
    if ufunc.__name__ in COMPARISONS and (is_beyond(*inputs) or is_beyond(*inputs[::-1])):
        answer = ufunc(*map(sample, inputs))  # the same for every element
        return trace.array(np.broadcast_to(answer, common_shape(*inputs)))
    *types, result = loop_types(ufunc, inputs)
    name, shape = _SAME_AS.get(ufunc.__name__, ufunc.__name__), common_shape(*inputs)
    if name.startswith("logical_"):
        types = [np.dtype(bool)] * len(types)
    if {each.kind for each in types} == {"i", "u"}:
        return _across_signs(ufunc, *(trace.array(each) for each in inputs))
    if len(set(types)) > 1:
        raise unsupported(f"`np.{name}` of {' and '.join(map(str, types))} cannot be compiled")
    common = _compared_as(inputs, types[0]) if name in COMPARISONS else types[0]
    nodes = [trace.node(each, common, shape) for each in inputs]
    if common.kind == "b":
        name = _ON_TRUTH.get(name, name)
        arrays = (node for node, x in zip(nodes, inputs, strict=True) if isinstance(x, Traced))
        nodes = list(map(partial(trace.cast, dtype=next(arrays).dtype), nodes))
    return Traced(trace, _operation(trace, name, *nodes), result)


def _operation(trace: FunctionTrace, name: str, *nodes: Node) -> Node:
    own = nodes[0].dtype
    if name in COMPARISONS:
        return trace.lanewise(name, *nodes, dtype=SIGNED[own.width])
    by_constant = own.kind != "float" and SCALAR in [x.op for x in nodes[name != "multiply" :]]
    if own.width == 16 and (name, own.kind == "float") in IN_WORDS and not by_constant:
        wide = {"float": FLOATS, "signed": SIGNED, "unsigned": UNSIGNED}[own.kind][32]
        return trace.cast(trace.lanewise(name, *(trace.cast(x, wide) for x in nodes)), own)
    return trace.lanewise(name, *nodes)


def operation(name: str, *arrays: Any) -> Any:
    """One of the lane-wise operations, on traced arrays of one dtype."""
    trace, dtype, shape = arrays[0].tracer, arrays[0].dtype, common_shape(*arrays)
    nodes = (trace.node(each, dtype, shape) for each in arrays)
    return Traced(trace, _operation(trace, name, *nodes), dtype)


for _name in (*OPERATIONS, *_ON_TRUTH, *_SAME_AS):
    if isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        RULES[_ufunc] = partial(_lanewise, _ufunc)


@rule(np.where, aliasing=True)
def _where(trace: FunctionTrace, condition: Any, x: Any = None, y: Any = None) -> Traced:
    if x is None or y is None:
        raise missing(np.nonzero)
    dtype, shape = np.where(True, sample(x), sample(y)).dtype, common_shape(condition, x, y)
    yes, no = (trace.node(each, dtype, shape) for each in (x, y))
    truth = trace.node(condition, np.dtype(bool), shape)
    return Traced(trace, trace.where(truth, yes, trace.cast(no, yes.dtype)), dtype)

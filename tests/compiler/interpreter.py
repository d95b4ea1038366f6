"""A slow and obvious meaning of the tensor form, which tests the front end without the back end."""

import numpy as np
import scipy.special

from vsm.compiler.front.function import argument_ports, trace_function
from vsm.compiler.options import Options
from vsm.compiler.tensor.builder import converted, numpy_type

UNDEFINED = 77  # what a view has outside its input


def _at(index, shape):
    return np.broadcast_to(index.at(np.indices(shape, sparse=True)), shape)


def _view(node, x):
    places = [_at(each, node.shape) for each in node.detail]
    clipped = [np.clip(k, 0, size - 1) for k, size in zip(places, x.shape, strict=True)]
    inside = np.all(np.equal(places, clipped), axis=0)
    return np.broadcast_to(np.where(inside, x[tuple(clipped)], UNDEFINED), node.shape)


def _reduce(node, x, y=1):
    return getattr(np, node.detail.op).reduce(x * y, node.detail.axes, keepdims=True)


def _gather(node, table, indices):
    return np.take_along_axis(table, indices.clip(0, table.shape[node.detail] - 1), node.detail)


MEANINGS = {
    "scalar": lambda node: np.full(node.shape, node.detail),
    "constant": lambda node: node.detail,
    "iota": lambda node: _at(node.detail, node.shape),
    "inside": lambda node: np.all([_at(x, node.shape) >= 0 for x in node.detail], axis=0),
    "view": _view,
    "reshape": lambda node, x: x.reshape(node.shape),
    "gather": _gather,
    "reduce": _reduce,
    "cast": lambda _, x: x,
    "bitcast": lambda node, x: x.view(numpy_type(node.dtype)),
    "rsqrt": lambda _, x: x**-0.5,
    "power": lambda _, x, y: abs(x) ** y,
    "erf": lambda _, x: scipy.special.erf(x),
    "erfc": lambda _, x: scipy.special.erfc(x),
}


def evaluate(graph, arrays):
    values = {}
    for node in graph.nodes:
        inputs = [values[each] for each in node.inputs]
        with np.errstate(all="ignore"):
            if node.op == "input":
                found = arrays[node.detail]
            elif node.op in MEANINGS:
                found = MEANINGS[node.op](node, *inputs)
            else:
                found = getattr(np, node.op)(*inputs)
        values[node] = converted(np.where(found != found, 0, found), node.dtype)  # no NaN
        assert values[node].shape == node.shape
    return [values[each] for each in graph.results]


def interpreted(function, *arrays):
    """The list of the results."""
    traced = trace_function(function, *argument_ports(function, arrays), None, Options())
    traced.graph.verify()
    results = evaluate(traced.graph, arrays)
    return [x.astype(port.dtype) for x, port in zip(results, traced.outputs, strict=True)]

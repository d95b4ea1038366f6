"""Runs a function on stand-ins for its arguments, which record its graph."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vsm.compiler.front.traced import FunctionTrace, Traced, TracedScalar
from vsm.compiler.options import Options
from vsm.compiler.origin import unsupported
from vsm.compiler.ports import Port
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Graph
from vsm.judge.writer import Tensor
from vsm.text.diagnostics import counted

Place = str | Tensor | None  # of a result


class Function(NamedTuple):
    graph: Graph
    inputs: list[Port]
    outputs: list[Port]
    is_tuple: bool


def argument_ports(function: Callable[..., Any], examples: Sequence[Any]) -> list[Port]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"input {k}" for k in range(len(names), len(examples))]
    return list(map(Port.like, names, examples))


def _output(name: str, result: Traced, place: Place | Port) -> Port:
    if place is None:
        return Port(name, result.dtype, result.shape)
    if isinstance(place, str):
        return Port.at(name, result.dtype, result.shape, place, None)
    if isinstance(place, Port) and not np.can_cast(result.dtype, place.dtype, "same_kind"):
        raise TypeError(f"{name} is {result.dtype}, so it cannot be carried in {place.dtype}")
    port = place._replace(name=name) if isinstance(place, Port) else Port.like(name, place)
    if not result.shape and port.shape == (1,):
        port = port._replace(
            shape=(), layout=port.layout and replace(port.layout, axes=(), shape=())
        )
    if port.shape != result.shape:
        raise ValueError(f"{name} has shape {result.shape}, and its place {port.shape}")
    return port


def trace_function(
    function: Callable[..., Any],
    inputs: list[Port],
    places: Sequence[Place] | None,
    options: Options,
) -> Function:
    trace, carry = FunctionTrace(options.precision), options.carry
    nodes = [trace.make(form.INPUT, x.element, x.shape, detail=k) for k, x in enumerate(inputs)]
    stand_ins = (
        (Traced if x.shape or x.is_array else TracedScalar)(trace, node, x.dtype)
        for node, x in zip(nodes, inputs, strict=True)
    )
    returned = function(*stand_ins)
    is_tuple = isinstance(returned, tuple | list)
    values = list(returned) if is_tuple else [returned]
    for value in values or [returned]:
        if not isinstance(value, Traced | np.ndarray | np.generic | int | float):
            message = f"the function returns {type(value).__name__}, not an array or several"
            raise unsupported(message, "")
    values = [trace.array(value) for value in values]
    given = [None] * len(values) if places is None else list(places)
    if len(given) != len(values) or carry > min(len(values), len(inputs)):
        counts = f"{counted(len(inputs), 'input')} and {counted(len(values), 'result')}"
        wanted = f"`carry` is {carry}" if len(given) == len(values) else f"{len(given)} have places"
        raise ValueError(f"the function has {counts}, but {wanted}")
    names = [f"result {k}" if is_tuple else "result" for k in range(len(values))]
    outputs = list(map(_output, names, values, [*inputs[:carry], *given[carry:]]))
    results = []
    for value, port in zip(values, outputs, strict=True):
        trace.origin = value.node.origin
        results.append(trace.cast(value.astype(port.dtype).node, port.element))
    return Function(Graph(tuple(nodes), tuple(results)), inputs, outputs, is_tuple)

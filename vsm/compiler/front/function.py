"""Runs a function on stand-ins for its arguments, which record its graph."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vsm.compiler.front.nesting import Nesting
from vsm.compiler.front.selection import Selection, refuse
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
    results: Nesting


def argument_ports(
    function: Callable[..., Any],
    examples: Sequence[Any],
    convert: Callable[[Any], Any] = lambda x: x,
) -> tuple[list[Port], Nesting]:
    """A port for each array among the examples, and how they are nested."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"input {k}" for k in range(len(names), len(examples))]
    nesting = Nesting.row(Nesting.of(each, is_argument=True) for each in examples)
    names = [x for name, part in zip(names, nesting.parts, strict=False) for x in part.names(name)]
    return list(map(Port.like, names, map(convert, nesting.flatten(examples, "")))), nesting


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


def _nesting(returned: Any, arguments: Nesting, carry: int) -> tuple[Nesting, list[str], int]:
    """With the names of the arrays, and how many are carried. Those are nested as their inputs."""
    whole = Nesting.of(returned)
    parts, values = (whole.parts, returned) if whole.is_row else ((whole,), [returned])
    if carry > min(len(parts), len(arguments.parts)):
        counts = f"{counted(len(arguments.parts), 'input')} and {counted(len(parts), 'result')}"
        raise ValueError(f"the function has {counts}, but `carry` is {carry}")
    names = [f"result {k}" if whole.is_row else "result" for k in range(len(parts))]
    for part, value, name in zip(arguments.parts[:carry], values, names, strict=False):
        part.flatten(value, name)  # raises
    parts = (*arguments.parts[:carry], *parts[carry:])
    return (
        whole._replace(parts=parts) if whole.is_row else parts[0],
        [x for name, part in zip(names, parts, strict=True) for x in part.names(name)],
        sum(each.size for each in parts[:carry]),
    )


def trace_function(
    function: Callable[..., Any],
    inputs: list[Port],
    arguments: Nesting,
    places: Sequence[Place] | None,
    options: Options,
) -> Function:
    """`options.carry` counts results here, each of which may hold several arrays."""
    trace = FunctionTrace(options.precision)
    nodes = [trace.make(form.INPUT, x.element, x.shape, detail=k) for k, x in enumerate(inputs)]
    stand_ins = (
        (Traced if x.shape or x.is_array else TracedScalar)(trace, node, x.dtype)
        for node, x in zip(nodes, inputs, strict=True)
    )
    returned = function(*arguments.build(stand_ins))
    nesting, names, carry = _nesting(returned, arguments, options.carry)
    values = nesting.flatten(returned, "result")
    for value in values or [returned]:
        if isinstance(value, Selection):
            refuse()
        if not isinstance(value, Traced | np.ndarray | np.generic | int | float):
            message = f"the function returns {type(value).__name__}, not an array or several"
            raise unsupported(
                message, "a kernel never changes its arguments; return them" * (value is None)
            )
    values = [trace.array(value) for value in values]
    given = [None] * len(values) if places is None else list(places)
    if len(given) != len(values):
        counts = f"{counted(len(inputs), 'input')} and {counted(len(values), 'result')}"
        raise ValueError(f"the function has {counts}, but {len(given)} have places")
    outputs = list(map(_output, names, values, [*inputs[:carry], *given[carry:]]))
    results = []
    for value, port in zip(values, outputs, strict=True):
        trace.origin = value.node.origin
        results.append(trace.cast(value.astype(port.dtype).node, port.element))
    return Function(Graph(tuple(nodes), tuple(results)), inputs, outputs, nesting)

"""The whole way from a function to a program: trace, place the ports, build, optimise."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler import graph
from vsm.compiler.back.build import Builder, overlap
from vsm.compiler.back.grid import Held
from vsm.compiler.back.stages import StageTools
from vsm.compiler.back.storage import Storage
from vsm.compiler.front.nodes import numpy_type
from vsm.compiler.front.rules import traced
from vsm.compiler.front.traced import FunctionTrace, Traced, TracedScalar
from vsm.compiler.graph import TensorNode
from vsm.compiler.lanes.code import Code
from vsm.compiler.lanes.elementary import divide_quickly
from vsm.compiler.lanes.operations import OPERATIONS, Meanings, maximum_quickly
from vsm.compiler.origin import here, unsupported
from vsm.compiler.planner import Allocator, Emitter, NoRoom
from vsm.compiler.ports import Port
from vsm.compiler.priming import primed
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.optimizer.optimize import optimize
from vsm.text.diagnostics import counted, printable

_SPELT = 64  # elements of a constant array that are written as immediates
_ROUNDINGS = 4  # a tolerance of so many units in the last place of 1 allows the quick division


class Wishes(NamedTuple):
    outputs: Sequence[str | Tensor | None] | None
    like: Testcase | None
    precision: str | None
    carry: int
    effort: int


class Translation(NamedTuple):
    inputs: list[Port]
    constants: list[tuple[Port, Array]]
    outputs: list[Port]
    is_tuple: bool
    source: str = ""


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names[:count], *(f"input {k}" for k in range(len(names), count))]


def _output(name: str, result: Traced, wish: str | Tensor | Port | None) -> Port:
    graph.check_size(result.shape, result.node.origin)
    if wish is None:
        return Port.in_dram(name, result.dtype, result.shape)
    if isinstance(wish, str):
        return Port.at(name, result.dtype, result.shape, wish, None)
    if isinstance(wish, Port) and not np.can_cast(result.dtype, wish.dtype, "same_kind"):
        raise TypeError(f"{name} is {result.dtype}, so it cannot be carried in {wish.dtype}")
    port = wish._replace(name=name) if isinstance(wish, Port) else Port.like(name, wish)
    if not result.shape and port.shape == (1,):
        port = port._replace(layout=replace(port.layout, axes=(), shape=()))
    if port.shape != result.shape:
        raise ValueError(f"{name} has shape {result.shape}, and its place {port.shape}")
    return port


def _placed(ports: Sequence[Port], memory: Allocator) -> list[Port]:
    """Those with bases of their own come first."""
    for port in ports:
        if port.fixed:
            memory.reserve(port.layout)
    try:
        return [x if x.fixed else x._replace(layout=memory.place(x.layout)) for x in ports]
    except NoRoom as error:
        raise here().error("C3", f"the inputs and outputs do not fit: {error}") from None


def _share_addresses(x: Port, y: Port) -> bool:
    return bool(np.isin(x.layout.addresses(), y.layout.addresses()).any())


def _check_apart(inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Inputs are only read, so they may interleave. A move to an output writes whole blocks."""
    for x, y in combinations(inputs, 2):
        if overlap(x.layout, y.layout) and _share_addresses(x, y):
            advice = "give each `Tensor` a `base` of its own"
            raise unsupported(f"`{x.name}` and `{y.name}` have addresses in common", advice)
    for x, y in combinations(outputs, 2):
        if overlap(x.layout, y.layout):
            advice = "outside the PEs, start each at a multiple of 64 long words"
            raise unsupported(f"the addresses of {x.name} and {y.name} interleave", advice)


def _statements(
    found: Translation, held: Sequence[TensorNode], results: Sequence[TensorNode], wishes: Wishes
) -> str:
    emitter = Emitter(for_board=wishes.like is None)
    storage, ports = Storage(emitter), [*found.inputs, *(port for port, _ in found.constants)]
    for port in (*ports, *found.outputs):
        emitter.memory.reserve(port.layout)
    for node, port in zip(held, ports, strict=True):
        storage.add(node, Held.given(port.layout))
    meanings = _meanings(wishes.like)
    builder = Builder(
        StageTools(storage, Code(emitter), meanings), [x.layout for x in ports], wishes.effort
    )
    builder.build([(node, x.layout) for node, x in zip(results, found.outputs, strict=True)])
    return emitter.source


def _meanings(like: Testcase | None) -> Meanings:
    """For a testcase, the shorter sequences as far as its tolerances allow."""
    if like is None:
        return OPERATIONS
    least = _ROUNDINGS * np.finfo(np.float32).eps
    lenient = all(x.dtype == "Float" and max(x.atol, x.rtol) >= least for x in like.outputs)
    return (
        OPERATIONS | {"maximum": maximum_quickly} | ({"divide": divide_quickly} if lenient else {})
    )


def _header(found: Translation) -> str:
    ports = (*found.inputs, *(port for port, _ in found.constants), *found.outputs)
    lines = (
        f"{x.name}: {x.element.name} {list(x.shape)} in {x.layout} from {x.layout.address}"
        for x in ports
    )
    return "".join(f"# {printable(line)}\n" for line in lines)


def _traced(
    function: Callable[..., Any], examples: Sequence[Any], wishes: Wishes
) -> tuple[Translation, list[TensorNode], list[TensorNode]]:
    """The placed ports, the nodes of the inputs and constants, and those of the results."""
    trace, names = FunctionTrace(wishes.precision), _names(function, len(examples))
    inputs = list(map(Port.like, names, examples))
    nodes = [trace.make(graph.INPUT, x.element, x.shape, detail=k) for k, x in enumerate(inputs)]
    stand_ins = (
        (Traced if x.shape else TracedScalar)(trace, node, x.dtype)
        for node, x in zip(nodes, inputs, strict=True)
    )
    returned = function(*stand_ins)
    is_tuple = isinstance(returned, tuple | list)
    values = list(returned) if is_tuple else [returned]
    for value in values or [returned]:
        if not isinstance(value, Traced | np.ndarray | np.generic | int | float):
            message = f"the function returns {type(value).__name__}, not an array or several"
            raise unsupported(message, "")
    values = [traced(trace, value) for value in values]
    given = [None] * len(values) if wishes.outputs is None else list(wishes.outputs)
    if len(given) != len(values) or wishes.carry > min(len(values), len(inputs)):
        counts = f"{counted(len(inputs), 'input')} and {counted(len(values), 'result')}"
        wanted = (
            f"`carry` is {wishes.carry}"
            if len(given) == len(values)
            else f"{len(given)} have places"
        )
        raise ValueError(f"the function has {counts}, but {wanted}")
    names = [f"result {k}" if is_tuple else "result" for k in range(len(values))]
    outputs = list(map(_output, names, values, [*inputs[: wishes.carry], *given[wishes.carry :]]))
    results = []
    for value, port in zip(values, outputs, strict=True):
        trace.origin = value.node.origin
        results.append(trace.cast(value.astype(port.dtype).node, port.element))
    tables = [
        node
        for node in graph.inputs_first(results, lambda node: node.inputs)
        if node.op == graph.TABLE and node.size > _SPELT and wishes.like is None
    ]
    constants = [
        Port.in_dram(f"constant {k}", numpy_type(x.dtype), x.shape) for k, x in enumerate(tables)
    ]
    ports = _placed([*inputs, *constants, *outputs[wishes.carry :]], Allocator())
    inputs, constants = ports[: len(inputs)], ports[len(inputs) : len(inputs) + len(tables)]
    carried = [
        x._replace(name=name) for x, name in zip(inputs[: wishes.carry], names, strict=False)
    ]
    outputs = [*carried, *ports[len(inputs) + len(tables) :]]
    _check_apart(inputs if wishes.like is None else [], outputs)
    constant_values = list(zip(constants, (node.detail for node in tables), strict=True))
    return Translation(inputs, constant_values, outputs, is_tuple), [*nodes, *tables], results


def translate(function: Callable[..., Any], examples: Sequence[Any], wishes: Wishes) -> Translation:
    found, held, results = _traced(function, examples, wishes)
    plain, effort = _statements(found, held, results, wishes), wishes.effort
    if wishes.like is None:
        keep = [port.kept for port in (*found.inputs, *found.outputs)]
        source = optimize(plain, keep=keep, hardware=True, effort=effort)
        source = primed(source, [port.layout for port in found.inputs])
    else:
        source = optimize(plain, testcase=wishes.like, effort=effort)
    return found._replace(source=_header(found) + source)

"""Lane-wise work on tensors that share a layout whose factors are no powers of two.

Layouts are matched bit by bit, and only the top of an axis may be partly used. Lane-wise work does
not care which element is which, so each factor can be an axis of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.sharding import bits_of
from vsm.compiler.relayout.layouts import merged
from vsm.compiler.tensor import form
from vsm.compiler.tensor.builder import GraphBuilder
from vsm.compiler.tensor.form import Graph, Node
from vsm.compiler.tensor.index import Shape


def _by_digits(placement: Placement) -> Placement:
    layout = placement.layout
    factors = [factor for axis in layout.axes for factor in merged(axis)]
    own = replace(layout, axes=tuple(zip(factors)), shape=tuple(each.size for each in factors))
    return placement._replace(layout=own)


def _is_lanewise(node: Node, shape: Shape) -> bool:
    if node.op == form.VIEW:
        return node.base.size == 1
    positional = (*form.STORED, form.IOTA, form.INSIDE)
    return node.shape == shape and (node.op == form.INPUT or node.op not in positional)


def with_digits(
    graph: Graph, places: Sequence[Placement | None]
) -> tuple[Graph, list[Placement | None]]:
    """`places` are those of the inputs and the results. Other graphs stay as they are."""
    ports, shape = (*graph.inputs, *graph.results), graph.results[0].shape
    large = [place for node, place in zip(ports, places, strict=True) if node.size > 1]
    layouts = [each.layout for each in large if each]
    digits = {tuple(tuple(x.size for x in merged(axis)) for axis in own.axes) for own in layouts}
    is_regular = all(None not in map(bits_of, own.axes, own.shape) for own in layouts)
    nodes = [node for node in graph.nodes if node.size > 1]
    shrinks = any(x.size > node.size for node in graph.nodes for x in node.inputs)
    if is_regular or shrinks or None in large or len(digits) > 1:
        return graph, [*places]
    if not all(_is_lanewise(node, shape) for node in nodes):
        return graph, [*places]
    builder, new, own = GraphBuilder(), dict[Node, Node](), sum(digits.pop(), ())
    for node in nodes:
        builder.origin = node.origin
        inputs = (new.get(each, each) for each in node.inputs)
        new[node] = builder.make(node.op, node.dtype, own, *inputs, detail=node.detail)
    first, last = (tuple(new.get(x, x) for x in each) for each in (graph.inputs, graph.results))
    pairs = zip(ports, places, strict=True)
    return Graph(first, last), [x and _by_digits(x) if node.size > 1 else x for node, x in pairs]

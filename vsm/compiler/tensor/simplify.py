"""Rewrites of the graph that need to see all of it. `builder` folds what one node shows."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import product
from math import prod

import numpy as np

from vsm.compiler.options import Options
from vsm.compiler.tensor import form
from vsm.compiler.tensor.builder import GraphBuilder
from vsm.compiler.tensor.form import QUICK, Graph, Node
from vsm.compiler.tensor.index import Affine, IndexMap, Shape, axes_of, identity, permutation

Rule = Callable[[GraphBuilder, Node], Node | None]
_UNROLLED = 4  # terms of a reduction, such as the coordinates of a point
_MANY = 1 << 12  # results, from which on it pays not to store them
_HALF_RANGE = 2.0**31  # below it, no single rounds to an infinity of Half
_RUN = 128  # elements that stay together, so that DRAM can move them as a unit


def _without_loop(graph: GraphBuilder, node: Node) -> Node | None:
    """A short reduction becomes lane-wise, so that it fuses with what follows."""
    if node.op != form.REDUCE or node.detail.precision or node.size < _MANY:
        return None
    (source,), (op, axes, _) = node.inputs, node.detail
    if source.size > _UNROLLED * node.size:
        return None
    terms = []
    for index in product(*(range(source.shape[axis]) for axis in axes)):
        terms.append(source)
        for axis, k in zip(axes, index, strict=True):
            terms[-1] = graph.slice(terms[-1], axis, range(k, k + 1))
    return reduce(partial(graph.lanewise, op), terms)


def _folded_view(graph: GraphBuilder, node: Node) -> Node | None:
    """The host takes slices of a constant, and its padding. Windows and broadcasts stay views."""
    if node.op != form.VIEW or node.base.op != form.CONSTANT or permutation(node.detail):
        return None
    values, used = node.base.detail, axes_of(node.detail)
    shape = tuple(size if axis in used else 1 for axis, size in enumerate(node.shape))
    if any(len(each.terms) > 1 for each in node.detail) and prod(shape) > values.size:
        return None
    grid = np.indices(shape, sparse=True)
    ends = zip(node.detail, values.shape, strict=True)
    taken = values[tuple(np.clip(x.at(grid), 0, size - 1) for x, size in ends)]
    return graph.broadcast(graph.constant(np.broadcast_to(taken, shape), node.dtype), node.shape)


def _narrowed_constant(graph: GraphBuilder, node: Node) -> Node | None:
    """The host rounds singles to halves, which then take half the room and half the traffic."""
    if (node.op, node.dtype) != ("cast", form.FLOATS[16]):
        return None
    (source,) = node.inputs
    values = source.base.detail
    if source.base.op != form.CONSTANT or max(values.max(), -values.min()) >= _HALF_RANGE:
        return None
    narrow = graph.make(form.CONSTANT, node.dtype, values.shape, detail=values)
    return narrow if source is source.base else graph.view(narrow, source.detail, source.shape)


def _merged_by_runs(graph: GraphBuilder, node: Node) -> Node | None:
    """Merges two axes of odd lengths in two moves that each carry runs, not single elements.

    (a, b) is split as (a / RUN, RUN, b). Each of the first axis's slabs becomes (b, RUN) by
    itself, and then whole runs are lined up.
    """
    if node.op != form.RESHAPE or node.size < _MANY:
        return None
    (source,) = node.inputs
    *front, rows, columns = 1, 1, *source.shape
    slabs = -(-rows // _RUN)
    if columns % _RUN == 0 or slabs < _UNROLLED or node.shape[-1] != rows * columns:
        return None
    front, rank = front[2:], len(source.shape)
    padded = graph.slice(source, rank - 2, range(slabs * _RUN))
    split = graph.reshape(padded, (*front, slabs, _RUN, columns))
    for shape in (slabs, columns, _RUN), (slabs * columns * _RUN,):
        split = graph.make(form.RESHAPE, node.dtype, (*front, *shape), split)
    return graph.reshape(graph.slice(split, rank - 2, range(rows * columns)), node.shape)


def _split_by_runs(graph: GraphBuilder, node: Node) -> Node | None:
    """The way back: a long axis becomes rows of an odd length, a slab of RUN rows at a time."""
    if node.op != form.VIEW or len(node.shape) != 2 or node.base.shape != (node.size,):
        return None
    rows, columns = node.shape
    slabs = -(-rows // _RUN)
    is_split = node.detail == (Affine.of(0, [(0, columns), (1, 1)]),)
    if not is_split or columns % _RUN == 0 or columns.bit_count() == 1 or slabs < _UNROLLED:
        return None
    lines = graph.view(
        node.base, (Affine.of(0, [(0, _RUN * columns), (1, 1)]),), (slabs, _RUN * columns)
    )
    for shape in (slabs, _RUN, columns), (slabs * _RUN, columns):
        lines = graph.make(form.RESHAPE, node.dtype, shape, lines)
    return graph.slice(lines, 0, range(rows))


def _summed_diagonal(graph: GraphBuilder, node: Node) -> Node | None:
    """No layout names a diagonal, so it is the sum of each row with all else masked."""
    uses = (
        [(k, axis) for k, x in enumerate(node.detail) for axis in x.axes]
        if node.op == form.VIEW
        else []
    )
    twice = [(k, axis) for k, axis in uses if any(j < k and own == axis for j, own in uses)]
    if not twice:
        return None
    (k, axis), new = twice[0], len(node.shape)
    index, shape = [*node.detail], (*node.shape, node.shape[axis])
    index[k] = Affine.of(index[k].offset, ((new if x == axis else x, c) for x, c in index[k].terms))
    rows = graph.view(node.base, tuple(index), shape)
    on = graph.inside([Affine.of(0, [(axis, sign), (new, -sign)]) for sign in (1, -1)], shape)
    masked = graph.where(
        on, _summed_diagonal(graph, rows) or rows, graph.scalar(0, node.dtype, shape)
    )
    return graph.reshape(graph.reduce("add", masked, [new]), node.shape)


def _cover(node: Node, axis: int) -> tuple[IndexMap, Shape, Affine]:
    """Whole runs along one axis of its base that hold a view: their map, with a last axis for the
    run, their shape, and the view's index within the run."""
    own = node.detail[axis]
    near = Affine.of(own.offset, (term for term in own.terms if term[1] % _RUN))
    least, most = near.bounds(node.shape)
    start = least // _RUN * _RUN
    far = (term for term in own.terms if term[1] % _RUN == 0)
    index = [*node.detail]
    index[axis] = Affine.of(start, (*far, (len(node.shape), 1)))
    used = axes_of(index)
    shape = (size if k in used else 1 for k, size in enumerate(node.shape))
    return tuple(index), (*shape, (most - start) // _RUN * _RUN + _RUN), near.scaled(1, -start)


def _by_runs(graph: GraphBuilder, node: Node) -> Node | None:
    """A few scattered elements of a large tensor come by way of the runs that hold them.

    Else each element of the tensor would need a run of its own, for MVs to tell them apart.
    """
    if node.op != form.VIEW or node.base.size < _MANY * _UNROLLED or node.base.op in form.FREE:
        return None
    plain = ((x.offset, node.shape[k]) for x in node.detail for k, c in x.terms if c == 1)
    if prod(min(size, offset & -offset or size) for offset, size in plain) >= _RUN // 2:
        return None
    covers = (_cover(node, axis) for axis, size in enumerate(node.base.shape) if size > _RUN)
    index, shape, within = min(
        covers, key=lambda x: prod(x[1]), default=((), node.base.shape, Affine())
    )
    if _UNROLLED * prod(shape) > node.base.size:
        return None
    stored = graph.make(form.RESHAPE, node.dtype, shape, graph.view(node.base, index, shape))
    return graph.view(stored, (*identity(shape[:-1]), within), node.shape)


_RULES: tuple[Rule, ...] = (
    _without_loop,
    _folded_view,
    _narrowed_constant,
    _summed_diagonal,
    _merged_by_runs,
    _split_by_runs,
    _by_runs,
)


def _rebuilt(graph: GraphBuilder, node: Node, inputs: list[Node]) -> Node:
    if [*node.inputs] == inputs:
        return node
    if node.op == form.VIEW:
        return graph.view(inputs[0], node.detail, node.shape)
    return graph.make(node.op, node.dtype, node.shape, *inputs, detail=node.detail)


def _is_last(node: Node, result: Node) -> bool:
    """Whether nothing but a change of shape or of width lies between the two."""
    while result is not node and (
        result.op in (form.VIEW, form.RESHAPE)
        or (result.op, result.dtype.kind) == ("cast", "float")
    ):
        result = result.inputs[0]
    return result is node


def _quick_nodes(graph: Graph, options: Options) -> set[Node]:
    """Those whose error reaches a result as it is, and only results that allow it."""
    uses = Counter(each for node in graph.nodes for each in node.inputs)
    found = set()
    for node in (each for each in graph.nodes if each.op in QUICK and each.dtype.kind == "float"):
        reached = {k for k, result in enumerate(graph.results) if _is_last(node, result)}
        chain = [each for each in graph.nodes if _is_last(node, each)]
        is_private = sum(uses[each] for each in chain) == len(chain) - 1
        is_exact_enough = (
            reached <= options.inexact if node.op == "divide" else not options.signed_zeros
        )
        if reached and is_private and is_exact_enough and node.dtype.width > 16:
            found.add(node)
    return found


def rewritten(graph: Graph, rule: Rule, ops: Mapping[Node, str] = {}) -> Graph:
    """With each node replaced by what the rule makes of it, if anything. Some get other `ops`."""
    builder, new = GraphBuilder(), dict[Node, Node]()
    for node in graph.nodes:
        builder.origin = node.origin
        made = _rebuilt(builder, node, [new[each] for each in node.inputs])
        made = builder.lanewise(ops[node], *made.inputs) if node in ops else made
        new[node] = rule(builder, made) or made
    return Graph(graph.inputs, tuple(new[each] for each in graph.results))


def _first_rule(graph: GraphBuilder, node: Node) -> Node | None:
    return next(filter(None, (rule(graph, node) for rule in _RULES)), None)


def simplified(graph: Graph, options: Options) -> Graph:
    quick = _quick_nodes(graph, options) if options.inexact or not options.signed_zeros else set()
    return rewritten(graph, _first_rule, {node: QUICK[node.op] for node in quick})

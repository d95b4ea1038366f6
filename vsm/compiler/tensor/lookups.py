"""The pass that turns each gather into what the chip can do.

A short table lies in each PE, where T picks from it. The rows of a long one stay in DRAM, and MVs
fetch them through the DAR. A line from which few elements are taken is simply read through.
"""

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

from vsm.arch.chip import CHUNK, GROUPS
from vsm.compiler.tensor import form
from vsm.compiler.tensor.builder import GraphBuilder
from vsm.compiler.tensor.form import SIGNED, Graph, Node, Reduction
from vsm.compiler.tensor.index import Affine, Shape, axes_of, identity
from vsm.compiler.tensor.simplify import rewritten

INDEX = SIGNED[32]
UNIT = 4  # chunks, of which an MV moves a multiple
_RUN = 16  # the most chunks for one entry of the DAR: a power of two that `nd` can say
_IN_PE = 512  # elements along the axis of a table that each PE holds
_ROW = 64  # elements, from which on a row is worth an MV's while
_FEW, _SOME = 4, 256  # elements taken from one line
_MOST_ROWS = 1 << 20


class Rows(NamedTuple):
    """A table in DRAM. Its first `depth` axes number the rows; each axis takes a power of two."""

    depth: int
    groups: int  # the DRAMs that share a row
    pitch: int  # chunks from one row to the next

    @classmethod
    def of(cls, table: Node, depth: int) -> "Rows":
        first, *others = *table.shape[depth:], 1
        chunks = -(-first * prod(map(_power, others)) // (CHUNK * table.dtype.lanes))
        groups = GROUPS if chunks >= UNIT * GROUPS else 1
        share = -(-chunks // (UNIT * groups)) * UNIT if chunks > 2 else chunks
        return cls(depth, groups, share if share <= _RUN else _RUN * _power(-(-share // _RUN)))

    @property
    def run(self) -> int:
        """The chunks that one entry of the DAR leads to."""
        return min(self.pitch, _RUN)

    def __str__(self) -> str:
        return f"rows of {self.groups} x {self.pitch * CHUNK} long words"


def _power(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _varying(node: Node) -> frozenset[int]:
    indices = {form.VIEW: node.detail, form.IOTA: [node.detail], form.SCALAR: ()}
    return axes_of(indices.get(node.op, identity(node.shape)))


def _only(graph: GraphBuilder, node: Node, axes: Sequence[int | None], shape: Shape) -> Node:
    """With these axes, in their order, and at index 0 along all others."""
    index = (Affine.along(axes.index(k)) if k in axes else Affine() for k in range(len(node.shape)))
    return graph.view(node, tuple(index), shape)


def _clipped(graph: GraphBuilder, indices: Node, length: int) -> Node:
    indices = graph.cast(indices, INDEX) if indices.dtype.width < INDEX.width else indices
    for op, end in (("minimum", length - 1), ("maximum", 0)):
        indices = graph.lanewise(op, indices, graph.scalar(end, indices.dtype, indices.shape))
    return graph.cast(indices, INDEX)


def _with_axis(graph: GraphBuilder, node: Node) -> tuple[Node, Node]:
    """The table and the indices over the result's axes, and a last one along the table."""
    (table, indices), axis, rank = node.inputs, node.detail, len(node.shape)
    shape = *node.shape, table.shape[axis]
    axes = [*(None if k == axis else k for k in range(rank)), axis]
    clipped = _clipped(graph, indices, shape[-1])
    return _only(graph, table, axes, shape), _only(graph, clipped, range(rank), shape)


def _through_t(graph: GraphBuilder, node: Node) -> Node:
    how = Reduction(form.PICK, (len(node.shape),))
    picked = graph.make(
        form.REDUCE, node.dtype, (*node.shape, 1), *_with_axis(graph, node), detail=how
    )
    return graph.reshape(picked, node.shape)


def _by_comparing(graph: GraphBuilder, node: Node) -> Node:
    table, indices = _with_axis(graph, node)
    last, is_float = len(node.shape), node.dtype.kind == "float"
    positions = graph.iota(Affine.along(last), INDEX, table.shape)
    neutral = graph.scalar(-inf if is_float else 0, node.dtype, table.shape)
    kept = graph.where(graph.lanewise("equal", indices, positions), table, neutral)
    return graph.reshape(graph.reduce("maximum" if is_float else "add", kept, [last]), node.shape)


def _through_dar(graph: GraphBuilder, node: Node) -> Node:
    (table, indices), axis = node.inputs, node.detail
    chosen = sorted(_varying(indices))
    shared = [k for k in chosen if k != axis and k in _varying(table)]
    row = sorted(_varying(table) - {axis, *chosen})
    own = *shared, axis, *row
    table = _only(graph, table, own, tuple(table.shape[k] for k in own))
    rows = Rows.of(table, len(shared) + 1)
    # Every entry that an MV uses must lie in the table, so the padding is clipped too.
    sizes = [node.shape[k] for k in chosen]
    padded = [*sizes[:1], *map(_power, sizes[1:]), rows.pitch // rows.run]
    padded[0] += -padded[0] % (UNIT if prod(padded[1:]) * rows.run % UNIT else 1)
    shape = tuple(padded)
    positions = {k: graph.iota(Affine.along(chosen.index(k)), INDEX, shape) for k in shared}
    positions[axis] = _only(graph, indices, chosen, shape)
    entries = graph.lanewise(
        "add",
        graph.broadcast(graph.make(form.ADDRESS, INDEX, (1,), table, detail=rows), shape),
        graph.iota(Affine.along(len(chosen), rows.run), INDEX, shape),
    )
    pitch = rows.pitch
    for k in reversed(range(rows.depth)):
        position = _clipped(graph, positions[own[k]], table.shape[k])
        steps = graph.lanewise("multiply", position, graph.scalar(pitch, INDEX, shape))
        entries, pitch = graph.lanewise("add", entries, steps), pitch * _power(table.shape[k])
    found = graph.make(
        form.ROWS, node.dtype, (*sizes, *table.shape[rows.depth :]), table, entries, detail=rows
    )
    return graph.view(found, tuple(map(Affine.along, (*chosen, *row))), node.shape)


def _lowered(graph: GraphBuilder, node: Node) -> Node | None:
    if node.op != form.GATHER:
        return None
    (table, indices), axis = node.inputs, node.detail
    length, others, chosen = table.shape[axis], _varying(table) - {axis}, _varying(indices)
    if axis not in _varying(table):
        return _only(
            graph, table, [None if k == axis else k for k in range(len(node.shape))], node.shape
        )
    row = prod(node.shape[k] for k in others - chosen)
    lines = prod(node.shape[k] for k in others & chosen)
    if row >= _ROW and chosen:
        return _through_dar(graph, node)
    if length <= _IN_PE:
        return _through_t(graph, node)
    # Each row takes a chunk at least. That is dear in a long table, or one that the chip lays out.
    is_given = table.base.op in (form.INPUT, form.CONSTANT) and lines * length <= _MOST_ROWS
    is_sparse = prod(node.shape[k] for k in chosen) <= lines * (_FEW if is_given else _SOME)
    return (_by_comparing if is_sparse else _through_dar)(graph, node)


def with_lookups(graph: Graph) -> Graph:
    return rewritten(graph, _lowered)

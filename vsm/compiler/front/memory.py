"""numpy's aliasing, on a graph whose nodes never change.

An array that owns its memory and all its views share one `Memory`, which holds the node of their
present values. An assignment through any of them replaces that node, so all the others see it.

Whether a reshape that merges axes is a view depends on strides, which the examples do not tell. It
gets a memory of its own, and a change to either of the two makes the other unusable.
"""

from collections.abc import Callable

import numpy as np

from vsm.compiler.origin import unsupported
from vsm.compiler.tensor.builder import TRUTH, GraphBuilder
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.index import Affine, IndexMap, axes_of, identity


class Memory:
    def __init__(self, node: Node, perhaps: "Memory | None" = None) -> None:
        self._node = node
        self._writes: list[int] = perhaps._writes if perhaps else [0]
        self._seen = self._writes[0]

    @property
    def node(self) -> Node:
        if self._seen != self._writes[0]:
            advice = "`.copy()` what `reshape` or `ravel` gives, or assign to the original alone"
            raise unsupported("this array may share memory with one that was changed", advice)
        return self._node

    def assign(self, graph: GraphBuilder, index: IndexMap, values: Node) -> None:
        """To the elements of the view with this index."""
        self._node = _scattered(graph, self.node, index, values)
        self._writes[0] = self._seen = self._writes[0] + 1


class Picked(Memory):
    """A part of another memory that no index map names, since it is chosen at run time."""

    def __init__(
        self, whole: Memory, read: Callable[[], Node], write: Callable[[Node], None]
    ) -> None:
        super().__init__(read(), whole)
        self._read, self._write = read, write

    @property
    def node(self) -> Node:
        if self._seen != self._writes[0]:
            self._node, self._seen = self._read(), self._writes[0]
        return self._node

    def assign(self, graph: GraphBuilder, index: IndexMap, values: Node) -> None:
        self._write(_scattered(graph, self.node, index, values))


def is_invertible(index: IndexMap) -> bool:
    """Whether it only slices and reorders."""
    counts = [len(each.terms) for each in index]
    return max(counts, default=0) <= 1 and len(axes_of(index)) == sum(counts)


def repeated(graph: GraphBuilder, node: Node, axis: int, times: int) -> Node:
    """As `np.repeat`."""
    front, size, back = node.shape[:axis], node.shape[axis], node.shape[axis + 1 :]
    wide = graph.broadcast(
        graph.reshape(node, (*front, size, 1, *back)), (*front, size, times, *back)
    )
    return graph.reshape(wide, (*front, size * times, *back))


def _scattered(graph: GraphBuilder, old: Node, index: IndexMap, values: Node) -> Node:
    """Chooses between `old` and a view of the values that puts each where it belongs."""
    back, ends, gaps = [Affine()] * len(values.shape), [], []
    for axis, own in enumerate(index):
        least, most = own.bounds(values.shape)
        ends += [Affine.along(axis, 1, -least), Affine.along(axis, -1, most)]
        for source, step in own.terms:
            sign = 1 if step > 0 else -1
            back[source] = Affine.along(axis, sign, -sign * own.offset)
            if step != sign:
                values = repeated(graph, values, source, abs(step))
                hit = (np.arange(old.shape[axis]) - least) % step == 0
                gaps.append(
                    graph.view(
                        graph.constant(hit, TRUTH), identity(old.shape)[axis : axis + 1], old.shape
                    )
                )
    new = graph.cast(graph.view(values, tuple(back), old.shape), old.dtype)
    for mask in (*gaps, graph.inside(ends, old.shape)):
        new = graph.where(mask, new, old)
    return new

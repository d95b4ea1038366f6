"""A function as a graph of tensors in the chip's own types.

numpy's promotion and broadcasting are spelt out as `cast` and `view` nodes, so the inputs of a
lane-wise node have its shape and, but for a cast, its width. A truth value is an integer, 0 or 1.

A view costs nothing until it is read. It may reach outside its input, where its elements are
undefined; an `inside` node is the mask that tells the others. So `pad` is a `where` of the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, TypeVar

from vsm.compiler.origin import Origin, require
from vsm.compiler.tensor.index import Shape, axes_of, index_text
from vsm.tensors.dtypes import DTYPES, Dtype

# Every other op works lane by lane. The comment says what a node's `detail` is.
INPUT = "input"  # its number
SCALAR = "scalar"  # the value of all elements
CONSTANT = "constant"  # an array
IOTA = "iota"  # an Affine of the index, which is the value
INSIDE = "inside"  # Affines of the index: true where none is negative
VIEW = "view"  # an IndexMap
RESHAPE = "reshape"  # in row-major order, where no view can say it
GATHER = "gather"  # an axis: the table's index along it is the second input, clipped to its ends
REDUCE = "reduce"  # a Reduction
# These two stand for some gathers once `lookups` has run. Their first input is a table in DRAM.
ADDRESS = "address"  # its Rows. The value is where it starts, in chunks
ROWS = "rows"  # likewise. The second input has the address of each run to fetch
PICK = "pick"  # the op of a Reduction that keeps the element whose index its second input has

MOVED = (CONSTANT, RESHAPE, ADDRESS, ROWS)  # these need no arithmetic
STORED = (INPUT, *MOVED, GATHER, REDUCE)  # these always end up in a memory
FREE = (VIEW, SCALAR, IOTA, INSIDE)  # and these are never worth storing
# Lane-wise ops with shorter sequences, for where the last bits or the sign of a zero do not matter.
QUICK = {"divide": "quick_divide", "maximum": "quick_maximum"}

FLOATS = {width: DTYPES[name] for width, name in ((16, "Half"), (32, "Float"), (64, "Double"))}
SIGNED = {width: DTYPES[name] for width, name in ((16, "Short"), (32, "Int"), (64, "Long"))}
UNSIGNED = {width: DTYPES["U" + each.name] for width, each in SIGNED.items()}


class Precision(NamedTuple):
    """Of the matrix unit: the letter of its opcodes, and the widths of factors and of sums."""

    letter: str
    factors: int
    sums: int


PRECISIONS = {
    "double": Precision("d", 64, 64),
    "single": Precision("f", 32, 32),
    "pseudo": Precision("g", 32, 32),
    "half": Precision("h", 16, 32),
}


class Reduction(NamedTuple):
    """The `axes` stay, with length 1. With a `precision` it is a contraction on the matrix unit:
    the node has two inputs, and sums their products."""

    op: str  # add, multiply, maximum, minimum or PICK
    axes: tuple[int, ...]
    precision: str = ""

    def __str__(self) -> str:
        return f"{self.op} over {list(self.axes)} {self.precision}".rstrip()


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    dtype: Dtype
    shape: Shape
    inputs: tuple["Node", ...] = field(repr=False)
    detail: Any = field(repr=False)
    origin: Origin = field(repr=False)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def type(self) -> str:
        return f"{self.dtype.name} {list(self.shape)}"

    @property
    def base(self) -> "Node":
        """What it is a view of, or else itself."""
        return self.inputs[0] if self.op == VIEW else self


Item = TypeVar("Item")


def inputs_first(roots: Iterable[Item], inputs: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Depth first, but without recursion: a loop in the user's function makes a long chain."""
    done: dict[Item, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            done[item] = None
        elif item not in done:
            stack += [(item, True), *((each, False) for each in reversed(inputs(item)))]
    return list(done)


_DETAILS: dict[str, Callable[[Any], str]] = {
    VIEW: index_text,
    INSIDE: lambda conditions: " and ".join(f"{each} >= 0" for each in conditions),
    CONSTANT: lambda _: "",
    GATHER: "along {}".format,
}


def detail_text(node: Node) -> str:
    return "" if node.detail is None else _DETAILS.get(node.op, str)(node.detail)


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Node, ...]
    results: tuple[Node, ...]

    @property
    def nodes(self) -> list[Node]:
        """Each after its inputs."""
        return inputs_first((*self.inputs, *self.results), lambda node: node.inputs)

    @property
    def names(self) -> dict[Node, str]:
        return {node: f"%{number}" for number, node in enumerate(self.nodes)}

    def __str__(self) -> str:
        names, lines = self.names, []
        for node, name in names.items():
            words = node.op, *map(names.get, node.inputs), detail_text(node)
            lines.append(f"{name}: {node.type} = {' '.join(filter(None, words))}\n")
        return "".join(lines) + f"return {', '.join(map(names.__getitem__, self.results))}\n"

    def verify(self) -> None:
        for node, name in self.names.items():
            require(_is_well_formed(node), f"{name}, a {node.op}, does not fit its inputs")


def _is_well_formed(node: Node) -> bool:
    long_axes = {axis for axis, size in enumerate(node.shape) if size > 1}
    if not node.inputs:
        indices = {IOTA: [node.detail], INSIDE: node.detail}.get(node.op, [])
        is_table = node.op != CONSTANT or node.detail.shape == node.shape
        return is_table and axes_of(indices) <= long_axes
    first, last = node.inputs[0], node.inputs[-1]
    if node.op == VIEW:
        fits = len(node.detail) == len(first.shape) and axes_of(node.detail) <= long_axes
        return fits and first.op not in FREE and first.dtype == node.dtype
    if node.op == RESHAPE:
        return (first.size, first.dtype) == (node.size, node.dtype)
    if node.op == GATHER:
        others = (x.shape[: node.detail] + x.shape[node.detail + 1 :] for x in (first, node))
        return len(set(others)) == 1 and (last.shape, first.dtype) == (node.shape, node.dtype)
    if node.op in (ADDRESS, ROWS):
        row = first.shape[node.detail.depth :]
        return node.op == ADDRESS or node.shape[len(last.shape) - 1 :] == row
    if node.op == REDUCE:
        shape = tuple(1 if k in node.detail.axes else n for k, n in enumerate(first.shape))
        count = 2 if node.detail.precision or node.detail.op == PICK else 1
        return (node.shape, last.shape, len(node.inputs)) == (shape, first.shape, count)
    widths = {each.dtype.width for each in (node, *node.inputs)}
    return {x.shape for x in node.inputs} == {node.shape} and (
        len(widths) == 1 or node.op == "cast"
    )

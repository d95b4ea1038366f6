"""Decides which nodes are stored. The others are fused into the groups that compute those.

A group runs over an iteration space. Its formula is evaluated element by element, with each view
composed into the index at which a stored tensor is read, so no tensor lies within a group.
"""

from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from vsm.compiler.origin import Origin, require
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Graph, Node, Reduction, inputs_first
from vsm.compiler.tensor.index import (
    IndexMap,
    Shape,
    axes_of,
    composed,
    identity,
    index_text,
    inverse,
    permutation,
)

_LEAVES, _TERMS = 6, 100  # tensors and operations, beyond which a formula is cut
_EXPANSION = 16  # a tensor this much larger than all that it is made from is not worth storing
_REPEATS = 8  # unless it would be computed more often than this
_SMALL = 1 << 20  # products of a contraction that is too short to mind recomputing its factors


class Term(NamedTuple):
    """A node, at a function of the iteration's index."""

    node: Node
    index: IndexMap  # type: ignore[assignment]

    @classmethod
    def of(cls, node: Node, index: IndexMap, is_stored: bool) -> "Term":
        if node.op == form.VIEW and not is_stored:
            return cls(node.base, composed(node.detail, index))
        return cls(node, index)


class Formula:
    """A node and all that it depends on, down to the `leaves`, which are stored.

    With `is_made`, the node is computed even though it is among the `stored`.
    """

    def __init__(
        self, node: Node, index: IndexMap, stored: Container[Node], is_made: bool = False
    ) -> None:
        self.root = Term.of(node, index, node in stored and not is_made)
        self.inputs: dict[Term, list[Term]] = {}

        def inputs(term: Term) -> list[Term]:
            is_leaf = term.node in stored and not (is_made and term.node is node)
            if not is_leaf and term not in self.inputs:
                self.inputs[term] = [Term.of(x, term.index, x in stored) for x in term.node.inputs]
            return self.inputs.get(term, [])

        self.terms = inputs_first([self.root], inputs)
        self.leaves = [term for term in self.terms if term not in self.inputs]

    @cached_property
    def axes(self) -> frozenset[int]:
        """Those of the iteration on which its value depends."""
        found = [each for term in self.leaves for each in term.index]
        for node, index in self.inputs:
            indices = {form.IOTA: (node.detail,), form.INSIDE: node.detail}.get(node.op, ())
            found += composed(indices, index)
        return axes_of(found)

    @cached_property
    def lanes(self) -> int:
        """As many as its narrowest tensor in memory has."""
        return max(term.node.dtype.lanes for term in (self.root, *self.leaves))

    @cached_property
    def signature(self) -> Hashable:
        """Equal for formulas that do the same to other tensors."""
        numbers = {term: k for k, term in enumerate(self.terms)}
        tensors = {term.node: k for k, term in enumerate(self.leaves)}
        found: list[Hashable] = []
        for term in self.terms:
            node, inputs = term.node, tuple(map(numbers.get, self.inputs.get(term, ())))
            what = (node.op, node.detail) if term in self.inputs else (tensors[node], node.shape)
            found.append((what, node.dtype, term.index, inputs))
        return tuple(found)

    def text(self, names: dict[Node, str]) -> str:
        texts: dict[Term, str] = {}
        for term in self.terms:
            node, index = term
            if term not in self.inputs:
                texts[term] = names[node] + index_text(index)
            elif node.op in (form.IOTA, form.INSIDE):
                own = composed(node.detail if node.op == form.INSIDE else (node.detail,), index)
                texts[term] = node.op + index_text(own)
            elif node.op == form.SCALAR:
                texts[term] = str(node.detail)
            else:  # by name where it is long, since a shared term would be repeated
                text = f"{node.op}({', '.join(map(texts.__getitem__, self.inputs[term]))})"
                texts[term] = text if len(text) < 200 or term == self.root else names[node]
        return texts[self.root]


@dataclass(frozen=True, eq=False)
class Group:
    """Computes `node`, whose element at `result` comes from each index of `shape`.

    It has one formula, the two factors of a contraction on the matrix unit, or a table and the
    indices to pick from it.
    """

    node: Node
    shape: Shape
    result: IndexMap
    formulas: tuple[Formula, ...]
    reduction: Reduction | None = None
    # The only reader of a reduction, on the same axes, if that is lane-wise.
    epilogue: "Group | None" = None

    @property
    def summed(self) -> tuple[int, ...]:
        return self.reduction.axes if self.reduction else ()

    @property
    def precision(self) -> str:
        return self.reduction.precision if self.reduction else ""

    @property
    def picks(self) -> bool:
        return self.reduction is not None and self.reduction.op == form.PICK

    @property
    def leaves(self) -> list[Term]:
        return [*dict.fromkeys(term for each in self.formulas for term in each.leaves)]

    @cached_property
    def signature(self) -> Hashable:
        formulas = tuple(each.signature for each in self.formulas)
        return self.node.dtype, self.shape, self.result, formulas, self.reduction

    @property
    def origins(self) -> list[Origin]:
        nodes = (term.node for each in self.formulas for term in each.inputs)
        found = [node.origin for node in nodes if node.op not in form.FREE]
        return [*{str(each): each for each in (*found, self.node.origin)}.values()]

    def text(self, names: dict[Node, str]) -> str:
        value = (" at " if self.picks else " * ").join(each.text(names) for each in self.formulas)
        how = f"{self.reduction}: " if self.reduction else ""
        line = f"{names[self.node]}{index_text(self.result)} = {how}{value}"
        after = f"\n  then {self.epilogue.text(names)}" if self.epilogue else ""
        return f"for {list(self.shape)}: {line}{after}"


def group_of(node: Node, stored: Container[Node]) -> Group:
    if node.op != form.REDUCE:
        index = identity(node.shape)
        return Group(node, node.shape, index, (Formula(node, index, stored, is_made=True),))
    shape = node.inputs[0].shape
    formulas = tuple(Formula(each, identity(shape), stored) for each in node.inputs)
    return Group(node, shape, identity(node.shape), formulas, node.detail)


@dataclass(frozen=True)
class FusedGraph:
    """`steps` make the stored nodes in order: a group, or a node that only moves data."""

    graph: Graph
    steps: tuple[Group | Node, ...]

    def __str__(self) -> str:
        names, lines = self.graph.names, []
        for step in self.steps:
            if isinstance(step, Group):
                lines.append(step.text(names) + "\n")
            else:
                words = step.op, *(names[each.base] for each in step.inputs)
                lines.append(f"{names[step]}: {step.type} = {' '.join(words)}\n")
        return "".join(lines)

    def verify(self) -> None:
        self.graph.verify()
        made = set(self.graph.inputs)
        for step in self.steps:
            for node, reads in parts_of(step):
                require(made.issuperset(reads), f"a {node.op} reads what is not stored")
                made.add(node)
        for node in self.graph.results:
            require(made & {node, node.base}, "a result is not stored")


def parts_of(step: Group | Node) -> list[tuple[Node, list[Node]]]:
    """Each node that a step makes, with the stored nodes that it reads for that."""
    if isinstance(step, Node):
        return [(step, [*step.inputs])]
    own = step.node, [term.node for term in step.leaves]
    return [own, *(parts_of(step.epilogue) if step.epilogue else ())]


def _largest_sources(nodes: list[Node]) -> dict[Node, int]:
    """For each node, the size of the largest tensor in memory that it is made from."""
    found: dict[Node, int] = {}
    for node in nodes:
        made = max((found[each] for each in node.inputs), default=1)
        found[node] = node.size if node.op in form.STORED else made
    return found


def _forced(graph: Graph) -> set[Node]:
    stored = {node for node in graph.nodes if node.op in form.STORED}
    stored |= {each for node in stored if node.op in form.MOVED for each in node.inputs}
    for table in [x.inputs[0] for x in stored if x.op == form.REDUCE and x.detail.op == form.PICK]:
        is_plain = table.op == form.VIEW and permutation(table.detail)
        stored.add(table.base if is_plain else table)
    for node in graph.results:  # a transfer can reorder and broadcast a tensor by itself
        is_moved = node.op == form.VIEW and node.base in stored and permutation(node.detail)
        stored |= set() if is_moved else {node}
    return stored


def _shared(nodes: list[Node], stored: set[Node], expands: Container[Node]) -> None:
    """Stores what would be computed twice: in two groups, or at two indices."""
    readers = defaultdict[Node, set[tuple[Node, IndexMap]]](set)
    for node in reversed(nodes):
        most = _REPEATS if node in expands else 1
        if len(readers[node]) > most and node.op not in form.FREE:
            stored.add(node)
        own = {(node, identity(node.shape))} if node in stored else readers[node]
        if node.op == form.REDUCE:
            own = {(node, identity(node.inputs[0].shape))}
        elif node.op == form.VIEW:
            own = {(root, composed(node.detail, index)) for root, index in own}
        for each in node.inputs:
            readers[each] |= own


def _cut(nodes: list[Node], stored: set[Node], expands: Container[Node]) -> None:
    """Stores what would make a formula too long, or be repeated along a broadcast."""
    reads, terms = dict[Node, set[Node]](), dict[Node, int]()
    for node in nodes:
        is_product = node.op == form.REDUCE and bool(node.detail.precision)
        for each in node.inputs:
            source = each.base
            repeats = prod(each.shape) // source.size
            if source in expands and repeats <= _REPEATS and not is_product:
                continue
            # Better to copy one result to many members than each of its operands.
            is_long = len(reads[source]) > (1 if is_product or repeats > 1 else _LEAVES)
            is_cheap = source.op in form.FREE or (source.op == "cast" and terms[source] == 1)
            is_repeated = (is_product or repeats > _REPEATS) and each.size > _SMALL
            if is_long or terms[source] > _TERMS or (is_repeated and not is_cheap):
                stored.add(source)
        sources = [each if each in stored else each.base for each in node.inputs]
        reads[node] = {x for each in sources for x in ({each} if each in stored else reads[each])}
        terms[node] = 1 + sum(terms[each] for each in sources if each not in stored)


def _with_epilogue(group: Group, reader: Group, stored: set[Node]) -> Group | None:
    """The reduction with its only reader, if that takes each of its elements once."""
    terms = [term for term in reader.leaves if term.node is group.node]
    if reader.reduction or len(terms) > 1:
        return None
    back = inverse(terms[0].index, group.node.shape, reader.shape)
    if back is None:
        return None
    formula = Formula(reader.node, back, stored, is_made=True)
    epilogue = Group(reader.node, group.node.shape, back, (formula,))
    return Group(group.node, group.shape, group.result, group.formulas, group.reduction, epilogue)


def fused(graph: Graph) -> FusedGraph:
    nodes, stored = graph.nodes, _forced(graph)
    sources = _largest_sources(nodes)
    expands = {node for node in nodes if node.size > max(_SMALL // 64, _EXPANSION * sources[node])}
    _shared(nodes, stored, expands)
    _cut(nodes, stored, expands)
    steps: dict[Node, Group | Node] = {
        node: node if node.op in form.MOVED else group_of(node, stored)
        for node in nodes
        if node in stored and node.op != form.INPUT
    }
    readers = defaultdict[Node, set[Node | None]](set)
    for node, step in steps.items():
        for each in parts_of(step)[0][1]:
            readers[each].add(node)
    for node in graph.results:
        readers[node if node in stored else node.base].add(None)
    for node, step in [*steps.items()]:
        if isinstance(step, Group) and step.reduction and len(readers[node]) == 1:
            (name,) = readers[node]
            reader = name and steps[name]
            if (
                name
                and isinstance(reader, Group)
                and (both := _with_epilogue(step, reader, stored))
            ):
                steps[name] = both
                del steps[node]
    return FusedGraph(graph, tuple(steps.values()))

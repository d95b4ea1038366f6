"""Decides for each node of a model who computes it, before any weight is read.

What depends on the values of an input runs on the chip. All else is a constant once the inputs'
shapes are known, and the host evaluates it, whatever its operator.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import onnx
from onnx import GraphProto, NodeProto

from vsm.compiler.models.operators import Operator, lookup
from vsm.compiler.models.operators.table import FIRST_OPSET, Hollow, Known
from vsm.compiler.models.reader import ModelFile, checking, damaged
from vsm.compiler.origin import CompileError, ModelNode
from vsm.text.diagnostics import Diagnostic, counted, quoted

_STANDARD = ("", "ai.onnx")
_RANDOM = re.compile("Random.*|Bernoulli|Multinomial")  # a kernel would repeat one draw for ever
_LISTED = 5  # nodes that an error names for each operator


class Step(NamedTuple):
    node: NodeProto
    origin: ModelNode
    reads: list[str]  # its inputs, and what its subgraphs take from outside
    operator: Operator | None  # None for the host, and for an `If`
    branches: dict[str, "Plan"]  # of an `If` with a constant condition, by attribute


class Plan(NamedTuple):
    graph: GraphProto
    steps: list[Step]


def _layer(node: NodeProto) -> str | None:
    """The module that made the node, by what each of PyTorch's two exporters leaves in it."""
    notes = {each.key: each.value for each in node.metadata_props}
    if scopes := re.findall("'([^']*)'", str(notes.get("pkg.torch.onnx.name_scopes", ""))):
        # With a batch norm folded into it, a convolution has that one's scope.
        if node.op_type == "Conv" and node.input[1].endswith(".weight"):
            return str(node.input[1].removesuffix(".weight"))
        return str([node.name, *filter(None, scopes[:-1])][-1])
    return str(node.name).rpartition("/")[0].strip("/").replace("/", ".") or node.name or None


def _defined(graph: GraphProto) -> set[str]:
    names = {each.name for each in graph.input} | {each.name for each in graph.initializer}
    return names | {each.values.name for each in graph.sparse_initializer}


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = _defined(graph).union(*(each.output for each in graph.node))
        yield from (name for each in graph.node for name in _reads(each) if name not in own)
        yield from (each.name for each in graph.output if each.name not in own)


class _Planner:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.opsets = opsets_of(file.proto)
        self.opset = self.opsets.get("", 0)
        self.context = onnx.checker.C.CheckerContext()
        self.context.ir_version, self.context.opset_imports = onnx.IR_VERSION, self.opsets
        self.varying: set[str] = set()
        self.missing: dict[str, list[ModelNode]] = {}

    def _live(self, graph: GraphProto, outer: set[str]) -> list[tuple[int, NodeProto]]:
        """The nodes that an output needs, each after its inputs, with their numbers."""
        makers = {name: k for k, node in enumerate(graph.node) for name in node.output if name}
        given, order = outer | _defined(graph), dict[int, bool]()
        stack = [(each.name, False) for each in reversed(graph.output)]
        while stack:
            name, is_ready = stack.pop()
            if name in given:
                continue
            if name not in makers:
                raise damaged(self.file.name, f"nothing gives {quoted(str(name))} a value")
            if is_ready:
                order[makers[name]] = order.pop(makers[name]) or True
            elif makers[name] not in order:
                order[makers[name]] = False
                reads = [*_reads(graph.node[makers[name]])]
                stack += [(name, True), *((each, False) for each in reversed(reads))]
            elif not order[makers[name]]:
                raise damaged(self.file.name, f"{quoted(str(name))} depends on itself")
        return [(k, graph.node[k]) for k in order]

    def _check(self, node: NodeProto, origin: ModelNode) -> None:
        """Against its operator's schema. Tensors and graphs are checked when they are read."""
        if not any(each.HasField("t") or each.HasField("g") for each in node.attribute):
            with checking(self.file.name, f"the node {quoted(origin.name)} is malformed"):
                own = NodeProto()
                own.CopyFrom(node)
                own.domain = "" if node.domain in _STANDARD else node.domain
                onnx.checker.check_node(own, self.context)

    def _is_known(self, node: NodeProto) -> bool:
        domain = "" if node.domain in _STANDARD else node.domain
        return isinstance(node.op_type, str) and onnx.defs.has(node.op_type, str(domain))

    def _fault(self, step: Step, varies: bool) -> str | None:
        node, name = step.node, step.origin.operator
        if not self._is_known(node) or _RANDOM.fullmatch(name):
            return name
        if step.operator is None:
            return name if varies and not step.branches else None
        if self.opset < FIRST_OPSET:
            first = onnx.defs.get_schema(name, FIRST_OPSET).since_version
            if self.opset < first:
                return f"{name} as opset {self.opset} defines it"
        for k, (parameter, given) in enumerate(zip(step.operator.parameters, node.input)):  # noqa: B905
            if step.operator.kind(k) == Known and given in self.varying:
                return f"{name} whose `{parameter}` depends on the values of an input"
        return None

    def plan(self, graph: GraphProto, outer: set[str]) -> Plan:
        steps, layers = [], dict[str, str]()
        within = outer.union(_defined(graph), *(each.output for each in graph.node))
        for number, node in self._live(graph, outer):
            is_standard, reads = node.domain in _STANDARD, [*_reads(node)]
            kind = str(node.op_type if is_standard else f"{node.domain}.{node.op_type}")
            origin = ModelNode(self.file.name, "", kind, str(node.name or f"{kind} {number}"))
            if self._is_known(node):
                self._check(node, origin)
            # A node that the exporter's optimiser has made belongs where its input does.
            inherited = (
                None if node.metadata_props else next(filter(None, map(layers.get, reads)), None)
            )
            origin = origin._replace(layer=inherited or _layer(node) or origin.name)
            if node.metadata_props or inherited:
                layers.update(dict.fromkeys(node.output, origin.layer))
            varies = not self.varying.isdisjoint(reads)
            operator = lookup(kind, max(self.opset, FIRST_OPSET)) if varies else None
            branches = {}
            if varies and kind == "If" and self.varying.isdisjoint(node.input):
                branches = {each.name: self.plan(each.g, within) for each in node.attribute}
                reads_values = [x.name for each in branches.values() for x in each.graph.output]
            else:
                given = enumerate(node.input if operator else reads)
                reads_values = [x for k, x in given if not operator or operator.kind(k) != Hollow]
            steps.append(Step(node, origin, reads, operator, branches))
            if fault := self._fault(steps[-1], varies):
                self.missing.setdefault(fault, []).append(origin)
            if not self.varying.isdisjoint(reads_values):
                self.varying.update(filter(None, node.output))
        return Plan(graph, steps)


def opsets_of(proto: onnx.ModelProto) -> dict[str, int]:
    return {"" if x.domain in _STANDARD else str(x.domain): x.version for x in proto.opset_import}


def _listed(nodes: list[ModelNode]) -> str:
    more = f" and {len(nodes) - _LISTED:,} more" * (len(nodes) > _LISTED)
    return ", ".join(each.where for each in nodes[:_LISTED]) + more


def planned(file: ModelFile, inputs: list[str]) -> Plan:
    """Raises one error that lists everything which cannot be compiled."""
    opset, newest = opsets_of(file.proto).get("", 0), onnx.defs.onnx_opset_version()
    if opset > newest:
        message = f"the model has opset {opset}, and the package `onnx` knows those up to {newest}"
        raise CompileError(Diagnostic("C6", message, file.name, help="upgrade `onnx`"))
    planner = _Planner(file)
    planner.varying.update(inputs)
    plan = planner.plan(file.proto.graph, set(file.weights))
    if missing := sorted(planner.missing.items()):
        listed = "; ".join(f"{fault}, at {_listed(nodes)}" for fault, nodes in missing)
        message = f"{counted(len(missing), 'operator')} cannot be compiled: {listed}"
        advice = "docs/models.md lists the operators"
        if opset < FIRST_OPSET:
            advice = f"`onnx.version_converter` can take the model to opset {FIRST_OPSET} or later"
        raise CompileError(Diagnostic("C6", message, file.name, help=advice))
    return plan

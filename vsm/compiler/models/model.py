"""A model as a function of arrays, real or traced."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from vsm.arith.lanes import Array
from vsm.compiler.front.traced import Traced
from vsm.compiler.models.operators.table import Known
from vsm.compiler.models.reader import ModelFile, checking
from vsm.compiler.models.steps import Plan, Step, opsets_of, planned
from vsm.compiler.origin import CompileError, importing, unsupported
from vsm.compiler.ports import Port
from vsm.compiler.tensor.builder import chip_type
from vsm.judge.writer import Tensor
from vsm.text.diagnostics import Diagnostic, counted, quoted, suggestion

Sizes = tuple[int | str, ...]  # a name, perhaps an empty one, stands for a symbolic size
# Sees what each node on the chip gives, by name, and returns what later nodes are to read for it.
Observer = Callable[[Step, str, Any], Any]


def _steps_of(plan: Plan) -> Iterator[Step]:
    for step in plan.steps:
        yield step
        for branch in step.branches.values():
            yield from _steps_of(branch)


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _shape_text(sizes: Sizes) -> str:
    return f"[{', '.join(str(each or '?') for each in sizes)}]"


class Model:
    def __init__(self, file: ModelFile) -> None:
        self.file, graph = file, file.proto.graph
        self.__name__ = os.path.basename(file.name).strip("<>")
        # Old models list their weights among the inputs too.
        weights = {*file.weights, *(each.name for each in graph.initializer)}
        self._inputs = {str(x.name): x.type for x in graph.input if x.name not in weights}
        self.plan = planned(file, [*self._inputs])
        self.precisions: dict[str, str | None] = {}  # of the layers that have their own

    @property
    def layers(self) -> list[str]:
        """Those that run on the chip, in their order."""
        return [*{step.origin.layer: 0 for step in _steps_of(self.plan) if step.operator}]

    def set_precisions(self, by_pattern: Mapping[str, str | None]) -> None:
        """A pattern covers the layers that it matches and those within them. The last one wins."""
        for pattern, precision in by_pattern.items():
            own = [x for x in self.layers if x == pattern or fnmatchcase(f"{x}.", f"{pattern}.*")]
            if not own and pattern != "*":
                advice = suggestion(pattern, self.layers) or "the report lists them"
                raise ValueError(f"the model has no layer {quoted(pattern)}; {advice}")
            self.precisions |= dict.fromkeys(own, precision)

    @cached_property
    def declared(self) -> dict[str, tuple[np.dtype[Any], Sizes | None]]:
        """The dtype of each input, and its sizes if the model tells them."""
        found = {}
        for name, kind in self._inputs.items():
            if not kind.HasField("tensor_type"):
                raise self._refusal(f"the input {quoted(name)} is not a tensor")
            with checking(self.file.name, f"the input {quoted(name)} has an unknown type"):
                dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))
            try:
                chip_type(dtype)
            except CompileError as error:
                own = error.diagnostics[0]
                raise self._refusal(f"the input {quoted(name)}: {own.message}", own.help) from None
            dims = kind.tensor_type.shape.dim
            sizes = tuple(x.dim_value if x.dim_value > 0 else str(x.dim_param) for x in dims)
            found[name] = dtype, sizes if kind.tensor_type.HasField("shape") else None
        return found

    def _refusal(self, message: str, help: str = "") -> CompileError:
        return CompileError(Diagnostic("C1", message, self.file.name, help=help))

    def ports(self, examples: Sequence[Any]) -> list[Port]:
        """An example gives a shape, and the model the dtype. None leaves both to the model."""
        names = [*self.declared]
        if examples and len(examples) != len(names):
            takes = f"{counted(len(names), 'input')} ({', '.join(map(quoted, names))})"
            raise TypeError(f"the model takes {takes}, not {len(examples)}")
        given = zip(names, examples or [None] * len(names), strict=True)
        symbols: dict[int | str, int] = {}
        ports = {name: self._port(name, x, symbols) for name, x in given if x is not None}
        for name, (dtype, sizes) in self.declared.items():
            shape = [symbols.get(each, each) for each in sizes or ()]
            if name not in ports and (sizes is None or any(isinstance(x, str) for x in shape)):
                told = "no shape" if sizes is None else f"the symbolic shape {_shape_text(sizes)}"
                raise ValueError(f"the input {quoted(name)} has {told}, so it needs an example")
            if name not in ports:
                ports[name] = Port(name, dtype, tuple(map(int, shape)))
        return [ports[name] for name in names]

    def _port(self, name: str, example: Any, symbols: dict[int | str, int]) -> Port:
        (dtype, sizes), port = self.declared[name], Port.like(name, example)
        casting: Any = "no" if isinstance(example, Tensor) else "same_kind"
        if not np.can_cast(port.dtype, dtype, casting):
            raise TypeError(f"the input {quoted(name)} is {dtype}, not {port.dtype}")
        if sizes is not None:
            pairs = [*zip(sizes, port.shape, strict=False)]
            wanted = [
                symbols.setdefault(x, n) if x and isinstance(x, str) else x or n for x, n in pairs
            ]
            if len(sizes) != len(port.shape) or wanted != [*port.shape]:
                fixed = "".join(
                    f", with {x} = {symbols[x]}" for x, n in pairs if symbols.get(x, n) != n
                )
                told = f"{_shape_text(sizes)}{fixed}, not {_shape_text(port.shape)}"
                raise ValueError(f"the input {quoted(name)} has shape {told}")
        return port._replace(dtype=dtype, is_array=True)

    def __call__(self, *inputs: Any) -> Any:
        results = self.run(inputs)
        return results[0] if len(results) == 1 else tuple(results)

    @cached_property
    def _weights(self) -> dict[str, Array]:
        return {**self.file.weights, **self._initializers(self.plan)}

    def _initializers(self, plan: Plan) -> dict[str, Array]:
        graph = plan.graph
        if graph.sparse_initializer:
            raise self._refusal("the model has sparse weights", "save it with dense ones")
        used = {x.name for x in graph.output}.union(*(step.reads for step in plan.steps))
        return {each.name: self.file.array(each) for each in graph.initializer if each.name in used}

    def run(self, inputs: Sequence[Any], observe: Observer | None = None) -> Sequence[Any]:
        trace = next((each.tracer for each in inputs if isinstance(each, Traced)), None)
        default = trace.precision if trace else None

        def results(plan: Plan, values: dict[str, Any]) -> Sequence[Any]:
            for step in plan.steps:
                if trace:
                    trace.precision = self.precisions.get(step.origin.layer, default)
                if step.branches:
                    taken = "then_branch" if values[step.node.input[0]].all() else "else_branch"
                    branch = step.branches[taken]
                    made = results(branch, values | self._initializers(branch))
                else:
                    made = self._evaluated(step, values)
                for name, value in zip(step.node.output, made, strict=False):
                    is_seen = observe and step.operator and name
                    values[name] = observe(step, name, value) if observe and is_seen else value
            return [values[each.name] for each in plan.graph.output]

        with np.errstate(all="ignore"):
            return results(self.plan, self._weights | dict(zip(self._inputs, inputs, strict=True)))

    def _evaluated(self, step: Step, values: dict[str, Any]) -> Sequence[Any]:
        with importing(step.origin):
            try:
                made = _applied(step, values) if step.operator else self._on_host(step, values)
            except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
                shapes = ", ".join(str([*getattr(values[x], "shape", ())]) for x in step.reads)
                cause = str(error).strip().partition("\n")[0]
                raise step.origin.error("C7", f"{cause}; its inputs have shapes {shapes}") from None
            if any(step.node.output[len(made) :]):
                raise unsupported(f"only {counted(len(made), 'output')} can be compiled", "")
        return [np.asarray(each) if isinstance(each, np.generic) else each for each in made]

    def _on_host(self, step: Step, values: dict[str, Any]) -> Sequence[Any]:
        from onnx.reference import ReferenceEvaluator

        node = onnx.NodeProto()
        if step.node.op_type == "Constant" and step.node.attribute[0].HasField("t"):
            return [self.file.array(step.node.attribute[0].t)]
        node.CopyFrom(step.node)
        node.domain = node.domain.removesuffix("ai.onnx")
        names = [*dict.fromkeys(step.reads)], [*filter(None, node.output)]
        inputs, outputs = ([*map(helper.make_empty_tensor_value_info, each)] for each in names)
        graph = helper.make_graph([node], "constant", inputs, outputs)
        evaluator = ReferenceEvaluator(graph, opsets=opsets_of(self.file.proto))
        made = iter(evaluator.run(None, {name: values[name] for name in step.reads}))
        return [next(made) if name else None for name in node.output]


def _applied(step: Step, values: dict[str, Any]) -> Sequence[Any]:
    node, operator = step.node, step.operator
    assert operator
    inputs = [values[name] if name else None for name in node.input]
    for k, each in enumerate(inputs):
        if each is not None and operator.kind(k) == Known:
            inputs[k] = each.tolist()
    named = {each.name: _attribute(each) for each in node.attribute}
    if "outputs" in operator.parameters:
        named["outputs"] = len(node.output)
    made = operator.meaning(*inputs, **named)
    return made if isinstance(made, tuple) else [made]

"""The kernel that `vsm.compile` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vsm.arch.caches import forgetting_statements
from vsm.assembler.program import Program, assemble
from vsm.compiler import archive
from vsm.compiler.compiled import Stage
from vsm.compiler.contest import for_testcase
from vsm.compiler.front.function import Function, Place, trace_function
from vsm.compiler.front.nesting import Nesting
from vsm.compiler.models.accuracy import Accuracy, Probe
from vsm.compiler.models.sources import from_torch, is_torch, to_torch
from vsm.compiler.options import Options
from vsm.compiler.origin import CompileError
from vsm.compiler.pipeline import translate
from vsm.compiler.ports import Port
from vsm.compiler.report import Report
from vsm.compiler.tensor.builder import fingerprint
from vsm.compiler.tensor.form import Graph
from vsm.compiler.transfer import Transfer
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.machine import Machine
from vsm.optimizer.profile import profile
from vsm.tensors import arguments
from vsm.text import markup
from vsm.text.diagnostics import counted
from vsm.text.progress import progress
from vsm.text.source import Path

if TYPE_CHECKING:
    from vsm.compiler.models.model import Model

_SHOWN = 2000  # words, beyond which a notebook shows only the report
_RESIDENT = 1 << 20  # bytes of constants, from which on it pays to keep a machine for them


class Recipe(NamedTuple):
    """What a kernel is compiled from."""

    function: Callable[..., Any]
    inputs: list[Port]
    places: Sequence[Place] | None
    options: Options
    model: "Model | None" = None  # the function, if it is one
    nesting: Nesting | None = None  # of the arguments, unless each is an array

    @property
    def arguments(self) -> Nesting:
        return self.nesting or Nesting.row([Nesting()] * len(self.inputs))

    def traced(self) -> Function:
        return trace_function(self.function, self.inputs, self.arguments, self.places, self.options)

    @forgetting_statements()
    def kernel(self, like: Testcase | None = None) -> "Kernel":
        with progress("compiling"):
            traced, carried = self.traced(), self.arguments.parts[: self.options.carry]
            options = self.options._replace(carry=sum(each.size for each in carried))
            compiled = (
                translate(traced, options) if like is None else for_testcase(traced, options, like)
            )
        name = getattr(self.function, "__name__", type(self.function).__name__)
        carry, keeps_inputs = options.carry, options.keeps_inputs
        contents = archive.Contents(
            name, compiled, self.arguments, traced.results, carry, keeps_inputs
        )
        return Kernel(contents, (self, traced.graph))


class Kernel:
    """A compiled function or model. `vsm.compile` makes one; call it like the function."""

    def __init__(
        self, contents: archive.Contents, made_from: tuple[Recipe, Graph] | None = None
    ) -> None:
        self._contents, self._made_from = contents, made_from
        self._name, self._compiled = contents.name, contents.compiled
        self._transfer = Transfer(contents.compiled, contents.carry, contents.keeps_inputs)
        self._machine: Machine | None = None  # that of the last call which was given none

    def save(self, path: Path) -> None:
        """Writes the program, its places and its constants to a file, whole or not at all."""
        archive.save(path, self._contents)

    @classmethod
    def load(cls, path: Path) -> "Kernel":
        """Reads what `save` or `vsm compile` wrote. Raises `InputError` for any other file."""
        return cls(archive.load(path))

    @property
    def source(self) -> str:
        """The VSM text. Its first lines give the places of the inputs and the results."""
        return self._compiled.source

    @cached_property
    def program(self) -> Program:
        """The source, assembled for `Machine.run`."""
        return assemble(self.source, name=f"<{self._name}>")

    @property
    def score(self) -> int:
        """The contest's line count."""
        return self.program.score

    @cached_property
    def report(self) -> Report:
        """For each fused group or layer: its words, cycles and floor, and what bounds it."""
        return Report(self.program, self._compiled.groups, self._compiled.owners)

    @property
    def stages(self) -> dict[str, Stage]:
        """The program after each pass, by the name of the pass. Each has `text` and `seconds`."""
        return {stage.name: stage for stage in self._compiled.stages}

    def _values(self, arrays: Sequence[Any]) -> list[Any]:
        parts = self._contents.arguments.parts
        if len(arrays) != len(parts):
            raise TypeError(f"the kernel takes {counted(len(parts), 'array')}, not {len(arrays)}")
        arrays = self._contents.arguments.flatten(arrays, "arguments")
        return [each.values if isinstance(each, Tensor) else from_torch(each) for each in arrays]

    def write(self, machine: Machine, *arrays: Any) -> None:
        """Stores the inputs and any constant arrays, or nothing if one of them is refused.

        None leaves an input as it is, and is refused if the machine no longer has it.
        """
        values = self._values(arrays)
        with _checked(machine).lock:
            self._transfer.write(machine, values)

    def read(self, machine: Machine, index: int | None = None) -> Any:
        """The results as the function returns them, or the one with this index."""
        nesting, outputs = self._contents.results, self._compiled.outputs
        if index is not None:
            parts = nesting.parts if nesting.is_row else (nesting,)
            if not -len(parts) <= (number := arguments.whole("index", index)) < len(parts):
                raise IndexError(f"the kernel has {counted(len(parts), 'result')}")
            nesting, outputs = parts[number], outputs[sum(x.size for x in parts[:number]) :]
        with _checked(machine).lock:
            return nesting.build(self._transfer.read(machine, port) for port in outputs)

    def __call__(self, *arrays: Any, machine: Machine | None = None) -> Any:
        """Writes, runs and reads. Torch tensors give torch tensors.

        Without a `machine`, a kernel with large constants keeps one, and writes them only once.
        """
        if machine is None and any(each is None for each in self._values(arrays)):
            raise TypeError("None stands for an input that a machine holds; give `machine` too")
        if machine is None:
            machine = self._machine or Machine()
            size = sum(values.nbytes for _, values in self._compiled.constants)
            # A contest's kernel counts on the zeros of a new machine.
            self._machine = machine if size >= _RESIDENT and self._contents.keeps_inputs else None
        with _checked(machine).lock:
            self.write(machine, *arrays)
            machine.run(self.program)
            results = self.read(machine)
        if not any(map(is_torch, self._contents.arguments.flatten(arrays, ""))):
            return results
        nesting = self._contents.results
        return nesting.build(map(to_torch, nesting.flatten(results, "")))

    def _recipe(self) -> Recipe:
        """It still describes what was compiled."""
        if self._made_from is None:
            raise ValueError("a loaded kernel has no function or model to compare with")
        recipe, graph = self._made_from
        try:
            is_same = fingerprint(recipe.traced().graph) == fingerprint(graph)
        except CompileError:
            is_same = False
        if not is_same:
            cause = "a variable or an array that it uses has changed"
            raise ValueError(
                f"`{self._name}` no longer does what was compiled: {cause}; compile it again"
            )
        return recipe

    def _copies(self, arrays: Sequence[Any]) -> list[Any]:
        """As the function takes them."""
        found = []
        for port, values in zip(self._compiled.inputs, self._values(arrays), strict=True):
            copy = np.array(port.checked(values), port.dtype).reshape(port.shape)
            found.append(copy if port.is_array else copy[()])
        return list(self._contents.arguments.build(iter(found)))

    def errors(self, *arrays: Any) -> Accuracy:
        """Runs a model on these inputs, and gives each layer's error against numpy on the host.

        That compiles the model once more, with a result for each layer.
        """
        inputs, recipe = self._copies(arrays), self._recipe()
        if recipe.model is None:
            raise TypeError("only a model has layers; `testcase` compares a function's results")
        probe = Probe(recipe.model)
        options = recipe.options._replace(carry=0, layout=None)
        kernel = recipe._replace(function=probe, places=None, options=options).kernel()
        return probe.compared(inputs, kernel(*inputs))

    def testcase(self, *arrays: Any, atol: float = 0.0, rtol: float = 0.0) -> Testcase:
        """A testcase with these inputs. The expected values are the function's, under numpy."""
        found = self._compiled
        given = list(zip(found.inputs, self._values(arrays), strict=True))
        inputs = [port.tensor(values) for port, values in (*given, *found.constants)]
        returned = self._recipe().function(*self._copies(arrays))
        results = self._contents.results.flatten(returned, "result")
        outputs = [
            port.tensor(np.asarray(values).astype(port.dtype), atol=atol, rtol=rtol)
            for port, values in zip(found.outputs, results, strict=True)
        ]
        return Testcase.from_arrays(inputs, outputs)

    def __repr__(self) -> str:
        return f"<Kernel {self._name}: score {self.score}>"

    def _repr_html_(self) -> str:
        page = f"<p><b>{markup.text(repr(self)[1:-1])}</b></p>{self.report._repr_html_()}"
        if self.score > _SHOWN:
            return page
        source = f"<details open><summary>Source</summary>{self.program._repr_html_()}</details>"
        busy = profile(self.source, name=self._name)._repr_html_()
        return f"{page}{source}<details><summary>Profile</summary>{busy}</details>"


def _checked(machine: Machine) -> Machine:
    if not isinstance(machine, Machine):
        raise arguments.wrong_type("machine", "a Machine", machine)
    return machine

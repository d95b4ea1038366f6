"""`vsm.compile`, and the kernel that it returns."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from vsm.arch.caches import forgetting_statements
from vsm.assembler.program import Program, assemble
from vsm.compiler.contest import for_testcase
from vsm.compiler.front.function import Function, argument_ports, trace_function
from vsm.compiler.options import LAYOUTS, Options
from vsm.compiler.origin import CompileError
from vsm.compiler.pipeline import Compiled, Stage, translate
from vsm.compiler.report import Report
from vsm.compiler.tensor.builder import fingerprint
from vsm.compiler.tensor.form import PRECISIONS
from vsm.compiler.transfer import Transfer
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.machine import Machine
from vsm.optimizer.profile import profile
from vsm.tensors import arguments
from vsm.text import markup
from vsm.text.diagnostics import counted
from vsm.text.progress import progress

_SHOWN = 2000  # words, beyond which a notebook shows only the report


class Kernel:
    """A compiled function. `vsm.compile` makes one; call it like the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        trace: Callable[[], Function],
        traced: Function,
        compiled: Compiled,
        options: Options,
    ) -> None:
        self._function, self._trace, self._traced, self._compiled = (
            function,
            trace,
            traced,
            compiled,
        )
        self._name = getattr(function, "__name__", type(function).__name__)
        self._transfer = Transfer(compiled, options.carry, options.keeps_inputs)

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
        """For each fused group: its Python line, words, cycles, floor, and what bounds it."""
        return Report(self.program, self._compiled.groups, self._compiled.owners)

    @property
    def stages(self) -> dict[str, Stage]:
        """The program after each pass, by the name of the pass. Each has `text` and `seconds`."""
        return {stage.name: stage for stage in self._compiled.stages}

    def _values(self, arrays: Sequence[Any]) -> list[Any]:
        inputs = self._compiled.inputs
        if len(arrays) != len(inputs):
            raise TypeError(f"the kernel takes {counted(len(inputs), 'array')}, not {len(arrays)}")
        return [each.values if isinstance(each, Tensor) else each for each in arrays]

    def write(self, machine: Machine, *arrays: Any) -> None:
        """Stores the inputs and any constant arrays, or nothing if one of them is refused.

        None leaves an input as it is, and is refused if the machine no longer has it.
        """
        values = self._values(arrays)
        with _checked(machine).lock:
            self._transfer.write(machine, values)

    def read(self, machine: Machine, index: int | None = None) -> Any:
        """The results as the function returns them, or the one with this index."""
        outputs = self._compiled.outputs
        number = 0 if index is None else arguments.whole("index", index)
        if not -len(outputs) <= number < len(outputs):
            raise IndexError(f"the kernel has {counted(len(outputs), 'result')}")
        with _checked(machine).lock:
            if index is None and self._traced.is_tuple:
                return tuple(self._transfer.read(machine, port) for port in outputs)
            return self._transfer.read(machine, outputs[number])

    def __call__(self, *arrays: Any, machine: Machine | None = None) -> Any:
        """Writes, runs and reads, on a new machine unless one is given."""
        if machine is None and any(each is None for each in arrays):
            raise TypeError("None stands for an input that a machine holds; give `machine` too")
        machine = Machine() if machine is None else machine
        with _checked(machine).lock:
            self.write(machine, *arrays)
            machine.run(self.program)
            return self.read(machine)

    def _check_unchanged(self) -> None:
        try:
            is_same = fingerprint(self._trace().graph) == fingerprint(self._traced.graph)
        except CompileError:
            is_same = False
        if not is_same:
            cause = "a variable or an array that it uses has changed"
            raise ValueError(
                f"`{self._name}` no longer does what was compiled: {cause}; compile it again"
            )

    def testcase(self, *arrays: Any, atol: float = 0.0, rtol: float = 0.0) -> Testcase:
        """A testcase with these inputs. The expected values are the function's, under numpy."""
        found = self._compiled
        given = list(zip(found.inputs, self._values(arrays), strict=True))
        inputs = [port.tensor(values) for port, values in (*given, *found.constants)]
        self._check_unchanged()
        copies = ((port, np.array(values, port.dtype)) for port, values in given)
        returned = self._function(*(x if port.is_array else x[()] for port, x in copies))
        results = returned if self._traced.is_tuple else [returned]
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


def _choice(name: str, value: str | None, choices: Sequence[str]) -> str | None:
    if value is not None and arguments.text(name, value) not in choices:
        raise ValueError(f"`{name}` is one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


@forgetting_statements()
def compile(
    function: Callable[..., Any],
    *examples: Any,
    outputs: Sequence[str | Tensor | None] | str | Tensor | None = None,
    like: Testcase | None = None,
    precision: str | None = None,
    layout: str | None = None,
    carry: int = 0,
    effort: int = 1,
) -> Kernel:
    """Compiles a numpy function into a kernel for the whole chip.

    Each example gives the shape and the dtype of an argument, never values. A `Tensor` gives its
    place too, as `outputs` does with a layout or a `Tensor` for each result. The compiler lays all
    others out in the four DRAMs, or with `layout="row-major"` in that of group 0. `like` takes
    all places from a testcase, and aims at its score and not at a board.

    `precision` puts products on the matrix unit: "double", "single", "pseudo" or "half". The first
    `carry` results take the places of as many inputs, for the next run. The search grows with
    `effort`, and more of it never gives a worse kernel.

    Raises `CompileError`, or what numpy would raise for arrays like the examples.
    """
    if not callable(function):
        raise arguments.wrong_type("function", "a function", function)
    options = Options(
        effort=arguments.whole("effort", effort, 0),
        precision=_choice("precision", precision, [*PRECISIONS]),
        layout=_choice("layout", layout, LAYOUTS),
        carry=arguments.whole("carry", carry, 0),
    )
    places: Any = outputs if isinstance(outputs, list | tuple | None) else [outputs]
    if like is not None:
        if not isinstance(like, Testcase):
            raise arguments.wrong_type("like", "a Testcase", like)
        if examples or places is not None or carry:
            raise TypeError(
                "`like` gives all places, so it goes without examples, `outputs` and `carry`"
            )
        examples, places = tuple(like.inputs), like.outputs
        options = options._replace(objective="words", immediates=sys.maxsize, keeps_inputs=False)
    elif places is not None and not all(isinstance(x, str | Tensor | None) for x in places):
        raise TypeError("each of `outputs` is a layout, a Tensor or None")
    trace = partial(trace_function, function, argument_ports(function, examples), places, options)
    traced = trace()
    with progress("compiling"):
        compiled = (
            translate(traced, options) if like is None else for_testcase(traced, options, like)
        )
    return Kernel(function, trace, traced, compiled, options)

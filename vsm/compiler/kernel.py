"""`vsm.compile`, and the kernel that it returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vsm.arch.caches import forgetting_statements
from vsm.assembler.program import Program, assemble
from vsm.compiler.front.rules import PRECISIONS
from vsm.compiler.ports import Port
from vsm.compiler.translation import Translation, Wishes, translate
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.machine import Machine
from vsm.optimizer.profile import profile
from vsm.tensors import arguments
from vsm.text import markup
from vsm.text.diagnostics import counted


class Kernel:
    """A compiled function. `vsm.compile` makes one; call it like the function."""

    def __init__(self, function: Callable[..., Any], translation: Translation) -> None:
        self._function, self._translation = function, translation
        self._name = getattr(function, "__name__", type(function).__name__)

    @property
    def source(self) -> str:
        """The VSM text. Its first lines give the places of the inputs and the results."""
        return self._translation.source

    @cached_property
    def program(self) -> Program:
        """The source, assembled for `Machine.run`."""
        return assemble(self.source, name=f"<{self._name}>")

    @property
    def score(self) -> int:
        """The contest's line count."""
        return self.program.score

    def _given(self, arrays: Sequence[Any]) -> list[tuple[Port, Any]]:
        inputs = self._translation.inputs
        if len(arrays) != len(inputs):
            raise TypeError(f"the kernel takes {counted(len(inputs), 'array')}, not {len(arrays)}")
        values = (each.values if isinstance(each, Tensor) else each for each in arrays)
        return list(zip(inputs, values, strict=True))

    def write(self, machine: Machine, *arrays: Any) -> None:
        """Stores the inputs and any constant arrays. None leaves an input as it is."""
        given = [(port, values) for port, values in self._given(arrays) if values is not None]
        tensors = [port.tensor(values) for port, values in (*given, *self._translation.constants)]
        with _checked(machine).lock:
            for each in tensors:
                machine.write(each.layout, each.values, base=each.base, dtype=each.dtype)

    def read(self, machine: Machine, index: int | None = None) -> Any:
        """The results as the function returns them, or the one with this index."""
        outputs = self._translation.outputs
        if index is None and self._translation.is_tuple:
            with _checked(machine).lock:
                return tuple(self.read(machine, k) for k in range(len(outputs)))
        number = 0 if index is None else arguments.whole("index", index)
        if not -len(outputs) <= number < len(outputs):
            raise IndexError(f"the kernel has {counted(len(outputs), 'result')}")
        port = outputs[number]
        layout, name = port.layout, port.element.name
        values = _checked(machine).read(
            str(layout), name, base=layout.address, shape=port.shape or (1,)
        )
        return port.native(values)

    def __call__(self, *arrays: Any, machine: Machine | None = None) -> Any:
        """Writes, runs and reads, on a new machine unless one is given."""
        if machine is None and any(each is None for each in arrays):
            raise TypeError("None stands for an input that a machine holds; give `machine` too")
        machine = Machine() if machine is None else machine
        with _checked(machine).lock:
            self.write(machine, *arrays)
            machine.run(self.program)
            return self.read(machine)

    def testcase(self, *arrays: Any, atol: float = 0.0, rtol: float = 0.0) -> Testcase:
        """A testcase with these inputs. The expected values are the function's, under numpy."""
        found, given = self._translation, self._given(arrays)
        inputs = [port.tensor(values) for port, values in (*given, *found.constants)]
        returned = self._function(*(np.array(values, port.dtype)[()] for port, values in given))
        outputs = [
            port.tensor(np.asarray(values).astype(port.dtype), atol=atol, rtol=rtol)
            for port, values in zip(
                found.outputs, returned if found.is_tuple else [returned], strict=True
            )
        ]
        return Testcase.from_arrays(inputs, outputs)

    def __repr__(self) -> str:
        return f"<Kernel {self._name}: score {self.score}>"

    def _repr_html_(self) -> str:
        source = f"<details open><summary>Source</summary>{self.program._repr_html_()}</details>"
        busy = profile(self.source, name=self._name)._repr_html_()
        title = f"<p><b>{markup.text(repr(self)[1:-1])}</b></p>"
        return f"{title}{source}<details><summary>Profile</summary>{busy}</details>"


def _checked(machine: Machine) -> Machine:
    if not isinstance(machine, Machine):
        raise arguments.wrong_type("machine", "a Machine", machine)
    return machine


@forgetting_statements()
def compile(
    function: Callable[..., Any],
    *examples: Any,
    outputs: Sequence[str | Tensor | None] | str | Tensor | None = None,
    like: Testcase | None = None,
    precision: str | None = None,
    carry: int = 0,
    effort: int = 1,
) -> Kernel:
    """Compiles a numpy function into a kernel for the whole chip.

    Each example gives the shape and the dtype of an argument, never values. It lies row-major in
    DRAM, unless it is a `Tensor`. So do the results, unless `outputs` has a layout or a `Tensor`
    for each. `like` takes all of that from a testcase, and aims at its score and not at a board.

    `precision` is that of matrix products: "double", "single", "pseudo" or "half". The first
    `carry` results take the places of as many inputs, for the next run. The search grows with
    `effort`; 0 makes one try.

    Raises `CompileError`, or what numpy would raise for arrays like the examples.
    """
    if not callable(function):
        raise arguments.wrong_type("function", "a function", function)
    if precision is not None and arguments.text("precision", precision) not in PRECISIONS:
        raise ValueError(
            f"`precision` is one of {', '.join(map(repr, PRECISIONS))}, not {precision!r}"
        )
    carry, effort = arguments.whole("carry", carry, 0), arguments.whole("effort", effort, 0)
    places: Any = outputs if isinstance(outputs, list | tuple | None) else [outputs]
    if like is not None:
        if not isinstance(like, Testcase):
            raise arguments.wrong_type("like", "a Testcase", like)
        if examples or places is not None or carry:
            raise TypeError(
                "`like` gives all places, so it goes without examples, `outputs` and `carry`"
            )
        examples, places = tuple(like.inputs), like.outputs
    elif places is not None and not all(isinstance(x, str | Tensor | None) for x in places):
        raise TypeError("each of `outputs` is a layout, a Tensor or None")
    return Kernel(
        function, translate(function, examples, Wishes(places, like, precision, carry, effort))
    )

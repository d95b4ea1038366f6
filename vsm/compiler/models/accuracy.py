"""How far each layer's results on the chip are from the host's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.report import aligned
from vsm.text import markup
from vsm.text.diagnostics import printable

if TYPE_CHECKING:
    from vsm.compiler.models.model import Model
    from vsm.compiler.models.steps import Step


class Errors(NamedTuple):
    """Each is the largest difference in a result of the layer, over the largest finite value."""

    total: float  # from the model's inputs on
    own: float  # where the host starts from the chip's inputs to this layer


class Accuracy(Mapping[str, Errors]):
    """The errors of each layer, by its name. It shows as a table."""

    _CAPTION = "each error is the largest difference from the host, over the layer's largest value"

    def __init__(self, layers: dict[str, Errors]) -> None:
        self._layers = layers

    def __getitem__(self, layer: str) -> Errors:
        return self._layers[layer]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def _cells(self) -> list[list[str]]:
        rows = ([printable(name), *(f"{x:.1e}" for x in own)] for name, own in self.items())
        return [["layer", "total error", "own error"], *rows]

    def __repr__(self) -> str:
        return f"{aligned(self._cells(), '<>>')}\n{self._CAPTION}"

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return markup.table(self._CAPTION, header, rows)


class Probe:
    """The model as a function that returns the floats that leave each layer."""

    def __init__(self, model: "Model") -> None:
        self.model, self.__name__ = model, model.__name__
        self.layers: dict[str, str] = {}  # of each result, by its name
        makers = {name: step.origin.layer for step in model.plan.steps for name in step.node.output}
        self._leaving = {each.name for each in model.plan.graph.output}
        for step in model.plan.steps:
            self._leaving.update(x for x in step.reads if makers.get(x) != step.origin.layer)

    def __call__(self, *inputs: Any, instead: dict[str, Array] | None = None) -> tuple[Any, ...]:
        """Later layers read what `instead` has for a result."""
        found = {}

        def observe(step: "Step", name: str, value: Any) -> Any:
            if name not in self._leaving or value.dtype.kind != "f" or not value.size:
                return value
            found[name], self.layers[name] = value, step.origin.layer
            return value if instead is None else instead[name]

        results = self.model.run(inputs, observe)
        return tuple(found.values() or results)

    def compared(self, inputs: Sequence[Array], results: Sequence[Array]) -> Accuracy:
        """`results` are the chip's for these inputs."""
        on_chip = dict(zip(self.layers, map(np.asarray, results), strict=False))
        on_host, found = (self(*inputs), self(*inputs, instead=on_chip)), dict[str, Errors]()
        for (name, layer), *wanted in zip(self.layers.items(), *on_host, strict=False):
            errors = (_error(on_chip[name], each) for each in wanted)
            found[layer] = Errors(*map(max, errors, found.get(layer, (0.0, 0.0))))
        return Accuracy(found)


def _error(found: Array, wanted: Array) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        differences = np.where(found == wanted, 0, np.abs(found.astype(float) - wanted))
    return float(differences.max() / (np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1))

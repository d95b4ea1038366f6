"""The arguments and results of a kernel: their types, and their places on the chip."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.layout.placement import Placement, level_copies
from vsm.compiler.machine.arena import Arena, NoRoom, grain
from vsm.compiler.machine.buffers import Buffer
from vsm.compiler.origin import here, unsupported
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.tensor.builder import chip_type, numpy_type
from vsm.compiler.tensor.form import FLOATS
from vsm.compiler.tensor.index import Shape
from vsm.judge.writer import Tensor
from vsm.tensors import placement
from vsm.tensors.dtypes import Dtype, as_array, is_masked
from vsm.tensors.layout import parse_layout

_HALF_LIMIT = 2.0**16  # what the greatest float16 rounds to on the chip, which has one bit less


class Port(NamedTuple):
    """`layout` may be for another shape with the same elements in row-major order."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    layout: ChipLayout | None = None  # None until the compiler has chosen
    has_base: bool = False  # the user has given the address too
    is_given: bool = False  # the layout is the user's, so other kernels may have it too
    is_known: bool = (
        False  # the user can tell where its elements lie, and write them by other means
    )
    is_array: bool = True  # numpy's scalars have no axes either, but never change

    @classmethod
    def at(
        cls, name: str, dtype: np.dtype[Any], shape: Shape, text: str, base: int | None
    ) -> "Port":
        """Raises ValueError if the layout cannot hold such an array."""
        element, sizes = chip_type(dtype), shape or (1,)
        own = placement.Placement(parse_layout(text), sizes, element, base or 0)
        own.arrange(own.long_words(), lambda _: np.ones(1, bool))
        layout = ChipLayout.parse(text, element.width, base or 0, sizes)
        if not shape:
            layout = replace(layout, axes=(), shape=())
        return cls(name, dtype, shape, layout, base is not None or bool(layout.base), True, True)

    @classmethod
    def like(cls, name: str, example: Any) -> "Port":
        """An array, anything else with a shape and a dtype, or a Tensor."""
        if not isinstance(example, Tensor):
            _check_kind(name, example)
            is_array = not isinstance(example, np.generic | int | float)
            known = hasattr(example, "shape") and hasattr(example, "dtype")
            example = example if known else np.asarray(example)
            port = cls(
                name, np.dtype(example.dtype), tuple(map(int, example.shape)), is_array=is_array
            )
            chip_type(port.dtype)
            return port
        named = example.dtype or parse_layout(example.layout).dtype
        is_truth = not named and np.asarray(example.values).dtype == bool
        values, element = as_array(example.values, "Int" if is_truth else named)
        if element.width < 16:
            raise unsupported(f"the chip has no arithmetic on {element.name}", "")
        dtype = np.dtype(bool) if is_truth else numpy_type(element)
        port = cls.at(name, dtype, values.shape, example.layout, example.base)
        return port._replace(is_array=not isinstance(example.values, np.generic | int | float))

    @property
    def element(self) -> Dtype:
        return chip_type(self.dtype)

    @property
    def place(self) -> ChipLayout:
        assert self.layout
        return self.layout

    def row_major(self) -> "Port":
        layout = ChipLayout.row_major("d", self.shape, self.element.width)
        return self if self.layout else self._replace(layout=layout, is_known=True)

    def checked(self, values: Any) -> Array:
        """In the shape of the layout."""
        _check_kind(self.name, values)
        if is_masked(values):
            raise ValueError(f"`{self.name}` has a masked element; `.filled(0)` gives it a value")
        array = np.asarray(values)
        if array.shape != self.shape:
            raise ValueError(f"`{self.name}` has shape {self.shape}, not {array.shape}")
        if self.dtype.kind == "b" and array.dtype.kind != "b":
            raise TypeError(f"`{self.name}` is an array of bool, not of {array.dtype}")
        return array.reshape(self.place.shape or 1)

    def tensor(self, values: Any, **tolerances: float) -> Tensor:
        layout, name = self.place, self.element.name
        return Tensor(
            str(layout), self.checked(values), base=layout.address, dtype=name, **tolerances
        )

    def native(self, values: Array) -> Any:
        """As numpy would return it. The chip's halves reach further than float16."""
        if self.element == FLOATS[16]:
            most = float(np.finfo(np.float16).max)
            values = np.where(np.abs(values) == _HALF_LIMIT, np.copysign(most, values), values)
        with np.errstate(over="ignore"):
            return values.astype(self.dtype, copy=False).reshape(self.shape)[()]

    def __str__(self) -> str:
        layout = self.place
        shape = layout.shape if prod(layout.shape) > 1 else self.shape
        return f"{self.name}: {self.element.name} {list(shape)} in {layout} from {layout.address}"


def _check_kind(name: str, values: Any) -> None:
    if isinstance(values, np.matrix):
        raise TypeError(
            f"`{name}` is an `np.matrix`, whose `*` is a matrix product; `np.asarray` it"
        )


def with_bases(ports: Sequence[Port], arenas: dict[str, Arena]) -> list[Port]:
    """Takes the ranges of those that have layouts. Those with bases of their own come first."""
    for port in (each for each in ports if each.has_base):
        arenas[port.place.place].take(port.place.footprint)
    found = []
    try:
        for port in ports:
            if port.layout and not port.has_base:
                span = arenas[port.layout.place].allocate(port.layout.extent)
                port = port._replace(layout=port.layout.at(span.start))
            found.append(port)
    except NoRoom as error:
        raise here().error("C3", f"the inputs and outputs do not fit: {error}") from None
    return found


def _meet(x: ChipLayout, y: ChipLayout) -> bool:
    ours, theirs = x.footprint, y.footprint
    return x.place == y.place and ours.start < theirs.stop and theirs.start < ours.stop


def check_apart(inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """Inputs are only read, so they may interleave. A move to an output writes whole blocks."""
    for x, y in combinations((each for each in inputs if each.layout), 2):
        if _meet(x.place, y.place) and np.isin(x.place.addresses(), y.place.addresses()).any():
            advice = "give each `Tensor` a `base` of its own"
            raise unsupported(f"`{x.name}` and `{y.name}` have addresses in common", advice)
    for x, y in combinations((each for each in outputs if each.layout), 2):
        if _meet(x.place, y.place):
            advice = "outside the PEs, start each at a multiple of 64 long words"
            raise unsupported(f"the addresses of {x.name} and {y.name} interleave", advice)


def placements(ports: Sequence[Port]) -> list[Placement | None]:
    """Ports whose ranges meet share a buffer."""
    spans: list[tuple[str, int, int]] = []
    for layout in sorted(
        (each.layout for each in ports if each.layout), key=lambda x: (x.place, x.base)
    ):
        start, stop = layout.base - layout.base % grain(layout.place), layout.footprint.stop
        if spans and spans[-1][0] == layout.place and start < spans[-1][2]:
            _, start, end = spans.pop()
            stop = max(stop, end)
        spans.append((layout.place, start, stop))
    buffers = {
        (place, start, stop): Buffer(place, stop - start, start) for place, start, stop in spans
    }

    def placed(layout: ChipLayout) -> Placement:
        key = next(x for x in spans if x[0] == layout.place and x[1] <= layout.base < x[2])
        return Placement(buffers[key], layout.at(layout.base - key[1]), level_copies(layout))

    return [placed(port.layout) if port.layout else None for port in ports]

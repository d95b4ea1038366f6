"""The inputs and outputs of a kernel: their types, and their places on the chip."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.front.nodes import chip_type, numpy_type
from vsm.compiler.graph import Shape, check_size
from vsm.compiler.origin import here, unsupported
from vsm.compiler.planner import ChipLayout
from vsm.judge.writer import Tensor
from vsm.tensors.dtypes import Dtype, as_array
from vsm.tensors.layout import parse_layout
from vsm.tensors.placement import Placement


class Port(NamedTuple):
    """`layout` has no base yet unless the port is `fixed`."""

    name: str
    dtype: np.dtype[Any]
    layout: ChipLayout
    fixed: bool = False

    @classmethod
    def in_dram(cls, name: str, dtype: np.dtype[Any], shape: Shape) -> "Port":
        check_size(shape, here())
        return cls(name, dtype, ChipLayout.row_major("d", shape, chip_type(dtype).width))

    @classmethod
    def at(
        cls, name: str, dtype: np.dtype[Any], shape: Shape, text: str, base: int | None
    ) -> "Port":
        """Raises ValueError if the layout cannot hold such an array."""
        check_size(shape, here())
        element, sizes = chip_type(dtype), shape or (1,)
        placement = Placement(parse_layout(text), sizes, element, base or 0)
        placement.arrange(placement.long_words(), lambda _: np.ones(1, bool))
        layout = ChipLayout.parse(text, element.width, base or 0, sizes)
        if not shape:
            layout = replace(layout, axes=(), shape=())
        return cls(name, dtype, layout, base is not None or bool(layout.base))

    @classmethod
    def like(cls, name: str, example: Any) -> "Port":
        """An array, anything else with a shape and a dtype, or a Tensor."""
        if not isinstance(example, Tensor):
            known = hasattr(example, "shape") and hasattr(example, "dtype")
            example = example if known else np.asarray(example)
            return cls.in_dram(name, np.dtype(example.dtype), tuple(example.shape))
        named = example.dtype or parse_layout(example.layout).dtype
        is_truth = not named and np.asarray(example.values).dtype == bool
        values, element = as_array(example.values, "Int" if is_truth else named)
        if element.width < 16:
            raise unsupported(f"the chip has no arithmetic on {element.name}", "")
        dtype = np.dtype(bool) if is_truth else numpy_type(element)
        return cls.at(name, dtype, values.shape, example.layout, example.base)

    @property
    def element(self) -> Dtype:
        return chip_type(self.dtype)

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def kept(self) -> str:
        """As `vsm.optimize` names it."""
        layout = self.layout
        return f"${'l' * (layout.place not in 'pd')}{layout.place}{layout.address}:{layout.extent}"

    def tensor(self, values: Any, **tolerances: float) -> Tensor:
        values = np.asarray(values)
        if values.shape != self.shape:
            raise ValueError(f"`{self.name}` has shape {self.shape}, not {values.shape}")
        if self.dtype.kind == "b" and values.dtype.kind != "b":
            raise TypeError(f"`{self.name}` is an array of bool, not of {values.dtype}")
        values, layout = values.reshape(self.shape or 1), self.layout
        return Tensor(
            str(layout), values, base=layout.address, dtype=self.element.name, **tolerances
        )

    def native(self, values: Array) -> Any:
        """As numpy would return it. The chip's halves reach further than float16."""
        with np.errstate(over="ignore"):
            return values.astype(self.dtype).reshape(self.shape)[()]

"""The contest's layout notation: where each element of a tensor lies on the chip."""

import re
from math import prod
from typing import NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.core import limits
from vsm.core.chip import L1BS, L2BS, L2BS_PER_GROUP, LEVELS, MABS, PES, depth
from vsm.core.diagnostics import quoted
from vsm.core.isa import PLACES
from vsm.emu.cells import ALL, Cells, Store
from vsm.judge.dtypes import Dtype

MEMORIES = {PLACES[name].title: name for name in "mnrsbcpd"}
# Each level: how many members it has, and the last level of the chip's hierarchy that it sets.
_LEVELS = {"L2B": (L2BS, "n"), "L1B": (L1BS, "b"), "MAB": (MABS, "m"), "PE": (PES, "p")}
_ADDRESS, _LANE = "", "W"
_NUMBER = "[0-9]{1,10}"
_FACTOR = f"({_NUMBER})(?:_(L2B|L1B|MAB|PE|W))?(?::({_NUMBER}))?"
_LAYOUT = (
    rf"(?:\$l?(?P<place>[mnrsbcpd])\[(?P<base>{_NUMBER}):{_NUMBER}\],)?"
    rf"(?:\((?P<shape>{_NUMBER}(?:,{_NUMBER})*),?\)/)?"
    r"\((?P<axes>\([^()]*\)(?:,\([^()]*\))*)(?:;B@\[(?P<broadcast>[^\]]*)\])?\)"
    r"(?:@(?P<memory>\w+))?(?:/(?P<dtype>\w+))?"
)


class Factor(NamedTuple):
    size: int
    level: str
    stride: int

    def __str__(self) -> str:
        return f"{self.size}{'_' + self.level if self.level else ''}:{self.stride}"


class Placement(NamedTuple):
    """The long words of a tensor, in the order of their first elements."""

    cells: Cells
    rows: Array  # for each element in row-major order, its long word
    lanes: Array

    def store(self, bits: Array, dtype: Dtype) -> Store:
        """Lanes that hold no element are zero."""
        slots = self.rows * dtype.lanes + self.lanes
        if np.bincount(slots).max() > 1:
            raise ValueError("the layout puts two elements in the same place")
        long_words = np.zeros((len(self.cells.addresses), dtype.lanes), bits.dtype)
        long_words[self.rows, self.lanes] = bits.ravel()
        return Store(self.cells, dtype.pack(long_words))


class Layout(NamedTuple):
    axes: tuple[tuple[Factor, ...], ...]
    place: str
    shape: tuple[int, ...] | None = None
    base: int = 0
    dtype: str | None = None

    def __str__(self) -> str:
        """As in the header of a testcase."""
        axes = ", ".join(f"({', '.join(map(str, axis))})" for axis in self.axes)
        return f"({axes})@{PLACES[self.place].title}"

    @property
    def capacity(self) -> tuple[int, ...]:
        """The shape including padding."""
        return tuple(prod(factor.size for factor in axis) for axis in self.axes)

    def _coordinates(self, shape: tuple[int, ...]) -> dict[str, Array]:
        fits = len(shape) == len(self.axes) and all(
            0 < n <= most for n, most in zip(shape, self.capacity, strict=True)
        )
        if not fits or self.shape not in (None, shape):
            raise ValueError(f"the layout is for shape {self.shape or self.capacity}, not {shape}")
        if prod(shape) > limits.TENSOR_ELEMENTS:
            raise ValueError(f"a tensor has at most {limits.TENSOR_ELEMENTS:,} elements")
        sums = {_ADDRESS: np.zeros((), np.int64), _LANE: np.zeros((), np.int64)}
        for axis, index in zip(self.axes, np.indices(shape, sparse=True), strict=True):
            for size, level, stride in reversed(axis):
                index, digit = np.divmod(index, size)
                sums[level] = sums.get(level, 0) + digit * stride
        return {level: np.broadcast_to(total, shape).ravel() for level, total in sums.items()}

    def placement(
        self, shape: tuple[int, ...], dtype: Dtype, base: int, writing: bool
    ) -> Placement:
        """Levels that the layout lacks are all written, and read at their member 0."""
        place, found = PLACES[self.place], self._coordinates(shape)
        spacing = 2 if place.kind in ("grf", "lm") else 1
        addresses = self.base + base + spacing * found.pop(_ADDRESS)
        lanes = found.pop(_LANE)
        if (self.base + base) % spacing or addresses.min() < 0 or addresses.max() >= place.size:
            even = "even and " * (spacing == 2)
            raise ValueError(f"addresses in {place.title} are {even}from 0 to {place.size - 1}")
        if lanes.max() >= dtype.lanes:
            raise ValueError(
                f"a long word has {dtype.lanes} lanes of {dtype.name}, not {lanes.max() + 1}"
            )
        locations = np.zeros((len(lanes), len(LEVELS)), np.int64)
        if writing and place.level != "n":
            locations[:, : depth(place.level)] = ALL
        for level, indices in found.items():
            size, letter = _LEVELS[level]
            if depth(letter) > depth(place.level) or indices.max() >= size:
                raise ValueError(f"{place.title} has no {level} {indices.max()}")
            if level == "L2B":
                locations[:, 0], locations[:, 1] = np.divmod(indices, L2BS_PER_GROUP)
            else:
                locations[:, depth(letter) - 1] = indices
        locations[:, depth(place.level) :] = 0
        keys = addresses * 32**5 + (locations + 1) @ 32 ** np.arange(len(LEVELS))
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        cells = Cells(self.place, 2, addresses[firsts[order]], locations[firsts[order]])
        return Placement(cells, np.argsort(order)[inverse], lanes)


def _factor(text: str) -> Factor:
    match = re.fullmatch(_FACTOR, text)
    if not match or not int(match[1]):
        raise ValueError(f"{quoted(text)} is not a factor of a layout, such as `4_PE:1` or `8:2`")
    return Factor(int(match[1]), match[2] or _ADDRESS, int(match[3] or 1))


def parse_layout(text: str) -> Layout:
    """Reads `((4:2), (2:1, 4_PE:1, 2_W:1))@LM0` and the longer forms of problem statements."""
    if not isinstance(text, str):
        raise TypeError(f"a layout is text, such as `tensor.layout`, not {type(text).__name__}")
    match = re.fullmatch(_LAYOUT, "".join(text.split()))
    if not match:
        raise ValueError(f"{quoted(text)} is not a layout, such as `((4:2), (4_PE:1, 2_W:1))@LM0`")
    place = MEMORIES.get(match["memory"]) if match["memory"] else match["place"]
    if place is None:
        raise ValueError(f"a layout ends in `@` and one of {', '.join(MEMORIES)}")
    axes = tuple(tuple(map(_factor, axis.split(","))) for axis in match["axes"][1:-1].split("),("))
    used = {factor.level for axis in axes for factor in axis}
    for item in filter(None, (match["broadcast"] or "").split(",")):
        level = item if item in _LEVELS else _factor(item).level
        if level not in _LEVELS or level in used:
            raise ValueError(f"`B@` takes levels that the layout does not use, not {quoted(item)}")
    shape = tuple(map(int, match["shape"].split(","))) if match["shape"] else None
    return Layout(axes, place, shape, int(match["base"] or 0), match["dtype"])

"""Where a tensor lies, and the views of it that cost no statement."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import depth
from vsm.arch.transfers import MV_UNIT
from vsm.arith.lanes import Array
from vsm.compiler.machine.buffers import in_pe
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor, TensorLayout, parse_layout

Axis = tuple[Factor, ...]
LONG_WORD = 64  # bits
BLOCK = MV_UNIT  # long words that a transfer outside the PEs overwrites together


def levels_of(place: str) -> list[str]:
    """The levels whose members differ in which of these memories they have."""
    deepest = max(depth(PLACES[place].level), depth("c"))
    return [level for level, (_, letter) in SPLITS.items() if depth(letter) <= deepest]


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def merged(factors: Iterable[Factor]) -> Axis:
    """Without factors of size 1, and with neighbours joined where one continues the other."""
    found: list[Factor] = []
    for factor in factors:
        size, level, stride = factor
        if found and found[-1][1:] == (level, size * stride):
            found[-1] = Factor(found[-1].size * size, level, stride)
        elif size > 1:
            found.append(factor)
    return tuple(found)


def cut(axis: Axis, inner: int) -> tuple[Axis, Axis] | None:
    """The factors of index // inner and of index % inner, if the axis can be cut there."""
    outer, low = list(merged(axis)), list[Factor]()
    while outer and inner > 1:
        size, level, stride = outer.pop()
        if inner % size == 0:
            low.insert(0, Factor(size, level, stride))
            inner //= size
        elif size % inner == 0:
            outer.append(Factor(size // inner, level, stride * inner))
            return tuple(outer), (Factor(inner, level, stride), *low)
        else:
            return None
    return (tuple(outer), tuple(low)) if inner == 1 else None


@dataclass(frozen=True)
class ChipLayout:
    """The index along each axis is written in the mixed radix of its factors, the last fastest.

    A digit times its factor's stride adds to the address in long words (level ADDRESS), to the lane
    (LANE), or to the number of the L2B, L1B, MAB or PE. An address factor of stride 0 is a
    broadcast. An axis may have no factors, and its factors may span more than `shape`: padding.

    Every member of a level that no factor names holds a copy, but PDM and DRAM then mean group 0.
    Of a level that is named, only the members that the factors reach count: `1_MAB` is MAB 0 alone.
    """

    place: str  # m, n, r, s, b, c, p or d
    axes: tuple[Axis, ...]
    shape: tuple[int, ...]
    width: int  # of an element: 16, 32 or 64 bits
    base: int = 0  # in long words, also in LM and GRF

    def __post_init__(self) -> None:
        fits = len(self.shape) == len(self.axes) and all(
            0 < n <= most for n, most in zip(self.shape, self.capacity, strict=True)
        )
        if not fits:
            raise ValueError(f"the layout is for shape {self.capacity}, not {self.shape}")

    @classmethod
    def parse(
        cls, text: str, width: int, base: int = 0, shape: Sequence[int] | None = None
    ) -> "ChipLayout":
        """From the contest's notation. As there, `base` counts words in LM and GRF."""
        parsed = parse_layout(text)
        start = (parsed.base + base) // (2 if in_pe(parsed.place) else 1)
        sizes = (parsed.shape or parsed.capacity) if shape is None else tuple(shape)
        return cls(parsed.place, parsed.axes, sizes, width, start)

    @classmethod
    def row_major(cls, place: str, shape: Sequence[int], width: int) -> "ChipLayout":
        """At base 0, with every axis padded to a power of two, which the transfers move best."""
        axes, lanes, stride = list[Axis](), LONG_WORD // width, 1
        for size in map(power_of_two, reversed(shape)):
            packed = 1 if axes else min(lanes, size)
            factors = Factor(size // packed, ADDRESS, stride), Factor(packed, LANE, 1)
            axes.insert(0, merged(factors))
            stride *= size // packed
        if axes and axes[0] and axes[0][0].level == ADDRESS:  # nothing lies beyond the first axis
            first, *rest = axes[0]
            axes[0] = (first._replace(size=-(-shape[0] // prod(f.size for f in rest))), *rest)
        return cls(place, tuple(axes), tuple(shape), width)

    def __str__(self) -> str:
        """In the contest's notation, for `Machine.write` and `read`. A scalar gets one axis."""
        axes = tuple(axis or (Factor(1, ADDRESS, 1),) for axis in self.axes or ((),))
        return str(TensorLayout(axes, self.place))

    @property
    def address(self) -> int:
        """The base as an operand or the contest's notation counts it."""
        return self.base * (2 if in_pe(self.place) else 1)

    @property
    def block(self) -> int:
        """How many long words a move to here overwrites together."""
        return 1 if in_pe(self.place) else BLOCK

    @property
    def factors(self) -> list[Factor]:
        return [factor for axis in self.axes for factor in axis]

    @property
    def capacity(self) -> tuple[int, ...]:
        """The shape including padding."""
        return tuple(prod(factor.size for factor in axis) for axis in self.axes)

    @property
    def extent(self) -> int:
        """Long words from the base to the end of the last one, in each memory."""
        return 1 + sum((f.size - 1) * f.stride for f in self.factors if f.level == ADDRESS)

    @property
    def footprint(self) -> range:
        """The addresses from the first to the last that a move to here may overwrite."""
        end = self.base + self.extent
        return range(self.base - self.base % self.block, end + -end % self.block)

    @property
    def replicated(self) -> list[str]:
        """The levels of which every member holds a copy."""
        named = {factor.level for factor in self.factors}
        if PLACES[self.place].level == "n":
            return []
        return [level for level in levels_of(self.place) if level not in named]

    def addresses(self) -> Array:
        """Every long word that the factors span, in ascending order."""
        found = np.array([self.base], np.int64)
        for size, level, stride in self.factors:
            if level == ADDRESS and stride:
                found = np.unique(np.add.outer(found, stride * np.arange(size, dtype=np.int64)))
        return found

    def runs(self) -> list[range]:
        """The addresses that a move to here may overwrite, in ascending order."""
        units = np.unique(self.addresses() // self.block)
        parts = np.split(units, np.flatnonzero(np.diff(units) > 1) + 1)
        return [range(self.block * int(part[0]), self.block * int(part[-1] + 1)) for part in parts]

    def coordinates(self) -> dict[str, Array]:
        """The address, lane, L2B, L1B, MAB and PE of each element, as arrays of its shape."""
        found = {level: np.zeros(self.shape, np.int64) for level in (ADDRESS, LANE, *SPLITS)}
        found[ADDRESS] += self.base
        for axis, index in zip(
            self.axes, np.indices(self.shape, np.int64, sparse=True), strict=True
        ):
            for size, level, stride in reversed(axis):
                index, digit = np.divmod(index, size)
                found[level] += digit * stride
        return found

    def at(self, base: int, place: str | None = None) -> "ChipLayout":
        return replace(self, base=base, place=place or self.place)

    def _view(
        self, axes: Sequence[Axis], shape: Sequence[int], offset: int = 0
    ) -> "ChipLayout | None":
        """A level that loses all its factors must stay named, or it would count as replicated."""
        view = ChipLayout(self.place, tuple(axes), tuple(shape), self.width, self.base + offset)
        lost = tuple(Factor(1, each, 1) for each in view.replicated if each not in self.replicated)
        if not lost:
            return view
        return replace(view, axes=(lost + axes[0], *axes[1:])) if axes else None

    def broadcast_to(self, shape: Sequence[int]) -> "ChipLayout":
        """As in numpy. Only a source can be such a view."""
        extra = len(shape) - len(self.shape)
        axes = []
        pairs = zip(((),) * extra + self.axes, (1,) * extra + self.shape, strict=True)
        for (axis, old), new in zip(pairs, shape, strict=True):
            if old not in (1, new):
                raise ValueError(f"shape {self.shape} does not broadcast to {tuple(shape)}")
            named = tuple(factor._replace(size=1) for factor in axis if factor.level in SPLITS)
            axes.append(axis if old == new else (*named, Factor(new, ADDRESS, 0)))
        return replace(self, axes=tuple(axes), shape=tuple(shape))

    def reshaped(self, shape: Sequence[int]) -> "ChipLayout | None":
        """The same elements in row-major order, or None if no factors can say where they lie."""
        if prod(shape) != prod(self.shape):
            raise ValueError(f"shape {self.shape} does not reshape to {tuple(shape)}")
        old = [(axis, n) for axis, n in zip(self.axes, self.shape, strict=True) if n > 1]
        axes: list[Axis] = []
        rest, left = Axis(), 1  # factors that no new axis has taken yet, and their elements
        for size in reversed(shape):
            while left % size:
                exact = cut(rest, left)
                if exact is None:
                    return None
                axis, n = old.pop()
                rest, left = axis + exact[1], n * left
            halves = ((), rest) if left == size else cut(rest, size)
            if halves is None:
                return None
            (rest, taken), left = halves, left // size
            axes.insert(0, taken)
        return self._view(axes, shape)

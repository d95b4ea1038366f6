"""Where each element of a tensor lies on the chip.

Elements are numbered in row-major order, and a long word has a key: one number for its address and
location. Work goes in pieces, since these numbers are many times the size of the values.
"""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import L2BS_PER_GROUP, LEVELS, depth
from vsm.arith.lanes import Array
from vsm.engine.cells import ALL, Cells, Store
from vsm.tensors import arguments
from vsm.tensors.dtypes import Dtype
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, TensorLayout
from vsm.text import limits
from vsm.text.clock import batches

PIECE = 1 << 16


def pieces(count: int) -> Iterator[slice]:
    return batches(count, None, PIECE)


class Placement:
    """A layout for one shape, Dtype and base. Raises ValueError where they do not fit."""

    def __init__(self, layout: TensorLayout, shape: tuple[int, ...], dtype: Dtype, base: int):
        fits = len(shape) == len(layout.axes) and all(
            0 < n <= most for n, most in zip(shape, layout.capacity, strict=True)
        )
        if not fits or layout.shape not in (None, shape):
            wanted = layout.shape or layout.capacity
            raise ValueError(f"the layout is for shape {wanted}, not {shape}")
        if prod(shape) > limits.TENSOR_ELEMENTS:
            raise ValueError(f"a tensor has at most {limits.TENSOR_ELEMENTS:,} elements")
        self.layout, self.shape, self.size, self.dtype = layout, shape, prod(shape), dtype
        self.place, self.base = PLACES[layout.place], layout.base + arguments.whole("base", base)
        self._spacing = 2 if self.place.kind in ("grf", "lm") else 1
        self._sizes = list(LEVELS.values())[: depth(self.place.level)]

    @property
    def span(self) -> tuple[int, int]:
        """The first long word, and the one after the last that the factors reach."""
        factors = (each for axis in self.layout.axes for each in axis if each.level == ADDRESS)
        first = self.base // self._spacing
        return first, first + 1 + sum((size - 1) * stride for size, _, stride in factors)

    def _coordinates(self, elements: Array) -> dict[str, Array]:
        sums = dict.fromkeys((ADDRESS, LANE), np.zeros_like(elements, np.int64))
        indices = np.asarray(np.unravel_index(elements, self.shape), np.int64)
        for axis, index in zip(self.layout.axes, indices, strict=True):
            for size, level, stride in reversed(axis):
                rest = index // size
                sums[level], index = sums.get(level, 0) + (index - rest * size) * stride, rest
        return sums

    def locate(self, elements: Array | slice) -> tuple[Array, Array]:
        """The key of each element's long word, and its lane there."""
        if isinstance(elements, slice):
            elements = np.arange(*elements.indices(self.size))
        place, found = self.place, self._coordinates(elements)
        offsets, lanes = self._spacing * found.pop(ADDRESS), found.pop(LANE)
        if self.base % self._spacing or not 0 <= self.base < place.size - int(offsets.max()):
            even = "even and " * (self._spacing == 2)
            raise ValueError(f"addresses in {place.title} are {even}from 0 to {place.size - 1}")
        if lanes.max() >= self.dtype.lanes:
            has = f"{self.dtype.lanes} lanes of {self.dtype.name}"
            raise ValueError(f"a long word has {has}, not {lanes.max() + 1}")
        location: list[Array | int] = [0] * len(LEVELS)
        for level, indices in found.items():
            size, letter = SPLITS[level]
            if depth(letter) > depth(place.level) or indices.max() >= size:
                raise ValueError(f"{place.title} has no {level} {indices.max()}")
            if level == "L2B":
                location[:2] = np.divmod(indices, L2BS_PER_GROUP)
            else:
                location[depth(letter) - 1] = indices
        # DRAM has 2**31 keys, too many for `ravel_multi_index` where an index has 32 bits.
        keys = self.base + offsets
        for size, index in zip(self._sizes, location, strict=False):
            keys = keys * size + index
        return keys.astype(np.uint32), lanes

    def cells(self, keys: Array, writing: bool) -> Cells:
        """Levels that the layout lacks are all written, and read at their member 0."""
        addresses, members = np.divmod(keys.astype(np.int64), prod(self._sizes))
        indices = np.unravel_index(members, self._sizes)
        locations = np.zeros((len(keys), len(LEVELS)), np.int64)
        locations[:, : len(indices)] = np.transpose(indices)
        if writing and self.place.level != "n":  # DRAM and PDM default to group 0
            used = {factor.level for axis in self.layout.axes for factor in axis}
            named = {SPLITS[level][1] for level in used & SPLITS.keys()}
            named |= {"c"} if "L2B" in used else set()
            lacking = [depth(letter) - 1 for letter in LEVELS if letter not in named]
            locations[:, [column for column in lacking if column < len(indices)]] = ALL
        return Cells(self.layout.place, 2, addresses, locations)

    def long_words(self) -> Array:
        """The key of each, in ascending order."""
        keys, count = np.empty(self.size, np.uint32), 0
        for piece in pieces(self.size):
            found = _distinct(self.locate(piece)[0])
            keys[count : count + len(found)] = found
            count += len(found)
        return _distinct(keys[:count])

    def arrange(self, keys: Array, items: Callable[[slice], Array]) -> Array:
        """[long word, lane]: the item of each element in its place, and zero elsewhere."""
        table = np.zeros((len(keys), self.dtype.lanes), items(slice(1)).dtype)
        taken = np.zeros(table.shape, bool)
        for piece in pieces(self.size):
            found, lanes = self.locate(piece)
            rows = np.searchsorted(keys, found)
            table[rows, lanes], taken[rows, lanes] = items(piece), True
        if np.count_nonzero(taken) < self.size:
            raise ValueError("the layout puts two elements in the same place")
        return table

    def stores(self, values: Array) -> Iterator[Store]:
        """Every value and place is checked before the first store is given."""
        keys = self.long_words()
        bits = self.arrange(keys, lambda piece: self.dtype.encode(values.flat[piece]))
        for piece in pieces(len(keys)):
            yield Store(self.cells(keys[piece], writing=True), self.dtype.pack(bits[piece]))

    def gather(self, read: Callable[[Cells], Array]) -> Array:
        """The tensor, from a function that gives the words of cells."""
        found = []
        for piece in pieces(self.size):
            keys, lanes = self.locate(piece)
            bits = self.dtype.unpack(read(self.cells(keys, writing=False)))
            found.append(self.dtype.decode(bits[np.arange(len(keys)), lanes]))
        return np.concatenate(found).reshape(self.shape)


def _distinct(keys: Array) -> Array:
    """Sorts in place, where `np.unique` would take a copy and a hash table."""
    keys.sort()
    return np.asarray(keys[np.append(True, keys[1:] != keys[:-1])])

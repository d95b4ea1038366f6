"""A tensor in DRAM as whole pages, for one that has its blocks to itself.

numpy's strides do the permuting, so this takes tensors far larger than `placement` does.
"""

from functools import cached_property
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from vsm.arch.chip import L2BS_PER_GROUP
from vsm.arch.transfers import MV_UNIT
from vsm.arith.lanes import UNSIGNED, Array
from vsm.engine.state import State
from vsm.tensors.dtypes import Dtype
from vsm.tensors.layout import ADDRESS, LANE, TensorLayout

_PIECE = 1 << 18  # elements or long words that are converted at a time


class Image:
    """`base` is a multiple of 64 long words, and the layout puts no two elements in one place."""

    def __init__(self, layout: TensorLayout, shape: tuple[int, ...], dtype: Dtype, base: int):
        self.shape, self.dtype, self.base = shape, dtype, base
        self._factors = [factor for axis in layout.axes for factor in axis]
        self._capacity = layout.capacity
        ends = dict.fromkeys((ADDRESS, LANE, "L2B"), 1)
        for size, level, stride in self._factors:
            ends[level] += (size - 1) * stride
        self._groups = -(-ends["L2B"] // L2BS_PER_GROUP)
        self._blocks = -(-ends[ADDRESS] // MV_UNIT)

    def _empty(self, dtype: np.dtype | type) -> Array:
        return np.zeros((self._groups, self._blocks, MV_UNIT, self.dtype.lanes), dtype)

    def _digits(self, image: Array) -> Array:
        """A view with an axis for each factor."""
        group, _, address, lane = image.strides
        units = {"L2B": group / L2BS_PER_GROUP, ADDRESS: address, LANE: lane}
        strides = [int(units[level] * stride) for _, level, stride in self._factors]
        return as_strided(image, [each.size for each in self._factors], strides)

    def _arranged(self, items: Array) -> Array:
        image = self._empty(items.dtype)
        digits = self._digits(image)
        padding = [(0, most - size) for most, size in zip(self._capacity, self.shape, strict=True)]
        is_whole = prod(self._capacity) == items.size
        digits[...] = (items if is_whole else np.pad(items, padding)).reshape(digits.shape)
        return image

    @cached_property
    def _pieces(self) -> list[tuple[int, Array]]:
        """The blocks that hold elements, each time some of one group."""
        marks = self._arranged(np.ones(self.shape, bool))
        step = _PIECE // MV_UNIT
        used = map(np.flatnonzero, np.asarray(marks.any(axis=(2, 3))))
        return [
            (group, blocks[k : k + step])
            for group, blocks in enumerate(used)
            for k in range(0, len(blocks), step)
        ]

    def _cells(self, group: int, blocks: Array, step: int = 1) -> tuple[Array, Array]:
        addresses = (self.base + MV_UNIT * blocks[:, None] + np.arange(0, MV_UNIT, step)).ravel()
        return np.full(len(addresses), group), addresses

    def encoded(self, values: Array) -> Array:
        """Raises ValueError for a value that the Dtype cannot hold."""
        bits, flat = np.empty(values.size, UNSIGNED[self.dtype.width]), values.reshape(-1)
        for k in range(0, len(bits), _PIECE):
            bits[k : k + _PIECE] = self.dtype.encode(flat[k : k + _PIECE])
        return bits.reshape(self.shape)

    def reserve(self, state: State) -> None:
        """Meets the limit on DRAM, if it must, before anything is stored."""
        for piece in self._pieces:
            state.block("d").index(*self._cells(*piece, MV_UNIT), writing=True)

    def write(self, state: State, bits: Array) -> None:
        image = self._arranged(bits)
        for piece in self._pieces:
            words = self.dtype.pack(image[piece].reshape(-1, self.dtype.lanes))
            state.block("d").write(*self._cells(*piece), words)

    def read(self, state: State) -> Array:
        image = self._empty(UNSIGNED[self.dtype.width])
        for piece in self._pieces:
            lanes = self.dtype.unpack(state.block("d").read(*self._cells(*piece)))
            image[piece] = lanes.reshape(-1, *image.shape[2:])
        whole = self._digits(image).reshape(self._capacity)
        return self.dtype.decode(np.ascontiguousarray(whole[tuple(map(slice, self.shape))]))

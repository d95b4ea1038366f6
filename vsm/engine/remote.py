"""Words in another memory, such as a GPU's, behind the indexing of a numpy array.

Each index becomes the positions of the words that it names, and only those words travel.
"""

from math import prod
from typing import Any, Protocol

import numpy as np

from vsm.arith.lanes import Array


class Buffer(Protocol):
    """A flat run of words."""

    def fetch(self, positions: Array | slice) -> Array:
        """Those at the positions."""

    def store(self, positions: Array | slice, words: Array) -> None:
        """No position occurs twice."""

    def extended(self, count: int) -> "Buffer":
        """A copy with zeros after it, of this many words in all."""


class RemoteArray:
    """Indexing gives a numpy array, never a view. It has what the engine's modules ask of one."""

    def __init__(
        self, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...] | None = None
    ) -> None:
        self.buffer, self.shape, self.ndim = buffer, shape, len(shape)
        self._whole = strides is None  # it lies in the buffer in row-major order
        self._strides = strides or tuple(prod(shape[axis + 1 :]) for axis in range(self.ndim))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:]

    def reshape(self, *shape: int) -> "RemoteArray":
        assert self._whole
        return RemoteArray(self.buffer, np.broadcast_to(0, prod(self.shape)).reshape(shape).shape)

    def transpose(self, *axes: int) -> "RemoteArray":
        shape, strides = zip(*((self.shape[k], self._strides[k]) for k in axes), strict=True)
        return RemoteArray(self.buffer, shape, strides)

    @property
    def T(self) -> "RemoteArray":
        return self.transpose(*reversed(range(self.ndim)))

    def extended(self, rows: int) -> "RemoteArray":
        assert self._whole
        return RemoteArray(self.buffer.extended(rows * self._strides[0]), (rows, *self.shape[1:]))

    def _run(self, index: Any) -> tuple[slice, tuple[int, ...]] | None:
        """Rows that lie together travel without their positions. Also gives their shape."""
        if not (self._whole and isinstance(index, slice) and index.step is None):
            return None
        rows, step = range(len(self))[index], self._strides[0]
        return slice(rows.start * step, rows.stop * step), (len(rows), *self.shape[1:])

    def _positions(self, index: Any) -> Array:
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        if isinstance(index, np.ndarray):  # whole rows, of which there may be very many
            rest = zip(np.indices(self.shape[1:], sparse=True), self._strides[1:], strict=True)
            firsts = index.astype(np.int64) % len(self) * self._strides[0]
            return np.asarray(np.add.outer(firsts, sum(k * step for k, step in rest)))
        axes = zip(np.indices(self.shape, sparse=True), self._strides, strict=True)
        return np.asarray(sum(np.broadcast_to(k * step, self.shape)[index] for k, step in axes))

    def __getitem__(self, index: Any) -> Array:
        if run := self._run(index):
            return self.buffer.fetch(run[0]).reshape(run[1])
        positions = self._positions(index)
        return self.buffer.fetch(positions.ravel()).reshape(positions.shape)

    def take(self, indices: Array, axis: int = 0) -> Array:
        assert axis == 0
        return self[np.asarray(indices)]

    def __setitem__(self, index: Any, values: Any) -> None:
        if run := self._run(index):
            self.buffer.store(
                run[0], np.broadcast_to(np.asarray(values, np.uint32), run[1]).ravel()
            )
            return
        positions = self._positions(index)
        words = np.broadcast_to(np.asarray(values, np.uint32), positions.shape).ravel()
        positions = positions.ravel()
        if (np.diff(positions) <= 0).any():  # of two words for one place, the later stays
            positions, last = np.unique(positions[::-1], return_index=True)
            words = words[::-1][last]
        self.buffer.store(positions, words)

"""Where an access goes in a state, and reading and writing there.

Values are buses, [beat, word, column]. The columns are the PEs for an access without taps. With
taps they run over [lane, member of the scope].
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import BUS_WORDS, CHUNK, CYCLES, L1B_PES, MABS, PES
from vsm.arch.statements import Mask
from vsm.arith import lanes
from vsm.arith.lanes import Array
from vsm.arith.masks import enables
from vsm.engine.shape import Shape, columns, coordinates, positions
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.ops import Access, Index, Taps
from vsm.ir.spaces import BASE_BITS, BASES, BUS, CONSTANTS, DAR, FLAGS, SPACES, TOP_BIT

ABSENT = -1  # in place of a unit that is not simulated, or of an address that is dropped


class Reach(NamedTuple):
    """The words that an access touches. Both arrays broadcast to [beat, word, column]."""

    space: str
    units: Array  # a column of a bus for a PE's space, else the first axis of the space's array
    words: Array  # counted within the unit

    def cells(self, state: State, writing: bool = False) -> tuple[Array, Array]:
        """A flat array, and the index of each word in it; negative for an absent one."""
        if self.space in BLOCK_MEMORIES:
            memory = state.block(self.space)
            rows = memory.index(self.units, self.words >> 1, writing)
            return memory.words.reshape(-1), 2 * rows + (self.words & 1)
        array = state.array(self.space)
        if array.ndim > 2:
            starts = _starts(*array.shape[:2])[self.units]
            return array.reshape(-1), starts + L1B_PES * self.words
        return array.reshape(-1), self.units * array.shape[1] + self.words

    def read(self, state: State) -> Array:
        flat, indices = self.cells(state)
        return flat.take(indices)


@lru_cache(maxsize=256)
def _starts(l1bs: int, size: int) -> Array:
    """For each column of a bus, where the PE's word 0 lies in a space of this size."""
    pe, l1b, mab = np.indices((PES, l1bs, MABS)).reshape(3, -1)
    return np.asarray(l1b * size * L1B_PES + MABS * pe + mab)


@lru_cache(maxsize=1 << 10)
def _lanes(shape: Shape, level: str, taps: Taps) -> tuple[Array, Array]:
    """For each column of a transfer, its unit and its offset."""
    members = np.array(taps.members)[:, None]
    if taps.scope == "b":
        own = np.arange(shape.l1b_count)
        units = columns(shape.l1b_count)[members, own] if level == "p" else 0 * members + own
    elif taps.scope == "c" and level == "c":
        units = 0 * members + shape.chip_l2bs
    elif taps.scope == "c":
        within = positions(shape)[2, members]
        firsts = len(shape.l1bs) * np.arange(len(shape.chip_l2bs))
        units = np.where(within < 0, ABSENT, firsts + within)
    else:
        units = members
    return units.ravel(), np.repeat(taps.offsets, units.shape[1])


def reach(state: State, access: Access) -> Reach:
    """Call it before the step's writes, which may change T and the base registers."""
    level, size, words = SPACES[access.space]
    addresses = np.array(access.addresses)[:, None, None]
    if access.taps:
        units, offsets = _lanes(state.shape, level, access.taps)
        addresses = addresses if level == "p" else addresses + offsets
    else:
        units = np.arange(state.shape.pe_count)
    if access.indexing and level == "p":
        addresses = (addresses + _pe_offsets(state, access.indexing, access.width)[..., units]) & (
            -access.width
        )
    elif access.indexing:
        addresses = _through_dar(state, access.indexing, units, addresses)
    which, word = np.divmod(np.arange(access.width * words)[:, None], words)
    addresses = addresses + access.gap * which
    if not access.wraps:
        units = np.where(addresses < size, units, ABSENT)
    return Reach(access.space, units, (addresses & (size - 1)) * words + word)


def _pe_offsets(state: State, index: Index, width: int) -> Array:
    """[cycle, 1, PE]"""
    found = width * (coordinates(state.shape)[-1] <= index.last_pe)[None, None]
    if index.by_t:
        found = found + read(state, Access("t", BUS, 2))[:, 1:]
    if index.base:
        found = found + read(state, Access(index.base, (0,), 1))
    return np.asarray(found)


def _through_dar(state: State, index: Index, groups: Array, addresses: Array) -> Array:
    run = CHUNK * index.dar_run
    entries, within = np.divmod(addresses, run) if run else (0 * addresses, addresses)
    chunks = state.array(DAR)[groups, (index.dar_entry + entries) % SPACES[DAR].size]
    return np.asarray(CHUNK * chunks.astype(np.int64) + within)


def read(state: State, access: Access, lane_width: int = 64) -> Array:
    """The bus of an input, before any conversion. `lane_width` is for a constant."""
    if access.space not in CONSTANTS:
        return reach(state, access).read(state)
    values = np.dot(CONSTANTS[access.space], coordinates(state.shape)).astype(np.uint64)
    values |= (access.space == TOP_BIT) << (lane_width - 1)
    shape = CYCLES, 32 * BUS_WORDS // lane_width, len(values)
    bus = lanes.join(np.broadcast_to(values, shape).copy(), lane_width)
    return bus.take(_lanes(state.shape, "p", access.taps)[0], axis=-1) if access.taps else bus


def flags(state: State, mask: Mask | None) -> Array:
    """[cycle, 1, PE]: the mask's entry. No mask is entry 0, whose flags are all set."""
    first = CYCLES * mask.entry if mask else 0
    return read(state, Access(FLAGS, range(first, first + CYCLES), 1))


def enabled(state: State, access: Access) -> Array | None:
    """[cycle, word, PE]: the bits that a write stores, or None for all."""
    bits = BASE_BITS if access.space in BASES.values() else None
    if access.mask is None or access.space == FLAGS:
        return None if bits is None else np.full((CYCLES, 1, 1), bits, np.uint32)
    selectors, stop = access.mask.selectors(access.space), access.first_word + access.width
    found = enables(selectors, flags(state, access.mask), stop)[:, access.first_word :]
    return found if bits is None else found & bits


class Write(NamedTuple):
    """A write whose addresses and mask are settled."""

    where: Reach
    values: Array
    enable: Array | None = None

    def apply(self, state: State, beats: slice = slice(None)) -> None:
        """Of two unmasked writes to one word, the later stays. Masked ones go beat by beat."""
        flat, indices = self.where.cells(state, writing=True)
        indices, values = indices[beats], self.values[beats]
        if self.enable is not None:
            values = values & self.enable[beats] | flat[indices] & ~self.enable[beats]
        if self.where.units.min() == ABSENT:
            indices, values = indices[indices >= 0], values[indices >= 0]
        flat[indices] = values

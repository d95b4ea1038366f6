"""What the memories hold before a program runs."""

from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arith.lanes import Array

_UNIQUE_START = 0x80000


class Initial(NamedTuple):
    seed: int | None = None  # of the junk in LM, GRF, L1BM and L2BM; None for zeros
    offchip: str = "zero"  # DRAM and PDM: zero, junk, or the vendor's "unique"
    # Junk that reads as floats near 1, also in T and the mask and matrix registers. Random bits
    # would turn into zeros and infinities within a few steps, and hide every difference.
    tame: bool = False
    period: int = 0  # if set, junk repeats after this many PEs, and is alike in all above them

    def _salt(self, place: str) -> int:
        return ((self.seed or 0) * 1_000_003 + ord(place[0])) % (1 << 32)

    def recipe(self, place: str) -> tuple[bool, int, bool, bool, bool]:
        """What c/pages.h needs to make the `long_words` of PDM or DRAM by itself."""
        unique = self.offchip == "unique"
        return self.is_zero(place), self._salt(place), unique, self.tame, bool(self.period)

    def junk(self, place: str, addresses: Array, units: Array) -> Array:
        """Words that depend on the seed, address and unit alone, not on what is simulated."""
        salt = self._salt(place)
        if self.period:
            units = units % (self.period if PLACES[place].level == "p" else 1)
        rows = _scrambled(addresses, salt)
        words: Array = (rows | 1) * _scrambled(units, salt ^ 0x5BD1E995)
        words += rows
        return words & 0x81FFFFFF | 0x3E000000 if self.tame else words

    def long_words(self, place: str, units: Array, addresses: Array) -> Array:
        """[..., 2]: the contents of L2BM, PDM or DRAM."""
        if place != "c" and self.offchip == "unique":
            value = _UNIQUE_START - addresses + 0 * units
            return np.stack([value >> 32, value], axis=-1).astype(np.uint32)
        return self.junk(place, 2 * addresses[..., None] + np.arange(2), units[..., None])

    def is_zero(self, place: str) -> bool:
        if place in ("p", "d"):
            return self.offchip == "zero"
        return self.seed is None or not (self.tame or place in ("r", "s", "m", "n", "b", "c"))


def starting(dirty: bool, seed: int) -> Initial:
    """Zeros, or junk where the vendor's `--dirty` may put some."""
    return Initial(seed, "junk") if dirty else Initial()


def _scrambled(numbers: Array, salt: int) -> Array:
    """MurmurHash3's finaliser."""
    mixed = numbers.astype(np.uint32) * np.uint32(0x9E3779B1) + np.uint32(salt)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return np.asarray(mixed ^ mixed >> 16)

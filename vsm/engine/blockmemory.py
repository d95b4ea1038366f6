"""L2BM, PDM and DRAM: memories of long words, of which only the touched pages exist."""

import numpy as np

from vsm.arith.lanes import Array
from vsm.engine.initial import Initial
from vsm.isa import PLACES
from vsm.isa.chip import GROUPS, L2BS
from vsm.text import limits
from vsm.text.diagnostics import Problem

_PAGE_BITS = 10
_PAGE = 1 << _PAGE_BITS  # long words
_MOST_PAGES = limits.DRAM_BYTES // (8 * _PAGE)


class BlockMemory:
    """One memory of each group, or of each L2B: its units."""

    def __init__(self, place: str, initial: Initial) -> None:
        self.place = place
        self.size = PLACES[place].size
        self.initial = initial
        self.units = L2BS if place == "c" else GROUPS
        self.slots = np.zeros(self.units * self.size // _PAGE, np.int32)  # 0: the page of zeros
        self.most = _MOST_PAGES if place == "d" else len(self.slots)
        self.used = np.zeros(1, np.int32)  # slots; an array, so that the native engine can count
        self.words: Array = np.zeros((64 * _PAGE, 2), np.uint32)

    @property
    def pages(self) -> list[int]:
        """Those that exist."""
        return list(np.flatnonzero(self.slots).tolist())

    @property
    def capacity(self) -> int:
        """How many pages can exist before `words` must grow."""
        return min(len(self.words) // _PAGE - 1, self.most)

    def fill(self) -> None:
        """Makes every page exist."""
        if self.used[0] < len(self.slots):
            self._allocate(np.flatnonzero(self.slots == 0).tolist())

    def index(self, units: Array, addresses: Array, writing: bool) -> Array:
        """The rows of `words` that hold these long words. Addresses wrap."""
        flat = units * self.size + (addresses & (self.size - 1))
        pages = flat >> _PAGE_BITS
        slots = self.slots[pages]
        if (writing or not self.initial.is_zero(self.place)) and not slots.all():
            self._allocate(sorted(set(pages[slots == 0].tolist())))
            slots = self.slots[pages]
        return np.asarray(slots * _PAGE + (flat & (_PAGE - 1)))

    def read(self, units: Array, addresses: Array) -> Array:
        """[..., 2]: the two words of each long word."""
        rows = self.index(units, addresses, writing=False)
        return self.words.take(rows, axis=0)

    def write(self, units: Array, addresses: Array, values: Array) -> None:
        rows = self.index(units, addresses, writing=True)
        self.words.view(np.uint64)[rows, 0] = np.ascontiguousarray(values).view(np.uint64)[..., 0]

    def _allocate(self, pages: list[int]) -> None:
        first = int(self.used[0]) + 1
        end = first + len(pages)
        if end - 1 > self.most:
            raise Problem(
                "L6", f"a program touches at most {limits.DRAM_BYTES >> 20:,} MiB of DRAM"
            )
        if end * _PAGE > len(self.words):
            grown = np.zeros((min(4 * end, self.most + 1) * _PAGE, 2), np.uint32)
            grown[: first * _PAGE] = self.words[: first * _PAGE]
            self.words = grown
        self.slots[pages] = range(first, end)
        self.used += len(pages)
        if not self.initial.is_zero(self.place):
            units, addresses = np.divmod(
                np.array(pages)[:, None] * _PAGE + np.arange(_PAGE), self.size
            )
            fresh = self.initial.long_words(self.place, units, addresses)
            self.words[first * _PAGE : end * _PAGE] = fresh.reshape(-1, 2)

    def extents(self) -> set[tuple[int, int]]:
        """The first address and the end of each page that exists in some unit."""
        return {(start := page * _PAGE % self.size, start + _PAGE) for page in self.pages}

    def copy(self) -> "BlockMemory":
        twin = BlockMemory(self.place, self.initial)
        pages = self.pages
        twin.slots[pages], twin.used[0] = self.slots[pages], len(pages)
        twin.words = self.words[: (len(pages) + 1) * _PAGE].copy()
        return twin

    def same_as(self, other: "BlockMemory") -> bool:
        for page in set(self.pages) | set(other.pages):
            units, addresses = np.divmod(page * _PAGE + np.arange(_PAGE), self.size)
            if not np.array_equal(self.read(units, addresses), other.read(units, addresses)):
                return False
        return True

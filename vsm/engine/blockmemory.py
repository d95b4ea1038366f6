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
        units = L2BS if place == "c" else GROUPS
        self.slots = np.zeros(units * self.size // _PAGE, np.int32)  # 0: the page of zeros
        self.pages: list[int] = []
        self.words: Array = np.zeros((64 * _PAGE, 2), np.uint32)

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
        first, end = len(self.pages) + 1, len(self.pages) + 1 + len(pages)
        if end - 1 > _MOST_PAGES:
            raise Problem(
                "L6", f"a program touches at most {limits.DRAM_BYTES >> 20:,} MiB of DRAM"
            )
        if end * _PAGE > len(self.words):
            grown = np.zeros((min(4 * end, _MOST_PAGES + 1) * _PAGE, 2), np.uint32)
            grown[: first * _PAGE] = self.words[: first * _PAGE]
            self.words = grown
        self.slots[pages] = range(first, end)
        self.pages += pages
        if not self.initial.is_zero(self.place):
            units, addresses = np.divmod(
                np.array(pages)[:, None] * _PAGE + np.arange(_PAGE), self.size
            )
            fresh = self.initial.long_words(self.place, units, addresses)
            self.words[first * _PAGE : end * _PAGE] = fresh.reshape(-1, 2)

    def copy(self) -> "BlockMemory":
        twin = BlockMemory(self.place, self.initial)
        twin.pages = list(self.pages)
        twin.slots[self.pages] = self.slots[self.pages]
        twin.words = self.words[: (len(self.pages) + 1) * _PAGE].copy()
        return twin

    def same_as(self, other: "BlockMemory") -> bool:
        for page in set(self.pages) | set(other.pages):
            units, addresses = np.divmod(page * _PAGE + np.arange(_PAGE), self.size)
            if not np.array_equal(self.read(units, addresses), other.read(units, addresses)):
                return False
        return True

"""L2BM, PDM and DRAM: memories of long words, of which only the touched pages exist."""

from collections.abc import Callable
from copy import copy
from typing import cast

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import GROUPS, L2BS
from vsm.arith.lanes import Array
from vsm.engine.initial import Initial
from vsm.engine.remote import RemoteArray
from vsm.text import limits
from vsm.text.diagnostics import Problem

# Where the words of a state live: it takes an array, and gives one that is indexed alike.
Home = Callable[[Array], Array]
_PAGE_BITS = 10
PAGE = 1 << _PAGE_BITS  # long words
_GROWTH = 4
_MOST_PAGES = limits.DRAM_BYTES // (8 * PAGE)


class BlockMemory:
    """One memory of each group, or of each L2B: its units."""

    def __init__(self, place: str, initial: Initial, home: Home = np.asarray) -> None:
        self.place = place
        self.size = PLACES[place].size
        self.initial = initial
        self.units = L2BS if place == "c" else GROUPS
        self.slots = np.zeros(self.units * self.size // PAGE, np.int32)  # 0: the page of zeros
        self.most = _MOST_PAGES if place == "d" else len(self.slots)
        # How many slots are in use, then the page in each. The compiled engines add to it too.
        self.used = np.zeros(1 + self.most, np.int32)
        self.words = home(np.zeros((64 * PAGE, 2), np.uint32))
        if place == "c":  # it is small, and in one piece the compiled engines need no table
            self._allocate(list(range(len(self.slots))))

    @property
    def pages(self) -> Array:
        """Those that exist, in the order of their slots."""
        return self.used[1 : 1 + self.used[0]]

    @property
    def capacity(self) -> int:
        """How many pages can exist before `words` must grow."""
        return min(len(self.words) // PAGE - 1, self.most)

    def index(self, units: Array, addresses: Array, writing: bool) -> Array:
        """The rows of `words` that hold these long words. Addresses wrap."""
        flat = units * self.size + (addresses & (self.size - 1))
        pages = flat >> _PAGE_BITS
        slots = self.slots[pages]
        if (writing or not self.initial.is_zero(self.place)) and not slots.all():
            new = pages[slots == 0]  # mostly in long runs of one page
            self._allocate(sorted(set(new[np.diff(new, prepend=-1) != 0].tolist())))
            slots = self.slots[pages]
        return np.asarray(slots * PAGE + (flat & (PAGE - 1)))

    def _rows(self, units: Array, addresses: Array, writing: bool) -> Array | slice:
        """As `index`. A long run of addresses mostly lies in one piece, and is then a slice."""
        count = addresses.size
        if count >= PAGE and addresses.shape == np.shape(units) == (count,):
            start = int(addresses[0]) & (self.size - 1)
            is_run = (np.diff(addresses) == 1).all() and (units == units[0]).all()
            if is_run and start + count <= self.size:
                pages = np.arange(start - start % PAGE, start + count, PAGE)
                rows = self.index(units[:1].astype(np.int64), pages, writing)
                if (np.diff(rows) == PAGE).all():
                    first = int(rows[0]) + start % PAGE
                    return slice(first, first + count)
        return self.index(units, addresses, writing)

    def read(self, units: Array, addresses: Array) -> Array:
        """[..., 2]: the two words of each long word."""
        rows = self._rows(units, addresses, writing=False)
        if isinstance(rows, slice):
            return self.words[rows].copy()
        if rows.max(initial=0) < PAGE:  # no page of them exists
            return np.zeros((*rows.shape, 2), np.uint32)
        return self.words.take(rows, axis=0)

    def write(self, units: Array, addresses: Array, values: Array) -> None:
        rows = self._rows(units, addresses, writing=True)  # which may replace `words`
        self.words[rows] = values

    def record(self, pages: Array | list[int]) -> None:
        """Enters new pages in the table, in the next slots."""
        first = int(self.used[0]) + 1
        end = first + len(pages)
        self.slots[pages] = np.arange(first, end)
        self.used[0], self.used[first:end] = end - 1, pages

    def make_room(self) -> bool:
        """Grows if a compiled engine has taken the last slot. Returns whether it has grown."""
        full = bool(self.used[0] == self.capacity < self.most)
        if full:
            self._grow(self.capacity + 1)
        return full

    def _grow(self, slots: int) -> None:
        """To several times this many, since memory that is never written costs nothing."""
        rows, words = min(_GROWTH * slots, self.most + 1) * PAGE, cast(object, self.words)
        if isinstance(words, RemoteArray):
            self.words = cast(Array, words.extended(rows))
            return
        grown, filled = np.zeros((rows, 2), np.uint32), (len(self.pages) + 1) * PAGE
        grown[:filled] = self.words[:filled]
        self.words = grown

    def _allocate(self, pages: list[int]) -> None:
        first = int(self.used[0]) + 1
        end = first + len(pages)
        if end - 1 > self.most:
            raise Problem(
                "L6", f"a program touches at most {limits.DRAM_BYTES >> 20:,} MiB of DRAM"
            )
        if end * PAGE > len(self.words):
            self._grow(end)
        self.record(pages)
        if not self.initial.is_zero(self.place):
            units, addresses = np.divmod(
                np.array(pages)[:, None] * PAGE + np.arange(PAGE), self.size
            )
            fresh = self.initial.long_words(self.place, units, addresses)
            self.words[first * PAGE : end * PAGE] = fresh.reshape(-1, 2)

    def extents(self) -> set[tuple[int, int]]:
        """The first address and the end of each page that exists in some unit."""
        return {(start := page * PAGE % self.size, start + PAGE) for page in self.pages}

    def copy(self) -> "BlockMemory":
        twin, end = copy(self), len(self.pages) + 1
        twin.slots, twin.used = (np.zeros(len(each), np.int32) for each in (self.slots, self.used))
        twin.slots[self.pages], twin.used[:end] = self.slots[self.pages], self.used[:end]
        twin.words = self.words[: end * PAGE].copy()
        return twin

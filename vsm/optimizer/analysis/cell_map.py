"""A map from the cells of one memory to values, which takes a whole set of cells at a time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from vsm.ir.effects import lowest

_PAGE = 256  # cells; a transfer touches one or two pages, and a page has few values

Value = TypeVar("Value")


@lru_cache(maxsize=1 << 12)
def _pages(cells: int) -> list[tuple[int, int]]:
    """Each page that has some of the cells, with those."""
    found = []
    while cells:
        page = lowest(cells) // _PAGE
        part = cells >> page * _PAGE & (1 << _PAGE) - 1
        found.append((page, part))
        cells ^= part << page * _PAGE
    return found


class CellMap(Generic[Value]):
    def __init__(self) -> None:
        self._pages: dict[int, list[tuple[int, Value]]] = {}

    def get(self, cells: int) -> set[Value | None]:
        """The values of these cells, with None if any has no value."""
        found: set[Value | None] = set()
        for page, wanted in _pages(cells):
            for held, value in self._pages.get(page, ()):
                if held & wanted:
                    found.add(value)
                    wanted &= ~held
            if wanted:
                found.add(None)
        return found

    def set(self, cells: int, value: Value | None) -> None:
        for page, given in _pages(cells):
            entries = [
                (rest, x) for held, x in self._pages.get(page, ()) if (rest := held & ~given)
            ]
            self._pages[page] = entries if value is None else [*entries, (given, value)]

    def values(self) -> Iterator[Value]:
        return (value for entries in self._pages.values() for _, value in entries)

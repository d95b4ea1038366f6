"""The free ranges of one memory."""

from bisect import insort
from collections.abc import Iterator

from vsm.arch import PLACES
from vsm.arch.transfers import MV_UNIT
from vsm.compiler.machine.buffers import in_pe, long_words_of


class NoRoom(ValueError):
    """A memory has no free range that is long enough."""

    def __init__(self, message: str, place: str = "d") -> None:
        super().__init__(message)
        self.place = place


def grain(place: str) -> int:
    """Ranges start at multiples of this, for transfers and for operands of two long words."""
    return 2 if in_pe(place) else MV_UNIT


class Arena:
    """A range is taken in all members of the chip at once."""

    def __init__(self, place: str) -> None:
        self.place, self._grain, self._size = place, grain(place), long_words_of(place)
        self._taken: list[tuple[int, int]] = []
        self._next = 0

    def copy(self) -> "Arena":
        twin = Arena(self.place)
        twin._taken = [*self._taken]
        return twin

    def gaps(self) -> Iterator[range]:
        start, unit = 0, self._grain
        for first, stop in (*self._taken, (self._size, self._size)):
            if start < first - first % unit:
                yield range(start, first - first % unit)
            start = max(start, stop + -stop % unit)

    @property
    def largest(self) -> range:
        return max(self.gaps(), key=len, default=range(0))

    def take(self, span: range) -> None:
        """It may overlap others."""
        insort(self._taken, (span.start, span.stop))

    def give_back(self, span: range) -> None:
        self._taken.remove((span.start, span.stop))

    def allocate(self, size: int, in_turn: bool = False) -> range:
        """The lowest range that is free. `in_turn`: the next after the last, if there is one,
        so that what uses the two can overlap in time."""
        for least in (self._next, 0) if in_turn else (0,):
            for gap in self.gaps():
                start = max(gap.start, least)
                if start + size <= gap.stop:
                    self.take(span := range(start, start + size))
                    self._next = span.stop + -span.stop % self._grain
                    return span
        title, free = PLACES[self.place].title, len(self.largest)
        message = f"{title} has no room for {size:,} long words: {free:,} in a row are free"
        raise NoRoom(message, self.place)

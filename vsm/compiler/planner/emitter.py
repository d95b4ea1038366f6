"""The lines of a program in the making, and the memory that is free at its end."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from vsm.arch import PLACES
from vsm.compiler.planner.layouts import BLOCK, ChipLayout, in_pe, long_words_of
from vsm.tensors.layout import MEMORIES


class NoRoom(ValueError):
    """A memory has no free range that is long enough."""


def grain(place: str) -> int:
    """In a PE, ranges start at even long words, which operands of two long words need."""
    return 2 if in_pe(place) else BLOCK


def footprint(layout: ChipLayout) -> range:
    """The addresses between the first and the last that a move to `layout` may overwrite."""
    end = layout.base + layout.extent
    return range(layout.base - layout.base % layout.block, end + -end % layout.block)


class Allocator:
    """Ranges of long words in each memory. A range is taken in all members of the chip at once."""

    def __init__(self) -> None:
        self._taken: dict[str, list[range]] = {place: [] for place in MEMORIES.values()}
        self._last = dict.fromkeys(self._taken, 0)  # where the latest scratch space ended

    def _gaps(self, place: str) -> Iterator[range]:
        start, size, unit = 0, long_words_of(place), grain(place)
        for taken in (*sorted(self._taken[place], key=lambda each: each.start), range(size, size)):
            yield range(start, taken.start - taken.start % unit)
            start = max(start, taken.stop + -taken.stop % unit)

    def room(self, place: str) -> int:
        """The longest free range."""
        return max(map(len, self._gaps(place)))

    def allocate(self, place: str, long_words: int, after: int = 0) -> int:
        """The base of a new range: the lowest from `after` on, or else the lowest of all."""
        for least in (after, 0):
            for gap in self._gaps(place):
                base = max(gap.start, least)
                if base + long_words <= gap.stop:
                    self._taken[place].append(range(base, base + long_words))
                    return base
        free = f"{self.room(place):,} in a row are free"
        raise NoRoom(f"{PLACES[place].title} has no room for {long_words:,} long words: {free}")

    def free(self, place: str, base: int) -> None:
        """Gives back the range that starts there."""
        ranges = self._taken[place]
        ranges.remove(next(each for each in reversed(ranges) if each.start == base))

    def place(self, layout: ChipLayout) -> ChipLayout:
        """`layout` at a new base in its memory."""
        return layout.at(self.allocate(layout.place, layout.extent))

    def reserve(self, layout: ChipLayout) -> None:
        """Takes the range of a tensor whose base is given. It may overlap others."""
        self._taken[layout.place].append(footprint(layout))

    def release(self, layout: ChipLayout) -> None:
        """Undoes `place` or `reserve`."""
        self.free(layout.place, footprint(layout).start)

    @contextmanager
    def scratch(self, place: str, long_words: int) -> Iterator[int]:
        """A range for a moment. It avoids the last ones, so that their statements can overlap."""
        base = self.allocate(place, long_words, self._last[place])
        self._last[place] = base + long_words + -long_words % grain(place)
        try:
            yield base
        finally:
            self.free(place, base)


class Emitter:
    """With `for_board`, a move is chosen for its time on a board, and not only for its words."""

    def __init__(self, for_board: bool = False) -> None:
        self.for_board = for_board
        self.lines: list[str] = []
        self.memory = Allocator()
        self._names = count()

    def emit(self, statement: str, comment: str = "") -> None:
        self.lines.append(f"{statement} # {comment}" if comment else statement)

    def comment(self, text: str) -> None:
        self.lines += [f"# {line}" for line in text.splitlines()]

    def temporary(self, stem: str = "t") -> str:
        """A new name, such as `%t7`, for the optimiser to allocate."""
        return f"%{stem}{next(self._names)}"

    @property
    def source(self) -> str:
        return "".join(line + "\n" for line in self.lines)

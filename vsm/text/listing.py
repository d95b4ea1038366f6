"""A program as the emulator and the checker take it."""

from collections import Counter
from typing import NamedTuple

from vsm.arch.statements import Move, Statement, Step
from vsm.text.source import Source


class Listing(NamedTuple):
    statements: list[Statement]
    lines: list[int]  # the source line of each statement
    source: Source

    def sizes(self) -> tuple[int, int]:
        """The number of PE words and of MV words."""
        counts = Counter(self.statements).items()
        steps = sum(each.repeat * count for each, count in counts if type(each) is Step)
        return steps, sum(count for each, count in counts if type(each) is Move)

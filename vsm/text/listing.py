"""A program as the emulator and the checker take it."""

from typing import NamedTuple

from vsm.isa.statements import Move, Statement, Step
from vsm.text.source import Source


class Listing(NamedTuple):
    statements: list[Statement]
    lines: list[int]  # the source line of each statement
    source: Source

    def sizes(self) -> tuple[int, int]:
        """The number of PE words and of MV words."""
        steps = sum(each.repeat for each in self.statements if type(each) is Step)
        return steps, sum(type(each) is Move for each in self.statements)

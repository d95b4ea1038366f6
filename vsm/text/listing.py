"""A program as the emulator and the checker take it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vsm.arch.shapes import Shaped, templates
from vsm.arch.statements import Move, Statement, Step
from vsm.text.source import Source


class Listing(NamedTuple):
    statements: Sequence[Statement]  # a list, or from the assembler a `Shaped`
    lines: list[int]  # the source line of each statement
    source: Source

    def sizes(self) -> tuple[int, int]:
        """The number of PE words and of MV words."""
        counts = Counter(templates(self.statements)).items()
        steps = sum(each.repeat * count for each, count in counts if type(each) is Step)
        return steps, sum(count for each, count in counts if type(each) is Move)

    def take(self, positions: Sequence[int]) -> "Listing":
        """The statements at these positions, in this order."""
        statements, lines = Shaped.of(self.statements), [self.lines[k] for k in positions]
        return Listing(statements.take(positions), lines, self.source)

"""A program as the emulator and the checker take it."""

from typing import NamedTuple

from vsm.core.source import Source
from vsm.core.statements import Statement


class Listing(NamedTuple):
    statements: list[Statement]
    lines: list[int]  # the source line of each statement
    source: Source

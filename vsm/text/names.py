"""Named values in a source, and where they lie once they have been given memory."""

import re
from bisect import bisect_left
from operator import itemgetter

from vsm.arch.statements import Operand
from vsm.text.source import Source

_NAME_OR_END = re.compile(r"^[ \t]*quit\b|^[^#!%\n]*+(?P<name>%)", re.MULTILINE)


def has_names(text: str) -> bool:
    """Without parsing: outside a comment, `%` can only start a name."""
    found = "%" in text and _NAME_OR_END.search(text)
    return bool(found and found["name"])


class Names:
    """What machine words do not say. It goes by steps, which stay when data lines are dropped."""

    def __init__(self) -> None:
        # For a step, a memory and the first address of an operand.
        self.operands: dict[tuple[int, str, int], str] = {}
        self.writes: dict[str, list[tuple[int, Operand]]] = {}  # of each name, with their steps
        self.added: dict[int, str] = {}  # the text of the nops and copies
        # For each memory and each word that names take, the steps that write it.
        self.words: dict[str, dict[int, list[int]]] = {}

    def of(self, step: int, operand: Operand | None) -> str:
        """The name that an operand of this step stands for, if any."""
        return self.operands.get((step, operand.place, operand.address), "") if operand else ""

    def latest(self, name: str, step: int) -> tuple[int, Operand]:
        """The last write of a name before a step, or else its first."""
        own = self.writes[name]
        return own[max(0, bisect_left(own, step, key=itemgetter(0)) - 1)]

    def is_overwritten(self, operand: Operand, steps: range) -> bool:
        own = self.words[operand.place]
        return any(step in steps for address in operand.addresses for step in own[address])


class NamedSource(Source):
    def __init__(self, source: Source, names: Names) -> None:
        super().__init__(source.text, source.name, source.first)
        self.names = names


def names_of(source: Source) -> Names:
    return source.names if isinstance(source, NamedSource) else Names()

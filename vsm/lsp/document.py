"""One version of an open file, and its positions as the client counts them.

vsm counts lines from 1 and columns in characters, after any byte order mark. A client counts
lines from 0 and columns in the units of the encoding that it has negotiated. pygls can convert
too, but it also ends a line at a form feed or U+2028, which a comment may hold.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from lsprotocol import types

from vsm.text.source import unix_text

_MARK = "\ufeff"
# For each position encoding: Python's codec, and the bytes in a unit.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def units(text: str, encoding: str) -> int:
    if text.isascii():
        return len(text)
    codec, size = _CODECS[encoding]
    return len(text.encode(codec, "surrogatepass")) // size


def common_ends(old: Sequence[object], new: Sequence[object], most: int) -> tuple[int, int]:
    """How many items are the same at the start, and at the end; together at most `most`."""
    head = next((k for k in range(most) if old[k] != new[k]), most)
    return head, next((k for k in range(most - head) if old[~k] != new[~k]), most - head)


class Document:
    """It never changes: an edit makes a new one, so `is` tells whether a result is still valid."""

    def __init__(self, uri: str, version: int, text: str, encoding: str) -> None:
        self.uri = uri
        self.version = version
        self.text = text
        self.encoding = encoding

    @cached_property
    def lines(self) -> list[str]:
        return unix_text(self.text).split("\n")

    @cached_property
    def newline(self) -> str:
        first = re.search(r"\r\n?|\n", self.text)
        return first[0] if first else "\n"

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def margin(self, number: int) -> int:
        """The units before the first column of a line."""
        return units(_MARK, self.encoding) if number == 1 and self.text[:1] == _MARK else 0

    def position(self, number: int, column: int) -> types.Position:
        before = units(self.line(number)[:column], self.encoding)
        return types.Position(number - 1, self.margin(number) + before)

    def range(self, number: int, start: int, end: int) -> types.Range:
        return types.Range(self.position(number, start), self.position(number, end))

    def place(self, position: types.Position) -> tuple[int, int]:
        """The line and column of a client's position."""
        number = position.line + 1
        codec, size = _CODECS[self.encoding]
        count = max(position.character - self.margin(number), 0)
        before = self.line(number).encode(codec, "surrogatepass")[: count * size]
        return number, len(before.decode(codec, "ignore"))

    def edit(self, where: types.Range, text: str) -> types.TextEdit:
        return types.TextEdit(where, text.replace("\n", self.newline))

    def rewrite(self, text: str) -> types.TextEdit:
        """The edit that gives `text`. It spares the lines at both ends that stay the same."""
        old, new = self.lines, unix_text(text).split("\n")
        head, tail = common_ends(old, new, min(len(old), len(new)) - 1)
        last = len(old) - tail
        where = types.Range(self.position(head + 1, 0), self.position(last, len(self.line(last))))
        return self.edit(where, "\n".join(new[head : len(new) - tail]))

"""Positions in a file as the client counts them.

vsm counts lines from 1 and columns in characters, after any byte order mark. A client counts
lines from 0 and columns in the units of the encoding that it has negotiated. pygls can convert
too, but it also ends a line at a form feed or U+2028, which a comment may hold.
"""

from collections.abc import Sequence

from lsprotocol import types

from vsm.lsp.document import Document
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


def margin(document: Document, number: int) -> int:
    """The units before the first column of a line."""
    return units(_MARK, document.encoding) if number == 1 and document.text[:1] == _MARK else 0


def position(document: Document, number: int, column: int) -> types.Position:
    before = units(document.line(number)[:column], document.encoding)
    return types.Position(number - 1, margin(document, number) + before)


def span(document: Document, number: int, start: int, end: int) -> types.Range:
    return types.Range(position(document, number, start), position(document, number, end))


def place(document: Document, position: types.Position) -> tuple[int, int]:
    """The line and column of a client's position."""
    number = position.line + 1
    codec, size = _CODECS[document.encoding]
    count = max(position.character - margin(document, number), 0)
    before = document.line(number).encode(codec, "surrogatepass")[: count * size]
    return number, len(before.decode(codec, "ignore"))


def edit(document: Document, where: types.Range, text: str) -> types.TextEdit:
    return types.TextEdit(where, text.replace("\n", document.newline))


def rewrite(document: Document, text: str) -> types.TextEdit:
    """The edit that gives `text`. It spares the lines at both ends that stay the same."""
    old, new = document.lines, unix_text(text).split("\n")
    head, tail = common_ends(old, new, min(len(old), len(new)) - 1)
    last = len(old) - tail
    where = types.Range(
        position(document, head + 1, 0), position(document, last, len(document.line(last)))
    )
    return edit(document, where, "\n".join(new[head : len(new) - tail]))

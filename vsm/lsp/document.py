"""One version of an open file."""

import re
from functools import cached_property

from vsm.text.source import unix_text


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

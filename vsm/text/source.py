"""Program text, and reading it from files."""

import os
import re
import sys
from functools import cached_property
from json import detect_encoding

from vsm.arch.statements import NO_SPAN, Span
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, Fix, InputError, Label, Mark, Problem, quoted

Path = str | os.PathLike[str]
INSERTION_MARKER = "# ======= YOUR VSM WILL BE INSERTED HERE ======="
OUTPUT_MARKER = "# ======= Output ======="
BINARY_MAGIC = b"\x89VSM"
_BINARY = "this is a binary file, not text"
# Where a statement would stand: comments may hold anything, and so may the lines after `quit`.
_BINARY_CODE = re.compile(r"^[ \t]*quit\b|^[^#!\n\0-\x08]*+(?P<byte>[\0-\x08])", re.MULTILINE)
_XZ_MAGIC = b"\xfd7zXZ\x00"
_XZ_PADDING = re.compile(rb"(?:\0\0\0\0)++")
_XZ_PIECE = 1 << 14  # a stream copies what follows it in its last piece


def code_of(line: str) -> str:
    """The line without its comment, which starts at `#` or `!`."""
    return line.partition("#")[0].partition("!")[0]


def comment_of(line: str) -> str:
    return line[len(code_of(line)) :]


def unix_text(text: str) -> str:
    """The text with LF line ends and no byte order mark."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class Source:
    """The lines of a file, or of the part of one that starts at line `first`."""

    def __init__(self, text: str, name: str = "<source>", first: int = 1) -> None:
        if not isinstance(text, str):
            advice = "`path.read_text()`, `vsm.load` and `vsm.Testcase.load` read files"
            raise TypeError(f"expected text, not {type(text).__name__}; {advice}")
        text = unix_text(text)
        if len(text) > limits.FILE_BYTES:
            raise _too_large(name, limits.FILE_BYTES)
        self._breaks = text.count("\n")
        if self._breaks > limits.LINES:
            raise InputError(Diagnostic("L1", f"more than {limits.LINES:,} lines", name))
        self.name = name
        self.text = text
        self.first = first

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def line_at(self, position: int) -> int:
        """The number of the line that holds this position of the text, quickly near its end."""
        return self.first + self._breaks - self.text.count("\n", position)

    def line(self, number: int) -> str:
        index = number - self.first
        return self.lines[index] if 0 <= index < len(self.lines) else ""

    def label(self, number: int, span: Span | None = None, message: str = "") -> Label:
        """Marks `span`, or else the whole statement."""
        text = self.line(number)
        if span is None or span == NO_SPAN:
            code = code_of(text).rstrip() or text
            span = len(code) - len(code.lstrip()), len(code)
        return Label(number, *span, message, text)

    def diagnose(self, number: int, problem: Problem, severity: str = "error") -> Diagnostic:
        labels = [self.label(number, problem.span, problem.note)]
        if problem.other:
            labels.append(self.label(number, *problem.other))
        fixes = (_swapping(labels[0], problem.swap),) if problem.swap else ()
        return Diagnostic(
            problem.code, problem.message, self.name, tuple(labels), problem.help, fixes, severity
        )


def _swapping(later: Label, earlier: Mark) -> Fix:
    text, (start, end) = later.text, earlier.span
    swapped = text[later.start : later.end] + text[end : later.start] + text[start:end]
    return Fix(f"{earlier.message}: {quoted(swapped)}", later.line, start, later.end, swapped)


def display_name(path: Path) -> str:
    return "<stdin>" if path == "-" else os.fspath(path)


def _too_large(name: str, limit: int) -> InputError:
    return InputError(Diagnostic("L1", f"the file is larger than {limit:,} bytes", name))


def within(data: bytes, name: str, limit: int) -> bytes:
    if len(data) > limit:
        raise _too_large(name, limit)
    return data


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """The contents of a file, or of stdin for `-`."""
    name = display_name(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        elif os.path.getsize(path) > limit:
            raise _too_large(name, limit)
        else:
            with open(path, "rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        message = f"cannot read the file: {error.strerror}"
        raise InputError(Diagnostic("T1", message, name)) from None
    return within(data, name, limit)


def _unpack(data: bytes, name: str, limit: int) -> bytes:
    """As `xz -dc`: streams, each followed by null bytes in fours, and nothing else.

    `lzma.open` would take padding or a damaged stream for the end of the file.
    """
    import lzma

    unpacked, position = bytearray(), 0
    try:
        while position < len(data):
            stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            while not stream.eof:
                piece = data[position : position + _XZ_PIECE]
                if not piece:
                    raise EOFError
                unpacked += stream.decompress(piece, limit + 1 - len(unpacked))
                if len(unpacked) > limit:
                    raise _too_large(name, limit)
                position += len(piece) - len(stream.unused_data)
            padding = _XZ_PADDING.match(data, position)
            position = padding.end() if padding else position
    except (lzma.LZMAError, EOFError, MemoryError):
        raise InputError(Diagnostic("T1", "the xz archive is damaged or cut short", name)) from None
    return bytes(unpacked)


def _refuse_binary(text: str, name: str) -> None:
    found = _BINARY_CODE.search(text)
    if found and found["byte"]:
        line = 1 + text.count("\n", 0, found.start())
        message = f"{_BINARY}: line {line:,} holds the control character {ord(found['byte']):#04x}"
        raise InputError(Diagnostic("T2", message, name))


def decode(data: bytes, name: str, limit: int = limits.FILE_BYTES) -> str:
    """Text from a file's bytes. Bytes that are not Unicode survive, as comments may hold them."""
    if data.startswith(_XZ_MAGIC):
        data = _unpack(data, name, limit)
    if data.startswith(BINARY_MAGIC):
        advice = "`vsm disasm` turns it into source"
        raise InputError(Diagnostic("T2", _BINARY, name, help=advice))
    try:
        text = unix_text(data.decode(detect_encoding(data), "surrogateescape"))
    except UnicodeDecodeError as error:
        message = f"the file starts like {error.encoding.upper()} text, but is not: {error.reason}"
        advice = "if it is not a binary file, save it again as UTF-8"
        raise InputError(Diagnostic("T2", message, name, help=advice)) from None
    if b"\0" in data:
        _refuse_binary(text, name)
    return text


def read_text(path: Path) -> str:
    return decode(read_bytes(path), display_name(path))


def read_source(path: Path) -> Source:
    return Source(read_text(path), display_name(path))


def encode(text: str) -> bytes:
    """The inverse of `decode` for UTF-8 and for comments in other encodings."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which only Python's strings can hold
        return text.encode("utf-8", "replace")

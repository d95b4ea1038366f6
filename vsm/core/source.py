"""Program text, and reading and writing files."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from json import detect_encoding

from vsm.core import limits
from vsm.core.diagnostics import Diagnostic, InputError, Label, Problem
from vsm.core.statements import NO_SPAN, Span

Path = str | os.PathLike[str]
INSERTION_MARKER = "# ======= YOUR VSM WILL BE INSERTED HERE ======="
OUTPUT_MARKER = "# ======= Output ======="
BINARY_MAGIC = b"\x89VSM"
_XZ_MAGIC = b"\xfd7zXZ\x00"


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
        if text.count("\n") > limits.LINES:
            raise InputError(Diagnostic("L1", f"more than {limits.LINES:,} lines", name))
        self.name = name
        self.text = text
        self.lines = text.split("\n")
        self.first = first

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
        return Diagnostic(
            problem.code, problem.message, self.name, tuple(labels), problem.help, (), severity
        )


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
    import lzma

    try:
        with lzma.open(BytesIO(data)) as archive:
            return within(archive.read(limit + 1), name, limit)
    except (lzma.LZMAError, EOFError, MemoryError):
        raise InputError(Diagnostic("T1", "the xz archive is damaged or cut short", name)) from None


def decode(data: bytes, name: str, limit: int = limits.FILE_BYTES) -> str:
    """Text from a file's bytes. Bytes that are not Unicode survive, as comments may hold them."""
    if data.startswith(_XZ_MAGIC):
        data = _unpack(data, name, limit)
    with suppress(UnicodeError):
        encoding = detect_encoding(data)
        text = data.decode(encoding, "surrogateescape")
        # Nearly any bytes can be read as UTF-16, so there one control character is enough.
        if not ("\0" in text if "8" in encoding else re.search("[\0-\b]", text)):
            return unix_text(text)
    advice = "`vsm disasm` turns it into source" if data.startswith(BINARY_MAGIC) else ""
    raise InputError(Diagnostic("T2", "this is a binary file, not text", name, help=advice))


def read_text(path: Path) -> str:
    return decode(read_bytes(path), display_name(path))


def read_source(path: Path) -> Source:
    return Source(read_text(path), display_name(path))


def encode(text: str) -> bytes:
    """The inverse of `decode` for UTF-8 and for comments in other encodings."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, from a damaged UTF-16 file
        return text.encode("utf-8", "replace")


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes the file whole or not at all."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:  # a pipe or /dev/null must not be replaced
                device.writelines(chunks)
        else:
            _replace(os.path.realpath(path), chunks)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write the file: {error.strerror}"
        raise InputError(Diagnostic("T1", message, os.fspath(path))) from None


def _replace(path: str, chunks: Iterable[bytes]) -> None:
    temporary = os.path.join(os.path.dirname(path), f".vsm-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines(chunks)
        if os.path.exists(path):
            os.chmod(temporary, os.stat(path).st_mode)
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)

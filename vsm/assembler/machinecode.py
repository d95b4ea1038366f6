"""Files of machine code: the vendor's `.asm` text, our binary format, and the listing."""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache

from vsm.arch.shapes import Row, Shape, Shaped, instance
from vsm.arch.statements import DataLine, DebugGet, is_padding
from vsm.assembler.program import (
    Program,
    Reader,
    check_size,
    in_order,
    listing_of,
    records,
    shapes_of,
    translate,
)
from vsm.encoding.shapes import Encoded
from vsm.encoding.splitting import WordShapes
from vsm.encoding.words import Word, layout
from vsm.syntax import bulk, printer
from vsm.syntax.datalines import LETTERS
from vsm.syntax.parse import parse_line
from vsm.syntax.shapes import parse_shapes
from vsm.text import limits
from vsm.text import source as files
from vsm.text.clock import Tick, ticking
from vsm.text.diagnostics import AssemblyError, Diagnostic, InputError, Problem
from vsm.text.listing import Listing
from vsm.text.progress import progress
from vsm.text.source import BINARY_MAGIC, Path, Source, code_of

BINARY_VERSION = 1
_VERSION = struct.Struct(">H")
_RECORD = struct.Struct(">cI")  # the kind, and a repeat count or the length of a text
_CHECKSUM = struct.Struct(">I")
_TEXT = b"t"
_WORD_LINE = re.compile(r"\n[jim] [01]{16}")  # a literal start is found many times as fast as `^`
_Record = tuple[Shape, Row]


def load(path: Path, *, mode: str = "flat", check: bool = True) -> Program:
    """Reads a program from a file of source, of the vendor's `.asm` text or of `--format bin`.

    `mode` and `check` are those of `assemble`, and apply to source only.
    """
    data = files.read_bytes(path)
    with progress("assembling") as tick:
        return from_bytes(data, files.display_name(path), mode, check, tick)


def is_machine_code(source: Source) -> bool:
    return _WORD_LINE.search("\n" + source.text) is not None


def from_bytes(
    data: bytes,
    name: str,
    mode: str = "flat",
    check: bool = True,
    tick: Tick | None = None,
    reader: Reader = parse_shapes,
) -> Program:
    if data.startswith(BINARY_MAGIC):
        return read_binary(data, name, tick)
    source = Source(files.decode(data, name), name)
    if is_machine_code(source):
        return read_asm(source, tick)
    return translate(source, mode, check, tick, reader=reader)


def _program(found: list[_Record], lines: list[int], source: Source) -> Program:
    statements = Shaped([shape for shape, _ in found], [row for _, row in found])
    listing = Listing(statements, lines, source)
    if oversize := check_size(listing):
        raise AssemblyError(oversize)
    return Program(listing)


def _echoing(text: str, line: DataLine) -> _Record:
    """The vendor's emulator echoes a `d get` as it stands, comment included."""
    return Shape(
        DebugGet(line.target, line.dtype, text) if isinstance(line, DebugGet) else line
    ), ()


def _asm_record(text: str, shapes: WordShapes) -> _Record | None:
    kind, _, rest = code_of(text).replace("\t", " ").strip(" ").partition(" ")
    if not kind:
        return None
    if kind in LETTERS:
        content, problems = parse_line(text)
        if not isinstance(content, DataLine) or problems:
            raise problems[0]
        return _echoing(text, content)
    if kind not in ("j", "i", "m"):
        raise Problem("M1", "a line of machine code starts with j, i, m, d, r, c, e or f")
    bits, width = rest.strip(" "), layout(kind).width
    if len(bits) != width or bits.count("0") + bits.count("1") != width:
        raise Problem("M1", f"`{kind}` is followed by {width} binary digits")
    return shapes.split(Word(kind, int(bits, 2)))


def read_asm(source: Source, tick: Tick | None = None) -> Program:
    shapes = WordShapes()
    found: list[_Record] = []
    lines: list[int] = []
    errors: list[Diagnostic] = []
    known: dict[str, _Record | None] = {
        text: _echoing(text, line) for text, line in bulk.known_lines(source.text)
    }
    for number, text in enumerate(ticking(source.lines, tick), source.first):
        try:
            record = known.get(text) or known.setdefault(text, _asm_record(text, shapes))
        except Problem as problem:
            errors.append(source.diagnose(number, problem))
            if len(errors) > limits.ERRORS:
                break
            continue
        if record:
            found.append(record)
            lines.append(number)
    if errors:
        raise AssemblyError(*in_order(errors, source.name))
    return _program(found, lines, source)


def _word_bytes(kind: str) -> int:
    return -(-layout(kind).width // 8)


def binary(program: Program) -> bytes:
    """The program in the format of docs/formats.md."""
    chunks = [BINARY_MAGIC, _VERSION.pack(BINARY_VERSION)]
    for shape, row in shapes_of(program):
        if isinstance(shape, Encoded):
            bits = shape.word(row).bits.to_bytes(_word_bytes(shape.kind))
            chunks.append(_RECORD.pack(shape.kind.encode(), shape.repeat) + bits)
        elif isinstance(shape.template, DataLine):
            text = files.encode(shape.template.text)
            chunks += _RECORD.pack(_TEXT, len(text)), text
    body = b"".join(chunks)
    return body + _CHECKSUM.pack(zlib.crc32(body))


def _binary_record(kind: bytes, number: int, content: bytes, shapes: WordShapes) -> _Record:
    if kind == _TEXT:
        text = content.decode("utf-8", "surrogateescape")
        record = None if "\n" in text or "\r" in text else _asm_record(text, shapes)
        if record is None or isinstance(record[0], Encoded):
            raise Problem("M1", "a text record holds one data line")
        return record
    word = Word(kind.decode(), int.from_bytes(content))
    if word.bits >> layout(word.kind).width:
        raise Problem("M1", "the padding of a word is not zero")
    shape, row = shapes.split(word) if number == 1 else (Encoded(word, number), ())
    if number != 1 and not (number and is_padding(shape.template)):
        raise Problem("M1", "only `nop` has a repeat count other than 1")
    return shape, row


def read_binary(data: bytes, name: str, tick: Tick | None = None) -> Program:
    """Its line numbers count records, and its source lines are their disassembly."""

    def broken(message: str) -> InputError:
        return InputError(Diagnostic("M1", message, name))

    position, end = len(BINARY_MAGIC) + _VERSION.size, len(data) - _CHECKSUM.size
    if end >= position and _VERSION.unpack_from(data, len(BINARY_MAGIC))[0] != BINARY_VERSION:
        raise broken(f"this release reads format version {BINARY_VERSION} only; upgrade vsm")
    if end < position or _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(data[:end]):
        raise broken("the file is damaged or cut short: its checksum is wrong")
    found: list[_Record] = []
    texts: list[str] = []
    shapes = WordShapes()

    @lru_cache(maxsize=1 << 14)
    def read(kind: bytes, number: int, content: bytes) -> tuple[_Record, str]:
        shape, row = record = _binary_record(kind, number, content, shapes)
        return record, printer.statement_text(instance(shape, row) if row else shape.template)

    while position < end:
        if tick and not len(found) % 1024:
            tick(position, end)
        kind, number = _RECORD.unpack_from(data, position)
        start = position + _RECORD.size
        stop = start + (_word_bytes(kind.decode()) if kind in b"jim" else number)
        try:
            if kind not in b"jim" + _TEXT or stop > end or len(found) >= limits.LINES:
                raise Problem("M1", "it is of an unknown kind or runs past the end")
            record, text = read(kind, number, data[start:stop])
        except Problem as problem:
            raise broken(f"record {len(found) + 1}: {problem.message}") from None
        found.append(record)
        texts.append(text)
        position = stop
    return _program(found, list(range(1, len(found) + 1)), Source("\n".join(texts), name))


def busy_fields(word: Word) -> dict[str, list[str]]:
    """Those that are not idle, by their group, each as `name=value`."""
    shape = layout(word.kind)
    groups: dict[str, list[str]] = {}
    for name, value in shape.unpack(word.bits).items():
        if value != shape.idle[name]:
            group, _, field = name.rpartition(".")
            digits = value if "adr" in field or field == "nw" else f"{value:0{shape.widths[name]}b}"
            groups.setdefault(group or word.kind, []).append(f"{field}={digits}")
    return groups or {word.kind: ["(idle)"]}


def listing_lines(program: Program) -> Iterator[str]:
    """Each source line beside the fields of its word that are not idle."""
    source = listing_of(program).source
    for _, word, line in records(program):
        text = f"{line:>5}  {code_of(source.line(line)).strip()}".replace("\t", " ")
        if word is None:
            yield text + "\n"
            continue
        for group, fields in busy_fields(word).items():
            yield f"{text:<50} | {group:<4} {' '.join(fields)}\n"
            text = ""

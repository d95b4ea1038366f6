"""The lark grammar at work: a line into words, and a word into its parts."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

import lark
from lark import Lark, Transformer, UnexpectedInput, v_args
from lark.grammar import Rule
from lark.lexer import TerminalDef

from vsm import isa
from vsm.isa.chip import L1BS
from vsm.isa.statements import FIXED_ENTRIES, L1BSet, Mask, Span
from vsm.syntax.numbers import natural
from vsm.text.diagnostics import Problem

_WORD_RULES = ["opcode", "mv_opcode", "operand", "literal", "tag", "target", "location", "payload"]
_STARTS = ["statement", *_WORD_RULES]
_SEAL_BYTES = 4
_MOST_TABLE_BYTES = 1 << 20


class Token(NamedTuple):
    """A word of a line and where it stands."""

    text: str
    span: Span


class Head(NamedTuple):
    """The first word of a PE expression."""

    mnemonic: str
    l1bs: L1BSet | tuple[int, ...] | None  # a plain tuple is `@n`: an L1B or a MAB
    shift: int | None
    bits: int | None
    flush: Mask | None


class Addresses(NamedTuple):
    numbers: tuple[int, ...]
    form: str  # fixed, strided or listed
    stride: int | None = None


class OperandParts(NamedTuple):
    negate: str | None
    place: str  # with `$` and its length prefix
    indirect: str | None
    addresses: Addresses | None
    offset: int | None
    convert: str | None
    position: tuple[int | None, int | None] | None
    write_mask: tuple[Mask, str | None] | None  # with its acknowledgement


@dataclass
class Unexpected(Exception):
    """The grammar does not allow what stands at `column` of the text."""

    column: int


def _l1b(number: int) -> int:
    if number >= L1BS:
        raise Problem("S29", f"L1B numbers and their free bits are 0 to {L1BS - 1}, not {number}")
    return number


def _word(token: Any) -> Token:
    return Token(token.value, (token.start_pos, token.end_pos))


@v_args(inline=True)
class _Builder(Transformer[lark.Token, Any]):
    """A method for each rule of the grammar that is more than the tuple of its parts."""

    NATURAL = DECIMAL = staticmethod(natural)

    def expression(self, *words: lark.Token) -> list[Token]:
        return list(map(_word, words))

    def _parts(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    naturals = position = write_mask = mv_opcode = mv_parameter = _parts
    literal = target = location = _parts

    def opcode(self, mnemonic: str, extra: Any, bits: int | None, flush: Mask | None) -> Head:
        if isinstance(extra, lark.Token):
            shift = natural(extra.lstrip("+-")) * (-1 if extra[0] == "-" else 1)
            return Head(str(mnemonic), None, shift, bits, flush)
        return Head(str(mnemonic), extra, None, bits, flush)

    def l1b_set(self, base: int, free: int | None) -> tuple[int, ...]:
        return (base,) if free is None else L1BSet(_l1b(base), _l1b(free))

    def l1b_list(self, numbers: tuple[int, ...]) -> L1BSet:
        listed = sorted(set(map(_l1b, numbers)))
        free = 0
        for l1b in listed:
            free |= l1b ^ listed[0]
        found = L1BSet(listed[0], free)
        if found.members != listed:
            advice = f"the smallest set that holds these is {found.members}".replace(", ", ",")
            raise Problem("S29", "the hardware cannot select this list of L1Bs", help=advice)
        return found

    def operand(self, *parts: Any) -> OperandParts:
        return OperandParts(*parts)

    def named(self, negate: Any, name: str, convert: Any, mask: Any) -> OperandParts:
        return OperandParts(negate, str(name), None, None, None, convert, None, mask)

    def fixed(self, address: int) -> Addresses:
        return Addresses((address,), "fixed")

    def strided(self, address: int, stride: int | None) -> Addresses:
        return Addresses((address,), "strided", stride)

    def listed(self, addresses: tuple[int, ...]) -> Addresses:
        return Addresses(addresses, "listed")

    def pattern(self, text: str) -> Mask:
        return Mask(FIXED_ENTRIES + int(text[-4:], 2), text.startswith("ll"))

    def entry(self, register: str, number: int) -> Mask:
        return Mask(mask_entry(number), register.startswith("$ll"))


def mask_entry(number: int) -> int:
    if number >= isa.PLACES["omr"].size:
        raise Problem("S16", f"mask entries are 0 to 31, not {number}")
    return number


def _table_file(version: int) -> str | None:
    """Where the parser's tables are kept, since building them takes as long as a whole small run.

    Not inside the package: a file left there would outlive `pip uninstall` and shadow the next
    install.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = os.path.join(home, "mncore-vsm", f"grammar-{version:08x}.tables")
    return path if os.path.isabs(path) else None  # else there is no home


def _sealed(tables: bytes, version: int) -> bytes:
    """With a checksum in front, which the tables of another grammar or lark fail as well."""
    return crc32(tables, version).to_bytes(_SEAL_BYTES) + tables


def _tables(grammar: str) -> bytes:
    """As JSON. Lark's own cache is a pickle without a checksum, which one bad bit can derail."""
    version = crc32(f"{grammar}{_STARTS}{lark.__version__}".encode())
    path = _table_file(version)
    if path and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            stored = file.read(_MOST_TABLE_BYTES)
            if stored[_SEAL_BYTES:] and stored == _sealed(stored[_SEAL_BYTES:], version):
                return stored[_SEAL_BYTES:]
    parser = Lark(grammar, parser="lalr", start=_STARTS)
    data, memo = parser.memo_serialize([TerminalDef, Rule])
    tables = json.dumps({"data": data, "memo": memo}, separators=(",", ":")).encode()
    if path:
        with suppress(OSError):  # a write that fails halfway fails the checksum
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            if os.path.lexists(path):
                os.remove(path)
            with open(path, "xb") as fresh:
                fresh.write(_sealed(tables, version))
    return tables


def _numbered(table: dict[str, Any]) -> dict[Any, Any]:
    """JSON has made strings of the keys that were numbers."""
    return {int(key): table[key] for key in table} if next(iter(table), "").isdigit() else table


@cache
def _parser() -> Lark:
    saved = json.loads(_tables(isa.read("grammar.lark")), object_hook=_numbered)
    saved["data"]["options"]["transformer"] = _Builder()
    return Lark.load(saved)


def parse(text: str, rule: str) -> Any:
    try:
        return _parser().parse(text, rule)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        raise Unexpected(len(text) if ended else error.pos_in_stream or 0) from None


def statement(code: str) -> tuple[str, list[Any]]:
    """The rule that a line without its comment follows, and its words: a step's by expression."""
    tree = parse(code, "statement")
    return str(tree.data), tree.children if tree.data == "step" else list(map(_word, tree.children))


def cut(code: str, start: int = 0) -> list[Token]:
    """The words of text that the grammar has refused, for saying why."""
    words = re.finditer(r"[^ \t]+", code)
    return [Token(word[0], (start + word.start(), start + word.end())) for word in words]


def parts(word: str, rule: str) -> Any:
    """The parts of one word, as `_Builder` makes them for `rule`, or None if it does not fit."""
    with suppress(Unexpected):
        return parse(word, rule) if " " not in word and "\t" not in word else None

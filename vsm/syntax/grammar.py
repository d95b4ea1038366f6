"""The lark grammar at work: a line into tokens, and a token into its parts."""

import json
import os
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import lark
from lark import Lark, Transformer, UnexpectedInput
from lark.grammar import Rule
from lark.lexer import TerminalDef

from vsm import isa
from vsm.isa.chip import L1BS
from vsm.isa.statements import FIXED_ENTRIES, L1BSet, Mask, Span
from vsm.syntax.numbers import natural, tag
from vsm.text.diagnostics import Problem

_STARTS = ["statement", "repetition", "opcode", "mv_opcode", "operand"]
_SEAL_BYTES = 4
_MOST_TABLE_BYTES = 1 << 20


class Token(NamedTuple):
    """A token and where it stands."""

    text: str
    span: Span


class Head(NamedTuple):
    """The first token of a PE expression."""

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
    negate: bool
    place: str  # with its length prefix
    indirect: bool
    addresses: Addresses | None
    offset: int | None
    convert: str
    position: tuple[int | None, int | None] | None
    mask: Mask | None
    acknowledge: str


class Unexpected(Exception):
    """The grammar does not allow what stands at `column` of the token."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def _optional(token: str | None) -> int | None:
    return None if token is None else natural(token)


def _l1b(number: int) -> int:
    if number >= L1BS:
        raise Problem("S29", f"L1B numbers and their free bits are 0 to {L1BS - 1}, not {number}")
    return number


class _Builder(Transformer[lark.Token, Any]):
    """One method per rule of the grammar."""

    def statement(self, items: list[Any]) -> list[Any]:
        return items

    def expression(self, tokens: list[Any]) -> list[Token]:
        return [Token(token.value, (token.start_pos, token.end_pos)) for token in tokens]

    def repetition(self, items: list[Any]) -> int:
        return natural(items[0])

    def opcode(self, items: list[Any]) -> Head:
        mnemonic, extra, bits, flush = items
        if isinstance(extra, lark.Token):
            shift = natural(extra[1:]) * (-1 if extra[0] == "-" else 1)
            return Head(str(mnemonic), None, shift, _optional(bits), flush)
        return Head(str(mnemonic), extra, None, _optional(bits), flush)

    def l1b_set(self, items: list[Any]) -> tuple[int, ...]:
        base, free = natural(items[0]), _optional(items[1])
        return (base,) if free is None else L1BSet(_l1b(base), _l1b(free))

    def l1b_list(self, items: list[Any]) -> L1BSet:
        listed = sorted(set(map(_l1b, items[0])))
        free = 0
        for l1b in listed:
            free |= l1b ^ listed[0]
        found = L1BSet(listed[0], free)
        if found.members != listed:
            advice = f"the smallest set that holds these is {found.members}".replace(", ", ",")
            raise Problem("S29", "the hardware cannot select this list of L1Bs", help=advice)
        return found

    def mv_opcode(self, items: list[Any]) -> tuple[str, list[tuple[str, int]]]:
        return str(items[0]), [item for item in items[1:] if item]

    def mv_parameter(self, items: list[Any]) -> tuple[str, int]:
        return ("i", tag(items[0])) if len(items) == 1 else (str(items[0]), natural(items[1]))

    def operand(self, items: list[Any]) -> OperandParts:
        negate, place, indirect, addresses, offset, convert, position, masked = items
        mask, acknowledge = masked or (None, "")
        return OperandParts(
            bool(negate),
            place[1:],
            bool(indirect),
            addresses,
            offset,
            str(convert or ""),
            position,
            mask,
            acknowledge,
        )

    def fixed(self, items: list[Any]) -> Addresses:
        return Addresses((natural(items[0]),), "fixed")

    def strided(self, items: list[Any]) -> Addresses:
        return Addresses((natural(items[0]),), "strided", _optional(items[1]))

    def listed(self, items: list[Any]) -> Addresses:
        return Addresses(items[0], "listed")

    def offset(self, items: list[Any]) -> int:
        return natural(items[0])

    def position(self, items: list[Any]) -> tuple[int | None, int | None]:
        return _optional(items[0]), _optional(items[1])

    def write_mask(self, items: list[Any]) -> tuple[Mask, str]:
        return items[0], str(items[1] or "")

    def pattern(self, items: list[Any]) -> Mask:
        return Mask(FIXED_ENTRIES + int(items[0][-4:], 2), items[0].startswith("ll"))

    def entry(self, items: list[Any]) -> Mask:
        return Mask(mask_entry(natural(items[1])), items[0].startswith("$ll"))

    def naturals(self, items: list[Any]) -> tuple[int, ...]:
        return tuple(map(natural, items))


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


def tokens(code: str) -> list[list[Token]]:
    """The tokens of each expression of a line without its comment."""
    expressions: Any = _parser().parse(code, "statement")
    return list(expressions)


@lru_cache(maxsize=1 << 14)
def parts(text: str, rule: str) -> Any:
    """The parts of one token, as `_Builder` makes them for `rule`."""
    try:
        return _parser().parse(text, rule)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        raise Unexpected(len(text) if ended else error.pos_in_stream or 0) from None

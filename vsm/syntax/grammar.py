"""The lark grammar at work: a line into words, and a word into its parts."""

import re
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from vsm import arch
from vsm.arch.chip import L1BS
from vsm.arch.statements import FIXED_ENTRIES, L1BSet, Mask, Span
from vsm.syntax.lalr import Parser, Unexpected
from vsm.syntax.numbers import natural
from vsm.text.diagnostics import Problem

_WORD_RULES = ["opcode", "mv_opcode", "operand", "literal", "tag", "target", "location", "payload"]
STARTS = ["statement", *_WORD_RULES]
ARROW = "->"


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


def _l1b(number: int) -> int:
    if number >= L1BS:
        raise Problem("S29", f"L1B numbers and their free bits are 0 to {L1BS - 1}, not {number}")
    return number


def mask_entry(number: int) -> int:
    if number >= arch.PLACES["omr"].size:
        raise Problem("S16", f"mask entries are 0 to 31, not {number}")
    return number


def _opcode(mnemonic: str, extra: Any, bits: int | None, flush: Mask | None) -> Head:
    mnemonic = mnemonic.replace("_", "")
    if isinstance(extra, str):
        shift = natural(extra.lstrip("+-")) * (-1 if extra[0] == "-" else 1)
        return Head(mnemonic, None, shift, bits, flush)
    return Head(mnemonic, extra, None, bits, flush)


def _l1b_list(numbers: tuple[int, ...]) -> L1BSet:
    listed = sorted(set(map(_l1b, numbers)))
    free = reduce(or_, (l1b ^ listed[0] for l1b in listed))
    found = L1BSet(listed[0], free)
    if found.members != listed:
        advice = f"the smallest set that holds these is {found.members}".replace(", ", ",")
        raise Problem("S29", "the hardware cannot select this list of L1Bs", help=advice)
    return found


# What each rule makes of its parts. A kind of statement stays a `Derivation`.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "statement": lambda node: node,
    "expression": lambda *words: list(words),
    "opcode": _opcode,
    "l1b_set": lambda base, free: (base,) if free is None else L1BSet(_l1b(base), _l1b(free)),
    "l1b_list": _l1b_list,
    "operand": OperandParts,
    "named": lambda negate, name, convert, mask: OperandParts(
        negate, name, None, None, None, convert, None, mask
    ),
    "fixed": lambda address: Addresses((address,), "fixed"),
    "strided": lambda address, stride: Addresses((address,), "strided", stride),
    "listed": lambda addresses: Addresses(addresses, "listed"),
    "pattern": lambda text: Mask(FIXED_ENTRIES + int(text[-4:], 2), text.startswith("ll")),
    "entry": lambda register, number: Mask(mask_entry(number), register.startswith("$ll")),
}
_TUPLES = "naturals position write_mask mv_opcode mv_parameter literal target location"
_BUILDERS |= dict.fromkeys(_TUPLES.split(), lambda *parts: parts)


@cache
def _parser() -> Parser:
    return Parser(arch.read("grammar.lark"), STARTS, _BUILDERS)


def _word(match: re.Match[str], terminal: str) -> Token:
    return Token(match[terminal], match.span(terminal))


def _part(match: re.Match[str], terminal: str) -> str | int:
    return natural(match[terminal]) if terminal in ("NATURAL", "DECIMAL") else match[terminal]


def statement(code: str) -> tuple[str, list[Any]]:
    """The rule that a line without its comment follows, and its words: a step's by expression."""
    rule, words = _parser().parse(code, "statement", _word)
    return rule, words


def parse(word: str, rule: str) -> Any:
    """The parts of one word. Raises Unexpected."""
    return _parser().parse(word, rule, _part)


def cut(code: str, start: int = 0) -> list[Token]:
    """The words of text that the grammar has refused, for saying why."""
    words = re.finditer(r"[^ \t]+", code)
    return [Token(word[0], (start + word.start(), start + word.end())) for word in words]


def parts(word: str, rule: str) -> Any:
    """The parts of one word, or None if it does not fit."""
    try:
        return parse(word, rule) if " " not in word and "\t" not in word else None
    except Unexpected:
        return None

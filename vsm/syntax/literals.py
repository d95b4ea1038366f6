"""Tags and the literals of `imm` (SDM 3.2)."""

import math
import struct
from functools import lru_cache

from vsm.arch.caches import statement_cache
from vsm.arch.formats import SINGLE, narrow
from vsm.syntax.grammar import parts
from vsm.text.diagnostics import Problem, quoted

# Type of literal: bits, least and greatest value.
_INTEGERS = {
    "i": (32, -(1 << 31), (1 << 31) - 1),
    "ui": (32, 0, (1 << 32) - 1),
    "s": (16, -(1 << 15), (1 << 15) - 1),
    "us": (16, 0, (1 << 16) - 1),
}
_BOTH_HALVES = 0x10001


@lru_cache(maxsize=1 << 10)
def tag(text: str) -> int:
    if not parts(text, "tag"):
        advice = "a tag is `i` and exactly two hex digits, such as `i01`"
        raise Problem("S24", f"{quoted(text)} is not a tag", help=advice)
    return int(text[1:], 16)


@statement_cache(1 << 12)
def immediate(text: str) -> tuple[int, tuple[str, ...]]:
    """The 32-bit payload of a literal such as `f"1.5"`, and the caveats of its spelling."""
    if not (found := parts(text, "literal")):
        raise _malformed(text)
    kind, sign, value, suffixed = found[0], found[1] or "", found[2], any(found[3:])
    if kind not in _INTEGERS:
        single = _strtof(sign + value.lower())
        payload = single if kind == "f" else int(narrow(single)) * _BOTH_HALVES
        return payload, ("literal suffix",) * suffixed
    bits, least, greatest = _INTEGERS[kind]
    if sign == "-" and not least:
        raise _malformed(text)
    value *= -1 if sign == "-" else 1
    if not least <= value <= greatest:
        advice = f"for this bit pattern write u{text}" if 0 < value < 1 << bits else ""
        message = f"a literal of type `{kind}` is in the range {least} to {greatest}"
        raise Problem("S23", message, help=advice)
    payload = value % (1 << bits) * (_BOTH_HALVES if bits == 16 else 1)
    return payload, ("literal plus",) * (kind[0] + sign == "u+")


def _malformed(text: str) -> Problem:
    kind, *rest = text.split('"')
    if rest[1:] != [""] or not (kind.isalpha() and kind.islower()):
        advice = 'write a type and a quoted value without blanks, such as i"42" or f"1.5"'
        return Problem("S23", f"{quoted(text)} is not a literal", help=advice)
    if kind in (*_INTEGERS, "f", "h"):
        wanted = {"u": "an unsigned integer", "i": "an integer", "s": "an integer"}.get(kind[0])
        return Problem("S23", f"{quoted(rest[0])} is not {wanted or 'a floating-point number'}")
    advice = "the types are f, h, i, ui, s and us; `immu` gives the top half of a double"
    return Problem("S23", f"there is no literal type {quoted(kind)}", help=advice)


def _single_bits(value: float) -> int:
    try:
        return int.from_bytes(struct.pack(">f", value))
    except OverflowError:
        return int(SINGLE.join(value < 0, SINGLE.top, 0))


def _strtof(text: str) -> int:
    """C's strtof, which rounds the text straight to single precision."""
    hexadecimal = "x" in text
    try:
        value = float.fromhex(text) if hexadecimal else float(text)
    except OverflowError:
        value = -math.inf if text[0] == "-" else math.inf
    below, above = math.nextafter(value, 0), math.nextafter(value, 2 * value)
    if _single_bits(below) == _single_bits(above):
        return _single_bits(value)
    # The double lies on a tie between two singles, so the text itself must decide.
    from fractions import Fraction

    if hexadecimal:
        digits, _, power = text.lstrip("+-").partition("p")
        whole, _, part = digits.partition(".")
        exact = int(whole + part, 16) * Fraction(2) ** (int(power or 0) - 4 * len(part))
    else:
        exact = abs(Fraction(text))
    rounded = abs(Fraction(value))
    on_tie = struct.pack(">d", value)[-1] == 0  # else the tie is at the neighbouring double
    if exact == rounded or not on_tie:
        return _single_bits(value)
    return _single_bits(above if exact > rounded else below)

"""Natural numbers, tags and the literals of `imm` (SDM 3.2)."""

import math
import re
import struct

from vsm.isa.formats import SINGLE, narrow
from vsm.text import limits
from vsm.text.diagnostics import Problem, quoted

NATURAL = r"0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|[0-9]+"
_FLOAT = (
    r"(?i)[+-]?(?:0x(?P<whole>[0-9a-f]*)\.?(?P<part>[0-9a-f]*)(?:p(?P<power>[+-]?[0-9]+))?"
    r"|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)"
)
# Type of literal: bits, least and greatest value.
_INTEGERS = {
    "i": (32, -(1 << 31), (1 << 31) - 1),
    "ui": (32, 0, (1 << 32) - 1),
    "s": (16, -(1 << 15), (1 << 15) - 1),
    "us": (16, 0, (1 << 16) - 1),
}
_BOTH_HALVES = 0x10001


def natural(text: str, base: int = 10) -> int:
    """The value of text that matches NATURAL, or of bare digits in `base`."""
    if len(text) > limits.NUMBER_DIGITS:
        raise Problem("L2", f"a number has at most {limits.NUMBER_DIGITS} digits")
    return int(text, 0 if base == 10 and text[1:2].isalpha() else base)


def tag(text: str) -> int:
    if not re.fullmatch(r"i[0-9a-fA-F]{2}", text):
        advice = "a tag is `i` and exactly two hex digits, such as `i01`"
        raise Problem("S24", f"{quoted(text)} is not a tag", help=advice)
    return int(text[1:], 16)


def immediate(text: str) -> tuple[int, tuple[str, ...]]:
    """The 32-bit payload of a literal such as `f"1.5"`, and the caveats of its spelling."""
    match = re.fullmatch(r'([a-z]+)"([^"]*)"', text)
    if not match:
        advice = 'write a type and a quoted value without blanks, such as i"42" or f"1.5"'
        raise Problem("S23", f"{quoted(text)} is not a literal", help=advice)
    kind, value = match.groups()
    if kind in _INTEGERS:
        return _integer(kind, value), ("literal plus",) * (kind[0] + value[0] == "u+")
    if kind not in ("f", "h"):
        advice = "the types are f, h, i, ui, s and us; `immu` gives the top half of a double"
        raise Problem("S23", f"there is no literal type {quoted(kind)}", help=advice)
    suffixed = bool(re.fullmatch(r"(?i)(?:[^x]*|.*p.*)[0-9.]f", value))  # in hex, `f` is a digit
    single = _strtof(value[:-1] if suffixed else value)
    payload = single if kind == "f" else int(narrow(single)) * _BOTH_HALVES
    return payload, ("literal suffix",) * suffixed


def _integer(kind: str, text: str) -> int:
    bits, least, greatest = _INTEGERS[kind]
    match = re.fullmatch(f"([+{'-' if least else ''}]?)({NATURAL})", text)
    if not match:
        wanted = "an integer" if least else "an unsigned integer"
        raise Problem("S23", f"{quoted(text)} is not {wanted}")
    value = natural(match[2]) * (-1 if match[1] == "-" else 1)
    if not least <= value <= greatest:
        advice = f'for this bit pattern write u{kind}"{text}"' if 0 < value < 1 << bits else ""
        message = f"a literal of type `{kind}` is in the range {least} to {greatest}"
        raise Problem("S23", message, help=advice)
    return value % (1 << bits) * (_BOTH_HALVES if bits == 16 else 1)


def _single_bits(value: float) -> int:
    try:
        return int.from_bytes(struct.pack(">f", value))
    except OverflowError:
        return int(SINGLE.join(value < 0, SINGLE.top, 0))


def _strtof(text: str) -> int:
    """C's strtof, which rounds the text straight to single precision."""
    match = re.fullmatch(_FLOAT, text)
    if not match or match["whole"] == match["part"] == "":
        raise Problem("S23", f"{quoted(text)} is not a floating-point number")
    hexadecimal = match["whole"] is not None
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
        power = int(match["power"] or 0) - 4 * len(match["part"])
        exact = int(match["whole"] + match["part"], 16) * Fraction(2) ** power
    else:
        exact = abs(Fraction(text))
    rounded = abs(Fraction(value))
    on_tie = struct.pack(">d", value)[-1] == 0  # else the tie is at the neighbouring double
    if exact == rounded or not on_tie:
        return _single_bits(value)
    return _single_bits(above if exact > rounded else below)

"""Debug statements (`d`), DRAM data (`r`) and host lines (`c`, `e`, `f`) (SDM 3.4.3, 3.4.4)."""

import re
from functools import lru_cache

from vsm import arch
from vsm.arch import LENGTHS, PLACES, PREFIXES
from vsm.arch.chip import EVERYWHERE, GROUPS, LEVELS, Location, location_name
from vsm.arch.formats import MATRIX_SIZES
from vsm.arch.statements import DebugGet, DebugSet, HostLine, Target
from vsm.syntax.grammar import Token, cut, parts
from vsm.syntax.literals import tag
from vsm.syntax.numbers import natural
from vsm.text.diagnostics import At, Problem, counted, quoted, suggestion

LETTERS = ("d", "r", "c", "e", "f")
_DTYPES = ("", "d", "f", "h", "bd", "bf", "bg", "bh")
_SETTABLE = ("grf", "lm", "t", "l1bm", "l2bm")
# The notations of one long word in `d set`: how many groups of digits follow the letter.
_GROUPS = {"l": 1, "s": 2, "h": 4}
_NOTATIONS = "a long word is 16 hex digits, or shorter as in `l2a`, `s3f800000_0` or `h1_2_3_4`"
_NOT_HEX = "the data must be hex digits, without `0x`"
_MAX_DMA = 0x80000


@lru_cache(maxsize=1 << 15)
def parse_location(text: str) -> Location:
    """A selection such as `n0c1p3`."""
    if not (location := parts(text, "location")):
        advice = "give any of n, c, b, m and p, each with a number, in this order"
        raise Problem("S36", f"{quoted(text)} is not a location", help=advice)
    return checked_location(location)


def checked_location(location: Location) -> Location:
    for (level, size), index in zip(LEVELS.items(), location, strict=True):
        if index is not None and index >= size:
            raise Problem("S36", f"`{level}` is 0 to {size - 1}, not {index}")
    if location[0] is None and location[1:3] != (None, None):
        raise Problem("S36", "`c` and `b` can only be given together with `n`")
    return location


def parse_target(text: str, count: int) -> Target:
    """A memory, an address and a location, such as `$lm8n0c0b0m0p0`."""
    if not (found := parts(text, "target")):
        advice = "write a memory, one address and a location, such as `$lm8n0c0b0m0p0`"
        raise Problem("S36", f"{quoted(text)} is not a debug target", help=advice)
    memory, address, location = found
    name = memory.lstrip("$l")
    prefix = memory[1:].removesuffix(name)
    place, length = PLACES[name], LENGTHS[prefix]
    if length not in place.lengths:
        raise Problem("S36", f"{place.title} is written `${PREFIXES[place.lengths[0]]}{name}`")
    if (address is None) != (name == "t"):
        raise Problem("S36", f"`{memory}` {'takes no' if name == 't' else 'needs an'} address")
    start = address or 0
    if start >= place.size:
        raise Problem("S36", f"address {start} is outside {place.title}, 0 to {place.size - 1}")
    if place.kind in ("t", "pdm", "dram"):
        length = max(length, 2)
    return Target(name, length, start, parse_location(location or ""), count)


def target_text(target: Target) -> str:
    prefix = "" if target.place in ("p", "d") else PREFIXES[target.length]
    address = "" if target.place == "t" else target.address
    return f"${prefix}{target.place}{address}{location_name(target.location)}"


def debug_statement(verb: Token, where: Token, count: Token, *data: Token) -> DebugGet | DebugSet:
    with At(where.span):
        target = parse_target(where.text, natural(count.text))
        text = f"d {verb.text} {target_text(target)} {target.count}"
        if not data:
            return _get(target, verb.text.removeprefix("get"), text)
        if PLACES[target.place].kind not in _SETTABLE:
            advice = "an `r` line loads DRAM" if target.place in ("d", "p") else ""
            raise Problem("S26", f"`d set` cannot write {PLACES[target.place].title}", help=advice)
    with At(data[0].span):
        payload = _payload(data[0].text, target.count * (2 if target.length == 4 else 1))
    return DebugSet(target, payload, f"{text} {payload.hex().upper()}")


def _get(target: Target, dtype: str, text: str) -> DebugGet:
    if PLACES[target.place].kind == "matrix":
        if not dtype or target.length != 2:
            raise Problem("S36", f"a matrix is read as `$l{target.place}`, with a dtype")
        if target.address >= MATRIX_SIZES[dtype[-1]]:
            raise Problem("S36", f"this matrix has {MATRIX_SIZES[dtype[-1]]} rows")
    elif target.length == 1 and target.place != "omr" and dtype.endswith("d"):
        raise Problem("S36", "a single word cannot be read as a double")
    return DebugGet(target, dtype, text)


def _hex_bytes(digits: str, long_words: int, code: str, advice: str = "") -> bytes:
    if len(digits) != 16 * long_words:
        wanted, found = counted(long_words, "long word"), counted(len(digits), "digit")
        raise Problem(code, f"expected {wanted} of 16 hex digits, found {found}", help=advice)
    return bytes.fromhex(digits)


def _payload(text: str, long_words: int) -> bytes:
    digits = _in_full(text, long_words) if text[0] in _GROUPS else text
    if not parts(text, "payload"):
        raise Problem("S26", _NOT_HEX, help=_NOTATIONS)
    return _hex_bytes(digits, long_words, "S26", _NOTATIONS)


def _in_full(text: str, long_words: int) -> str:
    """The short notations as 16 digits for each long word."""
    found = sum(map(text.count, _GROUPS))
    if found != long_words:
        raise Problem("S26", f"expected {counted(long_words, 'long word')}, found {found:,}")
    digits = []
    for item in re.finditer("([lsh])([^lsh]*)", text):
        count = _GROUPS[item[1]]
        groups, width = item[2].split("_", count), 16 // count
        if len(groups) != count or not all(0 < len(group) <= width for group in groups):
            wanted = f"{counted(count, 'group')} of 1 to {width} hex digits"
            raise Problem("S26", f"{quoted(item[0])}: `{item[1]}` takes {wanted}, joined by `_`")
        digits += [group.zfill(width) for group in groups]
    return "".join(digits)


def _usage(name: str) -> str:
    return next(row["syntax"] for row in arch.table("statements") if row["name"] == name)


def _greatest(letter: str, field: str) -> int:
    size = PLACES["d" if letter == "r" else "p"].size
    count = size if letter == "r" else _MAX_DMA
    return {"GROUP": GROUPS - 1, "CHIP": 0, "ADDRESS": size - 1, "COUNT": count}.get(field, 9)


def _bad_number(letter: str, field: str, text: str) -> Problem:
    message = f"{field} is hex from 0 to {_greatest(letter, field):X}, not {quoted(text)}"
    return Problem("S37", message)


def host_line(words: list[Token], text: str) -> HostLine:
    letter = words[0].text
    fields = dict(zip(_usage(letter).split(), (word.text for word in words), strict=True))

    def number(field: str) -> int:
        if (value := natural(fields.get(field, "0"), 16)) > _greatest(letter, field):
            raise _bad_number(letter, field, fields[field])
        return value

    *_, count = map(number, ("MSI", "CHANNEL", "CHIP", "COUNT"))
    if letter == "e" and not count:
        raise Problem("S37", "an `e` line reads at least one long word")
    location = number("GROUP"), *EVERYWHERE[1:]
    target = Target("d" if letter == "r" else "p", 2, number("ADDRESS"), location, count)
    payload = _hex_bytes(fields["DATA"], count, "S37") if "DATA" in fields else b""
    done, wait = (tag(fields.get(name, "i00")) for name in ("TAG", "WAIT"))
    return HostLine(letter, target, payload, done, wait, text)


def malformed_data_line(code: str, column: int) -> Problem:
    """Why the grammar stops at `column` of a line that starts with one of LETTERS."""
    letter, *words = cut(code)
    if letter.text == "d":
        verb, verbs = words[0].text if words else "", ["set", *("get" + each for each in _DTYPES)]
        if verb not in verbs:
            message = "`d` is followed by `set`, or by `get` and a dtype"
            return Problem("S36", message, help=suggestion(verb, verbs))
        usage = f"d {verb} TARGET COUNT{' PAYLOAD' * (verb == 'set')}"
        advice = f"for example `d {verb} $lm0n0c0b0m0p0 1{' l2a' * (verb == 'set')}`"
        return Problem("S36", f"expected `{usage}`, with a decimal COUNT", help=advice)
    usage = _usage(letter.text)
    fields, stop = usage.split()[1:], sum(word.span[1] <= column for word in words)
    if len(fields) != len(words) or fields[stop] in ("TAG", "WAIT"):
        return Problem("S37", f"expected `{usage}`")
    if fields[stop] == "DATA":
        return Problem("S37", _NOT_HEX)
    return _bad_number(letter.text, fields[stop], words[stop].text)

"""Debug statements (`d`), DRAM data (`r`) and host lines (`c`, `e`, `f`) (SDM 3.4.3, 3.4.4)."""

import re
from functools import lru_cache

from vsm.isa import LENGTHS, PLACES, PREFIXES
from vsm.isa.chip import EVERYWHERE, GROUPS, LEVELS, Location, location_name
from vsm.isa.formats import MATRIX_SIZES
from vsm.isa.statements import DataLine, DebugGet, DebugSet, HostLine, Target
from vsm.syntax.numbers import NATURAL, natural, tag
from vsm.text.diagnostics import Problem, counted, quoted, suggestion

LETTERS = ("d", "r", "c", "e", "f")
_DTYPES = ("", "d", "f", "h", "bd", "bf", "bg", "bh")
_SETTABLE = ("grf", "lm", "t", "l1bm", "l2bm")
_LOCATION = "".join(f"(?:{level}([0-9]+))?" for level in LEVELS)
_TARGET = re.compile(rf"\$(l{{0,2}})(omr|[rsmntxybcpd])({NATURAL})?((?:[ncbmp][0-9]+)*)")
_DRAM_LINE = re.compile(r"r ([0-3]) ([0-9a-fA-F]{9}) 001 ([0-9a-fA-F]{16})")
_TOKEN = re.compile(r"[^ \t]+")
# The notations of one long word in `d set`: how many groups of digits follow the letter.
_GROUPS = {"l": 1, "s": 2, "h": 4}
_NOTATIONS = "a long word is 16 hex digits, or shorter as in `l2a`, `s3f800000_0` or `h1_2_3_4`"
_MAX_DMA = 0x80000


def parse_data_line(code: str) -> DataLine:
    """`code` is a line without its comment, whose first token is one of LETTERS."""
    text = code.strip(" \t")
    if short := _DRAM_LINE.fullmatch(text):
        address = int(short[2], 16)
        if address < PLACES["d"].size:
            target = Target("d", 2, address, _in_group(int(short[1])), 1)
            return HostLine("r", target, bytes.fromhex(short[3]), 0, 0, text)
    words = _TOKEN.findall(text)
    return _debug(words, code) if words[0] == "d" else _host(words, text)


@lru_cache(maxsize=GROUPS)
def _in_group(group: int) -> Location:
    return group, *EVERYWHERE[1:]


@lru_cache(maxsize=1 << 15)
def parse_location(text: str) -> Location:
    """A selection such as `n0c1p3`."""
    match = re.fullmatch(_LOCATION, text)
    if not match:
        advice = "give any of n, c, b, m and p, each with a number, in this order"
        raise Problem("S36", f"{quoted(text)} is not a location", help=advice)
    location = tuple(None if index is None else natural(index) for index in match.groups())
    for (level, size), index in zip(LEVELS.items(), location, strict=True):
        if index is not None and index >= size:
            raise Problem("S36", f"`{level}` is 0 to {size - 1}, not {index}")
    if location[0] is None and location[1:3] != (None, None):
        raise Problem("S36", "`c` and `b` can only be given together with `n`")
    return location


def parse_target(text: str, count: int) -> Target:
    """A memory, an address and a location, such as `$lm8n0c0b0m0p0`."""
    match = _TARGET.fullmatch(text)
    if not match:
        advice = "write a memory, one address and a location, such as `$lm8n0c0b0m0p0`"
        raise Problem("S36", f"{quoted(text)} is not a debug target", help=advice)
    prefix, name, address, location = match.groups()
    place, length = PLACES[name], LENGTHS[prefix]
    if length not in place.lengths:
        raise Problem("S36", f"{place.title} is written `${PREFIXES[place.lengths[0]]}{name}`")
    if (address is None) != (name == "t"):
        raise Problem("S36", f"`${prefix}{name}` {'takes no' if address else 'needs an'} address")
    start = natural(address or "0")
    if start >= place.size:
        raise Problem("S36", f"address {start} is outside {place.title}, 0 to {place.size - 1}")
    if place.kind in ("t", "pdm", "dram"):
        length = max(length, 2)
    return Target(name, length, start, parse_location(location), count)


def target_text(target: Target) -> str:
    prefix = "" if target.place in ("p", "d") else PREFIXES[target.length]
    address = "" if target.place == "t" else target.address
    return f"${prefix}{target.place}{address}{location_name(target.location)}"


def _debug(words: list[str], code: str) -> DebugGet | DebugSet:
    verb = words[1] if len(words) > 1 else ""
    dtype = verb.removeprefix("get")
    if verb != "set" and (dtype == verb or dtype not in _DTYPES):
        advice = suggestion(verb, ["set", *("get" + each for each in _DTYPES)])
        raise Problem("S36", "`d` is followed by `set`, or by `get` and a dtype", help=advice)
    usage = "TARGET COUNT PAYLOAD" if verb == "set" else "TARGET COUNT"
    if len(words) != 2 + len(usage.split()) or not (words[3].isascii() and words[3].isdigit()):
        advice = f"for example `d {verb} $lm0n0c0b0m0p0 1{' l2a' * (verb == 'set')}`"
        raise Problem("S36", f"expected `d {verb} {usage}`, with a decimal COUNT", help=advice)
    at = 2
    try:
        target = parse_target(words[2], natural(words[3]))
        text = f"d {verb} {target_text(target)} {target.count}"
        if verb != "set":
            return _get(target, dtype, text)
        if PLACES[target.place].kind not in _SETTABLE:
            advice = "an `r` line loads DRAM" if target.place in ("d", "p") else ""
            raise Problem("S26", f"`d set` cannot write {PLACES[target.place].title}", help=advice)
        at = 4
        payload = _payload(words[4], target.count * (2 if target.length == 4 else 1))
    except Problem as problem:
        raise problem.at([token.span() for token in _TOKEN.finditer(code)][at]) from None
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


def _hex_bytes(digits: str, long_words: int, code: str) -> bytes:
    advice = _NOTATIONS if code == "S26" else ""
    if not re.fullmatch("[0-9a-fA-F]*", digits):
        raise Problem(code, "the data must be hex digits, without `0x`", help=advice)
    if len(digits) != 16 * long_words:
        wanted = f"{counted(long_words, 'long word')} of 16 hex digits"
        raise Problem(
            code, f"expected {wanted}, found {counted(len(digits), 'digit')}", help=advice
        )
    return bytes.fromhex(digits)


def _payload(text: str, long_words: int) -> bytes:
    if text[0] not in _GROUPS:
        return _hex_bytes(text, long_words, "S26")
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
    return _hex_bytes("".join(digits), long_words, "S26")


_HOST_FIELDS = {
    "r": "GROUP ADDRESS COUNT DATA",
    "c": "MSI CHANNEL TAG WAIT CHIP ADDRESS COUNT DATA",
    "e": "MSI CHANNEL TAG WAIT CHIP ADDRESS COUNT",
    "f": "",
}


def _host(words: list[str], text: str) -> HostLine:
    letter, names = words[0], _HOST_FIELDS[words[0]].split()
    if len(words) != 1 + len(names):
        raise Problem("S37", f"expected `{' '.join([letter, *names])}`")
    fields = dict(zip(names, words[1:], strict=True))

    def number(name: str, greatest: int) -> int:
        digits = fields.get(name, "0")
        if not re.fullmatch("[0-9a-fA-F]+", digits) or natural(digits, 16) > greatest:
            raise Problem("S37", f"{name} is hex from 0 to {greatest:X}, not {quoted(digits)}")
        return int(digits, 16)

    place = PLACES["d" if letter == "r" else "p"]
    for name, greatest in ("MSI", 9), ("CHANNEL", 9), ("CHIP", 0):
        number(name, greatest)
    count = number("COUNT", place.size if letter == "r" else _MAX_DMA)
    if letter == "e" and not count:
        raise Problem("S37", "an `e` line reads at least one long word")
    location = _in_group(number("GROUP", GROUPS - 1))
    target = Target(place.name, 2, number("ADDRESS", place.size - 1), location, count)
    payload = _hex_bytes(fields["DATA"], count, "S37") if "DATA" in fields else b""
    done, wait = (tag(fields.get(name, "i00")) for name in ("TAG", "WAIT"))
    return HostLine(letter, target, payload, done, wait, text)

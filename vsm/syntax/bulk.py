"""The fast path: runs of data lines that move one long word each, as generators write them.

They come by the hundred thousand, so a run is cut into columns at once. A line in any other
spelling, or with any mistake, is left to the grammar.
"""

import binascii
import re
import struct
import sys
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import EVERYWHERE, GROUPS, LEVELS, Location, location_name
from vsm.arch.statements import DataLine, DebugGet, DebugSet, HostLine, Target
from vsm.syntax.datalines import checked_location
from vsm.text import limits
from vsm.text.diagnostics import Problem

DRAM = "r "
_LONG_WORD = "[0-9a-fA-F]{16}+"
_TARGET = "(?!0[0-9])[0-9]{1,9}(?![0-9])[ncbmp0-9]{0,15}"
# How the lines of a run start, with the memory that they name and the rest of their code.
_FORMS = {
    DRAM: ("d", f"[0-3] 0[01]{'.' * 7} 001 {'.' * 16}"),  # `unhexlify` checks the digits
    "d set $lm": ("m", f"{_TARGET} 1 {_LONG_WORD}"),
    "d set $ln": ("n", f"{_TARGET} 1 {_LONG_WORD}"),
    "d getd $lm": ("m", f"{_TARGET} 1"),
    "d getd $ln": ("n", f"{_TARGET} 1"),
    "d getd $d": ("d", f"{_TARGET} 1"),
}
_HEAD = re.compile("|".join(map(re.escape, _FORMS)))
_LATER_HEAD = re.compile(f"\n(?={_HEAD.pattern})")
_MOST_LINES = 4096
# The columns of an `r` line.
_WIDTH, _GROUP, _ADDRESS, _DATA = 34, 2, range(5, 13), range(18, 34)
_GROUPS: list[Location] = [(group, *EVERYWHERE[1:]) for group in range(GROUPS)]
_DIGIT_VALUES = bytes.maketrans(b"0123456789", bytes(range(10)))


class Run(NamedTuple):
    head: str  # a key of _FORMS
    start: int  # in the whole text
    text: str
    addresses: "array[int]"
    locations: list[Location]  # the distinct ones
    choices: "array[int]"  # which of them each line names
    payload: bytes  # a long word for each line, unless they read

    @property
    def place(self) -> str:
        return _FORMS[self.head][0]

    @property
    def stop(self) -> int:
        return self.start + len(self.text)

    def statements(self) -> Iterator[tuple[str, DataLine]]:
        """Each line with its statement."""
        place, lines = self.place, self.text.removesuffix("\n").split("\n")
        columns = zip(lines, self.addresses, self.choices, strict=True)
        for k, (line, address, choice) in enumerate(columns):
            target = Target(place, 2, address, self.locations[choice], 1)
            code, word = line.partition(" #")[0], self.payload[8 * k : 8 * k + 8]
            if not word:
                yield line, DebugGet(target, "d", code)
            elif self.head == DRAM:
                yield line, HostLine("r", target, word, 0, 0, code)
            else:
                yield line, DebugSet(target, word, code[:-16] + code[-16:].upper())


def _hex_columns(table: bytes, columns: range) -> bytes:
    """The bytes that these columns of all `r` lines spell."""
    digits = bytearray(len(table) // _WIDTH * len(columns))
    for position, column in enumerate(columns):
        digits[position :: len(columns)] = table[column::_WIDTH]
    return binascii.unhexlify(digits)


def _dram_run(start: int, text: str) -> Run:
    lines = BytesIO(text.encode("ascii", "replace")).readlines()
    table = struct.pack(f"{_WIDTH}s" * len(lines), *lines)  # which cuts off the comments
    addresses = array("I", _hex_columns(table, _ADDRESS))
    if sys.byteorder == "little":
        addresses.byteswap()
    groups = array("B", table[_GROUP::_WIDTH].translate(_DIGIT_VALUES))
    return Run(DRAM, start, text, addresses, _GROUPS, groups, _hex_columns(table, _DATA))


@lru_cache(maxsize=1 << 15)
def _location(name: str) -> Location:
    given = {level: int(index) for level, index in re.findall("([a-z])([0-9]+)", name)}
    location = tuple(map(given.get, LEVELS))
    if location_name(location) != name:
        raise Problem("S36", "this is not how a location is printed")
    return checked_location(location)


def _debug_run(head: str, start: int, text: str) -> Run:
    fields = re.findall(rf"\$l?[mnd]([0-9]++)([^ ]*+) 1 ?+({_LONG_WORD}|).*+", text)
    numbers, names, words = zip(*fields, strict=True)
    addresses = array("I", map(int, numbers))
    if max(addresses) >= PLACES[_FORMS[head][0]].size:
        raise Problem("S36", "an address is outside its memory")
    distinct = {name: choice for choice, name in enumerate(dict.fromkeys(names))}
    locations = list(map(_location, distinct))
    choices = array("I", map(distinct.__getitem__, names))
    return Run(head, start, text, addresses, locations, choices, binascii.unhexlify("".join(words)))


def runs(text: str, start: int = 0, stop: int = sys.maxsize) -> Iterator[Run]:
    """The runs among the whole lines of `text[start:stop]`, in their order."""
    while True:
        if found := _HEAD.match(text, start, stop):
            head = found[0]
            line = rf"{re.escape(head)}{_FORMS[head][1]}(?: #.*+|)(?:\n|\Z)"
            if run := re.compile(f"(?:{line}){{1,{_MOST_LINES}}}+").match(text, start, stop):
                cut = _dram_run if head == DRAM else partial(_debug_run, head)
                with suppress(Problem, binascii.Error):
                    if run.end() - start <= limits.DATA_LINE_CHARACTERS:  # so is each line, then
                        yield cut(start, run[0])
                start = run.end()
                continue
        if not (later := _LATER_HEAD.search(text, start, stop)):
            return
        start = later.end()


def leading_dram(text: str) -> list[Run]:
    """The runs of `r` lines that come before any other line."""
    found: list[Run] = []
    for run in runs(text) if text.startswith(DRAM) else ():
        if run.head != DRAM or run.start != (found[-1].stop if found else 0):
            break
        found.append(run)
    return found


def known_lines(text: str) -> Iterator[tuple[str, DataLine]]:
    """Each line of a run, with its statement."""
    for run in runs(text):
        yield from run.statements()

"""The fast path: runs of data lines that move one long word each, as generators write them.

They come by the hundred thousand, so a run is cut into columns at once. A line in any other
spelling, or with any mistake, is left to the grammar.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from vsm.isa import PLACES
from vsm.isa.chip import LEVELS, Location, location_name
from vsm.isa.statements import DataLine, DebugGet, DebugSet, HostLine, Target
from vsm.syntax.datalines import checked_location
from vsm.text.diagnostics import Problem

_LONG_WORD = "[0-9a-fA-F]{16}"
_TARGET = "(?:0|[1-9][0-9]{0,8})(?:[ncbmp][0-9]{1,2}){0,5}"
# How the lines of a run start, with the memory that they name and the rest of their code.
_FORMS = {
    "r ": ("d", f"[0-3] [0-9a-fA-F]{{9}} 001 {_LONG_WORD}"),
    "d set $lm": ("m", f"{_TARGET} 1 {_LONG_WORD}"),
    "d set $ln": ("n", f"{_TARGET} 1 {_LONG_WORD}"),
    "d getd $lm": ("m", f"{_TARGET} 1"),
    "d getd $ln": ("n", f"{_TARGET} 1"),
    "d getd $d": ("d", f"{_TARGET} 1"),
}
_HEAD = re.compile("|".join(map(re.escape, _FORMS)))


class Run(NamedTuple):
    head: str  # a key of _FORMS
    texts: list[str]
    addresses: Sequence[int]
    locations: list[Location]
    payload: bytes  # a long word for each line, unless they read

    @property
    def place(self) -> str:
        return _FORMS[self.head][0]

    def statements(self) -> Iterator[DataLine]:
        for k, text in enumerate(self.texts):
            target = Target(self.place, 2, self.addresses[k], self.locations[k], 1)
            code, word = text.partition(" #")[0], self.payload[8 * k : 8 * k + 8]
            if self.head == "r ":
                yield HostLine("r", target, word, 0, 0, code)
            elif word:
                yield DebugSet(target, word, code[:-16] + code[-16:].upper())
            else:
                yield DebugGet(target, "d", code)


@lru_cache(maxsize=1 << 15)
def _location(name: str) -> Location:
    given = {level: int(index) for level, index in re.findall("([a-z])([0-9]+)", name)}
    location = tuple(map(given.get, LEVELS))
    if location_name(location) != name:
        raise Problem("S36", "this is not how a location is printed")
    return checked_location(location)


def _run(head: str, text: str) -> Run:
    texts = text.removesuffix("\n").split("\n")
    if head == "r ":
        addresses = [int(line[4:13], 16) for line in texts]
        names, words = [f"n{line[2]}" for line in texts], [line[18:34] for line in texts]
    else:
        fields = re.findall(rf"{re.escape(head)}([0-9]+)(\S*) 1 ?({_LONG_WORD})?.*", text)
        numbers, names, words = map(list, zip(*fields, strict=True))
        addresses = list(map(int, numbers))
    if max(addresses) >= PLACES[_FORMS[head][0]].size:
        raise Problem("S36", "an address is outside its memory")
    return Run(head, texts, addresses, list(map(_location, names)), bytes.fromhex("".join(words)))


def runs(text: str) -> Iterator[Run]:
    """The runs among the lines of the text, in their order."""
    position = 0
    while head := _HEAD.search(text, position):
        line = rf"{re.escape(head[0])}{_FORMS[head[0]][1]}(?: #.{{0,9999}})?(?:\n|\Z)"
        match = re.compile(f"(?m)^(?:{line}){{1,1024}}").match(text, head.start())
        position = (match or head).end()
        try:
            yield from [_run(head[0], match[0])] if match else []
        except Problem:
            continue


def known_lines(text: str) -> Iterator[tuple[str, DataLine]]:
    """Each line of a run, with its statement."""
    for run in runs(text):
        yield from zip(run.texts, run.statements(), strict=True)

"""Buffers, references to them, and calls of blocks on those."""

from dataclasses import dataclass
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.compiler.machine.blocks import Relocatable

RINGS = ("b", "c")  # the memories that data only passes through


def in_pe(place: str) -> bool:
    return PLACES[place].level == "p"


def long_words_of(place: str) -> int:
    """The size of a memory."""
    return PLACES[place].size // (2 if in_pe(place) else 1)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A range of long words at the same addresses in every member of the chip."""

    place: str
    size: int
    address: int | None = None  # of a port whose place is given; the others get theirs last


@dataclass(frozen=True, eq=False)
class Counter:
    """The number of a loop's iteration, from 0."""


class Ref(NamedTuple):
    """A long word of a buffer: `offset`, plus each counter times its stride."""

    buffer: Buffer
    offset: int = 0
    strides: tuple[tuple[Counter, int], ...] = ()

    def plus(self, offset: int) -> "Ref":
        return Ref(self.buffer, self.offset + offset, self.strides)


class Call(NamedTuple):
    code: Relocatable
    refs: tuple[Ref, ...]  # one for each of its slots

"""Names for sets of half words: their place on the chip, and the testcase's inputs among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vsm.arch import PRODUCERS
from vsm.arch.chip import CYCLES
from vsm.arith.lanes import Array
from vsm.debug.causes.labels import Labels, parts_of, reach_of
from vsm.debug.tracing.records import memory_name
from vsm.debug.tracing.views import MATRICES, locations
from vsm.engine.access import Reach
from vsm.engine.cells import Cells
from vsm.engine.shape import Shape
from vsm.engine.state import State
from vsm.ir.ports import matrix_rows
from vsm.ir.spaces import BASES, FLAGS, SPACES, TURNAROUND
from vsm.judge.compare import Expectation
from vsm.judge.contents import Content
from vsm.judge.ranges import cover, elements_text, locations_text


class Halves(NamedTuple):
    """Half words of one space, or flags of the mask register."""

    space: str
    units: Array
    words: Array
    parts: Array

    @classmethod
    def of(cls, where: Reach, chosen: Array) -> "Halves":
        """In the order of `np.nonzero(chosen)`."""
        beats, parts, columns = np.nonzero(chosen)
        words, parts = np.divmod(parts, parts_of(where.space))
        shape = len(chosen), chosen.shape[1] // parts_of(where.space), chosen.shape[2]
        units, places = (np.broadcast_to(each, shape)[beats, words, columns] for each in where[1:])
        return cls(where.space, units, places, parts)

    def some(self, index: Array) -> "Halves":
        return Halves(self.space, self.units[index], self.words[index], self.parts[index])

    @property
    def keys(self) -> Array:
        """A number for each, which no other in its space has."""
        _, size, words = SPACES[self.space]
        return np.asarray(
            (self.units.astype(np.int64) * size * words + self.words) * parts_of(self.space)
            + self.parts
        )

    def locations(self, shape: Shape) -> Array:
        """[half word, level]"""
        return locations(shape, self.space, self.units)

    def text(self, shape: Shape, precision: str = "") -> str:
        """Such as `LM0[8:16] n0c0b0m3p*`."""
        return f"{self.addresses(precision)} {self.members(shape)}"

    def members(self, shape: Shape) -> str:
        return locations_text(self.locations(shape))

    def addresses(self, precision: str = "") -> str:
        """`precision` chooses the view of a matrix register."""
        space, name = self.space, memory_name(self.space)
        addresses = self.words // SPACES[space].words
        if space in ("t", TURNAROUND, *PRODUCERS):
            name += f" cycle {cover(addresses * CYCLES // SPACES[space].size)[1]}"
        elif space == FLAGS:
            name += f"[{cover(addresses // CYCLES)[1]}] cycle {cover(addresses % CYCLES)[1]}"
        elif space in MATRICES:
            name += f" row {cover(addresses // matrix_rows(precision or 'h').step)[1]}"
        elif space not in BASES.values():
            name += f"[{cover(addresses)[1]}]"
        return name


def elements(state: State, listed: Expectation) -> tuple[Array, Reach, Array]:
    """Each copy of each listed value: its number, its unit, and its half words in that."""
    place, length, addresses, members = listed.cells
    rows, where = reach_of(
        state, Cells(place, length, addresses[listed.rows], members[listed.rows])
    )
    width, bits = listed.notes.dtype.width, 16 * np.arange(2 * length)
    first = width * listed.lanes[rows, None]
    return rows, where, ((bits + 16 > first) & (bits < first + width))[..., None]


class Inputs:
    """Finds the elements of a testcase's inputs by their places."""

    def __init__(self, state: State, contents: Sequence[Content]) -> None:
        self.contents = contents
        self._elements = [elements(state, each.listed) for each in contents]
        self._tables: dict[int, tuple[Array, Array]] = {}

    def labelled(self, labels: Labels) -> list[Array]:
        """For each tensor, the labels of each value."""
        found = []
        for content, (rows, where, own) in zip(self.contents, self._elements, strict=True):
            found.append(np.zeros(len(content.listed.rows), np.uint16))
            if len(rows):
                met = np.bitwise_or.reduce(labels.spot(where).get() * own, axis=(1, 2))
                firsts = np.flatnonzero(np.diff(rows, prepend=-1))
                found[-1][rows[firsts]] = np.bitwise_or.reduceat(met, firsts)
        return found

    def names(self, halves: Halves) -> list[str]:
        found = []
        for k, (rows, where, own) in enumerate(self._elements):
            if where.space != halves.space:
                continue
            if k not in self._tables:
                self._tables[k] = Halves.of(where, own).keys, rows[np.nonzero(own)[0]]
            keys, numbers = self._tables[k]
            if len(hit := numbers[np.isin(keys, halves.keys)]):
                found.append(self.text(k, hit))
        return found

    def text(self, tensor: int, numbers: Array) -> str:
        name, _, listed = self.contents[tensor]
        return elements_text(name, listed.notes.indices[numbers])

"""Sixteen bits beside each half word of the chip: which of the values in question depend on it.

A bus of labels is [beat, part, column]. A word has two parts, its halves, except that a word of the
mask register has four, its flags.
"""

from typing import NamedTuple

import numpy as np

from vsm.arch.chip import L2BS_PER_GROUP, LEVELS, depth
from vsm.arith.lanes import Array
from vsm.debug.tracing.views import l1b_column, mab_columns
from vsm.engine.access import Reach
from vsm.engine.cells import ALL, Cells, word_rows
from vsm.engine.shape import positions
from vsm.engine.state import State, zeros
from vsm.ir.spaces import FLAGS, SPACES

# The value that is explained, any value that is checked, and the one that holds what the explained
# one should. Samples take the other bits.
CHOSEN, CHECKED, TWIN = 1, 2, 4
WRONG_SAMPLES = [1 << bit for bit in range(3, 9)]
RIGHT_SAMPLES = [1 << bit for bit in range(9, 16)]


def parts_of(space: str) -> int:
    return 4 if space == FLAGS else 2


def reach_of(state: State, cells: Cells) -> tuple[Array, Reach]:
    """[unit, word, 1] for each simulated member that a unit names, and the unit of each."""
    level, table = SPACES[cells.place].level, positions(state.shape)
    rows, at = np.arange(len(cells.addresses)), cells.locations.copy()
    for axis, size in enumerate(list(LEVELS.values())[: depth(level)]):
        present = np.flatnonzero(table[axis] >= 0) if level in "bp" else np.arange(size)
        every = at[:, axis] == ALL
        copies = np.where(every, len(present), np.isin(at[:, axis], present))
        rows, at = rows.repeat(copies), at.repeat(copies, axis=0)
        at[every.repeat(copies), axis] = np.tile(present, every.sum())
    if level == "p":
        units = mab_columns(state, list(at.T))[np.arange(len(at)), at[:, -1]]
    elif level == "b":
        units = l1b_column(state, list(at.T))
    else:
        units = L2BS_PER_GROUP * at[:, 0] + at[:, 1] if level == "c" else at[:, 0]
    return rows, Reach(cells.place, units[:, None, None], word_rows(cells)[rows, :, None])


class Spot(NamedTuple):
    """The labels of one access. It is valid until labels are added to its space."""

    array: Array
    cells: Array  # an index into it; where that lacks the columns, of whole rows
    present: Array | None = None

    def get(self, beats: slice = slice(None)) -> Array:
        found = self.array.take(self.cells[beats], axis=0)
        return found if self.present is None else found * self.present[beats]

    def keep(self, labels: Array, beats: slice = slice(None)) -> None:
        if self.present is None:
            self.array[self.cells[beats]] = labels
        else:
            self.array[self.cells[beats][self.present[beats]]] = labels[self.present[beats]]


class Labels:
    """The spaces of the PEs are [word, part, PE], in which most accesses take whole rows."""

    def __init__(self, state: State) -> None:
        self._others, self._columns = State(state.shape), np.arange(state.shape.pe_count)
        self._of_pes: dict[str, Array] = {}
        self.spaces: set[str] = set()  # those that were ever given a label

    def spot(self, where: Reach, adding: bool = False) -> Spot:
        space, parts, count = where.space, parts_of(where.space), len(self._columns)

        def split(words: Array) -> Array:
            cells = parts * words[:, :, None] + np.arange(parts)[:, None]
            return np.asarray(cells.reshape(len(cells), -1, cells.shape[-1]))

        if SPACES[space].level != "p":
            flat, words = where.cells(self._others, adding)
            cells = split(words)
            return Spot(flat.view(np.uint16), cells, cells >= 0 if words.min() < 0 else None)
        if space not in self._of_pes:
            self._of_pes[space] = zeros((SPACES[space].size * parts, count // 2)).view(np.uint16)
        array, rows = self._of_pes[space], split(where.words)
        if rows.shape[-1] == 1 and np.array_equal(where.units, self._columns):
            return Spot(array, rows[..., 0])
        units = where.units
        if units.ndim > 2 and units.shape[1] > 1:  # they differ from word to word
            units = units.repeat(parts, axis=1)
        return Spot(array.reshape(-1), rows * count + units)

    def take(self, where: Reach) -> Array:
        """Removes the labels there, and returns them."""
        spot = self.spot(where)
        found = spot.get()
        spot.keep(0 * found)
        return found

    def add(self, where: Reach, labels: Array) -> None:
        self.spaces.add(where.space)
        array, cells, present = self.spot(where, adding=True)
        if array.ndim > 1:
            for rows, own in zip(cells, labels, strict=True):
                array[rows] |= own
            return
        wanted = labels != 0 if present is None else (labels != 0) & present
        cells, labels = cells[wanted], labels[wanted]
        while len(cells):  # of several that meet in a cell, an assignment keeps only one
            array[cells] |= labels
            lost = labels & ~array[cells] != 0
            cells, labels = cells[lost], labels[lost]

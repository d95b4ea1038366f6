"""Reading and writing any memory by location, in bulk and outside the steps."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import (
    BUS_WORDS,
    CYCLES,
    GROUPS,
    L2BS_PER_GROUP,
    LEVELS,
    Location,
    depth,
    members,
)
from vsm.arch.statements import Target
from vsm.arch.transfers import LOW_OFFSET
from vsm.arith.lanes import Array
from vsm.engine.shape import Shape, positions
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.spaces import SPACES

ALL = -1  # in `Cells.locations`: every member of the level
_Index = tuple[Any, ...]  # into a `State.grid`


class Cells(NamedTuple):
    """Units of one memory, addressed as in debug statements."""

    place: str
    length: int  # words in a unit
    addresses: Array  # [unit]
    locations: Array  # [unit, level]


class Store(NamedTuple):
    cells: Cells
    words: Array  # [unit, word]


def location_array(locations: Sequence[Location]) -> Array:
    distinct = {location: row for row, location in enumerate(dict.fromkeys(locations))}
    table = np.array([[ALL if i is None else i for i in each] for each in distinct], np.int64)
    return table.reshape(-1, len(LEVELS))[[distinct[location] for location in locations]]


def unit_addresses(target: Target) -> Array:
    """The address of each unit of a target."""
    spacing = target.length if PLACES[target.place].kind in ("grf", "lm") else 1
    return target.address + spacing * np.arange(target.count)


def selected(target: Target) -> Array:
    """[location, level]: each location that a target selects, in the order of dumps."""
    grids = np.meshgrid(*members(target.location, PLACES[target.place].level), indexing="ij")
    found = np.zeros((grids[0].size, len(LEVELS)), np.int64)
    found[:, : len(grids)] = np.stack([grid.ravel() for grid in grids], axis=1)
    return found


def word_rows(cells: Cells) -> Array:
    """[unit, word]: where the words lie in the memory's array."""
    place, addresses, words = PLACES[cells.place], cells.addresses[:, None], np.arange(cells.length)
    if place.kind in ("grf", "lm"):
        return np.asarray(
            ((addresses & ~1 if cells.length > 1 else addresses) + words) % place.size
        )
    if place.kind == "t":
        return np.asarray((BUS_WORDS * addresses + words) % place.size)
    if place.kind == "flags":  # a unit is an entry, and its words are the cycles
        return np.asarray(addresses % place.size * CYCLES + words)
    return np.asarray((addresses + words // 2 * LOW_OFFSET) % place.size * 2 + words % 2)


def _units(place: str, locations: Array) -> Array:
    return np.asarray(
        L2BS_PER_GROUP * locations[:, 0] + locations[:, 1] if place == "c" else locations[:, 0]
    )


def read(state: State, cells: Cells) -> Array:
    """[unit, word]. Each location is complete, and among the simulated ones."""
    return reading(state.shape, cells)(state)


def write(state: State, store: Store) -> None:
    """Later units overwrite earlier ones. Locations that are not simulated are skipped."""
    writing(state.shape, store)(state)


def reading(shape: Shape, cells: Cells) -> Callable[[State], Array]:
    """`read` for any number of states of one shape. Finding the words is most of the work."""
    if cells.place in BLOCK_MEMORIES:
        return partial(_read_block_memory, cells)
    table, levels = positions(shape), range(depth(SPACES[cells.place].level))
    columns = (table[level, cells.locations[:, level, None]] for level in levels)
    return partial(_gather, cells.place, (word_rows(cells), *columns))


def writing(shape: Shape, store: Store) -> Callable[[State], None]:
    """`write` likewise."""
    cells, words = store
    if cells.place in BLOCK_MEMORIES:
        return partial(_write_block_memory, store)
    rows, locations = word_rows(cells), cells.locations[:, : depth(SPACES[cells.place].level)]
    spread = locations == ALL
    columns = positions(shape)[np.arange(locations.shape[1]), locations]
    present = (spread | (columns >= 0)).all(axis=1)
    # One assignment serves each run of units that leave out the same levels.
    changes = np.flatnonzero((spread[1:] != spread[:-1]).any(axis=1)) + 1
    assignments = []
    for start, stop in pairwise([0, *changes.tolist(), len(rows)] if len(rows) else []):
        run = start + np.flatnonzero(present[start:stop])
        index = [
            slice(None) if every else columns[run, level, None]
            for level, every in enumerate(spread[start])
        ]
        values = words[run].reshape(len(run), cells.length, *[1] * spread[start].sum())
        assignments.append(((rows[run], *index), values))
    return partial(_scatter, cells.place, assignments)


def _gather(place: str, index: _Index, state: State) -> Array:
    return np.asarray(state.grid(place)[index])


def _scatter(place: str, assignments: list[tuple[_Index, Array]], state: State) -> None:
    array = state.grid(place)
    for index, values in assignments:
        array[index] = values


def _read_block_memory(cells: Cells, state: State) -> Array:
    return state.block(cells.place).read(_units(cells.place, cells.locations), cells.addresses)


def _write_block_memory(store: Store, state: State) -> None:
    (place, _, addresses, locations), words = store
    levels = depth(PLACES[place].level)
    if (locations[:, :levels] != ALL).all():
        state.block(place).write(_units(place, locations), addresses, words)
        return
    every = np.array(
        [(g, c) for g in range(GROUPS) for c in range(L2BS_PER_GROUP if levels > 1 else 1)]
    )
    given = locations[:, None, :levels]
    unit, chosen = np.nonzero(((given == ALL) | (given == every[:, :levels])).all(axis=2))
    state.block(place).write(_units(place, every[chosen]), addresses[unit], words[unit])

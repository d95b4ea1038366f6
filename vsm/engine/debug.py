"""Debug statements and data lines (SDM 3.4.3, 3.4.4). Runs of one-unit lines are done at once."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES, PES, depth
from vsm.arch.formats import MATRIX_SIZES
from vsm.arch.statements import DebugGet, DebugSet, HostLine, Target
from vsm.arith.lanes import Array
from vsm.engine import cells
from vsm.engine.cells import Cells, Store
from vsm.engine.state import State
from vsm.syntax.bulk import Run

BATCH = 1 << 16  # dump lines that are held at a time


class Reading(NamedTuple):
    """What some `d get` statements of one kind have read: a row for each dump line."""

    cells: Cells
    dtype: str
    words: Array  # [row, word]
    texts: Sequence[str]  # of the statements
    lines: Sequence[int]


def _is_single(target: Target) -> bool:
    return target.count == 1 and target.length == 2


def _store(statements: list[DebugSet | HostLine]) -> Store:
    """For one statement, or for several of one unit each."""
    targets = [each.target for each in statements]
    first = targets[0]
    payload = np.frombuffer(b"".join([each.payload for each in statements]), ">u4")
    words = payload.astype(np.uint32).reshape(-1, max(first.length, 2))[:, : first.length]
    locations = cells.location_array([target.location for target in targets])
    if len(targets) > 1:
        addresses = np.array([target.address for target in targets])
    else:
        addresses, locations = (
            cells.unit_addresses(first),
            np.repeat(locations, first.count, axis=0),
        )
    return Store(Cells(first.place, first.length, addresses, locations), words)


def run_cells(run: Run) -> Cells:
    table, choices = cells.location_array(run.locations), np.asarray(run.choices)
    if (choices == choices[0]).all():  # as is usual in DRAM; one row for all takes no memory
        locations = np.broadcast_to(table[choices[0]], (len(choices), table.shape[1]))
    else:
        locations = table.take(choices, axis=0)
    return Cells(run.place, 2, np.asarray(run.addresses, np.int64), locations)


def run_store(run: Run) -> Store:
    words = np.frombuffer(run.payload, ">u4").astype(np.uint32)
    return Store(run_cells(run), words.reshape(-1, 2))


def stores(statements: Sequence[DebugSet | HostLine]) -> Iterator[Store]:
    for place, group in groupby(
        statements, lambda each: _is_single(each.target) and each.target.place
    ):
        run = list(group)
        yield from [_store(run)] if place else (_store([each]) for each in run)


def _read(state: State, wanted: Cells, dtype: str) -> Array:
    if PLACES[wanted.place].kind != "matrix":
        return cells.read(state, wanted)
    size = MATRIX_SIZES[dtype[-1]]
    rows = np.repeat(wanted.addresses % size * (PLACES[wanted.place].size // size), PES)
    locations = np.repeat(wanted.locations, PES, axis=0)
    locations[:, -1] = np.arange(len(rows)) % PES
    return cells.read(state, Cells(wanted.place, 2, rows, locations)).reshape(-1, 2 * PES)


def _one(state: State, statement: DebugGet, line: int) -> Iterator[Reading]:
    target, dtype = statement.target, statement.dtype
    is_mask = target.place == "omr"
    locations, addresses = cells.selected(target), cells.unit_addresses(target)
    for start in range(0, statement.dump_lines, BATCH):
        row = np.arange(start, min(start + BATCH, statement.dump_lines))
        location, unit = np.divmod(row, target.count)
        location, cycle = np.divmod(location, CYCLES if is_mask else 1)
        wanted = Cells(
            target.place, CYCLES if is_mask else target.length, addresses[unit], locations[location]
        )
        words = _read(state, wanted, dtype)
        if is_mask:
            words = np.take_along_axis(words, cycle[:, None], axis=1)
        yield Reading(wanted, dtype, words, [statement.text] * len(row), [line] * len(row))


def _batch_key(pair: tuple[DebugGet, int]) -> tuple[str, str] | None:
    target, dtype, _ = pair[0]
    complete = None not in target.location[: _DEPTHS[target.place]]
    return (target.place, dtype) if complete and _is_single(target) else None


_DEPTHS = {name: depth(place.level) for name, place in PLACES.items()}


def readings(
    state: State, statements: Sequence[DebugGet], lines: Sequence[int]
) -> Iterator[Reading]:
    for key, group in groupby(zip(statements, lines, strict=True), _batch_key):
        run = list(group)
        if key is None:
            for statement, line in run:
                yield from _one(state, statement, line)
            continue
        targets = [statement.target for statement, _ in run]
        locations = cells.location_array([target.location for target in targets])
        wanted = Cells(key[0], 2, np.array([target.address for target in targets]), locations)
        texts, numbers = [statement.text for statement, _ in run], [line for _, line in run]
        yield Reading(wanted, key[1], _read(state, wanted, key[1]), texts, numbers)

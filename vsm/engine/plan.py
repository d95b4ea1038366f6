"""A stretch of statements, lowered and made ready for a compiled engine.

A compiled engine only moves and computes words. Tags and invalid registers follow from the
statements alone, so the plan finds beforehand each statement that stalls, faults or reads an
invalid value. Those, and the data lines, are left to the interpreter.
"""

from bisect import bisect_left
from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vsm.arch.shapes import Row, Shape, Shaped, templates
from vsm.engine.packing import expand, pack
from vsm.engine.state import State
from vsm.ir.lower import Lowered
from vsm.ir.ops import Kind
from vsm.ir.stream import BULK, stream
from vsm.text.listing import Listing


class _Tags(NamedTuple):
    position: int
    wait: int
    signal: int


class Plan:
    """Its positions count from the start of `part`, before which the state stands."""

    def __init__(
        self, listing: Listing, part: range, goes_on: bool, state: State, host_tags: Collection[int]
    ) -> None:
        self.listing, self.part = listing, part
        statements = Shaped.of(listing.statements, slice(part.start, part.stop))
        self.templates = stream(templates(statements), state.context, goes_on)
        # Equal statements share their code.
        numbers: dict[tuple[Lowered, Shape | None, Row], int] = {}
        order = [
            numbers.setdefault((lowered, shape if row else None, row), len(numbers))
            for lowered, shape, row in zip(
                self.templates, statements.shapes, statements.rows, strict=True
            )
        ]
        lowereds, shapes, rows = zip(*numbers, strict=True)
        packed = list(map(pack, lowereds, shapes))
        self.code, starts = expand(packed, rows)
        self.starts = starts[np.fromiter(order, np.intp, len(order))]
        self.spaces = frozenset[str]().union(*{each.spaces for each in packed})
        # Before each position.
        self._steps = list(accumulate([each.steps for each in self.templates], initial=0))
        self._stops: list[int] = []
        self._tagged: list[_Tags] = []
        self._foresee(statements.tags(), state, host_tags)

    def _foresee(self, tags: dict[int, int], state: State, host_tags: Collection[int]) -> None:
        special = set(filter(_is_special, set(self.templates)))
        invalid, finished = state.invalid, dict(state.finished)
        for position, each in enumerate(self.templates):
            if each in special:
                wait, signal = (tag and tags.get(position, tag) for tag in (each.wait, each.signal))
                count = finished.pop(wait, 0) if wait else 1
                ends = count == 1 or (not count and wait in host_tags)
                if not ends or each.trap or _is_data(each):
                    self._stops.append(position)
                if signal:
                    finished[signal] = finished.get(signal, 0) + 1
                if wait or signal:
                    self._tagged.append(_Tags(position, wait, signal))
            if each.uses and not each.uses.isdisjoint(invalid):
                self._stops.append(position)
            if each.updates:
                invalid = each.spoils
        self._stops.append(len(self.templates))

    def stop_from(self, position: int) -> int:
        """The first position from this one on that needs the interpreter, or else the end."""
        return self._stops[bisect_left(self._stops, position)]

    def account(self, state: State, start: int, stop: int) -> None:
        """Brings all but the words of the state up to date, after these statements have run."""
        lowered, tagged = self.templates, self._tagged
        state.steps += self._steps[stop] - self._steps[start]
        state.context = lowered[stop - 1].after
        for _, wait, signal in tagged[bisect_left(tagged, (start,)) : bisect_left(tagged, (stop,))]:
            state.finished.pop(wait, None)
            if signal:
                state.signal(signal)
        for position in reversed(range(start, stop)):
            if lowered[position].updates:
                state.invalid = lowered[position].spoils
                state.updated = self.listing.source, self.listing.lines[self.part[position]]
                break


def _is_data(lowered: Lowered) -> bool:
    return lowered is BULK or (bool(lowered.ops) and lowered.ops[0].kind == Kind.DATA)


def _is_special(lowered: Lowered) -> bool:
    return bool(lowered.wait or lowered.signal or lowered.trap or _is_data(lowered))

"""A run of lowered statements, made ready for a compiled engine.

A compiled engine only moves and computes words. Tags and invalid registers follow from the
statements alone, so the plan finds beforehand each statement that stalls, faults or reads an
invalid value. Those, and the data lines, are left to the interpreter.
"""

from bisect import bisect_left
from collections.abc import Collection
from itertools import accumulate

import numpy as np

from vsm.engine.packing import pack
from vsm.engine.state import State
from vsm.ir.lower import Lowered
from vsm.ir.ops import Kind
from vsm.ir.stream import BULK
from vsm.text.listing import Listing


class Plan:
    """Its positions count from the statement `first` of the listing."""

    def __init__(
        self,
        listing: Listing,
        first: int,
        lowered: list[Lowered],
        state: State,
        host_tags: Collection[int],
    ) -> None:
        self.listing, self.first, self.lowered = listing, first, lowered
        numbers = {each: number for number, each in enumerate(dict.fromkeys(lowered))}
        order = np.fromiter(map(numbers.__getitem__, lowered), np.intp, len(lowered))
        packed = list(map(pack, numbers))
        codes = [each.code for each in packed]
        self.code = b"".join(codes)
        self.starts = np.array([0, *accumulate(map(len, codes))], np.int32)[order]
        self.spaces = frozenset[str]().union(*{each.spaces for each in packed})
        self._steps = np.zeros(1 + len(order), np.int64)  # before each position
        np.array([each.steps for each in numbers], np.int64)[order].cumsum(out=self._steps[1:])
        self._stops: list[int] = []
        self._tagged: list[int] = []
        self._foresee(set(filter(_is_special, numbers)), state, host_tags)

    def _foresee(self, special: set[Lowered], state: State, host_tags: Collection[int]) -> None:
        invalid, finished = state.invalid, dict(state.finished)
        for position, each in enumerate(self.lowered):
            if each in special:
                count = finished.pop(each.wait, 0) if each.wait else 1
                ends = count == 1 or (not count and each.wait in host_tags)
                if not ends or each.trap or _is_data(each):
                    self._stops.append(position)
                if each.signal:
                    finished[each.signal] = finished.get(each.signal, 0) + 1
                if each.wait or each.signal:
                    self._tagged.append(position)
            if each.uses and not each.uses.isdisjoint(invalid):
                self._stops.append(position)
            if each.updates:
                invalid = each.spoils
        self._stops.append(len(self.lowered))

    def stop_from(self, position: int) -> int:
        """The first position from this one on that needs the interpreter, or else the end."""
        return self._stops[bisect_left(self._stops, position)]

    def account(self, state: State, start: int, stop: int) -> None:
        """Brings all but the words of the state up to date, after these statements have run."""
        lowered, tagged = self.lowered, self._tagged
        state.steps += int(self._steps[stop] - self._steps[start])
        state.context = lowered[stop - 1].after
        for position in tagged[bisect_left(tagged, start) : bisect_left(tagged, stop)]:
            state.finished.pop(lowered[position].wait, None)
            if tag := lowered[position].signal:
                state.signal(tag)
        for position in reversed(range(start, stop)):
            if lowered[position].updates:
                state.invalid = lowered[position].spoils
                state.updated = self.listing.source, self.listing.lines[self.first + position]
                break


def _is_data(lowered: Lowered) -> bool:
    return lowered is BULK or (bool(lowered.ops) and lowered.ops[0].kind == Kind.DATA)


def _is_special(lowered: Lowered) -> bool:
    return bool(lowered.wait or lowered.signal or lowered.trap or _is_data(lowered))

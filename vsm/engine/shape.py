"""Which parts of the chip are simulated. No unit may assume that all of them are."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.isa.chip import L2BS_PER_GROUP, LEVELS, PES


class Shape(NamedTuple):
    """The simulated indices of each level. A simulated MAB always has its four PEs.

    The PE axis of an array runs over [PE, MAB, group, L2B, L1B], so that the PEs of a MAB and
    the MABs of an L1B are long, equally spaced runs.
    """

    groups: tuple[int, ...]
    l2bs: tuple[int, ...]
    l1bs: tuple[int, ...]
    mabs: tuple[int, ...]

    @property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        return *self, tuple(range(PES))

    @property
    def l1b_count(self) -> int:
        return len(self.groups) * len(self.l2bs) * len(self.l1bs)

    @property
    def pe_count(self) -> int:
        return prod(map(len, self.levels))

    @property
    def chip_l2bs(self) -> list[int]:
        return [L2BS_PER_GROUP * group + l2b for group in self.groups for l2b in self.l2bs]

    def unfolded(self, array: Array) -> Array:
        """A view of [address, PE] as [address, group, L2B, L1B, MAB, PE]."""
        sizes = PES, len(self.mabs), len(self.groups), len(self.l2bs), len(self.l1bs)
        return array.reshape(len(array), *sizes).transpose(0, 3, 4, 5, 2, 1)


WHOLE_CHIP = Shape(*(tuple(range(size)) for size in list(LEVELS.values())[:-1]))


@lru_cache(maxsize=64)
def coordinates(shape: Shape) -> Array:
    """[level, PE]: the location of each simulated PE."""
    found = np.empty((len(LEVELS), shape.pe_count), np.int64)
    view = shape.unfolded(found)
    for level, indices in enumerate(np.ix_(*shape.levels)):
        view[level] = indices
    return found


@lru_cache(maxsize=64)
def positions(shape: Shape) -> Array:
    """[level, index]: where an index stands among the simulated ones, or -1."""
    found = np.full((len(LEVELS), max(LEVELS.values())), -1)
    for level, indices in enumerate(shape.levels):
        found[level, list(indices)] = range(len(indices))
    return found

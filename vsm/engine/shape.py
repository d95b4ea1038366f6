"""Which L1Bs of the chip are simulated. Nothing may assume that all of them are."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import L1B_PES, L2BS_PER_GROUP, LEVELS, MABS, PES
from vsm.arith.lanes import Array


class Shape(NamedTuple):
    """The simulated indices of each level. A simulated L1B has all of its PEs.

    The columns of a bus run over [PE, L1B, MAB]: arithmetic finds the four PEs of a MAB equally
    far apart.
    """

    groups: tuple[int, ...]
    l2bs: tuple[int, ...]
    l1bs: tuple[int, ...]

    @property
    def l1b_count(self) -> int:
        return prod(map(len, self))

    @property
    def pe_count(self) -> int:
        return self.l1b_count * L1B_PES

    @property
    def chip_l2bs(self) -> list[int]:
        return [L2BS_PER_GROUP * group + l2b for group in self.groups for l2b in self.l2bs]


WHOLE_CHIP = Shape(*(tuple(range(LEVELS[level])) for level in "ncb"))


@lru_cache(maxsize=64)
def coordinates(shape: Shape) -> Array:
    """[level, column]: the location of each PE of a bus."""
    pe, group, l2b, l1b, mab = np.meshgrid(range(PES), *shape, range(MABS), indexing="ij")
    return np.stack([group, l2b, l1b, mab, pe]).reshape(len(LEVELS), -1)


@lru_cache(maxsize=64)
def columns(l1b_count: int) -> Array:
    """[PE of an L1B as by `$peid`, L1B]: its column in a bus."""
    numbers = np.arange(l1b_count * L1B_PES).reshape(PES, l1b_count, MABS)
    return numbers.transpose(2, 0, 1).reshape(L1B_PES, l1b_count)


@lru_cache(maxsize=64)
def lanes_by_column(l1b_count: int) -> Array:
    """The inverse of `columns`."""
    return np.argsort(columns(l1b_count), axis=None)


@lru_cache(maxsize=64)
def positions(shape: Shape) -> Array:
    """[level, index]: where an index stands among the simulated ones, or -1."""
    found = np.full((len(LEVELS), max(LEVELS.values())), -1)
    for level, indices in enumerate((*shape, range(MABS), range(PES))):
        found[level, list(indices)] = range(len(indices))
    return found

"""The hierarchy of the chip (SDM 1.1) and the names of its parts."""

from collections.abc import Sequence
from math import prod

CYCLES = 4
BUS_WORDS = 4
CLOCK_HZ = 750e6  # as the vendor's SDK sets it (create_dev_ctr.sh in pfnet/mncore)

# Group, L2B, L1B, MAB, PE: how many of each its parent holds.
LEVELS = {"n": 4, "c": 2, "b": 8, "m": 16, "p": 4}
GROUPS, L2BS_PER_GROUP, L1BS, MABS, PES = LEVELS.values()
L2BS = GROUPS * L2BS_PER_GROUP
L1B_PES = MABS * PES
MAB_COUNT = L2BS * L1BS * MABS
CHUNK = 16  # MV addresses and sizes are stored in units of this many long words

# An index for each level; None selects all of its members.
Location = tuple[int | None, ...]
EVERYWHERE: Location = (None,) * len(LEVELS)


def depth(level: str) -> int:
    """How many levels lead down to `level`, itself included."""
    return list(LEVELS).index(level) + 1


def count_within(scope: str, level: str) -> int:
    """How many members of `level` a member of `scope` holds. No scope is the chip."""
    return prod(list(LEVELS.values())[depth(scope) if scope else 0 : depth(level)])


def number(location: Sequence[int]) -> int:
    """The place of a group, an L2B or any lower member among all of its level."""
    found = 0
    for index, size in zip(location, LEVELS.values(), strict=False):
        found = found * size + index
    return found


def location_name(location: Sequence[int | None]) -> str:
    """The vendor's spelling, such as `n0c1b7m15p3`."""
    pairs = zip(LEVELS, location, strict=False)
    return "".join(f"{level}{index}" for level, index in pairs if index is not None)


def members(location: Location, level: str) -> list[Sequence[int]]:
    """The indices that `location` selects, for each level down to `level`."""
    pairs = list(zip(location, LEVELS.values(), strict=True))[: depth(level)]
    return [range(size) if index is None else (index,) for index, size in pairs]

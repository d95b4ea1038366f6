"""Memory regions: sets of cells in any memory, as integers with a bit for each cell.

In a PE or an L1B a cell is an address. L2BM, PDM and DRAM are too large for that, and an MV may
choose among their members (groups or L2Bs). There the addresses are cut into segments wherever an
access of the block starts or ends, and a cell is one member's part of one segment.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from vsm.arch.chip import count_within
from vsm.ir import effects
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access
from vsm.ir.spaces import SPACES
from vsm.optimizer.analysis.forwarding import REGISTERS

OFF_CHIP = ("p", "d")
SEGMENTED = ("c", *OFF_CHIP)
BLOCKS = ("b", *SEGMENTED)  # the memories outside the PEs
GRFS, LMS = ("r", "s"), ("n", "m")
BANKS = (*GRFS, *LMS)


class Range(NamedTuple):
    """Addresses of one space. They do not wrap."""

    space: str
    start: int
    stop: int
    members: frozenset[int] | None = None  # groups or L2Bs; None for all


def whole(space: str) -> Range:
    return Range(space, 0, SPACES[space].size)


# Everything but the forwarding and turnaround registers, which only carry values between steps.
MEMORIES = tuple(space for space in SPACES if space not in REGISTERS)
EVERYTHING = tuple(map(whole, MEMORIES))


def wrapped(space: str, start: int, count: int, members: frozenset[int] | None) -> list[Range]:
    size = SPACES[space].size
    start %= size
    stop = start + min(count, size)
    pieces = (start, min(stop, size)), (0, stop - size)
    return [Range(space, *piece, members) for piece in pieces if piece[0] < piece[1]]


def ranges(access: Access) -> list[Range]:
    """All that it may touch."""
    if access.space in SEGMENTED:
        return wrapped(access.space, *effects.extent(access), effects.members(access, ""))
    return list(runs(access.space, effects.bits(effects.touched(access))))


def runs(
    space: str, addresses: Iterable[int], members: frozenset[int] | None = None
) -> Iterator[Range]:
    """Ascending addresses as ranges."""
    start = stop = -1
    for address in addresses:
        if address != stop:
            if start >= 0:
                yield Range(space, start, stop, members)
            start = address
        stop = address + 1
    if start >= 0:
        yield Range(space, start, stop, members)


def accesses(program: Iterable[Lowered]) -> Iterator[Access]:
    """All reads and writes of the distinct statements."""
    for lowered in dict.fromkeys(program):
        for op in lowered.ops:
            yield from op.reads
            yield from op.outputs


@cache
def member_count(space: str) -> int:
    return count_within("", SPACES[space].level)


class Regions:
    def __init__(self, program: Iterable[Lowered], others: Iterable[Range] = ()) -> None:
        large = [x for each in accesses(program) if each.space in SEGMENTED for x in ranges(each)]
        large += [*others, *map(whole, SEGMENTED)]
        self._touched: dict[Hashable, int] = {}
        self._bounds = {
            space: sorted({end for each in large if each.space == space for end in each[1:3]})
            for space in SEGMENTED
        }

    def cells(self, part: Range) -> int:
        if part.space not in SEGMENTED:
            return effects.region(part.space, part.start, part.stop - part.start)
        bounds, count = self._bounds[part.space], member_count(part.space)
        first, stop = (count * bisect_left(bounds, end) for end in (part.start, part.stop))
        every = (1 << stop - first) - 1
        if part.members is not None:  # 0b1111 // 0b11 is 0b0101: the first member of each segment
            every = every // ((1 << count) - 1) * sum(1 << member for member in part.members)
        return every << first

    def addresses(self, space: str, cells: int) -> list[Range]:
        """Where any member has one of these cells."""
        if space not in SEGMENTED:
            return [Range(space, run.start, run.stop) for run in effects.runs(cells)]
        bounds, count = self._bounds[space], member_count(space)
        return [
            Range(space, bounds[run[0] // count], bounds[run[-1] // count + 1])
            for run in effects.runs(cells)
        ]

    def touched(self, access: Access) -> int:
        if access.space not in SEGMENTED:
            return effects.touched(access)
        key = access.space, access.addresses, access.width, access.taps, access.indexing
        if key not in self._touched:
            self._touched[key] = sum(map(self.cells, ranges(access)))
        return self._touched[key]

    def overwritten(self, access: Access) -> int:
        """The cells that a write is sure to replace. Transfers leave no holes in their extent."""
        if access.space not in SEGMENTED:
            return effects.overwritten(access)
        return self.touched(access) if effects.is_exact(access) else 0

"""What the code around a block asks of its use of memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vsm.ir.effects import extent
from vsm.ir.ops import Access
from vsm.optimizer.analysis.regions import Range


class Constraints(NamedTuple):
    """Whatever lies in none of these ranges may be clobbered."""

    live_out: Sequence[Range]  # must be right afterwards
    reserved: Sequence[Range] = ()  # gets no named value and no renamed scratch
    buffers: Sequence[Range] = ()  # reserved too; the caller may still move each by a constant

    @property
    def off_limits(self) -> list[Range]:
        """Where nothing may be put, at any time."""
        return [*self.reserved, *self.buffers]

    def in_buffer(self, access: Access) -> bool:
        start, size = extent(access)
        return any(
            each.space == access.space and each.start < start + size and start < each.stop
            for each in self.buffers
        )

    def move_together(self, space: str, addresses: Iterable[int]) -> bool:
        """Whether one operand may have these addresses: all in one buffer, or all in none."""
        own = [each for each in self.buffers if each.space == space]
        return not own or len({tuple(x.start <= k < x.stop for x in own) for k in addresses}) == 1

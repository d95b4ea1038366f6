"""What L1BM, L2BM, PDM and DRAM hold: the last write to each of their cells."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from vsm.ir.effects import is_exact
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access
from vsm.optimizer.analysis.cell_map import CellMap
from vsm.optimizer.analysis.regions import Regions, whole


class _Write(NamedTuple):
    order: int
    content: Hashable
    address: int


class LastWriters:
    """The last writer of each cell."""

    def __init__(self, regions: Regions) -> None:
        self.regions = regions
        self.writers = defaultdict[str, CellMap[_Write]](CellMap)
        self.count = 0

    def contents(self, access: Access, cells: int | None = None) -> tuple[Hashable, ...]:
        """Equal for two accesses of one shape only if they find the same data."""
        cells = self.regions.touched(access) if cells is None else cells
        found, start = self.writers[access.space].get(cells), access.addresses[0]
        if not is_exact(access):
            return (object(),)
        written = [(each.content, each.address - start) for each in sorted(filter(None, found))]
        return *written, *[(access.space, start)] * (None in found)

    def write(self, access: Access, content: Hashable) -> None:
        """`content` tells the data and the shape of the write apart from any other."""
        cells = self.regions.touched(access)
        if cells != self.regions.overwritten(access):  # some of the old data may stay
            content = object()
        self.count += 1
        entry = _Write(self.count, content, access.addresses[0])
        self.writers[access.space].set(cells, entry)

    def enter(self, lowered: Lowered) -> None:
        """Before each statement. While the chip waits, a host may write any of the PDM."""
        if lowered.wait:
            self.count += 1
            self.writers["p"].set(self.regions.cells(whole("p")), _Write(self.count, object(), 0))

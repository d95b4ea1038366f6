"""The layouts in DRAM with which MVs can fetch the rows of a table through the DAR."""

from collections.abc import Iterator
from itertools import chain, count

from vsm.arch.chip import CHUNK
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.sharding import Bit, bit_count, factors_of, level_bits
from vsm.compiler.relayout.layouts import BLOCK, ChipLayout
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.lookups import Rows
from vsm.tensors.layout import ADDRESS, LANE


def _addresses(stride: int) -> Iterator[Bit]:
    return (Bit(ADDRESS, stride << k) for k in count())


def _placed(node: Node, depth: int, within_row: Iterator[Bit], pitch: int) -> Placement:
    """Row-major, with each axis taking whole bits."""
    between, axes = _addresses(pitch), []
    for axis in reversed(range(len(node.shape))):
        size, bits = node.shape[axis], within_row if axis >= depth else between
        axes.append(factors_of([next(bits) for _ in range(bit_count(size))], size))
    return Placement.new(ChipLayout("d", tuple(axes[::-1]), node.shape, node.dtype.width), "d")


def in_rows(node: Node, depth: int, rows: Rows) -> Placement:
    """A new buffer for a table, or for rows of it, which its first `depth` axes number."""
    lanes = level_bits(LANE, node.dtype.lanes)
    block = (Bit(ADDRESS, 1 << k) for k in range(bit_count(BLOCK)))
    groups = level_bits("L2B")[1:] if rows.groups > 1 else []
    return _placed(node, depth, chain(lanes, block, groups, _addresses(BLOCK)), rows.pitch * CHUNK)


def for_entries(node: Node) -> Placement:
    """A new buffer for the entries of the DAR, one after another."""
    return _placed(node, 0, chain([Bit(LANE, 1)], _addresses(1)), 0)

"""Tiles that a contraction reads straight from L1BM, so that they never lie in an LM."""

from dataclasses import replace

from vsm.arch.chip import CYCLES
from vsm.compiler.layout.pieces import (
    Piece,
)
from vsm.compiler.layout.sharding import (
    Bit,
    bits_of,
    factors_of,
    level_bits,
)
from vsm.compiler.machine.buffers import long_words_of
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.tensors.layout import ADDRESS

_MOST = long_words_of("b") // 2  # the most long words of one
_MAB = level_bits("MAB")
# The loads from L1BM, by the MABs that they tell apart. The others get the same.
L1BM_LOADS = {(): "l1bmm", tuple(_MAB[2:]): "l1bmm4", tuple(_MAB): "l1bmd"}


def l1bm_load(piece: Piece) -> str | None:
    """The load that gives each MAB its own part of a piece."""
    own = piece.sharding.members() & {*_MAB}
    loads = (
        name
        for mabs, name in L1BM_LOADS.items()
        if own <= {*mabs} and piece.shared.isdisjoint(mabs)
    )
    return next(loads, None)


def in_l1bm(layout: ChipLayout, piece: Piece, fastest: int) -> ChipLayout | None:
    """A tile as the load finds it: the PEs, then the MABs, then four slots along `fastest`."""
    name, tile = l1bm_load(piece), piece.sharding.tile
    if name is None or tile.slot_count([fastest]) % CYCLES or tile.parts(layout.width) > 1:
        return None
    order = [*level_bits("PE"), *next(mabs for mabs, own in L1BM_LOADS.items() if own == name)]

    def address(bit: Bit) -> Bit:
        if bit in order:
            return Bit(ADDRESS, 1 << order.index(bit))
        return Bit(ADDRESS, bit.stride << len(order)) if bit.level == ADDRESS else bit

    bits = (
        [*map(address, bits_of(*each) or ())]
        for each in zip(layout.axes, layout.shape, strict=True)
    )
    image = replace(layout, place="b", axes=tuple(map(factors_of, bits, layout.shape)))
    return image if layout.extent << len(order) <= _MOST else None

"""Blocks that write constants into every PE."""

import numpy as np

from vsm.arch.chip import CYCLES
from vsm.compiler.machine.blocks import BlockBuilder, Relocatable, in_pe_memory
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.tensor.form import Node
from vsm.tensors.layout import ADDRESS, LANE


def words_block(place: str, words: list[int]) -> Relocatable:
    """It needs no nops and no other memory."""
    block = BlockBuilder((place, 0))
    start = block.slot(place)
    for k in range(0, len(words), 2):
        pair = dict(enumerate(words[k : k + 2], start + k))
        for address, word in pair.items() if len({*pair.values()}) > 1 else [(start + k, words[k])]:
            length = 1 if len({*pair.values()}) > 1 else 2
            block.emit("imm", [], in_pe_memory(place, [address] * CYCLES, length), word)
    return block.finish()


def constant_block(node: Node, layout: ChipLayout) -> Relocatable:
    where, dtype = layout.coordinates(), node.dtype
    lanes = np.zeros((layout.extent, dtype.lanes), f"u{dtype.width // 8}")
    lanes[where[ADDRESS], where[LANE]] = dtype.encode(node.detail)
    return words_block(layout.place, dtype.pack(lanes).ravel().tolist())

"""Blocks that write constants into every PE."""

from collections import defaultdict

import numpy as np

from vsm.arch.chip import CYCLES
from vsm.compiler.machine.blocks import BlockBuilder, Relocatable, in_pe_memory
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.tensor.form import Node
from vsm.optimizer.selection.constants import making
from vsm.optimizer.selection.terms import WORD, Term
from vsm.tensors.layout import ADDRESS, LANE


def words_block(place: str, words: list[int]) -> Relocatable:
    """It needs no nops and no other memory. An immediate goes to four places, one in each cycle."""
    block = BlockBuilder((place, 0))
    start = block.slot(place)
    targets = defaultdict[tuple[Term, int], list[int]](list)  # by immediate and length
    for k in range(0, len(words), 2):
        pair = words[k : k + 2]
        whole = making(pair[0] << WORD | pair[-1])
        if len(pair) == 2 and not whole.inputs:
            targets[whole, 2].append(start + k)
        else:
            for address, word in enumerate(pair, start + k):
                targets[making(word << WORD | word), 1].append(address)
    for (term, length), addresses in targets.items():
        for k in range(0, len(addresses), CYCLES):
            own = (addresses[k : k + CYCLES] + addresses[-1:] * CYCLES)[:CYCLES]
            block.emit(term.kind, [], in_pe_memory(place, own, length), term.value)
    return block.finish()


def constant_block(node: Node, layout: ChipLayout) -> Relocatable:
    where, dtype = layout.coordinates(), node.dtype
    lanes = np.zeros((layout.extent, dtype.lanes), f"u{dtype.width // 8}")
    lanes[where[ADDRESS], where[LANE]] = dtype.encode(node.detail)
    return words_block(layout.place, dtype.pack(lanes).ravel().tolist())

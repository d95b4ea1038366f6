"""Moves a tensor from any layout to any other, with broadcasts and reductions on the way.

    emitter = Emitter()
    source = ChipLayout.parse("((64:8), (8:1, 2_W:1))@DRAM", width=32)
    emitter.memory.reserve(source)
    target = ChipLayout.parse("((8:2, 8_L1B:1), (2:1, 4_PE:1, 2_W:1))@LM0", width=32)
    move(emitter, source, emitter.memory.place(target))

The statements have their plain sequential meaning: no nops, tags or waits.

What a move may overwrite, in every member of the chip:
- in LM and GRF, the long words that the destination's factors span, padding included;
- in L1BM, L2BM, PDM and DRAM, each aligned block of 64 long words that holds such a long word;
- space that `emitter.memory` has free, T, matrix register Y, and the forwarding and turnaround
  registers.

All of this but the destination's elements holds junk afterwards. No element depends on the padding
of the source, or on what any other memory held. Mask entries and matrix register X are kept.
"""

from vsm.compiler.planner.emitter import Allocator, Emitter, NoRoom
from vsm.compiler.planner.fallback import gather
from vsm.compiler.planner.layouts import ChipLayout
from vsm.compiler.planner.moves import Reduction, cost, move

__all__ = ["Allocator", "ChipLayout", "Emitter", "NoRoom", "Reduction", "cost", "gather", "move"]

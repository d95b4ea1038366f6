"""Moves a tensor from any layout to any other, with broadcasts and reductions on the way.

An element's index is written in bits, and a layout gives each bit a home: in the address, the lane
or the number of a member. `itinerary` cuts the change of homes into legs, `search` finds the chain
of transfers for each, and `spelling` writes its statements. `moves.Mover` does all three.

What a move may overwrite, in every member of the chip:
- in LM and GRF, the long words that the destination's factors span, padding included;
- in L1BM, L2BM, PDM and DRAM, each aligned block of 64 long words that holds such a long word;
- its own scratch buffers, T, matrix register Y, and the forwarding and turnaround registers.

All of this but the destination's elements holds junk afterwards. No element depends on the padding
of the source, or on what any other memory held.
"""

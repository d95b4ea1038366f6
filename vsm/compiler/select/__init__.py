"""Instruction selection: the block that computes one tile of a group."""

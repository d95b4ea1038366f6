"""The tile form: loops, buffers, copies and calls of blocks, and the passes over it."""

"""Chooses how each group is dealt out over the chip, and so the layout of every tensor."""

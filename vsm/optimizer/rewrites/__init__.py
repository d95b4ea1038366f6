"""Passes from a block to a block that computes the same live-out values."""

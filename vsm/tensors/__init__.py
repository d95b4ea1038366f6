"""Typed arrays on the chip: Dtypes, layouts, and the memories by name."""

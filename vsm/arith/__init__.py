"""Exact arithmetic as pure functions over numpy lanes, and its optional C kernels."""

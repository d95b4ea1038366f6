"""Exact arithmetic as pure functions over numpy lanes, and the same in C under c/."""

"""Measures and shortens programs."""

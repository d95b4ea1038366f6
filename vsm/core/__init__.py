"""Chip geometry, number formats, instruction types, diagnostics and limits."""

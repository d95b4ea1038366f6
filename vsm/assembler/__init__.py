"""Whole programs: source and machine code in, words and diagnostics out."""

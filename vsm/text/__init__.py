"""Source text, files, limits, and diagnostics as data."""

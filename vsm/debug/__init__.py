"""Looks inside a run: the debugger and traces."""

"""Layouts, testcases, verdicts and batches."""

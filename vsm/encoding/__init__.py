"""Statements into machine words and back."""

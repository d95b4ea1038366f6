"""Reorders and packs a program: nodes, dependences, chains, timeline, rewrite, equivalence."""

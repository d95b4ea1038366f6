"""Register allocation: a memory and addresses for each named value."""

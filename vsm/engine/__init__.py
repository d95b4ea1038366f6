"""The state of the chip, and what runs ops on it."""

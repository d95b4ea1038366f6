"""The state of the chip, the step loop and one module per unit."""

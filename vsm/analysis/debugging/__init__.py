"""Steps through a run, forward and back."""

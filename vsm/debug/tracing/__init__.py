"""Records what each unit reads and writes, and where each value comes from."""

"""Records what each unit reads and writes in each cycle, and where the values came from."""

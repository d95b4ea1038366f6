"""The tensor form: a graph of typed operations on whole tensors, and the passes over it."""

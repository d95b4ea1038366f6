"""From a numpy function to a graph."""

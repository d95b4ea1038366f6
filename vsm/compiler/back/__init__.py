"""From a graph to statements: which PE computes what, and where each tensor waits meanwhile."""

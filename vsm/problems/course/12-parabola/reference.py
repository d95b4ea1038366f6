import numpy as np


def inputs(rng):
    return {name: np.full(2, rng.uniform(-2, 2)) for name in "abc"}


def reference(x, a, b, c):
    return a[0] * x * x - b[0] * x + c[0]

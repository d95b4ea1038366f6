import numpy as np


def reference(a, b):
    return np.maximum(a, b)

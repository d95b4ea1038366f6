import numpy as np


def reference(x):
    return np.roll(x, 4, axis=1)

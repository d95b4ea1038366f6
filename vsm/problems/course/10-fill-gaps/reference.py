import numpy as np


def reference(x, spare):
    return np.where(x == 0, spare, x)

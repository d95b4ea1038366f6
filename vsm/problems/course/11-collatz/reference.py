import numpy as np


def reference(x):
    return np.where(x % 2, 3 * x + 1, x // 2)

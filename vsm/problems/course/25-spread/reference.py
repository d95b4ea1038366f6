import numpy as np


def reference(x):
    return x + np.arange(8)[:, None]

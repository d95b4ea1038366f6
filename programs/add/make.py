"""The sum of two vectors of 64 floats."""

import numpy as np

import vsm

VECTOR = "((8:1, 4_PE:1, 2_W:1))"


def case(a, b):
    a, b = np.float32(a), np.float32(b)
    return vsm.Testcase.from_arrays(
        [vsm.Tensor(f"{VECTOR}@LM0", a), vsm.Tensor(f"{VECTOR}@LM1", b)],
        [vsm.Tensor(f"{VECTOR}@LM1", a + b)],
    )


def testcase(rng):
    return case(*rng.integers(-400, 400, (2, 64)) / 4)


def edge_cases(rng):
    a, b = rng.uniform(-1, 1, (2, 64))
    yield case(a, b)  # the sums round
    yield case(a, -a)
    yield case(a * 1e30, b * 1e-30)
    yield case(np.full(64, np.inf), b)

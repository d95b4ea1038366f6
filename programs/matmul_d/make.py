"""C = A B in double precision, for A of 8 x 4 and B of 4 x 4."""

import numpy as np

import vsm


def case(a, b, atol=0.0):
    a, b = np.float64(a), np.float64(b)
    return vsm.Testcase.from_arrays(
        [vsm.Tensor("((8:1), (4_PE:1))@LM0", a), vsm.Tensor("((4:1), (4_PE:1))@LM1", b)],
        [vsm.Tensor("((8:1), (4_PE:1))@LM1", a @ b, base=8, atol=atol)],
    )


def testcase(rng):
    return case(rng.integers(-9999, 10000, (8, 4)), rng.integers(-9999, 10000, (4, 4)))


def edge_cases(rng):
    a, b = rng.uniform(-1, 1, (8, 4)), rng.uniform(-1, 1, (4, 4))
    yield case(a, b, atol=2**-48)
    yield case(np.zeros((8, 4)), b)
    yield case(rng.integers(-(2**51), 2**51, (8, 4)), np.eye(4))  # a block keeps 52 bits
    yield case(a * 2.0**500, b * 2.0**-500, atol=2**-48)

"""C = A B for A of 32 x 128 and B of 128 x 64 floats, spread over the whole chip."""

import numpy as np

import vsm

# A level that a layout lacks holds copies: of A in each L2B, of B in each L1B.
A = "((8_L1B:1, 4:1), (16_MAB:1, 4_PE:1, 2_W:1))@LM0"
B = "((16_MAB:1, 8:1), (8_L2B:1, 4_PE:1, 2_W:1))@LM1"
C = "((8_L1B:1, 4:1), (8_L2B:1, 4_PE:1, 2_W:1))@LM1"


def case(a, b, atol=0.0):
    a, b = np.float32(a), np.float32(b)
    return vsm.Testcase.from_arrays(
        [vsm.Tensor(A, a), vsm.Tensor(B, b)],
        [vsm.Tensor(C, np.float64(a) @ b, base=16, dtype="Float", atol=atol)],
    )


def testcase(rng):
    return case(rng.integers(-2, 3, (32, 128)), rng.integers(-2, 3, (128, 64)))


def edge_cases(rng):
    yield case(rng.uniform(-1, 1, (32, 128)), rng.uniform(-1, 1, (128, 64)), atol=2**-11)
    yield case(np.eye(32, 128, 96), np.arange(128 * 64).reshape(128, 64))

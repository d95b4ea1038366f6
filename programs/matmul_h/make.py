"""C = A B for 16 x 16 halves, with C in single precision."""

import numpy as np

import vsm

HALVES = "((16:1), (4_PE:1, 4_W:1))"
FLOATS = "((16:2), (4_PE:1, 2:1, 2_W:1))"


def case(a, b, atol=0.0):
    return vsm.Testcase.from_arrays(
        [
            vsm.Tensor(f"{HALVES}@LM0", a, dtype="Half"),
            vsm.Tensor(f"{HALVES}@LM1", b, dtype="Half"),
        ],
        [vsm.Tensor(f"{FLOATS}@LM1", a @ b, base=32, dtype="Float", atol=atol)],
    )


def testcase(rng):
    return case(*rng.integers(-99, 100, (2, 16, 16)))


def edge_cases(rng):
    a, b = rng.uniform(-1, 1, (2, 16, 16))
    yield case(a, b, atol=2**-5)  # a block keeps 9 bits
    yield case(np.zeros((16, 16)), b)
    yield case(np.eye(16), rng.integers(-511, 512, (16, 16)))
    # The chip's half reaches 2**32, far beyond numpy's float16.
    a, b = rng.integers(-99, 100, (2, 16, 16))
    yield case(a * 2.0**24, b * 2.0**24)

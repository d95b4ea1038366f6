"""abs(x), max(x, 0) and every other row of x, for 4 x 8 floats."""

import numpy as np

import vsm


def case(x):
    x = np.float32(x)
    even_rows = np.where(np.arange(4)[:, None] % 2, 0, x)
    results = np.stack([np.abs(x), np.maximum(x, 0), even_rows])
    return vsm.Testcase.from_arrays(
        [vsm.Tensor("((4:1), (4_PE:1, 2_W:1))@LM0", x)],
        [vsm.Tensor("((3:4), (4:1), (4_PE:1, 2_W:1))@LM1", results)],
    )


def testcase(rng):
    return case(rng.integers(-400, 400, (4, 8)) / 4)


def edge_cases(rng):
    yield case(np.tile([0.0, -0.0, np.inf, -np.inf, 2e-38, -2e-38, 3e38, -3e38], (4, 1)))
    yield case(rng.uniform(-2, -1, (4, 8)))
    yield case(rng.uniform(1, 2, (4, 8)))

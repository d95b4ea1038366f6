"""y = 2x + 1 for 8,192 floats in DRAM."""

import numpy as np

import vsm

VECTOR = "((4_L2B:2, 1024:1, 2_W:1))@DRAM"  # in DRAM, `4_L2B:2` means the four groups


def case(x):
    x = np.float32(x)
    return vsm.Testcase.from_arrays(
        [vsm.Tensor(VECTOR, x)], [vsm.Tensor(VECTOR, 2 * x + 1, base=1024)]
    )


def testcase(rng):
    return case(rng.integers(-4, 4, 8192))


def edge_cases(rng):
    yield case(np.arange(8192))  # any misplaced value shows
    yield case(rng.choice([-0.5, -0.0, np.inf, -np.inf, 1e38, 0.1], 8192))

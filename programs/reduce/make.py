"""The sum of one 64-bit integer from each of the 4,096 PEs."""

import numpy as np

import vsm


def case(x):
    return vsm.Testcase.from_arrays(
        [vsm.Tensor("((8_L2B:1, 8_L1B:1, 16_MAB:1, 4_PE:1))@LM0", x)],
        [vsm.Tensor("((1:1))@DRAM", x.sum(keepdims=True))],
    )


def testcase(rng):
    return case(rng.integers(1, 10, 4096))


def edge_cases(rng):
    yield case(rng.integers(-(2**63), 2**63, 4096))  # the sum wraps
    yield case(np.where(np.arange(4096) == 4095, -1, 0))

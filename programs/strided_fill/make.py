"""Fills a strided view of a float buffer. Extents, strides and the value are run-time data."""

import numpy as np

import vsm

SIZE = 1024
BUFFER = "((16_MAB:1, 2_W:1, 8:1, 4_PE:1))@LM1"


def case(rng, extents, strides, value):
    before = np.float32(rng.integers(0, 100, SIZE) + 0.5)
    offsets = np.array(strides) @ np.indices(extents).reshape(4, -1)
    after = before.copy()
    after[offsets[(offsets >= 0) & (offsets < SIZE)]] = np.float32(value)
    inputs = [
        vsm.Tensor("((4:1))@LM1", extents, dtype="Long"),
        vsm.Tensor("((4:1))@LM1", strides, dtype="Long", base=8),
        vsm.Tensor("((1:1))@LM1", [value], dtype="Int", base=16),
        vsm.Tensor(BUFFER, before, base=32),
    ]
    return vsm.Testcase.from_arrays(inputs, [vsm.Tensor(BUFFER, after, base=32)])


def testcase(rng):
    strides = rng.integers([100, 20, 5, 1], [200, 50, 12, 4])
    return case(rng, rng.integers(1, 9, 4), strides, rng.integers(-(2**31), 2**31))


def edge_cases(rng):
    yield case(rng, (4, 4, 8, 8), (256, 64, 8, 1), -(2**31))  # the whole buffer
    yield case(rng, (8, 8, 8, 8), (0, 0, 0, 0), 2**31 - 1)  # one element, 4,096 times
    yield case(rng, (3, 0, 3, 3), (27, 9, 3, 1), 7)  # nothing
    yield case(rng, (0, 0, 0, 0), (1, 1, 1, 1), 7)
    yield case(rng, (1, 1, 1, 2), (2**55, -1, 5, 1023), 2**24 + 1)  # the value rounds to even
    yield case(rng, (8, 8, 8, 8), (700, -93, 2**32, -2), 0)  # partly outside

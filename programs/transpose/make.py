"""The transpose of 16 x 16 32-bit values."""

import vsm

MATRIX = "((16:2), (2:1, 4_PE:1, 2_W:1))"


def case(x):
    return vsm.Testcase.from_arrays(
        [vsm.Tensor(f"{MATRIX}@LM0", x, dtype="Int")],
        [vsm.Tensor(f"{MATRIX}@LM1", x.T, dtype="Int")],
    )


def testcase(rng):
    return case(rng.permutation(256).reshape(16, 16))


def edge_cases(rng):
    yield case(rng.integers(-(2**31), 2**31, (16, 16)))
    # Bit patterns that a float operation would change: -0, a denormal and NaNs.
    yield case(rng.choice([-(2**31), 1, -1, 0x7FC00001], (16, 16)))

"""C = A B for 8 x 8 floats, in pseudo-single precision."""

from pathlib import Path

import numpy as np

import vsm

ROWS = "((8:1), (4_PE:1, 2_W:1))"


def case(a, b, atol=0.0):
    a, b = np.float32(a), np.float32(b)
    return vsm.Testcase.from_arrays(
        [vsm.Tensor(f"{ROWS}@LM0", a), vsm.Tensor(f"{ROWS}@LM1", b)],
        [vsm.Tensor(f"{ROWS}@LM1", np.float64(a) @ b, base=16, dtype="Float", atol=atol)],
    )


def testcase(rng):
    return case(*rng.integers(-9, 10, (2, 8, 8)))


def edge_cases(rng):
    a, b = rng.uniform(-1, 1, (2, 8, 8))
    yield case(a, b, atol=2**-14)  # a block keeps 18 bits
    yield case(np.zeros((8, 8)), b)
    yield case(np.eye(8), rng.integers(-(2**17), 2**17, (8, 8)))
    # Each row of A and each column of B has an exponent of its own.
    a, b = rng.integers(-9, 10, (2, 8, 8))
    scales = 2.0 ** np.arange(-40, 40, 10)
    yield case(a * scales[:, None], b * scales)


def other_files(testcase):
    """matmul.vsm is the testcase with the solution in its place, for `vsm run`."""
    solution = Path(__file__).with_name("solution.vsm").read_text(encoding="utf-8")
    inputs, rest = testcase.text.split("# ======= YOUR VSM WILL BE INSERTED HERE =======\n")
    outputs = rest.removeprefix("# ======= Output =======\n").replace("d getd", "d getf")
    parts = [
        "# A matrix product that checks its own result: `vsm run --tensors matmul.vsm`.\n",
        "# The inputs. `d set` stores a long word, here two floats, in one PE of every MAB.",
        inputs + solution,
        "# The result. `d getf` prints two floats, and `vsm run` compares it with the comment.",
        outputs,
    ]
    return {"matmul.vsm": "\n".join(parts)}

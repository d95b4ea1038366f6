"""A small problem that many tests share: copy eight Ints from LM0 to LM1."""

import numpy as np

import vsm

HERE = "# ======= YOUR VSM WILL BE INSERTED HERE ======="
OUTPUT = "# ======= Output ======="
RIGHT = "lpassa $lm0v $ln0v\n"
WRONG = "lpassa $lm0v $ln0v/1110\n"  # the last long word is not copied
ACCEPTED = "ACCEPTED!! score=1 j=1 m=0 bytes=18"
VALUES = np.arange(1, 9, dtype=np.int32)


def copying(values=VALUES, suffix=""):
    layout = "((4:1, 2_W:1))@LM"
    inputs, outputs = [vsm.Tensor(layout + "0", values)], [vsm.Tensor(layout + "1", values)]
    return vsm.Testcase.from_arrays(inputs, outputs, suffix=suffix)


def text_of(*pairs):
    """A testcase that stores each payload in LM1, and checks it against its comment."""
    inputs = [f"d set $ln{2 * k} 1 {payload}" for k, (payload, _) in enumerate(pairs)]
    outputs = [
        f"d getd $ln{2 * k}n0c0b0m0p0 1 # expect={comment}" for k, (_, comment) in enumerate(pairs)
    ]
    return "\n".join([*inputs, HERE, OUTPUT, *outputs]) + "\n"


def codes(diagnostics):
    return [each.code for each in diagnostics]

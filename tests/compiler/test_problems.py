"""The contest's MNIST problems, each from its one line of numpy.

`python -m tests.compiler.test_problems FOLDER` prints the table of docs/compiler.md.
"""

import csv
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vsm

FUNCTIONS = {
    "a": lambda a: a,
    "a - b": lambda a, b: a - b,
    "a + b": lambda a, b: a + b,
    "np.maximum(a, 0)": lambda a: np.maximum(a, 0),
    "np.where(a > 0, 1.0, 0.0)": lambda a: np.where(a > 0, 1.0, 0.0),
    "a - b[:, None]": lambda a, b: a - b[:, None],
    "a / b[:, None]": lambda a, b: a / b[:, None],
    "a.sum(axis=0)": lambda a: a.sum(axis=0),
    "a.sum(axis=1)": lambda a: a.sum(axis=1),
    "a.max(axis=1)": lambda a: a.max(axis=1),
    "np.exp(a)": lambda a: np.exp(a),
    "np.where(a[:, None] == np.arange(16), 1.0, 0.0)": lambda a: np.where(
        a[:, None] == np.arange(16), 1.0, 0.0
    ),
    "np.broadcast_to(a, (8, 16))": lambda a: np.broadcast_to(a, (8, 16)),
    "np.broadcast_to(a, (2, 16, 1024))": lambda a: np.broadcast_to(a, (2, 16, 1024)),
    "a @ b.T": lambda a, b: a @ b.T,
    "a @ b": lambda a, b: a @ b,
    "a.T @ b": lambda a, b: a.T @ b,
}


def problems(folder):
    with open(folder / "mnist.tsv", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def with_fresh_data(testcase, function):
    """The same places and tolerances, and values drawn anew from those of each input."""
    rng = np.random.default_rng(0)
    inputs = [
        replace(x, values=rng.choice(x.values.ravel(), x.values.shape)) for x in testcase.inputs
    ]
    exact = function(*(np.float64(each.values) for each in inputs))
    (output,) = testcase.outputs
    return vsm.Testcase.from_arrays(
        inputs, [replace(output, values=exact.astype(output.values.dtype))]
    )


def solve(folder, row):
    """The score, and the seconds of CPU time that compiling took."""
    testcase, function = vsm.Testcase.load(folder / row["testcase"]), FUNCTIONS[row["function"]]
    start = time.process_time()
    kernel = vsm.compile(function, like=testcase, precision="pseudo")
    seconds = time.process_time() - start
    for each in testcase, with_fresh_data(testcase, function):
        for dirty in False, True:
            assert each.judge(kernel.source, dirty=dirty).accepted, row["testcase"]
    return kernel.score, seconds


@pytest.mark.timeout(900)
def test_all_are_accepted_and_together_take_the_documented_words(data):
    rows = problems(data / "testcases")
    total = sum(solve(data / "testcases", row)[0] for row in rows)
    assert len(rows) == 28
    assert total <= 427


if __name__ == "__main__":
    for problem in problems(Path(sys.argv[1])):
        name, (score, took) = Path(problem["testcase"]).name, solve(Path(sys.argv[1]), problem)
        cells = [f"`{name.partition('.')[0]}`", f"`{problem['function']}`", score]
        print(
            "",
            *cells,
            problem["mncompile"],
            problem["best_public"],
            f"{took:.1f}",
            "",
            sep=" | ",
            flush=True,
        )

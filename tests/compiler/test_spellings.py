"""Each line of spellings.txt gives numpy's values, shapes and dtypes in the tensor form.

`python -m tests.compiler.test_spellings` compiles them all and runs them on the emulator.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import vsm
from tests.compiler.interpreter import interpreted

TEXT = Path(__file__).with_name("spellings.txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
SHAPES = {"x": (6, 8), "y": (6, 8), "c": (4, 6, 8), "m": (8, 8), "v": 8, "w": 8}
SHAPES |= {"p": (5, 3), "q": (5, 3)}
rng = np.random.default_rng(0)
ARRAYS = {name: rng.integers(-9, 10, shape).astype("f4") / 2 for name, shape in SHAPES.items()}
ARRAYS |= {"n": rng.integers(-8, 8, (6, 8), "i4"), "i": rng.integers(-6, 6, 5)}
ARRAYS |= {"j": rng.integers(-8, 8, 6, "i2")}


def function_of(line):
    """With its arguments, which are the arrays that it names."""
    names = [name for name in ARRAYS if name in compile(line, "", "exec").co_names]
    *statements, result = line.split("; ")
    scope = {"np": np, "special": scipy.special, "sliding_window_view": sliding_window_view}
    exec(f"def f({', '.join(names)}): {'; '.join([*statements, f'return {result}'])}", scope)
    return scope["f"], [ARRAYS[name] for name in names]


def compare(line, run):
    function, arrays = function_of(line)
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for k, (found, wanted) in enumerate(zip(run(function, *arrays), expected, strict=True)):
        wanted = np.asarray(wanted)
        assert (k, found.dtype, found.shape) == (k, wanted.dtype, wanted.shape)
        tolerance = 16 * np.finfo(found.dtype).eps if found.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=f"result {k}")


def on_the_chip(function, *arrays):
    found = vsm.compile(function, *arrays, effort=0)(*arrays)
    return found if isinstance(found, tuple | list) else [found]


@pytest.mark.parametrize("line", LINES)
def test_a_spelling_means_what_it_does_in_numpy(line):
    compare(line, interpreted)


if __name__ == "__main__":
    chosen, failures = [line for line in LINES if all(x in line for x in sys.argv[1:])], 0
    for each in chosen:
        try:
            compare(each, on_the_chip)
        except Exception as error:
            failures += 1
            print(f"{each}\n    {type(error).__name__}: {str(error).strip()[:300]}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} lines are right")

"""ONNX's tests of single operators: all in numpy, and a sample on the chip."""

import random

import vsm
from tests.models.nodes import cases, check


def test_the_operators_in_numpy_and_a_sample_on_the_chip():
    """One test, since each process would take seconds to collect the cases."""
    passed = []
    for name in cases():
        try:
            check(name, on_host=True)
            passed.append(name)
        except vsm.CompileError:
            pass
        except AssertionError as error:
            error.add_note(name)
            raise
    assert len(passed) > 0.98 * len(cases()) > 500
    for name in random.Random(0).sample(sorted(passed), 7):
        print(name)
        check(name)

"""Random functions, shapes and layouts give numpy's results. expressions.py makes a long run."""

import pytest

import vsm
from tests.compiler.expressions import Drawing, check, check_front_end


@pytest.fixture(scope="module")
def machine():
    return vsm.Machine(dirty=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_drawn_function_matches_numpy(seed, machine):
    check(Drawing(seed), machine, effort=int(seed % 6 == 0))


def test_drawn_functions_are_traced_to_what_numpy_computes():
    for seed in range(100, 400):
        check_front_end(Drawing(seed))

"""Random functions, shapes and layouts give numpy's results. expressions.py makes a long run."""

import pytest

import vsm
from tests.compiler.expressions import check


@pytest.fixture(scope="module")
def machine():
    return vsm.Machine(dirty=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_drawn_function_matches_numpy(seed, machine):
    check(seed, machine, effort=int(seed % 6 == 0))

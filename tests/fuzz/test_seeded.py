"""Short runs of the fuzz targets, without atheris."""

import os
import random
import re

import pytest

from tests.fuzz.targets import TARGETS, attempt, seeds

ROUNDS = 3 * int(os.environ.get("VSM_EXAMPLES", "60"))
NUMBERS = [b"0", b"1", b"3", b"-1", b"64", b"4096", b"536870912", b"9" * 20, b"9" * 5000, b"1e999"]


def mutated(rng, corpus):
    data, other = bytearray(rng.choice(corpus)), rng.choice(corpus)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, start = rng.randrange(len(data)), rng.randrange(len(other))
        numbers = [match.span() for match in re.finditer(rb"\d+", data)] or [(at, at)]
        match rng.randrange(4):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at + 1 : at + rng.randrange(2, 12)] = b""
            case 2:
                data[at:at] = other[start : start + rng.randrange(1, 24)]
            case 3:
                data[slice(*rng.choice(numbers))] = rng.choice(NUMBERS)
    return bytes(data)


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_gives_diagnostics_only(target):
    rng, corpus = random.Random(target), seeds(target)
    outcomes = {attempt(target, mutated(rng, corpus)) for _ in range(ROUNDS)}
    assert outcomes == {True, False}

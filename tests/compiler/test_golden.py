"""What each pass makes of a few small functions. `pytest --update-golden` rewrites the files.

test_sizes.py and test_expressions.py say whether a change is right; these files show what it is.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vsm
from vsm.compiler import pipeline
from vsm.compiler.origin import FormError
from vsm.compiler.tensor.form import Graph

ROWS = "((4:1), (4_PE:1, 2_W:1))"
TENSOR = ["trace", "simplify", "look-ups", "fuse"]
ALL = [*TENSOR, "layouts", "tile", "select", "memory", "optimize"]


def singles(*shape):
    return np.broadcast_to(np.float32(0), shape)


def shares(x):
    return x * x.sum(axis=1, keepdims=True)


def layer(x, w, b):
    return np.maximum(x @ w.T + b, 0)


def distances(p):
    return abs(p).sum(axis=0) * 2


def affine(x):
    return x * 2 + 1


PLACED = vsm.Tensor(f"{ROWS}@LM0", singles(4, 8))
CASES = {
    "reduction": (shares, [PLACED], {"outputs": f"{ROWS}@LM1"}, ALL),
    "epilogue": (layer, [singles(4, 8), singles(8, 8), singles(8)], {"precision": "half"}, TENSOR),
    "short_sum": (distances, [singles(2, 4096)], {}, TENSOR),
    "loop": (affine, [singles(3 << 22)], {}, ["layouts", "tile"]),
    "linked": (affine, [singles(64)], {"layout": "row-major"}, ["memory", "optimize", "link"]),
}


@pytest.mark.parametrize("name", CASES)
def test_passes(name, golden, monkeypatch):
    function, examples, options, shown = CASES[name]
    if "link" in shown:  # which only kernels too long to read would reach
        monkeypatch.setitem(pipeline._ONE_BLOCK, "cycles", 0)
    stages = vsm.compile(function, *examples, effort=0, **options).stages
    assert list(stages)[: len(ALL)] == ALL
    text = "".join(f"--- {each}\n{stages[each].text}" for each in shown)
    golden(Path(__file__).parent / "golden" / f"{name}.txt", re.sub(r"\w+\.py:\d+: ", "", text))


def broken_forms(stages):
    graph, groups, sharded, tiles = (stages[x].form for x in ("trace", "fuse", "layouts", "memory"))
    (result,) = graph.results
    yield Graph(graph.inputs, (replace(result, shape=(2, 2)),))
    yield replace(groups, steps=groups.steps[1:])
    yield replace(sharded, steps=sharded.steps[1:])
    yield replace(tiles, addresses={})


def test_each_verifier_notices_a_broken_form():
    for form in broken_forms(vsm.compile(shares, singles(4, 8), effort=0).stages):
        with pytest.raises(FormError):
            form.verify()

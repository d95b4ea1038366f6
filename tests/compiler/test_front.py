"""What the front end promises beyond numpy's values: nesting, indices out of range, refusals."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import vsm
from tests.compiler.interpreter import interpreted

X = np.arange(12, dtype="f4").reshape(3, 4)
I = np.array([2, 0, -1])  # noqa: E741


class Pair(NamedTuple):
    first: object
    second: object


def step(state, pair, rate):
    moved = {"v": state["v"] + pair.first, "x": [state["x"][0] + rate[1] * state["v"]]}
    return moved, Pair(pair.second.sum(), {7: -pair.first})


def test_containers_are_carried_saved_and_judged(junk, tmp_path):
    inputs = {"x": [X[0]], "v": X[1]}, Pair(X[2], I), [0.0, 2.0]
    kernel = vsm.compile(step, *inputs, carry=1, effort=0)
    assert "# state['x'][0]: Float [4]" in kernel.source
    assert kernel.testcase(*inputs).judge(kernel.source).accepted
    kernel.save(tmp_path / "kernel")
    once = step(*inputs)
    for each in kernel, vsm.Kernel.load(tmp_path / "kernel"):
        np.testing.assert_equal(
            each(dict(reversed(inputs[0].items())), *inputs[1:], machine=junk), once
        )
        np.testing.assert_equal(
            each(None, Pair(X[2], None), None, machine=junk), step(once[0], *inputs[1:])
        )
        assert each.read(junk, -1).second[7].tolist() == (-X[2]).tolist()
    with pytest.raises(TypeError, match=r"dict with the keys \['x', 'v'\]"):
        kernel({"x": [X[0]]}, *inputs[1:])


def test_a_carried_result_is_nested_as_its_input():
    with pytest.raises(TypeError, match="`result` must be a dict with the keys"):
        vsm.compile(lambda state: {"y": state["x"]}, {"x": X}, carry=1)


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u4", "u8"])
def test_an_index_out_of_range_is_clipped_to_its_own_axis(dtype):
    info = np.iinfo(dtype)
    i = np.array([info.max, info.max // 2 + 1, 4, 1, info.min, -5 * (info.min < 0)], dtype)
    rows, pairs = interpreted(lambda x, i: (x[i], x[i, i[::-1]]), X, i)
    assert rows.tolist() == X[[2, 2, 2, 1, 0, 0]].tolist()
    assert pairs.tolist() == X[[2, 2, 2, 1, 0, 0], [0, 0, 1, 3, 3, 3]].tolist()


def test_an_assignment_out_of_range_changes_nothing():
    def function(x, i):
        x[i] = 50
        np.add.at(x, (0, i), 100)
        return x

    (found,) = interpreted(function, X, np.array([2**40, 4, -5, 1]))
    assert found.tolist() == [[0, 101, 2, 3], [50] * 4, [8, 9, 10, 11]]


def through_a_reshape(x, _):
    x.reshape(-1)[0] = 1
    return x


def into_a_real_array(x, _):
    out = np.zeros((3, 4))
    out[1:] = x[1:]
    return out


def under_another_mask(x, _):
    x[x > 0] = x[x > 1]
    return x


def with_nothing_returned(x, _):
    x += 1


@pytest.mark.parametrize(
    ("function", "message", "advice"),
    [
        (lambda x, i: X[i], "needs values", "np.asarray(table, like=x)[x]"),
        (lambda x, i: np.take(X, i), "needs values", "np.asarray(table, like=x)[x]"),
        (lambda x, i: np.array([x, x]), "needs values", "np.array([x, y], like=x)"),
        (lambda x, i: math.sqrt(x[0, 0]), "needs values", "`np.sqrt` for `math.sqrt`"),
        (into_a_real_array, "needs values", "np.zeros(n, like=x)"),
        (lambda x, i: np.sort(x), "`np.sort` cannot", "ranks"),
        (lambda x, i: x.argsort(), "`.argsort` cannot", "ranks"),
        (lambda x, i: np.fft.fft(x), "`np.fft.fft` cannot", "cosines and sines"),
        (lambda x, i: np.linalg.inv(x), "`np.linalg.inv` cannot", "iterate"),
        (lambda x, i: np.bincount(i), "`np.bincount` cannot", "np.add.at"),
        (lambda x, i: np.where(x > 0), "`np.nonzero` cannot", "np.where(mask, x, 0)"),
        (lambda x, i: x[i[0] :], "bounds of a slice", "np.arange"),
        (lambda x, i: np.pad(x, 1, "median"), "the mode 'median'", "docs/numpy.md"),
        (through_a_reshape, "may share memory", ".copy()"),
        (under_another_mask, "depends on values", "np.where"),
        (lambda x, i: x[x > 0] + x[0], "depends on values", "np.where"),
        (lambda x, i: x[x > 0], "depends on values", "np.where"),
        (lambda x, i: x / len(x[x > 0]), "depends on values", "np.where"),
        (with_nothing_returned, "returns NoneType", "return them"),
    ],
)
def test_a_refusal_names_what_is_missing_and_an_alternative(function, message, advice):
    with pytest.raises(vsm.CompileError) as caught:
        interpreted(function, X, I)
    (found,) = caught.value.diagnostics
    assert message in found.message
    assert advice in found.help


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[[0, 3]],
        lambda x: x[x],
        lambda x: x[[0, 1], [0, 1, 2]],
        lambda x: x.__setitem__(0, x[:, 0]),
        lambda x: x.diagonal().__iadd__(1),
        lambda x: np.broadcast_to(x, (2, 3, 4)).fill(0),
        lambda x: x.astype(int).__iadd__(0.5),
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.stack([x, x[:1]]),
        lambda x: np.split(x, 2),
        lambda x: np.pad(x, -1),
        lambda x: np.pad(x, 1.5),
        lambda x: np.einsum("ij,jk", x, x),
        lambda x: np.einsum("ii", x),
        lambda x: np.tensordot(x, x, 1),
        lambda x: np.vdot(x, x[0]),
        lambda x: sliding_window_view(x, 5, 0),
        lambda x: x.max(where=x > 0),
        lambda x: x.astype(int) ** -1,
        lambda x: np.roll(x, 1, 2),
    ],
)
def test_what_numpy_refuses_raises_the_same(function):
    with pytest.raises((ValueError, TypeError, IndexError)) as real:
        function(X.copy())
    with pytest.raises(
        next(x for x in (IndexError, ValueError, TypeError) if real.errisinstance(x))
    ):
        interpreted(function, X)

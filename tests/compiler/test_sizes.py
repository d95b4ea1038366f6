"""Tiles, spills and products at real sizes. Inputs are small integers, so results are exact."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import vsm
from vsm.compiler import pipeline

PRECISIONS = {None: "f4", "double": "f8", "single": "f4", "pseudo": "f4", "half": "f2"}


def whole(*shape, dtype="f4"):
    return np.random.default_rng(shape).integers(-3, 4, shape, np.int8).astype(dtype)


def hollow(*shape):
    return np.broadcast_to(np.float32(0), shape)


def checked(function, *inputs, atol=0, **options):
    """Compiles, and runs from junk with every MV as late as a board may make it."""
    kernel = vsm.compile(function, *inputs, **options)
    machine = vsm.Machine(dirty=True, hardware=True)
    kernel.write(machine, *inputs)
    result = machine.run(kernel.program)
    assert (list(result.diagnostics), result.in_flight) == ([], 0)
    found, expected = kernel.read(machine), function(*inputs)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.abs(found - expected).max() <= atol
    assert vsm.check(kernel.source, hardware=True) == []
    return kernel


@pytest.mark.parametrize(
    ("function", "shapes", "precision"),
    [
        *((lambda a, b: a.mT @ b.mT, [(3, 21, 19), (3, 10, 21)], each) for each in PRECISIONS),
        (lambda a, b: (a @ b.T).mT, [(2, 3, 5, 33), (7, 33)], "half"),
        (lambda a, b: a @ b, [(70,), (2, 70, 9)], "single"),
    ],
)
def test_batched_and_transposed_products(function, shapes, precision):
    inputs = [whole(*shape, dtype=PRECISIONS[precision]) for shape in shapes]
    kernel = checked(function, *inputs, precision=precision)
    assert bool(re.search(r"\b[dfgh]m(mul|fma)", kernel.source)) == bool(precision)


def test_a_product_of_odd_sizes_from_row_major_arrays():
    checked(np.matmul, whole(300, 201), whole(201, 99), precision="pseudo", layout="row-major")


def test_a_product_too_large_for_the_lms_is_finished_tile_by_tile():
    def layer(x, w, b):
        return np.maximum(x @ w + b, 0)

    kernel = checked(layer, whole(6000, 16), whole(16, 3000), whole(3000), precision="pseudo")
    assert "stream result" in kernel.stages["layouts"].text
    # Storing the sums and fetching them again would take three times the floor.
    assert kernel.report.cycles < 1.5 * kernel.report.floor


def test_a_reduction_over_ragged_tiles():
    kernel = checked(lambda x: (x * x).sum(axis=0), whole(9001, 1001, dtype="f8"))
    assert "for i0 in" in kernel.stages["tile"].text


def test_tensors_that_the_lms_cannot_hold_together_are_spilled():
    def function(x):
        shifted, top = [x + k for k in range(1, 4)], x.max()
        for each in shifted + shifted[:2]:
            top = (each * 2 - top).max()
        return top

    kernel = checked(function, whole(2048, 2048, dtype="f8"))
    before, after = (kernel.stages[name].text.count(": DRAM[") for name in ("select", "memory"))
    assert after > before


def test_a_size_that_is_no_power_of_two_costs_about_its_share():
    cycles = [vsm.compile(np.square, hollow(n, 1024)).report.cycles for n in (1280, 2048)]
    assert cycles[0] < 1.15 * cycles[1] * 1280 / 2048


def test_pair_forces():
    def gravity(p, mass):
        d = p - p[:, None]
        return (d * (mass * ((d * d).sum(axis=2) + 0.5) ** -1.5)[..., None]).sum(axis=1)

    checked(gravity, whole(128, 3), whole(128), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "dtype", "indices", "sign"),
    [
        ((37,), "i2", (9, 5), "$lmt"),
        ((300, 200), "f4", (7,), "l2bmdar"),
        ((1000,), "f8", (21,), "l2bmdar"),
        ((1000,), "f4", (3,), "max"),
    ],
)
def test_a_look_up_by_each_means_stays_within_its_table(shape, dtype, indices, sign):
    table = np.arange(np.prod(shape)).reshape(shape).astype(dtype) - 5
    rows = np.random.default_rng(0).integers(0, len(table), indices)
    rows.flat[:2] = -(2**40), 2**32 + 1
    kernel = checked(lambda table, rows: table.take(rows, axis=0, mode="clip"), table, rows)
    assert sign in kernel.source


def test_a_transformer_block():
    def normalised(x):
        x = x - x.mean(axis=1, keepdims=True)
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5)

    def block(x, attention, up, down):
        q, k, v = ((normalised(x) @ w).reshape(-1, 4, 64).swapaxes(0, 1) for w in attention[:3])
        scores = q @ k.mT / 8
        e = np.exp(scores - scores.max(axis=2, keepdims=True))
        heads = e / e.sum(axis=2, keepdims=True) @ v
        x = x + heads.swapaxes(0, 1).reshape(-1, 256) @ attention[3]
        return x + np.maximum(normalised(x) @ up, 0) @ down

    weights = [whole(*shape) / 32 for shape in ((4, 256, 256), (256, 1024), (1024, 256))]
    checked(block, whole(32, 256), *weights, atol=1e-3, precision="pseudo")


@pytest.mark.parametrize(
    ("factors", "shape"),
    [
        ("(16_MAB:1, 4_PE:1, 3:1, 2_W:1)", (384,)),
        ("(16_MAB:1, 4_PE:1, 3:1, 2_W:1)", (379,)),
        ("(5_MAB:1, 3:1), (3_L1B:1, 3_PE:1, 2_W:1)", (15, 18)),
    ],
)
def test_lanewise_work_in_a_shared_layout_moves_nothing(factors, shape, junk):
    x = np.random.default_rng(0).integers(-99, 99, shape, "i4")
    tensor, scale = vsm.Tensor(f"({factors})@LM0", x), np.int32(3)
    kernel = vsm.compile(lambda x: x * 7 + x, tensor, outputs=f"({factors})@LM1")
    assert np.array_equal(kernel(x, machine=junk), x * 8)
    assert not re.search("l1bm|mv|mwrite|msl", kernel.source)
    kernel = vsm.compile(lambda x, k: x + k, tensor, scale, outputs=f"({factors})@LM1")
    assert np.array_equal(kernel(x, scale, machine=junk), x + scale)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x[77_777] + x[5:9], (99_000,)),
        (lambda x: x.reshape(-1, 3) + 1, (3000,)),
        (lambda x: np.tile(x, (1, 2)) + 1, (300, 100)),
        (lambda x: (x > 0).any(), (5000,)),
    ],
)
def test_odd_views_and_reshapes_of_long_tensors(function, shape, junk):
    x = np.random.default_rng(0).integers(-99, 99, shape, "i4")
    kernel = vsm.compile(function, x)
    assert np.array_equal(kernel(x, machine=junk), function(x))
    assert kernel.score < x.size


def test_a_kernel_just_over_the_limit_of_words_is_refused_at_its_line(monkeypatch):
    x = np.zeros(1 << 16, "f4")
    words = vsm.compile(np.tanh, x).score * 3 // 4
    monkeypatch.setattr(pipeline, "limits", SimpleNamespace(WORDS=words, DRAM_BYTES=1 << 30))
    with pytest.raises(vsm.CompileError, match=r"(?s)words.*np\.tanh\(x\)"):
        vsm.compile(lambda x: np.tanh(x), x)

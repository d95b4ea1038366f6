"""The C kernels against their numpy twins: millions of hard lanes, and awkward shapes."""

import numpy as np
import pytest

from tests.model import inputs
from tests.model.alu import BLOCK_OPCODES, FLOAT
from tests.model.bench import words
from tests.model.inputs import ROUNDS, seeded
from tests.model.mau import SIZE
from tests.model.numerics import BITS, MAT, VEC, F, bias, width
from vsm.arith import kernels
from vsm.arith.mau import Operation
from vsm.isa.statements import Mask

# MABs. The kernels work on tiles of 64.
SIZES = [1, 3, 17, 65, 130]
LARGE = 4096


def bus(lanes):
    """[cycle, MAB, PE, lane] in the kernels' order."""
    return np.ascontiguousarray(words(lanes).transpose(0, 3, 2, 1)).reshape(len(lanes), 4, -1)


def lanes_of(result, f, count):
    ordered = result.reshape(4, 4, 4, -1).transpose(0, 3, 2, 1).astype(">u4", order="C")
    return ordered.view(f">u{width(f) // 8}")[..., :count].astype(f"u{width(f) // 8}")


def awkward(rng, array):
    """The same bus cut short, or as a view that stands still or runs backwards, as operands do."""
    short = array[:, : rng.integers(0, 5)]
    return [short, short[::-1], np.broadcast_to(array[:1], array.shape)][rng.integers(0, 3)]


def assert_twins(native, name, arguments, *shapes):
    """Outputs start as junk and lie between guard rows, which must stay as they are."""
    results = []
    for each in native, kernels.NUMPY:
        outputs = [np.full((shape[0] + 2, *shape[1:]), 0xA5A5A5A5, np.uint32) for shape in shapes]
        returned = getattr(each, name)(*arguments, *(output[1:-1] for output in outputs))
        results.append((returned, *outputs))
    for ours, theirs in zip(*results, strict=True):
        assert np.array_equal(ours, theirs), (arguments[0], np.argwhere(ours != theirs)[:3])


def operation(rng, prec, rounds, window):
    active = [(0, 4), (0, 2), (2, 4)][rng.integers(0, 3) if prec == "d" else 0]
    return Operation(prec, rounds, *map(bool, rng.integers(0, 2, 2)), *active, *window)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("prec", "dfh")
def test_vector_fma(native, prec, rounds, seed):
    rng, fc, window, n = seeded(prec, rounds, seed), VEC[prec][1], VEC[prec][4:], SIZE[prec] // 4
    for mabs in [*SIZES, *[LARGE // n] * 3]:
        a, b, scale = inputs.factors(rng, prec, (4, mabs, 4, n), rounds)
        op, a, b = operation(rng, prec, rounds, window), bus(a), bus(b)
        product = np.empty_like(a)
        plain = op._replace(rounds=False, negate_product=op.negate_product != op.negate_addend)
        native.vector_fma(plain, a, b, a[:, :0], product)
        c = bus(inputs.addends(rng, fc, scale, lanes_of(product, fc, n), *window))
        assert_twins(native, "vector_fma", (op, a, b, c), a.shape)
        if mabs in SIZES:
            assert_twins(native, "vector_fma", (op, *(awkward(rng, x) for x in (a, b, c))), a.shape)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("kind", ["d", "f", "g", "h", "h extended"])
def test_matrix_fma(native, kind, rounds, seed):
    rng, prec = seeded(kind, rounds, seed), kind[0]
    (f, fc, *_), window, n = MAT[prec], MAT[prec][5:], SIZE[prec] // 4
    for mabs in [*SIZES, *[LARGE // n] * 2]:
        rows, row_fields = inputs.blocks(rng, prec, (4 * n, mabs, 4, n), kind != prec)
        x, x_fields = inputs.blocks(rng, prec, (4, mabs, 4, n), kind != prec)
        if mabs in SIZES[2:]:  # malformed blocks
            for each in rows, x:
                each[rng.random(each.shape) < 0.004] ^= 1 << f[1]
        op, rows, x = operation(rng, prec, rounds, window), bus(rows)[:, :2], bus(x)
        product, marks = np.empty_like(x), np.empty((4, 1, mabs), np.uint32)
        plain = op._replace(rounds=False, negate_product=op.negate_product != op.negate_addend)
        native.matrix_fma(plain, rows, x, x[:, :0], product, marks)
        scale = x_fields + row_fields.reshape(4, n, mabs).transpose(2, 0, 1) - 2 * bias(f)
        c = bus(inputs.addends(rng, fc, scale, lanes_of(product, fc, n), *window))
        assert_twins(native, "matrix_fma", (op, rows, x, c), x.shape, marks.shape)
        if mabs in SIZES:
            arguments = op, rows, awkward(rng, x), awkward(rng, c)
            assert_twins(native, "matrix_fma", arguments, x.shape, marks.shape)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("opcode", BLOCK_OPCODES)
def test_to_blocks(native, opcode, seed):
    rng, prec = seeded(opcode, seed), opcode[0]
    n, keep = 128 // BITS[prec], int(opcode[5:] or MAT[prec][3])
    for mabs in [*SIZES, 2 * LARGE // n]:
        x = bus(inputs.close_floats(rng, FLOAT[prec], (4, mabs, 4, n), (2, 3)))
        for each in x, awkward(rng, x):
            assert_twins(native, "to_blocks", (prec, keep, "bfe" in opcode, each), x.shape)


@pytest.mark.parametrize("seed", ROUNDS)
@pytest.mark.parametrize("l1bs", [1, 3, 8, 63, 64])
def test_add_fours(native, l1bs, seed):
    rng = seeded(l1bs, seed)
    for quads, count in (4, 2), (16, 4), (16, 2):
        x = inputs.close_floats(rng, F, (4, 4, quads, 4, l1bs), (3,)).reshape(4, 4, -1)
        for each in x, awkward(rng, x):
            assert_twins(native, "add_fours", (l1bs, each), (4, count, quads * l1bs))


@pytest.mark.parametrize("place", ["r", "t"])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_blend(native, place, wide, count):
    rng = seeded(place, wide, count)
    for pes in 4, 12, 260:
        flags = rng.integers(0, 16, (4, 1, pes), np.uint32)
        fresh = rng.integers(0, 1 << 32, (4, 4, pes), np.uint32)
        arguments = Mask(1, wide).selectors(place), flags, fresh
        assert_twins(native, "blend", arguments, (4, count, pes))


def test_arrays_that_do_not_fit_are_refused(native):
    op, good = Operation("f", False, False, False, 0, 4, 41, 26), np.zeros((4, 4, 8), np.uint32)
    for bad in good[:3], good[..., :4], good[..., ::-1], good[0], good.astype(np.uint64):
        with pytest.raises(ValueError, match="do not fit"):
            native.vector_fma(op, good, bad, good, good.copy())


def test_the_environment_chooses_the_kernels(each_kernels):
    assert kernels.chosen().name == each_kernels.name

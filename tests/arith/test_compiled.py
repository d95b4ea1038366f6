"""Compiled arithmetic against numpy's: millions of hard lanes, and both sides of each fast path."""

import numpy as np
import pytest

import vsm
from tests.agreement import outcome
from tests.model import inputs
from tests.model.alu import BLOCK_OPCODES, FLOAT, LANE_WISE
from tests.model.bench import words
from tests.model.inputs import FORMATS, ROUNDS, seeded
from tests.model.mau import SIZE
from tests.model.numerics import BITS, MAT, REDUCTIONS, VEC, bias, top, width
from tests.states import differences
from vsm.engine.choice import Choice
from vsm.engine.shape import WHOLE_CHIP
from vsm.engine.state import State

pytestmark = pytest.mark.parametrize("seed", ROUNDS)
MABS, L1BS = 1024, 64
WATCHED = ("n", "omr", "b", "c", "mauf")


def run(source, memories, engine):
    """`memories` holds [cycle, MAB, PE, lane] for the start of each place."""
    state = State(WHOLE_CHIP)
    for place, lanes in memories.items():
        rows = np.moveaxis(words(lanes), -1, 1)[:, : 2 if place == "x" else 4]
        rows = rows.repeat(16 // len(rows), axis=0) if place == "x" else rows
        state.grid(place)[: rows.shape[0] * rows.shape[1]] = rows.reshape(-1, 4, 2, 8, 16, 4)
    state, (_, fault, *_) = outcome(vsm.assemble(source, check=False), state, Choice(engine))
    assert fault is None
    return state


def assert_twins(compiled, source, **memories):
    ours, theirs = (run(source, memories, engine) for engine in (compiled, "numpy"))
    for name in WATCHED[:3]:
        assert np.array_equal(ours.array(name)[:, :256], theirs.array(name)[:, :256]), source
    assert differences(ours, theirs, WATCHED[3:]) == [], source


def results(compiled, source, memories, f, count):
    """[cycle, MAB, PE, lane] of what the source leaves at `$lln0v`."""
    rows = run(source, memories, compiled).grid("n")[:16].reshape(4, 4, MABS, 4)
    ordered = rows.transpose(0, 2, 3, 1).astype(">u4", order="C")
    return ordered.view(f">u{width(f) // 8}")[..., :count].astype(f"u{width(f) // 8}")


def level(rng, f, shape, centres):
    """Floats near one exponent in each L1B, some of them zero. An L1B takes a fast path whole."""
    exponent = np.repeat(centres, MABS // L1BS)[:, None, None] + rng.integers(-1, 2, shape)
    found = inputs.floats(rng, f, shape, exponent)
    return inputs.mix(rng, shape, found, found, found, inputs.floats(rng, f, shape, 0 * exponent))


def centres(rng, f):
    """Each L1B's exponent: the ends of the range, where products over- and underflow, and any."""
    edges = rng.choice([0, top(f), bias(f) // 2, 3 * bias(f) // 2, bias(f)], L1BS)
    near = edges + rng.integers(-f[1] - 8, f[1] + 9, L1BS)
    return inputs.mix(rng, L1BS, near, near, rng.integers(0, top(f), L1BS))


def signed(rng, *operands):
    return " ".join(rng.choice(["", "-"]) + each for each in operands)


@pytest.mark.parametrize("rounds", ["", "r"])
@pytest.mark.parametrize("prec", "dfh")
def test_vector_arithmetic(compiled, prec, rounds, seed):
    rng, (f, fc), n = seeded(prec, rounds, seed), VEC[prec][:2], SIZE[prec] // 4
    shape, window = (4, MABS, 4, n), VEC[prec][4:]
    for turn in range(6):
        half = rng.choice(["u", "d"]) * (prec == "d")
        if turn < 2:
            a, b, scale = inputs.factors(rng, prec, shape, rounds)
            product = results(
                compiled, f"{prec}vmul{half} $llr0v $lls0v $lln0v", {"r": a, "s": b}, fc, n
            )
            c = inputs.addends(rng, fc, scale, product, *window)
        else:
            first = centres(rng, f)
            second = inputs.mix(rng, L1BS, centres(rng, f), bias(f))
            gap = rng.integers(-window[0] - 4, window[1] + 4, L1BS) * rng.integers(0, 2, L1BS)
            a, b = level(rng, f, shape, first), level(rng, f, shape, second)
            c = level(rng, fc, shape, first + second - 2 * bias(f) + bias(fc) + gap)
        lines = [
            f"{prec}vfma{half}{rounds} {signed(rng, '$llr0v', '$lls0v', '$llm0v')} $lln0v $omr1",
            f"{prec}vmul{half}{rounds} {signed(rng, '$llr0v', '$lls0v')} $lln16v $omr2",
            f"{prec}vadd{rounds} {signed(rng, '$llr0v', '$llm0v')} $lln32v $omr3",
            f"{prec}vpassa{rounds} {signed(rng, '$llr0v')} $lln48v $omr4",
        ]
        assert_twins(compiled, "\n".join(lines), r=a, s=b, m=c)


def test_singles_with_and_without_a_fused_multiply_add(each_build, seed):
    test_vector_arithmetic(each_build, "f", "", seed + 1)


@pytest.mark.parametrize("rounds", ["", "r"])
@pytest.mark.parametrize("kind", ["d", "f", "g", "h", "h extended"])
def test_matrix_products(compiled, kind, rounds, seed):
    rng, prec = seeded(kind, rounds, seed), kind[0]
    (f, fc, *_), window, n = MAT[prec], MAT[prec][5:], SIZE[prec] // 4
    for turn in range(4):
        half = rng.choice(["u", "d"]) * (prec == "d")
        rows, row_fields = inputs.blocks(rng, prec, (4 * n, MABS, 4, n), kind != prec)
        x, x_fields = inputs.blocks(rng, prec, (4, MABS, 4, n), kind != prec)
        scale = x_fields + row_fields.reshape(4, n, MABS).transpose(2, 0, 1) - 2 * bias(f)
        if turn:  # one exponent for each factor in an L1B
            first, second = centres(rng, f), centres(rng, f)
            for each, exponent in (rows, first), (x, second):
                field = np.clip(exponent, 0, top(f)).repeat(16)[:, None, None].astype(each.dtype)
                present = each >> f[1] & top(f) != 0 if kind != prec else True
                each &= ~each.dtype.type(top(f) << f[1])
                each |= (field << f[1]) * present
            gap = rng.integers(-window[0] - 4, window[1] + 4, L1BS) * rng.integers(0, 2, L1BS)
            c = level(rng, fc, x.shape, first + second - 2 * bias(f) + bias(fc) + gap)
        else:
            product = results(
                compiled, f"{prec}mmul{half} $lx $lr0v4 $lln0v", {"x": rows, "r": x}, fc, n
            )
            c = inputs.addends(rng, fc, scale, product, *window)
        lines = [
            f"{prec}mfma{half}{rounds} $lx {signed(rng, '$llr0v', '$llm0v')} $lln0v $omr1",
            f"{prec}mmul{half}{rounds} $lx {signed(rng, '$llr0v')} $lln16v $omr2",
        ]
        assert_twins(compiled, "\n".join(lines), x=rows, r=x, m=c)


@pytest.mark.parametrize("kind", ["f", "g", "g alike", "h", "h alike"])
def test_products_near_their_addends(each_build, kind, seed):
    """Each L1B has its own gap between them, from below the window to above it."""
    rng, prec = seeded(kind, seed), kind[0]
    (f, fc, *_), (below, above), n = MAT[prec], MAT[prec][5:], SIZE[prec] // 4

    def around(form, shape, centres):
        exponent = np.repeat(centres, MABS // L1BS)[:, None, None] + np.zeros(shape, int)
        return inputs.floats(rng, form, shape, exponent)

    for turn in range(3):
        scales = rng.choice([0, 1, -3, -40, 40, -41] if f == fc else [0, 1, -3, -28, 28], (2, L1BS))
        rows = around(f, (4 * n, MABS, 4, n), bias(f) + scales[0])
        x = around(f, (4, MABS, 4, n), bias(f) + scales[1])
        rows[rng.random(rows.shape[:2]) < 0.1] = 0
        x[rng.random(x.shape[:2]) < 0.1] = 0
        x[..., 1:, :] *= rng.random((4, MABS, 1, 1)) < 0.7  # few products: ties and cancellation
        x = x[:, ::16].repeat(16, axis=1) if "alike" in kind else x
        gaps = rng.permutation(np.linspace(-below - 2, above + 2, L1BS).round().astype(int))
        c = around(fc, x.shape, bias(fc) + scales.sum(axis=0) + gaps * (turn > 0))
        c[rng.random(c.shape) < 0.1] = 0
        convert, minus = prec + "bfn" + "/9" * (prec == "h"), "-" * (turn == 2)
        lines = [
            f"{convert} $lr0v4 $ls0v",
            f"{prec}mfma $lx {minus}$ls0v $llm0v $lln0v",
            f"{prec}mmul $lx {minus}$ls0v $lln16v",
            f"{prec}mfma $lx {'-' * (not minus)}$ls0v $mauf $lln32v",
        ]
        assert_twins(each_build, "\n".join(lines), x=rows, r=x, m=c)


@pytest.mark.parametrize("case", ["beyond a tie", "hidden product", "minus zero"])
def test_sums_that_the_host_would_get_wrong(each_build, case, seed):
    """In L1B k the addend is 2**(k / 2), and the factors have the exponent 0."""
    prec, n = ("h", 4) if case == "hidden product" else ("g", 2)
    gaps = np.arange(MABS)[:, None, None] // 32
    c = np.broadcast_to(127 + gaps << 23, (4, MABS, 4, n)).astype("u4")
    rows, x = (np.full((count, MABS, 4, n), 127 << 23, "u4") for count in (4 * n, 4))
    if case == "beyond a tie":  # half the addend's last place, and then the product's last bit
        rows[:, :, 0, 0] |= 1 << 22
        x[:, :, 0, 0] |= (1 << np.clip(gaps[:, 0, 0] - 2, 5, 22)).astype("u4")
        rows[:, :, 1, 0] |= 1 << 5
        x[:, :, 1, 0] |= 1 << 5
    elif case == "hidden product":  # nearly -64, which a correct sum would show
        rows, x = np.full(rows.shape, 0xBFFF, "u2"), np.full(x.shape, 0x3FFF, "u2")
    else:
        rows, c = rows | 0x80400000, np.full(c.shape, 1 << 31, "u4")
    assert_twins(each_build, f"{prec}mfma $lx $lr0v4 $llm0v $lln0v", x=rows, r=x, m=c)


@pytest.mark.parametrize("opcode", BLOCK_OPCODES)
def test_block_floats(compiled, opcode, seed):
    rng, prec = seeded(opcode, seed), opcode[0]
    x = inputs.close_floats(rng, FLOAT[prec], (4, MABS, 4, 128 // BITS[prec]), (2, 3))
    assert_twins(compiled, f"{opcode} $llr0v $lln0v\n{opcode} $r0v $lln16v", r=x)


@pytest.mark.parametrize("letter", "lisdfh")
def test_the_alu(compiled, letter, seed):
    rng, w = seeded(letter, seed), BITS[letter]
    x, y = (inputs.lanes(rng, w, (4, MABS, 4, 128 // w)) for _ in range(2))
    names = [u + name for name in LANE_WISE if name[0] == letter for u in ("", "u")]
    for first in range(0, len(names), 15):
        lines = [
            f"{name} $llr0v {'$lls0v' * (vsm.arch.opcode(name).row['inputs'] == '2')} "
            f"$lln{16 * k}v $omr{k + 1}"
            for k, name in enumerate(names[first : first + 15])
        ]
        assert_twins(compiled, "\n".join(lines), r=x, s=y)


@pytest.mark.parametrize("name", [*REDUCTIONS, "ffaddr", "fmaxr"])
def test_reductions(compiled, name, seed):
    rng, w = seeded(name, seed), BITS[name[0]]
    x = inputs.close_floats(rng, FORMATS[w], (4, L1BS, 16, 4, 128 // w), (2,))
    lines = [f"l1bmr{name} $llr0v $lb0", f"l1bmr4{name} $llr0v $lb64", "l1bmd $lr0v4 $lb256"]
    if name in REDUCTIONS:
        lines += [f"l2bmr{name} $lb256 $lc0", f"l2bmr2{name} $lb256 $lc256"]
    assert_twins(compiled, "\n".join(lines), r=x.reshape(4, MABS, 4, -1))

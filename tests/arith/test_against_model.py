"""Every arithmetic opcode, with both sets of kernels, against the integer model."""

import numpy as np
import pytest

from tests.model import alu, inputs, mau, numerics
from tests.model.alu import BLOCK_OPCODES, FLOAT, LANE_WISE
from tests.model.bench import Bench, integers, words
from tests.model.inputs import FORMATS, ROUNDS, seeded
from tests.model.l1b import input_count, reduced
from tests.model.numerics import BITS, MAT, REDUCTIONS, VEC, bias

pytestmark = pytest.mark.parametrize("seed", ROUNDS)
MABS = 15


def assert_equal(bench, expected, *operands):
    """`expected(c, m)` gives the bus and the flags of each PE."""
    buses, flags = bench.take("n"), bench.flags(1)
    for c, m in np.ndindex(4, MABS):
        given = [[hex(bus) for bus in each[c][m]] for each in operands]
        assert list(zip(buses[c][m], flags[c][m], strict=True)) == expected(c, m), given


def loaded(*arrays):
    """A bench with these lanes in GRF0, GRF1 and LM0, and the same as integers."""
    bench = Bench(range(MABS))
    for place, array in zip("rsm", arrays, strict=False):
        bench.put(place, words(array))
    return bench, *(integers(words(array)) for array in arrays)


@pytest.mark.parametrize("opcode", LANE_WISE)
def test_alu(opcode, seed):
    rng, prec, op = seeded(opcode, seed), opcode[0], opcode[1:]
    w = BITS[prec]
    x, y = (inputs.lanes(rng, w, (4, MABS, 4, 128 // w)) for _ in range(2))
    bench, xs, ys = loaded(
        x, inputs.mix(rng, x.shape, y, y, y, x, -x, x ^ x.dtype.type(1 << w - 1))
    )
    sources = " ".join(["$llr0v", "$lls0v"][: input_count(opcode)])
    for u in "", "u":
        bench.run(f"{u}{opcode} {sources} $lln0v $omr1")

        def expected(c, m, u=u):
            return [alu.alu(op, prec, u, xs[c][m][p], ys[c][m][p]) for p in range(4)]

        assert_equal(bench, expected, xs, ys)


@pytest.mark.parametrize("op", ["floor", "ftoi", "rsqrt"])
def test_unary_operations_on_every_exponent_of_a_half(op, seed):
    fractions = inputs.fractions(seeded(op, seed), 9, (4, MABS, 4, 4))
    x = (np.arange(fractions.size).reshape(fractions.shape) << 9 | fractions).astype(np.uint16)
    bench, xs = loaded(x)
    bench.run(f"h{op} $llr0v $lln0v $omr1")
    assert_equal(bench, lambda c, m: [alu.alu(op, "h", False, bus) for bus in xs[c][m]], xs)


def test_input_rounding(seed):
    rng, shape = seeded(seed), (4, MABS, 4, 4)
    edges = rng.choice([0, 95, 96, 97, 127, 157, 158, 159, 160, 255], shape)
    bench, xs = loaded(inputs.floats(rng, numerics.F, shape, edges))
    bench.run("hpassa $llr0vr $lln0v")
    assert_equal(bench, lambda c, m: [(alu.round_input(bus), 0) for bus in xs[c][m]], xs)


@pytest.mark.parametrize("opcode", BLOCK_OPCODES)
@pytest.mark.parametrize("spread", [0, 11])
def test_block_floats(each_engine, opcode, spread, seed):
    prec, shape = opcode[0], (4, MABS, 4, 128 // BITS[opcode[0]])
    bench, xs = loaded(
        inputs.close_floats(seeded(opcode, seed), FLOAT[prec], shape, (2, 3), spread)
    )
    bench.run(f"{opcode} $llr0v $lln0v $omr1")
    keep = int(opcode[5:] or 9)

    def expected(c, m):
        return [(bus, 0) for bus in alu.block_op(prec, xs[c][m], keep, "bfe" in opcode)]

    assert_equal(bench, expected, xs)


def products(bench, source, f, shape):
    """What the addends are to cancel. Any error here only makes the inputs less hard."""
    bench.run(source)
    stored = np.moveaxis(bench["n"][:16].reshape(4, 4, MABS, 4), 1, -1)
    size = numerics.width(f) // 8
    return stored.astype(">u4", order="C").view(f">u{size}")[..., : shape[-1]].astype(f"u{size}")


def signs(rng, count):
    return [str(rng.choice(["", "", "-"])) for _ in range(count)]


@pytest.mark.parametrize("r", ["", "r"])
@pytest.mark.parametrize("op", ["fma", "mul", "add", "passa"])
@pytest.mark.parametrize("kind", ["du", "dd", "f", "h"])
def test_vector_operations(each_engine, kind, op, r, seed):
    rng, prec, multiplies = seeded(kind, op, r, seed), kind[0], op in ("fma", "mul")
    (f, fc, _, _, below, above), n = VEC[prec], mau.SIZE[prec] // 4
    shape, half = (4, MABS, 4, n), kind[1:] * multiplies
    for _ in range(4 if op == "fma" else 1):
        a, b, scale = inputs.factors(rng, prec, shape, r)
        source = f"{prec}vmul{half} $lr0v4 $ls0v4 $lln0v"
        if not multiplies:
            source = f"{prec}vpassa $lr0v4 $lln0v"
            scale = (a >> f[1] & numerics.top(f)).astype(int) - bias(f)
        product = products(loaded(a, b)[0], source, fc, shape)
        bench, *buses = loaded(a, b, inputs.addends(rng, fc, scale, product, below, above))
        used, minus = [True, multiplies, op in ("fma", "add")], signs(rng, 3)
        names = [f"{s}$ll{x}0v" for s, x, on in zip(minus, "rsm", used, strict=True) if on]
        bench.run(f"{prec}v{op}{half}{r} {' '.join(names)} $lln0v $omr1")

        def expected(c, m, buses=buses, minus=minus, used=used):
            def ports(p):
                for each, form, sign, on in zip(buses, (f, f, fc), minus, used, strict=True):
                    yield mau.operand(each[c][m][p], form, n, bool(sign)) if on else None

            return [mau.vector_op(prec, p, *ports(p), half, bool(r)) for p in range(4)]

        assert_equal(bench, expected, *buses)


@pytest.mark.parametrize("r", ["", "r"])
@pytest.mark.parametrize("op", ["fma", "mul"])
@pytest.mark.parametrize("kind", ["du", "dd", "f", "g", "h", "h extended"])
def test_matrix_operations(each_engine, kind, op, r, seed):
    rng, prec, half = seeded(kind, op, r, seed), kind[0], kind[1:] * (kind[0] == "d")
    (f, fc, *_, below, above), size = MAT[prec], mau.SIZE[prec]
    n, extended = size // 4, "extended" in kind
    shape = 4, MABS, 4, n
    for _ in range(4 if (prec, op) == ("d", "fma") else 1):
        rows, row_fields = inputs.blocks(rng, prec, (size, MABS, 4, n), extended)
        x, x_fields = inputs.blocks(rng, prec, shape, extended)
        if prec == "f":  # the odd columns and the second word of x are not looked at
            rows[..., 1], x[..., 1] = ~rows[..., 1], ~x[..., 1]
        bench, xs = loaded(x)
        bench.put("s", words(rows))
        bench.run("\n".join(f"{prec}mwrite $lls{4 * k}v $ly{k}" for k in range(0, size, 4)))
        product = products(bench, f"{prec}mmul{half} $ly $lr0v4 $lln0v", fc, shape)
        scale = x_fields + row_fields.reshape(4, n, MABS).transpose(2, 0, 1) - 2 * bias(f)
        addend = words(inputs.addends(rng, fc, scale, product, below, above))
        bench.put("m", addend)
        cs, (sign_x, sign_c) = integers(addend), signs(rng, 2)
        last = f"{sign_c}$llm0v" * (op == "fma")
        bench.run(f"{prec}m{op}{half}{r} $ly {sign_x}$lr0v4 {last} $lln0v $omr1")
        stored = integers(words(rows)[..., :2])

        def expected(c, m, xs=xs, cs=cs, stored=stored, signs=(sign_x, sign_c)):
            plane = [stored[row * size // 16][m] for row in range(16)]
            x = [mau.operand(bus, f, 1 if prec == "f" else n, bool(signs[0])) for bus in xs[c][m]]
            addends = [mau.operand(bus, fc, n, bool(signs[1])) for bus in cs[c][m]]
            return mau.matrix_op(prec, plane, x, addends if op == "fma" else None, half, bool(r))

        assert_equal(bench, expected, xs, cs)


@pytest.mark.parametrize("kind", ["dv", "fv", "hv", "dm", "fm", "gm", "hm"])
def test_both_edges_of_the_adders_window(each_engine, kind, seed):
    """The larger of the product and c is a tie, which the smaller breaks only if it is in reach."""
    rng, (prec, mode) = seeded(kind, seed), kind
    f, fc, out, *_, below, above = (VEC if mode == "v" else MAT)[prec]
    n, half, one = mau.SIZE[prec] // 4, "u" * (prec == "d"), bias(f) << f[1]
    a, b = np.full((2, 4, MABS, 4, n), one, f"u{BITS[prec] // 8}")
    if mode == "v":  # 1.5 * (1 + a unit in the last place of the result)
        a |= 1 << (f[1] - 1)
        b |= 1 << (f[1] - out[1])
    else:  # 1 * 1 + x * x, where x * x is half a unit
        a[:, :, 0, 0] |= 1 << (f[1] - 1)
        a[:, :, 1, 0] |= 1 << (f[1] - 1 - (out[1] + 1) // 2)
        b = a
    gaps = rng.choice([*range(-below - 3, -below + 2), *range(above - 2, above + 2)], a.shape)
    ties = rng.choice([0, 1, 3], a.shape) << (fc[1] - out[1] - 1)
    bench, xs, ys, cs = loaded(a, b, inputs.assembled(rng, fc, bias(fc) + gaps, ties))
    bench.run("\n".join(f"{prec}mwrite $ls0 $lx{k}" for k in range(0, 16, 4)))
    factor = "$ls0v4" if mode == "v" else "$lx"
    bench.run(f"{kind}fma{half}r {factor} $lr0v4 $llm0v $lln0v $omr1")

    def expected(c, m):
        x = [mau.operand(bus, f, 1 if kind == "fm" else n) for bus in xs[c][m]]
        addends = [mau.operand(bus, fc, n) for bus in cs[c][m]]
        if mode == "m":
            return mau.matrix_op(prec, [[y >> 64 for y in ys[c][m]]] * 16, x, addends, half, True)
        y = mau.operand(ys[c][m][0], f, n)
        return [mau.vector_op(prec, p, y, x[p], addends[p], half, True) for p in range(4)]

    assert_equal(bench, expected, cs)


def test_products_of_extended_halves(each_engine, seed):
    """Each result is a single product, so that no wrong rounding can hide in a sum."""
    rng = seeded(seed)
    rows, x = np.zeros((16, MABS, 4, 4), np.uint16), np.zeros((4, MABS, 4, 4), np.uint16)
    for each in rows, x:
        each[:, :, 0, 0] = inputs.fractions(rng, 9, each.shape[:2])
        each[:, :, 0, 0] |= rng.choice(np.uint16([0, 0, 0x3E00]), each.shape[:2])
        each[:, :, 0, 1] = 0x3E00
    bench, xs = loaded(x)
    bench.put("s", words(rows))
    bench.run("\n".join(f"hmwrite $lls{4 * k}v $lx{k}" for k in range(0, 16, 4)))
    bench.run("hmmul $lx $lr0v4 $lln0v $omr1")
    stored = integers(words(rows)[..., :2])

    def expected(c, m):
        vector = [alu.take(bus, 16, 4) for bus in xs[c][m]]
        return mau.matrix_op("h", [row[m] for row in stored], vector)

    assert_equal(bench, expected, xs)


SINGLES = ["ffadd", "fmax", "fmin"]
L1BM_FORMS = [
    *((op, "", "$lb") for op in REDUCTIONS),
    *((op, "", "$llb") for op in [*SINGLES, "lbor", "ibor", "sbor"]),
    *((op, "e", "$llb") for op in SINGLES),
    *((op + "r", e, "$lb") for op in SINGLES for e in ("", "e")),
]


@pytest.mark.parametrize("four", ["", "4"])
@pytest.mark.parametrize(("op", "e", "target"), L1BM_FORMS)
def test_l1bm_reductions(each_engine, op, e, target, four, seed):
    rng, w = seeded(op, e, target, four, seed), 16 if e else BITS[op[0]]
    shape, size = (4, 16, 4, 128 // w), target.count("l")
    x = inputs.close_floats(rng, FORMATS[w], shape, (1,))
    if op[0] in "lis":  # some all zero, some without a zero, most with a few bits in common
        x = inputs.mix(rng, (4, 1, *shape[2:]), x, x | x[:, :1], x * (rng.random(shape) < 0.1), ~x)
    bench = Bench(range(16), (0, 3, 5))
    bench.put("r", words(x))
    bench.run(f"l1bmr{four}{op} $llr0v{e} {target}0")
    xs, streams = integers(words(x)), 4 if four else 1
    found = integers(bench["b"][: 32 * size * streams].reshape(4, streams, size, 4, 2))
    for c, q, p in np.ndindex(4, streams, 4):
        given = [each[p] for each in (xs[c][4 * q : 4 * q + 4] if four else xs[c])]
        expected = divmod(reduced(op, bool(e), given), 1 << 64)[:size]
        assert tuple(each[p] for each in found[c][q]) == expected, list(map(hex, given))

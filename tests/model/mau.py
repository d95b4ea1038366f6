"""The MAU and a matrix register of one MAB in one cycle."""

from tests.model.alu import FLOAT, put, take
from tests.model.numerics import BITS, D, F, H, bias, join, mfma, narrow, split, vfma, widen, width

SIZE = {"d": 4, "f": 8, "g": 8, "h": 16}


def new_plane():
    return [[0] * 4 for _ in range(16)]  # [physical row][PE] long words


def operand(bus, f, n, neg=False, conv=""):  # n elements of format f
    if conv == "r":
        vals = [narrow(v) for v in take(bus, 32, 4)] + [0] * (n - 4)
    elif conv == "e":
        low = F if f == D else H
        vals = [widen(low, f, v) for v in take(bus, width(low), n)]
    else:
        vals = take(bus, width(f), n)
    return [v ^ (neg << (width(f) - 1)) for v in vals]


def result(prec, zs, r):  # one PE -> (bus, flags)
    w = (64 if prec == "d" else 32) >> r
    span = 1 if prec == "h" else w // 16  # flag bits per element
    bits = [z >> (w - 1) == 0 for z in zs for _ in range(span)]
    return put(zs, w), sum(b << (3 - i) for i, b in enumerate(bits))


def idle(half, p):  # half: 'u', 'd' or ''
    return half == ("u" if p >= 2 else "d")


def vector_op(prec, p, a, b=None, c=None, half="", r=False):  # a, b, c from operand()
    f = FLOAT[prec]
    b = b or [join(f, 0, bias(f), 0)] * len(a)
    c = c or [0] * len(a)
    if idle(half, p):
        a = [0]
    return result(prec, [vfma(prec, *abc, r) for abc in zip(a, b, c, strict=False)], r)


def logical_row(plane, prec, i):
    w, n = BITS[prec], SIZE[prec]
    return [v for lw in plane[i * 16 // n] for v in take(lw << 64, w, n // 4)]


def matrix_op(prec, plane, xs, cs=None, half="", r=False):  # xs[p], cs[p] from operand()
    k, x, out = SIZE[prec] // 4, [v for part in xs for v in part], []
    for p in range(4):
        zs = []
        for i in range(k):
            row = logical_row(plane, prec, p * k + i)[:: 2 if prec == "f" else 1]
            if idle(half, p):
                row = [0] * 4
            zs.append(mfma(prec, row, x, cs[p][i] if cs else 0, r))
        out.append(result(prec, zs, r))
    return out


def mwrite(plane, prec, row, t, buses, two_rows=False):  # buses after - / e / r
    n = SIZE[prec]
    i = ((row & ~1) + 2 * t if two_rows else row + t) % n
    plane[i * 16 // n] = [b >> 64 for b in buses]
    if two_rows:
        plane[i + 1] = [b % (1 << 64) for b in buses]


def mread(plane, prec, col, t):  # -> bus of PE 0..3
    n, k = SIZE[prec], SIZE[prec] // 4
    cols = [(col & ~1) + 2 * t, (col | 1) + 2 * t] if prec == "h" else [col + t]
    return [
        put(
            [logical_row(plane, prec, p * k + i)[j % n] for j in cols for i in range(k)], BITS[prec]
        )
        for p in range(4)
    ]


def is_block(prec, xs):
    """Whether the elements share one exponent. Halves may also be extended."""
    fields = {split(FLOAT[prec], x)[1] for x in xs}
    return len(fields - {0} if prec == "h" else fields) <= 1

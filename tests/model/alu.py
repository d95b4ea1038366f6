"""The ALU of one PE in one cycle. A bus is a 128-bit integer."""

from tests.model.numerics import BITS, D, F, H, bias, join, narrow, pack, split, to_block, top

FLOAT = {"d": D, "f": F, "g": F, "h": H}
RSQRT = (
    [13, 11, 10, 9, 8, 7, 6, 5, 4, 4, 3, 2, 2, 1, 1, 0],
    [31, 30, 28, 26, 25, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13],
)


def take(bus, w, n):  # first n lanes of a 128-bit bus
    return [(bus >> (128 - w * (i + 1))) % (1 << w) for i in range(n)]


def put(vals, w):  # lanes -> bus, zeros below
    return sum(v << (128 - w * (i + 1)) for i, v in enumerate(vals))


def round_input(bus):  # the r suffix
    return put([narrow(v) for v in take(bus, 32, 4)], 16)


def lane(op, prec, u, x, y):
    """-> (result, flag); the caller reduces the result modulo 2^w."""
    w, f = BITS[prec], FLOAT.get(prec)
    size, msb = 1 << w, 1 << (w - 1)

    def number(v):
        return v if u or v < msb else v - size

    if op in ("inc", "dec", "add", "sub"):
        z = x + {"inc": 1, "dec": -1, "add": y, "sub": -y}[op]
        return z, (0 <= z < size) if u else not z & msb
    if op in ("max", "min"):
        rank = number
        if f:

            def rank(v):
                return 0 if split(f, v)[1] == 0 else (v if v < msb else msb - v)

        first = rank(x) >= rank(y) if op == "max" else rank(x) <= rank(y)
        return (x if first else y), first
    if op == "packbit":
        return 2 * x + (y >= msb), y < msb
    k, twice = y % (2 * w), x * size + x
    plain = {
        "passa": x,
        "not": ~x,
        "lnot": int(x == 0),
        "and": x & y,
        "or": x | y,
        "xor": x ^ y,
        "lsl": x << k,
        "lsr": number(x) >> k,
        "bsl": twice >> (w - k % w),
        "bsr": twice >> (k % w),
    }
    if op in plain:
        return plain[op], plain[op] % size == 0
    if op.startswith("relu"):
        clear = not x & (msb >> int(op[4:] or 0))
        return (y if clear else msb), clear
    M = f[1]
    if op in ("lrelud", "lreluo", "ilrelud"):
        s, e, m = split(f, y)
        if x < msb or e == top(f):
            return y, x < msb
        e += {"lrelud": -1, "lreluo": -3, "ilrelud": 1}[op]
        return (join(f, s, e, m) if e > 0 else msb), False
    s, e, m = split(f, x)
    if op == "rsqrt":
        ez = (3 * bias(f) - 1) // 2 - (e + 1) // 2
        return join(f, 0, ez, RSQRT[e & 1][m >> (M - 4)] << (M - 5)), not s
    n, q = (1 << M) | m, e - bias(f) - M  # |x| = n * 2^q
    if op == "floor":
        if e == 0 or q >= 0:
            return x, False
        return pack(f, (-n if s else n) >> -q, 0), False
    if op == "ftoi":
        n = n << q if q >= 0 else n >> -q  # zeros give 0, infinities exceed every limit
        return (min(n, size - 1) if u else -min(n, msb) if s else min(n, msb - 1)), False


def alu(op, prec, u, xbus, ybus=0):  # one PE, one cycle -> (bus, 4 flags)
    w = BITS[prec]
    n = 64 // w
    res = [
        lane(op, prec, u, x, y) for x, y in zip(take(xbus, w, n), take(ybus, w, n), strict=False)
    ]
    flags = sum(bool(res[i * n // 4][1]) << (3 - i) for i in range(4))
    return put([z % (1 << w) for z, _ in res], w) | xbus % (1 << 64), flags


def block_op(prec, buses, n=9, extended=False):  # buses: x of PE 0..3
    w = BITS[prec]
    groups = {"d": [[0]], "f": [[0], [1]], "g": [[0, 1]], "h": [[0, 1, 2, 3], [4, 5, 6, 7]]}[prec]
    keep = {"d": 52, "f": 23, "g": 18, "h": n}[prec]
    src, out = [take(b, w, 128 // w) for b in buses], [[0] * (128 // w) for _ in buses]
    for group in groups:
        where = [(p, i) for p in range(4) for i in group]
        done = to_block(FLOAT[prec], [src[p][i] for p, i in where], keep, extended)
        for (p, i), v in zip(where, done, strict=False):
            out[p][i] = v
    return [put(o, w) for o in out]


_LANE_WISE = {
    "lis": "inc dec add sub not lnot and or xor lsl lsr bsl bsr",
    "dfh": "rsqrt floor ftoi relu relu0 relu1 relu2 relu3 lrelud lreluo ilrelud",
    "dfhlis": "passa max min packbit",
}
# `u` is accepted on all of these, also where it has no effect.
LANE_WISE = [p + op for precs, ops in _LANE_WISE.items() for p in precs for op in ops.split()]
BLOCK_OPCODES = ["dbfn", "fbfn", "gbfn", *(f"hbf{k}/{n}" for k in "ne" for n in range(6, 10))]

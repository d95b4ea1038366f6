"""The chip's arithmetic on unbounded Python integers: slow, and independent of the package."""

from functools import reduce
from operator import and_, or_

BITS = {"d": 64, "l": 64, "f": 32, "g": 32, "i": 32, "h": 16, "s": 16}

H, F, D = (6, 9), (8, 23), (11, 52)  # (exponent bits, mantissa bits)


def width(f):
    return 1 + f[0] + f[1]


def top(f):
    return (1 << f[0]) - 1  # exponent field of infinity


def bias(f):
    return top(f) >> 1


def split(f, v):
    return v >> (f[0] + f[1]), (v >> f[1]) & top(f), v % (1 << f[1])


def join(f, s, e, m):
    return (int(s) << (f[0] + f[1])) | (e << f[1]) | m


def inf(f, s):
    return join(f, s, top(f), 0)


def rne(n, k):  # n / 2^k to nearest even, n >= 0
    if k <= 0:
        return n << -k
    return (n + (1 << (k - 1)) - 1 + ((n >> k) & 1)) >> k


def pack(f, n, q):  # signed n * 2^q, rounded and normalised
    if n == 0:
        return 0
    M = f[1]
    k = abs(n).bit_length() - (M + 1)
    body = ((q + k + M + bias(f) - 1) << M) + rne(abs(n), k)  # a carry bumps the exponent
    if body >> M <= 0:
        return 0
    if body >> M >= top(f):
        return inf(f, n < 0)
    return join(f, n < 0, 0, 0) | body


def widen(src, dst, v, keep=False):
    s, e, m = split(src, v)
    if 0 < e < top(src):
        e += bias(dst) - bias(src)
    else:
        e, m = (top(dst) if e else 0), (m if keep else 0)
    return join(dst, s, e, m << (dst[1] - src[1]))


def narrow(v):
    s, e, m = split(F, v)
    m = rne(m, 14)
    return join(H, s, min(max(e - 96 + (m >> 9), 0), 63), m & 511)


def mul(x, y, L):
    low = (x % (1 << L)) * (y % (1 << L))
    return x * y - low + (1 << (2 * L - 2)) if low else x * y


def accumulate(out, p, q, fc, c, window=None):
    """p * 2^q (signed, finite) plus c (bits in format fc); window = (Ep, K, T)."""
    s, e, m = split(fc, c)
    if e == top(fc):
        return inf(out, s)
    if e == 0:
        return pack(out, p, q)
    uc = e - bias(fc)
    n, r = (1 << fc[1]) | m, uc - fc[1]  # |c| = n * 2^r
    if window:
        ep, K, T = window
        cut = ep - K - r
        if uc - ep >= T:
            p = 0
        elif uc <= ep - K - 2:
            n = 0
        elif cut > 0:
            n, r = (n >> cut) | (n % (1 << cut) != 0), r + cut
    base = min(q, r)
    return pack(out, (p << (q - base)) + ((-n if s else n) << (r - base)), base)


# Formats of the factors, of c and of an `r` result; truncated bits L; the window's K and T.
VEC = {"d": (D, D, F, 16, 88, 55), "f": (F, F, H, 5, 41, 26), "h": (H, F, H, 0, 28, 26)}


def vfma(prec, a, b, c, r=False):
    f, fc, small, L, K, T = VEC[prec]
    out, M = (small if r else fc), f[1]
    (sa, ea, ma), (sb, eb, mb) = split(f, a), split(f, b)
    if ea == 0 or eb == 0:
        return accumulate(out, 0, 0, fc, c)
    if top(f) in (ea, eb):
        c_is_plus_inf = split(fc, c)[:2] == (0, top(fc))
        return inf(out, sa != sb and not c_is_plus_inf)
    ep = ea + eb - 2 * bias(f)
    p = mul((1 << M) | ma, (1 << M) | mb, L)
    return accumulate(out, -p if sa != sb else p, ep - 2 * M, fc, c, (ep, K, T))


def to_block(f, xs, keep, extended=False):  # keep: d 52, f 23, g 18, h 6..9
    M, spare = f[1], f[1] - keep

    def carries(m):
        return m >> spare == (1 << keep) - 1

    els = [split(f, x) for x in xs]
    hi = max(e for _, e, _ in els)
    if hi == 0:
        return [join(f, s, 0, 0) for s, _, _ in els]
    E = hi + any(e == hi and carries(m) for _, e, m in els) + (spare if f == H else 0)
    if top(f) <= E:
        return [inf(f, s) for s, _, _ in els]
    pad = 0 if f == H else spare  # 5 for g, else 0
    out = []
    for s, e, m in els:
        gap = E - e
        tiny = extended and gap - carries(m) >= 6 + spare
        n = rne((1 << M) | m, gap + 1 + pad - 6 * tiny) << pad if e else 0
        out.append(join(f, s, 0 if tiny or (extended and n == 0) else E, n))
    return out


# Formats as in VEC; mantissa bits; truncated bits L; the window's K and T.
MAT = {
    "d": (D, D, F, 52, 16, 86, 57),
    "f": (F, F, H, 23, 5, 39, 28),
    "g": (F, F, H, 18, 0, 34, 29),
    "h": (H, F, H, 9, 0, 26, 30),
}


def mfma(prec, row, x, c, r=False):
    f, fc, small, bits, L, K, T = MAT[prec]
    out = small if r else fc
    A, X = [split(f, v) for v in row], [split(f, v) for v in x]
    Ea, Ex = max(e for _, e, _ in A), max(e for _, e, _ in X)
    if Ea == 0 or Ex == 0:
        return accumulate(out, 0, 0, fc, c)
    if top(f) in (Ea, Ex):
        return inf(out, 0)
    total = 0
    for (sa, ea, ma), (sx, ex, mx) in zip(A, X, strict=False):
        shift = 6 * ((ea == 0) + (ex == 0)) if prec == "h" else 0
        p = ext_product(ma, mx, shift) if shift else mul(ma >> f[1] - bits, mx >> f[1] - bits, L)
        total += -p if sa != sx else p
    ep = Ea + Ex - 2 * bias(f)
    return accumulate(out, total, ep - 2 * (bits - 1), fc, c, (ep, K, T))


def ext_product(a, b, shift):  # 9-bit mantissas, shift 6 or 12
    p, h = a * b, shift // 2
    q, half = p >> shift, 1 << (shift - 1)
    if not p & half:
        return q

    def corner(k):
        return (a % (1 << k)) * (b % (1 << k))

    inner, rim = corner(h - 1), corner(h) - corner(h - 1)
    if shift == 6:
        lost = inner % 16 + rim % 16
    else:
        lost = corner(4) + (inner - corner(4)) % 512 + rim % 256
    if lost > p % half:
        return q  # the lost carry would have set the half bit
    low, unit = p % (2 << h), 1 << (h // 3)
    if a & -a == b & -b == unit:
        low -= unit * unit  # this one partial product is not seen
    sticky = low != 0 or (shift == 12 and bool((p - lost) & 1024 or inner & 256))
    return q + (sticky or q & 1)


def rrn_fadd(f, xs, out=None):
    out, M = out or f, f[1]
    els = [split(f, x) for x in xs]
    hi = max(e for _, e, _ in els)
    if hi == top(f):
        return inf(out, all(s for s, e, _ in els if e == hi))
    total = sum((-1 if s else 1) * rne(((1 << M) | m) << 3, hi - e) for s, e, m in els if e)
    return pack(out, total, hi - bias(f) - M - 3)


def rrn_order(w, v):  # sort key of max / min, w = lane width
    return ~(v - (1 << (w - 1))) if v >> (w - 1) else v


def l1bm_fadd(prec, xs, e=False, r=False):  # xs: one lane of 4 or 16 MABs, in MAB order
    f = D if prec == "d" else F
    if prec == "h":
        e = r = True
    if e:
        xs = [widen(H, F, x, keep=True) for x in xs]
    if len(xs) == 16:
        xs = [rrn_fadd(f, xs[i : i + 4]) for i in (0, 4, 8, 12)]
    return rrn_fadd(f, xs, H if r else f)


def reduce_lane(op, prec, xs):
    """One node of the reduction network."""
    w = BITS[prec]
    nodes = {
        "fadd": lambda: rrn_fadd({64: D, 32: F, 16: H}[w], xs),
        "max": lambda: max(xs, key=lambda v: rrn_order(w, v)),
        "min": lambda: min(xs, key=lambda v: rrn_order(w, v)),
        "iadd": lambda: sum(xs) % (1 << w),
        "band": lambda: reduce(and_, xs),
        "bor": lambda: reduce(or_, xs),
        "and": lambda: int(all(xs)),
        "or": lambda: int(any(xs)),
    }
    return nodes[op]()


def reduce_long_words(opcode, xs):
    """One node, lane by lane. `opcode` is one of REDUCTIONS."""
    w = BITS[opcode[0]]
    return sum(
        reduce_lane(opcode[1:], opcode[0], [(x >> shift) % (1 << w) for x in xs]) << shift
        for shift in range(0, 64, w)
    )


REDUCTIONS = [p + op for p in "dfh" for op in ("fadd", "max", "min")] + [
    p + op for p in "lis" for op in ("iadd", "band", "and", "bor", "or")
]

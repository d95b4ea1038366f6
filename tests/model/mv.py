"""The MV forms, a long word at a time. A cell is (memory, group, L2B, address)."""

import re
from itertools import product

from tests.model.numerics import reduce_long_words

SIZES = {"p": 1 << 19, "d": 1 << 29, "lc": 1 << 15}
GROUPS, L2BS = range(4), range(2)
# By the section of SDM 3.5.8. G, H and L stand for numbers, OP for a reduction.
FORMS = {
    2: "mvp p@G d@H",
    3: "mvp d@G p@H",
    4: "mvp p@G lc@H.L",
    5: "mvp lc@G.L p@H",
    6: "mvp d@G lc@H.L",
    7: "mvp lc@G.L d@H",
    8: "mvp p@G p@H",
    9: "mvp p lc@.L",
    10: "mvp lc@.L p",
    11: "mvp d lc@.L",
    12: "mvp lc@.L d",
    13: "mvb2 d lc",
    14: "mvr2OP lc d",
    15: "mvr2OP lc@G p@G",
    16: "mvb4 d lc",
    17: "mvr4OP lc d",
    18: "mvb p@G lc",
    19: "mvrOP lc p@G",
    20: "mvb d lc",
    21: "mvrOP lc d",
    22: "mvd p@G lc",
    23: "mvd lc p@G",
    24: "mvd p@G d",
    25: "mvd d p@G",
}


def writes(form, statement, read, dar):
    """The cells that a statement of this form writes, with their new values."""
    head, *operands = statement.split()
    size = int(re.search(r"[/\d]n(\d+)", head)[1])
    run = int(found[1]) if (found := re.search(r"nd(\d+)", head.partition("/")[2])) else 0
    op = re.sub(r"^mvr[24]?|/.*", "", head)
    source, target = (
        re.fullmatch(r"\$(p|di|d|lc)(\d+)@?(\d)?\.?(\d)?", each).groups() for each in operands
    )

    def cell(side, g, b, x):
        name, a = side[0], int(side[1])
        g, b = int(side[2] or g), int(side[3] or b) * (name == "lc")
        if name == "di":
            entry, chunk = divmod(x // 16, run) if run else (0, x // 16)
            name, a, x = "d", 16 * (dar[g][(a + entry) % 1024] + chunk), x % 16
        return name, g, b, (a + x) % SIZES[name]

    def get(g, b, x):
        return read(cell(source, g, b, x))

    def r2(g, j):
        return reduce_long_words(op, [get(g, b, j) for b in L2BS])

    def r4(b, j):
        return reduce_long_words(op, [get(g, b, j) for g in GROUPS])

    def r8(j):
        return reduce_long_words(op, [r2(g, j) for g in GROUPS])

    done = {}
    for u, g, b, s, k in product(range(size // 64), GROUPS, L2BS, GROUPS, range(16)):
        j = 64 * u + 16 * s + k
        dealt = 128 * (j // 16) + 16 * (2 * g + b) + k
        if (g and form in (*range(2, 9), 15, 17, 19, 21, 24, 25)) or (
            b and form in (*range(2, 13), 14, 15, 19, 21, 24, 25)
        ):
            continue
        match form:
            case 14 | 15:
                where, value = (g, 0, j), r2(g, j)
            case 16:
                where, value = (g, b, j), get(s, 0, 32 * u + 16 * b + k)
            case 17:
                where, value = (s, 0, 32 * u + 16 * b + k), r4(b, j)
            case 19:
                where, value = (0, 0, j), r8(j)
            case 20 | 25:
                where, value = (g, b, j), get(s, 0, 16 * u + k)
            case 21:
                where, value = (s, 0, 16 * u + k), r8(j)
            case 22:
                where, value = (g, b, j), get(0, 0, dealt)
            case 23:
                where, value = (0, 0, dealt), get(g, b, j)
            case 24:
                where, value = (s, 0, 16 * u + k), get(0, 0, j)
            case _:
                where, value = (g, b, j), get(g, b, j)
        done[cell(target, *where)] = value
    return done

"""Random programs as a simple compiler writes them: few places, used again and again.

The same expressions, copies and transfers recur, so that every rewrite finds something to do.
"""

_UNARY = ["lpassa", "ipassa", "fvpassa", "dvpassa", "iinc", "linc", "msr", "ffloor", "fbfn"]
_BINARY = ["iadd", "ladd", "lxor", "isub", "ior", "fmax", "fvadd", "fvmul", "dvadd", "ilsl"]
_MASKS = ["/$imr1", "/$imr2", "/1010", "/0111"]
_TRANSFERS = [
    "l2bmd $lb{u} $lc{v}\nmvp/n256 $lc{v}@.0 $d{w}\nmvp/n256 $lc{v}@.1 $d2048",
    "mvp/n256 $d{w} $lc{v}@.0\nmvp/n256 $d2048 $lc{v}@.1\nl2bmd $lc{v} $lb{u}",
    "mvp/n256 $d{w} $lc{v}@.0",
    "mvp/n256 $lc{v}@.0 $d{w}",
    "mvb2/n256 $d{w} $lc{v}",
    "mvb2/n256 $d0 $lc0\nmvb2/n256 $d256 $lc256",
    "mvrffadd/n256 $lc{v} $d{w}",
    "mvp/n256 $d{w}@1 $p0@0\nmvb/n256 $p0@0 $lc{v}",
    "l2bmb $lc{v} $lb{u}",
    "l2bmb@2 $lc{v} $lb{u}",
    "l2bm@1 $lb{u} $lc{v}",
    "l2bmd $lb{u} $lc{v}",
    "l2bmd $lc{v} $lb{u}",
]
_KEPT = ["$ln0:16", "$lm0:8", "$lr0:8", "$ls0v", "$d0:512", "$lc0:256", "$lb0:64", "T", "$omr1"]


def _operand(chance, memory, length=None):
    length = length or chance.choice([1, 2, 2, 2, 2, 4])
    start = 4 * length * chance.randrange(2)
    listed = ",".join(str(length * chance.randrange(6)) for _ in range(4))
    address = chance.choice([f"{start}v"] * 8 + [f"{start}", f"[{listed}]", f"{start % 8}v4"])
    return "$t" if memory == "t" else f"${'l' * (length // 2)}{memory}{address}"


def _lines(chance):
    a, b, out = chance.sample("rsmnt", 3)
    out = chance.choice([out, out, a if a in "rs" else out])
    x, y, z = (_operand(chance, each) for each in (a, b, out))
    mask = chance.choice(_MASKS) + "p" * z.startswith("$ll") if chance.random() < 0.15 else ""
    unary, binary = chance.choice(_UNARY), chance.choice(_BINARY)
    forward = "$mauf" if "v" in binary else "$aluf"
    places = {"u": 64 * chance.randrange(2), "v": 256 * chance.randrange(2)}
    places["w"] = 256 * chance.randrange(2)
    p, q, r = chance.sample("rsmn", 3)
    step, matrix = chance.choice([4, 1]), chance.choice("xy")
    return chance.choice(
        [
            *[f"{unary} {x} {z}{mask}"] * 3,
            *[f"{binary} {x} {y} {z}{mask}"] * 3,
            f"{binary} {x} {y} $nowrite\n{unary} {forward} {z}{mask}",
            f"{binary} {x} {y} {z}; {'msl' if 'v' in binary else 'fvpassa'} {x} $omr2",
            f"{binary}{chance.choice(_MASKS)} {x} {y} {z}",
            f"isub {x} {y} $omr{chance.randrange(1, 3)}",
            chance.choice(["zero", 'imm f"1.5"', 'imm i"1"', 'immu f"2"'])
            + f" {_operand(chance, chance.choice('rsnt'))}",
            "\n".join(  # two halves of one vector
                f"{unary} ${p}{k}v $t\n{binary} $t ${q}{chance.choice([f'{k}v', k])} "
                f"${r}{k if step > 1 else k // 4}v{1 if step > 1 else 2}"
                for k in (0, 4)
            ),
            f"lpassa $l{p}0v $l{q}0v\nlpassa $l{p}8v $l{q}8v",
            "\n".join(f"linc $l{p}0 $t\nladd $t $l{q}{k} $l{r}{k}" for k in (0, 2, 6)),
            f"fbfn {x} $nowrite\nfmwrite $aluf $l{matrix}0\nfmwrite $l{p}0v $l{matrix}4",
            f"fbfn {x} $nowrite\nfmmul $l{matrix} $aluf {z}",
            f"fmread $l{matrix}0 {z}",
            f"l1bmm@0 {x} $lb{places['u']}",
            f"l1bmd {x} $lb{places['u']}",
            f"l1bmm $llb{places['u']} {_operand(chance, out, 4)}",
            f"l1bmd $lb{places['u']} {_operand(chance, out, 2)}",
            f"l1bmrffadd {x} $lbi\nl1bmm $lbi {z}",
            *[chance.choice(_TRANSFERS).format(**places)] * 3,
            f"d get $l{p}0n0c0b0m0p1 2" if chance.random() < 0.3 else "nop",
        ]
    )


def program(chance, length):
    """The source, and some places to keep."""
    pieces = []
    for _ in range(length):
        pieces.append(chance.choice(pieces) if pieces and chance.random() < 0.2 else _lines(chance))
    return "\n".join(pieces), chance.sample(_KEPT, chance.randrange(6))

"""Instruction selection against the engine, on edge and random values."""

import random
from itertools import count

import numpy as np
import pytest

import vsm
from tests.optimizer.test_optimize import code
from vsm.optimizer.selection import integers, terms
from vsm.optimizer.selection.constants import making
from vsm.optimizer.selection.rules import RULES, Results
from vsm.optimizer.selection.terms import alu, apply, constant, in_all_lanes, negated, variable

WIDTHS = 16, 32, 64
X, Y, Z = map(variable, range(3))
LANES = 4 * 64  # the cycles of the PEs of one L1B


def long_words(seed):
    """Edges of integers and floats of each width, then random bits."""
    edges = [
        in_all_lanes(sign << width - 1 | rest, width)
        for width, fraction in zip(WIDTHS, (9, 23, 52), strict=True)
        for top in [(1 << width - 1) - 1]
        for infinity in [top >> fraction << fraction]
        for rest in (0, 1, 2, 1 << fraction, infinity - 1, infinity, top - 1, top, top >> 1)
        for sign in (0, 1)
    ]
    chance = random.Random(seed)
    found = chance.choices(edges, k=64) + edges
    return np.array(found + [chance.getrandbits(64) for _ in range(LANES - len(found))], np.uint64)


def run(found, inputs):
    """The long words and the flags that the engine gives for each term."""
    machine, lines, places = vsm.Machine(), [], {}
    free = count(8 * len(inputs), 8)
    for k, values in enumerate(inputs):
        machine.set("LM0", 8 * k, values.reshape(16, 4, 4), at="n0c0b0")

    def place(term):
        if term.kind == terms.NEGATED:
            return place(term.inputs[0])
        if term.kind == terms.VARIABLE:
            return f"$lm{8 * term.value}v"
        if term not in places:
            output = next(free)
            if term.is_constant:
                places[term] = f"$lm{output}v"
                for k, word in enumerate(divmod(term.value, 1 << 32)):
                    lines.extend([f'imm ui"{word}" $r0', f"lpassa $r0 $m{output + k}v2"])
            else:
                compute(term)
        return places[term]

    def compute(term):
        sources = list(map(place, term.inputs))
        operands = [f'ui"{term.value}"'] * term.kind.startswith("imm")
        for each, source, port in zip(term.inputs, sources, ("$lr8v", "$ls8v", "$t"), strict=False):
            lines.append(f"lpassa {source} {port}")
            operands.append("-" * (each.kind == terms.NEGATED) + port)
        places[term] = f"$lm{next(free)}v"
        lines.append(f"{term.kind} {' '.join(operands)} $lr16v $omr1")
        lines.append(f"lpassa $lr16v {places[term]}")

    for k, term in enumerate(found):
        compute(term) if term.opcode else place(term)
        lines += [f"lpassa {place(term)} $ln{16 * k}v", f'imm/$imr1 i"-1" $ln{16 * k + 8}v']
    machine.run(vsm.assemble("\n".join(lines), check=False))
    words = machine.get("LM1", 0, 8 * len(found), at="n0c0b0", dtype="ULong").reshape(64, -1, 2, 4)
    return [(words[:, k, 0].ravel(), words[:, k, 1].ravel()) for k in range(len(found))]


def integer_term(chance, names):
    width, pool = chance.choice(WIDTHS), [X, X, Y][: chance.choice((1, 3))]
    for _ in range(chance.randint(1, 6)):
        name, own = chance.choice(names), width if chance.random() < 0.9 else chance.choice(WIDTHS)
        inputs = [pool[-1]]
        if name.removeprefix("u") in ("lsl", "lsr", "bsl", "bsr"):
            inputs = [
                chance.choice(pool),
                chance.choice((1, 3, 8, own // 2, own - 1, own, own + 3)),
            ]
        elif name not in ("inc", "dec", "not"):
            inputs += [chance.choice([*pool, *pool, 0, 1, -1, 2, 1 << own - 1, 0xFF00, -256])]
            chance.shuffle(inputs)
        pool.append(alu(name, own, *inputs))
    return pool[-1]


def single(number):
    return constant(in_all_lanes(int(np.float32(number).view(np.uint32)), 32))


def float_term(chance):
    letter, width = chance.choice((("f", 32), ("f", 32), ("d", 64)))
    if chance.random() < 0.3:
        return apply(letter + chance.choice(("max", "min")), *chance.sample([X, constant(0)], 2))

    def operand(x):
        flipped = alu("xor", width, x, 1 << width - 1)
        passed = apply(f"{letter}vpassa", chance.choice((x, negated(x))))
        own = chance.choice([x, x, flipped, passed, single(chance.choice((0, -0.0, 1, -1, 2, -2)))])
        return chance.choice((own, negated(own)))

    name, arity = chance.choice((("vpassa", 1), ("vadd", 2), ("vmul", 2), ("vfma", 3)))
    half = chance.choice("ud") * (letter == "d" and name in ("vmul", "vfma"))
    return apply(letter + name + half, *map(operand, (X, Y, Z)[:arity]))


def packing_term(chance):
    width = chance.choice(WIDTHS)
    high = chance.choice((alu("add", width, X, X), alu("lsl", width, X, 1)))
    low = alu(chance.choice(("ulsr", "lsr")), width, Y, width - 1)
    return alu(chance.choice(("or", "xor", "add")), chance.choice(WIDTHS), high, low)


def copying_term(chance):
    """Variables 3 and 4 are results of the MAU."""
    word = chance.choice((0, 1, 1 << 31, 0x3F800000, 0x7F800001, 0x00800000, 0xFF7FFFFF))
    source = chance.choice((X, variable(3, "f"), variable(4, "d"), constant(word << 32 | word)))
    copies = [apply(each, source) for each in ("lpassa", "fvpassa", "dvpassa")]
    return chance.choice([*copies, apply("imm", value=word), apply("immu", value=word)])


def constant_term(chance):
    name = chance.choice(("add", "sub", "umax", "min", "lsr", "ulsr", "bsl", "packbit"))
    return alu(name, chance.choice(WIDTHS), *(constant(chance.getrandbits(64)) for _ in "xy"))


SUMS = ["add", "uadd", "sub", "usub", "inc", "dec", "not", "lsl"]
MOVES = ["and", "or", "xor", "add", "not", "lsl", "lsr", "ulsr", "bsl", "bsr"]
MAKERS = [
    lambda chance: integer_term(chance, SUMS),
    lambda chance: integer_term(chance, MOVES),
    float_term,
    packing_term,
    copying_term,
    constant_term,
]


@pytest.fixture(scope="module")
def inputs():
    found = [long_words(seed) for seed in range(3)]
    return found + [data for data, _ in run([apply("fvpassa", X), apply("dvpassa", X)], found)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_keeps_what_it_says(rule, inputs):
    chance, pairs = random.Random(0), {}
    for _ in range(3000):
        term = chance.choice(MAKERS)(chance)
        pairs.update(dict.fromkeys((term, x) for x in rule.rewrite(term) if x is not term))
        if len(pairs) >= 60:
            break
    assert len(pairs) >= 5
    pairs = list(pairs)
    for start in range(0, len(pairs), 20):
        own = pairs[start : start + 20]
        results = run([each for pair in own for each in pair], inputs)
        for pair, before, after in zip(own, results[::2], results[1::2], strict=True):
            for k, kind in enumerate((Results.DATA, Results.FLAGS)):
                assert kind not in rule.keeps or (before[k] == after[k]).all(), (kind, pair)


def test_the_ways_to_a_constant():
    edges = [(1 << k) + step for k in (0, 1, 24, 25, 31, 32, 63) for step in (-1, 0, 1)]
    numbers = [x % (1 << 64) for each in edges for x in (each, -each)] + long_words(0)[
        64:
    ].tolist()[:70]
    for number, (data, _) in zip(numbers, run(list(map(making, numbers)), []), strict=True):
        assert (data == number).all()
    assert [making(x).size for x in (0, 2, (1 << 64) - 5, (1 << 63) - 1)] == [1, 2, 2, 1]


@pytest.mark.parametrize("kind", "iu")
@pytest.mark.parametrize("width", WIDTHS)
def test_factors_and_divisors_are_numpys(width, kind):
    dtype, chance = np.dtype(f"{kind}{width // 8}"), random.Random(width)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    numbers = [0, 1, 2, 3, 7, 10, 1000, most, most // 2 + 2, least, chance.randint(least, most)]
    for number in numbers + [-1, -4, -7] * (kind == "i"):
        ends = [end // (number or 1) * number for end in (least, most, chance.randint(least, most))]
        near = [(each + step) % (1 << width) for each in (*ends, number) for step in (-1, 0, 1)]
        words = long_words(number)
        words[: len(near)] = [in_all_lanes(each, width) for each in near]
        found = [integers.product(X, number, width)]
        found += [f(X, number, width, kind == "i") for f in (integers.quotient, integers.remainder)]
        x, y = words.view(dtype), dtype.type(number)
        with np.errstate(all="ignore"):
            for (data, _), wanted in zip(run(found, [words]), (x * y, x // y, x % y), strict=True):
                assert (data.view(dtype) == wanted).all(), number


def program(chance):
    """Of integer work on few places, so that operands are overwritten and meet at ports."""
    letter, size = chance.choice("sil"), chance.choice(("l", "l", ""))
    places = [f"${size}{each}" for each in ("r0v", "r8v", "s0v", "m0v", "m8v", "n0v", "s8")]
    lines, last = [], places[3]
    while len(lines) < 12:
        output = chance.choice(places)
        name = chance.choice([*SUMS, *MOVES, "imm", "imm", "passa", "mau"])
        x, y = chance.choice((last, last, last, "$msb1", "$peid")), chance.choice(places)
        head = "u" * (name[0] == "u") + letter + name.removeprefix("u")
        if name == "imm":
            head, operands = "imm", f'i"{chance.choice((0, 1, -1, 2, 8, 1 << 30))}"'
        elif name == "mau":
            head, operands = chance.choice((("fvpassa", f"-{last}"), ("fvmul", f"{last} {y}")))
        else:
            operands = x if name in ("inc", "dec", "not", "passa") else f"{x} {y}"
        flush, after = chance.choice(
            [("", "")] * 8 + [("/0110", ""), ("", " $omr1"), ("", "/$imr1"), ("", "/0011")]
        )
        if not vsm.check(line := f"{head}{flush} {operands} {output}{after}"):
            lines.append(line)
            last = output
    return "\n".join([*lines, f"lpassa {last} $t", "lpassa $t $ln16v"])


@pytest.mark.parametrize("seed", range(40))
def test_programs_pass_the_safety_check(seed):
    assert not vsm.check(vsm.optimize(program(random.Random(seed)), keep="LM1", effort=seed % 2))


def vectors(number, lines):
    return "\n".join(lines.format(8 * k).replace(" / ", "\n") for k in range(number))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('imm i"1" $r0\n' + vectors(2, "iadd $lm{0}v $r0 $ln{0}v"), 4),  # only one lane gets 1
        ('imm i"1" $r0\n' + vectors(2, "iadd $m{0}v $r0 $n{0}v"), 1),
        (vectors(1, "linc $lm{0}v %a / linc %a $ln{0}v"), 2),
        (vectors(5, "linc $lm{0}v %a / linc %a $ln{0}v"), 7),  # now a constant pays
        (
            vectors(
                4, "iadd $lm{0}v $lm{0}v %a" + " / iadd %a $lm{0}v %a" * 5 + " / lpassa %a $ln{0}v"
            ),
            9,
        ),
        ("zero %a\n" + "".join(f"lpassa %a $ln{2 * k}\nlinc %a %a\n" for k in range(8)), 8),
        ("iinc $lm0v $ln0v/1100\niinc $lm8v $ln0v/0011", 1),
        ('imm i"5" %a\nimmu i"9" %b\nlxor %a %b $ln0v', 2),
    ],
)
@pytest.mark.parametrize("effort", [0, 1])
def test_a_rule_applies_only_where_it_pays(source, words, effort):
    assert len(code(vsm.optimize(source, keep="LM1", effort=effort))) == words


@pytest.mark.parametrize("dtype", ["i2", "u4", "i8"])
def test_the_compiler_multiplies_and_divides_by_constants(dtype):
    def function(x):
        return 7 * x, x // 10, x % 3, (x // -6 if dtype[0] == "i" else x // (2**32 - 5))

    x = long_words(0).view(dtype)
    kernel = vsm.compile(function, x, effort=0)
    assert "ftoi" not in kernel.source
    for found, wanted in zip(kernel(x), function(x), strict=True):
        assert (found == wanted).all()


def test_the_mau_clears_two_long_words_beside_a_busy_alu():
    source = "\n".join(f"zero $lln{16 * k}v\niinc $lm{8 * k}v $lr{8 * k}v" for k in range(4))
    assert len(code(vsm.optimize(source, keep=["LM1", "$lr0:16"]))) <= 6

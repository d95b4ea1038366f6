"""Rules H1 to H11, against a model that tracks every address and cycle."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

import vsm

ALL = frozenset(range(8))
# (memory, writer, reader): the rule, and the cycles or steps that it needs.
RACES = {
    ("b", "CAST", "EMIT"): ("H5", 11),
    ("b", "DOWN", "EMIT"): ("H6", 7),
    ("b", "COLLECT", "UP"): ("H7", 11),
    ("b", "COLLECT", "CAST"): ("H7", 11),
    ("r", "PE", "PE"): ("H10", 7),
    ("s", "PE", "PE"): ("H10", 7),
    ("t", "PE", "PE"): ("H11", 7),
}
PORTS = {
    ("c", "UP", "DOWN"): ("H2", 4),
    ("b", "DOWN", "UP"): ("H3", 3),
    ("b", "DOWN", "CAST"): ("H3", 3),
    ("b", "CAST", "UP"): ("H4", 4),
    ("b", "CAST", "CAST"): ("H4", 4),
    ("b", "COLLECT", "EMIT"): ("H8", 3),
    ("m", "PE", "PE"): ("H9", 3),
    ("n", "PE", "PE"): ("H9", 3),
}


class Touch(NamedTuple):
    memory: str
    agent: str
    cells: list  # (cycle, address)
    l1bs: frozenset = ALL


def broken_rules(writes, reads, steps):
    found = set()
    for write in writes:
        for read in reads:
            key = write.memory, write.agent, read.agent
            if write.memory != read.memory:
                continue
            if key in PORTS and write.l1bs & read.l1bs and steps < PORTS[key][1]:
                found.add(PORTS[key][0])
            if key in RACES:
                ready = {address: cycle + RACES[key][1] for cycle, address in sorted(write.cells)}
                if any(4 * steps + cycle < ready.get(address, 0) for cycle, address in read.cells):
                    found.add(RACES[key][0])
    return found


def pe_operand(rng, memory, output):
    if memory == "t":
        pattern = f"{rng.randrange(16):04b}" if output and rng.random() < 0.5 else ""
        cells = [(c, c) for c in range(4) if not pattern or pattern[c] == "1"]
        return "$t" + f"/{pattern}" * bool(pattern), Touch("t", "PE", cells)
    prefix, length = rng.choice([("", 1), ("l", 2), ("ll", 4)])
    size = 512 if memory in "rs" else 4096
    if rng.random() < 0.5:
        starts = [length * rng.randrange(4) for _ in range(4)]
        text = str(starts).replace(" ", "")
    else:
        first, stride = rng.randrange(-2, 3) * length % size, rng.randrange(3) * length
        starts, text = [(first + stride * c) % size for c in range(4)], f"{first}v{stride}"
    cells = [(c, start + word) for c, start in enumerate(starts) for word in range(length)]
    if output and rng.random() < 0.6:
        pattern, wide = f"{rng.randrange(16):04b}", rng.random() < 0.5
        text += f"/{'ll' * wide}{pattern}" + ("" if wide == (length == 4) else "pt"[wide])
        cells = [(c, a) for c, a in cells if pattern[c] == "1" or (not wide and a - starts[c] > 1)]
    return f"${prefix}{memory}{text}", Touch(memory, "PE", cells)


def block(rng, memory, agent, rate, l1bs=ALL):
    size = 8192 if memory == "b" else 32768
    first = rate * rng.randrange(-3, 6) % size
    cells = [(c, (first + rate * c + k) % size) for c in range(4) for k in range(rate)]
    return first, Touch(memory, agent, cells, l1bs)


def l1b_set(rng):
    base, free = rng.randrange(8), rng.randrange(7)
    return f"@{base}/{free}", frozenset(b for b in ALL if b | free == base | free)


def statement(rng, kind):
    """Text, reads and writes. The PE side of a transfer is chosen to meet no rule."""
    if kind in "rstmn":
        source, read = pe_operand(rng, kind, False)
        output, write = pe_operand(rng, kind, True)
        return (f"linc {source} $nowrite", [read]), (f"zero {output}", [write])
    if kind == "EMIT":
        forms = [("l1bmp $lb", 1), ("l1bmm $lb", 4), ("l1bmm $llb", 8), ("l1bmm4 $lb", 16)]
        name, rate = rng.choice([*forms, ("l1bmm4 $llb", 32), ("l1bmd $lb", 64)])
        first, read = block(rng, "b", kind, rate)
        if rate == 1 and first < 8 and rng.random() < 0.5:
            name, read = (
                "l1bmp $llb",
                read._replace(cells=read.cells + [(c, a + 4) for c, a in read.cells]),
            )
        return (f"{name}{first} $nowrite", [read]), None
    if kind == "COLLECT":
        forms = [("l1bmm@1 $aluf $lb", 4), ("l1bmrffadd $aluf $llb", 8), ("l1bmd $aluf $lb", 64)]
        name, rate = rng.choice(
            [*forms, ("l1bmr4liadd $aluf $lb", 16), ("l1bmm4@0 $aluf $llb", 32)]
        )
        first, write = block(rng, "b", kind, rate)
        return None, (f"{name}{first}", [write])
    suffix, l1bs = l1b_set(rng)
    if kind == "DOWN":
        name, far, near = rng.choice([("l2bmb", 16, 16), ("l2bmb2", 64, 16), ("l2bmd", 64, 8)])
        (a, read), (b, write) = block(rng, "c", kind, far), block(rng, "b", kind, near, l1bs)
        text = f"{name}{suffix} $lc{a} $lb{b}"
    elif kind == "UP":
        forms = [(f"l2bm@{min(l1bs)}", 16, 16, {min(l1bs)}), (f"l2bmrlbor{suffix}", 16, 16, l1bs)]
        forms += [("l2bmr2dmax", 16, 64, ALL), ("l2bmd", 8, 64, ALL)]
        name, near, far, l1bs = rng.choice(forms)
        (a, read), (b, write) = block(rng, "b", kind, near, l1bs), block(rng, "c", kind, far)
        text = f"{name} $lb{a} $lc{b}"
    else:
        a, read = block(rng, "b", kind, 16, l1bs)
        b, write = block(rng, "b", kind, 16, ALL - l1bs)
        write = write._replace(cells=[each for each in write.cells if each[1] >= b])  # no wrap
        text = f"l2bmi{suffix} $lb{a} $lb{b}"
    return (text, [read]), (text, [write])


def codes(source):
    return [each.code for each in vsm.check(source.replace(" | ", "\n"))]


PAIRS = [(memory, memory) for memory in "rstmn"] + [("r", "s"), ("m", "n")]
PAIRS += [
    (writer, reader)
    for writer in ("COLLECT", "DOWN", "UP", "CAST")
    for reader in ("EMIT", "DOWN", "UP", "CAST")
]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_every_distance_agrees_with_the_model(first, second):
    rng, seen = random.Random(first + second), Counter()
    for _ in range(100):
        (writer, writes), (reader, reads) = statement(rng, first)[1], statement(rng, second)[0]
        for steps in range(1, 5):
            between = rng.choice(["nop\n", "noforward\nmvnop\n"]) * (steps - 1)
            expected = broken_rules(writes, reads, steps)
            found = vsm.check(f"zero $nowrite\n{writer}\n{between}{reader}")
            assert {each.code for each in found} == expected, (writer, steps, reader)
            if expected:
                least = next(n for n in range(steps, 9) if not broken_rules(writes, reads, n))
                assert found[0].fixes[-1].message.startswith(f"insert {least - steps} nop")
            seen[bool(expected)] += 1
    agents = ("PE", "PE") if len(first) == 1 else (first, second)
    related = any(key[1:] == agents for key in RACES | PORTS) and (
        len(first) > 1 or first == second
    )
    assert seen[True] > 10 if related else not seen[True]


def test_what_l2bmi_drops_at_the_end_of_l1bm_is_no_race():
    assert codes("l2bmi@0 $lb64 $lb8176 | l1bmp $lb0 $lr0v") == []
    assert codes("l2bmi@0 $lb64 $lb8176 | l1bmp $lb8176 $lr0v") == ["H5"]


def h1(pattern):
    lines = {"x": "zero $lr0", "n": "nop", "U": "l2bm@3 $lb0 $lc128"}
    return codes("\n".join([*map(lines.get, pattern), "mvp/n64 $lc128@.0 $d0"]))


@pytest.mark.parametrize(
    "pattern", ["xnU", "xnnU", "xnxnU", "xxnxnnU", "nxxxU", "xxxxxnnU", "x" * 20 + "nnxnnU"]
)
def test_h1_is_a_warning_where_the_vendor_misses_it(pattern):
    assert h1(pattern) == ["W1"]


@pytest.mark.parametrize(
    "pattern",
    ["U", "xxxU", "nnnxxxxU", "xxxxxxnU", "xxnxxnUU"]
    + ["x" * 20 + end for end in ("nnUU", "nnUUUU", "UnU")],
)
def test_h1_is_an_error_elsewhere(pattern):
    assert h1(pattern) == ["H1"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        # H1: regions, and what counts as a step.
        ("l2bm@3 $lb0 $lc128 | mvp/n128 $lc0@.0 $d0", []),
        ("l2bm@3 $lb0 $lc128 | mvp/n192 $lc0@.0 $d0", ["H1"]),
        ("l2bm@3 $lb0 $lc144 | mvp/n64 $lc192@.0 $d0", ["H1"]),
        ("l2bm@3 $lb0 $lc0 | mvp/n128 $lc32704@.0 $d0", ["H1"]),
        ("l2bm@3 $lb0 $lc0 | mvb/n64 $d0 $lc0", []),
        ("l2bm@3 $lb0 $lc0 | mvnop | d get $lc0 1 | mask 0 | nop/0 | mvp/n64 $lc0@.0 $d0", ["H1"]),
        ("l2bmd $lb0 $lc0 | l2bmdars $lc0@.0 $dar0", []),
        # The turnaround register touches no memory.
        ("l1bmd $lr0v $lbi | l1bmd $lb0 $ls0v", []),
        ("l1bmd $lr0v $lbi | l2bm@0 $lb0 $lc0", []),
        ("l1bmd $lr0v $lb0 | l1bmd $lbi $ls0v", []),
        # Base registers, and reads by every unit.
        ("zero $mb | nop | lpassa $lm100 $lr0", ["H9"]),
        ("zero $mb | zero $lm0 | lpassa $ln0 $lr0", []),
        ("zero $lr0v | dmwrite $lr0v $lx0", ["H10"]),
        ("zero $ln0v | l1bmd $ln8v $lb0", ["H9"]),
        ("dmread $lx0 $lr0v | fvpassa $lr0v $nowrite", ["H10"]),
        ("zero $lr0v | d set $lr0 1 l1 | nop; wait i01 | linc $lr0v $ls0v", []),
        ("zero $lr0 | nop; wait i01 | linc $lr0 $ls0", ["H10"]),
        ("zero/1000 $lr0 | nop | linc $lr0 $ls0", ["H10"]),
        ("zero $lr0 | nop | linc $lr0 $ls0/0001", ["H10"]),
        # T as an index, and slots that fixed masks keep apart.
        ("zero $t | lpassa $lmt[0,0,0,0] $lr0", ["H11"]),
        ("zero $t/1000 | lpassa $t $lr0/0100", []),
        ("zero $t/1000 | lpassa $t $lr0/0100 $ls0", ["H11"]),
        ("zero $t/1000 | lpassa $t $lr0/1100", ["H11"]),
        # Mask entries and matrix registers are ready at once.
        ("lpassa $lr0 $omr1 | zero $ls0/$imr1", []),
        ("dmwrite $lr0v $lx0 | dmread $lx0 $ls0v", []),
    ],
)
def test_cases(source, expected):
    assert codes(source) == expected


@pytest.mark.parametrize(
    ("before", "mask", "expected"),
    [
        ("nop", "/$imr1", ["H10"]),
        ("ipassa $m0 $omr1", "/$imr1", ["H10"]),
        ("ipassa $m0 $omr1/1100", "/$imr1", []),
        ("ipassa $m0 $omr1/0010", "/$imr1", ["H10"]),
        ("ipassa $m0 $omr2/1000", "/$imr1", ["H10"]),
        ("ipassa $m0 $omr1/1000 | ipassa $m0 $omr1", "/$imr1", ["H10"]),
        ("ipassa $m0 $omr1/1000 | ipassa $m0 $omr2/$imr1", "/$imr2", []),
        ("ipassa $m0 $omr1/1000 | ipassa $m0 $omr1/$imr1", "/$imr1", []),
        ("ipassa/1000 $m0 $omr1", "/$imr1", ["H10"]),  # flags come from the unflushed result
        ("maskk 24 | ipassa $m0 $omr1 | mask 0", "/$imr1", []),
        ("nop", "/$imr24", []),
        ("nop", "/$imr0", ["H10"]),
        ("masks 24", "", []),
        ("maskr 24", "", ["H10"]),
        ("masks 24", " $r8/1000", ["H10"]),  # any mask of its own suspends the statement
    ],
)
def test_cycles_that_a_mask_leaves_live(before, mask, expected):
    assert codes(f"{before} | zero $s4{mask} | nop | iinc $s4 $n0") == expected


def test_a_step_that_rewrites_its_own_mask_uses_the_old_entry():
    assert codes("ipassa $m0 $omr1/1000 | zero $s4/$imr1 $omr1 | nop | iinc $s4 $n0") == []


def test_a_loop_that_was_harmless_hides_no_later_mistake():
    loop = ["lpassa $lr0v $ls0v", "nop", "lpassa $ls0v $lr0v", "nop"] * 5
    race = vsm.check("\n".join([*loop, loop[0], loop[2]]))
    assert [(each.code, [x.line for x in each.labels]) for each in race] == [("H10", [22, 21])]
    unfilled = vsm.check("\n".join([*loop, "lpassa $lbf $nowrite"]))
    assert [(each.code, [x.line for x in each.labels]) for each in unfilled] == [("F2", [21, 19])]

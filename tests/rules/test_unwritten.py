import random

import pytest

import vsm


def unwritten(source):
    found = vsm.check(source.replace(" | ", "\nnop/3\n"), hardware=True)
    assert all(each.severity == "warning" for each in found)
    return [each.message.split(" is read")[0] for each in found if each.code == "W4"]


ONE_CYCLE = "zero $lr0 | l1bmd $lr0v $lb0"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("linc $lr0 $ls0 | linc $lr0 $ls2", ["GRF0 address 0"]),
        ("linc $lr0v $ls0v | linc $lr8v $ls8v", ["GRF0 address 0"]),
        ("linc $lr0v $ls0v | linc $lr64v $ls8v", ["GRF0 address 0", "GRF0 address 64"]),
        ("zero $r0 | linc $lr0 $ls0", ["GRF0 address 1"]),
        ("zero $lr0v/1110 | linc $lr0v $ls0", ["GRF0 address 6"]),
        ("zero $lr0v | linc $llr[0,4,0,4] $ls0", []),
        ("d set $lm0 1 l1 | linc $lm0 $ls0 | d get $ln0n0 1", []),
        ("zero $r0/$imr3 | zero $r1/$imr4", ["mask entry 3", "mask entry 4"]),
        ("dmread $lx0 $lr0v | zero $lmt", ["matrix register X", "T"]),
        ("mvb/n64 $di0 $lc0", ["the DAR"]),
        ("zero $nowrite | lpassa $mreadf $ls0v", ["matrix register Y"]),
        ("zero $nowrite; dmread $ly0 $nowrite | lpassa $mreadf $ls0v", ["matrix register Y"]),
        # Masked off, replaced or dropped.
        ("zero $lr0 | linc $lr0v $ls0v/1000", []),
        ("zero $lr0 | linc $lr0v $ls0v/1100", ["GRF0 address 2"]),
        ("zero $lr0 | linc/1000 $lr0v $ls0v", []),
        ("linc $lr0 $ls0 | zero $ls0", []),
        ("linc $lr0 $ls0 | d get $ls0n0 1 | zero $ls0", ["GRF0 address 0"]),
        ("linc $lr0 $nowrite", []),
        ("linc $lr0 $nowrite | linc $aluf $ls0", ["GRF0 address 0"]),
        (ONE_CYCLE, ["GRF0 address 2"]),
        (f"{ONE_CYCLE} | l2bm@0 $lb0 $lc0 | mvp/n64 $lc0@0.0 $p0@0", []),
        (f"{ONE_CYCLE} | l2bm@0 $lb64 $lc0 | mvp/n64 $lc0@0.0 $p0@0", ["GRF0 address 2"]),
        # The result is zero whatever is read.
        ("lxor $lr0 $lr0 $lr0", []),
        ("lxor $lr0 $ls0 $lr0", ["GRF0 address 0", "GRF1 address 0"]),
        ("zero $ls0 | land $lr0 $ls0 $ln0", []),
        ('imm i"2" $r1 | lpassa $mabid $ls0 | ilsl $ls0 $lr0 $ln0', []),
        ('imm i"2" $r1 | ipassa $mabid $ls0 | ilsl $ls0 $lr0 $ln0', ["GRF0 address 0"]),
    ],
)
def test_unwritten_reads(source, expected):
    assert unwritten(source) == expected


def random_program(rng):
    """It writes some of the first addresses of the GRFs, and leaves one result in LM1."""

    def operand(bank):
        length, prefix = rng.choice([(1, ""), (2, "l"), (2, "l"), (4, "ll")])
        return f"${prefix}{bank}{rng.randrange(0, 8, length)}{rng.choice(['', '', 'v'])}"

    lines = []
    for _ in range(rng.randrange(4, 12)):
        name = rng.choice("lis") + rng.choice(["add", "sub", "xor", "and", "or", "lsl", "bsr"])
        x, target = operand("r"), operand(rng.choice("rs"))
        flush, mask = rng.choice([("", ""), ("", ""), ("/{}1010", ""), ("", "/{}0111")])
        sources = [f"{name}{flush} {x} {y}" for y in (x, operand("s"), operand("s"))]
        sources += ["zero", 'imm i"3"', 'immu i"5"', "lpassa $peid", f"lpassa {x}", f"msl {x}"]
        lines.append(f"{rng.choice(sources)} {target}{mask}".format("ll" * ("ll" in target)))
    # Clearing the GRFs leaves no other result.
    ending = ["zero $llr0v $lls0v", "zero $llr16v $lls16v", "d get $ln0n0c0b0m1p1 8"]
    return " | ".join([*lines, f"lpassa {operand('r')} $lln0v", *ending])


def test_without_a_warning_junk_in_the_memories_changes_no_result():
    rng, quiet = random.Random(1), 0
    while quiet < 30:
        source = random_program(rng)
        if not unwritten(source):
            quiet += 1
            text = source.replace(" | ", "\nnop/3\n")
            assert vsm.Machine().run(text).dump == vsm.Machine(dirty=True).run(text).dump, source

"""Work that is done once for a shape gives what it gives for each statement by itself."""

import gc
import random
import re
import tracemalloc
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

import vsm
from tests.agreement import SHAPES, outcome, start
from tests.generator import seeds
from tests.loops import looped_program
from tests.mixed import mixed_program
from tests.states import differences
from vsm.arch.statements import Step
from vsm.assembler.lint import diagnose
from vsm.assembler.machinecode import binary, read_asm, read_binary
from vsm.assembler.program import listing_of, records
from vsm.encoding.decode import decode
from vsm.encoding.splitting import WordShapes
from vsm.encoding.words import Word
from vsm.engine import engine
from vsm.engine.choice import Choice
from vsm.ir.spaces import SPACES
from vsm.syntax import shapes
from vsm.text.diagnostics import Problem
from vsm.text.source import Source


def line_by_line():
    return mock.patch.object(shapes._Cutter, "cut", lambda self, texts: ())


def content(statement):
    return (statement.expressions, statement.repeat) if isinstance(statement, Step) else statement


def assembled(source):
    """All that the assembler and the checks make of it."""
    found = [vsm.check(source, hardware=True)]
    for mode in "flat", "auto-stride":
        try:
            program = vsm.assemble(source, mode=mode, check=False)
        except vsm.AssemblyError as error:
            found.append(error.diagnostics)
        else:
            statements = list(map(content, listing_of(program).statements))
            found += program.to_asm(), program.warnings, program.board_cycles, statements
    return found


def count_shapes(program):
    return len(set(listing_of(program).statements.shapes))


@given(seeds)
def test_words_and_diagnostics(chance):
    source = looped_program(chance, 30)
    with line_by_line():
        expected = assembled(source)
    assert assembled(source) == expected


@pytest.mark.parametrize("seed", range(12))
def test_runs_also_across_windows(seed, native):
    chance = random.Random(seed)
    source = re.sub(r"(?m)^d get.*", "", looped_program(chance, 40, valid=True))

    def run(name):
        program = vsm.assemble(source, check=False)
        state, facts = outcome(program, start(SHAPES[1], seed), Choice(name))
        return state, (*facts[:-1], facts[-1] and facts[-1][1])

    with line_by_line():
        expected, facts = run("native")
    for name, window in ("native", engine.WINDOW), ("native", 3), ("numpy", 7):
        with mock.patch.object(engine, "WINDOW", window):
            found, own = run(name)
        assert own == facts
        assert differences(found, expected, tuple(SPACES)) == []


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ("linc $lm0v $lr{}v", "linc $lr{}v $ls0v", "H10"),
        ("linc $lm0v $lr[{},2,6,508]", "nop | linc $lr[{},4,2,0] $ls0v", "H10"),
        ("linc $lm0v $llr{}v/1001p", "linc $r{}v510 $ls0v", "H10"),
        ("l2bmb $lc0 $lb{}", "l1bmm4 $lb{} $lr0v", "H6"),
        ("l2bmi@0 $lb0 $lb{}", "nop | l1bmp $lb{} $lr0v", "H5"),
        ("l1bmm4@0 $lr0v $lb{}", "nop | l2bm@0 $lb{} $lc0", "H7"),
        ("l2bm@0 $lb0 $lc{}", "mvp/n64 $lc{}@.0 $d0", "H1"),
    ],
)
def test_hazards_at_each_distance_of_the_addresses(first, second, code):
    size, unit = {"H10": (512, 4), "H1": (32768, 64)}.get(code, (8192, 16))
    near = [unit * k % size for k in range(-5, 6)]
    pairs = [f"{first.format(a)} | {second.format(b)} | nop/3" for a in near[4:7] for b in near]
    source = "\n".join(["zero $t"] * 5 + pairs).replace(" | ", "\n")
    with line_by_line():
        expected = vsm.check(source)
    assert vsm.check(source) == expected
    assert 0 < sum(code in f"{each.code} {each.help}" for each in expected) < len(pairs)


def test_lines_that_differ_in_addresses_tags_and_comments_share_a_shape():
    lines = []
    for k in range(1, 64):
        lines += [
            f"mvp/n64i{k:02x} $d{16 * k}@1 $lc{64 * k}@0.1  # {k}",
            f"fvadd $lm{2 * k}v $lr[0,2,{8 * k},10] $lm{2 * k}v/$imr1; wait i{k:02X}",
            f"{' ' * k}l2bmb\t$lc{16 * k}{' ' * k}$lb{16 * k}; l1bmp $lb{k + 4096} $t ! {k}",
            "nop/2",
        ]
    program = vsm.assemble("\n".join(lines))
    assert count_shapes(program) == 4
    assert count_shapes(read_asm(Source(program.to_asm()))) == 4
    assert count_shapes(read_binary(binary(program), "")) == 4


@pytest.mark.parametrize("mode", ["flat", "auto-stride"])
def test_a_word_is_its_shape_and_row_also_with_flipped_bits(mode):
    chance, known, tried = random.Random(0), WordShapes(), 0
    program = vsm.assemble(mixed_program(0, 150), mode=mode, check=False)
    for _, word, _ in records(program):
        for flips in (0, 1, 3, 10, 30) if word else ():
            places = chance.sample(range(len(word.text()) - 2), flips)
            flipped = Word(word.kind, word.bits ^ sum(1 << each for each in places))
            with suppress(Problem):
                shape, row = known.split(flipped)
                assert shape.word(row) == flipped
                (found,) = listing_of(read_asm(Source(flipped.text()))).statements
                assert content(found) == content(decode(flipped))
                tried += 1
    assert tried > 400


def test_programs_with_other_addresses_leave_nothing_behind():
    def work(first):
        lines = (f"linc $lm{2 * k % 4096}v $lr{8 * k % 512}v" for k in range(first, first + 40))
        source = "\n".join([*lines, f"mvb/n64i01 $d{16 * first} $lc0", "nop; wait i01"])
        vsm.check(source)
        assert vsm.assemble(source).board_cycles > 160

    work(0)
    tracemalloc.start()
    for first in range(100):
        work(40 * first)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000


def test_compiles_leave_no_statement_behind():
    def steps():
        gc.collect()
        return sum(type(each) is Step for each in gc.get_objects())

    counts = []
    for factor in 1.5, 2.5, 3.5:
        vsm.compile(lambda x, factor=factor: x * factor + 1, np.ones(64, "f4"))
        counts.append(steps())
    assert counts[2] <= counts[1]


def test_long_work_ticks_all_along():
    source = "".join(f"linc $lm{2 * k % 4096}v $lr0v\n" for k in range(5000))
    ticks = []
    diagnose(source, "", "flat", True, tick=lambda *x: ticks.append(x))
    stages = sum(done == 0 for done, _ in ticks)
    assert stages >= 6 and len(ticks) >= 5 * (stages - 1)

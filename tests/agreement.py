"""Runs one program on several engines, and compares all that they leave.

`python -m tests.agreement native 20000` does so for many random programs, on all cores: the native
engine against numpy, or `cuda` against the native one.
"""

import random
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from unittest import mock

import numpy as np

import vsm
from tests.generator import Generator
from tests.mixed import mixed_program
from tests.states import differences
from vsm.assembler.machinecode import read_asm
from vsm.assembler.program import listing_of
from vsm.engine import native
from vsm.engine.choice import Choice
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.spaces import SPACES
from vsm.judge.selfcheck import Watcher
from vsm.text.source import Source

NATIVE = [Choice("native", threads) for threads in (1, 2, 7)]
ONE_L2B = Shape((2,), (1,), tuple(range(8)))  # seven threads split it
SHAPES = [ONE_L2B] * 3 + [Shape((0, 3), (0, 1), tuple(range(8)))]
# The first words of each space hold data. The rest must stay zero, or wrap alike.
FILLED = {"r": 96, "s": 96, "m": 96, "n": 96, "t": 16, "b": 3000, "dar": 16}


def start(shape, seed):
    """Floats of one exponent, which are block floats too, or of several, or any bits."""
    rng, state = np.random.default_rng(seed), State(shape, Initial(None, "zero"))
    keep, put = [(0x807FFFFF, 0x3F800000), (0x83FFFFFF, 0x3C000000), (0xFFFFFFFF, 0)][seed % 3]
    for name, count in FILLED.items():
        part = state.array(name)[:, :count]
        part[...] = rng.integers(0, 1 << 32, part.shape, np.uint32) & keep | put
    for name in BLOCK_MEMORIES:
        memory = state.block(name)
        words = rng.integers(0, 1 << 32, (memory.units, 1024, 2), np.uint32) & keep | put
        memory.write(np.arange(memory.units)[:, None], np.arange(1024), words)
    return state


def outcome(program, state, choice):
    """The state, and everything else about the run."""
    listing, dump, fault = listing_of(program), [], None
    engine = Engine(state, host_tags={2}, choice=choice)
    try:
        with mock.patch.object(native, "WORK_PER_THREAD", 1):
            engine.run(listing, Watcher(listing, dump.extend, checks=False))
    except vsm.RunError as error:
        fault = str(error)
    state.move(np.asarray)
    facts = state.steps, state.context, state.stalled, state.invalid, state.updated
    return state, (dump, fault, str(engine.stall), state.finished, state.unreceived, *facts)


def assert_agree(program, choices, make_state, reference=Choice("numpy")):
    expected, facts = outcome(program, make_state(), reference)
    text = listing_of(program).source.text
    for choice in choices:
        found, own = outcome(program, make_state(), choice)
        assert own == facts, (choice, text)
        assert differences(found, expected, tuple(SPACES)) == [], (choice, text)
    return facts[1]


def random_program(seed):
    if seed % 4 == 3:
        return vsm.assemble(mixed_program(seed, 40), check=False)
    chance = random.Random(seed)
    generator = Generator(chance, faults=seed % 4 == 0)
    pieces = [generator.lines(chance.randrange(1, 9)) for _ in range(2)]
    return vsm.assemble("\n".join(pieces[0] + pieces[1]), check=False)


def damaged_program(seed):
    """Machine code with flipped bits, which reaches what no source can say."""
    chance, words = random.Random(seed), []
    for line in vsm.assemble(mixed_program(seed, 30), check=False).to_asm().splitlines():
        for _ in range(chance.choice([1, 4, 30]) * (line[0] in "jm")):
            at = chance.randrange(2, len(line))
            flipped = line[:at] + "10"[int(line[at])] + line[at + 1 :]
            with suppress(vsm.Error):
                line = read_asm(Source(flipped)) and flipped
        words.append(line)
    return read_asm(Source("\n".join(words)))


def check(seed, choices=NATIVE, make=random_program, reference=Choice("numpy")):
    """Returns the fault that all have met, if any."""
    shape = WHOLE_CHIP if seed % 32 == 5 else SHAPES[seed // 4 % len(SHAPES)]
    program = make(seed)
    if shape != WHOLE_CHIP:  # a `d get` reads simulated members only
        listing = listing_of(program)
        lines = listing.source.text.split("\n")
        kept = Source("\n".join(line for line in lines if not line.startswith("d get")))
        program = (
            read_asm(kept) if make is damaged_program else vsm.assemble(kept.text, check=False)
        )
    return assert_agree(program, choices, lambda: start(shape, seed), reference)


def _both(engine, seed):
    choices, reference = (NATIVE, "numpy") if engine == "native" else ([Choice(engine)], "native")
    if seed % 4 == 0:
        check(seed, choices, damaged_program, Choice(reference, 1))
    return check(seed, choices, random_program, Choice(reference, 1))


if __name__ == "__main__":
    engine, count = sys.argv[1], int(sys.argv[2])
    with ProcessPoolExecutor() as pool:
        faults = list(pool.map(partial(_both, engine), range(count), chunksize=8))
    print(f"{count:,} programs agree, of which {sum(map(bool, faults)):,} fault")
    print(f"{len(faults[::4]):,} pieces of damaged machine code agree")

"""An op changes nothing outside its declared writes, and depends on nothing outside its reads.

The declared cells come from `effects`, as every analysis gets them. The engine goes by addresses.
"""

import numpy as np
import pytest
from hypothesis import given

import vsm
from tests.generator import Generator, seeds
from tests.mixed import mixed_program
from vsm.arch.chip import CYCLES, count_within
from vsm.assembler.program import listing_of
from vsm.engine import interpreter
from vsm.engine.initial import Initial
from vsm.engine.shape import Shape
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir import effects
from vsm.ir.lower import filling
from vsm.ir.ops import START, Kind
from vsm.ir.spaces import BASE_BITS, BASES, DAR, FLAGS, SPACES
from vsm.ir.stream import stream

WINDOW = 4096  # long words that are watched at each end of PDM and DRAM
PE_SPACES = [name for name, space in SPACES.items() if space.level == "p"]


class Chip:
    """Each space that an op of this unit could reach, as [member, address, ...]."""

    def __init__(self, op, context, rng):
        above = op.unit in ("L2BM", "l2bmdarw", "MV")
        self.state = State(Shape((0,), (1,), tuple(range(8)) if above else (5,)), Initial())
        self.names = [name for name in SPACES if (name in PE_SPACES) != above or name == "b"]
        self.names += ["bi"] * (not above)
        self.names = [name for name in self.names if name not in "pd" or op.unit == "MV"]
        self.context, self.rng = context, rng

    def addresses(self, name):
        size = SPACES[name].size
        return np.r_[:WINDOW, size - WINDOW : size] if name in "pd" else np.arange(size)

    def get(self, name):
        if name in BLOCK_MEMORIES:
            units = np.arange(count_within("", SPACES[name].level))[:, None]
            return self.state.block(name).read(units, self.addresses(name))
        array = self.state.array(name)
        return array.reshape(len(array), SPACES[name].size, -1).copy()

    def put(self, name, words):
        if name in BLOCK_MEMORIES:
            self.state.block(name).write(
                np.arange(len(words))[:, None], self.addresses(name), words
            )
        else:
            self.state.array(name).reshape(words.shape)[...] = words

    def junk(self, name):
        """Random words that the context allows, most of them floats of like size."""
        words = self.get(name)
        fresh = self.rng.integers(0, 1 << 32, words.shape, np.uint32) & 0x81FFFFFF | 0x3E000000
        if name == FLAGS:
            for entry, live in list(enumerate(self.context.live))[1:]:
                for cycle in range(CYCLES):
                    row = CYCLES * entry + cycle
                    words[:, row] = fresh[:, row] & 15 * (live >> (3 - cycle) & 1)
            return words
        if name in BASES.values():
            return fresh & BASE_BITS * (name[0] in self.context.based)
        return fresh % 64 if name == DAR else fresh

    def declared(self, name, accesses, cells=effects.touched):
        """[member, address]"""
        addresses = self.addresses(name)
        found = np.zeros((len(self.get(name)), len(addresses)), bool)
        for access in accesses:
            if access.space != name:
                continue
            if name in "pd":
                start, count = effects.extent(access)
                inside = (addresses - start) % SPACES[name].size < count
            else:
                bits = cells(access).to_bytes(-(-len(addresses) // 8), "little")
                inside = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
            members = effects.members(access, "c" if name == "b" else "")
            found[sorted(members) if members else slice(None)] |= inside[: len(addresses)] != 0
        return found

    def run(self, op, contents):
        for name, words in contents.items():
            self.put(name, words)
        outcome = interpreter.evaluate(self.state, op)
        pending = interpreter.writes(self.state, op, outcome)
        interpreter.commit(self.state, pending)
        return outcome, pending, {name: self.get(name) for name in self.names}


def check(op, context, rng):
    chip = Chip(op, context, rng)
    first = {name: chip.junk(name) for name in chip.names}
    second = {
        name: np.where(chip.declared(name, op.reads)[..., None], words, chip.junk(name))
        for name, words in first.items()
    }
    (outcome, pending, after), (_, again, other) = (chip.run(op, each) for each in (first, second))
    assert not outcome.result[:, op.words :].any()
    for write, twin in zip(pending, again, strict=True):
        assert np.array_equal(write.values, twin.values)
        assert np.array_equal(write.where.words, twin.where.words)
        assert np.array_equal(write.enable, twin.enable)
    for name in chip.names:
        changed = (after[name] != first[name]).any(axis=-1)
        assert not (changed & ~chip.declared(name, op.outputs)).any(), name
        if name not in "pd" and (name != "c" or op.unit == "MV"):  # one L2B is simulated
            sure = chip.declared(name, op.outputs, effects.overwritten)
            assert np.array_equal(after[name][sure], other[name][sure]), name


def check_program(text, seed):
    statements = listing_of(vsm.assemble(text, check=False)).statements
    rng = np.random.default_rng(seed)
    for lowered in stream(statements, START):
        for op in filling(lowered).ops if rng.random() < 0.3 else lowered.ops:
            if op.kind != Kind.DATA and not lowered.trap:
                check(op, lowered.before, rng)


@given(seeds)
def test_random_statements(chance):
    check_program("\n".join(Generator(chance).lines(6)), chance.getrandbits(32))


@pytest.mark.parametrize("seed", range(4))
def test_programs_that_mix_all_units(seed):
    check_program(mixed_program(seed, 30), seed)


@pytest.mark.parametrize(
    "source",
    [
        "l2bmi@0 $lb64 $lb8176",
        "l2bmi@0/6 $lb8176 $lb64",
        "l1bmm4 $llb8160 $llr0v",
        "l1bmp $llb8184 $llm4092vj2/0110p",
        "ipassa $r0 $omr3/1001 | zero $lls508v/$imr3p $t/$imr3",
        "lpassa $lr0 $lnb/$imr1 | lpassa $lln8v $llmt4v",
        "linc $lr0 $mb $nb | zero $mb $nb/0100 | lpassa $lm0v $ln0v",
        'linc $lr0 $lmb $nb | immu i"4" $lnb | lpassa $lm0v $ln0v',
        "mvb4/n128nd1 $di1022 $lc32704",
        "mvd/n64 $lc0 $p524224@2",
        "l2bmdars $lc32704@.1 $dar1022; l2bmdarw | l2bmdarw",
    ],
)
def test_the_edges(source):
    check_program(source.replace(" | ", "\n"), 0)

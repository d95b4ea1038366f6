"""Draws pairs of layouts, with copies and reductions, and checks the move between them.

python -m tests.compiler.moves FIRST LAST    runs the seeds in that range
"""

import random
import sys
from math import prod

import numpy as np

import vsm
from vsm.compiler.layout.placement import Placement, transfer_function
from vsm.compiler.layout.sharding import Bit, bit_count, factors_of, level_bits
from vsm.compiler.link import linker, padding
from vsm.compiler.link.routines import Library
from vsm.compiler.link.unroll import unrolled
from vsm.compiler.machine.buffers import Buffer, Ref
from vsm.compiler.origin import here
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.tensor.form import UNSIGNED
from vsm.compiler.tile.form import Copy, Section, TileProgram
from vsm.compiler.tile.lowering import Selector, with_calls
from vsm.compiler.tile.memory import new_arenas, with_memory, workspace

LEVELS = "PE", "MAB", "L1B", "L2B"
MEMBERS = {"b": LEVELS[2:], "c": LEVELS[3:]}
PARTIAL = [("MAB", 0, 4), ("MAB", 0, 2), ("L1B", 0, 3), ("L1B", 1, 2), ("L2B", 0, 1), ("L2B", 1, 3)]


def moved(source, destination, objective="cycles", searches=False):
    """The program that moves one placement to another. Both have buffers at given addresses."""
    arenas, ends = new_arenas(), (source.buffer, destination.buffer)
    for each in ends:
        arenas[each.place].take(range(each.address, each.address + each.size))
    space = workspace(arenas, 0)
    mover = Mover(space.room, space.registers, objective, searches)
    section = Section(0, here(), (), (Copy(source, destination, tuple(map(Ref, ends))),))
    calls = with_calls(TileProgram((section,), ends), mover, Selector(space.registers), None)
    program, library = with_memory(calls, space, mover), Library(space)
    program.verify()
    instances = unrolled(program)
    routines = linker.Routines.of(instances, library, 0)
    given = padding.given_cells([source.for_move().at(source.buffer.address + source.layout.base)])
    return linker.by_blocks(routines, program.sections, given, None).text


def draw(rng, shape, width, place, taken=()):
    """A layout that gives the index's bits to some members, and the rest to addresses."""
    levels = LEVELS if place in "mn" else MEMBERS.get(place, ())
    free = [bit for level in levels if rng.random() < 0.85 for bit in level_bits(level)]
    free += level_bits("L2B")[1:] * (place == "d" and rng.random() < 0.6)
    free = [*level_bits("W", 64 // width)[: bit_count(64 // width)], *free] if width < 64 else free
    free, count = [bit for bit in free if bit not in taken], sum(map(bit_count, shape))
    members = min(len(free), max(0, count - rng.randint(0, 4)))
    bits = free[:members] if rng.random() < 0.6 else rng.sample(free, members)
    bits += [Bit("", 1 << k) for k in range(count - members)]
    if rng.random() < 0.5:
        rng.shuffle(bits)
    turn = rng.randint(0, count)
    bits = iter(bits[turn:] + bits[:turn])
    axes = tuple(factors_of([next(bits) for _ in range(bit_count(n))], n) for n in shape)
    layout = ChipLayout(place, axes, shape, width)
    return Placement(Buffer(place, layout.footprint.stop, 0), layout)


def fits(placement):
    return placement.buffer.size <= {"m": 1024, "n": 1024, "b": 2048, "c": 8192}.get(
        placement.place, 1 << 22
    )


def check(seed, machine, most_bits=15):
    rng = random.Random(seed)
    width, kinds = (
        rng.choice([32, 32, 32, 64, 16]),
        rng.choice(["mn"] * 4 + ["md", "dn"] * 2 + ["dd", "bn", "mc"]),
    )
    while True:
        shape = tuple(rng.choice([1 << rng.randint(0, 11), rng.randint(1, 300)]) for _ in "ij")
        partial = set()
        for level, first, last in rng.sample(PARTIAL, rng.randint(0, 2) * (kinds[0] == "m")):
            partial |= {*level_bits(level)[first:last]}
        source, destination = (
            draw(rng, shape, width, kinds[0], partial),
            draw(rng, shape, width, kinds[1]),
        )
        if fits(source) and fits(destination) and prod(shape) << len(partial) <= 1 << most_bits:
            break
    dtype = UNSIGNED[width]
    function = transfer_function("add", dtype, partial) if partial else ""
    source = source._replace(partial=frozenset(partial), function=function)
    if kinds == "dd":
        destination = destination._replace(buffer=Buffer("d", destination.buffer.size, 1 << 22))
    if kinds[1] == "n":
        used = {
            bit
            for x in destination.layout.factors
            for bit in level_bits(x.level or "W", x.size * x.stride)
            if bit.stride >= x.stride
        }
        idle = [
            bit
            for level in LEVELS
            if rng.random() < 0.5
            for bit in level_bits(level)
            if bit not in used
        ]
        destination = destination._replace(copies=frozenset(idle))
    before, after = source.for_move(), destination.for_move(is_destination=True)
    values = np.random.default_rng(seed).integers(0, 1000, before.shape).astype(f"u{width // 8}")
    program = moved(source, destination)
    machine.write(str(before), values)
    machine.run(program)
    base = destination.buffer.address
    found = machine.read(str(after), dtype.name, base=base, shape=after.shape)
    np.testing.assert_array_equal(found, np.broadcast_to(values.sum(0, values.dtype), after.shape))
    return program


if __name__ == "__main__":
    used = vsm.Machine(dirty=True, hardware=True)
    for each in range(*map(int, sys.argv[1:])):
        print(each, end="\r", flush=True)
        check(each, used, 21)

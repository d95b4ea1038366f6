"""Moves between any two layouts, and the views of a layout that need no move."""

import random
from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
import pytest

import vsm
from tests.compiler import moves
from vsm.arch import PLACES
from vsm.compiler.layout.placement import Placement, level_copies, viewed
from vsm.compiler.layout.sharding import level_bits
from vsm.compiler.machine.buffers import Buffer, in_pe
from vsm.compiler.relayout.layouts import ChipLayout, levels_of
from vsm.compiler.tensor.form import UNSIGNED
from vsm.compiler.tensor.index import Affine
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor


def first_copy(layout):
    """Only member 0 of each replicated level."""
    ones = tuple(Factor(1, level, 1) for level in layout.replicated)
    return replace(layout, axes=(ones + layout.axes[0], *layout.axes[1:]))


def draw_layout(chance, shape, width, place=None, odd=False):
    """Each axis takes factors until it holds its size."""
    place = place or chance.choice("mmmnnrsbcpdd")
    left = {level: SPLITS[level][0] for level in levels_of(place)}
    left = {"L2B": 4} if place in "pd" else left
    left[LANE] = 64 // width
    axes = [[] for _ in shape]
    for k, size in enumerate(shape):
        while size > 1:
            levels = [level for level in left if left[level] > 1]
            level = chance.choice([ADDRESS, ADDRESS, *levels])
            sizes = [n for n in (2, 3, 4, 5, 8, 16) if n <= left.get(level, 16) and n < 2 * size]
            factor = chance.choice([n for n in sizes if odd or n & n - 1 == 0])
            axes[k].insert(0, [factor, level, 0])
            if level != ADDRESS:
                left[level] //= factor
            size = -(-size // factor)
    factors = [factor for axis in axes for factor in reversed(axis)]
    if chance.random() < 0.6:
        chance.shuffle(factors)
    strides = {"L2B": 2 if place in "pd" else 1}
    for factor in factors:
        size, level, _ = factor
        factor[2] = strides.get(level, 1)
        if level == ADDRESS and chance.random() < 0.1:
            factor[2] += chance.choice((1, factor[2])) if odd else factor[2]
        elif left.get(level, 1) > 1 and chance.random() < 0.2:
            factor[2], left[level] = 2 * factor[2], left[level] // 2
        strides[level] = factor[2] * size
    found = tuple(tuple(Factor(*factor) for factor in axis) for axis in axes)
    layout = ChipLayout(place, found, tuple(shape), width)
    if layout.extent > PLACES[place].size // 16:
        return draw_layout(chance, shape, width, odd=odd)
    return first_copy(layout) if chance.random() < 0.2 else layout


def some_copies(layout):
    """The first and the last member of each replicated level."""
    axis = tuple(Factor(2, level, SPLITS[level][0] - 1) for level in layout.replicated)
    return replace(layout, axes=(axis, *layout.axes), shape=(1 << len(axis), *layout.shape))


@cache
def dirty_machine():
    """One for all cases, since junk takes long to make. What each leaves is junk to the next."""
    return vsm.Machine(dirty=True)


def read(machine, layout, dtype):
    return machine.read(str(layout), dtype, base=layout.address, shape=layout.shape)


def neighbours(machine, layout):
    """The long words around and between those that a move to `layout` may overwrite."""
    own = {address for run in layout.runs() for address in run}
    first = min(own) - 1
    scale, title = 1 + in_pe(layout.place), PLACES[layout.place].title
    at = {"p": "n0c0b0", "b": "n0c0", "c": "", "n": ""}[PLACES[layout.place].level]
    words = machine.get(title, scale * first, max(own) + 2 - first, at=at, dtype="ULong")
    return np.delete(words, [address - first for address in own], axis=-1)


def draw_shape(chance, odd):
    sizes = (1, 2, 3, 5, 7, 12, 13, 16, 20) if odd else (1, 2, 4, 8, 16, 32, 64, 6, 24)
    while True:
        shape = tuple(chance.choices(sizes, k=chance.randint(1, 3)))
        if prod(shape) <= (400 if odd else 2048):
            return shape


def bits(seed, shape, width):
    return np.random.default_rng(seed).integers(0, 1 << width, shape, f"u{width // 8}")


def placed(layout, start=0):
    """In a buffer of its own, which has a margin on both sides."""
    buffer = Buffer(layout.place, layout.footprint.stop + 2 * layout.block, start)
    return Placement(buffer, layout, level_copies(layout))


def check_copy(source, destination, values, **options):
    """The destination gets the values in all its copies, and nothing around it changes."""
    machine, dtype = dirty_machine(), UNSIGNED[source.layout.width].name
    program = moves.moved(source, destination, **options)
    first, last = (x.layout.at(x.buffer.address + x.layout.base) for x in (source, destination))
    machine.write(str(first), values, base=first.address, dtype=dtype)
    before = neighbours(machine, last)
    machine.run(program)
    assert np.array_equal(neighbours(machine, last), before)
    assert np.array_equal(read(machine, first, dtype), values)
    found = read(machine, some_copies(last), dtype)
    assert np.array_equal(found, np.broadcast_to(values, found.shape))
    return program


@pytest.mark.parametrize("seed", range(10))
def test_any_layout_in_any_memory_to_any_other(seed):
    chance = random.Random(seed)
    odd, width = chance.random() < 0.3, chance.choice((16, 32, 32, 64))
    shape = draw_shape(chance, odd)
    own, ends, start = tuple(1 if chance.random() < 0.15 else n for n in shape), [], 0
    for each in own, shape:
        layout = draw_layout(chance, each, width, odd=odd)
        shift = chance.choice((0, 1, 3, 16)) if odd else 0
        ends.append(placed(layout.at(max(2, layout.block) + shift), start))
        same = ends[0].place if len(ends) == 1 else ""
        start = -(-ends[0].buffer.size // 64) * 64 * bool(same)
    if ends[0].place != ends[1].place:
        ends[1] = placed(ends[1].layout)
    objective = "words" if seed % 2 else "cycles"
    check_copy(*ends, bits(seed, own, width), objective=objective, searches=seed % 2)


@pytest.mark.parametrize("seed", range(8))
def test_copies_and_reductions_on_the_way(seed):
    moves.check(seed, dirty_machine())


def test_a_tensor_too_large_to_rearrange_in_the_pes_is_transposed():
    spread = "(8_L1B:1, 16_MAB:1, 4_PE:1, 2_W:1)", "(8_L2B:1, 256:1)"
    source = ChipLayout.parse(f"({spread[1]}, {spread[0]})@LM0", 32, 4, (2048, 1024))
    axes = f"((2:256, {spread[0][1:]}, (8_L2B:1, 128:1))@LM1"
    check_copy(placed(source), placed(ChipLayout.parse(axes, 32, 4)), bits(0, source.shape, 32))


def test_a_sum_that_every_mab_gets_turns_around():
    layout = ChipLayout.parse("((4:1, 4_PE:1, 2_W:1))@LM0", 32)
    mabs = frozenset(level_bits("MAB"))
    source = placed(layout)._replace(partial=mabs, function="ffadd")
    program = moves.moved(source._replace(copies=source.copies - mabs), placed(layout.at(2, "n")))
    assert program.splitlines()[-2:] == ["l1bmrffadd $lm0v $lbi", "l1bmm $lbi $ln4v"]


@pytest.mark.parametrize("inward", [True, False])
def test_rows_spread_over_all_mabs_at_the_rate_of_l2bm(inward):
    spread = ChipLayout.parse("((8_L2B, 8:1, 8_MAB:2, 8_L1B), (2_MAB, 4_PE, 2_W))@LM0", 32, 4)
    ends = placed(ChipLayout.row_major("d", (4096, 16), 32).at(64)), placed(spread)
    program = check_copy(*ends[:: 1 if inward else -1], bits(0, (4096, 16), 32))
    # Each L2B moves 4,096 long words, 256 a step, and has an MV of its own.
    assert (program.count("l2bmd"), program.count("mvp")) == (16, 8)


@pytest.mark.parametrize("seed", range(5))
def test_views_agree_with_numpy(seed):
    chance, found = random.Random(seed), 0
    for _ in range(100):
        layout = draw_layout(chance, draw_shape(chance, True), 32, odd=chance.random() < 0.5)
        size, axis = prod(layout.shape), chance.randrange(len(layout.shape))
        first = chance.choice([n for n in range(1, size + 1) if size % n == 0])
        start = chance.randrange(layout.shape[axis])
        chosen = range(start, chance.randint(start + 1, layout.shape[axis]), chance.choice((1, 2)))
        numbers = np.arange(size).reshape(layout.shape)
        index = [Affine.along(k) for k in range(numbers.ndim)]
        index[axis], part = Affine.along(axis, chosen.step, start), numbers.take(chosen, axis)
        sliced = viewed(placed(layout), tuple(index), part.shape)
        for view, wanted in (
            (layout.reshaped((first, size // first)), numbers.reshape(first, -1)),
            (sliced and sliced.layout, part),
            (layout.broadcast_to((2, *layout.shape)), np.stack([numbers, numbers])),
        ):
            if view is not None:
                found += 1
                for level, where in layout.coordinates().items():
                    assert np.array_equal(view.coordinates()[level], where.flat[wanted])
    assert found > 180

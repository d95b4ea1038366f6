"""Moves between drawn layouts, on a machine that starts from junk, against numpy."""

import random
from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
import pytest

import vsm
from vsm.arch import PLACES
from vsm.compiler.planner import ChipLayout, Emitter, NoRoom, Reduction, cost, gather, move
from vsm.compiler.planner.layouts import in_pe, levels_of
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

UNSIGNED = {16: "UShort", 32: "UInt", 64: "ULong"}
FLOATS = {16: ("Half", "h"), 32: ("Float", "f"), 64: ("Double", "d")}
INTEGERS = {16: "s", 32: "i", 64: "l"}


def first_copy(layout):
    """Only member 0 of each replicated level."""
    ones = tuple(Factor(1, level, 1) for level in layout.replicated)
    return replace(layout, axes=(ones + layout.axes[0], *layout.axes[1:]))


def draw_layout(chance, shape, width, place=None, odd=False, on_levels=()):
    """Each axis takes factors until it holds its size. The axes `on_levels` get no padding."""
    place = place or chance.choice("mmmnnrsbcpdd")
    left = {level: SPLITS[level][0] for level in levels_of(place)}
    left = {"L2B": 4} if place in "pd" else left
    left[LANE] = 64 // width
    axes = [[] for _ in shape]
    for k in sorted(range(len(shape)), key=lambda k: k not in on_levels):
        size = shape[k]
        while size > 1:
            levels = [level for level in left if left[level] > 1]
            if k in on_levels:
                level = chance.choice([each for each in levels if each != LANE] or [None])
                if level is None:
                    break
            else:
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
    sizes = [prod(f.size for f in found[k]) if k in on_levels else n for k, n in enumerate(shape)]
    layout = ChipLayout(place, found, tuple(sizes), width)
    if layout.extent > PLACES[place].size // 16:
        return draw_layout(chance, shape, width, odd=odd, on_levels=on_levels)
    return first_copy(layout) if chance.random() < 0.2 else layout


def settle(chance, emitter, layout, odd=False):
    """In memory of its own, between two ranges that stand for live neighbours."""
    grain = 1 if in_pe(layout.place) else 64
    shift = chance.choice((0, 1, 3, 16)) if odd else 0
    base = emitter.memory.allocate(layout.place, shift + layout.extent + 3 * grain)
    return layout.at(base + grain + shift + (grain == 1))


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


def run(emitter, source, destination, values, dtype):
    """What the emitted statements leave in the destination, the same in its copies."""
    machine = dirty_machine()
    machine.write(str(source), values, base=source.address, dtype=dtype)
    before = neighbours(machine, destination)
    spaced = "".join(f"{line}\nnop/3\n" for line in emitter.lines)
    assert not (found := vsm.check(spaced)), found[0]
    machine.run(spaced)
    assert np.array_equal(neighbours(machine, destination), before)
    assert np.array_equal(read(machine, source, dtype), values)
    found = read(machine, some_copies(destination), dtype)
    assert (found == found[0]).all()
    return found[0]


def draw_shape(chance, odd):
    sizes = (1, 2, 3, 5, 7, 12, 13, 16, 20) if odd else (1, 2, 4, 8, 16, 32, 64, 6, 24)
    while True:
        shape = tuple(chance.choices(sizes, k=chance.randint(1, 3)))
        if prod(shape) <= (400 if odd else 2048):
            return shape


def bits(seed, shape, width):
    return np.random.default_rng(seed).integers(0, 1 << width, shape, f"u{width // 8}")


def check_move(seed):
    chance, emitter = random.Random(seed), Emitter(for_board=seed % 2)
    odd, width = chance.random() < 0.3, chance.choice((16, 32, 32, 64))
    shape = draw_shape(chance, odd)
    own = tuple(1 if chance.random() < 0.15 else n for n in shape)
    source, destination = (
        settle(chance, emitter, draw_layout(chance, each, width, odd=odd), odd)
        for each in (own, shape)
    )
    move(emitter, source, destination)
    values = bits(seed, own, width)
    found = run(emitter, source, destination, values, UNSIGNED[width])
    assert np.array_equal(found, np.broadcast_to(values, shape))
    return emitter


REDUCTIONS = {
    "fadd": np.add,
    "iadd": np.add,
    "max": np.maximum,
    "min": np.minimum,
}


def check_reduction(seed):
    chance, emitter = random.Random(seed), Emitter(for_board=seed % 2)
    odd, width = chance.random() < 0.2, chance.choice((16, 32, 32, 64))
    function = chance.choice([*REDUCTIONS, "fadd", "fadd"])
    shape = [chance.choice((2, 4, 8, 16, 64)), chance.choice((1, 2, 3, 8, 16))]
    place = chance.choice("mmmnnrbcd")
    source = draw_layout(chance, shape, width, place, odd, on_levels=(0,))
    shape[0] = chance.choice((1, 1, 2))
    source = settle(chance, emitter, source)
    destination = settle(chance, emitter, draw_layout(chance, shape, width, odd=odd), odd)
    dtype, precision = UNSIGNED[width], INTEGERS[width]
    values = bits(seed, source.shape, width)
    if function == "fadd" or (function in ("max", "min") and chance.random() < 0.7):
        (dtype, precision), values = FLOATS[width], values % 8 - 3.0  # sums are exact
    elif function in ("max", "min"):
        precision = "u" + precision
    move(emitter, source, destination, Reduction(function, precision, (0,)))
    found = run(emitter, source, destination, values, dtype)
    expected = REDUCTIONS[function].reduce(values, keepdims=True).astype(found.dtype)
    assert np.array_equal(found, np.broadcast_to(expected, shape))
    return emitter


def check_gather(seed):
    chance, emitter = random.Random(seed), Emitter(for_board=seed % 2)
    width = chance.choice((16, 32, 64))
    source, destination = (
        settle(
            chance, emitter, draw_layout(chance, draw_shape(chance, True), width, odd=True), True
        )
        for _ in range(2)
    )
    index = np.random.default_rng(seed).integers(0, prod(source.shape), destination.shape)
    gather(emitter, source, destination, index)
    values = bits(seed, source.shape, width)
    found = run(emitter, source, destination, values, UNSIGNED[width])
    assert np.array_equal(found, values.flat[index])
    return emitter


@pytest.mark.parametrize("seed", range(16))
def test_any_layout_to_any_other(seed):
    check_move(seed)


@pytest.mark.parametrize("seed", range(5, 17))
def test_reductions_on_the_way(seed):
    check_reduction(seed)


@pytest.mark.parametrize("seed", range(4))
def test_any_element_to_any_place(seed):
    check_gather(seed)


def reserved(*texts, width=32):
    """An emitter, and layouts given with their bases."""
    emitter, layouts = Emitter(), [ChipLayout.parse(text, width, base) for text, base in texts]
    for layout in layouts:
        emitter.memory.reserve(layout)
    return emitter, *layouts


def check_copy(emitter, source, destination):
    move(emitter, source, destination)
    values = bits(0, source.shape, source.width)
    assert np.array_equal(run(emitter, source, destination, values, UNSIGNED[source.width]), values)


def test_tiles_where_scratch_space_is_short():
    texts = "((32:4), (4:1, 2_W:1))@PDM", "((32:4), (4:1, 2_W:1))@LM1"
    emitter, source, destination = reserved((texts[0], 64), (texts[1], 8))
    emitter.memory.allocate("b", 8192 - 64)
    check_copy(emitter, source, destination)
    assert {line.split()[-1] for line in emitter.lines if "l2bmb" in line} == {"$lb8128"}


def test_the_fallback_needs_little_room():
    texts = "((16:5), (5:1))@DRAM", "((16_MAB:1), (5:1))@LM0"
    emitter, source, destination = reserved((texts[0], 64), (texts[1], 2), width=64)
    emitter.memory.allocate("m", emitter.memory.room("m") - 66)
    check_copy(emitter, source, destination)


def test_no_room_is_an_error():
    emitter, source, destination = reserved(("((8:1))@DRAM", 0), ("((8:1))@LM0", 0), width=64)
    emitter.memory.allocate("b", 8192)
    with pytest.raises(NoRoom, match="L1BM has no room"):
        move(emitter, source, destination)


def test_a_transpose_in_place():
    emitter, layout = reserved(("((4:8), (4:2))@LM0", 0), width=64)
    move(emitter, replace(layout, axes=layout.axes[::-1]), layout)
    machine, values = dirty_machine(), bits(1, (4, 4), 64)
    machine.write(str(layout), values)
    machine.run("".join(f"{line}\nnop/3\n" for line in emitter.lines))
    assert np.array_equal(read(machine, layout, "ULong"), values.T)


def test_a_broadcast_to_members_that_no_bits_single_out():
    emitter, source, destination = reserved(
        ("((1), (8:1))@DRAM", 64), ("((3_L2B:3), (8:1))@LM0", 2)
    )
    move(emitter, source, destination)
    values = bits(2, (1, 8), 32)
    assert (run(emitter, source, destination, values, "UInt") == values).all()
    assert len(emitter.lines) < 10


def test_a_sum_that_every_mab_gets_turns_around():
    texts = "((16_MAB:1), (4:1, 4_PE:1, 2_W:1))@LM0", "((1), (4:1, 4_PE:1, 2_W:1))@LM1"
    emitter, source, destination = reserved((texts[0], 0), (texts[1], 2))
    move(emitter, source, destination, Reduction("fadd", "f", (0,)))
    assert emitter.lines == ["l1bmrffadd $lm0v $lbi", "l1bmm $lbi $ln2v"]


@pytest.mark.parametrize("inward", [True, False])
def test_rows_spread_over_all_mabs_at_the_rate_of_l2bm(inward):
    spread = ChipLayout.parse("((8_L2B, 8:1, 8_MAB:2, 8_L1B), (2_MAB, 4_PE, 2_W))@LM0", 32, 2)
    ends = ChipLayout.row_major("d", (4096, 16), 32).at(64), spread
    source, destination = ends if inward else ends[::-1]
    emitter = Emitter()
    for each in ends:
        emitter.memory.reserve(each)
    check_copy(emitter, source, destination)
    # Each L2B moves 4,096 long words, 256 a step; then come at most 8 MVs and the latencies.
    words = vsm.assemble(vsm.schedule(emitter.source)).score
    assert words <= 16 + 8 + 6
    assert abs(cost(source, destination) - words) <= 3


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
        for view, wanted in (
            (layout.reshaped((first, size // first)), numbers.reshape(first, -1)),
            (layout.sliced(axis, chosen), numbers.take(chosen, axis)),
            (layout.broadcast_to((2, *layout.shape)), np.stack([numbers, numbers])),
        ):
            if view is not None:
                found += 1
                assert view.replicated == layout.replicated
                for level, where in layout.coordinates().items():
                    assert np.array_equal(view.coordinates()[level], where.flat[wanted])
    assert found > 180

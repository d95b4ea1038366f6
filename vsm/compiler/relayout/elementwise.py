"""Any element to any place, a few at a time.

The long words of the source are copied as they lie into an image in DRAM. The PEs, all alike, build
an image of the destination block by block, and that is copied to where it belongs. Each of these
copies is regular enough for a chain of transfers.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES, L2BS_PER_GROUP, PES
from vsm.arch.statements import Operand
from vsm.arith.lanes import Array
from vsm.compiler.cost import Cost
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.blocks import BlockBuilder
from vsm.compiler.machine.buffers import Buffer, Call, Ref
from vsm.compiler.relayout import local
from vsm.compiler.relayout.layouts import (
    BLOCK,
    LONG_WORD,
    ChipLayout,
    levels_of,
    power_of_two,
)
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

# Gives the calls of a regular move, as `Mover.direct`.
Copier = Callable[[tuple[Ref, Ref], ChipLayout, ChipLayout], list[Call] | None]
MOST = 1 << 18  # elements
_CACHED = 16  # blocks of the source's image that L1BM keeps
_PART = "part"


def cost(source: ChipLayout, destination: ChipLayout) -> Cost:
    return Cost(serial=2 * BLOCK + prod(source.shape) + prod(destination.shape))


def _line(place: str, base: int) -> ChipLayout:
    return ChipLayout(place, ((Factor(BLOCK, ADDRESS, 1),),), (BLOCK,), LONG_WORD, base)


class _Image:
    """The long words of a tensor in one memory: a part for each of its runs of addresses."""

    def __init__(self, layout: ChipLayout) -> None:
        self.layout, self.found = layout, layout.coordinates()
        self.runs = layout.runs()
        named = [level for level in levels_of(layout.place) if level not in layout.replicated]
        self.members = {level: self._factor(level) for level in named}
        # The levels within an L1B lie lowest, where `l1bmd` or `l1bmm` deals them out.
        self.low: list[str] = [level for level in ("PE", "MAB") if level in named and "PE" in named]
        sizes = [self._strides(run)[_PART] for run in self.runs]
        *self.starts, self.size = accumulate(sizes, initial=0)

    def _factor(self, level: str) -> Factor:
        if level in ("PE", "MAB"):
            return Factor(SPLITS[level][0], level, 1)
        stride = L2BS_PER_GROUP if PLACES[self.layout.place].level == "n" else 1
        return Factor(power_of_two(int(self.found[level].max()) // stride + 1), level, stride)

    def _strides(self, run: range) -> dict[str, int]:
        """In a part, the stride of each level and of the address, and of the whole part."""
        strides, size = dict[str, int](), 1
        for level in self.low:
            strides[level], size = size, size * self.members[level].size
        strides[ADDRESS], size = size, max(BLOCK, size * power_of_two(len(run)))
        for level in reversed(self.members):
            if level not in self.low:
                strides[level], size = size, size * self.members[level].size
        return strides | {_PART: size}

    def parts(self) -> Iterator[tuple[ChipLayout, ChipLayout]]:
        """Each as it lies in the tensor's memory, and in the image."""
        for run, start in zip(self.runs, self.starts, strict=True):
            own, strides = (
                [*self.members.values(), Factor(len(run), ADDRESS, 1)],
                self._strides(run),
            )
            flat = [Factor(size, ADDRESS, strides[level]) for size, level, _ in own]
            shape = tuple(factor.size for factor in own)
            yield (
                ChipLayout(self.layout.place, tuple(zip(own)), shape, LONG_WORD, run.start),
                ChipLayout("d", tuple(zip(flat)), shape, LONG_WORD, start),
            )

    def elements(self) -> Array:
        """For each of the tensor's, its number among those of the image."""
        firsts = np.array([run.start for run in self.runs])
        part = np.searchsorted(firsts, self.found[ADDRESS], "right") - 1
        tables = [self._strides(run) for run in self.runs]
        digits = {level: self.found[level] // each.stride for level, each in self.members.items()}
        digits[ADDRESS] = self.found[ADDRESS] - firsts[part]
        words = np.array(self.starts)[part]
        for level, digit in digits.items():
            words = words + digit * np.array([table[level] for table in tables])[part]
        return np.ravel(words * (LONG_WORD // self.layout.width) + self.found[LANE])


class _Gatherer:
    def __init__(self, copier: Copier, registers: tuple[str, int], width: int) -> None:
        self.copier, self.registers, self.width = copier, registers, width
        self.calls: list[Call] = []
        lanes = LONG_WORD // width
        self.cache, self.loaded = Ref(Buffer("b", _CACHED * BLOCK)), Ref(Buffer("n", lanes * BLOCK))
        self.built = Ref(Buffer("m", BLOCK))
        self.unused = list(range(0, _CACHED * BLOCK, BLOCK))
        self.cached: dict[int, int] = {}  # for blocks of the image, where the cache has them

    def copy(self, ends: tuple[Ref, Ref], source: ChipLayout, destination: ChipLayout) -> None:
        if (calls := self.copier(ends, source, destination)) is None:
            raise NoRoom("too little of LM, L1BM or L2BM is free to move a tensor")
        self.calls += calls

    def _read(self, image: Ref, words: list[int]) -> None:
        """Brings ascending long words of the image to consecutive addresses of every PE."""
        blocks: dict[int, dict[int, list[int | None]]] = {}
        for address, word in enumerate(words):
            steps = blocks.setdefault(word // BLOCK, {})
            first = word % BLOCK - word % CYCLES
            steps.setdefault(first, [None] * CYCLES)[word % CYCLES] = 2 * address
        for number, steps in blocks.items():
            if number not in self.cached:
                slot = (
                    self.unused.pop() if self.unused else self.cached.pop(next(iter(self.cached)))
                )
                self.copy((image, self.cache), _line("d", BLOCK * number), _line("b", slot))
                self.cached[number] = slot
            block = BlockBuilder(self.registers)
            start, memory = block.slot("b"), local.Memory("n", block.slot("n"))
            block.touch(start, BLOCK, writes=False)
            for first, cycles in steps.items():
                source = Operand("b", 2, (start + first,))
                block.emit("l1bmp", [source], memory.operand(cycles, written=True))
            refs = self.cache.plus(self.cached[number]), self.loaded
            self.calls.append(Call(block.finish(), refs))

    def build(self, images: tuple[Ref, Ref], sources: Array, targets: Array) -> None:
        """Takes each element from its number in the first image to that in the second."""
        lanes, order = LONG_WORD // self.width, np.argsort(targets)
        starts = np.flatnonzero(np.diff(targets[order] // (BLOCK * lanes))) + 1
        for chosen in np.split(order, starts):
            words, rows = np.unique(sources[chosen] // lanes, return_inverse=True)
            self._read(images[0], words.tolist())
            number, offsets = np.divmod(targets[chosen], BLOCK * lanes)
            origins = rows * lanes + sources[chosen] % lanes
            block = BlockBuilder(self.registers)
            ends = local.Memory("n", block.slot("n")), local.Memory("m", block.slot("m"))
            local.shuffle(
                block, ends, dict(zip(offsets.tolist(), origins.tolist(), strict=True)), self.width
            )
            self.calls.append(Call(block.finish(), (self.loaded, self.built)))
            self.copy((self.built, images[1]), _line("m", 0), _line("d", BLOCK * int(number[0])))


def gather(
    copier: Copier,
    registers: tuple[str, int],
    ends: tuple[Ref, Ref],
    source: ChipLayout,
    destination: ChipLayout,
) -> list[Call]:
    """The two have the same shape."""
    index = np.arange(prod(source.shape))
    if "PE" in destination.replicated and "MAB" not in destination.replicated:
        # With a copy for each PE in the image, `l1bmd` deals it out and needs no room in LM.
        axes, shape = ((Factor(PES, "PE", 1),), *destination.axes), (PES, *destination.shape)
        index, destination = np.tile(index, PES), replace(destination, axes=axes, shape=shape)
    before, after = _Image(source), _Image(destination)
    first, last = Ref(Buffer("d", before.size)), Ref(Buffer("d", after.size))
    gatherer = _Gatherer(copier, registers, source.width)
    for own, flat in before.parts():
        gatherer.copy((ends[0], first), own, flat)
    gatherer.build((first, last), before.elements()[index], after.elements())
    for own, flat in after.parts():
        gatherer.copy((last, ends[1]), flat, own)
    return gatherer.calls

"""Any element to any place, a few at a time.

The long words of the source are copied as they lie into an image in DRAM. The PEs, all alike, build
an image of the destination block by block, and that is copied to where it belongs. Each of these
copies is regular enough for a chain of transfers.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES, L2BS_PER_GROUP, PES
from vsm.arith.lanes import Array
from vsm.compiler.planner import direct, local
from vsm.compiler.planner.emitter import Emitter, NoRoom
from vsm.compiler.planner.layouts import (
    BLOCK,
    LONG_WORD,
    ChipLayout,
    levels_of,
    power_of_two,
)
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

_CACHED = 16  # blocks of the source's image that L1BM keeps
_PART = "part"


def _copy(emitter: Emitter, source: ChipLayout, destination: ChipLayout) -> None:
    if not direct.attempt(emitter, source, destination):
        raise NoRoom("too little of LM, L1BM or L2BM is free to move a tensor")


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

    def parts(self, base: int) -> Iterator[tuple[ChipLayout, ChipLayout]]:
        """Each as it lies in the tensor's memory, and in an image at `base`."""
        for run, start in zip(self.runs, self.starts, strict=True):
            own, strides = (
                [*self.members.values(), Factor(len(run), ADDRESS, 1)],
                self._strides(run),
            )
            flat = [Factor(size, ADDRESS, strides[level]) for size, level, _ in own]
            shape = tuple(factor.size for factor in own)
            yield (
                ChipLayout(self.layout.place, tuple(zip(own)), shape, LONG_WORD, run.start),
                ChipLayout("d", tuple(zip(flat)), shape, LONG_WORD, base + start),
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


class _Reader:
    """Brings long words of an image to every PE, through blocks that stay in L1BM for a while."""

    def __init__(self, emitter: Emitter, image: int, cache: int) -> None:
        self.emitter, self.image = emitter, image
        self.unused = list(range(cache, cache + _CACHED * BLOCK, BLOCK))
        self.cached: dict[int, int] = {}

    def _address(self, word: int) -> int:
        block, offset = divmod(word, BLOCK)
        if block not in self.cached:
            slot = self.unused.pop() if self.unused else self.cached.pop(next(iter(self.cached)))
            _copy(self.emitter, _line("d", self.image + BLOCK * block), _line("b", slot))
            self.cached[block] = slot
        return self.cached[block] + offset

    def read(self, words: list[int], base: int) -> None:
        """Ascending `words` go to consecutive addresses of LM1."""
        steps: dict[int, list[int | None]] = {}
        for address, word in enumerate(words, base):
            steps.setdefault(word - word % CYCLES, [None] * CYCLES)[word % CYCLES] = 2 * address
        for first, cycles in steps.items():
            address = self._address(first)
            self.emitter.emit(f"l1bmp $lb{address} {local.operand('n', cycles, written=True)}")


def _build(
    emitter: Emitter, images: tuple[int, int], moves: tuple[Array, Array], width: int
) -> None:
    """Pairs are of the source and the destination: their images' bases, and elements' numbers."""
    (sources, targets), lanes = moves, LONG_WORD // width
    order = np.argsort(targets)
    blocks = np.split(order, np.flatnonzero(np.diff(targets[order] // (BLOCK * lanes))) + 1)
    scratch = emitter.memory.scratch
    with (
        scratch("b", _CACHED * BLOCK) as cache,
        scratch("n", lanes * BLOCK) as loaded,
        scratch("m", BLOCK) as built,
    ):
        reader = _Reader(emitter, images[0], cache)
        for chosen in blocks:
            words, rows = np.unique(sources[chosen] // lanes, return_inverse=True)
            reader.read(words.tolist(), loaded)
            block, offsets = np.divmod(targets[chosen], BLOCK * lanes)
            origins = (loaded + rows) * lanes + sources[chosen] % lanes
            shuffled = dict(zip((built * lanes + offsets).tolist(), origins.tolist(), strict=True))
            local.shuffle(emitter, ("n", "m"), shuffled, width)
            _copy(emitter, _line("m", built), _line("d", images[1] + BLOCK * int(block[0])))


def gather(emitter: Emitter, source: ChipLayout, destination: ChipLayout, index: Array) -> None:
    """destination = source.flat[index], for any `index` of the destination's shape. Slow."""
    if "PE" in destination.replicated and "MAB" not in destination.replicated:
        # With a copy for each PE in the image, `l1bmd` deals it out and needs no room in LM.
        axes, shape = ((Factor(PES, "PE", 1),), *destination.axes), (PES, *destination.shape)
        index = np.broadcast_to(np.reshape(index, destination.shape), shape)
        destination = replace(destination, axes=axes, shape=shape)
    before, after, scratch = _Image(source), _Image(destination), emitter.memory.scratch
    with scratch("d", before.size) as first, scratch("d", after.size) as last:
        for own, flat in before.parts(first):
            _copy(emitter, own, flat)
        moves = before.elements()[np.ravel(index)], after.elements()
        _build(emitter, (first, last), moves, source.width)
        for own, flat in after.parts(last):
            _copy(emitter, flat, own)

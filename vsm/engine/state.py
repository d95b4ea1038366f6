"""Everything that the chip remembers from one step to the next."""

import mmap
from collections import Counter
from copy import copy
from math import prod
from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES, SPOILABLE
from vsm.arch.chip import CYCLES, GROUPS, L1B_PES, L1BS, MABS, PES
from vsm.arch.statements import FIXED_ENTRIES, Mask, has_cycle
from vsm.arith.lanes import Array
from vsm.engine.blockmemory import BlockMemory, Home
from vsm.engine.initial import Initial
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.ir.ops import START
from vsm.ir.spaces import FLAGS, SPACES
from vsm.text.source import Source

BLOCK_MEMORIES = ("c", "p", "d")
SourceLine = tuple[Source, int]

_SMALL = 1 << 15  # words: clearing so few is quicker than asking the system for pages
_FIXED_FLAGS = np.array(
    [15 * has_cycle(Mask(e).cycles, c) for e in range(FIXED_ENTRIES, 32) for c in range(CYCLES)]
)
_PE_NUMBERS = np.arange(L1B_PES).reshape(MABS, PES).T


class Cause(NamedTuple):
    """Why a result is invalid."""

    register: str  # the forwarding register that nothing had filled, or "" for a malformed block
    origin: SourceLine | None
    marks: Array | None = None  # [cycle, 1, MAB] as `matrix_fma` sets them; None: everywhere


class State:
    """Each space is an array of 32-bit words, made when it is first used.

    The L1B is outermost, so that one can run by itself from its own few pages: [L1B, word, PE, MAB]
    for a PE's spaces, [L1B, word] for its own, and [group, word] for the DAR and its buffer.
    """

    def __init__(self, shape: Shape = WHOLE_CHIP, initial: Initial = Initial()) -> None:
        self.shape = shape
        self.initial = initial
        self.home: Home = np.asarray
        self.arrays: dict[str, Array] = {}
        self.blocks: dict[str, BlockMemory] = {}
        self.steps = 0
        self.context = START
        self.finished: dict[int, int] = {}  # for each tag, the MVs not yet waited for
        self.unreceived: Counter[int] = Counter()  # and those that the host has not waited for
        self.stalled = False
        self.invalid = SPOILABLE
        self.causes: dict[str, tuple[Cause, ...]] = {}  # where the unit was not simply idle
        self.updated: SourceLine | None = None  # the last step to replace the forwarded results

    def signal(self, tag: int) -> None:
        """A transfer with this tag has finished."""
        self.finished[tag] = self.finished.get(tag, 0) + 1
        self.unreceived[tag] += 1

    def array(self, name: str) -> Array:
        found = self.arrays.get(name)
        if found is None:
            found = self.arrays[name] = self.home(self._fresh(name))
        return found

    def block(self, name: str) -> BlockMemory:
        if name not in self.blocks:
            self.blocks[name] = BlockMemory(name, self.initial, self.home)
        return self.blocks[name]

    def grid(self, name: str) -> Array:
        """A view of an array as [word, n, c, b, m, p], down to the level of its space."""
        array = self.array(name)
        if SPACES[name].level == "n":
            return array.T
        array = array.reshape(*map(len, self.shape), *array.shape[1:])
        return array.transpose(3, 0, 1, 2, *reversed(range(4, array.ndim)))

    def start_with(self, name: str, chosen: Array) -> None:
        """Makes an array with junk in the chosen words only. The others take no memory."""
        self.arrays[name] = self.home(self._fresh(name, chosen))

    def _fresh(self, name: str, chosen: Array | slice = slice(None)) -> Array:
        level, size, words = SPACES[name]
        units = GROUPS if level == "n" else self.shape.l1b_count
        shape = units, size * words, *[PES, MABS] * (level == "p")
        has_junk = level != "n" and not self.initial.is_zero(name) and PLACES[name].size
        # Where every word is written, numpy's huge pages save most of the time.
        all_junk = has_junk and isinstance(chosen, slice)
        array = np.empty(shape, np.uint32) if all_junk else zeros(shape)
        if has_junk:
            rows = np.arange(size * words)[chosen].reshape(-1, *[1, 1] * (level == "p"))
            l1bs = np.add.outer(L1BS * np.array(self.shape.chip_l2bs), self.shape.l1bs).ravel()
            for own, l1b in zip(array, l1bs, strict=True):
                numbers = L1B_PES * l1b + _PE_NUMBERS if level == "p" else np.array([l1b])
                junk = self.initial.junk(name, rows, numbers)
                own[chosen] = junk >> 16 & 15 if name == FLAGS else junk
        if name == FLAGS:
            array[:, :CYCLES] = 15
            array[:, FIXED_ENTRIES * CYCLES :] = _FIXED_FLAGS[:, None, None]
        return array

    def move(self, home: Home) -> None:
        """Puts its arrays, and those still to come, in another kind of memory."""
        self.home, self.arrays = home, {name: home(each) for name, each in self.arrays.items()}
        for block in self.blocks.values():
            block.words = home(block.words)

    def copy(self) -> "State":
        """The copy is in the host's memory."""
        twin = copy(self)
        twin.home = np.asarray
        twin.arrays = {name: Sparse.of(array).array() for name, array in self.arrays.items()}
        twin.blocks = {name: block.copy() for name, block in self.blocks.items()}
        twin.finished, twin.unreceived = self.finished.copy(), self.unreceived.copy()
        return twin


def zeros(shape: tuple[int, ...]) -> Array:
    """Words that take memory only where they are written.

    numpy would ask for huge pages, and a word in each L1B would bring in all of an LM.
    """
    if prod(shape) <= _SMALL:
        return np.zeros(shape, np.uint32)
    pages = mmap.mmap(-1, 4 * prod(shape), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.uint32).reshape(shape)


class Sparse(NamedTuple):
    """An array without the addresses that hold zeros everywhere, which are most."""

    shape: tuple[int, ...]
    used: Array
    words: Array

    @classmethod
    def of(cls, array: Array) -> "Sparse":
        array = np.asarray(array)
        used = np.flatnonzero(array.max(axis=0).reshape(array.shape[1], -1).any(axis=1))
        return cls(array.shape, used, array[:, used])

    def array(self) -> Array:
        array = zeros(self.shape)
        array[:, self.used] = self.words
        return array

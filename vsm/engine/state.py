"""Everything that the chip remembers from one step to the next."""

from copy import copy
from typing import NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.engine.blockmemory import BlockMemory
from vsm.engine.initial import Initial
from vsm.engine.shape import WHOLE_CHIP, Shape, coordinates
from vsm.isa import FORWARDS, PLACES, SPOILABLE
from vsm.isa.chip import BUS_WORDS, CYCLES, GROUPS, LEVELS, MABS, PES
from vsm.isa.statements import FIXED_ENTRIES, Mask, has_cycle
from vsm.text.source import Source

BLOCK_MEMORIES = ("c", "p", "d")
DAR_BUFFER = 512
SourceLine = tuple[Source, int]

# Rows of each array that has a column for each PE.
_PE_ROWS = {
    **{name: PLACES[name].size for name in "rsmnt"},
    **dict.fromkeys(FORWARDS.values(), CYCLES * BUS_WORDS),
    "x": 2 * PLACES["x"].size,  # a long word of each physical row
    "y": 2 * PLACES["y"].size,
    "omr": PLACES["omr"].size * CYCLES,
    "mb": 1,
    "nb": 1,
}
# Rows of each array that has a column for each L1B.
_L1B_ROWS = {"b": 2 * PLACES["b"].size, "bi": CYCLES * BUS_WORDS * PES * MABS}
_FIXED_FLAGS = np.array(
    [15 * has_cycle(Mask(e).cycles, c) for e in range(FIXED_ENTRIES, 32) for c in range(CYCLES)]
)[:, None]


class Cause(NamedTuple):
    """Why a result is invalid."""

    register: str  # the forwarding register that nothing had filled, or "" for a malformed block
    origin: SourceLine | None
    marks: Array | None = None  # [cycle, 1, MAB] as `matrix_fma` sets them; None: everywhere


class State:
    """Memories are arrays of words shaped [address, PE], made when they are first used."""

    def __init__(self, shape: Shape = WHOLE_CHIP, initial: Initial = Initial()) -> None:
        self.shape = shape
        self.initial = initial
        self.arrays: dict[str, Array] = {}
        self.blocks: dict[str, BlockMemory] = {}
        self.steps = 0
        self.based: frozenset[str] = frozenset()  # the LMs whose base register was written
        self.turnaround = 1, 2, 0  # streams, length and shift of the last transfer to L1BM
        self.dar_write = self.dar_read = self.dar_l2b = 0
        self.dar_step = -2  # the latest step with l2bmdars
        self.finished: dict[int, int] = {}  # for each tag, the MVs not yet waited for
        self.stalled = False
        self.invalid = SPOILABLE
        self.causes: dict[str, tuple[Cause, ...]] = {}  # where the unit was not simply idle
        self.updated: SourceLine | None = None  # the last step to replace the forwarded results

    def array(self, name: str) -> Array:
        found = self.arrays.get(name)
        if found is None:
            found = self.arrays[name] = self._fresh(name)
        return found

    def block(self, name: str) -> BlockMemory:
        if name not in self.blocks:
            self.blocks[name] = BlockMemory(name, self.initial)
        return self.blocks[name]

    def _fresh(self, name: str) -> Array:
        if name in ("dar", "buffer"):
            return np.zeros(
                (GROUPS, PLACES["dar"].size if name == "dar" else DAR_BUFFER), np.uint32
            )
        per_pe = name in _PE_ROWS
        rows = _PE_ROWS[name] if per_pe else _L1B_ROWS[name]
        columns = self.shape.pe_count if per_pe else self.shape.l1b_count
        array: Array
        if self.initial.is_zero(name) or not PLACES[name].size:
            array = np.zeros((rows, columns), np.uint32)
        else:
            units = np.ravel_multi_index(tuple(coordinates(self.shape)), tuple(LEVELS.values()))
            units = units if per_pe else units[:columns] // (PES * MABS)
            array = self.initial.junk(name, np.arange(rows)[:, None], units)
            if name == "omr":
                array = array >> 16 & 15
        if name == "omr":
            array[:CYCLES], array[FIXED_ENTRIES * CYCLES :] = 15, _FIXED_FLAGS
        return array

    def bus(self, name: str) -> Array:
        """T or a forwarding register as [cycle, word, PE]."""
        return self.array(name).reshape(CYCLES, BUS_WORDS, -1)

    def flags(self, entry: int) -> Array:
        """A mask entry as [cycle, 1, PE]."""
        return self.array("omr")[CYCLES * entry : CYCLES * (entry + 1), None]

    def copy(self) -> "State":
        twin = copy(self)
        twin.arrays = {name: _sparse_copy(array) for name, array in self.arrays.items()}
        twin.blocks = {name: block.copy() for name, block in self.blocks.items()}
        twin.finished = dict(self.finished)
        return twin

    def differences(self, other: "State", names: tuple[str, ...]) -> list[str]:
        """Those of the named memories that differ from another state of the same shape."""

        def same(name: str) -> bool:
            if name in BLOCK_MEMORIES:
                return self.block(name).same_as(other.block(name))
            untouched = name not in self.arrays and name not in other.arrays
            return untouched or np.array_equal(self.array(name), other.array(name))

        return [name for name in names if not same(name)]


def _sparse_copy(array: Array) -> Array:
    """A copy whose rows of zeros take no memory."""
    twin = np.zeros(array.shape, array.dtype)
    used = np.flatnonzero(array.max(axis=1))
    twin[used] = array[used]
    return twin

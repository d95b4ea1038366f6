"""Any memory by name and location, as typed numpy arrays."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from vsm.arch import FORWARDS, PLACES
from vsm.arch.chip import CYCLES, LEVELS, PES, Location, depth, location_name, members
from vsm.arch.formats import BLOCK_BITS, HALF
from vsm.arch.statements import FIXED_ENTRIES, Target
from vsm.arith.blocks import to_blocks
from vsm.arith.lanes import Array
from vsm.engine import cells
from vsm.engine.cells import Cells, Store
from vsm.engine.dump import floats
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.spaces import SPACES
from vsm.syntax.datalines import parse_location
from vsm.tensors import arguments
from vsm.tensors.dtypes import Dtype, as_array, dtype_named, refuse_overflow
from vsm.tensors.layout import MEMORIES
from vsm.tensors.placement import PIECE
from vsm.text import limits
from vsm.text.diagnostics import Problem, suggestion

# Each name: its array in the state, and the words that one address counts.
NAMES = {
    **{title: (name, 1 if PLACES[name].level == "p" else 2) for title, name in MEMORIES.items()},
    "T": ("t", 1),
    "X": ("x", 2),
    "Y": ("y", 2),
    "MASK": ("omr", CYCLES),
    "BAR0": ("mb", 1),
    "BAR1": ("nb", 1),
    "DAR": ("dar", 1),
    **{name.upper(): (name, 1) for name in FORWARDS.values()},
}
# Each block dtype: its precision letter, and the Dtype of its ordinary form.
BLOCK_DTYPES = {
    "BlockDouble": ("d", "Double"),
    "BlockFloat": ("f", "Float"),
    "BlockPseudo": ("g", "Float"),
    "BlockHalf": ("h", "Half"),
}


class Region(NamedTuple):
    """Consecutive words of one memory, at each selected location."""

    place: str
    first: int  # word
    words: int
    location: Location

    @property
    def level(self) -> str:
        """Each PE owns one long word of every row of a matrix register."""
        return "p" if PLACES[self.place].kind == "matrix" else PLACES[self.place].level

    @property
    def axes(self) -> tuple[int, ...]:
        """The sizes of the levels that the location leaves open."""
        pairs = list(zip(self.location, LEVELS.values(), strict=True))[: depth(self.level)]
        return tuple(size for index, size in pairs if index is None)

    def labels(self) -> list[str]:
        return [location_name(each) for each in product(*members(self.location, self.level))]

    def pieces(self, element: Dtype) -> Iterator[tuple["Region", slice]]:
        """Parts of whole long words that take little memory to convert, and their elements."""
        words = max(PIECE // prod(self.axes), 2)
        for start in range(0, self.words, words):
            part = self._replace(first=self.first + start, words=min(words, self.words - start))
            yield part, slice(32 * start // element.width, 32 * (start + words) // element.width)

    def _cells(self) -> Cells:
        locations = cells.selected(Target(self.place, 2, 0, self.location, 1))
        addresses = self.first // 2 + np.arange(self.words // 2)
        return Cells(
            self.place,
            2,
            np.tile(addresses, len(locations)),
            np.repeat(locations, len(addresses), axis=0),
        )

    def _index(self) -> tuple[int | slice, ...]:
        """Into the grid of its memory."""
        levels = self.location[: depth(self.level)]
        words = slice(self.first, self.first + self.words)
        return words, *(slice(None) if each is None else each for each in levels)

    def read(self, state: State) -> Array:
        """[open level, ..., word]"""
        if self.place in BLOCK_MEMORIES:
            return cells.read(state, self._cells()).reshape(*self.axes, self.words)
        return np.moveaxis(state.grid(self.place)[self._index()], 0, -1).copy()

    def write(self, state: State, words: Array) -> None:
        if self.place in BLOCK_MEMORIES:
            cells.write(state, Store(self._cells(), words.reshape(-1, 2)))
            return
        state.grid(self.place)[self._index()] = np.moveaxis(words, -1, 0)
        if PLACES[self.place].kind == "base":
            state.context = state.context._replace(based=state.context.based | {self.place[0]})
        state.invalid -= {self.place}


def region(memory: str, address: int, bits: int, at: str, whole: int = 1) -> Region:
    """`whole`: the region is a multiple of this many words."""
    address, at = arguments.whole("address", address), arguments.text("at", at)
    if arguments.text("memory", memory) not in NAMES:
        advice = suggestion(memory.upper(), NAMES) or f"the memories are {', '.join(NAMES)}"
        raise ValueError(f"there is no memory {memory!r}; {advice}")
    place, unit = NAMES[memory]
    try:  # unlike `d get`, any level may be given by itself
        location = parse_location(at) if at[:1] == "n" else (None, *parse_location("n0" + at)[1:])
    except Problem as problem:
        raise ValueError(
            f"{at!r} is not a location such as 'n0c0b0m0p0': {problem.message}"
        ) from None
    whole = 2 if place in BLOCK_MEMORIES else whole
    found = Region(place, address * unit, -(-bits // (32 * whole)) * whole, location)
    size = SPACES[place].size * SPACES[place].words
    if bits <= 0:
        raise ValueError("there are no values to move")
    if address < 0 or found.first + found.words > size:
        raise ValueError(
            f"the values do not lie within {memory}, whose addresses are 0 to {size // unit - 1}"
        )
    if found.words * prod(found.axes) > limits.TENSOR_ELEMENTS:
        raise ValueError(f"at most {limits.TENSOR_ELEMENTS:,} words are moved at a time")
    return found


def _element(name: str) -> Dtype:
    return dtype_named(BLOCK_DTYPES[name][1] if name in BLOCK_DTYPES else name)


def addresses(memory: str, address: int, count: int, dtype: str) -> list[int | None]:
    """Of consecutive values from an address on. None for one that does not start an address."""
    steps = (divmod(k * _element(dtype).width, 32 * NAMES[memory][1]) for k in range(count))
    return [None if within else address + offset for offset, within in steps]


def _decoded(state: State, where: Region, dtype: str) -> Array:
    element = _element(dtype)
    bits = element.unpack(where.read(state))
    if dtype not in BLOCK_DTYPES:
        return element.decode(bits)
    common = None
    if dtype == "BlockHalf" and where.level == "p":
        # An extended half is scaled by the exponent of its block: one long word of four PEs.
        mab = _across_pes(where)
        exponents = HALF.split(element.unpack(mab.read(state)).astype(np.int64))[1]
        common = (
            exponents.reshape(*exponents.shape[:-1], -1, 4).max(axis=(-3, -1)).repeat(4, axis=-1)
        )
        common = common if where.location[-1] is not None else common[..., None, :]
    return floats(bits, "b" + BLOCK_DTYPES[dtype][0], common)


def get(
    state: State, memory: str, address: int, count: int, at: str, dtype: str
) -> tuple[Region, Array]:
    element, count = _element(dtype), arguments.whole("count", count, least=1)
    where = region(memory, address, count * element.width, at, 2 if dtype == "BlockHalf" else 1)
    parts = [_decoded(state, part, dtype) for part, _ in where.pieces(element)]
    return where, np.concatenate(parts, axis=-1)[..., :count]


def _across_pes(where: Region) -> Region:
    return where._replace(location=(*where.location[:-1], None))


def _as_blocks(words: Array, dtype: str) -> Array:
    """[..., PE, word] of ordinary floats as block floats."""
    letter, element = BLOCK_DTYPES[dtype][0], _element(dtype)
    # [..., PE, long word, word] as the buses [long word, word, PE and MAB], and back.
    buses = words.reshape(-1, PES, words.shape[-1] // 2, 2).transpose(2, 3, 1, 0)
    out = np.empty((len(buses), 4, buses[0, 0].size), np.uint32)
    to_blocks(letter, BLOCK_BITS[letter], False, buses.reshape(len(buses), 2, -1), out)
    blocks = out[:, :2].reshape(buses.shape).transpose(3, 2, 0, 1).reshape(words.shape)
    given, stored = element.unpack(words), element.unpack(blocks)
    refuse_overflow(element.decode(given), floats(stored, "b" + letter), dtype)
    return np.asarray(blocks)


def _encoded(state: State, where: Region, array: Array, element: Dtype, block: str) -> Array:
    """The words of the region with the values in them. Spare lanes of a block become zero."""
    bits = element.unpack(where.read(state))
    if block:
        bits[...] = 0
    bits[..., : array.shape[-1]] = element.encode(array)
    words = _as_blocks(element.pack(bits), block) if block else element.pack(bits)
    if where.place == "omr" and (
        words.max() > 15 or not CYCLES <= where.first <= CYCLES * FIXED_ENTRIES - where.words
    ):
        raise ValueError("only mask entries 1 to 15 can be written, with flags from 0 to 15")
    return words


def set_values(
    state: State, memory: str, address: int, values: Any, at: str, dtype: str | None
) -> Region:
    block = dtype if dtype in BLOCK_DTYPES else ""
    array, element = as_array(values, BLOCK_DTYPES[block][1] if block else dtype)
    array = np.atleast_1d(array)
    count = array.shape[-1]
    where = region(memory, address, count * element.width, at, 2 if block else 1)
    try:
        np.broadcast_to(array, (*where.axes, count))
    except ValueError:
        raise ValueError(
            f"this location takes shape {(*where.axes, count)}, not {array.shape}"
        ) from None
    if block and (where != _across_pes(where) or where.level != "p"):
        raise ValueError("a block spans the four PEs of a MAB, so its location names no PE")
    # All are encoded first, so that a refusal leaves the memory as it was.
    parts = [
        (part, _encoded(state, part, array[..., elements], element, block))
        for part, elements in where.pieces(element)
    ]
    for part, words in parts:
        part.write(state, words)
    return where

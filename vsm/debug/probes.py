"""An operand that a debugger prints or watches: where it lies, and what it holds now."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.debug.tracing.records import TYPES, block_exponents, hex_text, precision_type, values
from vsm.debug.tracing.units import memory_name
from vsm.engine import cells, l1bm, mau, ports
from vsm.engine.cells import Cells
from vsm.engine.engine import Engine
from vsm.engine.state import State
from vsm.isa import PLACES
from vsm.isa.chip import (
    BUS_WORDS,
    CHUNK,
    CYCLES,
    LEVELS,
    MABS,
    PES,
    Location,
    depth,
    location_name,
    members,
)
from vsm.isa.formats import MATRIX_SIZES, WIDTHS
from vsm.isa.statements import NO_SPAN, Operand
from vsm.syntax.datalines import parse_location
from vsm.syntax.grammar import Token
from vsm.syntax.numbers import natural
from vsm.syntax.operands import parse_operand
from vsm.tensors.memories import BLOCK_DTYPES
from vsm.text.diagnostics import Problem, quoted, suggestion

MOST_UNITS = 1 << 16
# Each name of a format: a Dtype, or hex or binary for the bits alone.
FORMATS = {
    **{name.lower(): name for name in TYPES},
    **{letter: precision_type(letter) for letter in WIDTHS},
    **{"u" + letter: precision_type(letter, True) for letter in "lis"},
    **{"b" + precision: name for name, (precision, _) in BLOCK_DTYPES.items()},
    **{"x": "hex", "hex": "hex", "b": "binary", "binary": "binary"},
}
_LOCATION = re.compile(r"(?:[ncbmp](?:[0-9]+|\*))+|\*")
_SUFFIXED = re.compile(r"(\$l{0,2}[^l].*?)([nmp][0-9]+(?:[cbmp][0-9]+)*)")
_MASK = re.compile(r"\$(?:ll)?[io]mr([0-9]+)")
_PRECISIONS = {"Double": "d", "Long": "d", "Half": "h", "Short": "h"}


def parse_format(text: str) -> str:
    if text.lower() not in FORMATS:
        advice = suggestion(text.lower(), FORMATS) or "`help print` lists them"
        raise Problem("", f"{quoted(text)} is not a format", help=advice)
    return FORMATS[text.lower()]


def moved(pe: Location, text: str) -> Location:
    """`pe` with the levels that `text` names. `*` selects every member, as in `p*`."""
    if not _LOCATION.fullmatch(text):
        raise Problem("", f"{quoted(text)} is not a location such as `n0c1b2m3p0`, `m3` or `p*`")
    given = dict(re.findall(r"([a-z])([0-9]+|\*)", text)) or dict.fromkeys(LEVELS, "*")
    spelled = text.replace("*", "0") if text != "*" else ""
    checked = parse_location(spelled if text[0] == "n" else "n0" + spelled)
    return tuple(
        old if level not in given else None if given[level] == "*" else new
        for level, old, new in zip(LEVELS, pe, checked, strict=True)
    )


class Sample(NamedTuple):
    """What a probe has read."""

    addresses: Array  # [location, unit]
    words: Array  # [location, unit, word]
    exponents: Array | None = None  # [location, unit, long word], for blocks of halves

    def differs(self, other: "Sample") -> Array:
        """[location, unit]"""
        return np.asarray((self.words != other.words).any(axis=-1))


def _operand(text: str) -> Operand:
    """As in an instruction, but any mask entry can be named."""
    if mask := _MASK.fullmatch(text):
        if natural(mask[1]) >= PLACES["omr"].size:
            raise Problem("", f"mask entries are 0 to {PLACES['omr'].size - 1}")
        return Operand("omr", addresses=(natural(mask[1]),))
    return parse_operand(Token(text, NO_SPAN))


class Probe:
    """Reads the whole chip's state. A unit is one cycle of the operand, or one of `count`."""

    def __init__(self, operand: Operand, location: Location, dtype: str, count: int = 0) -> None:
        self.operand, self.dtype, self.count = operand, dtype, count
        place = PLACES[operand.place]
        if place.kind == "nowrite":
            raise Problem("", "`$nowrite` holds nothing")
        if operand.group is not None or operand.l2b is not None:
            given = zip((operand.group, operand.l2b), location, strict=False)
            location = (*(old if new is None else new for new, old in given), *location[2:])
        level = "p" if place.kind == "turnaround" else place.level
        self.locations = list(product(*members(location, level)))
        if max(count, CYCLES) * len(self.locations) > MOST_UNITS:
            raise Problem("", f"at most {MOST_UNITS:,} values are read at a time")
        self._at = np.zeros((len(self.locations), len(LEVELS)), int)
        self._at[:, : depth(level)] = self.locations
        self._by_cycle = not count and place.kind in ("grf", "lm")
        self._by_cycle &= operand.indirect or len(set(operand.addresses)) > 1

    @classmethod
    def parse(cls, words: list[str], pe: Location, dtype: str) -> "Probe":
        """An operand, then a count, a format and a location in any order, each optional."""
        text, *rest = words
        if suffixed := _SUFFIXED.fullmatch(text):  # as in `d get`
            text, rest = suffixed[1], [suffixed[2], *rest]
        operand, count = _operand(text), 0
        for word in rest:
            if word[0] in "0123456789":
                if not word.isascii() or not word.isdigit() or not (count := natural(word)):
                    raise Problem("", f"a count is a decimal number from 1 on, not {quoted(word)}")
            elif _LOCATION.fullmatch(word):
                pe = moved(pe, word)
            else:
                dtype = parse_format(word)
        return cls(operand, pe, dtype, count)

    def _columns(self, state: State) -> Array:
        """[location, PE]: the columns of the PEs in each location's MAB."""
        numbers = state.shape.unfolded(np.arange(state.shape.pe_count)[None])[0]
        return np.asarray(numbers[*self._at[:, :-1].T])

    def _own(self, of_mab: Array) -> Array:
        """[location, ..., PE] as [location, ...]."""
        return np.asarray(of_mab[np.arange(len(self._at)), ..., self._at[:, -1]])

    def _in_pes(self, array: Array, firsts: Array, length: int, columns: Array) -> Sample:
        """`firsts` is [location, unit]: rows of `array`."""
        rows = (firsts[..., None] + np.arange(length)) % len(array)
        of_mab = array[rows[..., None], columns[:, None, None]]
        exponents = block_exponents(of_mab) if self.dtype == "BlockHalf" else None
        return Sample(firsts % len(array), self._own(of_mab), exponents)

    def _each(self, addresses: Array) -> Array:
        return np.broadcast_to(addresses, (len(self._at), len(addresses)))

    def _bank(self, engine: Engine) -> Sample:
        operand, state, columns = self.operand, engine.state, self._columns(engine.state)
        firsts = ports.addresses(state, operand)[:, self._own(columns)].T
        if not self._by_cycle:
            firsts = firsts[:, :1] + (operand.stride or operand.length) * np.arange(self.count or 1)
        return self._in_pes(state.array(operand.place), firsts, operand.length, columns)

    def _register(self, engine: Engine) -> Sample:
        """T, a forwarding register or a constant: a bus for each cycle."""
        operand, state = self.operand, engine.state
        if operand.kind == "constant":
            width = WIDTHS[_PRECISIONS.get(self._plain.removeprefix("U"), "f")]
            array, cycles = engine.space.constant(operand.place, width, 1 << (width - 1))[0], 1
        else:
            array, cycles = state.array(operand.place), CYCLES
        firsts = self._each(BUS_WORDS * np.arange(cycles))
        return self._in_pes(array, firsts, BUS_WORDS, self._columns(state))

    def _base(self, engine: Engine) -> Sample:
        array, columns = engine.state.array(self.operand.place), self._columns(engine.state)
        return self._in_pes(array, self._each(np.arange(1)), 1, columns)

    def _flags(self, engine: Engine) -> Sample:
        entries = self._each(self.operand.address + np.arange(self.count or 1))
        array, columns = engine.state.array("omr"), self._columns(engine.state)
        found = self._in_pes(array, CYCLES * entries, CYCLES, columns)
        return Sample(found.addresses // CYCLES, found.words)

    @property
    def _plain(self) -> str:
        return BLOCK_DTYPES.get(self.dtype, ("", self.dtype))[1]

    def _matrix(self, engine: Engine) -> Sample:
        """The format chooses the view; the bits alone come as all 16 physical rows."""
        precision = _PRECISIONS.get(self._plain.removeprefix("U"), "f")
        precision = precision if self.dtype in TYPES else "h"
        size, operand = MATRIX_SIZES[precision], self.operand
        count = min(size, self.count or (1 if operand.addresses else size))
        lines = (operand.address + np.arange(count)) % size
        rows = mau.logical_rows(engine.state, operand.place, precision)
        of_mab = rows[lines][:, :, self._columns(engine.state)].transpose(2, 0, 1, 3)
        words = of_mab.swapaxes(-1, -2).reshape(len(self._at), count, -1)
        return Sample(self._each(lines), words, block_exponents(of_mab).repeat(PES, axis=-1))

    def _turnaround(self, engine: Engine) -> Sample:
        """What each PE would get from it."""
        state, (streams, length, shift) = engine.state, engine.state.turnaround
        group, l2b, l1b, mab, pe = self._at.T
        slots = l1bm.slots(streams, length, -shift, tuple(range(MABS)))[pe, mab]
        register = state.array("bi").reshape(
            CYCLES, BUS_WORDS, PES * MABS, *map(len, state.shape[:3])
        )
        words = register[:, :length, slots, group, l2b, l1b].transpose(2, 0, 1)
        return Sample(self._each(np.arange(CYCLES)), words)

    def _shared(self, engine: Engine) -> Sample:
        """L1BM, L2BM, PDM, DRAM and the DAR."""
        operand, state = self.operand, engine.state
        addresses = self._each(operand.address + np.arange(self.count or 1))
        if operand.place == "dar":
            addresses = addresses % PLACES["dar"].size
            return Sample(addresses, state.array("dar")[self._at[:, :1], addresses][..., None])
        if operand.place == "di":
            start = CHUNK * state.array("dar")[self._at[:, :1], operand.address].astype(np.int64)
            addresses = addresses - operand.address + start
        addresses, length = addresses % PLACES[operand.memory].size, max(2, operand.length)
        locations = self._at.repeat(addresses.shape[1], axis=0)
        words = cells.read(state, Cells(operand.memory, length, addresses.ravel(), locations))
        return Sample(addresses, words.reshape(*addresses.shape, length))

    def read(self, engine: Engine) -> Sample:
        return _READERS.get(self.operand.kind, Probe._shared)(self, engine)

    def label(self, sample: Sample, location: int, unit: int) -> str:
        kind, address = self.operand.kind, sample.addresses[location, unit]
        name = memory_name(self.operand.place)
        if kind in ("t", "forward", "turnaround"):
            name += f" cycle {unit}"
        elif kind == "matrix":
            name += f" row {address}"
        elif kind not in ("base", "constant"):
            name += f"[{address}]" + f" cycle {unit}" * self._by_cycle
        return f"{location_name(self.locations[location])} {name}"

    def text(self, sample: Sample, location: int, unit: int) -> str:
        words, kind = tuple(sample.words[location, unit].tolist()), self.operand.kind
        if kind == "flags":
            return " ".join(f"{flags:04b}" for flags in words)
        if self.dtype == "binary":
            return " ".join(f"{word >> 16:016b}_{word & 0xFFFF:016b}" for word in words)
        if self.dtype == "hex":
            return hex_text(words)
        exponents = () if sample.exponents is None else sample.exponents[location, unit].tolist()
        dtype = "UInt" if kind in ("base", "dar") else self.dtype
        return f"{' '.join(values(words, dtype, tuple(exponents)))}  ({hex_text(words)})"


_READERS = {
    **dict.fromkeys(("grf", "lm"), Probe._bank),
    **dict.fromkeys(("t", "forward", "constant"), Probe._register),
    "base": Probe._base,
    "flags": Probe._flags,
    "matrix": Probe._matrix,
    "turnaround": Probe._turnaround,
}

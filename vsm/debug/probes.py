"""An operand that a debugger prints or watches: where it lies, and what it holds now."""

import re
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from vsm.arch import EMIT, PLACES, opcode
from vsm.arch.chip import CYCLES, LEVELS, PES, Location, depth, location_name, members
from vsm.arch.formats import MATRIX_SIZES, WIDTHS
from vsm.arch.statements import NO_SPAN, Expression, Operand
from vsm.arith.lanes import Array
from vsm.debug.causes.labels import reach_of
from vsm.debug.tracing.records import (
    TYPES,
    block_exponents,
    hex_text,
    memory_name,
    precision_of,
    precision_type,
    values,
)
from vsm.debug.tracing.views import l1b_column, mab_columns
from vsm.engine import access, cells
from vsm.engine.access import Reach
from vsm.engine.cells import Cells
from vsm.engine.state import State
from vsm.ir.ops import Access, Index, Taps
from vsm.ir.ports import Ports, matrix_rows
from vsm.ir.spaces import BUS, DAR, SPACES
from vsm.ir.units import UNITS
from vsm.syntax.datalines import parse_location
from vsm.syntax.grammar import Token
from vsm.syntax.numbers import natural
from vsm.syntax.operands import parse_operand
from vsm.syntax.printer import operand_text
from vsm.tensors.memories import BLOCK_DTYPES
from vsm.text.diagnostics import Problem, quoted, suggestion

MOST_UNITS = 1 << 16
Locate = Callable[[str], Operand]  # where a named value lies now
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
        if self.words.shape != other.words.shape:  # the turnaround register has changed its length
            return np.ones(self.addresses.shape, bool)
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

    def __init__(
        self,
        operand: Operand,
        location: Location,
        dtype: str,
        count: int = 0,
        locate: Locate | None = None,
    ) -> None:
        self._given, self._locate, self.dtype, self.count = operand, locate, dtype, count
        self.name = operand.name
        operand = self.operand
        if self.name and count:
            raise Problem("", "a named value has its four cycles, and takes no count")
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

    @property
    def operand(self) -> Operand:
        """A name may lie elsewhere each time that it is written."""
        return self._locate(self.name) if self.name and self._locate else self._given

    @classmethod
    def parse(
        cls, words: list[str], pe: Location, dtype: str, locate: Locate | None = None
    ) -> "Probe":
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
        return cls(operand, pe, dtype, count, locate)

    def _ports(self, state: State) -> Ports:
        """Of an expression that would read the operand now."""
        return Ports(Expression(opcode("l1bmm"), (self.operand,)), state.context, False)

    def _each(self, addresses: Array) -> Array:
        return np.broadcast_to(addresses, (len(self._at), len(addresses)))

    def _of_mabs(self, state: State, firsts: Array, length: int) -> Array:
        """[location, unit, word, PE of its MAB], from the addresses in [location, unit]."""
        space, columns = self.operand.place, mab_columns(state, list(self._at.T))
        words = (firsts[..., None] + np.arange(length)) % SPACES[space].size
        return Reach(space, columns[:, None, None], words[..., None]).read(state)

    def _own(self, addresses: Array, of_mabs: Array) -> Sample:
        exponents = block_exponents(of_mabs) if self.dtype == "BlockHalf" else None
        return Sample(addresses, of_mabs[np.arange(len(self._at)), ..., self._at[:, -1]], exponents)

    def _bank(self, state: State) -> Sample:
        operand, columns = self.operand, mab_columns(state, list(self._at.T))
        words = access.reach(state, self._ports(state).read(operand)).words[:, 0]
        own = columns[np.arange(len(columns)), self._at[:, -1]]
        firsts = np.broadcast_to(words, (CYCLES, state.shape.pe_count))[:, own].T
        if not self._by_cycle:
            firsts = firsts[:, :1] + (operand.stride or operand.length) * np.arange(self.count or 1)
        firsts = firsts % SPACES[operand.place].size
        return self._own(firsts, self._of_mabs(state, firsts, operand.length))

    def _register(self, state: State) -> Sample:
        """T, a forwarding register or a constant: a bus for each cycle."""
        cycles = 1 if self.operand.kind == "constant" else CYCLES
        bus = access.read(
            state, self._ports(state).read(self.operand), WIDTHS[precision_of(self.dtype)]
        )
        of_mabs = np.moveaxis(bus[:cycles, :, mab_columns(state, list(self._at.T))], 2, 0)
        return self._own(self._each(np.array(BUS[:cycles])), of_mabs)

    def _entries(self, state: State) -> Sample:
        """Of the mask register, or the single word of a base register."""
        words, count = (CYCLES, self.count or 1) if self.operand.kind == "flags" else (1, 1)
        entries = self._each(self.operand.address + np.arange(count))
        entries = entries % (SPACES[self.operand.place].size // words)
        return self._own(entries, self._of_mabs(state, words * entries, words))

    def _matrix(self, state: State) -> Sample:
        """The format chooses the view; the bits alone come as all 16 physical rows."""
        precision = precision_of(self.dtype) if self.dtype in TYPES else "h"
        size, operand = MATRIX_SIZES[precision], self.operand
        count = min(size, self.count or (1 if operand.addresses else size))
        lines = self._each((operand.address + np.arange(count)) % size)
        of_mabs = self._of_mabs(state, np.array(matrix_rows(precision))[lines], 2)
        words = of_mabs.swapaxes(-1, -2).reshape(len(self._at), count, -1)
        return Sample(lines, words, block_exponents(of_mabs).repeat(PES, axis=-1))

    def _turnaround(self, state: State) -> Sample:
        """What each PE would get from it."""
        bus = access.read(state, UNITS[EMIT](self._ports(state)).inputs[0])
        at, length = list(self._at.T), state.context.turnaround[1]
        columns = (PES * at[3] + at[4]) * state.shape.l1b_count + l1b_column(state, at)
        return Sample(self._each(np.arange(CYCLES)), np.moveaxis(bus[:, :length, columns], 2, 0))

    def _shared(self, state: State) -> Sample:
        """L1BM, L2BM, PDM, DRAM and the DAR."""
        operand, count = self.operand, self.count or 1
        addresses = self._each(operand.address + np.arange(count)) % SPACES[operand.memory].size
        if operand.place == DAR:
            return Sample(addresses, Reach(DAR, self._at[:, :1], addresses).read(state)[..., None])
        if operand.place == "di":
            groups = Taps("", [(at[0], 0) for at in self.locations])
            run = Access(
                "d", range(count), 1, indexing=Index(dar_entry=operand.address), taps=groups
            )
            addresses = access.reach(state, run).words[:, 0].T // 2
        locations, length = self._at.repeat(count, axis=0), max(2, operand.length)
        words = cells.read(state, Cells(operand.memory, length, addresses.ravel(), locations))
        return Sample(addresses, words.reshape(*addresses.shape, length))

    def read(self, state: State) -> Sample:
        return _READERS.get(self.operand.kind, Probe._shared)(self, state)

    def reach(self, state: State) -> Reach:
        """[location and unit, word, 1]: the words that `read` gives."""
        operand, sample = self.operand, self.read(state)
        if operand.kind in ("constant", "turnaround"):
            raise Problem("", f"`{operand_text(operand)}` is not a memory")
        space = operand.place if operand.place in SPACES else operand.memory
        addresses = sample.addresses.ravel()
        at, length = self._at.repeat(sample.addresses.shape[1], axis=0), sample.words.shape[-1]
        if SPACES[space].level != "p" and space != DAR:
            return reach_of(state, Cells(space, length, addresses, at))[1]
        if space == DAR:
            return Reach(DAR, at[:, :1, None], addresses[:, None, None])
        columns, words = mab_columns(state, list(at.T)), np.arange(length)
        if operand.kind == "matrix":  # a row has a long word in each PE
            precision = precision_of(self.dtype) if self.dtype in TYPES else "h"
            units, words = columns[:, words // 2], words % 2
            addresses = addresses * matrix_rows(precision).step
        else:
            units = columns[np.arange(len(at)), at[:, -1], None]
            addresses = addresses * (CYCLES if operand.kind == "flags" else 1)
        words = (addresses[:, None] + words) % SPACES[space].size
        return Reach(space, units[..., None], words[..., None])

    def lanes(self, sample: Sample, location: int, unit: int) -> tuple[str, ...]:
        """In its format. Where that is for the bits alone, each word is a number."""
        raw = self.operand.kind in ("base", "dar", "flags") or self.dtype not in TYPES
        exponents = () if sample.exponents is None else sample.exponents[location, unit].tolist()
        words = tuple(sample.words[location, unit].tolist())
        return values(words, "UInt" if raw else self.dtype, tuple(exponents))

    def label(self, sample: Sample, location: int, unit: int) -> str:
        kind, address = self.operand.kind, sample.addresses[location, unit]
        name = self.name or memory_name(self.operand.place)
        if self.name or kind in ("t", "forward", "turnaround"):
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
        return f"{' '.join(self.lanes(sample, location, unit))}  ({hex_text(words)})"


_READERS = {
    **dict.fromkeys(("grf", "lm"), Probe._bank),
    **dict.fromkeys(("t", "forward", "constant"), Probe._register),
    **dict.fromkeys(("base", "flags"), Probe._entries),
    "matrix": Probe._matrix,
    "turnaround": Probe._turnaround,
}

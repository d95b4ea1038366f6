"""What a trace consists of, and the types in which it shows values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vsm.arch import MAU, MREAD, MWRITE, PLACES, PRODUCERS
from vsm.arch.chip import Location
from vsm.arch.formats import FLOATS, HALF, LOWER, WIDTHS, result_format
from vsm.arith.lanes import Array
from vsm.engine.dump import floats
from vsm.ir.ops import Kind, Op
from vsm.ir.spaces import CONSTANTS, DAR_BUFFER
from vsm.tensors.dtypes import DTYPES, Dtype
from vsm.tensors.memories import BLOCK_DTYPES
from vsm.text.source import code_of

# Where a value comes from. HIDDEN: a step left it in a register without naming the unit.
INITIAL, INPUT, DATA, UNIT, HIDDEN = "initial", "input", "data", "unit", "hidden"
EDIT = "edit"  # of a debugger
FLAGS = "Flags"  # the type of one cycle of a mask entry
TYPES = (*(name for name, dtype in DTYPES.items() if dtype.kind != "string"), *BLOCK_DTYPES)
_BLOCKS = {precision: name for name, (precision, _) in BLOCK_DTYPES.items()}
_FLOATS = {each.form: name for name, each in DTYPES.items() if each.kind == "float"}
_INTEGERS = {
    (each.width, each.kind == "unsigned"): name
    for name, each in DTYPES.items()
    if each.kind.endswith("signed")
}
_NAMES = {"mb": "BAR0", "nb": "BAR1", "omr": "MASK", "x": "X", "y": "Y", "bi": "turnaround"}
_NAMES |= {DAR_BUFFER: "DAR buffer"} | {name: f"${name}" for name in (*PRODUCERS, *CONSTANTS)}


class Origin(NamedTuple):
    kind: str
    position: int = 0
    unit: str = ""
    cycle: int | None = None  # None for an MV and for a data line
    at: Location = ()  # who did it; a level is None if several members took part


class Share(NamedTuple):
    """Half words `start` to `stop` of a value, which have one origin."""

    start: int
    stop: int
    origin: Origin


class Value(NamedTuple):
    """One read or write. For a write, `words` is what the place holds afterwards."""

    operand: str  # as in the source
    memory: str
    address: int | None  # resolved, in the memory's own unit
    words: tuple[int, ...]
    dtype: str = ""
    shares: tuple[Share, ...] = ()  # of a read
    enabled: str = ""  # of a masked write: 0 or 1 for each half word
    note: str = ""
    total: int = 0  # the long words of a transfer of which `words` is only the start
    exponents: tuple[int, ...] = ()  # of BlockHalf: that of each long word's block
    runs: tuple[tuple[int, int], ...] = ()  # the addresses that it covers, each end excluded
    # Of a read: all PEs or L1Bs whose reads of this operand make the record's result.
    across: tuple[tuple[int, ...], ...] = ()


@dataclass(slots=True)
class Record:
    """What one unit did in one cycle."""

    unit: str
    cycle: int | None
    at: Location
    reads: list[Value] = field(default_factory=list)
    writes: list[Value] = field(default_factory=list)


class Row(NamedTuple):
    """One statement."""

    position: int
    records: list[Record]


def memory_name(place: str) -> str:
    return _NAMES.get(place) or PLACES[place].title.removeprefix("the ")


def element(dtype: str) -> Dtype:
    return DTYPES[BLOCK_DTYPES[dtype][1] if dtype in BLOCK_DTYPES else dtype]


def block_exponents(words: Array) -> Array:
    """[..., word, PE of one MAB] as [..., long word]: the exponents of blocks of halves."""
    halves = np.stack([words >> 16, words & 0xFFFF], axis=-1).astype(np.int64)
    exponents = HALF.split(halves)[1]
    return np.asarray(exponents.reshape(*words.shape[:-2], -(-words.shape[-2] // 2), -1).max(-1))


@lru_cache(maxsize=1 << 14)
def values(words: tuple[int, ...], dtype: str, exponents: tuple[int, ...] = ()) -> tuple[str, ...]:
    """The lanes in the shortest text that tells them apart. A short bus has zeros below."""
    if not dtype or not words:
        return ()
    if dtype == FLAGS:
        return tuple(f"{word:04b}" for word in words)
    kind = element(dtype)
    bits = kind.unpack(np.array(words + (0,) * (len(words) % 2 * (kind.width == 64))))
    if dtype in BLOCK_DTYPES:
        common = np.repeat(exponents, 4)[: len(bits)] if exponents else None
        lanes = floats(bits, "b" + BLOCK_DTYPES[dtype][0], common)
    else:
        lanes = kind.decode(bits)
    if kind.kind != "float":
        return tuple(map(str, lanes.tolist()))
    if kind.width < 32:
        return tuple(f"{lane:.4g}" for lane in lanes.tolist())
    with np.errstate(all="ignore"):
        lanes = lanes.astype(np.float32) if kind.width == 32 else lanes
    return tuple(str(lane).removesuffix(".0") for lane in lanes)


def hex_text(words: Sequence[int]) -> str:
    """Long words apart, the words of each joined by `_`."""
    pairs = (words[k : k + 2] for k in range(0, len(words), 2))
    return " ".join("_".join([f"{word:08x}" for word in pair]) for pair in pairs)


def precision_of(dtype: str) -> str:
    """The float precision whose lanes are as wide as a type's; single for any other."""
    return {64: "d", 16: "h"}.get(element(dtype).width if dtype in TYPES else 0, "f")


def precision_type(precision: str, unsigned: bool = False) -> str:
    if precision in FLOATS:
        return _FLOATS[FLOATS[precision]]
    return _INTEGERS[WIDTHS[precision], unsigned] if precision else ""


def _is_plain_copy(op: Op) -> bool:
    """Programs pass values of any type through the ALU as signed long words."""
    return op.passes and op.precision == "l" and not op.unsigned


def input_type(op: Op, index: int) -> str:
    """The type in which an op takes an input, before `e` or `r`. Plain copies have none."""
    access = op.inputs[index]
    if _is_plain_copy(op) and access.space not in CONSTANTS:
        return ""
    if access.convert:
        return _FLOATS[access.convert.source]
    if op.ports and op.ports[index] == "c":
        return _FLOATS[result_format(op.precision)]
    if op.kind == Kind.MATRIX:
        return _BLOCKS[op.precision]
    return precision_type(op.precision, op.unsigned)


def result_type(op: Op) -> str:
    if _is_plain_copy(op):
        return input_type(op, 0)
    if op.kind == Kind.BLOCKS:
        return _BLOCKS[op.precision]
    if op.gives_integers:
        return _INTEGERS[WIDTHS[op.precision], op.unsigned]
    if op.unit == MAU or op.rounds:
        form = result_format(op.precision)
        return _FLOATS[LOWER[form] if op.rounds else form]
    return precision_type(op.precision, op.unsigned)


def literal_type(line: str) -> str:
    """The type that an `imm` on this source line names. Its word holds the bits alone."""
    match = re.search(r'(u?)([fhis])"', code_of(line))
    return precision_type(match[2], bool(match[1])) if match else ""


def shown_type(own: str, produced: str, unit: str) -> str:
    """An untyped copy keeps its producer's type, and a matrix register keeps block floats."""
    keeps = unit in (MWRITE, MREAD) and BLOCK_DTYPES.get(produced, ("", ""))[1] == own
    return produced if keeps or not own else own

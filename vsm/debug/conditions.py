"""What a debugger's user says about the lanes of an operand: a comparison, or new values."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import Location
from vsm.arch.statements import Mask
from vsm.debug.probes import Locate, Probe, Sample
from vsm.debug.tracing.records import TYPES
from vsm.engine.access import Write
from vsm.engine.state import State
from vsm.tensors.dtypes import DTYPES
from vsm.text.diagnostics import Problem, counted, quoted

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    **{"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge},
    **{"<": operator.lt, ">": operator.gt},
}
_COMPARISON = re.compile(f"({'|'.join(_COMPARISONS)})")
_ALL_FLAGS = 0b1111
_BITS = {"hex": (16, "3fc00000"), "binary": (2, "1100")}  # the base, and an example


def _number(text: str) -> int | float:
    try:
        return int(text, 0)
    except ValueError:
        pass
    try:
        if not np.isnan(number := float(text)):
            return number
    except ValueError:
        pass
    raise Problem("", f"{quoted(text)} is not a number such as 3, -1.5, inf, 0x1f or 0b1100")


def _typed(text: str, probe: Probe) -> int | float:
    """Bits are typed as they are printed: `3e000000` in hex is not the float 3."""
    form = "binary" if probe.operand.kind == "flags" else probe.dtype
    if form not in _BITS:
        return _number(text)
    base, example = _BITS[form]
    try:
        return int(text, 16 if text[:2] == "0x" else base)
    except ValueError:
        raise Problem("", f"{quoted(text)} is not a {form} number such as {example}") from None


class Condition(NamedTuple):
    """It holds if any lane of the probe compares so."""

    probe: Probe
    comparison: str
    number: int | float

    @classmethod
    def parse(
        cls, text: str, pe: Location, dtype: str, locate: Locate | None = None
    ) -> "Condition":
        pieces = _COMPARISON.split(text)
        if len(pieces) != 3 or not pieces[0].strip():
            advice = f"the comparisons are {' '.join(_COMPARISONS)}"
            raise Problem("", "expected a condition such as `$lr0 f p* > 1.5`", help=advice)
        probe = Probe.parse(pieces[0].split(), pe, dtype, locate)
        return cls(probe, pieces[1], _typed(pieces[2].strip(), probe))

    def units(self, sample: Sample) -> list[tuple[int, ...]]:
        """The locations and units in which it holds."""
        compare = _COMPARISONS[self.comparison]
        return [
            unit
            for unit in np.ndindex(sample.addresses.shape)
            if any(compare(_number(lane), self.number) for lane in self.probe.lanes(sample, *unit))
        ]


def assignment(probe: Probe, texts: Sequence[str], state: State) -> Write:
    """The values repeat until they fill the probe's lanes in each of its locations."""
    operand = probe.operand
    if operand.kind in ("forward", "base"):
        raise Problem("", f"only a statement can write `${operand.place}`")
    where = probe.reach(state)
    entries = range(operand.address, operand.address + (probe.count or 1))
    if operand.kind == "flags" and not all(Mask(entry).variable for entry in entries):
        raise Problem("", "only the mask entries 1 to 15 can be set")
    raw = probe.dtype not in TYPES or operand.kind in ("flags", "dar")
    if not raw and probe.dtype not in DTYPES:
        raise Problem("", "block floats are set by their bits, in the format `x`")
    dtype, shape = DTYPES["UInt" if raw else probe.dtype], where.words.shape
    lanes, rest = divmod(32 * shape[1], dtype.width)
    if rest:
        raise Problem("", f"a single word cannot hold a {dtype.name}")
    room = lanes * shape[0] // len(probe.locations)
    if room % len(texts):
        raise Problem(
            "", f"{counted(len(texts), 'value')} cannot fill {counted(room, 'lane')} evenly"
        )
    try:
        bits = dtype.encode(np.array([_typed(text, probe) for text in texts], object))
    except ValueError as error:
        raise Problem("", str(error)) from None
    if operand.kind == "flags" and bits.max() > _ALL_FLAGS:
        raise Problem("", "a mask entry has four flags in each cycle, as in 1100")
    return Write(where, dtype.pack(np.resize(bits, (shape[0], lanes)))[..., None])

"""The element types of testcases, and their conversion to and from numpy."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vsm.arch.formats import DOUBLE, HALF, SINGLE, Format
from vsm.arith.floats import from_host, to_host
from vsm.arith.lanes import SIGNED, UNSIGNED, Array
from vsm.text.diagnostics import suggestion

_EXACT = 2**53  # a double holds every integer below this


class Dtype(NamedTuple):
    name: str
    width: int
    kind: str  # unsigned, signed, float or string
    form: Format = DOUBLE

    @property
    def lanes(self) -> int:
        """Elements in a long word."""
        return 64 // self.width

    def decode(self, bits: Array) -> Array:
        """Unsigned lanes as numpy values. Halves become float32, which holds them all."""
        if self.kind != "float":
            return bits.view(SIGNED[self.width]) if self.kind == "signed" else bits
        if self.form == SINGLE:
            return _flushed(bits).view(np.float32)
        values = _small_floats(self.form)[bits] if self.width == 8 else to_host(bits, self.form)
        return values if self.form == DOUBLE else values.astype(np.float32)

    def encode(self, values: Array) -> Array:
        """Values as unsigned lanes. Floats are rounded to nearest; all must be in range."""
        if values.dtype.kind not in "biufO":
            raise ValueError(f"an array of {values.dtype} cannot be stored as {self.name}")
        if self.form == SINGLE and values.dtype == np.float32 and not np.isnan(values).any():
            return _flushed(values.view(np.uint32))
        if self.kind == "float":
            doubles = _doubles(values)
            bits = (_nearest if self.width == 8 else from_host)(doubles, self.form)
            refuse_overflow(doubles, self.decode(bits), self.name)
            return bits
        own = (SIGNED if self.kind == "signed" else UNSIGNED)[self.width]
        limits = np.iinfo(own)
        with np.errstate(invalid="ignore"):
            whole = values.dtype.kind in "biu" or (values % 1 == 0).all()
        # As Python numbers, which compare exactly whatever their types.
        ends = values.flat[[values.argmin(), values.argmax()]].tolist() if values.size else []
        if not (whole and all(limits.min <= end <= limits.max for end in ends)):
            raise ValueError(f"{self.name} holds whole numbers from {limits.min} to {limits.max}")
        return np.asarray(values.astype(own).view(UNSIGNED[self.width]))

    def unpack(self, words: Array) -> Array:
        """[..., word] as [..., lane], unsigned."""
        return (
            np.ascontiguousarray(words, ">u4")
            .view(f">u{self.width // 8}")
            .astype(UNSIGNED[self.width])
        )

    def pack(self, bits: Array) -> Array:
        """[..., lane] as [..., word]."""
        return np.ascontiguousarray(bits, f">u{self.width // 8}").view(">u4").astype(np.uint32)


_E4M3, _E5M2 = Format(4, 3), Format(5, 2)
_INTEGERS = {"Long": 64, "Int": 32, "Short": 16, "Byte": 8}
_FLOATS = {"Double": DOUBLE, "Float": SINGLE, "Half": HALF, "E4M3": _E4M3, "E5M2": _E5M2}
DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(Dtype(name, width, "signed") for name, width in _INTEGERS.items()),
        *(Dtype("U" + name, width, "unsigned") for name, width in _INTEGERS.items()),
        *(Dtype(name, form.width, "float", form) for name, form in _FLOATS.items()),
        Dtype("String", 8, "string"),
    )
}


def _flushed(bits: Array) -> Array:
    """Singles without the fraction of a zero or an infinity. Those mean the same to numpy."""
    exponent = bits >> SINGLE.fraction & SINGLE.top
    is_normal = (exponent != 0) & (exponent != SINGLE.top)
    return np.where(is_normal, bits, bits >> SINGLE.fraction << SINGLE.fraction)


@cache
def _small_floats(form: Format) -> Array:
    """The values of all 256 bit patterns. Unlike the chip's own formats, these have subnormals."""
    sign, exponent, fraction = form.split(np.arange(256))
    significand = fraction + (exponent != 0) * (1 << form.fraction)
    values = np.ldexp(significand * 1.0, np.maximum(exponent, 1) - form.bias - form.fraction)
    infinite = (exponent == form.top) & ((form != _E4M3) | (fraction == 7))
    return np.asarray(np.where(infinite, np.inf, values) * (1 - 2 * sign))


def _nearest(values: Array, form: Format) -> Array:
    steps = _small_floats(form)[:128]
    steps = steps[np.isfinite(steps)]
    steps = np.append(steps, 2 * steps[-1] - steps[-2])  # the place of infinity
    middles, size = (steps[:-1] + steps[1:]) / 2, np.abs(values.astype(np.float64))
    low, high = np.searchsorted(middles, size, "left"), np.searchsorted(middles, size, "right")
    return np.asarray(np.where(low % 2, high, low) | np.signbit(values) * 128).astype(np.uint8)


def _doubles(values: Array) -> Array:
    """Only exactly: a value that is rounded twice may end on the wrong neighbour."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            doubles = values.astype(np.float64)
    except OverflowError:
        raise ValueError("an integer is beyond the range of Double") from None
    if np.isnan(doubles).any():
        raise ValueError("the chip has no NaN")
    if values.dtype.kind != "f" or values.itemsize > 8:
        doubtful = np.abs(doubles) >= (0 if values.dtype.kind == "f" else _EXACT)
        for given, held in zip(values[doubtful].tolist(), doubles[doubtful].tolist(), strict=True):
            if given != held:
                raise ValueError(f"a double cannot hold {given!s}; round it with float() first")
    return doubles


def refuse_overflow(given: Array, stored: Array, name: str) -> None:
    lost = np.isinf(stored) & np.isfinite(given)
    if lost.any():
        raise ValueError(f"{given[lost][0]} would be stored as an infinity of {name}")


def dtype_named(name: str) -> Dtype:
    if not isinstance(name, str) or name not in DTYPES:
        advice = suggestion(str(name).title(), DTYPES) or f"the Dtypes are {', '.join(DTYPES)}"
        raise ValueError(f"there is no Dtype {name!r}; {advice}")
    return DTYPES[name]


def _parts(data: Any) -> Iterator[Any]:
    """The arrays within nested lists, and a number of each type."""
    if not isinstance(data, Sequence) or isinstance(data, str | bytes | memoryview):
        yield data
    elif (samples := dict(zip(map(type, data), data, strict=True))).keys() <= {int, float}:
        yield from samples.values()
    else:
        for each in data:
            yield from _parts(each)


def is_masked(data: Any) -> bool:
    """Whether it has a masked element, which `np.asarray` would silently unmask."""
    return any(map(np.ma.is_masked, _parts(data)))


def _python_numbers(data: Any) -> Array:
    array = np.array(data, object)
    for k, each in enumerate(array.flat):
        array.flat[k] = number = each.item() if isinstance(each, np.generic | np.ndarray) else each
        if not isinstance(number, int | float):
            raise ValueError(f"values are integers or floats, not {type(each).__name__}")
    return array


def as_array(data: Any, name: str | None) -> tuple[Array, Dtype]:
    """A user's data as an array of the very same numbers, and the named or matching Dtype."""
    if isinstance(data, str):
        dtype = dtype_named(name or "String")
        if dtype.width > 8 or dtype.kind == "float" or max(data, default="") > "\xff":
            raise ValueError("text is stored as a String, whose characters are 0 to 255")
        return np.frombuffer(data.encode("latin-1"), np.uint8), dtype
    array, kinds = np.asarray(data), set()
    for part in _parts(data):
        if np.ma.is_masked(part):
            raise ValueError("a masked element has no value; `.filled(0)` gives it one")
        kinds.add("i" if isinstance(part, int) else np.asarray(part).dtype.kind)
    own, integers = array.dtype, kinds <= set("biu")
    # numpy makes floats of a list that mixes integers with floats, or signed with unsigned ones.
    mixed = own.kind == "f" and not kinds.isdisjoint("iu")
    if own.kind == "O" or (mixed and (np.abs(array.astype(float)) >= _EXACT).any()):
        array = _python_numbers(data)
    if name is not None:
        return array, dtype_named(name)
    if integers and array.size and own.kind in "fO":
        return array, DTYPES["ULong" if array.min() >= 0 else "Long"]
    kind = {"i": "signed", "u": "unsigned", "f": "float"}.get(own.kind)
    for dtype in DTYPES.values():
        if (dtype.kind, dtype.width) == (kind, 8 * own.itemsize):
            return array, dtype
    raise ValueError(f"name a Dtype for an array of {own}")

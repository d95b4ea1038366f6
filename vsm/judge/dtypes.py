"""The element types of testcases, and their conversion to and from numpy."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vsm.arith.floats import from_host, to_host
from vsm.arith.lanes import SIGNED, UNSIGNED, Array
from vsm.core.diagnostics import suggestion
from vsm.core.formats import DOUBLE, HALF, SINGLE, Format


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
        values = _small_floats(self.form)[bits] if self.width == 8 else to_host(bits, self.form)
        return values if self.form == DOUBLE else values.astype(np.float32)

    def encode(self, values: Array) -> Array:
        """Values as unsigned lanes. Floats are rounded to nearest; integers must fit."""
        if values.dtype.kind not in "biuf":
            raise ValueError(f"an array of {values.dtype} cannot be stored as {self.name}")
        if self.kind == "float":
            if np.isnan(values).any():
                raise ValueError("the chip has no NaN")
            return _nearest(values, self.form) if self.width == 8 else from_host(values, self.form)
        own = (SIGNED if self.kind == "signed" else UNSIGNED)[self.width]
        limits = np.iinfo(own)
        if values.size and not (
            limits.min <= values.min().item() <= values.max().item() <= limits.max
            and (values.dtype.kind != "f" or (values % 1 == 0).all())
        ):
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


def dtype_named(name: str) -> Dtype:
    if name not in DTYPES:
        advice = suggestion(str(name).title(), DTYPES) or f"the Dtypes are {', '.join(DTYPES)}"
        raise ValueError(f"there is no Dtype {name!r}; {advice}")
    return DTYPES[name]


def as_array(data: Any, name: str | None) -> tuple[Array, Dtype]:
    """A user's data as an array, with the named Dtype or the one that matches it."""
    if isinstance(data, str):
        return np.frombuffer(data.encode("latin-1"), np.uint8), dtype_named(name or "String")
    array = np.asarray(data)
    if name is not None:
        return array, dtype_named(name)
    kind = {"i": "signed", "u": "unsigned", "f": "float"}.get(array.dtype.kind)
    for dtype in DTYPES.values():
        if (dtype.kind, dtype.width) == (kind, 8 * array.itemsize):
            return array, dtype
    raise ValueError(f"name a Dtype for an array of {array.dtype}")

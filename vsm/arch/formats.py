"""The chip's number formats (SDM 1.3). The functions take Python or numpy signed integers."""

from typing import Any, NamedTuple

from vsm.arch.chip import PES


class Format(NamedTuple):
    """A float format: no subnormals and no NaN, whatever the fraction holds."""

    exponent: int
    fraction: int

    @property
    def width(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def top(self) -> int:
        """The exponent field of infinity."""
        return (1 << self.exponent) - 1

    @property
    def bias(self) -> int:
        return self.top >> 1

    @property
    def one(self) -> int:
        return self.bias << self.fraction

    def split(self, bits: Any) -> tuple[Any, Any, Any]:
        """Sign, exponent field and fraction."""
        return (
            (bits >> (self.width - 1)) & 1,
            (bits >> self.fraction) & self.top,
            bits & ((1 << self.fraction) - 1),
        )

    def join(self, sign: Any, exponent: Any, fraction: Any) -> Any:
        return sign << (self.width - 1) | exponent << self.fraction | fraction


HALF, SINGLE, DOUBLE = Format(6, 9), Format(8, 23), Format(11, 52)
FLOATS = {"d": DOUBLE, "f": SINGLE, "g": SINGLE, "h": HALF}
LOWER = {DOUBLE: SINGLE, SINGLE: HALF}
WIDTHS = {"l": 64, "i": 32, "s": 16} | {letter: form.width for letter, form in FLOATS.items()}
MATRIX_SIZES = {"d": 4, "f": 8, "g": 8, "h": 16}
BLOCK_BITS = {"d": 52, "f": 23, "g": 18, "h": 9}  # mantissa bits that a block float keeps
EXTENDED_SHIFT = 6  # an extended half stands for the common exponent minus this


def result_format(precision: str) -> Format:
    """The format of the addend and the result of MAU arithmetic."""
    return DOUBLE if precision == "d" else SINGLE


def lane_count(precision: str) -> int:
    """The MAU's results in each PE and cycle."""
    return MATRIX_SIZES[precision] // PES


def round_shift(value: Any, shift: Any) -> Any:
    """value / 2**shift to the nearest even integer, for value >= 0 and shift >= 1."""
    return (value + (1 << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift


def narrow(single: Any) -> Any:
    """Single to half as the `r` suffix does it: the exponent is clamped, nothing is cleared."""
    sign, exponent, fraction = SINGLE.split(single)
    fraction = round_shift(fraction, SINGLE.fraction - HALF.fraction)
    exponent = exponent - (SINGLE.bias - HALF.bias) + (fraction >> HALF.fraction)
    exponent = exponent * (exponent > 0) - (exponent - HALF.top) * (exponent > HALF.top)
    return HALF.join(sign, exponent, fraction & ((1 << HALF.fraction) - 1))

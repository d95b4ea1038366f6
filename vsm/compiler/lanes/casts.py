"""Conversions. A change of width turns one long word into two, or two into one, in lane order."""

from collections.abc import Sequence

from vsm.compiler.lanes.code import WORD, Arithmetic, LaneValue
from vsm.compiler.lanes.elementary import shifter

_HALF_WORD = WORD // 2


def small_to_float(a: Arithmetic, x: LaneValue) -> LaneValue:
    """For an integer that is well within the fraction of a float of its width."""
    floats = a.floats
    return floats.subtract(a.add(x, floats.value(shifter(floats))), shifter(floats))


def to_float(a: Arithmetic, x: LaneValue) -> LaneValue:
    """Each half converts exactly, and their sum is rounded once."""
    half = a.width // 2
    high, low = a.alu("lsr", x, half), a.alu("and", x, (1 << half) - 1)
    return a.floats.fma(small_to_float(a, high), 2.0**half, small_to_float(a, low))


def _to_integer(have: Arithmetic, want: Arithmetic, x: LaneValue) -> LaneValue:
    """The unsigned instruction drops the sign, where numpy wraps a negative number."""
    signed = have.alu("ftoi", x)
    if want.dtype.kind == "signed":
        return signed
    unsigned = have.code.compute(f"u{have.letter}ftoi", have.code.plain(x))
    return want.select(have.flags("max", x, 0), unsigned, signed)


def _widened(have: Arithmetic, want: Arithmetic, x: LaneValue) -> LaneValue:
    """The lanes of the first word."""
    if have.is_float:
        return have.code.compute(f"{want.letter}vpassa", x.read("e"))
    if have.width == WORD:
        return want.alu("lsr", x, WORD)
    first = have.whole.alu("lsr", x, WORD)
    twice = have.whole.alu("or", first, have.swapped(first))
    return want.alu("lsr", want.alu("lsl", twice, want.lanes([0, _HALF_WORD])), _HALF_WORD)


def _narrowed(have: Arithmetic, x: LaneValue) -> LaneValue:
    """In the first word, with zeros after it."""
    code, whole = have.code, have.whole
    if have.letter == "d":
        return code.compute("dvpassar", x)
    if have.letter == "l":
        return whole.alu("lsl", x, WORD)
    if have.letter == "f":  # the ALU's rounding leaves stray bits in zeros and infinities
        x = code.compute("hvpassar", code.compute("hpassa", code.plain(x).read("r")))
    else:
        x = have.alu("lsl", have.alu("and", x, 0xFFFF), have.lanes([_HALF_WORD, 0]))
        x = whole.alu("or", x, have.swapped(x))
    return whole.alu("and", x, -1 << WORD)


def cast(
    have: Arithmetic, want: Arithmetic, values: Sequence[LaneValue], count: int
) -> list[LaneValue]:
    """Gives `count` long words. Either the kind changes, or the width by a factor of two."""
    if want.width > have.width:
        halves = (have.swapped(values[k // 2]) if k % 2 else values[k // 2] for k in range(count))
        return [_widened(have, want, each) for each in halves]
    if have.letter == "f" and want.letter == "h" and len(values) == 2:
        return [have.code.afresh("hvpassar", have.code.pair(*values)._replace(convert="r"))]
    if want.width < have.width:
        words = [_narrowed(have, x) for x in values]
        pairs = zip(words[::2], words[1::2], strict=False)
        return [have.whole.alu("or", x, have.swapped(y)) for x, y in pairs] or words
    if have.is_float:
        return [_to_integer(have, want, x) for x in values]
    return [to_float(have, x) if want.is_float else x for x in values]

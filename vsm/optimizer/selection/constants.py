"""The shortest way to a long word. An immediate has only 32 bits."""

from functools import lru_cache

import numpy as np

from vsm.arith import alu as arithmetic
from vsm.optimizer.selection.terms import (
    INTEGERS,
    LONG_WORD,
    WORD,
    Term,
    alu,
    apply,
    in_all_lanes,
    sign_bits,
    signed,
)

_COUNT_BITS = 7  # of a long word, which a shift takes as its count


@lru_cache(maxsize=1 << 10)
def folded(term: Term) -> int | None:
    """The result of a lane-wise instruction of the ALU, if all its inputs are constants."""
    if term.name in ("zero", "imm", "immu"):
        return term.value << WORD | (0 if term.name == "immu" else term.value)
    if term.name not in arithmetic.OPERATIONS or not all(x.is_constant for x in term.inputs):
        return None
    words = (divmod(term.inputs[k].value, 1 << WORD) for k in (0, -1))
    x, y = (np.array(each, np.uint32).reshape(1, 2, 1) for each in words)
    result, lanes = x.copy(), arithmetic.LaneType(term.precision, term.is_unsigned)
    arithmetic.lane_wise(term.name, lanes, x, y, result)
    high, low = result.ravel().tolist()
    return int(high << WORD | low)


def _immediate(word: int) -> Term:
    return apply("imm" if word else "zero", value=word)


_FROM_SIGN_BITS = {
    in_all_lanes((1 << width - 1) + step, width): alu(name, width, sign_bits(width))
    for width in INTEGERS
    for name, step in (("dec", -1), ("inc", 1))
}


@lru_cache(maxsize=1 << 10)
def making(bits: int) -> Term:
    """A term that reads no register and gives this long word."""
    high, low = divmod(bits, 1 << WORD)
    if high == low:
        return _immediate(low)
    if not low:
        return apply("immu", value=high)
    if bits in _FROM_SIGN_BITS:
        return _FROM_SIGN_BITS[bits]
    # A word shifts itself, with the count in the bits that fall out: 2 is 0x127_00000127 >> 0x27.
    spare = WORD - _COUNT_BITS
    for name, fits in (
        ("ulsr", bits < 1 << spare),
        ("lsr", -(1 << spare - 1) <= signed(bits, LONG_WORD) < 0),
    ):
        if fits:
            word = _immediate(bits % (1 << spare) << _COUNT_BITS | WORD + _COUNT_BITS)
            return alu(name, LONG_WORD, word, word)
    return alu("xor", LONG_WORD, _immediate(low), apply("immu", value=high ^ low))

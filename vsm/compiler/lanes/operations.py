"""The lane-wise operations, by numpy's names. Each works in the type of its last input."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from vsm.compiler.lanes import elementary, transcendental
from vsm.compiler.lanes.casts import small_to_float, to_float
from vsm.compiler.lanes.code import Arithmetic, Instruction, LaneCondition, LaneOperand, LaneValue
from vsm.compiler.tensor.form import QUICK
from vsm.optimizer.selection import integers, terms

Meanings = dict[str, Callable[..., LaneOperand]]
# Bits in a piece of an integer. Three products of two pieces sum exactly in a float of its width.
_PIECES = {32: 11, 64: 22}


def _is_zero(x: LaneOperand) -> bool:
    return isinstance(x, int | float) and not x


def _by_constant(name: str, a: Arithmetic, x: LaneOperand, number: int) -> LaneValue:
    """A product, quotient or remainder of integers, by shifts and additions."""
    is_signed = a.dtype.kind == "signed"
    number = terms.signed(number, a.width) if is_signed else a.bits(number)
    if name == "multiply":
        term = integers.product(terms.variable(0), number, a.width)
    else:
        divide = integers.remainder if name == "remainder" else integers.quotient
        term = divide(terms.variable(0), number, a.width, is_signed)
    return a.code.term(term, a.code.plain(a.value(x)))


def _multiply(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    if a.is_float:
        return a.multiply(x, y)
    for factor, other in ((x, y), (y, x)):
        if isinstance(factor, int):
            return _by_constant("multiply", a, other, factor)
    # The ALU has no multiplier, so this is long multiplication on the MAU.
    bits, floats, whole = _PIECES[a.width], a.floats, a.unsigned
    shifts = range(0, a.width, bits)

    def pieces(z: LaneOperand) -> list[LaneValue]:
        shifted = (whole.alu("lsr", z, shift) if shift else z for shift in shifts)
        return [small_to_float(a, whole.alu("and", each, (1 << bits) - 1)) for each in shifted]

    ours, theirs, columns = pieces(x), pieces(y), []
    for k, shift in enumerate(shifts):
        total = floats.multiply(ours[0], theirs[k])
        for j in range(1, k + 1):
            total = floats.fma(ours[j], theirs[k - j], total)
        total = floats.alu("ftoi", total)
        columns.append(a.alu("lsl", total, shift) if shift else total)
    return reduce(a.add, columns)


def _divmod(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> tuple[LaneValue, LaneValue]:
    """Of integers, as numpy: rounded down, and zeros for a divisor of zero.

    Floats estimate the quotient from below, and then that of the rest. It then lacks at most 1.
    """
    whole, floats = a.unsigned, a.floats
    rest, divisor = (a.value(_absolute(a, each)) for each in (x, y))
    reciprocal = elementary.positive_reciprocal(floats, to_float(whole, divisor))
    reciprocal = floats.multiply(reciprocal, 1 - 2.0 ** (2 - floats.dtype.form.fraction))
    digits = []
    for _ in range(2):
        estimate = floats.multiply(to_float(whole, rest), reciprocal)
        digits.append(a.code.compute(f"u{floats.letter}ftoi", estimate))
        rest = a.subtract(rest, _multiply(a, digits[-1], divisor))
    is_short = whole.flags("max", rest, divisor)
    quotient = a.add(a.add(*digits), is_short)
    rest = a.select(is_short, a.subtract(rest, divisor), rest)
    if a.dtype.kind == "signed":
        is_positive, is_exact = a.flags("max", a.alu("xor", x, y), 0), a.flags("passa", rest)
        below = a.select(is_exact, a.negative(quotient), a.alu("not", quotient))
        quotient = a.select(is_positive, quotient, below)
        rest = a.select(is_positive, rest, a.select(is_exact, 0, a.subtract(divisor, rest)))
        rest = a.select(a.flags("max", y, 0), rest, a.negative(rest))
    by_zero = a.flags("passa", y)
    return a.select(by_zero, 0, quotient), a.select(by_zero, 0, rest)


def _division(name: str, a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    if isinstance(y, int):
        return _by_constant(name, a, x, y)
    return _divmod(a, x, y)[name == "remainder"]


def _maximum_quickly(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    """`relu` needs no constant, but its zero is negative."""
    if a.is_float and (_is_zero(x) or _is_zero(y)):
        other = y if _is_zero(x) else x
        return a.alu("relu", other, other)
    return a.alu("max", x, y)


def _absolute(a: Arithmetic, x: LaneOperand) -> LaneOperand:
    if a.dtype.kind == "unsigned":
        return x
    return a.magnitude(x) if a.is_float else a.alu("max", x, a.negative(x))


def _shift(name: str, a: Arithmetic, x: LaneOperand, count: LaneOperand) -> LaneValue:
    """The ALU counts modulo twice the width, where numpy shifts everything out."""
    if isinstance(count, int):
        return a.alu(name, x, min(a.bits(count), a.width))
    return a.alu(name, x, a.unsigned.alu("min", count, a.width))


def _at_least(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneCondition:
    return a.flags("max", x, y)


def _greater(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneCondition:
    """Flags that need no inverting can flush a result to zero, which saves a copy."""
    if a.letter in "fd" and _is_zero(y):
        least = a.value(-(2.0 ** (1 - a.dtype.form.bias)))
        return LaneCondition((Instruction(f"{a.letter}vadd", (a.value(x).read(), least.read())),))
    return ~_at_least(a, y, x)


def _equal(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneCondition:
    if a.is_float:  # by order, in which all zeros are equal
        return LaneCondition(_at_least(a, x, y).instructions + _at_least(a, y, x).instructions)
    return a.flags("xor", x, y)


def _truth(a: Arithmetic, x: LaneOperand) -> LaneCondition:
    return x if isinstance(x, LaneCondition) else ~a.signed.flags("passa", x)


def _where(a: Arithmetic, truth: LaneOperand, yes: LaneOperand, no: LaneOperand) -> LaneOperand:
    if isinstance(truth, int | float):
        return yes if truth else no
    return a.select(_truth(a, truth), yes, no)


def _and(a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneOperand:
    if (
        isinstance(x, LaneCondition)
        and isinstance(y, LaneCondition)
        and not (x.inverted or y.inverted)
    ):
        return LaneCondition(x.instructions + y.instructions)
    return a.alu("and", x, y)


def _alu(name: str, a: Arithmetic, x: LaneOperand, y: LaneOperand) -> LaneValue:
    return a.alu(name, x, y)


COMPARISONS: dict[str, Callable[[Arithmetic, Any, Any], LaneCondition]] = {
    "greater_equal": _at_least,
    "less_equal": lambda a, x, y: _at_least(a, y, x),
    "less": lambda a, x, y: _greater(a, y, x),
    "greater": _greater,
    "equal": _equal,
    "not_equal": lambda a, x, y: ~_equal(a, x, y),
}
_FUNCTIONS = {
    elementary: "divide fmod rint sqrt rsqrt exp exp2 expm1 tanh log log2 log10 log1p power",
    transcendental: "sin cos arctan2 erf erfc",
}
_ELEMENTARY = {x: getattr(module, x) for module, names in _FUNCTIONS.items() for x in names.split()}
OPERATIONS: Meanings = {
    "add": Arithmetic.add,
    "subtract": Arithmetic.subtract,
    "negative": Arithmetic.negative,
    "multiply": _multiply,
    "floor_divide": partial(_division, "floor_divide"),
    "remainder": partial(_division, "remainder"),
    "bitcast": lambda a, x: a.code.plain(a.value(x)),
    "maximum": partial(_alu, "max"),
    "minimum": partial(_alu, "min"),
    "absolute": _absolute,
    "floor": lambda a, x: a.alu("floor", x) if a.is_float else x,
    "left_shift": partial(_shift, "lsl"),
    "right_shift": partial(_shift, "lsr"),
    "bitwise_and": _and,
    "bitwise_or": partial(_alu, "or"),
    "bitwise_xor": partial(_alu, "xor"),
    "invert": lambda a, x: a.alu("not", x),
    "logical_not": lambda a, x: ~_truth(a, x),
    "where": _where,
    QUICK["divide"]: elementary.divide_quickly,
    QUICK["maximum"]: _maximum_quickly,
    **COMPARISONS,
    **_ELEMENTARY,
}
# What lanes of 16 bits are widened for, and whether those are floats. Integers stay as they are
# beside a constant factor or divisor.
IN_WORDS = {(name, False) for name in ("multiply", "floor_divide", "remainder")}
IN_WORDS |= {(name, True) for name in _ELEMENTARY}

"""The table of rules. Each gives terms that have the same bits as a term, for all inputs.

No rule asks whether its terms are any shorter. The MAU reads all numbers with a zero exponent as
zero and all with a full one as infinite, and writes them without stray bits, and zero without a
sign. So work moves to it only where those bits are known to be clear, or do not count.
"""

from collections.abc import Callable, Iterator
from enum import Flag, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vsm.arch import ALU, MAU
from vsm.arch.formats import SINGLE
from vsm.optimizer.selection.bit_moves import equal_moves
from vsm.optimizer.selection.constants import folded
from vsm.optimizer.selection.integers import equal_sums
from vsm.optimizer.selection.terms import (
    NEGATED,
    WORD,
    Term,
    alu,
    apply,
    constant,
    negated,
    shift_count,
    sign_bits,
    signed,
)


class Results(Flag):
    """What an expression gives."""

    DATA = auto()
    FLAGS = auto()
    BOTH = DATA | FLAGS


class Rule(NamedTuple):
    name: str
    keeps: Results
    rewrite: Callable[[Term], Iterator[Term]]
    example: str  # statements that it changes, apart by ` / `; the docs show it with the result


def _orders(term: Term) -> list[tuple[Term, ...]]:
    """The inputs of an instruction for which the order of the first two does not matter."""
    return [term.inputs, (term.inputs[1], term.inputs[0], *term.inputs[2:])]


def _constant(term: Term) -> Iterator[Term]:
    if term.inputs and (bits := folded(term)) is not None:
        yield constant(bits)


def _step_by_one(term: Term) -> Iterator[Term]:
    """An unsigned flag tells the carry, in which adding -1 differs from subtracting 1."""
    for x, y in _orders(term) if term.name == "add" else [term.inputs] * (term.name == "sub"):
        step, unsigned = signed(y.lane(term.width) or 0, term.width), term.is_unsigned
        if step == 1 or (step == -1 and not unsigned):
            name = "inc" if (step == 1) == (term.name == "add") else "dec"
            yield alu("u" * unsigned + name, term.width, x)


def _sign_bit(term: Term) -> Iterator[Term]:
    if term.name in ("and", "or", "xor"):
        for x, y in _orders(term):
            if x.lane(term.width) == 1 << term.width - 1:
                yield apply(term.kind, sign_bits(term.width), y)


def _pack_bit(term: Term) -> Iterator[Term]:
    for high, low in _orders(term) if term.name in ("or", "xor", "add") else ():
        width = low.width
        if low.name == "lsr" and low.is_unsigned and shift_count(low) == width - 1:
            doubles = high.name == "add" and high.inputs[0] is high.inputs[1]
            if high.width == width and (doubles or (high.name == "lsl" and shift_count(high) == 1)):
                yield alu("packbit", width, high.inputs[0], low.inputs[0])


def _zero_test(term: Term) -> Iterator[Term]:
    for x, y in _orders(term) if term.name in ("xor", "or") else ():
        if y is constant(0):
            yield alu("passa", term.width, x)


def _is_vector(term: Term) -> bool:
    """Whether it is a vector instruction whose inputs and result have one precision."""
    opcode = term.opcode
    if not opcode or opcode.unit != MAU or opcode.rounds:
        return False
    return term.precision in ("f", "d") and term.name in ("vpassa", "vadd", "vmul", "vfma")


def _single(x: Term) -> float | None:
    """The number in both lanes, if it is a constant."""
    if x.kind == NEGATED:
        number = _single(x.inputs[0])
        return number and -number
    word = x.lane(SINGLE.width)
    return None if word is None else float(np.uint32(word).view(np.float32))


def _plain_factor(term: Term) -> Iterator[Term]:
    """The MAU always computes a * b + c, and has a 1 for b and a 0 for c of its own."""
    if not (_is_vector(term) and term.precision == "f"):
        return
    if term.name in ("vadd", "vfma") and _single(term.inputs[-1]) == 0:
        yield apply("fvpassa" if term.name == "vadd" else "fvmul", *term.inputs[:-1])
    for x, y, *addend in _orders(term) if term.name in ("vmul", "vfma") else ():
        factor = _single(y) or 0
        own = negated(x) if factor < 0 else x
        if abs(factor) == 1:
            yield apply("fvadd" if addend else "fvpassa", own, *addend)
        elif abs(factor) == 2 and not addend:
            yield apply("fvadd", own, own)


def _free_negation(term: Term) -> Iterator[Term]:
    def direct(x: Term) -> Term:
        if x.kind == NEGATED:
            return negated(direct(x.inputs[0]))
        if x.kind == f"{term.precision}vpassa":
            return direct(x.inputs[0])
        for own, mask in _orders(x) if x.name == "xor" else ():
            if mask.lane(term.width) == 1 << term.width - 1 and not own.is_constant:
                return negated(direct(own))
        return x

    if _is_vector(term):
        yield apply(term.kind, *map(direct, term.inputs))


def _sign_test(term: Term) -> Iterator[Term]:
    """`max` takes all zeros as equal, and the MAU's flag is for a result with no minus sign."""
    if term.name in ("max", "min") and term.precision in ("f", "d"):
        larger, smaller = term.inputs if term.name == "max" else term.inputs[::-1]
        if smaller is constant(0):
            yield apply(f"{term.precision}vpassa", larger)
        elif larger is constant(0):
            yield apply(f"{term.precision}vpassa", negated(smaller))


def _normal_in(x: Term) -> str:
    """The precision in which the MAU would copy it unchanged, if there is one."""
    if x.is_constant:
        exponents = {SINGLE.split(word)[1] for word in divmod(x.value, 1 << WORD) if word}
        return "" if exponents & {0, SINGLE.top} else "f"
    return x.normal


def _copy(term: Term) -> Iterator[Term]:
    """An immediate counts as a copy of an earlier one."""
    if not term.inputs and (bits := folded(term)) is not None and _normal_in(constant(bits)):
        yield apply("fvpassa", constant(bits))
    elif term.name in ("passa", "vpassa") and (precision := _normal_in(term.inputs[0])):
        if term.opcode and term.opcode.unit == ALU:
            yield apply(f"{precision}vpassa", *term.inputs)
        elif term.kind == f"{precision}vpassa":
            yield apply("lpassa", *term.inputs)


DATA, FLAGS, BOTH = Results.DATA, Results.FLAGS, Results.BOTH
RULES = (
    Rule("Step by one", BOTH, _step_by_one, 'imm i"1" %c / iadd $lm0v %c $ln0v'),
    Rule(
        "Sums and constant factors",
        DATA,
        equal_sums,
        "iadd $lm0v $lm0v %a / iadd %a %a %b / iadd %b %a %c / iadd %c $lm0v $ln0v",
    ),
    Rule(
        "Shifts and masks",
        DATA,
        equal_moves,
        'imm s"8" %c / slsl $lm0v %c %a / uslsr $lm0v %c %b / sor %a %b $ln0v',
    ),
    Rule(
        "One bit shifted in",
        DATA,
        _pack_bit,
        'imm i"31" %c / uilsr $lr0v %c %a / iadd $lm0v $lm0v %b / ior %a %b $ln0v',
    ),
    Rule("Sign bit", BOTH, _sign_bit, 'imm ui"0x80000000" %c / ior $lm0v %c $ln0v'),
    Rule(
        "Test for zero", BOTH, _zero_test, "zero %c / ixor $lm0v %c $omr1 / iinc $lm0v $ln0v/$imr1"
    ),
    Rule("Constants", DATA, _constant, "zero %a / linc %a %b / linc %b %c / ladd %c %c $ln0v"),
    Rule("Factors of 1 and 2, adding 0", BOTH, _plain_factor, 'imm f"2" %c / fvmul $lm0v %c $ln0v'),
    Rule("Negated input", BOTH, _free_negation, "ixor $msb1 $lm0v %a / fvmul %a $lr0v $ln0v"),
    Rule(
        "Sign test on the MAU",
        FLAGS,
        _sign_test,
        "zero %c / fmax $lm0v %c $omr1 / iinc $lm0v $ln0v/$imr1",
    ),
    Rule(
        "Copy on the idle unit",
        DATA,
        _copy,
        "zero $ln0v / iinc $lm0v $lr0v / zero $ln8v / iinc $lm8v $lr8v",
    ),
)


@lru_cache(maxsize=1 << 12)
def alternatives(term: Term, used: Results) -> tuple[Term, ...]:
    """The terms, that can stand for this one where these results are used."""
    found = (each for rule in RULES if used in rule.keeps for each in rule.rewrite(term))
    return tuple(x for x in dict.fromkeys(found) if x is not term)

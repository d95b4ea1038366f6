"""Straight-line statements on named values, and arithmetic in one type on top of them.

A value is a long word in each cycle. Negations and comparisons are put off, since the MAU negates
its inputs for free and a comparison is most often wanted as a mask.
"""

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import FIXED_ENTRIES, Mask, Operand
from vsm.arith.floats import from_host
from vsm.compiler.machine.blocks import BlockBuilder, cycle_mask, in_pe_memory
from vsm.compiler.tensor.form import FLOATS, SIGNED, UNSIGNED
from vsm.ir.rewrites import MINDS_SIGN
from vsm.optimizer.selection.constants import making
from vsm.optimizer.selection.terms import SIGN_BITS, Term
from vsm.tensors.dtypes import Dtype

WORD = 32


class LaneValue(NamedTuple):
    operand: Operand
    negated: str = ""  # the letter of the precision in which it is yet to be negated

    def read(self, conversion: str = "") -> Operand:
        """As an input of the MAU, which may widen it with `e`, or round it with `r`."""
        return self.operand._replace(negate=bool(self.negated), convert=conversion)


class Instruction(NamedTuple):
    """An expression without its output."""

    mnemonic: str
    inputs: tuple[Operand, ...]


class LaneCondition(NamedTuple):
    """True in the lanes where all the instructions raise their flags, or else in the others."""

    instructions: tuple[Instruction, ...]
    inverted: bool = False

    def __invert__(self) -> "LaneCondition":
        return self._replace(inverted=not self.inverted)


LaneOperand = LaneValue | LaneCondition | float


def _read(value: LaneValue | Operand) -> Operand:
    return value.read() if isinstance(value, LaneValue) else value


class Code:
    """Writes to a block, and computes nothing twice until it is told to `forget`."""

    def __init__(self, block: BlockBuilder) -> None:
        self.block = block
        self._known: dict[Hashable, LaneValue] = {}
        self._entries = cycle(range(1, FIXED_ENTRIES))  # in turn, so that choices can overlap

    def forget(self) -> None:
        """Memory is about to change, or values have lived long enough."""
        self._known.clear()

    def emit(
        self,
        mnemonic: str,
        inputs: Sequence[LaneValue | Operand],
        output: Operand,
        value: int = 0,
        flush: Mask | None = None,
    ) -> None:
        """A statement has one address for each memory, so a second input there is copied first."""
        ports = {output.place: output.port} if output.kind == "lm" else {}  # a GRF has two
        usable = []
        for operand in map(_read, inputs):
            is_addressed = operand.kind in ("grf", "lm") and not operand.name
            if is_addressed and ports.setdefault(operand.place, operand.port) != operand.port:
                copy = self.compute("lpassa", operand._replace(negate=False, convert="")).operand
                operand = copy._replace(negate=operand.negate, convert=operand.convert)
            usable.append(operand)
        self.block.emit(mnemonic, usable, output, value, flush)

    def afresh(self, mnemonic: str, *inputs: LaneValue | Operand, value: int = 0) -> LaneValue:
        """For what also depends on a matrix register or on T."""
        result = LaneValue(self.block.temporary())
        self.emit(mnemonic, inputs, result.operand, value)
        return result

    def compute(self, mnemonic: str, *inputs: LaneValue | Operand, value: int = 0) -> LaneValue:
        key = mnemonic, value, *map(_read, inputs)
        if key not in self._known:
            self._known[key] = self.afresh(mnemonic, *inputs, value=value)
        return self._known[key]

    def plain(self, value: LaneValue) -> LaneValue:
        """With its negation done, for a unit other than the MAU."""
        if not value.negated:
            return value
        return self.compute(f"{value.negated}vpassa{'r' * (value.negated == 'h')}", value)

    def store(self, value: LaneValue, output: Operand) -> None:
        self.emit("lpassa", [self.plain(value)], output)

    def pair(self, first: LaneValue, second: LaneValue) -> Operand:
        """Both as one operand of two long words: where they lie, if they are neighbours there."""
        x, y = (self.plain(each).operand for each in (first, second))
        is_stored = x.kind in ("grf", "lm") and not x.name and x.length == 2
        following = tuple(each + 2 for each in x.addresses if each % BUS_WORDS == 0)
        if is_stored and y == x._replace(addresses=following):
            return x._replace(length=BUS_WORDS)
        place, start = self.block.registers(2 * CYCLES)
        words = range(start, start + BUS_WORDS * CYCLES, BUS_WORDS)
        for offset, each in ((0, x), (2, y)):
            self.emit("lpassa", [each], in_pe_memory(place, (word + offset for word in words)))
        return in_pe_memory(place, words, BUS_WORDS)

    def long_word(self, bits: int) -> LaneValue:
        return self.term(making(bits))

    def term(self, term: Term, *variables: LaneValue) -> LaneValue:
        values: dict[Term, LaneValue] = {}
        for part in term.parts:
            if part.opcode:
                inputs = (values[each] for each in part.inputs)
                values[part] = self.compute(part.kind, *inputs, value=part.value)
            elif part.kind == SIGN_BITS:
                values[part] = LaneValue(Operand(part.kind))
            else:
                is_constant = part.is_constant
                values[part] = self.long_word(part.value) if is_constant else variables[part.value]
        return values[term]

    def by_cycle(self, values: Sequence[LaneValue]) -> LaneValue:
        """In each cycle, the value with its number."""
        first, *others = dict.fromkeys(values)
        key = ("cycles", *values)
        if others and key not in self._known:
            self._known[key] = result = LaneValue(self.block.temporary())
            self.store(first, result.operand)
            for other in others:
                mask = cycle_mask(each == other for each in values)
                self.store(other, result.operand._replace(mask=mask))
        return self._known[key] if others else first

    def select(
        self, condition: LaneCondition, yes: LaneValue | None, no: LaneValue | None
    ) -> LaneValue:
        """None stands for zero, which needs no register."""
        if condition.inverted:
            condition, yes, no = ~condition, no, yes
        yes, no = (each and self.plain(each) for each in (yes, no))
        key = ("select", condition, yes, no)
        if key not in self._known:
            mask, result = Mask(next(self._entries)), self.block.temporary()
            for k, (mnemonic, inputs) in enumerate(condition.instructions):
                flags = Operand("omr", addresses=(mask.entry,), mask=mask if k else None)
                self.emit(mnemonic, inputs, flags)
            mnemonic, sources = ("lpassa", [yes]) if yes else ("zero", [])
            if no:
                self.store(no, result)
                self.emit(mnemonic, sources, result._replace(mask=mask))
            else:
                self.emit(mnemonic, sources, result, flush=mask)
            self._known[key] = LaneValue(result)
        return self._known[key]


class Arithmetic:
    """Operations in one type. Python numbers become constants of that type."""

    def __init__(self, code: Code, dtype: Dtype) -> None:
        self.code, self.dtype, self.width = code, dtype, dtype.width
        self.is_float = dtype.kind == "float"
        self.letter = ("hfd" if self.is_float else "sil")[list(FLOATS).index(dtype.width)]

    @property
    def signed(self) -> "Arithmetic":
        """The same lanes as integers."""
        return Arithmetic(self.code, SIGNED[self.width])

    @property
    def unsigned(self) -> "Arithmetic":
        return Arithmetic(self.code, UNSIGNED[self.width])

    @property
    def floats(self) -> "Arithmetic":
        return Arithmetic(self.code, FLOATS[self.width])

    @property
    def whole(self) -> "Arithmetic":
        """The long word as one lane."""
        return Arithmetic(self.code, UNSIGNED[64])

    def bits(self, number: float) -> int:
        if not self.is_float:
            return int(number) % (1 << self.width)
        return int(from_host(np.array([float(number)]), self.dtype.form)[0])

    def lanes(self, numbers: Sequence[float]) -> LaneValue:
        """A constant with a number for each lane."""
        shifts = range(64 - self.width, -1, -self.width)
        return self.code.long_word(sum(map(int.__lshift__, map(self.bits, numbers), shifts)))

    def value(self, x: LaneOperand) -> LaneValue:
        if isinstance(x, LaneCondition):
            return self.select(x, 1, 0)
        if isinstance(x, LaneValue):
            return x
        return self.lanes([x] * self.dtype.lanes)

    def _alu(self, name: str, inputs: Sequence[LaneOperand]) -> Instruction:
        minds_sign = self.dtype.kind == "unsigned" and name in MINDS_SIGN
        operands = (self.code.plain(self.value(each)).operand for each in inputs)
        return Instruction("u" * minds_sign + self.letter + name, tuple(operands))

    def alu(self, name: str, *inputs: LaneOperand) -> LaneValue:
        mnemonic, operands = self._alu(name, inputs)
        return self.code.compute(mnemonic, *operands)

    def swapped(self, x: LaneOperand) -> LaneValue:
        """The two words change places. The count, 32 in both words, is 32 modulo 128."""
        return self.whole.alu("bsl", self.value(x), Arithmetic(self.code, SIGNED[WORD]).value(WORD))

    def flags(self, name: str, *inputs: LaneOperand) -> LaneCondition:
        return LaneCondition((self._alu(name, inputs),))

    def select(self, condition: LaneCondition, yes: LaneOperand, no: LaneOperand) -> LaneValue:
        x, y = (None if isinstance(v, int | float) and not v else self.value(v) for v in (yes, no))
        return self.code.select(condition, x, y)

    def _float(self, x: LaneOperand) -> LaneValue:
        value = self.value(x)
        return value if value.negated == self.letter else self.code.plain(value)

    def negative(self, x: LaneOperand) -> LaneValue:
        if not self.is_float:
            return self.alu("sub", 0, x)
        value = self._float(x)
        return value._replace(negated="" if value.negated else self.letter)

    def _mau(self, name: str, factors: Sequence[LaneOperand], *addend: LaneOperand) -> LaneValue:
        inputs = [self._float(each).read() for each in (*factors, *addend)]
        if self.letter == "h":  # the addend and the sum are singles
            inputs[len(factors) :] = [each._replace(convert="e") for each in inputs[len(factors) :]]
            return self.code.compute(f"hv{name}r", *inputs)
        if self.letter == "d" and len(factors) == 2:  # two PEs of a MAB multiply at a time
            upper = self.code.compute(f"dv{name}u", *inputs)
            return self.code.compute("dvfmad", *inputs[:2], upper)
        return self.code.compute(f"{self.letter}v{name}", *inputs)

    def add(self, x: LaneOperand, y: LaneOperand) -> LaneValue:
        return self._mau("add", [x], y) if self.is_float else self.alu("add", x, y)

    def subtract(self, x: LaneOperand, y: LaneOperand) -> LaneValue:
        return self.add(x, self.negative(y)) if self.is_float else self.alu("sub", x, y)

    def multiply(self, x: LaneOperand, y: LaneOperand) -> LaneValue:
        return self._mau("mul", [x, y])

    def fma(self, x: LaneOperand, y: LaneOperand, addend: LaneOperand) -> LaneValue:
        return self._mau("fma", [x, y], addend)

    def normalised(self, x: LaneOperand) -> LaneValue:
        """Zeros and infinities lose the stray bits of their fractions."""
        return self._mau("passa", [x])

    def magnitude(self, x: LaneOperand) -> LaneValue:
        value = self._float(x)._replace(negated="")
        return self.signed.alu("and", value, (1 << self.width - 1) - 1)

    def sign(self, x: LaneOperand) -> LaneValue:
        """The sign bit alone."""
        return self.signed.alu("and", LaneValue(Operand("msb1")), self.value(x))

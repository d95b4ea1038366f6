"""Straight-line statements on named values, and arithmetic in one type on top of them.

A value is a long word in each cycle. Negations and comparisons are put off, since the MAU negates
its inputs for free and a comparison is most often wanted as a mask.
"""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from vsm.arch.chip import CYCLES
from vsm.arch.statements import FIXED_ENTRIES
from vsm.arith.floats import from_host
from vsm.compiler.graph import FLOATS, SIGNED, UNSIGNED
from vsm.compiler.planner import Emitter
from vsm.ir.rewrites import MINDS_SIGN
from vsm.tensors.dtypes import Dtype

WORD = 32
_WORD_MASK = (1 << WORD) - 1
_MEMORY = re.compile(r"-?(\$l{0,2}([mnrs])[0-9\[].*?)[er]?")


class LaneValue(NamedTuple):
    operand: str
    negated: str = ""  # the letter of the precision in which it is yet to be negated

    def __str__(self) -> str:
        return "-" * bool(self.negated) + self.operand


class LaneCondition(NamedTuple):
    """True in the lanes where all the expressions raise their flags, or else in the others."""

    expressions: tuple[tuple[str, ...], ...]
    inverted: bool = False

    def __invert__(self) -> "LaneCondition":
        return self._replace(inverted=not self.inverted)


LaneOperand = LaneValue | LaneCondition | float


def suffixed(value: LaneValue | str, conversion: str) -> str:
    """An input that is widened, with `e`, or rounded, with `r`."""
    return f"{value}{'.' * ('%' in str(value))}{conversion}"


def _port(operand: str) -> tuple[str, str] | None:
    """The memory that an operand names, and the operand without its modifiers."""
    match = _MEMORY.fullmatch(operand)
    return (match[2], match[1]) if match else None


class Code:
    """Writes to an emitter, and computes nothing twice until it is told to `forget`."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self._known: dict[tuple[object, ...], LaneValue] = {}
        self._entries = cycle(range(1, FIXED_ENTRIES))  # in turn, so that choices can overlap
        self._note = ""

    def forget(self) -> None:
        """Memory is about to change, or values have lived long enough."""
        self._known.clear()

    def note(self, text: str) -> None:
        """A comment for the next statement."""
        self._note = text

    def emit(self, opcode: str, inputs: Sequence[str], output: str) -> None:
        """A statement has one address for each memory, so a second input there is copied first."""
        written = _port(output)
        ports = dict([written]) if written and written[0] in "mn" else {}  # a GRF has two ports
        usable = []
        for operand in inputs:
            port = _port(operand)
            if port and ports.setdefault(*port) != port[1]:
                operand = operand.replace(port[1], self.compute("lpassa", port[1]).operand)
            usable.append(operand)
        self.emitter.emit(" ".join((opcode, *usable, output)), self._note)
        self._note = ""

    def afresh(self, opcode: str, *inputs: object) -> LaneValue:
        """For what also depends on a matrix register."""
        result = LaneValue(self.emitter.temporary())
        self.emit(opcode, list(map(str, inputs)), result.operand)
        return result

    def compute(self, opcode: str, *inputs: object) -> LaneValue:
        key = (opcode, *map(str, inputs))
        if key not in self._known:
            self._known[key] = self.afresh(*key)
        return self._known[key]

    def plain(self, value: LaneValue) -> LaneValue:
        """With its negation done, for a unit other than the MAU."""
        if not value.negated:
            return value
        return self.compute(f"{value.negated}vpassa{'r' * (value.negated == 'h')}", value)

    def store(self, value: LaneValue, operand: str) -> None:
        self.emit("lpassa", [self.plain(value).operand], operand)

    def long_word(self, bits: int) -> LaneValue:
        high, low = bits >> WORD, bits & _WORD_MASK
        if not bits:
            return self.compute("zero")
        if high == low or not low:
            return self.compute("imm" if low else "immu", f'ui"{high:#x}"')
        both = self.long_word(low << WORD | low)
        return self.compute("lxor", both, self.long_word((high ^ low) << WORD))

    def by_cycle(self, values: Sequence[LaneValue]) -> LaneValue:
        """In each cycle, the value with its number."""
        first, *others = dict.fromkeys(values)
        key = ("cycles", *values)
        if others and key not in self._known:
            self._known[key] = result = LaneValue(self.emitter.temporary())
            self.store(first, result.operand)
            for other in others:
                mask = "".join("01"[values[k] == other] for k in range(CYCLES))
                self.store(other, f"{result}/{mask}")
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
            entry = next(self._entries)
            mask, result = f"/$imr{entry}", self.emitter.temporary()
            for k, (opcode, *inputs) in enumerate(condition.expressions):
                self.emit(opcode, inputs, f"$omr{entry}{mask * bool(k)}")
            head = ["lpassa", yes.operand] if yes else ["zero"]
            if no:
                self.store(no, result)
            self.emit(head[0] + mask * (not no), head[1:], result + mask * bool(no))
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
        if self.letter == "f" and self.bits(x):
            single = np.uint32(self.bits(x)).view(np.float32)
            return self.code.compute("imm", f'f"{single!s}"')
        if self.letter == "i" and self.bits(x) in range(1, 1 << 16):
            return self.code.compute("imm", f'i"{self.bits(x)}"')
        return self.lanes([x] * self.dtype.lanes)

    def _alu(self, name: str, inputs: Sequence[LaneOperand]) -> tuple[str, ...]:
        minds_sign = self.dtype.kind == "unsigned" and name in MINDS_SIGN
        operands = (self.code.plain(self.value(each)).operand for each in inputs)
        return "u" * minds_sign + self.letter + name, *operands

    def alu(self, name: str, *inputs: LaneOperand) -> LaneValue:
        return self.code.compute(*self._alu(name, inputs))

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
        inputs = [str(self._float(each)) for each in (*factors, *addend)]
        if self.letter == "h":  # the addend and the sum are singles
            inputs[len(factors) :] = [suffixed(each, "e") for each in inputs[len(factors) :]]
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
        return self.signed.alu("and", LaneValue("$msb1"), self.value(x))

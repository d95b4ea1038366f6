"""The accesses that the operands of a PE stand for (SDM 3.6.1, 3.6.2)."""

from functools import cache

from vsm.arch import FORWARDS, PLACES
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.formats import HALF, MATRIX_SIZES, SINGLE
from vsm.arch.statements import ALL_CYCLES, Expression, Mask, Operand
from vsm.ir.ops import Access, Context, Conversion, Index
from vsm.ir.spaces import BASES, BUS, FLAGS, SPACES

NARROW = Conversion(SINGLE, HALF, 4)
_FIRST = (0,) * CYCLES
_FORWARDED = {unit: Access(register, BUS, BUS_WORDS) for unit, register in FORWARDS.items()}


def _entry(number: int) -> range:
    return range(CYCLES * number, CYCLES * (number + 1))


@cache
def matrix_rows(precision: str) -> range:
    """The address of each row of a matrix register, as one precision sees it."""
    size = SPACES["x"].size
    return range(0, size, size // MATRIX_SIZES[precision])


def matrix_lines(operand: Operand, precision: str) -> list[int]:
    """The rows that `mwrite` writes or the columns that `mread` reads: one or two a cycle."""
    count = operand.length // 2
    first = operand.address - operand.address % count
    return [(first + k) % MATRIX_SIZES[precision] for k in range(CYCLES * count)]


def live_cycles(mask: Mask | None, context: Context) -> int:
    """The cycles that a mask can enable."""
    if mask is None:
        return ALL_CYCLES
    return context.live[mask.entry] if mask.variable else mask.cycles


class Ports:
    """Lowers the PE operands of one expression, and gathers the reads that steer them."""

    def __init__(self, expression: Expression, context: Context, updates: bool) -> None:
        self.expression = expression
        self.context = context
        self.updates = updates  # whether the step replaces the forwarding registers
        self.steering: tuple[Access, ...] = ()

    def _used_cycles(self) -> int:
        """The vendor's check overlooks a read of T in a cycle whose result no output takes."""
        cycles = 0
        for output in self.expression.outputs:
            cycles |= output.mask.cycles if output.mask else ALL_CYCLES
        return cycles

    def _index(self, operand: Operand) -> Index | None:
        base = BASES[operand.place] if operand.place in self.context.based else ""
        if base:
            self.steering += (Access(base, _FIRST, 1, "", operand),)
        if operand.indirect:
            low_words = [slot + 1 for slot in BUS]
            self.steering += (Access("t", low_words, 1, "PE", operand, seen=self._used_cycles()),)
        if operand.offset is not None:
            return Index(operand.indirect, base, operand.offset)
        return Index(operand.indirect, base) if base or operand.indirect else None

    def _steer_by(self, mask: Mask, operand: Operand | None) -> None:
        if mask.variable:
            self.steering += (Access(FLAGS, _entry(mask.entry), 1, "PE", operand),)

    def read(self, operand: Operand, convert: Conversion | None = None) -> Access:
        """`convert` applies if the operand asks for it."""
        place = operand.place
        if operand.addresses:
            index = self._index(operand)
            access = Access(place, operand.addresses, operand.length, "PE", operand, index)
        else:
            seen = self._used_cycles() if place == "t" else ALL_CYCLES
            access = Access(place, BUS, BUS_WORDS, "PE", operand, seen=seen)
        if operand.convert or operand.negate:
            convert = NARROW if operand.convert == "r" else convert if operand.convert else None
            return access._replace(convert=convert, negate=operand.negate)
        return access

    def write(self, operand: Operand) -> Access:
        place, length, mask = operand.place, operand.length, operand.mask
        kind, live = PLACES[place].kind, live_cycles(mask, self.context)
        if mask:
            self._steer_by(mask, operand)
        if kind == "base":  # it takes the last word of the operand's length
            return Access(place, _FIRST, 1, "PE", operand, None, mask, live, first_word=length - 1)
        if kind == "flags":
            return Access(FLAGS, _entry(operand.address), 1, "PE", operand, None, mask)
        addresses = operand.addresses or BUS
        return Access(place, addresses, length, "PE", operand, self._index(operand), mask, live)

    def outputs(self) -> tuple[Access, ...]:
        """Where a unit's result goes in the PE, the forwarding register last."""
        expression = self.expression
        if expression.flush:
            self._steer_by(expression.flush, None)
        found = [self.write(each) for each in expression.outputs if each.place != "nowrite"]
        return (*found, _FORWARDED[expression.opcode.unit]) if self.updates else tuple(found)

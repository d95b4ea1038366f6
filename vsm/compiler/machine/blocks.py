"""Blocks of typed statements that can be placed anywhere, like the sections of an object file.

A block has a slot for each buffer that it uses. Until it is called, an address is the slot's
number times `SLOT`, plus the offset in the buffer.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES
from vsm.arch.chip import CYCLES
from vsm.arch.statements import (
    FIXED_ENTRIES,
    Expression,
    Mask,
    Move,
    Operand,
    Statement,
    Step,
    named,
)
from vsm.optimizer.form import Block, Note

SLOT = 1 << 32
T = Operand("t", 4)
REGISTERS = 4 * CYCLES  # long words that a block may name by their address


def slot_of(address: int) -> int:
    """-1 for an address that is absolute."""
    return (address + SLOT // 2) // SLOT - 1


def address_unit(place: str) -> int:
    """Addresses in a long word."""
    return 2 if PLACES[place].level == "p" else 1


def cycle_mask(cycles: Iterable[bool], length: int = 2) -> Mask | None:
    """Enables a write in these cycles. None if that is all of them."""
    pattern = sum(enabled << CYCLES - 1 - k for k, enabled in enumerate(cycles))
    return None if pattern == (1 << CYCLES) - 1 else Mask(FIXED_ENTRIES + pattern, length > 2)


def in_pe_memory(place: str, words: Iterable[int], length: int = 2) -> Operand:
    """A GRF or LM operand with these addresses in the four cycles. `length` is in words."""
    return Operand(place, length, tuple(words), None)


class Slot(NamedTuple):
    """The long words of its buffer that a block may read and write, as hulls."""

    place: str
    reads: range = range(0)
    writes: range = range(0)

    @property
    def span(self) -> range:
        return hull(self.reads, self.writes)


def hull(x: range, y: range) -> range:
    return range(min(x.start, y.start), max(x.stop, y.stop)) if x and y else x or y


@dataclass(frozen=True, eq=False)
class Relocatable:
    block: Block
    slots: tuple[Slot, ...]

    def __str__(self) -> str:
        """With each address counted from the start of its slot."""
        return str(self.at([0] * len(self.slots)))

    def at(self, addresses: Sequence[int]) -> Block:
        """With each slot at this long word."""
        bases = [
            each * address_unit(x.place) for each, x in zip(addresses, self.slots, strict=True)
        ]

        def placed(place: str, address: int) -> int:
            slot = slot_of(address)
            if slot < 0:
                return address
            return (address - SLOT * (slot + 1) + bases[slot]) % PLACES[place].size

        return with_addresses(self.block, placed)


def with_addresses(block: Block, change: Callable[[str, int], int]) -> Block:
    """`change` takes a memory and an address there."""

    def operand(x: Operand) -> Operand:
        if x.name or not x.addresses:
            return x
        new = tuple([change(x.place, each) for each in x.addresses])
        if new == x.addresses:
            return x
        return x._replace(addresses=new, stride=None if len(new) > 1 else x.stride)

    def expression(x: Expression) -> Expression:
        inputs, outputs = tuple(map(operand, x.inputs)), tuple(map(operand, x.outputs))
        return x._replace(inputs=inputs, outputs=outputs)

    def statement(x: Statement) -> Statement:
        if isinstance(x, Move):
            return x._replace(source=operand(x.source), destination=operand(x.destination))
        assert isinstance(x, Step)
        return x if x.idle else Step(tuple(map(expression, x.expressions)))

    return Block(list(map(statement, block.statements)), block.notes)


class BlockBuilder:
    """Statements in their sequential meaning: no nops, tags or waits.

    `registers` is the place and the first long word of the `REGISTERS` that no buffer has.
    """

    def __init__(self, registers: tuple[str, int]) -> None:
        self._statements: list[Statement] = []
        self._notes: list[Note] = []
        self._slots: list[Slot] = []
        self._registers, self._taken = registers, 0
        self._names = count()
        self._note = ""

    def slot(self, place: str) -> int:
        """The address at which a new slot starts."""
        self._slots.append(Slot(place))
        return SLOT * len(self._slots)

    def touch(self, address: int, long_words: int, writes: bool) -> None:
        """Declares an access whose extent its operand does not show."""
        if (number := slot_of(address)) >= 0:
            slot = self._slots[number]
            first = (address - SLOT * (number + 1)) // address_unit(slot.place)
            own = hull(slot.writes if writes else slot.reads, range(first, first + long_words))
            self._slots[number] = slot._replace(writes=own) if writes else slot._replace(reads=own)

    def temporary(self) -> Operand:
        """A new virtual register."""
        return named(f"%t{next(self._names)}", 2)

    def registers(self, long_words: int) -> tuple[str, int]:
        """The place and the first word of a few long words, for what a virtual register cannot do:
        reading in one cycle what another has written. They are taken in turn."""
        place, first = self._registers
        start = self._taken if self._taken + long_words <= REGISTERS else 0
        self._taken = start + long_words
        return place, 2 * (first + start)

    def note(self, text: str) -> None:
        """A comment for the next statement."""
        self._note = text

    def add(self, *parts: Expression | Move) -> None:
        """One MV, or one step of these expressions."""
        first, expressions = parts[0], tuple(x for x in parts if isinstance(x, Expression))
        for each in expressions:
            for writes, operands in ((False, each.inputs), (True, each.outputs)):
                for operand in (x for x in operands if len(x.addresses) > 1 and not x.name):
                    for address in {*operand.addresses}:
                        self.touch(address, -(-operand.length // 2), writes)
        self._statements.append(first if isinstance(first, Move) else Step(expressions))
        self._notes.append(Note(beside=f"# {self._note}") if self._note else Note())
        self._note = ""

    def emit(
        self,
        mnemonic: str,
        inputs: Sequence[Operand],
        output: Operand,
        value: int = 0,
        flush: Mask | None = None,
    ) -> None:
        """An expression of the ALU, the MAU or a matrix register, or a load from L1BM."""
        opcode = arch.opcode(mnemonic, arch.EMIT if mnemonic.startswith("l1bm") else "")
        self.add(Expression(opcode, tuple(inputs), (output,), value, flush=flush))

    def finish(self) -> Relocatable:
        return Relocatable(Block(self._statements, self._notes), tuple(self._slots))

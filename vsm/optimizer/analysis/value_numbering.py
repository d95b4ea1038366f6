"""Value numbering: a number for each word that a block computes, equal only for equal words.

A constant word `w` has the negative number `~w`, so constants fold as they are numbered. Any other
number stands for an operation with the numbers of its inputs, or for a word of which nothing is
known. Words are numbered one by one, so a permuted or partial copy is recognised too.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from vsm.arch import ALU, MAU, PRODUCERS
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import Mask, has_cycle
from vsm.arith import alu
from vsm.ir import effects, flow, rewrites
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BUS, CONSTANTS, FLAGS
from vsm.optimizer.analysis.last_writers import LastWriters
from vsm.optimizer.analysis.liveness import Demand
from vsm.optimizer.analysis.regions import BANKS, BLOCKS, Regions

ZERO = ~0
BUSES = frozenset((*BANKS, "t", *PRODUCERS))
_OFF, _ON = ~0, ~1  # of the flags in a cycle of a fixed mask
_MATRICES = ("x", "y")

Words = list[int | None]  # of a bus, cycle by cycle; None where the word is never used
Change = dict[int, int | None]  # by address; None where the word gets a new number
Writer = TypeVar("Writer")


class CellContent(NamedTuple, Generic[Writer]):
    number: int
    writer: Writer | None = None


def _every_cycle(grid: int) -> int:
    """The words that the grid has in some cycle, in all of them."""
    return sum(flow.FIRST_WORDS << k for k in range(BUS_WORDS) if grid & flow.FIRST_WORDS << k)


def are_known(lanes: Sequence[Sequence[int | None]]) -> bool:
    return all(number is not None and number < 0 for lane in lanes for number in lane)


def _evaluated(op: Op, lanes: Sequence[Sequence[Any]]) -> list[int]:
    """The result of the ALU for inputs of one or two known words."""
    x, y = (np.resize([~word for word in lanes[k]], (1, 2, 1)).astype(np.uint32) for k in (0, -1))
    result = x.copy()
    alu.lane_wise(op.function, alu.LaneType(op.precision, op.unsigned), x, y, result)
    return list(result.ravel().tolist())


class ValueNumbering(Generic[Writer]):
    """What each cell holds at one point of a program."""

    def __init__(self, regions: Regions) -> None:
        self.fresh = count().__next__
        self.numbers = defaultdict[Hashable, int](self.fresh)
        self.cells = defaultdict[str, dict[int, CellContent[Writer]]](dict)
        self.last_writers = LastWriters(regions)

    def cell(self, memory: str, address: int) -> CellContent[Writer]:
        cells = self.cells[memory]
        if address not in cells:
            cells[address] = CellContent(self.fresh())
        return cells[address]

    def forget(self, write: Access) -> None:
        cells = self.cells[write.memory]
        if not effects.is_exact(write):
            cells.clear()
        elif cells:
            for address in effects.bits(effects.spelt(write)):
                cells.pop(address, None)

    def _flags(self, mask: Mask | None, cycle: int) -> int:
        if mask and mask.variable:
            return self.cell(FLAGS, CYCLES * mask.entry + cycle).number
        return _OFF if mask and not has_cycle(mask.cycles, cycle) else _ON

    def read(self, op: Op, read: Access, grid: int) -> Words:
        words: Words = [None] * (CYCLES * BUS_WORDS)
        whole: Hashable = None
        if read.space in _MATRICES:
            cells = effects.bits(effects.spelt(read))
            whole = self.numbers[tuple([self.cell(read.space, x).number for x in cells])]
        for position in effects.bits(grid):
            cycle, word = divmod(position, BUS_WORDS)
            if read.space in BUSES and not read.indexing:
                inside = word < read.width
                cell = self.cell(read.memory, read.addresses[cycle] + word) if inside else None
                words[position] = cell.number if cell else ZERO
            elif read.space in CONSTANTS:
                words[position] = self.numbers[read.space, op.precision, word]
            elif read.space in _MATRICES:
                words[position] = self.numbers[whole, op.values and cycle]
            elif read.space in BLOCKS and read.operand:
                if not word:
                    cells_now = flow.from_grid(read, 1 << position)
                    whole = (
                        self.last_writers.contents(read, cells_now),
                        read.width,
                        read.taps,
                        cycle,
                    )
                words[position] = self.numbers[whole]
            else:
                words[position] = self.fresh()
        return words

    def transferred(self, op: Op) -> int:
        """The number of all that an op outside the PEs writes."""
        found = [self.last_writers.contents(x) for x in op.inputs if x.space in BLOCKS]
        shape = [(x.taps, x.width, len(x.addresses)) for x in op.inputs + op.outputs]
        return self.numbers[op.function, op.precision, *shape, *found] if found else self.fresh()

    def operation(self, op: Op) -> int:
        """A number for the operation itself: its opcode and modifiers, without its inputs."""
        assert op.expression
        modifiers = [(x.negate, x.convert) for x in op.inputs]
        return self.numbers[op.expression.opcode, op.values, op.words, *modifiers]

    def inputs(self, demand: Demand) -> tuple[int, list[Words]]:
        """The words of the result that get a number, and those of the inputs.

        A result that is the same in all cycles counts in all, so that any reader can forward it.
        """
        op = demand.op
        if demand.grid != _every_cycle(demand.grid) and op.unit in (ALU, MAU) and not op.flush:
            pairs = zip(op.inputs, map(_every_cycle, demand.wanted), strict=True)
            inputs = [self.read(op, *each) for each in pairs]
            if all(words == words[:BUS_WORDS] * CYCLES for words in inputs):
                return _every_cycle(demand.grid), inputs
        pairs = zip(op.inputs, demand.wanted, strict=True)
        return demand.grid, [self.read(op, *each) for each in pairs]

    def result(self, op: Op, kind: int, inputs: list[Words], grid: int) -> Words:
        words: Words = [None] * (CYCLES * BUS_WORDS)
        size, neutral = flow.lane_words(op), rewrites.neutral_inputs(op)
        cancels, copies = rewrites.cancels(op), rewrites.is_copy(op)
        for position in effects.bits(grid):
            cycle, word = divmod(position, BUS_WORDS)
            first = position - position % size
            lanes = [tuple(each[first : first + size]) for each in inputs]
            if word >= op.words:
                number: int | None = ZERO
            elif op.kind == Kind.LITERAL:
                number = ~op.values[word]
            elif copies or (op.kind == Kind.LANES and word > 1):
                number = inputs[0][position]
            elif zero := [k for k in neutral if set(lanes[k]) == {ZERO}]:
                number = inputs[1 - zero[0]][position]
            elif cancels and lanes[0] == lanes[1]:
                number = ZERO
            elif op.kind == Kind.LANES and size < BUS_WORDS and are_known(lanes):
                number = ~_evaluated(op, lanes)[word % size]
            else:
                number = self.numbers[kind, word % size, *lanes]
            if op.flush and (op.flush.wide or word <= 1) and number != ZERO:
                flags = self._flags(op.flush, cycle)
                flushed = self.numbers[op.flush.wide, word, flags, number]
                number = {_OFF: ZERO, _ON: number}.get(flags, flushed)
            words[position] = number
        return words

    def stored(self, op: Op, kind: int, inputs: list[Words], words: Words, write: Access) -> Change:
        """What a write of the result `words` leaves in its cells."""
        found: Change = {}
        if write.indexing or write.space not in (*BUSES, *_MATRICES, FLAGS):
            return found
        for cycle, (first, reach) in enumerate(zip(BUS, effects.cells(write), strict=True)):
            address = write.addresses[cycle]
            if write.space == FLAGS:
                lanes = [tuple(each[first : first + BUS_WORDS]) for each in inputs]
                masks = [self._flags(each, cycle) for each in (write.mask, op.flush)]
                known = None not in words[first : first + 2] and not op.flush
                found[address] = self.numbers[FLAGS, kind, *masks, *lanes] if known else None
                continue
            unsure = write.mask and write.mask.variable
            for word in range(write.width):
                if reach >> address + word & 1:
                    found[address + word] = None if unsure else words[first + word]
        return found

"""Reaching definitions for the ALU and the MAU: which result, or constant, each input reads.

Only the first long word of the bus is followed, and of that only the words that are used.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vsm.arch import ALU, MAU
from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS
from vsm.arch.formats import WIDTHS
from vsm.arch.statements import NO_SPAN, Expression, Operand, Step
from vsm.ir import flow, rewrites
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BASES, BUS, TOP_BIT
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.liveness import Demand, Liveness
from vsm.optimizer.analysis.regions import BANKS
from vsm.optimizer.selection import terms
from vsm.optimizer.selection.constants import folded
from vsm.optimizer.selection.terms import WORD, Term

_FOLLOWED = frozenset((*BANKS, "t"))
_WORDS = tuple(first + word for first in BUS for word in (0, 1))


class Input(NamedTuple):
    operand: Operand  # without its negation
    access: Access
    version: int  # the statement that wrote any of it last
    constant: Term | None = None
    source: "Definition | None" = None  # whose result it is, word for word
    normal: str = ""  # the precision in which the MAU would copy it unchanged

    @property
    def identity(self) -> Hashable:
        """Equal for two inputs only if their bits are."""
        return self.operand.port, self.version


@dataclass(eq=False, slots=True)
class Definition:
    index: int
    op: Op
    grid: int
    inputs: list[Input] = field(default_factory=list)
    is_movable: bool = False  # a term can stand for it
    bits: int | None = None  # of a constant result, in the words of `grid`

    @property
    def expression(self) -> Expression:
        assert self.op.expression
        return self.op.expression


@statement_cache(1 << 12)
def _cells(addresses: Sequence[int], width: int) -> dict[int, int]:
    """The address of each word of the bus that an access has."""
    return {x + k: start + k for x, start in zip(BUS, addresses, strict=True) for k in range(width)}


class Definitions:
    """Goes through a block, with `enter` for each statement in turn and `leave` after it."""

    def __init__(self, analysis: Liveness) -> None:
        self.analysis, self.live = analysis, live_registers(analysis.program)
        # For each address its last writer, and the word of that result, unless a mask hides it.
        self.cells = defaultdict[str, dict[int, tuple[Definition, int | None]]](dict)
        self.wiped = defaultdict[str, int](lambda: -1)  # the last write at an unknown address
        self.constant_readers = Counter[int]()
        self.pending: list[Definition] = []

    def version(self, read: Access, index: int) -> int:
        if read.indexing:
            return index
        if read.space not in _FOLLOWED:
            return -1
        cells, own = self.cells[read.memory], _cells(read.addresses, min(read.width, 2)).values()
        return max([self.wiped[read.memory], *[cells[x][0].index for x in own if x in cells]])

    def _input(self, op: Op, position: int, wanted: int, index: int) -> Input:
        assert op.expression
        read, spelt = op.inputs[position], op.expression.inputs[position]
        operand = spelt._replace(negate=False, span=NO_SPAN)
        plain = Input(operand, read, self.version(read, index))
        if read.space == TOP_BIT and op.precision:
            return plain._replace(constant=terms.sign_bits(WIDTHS[op.precision]))
        if read.space not in _FOLLOWED or read.indexing or plain.version < 0:
            return plain
        cells, addresses = self.cells[read.memory], _cells(read.addresses, read.width)
        used = [k for k in _WORDS if wanted >> k & 1]
        found = {k: cells.get(addresses[k]) for k in used if k in addresses}
        origins = {k: (x[0], x[1]) for k, x in found.items() if x and x[1] is not None}
        if not origins or len(origins) < len(found):
            return plain
        writers, is_whole = {writer for writer, _ in origins.values()}, len(found) == len(used)
        if all(each.bits is not None for each in writers):
            return plain._replace(constant=self._constant(origins, used))
        is_direct = is_whole and len(writers) == 1 and all(k == x for k, (_, x) in origins.items())
        precisions = {rewrites.normal_in(each.op) for each in writers}
        normal = precisions.pop() if len(precisions) == 1 else ""
        return plain._replace(
            source=writers.pop() if is_direct else None,
            normal=normal if is_direct or normal == "f" else "",
        )

    def _constant(self, origins: dict[int, tuple[Definition, int]], used: list[int]) -> Term | None:
        """If all cycles agree. A word that is not used is taken to be like the other."""
        halves: list[set[int]] = [set(), set()]
        for position in used:
            writer, word = origins.get(position, (None, 0))
            if writer and word % BUS_WORDS > 1 and writer.op.kind != Kind.LITERAL:
                return None
            halves[position % 2].add(divmod(writer.bits or 0, 1 << WORD)[word % 2] if writer else 0)
        high, low = halves[0] or halves[1], halves[1] or halves[0]
        if len(high) > 1 or len(low) > 1:
            return None
        bits = min(high) << WORD | min(low)
        self.constant_readers[bits] += 1
        return terms.constant(bits)

    def _definition(self, index: int, demand: Demand) -> Definition:
        op = demand.op
        found = Definition(index, op, demand.grid)
        if op.unit not in (ALU, MAU) or any(each.convert for each in op.inputs):
            return found
        if op.kind in (Kind.LITERAL, Kind.LANES, Kind.VECTOR) or op.passes:
            found.inputs = [self._input(op, k, x, index) for k, x in enumerate(demand.wanted)]
            known = [each.constant for each in found.inputs if each.constant]
            if len(known) == len(found.inputs) and not op.flush:
                mnemonic, value = found.expression.opcode.mnemonic, found.expression.value
                found.bits = folded(terms.apply(mnemonic, *known, value=value))
            step = self.analysis.program[index].statement
            # The MAU fills the rest of the bus with zeros, so it can stand for all of a `zero`.
            is_zero = op.kind == Kind.LITERAL and found.bits == 0
            found.is_movable = (
                isinstance(step, Step)
                and len(step.expressions) == 1
                and not (self.live[index] or self.live[index + 1])
                and demand.grid != 0
                and (is_zero or not demand.grid & ~flow.FIRST_LONG_WORDS)
                and not (op.unit == MAU and op.precision == "h")
            )
        return found

    def enter(self, index: int) -> list[Definition]:
        self.pending = [self._definition(index, each) for each in self.analysis.demands[index]]
        return self.pending

    def leave(self) -> None:
        for definition in self.pending:
            for write in definition.op.outputs:
                self._store(definition, write)

    def _store(self, definition: Definition, write: Access) -> None:
        rebased = [space for space, register in BASES.items() if register == write.space]
        if write.space in _FOLLOWED and write.agent == "PE" and not write.indexing:
            cells, index = self.cells[write.memory], definition.index
            is_clear = not (write.mask or write.first_word)
            for word, address in _cells(write.addresses, write.width).items():
                shared = (old := cells.get(address)) and old[0].index == index
                is_own = is_clear and not (old and shared and old[0] is not definition)
                cells[address] = definition, word if is_own else None
        elif write.space in _FOLLOWED or rebased:
            memory = rebased[0] if rebased else write.memory
            self.cells[memory].clear()
            self.wiped[memory] = definition.index

"""Ops, their accesses, and the context on which their lowering depends.

All ops of a statement read the state before it. Then they write, cycle by cycle, and within a
cycle in their order. Only a `late` op sees what the others have written.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from vsm.arch.chip import PES
from vsm.arch.formats import Format
from vsm.arch.statements import ALL_CYCLES, FIXED_ENTRIES, NO_SPAN, Expression, Mask, Operand, Span
from vsm.ir.spaces import CONSTANTS


class Kind(IntEnum):
    LITERAL = 0  # the four words in `values`
    LANES = 1  # `function` of each lane of the inputs' first long words
    BLOCKS = 2  # block floats with `values[0]` mantissa bits, extended ones if `values[1]`
    VECTOR = 3  # a * b + c; `ports` says which of them the inputs are
    MATRIX = 4  # M @ a + c, likewise
    TRANSPOSE = 5  # the columns in `values` of a matrix register
    COPY = 6  # lane for lane, or reduced by `function` through `tree`
    DATA = 7  # a data line: the host reads or writes


class Taps:
    """One side of a transfer: for each of its lanes, a member of the scope and an offset.

    The transfer happens in each L1B (scope `b`), in each L2B (`c`) or once (no scope). Members are
    numbered within the scope: a PE as by `$peid`, an L2BM on the chip as by `$l2bid`. There is one
    object for each rule, so they compare by identity.
    """

    def __init__(self, scope: str, taps: Sequence[tuple[int, int]]) -> None:
        self.scope = scope
        self.members, self.offsets = zip(*taps, strict=True)
        self.chosen = frozenset(self.members)
        self.reach = min(self.offsets), max(self.offsets)


class Index(NamedTuple):
    """What changes an address at run time. In LM, the sum is then aligned to the width."""

    by_t: bool = False  # add word 1 of the cycle's slot of T
    base: str = ""  # add this register
    last_pe: int = -1  # `j`: the PEs up to this one add the width
    dar_entry: int = -1  # `$di`: chunks count from the address in this entry of the DAR,
    dar_run: int = 0  # and after this many, unless it is 0, from that in the next entry


class Conversion(NamedTuple):
    """The `e` or `r` of an input."""

    source: Format
    target: Format
    lanes: int
    keeps: bool = False  # zeros and infinities keep their fraction


class Access(NamedTuple):
    """In each beat, `width` addresses that lie `gap` apart. They wrap at the end of the space."""

    space: str  # a key of SPACES, or for an input of CONSTANTS
    # The first address of each beat. A step's beats are its cycles, except that a matrix is read
    # whole, a row a beat. An MV has as many as its size needs.
    addresses: Sequence[int]
    width: int
    agent: str = "PE"  # as in isa/hazards.tsv
    operand: Operand | None = None  # what spells it, if anything does
    indexing: Index | None = None
    mask: Mask | None = None  # enables the write; a mask entry is written whole, ANDed with it
    live: int = ALL_CYCLES  # the cycles that the mask can enable
    seen: int = ALL_CYCLES  # the cycles that the vendor's hazard check looks at
    taps: Taps | None = None  # without them, each PE reaches its own space
    gap: int = 1
    wraps: bool = True  # else what lies past the end is dropped
    first_word: int = 0  # of the result, which a write stores
    convert: Conversion | None = None
    negate: bool = False

    @property
    def span(self) -> Span:
        return self.operand.span if self.operand else NO_SPAN

    @property
    def name(self) -> str:
        """The named value that it touches in place of its space, if any."""
        return self.operand.name if self.operand and self.operand.place == self.space else ""

    @property
    def memory(self) -> str:
        return self.name or self.space


class Op(NamedTuple):
    """One result, computed from `inputs` and written to each of `outputs`."""

    kind: Kind
    unit: str
    inputs: tuple[Access, ...]
    outputs: tuple[Access, ...]  # with the forwarding or turnaround register
    steering: tuple[Access, ...]  # the reads of T, base registers, mask entries and the DAR
    words: int  # of the result in a lane and beat; those below are zero
    expression: Expression | None = None  # for messages
    flush: Mask | None = None
    precision: str = ""
    function: str = ""  # of `arith.alu.OPERATIONS`, or a reduction
    flag: str = ""  # of `arith.alu.FLAGS`; without one the ALU's flags are 0
    unsigned: bool = False
    rounds: bool = False  # narrow the result
    ports: str = ""
    pes: range = range(PES)  # those of a MAB that multiply; the others pass their addend
    values: tuple[int, ...] = ()
    tree: tuple[int, ...] = ()  # how many adjacent lanes a node takes, level by level
    hidden: bool = False  # the step does this without saying so
    late: bool = False

    @property
    def passes(self) -> bool:
        """Whether the ALU gives its input as it is, after any conversion."""
        return self.function == "passa"

    @property
    def gives_integers(self) -> bool:
        """Whether it makes integers of floats."""
        return self.function == "ftoi"

    @property
    def reads(self) -> list[Access]:
        """All of the state that the op depends on."""
        return [each for each in self.inputs if each.space not in CONSTANTS] + [*self.steering]


class Pointers(NamedTuple):
    """Where `l2bmdarw` stands."""

    entry: int = 0  # of the DAR
    slot: int = 0  # of its buffer
    l2b: int = 0  # of each group, from which `l2bmdars` fills the buffer
    sending: bool = False  # the last step had `l2bmdars`, so another one keeps all these


class Context(NamedTuple):
    """What earlier statements have settled. There are no branches, so it is known beforehand."""

    based: frozenset[str] = frozenset()  # the LMs whose base register may not be 0
    turnaround: tuple[int, int, int] = (1, 2, 0)  # streams, length and shift of its last writer
    # For each mask entry, the cycles in which it can be non-zero. Engines do not rely on this.
    live: tuple[int, ...] = (ALL_CYCLES,) * FIXED_ENTRIES
    dar: Pointers = Pointers()


START = Context()

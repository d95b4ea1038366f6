"""Typed statements: what the parser and the decoder produce, and all other code consumes."""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES, Opcode
from vsm.arch.chip import CYCLES, L1BS, Location, members

Span = tuple[int, int]  # start and end column in a line, counted from 0
NO_SPAN = (0, 0)
ALL_CYCLES = 0b1111
FIXED_ENTRIES = 16  # mask entries from here on are patterns of whole cycles
ALWAYS = 16  # a flag above the four real ones, which counts as set


class Mask(NamedTuple):
    """A mask selection: an entry of the mask register and the width that its flags cover."""

    entry: int
    wide: bool = False

    @property
    def variable(self) -> bool:
        return 0 < self.entry < FIXED_ENTRIES

    @property
    def cycles(self) -> int:
        """The cycles that the entry can enable; cycle 0 is the highest of four bits."""
        return self.entry - FIXED_ENTRIES if self.entry >= FIXED_ENTRIES else ALL_CYCLES

    def selectors(self, place: str = "") -> bytes:
        """For each half word of the bus, the flags that enable its write to `place`."""
        if self.wide:
            return bytes((8, 8, 4, 4, 2, 2, 1, 1))
        # A long mask leaves the low long word alone, but T skips a cycle with no flag set.
        return bytes((8, 4, 2, 1, *[0b1111 if place == "t" else ALWAYS] * 4))


def has_cycle(cycles: int, cycle: int) -> bool:
    return bool(cycles >> (CYCLES - 1 - cycle) & 1)


class Operand(NamedTuple):
    place: str  # a key of arch.PLACES
    length: int = 1  # in words
    addresses: tuple[int, ...] = ()  # one per cycle in GRF and LM, elsewhere at most one
    stride: int | None = 0  # None for a flat list
    indirect: bool = False  # add T
    offset: int | None = None  # j<n>
    negate: bool = False
    convert: str = ""  # e or r
    mask: Mask | None = None
    group: int | None = None
    l2b: int | None = None
    name: str = ""  # `%name`: the addresses count within that value, and GRF0 stands in as place
    caveats: tuple[str, ...] = ()  # of its spelling: names in isa/caveats.tsv
    span: Span = NO_SPAN

    @property
    def kind(self) -> str:
        return PLACES[self.place].kind

    @property
    def address(self) -> int:
        return self.addresses[0] if self.addresses else 0

    @property
    def memory(self) -> str:
        """The memory whose port it uses: a base register counts as its LM, a name as itself."""
        return self.name or _MEMORIES.get(self.place, self.place)

    @property
    def port(self) -> tuple[object, ...]:
        """Equal for two operands exactly when one port can serve both."""
        if self.addresses:
            place = self.name or self.place
            return place, self.length, self.addresses, self.indirect, self.offset
        return (self.place,)


_MEMORIES = {"mb": "m", "nb": "n", "di": "d"}
NOWRITE = Operand("nowrite")


def strided(place: str, start: int, stride: int) -> tuple[int, ...]:
    """The addresses of the four cycles."""
    size = PLACES[place].size
    return start, (start + stride) % size, (start + 2 * stride) % size, (start + 3 * stride) % size


def named(name: str, length: int) -> Operand:
    """All four cycles of a named value."""
    return Operand("r", length, strided("r", 0, length), None, name=name)


class L1BSet(NamedTuple):
    """The L1Bs that agree with `base` in every bit outside `free` (SDM 3.6.7.1)."""

    base: int = 0
    free: int = L1BS - 1

    @property
    def members(self) -> list[int]:
        return [l1b for l1b in range(L1BS) if (l1b ^ self.base) & ~self.free == 0]


class Expression(NamedTuple):
    opcode: Opcode
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()
    value: int = 0  # imm's payload, hbfn's bits, l1bmm@'s MAB, l1bmd's shift or wait's tag
    l1bs: L1BSet = L1BSet()
    flush: Mask | None = None
    span: Span = NO_SPAN
    caveats: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        return self.opcode.unit

    @property
    def turnaround(self) -> bool:
        """Whether it reads the turnaround register."""
        return self.opcode.unit == arch.EMIT and self.inputs[0].place == "bi"

    @property
    def is_product(self) -> bool:
        """Whether it is a matrix product."""
        return self.opcode.unit == arch.MAU and self.opcode.row["mmode"] == "1"


class MaskSetting(NamedTuple):
    """A mask statement: the write mask of later steps that bring none of their own."""

    mask: Mask = Mask(0)
    targets: frozenset[str] = frozenset()  # memories


class Step:
    """A PE statement. Steps compare by identity, so that work on one is cached cheaply."""

    __slots__ = "expressions", "idle", "repeat", "setting", "units", "updates"

    def __init__(
        self,
        expressions: tuple[Expression, ...],
        repeat: int = 1,
        setting: MaskSetting | None = None,
    ) -> None:
        self.expressions = expressions
        self.repeat = repeat  # the N of nop/N
        self.setting = setting  # the mask statement that its outputs' masks came from
        self.units = {each.opcode.unit: each for each in expressions}
        self.idle = arch.NOP in self.units
        self.updates = not self.idle and arch.NOFORWARD not in self.units

    @property
    def reads_turnaround(self) -> bool:
        return arch.EMIT in self.units and self.units[arch.EMIT].turnaround

    @property
    def only_reads_turnaround(self) -> bool:
        """With no transfer to L1BM beside it, the read destroys the register's contents."""
        return self.reads_turnaround and arch.COLLECT not in self.units

    def inputs(self) -> Iterator[Operand]:
        return (operand for each in self.expressions for operand in each.inputs)

    def outputs(self) -> Iterator[Operand]:
        return (operand for each in self.expressions for operand in each.outputs)

    def __repr__(self) -> str:
        return f"<Step {'; '.join(each.opcode.mnemonic for each in self.expressions)}>"


class Move(NamedTuple):
    """An MV statement. Without operands it moves nothing."""

    opcode: Opcode
    source: Operand = NOWRITE
    destination: Operand = NOWRITE
    size: int = 0
    tag: int = 0
    run: int = 0  # nd<N>: chunks per DAR entry, 0 for one endless run
    priority: int = 0
    caveats: tuple[str, ...] = ()

    @property
    def moves(self) -> bool:
        return self.source.place != "nowrite"

    @property
    def inward(self) -> bool:
        """Whether the destination is the side nearer to the PEs, which `size` counts."""
        return _NEARNESS[self.destination.memory] >= _NEARNESS[self.source.memory]

    @property
    def sides(self) -> tuple[Operand, Operand]:
        """The far and the near operand."""
        return (self.source, self.destination) if self.inward else (self.destination, self.source)


_NEARNESS = {"nowrite": 0, "d": 0, "p": 1, "c": 2}


class Target(NamedTuple):
    """What a debug statement names: `count` units from `address` at each selected location."""

    place: str
    length: int  # of a unit, in words
    address: int
    location: Location
    count: int  # type: ignore[assignment]


class DebugGet(NamedTuple):
    target: Target
    dtype: str
    text: str  # as the dump echoes it

    @property
    def printable(self) -> bool:
        """A single word needs a dtype. The vendor's assembler takes it; its emulator stops."""
        return bool(self.dtype) or self.target.length > 1 or self.target.place == "omr"

    @property
    def dump_lines(self) -> int:
        return self.target.count * _lines_per_unit(self.target.place, self.target.location)


@cache
def _lines_per_unit(place: str, location: Location) -> int:
    locations = prod(map(len, members(location, PLACES[place].level)))
    return locations * (CYCLES if place == "omr" else 1)


class DebugSet(NamedTuple):
    target: Target
    payload: bytes  # big-endian long words
    text: str


class HostLine(NamedTuple):
    """An `r` line (data for DRAM) or a host DMA line (`c`, `e`, `f`)."""

    letter: str
    target: Target
    payload: bytes
    tag: int
    wait: int
    text: str


DataLine = DebugGet | DebugSet | HostLine
Statement = Step | Move | DataLine


def is_padding(statement: Statement) -> bool:
    """Whether it is `nop` or `nop/N`, without a wait."""
    return isinstance(statement, Step) and statement.idle and len(statement.expressions) == 1


def awaited_tag(statement: Statement) -> int:
    """The tag that it waits for, or 0."""
    if type(statement) is Step:
        return statement.units[arch.WAIT].value if arch.WAIT in statement.units else 0
    return statement.wait if type(statement) is HostLine else 0

"""Which parts of an op's inputs reach which parts of its result.

A grid is a set of words on the bus: four bits for each cycle, its first word lowest. Where an
access cannot be followed word by word, it counts cycle by cycle, or else as a whole.
"""

from collections.abc import Mapping

from vsm.arch import ALU, PRODUCERS
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.formats import WIDTHS
from vsm.arch.statements import has_cycle
from vsm.ir.effects import cells, is_exact, overwritten, touched
from vsm.ir.forwarding import consumed_words
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BUS, CONSTANTS, TOP_BIT

_CYCLE = 0b1111
FIRST_WORDS, FIRST_LONG_WORDS, ALL_WORDS = 0x1111, 0x3333, 0xFFFF
_EVEN_WORDS = 0x5555
_ON_THE_BUS = {*"rsmnt", *PRODUCERS}
_BITWISE = {"passa", "not", "and", "or", "xor"}
CANCELLING = {"xor", "sub"}  # zero for equal inputs
# The inputs of which one zero lane makes the result's lane zero.
_ABSORBING = {"and": 2, **dict.fromkeys(("passa", "lsl", "lsr", "bsl", "bsr"), 1)}


def _by_word(access: Access) -> bool:
    steers = access.space == "t" and access.width == 1
    return access.space in _ON_THE_BUS and not (access.indexing or access.convert or steers)


def _by_cycle(access: Access) -> bool:
    return is_exact(access) and access.space not in ("x", "y") and len(access.addresses) == CYCLES


def to_grid(access: Access, chosen: int) -> int:
    """The words in which it may touch the `chosen` addresses."""
    if not _by_cycle(access):
        return ALL_WORDS if chosen & touched(access) else 0
    grid, by_word = 0, _by_word(access)
    for first, address, reach in zip(BUS, access.addresses, cells(access), strict=True):
        if hit := reach & chosen:
            grid |= (hit >> address if by_word else _CYCLE) << first
    return grid


def lasting(write: Access, chosen: int) -> int:
    """`to_grid`, without the cycles whose address a later cycle writes again."""
    grid, addresses = to_grid(write, chosen), write.addresses
    if write.mask is None and _by_word(write) and _by_cycle(write):
        for cycle, first in enumerate(BUS):
            grid &= ~(_CYCLE << first) if addresses[cycle] in addresses[cycle + 1 :] else ALL_WORDS
    return grid


def from_grid(access: Access, grid: int) -> int:
    """The addresses that it may touch in these words."""
    if not _by_cycle(access):
        return touched(access) if grid else 0
    found, by_word = 0, _by_word(access)
    for first, address, reach in zip(BUS, access.addresses, cells(access), strict=True):
        if words := grid >> first & _CYCLE:
            found |= reach & words << address if by_word else reach
    return found


def lane_bits(op: Op) -> int:
    """How many adjacent bits a lane-wise op computes together."""
    return 1 if op.function in _BITWISE else WIDTHS[op.precision]


def lane_words(op: Op) -> int:
    """How many words of the bus are computed together, each group from the inputs' same words."""
    if any(each.convert for each in op.inputs) or op.rounds:
        return BUS_WORDS
    if op.kind == Kind.LANES:
        return 1 if lane_bits(op) < 64 else 2
    if op.kind == Kind.VECTOR:
        return 1 if op.precision == "f" else BUS_WORDS
    return 1 if op.kind == Kind.COPY and op.unit == ALU else BUS_WORDS


def _lanes(op: Op, grid: int) -> int:
    """With all words that are computed together with one of the grid's."""
    words = lane_words(op)
    if words > 1:
        grid = ((grid | grid >> 1) & _EVEN_WORDS) * 0b11
    return ((grid | grid >> 2) & FIRST_WORDS) * _CYCLE if words == BUS_WORDS else grid


def wanted(op: Op, position: int, grid: int) -> int:
    """The words of an input's bus on which these words of the result depend."""
    if op.inputs[position].space not in _ON_THE_BUS:
        return _lanes(op, grid)
    low_used = bool(grid & ~FIRST_LONG_WORDS)  # only the first input's second long word passes
    wide = consumed_words(op, position, low_used) == BUS_WORDS
    return _lanes(op, grid) & (ALL_WORDS if wide else FIRST_LONG_WORDS)


def sources(op: Op, read: Access, grid: int) -> int:
    """The addresses of one of the op's reads on which these words of its result depend."""
    position = next((k for k, each in enumerate(op.inputs) if each is read), None)
    return from_grid(read, grid if position is None else wanted(op, position, grid))


def _zero_input(op: Op, read: Access, known: Mapping[str, int]) -> int:
    if read.space in CONSTANTS:  # a small number leaves the upper word of a long lane empty
        return FIRST_WORDS if read.space != TOP_BIT and WIDTHS[op.precision] == 64 else 0
    return to_grid(read, known[read.space]) if _by_word(read) else 0


def zeros(op: Op, known: Mapping[str, int]) -> int:
    """The words of its result that are zero in every PE, given the addresses that are."""
    grid = 0
    if op.kind == Kind.LITERAL:
        grid = sum(FIRST_WORDS << word for word, value in enumerate(op.values) if not value)
    elif op.kind == Kind.LANES:
        for read in op.inputs[: _ABSORBING.get(op.function, 0)]:
            grid |= FIRST_LONG_WORDS & ~_lanes(op, ~_zero_input(op, read, known))
        if op.function in CANCELLING and len({x._replace(operand=None) for x in op.inputs}) == 1:
            grid = FIRST_LONG_WORDS
    for cycle, first in enumerate(BUS):
        if op.flush and not has_cycle(op.flush.cycles, cycle):
            grid |= (_CYCLE if op.flush.wide else 0b11) << first
    return grid


def zeroed(write: Access, grid: int) -> int:
    """The addresses that it is sure to fill with these words of the result."""
    if not (grid and _by_word(write)):
        return 0
    return overwritten(write) & ~from_grid(write, ~grid)

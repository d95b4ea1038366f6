"""Which parts of an op's inputs reach which parts of its result.

A grid is a set of words on the bus: four bits for each cycle, its first word lowest. Where an
access cannot be followed word by word, it counts cycle by cycle, or else as a whole.
"""

from collections.abc import Mapping

from vsm.ir.effects import cells, is_exact, overwritten, touched
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BUS, CONSTANTS, TOP_BIT
from vsm.isa import PRODUCERS
from vsm.isa.chip import CYCLES
from vsm.isa.formats import WIDTHS
from vsm.isa.statements import has_cycle

_CYCLE = 0b1111
_FIRST_WORDS, _FIRST_LONG_WORDS, ALL_WORDS = 0x1111, 0x3333, 0xFFFF
_ON_THE_BUS = {*"rsmnt", *PRODUCERS}
_BITWISE = {"passa", "not", "and", "or", "xor"}
_CANCELLING = {"xor", "sub"}  # zero for equal inputs
# The inputs of which one zero lane makes the result's lane zero.
_ABSORBING = {"and": 2, **dict.fromkeys(("passa", "lsl", "lsr", "bsl", "bsr"), 1)}


def _by_word(access: Access) -> bool:
    plain = not (access.indexing or access.taps or access.convert)
    return plain and access.space in _ON_THE_BUS and access.width > 1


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


def from_grid(access: Access, grid: int) -> int:
    """The addresses that it may touch in these words."""
    if not _by_cycle(access):
        return touched(access) if grid else 0
    found, by_word = 0, _by_word(access)
    for first, address, reach in zip(BUS, access.addresses, cells(access), strict=True):
        if words := grid >> first & _CYCLE:
            found |= reach & words << address if by_word else reach
    return found


def _lanes(op: Op, grid: int) -> int:
    """With all words that are computed together with one of the grid's."""
    if op.kind != Kind.LANES:
        return sum(_CYCLE << first for first in BUS if grid >> first & _CYCLE)
    if op.function in _BITWISE or WIDTHS[op.precision] < 64:
        return grid
    return grid | ((grid | grid >> 1) & _FIRST_WORDS) * 0b11


def sources(op: Op, read: Access, grid: int) -> int:
    """The addresses of one of the op's reads on which these words of its result depend."""
    if op.kind == Kind.LANES and _by_word(read) and read is not op.inputs[0]:
        grid &= _FIRST_LONG_WORDS  # only the first input's second long word passes through
    return from_grid(read, _lanes(op, grid))


def _zero_input(op: Op, read: Access, known: Mapping[str, int]) -> int:
    if read.space in CONSTANTS:  # a small number leaves the upper word of a long lane empty
        return _FIRST_WORDS if read.space != TOP_BIT and WIDTHS[op.precision] == 64 else 0
    return to_grid(read, known[read.space]) if _by_word(read) else 0


def zeros(op: Op, known: Mapping[str, int]) -> int:
    """The words of its result that are zero in every PE, given the addresses that are."""
    grid = 0
    if op.kind == Kind.LITERAL:
        grid = sum(_FIRST_WORDS << word for word, value in enumerate(op.values) if not value)
    elif op.kind == Kind.LANES:
        for read in op.inputs[: _ABSORBING.get(op.function, 0)]:
            grid |= _FIRST_LONG_WORDS & ~_lanes(op, ~_zero_input(op, read, known))
        if op.function in _CANCELLING and len({x._replace(operand=None) for x in op.inputs}) == 1:
            grid = _FIRST_LONG_WORDS
    for cycle, first in enumerate(BUS):
        if op.flush and not has_cycle(op.flush.cycles, cycle):
            grid |= (_CYCLE if op.flush.wide else 0b11) << first
    return grid


def zeroed(write: Access, grid: int) -> int:
    """The addresses that it is sure to fill with these words of the result."""
    if not (grid and _by_word(write)):
        return 0
    return overwritten(write) & ~from_grid(write, ~grid)

"""Everything that an op can read or write. Registers are spaces like any memory."""

from typing import NamedTuple

from vsm.arch import FORWARDS, PLACES
from vsm.arch.chip import BUS_WORDS, CYCLES, L1B_PES, L2BS_PER_GROUP, PES


class Space(NamedTuple):
    level: str  # each member of this level of the chip has one
    size: int  # in addresses, and a power of two
    words: int = 1  # at one address


BUS = tuple(range(0, CYCLES * BUS_WORDS, BUS_WORDS))  # the addresses of T or of a forwarded result
FLAGS, TURNAROUND, DAR, DAR_BUFFER = "omr", "bi", "dar", "buffer"
BASES = {"m": "mb", "n": "nb"}
BASE_BITS = 0xFFF

SPACES = {
    **{name: Space("p", PLACES[name].size) for name in "rsmn"},
    **dict.fromkeys(("t", *FORWARDS.values()), Space("p", CYCLES * BUS_WORDS)),
    **dict.fromkeys(BASES.values(), Space("p", 1)),
    FLAGS: Space("p", PLACES[FLAGS].size * CYCLES),  # an entry has a word for each cycle
    # Each PE holds a long word of every physical row.
    **{name: Space("p", 2 * PLACES[name].size) for name in "xy"},
    # For each cycle, the first long words of up to 64 PEs, then their second ones.
    TURNAROUND: Space("b", CYCLES * 2 * L1B_PES, 2),
    **{name: Space(PLACES[name].level, PLACES[name].size, 2) for name in "bcpd"},
    DAR: Space("n", PLACES[DAR].size),
    DAR_BUFFER: Space("n", 512),
}

# The constant operands, which are no spaces: how much each of a PE's coordinates n, c, b, m and p
# counts in its lanes. `$msb1` has the lane's top bit instead.
CONSTANTS = {
    "l2bid": (L2BS_PER_GROUP, 1, 0, 0, 0),
    "l1bid": (0, 0, 1, 0, 0),
    "mabid": (0, 0, 0, 1, 0),
    "peid": (0, 0, 0, PES, 1),
    "subpeid": (0, 0, 0, 0, 1),
    "msb1": (0, 0, 0, 0, 0),
}
TOP_BIT = "msb1"

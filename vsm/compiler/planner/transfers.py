"""Each transfer as a wiring of positions: the bits of an element's member, lane and address.

A transfer carries some positions of its source to positions of its destination, and broadcasts or
reduces over others. The wiring is read off the lowered form of one statement of each form.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from vsm import arch
from vsm.arch import ALU, MREAD, MV, PREFIXES
from vsm.arch.chip import CYCLES, L1B_PES, L1BS, L2BS_PER_GROUP, MABS, count_within
from vsm.arith.lanes import Array
from vsm.compiler.planner.layouts import BLOCK, LONG_WORD
from vsm.ir.lower import lower
from vsm.ir.ops import Access, Op, Taps
from vsm.ir.spaces import SPACES
from vsm.syntax import caveats
from vsm.syntax.parse import parse
from vsm.tensors.layout import LANE, SPLITS
from vsm.text.source import Source

PE = "m"  # stands for any memory of a PE
MEMBER_BITS = count_within("", "p").bit_length() - 1  # positions below this: the number of a PE
FIRST_LANE, FIRST_ADDRESS = MEMBER_BITS, MEMBER_BITS + 2

SAME_COPIES = "lbor"  # a reduction that gives back any bits of which it gets copies
_OWN_LANES = Taps("b", [(pe, 0) for pe in range(L1B_PES)])


def log2(power: int) -> int:
    return power.bit_length() - 1


def _first_position(letter: str) -> int:
    return log2(count_within(letter, "p"))


# The positions of the number of a member within its parent, and of a lane.
_STARTS = accumulate((log2(size) for size, _ in reversed(SPLITS.values())), initial=0)
POSITIONS = dict(zip(reversed(SPLITS), starmap(range, pairwise(_STARTS)), strict=True))
POSITIONS[LANE] = range(FIRST_LANE, FIRST_ADDRESS)


def member_positions(place: str) -> range:
    """Those that tell the memories of one kind apart."""
    return range(_first_position(SPACES[place].level), MEMBER_BITS)


def lane_positions(width: int) -> range:
    return range(FIRST_LANE, FIRST_LANE + log2(LONG_WORD // width))


class Terminal(NamedTuple):
    """One side of a statement, as the fields of a template."""

    address: int | str  # in a PE, the whole operand
    member: int = 0  # the number of its first PE
    free: int = 0  # the bits of that number that may be anything

    @property
    def mab(self) -> int:
        return (self.member >> POSITIONS["MAB"].start) % MABS

    @property
    def l1b(self) -> int:
        return (self.member >> POSITIONS["L1B"].start) % L1BS

    @property
    def l1bs(self) -> str:
        free = (self.free >> POSITIONS["L1B"].start) % L1BS
        return "" if free == L1BS - 1 else f"@{self.l1b}/{free}" if free else f"@{self.l1b}"

    @property
    def l2b(self) -> int:
        return (self.member >> POSITIONS["L2B"].start) % L2BS_PER_GROUP

    @property
    def group(self) -> int:
        return (self.member >> POSITIONS["L2B"].start) // L2BS_PER_GROUP


@dataclass(frozen=True, eq=False)
class Transfer:
    """Pairs are of the source and the destination. A statement's operands set the other positions:
    the address bits above the window, and the members that are in no set here, or in `gated`."""

    unit: str
    places: tuple[str, str]
    template: str
    wires: dict[int, int] = field(repr=False)
    windows: tuple[int, int] = (0, 0)  # how many low address bits one statement runs through
    alignments: tuple[int, int] = (1, 1)
    # The source positions that become the cycle of a PE's operand, and the destination positions
    # that come from it. A PE can give each cycle any address.
    cycles: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    reduces: frozenset[int] = frozenset()
    broadcasts: frozenset[int] = frozenset()
    gated: frozenset[int] = frozenset()  # of those two, where a set of L1Bs can choose instead
    # Where members hold copies, each can read its own part through T.
    picks: frozenset[int] = frozenset()
    rate: int = 0  # of an MV, in long words a cycle, at its slowest

    @cached_property
    def origins(self) -> dict[int, int]:
        """The wires, backward."""
        return {wired: position for position, wired in self.wires.items()}


def _ends(access: Access) -> Array:
    """[beat, lane, long word]: the positions of all that an access reaches, as bits."""
    space, taps = SPACES[access.space], access.taps or _OWN_LANES
    per_long_word = 2 // space.words
    members = np.array(taps.members) << _first_position(space.level)
    firsts = np.add.outer(access.addresses, taps.offsets) // per_long_word
    addresses = np.add.outer(firsts, access.gap * np.arange(access.width // per_long_word))
    return np.asarray(members[:, None] | addresses << FIRST_ADDRESS)


def _wiring(source: Array, destination: Array) -> tuple[dict[int, int], set[int], set[int]]:
    """The positions that agree in all links, and those of each side that vary without a match."""
    patterns = []
    for ends in (source, destination):
        varying = int(np.bitwise_or.reduce(ends, axis=None))
        positions = [k for k in range(varying.bit_length()) if varying >> k & 1]
        patterns.append({(ends >> k & 1).tobytes(): k for k in positions})
    ours, theirs = patterns
    wires = {k: theirs[pattern] for pattern, k in ours.items() if pattern in theirs}
    return wires, {*ours.values()} - {*wires}, {*theirs.values()} - {*wires.values()}


def _side(op: Op, access: Access, wired: list[int]) -> tuple[int, int]:
    """The window and the alignment of a transfer in a memory that PEs share."""
    window = max(wired) + 1 - FIRST_ADDRESS
    if op.unit == MV:
        return window, access.width if access.space == "d" else BLOCK
    rate = access.addresses[1] - access.addresses[0]
    return window, rate if rate * CYCLES == 1 << window else 1 << window


def _lowered(statement: str) -> Op | None:
    """None if the form does not exist or is unconfirmed."""
    listing, complaints = parse(Source(statement))
    if complaints or any(caveats.warnings(listing, ("W9", "W10"))):
        return None
    return lower(listing.statements[0]).ops[0]


def _derived(template: str, function: str, length: int = 2) -> Iterator[Transfer]:
    """The transfer of a form, if there is one. `length` is that of its operand in a PE."""
    own, shared = Terminal(f"${PREFIXES[length]}{PE}0v"), Terminal(0, 0, -1)
    first, last = (own if f" {{{k}.address}}" in template else shared for k in (0, 1))
    # A plan chooses the groups of an MV freely, so the form must be legal between two as well.
    op, apart = (
        _lowered(template.format(first, each, function=function, size=BLOCK))
        for each in (last, last._replace(member=count_within("n", "p")))
    )
    if op is None or apart is None:
        return
    accesses = read, write = op.inputs[0], op.outputs[0]
    source, destination = _ends(read), _ends(write)
    inputs = source.shape[1] // destination.shape[1]
    wires, reduces, broadcasts = _wiring(source, destination.repeat(inputs, axis=1))
    sides = [_side(op, read, [*wires]), _side(op, write, [*wires.values()])]
    cycles: list[tuple[int, ...]] = [(), ()]
    for near in (k for k, access in enumerate(accesses) if access.space == PE):
        sides[near] = log2(length // 2), length // 2
        highest = sorted(wires.items(), key=lambda pair: pair[near])[-log2(CYCLES) :]
        cycles[1 - near] = tuple(pair[1 - near] for pair in highest)
        wires = dict(wires.items() - highest)
    scope = read.taps.scope if read.taps else ""
    wires |= {k: k for k in (*(member_positions(scope) if scope else ()), *POSITIONS[LANE])}
    windows, alignments = zip(*sides, strict=True)
    yield Transfer(
        *(op.unit, (read.space, write.space), template, wires, windows, alignments),
        cycles=(cycles[0], cycles[1]),
        reduces=frozenset(reduces),
        broadcasts=frozenset(broadcasts),
        gated=frozenset(reduces | broadcasts if "l1bs" in template else ()),
    )


def _l1bm_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("l1bm"):
        name = row["name"].replace("@", "@{0.mab}") + "{function}" * (row["reduces"] == "yes")
        for length in (2, 4) if row["wide"] == "yes" else (2,):
            l1bm = f"${PREFIXES[length]}b"
            places = (l1bm, "") if row["direction"] == "emit" else ("", l1bm)
            template = "{} {}{{0.address}} {}{{1.address}}".format(name, *places)
            yield from _derived(template, function, length)


def _l2bm_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("l2bm"):
        places = row["source"], row["destination"]
        if {*places} == {"b", "c"}:
            side = places.index("b")
            chosen = {"optional": f"{{{side}.l1bs}}", "one": "@{0.l1b}", "none": ""}[row["set"]]
            name = row["name"] + "{function}" * (row["reduces"] == "yes") + chosen
            template = "{} $l{}{{0.address}} $l{}{{1.address}}".format(name, *places)
            yield from _derived(template, function)


def _mv_operand(side: int, pattern: str) -> str:
    """`pattern` is as in isa/mv.tsv, such as `c@G.L`."""
    suffix = pattern[1:].replace("G", f"{{{side}.group}}").replace("L", f"{{{side}.l2b}}")
    return f"${'l' * (pattern[0] == 'c')}{pattern[0]}{{{side}.address}}{suffix}"


def _mv_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("mv"):
        if row["form"] != "-":
            reduces = bool(arch.OPCODES.get(row["name"] + SAME_COPIES))
            operands = _mv_operand(0, row["source"]), _mv_operand(1, row["destination"])
            name = row["name"] + "{function}" * reduces
            for transfer in _derived(" ".join((name + "/n{size}", *operands)), function):
                yield replace(transfer, rate=int(row["remote_rate"]))


@cache
def _catalogue(function: str) -> list[Transfer]:
    return [*_l1bm_forms(function), *_l2bm_forms(function), *_mv_forms(function)]


@cache
def between(source: str, destination: str, function: str = "") -> list[Transfer]:
    """The transfers from one memory to another, with those that reduce by `function`, as `ffadd`.

    Some MVs deal data out only as they reduce, so these are always there, for copies.
    """
    plain = [each for each in _catalogue(SAME_COPIES) if not each.reduces or each.unit == MV]
    reducing = _catalogue(function) if function else []
    found = plain + [each for each in reducing if each.reduces and each.unit != MV]
    return [each for each in found if each.places == (source, destination)]


@cache
def picking(transfer: Transfer, levels: tuple[str, ...]) -> Transfer:
    """With the members of these levels reading through T."""
    picks = {k for level in levels for k in POSITIONS[level]} & transfer.wires.keys()
    return replace(transfer, picks=frozenset(picks))


_MEMBERS = {k: k for k in range(MEMBER_BITS)}
_LANES = {k: k for k in POSITIONS[LANE]}
_PES = tuple(POSITIONS["PE"])
# Within a MAB, where any address can go to any other: long words, elements, and through a matrix.
COPY = Transfer(ALU, (PE, PE), "copy", _MEMBERS | _LANES)
REPACK = Transfer(ALU, (PE, PE), "repack", _MEMBERS)
TRANSPOSE = Transfer(
    *(MREAD, (PE, PE), "dmwrite {0.address} $ly0\ndmread $ly0 {1.address}"),
    wires={k: k for k in COPY.wires if k not in _PES},
    cycles=(_PES, _PES),
)

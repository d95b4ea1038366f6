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
from vsm.arch import ALU, COLLECT, MREAD, MV, PREFIXES
from vsm.arch.chip import CYCLES, L1B_PES, L1BS, L2BS_PER_GROUP, count_within
from vsm.arch.statements import Expression, L1BSet, Move, Operand
from vsm.arith.lanes import Array
from vsm.compiler.relayout.layouts import BLOCK, LONG_WORD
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
    """One side of a statement."""

    operand: Operand
    member: int = 0  # the number of its first PE
    free: int = 0  # the bits of that number that may be anything

    def number(self, level: str) -> int:
        return (self.member >> POSITIONS[level].start) % SPLITS[level][0]

    @property
    def l1bs(self) -> L1BSet:
        return L1BSet(self.number("L1B"), (self.free >> POSITIONS["L1B"].start) % L1BS)

    def like(self, prototype: Operand) -> Operand:
        """For an MV, with the group and the L2B where its form names them."""
        group, l2b = divmod(self.number("L2B"), L2BS_PER_GROUP)
        return prototype._replace(
            addresses=self.operand.addresses,
            group=None if prototype.group is None else group,
            l2b=None if prototype.l2b is None else l2b,
        )


@dataclass(frozen=True, eq=False)
class Transfer:
    """Pairs are of the source and the destination. A statement's operands set the other positions:
    the address bits above the window, and the members that are in no set here, or in `gated`."""

    unit: str
    places: tuple[str, str]
    prototype: Expression | Move | None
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

    def statement(
        self, first: Terminal, last: Terminal, function: str, size: int
    ) -> Expression | Move:
        """`function` is for a form that reduces, and `size` for an MV."""
        own = self.prototype
        assert own is not None
        forms = arch.OPCODES[own.opcode.name + function] if self.reduces else [own.opcode]
        opcode = next(each for each in forms if each.row is own.opcode.row)
        if isinstance(own, Move):
            return Move(opcode, first.like(own.source), last.like(own.destination), size)
        side, chosen = last if self.places[1] == "b" else first, opcode.row.get("set")
        l1bs = {"optional": side.l1bs, "one": L1BSet(side.number("L1B"), 0)}.get(chosen or "")
        mab = first.number("MAB") if opcode.unit == COLLECT and "@" in opcode.name else 0
        return Expression(opcode, (first.operand,), (last.operand,), mab, l1bs or L1BSet())


def _ends(access: Access) -> Array:
    """[beat, lane, long word]: the positions of all that an access reaches, as bits."""
    space, taps = SPACES[access.space], access.taps or _OWN_LANES
    per_long_word = 2 // space.words
    members = np.array(taps.members) << _first_position(space.level)
    firsts = np.add.outer(access.addresses, taps.offsets, dtype=np.int64) // per_long_word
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


def _derived(text: str, length: int = 2) -> Iterator[Transfer]:
    """The transfer of a form, if it exists and is confirmed. `length` is that of its PE operand."""
    listing, complaints = parse(Source(text))
    if complaints or any(caveats.warnings(listing, ("W9", "W10"))):
        return
    (statement,) = listing.statements
    op = lower(statement).ops[0]
    prototype = statement if isinstance(statement, Move) else op.expression
    assert prototype is not None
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
        *(op.unit, (read.space, write.space), prototype, wires, windows, alignments),
        cycles=(cycles[0], cycles[1]),
        reduces=frozenset(reduces),
        broadcasts=frozenset(broadcasts),
        gated=frozenset(
            reduces | broadcasts if prototype.opcode.row.get("set") == "optional" else ()
        ),
    )


def _l1bm_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("l1bm"):
        name = row["name"].replace("@", "@0") + function * (row["reduces"] == "yes")
        for length in (2, 4) if row["wide"] == "yes" else (2,):
            operands = [f"${PREFIXES[length]}{each}" for each in ("b0", f"{PE}0v")]
            ordered = operands[:: 1 if row["direction"] == "emit" else -1]
            yield from _derived(" ".join((name, *ordered)), length)


def _l2bm_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("l2bm"):
        if {row["source"], row["destination"]} == {"b", "c"}:
            name = row["name"] + function * (row["reduces"] == "yes") + "@0" * (row["set"] == "one")
            yield from _derived(f"{name} $l{row['source']}0 $l{row['destination']}0")


def _mv_operand(pattern: str, group: int) -> str:
    """`pattern` is as in isa/mv.tsv, such as `c@G.L`."""
    suffix = pattern[1:].replace("G", str(group)).replace("L", "0")
    return f"${'l' * (pattern[0] == 'c')}{pattern[0]}0{suffix}"


def _mv_forms(function: str) -> Iterator[Transfer]:
    for row in arch.table("mv"):
        reduces = bool(arch.OPCODES.get(row["name"] + SAME_COPIES))
        head = f"{row['name']}{function * reduces}/n{BLOCK} {_mv_operand(row['source'], 0)}"
        near, apart = (f"{head} {_mv_operand(row['destination'], group)}" for group in (0, 1))
        # A plan chooses the groups of an MV freely, so the form must be legal between two as well.
        if row["form"] != "-" and any(_derived(apart)):
            yield from (replace(each, rate=int(row["remote_rate"])) for each in _derived(near))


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
COPY = Transfer(ALU, (PE, PE), None, _MEMBERS | _LANES)
REPACK = Transfer(ALU, (PE, PE), None, _MEMBERS)
TRANSPOSE = Transfer(
    *(MREAD, (PE, PE), None),
    wires={k: k for k in COPY.wires if k not in _PES},
    cycles=(_PES, _PES),
)

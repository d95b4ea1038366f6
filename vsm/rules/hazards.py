"""The distance that a reader must keep from a writer (SDM 3.6.3)."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import product
from operator import or_
from typing import NamedTuple

from vsm import arch
from vsm.arch import REACH
from vsm.arch.caches import statement_cache
from vsm.arch.chip import CYCLES
from vsm.arch.shapes import Shape, Slot
from vsm.arch.statements import has_cycle
from vsm.ir.effects import cells, lowest, members, region, runs, slot_of, spelt
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import BASES, SPACES


class Rule(NamedTuple):
    code: str
    kind: str  # race: per address and cycle; port: whatever the address; region: per address
    distance: int  # in cycles for a race, else in steps

    def steps(self, lead: int = 1 - CYCLES) -> int:
        """For a read whose cycle is `lead` later than the write's; by default the worst case."""
        return -(-(self.distance - lead) // CYCLES) if self.kind == "race" else self.distance


# By the space, and the agents of the write and of the read.
_RULES = {
    (space, row["writer"], reader): Rule(row["code"], row["kind"], int(row["distance"]))
    for row in arch.table("hazards")
    for space in row["memories"].split()
    for reader in row["readers"].split()
}
# By a space and an agent: a bit for each rule in which such a write, or such a read, takes part.
_WRITES: Counter[tuple[str, str]] = Counter()
_READS: Counter[tuple[str, str]] = Counter()
for _bit, (_space, _writer, _reader) in enumerate(_RULES):
    _WRITES[_space, _writer] |= 1 << _bit
    _READS[_space, _reader] |= 1 << _bit
for _space, _base in BASES.items():  # a base register is written through the port of its LM
    _WRITES[_base, "PE"] = _WRITES[_space, "PE"]
_BY_BIT = {1 << bit: rule for bit, rule in enumerate(_RULES.values())}

# For each distance up to the longest that matters, the rules that it can break.
BREAKABLE = [
    sum(bit for bit, rule in _BY_BIT.items() if rule.steps() > found) for found in range(REACH + 1)
]


class Footprint:
    """What rules apply to among the accesses of one step, each with the bits of those rules."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.inputs: list[tuple[int, Access]] = []
        self.outputs: list[tuple[int, Access]] = []
        self.reads = self.writes = 0  # most pairs are free: `writer.writes & reader.reads` is 0
        for op in (each for each in ops if not each.hidden):
            for each in op.inputs + op.steering:
                if rules := _READS.get((each.space, each.agent)):
                    self.inputs.append((rules, each))
                    self.reads |= rules
            for each in op.outputs:
                if rules := _WRITES.get((each.space, each.agent)):
                    self.outputs.append((rules, each))
                    self.writes |= rules


@statement_cache(1 << 14)
def footprint(lowered: Lowered) -> Footprint:
    return Footprint(lowered.ops)


class Hazard(NamedTuple):
    rule: Rule
    steps: int  # the least distance from the writer's step to the reader's
    write: Access
    read: Access
    write_cycle: int = 0  # these three describe the worst pair of a race
    read_cycle: int = 0
    address: int = 0


def _hazard(rule: Rule, write: Access, read: Access, strict: bool) -> Hazard | None:
    if rule.kind == "port":
        written_l1bs, read_l1bs = members(write, "c"), members(read, "c")
        disjoint = written_l1bs and read_l1bs and written_l1bs.isdisjoint(read_l1bs)
        return None if disjoint else Hazard(rule, rule.distance, write, read)
    if rule.kind == "region":
        shared = spelt(write) & spelt(read)
        return Hazard(rule, rule.distance, write, read, address=lowest(shared)) if shared else None
    stores, loads = cells(write), cells(read)
    if not reduce(or_, stores) & reduce(or_, loads):
        return None
    pairs = [
        (cycle - written, written, lowest(stored & loaded))
        for cycle, loaded in enumerate(loads)
        for written, stored in enumerate(stores)
        if stored & loaded and (strict or has_cycle(read.seen, cycle))
    ]
    if not pairs:
        return None
    lead, written, address = min(pairs)
    return Hazard(rule, rule.steps(lead), write, read, written, written + lead, address)


def hazards(writer: Footprint, reader: Footprint, strict: bool) -> Iterator[Hazard]:
    """The rules that apply when `reader` comes after `writer`.

    An MV counts as standing in the step that follows it. `strict` also counts the cycles of a
    read that the vendor's check does not see.
    """
    for rule, write, read in _pairs(writer, reader):
        if hazard := _hazard(rule, write, read, strict):
            yield hazard


def _pairs(writer: Footprint, reader: Footprint) -> Iterator[tuple[Rule, Access, Access]]:
    for of_write, write in writer.outputs:
        for of_read, read in reader.inputs:
            if (rule := _BY_BIT.get(of_write & of_read)) and write.name == read.name:
                yield rule, write, read


@statement_cache(1 << 16)
def distance(writer: Footprint, reader: Footprint, strict: bool = True) -> int:
    """The least number of steps from `writer` to `reader`; 1 if they may be adjacent."""
    return max([1, *(hazard.steps for hazard in hazards(writer, reader, strict))])


class Overlap(NamedTuple):
    """Two statements are too close if `table[reader's row[read] - writer's row[written]]` is set.

    The table is as long as the memory, so a negative index wraps as the addresses do.
    """

    written: int
    read: int
    table: bytes


@statement_cache(1 << 14)
def overlaps(
    writer: Footprint, written: Shape, reader: Footprint, read: Shape, found: int
) -> tuple[Overlap, ...] | None:
    """When the vendor's check may object to rows of two templates that are `found` steps apart.

    None if that does not depend on the rows, or if only the statements themselves can tell.
    """
    tests: list[Overlap] = []
    for rule, store, load in _pairs(writer, reader):
        if rule.steps() <= found:
            continue
        stored, loaded = slot_of(store, True, written), slot_of(load, False, read)
        if rule.kind == "port" or not (stored or loaded):
            if (hazard := _hazard(rule, store, load, False)) and hazard.steps > found:
                return None
        elif stored and loaded:
            bare = store._replace(operand=None), load._replace(operand=None)
            tests += _overlaps(rule, *bare, stored, loaded, found)
        else:
            return None
    return tuple(tests)


@lru_cache(maxsize=1 << 10)
def _overlaps(
    rule: Rule, write: Access, read: Access, stored: Slot, loaded: Slot, found: int
) -> list[Overlap]:
    if rule.kind == "region":
        beats = [(0, spelt(write), 0, spelt(read))]
    else:
        beats = [
            (*store, *load)
            for store, load in product(enumerate(cells(write)), enumerate(cells(read)))
            if rule.steps(load[0] - store[0]) > found
        ]
    differences: defaultdict[tuple[int, int], int] = defaultdict(int)
    for write_cycle, stores, read_cycle, loads in beats:
        for one, other in product(runs(stores), runs(loads)):
            meeting = region(read.space, one[0] - other[-1], len(one) + len(other) - 1)
            differences[stored[write_cycle], loaded[read_cycle]] |= meeting
    size = SPACES[read.space].size
    return [
        Overlap(*pair, f"{meeting:0{size}b}"[::-1].encode().replace(b"0", b"\0"))
        for pair, meeting in differences.items()
    ]

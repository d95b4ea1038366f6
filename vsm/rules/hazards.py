"""The distance that a reader must keep from a writer (SDM 3.6.3)."""

from collections.abc import Iterator
from typing import NamedTuple

from vsm import isa
from vsm.isa.chip import CYCLES
from vsm.rules.accesses import Access, Footprint


class Rule(NamedTuple):
    code: str
    kind: str  # race: per address and cycle; port: whatever the address; region: per address
    distance: int  # in cycles for a race, else in steps


_RULES = {
    (memory, row["writer"], reader): Rule(row["code"], row["kind"], int(row["distance"]))
    for row in isa.table("hazards")
    for memory in row["memories"].split()
    for reader in row["readers"].split()
}


class Hazard(NamedTuple):
    rule: Rule
    steps: int  # the least distance from the writer's step to the reader's
    write: Access
    read: Access
    write_cycle: int = 0  # these three describe the worst pair of a race
    read_cycle: int = 0
    address: int = 0


def _lowest(cells: int) -> int:
    return (cells & -cells).bit_length() - 1


def _hazard(rule: Rule, write: Access, read: Access) -> Hazard | None:
    if rule.kind == "port":
        return Hazard(rule, rule.distance, write, read) if write.l1bs & read.l1bs else None
    shared = write.cells & read.cells
    if not shared:
        return None
    if rule.kind == "region":
        return Hazard(rule, rule.distance, write, read, address=_lowest(shared))
    lead, written, address = min(
        (cycle - written, written, _lowest(cells & wanted))
        for written, cells in enumerate(write.cycles)
        for cycle, wanted in enumerate(read.cycles)
        if cells & wanted
    )
    steps = -(-(rule.distance - lead) // CYCLES)
    return Hazard(rule, steps, write, read, written, written + lead, address)


def hazards(writer: Footprint, reader: Footprint) -> Iterator[Hazard]:
    """The rules that apply when `reader` comes after `writer`."""
    for write in writer.writes:
        for read in reader.reads:
            if write.memory == read.memory:
                rule = _RULES.get((write.memory, write.agent, read.agent))
                if rule and (hazard := _hazard(rule, write, read)):
                    yield hazard


def distance(writer: Footprint, reader: Footprint) -> int:
    """The least number of steps from `writer` to `reader`; 1 if they may be adjacent.

    An MV counts as standing in the step that follows it.
    """
    steps = 1
    for hazard in hazards(writer, reader):
        steps = max(steps, hazard.steps)
    return steps


def violations(recent: tuple[Footprint, ...], reader: Footprint) -> list[tuple[int, Hazard]]:
    """The broken rules, each with the distance found. `recent` has the latest step first."""
    return [
        (found, hazard)
        for found, writer in enumerate(recent, 1)
        if writer.writes
        for hazard in hazards(writer, reader)
        if hazard.steps > found
    ]

"""The table of an explanation: a row for each op that has a share in the value.

Where the rows do not fit, those that a clue points at come first, then arithmetic near the value.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vsm.arch import ALU, MV, PRODUCERS
from vsm.arch.chip import location_name
from vsm.debug.causes import naming
from vsm.debug.causes.clues import MOST_CLUES
from vsm.debug.causes.evidence import Evidence, Sighting, Witness
from vsm.debug.causes.explanation import Read, Row, table_lines
from vsm.debug.causes.slicing import Slice
from vsm.debug.causes.walk import Link
from vsm.debug.tracing.records import DATA, EDIT, INITIAL, INPUT, UNIT
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import CONSTANTS, FLAGS, SPACES
from vsm.judge.ranges import cover
from vsm.syntax.printer import mask_text
from vsm.text.diagnostics import counted

_VALUES = 32  # characters
_MOST_MEMBERS = 64
_LEAST_HEIGHT = 8
_GAPS = 3  # the screen lines of the two blank lines, and of the note on further rows


class RowLimits(NamedTuple):
    """Which rows an explanation shows: those of some source lines, as far as they fit a screen."""

    height: int | None = None  # of the whole text
    width: int = 1 << 16  # at which the screen wraps a line
    lines: range | None = None  # of the source
    advice: str = "`--lines A-B` and `--all` show them"  # of the rows that do not fit

    def height_of(self, text: Sequence[str]) -> int:
        return sum(max(1, -(-len(line) // self.width)) for line in text)


def _values(seen: Sighting) -> str:
    values = list(seen.values)
    if len(values) > 1:  # a list is for recognising values, which takes few digits
        values = [
            f"{float(each):.5g}" if "." in each and " " not in each else each for each in values
        ]
    while len(values) > 1 and len(" ".join(values)) > _VALUES:
        values.pop()
    total = len(seen.lanes.units)
    return " ".join(values) + f" ... ({total:,} values)" * (total > len(values))


def _is_move(link: Link) -> bool:
    op = link.op
    return bool(op and op.kind != Kind.LITERAL and not op.tree and len(link.reads) < 2)


def _origins(found: Slice, seen: Sighting) -> str:
    names = []
    for kind, origins in groupby(sorted(seen.origins), lambda origin: origin.kind):
        first, *others = origins
        if kind == INPUT:
            names += found.inputs.names(seen.origins[first]) or ["an input"]
        elif kind == INITIAL:
            part = "in part " * (len(seen.origins) > 1)
            names.append(f"{part}NEVER WRITTEN")
        elif kind == EDIT:
            names.append("`set`")
        else:
            names.append(naming.lines(found.job, [each.position for each in (first, *others)]))
    return ", ".join(names)


def _name(found: Slice, position: int, seen: Sighting) -> str:
    access = seen.touch.access
    return found.job.name(position, access.operand) if isinstance(access, Access) else ""


def _place(found: Slice, link: Link, seen: Sighting) -> str:
    """A named value goes by its name and its cycles, since the user chose no address."""
    if name := _name(found, link.position, seen):
        return f"{name} cycle {cover(np.flatnonzero(seen.touch.chosen.any(axis=(1, 2))))[1]}"
    return seen.lanes.addresses(link.op.precision if link.op else "")


def _read(found: Slice, link: Link, op: Op, seen: Sighting, members: str) -> Read:
    """The place leaves out what the operand, or the row's own `members`, say already."""
    access = seen.touch.access
    assert isinstance(access, Access)
    name = found.job.operand_text(link.position, access.operand) if access.operand else op.unit
    if not any(access is each for each in op.inputs):
        mask = access.operand.mask if access.operand else op.flush
        name = f"mask {mask_text(mask)}" if access.space == FLAGS and mask else f"index of {name}"
    is_register = access.space in CONSTANTS or access.space in PRODUCERS
    place = [_place(found, link, seen)]
    if is_register or _name(found, link.position, seen):
        place = []
    if (own := seen.lanes.members(found.shape)) != members:
        place.append(own)
    writers = (each.position for each in sorted(seen.origins) if each.kind in (UNIT, DATA))
    lines = naming.own_lines(found.job, writers)
    return Read(name, _values(seen), " ".join(place), _origins(found, seen), lines)


def _members(found: Slice, seen: Sequence[Sighting]) -> tuple[str, ...]:
    """The PEs that hold these values, or else the L1Bs."""
    for level in "pb":
        own = [each for each in seen if SPACES[each.lanes.space].level == level]
        rows = (np.unique(each.lanes.locations(found.shape), axis=0) for each in own)
        names = (location_name(at) for each in rows for at in each[:_MOST_MEMBERS].tolist())
        if own:
            return tuple(dict.fromkeys(names))[:_MOST_MEMBERS]
    return ()


def _row(found: Slice, index: int, evidence: Evidence, places: dict[tuple[int, str], int]) -> Row:
    """`places` numbers the rows that are shown."""
    link, (wrote, spared, reads) = found.links[index], evidence
    op, members = link.op, (wrote or spared)[0].lanes.members(found.shape)
    results = [
        f"{_values(seen) if k < len(wrote) else 'MASKED OFF'} in "
        f"{_place(found, link, seen)} {seen.lanes.members(found.shape)}"
        for k, seen in enumerate([*wrote, *spared])
    ]
    if (
        op
        and op.flush
        and op.inputs
        and wrote
        and not any(t.access in op.inputs for t in link.reads)
    ):
        results[0] += ", by the ZERO FLUSH"
    # A move between rows needs no line for its read, unless that is in a neighbouring PE.
    origins = [origin for seen in reads for origin in seen.origins]
    if op and len(reads) == len(origins) == 1 and origins[0].kind in (UNIT, DATA):
        turns = op.unit == ALU and reads[0].lanes.members(found.shape) != members
        source = places.get((origins[0].position, origins[0].unit))
        if source is not None and _is_move(link) and not turns:
            follows = source == places[link.key] + 1
            results[0] += f" <- {_origins(found, reads[0])}" * (not follows)
            reads = []
    job, position, touched = found.job, link.position, [*wrote, *spared]
    in_cycles = op and op.unit != MV
    return Row(
        line=None if link.is_edit else job.lines[position],  # one may follow the last statement
        in_suffix=not (link.is_edit or job.in_program(position)),
        statement="`set`" if link.is_edit else naming.statement(job, position, op),
        gives=tuple(results),
        reads=tuple(dict.fromkeys(_read(found, link, op, seen, members) for seen in reads if op)),
        suspect=index in found.suspects,
        position=position,
        unit=op.unit if op else "",
        cycle=int(touched[0].touch.chosen.any(axis=(1, 2)).argmax()) if in_cycles else None,
        at=_members(found, [*touched, *evidence.reads]),
    )


def _rows(found: Slice, evidence: dict[int, Evidence], shown: Sequence[int]) -> tuple[Row, ...]:
    places = {found.links[index].key: k for k, index in enumerate(sorted(shown))}
    return tuple(_row(found, index, evidence[index], places) for index in sorted(shown))


def _ranked(found: Slice, lines: range | None) -> list[int]:
    """The links to show, the most telling first."""
    unwritten = [index for index, _ in found.unwritten[:MOST_CLUES]]
    suspects = sorted(found.suspects)
    pointed = {0, *unwritten, *suspects[:2], *suspects[-4:]}

    def rank(index: int) -> tuple[object, ...]:
        link = found.links[index]
        return (
            index not in pointed,
            not link.wrote,
            index not in found.suspects,
            _is_move(link),
            index,
        )

    job = found.job
    inside = (
        k
        for k, link in enumerate(found.links)
        if lines is None or (job.in_program(link.position) and job.lines[link.position] in lines)
    )
    return sorted(inside, key=rank)


def table(found: Slice, limits: RowLimits, beside: Sequence[str]) -> tuple[tuple[Row, ...], str]:
    """The rows that fit `beside` the rest of the text, and a note on the others."""
    ranked = _ranked(found, limits.lines)
    wanted, height = len(ranked), limits.height
    if height is not None:
        height = max(_LEAST_HEIGHT, height - limits.height_of(beside) - _GAPS)
    ranked = ranked[:height]
    evidence = Witness(found.walk, found.links, set(ranked), found.dtype).testify()
    rows = _rows(found, evidence, ranked)
    while height and (over := limits.height_of(table_lines(rows)) - height) > 0 and len(ranked) > 1:
        del ranked[-max(1, over // 12) :]
        rows = _rows(found, evidence, ranked)
    if len(ranked) == wanted:
        return rows, ""
    positions = [each.position for each in found.links if not each.is_edit]
    span = f" on {naming.span(found.job, positions[-1], positions[0])}" if positions else ""
    return rows, f"and {counted(wanted - len(ranked), 'more row')}{span}: {limits.advice}"

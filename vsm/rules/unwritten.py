"""Warnings for results that depend on what a board's memories held before the program.

A pass forward finds the reads of addresses that nothing has written in any PE. A pass backward
keeps those that reach a result: what an MV or a data line takes, and what a write leaves behind
at the end if the program has used no part of it.

What an op does to a set of addresses is the same wherever its row puts it. So it is worked out once
for the template, on relative addresses, and only sets are shifted for each row.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from vsm.arch import MV, PLACES, PRODUCERS
from vsm.arch.chip import CHUNK, CYCLES
from vsm.arch.shapes import Row, Shape, Shaped
from vsm.arch.statements import FIXED_ENTRIES, Statement
from vsm.ir import flow
from vsm.ir.effects import is_exact, lowest, overwritten, region, shifted, slot_of, touched
from vsm.ir.lower import Lowered, lower
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import DAR, DAR_BUFFER, FLAGS, SPACES, TURNAROUND
from vsm.ir.stream import BULK, placed
from vsm.text.clock import Tick, ticking
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

_HOSTS = ("p", "d")  # taken as loaded, and as read afterwards
_REGISTERS = (*PRODUCERS, TURNAROUND)  # other rules guard them, and they hold no result
_Sets = tuple[int, ...]  # of relative addresses, one for each read or for each write of an op


class _Reach:
    """An access whose addresses count from the number at `index` of the row, if there is one."""

    __slots__ = "access", "cells", "index", "size", "space"

    def __init__(self, access: Access, index: int | None) -> None:
        self.access, self.index = access, index
        self.space, self.size, self.cells = access.space, SPACES[access.space].size, touched(access)

    def absolute(self, cells: int, row: Row) -> int:
        return cells if self.index is None else shifted(cells, row[self.index], self.size)

    def among(self, chosen: int, row: Row) -> int:
        """Those of its relative addresses that are `chosen`."""
        if self.index is None or not chosen:
            return chosen & self.cells
        own = shifted(self.cells, row[self.index], self.size)
        if (hit := chosen & own) == own:
            return self.cells
        return hit and shifted(hit, -row[self.index] % self.size, self.size)


class _Effect:
    """An op, with its accesses on the chip."""

    def __init__(self, op: Op, shape: Shape, row: Row) -> None:
        def relative(access: Access, writes: bool) -> Access:
            slot = slot_of(access, writes, shape)
            if not slot or (access.wraps and slot[0] == slot[1]):
                return access
            pairs = zip(access.addresses, slot, strict=True)
            if not access.wraps:
                return access._replace(addresses=tuple(first + row[k] for first, k in pairs))
            origin, size = row[slot[0]], SPACES[access.space].size
            return access._replace(addresses=tuple((a + row[k] - origin) % size for a, k in pairs))

        def reaches(accesses: Iterable[Access], writes: bool) -> list[_Reach]:
            slots = ((x, x.wraps and slot_of(x, writes, shape)) for x in accesses)
            return [_Reach(x, s[0] if s else None) for x, s in slots if x.space not in _HOSTS]

        inputs = tuple(relative(each, False) for each in op.inputs)
        self.op = op._replace(inputs=inputs, outputs=tuple(relative(x, True) for x in op.outputs))
        self.reads, self.writes = reaches(self.op.reads, False), reaches(self.op.outputs, True)
        self.overwritten = [overwritten(each.access) for each in self.writes]

    def zeros(self, known: _Sets) -> tuple[int, _Sets]:
        """Given the zeros that it reads: the words of the result that are, and where they go."""
        spaces = {x.space: cells for x, cells in zip(self.reads, known, strict=False) if cells}
        grid = flow.zeros(self.op, defaultdict(int, spaces))
        return grid, tuple(flow.zeroed(each.access, grid) for each in self.writes)

    def uses(self, wanted: _Sets, zeros: int) -> _Sets:
        """Given the written addresses that reach a result, the read ones that do."""
        op = self.op
        stored = computed = flow.ALL_WORDS if op.kind == Kind.DATA or op.unit == MV else 0
        for write, cells in zip(self.writes, wanted, strict=True):
            words = flow.to_grid(write.access, cells)
            stored |= words
            computed |= words if write.space == FLAGS else words & ~zeros
        reads = (each.access for each in self.reads)
        return tuple(flow.sources(op, x, stored if x in op.steering else computed) for x in reads)


class _Event(NamedTuple):
    effect: _Effect
    zeros: int  # a grid: these words of the result depend on nothing
    missing: _Sets  # the unwritten addresses of each read


class _Finding(NamedTuple):
    position: int
    op: int  # which op of the statement,
    read: _Reach  # and which read of that
    cells: int  # relative


def _effects(program: Iterable[tuple[Lowered, Shape, Row]]) -> Iterator[tuple[list[_Effect], Row]]:
    """Rows share effects unless a list of addresses has other gaps, or a write may not wrap."""
    gaps: dict[tuple[Lowered, Shape], list[tuple[int, int | None]]] = {}
    known: dict[tuple[object, ...], list[_Effect]] = {}
    for lowered, shape, row in program:
        if (pairs := gaps.get((lowered, shape))) is None:
            pairs = gaps[lowered, shape] = _gaps(lowered, shape)
        key = lowered, shape, *[row[k] - (0 if first is None else row[first]) for k, first in pairs]
        if key not in known:
            known[key] = [_Effect(op, shape, row) for op in lowered.ops]
        yield known[key], row


def _gaps(lowered: Lowered, shape: Shape) -> list[tuple[int, int | None]]:
    """The indices in a row whose difference matters. With None, the first one itself does."""
    clipped = (slot_of(x, True, shape) for op in lowered.ops for x in op.outputs if not x.wraps)
    listed = [(k, slot[0]) for slot in set(shape.slots.values()) for k in slot if k != slot[0]]
    return [*listed, *((slot[0], None) for slot in clipped if slot)]


def _forward(program: Iterable[tuple[list[_Effect], Row]]) -> Iterator[list[_Event]]:
    """For each statement, an event for each of its ops."""
    zeros_of, event = cache(_Effect.zeros), cache(_Event)
    zero = defaultdict[str, int](int)
    written = defaultdict(int, dict.fromkeys((*_REGISTERS, DAR_BUFFER), -1))
    written[FLAGS] = region(FLAGS, CYCLES * FIXED_ENTRIES, CYCLES * (FIXED_ENTRIES + 1))  # and 0
    for effects, row in program:
        events = []
        stores: list[tuple[_Reach, int]] = []
        for effect in effects:
            missing = tuple([_missing(effect.op, x, written[x.space], row) for x in effect.reads])
            lanes = effect.reads if effect.op.kind == Kind.LANES else ()  # only these pass zeros on
            grid, zeroed = zeros_of(effect, tuple([x.among(zero[x.space], row) for x in lanes]))
            events.append(event(effect, grid, missing))
            stores += zip(effect.writes, zeroed, strict=True)
        for write, cleared in stores:
            space, cells = write.space, write.absolute(write.cells, row)
            written[space] |= cells
            if cleared or zero[space]:
                zero[space] = zero[space] & ~cells | write.absolute(cleared, row)
        yield events


def _missing(op: Op, read: _Reach, written: int, row: Row) -> int:
    """A data line may look at anything, and an unknown address gets the benefit of the doubt."""
    missing = read.cells ^ read.among(written, row)
    return (
        0
        if not missing or op.kind == Kind.DATA or (written and not is_exact(read.access))
        else missing
    )


def _backward(
    statements: list[list[_Event]], rows: Sequence[Row], tick: Tick | None
) -> list[_Finding]:
    """Each unwritten read that reaches a result, by position."""
    found, uses_of = [], cache(_Effect.uses)
    needed = defaultdict[str, int](int)
    lasting = defaultdict(lambda: -1, dict.fromkeys(_REGISTERS, 0))  # never replaced from here on
    doubtful = (k for k, events in enumerate(statements) if any(any(x.missing) for x in events))
    for position in ticking(range(next(doubtful, len(rows)), len(rows))[::-1], tick):
        events, row, uses = statements[position], rows[position], []
        for effect, zeros, _ in events:
            wanted = [
                x.among(needed[x.space], row) or x.among(lasting[x.space], row)
                for x in effect.writes
            ]
            uses.append(uses_of(effect, tuple(wanted), zeros))
        for effect, _, _ in events:
            for write, cells in zip(effect.writes, effect.overwritten, strict=True):
                if cells:
                    spared = ~write.absolute(cells, row)
                    needed[write.space] &= spared
                    lasting[write.space] &= spared
        for op, ((effect, _, unwritten), used) in enumerate(zip(events, uses, strict=True)):
            for read, cells, missing in zip(effect.reads, used, unwritten, strict=True):
                if cells:
                    needed[read.space] |= read.absolute(cells, row)
                if cells & missing:
                    found.append(_Finding(position, op, read, cells & missing))
    return sorted(found, key=lambda each: each.position)


def _problem(read: Access, first: int) -> Problem:
    place = PLACES[read.space]
    what = f"mask entry {first // CYCLES}" if read.space == FLAGS else place.title
    if place.size > CHUNK and read.space not in (FLAGS, DAR):
        what += f" address {first}"
    advice = "the emulator starts with zeros, a board with whatever ran before"
    return Problem("W4", f"{what} is read, but nothing has written it", read.span, advice)


def _findings(
    listing: Listing, program: Sequence[Lowered], inputs: Iterable[Statement], tick: Tick | None
) -> Iterator[tuple[_Finding, int]]:
    """Each with its absolute addresses."""
    statements, earlier = Shaped.of(listing.statements), [Shape(each) for each in inputs]
    own = zip(ticking(program, tick), statements.shapes, statements.rows, strict=True)
    lowered = chain(
        ((lower(each.template), each, ()) for each in earlier),
        ((lower(shape.template) if x is BULK else x, shape, row) for x, shape, row in own),
    )
    events = list(islice(_forward(_effects(lowered)), len(earlier), None))
    for each in _backward(events, statements.rows, tick):
        yield each, each.read.absolute(each.cells, statements.rows[each.position])


def unwritten(listing: Listing, program: Sequence[Lowered]) -> list[tuple[int, Access, int]]:
    """The line, the read and the addresses of each unwritten read that reaches a result.

    `program` is the `stream` of the listing's templates, and so the reads are theirs too.
    """
    found = _findings(listing, program, (), None)
    return [(listing.lines[each.position], each.read.access, cells) for each, cells in found]


def unwritten_reads(
    listing: Listing,
    program: Sequence[Lowered],
    inputs: Iterable[Statement] = (),
    tick: Tick | None = None,
) -> Iterator[Diagnostic]:
    """`inputs` are data lines that run before the program, such as a testcase's."""
    reported = defaultdict[str, int](int)
    for (position, op, read, _), cells in _findings(listing, program, inputs, tick):
        # A run of addresses is one cause, however many lines read it. Mask entries are apart.
        near = cells if read.space == FLAGS else cells | cells << 1 | cells >> 1
        if not near & reported[read.space]:
            template = program[position]
            which = [each.operand for each in template.ops[op].reads].index(read.access.operand)
            spelt = placed(template, listing.statements[position]).ops[op].reads[which]
            problem = _problem(read.access._replace(operand=spelt.operand), lowest(cells))
            yield listing.source.diagnose(listing.lines[position], problem, "warning")
        reported[read.space] |= cells

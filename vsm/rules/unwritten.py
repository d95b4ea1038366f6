"""Warnings for results that depend on what a board's memories held before the program.

A pass forward finds the reads of addresses that nothing has written in any PE. A pass backward
keeps those that reach a result: what an MV or a data line takes, and what a write leaves behind
at the end if the program has used no part of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, dropwhile
from typing import NamedTuple

from vsm.arch import MV, PLACES, PRODUCERS
from vsm.arch.chip import CHUNK, CYCLES
from vsm.arch.statements import FIXED_ENTRIES, Statement
from vsm.ir import flow
from vsm.ir.effects import is_exact, lowest, overwritten, region, touched
from vsm.ir.lower import Lowered, lower
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import DAR, DAR_BUFFER, FLAGS, TURNAROUND
from vsm.ir.stream import BULK, stream
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

_HOSTS = ("p", "d")  # taken as loaded, and as read afterwards
_REGISTERS = (*PRODUCERS, TURNAROUND)  # other rules guard them, and they hold no result


class _Effect(NamedTuple):
    op: Op
    reads: list[tuple[Access, int]]  # with the addresses that each may touch
    writes: list[tuple[Access, int]]


class _Event(NamedTuple):
    line: int
    effect: _Effect
    zeros: int  # a grid: these words of the result depend on nothing
    missing: list[int]  # for each read, its unwritten addresses


@lru_cache(maxsize=1 << 14)
def _effects(lowered: Lowered) -> list[_Effect]:
    def on_chip(accesses: Iterable[Access]) -> list[tuple[Access, int]]:
        return [(each, touched(each)) for each in accesses if each.space not in _HOSTS]

    return [_Effect(op, on_chip(op.reads), on_chip(op.outputs)) for op in lowered.ops]


def _missing(op: Op, read: Access, cells: int, written: int) -> int:
    """A data line may look at anything, and an unknown address gets the benefit of the doubt."""
    return 0 if op.kind == Kind.DATA or (written and not is_exact(read)) else cells & ~written


def _forward(program: Iterable[tuple[int, Lowered]]) -> Iterator[list[_Event]]:
    """For each statement, an event for each of its ops."""
    zero = defaultdict[str, int](int)
    written = defaultdict(int, dict.fromkeys((*_REGISTERS, DAR_BUFFER), -1))
    written[FLAGS] = region(FLAGS, CYCLES * FIXED_ENTRIES, CYCLES * (FIXED_ENTRIES + 1))  # and 0
    for line, lowered in program:
        events = []
        for effect in _effects(lowered):
            missing = [_missing(effect.op, x, cells, written[x.space]) for x, cells in effect.reads]
            events.append(_Event(line, effect, flow.zeros(effect.op, zero), missing))
        for event in events:
            for write, cells in event.effect.writes:
                written[write.space] |= cells
                zero[write.space] = zero[write.space] & ~cells | flow.zeroed(write, event.zeros)
        yield events


def _uses(event: _Event, needed: Mapping[str, int], lasting: Mapping[str, int]) -> list[int]:
    """For each read of an op, the addresses that reach a result."""
    op, reads, writes = event.effect
    stored = computed = flow.ALL_WORDS if op.kind == Kind.DATA or op.unit == MV else 0
    for write, cells in writes:
        words = flow.to_grid(write, needed[write.space] & cells or lasting[write.space])
        stored |= words
        computed |= words if write.space == FLAGS else words & ~event.zeros
    return [flow.sources(op, x, stored if x in op.steering else computed) for x, _ in reads]


def _backward(statements: list[list[_Event]]) -> list[tuple[int, Access, int]]:
    """The line, the read and the addresses of each unwritten read that reaches a result."""
    found = []
    needed = defaultdict[str, int](int)
    lasting = defaultdict(lambda: -1, dict.fromkeys(_REGISTERS, 0))  # never replaced from here on
    for events in reversed(statements):
        uses = [(event, _uses(event, needed, lasting)) for event in events]
        for write, _ in (each for event in events for each in event.effect.writes):
            spared = ~overwritten(write)
            needed[write.space] &= spared
            lasting[write.space] &= spared
        for (line, effect, _, unwritten), used in uses:
            for (read, _), cells, missing in zip(effect.reads, used, unwritten, strict=True):
                needed[read.space] |= cells
                if cells & missing:
                    found.append((line, read, cells & missing))
    return sorted(found, key=lambda each: each[0])


def _problem(read: Access, first: int) -> Problem:
    place = PLACES[read.space]
    what = f"mask entry {first // CYCLES}" if read.space == FLAGS else place.title
    if place.size > CHUNK and read.space not in (FLAGS, DAR):
        what += f" address {first}"
    advice = "the emulator starts with zeros, a board with whatever ran before"
    return Problem("W4", f"{what} is read, but nothing has written it", read.span, advice)


def unwritten(
    listing: Listing, program: Sequence[Lowered], inputs: Iterable[Statement] = ()
) -> list[tuple[int, Access, int]]:
    """As `_backward`. `inputs` are data lines that run before the program, such as a testcase's."""
    own = zip(listing.lines, listing.statements, program, strict=True)
    events = _forward(
        chain(
            ((0, lower(each)) for each in inputs),
            ((line, lower(each) if known is BULK else known) for line, each, known in own),
        )
    )
    return _backward(list(dropwhile(lambda step: not any(any(x.missing) for x in step), events)))


def unwritten_reads(
    listing: Listing,
    program: Sequence[Lowered],
    inputs: Iterable[Statement] = (),
    tick: Tick | None = None,
) -> Iterator[Diagnostic]:
    program = stream(listing.statements)
    reported = defaultdict[str, int](int)
    for line, read, cells in unwritten(listing, program, inputs):
        # A run of addresses is one cause, however many lines read it. Mask entries are apart.
        near = cells if read.space == FLAGS else cells | cells << 1 | cells >> 1
        if not near & reported[read.space]:
            yield listing.source.diagnose(line, _problem(read, lowest(cells)), "warning")
        reported[read.space] |= cells

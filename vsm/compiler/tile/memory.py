"""The one owner of memory: gives every buffer its addresses, for as long as it is live.

A linear scan places the buffers of the PEs, PDM and DRAM. When an LM is full, the buffer whose next
use is furthest away is spilled to DRAM, and comes back as a new buffer. L1BM and L2BM are rings,
from which a buffer is taken anew in each iteration. The optimiser gets the `Workspace` for its
virtual registers, and nothing else.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import count
from typing import NamedTuple

from vsm.compiler.layout import dram
from vsm.compiler.layout.placement import Placement
from vsm.compiler.machine.arena import Arena, NoRoom, grain
from vsm.compiler.machine.blocks import REGISTERS, hull
from vsm.compiler.machine.buffers import RINGS, Buffer, Call, Counter, Ref, in_pe
from vsm.compiler.relayout.layouts import LONG_WORD, ChipLayout
from vsm.compiler.relayout.moves import SCRATCH, Mover
from vsm.compiler.tile.form import (
    Acquire,
    Copy,
    For,
    Op,
    Release,
    Section,
    TileProgram,
    leaves,
    refs_of,
    rewritten,
)
from vsm.compiler.tile.lowering import copy_calls
from vsm.tensors.layout import ADDRESS, MEMORIES, SPLITS, Factor

_SPILLS = 64  # long words of each LM for the virtual registers that the GRFs cannot hold


class Workspace(NamedTuple):
    """What the ports with given places leave free."""

    arenas: dict[str, Arena]  # for buffers
    temporaries: dict[str, list[range]]  # in the PEs, for what lives within one block
    registers: tuple[str, int]  # among those, the ones that a block may name

    @property
    def room(self) -> dict[str, int]:
        return {place: len(arena.largest) for place, arena in self.arenas.items()}

    @property
    def tensor_room(self) -> dict[str, int]:
        """Of each memory of the PEs, what the moves' scratch space leaves."""
        lms = {place: max(self.room[place] - 2 * SCRATCH, self.room[place] // 2) for place in "mn"}
        return lms | {place: self.room[place] for place in "rs"}


def new_arenas() -> dict[str, Arena]:
    return {place: Arena(place) for place in MEMORIES.values()}


def workspace(arenas: dict[str, Arena], small_tensors: int) -> Workspace:
    """Each GRF keeps so many long words for buffers. Raises NoRoom."""
    temporaries: dict[str, list[range]] = {}
    for place in "sr":
        free = arenas[place].largest
        kept = free[len(free) - small_tensors :] if len(free) >= 4 * small_tensors else range(0)
        gaps = arenas[place].gaps()
        temporaries[place] = [x[: len(x) - len(kept)] if x == free else x for x in gaps]
        for span in temporaries[place]:
            arenas[place].take(span)
    for place in "nm":
        free = arenas[place].largest
        temporaries[place] = [free[-min(_SPILLS, len(free) // 8 * 2) :]] if len(free) >= 8 else []
        for span in temporaries[place]:
            arenas[place].take(span)
    for place, spans in temporaries.items():
        for span in (each for each in spans if len(each) >= REGISTERS):
            return Workspace(arenas, temporaries, (place, span.start))
    raise NoRoom("the inputs and outputs leave the PEs no room to work in")


def _spans(ops: Sequence[Op], trips: dict[Counter, int], found: dict[Buffer, range]) -> None:
    """Padding and halos reach beyond a buffer's own size."""
    for op in ops:
        if isinstance(op, For):
            _spans(op.body, trips | {op.counter: op.trips}, found)
        for k, (buffer, offset, strides) in enumerate(refs_of(op)):
            span = op.code.slots[k].span if isinstance(op, Call) else range(1)
            ends = [stride * (trips[counter] - 1) for counter, stride in strides]
            first, last = (offset + sum(x for x in ends if x * sign > 0) for sign in (-1, 1))
            own = range(first + span.start, last + span.stop) if span else range(0)
            found[buffer] = hull(found.get(buffer, range(buffer.size)), own)


def _buffers(op: Op) -> list[Buffer]:
    return [*dict.fromkeys(ref.buffer for each in leaves([op]) for ref in refs_of(each))]


class _Scan:
    def __init__(self, program: TileProgram, space: Workspace, mover: Mover) -> None:
        self.mover, self.arenas = mover, {place: x.copy() for place, x in space.arenas.items()}
        self.ops = [op for section in program.sections for op in section.ops]
        self.spans = {each: range(each.size) for each in program.ports}
        _spans(self.ops, {}, self.spans)
        self.uses = defaultdict[Buffer, list[int]](list)  # by the outermost operations
        for number, op in enumerate(self.ops):
            for buffer in _buffers(op):
                self.uses[buffer].append(number)
        self.addresses = {each: each.address for each in self.spans if each.address is not None}
        self.live: dict[Buffer, range] = {}  # what each has taken
        self.current: dict[Buffer, Buffer] = {}  # for one that was spilled, the one that came back
        self.spilled: dict[Buffer, Placement] = {}
        self.in_rings = set[Buffer]()
        for buffer in (each for each in program.ports if each.address is None):
            self._allocate(buffer)
        self.fixed = {*self.addresses}
        self.live.clear()  # the ports stay for good

    def _allocate(self, buffer: Buffer) -> None:
        span, unit = self.spans[buffer], grain(buffer.place)
        first = span.start // unit * unit
        taken = self.arenas[buffer.place].allocate(span.stop - first)
        self.live[buffer], self.addresses[buffer] = taken, taken.start - first

    def _free(self, buffer: Buffer) -> None:
        self.arenas[buffer.place].give_back(self.live.pop(buffer))

    def _placed(self, ops: Sequence[Op], outlive: set[Buffer]) -> list[Op]:
        """Allocates each buffer at its first use, and frees all but `outlive` after their last."""
        used = [_buffers(op) for op in ops]
        last = {buffer: k for k, own in enumerate(used) for buffer in own}
        found: list[Op] = []
        for k, (op, own) in enumerate(zip(ops, used, strict=True)):
            # What only a loop's body uses is left to that body.
            ending = [x for x in own if last[x] == k and x not in outlive]
            inner = {x for x in ending if isinstance(op, For) and not self._is_live(x)}
            for buffer in (x for x in own if x not in inner and not self._is_live(x)):
                if buffer.place in RINGS:
                    self.in_rings.add(buffer)
                    found.append(Acquire(buffer, self.spans[buffer].stop))
                else:
                    self._allocate(buffer)
            if isinstance(op, For):
                op = op._replace(body=tuple(self._placed(op.body, {*own} - inner)))
            found.append(op)
            for buffer in (x for x in ending if x not in inner):
                if buffer in self.in_rings:
                    self.in_rings.remove(buffer)
                    found.append(Release(buffer))
                elif buffer in self.live:
                    self._free(buffer)
        return found

    def _is_live(self, buffer: Buffer) -> bool:
        return buffer in self.in_rings or buffer in self.live or buffer in self.fixed

    def _transfer(self, source: Placement, destination: Placement) -> list[Op]:
        calls = copy_calls(
            self.mover, Copy(source, destination, (Ref(source.buffer), Ref(destination.buffer)))
        )
        _spans(calls, {}, self.spans)
        return self._placed(calls, {source.buffer, destination.buffer})

    def _image(self, buffer: Buffer) -> Placement:
        """All that the PEs have in a buffer, whatever it means."""
        span = self.spans[buffer]
        members = tuple(Factor(size, level, 1) for level, (size, _) in SPLITS.items())
        first = span.start // 2 * 2
        axes = (Factor(span.stop - first, ADDRESS, 1),), members
        shape = span.stop - first, 1 << sum(each.size.bit_length() - 1 for each in members)
        return Placement(buffer, ChipLayout(buffer.place, axes, shape, LONG_WORD, first))

    def _spill(self, original: Buffer) -> list[Op]:
        image = self._image(buffer := self.current.get(original, original))
        self.spilled[original] = dram.between(image, None)
        ops = self._transfer(image, self.spilled[original])
        self._free(buffer)
        return ops

    def _reload(self, original: Buffer) -> list[Op]:
        buffer = Buffer(original.place, original.size)
        self.spans[buffer] = self.spans[original]
        self._allocate(buffer)
        self.current[original], saved = buffer, self.spilled.pop(original)
        ops = self._transfer(saved, self._image(buffer))
        self._free(saved.buffer)
        return ops

    def _attempt(self, number: int, needed: Sequence[Buffer]) -> list[Op]:
        """Leaves no trace if it fails, but for the buffers that have come back."""
        current, op = self.current, self.ops[number]

        def renamed(own: Op) -> Iterator[Op]:
            refs = tuple(
                ref._replace(buffer=current.get(ref.buffer, ref.buffer)) for ref in refs_of(own)
            )
            yield own._replace(refs=refs)  # type: ignore[arg-type, call-arg]

        ops = rewritten([op], renamed) if not current.keys().isdisjoint(needed) else (op,)
        outlive = {current.get(x, x) for x in needed if self.uses[x][-1] > number}
        live, rings = dict(self.live), set(self.in_rings)
        try:
            return self._placed(ops, outlive)
        except NoRoom:
            for buffer in self.live.keys() - live.keys():
                self._free(buffer)
            for buffer in live.keys() - self.live.keys():
                self.live[buffer] = live[buffer]
                self.arenas[buffer.place].take(live[buffer])
            self.in_rings = rings
            raise

    def _next_use(self, buffer: Buffer, number: int) -> int:
        return self.uses[buffer][bisect_left(self.uses[buffer], number)]

    def place(self, number: int) -> list[Op]:
        """One outermost operation, after the spills and reloads that it needs."""
        needed, found, has_compacted = _buffers(self.ops[number]), list[Op](), False
        while True:
            try:
                for buffer in (each for each in needed if each in self.spilled):
                    found += self._reload(buffer)
                return found + self._attempt(number, needed)
            except NoRoom as error:
                there = (each for each in self.uses if each.place == error.place)
                held = [each for each in there if self.current.get(each, each) in self.live]
                idle = [each for each in held if each not in needed]
                if not in_pe(error.place) or not (idle or (held and not has_compacted)):
                    raise
                # With none idle, all leave and come back side by side, which closes the gaps.
                has_compacted = not idle
                for buffer in nlargest(1, idle, lambda x: self._next_use(x, number)) or held:
                    found += self._spill(buffer)


def with_memory(program: TileProgram, space: Workspace, mover: Mover) -> TileProgram:
    sections: list[Section] = []
    section = None
    try:
        scan, numbers = _Scan(program, space, mover), count()
        for section in program.sections:
            ops = (placed for _ in section.ops for placed in scan.place(next(numbers)))
            sections.append(section._replace(ops=tuple(ops)))
    except NoRoom as error:
        raise (section or program.sections[0]).origin.too_large(error) from None
    rings = {place: space.arenas[place].largest for place in RINGS}
    return TileProgram(tuple(sections), program.ports, scan.addresses, rings)

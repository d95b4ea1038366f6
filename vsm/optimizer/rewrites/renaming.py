"""Renaming: moves scratch data, so that statements depend on each other only where data flows.

A *web* is a set of writes with all the reads that see any of them. It can move as a whole unless it
is live-in or live-out, lies in a relocatable buffer, or is reached by a data line or a computed
address. In a GRF or an LM it becomes a named value. In L1BM, L2BM and the mask and matrix registers
the webs are placed round robin, so that a place is reused as late as possible.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import FIXED_ENTRIES, NO_SPAN, Mask, Move, Operand, Statement, Step
from vsm.arch.transfers import MV_UNIT
from vsm.ir import effects
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import FLAGS, SPACES
from vsm.optimizer.allocation.linear_scan import LONGEST_RENAMED
from vsm.optimizer.analysis.cell_map import CellMap
from vsm.optimizer.analysis.liveness import Liveness
from vsm.optimizer.analysis.names import namer
from vsm.optimizer.analysis.regions import BANKS, Range, accesses
from vsm.optimizer.form import Block, with_operands
from vsm.optimizer.rewrites.dead_code import rebuilt

MATRICES = ("x", "y")
_MOST_QUADS = 64  # of a named value
_FOREVER = 1 << 62


class _Member(NamedTuple):
    at: int  # the statement
    op: Op
    access: Access
    writes: bool


@dataclass(eq=False, slots=True)
class _Web:
    members: list[_Member] = field(default_factory=list)
    live_in: bool = False  # it holds data from before the block
    fixed: bool = False  # its place matters from its first statement to the end
    parent: "_Web | None" = None

    def root(self) -> "_Web":
        web = self
        while web.parent:
            web = web.parent
        return web

    def join(self, other: "_Web") -> "_Web":
        large, small = sorted((self.root(), other.root()), key=lambda web: -len(web.members))
        if small is not large:
            large.members += small.members
            large.fixed |= small.fixed
            small.parent = large
        return large

    @property
    def span(self) -> tuple[int, int]:
        return min(x.at for x in self.members), max(x.at for x in self.members)


def _is_fixed(access: Access, analysis: Liveness) -> bool:
    if analysis.constraints.in_buffer(access):
        return True
    start, size = effects.extent(access)
    wraps = access.space in ("b", "c") and start + size > SPACES[access.space].size
    return wraps or access.agent == "DEBUG" or access.indexing is not None


@statement_cache(1 << 14)
def _memories(lowered: Lowered) -> set[str]:
    return {each.memory for each in accesses([lowered])}


def _webs(analysis: Liveness, spaces: Iterable[str]) -> tuple[list[_Web], dict[str, int]]:
    """The webs in the order of their first statements, and the live-out cells of no web."""
    regions, webs = analysis.regions, []
    kept = {space: analysis.live_out.get(space, 0) for space in spaces}
    awaited = {space: CellMap[_Web]() for space in kept}  # by later reads
    for index, demands in reversed(list(enumerate(analysis.demands))):
        if kept.keys().isdisjoint(_memories(analysis.program[index])):
            continue
        for op, write in ((x.op, each) for x in demands for each in x.op.outputs):
            if write.memory in kept:
                touched, cells = regions.touched(write), awaited[write.space]
                web = _Web([_Member(index, op, write, True)])
                web.fixed = _is_fixed(write, analysis) or bool(touched & kept[write.space])
                webs.append(web)
                for other in filter(None, cells.get(touched)):
                    web = web.join(other)
        # Only now, since either of two writes in one step may be the one that stays.
        for write in (each for x in demands for each in x.op.outputs if each.memory in kept):
            gone = regions.overwritten(write)
            kept[write.space] &= ~gone
            awaited[write.space].set(gone, None)
        for op, (read, needed) in ((x.op, each) for x in demands for each in x.reads):
            if read.memory in kept:
                web, cells = _Web([_Member(index, op, read, False)]), awaited[read.space]
                web.fixed = _is_fixed(read, analysis)
                webs.append(web)
                for other in filter(None, cells.get(needed)):
                    web = web.join(other)
                cells.set(needed, web)
    for web in (web for cells in awaited.values() for web in cells.values()):
        web.root().live_in = True
    return sorted((web for web in webs if not web.parent), key=lambda web: web.span), kept


Change = Callable[[Operand], Operand]


class _Changes:
    """What becomes of the operands and the mask of each statement."""

    def __init__(self) -> None:
        self.operands = defaultdict[int, dict[tuple[Operand | None, bool], Change]](dict)
        self.masks: dict[int, int] = {}  # the new entry

    def add(self, web: _Web, change: Change) -> None:
        for index, _, access, writes in web.members:
            self.operands[index][access.operand, writes] = change

    def applied(self, index: int, statement: Statement) -> Statement:
        def mask(old: Mask | None) -> Mask | None:
            moves = old and old.variable and index in self.masks
            return old._replace(entry=self.masks[index]) if old and moves else old

        def change(operand: Operand, writes: bool) -> Operand:
            moved = self.operands[index].get((operand, writes))
            new = moved(operand) if moved else operand
            return new._replace(mask=mask(new.mask)) if new.mask else new

        if isinstance(statement, Move):
            sides = change(statement.source, False), change(statement.destination, True)
            return statement._replace(source=sides[0], destination=sides[1])
        if isinstance(statement, Step) and any(each.flush for each in statement.expressions):
            statement = Step(tuple(x._replace(flush=mask(x.flush)) for x in statement.expressions))
        return with_operands(statement, change)


def _as_name(web: _Web, name: str) -> Change | None:
    used = sorted({x // BUS_WORDS for each in web.members for x in each.access.addresses})
    quads = {quad: number for number, quad in enumerate(used)}

    def change(operand: Operand) -> Operand:
        addresses = (BUS_WORDS * quads[x // BUS_WORDS] + x % BUS_WORDS for x in operand.addresses)
        rest = {"stride": None, "name": name, "caveats": (), "span": NO_SPAN}
        return operand._replace(place="r", addresses=tuple(addresses), **rest)  # type: ignore[arg-type]

    written = any(each.writes for each in web.members)
    first, last = web.span
    small = len(quads) <= _MOST_QUADS and last - first <= LONGEST_RENAMED
    return change if written and small else None


class _RoundRobin:
    """Hands out runs of blocks in turn, around the webs that stay where they are."""

    def __init__(self, blocks: int) -> None:
        self.free_after, self.needed_from = [-1] * blocks, [_FOREVER] * blocks
        self.held: list[Hashable] = [None] * blocks
        self.next = 0

    def reserve(self, blocks: Iterable[int], web: _Web | None) -> None:
        first, last = web.span if web else (-1, _FOREVER)
        for block in (each % len(self.held) for each in blocks):
            if web is None or web.live_in:
                self.free_after[block] = max(self.free_after[block], last)
            if web is None or web.fixed:
                self.needed_from[block] = min(self.needed_from[block], first)

    def take(self, size: int, web: _Web, content: Hashable = None) -> int | None:
        """The first of `size` free blocks, preferably where the same `content` lies already."""
        first, last = web.span
        blocks = len(self.held)
        start = self.held.index(content) if content and content in self.held else self.next
        run = 0
        for block in chain(range(start, blocks), range(blocks)):
            free = self.free_after[block] < first and last < self.needed_from[block]
            run = (run + 1 if block else 1) if free else 0
            if run == size:
                self.free_after[block + 1 - size : block + 1] = [last] * size
                self.held[block], self.next = content, block + 1
                return block + 1 - size
        return None


def _blocks(web: _Web) -> range:
    """Where it lies, in the units by which it can move."""
    extents = [effects.extent(each.access) for each in web.members]
    first, stop = min(start for start, _ in extents), max(map(sum, extents))
    return _blocks_of(Range(web.members[0].access.space, first, stop))


def _blocks_of(part: Range) -> range:
    if part.space in MATRICES:
        return range(MATRICES.index(part.space), MATRICES.index(part.space) + 1)
    unit = CYCLES if part.space == FLAGS else MV_UNIT
    return range(part.start // unit, -(-part.stop // unit))


def _content(web: _Web) -> Hashable:
    """Equal for two loads of a matrix register from the same named values."""
    writes = [each.op for each in web.members if each.writes]
    return frozenset((op.inputs, op.outputs[0].addresses) for op in writes)


def _rotate(analysis: Liveness, spaces: tuple[str, ...], changes: _Changes) -> None:
    """Moves all free webs of one kind of place, or none if they do not fit."""
    if not analysis.writes(spaces):
        return
    webs, kept = _webs(analysis, spaces)
    space = spaces[0]
    sizes = {FLAGS: SPACES[FLAGS].size // CYCLES, MATRICES[0]: len(MATRICES)}
    turns = _RoundRobin(sizes.get(space) or SPACES[space].size // MV_UNIT)
    if space == FLAGS:
        turns.reserve([0, *range(FIXED_ENTRIES, sizes[FLAGS])], None)
    taken = [x for name, cells in kept.items() for x in analysis.regions.addresses(name, cells)]
    for part in (*taken, *analysis.constraints.off_limits):
        if part.space in spaces:
            turns.reserve(_blocks_of(part), None)
    for web in webs:
        turns.reserve(_blocks(web), web)
    free, shifts = [web for web in webs if not (web.live_in or web.fixed)], []
    for web in free:
        blocks = _blocks(web)
        start = turns.take(len(blocks), web, _content(web) if space in MATRICES else None)
        if start is None:
            return
        shifts.append((start, start - blocks.start))
    for web, (start, shift) in zip(free, shifts, strict=True):
        if space == FLAGS:
            changes.masks.update((x.at, start) for x in web.members if not x.writes)
            web.members = [each for each in web.members if each.writes]
        changes.add(web, _moved(space, start, shift))


def _moved(space: str, block: int, shift: int) -> Change:
    if space in MATRICES:
        return lambda operand: operand._replace(place=MATRICES[block])
    unit = 1 if space == FLAGS else MV_UNIT
    return lambda operand: operand._replace(addresses=(operand.address + unit * shift,))


def _changed(analysis: Liveness, changes: _Changes) -> Block:
    moved = changes.operands.keys() | changes.masks.keys()
    statements = enumerate(analysis.block.statements)
    return rebuilt(analysis, [[changes.applied(k, x) if k in moved else x] for k, x in statements])


def with_matrices_in_turn(analysis: Liveness) -> Block:
    changes = _Changes()
    _rotate(analysis, MATRICES, changes)
    return _changed(analysis, changes)


def renamed(analysis: Liveness, banks: bool) -> Block:
    """Of a program without dead code. `banks`: webs in the GRFs and LMs become named values."""
    changes, fresh = _Changes(), namer(analysis.block)
    for web in _webs(analysis, BANKS)[0] if banks and analysis.writes(BANKS) else ():
        if not (web.live_in or web.fixed) and (change := _as_name(web, fresh())):
            changes.add(web, change)
    for spaces in ("b",), ("c",), (FLAGS,):
        _rotate(analysis, spaces, changes)
    return _changed(analysis, changes)

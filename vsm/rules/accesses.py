"""What each statement reads and writes, and in which cycle.

The checker, the hardware warnings, the profiler and the scheduler all work from this.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm import isa
from vsm.isa import COLLECT, EMIT, L2BM, PLACES
from vsm.isa.chip import BUS_WORDS, CYCLES, L1BS
from vsm.isa.statements import (
    ALL_CYCLES,
    ALWAYS,
    NO_SPAN,
    DebugGet,
    Expression,
    HostLine,
    Mask,
    Move,
    Operand,
    Span,
    Statement,
    Step,
    Target,
    has_cycle,
)
from vsm.isa.transfers import LOW_OFFSET, l1bm_rate

_ALL_L1BS = (1 << L1BS) - 1
_WHOLE = (1, 1, 1, 1)  # for a memory that is treated as one cell


class Access(NamedTuple):
    memory: str  # a key of isa.PLACES
    agent: str  # as in isa/hazards.tsv
    cycles: tuple[int, ...]  # for each cycle, a bit for each address
    span: Span = NO_SPAN
    exact: bool = True  # False if the addresses are known only at run time
    l1bs: int = _ALL_L1BS  # a bit for each L1B that takes part

    @property
    def cells(self) -> int:
        first, second, third, fourth = self.cycles
        return first | second | third | fourth


class Footprint:
    """The accesses of a statement or an expression. Compared by identity, like a step."""

    __slots__ = "reads", "writes"

    def __init__(self, reads: Sequence[Access] = (), writes: Sequence[Access] = ()) -> None:
        self.reads = reads
        self.writes = writes


def region(memory: str, start: int, count: int) -> int:
    """A bit for each of `count` addresses from `start`, wrapping at the end of the memory."""
    size = PLACES[memory].size
    cells = ((1 << min(count, size)) - 1) << (start % size)
    return cells if start + count <= size else (cells | cells >> size) & ((1 << size) - 1)


def _stream(memory: str, start: int, rate: int) -> tuple[int, ...]:
    return tuple(region(memory, start + rate * cycle, rate) for cycle in range(CYCLES))


def live_cycles(mask: Mask | None, live: int) -> int:
    """The cycles that a mask can enable. `live` is that answer for a variable entry."""
    return ALL_CYCLES if mask is None else live if mask.variable else mask.cycles


def _pe_access(operand: Operand, cycles: int = ALL_CYCLES) -> Access:
    """An access to GRF, LM or T, switched off outside `cycles` as far as its mask reaches."""
    if operand.kind == "base":
        return Access(operand.memory, "PE", _WHOLE, operand.span, exact=False)
    addresses = operand.addresses or range(0, CYCLES * BUS_WORDS, BUS_WORDS)
    # With `j`, some PEs use the following unit instead.
    units = 1 if operand.offset is None else 1 | 1 << operand.length
    cells, unmasked = units * ((1 << operand.length) - 1), 0
    if operand.mask and operand.length == 4 and operand.mask.selectors(operand.place)[-1] == ALWAYS:
        unmasked = units * 0b1100
    touched = tuple(
        (cells if has_cycle(cycles, cycle) else unmasked) << address
        for cycle, address in enumerate(addresses)
    )
    wraps = operand.offset is not None and max(touched) >> PLACES[operand.place].size
    return Access(operand.place, "PE", touched, operand.span, not (operand.indirect or wraps))


def _used_cycles(expression: Expression) -> int:
    """The cycles in which no fixed pattern disables every output."""
    cycles = 0
    for output in expression.outputs:
        cycles |= live_cycles(output.mask, ALL_CYCLES)
    return cycles


def _pe_side(expression: Expression, live: int, strict: bool) -> Iterator[tuple[bool, Access]]:
    for writes, operands in (False, expression.inputs), (True, expression.outputs):
        for operand in operands:
            kind = operand.kind
            if operand.indirect or (kind == "t" and not writes):
                cycles = ALL_CYCLES if strict else _used_cycles(expression)
                yield False, _pe_access(Operand("t", BUS_WORDS, span=operand.span), cycles)
            if kind in ("grf", "lm", "base") or (kind == "t" and writes):
                yield writes, _pe_access(operand, live_cycles(operand.mask, live))
            elif kind == "flags":
                yield True, Access("omr", "PE", (1 << operand.address,) * CYCLES, operand.span)
            elif kind == "matrix":
                yield writes, Access(operand.place, "PE", _WHOLE, operand.span)
            if operand.mask and operand.mask.variable:
                yield False, Access("omr", "PE", (1 << operand.mask.entry,) * CYCLES, operand.span)
    if expression.flush and expression.flush.variable:
        yield False, Access("omr", "PE", (1 << expression.flush.entry,) * CYCLES, expression.span)


def _l1bm_side(expression: Expression) -> Iterator[tuple[bool, Access]]:
    writes = expression.unit == COLLECT
    agent, side = ("COLLECT", expression.outputs[0]) if writes else ("EMIT", expression.inputs[0])
    if writes or side.place == "bi":
        yield writes, Access("bi", agent, _WHOLE, side.span)
    if side.place == "b":
        rate = l1bm_rate(expression.opcode, side)
        cycles = _stream("b", side.address, rate)
        if rate == 1 and side.length == 4:
            second = _stream("b", side.address + LOW_OFFSET, rate)
            cycles = tuple(high | low for high, low in zip(cycles, second, strict=True))
        yield writes, Access("b", agent, cycles, side.span)


def _l2bm_side(expression: Expression) -> Iterator[tuple[bool, Access]]:
    row = expression.opcode.row
    l1bs = sum(1 << l1b for l1b in expression.l1bs.members)
    sides = (False, "source", expression.inputs[0]), (True, "destination", expression.outputs[0])
    for writes, side, operand in sides:
        if operand.place == "dar":
            yield True, Access("dar", row["agent"], _WHOLE, operand.span)
            continue
        cycles = _stream(operand.place, operand.address, int(row[f"{side}_rate"]))
        involved = _ALL_L1BS ^ l1bs if writes and row["agent"] == "CAST" else l1bs
        involved = involved if operand.place == "b" else _ALL_L1BS
        yield writes, Access(operand.place, row["agent"], cycles, operand.span, l1bs=involved)


def expression_footprint(
    expressions: Sequence[Expression], live: int = ALL_CYCLES, strict: bool = False
) -> Footprint:
    """The accesses of expressions that share a step.

    `live` gives the cycles in which their variable mask entry can be non-zero. `strict` also
    counts the reads of T that the vendor's checker overlooks.
    """
    found: tuple[list[Access], list[Access]] = [], []
    for expression in expressions:
        unit = expression.unit
        if unit == isa.DARW:
            found[True].append(Access("dar", "DARW", _WHOLE, expression.span))
        side = _l2bm_side(expression) if unit == L2BM else _pe_side(expression, live, strict)
        for writes, access in side:
            found[writes].append(access)
        if unit in (EMIT, COLLECT):
            for writes, access in _l1bm_side(expression):
                found[writes].append(access)
    return Footprint(*found)


def move_footprint(move: Move) -> Footprint:
    """The accesses of an MV to L2BM and the DAR; PDM and DRAM concern no PE step."""
    found: tuple[list[Access], list[Access]] = [], []
    for writes, operand in (False, move.source), (True, move.destination):
        if operand.place == "c":
            cells = region("c", operand.address, move.size)
            found[writes].append(Access("c", "MV", (cells,) * CYCLES, operand.span))
        elif operand.place == "di":
            found[False].append(Access("dar", "MV", _WHOLE, operand.span))
    return Footprint(*found)


def _target_cells(target: Target) -> int:
    place, count = PLACES[target.place], target.count
    if place.kind == "matrix":
        return 1
    if place.kind == "t":
        return region("t", 0, BUS_WORDS * count)
    if place.kind in ("grf", "lm"):
        start = target.address & ~1 if target.length > 1 else target.address
        return region(target.place, start, count * target.length)
    cells = region(target.place, target.address, count)
    if target.length == 4:
        cells |= region(target.place, target.address + LOW_OFFSET, count)
    return cells


def footprint(statement: Statement, live: int = ALL_CYCLES, strict: bool = False) -> Footprint:
    if isinstance(statement, Step):
        return expression_footprint(statement.expressions, live, strict)
    if isinstance(statement, Move):
        return move_footprint(statement)
    if isinstance(statement, HostLine) or statement.target.place in ("p", "d"):
        return Footprint()
    access = Access(statement.target.place, "DEBUG", (_target_cells(statement.target),) * CYCLES)
    return Footprint([access]) if isinstance(statement, DebugGet) else Footprint((), [access])


def variable_entry(step: Step) -> int:
    """The variable mask entry that governs the step's writes, or 0."""
    return next((o.mask.entry for o in step.outputs() if o.mask and o.mask.variable), 0)


class LiveCycles:
    """For each mask entry, the cycles in which it can be non-zero at this point of a program.

    An entry that was written under a mask is zero in the cycles that this mask disables.
    """

    def __init__(self) -> None:
        self.entries = [ALL_CYCLES] * PLACES["omr"].size
        self._roles: dict[Step, tuple[int, Operand | None]] = {}

    def passing(self, step: Step) -> int:
        """The live cycles of the step's own variable mask. Notes what the step writes."""
        roles = self._roles.get(step)
        if roles is None:
            flags = next((output for output in step.outputs() if output.place == "omr"), None)
            roles = self._roles[step] = variable_entry(step), flags
        entry, flags = roles
        live = self.entries[entry]
        if flags:
            self.entries[flags.address] = live_cycles(flags.mask, live)
        return live

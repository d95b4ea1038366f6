"""Finished blocks, with what the linker must know of each. A distinct block is optimised once."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from vsm import arch
from vsm.arch import COLLECT, EMIT, L2BM, MV, PLACES, REACH
from vsm.arch.statements import Expression, Move, Operand, Statement, Step
from vsm.compiler.link import text
from vsm.compiler.link.unroll import Instance
from vsm.compiler.machine.blocks import SLOT, Relocatable, address_unit, slot_of, with_addresses
from vsm.compiler.machine.buffers import in_pe, long_words_of
from vsm.compiler.tile.memory import Workspace
from vsm.ir.lower import Lowered
from vsm.ir.rates import duration
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.regions import Range, whole
from vsm.optimizer.block import Options, optimize_block
from vsm.optimizer.form import Block
from vsm.rules.hazards import Footprint
from vsm.rules.timing import held_memories
from vsm.syntax.printer import operand_text

PES = "PE"  # the queue of all that is neither an MV nor a transfer between L2BM and L1BM


class Piece(NamedTuple):
    """An operand that moves with a slot, after the text that stands before it."""

    before: str
    operand: Operand


@lru_cache(maxsize=1 << 14)
def _operand_text(operand: Operand, bases: tuple[int, ...]) -> str:
    """`bases` has what each address moves by."""
    size = PLACES[operand.place].size
    addresses = tuple([(x + base) % size for x, base in zip(operand.addresses, bases, strict=True)])
    return operand_text(operand._replace(addresses=addresses))


def _is_relative(operand: Operand) -> bool:
    return any(slot_of(each) >= 0 for each in operand.addresses)


def _template(step: Step) -> tuple[list[Piece], str]:
    """Its text, cut at the operands that move."""
    pieces, rest = list[Piece](), ""
    for expression in (each for each in step.expressions if not step.idle):
        head = text.expression(expression._replace(inputs=(), outputs=(Operand("t"),)))
        rest += "; " * bool(rest or pieces) + head.rpartition(" ")[0]
        for operand in expression.inputs + expression.outputs:
            if _is_relative(operand):
                pieces, rest = [*pieces, Piece(rest + " ", operand)], ""
            else:
                rest += " " + operand_text(operand)
    return pieces, rest


class Routine:
    """A finished block for one queue. `lowered` has it with its slots at `origin`."""

    def __init__(self, code: Relocatable, origin: Sequence[int]) -> None:
        self.code, self.origin = code, origin
        self.lowered: list[Lowered] = each_lowered(code.at(origin).statements)
        units = {op.unit for each in self.lowered for op in each.ops if not op.hidden}
        self.queue = MV if units == {MV} else L2BM if units <= {L2BM, arch.DARW} else PES
        self._lines: dict[tuple[int, ...], list[str]] = {}

    @cached_property
    def edges(self) -> tuple[list[int], list[int]]:
        """The hazard rules under which its first steps read, and its last ones write."""
        steps = [each for each in self.lowered for _ in range(each.steps)]
        first, last = (steps[:REACH] or self.lowered[:1]), steps[: -REACH - 1 : -1]
        return [Footprint(x.ops).reads for x in first], [Footprint(x.ops).writes for x in last]

    @cached_property
    def _templates(self) -> list[tuple[list[Piece], str]]:
        steps = (each for each in self.code.block.statements if isinstance(each, Step))
        return [template for step in steps for template in [_template(step)] * step.repeat]

    @cached_property
    def comments(self) -> list[str]:
        """For each step."""
        pairs = zip(self.code.block.statements, self.code.block.notes, strict=False)
        return [
            f"  {note.beside}" * bool(note.beside)
            for step, note in pairs
            for _ in range(step.repeat if isinstance(step, Step) else 0)
        ]

    def lines(self, addresses: tuple[int, ...]) -> list[str]:
        """The text of each step, or an empty one for a nop."""
        if addresses not in self._lines:
            pairs = enumerate(zip(addresses, self.code.slots, strict=True), 1)
            # The last is for an address that is absolute.
            bases = [*(x * address_unit(slot.place) - SLOT * k for k, (x, slot) in pairs), 0]
            self._lines[addresses] = [
                "".join(
                    [
                        before + _operand_text(x, tuple([bases[slot_of(k)] for k in x.addresses]))
                        for before, x in pieces
                    ]
                )
                + rest
                for pieces, rest in self._templates
            ]
        return self._lines[addresses]

    def moves(self, addresses: tuple[int, ...]) -> list[Move]:
        return [each for each in self.code.at(addresses).statements if isinstance(each, Move)]


def cells(place: str, span: range) -> Range:
    """In the optimiser's addresses, for long words."""
    unit = address_unit(place)
    return Range(place, unit * max(span.start, 0), unit * min(span.stop, long_words_of(place)))


def _is_finished(block: Block) -> bool:
    """A run of transfers in one direction, or of immediates, has no hazard within it."""
    steps = [each for each in block.statements if isinstance(each, Step)]
    expressions: list[Expression] = [each for step in steps for each in step.expressions]
    units = {each.unit for each in expressions}
    is_transfer = units <= {L2BM, arch.DARW} or units in ({EMIT}, {COLLECT})
    has_names = any(x.name for step in steps for x in (*step.inputs(), *step.outputs()))
    return not has_names and (is_transfer or not any(each.inputs for each in expressions))


def _side_by_side(code: Relocatable, addresses: Sequence[int]) -> Relocatable:
    """The MVs of a block in an order that keeps the most memories busy. Each holds two at least."""
    statements = code.block.statements
    waiting = defaultdict[tuple[tuple[str, int], ...], deque[tuple[Statement, int]]](deque)
    for move, each in zip(statements, each_lowered(code.at(addresses).statements), strict=True):
        assert isinstance(move, Move)
        waiting[tuple(held_memories(each))].append((move, duration(move)))
    free, found = defaultdict[tuple[str, int], int](int), []
    while waiting:
        held = min(waiting, key=lambda own: (max(map(free.__getitem__, own)), -len(waiting[own])))
        statement, cycles = waiting[held].popleft()
        found.append(statement)
        free.update(dict.fromkeys(held, max(map(free.__getitem__, held)) + cycles))
        if not waiting[held]:
            del waiting[held]
    return Relocatable(Block.of(found), code.slots)


class Library:
    """It may serve several programs."""

    def __init__(self, space: Workspace) -> None:
        self._routines: dict[tuple[object, ...], Routine] = {}
        self._reserved = [whole(place) for place in "bcpd"]
        for place, spans in space.temporaries.items():
            ends = [
                0,
                *(end for span in spans for end in (span.start, span.stop)),
                long_words_of(place),
            ]
            self._reserved += [
                cells(place, range(*ends[k : k + 2])) for k in range(0, len(ends), 2)
            ]

    def _optimised(
        self, code: Relocatable, addresses: Sequence[int], spans: list[Range], effort: int
    ) -> Relocatable:
        slots = [*zip(addresses, code.slots, strict=True)]
        live = [
            cells(x.place, range(at + x.writes.start, at + x.writes.stop))
            for at, x in slots
            if x.writes
        ]
        reserved = [each for each in self._reserved if each.start < each.stop]
        options = Options(
            effort, relocatable=[*dict.fromkeys(x for x in spans if x.start < x.stop)]
        )
        finished = optimize_block(code.at(addresses), live, reserved, options)

        def relative(place: str, address: int) -> int:
            for k, (span, at) in enumerate(zip(spans, addresses, strict=True), 1):
                if span.space == place and span.start <= address < span.stop:
                    return address - at * address_unit(place) + SLOT * k
            return address

        return Relocatable(with_addresses(finished, relative), code.slots)

    def routine(self, instance: Instance, effort: int) -> Routine:
        code, addresses, _ = instance
        # An operand of two long words is even, so a block at an odd address is another block.
        parities = tuple(
            [at % 2 for at, x in zip(addresses, code.slots, strict=True) if in_pe(x.place)]
        )
        key: tuple[object, ...] = code, parities, effort
        if key not in self._routines and (*key, addresses) not in self._routines:
            pairs = zip(addresses, code.slots, strict=True)
            spans = [cells(x.place, range(at + x.span.start, at + x.span.stop)) for at, x in pairs]
            if all(isinstance(each, Move) for each in code.block.statements):
                code = _side_by_side(code, addresses)
            elif not _is_finished(code.block):
                ordered = sorted(each[:3] for each in spans if each.start < each.stop)
                if any(x[0] == y[0] and x[2] > y[1] for x, y in pairwise(ordered)):
                    key = *key, addresses  # its slots overlap, so it holds only here
                code = self._optimised(code, addresses, spans, effort)
            self._routines[key] = Routine(code, addresses)
        return self._routines.get(key) or self._routines[*key, addresses]

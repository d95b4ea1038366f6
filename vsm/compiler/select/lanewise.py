"""Blocks for the vector unit and the ALU: lane-wise work, perhaps with a reduction at its end."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from vsm.arch.chip import CYCLES
from vsm.arch.statements import Operand
from vsm.compiler.lanes.code import WORD, Arithmetic, LaneOperand, LaneValue
from vsm.compiler.lanes.operations import OPERATIONS
from vsm.compiler.layout.mapping import PE, folded_members, sharing
from vsm.compiler.layout.sharding import Bit, Slot, Vector, vectors
from vsm.compiler.layout.steps import result_axes
from vsm.compiler.machine.blocks import T, in_pe_memory
from vsm.compiler.select.evaluator import Evaluator, Frame
from vsm.compiler.select.task import Phase
from vsm.compiler.tensor.form import SIGNED
from vsm.compiler.tensor.fusion import Group
from vsm.compiler.tensor.index import axes_of
from vsm.tensors.layout import LANE

_MEMORY = 16  # vectors for which common values, constants among them, are kept
# Terms that are summed one after another, and products that are. Longer sums go by halves.
_CHAIN, _FMA_CHAIN = 4, 16
_ABREAST = 4  # sums that are made together, such as those for the coordinates of a force

Parts = list[LaneOperand]


def _identity(op: str, a: Arithmetic) -> float:
    most = math.inf if a.is_float else 2 ** (a.width - (a.dtype.kind == "signed")) - 1
    least = 0 if a.dtype.kind == "unsigned" else -most - 1
    return {"add": 0, "multiply": 1, "minimum": most, "maximum": least}[op]


class Lanewise:
    def __init__(self, group: Group, frame: Frame) -> None:
        self.group, self.frame, self.code, self.task = group, frame, frame.code, frame.task
        self.sharding, self.formula = self.task.mapping.sharding, group.formulas[-1]
        self.a, self.op = (
            Arithmetic(self.code, group.node.dtype),
            group.reduction.op if group.reduction else "",
        )
        self.parts = self.sharding.parts(self.a.width)
        self.sharing = sharing(group, self.sharding)
        root = self.formula.root
        is_product = root.node.op == "multiply" and root in self.formula.inputs
        self.factors = (
            self.formula.inputs[root] if is_product and self.op == "add" and self.a.is_float else []
        )
        if self.task.leaves:
            self.evaluate = Evaluator(self.formula, self.sharding, self.task.leaves[-1], frame)

    def _vectors(self) -> tuple[list[Vector], int]:
        """Row-major, unless another order lets several vectors share a broadcast operand.

        With it comes the number of neighbours that then share one.
        """
        sharding = self.sharding
        axes = [k for k in sharding.other_axes(self.group.summed) if sharding.slot_count([k]) > 1]
        slots = sharding.slots(axes)
        for own in (axes_of(term.index) for term in self.formula.terms):
            for axis in reversed(axes):
                if (
                    axis in own
                    and axes[-1] not in own
                    and sharding.slot_count([axis]) % CYCLES == 0
                ):
                    fours = {start: k // CYCLES for k, start in enumerate(sharding.starts(axis))}
                    slots.sort(key=lambda s, k=axis: (s[:k], fours[s[k]], s[k + 1 :]))  # type: ignore[misc]
                    return vectors(slots), sharding.slot_count(axes[axes.index(axis) + 1 :])
        return vectors(slots), 1

    def _sums(self, number: int) -> list[Operand]:
        """The running totals of one vector."""
        assert self.task.sums is not None
        first = self.frame.starts[self.task.sums] + 2 * CYCLES * self.parts * number
        starts = range(first, first + 2 * CYCLES * self.parts, 2 * CYCLES)
        place = self.task.places[self.task.sums]
        return [in_pe_memory(place, range(start, start + 2 * CYCLES, 2)) for start in starts]

    def _store(self, values: Parts, vector: Vector) -> None:
        assert self.task.result
        axes = result_axes(self.group)
        slots = [tuple(0 if axis is None else slot[axis] for axis in axes) for slot in vector]
        for part, value in enumerate(values):
            self.code.store(self.a.value(value), self.frame.operand(self.task.result, slots, part))

    def run(self) -> None:
        phase, (results, alike) = self.task.phase, self._vectors()
        totals = self._totals(results, alike if alike <= _ABREAST else 1)
        for number, vector in enumerate(results):
            if number % _MEMORY == 0:
                self.code.forget()
            if not self.group.reduction:
                self._store(self.evaluate(vector), vector)
            elif self.group.picks:
                self._store([self._picked(vector)], vector)
            elif phase is Phase.WHOLE:
                self._store(self._folded(next(totals)), vector)
            elif phase is Phase.FINISH:
                self._store(self._folded([*map(LaneValue, self._sums(number))]), vector)
            else:
                values = (
                    next(totals)
                    if phase is Phase.ADD
                    else [_identity(self.op, self.a)] * self.parts
                )
                for value, place in zip(values, self._sums(number), strict=True):
                    self.code.store(self.a.value(value), place)

    def _picked(self, vector: Vector) -> LaneValue:
        """From the table in LM0, at the index that T adds."""
        ((footprint, (access,)),) = self.task.leaves[0]
        ((_, piece),) = footprint.pieces
        index, a = self.group.formulas[0].root.index, Arithmetic(self.code, SIGNED[WORD])
        stride = access.addressing.offsets[piece.axes.index(self.group.summed[0])][0]
        words = OPERATIONS["multiply"](a, self.evaluate(vector)[0], stride)
        self.code.store(a.whole.alu("lsr", a.value(words), WORD), T)  # it is read as a long word
        slots = [found[1] for slot in vector if (found := footprint.locate(index, slot))]
        table = self.frame.operand(access, slots)
        for address in table.addresses:
            self.code.block.touch(address, stride * self.sharding.shape[-1] // 2 + 1, writes=False)
        return self.code.afresh("lpassa", table._replace(indirect=True))

    def _combine(self, x: LaneOperand, y: LaneOperand) -> LaneOperand:
        self.code.block.note(self.op)
        return OPERATIONS[self.op](self.a, x, y)

    def _plus_term(self, total: Parts, vector: Vector) -> Parts:
        """Padding counts as the neutral element."""
        a, evaluate = self.a, self.evaluate
        truths = [evaluate.real(a, self.group.summed, vector, k) for k in range(self.parts)]
        if total and all(each == 0 for each in truths):
            return total
        if self.factors and total and all(each == 1 for each in truths):
            return [*map(a.fma, *evaluate.values(vector, self.factors), total)]
        fill = _identity(self.op, a)
        own = [
            evaluate.padded(a, x, fill, t) for x, t in zip(evaluate(vector), truths, strict=True)
        ]
        return [*map(self._combine, total, own)] if total else own

    def _sum_of(self, terms: Sequence[Sequence[Vector]], starts: Sequence[Parts]) -> list[Parts]:
        """Several sums abreast, so that they share what their terms have in common."""
        if len(terms) <= (_FMA_CHAIN if self.factors else _CHAIN):
            for own in terms:
                starts = [*map(self._plus_term, starts, own)]
            return [*starts]
        if len(terms) > _MEMORY:
            self.code.forget()
        middle, nothing = len(terms) // 2, [Parts() for _ in starts]
        halves = self._sum_of(terms[:middle], nothing), self._sum_of(terms[middle:], nothing)
        both = [[*map(self._combine, *each)] for each in zip(*halves, strict=True)]
        return [[*map(self._combine, x, y)] if x else y for x, y in zip(starts, both, strict=True)]

    def _totals(self, results: Sequence[Vector], abreast: int) -> Iterator[Parts]:
        """Of each vector of results, in each PE, lane and cycle by itself."""
        summed, sharing = self.group.summed, self.sharing
        beyond = tuple(size * (k in summed) for k, size in enumerate(self.sharding.shape))
        slots = self.sharding.slots(summed)
        slots += [beyond] * (-len(slots) % sharing)
        offsets = [slots[k : k + sharing] for k in range(0, len(slots), sharing)]
        for first in range(0, len(results), abreast):
            owns = [vector[: CYCLES // sharing] for vector in results[first : first + abreast]]
            terms = [
                [tuple(_added(x, k) for k in ks for x in own) for own in owns] for ks in offsets
            ]
            starts: list[Parts] = [
                [*map(LaneValue, self._sums(first + k))] if self.task.phase is Phase.ADD else []
                for k in range(len(owns))
            ]
            yield from self._sum_of(terms, starts)

    def _folded(self, values: Parts) -> Parts:
        if self.sharding.lane_axis in self.group.summed:
            values = [reduce(self._combine, values)]
        return [self._shared(each) for each in values]

    def _shared(self, x: LaneOperand) -> LaneOperand:
        """Combines across cycles, lanes and PEs, so that each of them has the whole."""
        a, code, folded = self.a, self.code, folded_members(self.group, self.sharding)
        if self.sharing > 1:
            place, start = code.block.registers(CYCLES)
            words = [start + 2 * cycle for cycle in range(CYCLES)]
            code.store(a.value(x), in_pe_memory(place, words))
            code.forget()
            turns = range(0, CYCLES, CYCLES // self.sharing)
            terms: Parts = [LaneValue(in_pe_memory(place, words[k:] + words[:k])) for k in turns]
            x = reduce(self._combine, terms)
        if Bit(LANE, 1) in folded:
            x = self._combine(x, a.swapped(x))
        for distance in (1, 2) if folded >= {*PE} else ():
            neighbour = code.plain(a.value(x))
            for _ in range(distance):
                neighbour = code.compute("msl", neighbour)
            x = self._combine(x, neighbour)
        return x


def _added(x: Slot, y: Slot) -> Slot:
    return tuple(map(int.__add__, x, y))

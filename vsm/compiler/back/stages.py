"""A stage computes one stored node on the PEs: lane-wise work, perhaps with a reduction at its end.

A stage prices some grids, each by the moves that it needs and the steps that it runs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from vsm.arch.chip import CYCLES
from vsm.compiler import graph
from vsm.compiler.back import choices
from vsm.compiler.back.formula import Evaluator, Formula, Term, store
from vsm.compiler.back.grid import Addressing, Grid, GridBit, Held, Slot, Vector, operand, vectors
from vsm.compiler.back.storage import Pricing, Storage, combined, described
from vsm.compiler.graph import Axes, TensorNode
from vsm.compiler.lanes.code import Arithmetic, Code, LaneOperand, LaneValue
from vsm.compiler.lanes.operations import Meanings
from vsm.compiler.planner import Reduction
from vsm.compiler.planner.layouts import merged
from vsm.tensors.layout import LANE, Factor

_MEMORY = 16  # vectors for which common values, constants among them, are kept
_CHAIN = 4  # terms that are summed one after another. Longer sums go by halves, like numpy's


@dataclass
class StageTools:
    storage: Storage
    code: Code
    meanings: Meanings


class StageGoal(NamedTuple):
    node: TensorNode
    destination: Held | None  # where the result is wanted in the end, if that is known


class Stage:
    """Its grid runs over `shape`, the result along `axes`, and the `summed` axes are combined."""

    shape: graph.Shape
    axes: Axes
    formulas: Sequence[Formula]
    summed: tuple[int, ...] = ()
    op = "add"

    def __init__(self, tools: StageTools, goal: StageGoal) -> None:
        self.tools, self.storage, self.code = tools, tools.storage, tools.code
        self.node, self.destination = goal
        self.arithmetic = Arithmetic(self.code, self.node.dtype)

    def grids(self) -> list[Grid]:
        raise NotImplementedError

    def steps(self, grid: Grid) -> int:
        raise NotImplementedError

    def run(self, grid: Grid) -> None:
        raise NotImplementedError

    def operand_grids(self, grid: Grid) -> list[Grid]:
        return [grid]

    def across(self, grid: Grid) -> frozenset[GridBit]:
        """The members whose partial results the planner is left to combine."""
        return grid.members(self.summed)

    def result(self, grid: Grid, copies: frozenset[GridBit]) -> Held:
        """Partial results have a first axis more, with the members as its factors."""
        given = self.destination
        layout = grid.layout(self.axes, self.node.dtype.width, pack=given is not None)
        if not (across := self.across(grid)):
            return Held(layout, copies)
        factors = merged(Factor(2, *bit) for bit in sorted(across, reverse=True))
        layout = replace(
            layout, axes=(factors, *layout.axes), shape=(2 ** len(across), *layout.shape)
        )
        a = self.arithmetic
        function = {"add": "fadd" if a.is_float else "iadd"}.get(self.op, self.op[:3])
        prefix = "u" * (a.dtype.kind == "unsigned" and self.op != "add")
        return Held(layout, copies, Reduction(function, prefix + a.letter, (0,)))

    def direct(self, grid: Grid) -> Addressing | None:
        """How to write the destination with no move."""
        if not self.destination or self.across(grid):
            return None
        return grid.writes(self.destination.layout, self.axes)

    def price(self, grid: Grid, pricing: Pricing) -> float:
        pairs = zip(self.formulas, self.operand_grids(grid), strict=True)
        total = self.steps(grid) + sum(x.price(own, self.storage, pricing) for x, own in pairs)
        result = self.result(grid, grid.wanted(self.axes, 64).copies - grid.members())
        if self.destination:
            return total + (0 if self.direct(grid) else pricing(result, self.destination))
        return total + (pricing(result, combined(result)) if result.pending else 0)

    def extent(self, grid: Grid) -> int:
        """The long words that it needs in each PE."""
        pairs = zip(self.formulas, self.operand_grids(grid), strict=True)
        own = 0 if self.direct(grid) else grid.layout(self.axes, self.node.dtype.width).extent
        return own + sum(each.extent(its, self.storage) for each, its in pairs)

    def begin(
        self, grid: Grid, folded: frozenset[GridBit] = frozenset()
    ) -> tuple[list[Evaluator], Addressing]:
        """Brings the operands and finds room for the result, which `folded` members will share."""
        tools, storage = self.tools, self.storage
        evaluators = [
            Evaluator(each, own, storage, self.code, tools.meanings)
            for each, own in zip(self.formulas, self.operand_grids(grid), strict=True)
        ]
        copies = frozenset.intersection(*(each.copies for each in evaluators)) - grid.members()
        if reach := self.direct(grid):
            assert self.destination
            held = self.destination
        else:
            held = self.result(grid, copies | folded)
            if any(factor.level == LANE for factor in held.layout.factors):
                held = replace(held, copies=held.copies - {GridBit(LANE, 1)})
            held = storage.place(held)
            own = grid.layout(self.axes, held.layout.width, pack=self.destination is not None)
            reach = grid.reach(own.at(held.layout.base, held.layout.place), self.axes)
            assert reach
        storage.add(self.node, held)
        self.code.emitter.comment(f"compute {described(self.node, held)}")
        self.code.forget()
        return evaluators, reach


def _identity(op: str, a: Arithmetic) -> float:
    most = math.inf if a.is_float else 2 ** (a.width - (a.dtype.kind == "signed")) - 1
    return {"add": 0, "minimum": most, "maximum": -most - 1 if a.dtype.kind != "unsigned" else 0}[
        op
    ]


class Lanewise(Stage):
    def __init__(self, tools: StageTools, goal: StageGoal) -> None:
        super().__init__(tools, goal)
        root = goal.node
        if root.op == graph.REDUCE:
            (self.op, self.summed), (root,) = root.detail, root.inputs
        self.shape, self.axes = root.shape, graph.own_axes(self.node.shape)
        self.formula = Formula(Term(root, graph.own_axes(root.shape)), self.storage)
        self.formulas = [self.formula]

    def grids(self) -> list[Grid]:
        known = self.formula.known(self.storage)
        if self.destination:
            known.append((self.destination.layout, self.axes))
        return choices.candidates(self.shape, self.formula.lanes, known, self.summed)

    def across(self, grid: Grid) -> frozenset[GridBit]:
        members = grid.members(self.summed)
        return members - {*choices.PE} if members >= {*choices.PE} else members

    def _folded(self, grid: Grid) -> frozenset[GridBit]:
        """The lanes and PEs that combine their results among themselves."""
        lanes = grid.lane_axis in self.summed and self.node.dtype.lanes > 1
        return grid.members(self.summed) - self.across(grid) | {*[GridBit(LANE, 1)] * lanes}

    def _cycles(self, grid: Grid) -> int:
        """How many cycles share one result: with few results, they divide the terms among them."""
        results = grid.slot_count(grid.other_axes(self.summed))
        return CYCLES // results if results <= 2 and grid.slot_count(self.summed) >= 16 else 1

    def steps(self, grid: Grid) -> int:
        count = -(-grid.slot_count(grid.other_axes(self.summed)) // CYCLES)
        terms = -(-grid.slot_count(self.summed) // self._cycles(grid))
        return count * (terms * self.formula.steps(grid) + 2 * len(self._folded(grid)))

    def _vectors(self, grid: Grid) -> list[Vector]:
        """Row-major, unless another order lets several vectors share a broadcast operand."""
        axes = [axis for axis in grid.other_axes(self.summed) if grid.slot_count([axis]) > 1]
        slots = grid.slots(axes)
        for _, own in self.formula.leaves:
            for axis in reversed(axes):
                if axis in own and axes[-1] not in own and grid.slot_count([axis]) % CYCLES == 0:
                    fours = {start: k // CYCLES for k, start in enumerate(grid.starts(axis))}
                    slots.sort(key=lambda s, k=axis: (s[:k], fours[s[k]], s[k + 1 :]))  # type: ignore[misc]
                    return vectors(slots)
        return vectors(slots)

    def run(self, grid: Grid) -> None:
        (evaluate,), reach = self.begin(grid, self._folded(grid))
        for number, vector in enumerate(self._vectors(grid)):
            if number % _MEMORY == 0:
                self.code.forget()
            values = self._reduced(evaluate, vector) if self.summed else evaluate(vector)
            store(self.arithmetic, values, reach, vector)

    def _combine(self, x: LaneOperand, y: LaneOperand) -> LaneOperand:
        self.code.note(self.op)
        return self.tools.meanings[self.op](self.arithmetic, x, y)

    def _total(
        self, terms: Sequence[Vector], term: Callable[[Vector], list[LaneOperand]]
    ) -> list[LaneOperand]:
        if len(terms) > _CHAIN:
            if len(terms) > _MEMORY:
                self.code.forget()
            halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
            return list(map(self._combine, *(self._total(half, term) for half in halves)))
        return reduce(lambda x, y: list(map(self._combine, x, y)), map(term, terms))

    def _reduced(self, evaluate: Evaluator, vector: Vector) -> list[LaneOperand]:
        a, grid, sharing = self.arithmetic, evaluate.grid, self._cycles(evaluate.grid)
        results = vector[: CYCLES // sharing]
        beyond = tuple(size * (k in self.summed) for k, size in enumerate(grid.shape))
        slots = grid.slots(self.summed)
        slots += [beyond] * (-len(slots) % sharing)

        def term(offsets: Vector) -> list[LaneOperand]:
            own: list[Slot] = [tuple(map(int.__add__, r, o)) for o in offsets for r in results]
            values = evaluate(tuple(own))
            for axis in self.summed:
                starts, fill = [slot[axis] for slot in own], _identity(self.op, a)
                values = [
                    evaluate.inside(a, x, fill, axis, starts, k) for k, x in enumerate(values)
                ]
            return values

        groups = [tuple(slots[k : k + sharing]) for k in range(0, len(slots), sharing)]
        values = self._total(groups, term)
        if grid.lane_axis in self.summed:
            values = [reduce(self._combine, values)]
        return [self._shared(x, self._folded(grid), sharing) for x in values]

    def _shared(self, x: LaneOperand, folded: frozenset[GridBit], sharing: int) -> LaneOperand:
        """Combines across cycles, lanes and PEs, so that each of them has the whole."""
        a, code = self.arithmetic, self.code
        if sharing > 1:
            with code.emitter.memory.scratch("s", CYCLES) as base:
                words = [2 * (base + cycle) for cycle in range(CYCLES)]
                code.store(a.value(x), operand("s", words))
                code.forget()
                turns = range(0, CYCLES, CYCLES // sharing)
                terms: list[LaneOperand] = [
                    LaneValue(operand("s", words[k:] + words[:k])) for k in turns
                ]
                x = reduce(self._combine, terms)
        if GridBit(LANE, 1) in folded:
            x = self._combine(x, a.swapped(x))
        for distance in (1, 2) if folded >= {*choices.PE} else ():
            neighbour = code.plain(a.value(x))
            for _ in range(distance):
                neighbour = code.compute("msl", neighbour)
            x = self._combine(x, neighbour)
        return x

"""Matrix products on the MAU.

The grid runs over the batch, both sides of the result, and the summed axis k. What it leaves local
is cut into blocks of the matrix register's size. The unit wants k across the lanes and PEs of a
MAB, so an operand that lies the other way is first transposed by a matrix register. One operand's
blocks become the matrix, and the rows of the other pass by, four to a step.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

from vsm.arch.chip import BUS_WORDS, CYCLES, PES
from vsm.arch.formats import BLOCK_BITS, MATRIX_SIZES
from vsm.compiler import graph
from vsm.compiler.back import choices
from vsm.compiler.back.formula import Evaluator, Formula, Term
from vsm.compiler.back.grid import (
    LOCAL,
    Addressing,
    Grid,
    GridBit,
    Slot,
    bit_count,
    bits_of,
    vectors,
)
from vsm.compiler.back.stages import Stage, StageGoal, StageTools
from vsm.compiler.lanes.code import Arithmetic, LaneValue
from vsm.compiler.planner import ChipLayout
from vsm.tensors.layout import LANE

_SUMS = 8  # vectors of partial sums that are kept in registers at a time, for each of _BLOCKS
_BLOCKS = 2
_WITHIN = (LANE, "PE")
_WIDE = CYCLES * BUS_WORDS // 2  # the columns of halves that one step reads


def _chunks(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[k : k + size] for k in range(0, len(items), size)]


def _at(slot: Slot, axis: int, start: int) -> Slot:
    return (*slot[:axis], start, *slot[axis + 1 :])


def _lies_across(known: Sequence[tuple[ChipLayout, graph.Axes]], among: Sequence[int]) -> int:
    """The axis that the first of these tensors has in its lanes, its PEs or its lowest address."""
    for layout, axes in known:
        ranked = [
            (bit.level not in _WITHIN, bit.level != "", bit.stride, axis)
            for factors, size, axis in zip(layout.axes, layout.shape, axes, strict=True)
            for bit in bits_of(factors, size) or ()
            if axis is not None and axis in among
        ]
        if ranked:
            return min(ranked)[-1]
    return among[0]


class Product(Stage):
    """Its grids are those of the result, with the lanes and PEs along `columns`."""

    def __init__(self, tools: StageTools, goal: StageGoal) -> None:
        super().__init__(tools, goal)
        node, rank = self.node, len(goal.node.shape)
        self.letter, self.size = node.detail, MATRIX_SIZES[node.detail]
        self.shape, self.axes = (*node.shape, node.inputs[0].shape[-1]), graph.own_axes(node.shape)
        self.batch, (m, n, self.k) = range(rank - 2), range(rank - 2, rank + 1)
        self.summed = (self.k,)
        sides = {}
        for side, factor, own in zip((m, n), node.inputs, ((m, self.k), (self.k, n)), strict=True):
            axes = graph.through(graph.own_axes(factor.shape), (*self.batch, *own))
            sides[side] = Formula(Term(factor, axes), self.storage)
        self.wish = [(goal.destination.layout, self.axes)] if goal.destination else []
        self.columns = _lies_across(self.wish, (n, m) if node.shape[-1] > 1 else (m, n))
        self.rows = m + n - self.columns
        self.sides = self.rows, self.columns
        self.formulas = [sides[side] for side in self.sides]
        self.lying = [
            _lies_across(sides[side].known(self.storage), (self.k, side)) for side in self.sides
        ]
        self._planes = cycle("xy")  # in turn, so that one can be written while the other works

    def _turned(self, grid: Grid, axis: int) -> Grid:
        """With the lowest local bits of this axis, and of no other, in the lanes and PEs."""
        inner = {(a, k): LOCAL for a, k, bit in grid.each_bit() if bit.level in _WITHIN}
        return choices.within_mab(grid.with_bits(inner), [axis], self.size // PES)

    def _blocked(self, grid: Grid) -> Grid:
        """Padded so that each axis of the product has a whole block in a MAB."""
        bits = [[LOCAL if bit.level in _WITHIN else bit for bit in own] for own in grid.bits]
        for axis in (*self.sides, self.k):
            bits[axis] += [LOCAL] * (bit_count(self.size) - bits[axis].count(LOCAL))
        return self._turned(Grid(self.shape, tuple(map(tuple, bits))), self.columns)

    def grids(self) -> list[Grid]:
        rows, columns, k, local = self.rows, self.columns, self.k, choices.all_local(self.shape)

        def spread(grid: Grid, axes: Sequence[int], order: Sequence[GridBit]) -> Grid:
            whole = [choices.local_positions(grid, [axis]) for axis in (*axes, *self.batch[::-1])]
            blocks = [bit_count(self.size)] * len(axes) + [0] * len(self.batch)
            positions = [p for own, skip in zip(whole, blocks, strict=True) for p in own[skip:]]
            return choices.dealt(grid, positions, order)

        found = []
        for layout, axes in (
            *(x for each in self.formulas for x in each.known(self.storage)),
            *self.wish,
        ):
            if grid := choices.taken_from(self.shape, layout, axes):
                lacking = [axis for axis in (columns, rows) if axis not in axes]
                found += [grid, spread(grid, lacking, choices.ORDERS[1])]
        for axes in (
            (k, rows, columns),
            (k, columns, rows),
            (columns, rows, k),
            (rows, columns),
            (rows,),
        ):
            found += [spread(local, axes, order) for order in choices.ORDERS[:2]]
        return list(dict.fromkeys(map(self._blocked, found)))

    def operand_grids(self, grid: Grid) -> list[Grid]:
        return [self._turned(grid, axis) for axis in self.lying]

    def direct(self, grid: Grid) -> Addressing | None:
        """The four sums of halves are stored together, which takes two aligned long words."""
        reach = super().direct(grid)
        if reach and self.letter == "h":
            offsets = (reach.base, *(offset for _, _, offset in reach.offsets))
            return None if reach.parts != (0, 2) or any(x % BUS_WORDS for x in offsets) else reach
        return reach

    def steps(self, grid: Grid) -> int:
        passing = -(-grid.slot_count([self.rows]) // CYCLES)
        depth = -(-grid.slot_count([self.k]) // self.size) * grid.slot_count(self.batch)
        loading = self.size // CYCLES * (1 if self.lying[1] == self.k else 2) * -(-passing // _SUMS)
        twice = 2 if self.letter in "df" else 1
        return depth * (grid.slot_count([self.columns]) * twice * (passing + loading) + passing)

    def run(self, grid: Grid) -> None:
        evaluators, reach = self.begin(grid)
        starts, across = grid.starts(self.rows), self._turned(grid, self.rows)
        columns = _chunks(across.starts(self.columns), self.size)
        for slot, rows, first in product(
            grid.slots(self.batch), _chunks(starts, _SUMS * CYCLES), range(0, len(columns), _BLOCKS)
        ):
            self._tile(evaluators, reach, slot, rows, columns[first : first + _BLOCKS])

    def _tile(
        self,
        evaluators: Sequence[Evaluator],
        reach: Addressing,
        slot: Slot,
        rows: Sequence[int],
        blocks: Sequence[Sequence[int]],
    ) -> None:
        code, letter = self.code, self.letter
        sums: dict[tuple[int, int], LaneValue] = {}
        depths = self._turned(evaluators[0].grid, self.rows).starts(self.k)
        for number, depth in enumerate(_chunks(depths, self.size)):
            if number % _SUMS == 0:
                code.forget()
            passing = list(self._block_floats(evaluators[0], self.rows, slot, rows, depth))
            for j, block in enumerate(blocks):
                matrix = list(self._block_floats(evaluators[1], self.columns, slot, block, depth))
                # A product of singles takes the first word of each PE, so the second comes after.
                for odd in range(2 if letter == "f" else 1):
                    plane, turn = f"$l{next(self._planes)}", self.arithmetic.swapped
                    for row, x in zip(range(0, self.size, CYCLES), cycle(matrix)):
                        code.emit(f"{letter}mwrite", [str(turn(x) if odd else x)], f"{plane}{row}")
                    for i, x in enumerate(passing):
                        x = turn(x) if odd else x
                        sums[i, j] = self._multiply(plane, x, sums.get((i, j)))
        for (i, j), total in sums.items():
            corner = _at(slot, self.columns, blocks[j][0])
            vector = vectors([_at(corner, self.rows, start) for start in rows])[i]
            place = reach.operand(vector, length=BUS_WORDS if letter == "h" else 2)
            if spare := CYCLES - len({*vector}):  # a transposed block has padding in those cycles
                place += f"/{'ll' * (letter == 'h')}{'1' * (CYCLES - spare)}{'0' * spare}"
            code.store(total, place)

    def _multiply(self, plane: str, x: LaneValue, total: LaneValue | None) -> LaneValue:
        code, letter = self.code, self.letter
        opcode, addend = (f"{letter}mfma", [total]) if total else (f"{letter}mmul", [])
        if letter == "d":  # two rows of the matrix at a time
            return code.afresh("dmfmad", plane, x, code.afresh(opcode + "u", plane, x, *addend))
        return code.afresh(opcode, plane, x, *addend)

    def _block_floats(
        self, evaluate: Evaluator, side: int, slot: Slot, rows: Sequence[int], depth: Sequence[int]
    ) -> Iterator[LaneValue]:
        """Four rows at a time, each with one block of k across the MAB."""
        code, a = self.code, Arithmetic(self.code, evaluate.formula.root.node.dtype)
        opcode = f"hbfn/{BLOCK_BITS['h']}" if self.letter == "h" else f"{self.letter}bfn"
        if choices.PE[0] in evaluate.grid.bits[self.k]:
            slot = _at(slot, self.k, depth[0])
            for vector in vectors([_at(slot, side, start) for start in rows]):
                x = evaluate.inside(a, evaluate(vector)[0], 0, self.k, [depth[0]] * CYCLES, 0)
                yield code.compute(opcode, code.plain(a.value(x)))
            return
        end = self.shape[self.k]
        depth = [*depth, *[end] * (self.size - len(depth))]
        for block in _chunks(rows, self.size):
            plane, corner = next(self._planes), _at(slot, side, block[0])
            for row, starts in zip(
                range(0, self.size, CYCLES), _chunks(depth, CYCLES), strict=True
            ):
                x = 0
                if starts[0] < end:
                    (vector,) = vectors([_at(corner, self.k, k) for k in starts if k < end])
                    x = evaluate.inside(a, evaluate(vector)[0], 0, self.k, starts, 0)
                code.emit(f"{self.letter}mwrite", [str(a.value(x))], f"$l{plane}{row}")
            yield from (code.afresh(opcode, x) for x in self._transposed(plane, len(block)))

    def _transposed(self, plane: str, count: int) -> Iterator[LaneValue]:
        code = self.code
        for first in range(0, count, CYCLES):
            if self.letter != "h":
                yield code.afresh(f"{self.letter}mread", f"$l{plane}{first}")
            elif first % _WIDE == 0:  # two columns in each cycle
                with code.emitter.memory.scratch("s", _WIDE) as base:
                    code.emit("hmread", [f"$ll{plane}{first}"], f"$lls{2 * base}v")
                    for k in range(first, min(count, first + _WIDE), CYCLES):
                        yield LaneValue(f"$ls{2 * (base + k - first)}v")

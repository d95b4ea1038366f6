"""Blocks for the matrix unit.

What a tile leaves local is cut into blocks of the matrix register's size. The unit wants the summed
axis across the lanes and PEs of a MAB, so an operand that lies the other way is first transposed by
a matrix register. One factor's blocks become the matrix, and the rows of the other pass by, four to
a step. Their sums stay in registers until the tile's last block along the summed axes.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, product, tee
from typing import TypeVar

from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.formats import BLOCK_BITS
from vsm.arch.statements import Operand
from vsm.compiler.lanes.code import Arithmetic, LaneOperand, LaneValue
from vsm.compiler.layout.mapping import SUMS, classes, matrix_size, operand_shardings, turned
from vsm.compiler.layout.sharding import Slot, Vector, vectors
from vsm.compiler.layout.steps import result_axes
from vsm.compiler.machine.blocks import cycle_mask, in_pe_memory
from vsm.compiler.select.evaluator import Evaluator, Frame
from vsm.compiler.select.task import Phase
from vsm.compiler.tensor.form import PRECISIONS
from vsm.compiler.tensor.fusion import Group

_Item = TypeVar("_Item")
_MATRICES = 4  # that share the block floats of the passing rows
_WIDE = CYCLES * BUS_WORDS // 2  # the columns of halves that one step reads


def _chunks(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[k : k + size] for k in range(0, len(items), size)]


def _at(slot: Slot, axis: int | None, start: int) -> Slot:
    return slot if axis is None else (*slot[:axis], start, *slot[axis + 1 :])


def _added(*slots: Slot) -> Slot:
    return tuple(map(sum, zip(*slots, strict=True)))


class Product:
    def __init__(self, group: Group, frame: Frame) -> None:
        self.group, self.frame, self.code, self.task = group, frame, frame.code, frame.task
        self.sharding, roles = self.task.mapping
        assert roles
        self.roles, self.size, self.letter = (
            roles,
            matrix_size(group),
            PRECISIONS[group.precision].letter,
        )
        self.a = Arithmetic(self.code, group.node.dtype)
        shardings = operand_shardings(group, self.task.mapping)
        self.evaluators = [
            *map(Evaluator, group.formulas, shardings, self.task.leaves, [frame] * 2)
        ]
        self._planes = cycle("xy")  # in turn, so that one can be written while the other works

    def _blocks(self, axis: int | None, others: Sequence[int]) -> list[list[Slot]]:
        """The slots of these axes, in blocks of the matrix's size along the first."""
        flat = turned(self.sharding, None, self.size)
        chunks = [[0]] if axis is None else _chunks(flat.starts(axis), self.size)
        corners = flat.slots([k for k in others if k != axis])
        return [[_at(corner, axis, start) for start in own] for corner in corners for own in chunks]

    def run(self) -> None:
        roles = self.roles
        rows, columns, batch = classes(self.group, roles)
        lying = roles.lying[1 - roles.stationary]
        if lying == roles.depth:
            passing = _chunks(self.sharding.slots(rows), CYCLES)
        else:
            passing = [each for own in self._blocks(lying, rows) for each in _chunks(own, CYCLES)]
        matrices = self._blocks(roles.column, columns)
        together = max(1, min(_MATRICES, SUMS // len(passing)))
        for slot, own, blocks in product(
            self.sharding.slots(batch), _chunks(passing, SUMS), _chunks(matrices, together)
        ):
            self._tile(slot, own, blocks)

    def _result(self, slots: Sequence[Slot], written: bool) -> Operand:
        assert self.task.result
        axes, length = result_axes(self.group), BUS_WORDS if self.letter == "h" else 2
        (vector,) = vectors([tuple(0 if k is None else slot[k] for k in axes) for slot in slots])
        # A transposed block has padding in the cycles that are left over.
        mask = cycle_mask((k < len(slots) for k in range(CYCLES)), length) if written else None
        return self.frame.operand(self.task.result, vector, length=length)._replace(mask=mask)

    def _tile(
        self, slot: Slot, rows: Sequence[Sequence[Slot]], blocks: Sequence[Sequence[Slot]]
    ) -> None:
        code, phase, stationary = self.code, self.task.phase, self.roles.stationary
        places = {
            (i, j): [_added(slot, block[0], row) for row in own]
            for (j, block), (i, own) in product(enumerate(blocks), enumerate(rows))
        }
        sums = {
            key: LaneValue(self._result(own, False))
            for key, own in places.items()
            if phase is Phase.ADD
        }
        depths = (
            self._blocks(self.roles.depth, self.group.summed) if phase is not Phase.CLEAR else []
        )
        for depth in depths:
            code.forget()
            own = [_added(slot, each) for each in depth]
            passing = self._block_floats(1 - stationary, rows, own)
            if self.roles.lying[1 - stationary] != self.roles.depth:
                passing = iter(list(passing))  # before the matrix registers get other work
            passes = iter(tee(passing, 2 * len(blocks)))
            for j, block in enumerate(blocks):
                matrix = list(self._block_floats(stationary, _chunks(block, CYCLES), own))
                # A product of singles takes the first word of each PE, so the second comes after.
                for odd in range(2 if self.letter == "f" else 1):
                    plane = next(self._planes)
                    for row, x in zip(range(0, self.size, CYCLES), cycle(matrix)):
                        self._write(plane, row, self.a.swapped(x) if odd else x)
                    for i, x in enumerate(next(passes)):
                        sums[i, j] = self._multiply(
                            plane, self.a.swapped(x) if odd else x, sums.get((i, j))
                        )
        for key, own in places.items():
            output = self._result(own, True)
            code.store(sums[key], output) if sums else code.emit("zero", [], output)

    def _write(self, plane: str, row: int, x: LaneValue) -> None:
        self.code.emit(f"{self.letter}mwrite", [x], Operand(plane, 2, (row,)))

    def _multiply(self, plane: str, x: LaneValue, total: LaneValue | None) -> LaneValue:
        code, letter, matrix = self.code, self.letter, Operand(plane, 2)
        mnemonic, addend = (f"{letter}mfma", [total]) if total else (f"{letter}mmul", [])
        if letter == "d":  # two rows of the matrix at a time
            return code.afresh("dmfmad", matrix, x, code.afresh(mnemonic + "u", matrix, x, *addend))
        return code.afresh(mnemonic, matrix, x, *addend)

    def _factor(self, evaluate: Evaluator, vector: Vector, slots: Vector) -> LaneOperand:
        """At `vector`, with zeros where `slots` are padding of the summed axes."""
        a = Arithmetic(self.code, evaluate.formula.root.node.dtype)
        return evaluate.padded(
            a, evaluate(vector)[0], 0, evaluate.real(a, self.group.summed, slots, 0)
        )

    def _converted(self, x: LaneValue | Operand) -> LaneValue:
        mnemonic = f"{self.letter}bfn"
        return self.code.afresh(mnemonic, x, value=BLOCK_BITS["h"] if self.letter == "h" else 0)

    def _singles(self, evaluate: Evaluator, vector: Vector) -> Operand | None:
        """Where the factor is singles that become halves: those, which `hbfn` can round itself."""
        root, inputs = evaluate.formula.root, evaluate.formula.inputs
        if self.letter != "h" or root not in inputs or root.node.op != "cast":
            return None
        a = Arithmetic(self.code, inputs[root][0].node.dtype)
        if a.letter != "f" or evaluate.real(a, self.group.summed, vector, 0) != 1:
            return None
        (parts,) = evaluate.values(vector, inputs[root])
        return self.code.pair(*map(a.value, parts))._replace(convert="r")

    def _block_floats(
        self, factor: int, rows: Sequence[Sequence[Slot]], depth: Sequence[Slot]
    ) -> Iterator[LaneValue]:
        """For each four rows, with one block of the summed axis across the MAB."""
        evaluate, lying, k = self.evaluators[factor], self.roles.lying[factor], self.roles.depth
        a = Arithmetic(self.code, evaluate.formula.root.node.dtype)
        if lying == k:
            for own in rows:
                (vector,) = vectors([_added(row, depth[0]) for row in own])
                singles = self._singles(evaluate, vector)
                yield self._converted(
                    singles or self.code.plain(a.value(self._factor(evaluate, vector, vector)))
                )
            return
        beyond = _at(depth[0], k, self.sharding.shape[k])
        firsts = {block[0] for block in self._blocks(lying, range(len(depth[0])))}
        starts = [n for n, own in enumerate(rows) if own[0] in firsts]
        for first, end in zip(starts, (*starts[1:], len(rows)), strict=True):
            plane, corner = next(self._planes), rows[first][0]
            for row in range(0, self.size, CYCLES):
                x: LaneOperand = 0
                if own := [_added(corner, each) for each in depth[row : row + CYCLES]]:
                    slots = (*own, *[_added(corner, beyond)] * CYCLES)[:CYCLES]
                    x = self._factor(evaluate, vectors(own)[0], slots)
                self._write(plane, row, a.value(x))
            yield from map(self._converted, self._transposed(plane, end - first))

    def _transposed(self, plane: str, count: int) -> Iterator[LaneValue]:
        """So many vectors of a matrix register's columns."""
        code = self.code
        for first in range(0, CYCLES * count, CYCLES):
            if self.letter != "h":
                yield code.afresh(f"{self.letter}mread", Operand(plane, 2, (first,)))
            elif first % _WIDE == 0:  # two columns in each cycle
                place, start = code.block.registers(_WIDE)
                both = in_pe_memory(place, range(start, start + 2 * _WIDE, BUS_WORDS), BUS_WORDS)
                code.emit("hmread", [Operand(plane, BUS_WORDS, (first,))], both)
                for k in range(0, min(CYCLES * count - first, _WIDE), CYCLES):
                    yield LaneValue(
                        in_pe_memory(place, range(start + 2 * k, start + 2 * (k + CYCLES), 2))
                    )

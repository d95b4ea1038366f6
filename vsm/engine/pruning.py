"""The smallest part of the chip that gives a whole program's results, faults included.

A level of the hierarchy needs the indices that are observed and those that send data across it.
If a fault can depend on data, the level also needs every index whose data may differ from the rest.
"""

from collections.abc import Iterable, Sequence

from vsm import isa
from vsm.engine import l1bm
from vsm.engine.cells import ALL, Cells, location_array
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.isa import COLLECT, EMIT, FORWARDS, PLACES, SPOILABLE
from vsm.isa.chip import LEVELS, depth
from vsm.isa.statements import DebugGet, DebugSet, Expression, Move, Statement, Step
from vsm.isa.transfers import groups_of, l1bm_streams, l2bs_of

_GROUP, _L2B, _L1B, _MAB = range(4)
_CONSTANT_LEVELS = {"l2bid": (_GROUP, _L2B), "l1bid": (_L1B,), "mabid": (_MAB,), "peid": (_MAB,)}


class Needs:
    """What is known so far about each level."""

    def __init__(self) -> None:
        self.indices: list[set[int]] = [set() for _ in WHOLE_CHIP]
        self.varying: set[int] = set()  # the levels whose members may hold different data
        self.may_fault = False

    def copy(self) -> "Needs":
        twin = Needs()
        twin.indices = [set(each) for each in self.indices]
        twin.varying, twin.may_fault = set(self.varying), self.may_fault
        return twin

    def observe(self, cells: Cells) -> None:
        if cells.place not in ("p", "d"):
            for level in range(min(depth(PLACES[cells.place].level), len(WHOLE_CHIP))):
                seen = set(cells.locations[:, level].tolist())
                self.indices[level].update(WHOLE_CHIP[level] if ALL in seen else seen)

    def load(self, cells: Cells) -> None:
        """Notes that the cells are written from outside."""
        if cells.place not in ("p", "d"):
            given = (cells.locations[:, : len(WHOLE_CHIP)] != ALL).any(axis=0)
            self.varying.update(level for level in range(len(WHOLE_CHIP)) if given[level])

    def dirty(self) -> None:
        self.varying.update(range(len(WHOLE_CHIP)))

    def program(self, statements: Sequence[Statement]) -> None:
        steps: set[Step] = set()
        moves: set[Move] = set()
        targets: dict[tuple[bool, str], set[tuple[int | None, ...]]] = {}
        for each in statements:
            if type(each) is Step:
                steps.add(each)
            elif type(each) is Move:
                moves.add(each)
            elif isinstance(each, DebugGet | DebugSet):
                targets.setdefault((type(each) is DebugGet, each.target.place), set()).add(
                    each.target.location
                )
        for (observed, place), locations in targets.items():
            array = location_array(list(locations))
            (self.observe if observed else self.load)(Cells(place, 2, array[:, 0], array))
        for move in moves:
            self._move(move)
        expressions = [expression for step in steps for expression in step.expressions]
        for expression in expressions:
            self._expression(expression)
        if any(each.is_product for each in expressions):
            self.may_fault = True
        elif any(_stores_forward_by_flags(each) for each in expressions):
            self.may_fault |= _stores_invalid_by_flags(statements)

    def _move(self, move: Move) -> None:
        if move.source.place == "c":
            self.indices[_GROUP].update(groups_of(move.source))
            self.indices[_L2B].update(l2bs_of(move.source))
        elif move.destination.place == "c":
            self.varying.update((_GROUP, _L2B))

    def _expression(self, expression: Expression) -> None:
        opcode = expression.opcode
        for operand in expression.inputs:
            self.varying.update(_CONSTANT_LEVELS.get(operand.place, ()))
        if opcode.unit == COLLECT:
            self.indices[_MAB].update(l1bm.senders(expression))
        if opcode.unit in (COLLECT, EMIT) and l1bm_streams(opcode) > 1:
            self.varying.add(_MAB)
        if expression.turnaround:
            self.indices[_MAB].add(0)  # whose `$lbf` overwrites the register
        if opcode.unit != isa.L2BM:
            return
        if opcode.row["agent"] == "DARS":
            self.indices[_GROUP].update(WHOLE_CHIP.groups)
            self.indices[_L2B].add(expression.inputs[0].l2b or 0)
        elif opcode.row["agent"] != "DOWN":
            self.indices[_L1B].update(expression.l1bs.members)
        broadcast = opcode.name == "l2bmb" and len(expression.l1bs.members) == LEVELS["b"]
        if opcode.row["destination"] == "b" and not broadcast:
            self.varying.add(_L1B)

    def shape(self) -> Shape:
        levels = []
        for level, indices in enumerate(self.indices):
            if self.may_fault:  # member 0 stands for its equals, and is the one a fault names
                indices = set(WHOLE_CHIP[level]) if level in self.varying else indices | {0}
            levels.append(tuple(sorted(indices)) or (0,))
        return Shape(*levels)


def _stores_forward_by_flags(expression: Expression) -> bool:
    return any(operand.place in SPOILABLE for operand in expression.inputs) and any(
        output.mask and output.mask.variable for output in expression.outputs
    )


def _stores_invalid_by_flags(statements: Iterable[Statement]) -> bool:
    """Whether a mask entry decides if an invalid forwarded value is stored."""
    invalid = SPOILABLE
    for step in statements:
        if type(step) is Step and not step.idle:
            spoiled = [e for e in step.expressions if any(o.place in invalid for o in e.inputs)]
            if any(map(_stores_forward_by_flags, spoiled)):
                return True
            if step.updates:
                valid = [
                    FORWARDS.get(each.unit) for each in step.expressions if each not in spoiled
                ]
                invalid = SPOILABLE.difference(valid)
    return False

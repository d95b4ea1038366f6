"""A chain of lane-wise nodes, evaluated vector by vector with no tensor in between."""

from collections import Counter
from collections.abc import Container, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from vsm.compiler import graph
from vsm.compiler.back.grid import LOCAL, Addressing, Grid, GridBit, Vector, bit_count, level_bits
from vsm.compiler.back.storage import Pricing, Storage
from vsm.compiler.graph import Axes, TensorNode
from vsm.compiler.lanes.casts import cast
from vsm.compiler.lanes.code import WORD, Arithmetic, Code, LaneOperand, LaneValue
from vsm.compiler.lanes.operations import IN_WORDS, OPERATIONS, Meanings
from vsm.compiler.planner import ChipLayout
from vsm.tensors.layout import LANE, SPLITS

_NUMBERS = {"L2B": "$l2bid", "L1B": "$l1bid", "MAB": "$mabid", "PE": "$subpeid"}
_LONG = 16  # about the steps of an operation that is a whole sequence


class Term(NamedTuple):
    """A node, and the axes of the grid that it runs along."""

    node: TensorNode
    axes: Axes

    @property
    def inputs(self) -> list["Term"]:
        node = self.node
        axes = graph.through(node.detail, self.axes) if node.op == graph.VIEW else self.axes
        return [Term(each, axes) for each in node.inputs]


class Formula:
    """All that a term depends on, down to the nodes that are `stored`."""

    def __init__(self, root: Term, stored: Container[TensorNode]) -> None:
        self.root = root
        self.terms = graph.inputs_first([root], lambda t: [] if t.node in stored else t.inputs)
        self.leaves = [term for term in self.terms if term.node in stored]

    @property
    def lanes(self) -> int:
        """As many as its narrowest tensor in memory has."""
        return max(term.node.dtype.lanes for term in (self.root, *self.leaves))

    def known(self, storage: Storage) -> list[tuple[ChipLayout, Axes]]:
        """The layouts of the largest operands."""
        largest = sorted(self.leaves, key=lambda term: -term.node.size)[:2]
        return [(held.own_layout, axes) for node, axes in largest for held in storage[node][-2:]]

    def steps(self, grid: Grid) -> int:
        """Roughly, for one vector."""
        total = 0
        for node, _ in self.terms:
            is_long = (node.op, node.dtype.kind == "float") in IN_WORDS
            weight = _LONG * node.dtype.width // WORD if is_long else node.op in OPERATIONS
            total += weight * grid.parts(node.dtype.width)
        broadcast = sum(grid.lane_axis not in (None, *axes) for _, axes in self.leaves)
        return max(total + broadcast, len(self.leaves), 1)

    def price(self, grid: Grid, storage: Storage, pricing: Pricing) -> float:
        """Of bringing the operands."""
        return sum(storage.operand_price(*term, grid, pricing) for term in self.leaves)

    def extent(self, grid: Grid, storage: Storage) -> int:
        """The long words of each PE that are needed for that."""
        return sum(
            grid.layout(axes, node.dtype.width).extent
            for node, axes in self.leaves
            if not any(grid.reads(held, axes) and not storage.owns(held) for held in storage[node])
        )


def own_index(a: Arithmetic, grid: Grid, axis: int, part: int) -> LaneOperand:
    """What the lane and the PE's own numbers add to a slot along one axis."""
    terms: list[LaneValue] = []
    # In a run of bits, the stride of each is the same multiple of its weight in the index.
    runs = groupby(grid.each_bit([axis]), lambda x: (x[2].level, x[1] - bit_count(x[2].stride)))
    for (level, shift), run in runs:
        if level in SPLITS:
            number, mask = LaneValue(_NUMBERS[level]), sum(bit.stride for _, _, bit in run)
            if mask != SPLITS[level][0] - 1 or not shift:
                number = a.alu("and", number, mask)
            terms.append(
                a.alu("lsl" if shift > 0 else "lsr", number, abs(shift)) if shift else number
            )
    weights = [(bit.stride, 1 << k) for _, k, bit in grid.each_bit([axis]) if bit.level == LANE]
    lanes = range(part * a.dtype.lanes, (part + 1) * a.dtype.lanes)
    if any(numbers := [sum(w for stride, w in weights if lane & stride) for lane in lanes]):
        terms.append(a.lanes(numbers))
    return reduce(a.add, terms) if terms else 0


def plus_by_cycle(a: Arithmetic, x: LaneOperand, numbers: Sequence[int]) -> LaneOperand:
    """The pattern of the four cycles is kept apart from its start, since it tends to recur."""
    least = min(numbers)
    for each in ([number - least for number in numbers], [least] * len(numbers)):
        if any(each):
            pattern = a.code.by_cycle(list(map(a.value, each)))
            x = a.add(x, pattern) if x else pattern
    return x


class Evaluator:
    """A formula on a grid, with its operands in place."""

    def __init__(
        self, formula: Formula, grid: Grid, storage: Storage, code: Code, meanings: Meanings
    ) -> None:
        self.formula, self.grid, self.code = formula, grid, code
        self._meanings = meanings
        self._operands = {term: storage.operand(*term, grid) for term in formula.leaves}
        inner = [term for term in formula.terms if term not in self._operands]
        uses = Counter(each for term in inner for each in term.inputs)
        # A product of floats that only goes into a sum is left to that sum's `fma`.
        self._fused: dict[Term, int] = {}
        for term in inner:
            if term.node.op in ("add", "subtract") and term.node.dtype.kind == "float":
                for k, each in enumerate(term.inputs):
                    if each.node.op == "multiply" and uses[each] == 1 and each in inner:
                        self._fused[term] = k
        self._skipped = {term.inputs[k] for term, k in self._fused.items()}

    @property
    def copies(self) -> frozenset[GridBit]:
        """The idle members that come to the same results."""
        found = {bit for level in SPLITS for bit in level_bits(level)} - self.grid.members()
        return frozenset(found.intersection(*(held.copies for held, _ in self._operands.values())))

    def __call__(self, vector: Vector) -> list[LaneOperand]:
        """The parts of the root at four slots."""
        values: dict[Term, list[LaneOperand]] = {}
        for term in self.formula.terms:
            if term in self._operands:
                values[term] = self._load(term, vector)
            elif term not in self._skipped:
                values[term] = self._compute(term, vector, values)
        return values[self.formula.root]

    def _load(self, term: Term, vector: Vector) -> list[LaneOperand]:
        (held, reach), grid = self._operands[term], self.grid
        a, parts = Arithmetic(self.code, term.node.dtype), grid.parts(term.node.dtype.width)
        if grid.lane_axis in (None, *term.axes) or a.dtype.lanes == 1:
            return [LaneValue(reach.operand(vector, part)) for part in range(parts)]
        if GridBit(LANE, 1) in held.copies:
            return [LaneValue(reach.operand(vector))] * parts
        word = LaneValue(reach.operand(vector, length=1))  # with zeros after it
        if a.width < WORD:
            word = a.whole.alu("and", word, -1 << 64 - a.width)
            word = a.signed.alu("or", word, a.whole.alu("lsr", word, a.width))
        join = a.add if a.letter == "f" else lambda x, y: a.signed.alu("or", x, y)
        return [join(a.swapped(word), word)] * parts

    def _compute(
        self, term: Term, vector: Vector, values: dict[Term, list[LaneOperand]]
    ) -> list[Any]:
        node, parts = term.node, self.grid.parts(term.node.dtype.width)
        own = Arithmetic(self.code, node.dtype)
        if node.op == graph.SCALAR:
            return [node.detail] * parts
        if node.op == graph.IOTA:
            axis = term.axes[node.detail]
            if axis is None:
                return [0] * parts
            indices = (own_index(own, self.grid, axis, part) for part in range(parts))
            return [plus_by_cycle(own, each, [slot[axis] for slot in vector]) for each in indices]
        if node.op == graph.VIEW:
            return values[term.inputs[0]]
        a = Arithmetic(self.code, node.inputs[-1].dtype)
        self.code.note(node.op)
        if node.op == "cast":
            return cast(a, own, list(map(a.value, values[term.inputs[0]])), parts)
        if term not in self._fused:
            inputs = zip(*(values[each] for each in term.inputs), strict=True)
            return [self._meanings[node.op](a, *each) for each in inputs]
        k, found = self._fused[term], []
        operands = (*term.inputs[k].inputs, term.inputs[1 - k])
        for x, y, addend in zip(*(values[each] for each in operands), strict=True):
            if node.op == "subtract":
                x, addend = (a.negative(x), addend) if k else (x, a.negative(addend))
            found.append(a.fma(x, y, addend))
        return found

    def inside(
        self,
        a: Arithmetic,
        x: LaneOperand,
        fill: float,
        axis: int,
        starts: Sequence[int],
        part: int,
    ) -> LaneOperand:
        """x, with `fill` in the padding of one axis. `starts` are the slots of the four cycles."""
        grid, size, whole = (
            self.grid,
            self.grid.shape[axis],
            Arithmetic(a.code, graph.SIGNED[a.width]),
        )
        most = sum(1 << k for _, k, bit in grid.each_bit([axis]) if bit != LOCAL)
        if max(starts) + most < size:
            return x
        self.code.note("padding")
        room = self.code.by_cycle([whole.value(min(size - start, most + 1)) for start in starts])
        return a.select(whole.flags("max", own_index(whole, grid, axis, part), room), fill, x)


def store(a: Arithmetic, values: Sequence[LaneOperand], reach: Addressing, vector: Vector) -> None:
    for part, value in enumerate(values):
        a.code.store(a.value(value), reach.operand(vector, part))

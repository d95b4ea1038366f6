"""A formula, evaluated vector by vector with no tensor in between."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import Any

from vsm.arch.chip import CYCLES
from vsm.arch.statements import Operand
from vsm.compiler.lanes.casts import cast
from vsm.compiler.lanes.code import WORD, Arithmetic, Code, LaneCondition, LaneOperand, LaneValue
from vsm.compiler.lanes.operations import OPERATIONS
from vsm.compiler.layout.sharding import Sharding, Slot, Vector, bit_count
from vsm.compiler.machine.blocks import BlockBuilder, in_pe_memory
from vsm.compiler.select.task import Access, Leaf, Parameter, Task
from vsm.compiler.tensor import form
from vsm.compiler.tensor.fusion import Formula, Term
from vsm.compiler.tensor.index import Affine, axes_of, composed
from vsm.tensors.layout import LANE, SPLITS

_NUMBERS = {"L2B": "l2bid", "L1B": "l1bid", "MAB": "mabid", "PE": "subpeid"}
PARAMETERS = "n"  # their memory


class Frame:
    """A block in the making, with the slots of its task."""

    def __init__(self, task: Task, registers: tuple[str, int]) -> None:
        self.task, self.code = task, Code(BlockBuilder(registers))
        self.starts = [self.code.block.slot(place) for place in task.places]
        self.parameters: dict[Parameter, int] = {}

    def words(self, access: Access, slots: Sequence[Slot], part: int = 0) -> list[int]:
        return [self.starts[access.slot] + access.addressing.word(slot, part) for slot in slots]

    def operand(
        self, access: Access, slots: Sequence[Slot], part: int = 0, length: int = 0
    ) -> Operand:
        """`length` is in words; by default that of one slot."""
        own = length or (1 if access.addressing.by_word else 2)
        return in_pe_memory(access.addressing.place, self.words(access, slots, part), own)

    def origin(self, index: Affine) -> tuple[int, int, int]:
        """What the loops add to it: in every iteration, and at least and at most beyond that."""
        fixed = least = most = 0
        for loop, trips in self.task.trips:
            stride = dict(index.terms).get(loop.axis, 0) << loop.first
            fixed, rest = fixed + stride * trips.start, stride * (len(trips) - 1)
            least, most = least + min(rest, 0), most + max(rest, 0)
        return fixed, least, most

    def counted(self, a: Arithmetic, index: Affine) -> LaneOperand:
        """That rest, at run time."""
        coefficients = dict(index.terms)
        loops = (loop for loop, trips in self.task.trips if len(trips) > 1)
        strides = tuple(
            (x, coefficients[x.axis] << x.first) for x in loops if x.axis in coefficients
        )
        if not strides:
            return 0
        if (parameter := Parameter(a.dtype, strides)) not in self.parameters:
            self.parameters[parameter] = self.code.block.slot(PARAMETERS)
        return self.code.compute(
            "lpassa", in_pe_memory(PARAMETERS, [self.parameters[parameter]] * CYCLES)
        )


def _sum(a: Arithmetic, *terms: LaneOperand) -> LaneOperand:
    present = [each for each in terms if each != 0]
    return reduce(a.add, present) if present else 0


def _own_index(a: Arithmetic, sharding: Sharding, axis: int, part: int) -> LaneOperand:
    """What the lane and the PE's own numbers add to a slot along one axis."""
    terms: list[LaneOperand] = []
    # In a run of bits, the stride of each is the same multiple of its weight in the index.
    runs = groupby(sharding.each_bit([axis]), lambda x: (x[2].level, x[1] - bit_count(x[2].stride)))
    for (level, shift), run in runs:
        if level in SPLITS:
            number, mask = LaneValue(Operand(_NUMBERS[level])), sum(bit.stride for _, _, bit in run)
            if mask != SPLITS[level][0] - 1 or not shift:
                number = a.alu("and", number, mask)
            terms.append(
                a.alu("lsl" if shift > 0 else "lsr", number, abs(shift)) if shift else number
            )
    weights = [(bit.stride, 1 << k) for _, k, bit in sharding.each_bit([axis]) if bit.level == LANE]
    lanes = range(part * a.dtype.lanes, (part + 1) * a.dtype.lanes)
    if any(numbers := [sum(w for stride, w in weights if lane & stride) for lane in lanes]):
        terms.append(a.lanes(numbers))
    return _sum(a, *terms)


def _plus_by_cycle(a: Arithmetic, x: LaneOperand, numbers: Sequence[int]) -> LaneOperand:
    """The pattern of the four cycles is kept apart from its start, since it tends to recur."""
    least = min(numbers)
    for each in ([number - least for number in numbers], [least] * len(numbers)):
        if any(each):
            x = _sum(a, x, a.code.by_cycle(list(map(a.value, each))))
    return x


class Evaluator:
    """A formula on a sharding, with its operands in place."""

    def __init__(
        self, formula: Formula, sharding: Sharding, leaves: Sequence[Leaf], frame: Frame
    ) -> None:
        self.formula, self.sharding, self.frame, self.code = formula, sharding, frame, frame.code
        self._leaves = dict(zip(formula.leaves, leaves, strict=True))
        uses = Counter(each for inputs in formula.inputs.values() for each in inputs)
        # A product of floats that only goes into a sum is left to that sum's `fma`.
        self._fused: dict[Term, int] = {}
        for term, inputs in formula.inputs.items():
            if term.node.op in ("add", "subtract") and term.node.dtype.kind == "float":
                for k, each in enumerate(inputs):
                    if each.node.op == "multiply" and uses[each] == 1 and each in formula.inputs:
                        self._fused[term] = k
        self._skipped = {formula.inputs[term][k] for term, k in self._fused.items()}

    def values(self, vector: Vector, roots: Sequence[Term]) -> list[list[LaneOperand]]:
        """The parts of each of these terms, at four slots."""
        values: dict[Term, list[LaneOperand]] = {}
        for term in self.formula.terms:
            if all(each in values for each in roots):
                break
            if term in self._leaves:
                values[term] = self._load(term, vector)
            elif term not in self._skipped:
                values[term] = self._compute(term, vector, values)
        return [values[each] for each in roots]

    def __call__(self, vector: Vector) -> list[LaneOperand]:
        return self.values(vector, [self.formula.root])[0]

    def _read(self, places: Sequence[tuple[Access, Slot]], part: int, length: int = 0) -> LaneValue:
        """One slot in each cycle. Those in different memories take a statement for each."""
        frame, first = self.frame, places[0][0]
        if first.load:
            start = frame.starts[first.slot] + first.addressing.word(places[0][1]) // 2
            rate = (first.addressing.word(places[1][1]) - first.addressing.word(places[0][1])) // 2
            self.code.block.touch(start, CYCLES * rate, writes=False)
            return self.code.afresh(first.load, Operand("b", 2, (start,)))

        def port(access: Access) -> tuple[str, int]:
            return access.addressing.place, length or (1 if access.addressing.by_word else 2)

        words = [frame.words(access, [slot], part)[0] for access, slot in places]
        ports = [port(access) for access, _ in places]
        operands = {}
        for own in dict.fromkeys(ports):
            addresses = [
                x if p == own else words[ports.index(own)]
                for x, p in zip(words, ports, strict=True)
            ]
            operands[own] = LaneValue(in_pe_memory(own[0], addresses, own[1]))
        return self.code.by_cycle([operands[each] for each in ports])

    def _load(self, term: Term, vector: Vector) -> list[LaneOperand]:
        (footprint, accesses), sharding = self._leaves[term], self.sharding
        a, parts = Arithmetic(self.code, term.node.dtype), sharding.parts(term.node.dtype.width)
        found = [footprint.locate(term.index, slot) for slot in vector]
        if (some := next(filter(None, found), None)) is None:
            return [0] * parts  # a view outside its tensor is undefined
        places = [(accesses[number], slot) for number, slot in (each or some for each in found)]
        if sharding.lane_axis in (None, *axes_of(term.index)):
            return [self._read(places, part) for part in range(parts)]
        if a.dtype.lanes == 1 or all(access.has_lane_copies for access, _ in places):
            return [self._read(places, 0)] * parts
        word = self._read(places, 0, length=1)  # with zeros after it
        if a.width < WORD:
            word = a.whole.alu("and", word, -1 << 64 - a.width)
            word = a.signed.alu("or", word, a.whole.alu("lsr", word, a.width))
        join = a.add if a.letter == "f" else lambda x, y: a.signed.alu("or", x, y)
        return [join(a.swapped(word), word)] * parts

    def _varying(self, a: Arithmetic, index: Affine, part: int) -> LaneOperand:
        """The part of an index that is not the same in all PEs and iterations."""
        own = ((_own_index(a, self.sharding, axis, part), c) for axis, c in index.terms)
        scaled = (
            x if c == 1 or x == 0 else OPERATIONS["multiply"](a, x, a.bits(c)) for x, c in own
        )
        return _sum(a, *scaled, self.frame.counted(a, index))

    def _holds(
        self, a: Arithmetic, index: Affine, vector: Vector, part: int
    ) -> LaneCondition | int:
        """Whether the index is not negative. That is 0 or 1 if all PEs and cycles agree."""
        fixed, least, most = self.frame.origin(index)
        reaches = [c * self.sharding.reach(axis) for axis, c in index.terms]
        least, most = (
            least + sum(min(x, 0) for x in reaches),
            most + sum(max(x, 0) for x in reaches),
        )
        starts = [index.at(slot) + fixed for slot in vector]
        if min(starts) + least >= 0 or max(starts) + most < 0:
            return int(min(starts) + least >= 0)
        if all(c < 0 for _, c in index.terms):  # compared the other way round, it needs no sign
            limits = [
                a.value(min(start + 1, 1 - least) if start >= -most else 0) for start in starts
            ]
            own = self._varying(a, index.scaled(-1), part)
            return ~a.flags("max", own, self.code.by_cycle(limits))
        limits = [a.value(min(max(-start, least), most + 1)) for start in starts]
        return a.flags("max", self._varying(a, index, part), self.code.by_cycle(limits))

    def _inside(
        self, a: Arithmetic, indices: Sequence[Affine], vector: Vector, part: int
    ) -> LaneOperand:
        truths = [self._holds(a, each, vector, part) for each in indices]
        open_ones = [each for each in truths if isinstance(each, LaneCondition)]
        if 0 in truths or not open_ones:
            return int(0 not in truths)
        return reduce(lambda x, y: OPERATIONS["bitwise_and"](a, x, y), open_ones)  # type: ignore[arg-type, return-value]

    def _compute(
        self, term: Term, vector: Vector, values: dict[Term, list[LaneOperand]]
    ) -> list[Any]:
        node, parts = term.node, range(self.sharding.parts(term.node.dtype.width))
        own, inputs = Arithmetic(self.code, node.dtype), self.formula.inputs
        if node.op == form.SCALAR:
            return [node.detail] * len(parts)
        if node.op == form.INSIDE:
            return [self._inside(own, composed(node.detail, term.index), vector, k) for k in parts]
        if node.op == form.IOTA:
            index = node.detail.after(term.index)
            starts = [index.at(slot) + self.frame.origin(index)[0] for slot in vector]
            return [_plus_by_cycle(own, self._varying(own, index, k), starts) for k in parts]
        a = Arithmetic(self.code, node.inputs[-1].dtype)
        self.code.block.note(node.op)
        if node.op == "cast":
            return cast(a, own, list(map(a.value, values[inputs[term][0]])), len(parts))
        if term not in self._fused:
            operands = zip(*(values[each] for each in inputs[term]), strict=True)
            return [OPERATIONS[node.op](a, *each) for each in operands]
        k, found = self._fused[term], []
        terms = *inputs[inputs[term][k]], inputs[term][1 - k]
        for x, y, addend in zip(*(values[each] for each in terms), strict=True):
            if node.op == "subtract":
                x, addend = (a.negative(x), addend) if k else (x, a.negative(addend))
            found.append(a.fma(x, y, addend))
        return found

    def real(self, a: Arithmetic, axes: Sequence[int], vector: Vector, part: int) -> LaneOperand:
        """True where an element is no padding of these axes."""
        ends = [Affine.along(axis, -1, self.sharding.shape[axis] - 1) for axis in axes]
        return self._inside(a.signed, ends, vector, part)

    def padded(self, a: Arithmetic, x: LaneOperand, fill: float, truth: LaneOperand) -> LaneOperand:
        if truth != 1:
            self.code.block.note("padding")
        return OPERATIONS["where"](a, truth, x, fill)

"""Superword vectorisation: one expression in place of two that each use at most half of the bus.

A seed is a pair of like expressions whose outputs one operand can cover. The pairs that feed only
them are merged as well. Single words pair into long words, copies of long words into copies of two,
and expressions that need only one or two of their cycles, or mask the others, share the four
through address lists.

    iinc $m0v $n0v;  iinc $m4v $n4v    ->    iinc $lm0v $ln0v

The merged expression stands where the second one stood.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vsm.arch import ALU, MAU
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import NO_SPAN, Expression, Operand, Statement, Step, named
from vsm.ir import flow, rewrites
from vsm.ir.effects import bits, touched
from vsm.ir.ops import Access, Kind, Op
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.liveness import Liveness
from vsm.optimizer.analysis.names import namer
from vsm.optimizer.analysis.regions import BANKS
from vsm.optimizer.form import Block
from vsm.optimizer.rewrites.dead_code import rebuilt
from vsm.syntax import coissue

_REACH = 64  # statements between the two of a pair
_PARTNERS = 4  # that an expression tries
_DEPTH = 64  # of the pairs that feed one

Pair = tuple[int, int]  # of statements


class _BusSharing(NamedTuple):
    """How two expressions share the bus."""

    width: int  # of each half of a cycle, in words; 0 if they take whole cycles
    lanes: list[tuple[int, int]]  # for each half or cycle: which of the two, and its cycle there

    def joined(self, operands: Sequence[Operand], constraints: Constraints) -> Operand | None:
        """One operand that covers both, if their words lie that way."""
        addresses = [operands[side].addresses[cycle] for side, cycle in self.lanes]
        first, length = operands[0], 2 * self.width or operands[0].length
        if not (first.name or constraints.move_together(first.place, addresses)):
            return None
        if self.width:
            if addresses[1::2] != [each + self.width for each in addresses[::2]]:
                return None
            addresses = addresses[::2]
        elif length != operands[1].length:
            return None
        if first.memory != operands[1].memory or any(each % length for each in addresses):
            return None
        return first._replace(length=length, addresses=tuple(addresses), stride=None, span=NO_SPAN)

    def whole(self, name: str, part: Operand) -> Operand:
        """A new value that holds both of a pair of operands such as `part`."""
        return named(name, 2 * self.width or part.length)

    def gathered(self, whole: Operand) -> Operand:
        """The operand that reads `whole` after each of the two has written its own `part`."""
        addresses = tuple(whole.length * self.lanes.index(each) for each in self.lanes)
        return whole if self.width else whole._replace(addresses=addresses)

    def part(self, whole: Operand, side: int) -> Operand:
        """Where one of the two writes its cycles in `whole`. Unused cycles go past its end."""
        length, lanes = self.width or whole.length, self.lanes
        slots = (lanes.index((side, k)) if (side, k) in lanes else CYCLES for k in range(CYCLES))
        return whole._replace(length=length, addresses=tuple(length * slot for slot in slots))


Source = Operand | Pair | str  # of a pair's input: an operand, its writers, or how to gather it
Plans = dict[Pair, list[Source]]
_BY_OUTPUTS, _BY_COPIES = "second outputs of its writers", "two copies"


class _Vectorizer:
    def __init__(self, analysis: Liveness, gathers: bool) -> None:
        self.analysis, self.gathers = analysis, gathers
        self.groups: list[list[Statement]] = [[each] for each in analysis.block.statements]
        self.fresh = namer(analysis.block)
        self.writers = defaultdict[str, list[tuple[int, Op]]](list)
        self.readers = defaultdict[str, list[tuple[int, int]]](list)  # statement and input
        self.live = live_registers(analysis.program)
        for index, lowered in enumerate(analysis.program):
            for op in lowered.ops:
                for write in op.outputs:
                    self.writers[write.name].append((index, op))
                for position, read in enumerate(op.inputs):
                    self.readers[read.name].append((index, position))
        self.widths = list(map(self._width, range(len(self.groups))))
        self.changed: set[int] = set()

    def _width(self, index: int) -> int | None:
        """The `_BusSharing.width` with which the statement could pair; None if it cannot."""
        demands, step = self.analysis.demands[index], self.groups[index][0]
        if not isinstance(step, Step) or len(step.expressions) != 1 or len(demands) != 1:
            return None
        op, grid = demands[0].op, demands[0].grid
        if self.live[index] or self.live[index + 1] or op.flush or op.unit not in (ALU, MAU):
            return None
        sides = (*op.inputs, op.outputs[0])
        if len(step.expressions[0].outputs) > 1 or op.kind == Kind.LITERAL:
            return None
        if any(each.space not in BANKS or each.indexing for each in sides):
            return None
        is_half = len(self._cycles(index)) <= CYCLES // 2
        if mask := op.outputs[0].mask:  # the address list does what a fixed mask did
            return 0 if is_half and not mask.variable and op.outputs[0].width <= 2 else None
        if is_half:
            return 0
        if grid == flow.FIRST_WORDS and flow.lane_words(op) == 1:
            return 1
        long = all(each.width > 1 for each in op.inputs) and grid == flow.FIRST_LONG_WORDS
        return 2 if long and rewrites.is_copy(op) else None

    def _cycles(self, index: int) -> list[int]:
        grid = self.analysis.demands[index][0].grid
        return sorted({word // BUS_WORDS for word in bits(grid)})

    def _expression(self, index: int) -> Expression:
        expression = self.analysis.demands[index][0].op.expression
        assert expression
        return expression

    def _alike(self, pair: Pair) -> bool:
        first, second = pair
        if not 0 < second - first <= _REACH or not self.changed.isdisjoint(pair):
            return False
        if self.widths[first] is None or self.widths[first] != self.widths[second]:
            return False
        shapes = [
            (x.opcode, x.value, [(y.negate, y.convert) for y in x.inputs])
            for x in map(self._expression, pair)
        ]
        return shapes[0] == shapes[1]

    def _may_wait(self, access: Access, pair: Pair, writes: bool) -> bool:
        """Whether an access of the first statement may happen in the second."""
        cells = touched(access)
        return not any(
            other.memory == access.memory and touched(other) & cells
            for lowered in self.analysis.program[pair[0] + 1 : pair[1] + writes]
            for op in lowered.ops
            for other in (*op.outputs, *op.reads * writes)
        )

    def _sole_writer(self, operand: Operand) -> tuple[int, Op] | None:
        """The expression whose result the operand reads, cycle for cycle."""
        writers = self.writers[operand.name] if operand.name else []
        if len(writers) != 1 or writers[0][0] in self.changed:
            return None
        write = next(each for each in writers[0][1].outputs if each.name == operand.name)
        same = write.addresses == operand.addresses and len(set(write.addresses)) == CYCLES
        return writers[0] if same and not write.mask else None

    def _plan(self, pair: Pair, layout: _BusSharing, plans: Plans, banned: set[Pair]) -> bool:
        """Plans the pair and those that feed it. Only the seed may gather an input by copies."""
        if pair in plans:
            return True
        if pair in banned or len(plans) > _DEPTH or not self._alike(pair):
            return False
        needed = {(side, cycle) for side in (0, 1) for cycle in self._cycles(pair[side])}
        if self.widths[pair[0]] != layout.width or needed != set(layout.lanes):
            return False
        op, known = self.analysis.demands[pair[0]][0].op, len(plans)
        copies = not plans and self.gathers and op.unit == MAU and layout.width
        plans[pair] = plan = []
        for position, read in enumerate(op.inputs):
            operands = [self._expression(each).inputs[position] for each in pair]
            both = layout.joined(operands, self.analysis.constraints)
            direct = both if both and self._may_wait(read, pair, False) else None
            source = direct or self._from_writers(operands, layout, plans, banned)
            if not source and not (copies and _BY_COPIES not in plan):
                for each in list(plans)[known:]:
                    del plans[each]
                return False
            plan.append(source or _BY_COPIES)
        return True

    def _from_writers(
        self, operands: list[Operand], layout: _BusSharing, plans: Plans, banned: set[Pair]
    ) -> Source | None:
        first, second = map(self._sole_writer, operands)
        if not (first and second) or (
            not layout.width and operands[0].length != operands[1].length
        ):
            return None
        if first[0] == second[0]:
            fills = first[1].kind == Kind.LITERAL and _fills(first[1], operands[0], layout.width)
            return operands[0]._replace(length=2) if fills else None
        pair, length = (first[0], second[0]), layout.width or operands[0].length
        same = layout.width or all(x[1].outputs[0].width == length for x in (first, second))
        if same and self._plan(pair, layout, plans, banned):
            return pair
        fits = all(length in rewrites.output_lengths(op) for _, op in (first, second))
        stored = all(x.width >= length for _, op in (first, second) for x in op.outputs if x.name)
        return _BY_OUTPUTS if fits and stored else None

    def _misfit(self, seed: Pair, plans: Plans) -> Pair | None:
        """A pair that cannot merge, since something outside the plans reads one of its results."""
        fed = defaultdict[Pair, set[tuple[int, int]]](set)
        for pair, plan in plans.items():
            for position, source in enumerate(plan):
                if not isinstance(source, Operand | str):
                    fed[source].update((index, position) for index in pair)
        members = [index for pair in plans for index in pair]
        for pair in plans.keys() - {seed}:
            names = [self._expression(index).outputs[0].name for index in pair]
            if any(members.count(index) > 1 for index in pair):
                return pair
            if not all(fed[pair].issuperset(self.readers[name]) for name in names):
                return pair
        return None

    def _layout(self, seed: Pair, outputs: list[Operand]) -> _BusSharing:
        width = self.widths[seed[0]] or 0
        lanes = [(side, cycle) for side in (0, 1) for cycle in self._cycles(seed[side])]
        lanes.sort(key=lambda lane: outputs[lane[0]].addresses[lane[1]])
        return _BusSharing(width, lanes + lanes[-1:] * (CYCLES - len(lanes)))

    def _try(self, seed: Pair) -> bool:
        outputs = [self._expression(each).outputs[0]._replace(mask=None) for each in seed]
        layout = self._layout(seed, outputs)
        output, lanes = layout.joined(outputs, self.analysis.constraints), set(layout.lanes)
        if len({outputs[side].addresses[cycle] for side, cycle in lanes}) < len(lanes):
            return False
        if not output or (layout.width and {x.length for x in outputs} != {layout.width}):
            return False
        if not self._may_wait(self.analysis.demands[seed[0]][0].op.outputs[0], seed, True):
            return False
        plans: Plans = {}
        banned: set[Pair] = set()
        while self._plan(seed, layout, plans, banned):
            if not (misfit := self._misfit(seed, plans)):
                return self._apply(plans, layout, output)
            banned.add(misfit)
            plans.clear()
        return False

    def _apply(self, plans: Plans, layout: _BusSharing, output: Operand) -> bool:
        outputs = {x: layout.whole(self.fresh(), self._expression(x[0]).outputs[0]) for x in plans}
        outputs[next(iter(plans))] = output
        merged, gathered = {}, []
        for pair, plan in plans.items():
            expression, inputs = self._expression(pair[1]), []
            for position, (old, source) in enumerate(zip(expression.inputs, plan, strict=True)):
                if isinstance(source, str):
                    new = layout.gathered(layout.whole(self.fresh(), old))
                    gathered.append((pair, position, source, new))
                else:
                    new = source if isinstance(source, Operand) else outputs[source]
                inputs.append(new._replace(negate=old.negate, convert=old.convert))
            merged[pair] = expression._replace(inputs=tuple(inputs), outputs=(outputs[pair],))
        if any(coissue.conflicts([each]) for each in merged.values()):
            return False
        for (first, second), expression in merged.items():
            self.groups[first], self.groups[second] = [], [Step((expression,))]
            self.changed.update((first, second))
        for pair, position, how, whole in gathered:
            for side, index in enumerate(pair):
                source, part = self._expression(index).inputs[position], layout.part(whole, side)
                if how == _BY_COPIES:
                    copy = rewrites.copy(source._replace(negate=False), (part,))
                    self.groups[index].insert(0, Step((copy,)))
                else:
                    self._add_output(source.name, part)
        return True

    def _add_output(self, name: str, output: Operand) -> None:
        index = self.writers[name][0][0]
        step = self.groups[index][-1]
        assert isinstance(step, Step)
        self.changed.add(index)
        self.groups[index][-1] = Step(
            tuple(
                x._replace(outputs=(*x.outputs, output))
                if name in [y.name for y in x.outputs]
                else x
                for x in step.expressions
            )
        )

    def run(self) -> Block:
        recent = defaultdict[tuple[object, ...], list[int]](list)
        for index, width in enumerate(self.widths):
            if width is not None:
                expression = self._expression(index)
                others = recent[expression.opcode, expression.outputs[0].memory]
                pairs = ((each, index) for each in others[-_PARTNERS:])
                if not any(self._alike(pair) and self._try(pair) for pair in pairs):
                    others.append(index)
        return rebuilt(self.analysis, self.groups)


def _fills(literal: Op, operand: Operand, width: int) -> bool:
    """Whether a long word of the literal's named value has the same word twice."""
    write = next(each for each in literal.outputs if each.name == operand.name)
    same = literal.values[0] == literal.values[1] and not literal.flush
    return width == 1 and write.width > 1 and same


def vectorized(analysis: Liveness, gathers: bool) -> Block:
    """`gathers`: two copies on the ALU may arrange an input, to save one step of the MAU."""
    if any(each.after.dar.sending for each in analysis.program):
        return analysis.block
    return _Vectorizer(analysis, gathers).run()

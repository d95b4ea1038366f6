"""Makes one expression of two that each use half of the bus.

Two expressions on single words whose outputs fill four long words become one on long words, and so
do the pairs that feed only them. Likewise two copies of long words become one of two long words.
"""

from collections import defaultdict
from typing import NamedTuple

from vsm.ir import flow, rewrites
from vsm.ir.effects import touched
from vsm.ir.ops import Access, Kind, Op
from vsm.isa import MAU
from vsm.isa.chip import CYCLES
from vsm.isa.statements import NO_SPAN, Expression, Operand, Statement, Step, named
from vsm.optimizer.demand import Analysis, rebuilt
from vsm.optimizer.homes import BANKS
from vsm.optimizer.liveness import live_registers
from vsm.optimizer.names import namer
from vsm.syntax import coissue
from vsm.text.listing import Listing

_REACH = 64  # statements between the two of a pair
_PARTNERS = 4  # that an expression tries
_DEPTH = 64  # of the pairs that feed one

Pair = tuple[int, int]  # of statements
Layout = list[tuple[int, int]]  # for each half of each cycle: which of the two, and its cycle


class _Plan(NamedTuple):
    """For each input of a pair: an operand, the pair that makes it, or how to gather it."""

    inputs: list[Operand | Pair | str]


_BY_OUTPUTS, _BY_COPIES = "second outputs of its writers", "two copies"


def _halves(operands: list[Operand], layout: Layout, width: int) -> Operand | None:
    """One operand of twice the width that covers both, if their words lie that way."""
    addresses = [operands[side].addresses[cycle] for side, cycle in layout]
    firsts = tuple(addresses[::2])
    if operands[0].memory != operands[1].memory or any(x % (2 * width) for x in firsts):
        return None
    if addresses[1::2] != [each + width for each in firsts]:
        return None
    return operands[0]._replace(length=2 * width, addresses=firsts, stride=None, span=NO_SPAN)


class _Pairing:
    def __init__(self, analysis: Analysis, gathers: bool) -> None:
        self.analysis, self.gathers = analysis, gathers
        self.groups: list[list[Statement]] = [[each] for each in analysis.listing.statements]
        self.fresh = namer(analysis.listing)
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

    def _width(self, index: int) -> int:
        """The words of each cycle that the statement's one expression uses, if it has room."""
        demands, step = self.analysis.demands[index], self.groups[index][0]
        if not isinstance(step, Step) or len(step.expressions) != 1 or len(demands) != 1:
            return 0
        op, spelt = demands[0].op, step.expressions[0]
        if self.live[index] or self.live[index + 1] or op.flush or len(spelt.outputs) != 1:
            return 0
        if any(x.space not in BANKS or x.indexing or x.mask for x in (*op.inputs, op.outputs[0])):
            return 0
        if demands[0].grid == flow.FIRST_WORDS and flow.lane_words(op) == 1:
            return 1
        long = all(each.width > 1 for each in op.inputs)
        return 2 * (long and demands[0].grid == flow.FIRST_LONG_WORDS and rewrites.is_copy(op))

    def _expression(self, index: int) -> Expression:
        expression = self.analysis.demands[index][0].op.expression
        assert expression
        return expression

    def _alike(self, pair: Pair) -> bool:
        first, second = pair
        if not 0 < second - first <= _REACH or not self.changed.isdisjoint(pair):
            return False
        if not self.widths[first] == self.widths[second] != 0:
            return False
        shapes = [(x.opcode, [y.negate for y in x.inputs]) for x in map(self._expression, pair)]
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

    def _plan(
        self, pair: Pair, layout: Layout, plans: dict[Pair, _Plan], banned: set[Pair]
    ) -> bool:
        """Adds the pair and those that feed it. Only the first of all may need copies."""
        if pair in plans:
            return True
        if pair in banned or len(plans) > _DEPTH or not self._alike(pair):
            return False
        op, width = self.analysis.demands[pair[0]][0].op, self.widths[pair[0]]
        copies = not plans and self.gathers and op.unit == MAU
        plans[pair] = plan = _Plan([])
        for position, read in enumerate(op.inputs):
            operands = [self._expression(each).inputs[position] for each in pair]
            a, b = writers = [self._sole_writer(each) for each in operands]
            both = _halves(operands, layout, width)
            if both and self._may_wait(read, pair, False):
                plan.inputs.append(both)
            elif a and a == b and a[1].kind == Kind.LITERAL and _fills(a[1], operands[0], width):
                plan.inputs.append(operands[0]._replace(length=2))
            elif (
                a
                and b
                and a[0] != b[0]
                and width == self.widths[a[0]]
                and self._plan((a[0], b[0]), layout, plans, banned)
            ):
                plan.inputs.append((a[0], b[0]))
            elif (
                a
                and b
                and a[0] != b[0]
                and all(x and width in rewrites.output_lengths(x[1]) for x in writers)
            ):
                plan.inputs.append(_BY_OUTPUTS)
            elif copies and _BY_COPIES not in plan.inputs:
                plan.inputs.append(_BY_COPIES)
            else:
                for each in list(plans)[list(plans).index(pair) :]:
                    del plans[each]
                return False
        return True

    def _misfit(self, seed: Pair, plans: dict[Pair, _Plan]) -> Pair | None:
        """A pair whose results are needed apart as well."""
        fed = defaultdict[Pair, set[tuple[int, int]]](set)
        for pair, plan in plans.items():
            for position, source in enumerate(plan.inputs):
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

    def _try(self, seed: Pair) -> bool:
        outputs, width = [self._expression(each).outputs[0] for each in seed], self.widths[seed[0]]
        halves = ((side, cycle) for side in (0, 1) for cycle in range(CYCLES))
        layout = sorted(halves, key=lambda half: outputs[half[0]].addresses[half[1]])
        output = _halves(outputs, layout, width)
        if (
            not output
            or len(set(output.addresses)) < CYCLES
            or {x.length for x in outputs} != {width}
        ):
            return False
        if not self._may_wait(self.analysis.demands[seed[0]][0].op.outputs[0], seed, True):
            return False
        plans: dict[Pair, _Plan] = {}
        banned: set[Pair] = set()
        while self._plan(seed, layout, plans, banned):
            if not (misfit := self._misfit(seed, plans)):
                return self._apply(plans, layout, output)
            banned.add(misfit)
            plans.clear()
        return False

    def _apply(self, plans: dict[Pair, _Plan], layout: Layout, output: Operand) -> bool:
        width = output.length // 2
        outputs = {pair: named(self.fresh(), 2 * width) for pair in plans}
        outputs[next(iter(plans))] = output
        merged, gathered = {}, []
        for pair, plan in plans.items():
            expression, inputs = self._expression(pair[1]), []
            for position, source in enumerate(plan.inputs):
                if isinstance(source, str):
                    gathered.append((pair, position, source, named(self.fresh(), 2 * width)))
                    source = gathered[-1][-1]
                new = source if isinstance(source, Operand) else outputs[source]
                inputs.append(new._replace(negate=expression.inputs[position].negate))
            merged[pair] = expression._replace(inputs=tuple(inputs), outputs=(outputs[pair],))
        if any(coissue.conflicts([each]) for each in merged.values()):
            return False
        for (first, second), expression in merged.items():
            self.groups[first], self.groups[second] = [], [Step((expression,))]
            self.changed.update((first, second))
        for pair, position, how, whole in gathered:
            for side, index in enumerate(pair):
                addresses = tuple(width * layout.index((side, cycle)) for cycle in range(CYCLES))
                half = whole._replace(length=width, addresses=addresses)
                source = self._expression(index).inputs[position]._replace(negate=False)
                if how == _BY_COPIES:
                    self.groups[index].insert(0, Step((rewrites.copy(source, (half,)),)))
                else:
                    self._add_output(source.name, half)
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

    def run(self) -> Listing:
        recent = defaultdict[tuple[object, ...], list[int]](list)
        for index, width in enumerate(self.widths):
            if width:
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


def paired(analysis: Analysis, gathers: bool) -> Listing:
    """`gathers`: two copies on the ALU may arrange an input, to save one step of the MAU."""
    if any(each.after.dar.sending for each in analysis.program):
        return analysis.listing
    return _Pairing(analysis, gathers).run()

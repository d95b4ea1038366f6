"""Common subexpression elimination, with copy propagation, by value numbering.

Each input is made to read the earliest result that has its words, under a fresh name, whatever
memories, forwarding registers and copies lay between. That one idea also renames temporaries.

    ladd $lm0v $lr0v $ls0v               ladd $lm0v $lr0v $ls0v %0
    lpassa $ls0v $t             ->       lpassa %0 $t
    linc $t $ln0v                        linc %0 $ln0v

What nothing reads any more is left to dead code elimination. A change is made only if its step
stays legal.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, FORWARDS, MAU, MWRITE, PRODUCERS
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import NO_SPAN, NOWRITE, Expression, Operand, Step, named
from vsm.ir import effects, flow, rewrites
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BUS, FLAGS
from vsm.optimizer.allocation.linear_scan import LONGEST_RENAMED
from vsm.optimizer.analysis.liveness import Demand, Liveness, may_be_invalid
from vsm.optimizer.analysis.names import namer
from vsm.optimizer.analysis.regions import BANKS, BLOCKS
from vsm.optimizer.analysis.value_numbering import (
    BUSES,
    ZERO,
    CellContent,
    Change,
    ValueNumbering,
    Words,
)
from vsm.optimizer.form import Block, packed
from vsm.optimizer.rewrites.dead_code import rebuilt
from vsm.syntax import coissue

_MOST_OUTPUTS = 2  # at fixed addresses, of one expression; its name may need a third write port


class ReuseOptions(NamedTuple):
    """The choices that pay in some programs and cost in others."""

    reach: int = 400  # statements for which a result is kept to save computing it again
    originals: bool = True  # read what a copy read, in place of the copy
    folds: bool = True  # give a copy's outputs to the expression that it copies
    copies: bool = True  # copy a result that cannot be folded, so that either unit may do it
    names: bool = True  # else a result is read where the block itself has stored it


class _Pick(NamedTuple):
    """An input that reads a result."""

    result: "_Draft"
    length: int
    starts: tuple[int, ...]  # in the result's words, for each cycle


@dataclass(eq=False, slots=True)
class _Draft:
    """An expression as it is being rewritten."""

    index: int
    op: Op
    expression: Expression
    step: list["_Draft"]
    words: Words = field(default_factory=list)
    picks: dict[int, _Pick] = field(default_factory=dict)  # by input
    name: str = ""
    length: int = 2  # in which it is stored under that name
    dropped: bool = False


def _starts(
    result: Words, words: Words, length: int, step: int, limit: int
) -> tuple[int, ...] | None:
    """For each cycle, where in the result its `length` words of `words` start.

    The same cycle of the result is tried first. None if some cycle's words are not there.
    """
    found = []
    for own in BUS:
        wanted = [(k, x) for k, x in enumerate(words[own : own + BUS_WORDS]) if x is not None]
        if any(k >= length and x != ZERO for k, x in wanted):
            return None
        if length <= limit and result[own : own + length] == words[own : own + length]:
            found.append(own)
            continue
        inside = [(k, x) for k, x in wanted if k < length]
        if inside and inside[0][1] not in result:
            return None
        for start in (own, *range(0, len(result), step)):
            if start % BUS_WORDS + length <= limit and all(
                result[start + k] == x for k, x in inside
            ):
                found.append(start)
                break
        else:
            return None
    return tuple(found)


class _Reuse:
    def __init__(self, analysis: Liveness, reuse: ReuseOptions) -> None:
        self.analysis, self.reuse = analysis, reuse
        self.known = ValueNumbering[_Draft](analysis.regions)
        self.fresh_name = namer(analysis.block)
        # When each cell was last used: twice the statement for a read, one more for a write.
        self.used = defaultdict[str, dict[int, int]](dict)
        self.written: dict[int, int] = {}  # the statement that last set each flag
        self.wiped: dict[str, int] = {}  # like `used`, for an access at any address
        self.holders: dict[int, _Draft] = {}  # for each number, the earliest result in reach
        self.origins: dict[int, tuple[str, int]] = {}  # the first cell known to hold each number
        self.invalid = may_be_invalid(analysis.program)
        self.index = 0

    def run(self) -> Block:
        steps = []
        for index, demands in enumerate(self.analysis.demands):
            self.index = index
            self.known.last_writers.enter(self.analysis.program[index])
            step: list[_Draft] = []
            step += (_Draft(self.index, x.op, x.op.expression or _NONE, step) for x in demands)
            pairs = list(zip(step, demands, strict=True))
            pending = [self._compute(result, demand) for result, demand in pairs]
            for (result, demand), changes in zip(pairs, pending, strict=True):
                self._store(result, demand, changes)
            steps.append(step)
        statements = self.analysis.block.statements
        groups = [
            [_rewritten(each, step) if isinstance(each, Step) else each]
            for each, step in zip(statements, steps, strict=True)
        ]
        return rebuilt(self.analysis, groups)

    def _touch(self, access: Access, writes: bool) -> None:
        if not effects.is_exact(access):
            self.wiped[access.space] = 2 * self.index + 1
        elif access.space in BUSES and access.space not in PRODUCERS:
            cells = effects.bits(effects.spelt(access))
            self.used[access.memory].update(dict.fromkeys(cells, 2 * self.index + writes))

    def _compute(self, result: _Draft, demand: Demand) -> list[Change]:
        """Rewrites the inputs. Returns what each output leaves in its cells."""
        op = result.op
        if not demand.grid:
            result.dropped = True
            return []
        if op.kind == Kind.DATA or op.unit not in (*FORWARDS, MWRITE, COLLECT):
            for read in op.reads:
                self._touch(read, False)
            return [{0: self.known.transferred(op)}] * len(op.outputs)
        grid, inputs = self.known.inputs(demand)
        for position, words in enumerate(inputs):
            if not self._redirect(result, position, words):
                self._touch(op.inputs[position], False)
        for read in op.steering:
            self._touch(read, False)
        kind = self.known.operation(op)
        if op.unit == COLLECT:
            return [{0: self.known.numbers[kind, x.taps, *inputs[0]]} for x in op.outputs]
        if (self.index, op.unit) in self.invalid:
            result.words = [None] * (CYCLES * BUS_WORDS)
        else:
            result.words = self.known.result(op, kind, inputs, grid)
        return [self.known.stored(op, kind, inputs, result.words, write) for write in op.outputs]

    def _candidates(self, words: Words, writer: _Draft | None) -> list[_Draft]:
        """The results that may have these words, the earliest first."""
        known = [each for each in words if each is not None]
        number = next((each for each in known if each != ZERO), ZERO)
        holder = self.holders.get(number) if known else None
        near = holder and holder.index < self.index <= holder.index + self.reuse.reach
        return [each for each in dict.fromkeys((holder if near else None, writer)) if each]

    def _pick(self, words: Words, writer: _Draft | None, lengths: Sequence[int]) -> _Pick | None:
        for result in self._candidates(words, writer):
            limit = max(rewrites.output_lengths(result.op))
            for length in lengths:
                if starts := _starts(result.words, words, length, length, limit):
                    return _Pick(result, length, starts)
        return None

    def _take(self, result: _Draft, position: int, pick: _Pick) -> None:
        source, result.picks[position] = pick.result, pick
        source.name = source.name or self.fresh_name()
        if any(start % BUS_WORDS + pick.length > source.length for start in pick.starts):
            source.length = BUS_WORDS
        source.length = max(source.length, min(rewrites.output_lengths(source.op)))

    def _redirect(self, result: _Draft, position: int, words: Words) -> bool:
        """Makes an input read the first place or the first result that has its words."""
        read = result.op.inputs[position]
        used = [
            k for k, word in enumerate(words) if word is not None and k % BUS_WORDS < read.width
        ]
        if read.space not in BUSES or read.indexing:
            return False
        cells = [(read.memory, read.addresses[k // BUS_WORDS] + k % BUS_WORDS) for k in used]
        writer = self.known.cell(*cells[0]).writer if cells else None
        if writer and read.memory in BANKS and self.index - writer.index > LONGEST_RENAMED:
            return False
        lengths = rewrites.input_lengths(result.op, position)
        if writer and self.reuse.originals and self._from_origin(result, position, words, lengths):
            return True
        pick = self._pick(words, writer, lengths) if self.reuse.names else None
        if (pick and not self._shares_port(result, pick)) or (pick and read.space in PRODUCERS):
            self._take(result, position, pick)
            return True
        if writer is None and read.space in BANKS:
            self.origins.update((self.known.cell(*cell).number, cell) for cell in cells)
        return False

    @staticmethod
    def _shares_port(result: _Draft, pick: _Pick) -> bool:
        """Whether another input reads other words of the same result."""
        return any(each.result is pick.result and each != pick for each in result.picks.values())

    def _from_origin(
        self, result: _Draft, position: int, words: Words, lengths: Sequence[int]
    ) -> bool:
        """Makes an input read the cells that first held its words, if they still do."""
        firsts = [self.origins.get(words[first] or 0) for first in BUS]
        if None in [words[first] for first in BUS] or not all(firsts):
            return False
        memory, addresses = firsts[0][0], tuple(each[1] for each in firsts)  # type: ignore[index]
        if memory not in BANKS or memory in self.analysis.program[self.index].before.based:
            return False
        if not self.analysis.constraints.move_together(memory, addresses):
            return False
        old = result.expression.inputs[position]
        for length in lengths:
            new = Operand(memory, length, addresses, None, negate=old.negate, convert=old.convert)
            access = Access(memory, addresses, length)
            grid = sum(1 << k for k, word in enumerate(words) if word is not None)
            if (
                any(x % length for x in addresses)
                or self.known.read(result.op, access, grid) != words
            ):
                continue
            inputs = list(result.expression.inputs)
            inputs[position] = new
            if _accept(result, result.expression._replace(inputs=tuple(inputs))):
                self._touch(access, False)
                return True
        return False

    def _store(self, result: _Draft, demand: Demand, changes: list[Change]) -> None:
        """Records what the outputs leave, and drops or hoists those that are redundant."""
        op, stays = result.op, []
        if result.dropped:
            return
        for write, live, change in zip(op.outputs, demand.stored, changes, strict=True):
            cells = self.known.cells[write.memory]
            if write.space in BLOCKS:
                # Where two writes of a step overlap, their cycles decide which stays.
                shared = sum(x.space == write.space for y in result.step for x in y.op.outputs) > 1
                self.known.last_writers.write(write, object() if shared else change[0])
            elif write.indexing or write.agent != "PE" or not change:
                self.known.forget(write)
                self._touch(write, True)
            elif write.operand and all(
                x in cells and cells[x].number == change.get(x) for x in effects.bits(live)
            ):  # they are there already, or never used
                self._drop(result, write.operand)
                continue
            else:
                folded = write.operand and self._fold(result, write, live)
                holder = result if op.unit in FORWARDS and any(result.words) else None
                for address, number in change.items():
                    # The earlier expression agrees with this one only in the words that are used.
                    number = None if folded and not live >> address & 1 else number
                    cells[address] = CellContent(
                        self.known.fresh() if number is None else number, holder
                    )
                if write.space in BANKS and not self.reuse.names:
                    self._note_origins(write.memory, change)
                if write.space == FLAGS:
                    self.written.update(dict.fromkeys(change, self.index))
                self._touch(write, True)
                if folded:
                    continue
            stays += [write] * bool(live)
        if op.unit in FORWARDS and (self.index, op.unit) not in self.invalid:
            if self.reuse.copies and stays and all(x.space in (*BANKS, "t") for x in stays):
                self._as_copy(result)
            for position, number in enumerate(result.words):
                if number is not None and position % BUS_WORDS < op.words:
                    holder = self.holders.get(number)
                    if holder is None or self.index - holder.index >= self.reuse.reach:
                        self.holders[number] = result

    def _note_origins(self, memory: str, addresses: Iterable[int]) -> None:
        """A word is read from the first place that still has it."""
        for address in addresses:
            number = self.known.cell(memory, address).number
            first = self.origins.get(number)
            if first is None or self.known.cell(*first).number != number:
                self.origins[number] = memory, address

    @staticmethod
    def _drop(result: _Draft, output: Operand) -> None:
        outputs = tuple(each for each in result.expression.outputs if each is not output)
        result.expression = result.expression._replace(outputs=outputs)
        result.dropped = result.op.unit == MWRITE

    def _fold(self, result: _Draft, write: Access, live: int) -> bool:
        """Moves an output to an earlier expression that has the same result."""
        if not (self.reuse.folds and write.operand and write.space in BUSES):
            return False
        grid = flow.lasting(write, live)
        words = [word if grid >> k & 1 else None for k, word in enumerate(result.words)]
        if sum(word is not None for word in words) < grid.bit_count():
            return False
        writer = result.picks[0].result if result.picks.keys() == {0} else None
        for earlier in self._candidates(words, writer):
            starts = _starts(earlier.words, words, BUS_WORDS, BUS_WORDS, BUS_WORDS)
            if not starts or not self._is_untouched(write, earlier.index):
                continue
            output = write.operand._replace(span=NO_SPAN)
            if starts != BUS:  # each cycle of the earlier one must take the place of one of ours
                if write.mask or sorted(starts) != [*BUS] or len(set(output.addresses)) < CYCLES:
                    continue
                addresses = tuple(output.addresses[starts.index(first)] for first in BUS)
                output = output._replace(addresses=addresses, stride=None)
            others = [each for each in earlier.expression.outputs if each.place != "nowrite"]
            if (
                len(others) < _MOST_OUTPUTS
                and (write.space == "t" or write.width in rewrites.output_lengths(earlier.op))
                and output.memory not in [each.memory for each in others]
                and _accept(earlier, earlier.expression._replace(outputs=(*others, output)))
            ):
                self._drop(result, write.operand)
                return True
        return False

    def _is_untouched(self, write: Access, index: int) -> bool:
        """Whether the write can move up to that statement: nothing since has used its cells."""
        used, mask = self.used[write.memory], write.mask
        if mask and mask.variable and self.written.get(CYCLES * mask.entry, -1) >= index:
            return False
        latest = max(used.get(each, 0) for each in effects.bits(effects.spelt(write)))
        return max(latest, self.wiped.get(write.memory, 0)) <= 2 * index

    def _as_copy(self, result: _Draft) -> None:
        """A result that an earlier expression has made becomes a copy on the same unit."""
        op = result.op
        if op.unit not in (ALU, MAU) or op.kind == Kind.LITERAL or rewrites.is_copy(op):
            return
        pick = self._pick(result.words, None, (2, 1))
        precision = rewrites.normal_in(pick.result.op) if pick and op.unit == MAU else ""
        if not pick or (op.unit == MAU and not precision) or (precision, pick.length) == ("d", 1):
            return
        if _accept(result, rewrites.copy(named("%", 2), result.expression.outputs, precision), {}):
            self._take(result, 0, pick)


_NONE = Expression(rewrites.copy(NOWRITE, ()).opcode)  # stands for an MV or a data line


def _current(result: _Draft) -> Expression:
    """With the inputs that read results, whose lengths may still grow."""
    expression = result.expression
    inputs = list(expression.inputs)
    for position, (source, length, starts) in result.picks.items():
        addresses = tuple(x // BUS_WORDS * source.length + x % BUS_WORDS for x in starts)
        old = inputs[position]
        new = named(source.name, length)
        inputs[position] = new._replace(addresses=addresses, negate=old.negate, convert=old.convert)
    return expression._replace(inputs=tuple(inputs))


def _accept(result: _Draft, expression: Expression, picks: dict[int, _Pick] | None = None) -> bool:
    """Changes the expression and perhaps what it reads, if its step stays legal."""
    old = result.expression, result.picks
    result.expression, result.picks = expression, result.picks if picks is None else picks
    legal = not coissue.conflicts([_current(each) for each in result.step])
    if not legal:
        result.expression, result.picks = old
    return legal


def _rewritten(step: Step, results: list[_Draft]) -> Step:
    by_unit, parts = {each.op.unit: each for each in results}, []
    for expression in step.expressions:
        result = by_unit.get(expression.unit)
        if result is None:
            parts.append(expression)
        elif not result.dropped:
            new = _current(result)
            outputs = [each for each in new.outputs if each.place != "nowrite"]
            outputs += [named(result.name, result.length)] * bool(result.name)
            default = [NOWRITE] * (expression.unit in FORWARDS)
            parts.append(new._replace(outputs=tuple(outputs or default)))
    return step if tuple(parts) == step.expressions else packed(parts)


def without_common_subexpressions(analysis: Liveness, reuse: ReuseOptions) -> Block:
    return _Reuse(analysis, reuse).run()

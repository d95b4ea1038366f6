"""The rules that look at neighbouring statements: hazards (H) and forwarding (F)."""

from collections import deque
from typing import NamedTuple

from vsm.isa import ALU, COLLECT, EMIT, FORWARDS, PLACES, REACH
from vsm.isa.chip import CYCLES
from vsm.isa.statements import Expression, Move, Operand, Span, Statement, Step
from vsm.isa.transfers import l1bm_shape, l1bm_side
from vsm.rules import caveats
from vsm.rules.accesses import Footprint, LiveCycles, footprint
from vsm.rules.forwarding import can_forward, forwarded_operand, is_steady
from vsm.rules.hazards import Hazard, violations
from vsm.syntax import printer
from vsm.syntax.parse import NOP, UNREADABLE
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import Diagnostic, Fix, Label, counted
from vsm.text.listing import Listing

_NOTHING = Footprint()
# The vendor's H1 check misses the race early in a program that has had a nop.
_H1_BLIND_STATEMENTS = 4


class _Issued(NamedTuple):
    step: Step
    line: int


class _Facts(NamedTuple):
    """What the F rules need to know of a step."""

    lbf: Operand | None  # read by the ALU
    turnaround: Expression | None
    collect: Expression | None


def check(listing: Listing, tick: Tick | None = None) -> list[Diagnostic]:
    return _Checker(listing).run(tick)


class _Checker:
    def __init__(self, listing: Listing) -> None:
        self.statements, self.lines, self.source = listing
        self.found: list[Diagnostic] = []
        self.recent = (_NOTHING,) * REACH  # the latest step first
        self.indices = deque([-1] * (REACH + 1), REACH + 1)  # their statements; -1: a supposed nop
        self.live = LiveCycles()
        self.footprints: dict[tuple[Statement, int], Footprint] = {}
        self.clear: set[tuple[tuple[Footprint, ...], Footprint]] = set()
        self.facts: dict[Step, _Facts | None] = {}
        self.busy_steps = 0
        self.had_nop = False
        self.updating = -1  # the latest step that replaced the forwarding registers
        self.collected: _Issued | None = None

    def run(self, tick: Tick | None) -> list[Diagnostic]:
        for batch in batches(len(self.statements), tick, 1024):
            for index, statement in enumerate(self.statements[batch], batch.start):
                if isinstance(statement, Step):
                    if statement.idle:
                        self.pause(statement.repeat, index)
                    else:
                        self.step(statement, index)
                elif isinstance(statement, Move):
                    self.distances(statement, index, 0)
            if sum(each.severity == "error" for each in self.found) > limits.ERRORS:
                break
        return self.found

    def pause(self, steps: int, index: int = -1) -> None:
        steps = min(steps, REACH + 1)
        self.recent = ((_NOTHING,) * steps + self.recent)[:REACH]
        self.indices.extendleft([index] * steps)
        self.had_nop = True

    def step(self, step: Step, index: int) -> None:
        accesses = self.distances(step, index, self.live.passing(step))
        try:
            facts = self.facts[step]
        except KeyError:
            facts = self.facts[step] = _facts(step)
        if facts:
            self.forwarding(facts, _Issued(step, self.lines[index]))
        self.recent = accesses, *self.recent[:-1]
        self.indices.appendleft(index)
        self.busy_steps += 1
        if step.updates:
            self.updating = index

    def step_at(self, index: int) -> Step:
        statement = self.statements[index] if index >= 0 else NOP
        assert isinstance(statement, Step)
        return statement

    def distances(self, statement: Step | Move, index: int, live: int) -> Footprint:
        accesses = self.footprints.get((statement, live))
        if accesses is None:
            accesses = self.footprints[statement, live] = footprint(statement, live)
        if (self.recent, accesses) in self.clear:
            return accesses
        broken = violations(self.recent, accesses)
        if not broken:
            self.clear.add((self.recent, accesses))
            return accesses
        missed = [pair for pair in broken if self.vendor_misses(*pair)]
        if missed and len(self.found) < limits.ERRORS:
            worst_missed = max(missed, key=lambda pair: pair[1].steps - pair[0])
            self.found.append(self.report(statement, index, *worst_missed, "warning"))
        if broken := [pair for pair in broken if pair not in missed]:
            # One report for each memory. Go on as if its advice were taken: no cascade.
            broken.sort(key=lambda pair: pair[1].steps - pair[0])
            worst = {hazard.read.memory: (found, hazard) for found, hazard in broken}
            self.found += (self.report(statement, index, *pair) for pair in worst.values())
            self.pause(broken[-1][1].steps - broken[-1][0])
        return accesses

    def vendor_misses(self, found: int, hazard: Hazard) -> bool:
        """Whether the vendor's assembler overlooks this race with the step `found` steps back."""
        if hazard.rule.code == "H10":  # of a transfer from L1BM, it sees only the first GRF output
            emit = self.step_at(self.indices[found - 1]).units.get(EMIT)
            grfs = [each.place for each in emit.outputs if each.kind == "grf"] if emit else []
            return hazard.write.memory in grfs[1:]
        if hazard.rule.code != "H1":
            return False
        if self.had_nop and self.busy_steps <= _H1_BLIND_STATEMENTS:
            return True
        before = list(self.indices)[1:3]
        return self.had_nop and all(self.step_at(index).idle for index in before)

    def report(
        self, reader: Step | Move, index: int, found: int, hazard: Hazard, severity: str = "error"
    ) -> Diagnostic:
        line, writer = self.lines[index], self.indices[found - 1]
        message, written, read = _describe(hazard, found)
        labels = (
            self.source.label(line, hazard.read.span, read),
            self.source.label(self.lines[writer], hazard.write.span, written),
        )
        missing = hazard.steps - found
        nops = printer.nop_text(missing) + "\n"
        fixes = [Fix(f"insert {counted(missing, 'nop')} before line {line}", line, 0, 0, nops)]
        if isinstance(reader, Step) and (fix := self.forward(reader, index, writer, hazard)):
            fixes.insert(0, fix)
        code, advice = hazard.rule.code, ""
        if severity == "warning":
            code, advice = (
                "W1",
                f"the vendor's assembler misses this {code} race, so it is accepted",
            )
        return Diagnostic(code, message, self.source.name, labels, advice, tuple(fixes), severity)

    def forward(self, reader: Step, index: int, writer: int, hazard: Hazard) -> Fix | None:
        """Reading a forwarding register, if that gives the same value and ends the hazard."""
        memory = hazard.read.memory
        between = self.statements[writer + 1 : index]
        if writer != self.updating or not all(isinstance(s, Step) and s.idle for s in between):
            return None
        uses = [
            (expression, position)
            for expression in reader.expressions
            for position, operand in enumerate(expression.inputs)
            if operand.place == memory
        ]
        producer = next(
            each
            for each in self.step_at(writer).expressions
            if any(output.memory == memory for output in each.outputs)
        )
        steady = is_steady(producer, lambda _: False)
        if not uses or not all(can_forward(producer, *use, steady) for use in uses):
            return None
        if memory == "t" and any(o.indirect for o in (*reader.inputs(), *reader.outputs())):
            return None
        line = self.lines[index]
        operands = [expression.inputs[position] for expression, position in uses]
        start, end = operands[0].span[0], operands[-1].span[1]
        text = self.source.line(line)[:end]
        for operand in reversed(operands):
            new = printer.operand_text(forwarded_operand(operand, producer))
            text = text[: operand.span[0]] + new + text[operand.span[1] :]
        message = f"read `${FORWARDS[producer.unit]}` instead, which needs no wait"
        return Fix(message, line, start, end, text[start:])

    def error(self, code: str, message: str, advice: str, *labels: Label) -> None:
        self.found.append(Diagnostic(code, message, self.source.name, labels, advice))

    def doubt(self, name: str, line: int, span: Span) -> None:
        if len(self.found) < limits.ERRORS:
            self.found.append(self.source.diagnose(line, caveats.problem(name, span), "warning"))

    def forwarding(self, facts: _Facts, current: _Issued) -> None:
        previous = self.step_at(self.updating)
        if facts.lbf and previous is not UNREADABLE and not previous.units.keys() & {EMIT, COLLECT}:
            if current.step.units[ALU].opcode.name != "passa":  # the one reader seen to be rejected
                self.doubt("unfilled lbf", current.line, facts.lbf.span)
            else:
                labels = [self.source.label(current.line, facts.lbf.span)]
                if self.updating >= 0:
                    note = "the previous step, without an L1BM expression"
                    labels.append(self.source.label(self.lines[self.updating], None, note))
                advice = "`$lbf` lasts one step; `nop` and `noforward` steps do not count"
                self.error("F2", "the ALU reads `$lbf`, which nothing has filled", advice, *labels)
        if facts.turnaround:
            self.turnaround(facts.turnaround, current)
        first_or_kept = current.step.updates or self.collected is None
        if current.step is UNREADABLE or (facts.collect and first_or_kept):
            self.collected = current

    def turnaround(self, read: Expression, current: _Issued) -> None:
        here = self.source.label(current.line, l1bm_side(read).span)
        before = self.step_at(self.indices[0])
        if self.collected is None:
            advice = "an earlier line must send data from the PEs, as in `l1bmm@0 $lr0v $lbi`"
            self.error("F3", "the turnaround register is read before it is written", advice, here)
        elif before.only_reads_turnaround and before.updates:
            first = self.source.label(
                self.lines[self.indices[0]], before.units[EMIT].span, "first read"
            )
            advice = "a read destroys its contents; give the first read several outputs"
            self.error("F3", "the turnaround register is read twice in a row", advice, here, first)
        elif self.collected.step is not UNREADABLE:
            write = self.collected.step.units[COLLECT]
            written, wanted = l1bm_shape(write), l1bm_shape(read)
            if written[:2] != wanted[:2]:
                self.error(
                    "F4",
                    "the turnaround register is read in another shape than it was written",
                    f"read it with `{printer.turnaround_text(write)}`",
                    self.source.label(current.line, read.span),
                    self.source.label(self.collected.line, write.span, "written here"),
                )
            elif not self.collected.step.updates:
                self.doubt("held turnaround", current.line, read.span)
            elif written != wanted:
                self.doubt("other shift", current.line, read.span)


def _facts(step: Step) -> _Facts | None:
    alu, emit = step.units.get(ALU), step.units.get(EMIT)
    lbf = next((each for each in alu.inputs if each.place == "lbf"), None) if alu else None
    facts = _Facts(lbf, emit if emit and emit.turnaround else None, step.units.get(COLLECT))
    return facts if any(facts) or step is UNREADABLE else None


def _describe(hazard: Hazard, found: int) -> tuple[str, str, str]:
    """The message, and the notes at the write and at the read."""
    memory, rule = PLACES[hazard.read.memory], hazard.rule
    cell = f"{memory.title} address {hazard.address}"
    if memory.name == "t":
        cell = f"slot {hazard.read_cycle} of T"
    if rule.kind == "race":
        gap = CYCLES * found + hazard.read_cycle - hazard.write_cycle
        return (
            f"{cell} is read {counted(gap, 'cycle')} after it is written; "
            f"{rule.distance} are needed",
            f"written in cycle {hazard.write_cycle}",
            f"read in cycle {hazard.read_cycle}, {counted(found, 'step')} later",
        )
    what = cell if rule.kind == "region" else memory.title
    why = "" if rule.kind == "region" else ", whatever the address"
    return (
        f"{what} is read {CYCLES * found} cycles after a write; "
        f"{CYCLES * hazard.steps} are needed{why}",
        "written here" if rule.kind == "region" else "this write keeps the port busy",
        f"read {counted(found, 'step')} later",
    )

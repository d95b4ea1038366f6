"""The rules that look at neighbouring statements: hazards (H) and forwarding (F).

Programs are unrolled loops, so a step that was harmless after the same few steps is skipped.
"""

from collections import deque
from functools import cache
from itertools import islice
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, EMIT, FORWARDS, PLACES, REACH
from vsm.arch.chip import CYCLES
from vsm.arch.statements import Expression, Move, Span, Step
from vsm.arch.transfers import l1bm_shape, l1bm_side
from vsm.ir.forwarding import can_forward, forwarded_operand, is_steady
from vsm.ir.lower import Lowered, lower
from vsm.ir.ops import START, Context
from vsm.rules.hazards import BREAKABLE, Hazard, distance, footprint, hazards
from vsm.syntax import caveats, printer
from vsm.syntax.parse import NOP, UNREADABLE
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import Diagnostic, Fix, Label, counted
from vsm.text.listing import Listing

# The vendor's H1 check misses the race early in a program that has had a nop.
_H1_BLIND_STATEMENTS = 4
_KEPT_WINDOWS = 1 << 14
_LBF = FORWARDS[EMIT]


class _Broken(NamedTuple):
    hazard: Hazard
    found: int  # the distance in steps
    writer: int  # the statement
    lowered: Lowered  # and what it does

    def missing(self) -> int:
        return self.hazard.steps - self.found


class _Window:
    """The latest steps, the last first and None for a nop, and the context after them."""

    def __init__(self, steps: tuple[Lowered | None, ...], context: Context) -> None:
        self.steps, self.context = steps, context
        self.harmless: dict[Step, _Window] = {}  # each with the window that follows it


def check(listing: Listing, tick: Tick | None = None) -> list[Diagnostic]:
    return _Checker(listing).run(tick)


class _Checker:
    def __init__(self, listing: Listing) -> None:
        self.statements, self.lines, self.source = listing
        self.found: list[Diagnostic] = []
        self.windows = cache(_Window)
        self.window = self.windows((None,) * REACH, START)
        self.examined = -1  # the latest statement that was not skipped
        self.working: deque[int] = deque(maxlen=REACH)  # the statements of the window's steps
        self.busy_steps = 0  # of those examined
        self.paused = False  # whether there has been a nop
        self.updating = -1  # the latest step that replaced the forwarding registers
        self.collected = -1  # the statement that wrote the turnaround register

    def run(self, tick: Tick | None) -> list[Diagnostic]:
        for batch in batches(len(self.statements), tick, 128):
            for index, statement in enumerate(self.statements[batch], batch.start):
                if type(statement) is Step:
                    self.window = self.window.harmless.get(statement) or self.step(statement, index)
                elif type(statement) is Move:
                    self.catch_up(index)
                    self.keeps_distance(lower(statement, self.window.context), index)
            if self.found and sum(each.severity == "error" for each in self.found) > limits.ERRORS:
                break
            if self.windows.cache_info().currsize > _KEPT_WINDOWS:
                self.windows.cache_clear()
                self.window = self.windows(self.window.steps, self.window.context)
        return self.found

    def catch_up(self, index: int) -> None:
        """Notes where the skipped steps stand. All of them that work also update."""
        if index > self.examined + 1:
            skipped = range(index - 1, self.examined, -1)
            working = (k for k in skipped if type(s := self.statements[k]) is Step and s.updates)
            if latest := list(islice(working, REACH)):
                self.working.extendleft(reversed(latest))
                self.updating = latest[0]
        self.examined = index

    def pause(self, steps: int) -> _Window:
        self.paused, nops = True, (None,) * min(steps, REACH)
        return self.windows((nops + self.window.steps)[:REACH], self.window.context)

    def step(self, step: Step, index: int) -> _Window:
        if step.idle:  # it could only end a run of `l2bmdars`, which no rule sees
            return self.window.harmless.setdefault(step, self.pause(step.repeat))
        self.catch_up(index)
        lowered = lower(step, self.window.context)
        harmless = self.keeps_distance(lowered, index)
        if reads_lbf := _LBF in lowered.uses:
            self.unfilled_lbf(lowered, self.lines[index])
        if turns := step.reads_turnaround:
            self.turnaround(step.units[EMIT], self.lines[index])
        collects = step is UNREADABLE or COLLECT in step.units
        if collects and (step.updates or self.collected < 0):
            self.collected = index
        if step.updates:
            self.updating = index
        self.working.appendleft(index)
        self.busy_steps += 1
        after = self.windows((lowered, *self.window.steps[:-1]), lowered.after)
        reaches_further = reads_lbf or turns or collects or not step.updates
        if harmless and not reaches_further and self.busy_steps > _H1_BLIND_STATEMENTS:
            self.window.harmless[step] = after
        return after

    def step_at(self, index: int) -> Step:
        statement = self.statements[index] if index >= 0 else NOP
        assert isinstance(statement, Step)
        return statement

    def keeps_distance(self, reader: Lowered, index: int) -> bool:
        accesses = footprint(reader)
        for found, step in enumerate(self.window.steps, 1):
            rules = step and (writer := footprint(step)).writes & accesses.reads & BREAKABLE[found]
            if rules and distance(writer, accesses, False) > found:
                self.too_close(reader, index)
                return False
        return True

    def too_close(self, reader: Lowered, index: int) -> None:
        steps = [(found, step) for found, step in enumerate(self.window.steps, 1) if step]
        broken = [
            _Broken(hazard, found, writer, step)
            for (found, step), writer in zip(steps, self.working, strict=False)
            if distance(footprint(step), footprint(reader), False) > found  # it is cached
            for hazard in hazards(footprint(step), footprint(reader), strict=False)
            if hazard.steps > found
        ]
        broken.sort(key=lambda each: (each.found, each.hazard.write.span, each.hazard.read.span))
        missed = list(filter(self.vendor_misses, broken))
        if missed and len(self.found) < limits.ERRORS:
            worst_missed = max(missed, key=_Broken.missing)
            self.found.append(self.report(reader, index, worst_missed, "warning"))
        if broken := sorted((each for each in broken if each not in missed), key=_Broken.missing):
            # One report for each memory. Go on as if its advice were taken: no cascade.
            worst = {each.hazard.read.space: each for each in broken}
            self.found += (self.report(reader, index, each) for each in worst.values())
            self.window = self.pause(broken[-1].missing())

    def vendor_misses(self, broken: _Broken) -> bool:
        if broken.hazard.rule.code != "H1":
            return not broken.hazard.write.seen
        after_two_nops = not any(self.window.steps[1:3])  # the writer, which is the last step
        return self.paused and (self.busy_steps <= _H1_BLIND_STATEMENTS or after_two_nops)

    def report(
        self, reader: Lowered, index: int, broken: _Broken, severity: str = "error"
    ) -> Diagnostic:
        (hazard, found, writer, _), line = broken, self.lines[index]
        message, written, read = _describe(hazard, found)
        labels = (
            self.source.label(line, hazard.read.span, read),
            self.source.label(self.lines[writer], hazard.write.span, written),
        )
        missing = broken.missing()
        nops = printer.nop_text(missing) + "\n"
        fixes = [Fix(f"insert {counted(missing, 'nop')} before line {line}", line, 0, 0, nops)]
        if fix := self.forward(reader, index, broken):
            fixes.insert(0, fix)
        code, advice = hazard.rule.code, ""
        if severity == "warning":
            advice = f"the vendor's assembler misses this {code} race, so it is accepted"
            code = "W1"
        return Diagnostic(code, message, self.source.name, labels, advice, tuple(fixes), severity)

    def forward(self, reader: Lowered, index: int, broken: _Broken) -> Fix | None:
        """Reading a forwarding register, if that gives the same value and ends the hazard."""
        hazard, _, writer, lowered = broken
        between = self.statements[writer + 1 : index]
        if writer != self.updating or not all(isinstance(s, Step) and s.idle for s in between):
            return None
        space = hazard.read.space
        uses = [
            (op, position)
            for op in reader.ops
            for position, read in enumerate(op.inputs)
            if read.space == space
        ]
        producer = next(op for op in lowered.ops if hazard.write in op.outputs)
        steers = any(read.space == space for op in reader.ops for read in op.steering)
        if steers or not all(can_forward(producer, *use, is_steady(producer)) for use in uses):
            return None
        line = self.lines[index]
        spelt = filter(None, (op.inputs[position].operand for op, position in uses))
        operands = sorted(spelt, key=lambda operand: operand.span)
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

    def unfilled_lbf(self, reader: Lowered, line: int) -> None:
        previous = self.step_at(self.updating)
        alu = next((op for op in reader.ops if op.unit == ALU), None)
        if not alu or previous is UNREADABLE or previous.units.keys() & {EMIT, COLLECT}:
            return
        lbf = next((each.operand for each in alu.inputs if each.space == _LBF), None)
        if lbf and not alu.passes:  # the one reader seen to be rejected
            self.doubt("unfilled lbf", line, lbf.span)
        elif lbf:
            labels = [self.source.label(line, lbf.span)]
            if self.updating >= 0:
                note = "the previous step, without an L1BM expression"
                labels.append(self.source.label(self.lines[self.updating], None, note))
            advice = "`$lbf` lasts one step; `nop` and `noforward` steps do not count"
            self.error("F2", "the ALU reads `$lbf`, which nothing has filled", advice, *labels)

    def turnaround(self, read: Expression, line: int) -> None:
        here = self.source.label(line, l1bm_side(read).span)
        previous = self.working[0] if self.window.steps[0] else -1
        before, writer = self.step_at(previous), self.step_at(self.collected)
        if self.collected < 0:
            advice = "an earlier line must send data from the PEs, as in `l1bmm@0 $lr0v $lbi`"
            self.error("F3", "the turnaround register is read before it is written", advice, here)
        elif before.only_reads_turnaround and before.updates:
            first = self.source.label(self.lines[previous], before.units[EMIT].span, "first read")
            advice = "a read destroys its contents; give the first read several outputs"
            self.error("F3", "the turnaround register is read twice in a row", advice, here, first)
        elif writer is not UNREADABLE:
            write = writer.units[COLLECT]
            written, wanted = l1bm_shape(write), l1bm_shape(read)
            if written[:2] != wanted[:2]:
                self.error(
                    "F4",
                    "the turnaround register is read in another shape than it was written",
                    f"read it with `{printer.turnaround_text(write)}`",
                    self.source.label(line, read.span),
                    self.source.label(self.lines[self.collected], write.span, "written here"),
                )
            elif not writer.updates:
                self.doubt("held turnaround", line, read.span)
            elif written != wanted:
                self.doubt("other shift", line, read.span)


def _describe(hazard: Hazard, found: int) -> tuple[str, str, str]:
    """The message, and the notes at the write and at the read."""
    memory, rule = PLACES[hazard.read.space], hazard.rule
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

"""The diagnostics for hazards (H) and forwarding (F), from the statements as they are spelt."""

from collections import deque
from typing import NamedTuple

from vsm.arch import COLLECT, EMIT, FORWARDS, PLACES, REACH
from vsm.arch.chip import CYCLES
from vsm.arch.shapes import templates
from vsm.arch.statements import Span, Step
from vsm.arch.transfers import l1bm_side
from vsm.ir.forwarding import can_forward, forwarded_operand, is_steady
from vsm.ir.lower import Lowered, lower
from vsm.rules.hazards import BREAKABLE, Hazard, distance, footprint, hazards
from vsm.rules.window import Window, collects, unfilled_lbf
from vsm.syntax import caveats, printer
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, Fix, Label, counted
from vsm.text.listing import Listing

# The vendor's H1 check misses the race early in a program that has had a nop.
_H1_BLIND_STATEMENTS = 4


class _Broken(NamedTuple):
    hazard: Hazard
    found: int  # the distance in steps
    writer: int  # the statement
    lowered: Lowered  # and what it does

    def missing(self) -> int:
        return self.hazard.steps - self.found


class Reporter:
    """Examines the statements that are under suspicion, in their order."""

    def __init__(self, listing: Listing) -> None:
        self.statements, self.lines, self.source = listing
        self.found: list[Diagnostic] = []
        self.errors = 0
        # The rest is about the statements before `passed`.
        self.passed = 0
        self.working: deque[int] = deque(maxlen=REACH)  # the latest steps but nops, the last first
        self.busy_steps = 0
        self.paused = False  # whether there has been a nop
        self.updating = -1  # the latest step that replaced the forwarding registers
        self.collected = -1  # the statement that wrote the turnaround register

    def examine(self, index: int, window: Window) -> Window:
        """Returns the window with the nops that a report asks for, so that none follows from it."""
        self.catch_up(index)
        statement = self.statements[index]
        reader = lower(statement, window.context)
        window = self.hazards(reader, index, window)
        if not window.has_lbf:
            self.unfilled_lbf(reader, self.lines[index])
        if isinstance(statement, Step) and statement.reads_turnaround:
            self.turnaround(statement, self.lines[index], window)
        return window

    def catch_up(self, stop: int) -> None:
        skipped = templates(self.statements, slice(self.passed, stop))
        for index, step in enumerate(skipped, self.passed):
            if type(step) is not Step:
                continue
            if step.idle:
                self.paused = True
                continue
            if collects(step) and (step.updates or self.collected < 0):
                self.collected = index
            if step.updates:
                self.updating = index
            self.working.appendleft(index)
            self.busy_steps += 1
        self.passed = stop

    def step_at(self, index: int) -> Step:
        statement = self.statements[index]
        assert isinstance(statement, Step)
        return statement

    def hazards(self, reader: Lowered, index: int, window: Window) -> Window:
        broken = []
        for (found, step), writer in zip(window.working(), self.working, strict=False):
            if not footprint(step.lowered).writes & footprint(reader).reads & BREAKABLE[found]:
                continue
            lowered = lower(self.statements[writer], step.lowered.before)
            pair = footprint(lowered), footprint(reader)
            for hazard in hazards(*pair, False) if distance(*pair, False) > found else ():
                if hazard.steps > found:
                    broken.append(_Broken(hazard, found, writer, lowered))
        broken.sort(key=lambda each: (each.found, each.hazard.write.span, each.hazard.read.span))
        missed = [each for each in broken if self.vendor_misses(each, window)]
        if missed and len(self.found) < limits.ERRORS:
            worst_missed = max(missed, key=_Broken.missing)
            self.found.append(self.report(reader, index, worst_missed, "warning"))
        broken = sorted((each for each in broken if each not in missed), key=_Broken.missing)
        if not broken:
            return window
        worst = {each.hazard.read.space: each for each in broken}  # one report for each memory
        self.found += (self.report(reader, index, each) for each in worst.values())
        self.errors += len(worst)
        self.paused = True
        return window.after_nops(broken[-1].missing())

    def vendor_misses(self, broken: _Broken, window: Window) -> bool:
        if broken.hazard.rule.code != "H1":
            return not broken.hazard.write.seen
        after_two_nops = not any(window.steps[1:3])  # the writer, which is the last step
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
        between = templates(self.statements, slice(writer + 1, index))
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
        self.errors += 1

    def doubt(self, name: str, line: int, span: Span) -> None:
        if len(self.found) < limits.ERRORS:
            self.found.append(self.source.diagnose(line, caveats.problem(name, span), "warning"))

    def unfilled_lbf(self, reader: Lowered, line: int) -> None:
        if not (found := unfilled_lbf(reader)):
            return
        alu, read = found
        if not alu.passes:  # the one reader seen to be rejected
            self.doubt("unfilled lbf", line, read.span)
            return
        labels = [self.source.label(line, read.span)]
        if self.updating >= 0:
            note = "the previous step, without an L1BM expression"
            labels.append(self.source.label(self.lines[self.updating], None, note))
        advice = "`$lbf` lasts one step; `nop` and `noforward` steps do not count"
        self.error("F2", "the ALU reads `$lbf`, which nothing has filled", advice, *labels)

    def turnaround(self, step: Step, line: int, window: Window) -> None:
        read, label = step.units[EMIT], self.source.label
        here = label(line, l1bm_side(read).span)
        match window.turnaround_fault(read):
            case "unwritten":
                message = "the turnaround register is read before it is written"
                advice = "an earlier line must send data from the PEs, as in `l1bmm@0 $lr0v $lbi`"
                self.error("F3", message, advice, here)
            case "read twice":
                before = self.working[0]
                first = label(
                    self.lines[before], self.step_at(before).units[EMIT].span, "first read"
                )
                message = "the turnaround register is read twice in a row"
                advice = "a read destroys its contents; give the first read several outputs"
                self.error("F3", message, advice, here, first)
            case "other shape":
                write = self.step_at(self.collected).units[COLLECT]
                written = label(self.lines[self.collected], write.span, "written here")
                message = "the turnaround register is read in another shape than it was written"
                advice = f"read it with `{printer.turnaround_text(write)}`"
                self.error("F4", message, advice, label(line, read.span), written)
            case caveat if caveat:
                self.doubt(caveat, line, read.span)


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

"""Warnings for statements that assemble but stop every run that reaches them."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vsm import isa
from vsm.isa import ALU, COLLECT, FORWARDS, PRODUCERS, SPOILABLE
from vsm.isa.formats import WIDTHS
from vsm.isa.statements import ALWAYS, DebugGet, Expression, HostLine, Move, Operand, Step
from vsm.text.diagnostics import Diagnostic, Fix, Problem
from vsm.text.listing import Listing
from vsm.text.source import Source

_CODE = "W11"


def _warning(source: Source, line: int, fault: Problem) -> Diagnostic:
    advice = f"`vsm explain {fault.code}` describes the fault"
    problem = Problem(_CODE, f"the run will stop here: {fault.message}", fault.span, advice)
    return source.diagnose(line, problem, "warning")


@lru_cache(maxsize=1 << 14)
def _conversions(step: Step) -> list[Problem]:
    found = []
    for expression in step.expressions:
        opcode = expression.opcode
        spans = [operand.span for operand in expression.inputs if operand.convert]
        if opcode.unit == ALU and spans and WIDTHS[opcode.precision or "l"] != 16:
            message = "the ALU can round an input with `r` in 16-bit operations only"
            found.append(Problem("R4", message, spans[0]))
        elif opcode.unit == COLLECT and opcode.precision == "d" and (spans or opcode.rounds):
            message = "an L1BM reduction of doubles cannot convert with `e` or `r`"
            found.append(Problem("R4", message, expression.span))
    return found


def _always_stores(output: Operand) -> bool:
    mask = output.mask
    if output.kind in ("nowrite", "flags"):
        return False
    if mask is None or (output.length == 4 and mask.selectors(output.place)[-1] == ALWAYS):
        return True
    return not mask.variable and mask.cycles != 0


class _Cause(NamedTuple):
    """Where an invalid value began: a read of a register that the step before had not filled."""

    read: Operand
    reader: Expression
    line: int
    before: Step | None
    before_line: int


def _invalid_store(source: Source, line: int, output: Operand, cause: _Cause) -> Diagnostic:
    register, (start, end) = cause.read.place, cause.read.span
    unit = PRODUCERS[register]
    labels = [source.label(cause.line, cause.read.span, "invalid here")]
    labels.insert(0 if line != cause.line else 1, source.label(line, output.span, "stored here"))
    advice, fixes = f"no earlier step has used the {unit}", []
    if cause.before:
        labels.append(source.label(cause.before_line, None, f"this step does not use the {unit}"))
        advice = "a forwarding register lasts one step; `nop` and `noforward` steps do not count"
        first_of_alu = cause.reader.unit == ALU and cause.read is cause.reader.inputs[0]
        for producer, filled in FORWARDS.items():
            if producer in cause.before.units and (filled != "mreadf" or first_of_alu):
                text = source.line(cause.line)[start:end].replace(register, filled)
                hint = f"read `${filled}` instead, which holds the result of that step"
                fixes.append(Fix(hint, cause.line, start, end, text))
    message = f"the run will stop here: a value that comes from an invalid `${register}` is stored"
    return Diagnostic(_CODE, message, source.name, tuple(labels), advice, tuple(fixes), "warning")


class _Forwarding:
    """Which forwarding registers are invalid in every PE, whatever the data."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.invalid: dict[str, _Cause | None] = dict.fromkeys(SPOILABLE)  # None: just not filled
        self.before: tuple[Step | None, int] = None, 0

    def passing(self, step: Step, line: int) -> Iterator[Diagnostic]:
        left: dict[str, _Cause | None] = {
            r: None for r in SPOILABLE if PRODUCERS[r] not in step.units
        }
        for expression in step.expressions:
            read = next((each for each in expression.inputs if each.place in self.invalid), None)
            if read is None:
                continue
            cause = self.invalid[read.place] or _Cause(read, expression, line, *self.before)
            if output := next(filter(_always_stores, expression.outputs), None):
                yield _invalid_store(self.source, line, output, cause)
            elif expression.unit in FORWARDS:
                left[FORWARDS[expression.unit]] = cause
        if step.updates:
            self.invalid, self.before = left, (step, line)


def sure_faults(listing: Listing) -> Iterator[Diagnostic]:
    """For a run from a fresh machine. Malformed blocks depend on the data, so they are left out."""
    source = listing.source
    forwarding, finished = _Forwarding(source), Counter[int]()
    for statement, line in zip(listing.statements, listing.lines, strict=True):
        found: list[Problem] = []
        awaited = 0
        if isinstance(statement, Step):
            found += _conversions(statement)
            yield from forwarding.passing(statement, line)
            awaited = statement.units[isa.WAIT].value if isa.WAIT in statement.units else 0
        elif isinstance(statement, HostLine):
            awaited = statement.wait
        elif isinstance(statement, Move) and statement.moves and not statement.size:
            found.append(Problem("R5", "an MV of size 0 cannot run"))
        elif isinstance(statement, DebugGet) and not statement.printable:
            found.append(Problem("R6", "a single word is printed with a dtype only"))
        if awaited and (count := finished.pop(awaited, 0)) > 1:
            message = f"{count} transfers with tag i{awaited:02x} have finished since the last wait"
            found.append(Problem("R3", message))
        if isinstance(statement, Move | HostLine):
            finished[statement.tag] += 1
        yield from (_warning(source, line, each) for each in found)

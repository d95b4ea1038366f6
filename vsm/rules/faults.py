"""Warnings for statements that assemble but stop every run that reaches them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, FORWARDS, MREAD, PRODUCERS, SPOILABLE
from vsm.arch.statements import Span
from vsm.ir.effects import spelt
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import FLAGS
from vsm.text.diagnostics import Diagnostic, Fix, Problem
from vsm.text.listing import Listing
from vsm.text.source import Source

_CODE = "W11"


def _warning(source: Source, line: int, fault: Problem) -> Diagnostic:
    advice = f"`vsm explain {fault.code}` describes the fault"
    problem = Problem(_CODE, f"the run will stop here: {fault.message}", fault.span, advice)
    return source.diagnose(line, problem, "warning")


def _always_stores(write: Access) -> bool:
    if write.mask and write.mask.variable:
        write = write._replace(live=0)
    return write.operand is not None and write.space != FLAGS and spelt(write) != 0


def _sure_store(op: Op) -> Span | None:
    """The first output that takes some of the result, whatever the data."""
    if op.unit == COLLECT and op.expression:  # also if `noforward` keeps it from the register
        return op.expression.outputs[0].span
    return next((write.span for write in op.outputs if _always_stores(write)), None)


class _Cause(NamedTuple):
    """Where an invalid value began: a read of a register that the step before had not filled."""

    read: Access
    reader: Op
    line: int
    before: Lowered | None
    before_line: int


def _invalid_store(source: Source, line: int, store: Span, cause: _Cause) -> Diagnostic:
    register, (start, end) = cause.read.space, cause.read.span
    unit = PRODUCERS[register]
    labels = [source.label(cause.line, (start, end), "invalid here")]
    labels.insert(0 if line != cause.line else 1, source.label(line, store, "stored here"))
    advice, fixes = f"no earlier step has used the {unit}", []
    if cause.before:
        labels.append(source.label(cause.before_line, None, f"this step does not use the {unit}"))
        advice = "a forwarding register lasts one step; `nop` and `noforward` steps do not count"
        first_of_alu = cause.reader.unit == ALU and cause.read is cause.reader.inputs[0]
        used = {op.unit for op in cause.before.ops if not op.hidden}
        for producer, filled in FORWARDS.items():
            if producer in used and (producer != MREAD or first_of_alu):
                text = source.line(cause.line)[start:end].replace(register, filled)
                hint = f"read `${filled}` instead, which holds the result of that step"
                fixes.append(Fix(hint, cause.line, start, end, text))
    message = f"the run will stop here: a value that comes from an invalid `${register}` is stored"
    return Diagnostic(_CODE, message, source.name, tuple(labels), advice, tuple(fixes), "warning")


def sure_faults(listing: Listing, program: Sequence[Lowered]) -> Iterator[Diagnostic]:
    """For a run from a fresh machine. Malformed blocks depend on the data, so they are left out."""
    source, finished = listing.source, Counter[int]()
    # The forwarding registers that are invalid in every PE; without a cause, just not filled.
    invalid: dict[str, _Cause | None] = dict.fromkeys(SPOILABLE)
    before: tuple[Lowered | None, int] = None, 0
    for lowered, line in zip(program, listing.lines, strict=True):
        if (tag := lowered.wait) and (count := finished.pop(tag, 0)) > 1:
            message = f"{count} transfers with tag i{tag:02x} have finished since the last wait"
            yield _warning(source, line, Problem("R3", message))
        if lowered.trap:
            yield _warning(source, line, lowered.trap)
        finished[lowered.signal] += 1
        left: dict[str, _Cause | None] = dict.fromkeys(lowered.spoils)
        for op in () if lowered.uses.isdisjoint(invalid) else lowered.ops:
            if read := next((each for each in op.inputs if each.space in invalid), None):
                cause = invalid[read.space] or _Cause(read, op, line, *before)
                if store := _sure_store(op):
                    yield _invalid_store(source, line, store, cause)
                elif op.unit in FORWARDS:
                    left[FORWARDS[op.unit]] = cause
        if lowered.updates:
            invalid, before = left, (lowered, line)

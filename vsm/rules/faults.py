"""Warnings for statements that assemble but stop every run that reaches them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, FORWARDS, MREAD, PRODUCERS, SPOILABLE
from vsm.arch.shapes import Shaped
from vsm.arch.statements import Span
from vsm.ir.effects import spelt
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import FLAGS
from vsm.ir.stream import placed
from vsm.text.clock import Tick, ticking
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

    position: int  # of the statement,
    op: int  # of the op in it,
    input: int  # and of the read in that
    before: int  # the position of the step before, or -1


def _invalid_store(
    listing: Listing, program: Sequence[Lowered], position: int, op: int, cause: _Cause
) -> Diagnostic:
    source, line, read_line = listing.source, listing.lines[position], listing.lines[cause.position]
    store = _sure_store(placed(program[position], listing.statements[position]).ops[op])
    reader = placed(program[cause.position], listing.statements[cause.position]).ops[cause.op]
    register, (start, end) = reader.inputs[cause.input].space, reader.inputs[cause.input].span
    unit = PRODUCERS[register]
    labels = [source.label(read_line, (start, end), "invalid here")]
    labels.insert(0 if line != read_line else 1, source.label(line, store, "stored here"))
    advice, fixes = f"it comes from the step before, and no earlier step has used the {unit}", []
    if cause.before >= 0:
        note = f"this step does not use the {unit}"
        labels.append(source.label(listing.lines[cause.before], None, note))
        advice = "a forwarding register lasts one step; `nop` and `noforward` steps do not count"
        first_of_alu = reader.unit == ALU and cause.input == 0
        used = {each.unit for each in program[cause.before].ops if not each.hidden}
        for producer, filled in FORWARDS.items():
            if producer in used and (producer != MREAD or first_of_alu):
                text = source.line(read_line)[start:end].replace(register, filled)
                hint = f"read `${filled}` instead, which holds the result of that step"
                fixes.append(Fix(hint, read_line, start, end, text))
    message = f"the run will stop here: a value that comes from an invalid `${register}` is stored"
    return Diagnostic(_CODE, message, source.name, tuple(labels), advice, tuple(fixes), "warning")


def sure_faults(
    listing: Listing, program: Sequence[Lowered], tick: Tick | None = None
) -> Iterator[Diagnostic]:
    """For a run from a fresh machine. `program` is the `stream` of the listing's templates.

    Malformed blocks depend on the data, so they are left out.
    """
    source, lines = listing.source, listing.lines
    tags, finished = Shaped.of(listing.statements).tags(), Counter[int]()
    invalid = SPOILABLE  # the forwarding registers that are invalid in every PE
    causes: dict[str, _Cause] = {}  # one without a cause is just not filled
    before = -1
    for position, lowered in enumerate(ticking(program, tick)):
        if lowered.wait and (count := finished.pop(tag := tags.get(position, lowered.wait), 0)) > 1:
            message = f"{count} transfers with tag i{tag:02x} have finished since the last wait"
            yield _warning(source, lines[position], Problem("R3", message))
        if lowered.trap and (trap := placed(lowered, listing.statements[position]).trap):
            yield _warning(source, lines[position], trap)
        if lowered.signal:
            finished[tags.get(position, lowered.signal)] += 1
        left: dict[str, _Cause] = {}
        for number, op in () if lowered.uses.isdisjoint(invalid) else enumerate(lowered.ops):
            read = next((k for k, each in enumerate(op.inputs) if each.space in invalid), None)
            if read is not None:
                cause = causes.get(op.inputs[read].space) or _Cause(position, number, read, before)
                if _sure_store(op):
                    yield _invalid_store(listing, program, position, number, cause)
                elif op.unit in FORWARDS:
                    left[FORWARDS[op.unit]] = cause
        if lowered.updates:
            invalid = lowered.spoils.union(left) if left else lowered.spoils
            causes, before = left, position

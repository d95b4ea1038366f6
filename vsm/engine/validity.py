"""Invalid values: they travel through forwarding, and fault only when they are stored."""

import numpy as np

from vsm.arith.lanes import Array
from vsm.engine import l1bm
from vsm.engine.mau import malformed_marks
from vsm.engine.ports import Workspace, write_enables
from vsm.engine.shape import coordinates
from vsm.engine.state import Cause, SourceLine, State
from vsm.isa import COLLECT, FORWARDS, MWRITE, PLACES, PRODUCERS, SPOILABLE
from vsm.isa.chip import CYCLES, PES, location_name
from vsm.isa.statements import Expression, Operand, Step
from vsm.text.diagnostics import Diagnostic, RunError


def _lanes(state: State, cause: Cause) -> Array:
    """[cycle, 1, PE]: non-zero where the cause spoils the result."""
    if cause.marks is None:
        return np.ones((CYCLES, 1, state.shape.pe_count), np.uint32)
    return np.tile(cause.marks, PES)


def _causes(space: Workspace, expression: Expression, origin: SourceLine) -> tuple[Cause, ...]:
    state = space.state
    found: list[Cause] = []
    for place in dict.fromkeys(operand.place for operand in expression.inputs):
        if place in state.invalid:
            found += state.causes.get(place, (Cause(place, state.updated),))
    if expression.is_product and space.malformed:
        found.append(Cause("", origin, malformed_marks(space).copy()))
    # Keep a cause only if it spoils something new, or a long chain would collect them all.
    kept, spoiled = [], np.False_
    for cause in found:
        lanes = _lanes(state, cause) != 0
        if (lanes & ~spoiled).any():
            kept.append(cause)
            spoiled = spoiled | lanes
    return tuple(kept)


def _stored(state: State, expression: Expression, output: Operand) -> Array:
    """[cycle, 1, PE]: where the output stores anything."""
    if expression.unit == COLLECT:
        return np.isin(coordinates(state.shape)[3], l1bm.senders(expression))
    if expression.unit == MWRITE:
        return np.asarray(True)
    return np.asarray(write_enables(state, output).any(axis=1, keepdims=True))


def check(space: Workspace, step: Step, origin: SourceLine) -> dict[str, tuple[Cause, ...]]:
    """Call between the reads and the writes of a step. Returns the causes that it forwards."""
    state, forwarded = space.state, {}
    for expression in step.expressions:
        causes = _causes(space, expression, origin)
        for cause in causes:
            lanes = _lanes(state, cause)
            for output in expression.outputs:
                if output.place == "omr":
                    space.scratch("flags", 1)[lanes != 0] = 0
                elif output.place != "nowrite":
                    hit = lanes * _stored(state, expression, output)
                    if hit.any():
                        raise RunError(_fault(state, cause, hit, output, origin))
        if causes and expression.unit in FORWARDS:
            forwarded[FORWARDS[expression.unit]] = causes
    return forwarded


def _fault(
    state: State, cause: Cause, hit: Array, output: Operand, origin: SourceLine
) -> Diagnostic:
    source, line = origin
    where = f"stored to {PLACES[output.place].title} here"
    if cause.register:
        unit, code = PRODUCERS[cause.register], "R1"
        message = f"a value that comes from an invalid `${cause.register}` is stored"
        note = f"this step does not use the {unit}, so `${cause.register}` is invalid after it"
        advice = "a forwarding register lasts one step; `nop` and `noforward` steps do not count"
        if cause.origin is None:
            advice = f"no earlier step has used the {unit}"
        elif cause.origin == state.updated and (filled := SPOILABLE - state.invalid):
            advice = f"the result of that step is in `${min(filled)}`"
    else:
        locations = coordinates(state.shape).T.tolist()
        pe, cycle, column = min((locations[k], c, k) for c, _, k in np.argwhere(hit).tolist())
        what = "the vector" if hit[cycle, 0, column] & 1 else "a matrix row"
        code, message = "R2", "the result of a matrix product on a malformed block float is stored"
        note = f"the exponents of {what} differ, first in {location_name(pe[:-1])}, cycle {cycle}"
        advice = "both factors must come from `bfn` or `bfe` of the product's precision"
    labels = [source.label(line, None, where)]
    if cause.origin:
        labels.append(cause.origin[0].label(cause.origin[1], None, note))
    return Diagnostic(code, message, source.name, tuple(labels), advice)

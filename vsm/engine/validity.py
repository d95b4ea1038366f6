"""Invalid values: they travel through forwarding, and fault only when they are stored."""

from collections.abc import Iterator

import numpy as np

from vsm.arch import COLLECT, PLACES, PRODUCERS, SPOILABLE
from vsm.arch.chip import CYCLES, PES, location_name
from vsm.arith.lanes import Array
from vsm.engine import access
from vsm.engine.interpreter import Outcome
from vsm.engine.shape import coordinates
from vsm.engine.state import Cause, SourceLine, State
from vsm.ir.ops import Op
from vsm.ir.spaces import FLAGS
from vsm.text.diagnostics import Diagnostic, RunError


def _lanes(state: State, cause: Cause) -> Array:
    """[cycle, 1, PE]: non-zero where the cause spoils the result."""
    if cause.marks is None:
        return np.ones((CYCLES, 1, state.shape.pe_count), np.uint32)
    return np.tile(cause.marks, PES)


def _causes(state: State, op: Op, outcome: Outcome, origin: SourceLine) -> tuple[Cause, ...]:
    found: list[Cause] = []
    for space in dict.fromkeys(each.space for each in op.inputs):
        if space in state.invalid:
            found += state.causes.get(space, (Cause(space, state.updated),))
    if outcome.malformed is not None:
        found.append(Cause("", origin, outcome.malformed))
    # Keep a cause only if it spoils something new, or a long chain would collect them all.
    kept, spoiled = [], np.False_
    for cause in found:
        lanes = _lanes(state, cause) != 0
        if (lanes & ~spoiled).any():
            kept.append(cause)
            spoiled = spoiled | lanes
    return tuple(kept)


def _stores(state: State, op: Op) -> Iterator[tuple[str, Array]]:
    """Each memory that takes the result, and as [cycle, 1, PE] where it takes any of it."""
    if op.unit == COLLECT:  # also when `noforward` keeps it from the turnaround register
        assert op.expression
        sends = np.zeros(state.shape.pe_count, bool)
        sends[access.reach(state, op.inputs[0]).units] = True
        yield op.expression.outputs[0].place, sends
        return
    for output in op.outputs:
        if output.operand and output.space != FLAGS:
            bits = access.enabled(state, output)
            yield output.space, np.asarray(bits is None or bits.any(axis=1, keepdims=True))


def check(state: State, op: Op, outcome: Outcome, origin: SourceLine) -> tuple[Cause, ...]:
    """Why the result is invalid, if it is. Clears its flags there, and raises if it is stored."""
    causes = _causes(state, op, outcome, origin)
    for cause in causes:
        lanes = _lanes(state, cause)
        if outcome.flags is not None:
            outcome.flags[lanes != 0] = 0
        for place, stored in _stores(state, op):
            if (hit := lanes * stored).any():
                raise RunError(_fault(state, cause, hit, place, origin))
    return causes


def _fault(state: State, cause: Cause, hit: Array, place: str, origin: SourceLine) -> Diagnostic:
    source, line = origin
    where = f"stored to {PLACES[place].title} here"
    if cause.register:
        unit, code = PRODUCERS[cause.register], "R1"
        message = f"a value that comes from an invalid `${cause.register}` is stored"
        note = f"this step does not use the {unit}, so `${cause.register}` is invalid after it"
        advice = "a forwarding register lasts one step; `nop` and `noforward` steps do not count"
        if cause.origin is None:
            advice = f"it comes from the step before, and no earlier step has used the {unit}"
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

"""Which checked value is to be explained, and which others give it a background."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import PES
from vsm.arch.statements import Operand
from vsm.arith.lanes import Array
from vsm.debug.causes.labels import CHECKED, CHOSEN, RIGHT_SAMPLES, TWIN, WRONG_SAMPLES
from vsm.debug.causes.places import elements
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.job import Job
from vsm.engine.access import reach
from vsm.engine.engine import Engine
from vsm.engine.interpreter import evaluate
from vsm.engine.state import State
from vsm.ir.ops import Kind
from vsm.judge.compare import Comparison
from vsm.text.diagnostics import Problem, counted, quoted

_INDEX = re.compile(r"(?:Out\(([0-9]{1,9})\))?(?:\[?((?:[0-9]{1,9},)*[0-9]{1,9})\]?)?")


class Element(NamedTuple):
    output: int
    number: int  # among the values of its comparison

    def name(self, comparisons: Sequence[Comparison]) -> str:
        index = comparisons[self.output].expected.notes.indices[self.number]
        return f"Out({self.output}){index.tolist()}"

    def text(self, comparisons: Sequence[Comparison]) -> str:
        own, number = comparisons[self.output], self.number
        actual, expected = (
            own.short(own.actual[number]),
            own.short(own.expected.notes.values[number]),
        )
        verdict = f"but should be {expected}" if own.wrong[number] else "which is right"
        return f"{self.name(comparisons)} is {actual}, {verdict}"


def _in_order(comparison: Comparison) -> Array:
    return np.lexsort(comparison.expected.notes.indices.T[::-1])


def choose(comparisons: Sequence[Comparison], text: str = "") -> Element:
    """The value that `text` names, as in `Out(1)[3,4]`. What it leaves open is the first wrong."""
    match = _INDEX.fullmatch(text.replace(" ", ""))
    if not match:
        raise Problem("", f"{quoted(text)} is not an index such as `3,4` or `Out(1)[3,4]`")
    wrong = (k for k, each in enumerate(comparisons) if each.wrong.any())
    output = int(match[1]) if match[1] else next(wrong, 0)
    if output >= len(comparisons):
        raise Problem("", f"there is no Out({output}), with {counted(len(comparisons), 'output')}")
    comparison = comparisons[output]
    notes, order = comparison.expected.notes, _in_order(comparison)
    if PLACES[comparison.expected.cells.place].kind in ("matrix", "flags"):
        advice = "`why` in `vsm debug` explains it"
        raise Problem("", f"Out({output}) lies in a matrix or mask register", help=advice)
    if match[2]:
        index = [int(each) for each in match[2].split(",")]
        fits = len(index) == len(notes.shape)
        order = order[(notes.indices[order] == index).all(axis=1)] if fits else order[:0]
        if not len(order):
            raise Problem("", f"Out({output}) of shape {list(notes.shape)} checks no {index}")
    return Element(output, int(order[comparison.wrong[order].argmax()]))


def samples(comparison: Comparison, chosen: int) -> dict[int, int]:
    """For each label of a sample, the number of its value. The first right one is near `chosen`.

    A value among wrong ones may be right by chance, as may a zero, so others are preferred.
    """
    order, random = _in_order(comparison), np.random.default_rng(0)
    wrong = comparison.wrong[order]
    bad, good = np.flatnonzero(wrong), np.flatnonzero(~wrong)
    if not (len(bad) and comparison.wrong[chosen]):
        return {}
    found = dict(
        zip(WRONG_SAMPLES, np.resize(random.permutation(bad), len(WRONG_SAMPLES)), strict=True)
    )
    twins = np.flatnonzero(comparison.actual[order] == comparison.expected.notes.values[chosen])
    if len(twins) == 1 and wrong[twins[0]]:
        found[TWIN] = twins[0]
    if (telling := comparison.expected.notes.values[order[good]] != 0).any():
        good = good[telling.astype(bool)]
    if len(good):
        runs = np.searchsorted(bad, good)
        lengths = np.bincount(runs)[runs]
        good = good[lengths >= np.median(lengths)]
        nearest = good[np.abs(good - np.flatnonzero(order == chosen)[0]).argmin()]
        found |= dict(zip(RIGHT_SAMPLES, [nearest, *random.permutation(good)], strict=False))
    return {label: int(order[k]) for label, k in found.items()}


def seeds(
    job: Job, state: State, comparisons: Sequence[Comparison], chosen: Element, others: bool
) -> list[Seed]:
    """The chosen value first. `others`: then every checked value, with the samples among them."""

    def planted(output: int, labels: Array) -> list[Seed]:
        listed = comparisons[output].expected
        found = []
        # A testcase checks at the end, a file alone at each `d get`.
        for line in [0] if job.testcase else np.unique(listed.lines[labels != 0]).tolist():
            own = np.flatnonzero((labels != 0) & ((listed.lines == line) | (not line)))
            some = listed._replace(rows=listed.rows[own], lanes=listed.lanes[own])
            rows, where, halves = elements(state, some)
            position = job.lines.index(line) if line else len(job.statements)
            found.append(Seed(position, where, labels[own][rows, None, None] * halves))
        return found

    labels = np.zeros(len(comparisons[chosen.output].wrong), np.uint16)
    labels[chosen.number] = CHOSEN
    found = planted(chosen.output, labels)
    for output, comparison in enumerate(comparisons) if others else ():
        labels = np.full(len(comparison.wrong), CHECKED, np.uint16)
        for label, number in (
            samples(comparison, chosen.number).items() if output == chosen.output else ()
        ):
            labels[number] |= label
        if PLACES[comparison.expected.cells.place].kind not in ("matrix", "flags") and len(labels):
            found += planted(output, labels)
    return found


def malformed_factor(walk: Walk) -> tuple[Seed, Operand] | None:
    """If a fault blames a product: its factor that is no block float, in the first such MAB."""
    job, blamed = walk.job, {label.line for label in walk.fault.labels[1:]} if walk.fault else ()
    position = (
        next((k for k in reversed(range(walk.stop + 1)) if job.lines[k] in blamed), None)
        if blamed
        else None
    )
    if position is None:
        return None
    engine = Engine(job.start(walk.state.shape), job.host_tags)
    job.advance(engine, range(position))
    for op in (each for each in walk.lowered[position].ops if each.kind == Kind.MATRIX):
        if (marks := evaluate(engine.state, op).malformed) is not None:
            cycle, _, mab = np.argwhere(marks)[0]
            is_vector = marks[cycle, 0, mab] & 1
            factor = op.inputs[op.ports.index("a" if is_vector else "M")]
            labels = np.zeros(
                (len(factor.addresses), 2 * factor.width, PES, marks.shape[-1]), np.uint16
            )
            labels[cycle if is_vector else slice(None), :4, :, mab] = CHOSEN
            assert factor.operand
            where = reach(engine.state, factor)
            return Seed(position, where, labels.reshape(*labels.shape[:2], -1)), factor.operand
    return None

"""The whole explanation for each kind of question: what is asked, the table, and then the clues."""

from collections.abc import Sequence
from dataclasses import replace

from vsm.debug.causes import clues, naming, question
from vsm.debug.causes.explanation import FAULT, RIGHT, WRONG, Clue, Explanation
from vsm.debug.causes.labels import CHOSEN, RIGHT_SAMPLES, TWIN
from vsm.debug.causes.slicing import Slice
from vsm.debug.causes.table import RowLimits, table
from vsm.debug.causes.unfinished import unfinished_moves
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.job import Job
from vsm.judge.compare import Comparison, comparisons_of
from vsm.judge.pattern import pattern
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem, RunError


def _explanation(
    found: Slice, head: Sequence[str], tail: Sequence[Clue], limits: RowLimits
) -> Explanation:
    rows, left_out = table(found, limits, [*head, *(each.text for each in tail)])
    return Explanation(tuple(head), rows, left_out, tuple(tail))


def of_output(
    job: Job,
    comparisons: Sequence[Comparison],
    index: str,
    limits: RowLimits,
    tick: Tick | None = None,
) -> Explanation:
    """Explains a checked value: the one that `index` names, or else the first wrong one."""
    chosen = question.choose(comparisons, index)
    comparison = comparisons[chosen.output]
    notes = comparison.expected.notes
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    dtype = notes.dtype.name if notes.dtype.kind != "string" else "UByte"
    found = Slice(walk, question.seeds(job, walk.state, comparisons, chosen, True), dtype)
    head = [f"{chosen.text(comparisons)}; it lies in {found.subject}"]
    head += pattern(comparisons, chosen.output) if comparison.wrong.any() else []
    samples = question.samples(comparison, chosen.number)
    found.compares = RIGHT_SAMPLES[0] in samples
    races = unfinished_moves(found)  # which explain what seems unwritten or idle
    tail = races.copy() or list(clues.unwritten_reads(found))
    if found.suspects:
        tail.append(Clue("! leads to each sampled wrong value, and to no sampled right one"))
    if job.testcase and found.inputs.contents:
        inputs = naming.listing(found.made_from(CHOSEN), 4)
        tail.append(Clue(f"it is made from {inputs or 'no input'}"))
        for label, role in (TWIN, "has the expected value"), (RIGHT_SAMPLES[0], "is right"):
            if label in samples and (others := found.made_from(label)):
                name = question.Element(chosen.output, samples[label]).name(comparisons)
                way = clues.detour(found) if label == TWIN else []
                if way or others != found.made_from(CHOSEN):
                    text = f"{name} {role}, and is made from {naming.listing(others, 4)}"
                    text += f", by way of {naming.lines(job, way)}" if way else ""
                    tail.append(naming.clue(job, text, *way))
    if not races and any(each.wrong.any() for each in comparisons):
        if unused := found.unused_inputs():
            tail.append(Clue(f"no output depends on {naming.listing(unused, 4)}"))
        tail += clues.idle_lines(found)
    return _explanation(found, head, tail, limits)


def of_place(
    walk: Walk, seed: Seed, dtype: str, limits: RowLimits, head: Sequence[str] = ()
) -> Explanation:
    """Explains what some words hold before a statement."""
    found = Slice(walk, [seed], dtype)
    tail = unfinished_moves(found) or list(clues.unwritten_reads(found))
    if inputs := found.made_from(CHOSEN):
        tail.append(Clue(f"it is made from {naming.listing(inputs, 4)}"))
    return _explanation(found, head, tail, limits)


def of_fault(job: Job, limits: RowLimits, tick: Tick | None = None) -> Explanation:
    """Explains a factor that is no block float. Other faults do not depend on data."""
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    stop = min(walk.stop, len(job.statements) - 1)
    text = f"`continue` in `vsm debug` stops before {job.where(stop)}, with the state at hand"
    found = Explanation()
    if malformed := question.malformed_factor(walk):
        seed, operand = malformed
        factor = job.operand_text(seed.position, operand)
        head = [f"{job.where(seed.position)} needs a block float in {factor}, and gets this:"]
        found = of_place(walk, seed, job.dtype, limits, head)
    return replace(found, clues=(*found.clues, naming.clue(job, text, stop)), status=FAULT)


def of_run(
    job: Job, index: str, limits: RowLimits, tick: Tick | None = None, asked: bool = True
) -> Explanation:
    """`vsm why`. Unless `asked`, the verdict will do where nothing is wrong or can be explained."""
    try:
        outcome = job.outcome(tick)
        problems = tuple(each for each in outcome.diagnostics if each not in job.program.warnings)
    except RunError as error:
        problems = error.diagnostics
    if any(each.severity == "error" for each in problems):
        return replace(of_fault(job, limits, tick), diagnostics=problems)
    if not (comparisons := comparisons_of(outcome)):
        advice = "give a TESTCASE first, or use `why` in `vsm debug`"
        raise Problem("", "the program checks no value", help=advice)
    found = Explanation()
    try:
        if outcome.wrong or asked:
            found = of_output(job, comparisons, index, limits, tick)
    except Problem as problem:
        if asked:
            raise
        found = Explanation((problem.message,))
    status = WRONG if outcome.wrong else RIGHT
    return replace(found, status=status, verdict=str(outcome), diagnostics=problems)

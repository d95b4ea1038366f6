"""The whole text for each kind of question: what is asked, the table, and then the clues."""

from collections.abc import Sequence

from vsm.debug.causes import clues, naming, question
from vsm.debug.causes.explanation import Explanation
from vsm.debug.causes.labels import CHOSEN, RIGHT_SAMPLES, TWIN
from vsm.debug.causes.table import RowLimits, table
from vsm.debug.causes.unfinished import unfinished_moves
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.job import Job
from vsm.judge.compare import Comparison
from vsm.judge.pattern import pattern
from vsm.text.clock import Tick
from vsm.text.diagnostics import printable


def _text(
    found: Explanation, head: Sequence[str], tail: Sequence[str], limits: RowLimits
) -> list[str]:
    parts = [part for part in (head, table(found, limits, [*head, *tail]), tail) if part]
    return [printable(line) for part in parts for line in ("", *part)][1:]


def of_output(
    job: Job,
    comparisons: Sequence[Comparison],
    index: str,
    limits: RowLimits,
    tick: Tick | None = None,
) -> list[str]:
    """Explains a checked value: the one that `index` names, or else the first wrong one."""
    chosen = question.choose(comparisons, index)
    comparison = comparisons[chosen.output]
    notes = comparison.expected.notes
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    dtype = notes.dtype.name if notes.dtype.kind != "string" else "UByte"
    found = Explanation(walk, question.seeds(job, walk.state, comparisons, chosen, True), dtype)
    head = [f"{chosen.text(comparisons)}; it lies in {found.subject}"]
    head += pattern(comparisons, chosen.output) if comparison.wrong.any() else []
    samples = question.samples(comparison, chosen.number)
    found.compares = RIGHT_SAMPLES[0] in samples
    races = unfinished_moves(found)  # which explain what seems unwritten or idle
    tail = races.copy() or list(clues.unwritten_reads(found))
    if found.suspects:
        tail.append("! leads to each sampled wrong value, and to no sampled right one")
    if job.testcase and found.inputs.contents:
        tail.append(f"it is made from {naming.listing(found.made_from(CHOSEN), 4) or 'no input'}")
        for label, role in (TWIN, "has the expected value"), (RIGHT_SAMPLES[0], "is right"):
            if label in samples and (others := found.made_from(label)):
                name = question.Element(chosen.output, samples[label]).name(comparisons)
                way = clues.detour(found) if label == TWIN else ""
                if way or others != found.made_from(CHOSEN):
                    tail.append(f"{name} {role}, and is made from {naming.listing(others, 4)}{way}")
    if not races and any(each.wrong.any() for each in comparisons):
        if unused := found.unused_inputs():
            tail.append(f"no output depends on {naming.listing(unused, 4)}")
        tail += clues.idle_lines(found)
    return _text(found, head, tail, limits)


def of_place(
    walk: Walk, seed: Seed, dtype: str, limits: RowLimits, head: Sequence[str] = ()
) -> list[str]:
    """Explains what some words hold before a statement."""
    found = Explanation(walk, [seed], dtype)
    tail = unfinished_moves(found) or list(clues.unwritten_reads(found))
    if inputs := found.made_from(CHOSEN):
        tail.append(f"it is made from {naming.listing(inputs, 4)}")
    return _text(found, head, tail, limits)


def of_fault(job: Job, limits: RowLimits, tick: Tick | None = None) -> list[str]:
    """Explains a factor that is no block float. Other faults do not depend on data."""
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    where = job.where(min(walk.stop, len(job.statements) - 1))
    advice = f"`continue` in `vsm debug` stops before {where}, with the state at hand"
    if not (malformed := question.malformed_factor(walk)):
        return [advice]
    seed, operand = malformed
    factor = job.operand_text(seed.position, operand)
    head = [f"{job.where(seed.position)} needs a block float in {factor}, and gets this:"]
    return [*of_place(walk, seed, job.dtype, limits, head), advice]

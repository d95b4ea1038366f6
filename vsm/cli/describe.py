"""`vsm describe`."""

import click
import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import LEVELS, depth
from vsm.arith.lanes import Array
from vsm.cli import terminal
from vsm.engine.cells import ALL
from vsm.judge.contents import Content, inputs_of, outputs_of
from vsm.judge.ranges import cover, locations_text
from vsm.judge.testcase import Testcase, sections_of, stores_of
from vsm.text.diagnostics import counted, printable
from vsm.text.source import code_of


def _span(numbers: Array) -> str:
    ends = (
        f"{each:.7g}" if isinstance(each, float) else str(each)
        for each in (numbers.min(), numbers.max())
    )
    return " to ".join(dict.fromkeys(ends))


def _summary(content: Content, is_output: bool) -> list[str]:
    name, layout, (notes, cells, rows, _, lines) = content
    place, addresses = PLACES[cells.place], cells.addresses[rows]
    locations = cells.locations[rows, : depth(place.level)]
    copied = [
        level for level, column in zip(LEVELS, locations.T, strict=False) if (column == ALL).any()
    ]
    unit = "words" if place.level == "p" else "long words"
    whole = notes.dtype.kind == "float" and (np.floor(notes.values) == notes.values).all()
    tolerances = (("atol", notes.atol), ("rtol", notes.rtol))
    facts = {
        "layout": layout,
        "base": f"{addresses.min()} in {place.title}",
        "place": f"{unit} {cover(addresses)[1]} of {locations_text(locations)}"
        + f", the same in each {', '.join(copied)}" * bool(copied),
        "values": _span(notes.values) + ", whole numbers" * bool(whole),
        "tolerance": is_output
        * (", ".join(f"{k} {_span(each)}" for k, each in tolerances if each.any()) or "exact"),
    }
    head = f"{name} {notes.dtype.name} {list(notes.shape)}, lines {lines.min()} to {lines.max()}"
    return [head, *(f"  {key:<10}{text}" for key, text in facts.items() if text)]


@click.command()
@click.argument("path", metavar="TESTCASE")
def describe(path: str) -> None:
    """Summarise the tensors of TESTCASE: layouts, bases, ranges of values and tolerances."""
    testcase = Testcase.load(path)
    source, parts, _ = sections_of(testcase)
    inputs, outputs = inputs_of(testcase), outputs_of(testcase)
    lines = [line for each in inputs for line in _summary(each, False)]
    if not inputs:
        lines.append("inputs that list no values" if stores_of(testcase) else "no inputs")
    if suffix := sum(bool(code_of(each).strip()) for each in parts.suffix.text(source).split("\n")):
        lines.append(f"suffix of {counted(suffix, 'line')}, from line {parts.suffix.first}")
    lines += [line for each in outputs if len(each.listed.rows) for line in _summary(each, True)]
    terminal.write_lines([printable(line) for line in lines])

"""Inputs and checked values: where they lie, and as tables. Of a large tensor, a part."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from bridge.shared import Json, table
from bridge.tasks import Task, testcase_of
from vsm.judge.compare import Checked, comparisons_of
from vsm.judge.pattern import pattern
from vsm.judge.testcase import Testcase
from vsm.tensors.layout import parse_layout
from vsm.tensors.wording import copies_text, element_text
from vsm.text.clock import Tick

_ROWS, _COLUMNS, _TENSORS = 32, 16, 16


def value_text(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def outputs(checked: Checked) -> Iterator[Json]:
    """The wrong ones first."""
    every = comparisons_of(checked)
    for number, each in sorted(enumerate(every), key=lambda x: not x[1].wrong.any())[:_TENSORS]:
        notes, wrong = each.expected.notes, int(each.wrong.sum())
        header, rows, marked = each.window(_ROWS, _COLUMNS)
        yield {
            "name": f"Out({number})",
            "kind": f"{notes.dtype.name} {list(notes.shape)}",
            "wrong": wrong,
            "pattern": pattern(every, number) if wrong else [],
            "partial": len(rows) * (len(header) - 1) < prod(notes.shape),
            "table": table(header, rows, marked),
        }


@lru_cache(2)
def inputs(testcase: Testcase) -> list[Json]:
    return list(_inputs(testcase))


def _inputs(testcase: Testcase) -> Iterator[Json]:
    for number, tensor in enumerate(testcase.inputs[:_TENSORS]):
        values = np.asarray(
            list(tensor.values) if isinstance(tensor.values, str) else tensor.values
        )
        is_flat = values.ndim == 1
        width = min(len(values), _COLUMNS) if is_flat else values.shape[-1]
        columns, rows = min(width, _COLUMNS), []
        for start in range(0, values.size, width)[:_ROWS]:
            index = np.unravel_index(start, values.shape)
            shown = [*map(value_text, values.flat[start : start + columns].tolist())]
            label = f"[{','.join(map(str, index[:-1] or index))}]"
            rows.append([label, *shown, *[""] * (columns - len(shown))])
        yield {
            "name": f"In({number})",
            "kind": f"{tensor.dtype} {list(values.shape)}",
            "wrong": 0,
            "pattern": [],
            "partial": len(rows) * columns < values.size,
            "table": table(["", *(f"{'+' * is_flat}{k}" for k in range(columns))], rows),
        }


def places(tick: Tick | None, task: Task) -> str:
    """In Markdown, and in the words of a problem's statement."""
    testcase, lines = testcase_of(task), []
    assert testcase
    for side, tensors in ("In", testcase.inputs), ("Out", testcase.outputs):
        lines += [f"## {side}puts"] * bool(tensors)
        for number, tensor in enumerate(tensors[:_TENSORS]):
            name, layout = f"{side}({number})", parse_layout(tensor.layout)
            shape = list(np.shape(tensor.values)) or [len(tensor.values)]
            copies = copies_text(layout, side == "In")
            lines += [
                f"- **{name}**: {tensor.dtype} {shape}. {element_text(name, layout, tensor.base)}.",
                f"  The layout is `{layout}`{f'; {copies}' * bool(copies)}.",
            ]
    return "\n".join(lines)

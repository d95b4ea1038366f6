"""Inputs and checked values as tables. Of a large tensor, a part."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from bridge.shared import Json, table
from vsm.judge.compare import Checked, comparisons_of
from vsm.judge.pattern import pattern
from vsm.judge.testcase import Testcase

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

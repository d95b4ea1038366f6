"""The comments that say which values a data line holds or should read.

# expect=[1.0, 2.0] / Float @[0,0],[0,1] atol=1e-05
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, repeat
from operator import add, itemgetter
from typing import Any, NamedTuple

import numpy as np

from vsm.arith.lanes import Array
from vsm.tensors.dtypes import Dtype, dtype_named
from vsm.text import limits
from vsm.text.diagnostics import InputError, Problem
from vsm.text.source import Source

# A match that strays over a line's end leaves fewer matches than lines.
_NOTE = re.compile(
    r'(?m)^[^=]*+=[ \t]*+(\[[^\]]*+\]|"(?:[^"\\\n]|\\.)*")[ \t]*+(?:/[ \t]*+(\w+)|)[ \t]*+'
    r"(?:@(\S+)|)((?:[ \t]*+[ar]tol=\S+){0,2})[ \t]*+\n"
)
_ESCAPE = re.compile(r"""\\(?:([\\'"abfnrtvxuUN0-7])|.)""")
TOLERANCE = re.compile(r"([ar])tol=(\S+)")
_MOST_AXES = 16
_LINES_AT_ONCE = 1 << 11


class Notes(NamedTuple):
    """The values of consecutive lines with one Dtype. All arrays have a row for each value."""

    dtype: Dtype
    values: Array  # float64, or Python numbers, since integers are compared at any size
    indices: Array  # [value, axis]
    entries: Array  # which of the given comments holds it
    lanes: Array  # its position in that comment
    atol: Array
    rtol: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.indices.max(axis=0, initial=0) + 1).tolist())

    @property
    def can_fail(self) -> bool:
        """Whether some result would be wrong."""
        if self.dtype.kind == "string":
            return len(self.values) > 0
        size = np.abs(self.values.astype(np.float64))
        anything = np.isinf(self.atol) | np.isinf(self.rtol) & (size > 0)
        return bool((np.isinf(size) | ~anything).any())

    def tensor(self, values: Array | None = None) -> Array:
        """The values, or others in their place, by index. Unlisted positions are zero."""
        values = self.values if values is None else values
        dense = np.zeros(self.shape, values.dtype)
        dense[tuple(self.indices.T)] = values
        return dense


class _Columns(NamedTuple):
    """The groups of `_NOTE`, each with a text for each comment."""

    values: Sequence[str]
    dtypes: Sequence[str]
    indices: Sequence[str]
    tolerances: Sequence[str]


def _string(literal: str) -> list[int]:
    # As in Python, the backslash of an unknown escape stays; the codec would warn about it.
    text = _ESCAPE.sub(lambda match: match[0] if match[1] else "\\" + match[0], literal[1:-1])
    return list(text.encode("latin-1").decode("unicode_escape").encode("latin-1"))


def _values(literals: Sequence[str], dtype: Dtype) -> list[list[Any]]:
    if dtype.kind == "string":
        if any(literal[0] != '"' for literal in literals):
            raise ValueError("a String is written in double quotes")
        return [_string(literal) for literal in literals]
    text = ",".join(literals)
    try:
        lists: list[list[Any]] = json.loads(f"[{text.replace('inf', 'Infinity')}]")
    except (ValueError, RecursionError):  # also Python's spellings, such as `1.` or `0x10`
        lists = [
            [_number(item) for item in literal[1:-1].split(",") if item.strip()]
            for literal in literals
        ]
    if (
        '"' in text
        or len(lists) != len(literals)
        or not set(map(type, chain(*lists))) <= {int, float}
    ):
        raise ValueError("the values are a list of numbers")
    return lists


def _number(text: str) -> int | float:
    try:
        return int(text, 0)
    except ValueError:
        return float(text)


def _tolerances(text: str) -> tuple[float, float]:
    pairs = TOLERANCE.findall(text)
    given = {name: float(number) for name, number in pairs}
    if len(given) < len(pairs):
        raise ValueError("a tolerance is given twice")
    if not all(number >= 0 for number in given.values()):
        raise ValueError("a tolerance is not negative")
    return given.get("a", 0.0), given.get("r", 0.0)


def _indices(texts: Sequence[str], counts: Array) -> tuple[Array, Array]:
    """All indices as [index, axis], and how many each line has."""
    if not texts[0]:  # values without indices count up
        return np.arange(counts.sum())[:, None], counts
    axes = texts[0].partition("]")[0].count(",") + 1
    one = r"\[[0-9]{1,9}" + r",[0-9]{1,9}" * min(axes - 1, _MOST_AXES) + r"\]"
    joined = ",".join(texts)
    if not re.fullmatch(f"{one}(?:,{one})*+", joined) or set(map(itemgetter(-1), texts)) != {"]"}:
        raise ValueError("indices are written like `@[0,0],[0,1]`, without blanks")
    numbers = np.fromstring(joined.encode().translate(None, b"[]"), np.int64, sep=",")
    return numbers.reshape(-1, axes), np.fromiter(map(str.count, texts, repeat("[")), np.int64)


def _positions(counts: Array) -> tuple[Array, Array]:
    """For items grouped by line: the line of each, and its position in the line."""
    lines = np.repeat(np.arange(len(counts)), counts)
    return lines, np.arange(len(lines)) - (np.cumsum(counts) - counts)[lines]


def _notes(columns: _Columns, dtype: Dtype, first: int) -> Notes:
    literals, _, index_texts, tolerance_texts = columns
    lists = _values(literals, dtype)
    values = np.array(list(chain(*lists)), np.float64 if dtype.kind == "float" else object)
    # Tolerances are floats, so an integer beyond their range raises OverflowError here.
    if np.isnan(values.astype(np.float64)).any():
        raise ValueError("the chip has no NaN")
    counts = np.fromiter(map(len, lists), np.int64)
    indices, index_counts = _indices(index_texts, counts)
    # Only lanes that have both a value and an index count.
    lines, lanes = _positions(counts)
    kept = lanes < index_counts[lines]
    index_lines, index_lanes = _positions(index_counts)
    indices = indices[index_lanes < counts[index_lines]]
    distinct = {text: row for row, text in enumerate(set(tolerance_texts))}
    rows = np.fromiter(map(distinct.__getitem__, tolerance_texts), np.int64)
    atol, rtol = np.array(list(map(_tolerances, distinct))).T[:, rows[lines[kept]]]
    return Notes(dtype, values[kept], indices, first + lines[kept], lanes[kept], atol, rtol)


def _joined(pieces: Sequence[Notes], counts_up: bool) -> Notes:
    notes = Notes(pieces[0].dtype, *map(np.concatenate, list(zip(*pieces, strict=True))[1:]))
    if counts_up:
        notes = notes._replace(indices=np.arange(len(notes.values))[:, None])
    if np.prod(notes.shape, dtype=float) > limits.TENSOR_ELEMENTS:
        raise ValueError(f"a tensor has at most {limits.TENSOR_ELEMENTS:,} elements")
    return notes


def tolerance_text(comment: str) -> str:
    """The tolerances of a well-formed comment, as they are written."""
    match = _NOTE.fullmatch(comment + "\n")
    return match[4] if match else ""


def _pieces(comments: Sequence[str], default: str) -> Iterator[tuple[tuple[str, int], Notes]]:
    """Runs of comments, each with its Dtype and the number of axes of its indices."""
    # As Python objects, a line takes ten times the memory of its text.
    for first in range(0, len(comments), _LINES_AT_ONCE):
        columns = _columns(comments[first : first + _LINES_AT_ONCE])
        first_ends = map(str.find, columns.indices, repeat("]"))
        commas = map(str.count, columns.indices, repeat(","), repeat(0), first_ends)
        tensors = zip(columns.dtypes, map(add, commas, map(bool, columns.indices)), strict=True)
        start = 0
        for (name, axes), run in groupby(tensors):
            if not name and not default:
                raise ValueError("the values need a Dtype, as in `/ Int`")
            dtype, stop = dtype_named(name or default), start + len(list(run))
            part = _Columns(*(each[start:stop] for each in columns))
            yield (name, axes), _notes(part, dtype, first + start)
            start = stop


def _columns(comments: Sequence[str]) -> _Columns:
    text = "\n".join(comments) + "\n"
    if alike := _alike_columns(text, len(comments)):
        return alike
    rows = _NOTE.findall(text)
    if len(rows) != len(comments):
        raise ValueError("this comment does not list values")
    return _Columns(*zip(*rows, strict=True))


def _alike_columns(text: str, count: int) -> _Columns | None:
    """The quick way, for lines that differ from the first in their values and indices only."""
    first = _NOTE.match(text)
    if not first or not first[3] or first[1][0] != "[" or first[0].count("\n") > 1:
        return None
    head, tail = text[: first.start(1)], text[first.end(3) : first.end()]
    middle = text[first.end(1) : first.start(3)]
    lines = text[len(head) :].removesuffix(tail).split(tail + head)
    if len(lines) != count or not text.endswith(tail):
        return None
    values, _, indices = zip(*map(str.partition, lines, repeat(middle)), strict=True)
    lists, words = "\n".join(values) + "\n", "\n".join(indices)
    each_is_a_list = lists.count("]") == lists.count("]\n") == 1 + lists.count("\n[") == count
    if not each_is_a_list or tuple(words.split()) != indices:
        return None
    return _Columns(values, [first[2] or ""] * count, indices, [first[4]] * count)


def _parse(comments: Sequence[str], default: str) -> list[Notes]:
    return [
        _joined([notes for _, notes in pieces], counts_up=not axes)
        for (_, axes), pieces in groupby(_pieces(comments, default), itemgetter(0))
    ]


def parse_notes(
    comments: Sequence[str], lines: Sequence[int], source: Source, default: str = ""
) -> list[Notes]:
    """`default` is the Dtype of comments that name none. Raises InputError."""
    try:
        return _parse(comments, default)
    except (ValueError, OverflowError) as error:
        if len(comments) > 1:  # halve the lines until the culprit is found
            middle = len(comments) // 2
            parse_notes(comments[:middle], lines[:middle], source, default)
            parse_notes(comments[middle:], lines[middle:], source, default)
        from vsm.syntax.expectations import FORM

        text = source.line(lines[0])
        problem = Problem(
            "J2", str(error)[:200], (max(text.find("#"), 0), len(text)), f"the form is `{FORM}`"
        )
        raise InputError(source.diagnose(lines[0], problem)) from None

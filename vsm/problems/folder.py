"""Reads and checks a problem's folder, format 1 of docs/formats.md. Nothing here runs its code."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vsm.tensors.dtypes import Dtype, dtype_named
from vsm.tensors.layout import TensorLayout, parse_layout
from vsm.tensors.placement import Placement
from vsm.text import source as files
from vsm.text.diagnostics import Diagnostic, InputError, quoted, suggestion

FORMAT = 1
SETTINGS, STATEMENT, REFERENCE, ANSWER = (
    "problem.toml",
    "statement.md",
    "reference.py",
    "answer.vsm",
)

_NUMBER = int, float
# Each key with its types, and those in words. A key with a `?` may be left out.
_Keys = Mapping[str, tuple[tuple[type, ...], str]]
_PROBLEM_KEYS: _Keys = {
    "format": ((int,), "a whole number"),
    "par": ((int,), "a whole number"),
    "topic?": ((str,), "text"),
    "hints?": ((list,), "a list of texts"),
    "hardware?": ((bool,), "true or false"),
    "inputs?": ((dict,), "a table for each tensor, as in [inputs.x]"),
    "outputs": ((dict,), "a table for each tensor, as in [outputs.y]"),
}
_TENSOR_KEYS: _Keys = {
    "layout": ((str,), "text"),
    "dtype": ((str,), "text"),
    "base?": ((int,), "a whole number"),
}
_INPUT_KEYS: _Keys = {**_TENSOR_KEYS, "range": ((list,), "two numbers, the least first")}
_OUTPUT_KEYS: _Keys = {**_TENSOR_KEYS, **dict.fromkeys(("atol?", "rtol?"), (_NUMBER, "a number"))}


class TensorSpec(NamedTuple):
    """An input or an output, without its values."""

    name: str
    layout: TensorLayout
    dtype: Dtype
    base: int  # all of it, also if the layout gave one
    shape: tuple[int, ...]
    range: tuple[float, float] = (0, 0)  # of an input, with both ends
    atol: float = 0.0
    rtol: float = 0.0

    @property
    def whole(self) -> bool:
        """Whether its values are drawn from the whole numbers."""
        return self.dtype.kind != "float" or all(isinstance(end, int) for end in self.range)


class Settings(NamedTuple):
    par: int
    topic: str
    hints: tuple[str, ...]
    hardware: bool
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def broken(path: Path, message: str, advice: str = "") -> InputError:
    return InputError(Diagnostic("J8", message, str(path), help=advice))


@contextmanager
def _within(section: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in [{section}]: {error}") from None


def _check_keys(table: object, keys: _Keys) -> None:
    if not isinstance(table, dict):
        raise ValueError("this is a value, where a table is expected")
    known = {key.rstrip("?"): kinds for key, kinds in keys.items()}
    for key, value in table.items():
        if key not in known:
            advice = suggestion(key, known) or f"the keys here are {', '.join(known)}"
            raise ValueError(f"there is no key {quoted(key)}; {advice}")
        if type(value) not in known[key][0]:
            raise ValueError(f"`{key}` is {known[key][1]}")
    for key in keys:
        if not key.endswith("?") and key not in table:
            raise ValueError(f"`{key}` is missing")


def _range(ends: list[Any], dtype: Dtype) -> tuple[float, float]:
    numbers = len(ends) == 2 and all(type(end) in _NUMBER and math.isfinite(end) for end in ends)
    if not numbers or ends[0] > ends[1]:
        raise ValueError(f"`range` is {_INPUT_KEYS['range'][1]}")
    dtype.encode(np.array(ends, object))
    return (ends[0], ends[1]) if dtype.kind == "float" else (int(ends[0]), int(ends[1]))


def _tensor(name: str, table: Any, keys: _Keys) -> TensorSpec:
    if not name.isidentifier():
        raise ValueError("a tensor's name is that of a Python variable")
    _check_keys(table, keys)
    layout, dtype = parse_layout(table["layout"]), dtype_named(table["dtype"])
    shape = layout.shape or layout.capacity
    placement = Placement(layout, shape, dtype, table.get("base", 0))
    next(placement.stores(np.zeros(shape, np.uint8)))  # which refuses what does not fit the chip
    tolerances = [float(table.get(key, 0)) for key in ("atol", "rtol")]
    if not all(each >= 0 for each in tolerances):
        raise ValueError("a tolerance is not negative")
    ends = _range(table["range"], dtype) if "range" in table else (0, 0)
    return TensorSpec(
        name, layout._replace(base=0), dtype, placement.base, shape, ends, *tolerances
    )


def _tensors(table: dict[str, Any], section: str, keys: _Keys) -> Iterator[TensorSpec]:
    for name, each in table.get(section, {}).items():
        with _within(f"{section}.{name}"):
            tensor = _tensor(name, each, keys)
        yield tensor


def _check_apart(tensors: tuple[TensorSpec, ...]) -> None:
    """An input that overwrote another would make the problem impossible."""
    for k, later in enumerate(tensors):
        for earlier in tensors[:k]:
            if earlier.layout.place == later.layout.place and _overlap(earlier, later):
                names = f"`{earlier.name}` and `{later.name}`"
                raise ValueError(f"the inputs {names} overlap; `base` gives one another address")


def _overlap(*pair: TensorSpec) -> bool:
    """Whether they share a long word in member 0 of the levels that either lacks."""
    keys = [Placement(x.layout, x.shape, x.dtype, x.base).long_words() for x in pair]
    return bool(np.isin(keys[0], keys[1]).any())


def _settings(table: dict[str, Any]) -> Settings:
    version = table.get("format", FORMAT)
    if type(version) is int and version != FORMAT:
        advice = "; a newer vsm may read it" * (version > FORMAT)
        raise ValueError(f"this is format {version}, and vsm reads format {FORMAT}{advice}")
    _check_keys(table, _PROBLEM_KEYS)
    hints = tuple(table.get("hints", ()))
    if not all(isinstance(each, str) for each in hints):
        raise ValueError(f"`hints` is {_PROBLEM_KEYS['hints?'][1]}")
    if table["par"] < 1:
        raise ValueError("`par` is at least 1")
    inputs = tuple(_tensors(table, "inputs", _INPUT_KEYS))
    outputs = tuple(_tensors(table, "outputs", _OUTPUT_KEYS))
    if not outputs:
        raise ValueError("a problem needs at least one output")
    _check_apart(inputs)
    topic, hardware = table.get("topic", ""), table.get("hardware", False)
    return Settings(table["par"], topic, hints, hardware, inputs, outputs)


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not path.is_file():
        advice = f"a problem has {STATEMENT}, {SETTINGS} and {REFERENCE}: see docs/problems.md"
        raise broken(folder, f"this is not a problem's folder: it has no {SETTINGS}", advice)
    try:
        return _settings(tomllib.loads(files.read_text(path)))
    except (ValueError, OverflowError, RecursionError) as error:  # tomllib's names the line
        raise broken(path, str(error)) from None


def name_of(folder: Path) -> str:
    """Without a number in front, as in `03-lanes`."""
    return re.sub("^[0-9]+-(?=.)", "", folder.name)


def number_of(folder: Path) -> int | None:
    found = re.match("([0-9]+)-.", folder.name)
    return int(found[1]) if found else None

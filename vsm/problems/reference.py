"""Draws a problem's inputs from a seed, and runs its reference.py on them."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vsm.arith.lanes import Array
from vsm.judge.writer import Tensor
from vsm.problems.folder import Settings, TensorSpec, broken
from vsm.tensors.dtypes import as_array
from vsm.text import source as files
from vsm.text.diagnostics import InputError, Problem
from vsm.text.source import Source


def _drawn(spec: TensorSpec, rng: np.random.Generator) -> Array:
    low, high = spec.range
    if not spec.whole:
        return np.asarray(rng.uniform(low, high, spec.shape))
    kind: Any = np.uint64 if spec.dtype.kind == "unsigned" else np.int64
    return np.asarray(rng.integers(int(low), int(high), spec.shape, kind, endpoint=True))


def _stored(spec: TensorSpec, data: Any) -> Array:
    """The values as the chip holds them. Floats come as doubles, so that a reference is precise."""
    try:
        values = np.atleast_1d(as_array(data, spec.dtype.name)[0])
        if values.shape != spec.shape:
            raise ValueError(f"the layout is for shape {spec.shape}, not {values.shape}")
        stored = spec.dtype.decode(spec.dtype.encode(values))
    except ValueError as error:
        raise Problem("J8", f"`{spec.name}`: {error}") from None
    return stored.astype(np.float64) if spec.dtype.kind == "float" else stored


def _tensor(spec: TensorSpec, values: Array) -> Tensor:
    layout, dtype = str(spec.layout), spec.dtype.name
    return Tensor(layout, values, base=spec.base, dtype=dtype, atol=spec.atol, rtol=spec.rtol)


class Reference:
    """A problem's Python: `reference(**inputs)`, and perhaps `inputs(rng)`. Making one runs it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path, settings
        self._source = Source(files.read_text(path), str(path))
        self._names: dict[str, Any] = {"__name__": path.stem, "__file__": str(path)}
        with self._blamed():  # not imported, which would cache it and leave files in its folder
            exec(compile(self._source.text, str(path), "exec"), self._names)
        if not callable(self._names.get("reference")):
            raise broken(path, "it defines no function `reference`")

    @contextmanager
    def _blamed(self, when: str = "") -> Iterator[None]:
        """Turns a failure of the organiser's code into an error at its line."""
        try:
            yield
        except Problem as problem:
            raise broken(self.path, f"{when}{problem.message}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [each.lineno for each in frames if each.filename == str(self.path)]
            line, cause = lines[-1] if lines else None, str(error)
            if isinstance(error, SyntaxError) and not line:
                line, cause = error.lineno, error.msg
            message = f"{when}{type(error).__name__}: {cause}"
            if not line:
                raise broken(self.path, message) from error
            raise InputError(self._source.diagnose(line, Problem("J8", message))) from error

    def _inputs(self, seed: int) -> dict[str, Array]:
        rng, specs = np.random.default_rng(seed), self.settings.inputs
        values = {spec.name: _drawn(spec, rng) for spec in specs}
        own = self._names["inputs"](rng) if "inputs" in self._names else {}
        if not isinstance(own, Mapping) or not own.keys() <= values.keys():
            raise Problem("J8", f"`inputs` returns a dict with some of {', '.join(values)}")
        stored = {spec.name: _stored(spec, {**values, **own}[spec.name]) for spec in specs}
        for spec in specs:
            low, high = spec.dtype.decode(spec.dtype.encode(np.array(spec.range, object)))
            if stored[spec.name].min() < low or stored[spec.name].max() > high:
                raise Problem("J8", f"`inputs` gives `{spec.name}` a value outside its range")
        return stored

    def _check_parameters(self, inputs: Mapping[str, Array]) -> None:
        try:
            inspect.signature(self._names["reference"]).bind(**inputs)
        except TypeError:
            wanted = f"`def reference({', '.join(inputs)})`"
            raise Problem("J8", f"`reference` takes the inputs by name: write {wanted}") from None
        except ValueError:  # a function written in C may have no signature
            pass

    def tensors(self, seed: int) -> tuple[list[Tensor], list[Tensor]]:
        """The inputs of a seed, and the outputs that they must give."""
        specs = self.settings.outputs
        with self._blamed(f"on seed {seed}, "):
            inputs = self._inputs(seed)
            self._check_parameters(inputs)
            # Copies, since a reference may work in place.
            result = self._names["reference"](**{k: each.copy() for k, each in inputs.items()})
            results = result if isinstance(result, tuple) else (result,)
            if result is None or isinstance(result, Mapping) or len(results) != len(specs):
                wanted = ", ".join(spec.name for spec in specs)
                raise Problem(
                    "J8", f"`reference` does not return {wanted}: write `return {wanted}`"
                )
            outputs = [_tensor(x, _stored(x, each)) for x, each in zip(specs, results, strict=True)]
        return [_tensor(spec, inputs[spec.name]) for spec in self.settings.inputs], outputs

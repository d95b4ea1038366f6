"""A kernel as a file. docs/formats.md describes it."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.compiled import Compiled
from vsm.compiler.front.nesting import Nesting
from vsm.compiler.origin import CompileError
from vsm.compiler.ports import Port
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.report import Work
from vsm.compiler.tensor.builder import chip_type, converted
from vsm.tensors.layout import Factor
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError
from vsm.text.output import write_file
from vsm.text.source import Path

_FORMAT, _VERSION = "vsm kernel", 1
_INDEX, _SOURCE, _CONSTANT = "kernel.json", "program.vsm", "constants/{}"
_CHUNK = 1 << 20
_FLAGS = "has_base", "is_given", "is_known", "is_array"

_Value = TypeVar("_Value")


class Contents(NamedTuple):
    """All that it takes to call a kernel, and to report on it."""

    name: str
    compiled: Compiled
    arguments: Nesting
    results: Nesting
    carry: int
    keeps_inputs: bool


def _port_record(port: Port) -> dict[str, Any]:
    layout = port.place
    return {
        "name": port.name,
        "dtype": port.dtype.name,
        "shape": port.shape,
        "memory": layout.place,
        "base": layout.base,
        "axes": layout.axes,
        "layout_shape": layout.shape,
        **{flag: getattr(port, flag) for flag in _FLAGS},
    }


def _stored_type(port: Port) -> np.dtype[Any]:
    return converted(0, port.element).dtype.newbyteorder("<")


def _chunks(contents: Contents) -> Iterator[bytes]:
    compiled = contents.compiled
    index = {
        "format": _FORMAT,
        "version": _VERSION,
        "name": contents.name,
        "arguments": contents.arguments.record(),
        "results": contents.results.record(),
        "carry": contents.carry,
        "keeps_inputs": contents.keeps_inputs,
        "inputs": [*map(_port_record, compiled.inputs)],
        "outputs": [*map(_port_record, compiled.outputs)],
        "constants": [_port_record(port) for port, _ in compiled.constants],
        "scratch": {place: [x.start, x.stop] for place, x in compiled.scratch.items()},
        "groups": [each._asdict() for each in compiled.groups],
        "owners": [[owner, len([*run])] for owner, run in groupby(compiled.owners)],
    }
    with TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            # A `ZipInfo` has a fixed date, so that equal kernels give equal files.
            for name, text in (_INDEX, json.dumps(index, default=int)), (_SOURCE, compiled.source):
                archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
            for k, (port, values) in enumerate(compiled.constants):
                data = np.ascontiguousarray(values, _stored_type(port)).reshape(-1).view(np.uint8)
                archive.writestr(zipfile.ZipInfo(_CONSTANT.format(k)), data.data)
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK), b"")


def save(path: Path, contents: Contents) -> None:
    write_file(path, _chunks(contents))


def _a(kind: type[_Value], value: object) -> _Value:
    if not isinstance(value, kind):
        raise ValueError(f"{_INDEX} has a {type(value).__name__} in place of a {kind.__name__}")
    return value


def _port(record: dict[str, Any]) -> Port:
    dtype = np.dtype(_a(str, record["dtype"]))
    shape, sizes = (tuple(_a(int, n) for n in record[key]) for key in ("shape", "layout_shape"))
    axes = tuple(
        tuple(Factor(_a(int, size), _a(str, level), _a(int, step)) for size, level, step in axis)
        for axis in record["axes"]
    )
    width, base = chip_type(dtype).width, _a(int, record["base"])
    layout = ChipLayout(_a(str, record["memory"]), axes, sizes, width, base)
    flags = (_a(bool, record[flag]) for flag in _FLAGS)
    return Port(_a(str, record["name"]), dtype, shape, layout, *flags)


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    if archive.getinfo(name).file_size > most:
        raise ValueError(f"{name} is too large")
    return archive.read(name)


def _constant(archive: zipfile.ZipFile, number: int, port: Port) -> tuple[Port, Array]:
    data = _member(archive, _CONSTANT.format(number), 2 * limits.DRAM_BYTES)
    return port, np.frombuffer(data, _stored_type(port)).reshape(port.shape)


def _contents(archive: zipfile.ZipFile, index: dict[str, Any]) -> Contents:
    inputs, outputs, constants = (
        [*map(_port, index[key])] for key in ("inputs", "outputs", "constants")
    )
    groups, runs = [Work(**each) for each in index["groups"]], index["owners"]
    if sum(abs(n) for _, n in runs) > limits.LINES or any(
        x not in range(len(groups)) for x, _ in runs
    ):
        raise ValueError("the statements do not fit the groups")
    compiled = Compiled(
        source=_member(archive, _SOURCE, limits.FILE_BYTES).decode(),
        inputs=inputs,
        constants=[_constant(archive, k, port) for k, port in enumerate(constants)],
        outputs=outputs,
        groups=groups,
        owners=[owner for owner, count in runs for _ in range(count)],
        stages=[],
        scratch={place: range(*ends) for place, ends in index["scratch"].items()},
    )
    name, carry = _a(str, index["name"]), _a(int, index["carry"])
    arguments, results = (Nesting.from_record(index[key]) for key in ("arguments", "results"))
    if (arguments.size, results.size, arguments.kind) != (len(inputs), len(outputs), tuple):
        raise ValueError("the arguments and results do not fit the ports")
    return Contents(name, compiled, arguments, results, carry, index["keeps_inputs"])


def load(path: Path) -> Contents:
    def refusal(message: str, help: str = "", code: str = "C8") -> InputError:
        return InputError(Diagnostic(code, message, os.fspath(path), help=help))

    try:
        file = open(os.fspath(path), "rb")  # noqa: SIM115
    except OSError as error:
        raise refusal(f"cannot read the file: {error.strerror}", code="T1") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            index = json.loads(_member(archive, _INDEX, limits.FILE_BYTES))
            if index["format"] != _FORMAT:
                raise ValueError(f"{_INDEX} is of another format")
            if (version := _a(int, index["version"])) != _VERSION:
                message = f"the kernel has format version {version}, and this vsm reads {_VERSION}"
                raise refusal(message, "upgrade vsm, or compile the kernel again")
            return _contents(archive, index)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # of zipfile
        *(ValueError, TypeError, LookupError, AttributeError, CompileError),
    ) as error:
        advice = "`kernel.save` and `vsm compile` write kernels, and `vsm.compile` reads models"
        cause = str(error).partition("\n")[0]
        message = f"this is no kernel, or it is damaged or cut short: {cause}"
        raise refusal(message, advice) from None

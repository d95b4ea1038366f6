"""`vsm compile`."""

import os
import re
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from vsm.cli import options, terminal
from vsm.compiler.kernel import Recipe
from vsm.compiler.models.sources import model_of
from vsm.compiler.options import Options
from vsm.compiler.tensor.form import PRECISIONS
from vsm.text.diagnostics import counted, quoted

_Named = list[tuple[str, Any]]


def _shape(text: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch("[1-9][0-9]{0,9}([x,][1-9][0-9]{0,9})*", sizes):
        raise ValueError(f"{quoted(text)} is not a shape such as input=1x3x224x224")
    yield name, tuple(map(int, re.split("[x,]", sizes)))


def _precision(text: str) -> Iterator[tuple[str, str]]:
    layer, _, precision = text.rpartition("=")
    if precision not in PRECISIONS:
        raise ValueError(f"{quoted(precision)} is not one of {', '.join(PRECISIONS)}")
    yield layer or "*", precision


def _array(text: str) -> Iterator[tuple[str, Any]]:
    name, _, path = (
        ("", "", text) if os.path.exists(text) or "=" not in text else text.partition("=")
    )
    try:
        with open(path, "rb") as file:
            yield name, np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ValueError(f"cannot read {quoted(path)}: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{quoted(path)} is no array of numbers as `np.save` writes") from None


def _by_input(given: _Named, names: list[str]) -> dict[str, Any]:
    """The only input of a model needs no name."""
    found = {name or (names[0] if len(names) == 1 else ""): value for name, value in given}
    for name in found.keys() - {*names}:
        problem = f"there is no input {quoted(name)}" if name else "put NAME= in front"
        raise click.UsageError(
            f"{problem}; the model has {', '.join(map(quoted, names)) or 'none'}"
        )
    return found


@click.command()
@click.argument("file")
@click.option("-o", "--output", metavar="OUT", help="Save the kernel, for `vsm.Kernel.load`.")
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1x3x224x224",
    callback=options.each_read_by(_shape),
    help="Of an input with symbolic sizes. May be repeated.",
)
@click.option(
    "--precision",
    "precisions",
    multiple=True,
    metavar="[LAYER=]P",
    callback=options.each_read_by(_precision),
    help=f"Of products on the matrix unit: {', '.join(PRECISIONS)}. May be repeated.",
)
@click.option("--report", is_flag=True, help="Print each layer's words, cycles and floor.")
@click.option(
    "--errors",
    "arrays",
    multiple=True,
    metavar="NAME=FILE.npy",
    callback=options.each_read_by(_array),
    help="Run this input, and print each layer's error against the host. One for each input.",
)
def compile(
    file: str, output: str | None, shapes: _Named, precisions: _Named, report: bool, arrays: _Named
) -> None:
    """Compile the ONNX model FILE into a kernel for the whole chip."""
    if output is None and not report and not arrays:
        raise click.UsageError("give -o, --report or --errors")
    if output is not None and not os.path.isdir(os.path.dirname(output) or "."):
        raise click.UsageError(f"the folder of {quoted(output)} does not exist")
    if (
        output is not None
        and os.path.exists(file)
        and os.path.exists(output)
        and os.path.samefile(file, output)
    ):
        raise click.UsageError("the kernel would overwrite the model")
    model = model_of(file, ())
    assert model
    names = [*model.declared]
    inputs, sizes = _by_input(arrays, names), _by_input(shapes, names)
    if inputs and len(inputs) < len(names):
        raise click.UsageError(f"the model has {counted(len(names), 'input')}; --errors needs all")
    try:
        hollow = {x: np.broadcast_to(np.zeros((), model.declared[x][0]), sizes[x]) for x in sizes}
        ports = model.ports([*map((inputs | hollow).get, names)])
        model.set_precisions(dict(sorted(precisions, key=lambda each: each[0] != "*")))
        if inputs and model.ports([*map(inputs.get, names)]) != ports:
            raise ValueError("--shape and --errors give different shapes")
    except (ValueError, TypeError) as error:
        raise click.UsageError(str(error).replace("an example", "--shape")) from None
    kernel = Recipe(model, ports, None, Options(), model).kernel()
    if output is not None:
        kernel.save(output)
    table = repr(kernel.report).split("\n")
    terminal.write_lines(
        table if report else [f"{counted(kernel.score, 'word')}; {table[-1]}"], err=not report
    )
    if inputs:
        try:
            terminal.write_lines(repr(kernel.errors(*map(inputs.get, names))).split("\n"))
        except ValueError as error:
            raise click.UsageError(str(error)) from None

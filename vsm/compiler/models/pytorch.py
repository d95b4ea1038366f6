"""A PyTorch module as an ONNX model, by PyTorch's own exporter."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  the exporter needs it, and would say so only after its slow part
import torch

from vsm.compiler.models.reader import ModelFile
from vsm.compiler.origin import CompileError
from vsm.judge.writer import Tensor
from vsm.text.diagnostics import Diagnostic, quoted


def _example(module: torch.nn.Module, example: Any) -> torch.Tensor:
    """numpy's floats are doubles unless one says otherwise, so they follow the module's."""
    if isinstance(example, torch.Tensor):
        return example.detach().clone()  # the exporter would take one tensor twice for one input
    if not isinstance(example, Tensor | np.ndarray | np.generic | int | float):
        kind = type(example).__name__
        raise TypeError(f"a module's example is a tensor or an array, not {kind}; wrap the module")
    made = torch.tensor(np.array(example.values if isinstance(example, Tensor) else example))
    floats = (each for each in module.parameters() if each.is_floating_point())
    return made.to(next(floats, made).dtype) if made.dtype == torch.float64 else made


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own affairs, such as packages that this model does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def exported(module: torch.nn.Module, examples: Sequence[Any]) -> ModelFile:
    name = f"<{type(module).__name__}>"
    if not examples:
        raise TypeError("a module needs an example of each argument of its `forward`")
    # The exporter takes the running statistics even then, so the kernel would not be the module.
    for layer, each in module.named_modules():
        if each.training and getattr(each, "track_running_stats", False):
            message = (
                f"{quoted(layer or name)} is in training mode, where it changes with each call"
            )
            raise CompileError(Diagnostic("C7", message, name, help="call `module.eval()` first"))
    try:
        with _quietly():
            given = tuple(_example(module, each) for each in examples)
            program = torch.onnx.export(module, given, dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        message = f"PyTorch cannot export the module: {str(cause).strip().partition(chr(10))[0]}"
        advice = "the exception that caused this one has PyTorch's whole message"
        raise CompileError(Diagnostic("C7", message, name, help=advice)) from error
    assert program is not None
    # The weights stay in PyTorch's memory: a proto would hold a copy, and 2 GiB at most.
    initializers = program.model.graph.initializers
    weights = {
        key: each.const_value.numpy()
        for key, each in initializers.items()
        if each.const_value is not None
    }
    initializers.clear()
    return ModelFile(program.model_proto, name, None, weights)

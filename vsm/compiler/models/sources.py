"""Tells models from functions, and tensors from arrays, without importing onnx or torch."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from vsm.compiler.origin import CompileError
from vsm.text.diagnostics import Diagnostic
from vsm.text.progress import progress

if TYPE_CHECKING:
    from vsm.compiler.models.model import Model


def _is_a(value: Any, module: str, name: str) -> bool:
    """Nothing is of a class whose module has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_torch(value: Any) -> bool:
    return _is_a(value, "torch", "Tensor")


def from_torch(value: Any) -> Any:
    return value.numpy(force=True) if is_torch(value) else value


def to_torch(values: Any) -> Any:
    return sys.modules["torch"].from_numpy(np.array(values))


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"this model needs the package `{error.name}`"
        advice = f'in the folder of vsm, `pip install ".[{name}]"`'
        raise CompileError(Diagnostic("C1", message, "", help=advice)) from None


def model_of(source: Any, examples: Sequence[Any]) -> "Model | None":
    """None for anything but a path, a `ModelProto` and a `torch.nn.Module`."""
    is_module = _is_a(source, "torch.nn", "Module")
    if not (
        is_module or isinstance(source, str | os.PathLike) or _is_a(source, "onnx", "ModelProto")
    ):
        return None
    with _extra("torch" if is_module else "onnx"):
        from vsm.compiler.models import model, reader

        if is_module:
            from vsm.compiler.models import pytorch
    with progress("exporting" if is_module else "reading"):
        file = pytorch.exported(source, examples) if is_module else reader.read_model(source)
        return model.Model(file)

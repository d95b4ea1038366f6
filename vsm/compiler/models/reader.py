"""Reads ONNX models and their weights."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner, numpy_helper
from onnx.external_data_helper import uses_external_data

from vsm.arith.lanes import Array
from vsm.text.diagnostics import Diagnostic, InputError, quoted
from vsm.text.source import Path, display_name, read_bytes

_LARGEST = 1 << 31  # bytes of a protocol buffer


def damaged(file: str, message: str, help: str = "") -> InputError:
    return InputError(Diagnostic("C5", message, file, help=help))


@contextmanager
def checking(file: str, what: str) -> Iterator[None]:
    """For calls of the onnx package, which has many ways to say that a model is malformed."""
    try:
        yield
    except (onnx.checker.ValidationError, ValueError, TypeError, KeyError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise damaged(file, f"{what}: {cause}") from None
    except OSError as error:
        raise damaged(file, f"{what}: {error.strerror or error}") from None


class ModelFile(NamedTuple):
    proto: onnx.ModelProto
    name: str  # for messages
    folder: str | None = None  # of its external weights
    weights: Mapping[str, Array] = {}  # those that were never put into the proto

    def array(self, tensor: onnx.TensorProto) -> Array:
        """onnx refuses an external file that is a link, or lies outside the folder."""
        what = f"the tensor {quoted(str(tensor.name))} cannot be read"
        if self.folder is None and uses_external_data(tensor):
            advice = "give the path of the model, or load it with its external data"
            raise damaged(self.name, f"{what}: it is in an external file", advice)
        with checking(self.name, what):
            return numpy_helper.to_array(tensor, self.folder)


def _parsed(data: bytes, name: str) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError:
        if data.startswith(b"version https://git-lfs"):
            raise damaged(name, "this is a pointer to a model", "`git lfs pull` gets it") from None
        advice = "for a PyTorch checkpoint, load the module and give that to `vsm.compile`"
        message = "this is no ONNX model, or it is damaged or cut short"
        raise damaged(name, message, advice * data.startswith(b"PK")) from None


def read_model(source: Path | onnx.ModelProto) -> ModelFile:
    if isinstance(source, onnx.ModelProto):
        file = ModelFile(source, f"<{source.graph.name or 'model'}>")
    else:
        name, folder = display_name(source), os.path.dirname(os.path.abspath(source))
        file = ModelFile(_parsed(read_bytes(source, _LARGEST), name), name, folder)
    if not (file.proto.graph.output and file.proto.opset_import):
        message = "this is no ONNX model, or it is cut short: it names no outputs or no opset"
        raise damaged(file.name, message)
    if not file.proto.functions:
        return file
    with checking(file.name, "its functions cannot be inlined"):
        return file._replace(proto=inliner.inline_local_functions(file.proto))

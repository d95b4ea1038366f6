"""`vsm.compile`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from vsm.compiler.front.function import argument_ports
from vsm.compiler.kernel import Kernel, Recipe
from vsm.compiler.models.sources import from_torch, model_of
from vsm.compiler.options import LAYOUTS, Options
from vsm.compiler.tensor.form import PRECISIONS
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.tensors import arguments


def _choice(name: str, value: str | None, choices: Sequence[str]) -> str | None:
    if value is not None and arguments.text(name, value) not in choices:
        raise ValueError(f"`{name}` is one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def compile(
    function: Any,
    *examples: Any,
    outputs: Sequence[str | Tensor | None] | str | Tensor | None = None,
    like: Testcase | None = None,
    precision: str | Mapping[str, str | None] | None = None,
    layout: str | None = None,
    carry: int = 0,
    effort: int = 1,
) -> Kernel:
    """Compiles a numpy function or a model into a kernel for the whole chip.

    A model is the path of an ONNX file, a `ModelProto` or a `torch.nn.Module`.

    Each example gives the shape and the dtype of an argument, never values. Arguments and results
    may be dicts, lists and tuples of arrays. A `Tensor` gives its place too, as `outputs` does with
    a layout or a `Tensor` for each array of the results. The compiler lays all others out in the
    four DRAMs, or with `layout="row-major"` in that of group 0. `like` takes all places from a
    testcase, and aims at its score and not at a board.

    `precision` puts products on the matrix unit: "double", "single", "pseudo" or "half". For a
    model it may be a dict by layer, as in `{"*": "half", "lm_head": "pseudo"}`. The first `carry`
    results take the places of as many inputs, for the next run. The search grows with `effort`,
    and more of it never gives a worse kernel.

    Raises `CompileError`, or what numpy would raise for arrays like the examples.
    """
    by_layer = {
        arguments.text("a layer of `precision`", layer): _choice("precision", own, [*PRECISIONS])
        for layer, own in (precision if isinstance(precision, Mapping) else {}).items()
    }
    overall = None if isinstance(precision, Mapping) else precision
    options = Options(
        effort=arguments.whole("effort", effort, 0),
        precision=_choice("precision", overall, [*PRECISIONS]),
        layout=_choice("layout", layout, LAYOUTS),
        carry=arguments.whole("carry", carry, 0),
    )
    places: Any = outputs if isinstance(outputs, list | tuple | None) else [outputs]
    if like is not None:
        if not isinstance(like, Testcase):
            raise arguments.wrong_type("like", "a Testcase", like)
        if examples or places is not None or carry:
            raise TypeError(
                "`like` gives all places, so it goes without examples, `outputs` and `carry`"
            )
        examples, places = tuple(like.inputs), like.outputs
        options = options._replace(objective="words", immediates=sys.maxsize, keeps_inputs=False)
    elif places is not None and not all(isinstance(x, str | Tensor | None) for x in places):
        raise TypeError("each of `outputs` is a layout, a Tensor or None")
    if model := model_of(function, examples):
        model.set_precisions(by_layer)
        recipe = Recipe(model, model.ports([*map(from_torch, examples)]), places, options, model)
    elif not callable(function):
        raise arguments.wrong_type("function", "a function or a model", function)
    elif isinstance(precision, Mapping):
        raise TypeError("a function has no layers, so its `precision` is one name")
    else:
        inputs, nesting = argument_ports(function, examples, from_torch)
        recipe = Recipe(function, inputs, places, options, nesting=nesting)
    return recipe.kernel(like)

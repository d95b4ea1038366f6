"""The table of operators. A function's signature says all that the importer needs to know.

Its positional parameters are the node's inputs, and attributes come by name. So an `axes` that was
an attribute in old opsets and is an input in new ones needs no code. A parameter named `outputs`
gets the number of the node's outputs.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

FIRST_OPSET = 11

Tensor = Any  # a numpy array or a traced one
Known = Annotated[Any, "known"]  # a constant, as a Python number or list: a shape, axes, a flag
Hollow = Annotated[Any, "hollow"]  # only its shape and its dtype are read

_Meaning = TypeVar("_Meaning", bound=Callable[..., Any])


class Operator(NamedTuple):
    meaning: Callable[..., Any]
    parameters: dict[str, Any]  # the annotation of each, by name

    def kind(self, position: int) -> Any:
        """`Known`, `Hollow` or anything else, for the input at this position."""
        kinds = list(self.parameters.values())
        return kinds[position] if position < len(kinds) else Tensor


OPERATORS: dict[str, dict[int, Operator]] = {}  # by name, and by the first opset that means it so


def operator(*names: str, since: int = FIRST_OPSET) -> Callable[[_Meaning], _Meaning]:
    def register(meaning: _Meaning) -> _Meaning:
        parameters = inspect.signature(meaning).parameters
        own = Operator(meaning, {name: each.annotation for name, each in parameters.items()})
        for name in names:
            OPERATORS.setdefault(name, {})[since] = own
        return meaning

    return register


def lookup(name: str, opset: int) -> Operator | None:
    versions = OPERATORS.get(name, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))

"""Dicts, lists and tuples of arrays, as the flat lists of arrays that a kernel has."""

from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

_PLAIN = {"dict": dict, "list": list, "tuple": tuple}


def _is_numbers(value: Any) -> bool:
    """Whether it is a list of numbers, at any depth. As an argument, that is one array."""
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numbers, value))
    return isinstance(value, int | float | np.generic)


class Nesting(NamedTuple):
    """A container without its arrays. With no `kind`, it is one array."""

    kind: Any = None
    keys: tuple[Any, ...] = ()  # or positions
    parts: tuple["Nesting", ...] = ()

    @classmethod
    def of(cls, value: Any, is_argument: bool = False) -> "Nesting":
        kind: Any
        if isinstance(value, Mapping):
            kind, keys = dict, tuple(value)
        elif is_argument and _is_numbers(value):
            return cls()
        elif type(value) in (list, tuple) or hasattr(type(value), "_make"):
            kind, keys = type(value), tuple(range(len(value)))
        else:
            return cls()
        return cls(kind, keys, tuple(cls.of(value[key], is_argument) for key in keys))

    @classmethod
    def row(cls, parts: Iterable["Nesting"]) -> "Nesting":
        parts = tuple(parts)
        return cls(tuple, tuple(range(len(parts))), parts)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.parts) if self.kind else 1

    @property
    def is_row(self) -> bool:
        """Whether a function that returns this has several results."""
        return self.kind not in (None, dict)

    def names(self, name: str) -> list[str]:
        pairs = zip(self.keys, self.parts, strict=True)
        return (
            [x for key, part in pairs for x in part.names(f"{name}[{key!r}]")]
            if self.kind
            else [name]
        )

    def flatten(self, value: Any, name: str) -> list[Any]:
        """None stands for a None in each place. Raises TypeError if it is nested otherwise."""
        if not self.kind or value is None:
            return [value] * self.size
        if self.kind is dict and not (isinstance(value, Mapping) and {*value} == {*self.keys}):
            raise TypeError(f"`{name}` must be a dict with the keys {list(self.keys)}")
        if self.is_row and not (isinstance(value, list | tuple) and len(value) == len(self.keys)):
            raise TypeError(f"`{name}` must be a list or a tuple of {len(self.keys)}")
        pairs = zip(self.keys, self.parts, strict=True)
        return [x for key, part in pairs for x in part.flatten(value[key], f"{name}[{key!r}]")]

    def build(self, arrays: Iterator[Any]) -> Any:
        if not self.kind:
            return next(arrays)
        parts = [each.build(arrays) for each in self.parts]
        if self.kind is dict:
            return dict(zip(self.keys, parts, strict=True))
        return self.kind(parts) if self.kind in (list, tuple) else self.kind(*parts)

    def record(self) -> Any:
        """For JSON."""
        if not all(type(each) in (str, int) for each in self.keys):
            raise TypeError(
                "a kernel is saved only if the keys of its dicts are strings or integers"
            )
        fields = getattr(self.kind, "_fields", None)
        return self.kind and {
            "kind": "named" if fields is not None else self.kind.__name__,
            "keys": fields or self.keys,
            "parts": [each.record() for each in self.parts],
        }

    @classmethod
    def from_record(cls, record: Any) -> "Nesting":
        if record is None:
            return cls()
        parts = dict(zip(record["keys"], map(cls.from_record, record["parts"]), strict=True))
        keys = tuple(parts)
        kind = namedtuple("Named", keys) if record["kind"] == "named" else _PLAIN[record["kind"]]
        return cls(kind, keys if kind is dict else tuple(range(len(keys))), tuple(parts.values()))

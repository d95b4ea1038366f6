"""The plain arguments of the public API. Each is taken exactly, or refused by name."""

import operator
from collections.abc import Iterable
from numbers import Real
from typing import Any

from vsm.syntax import literals
from vsm.text.diagnostics import Problem

_LAST_TAG = 0xFF


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"`{name}` is {wanted}, not {type(value).__name__}")


def whole(name: str, value: Any, least: int | None = None) -> int:
    """A Python integer, since numpy's would wrap in the arithmetic on addresses."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an integer", value)
    if hasattr(value, "mask") and value.mask:
        raise ValueError(f"`{name}` is masked")
    number = operator.index(value)
    if least is not None and number < least:
        raise ValueError(f"`{name}` is at least {least}, not {number}")
    return number


def real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise wrong_type(name, "a number", value)
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"`{name}` is too large") from None


def flag(name: str, value: Any) -> bool:
    """Text such as "no" must not count as true."""
    if value not in (True, False, None):
        raise TypeError(f"`{name}` is True or False, not {value!r}")
    return bool(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "text", value)
    return value


def host_tag(value: Any) -> int:
    """A number, or spelled as in a program."""
    try:
        tag = literals.tag(value) if isinstance(value, str) else whole("a host tag", value)
    except Problem as problem:
        raise ValueError(str(problem)) from None
    if not 0 <= tag <= _LAST_TAG:
        raise ValueError(f"a host tag is from 0 to {_LAST_TAG}, not {tag}")
    return tag


def tags(given: Any) -> frozenset[int]:
    if isinstance(given, bytes | bytearray) or not isinstance(given, Iterable):
        raise wrong_type("host_tags", 'a list such as [1, "i10"]', given)
    return frozenset(map(host_tag, [given] if isinstance(given, str) else given))

"""Caches of work on statements, which a compile empties when it ends.

Steps compare by identity. So what is known of those that a compiler has tried is of no use later,
and would only keep them alive.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_clearers: list[Callable[[], None]] = []


def statement_cache(size: int) -> Callable[[_Function], _Function]:
    """`lru_cache`, for a function that takes or gives statements or what is made of them."""

    def decorate(function: _Function) -> _Function:
        cached = lru_cache(maxsize=size)(function)
        _clearers.append(cached.cache_clear)
        return cast(_Function, cached)

    return decorate


@contextmanager
def forgetting_statements() -> Iterator[None]:
    """Empties them all at the end of the block. Other threads only lose time by that."""
    try:
        yield
    finally:
        for clear in _clearers:
            clear()

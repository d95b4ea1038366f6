"""How long-running work reports progress and is stopped. progress.py shows it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")

# Called now and then with the work done and the work in all. It may raise to stop the work.
Tick = Callable[[int, int], None]


def batches(total: int, tick: Tick | None, size: int = 64) -> Iterator[slice]:
    """Slices that cover `total` items, with a tick before each."""
    for start in range(0, total, size):
        if tick:
            tick(start, total)
        yield slice(start, start + size)


def ticking(items: Sequence[Item], tick: Tick | None) -> Iterator[Item]:
    """The items, with a tick now and then."""
    return chain.from_iterable(items[batch] for batch in batches(len(items), tick, 1024))

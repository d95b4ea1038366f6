"""How long-running work reports progress and is stopped."""

from collections.abc import Callable, Iterator
from time import monotonic

# Called now and then with the work done and the work in all. It may raise to stop the work.
Tick = Callable[[int, int], None]


class Timeout(Exception):
    """The time limit has passed."""


def deadline(seconds: float) -> Tick:
    """A tick that raises Timeout once `seconds` have passed."""
    end = monotonic() + seconds

    def tick(done: int, total: int) -> None:
        if monotonic() > end:
            raise Timeout

    return tick


def batches(total: int, tick: Tick | None, size: int = 64) -> Iterator[slice]:
    """Slices that cover `total` items, with a tick before each."""
    for start in range(0, total, size):
        if tick:
            tick(start, total)
        yield slice(start, start + size)

"""How long-running work reports progress and is stopped. progress.py shows it."""

from collections.abc import Callable, Iterator

# Called now and then with the work done and the work in all. It may raise to stop the work.
Tick = Callable[[int, int], None]


def batches(total: int, tick: Tick | None, size: int = 64) -> Iterator[slice]:
    """Slices that cover `total` items, with a tick before each."""
    for start in range(0, total, size):
        if tick:
            tick(start, total)
        yield slice(start, start + size)

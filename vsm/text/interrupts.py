"""Holds Ctrl-C back until the work is at a point where it can stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def safe_points() -> Iterator[Callable[[], None]]:
    """Gives a function to call at each such point.

    From its first call on, Ctrl-C acts only in a call or at the end of the block. Before that it
    acts at once, so that long preparations need no points.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield lambda: None  # no handler of Python's runs here
        return
    pending: list[FrameType | None] = []
    holding = False

    def deliver() -> None:
        if pending:
            frame = pending.pop()
            pending.clear()
            handler(signal.SIGINT, frame)

    def point() -> None:
        nonlocal holding
        if not holding:
            holding = True
            signal.signal(signal.SIGINT, lambda _, frame: pending.append(frame))
        deliver()

    try:
        yield point
    finally:
        if holding:
            signal.signal(signal.SIGINT, handler)
        deliver()

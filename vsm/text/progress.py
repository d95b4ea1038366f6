"""A progress bar for long work, on a terminal or in a notebook.

    with progress("assembling") as tick:
        translate(source, tick=tick)

Nothing shows in the first second, and nothing is left at the end. Where nobody watches, the tick
is None and nothing else happens. A tick only stores its numbers. A thread does the drawing, so
work that never ticks still shows its name and its time.

A block within another is a stage of it, and the two share one line: "compiling: scheduling".
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TextIO

from vsm.text.clock import Tick

PATIENCE = 1.0  # seconds before work, or a stage of it, is shown
_FRAME_SECONDS = 0.1
_BAR_COLUMNS = 24


class _Stage:
    def __init__(self, name: str) -> None:
        self.name, self.start = name, time.monotonic()
        self.done, self.fraction, self.passes = 0, -1.0, 1

    def tick(self, done: int, total: int) -> None:
        self.passes += done < self.done
        self.done, self.fraction = done, min(done / total, 1) if total else 1

    def __str__(self) -> str:
        return self.name + f", pass {self.passes}" * (self.passes > 1)


class _Terminal:
    """Writes over one line. With no escape sequence, it suits every terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.used = stream, 0
        self.place: object = stream

    def draw(self, label: str, fraction: float, clock: str) -> None:
        # A line that wraps cannot be written over. Some terminals report no width.
        room = (os.get_terminal_size(self.stream.fileno()).columns or 80) - 1
        line = f"{label} {clock}"
        if fraction >= 0:
            width = max(0, min(_BAR_COLUMNS, room - len(f"{line} [] 100%")))
            line = f"{label} [{'#' * int(fraction * width):<{width}}] {fraction:4.0%} {clock}"
        line = line.ljust(self.used)[:room]
        self.used = len(line)
        self._write(f"\r{line}")

    def erase(self) -> None:
        used, self.used = self.used, 0
        if used:
            self._write(f"\r{' ' * used}\r")

    def _write(self, text: str) -> None:
        self.stream.write(text)
        self.stream.flush()


class _Notebook:
    """Updates one output of the cell. That takes no widget, so it suits every front end."""

    def __init__(self, ipython: Any) -> None:
        self.ipython = ipython
        self.output: Any = None
        self.place: object = ipython.get_ipython().execution_count  # the cell

    def draw(self, label: str, fraction: float, clock: str) -> None:
        from html import escape

        value, share = (f' value="{fraction}"', f"{fraction:.0%} ") if fraction >= 0 else ("", "")
        shown = {
            "text/plain": f"{label} {share}{clock}",
            "text/html": f"{escape(label)} <progress{value}></progress> {share}{clock}",
        }
        if self.output:
            self.output.update(shown, raw=True)
        else:
            self.output = self.ipython.display.display(shown, raw=True, display_id=True)

    def erase(self) -> None:
        output, self.output = self.output, None
        if output:
            output.update({"text/plain": ""}, raw=True)


class _Bar(threading.Thread):
    """It lasts until a frame finds no work, so a loop of short calls does not start one each."""

    def __init__(self, screen: _Terminal | _Notebook) -> None:
        super().__init__(name="vsm progress", daemon=True)
        self.screen = screen
        self.stages: list[_Stage] = []
        self.ended, self.lock = False, threading.RLock()

    def run(self) -> None:
        while not self.ended:
            time.sleep(_FRAME_SECONDS)
            with self.lock, suppress(OSError, ValueError):  # the terminal may have gone
                self.ended = not self.stages
                self._draw()

    def _draw(self) -> None:
        now = time.monotonic()
        if shown := [each for each in self.stages if now - each.start >= PATIENCE]:
            fraction = next((each.fraction for each in shown[::-1] if each.fraction >= 0), -1)
            minutes, seconds = divmod(int(now - shown[0].start), 60)
            self.screen.draw(": ".join(map(str, shown)), fraction, f"{minutes}:{seconds:02}")

    def add(self, stage: _Stage) -> bool:
        """False if the bar has ended."""
        with self.lock:
            self.stages += [stage] * (not self.ended)
            return not self.ended

    def remove(self, stage: _Stage) -> None:
        with self.lock, suppress(OSError, ValueError):
            self.stages.remove(stage)
            if not self.stages:
                self.screen.erase()

    @contextmanager
    def erased(self) -> Iterator[None]:
        with self.lock:
            with suppress(OSError, ValueError):
                self.screen.erase()
            yield


_bar: _Bar | None = None


def _living_bar() -> _Bar | None:
    return _bar if _bar and _bar.is_alive() else None  # a fork copies the bar without its thread


def _screen() -> _Terminal | _Notebook | None:
    if os.environ.get("VSM_NO_PROGRESS") or sys.platform == "emscripten":  # which has no threads
        return None
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook(ipython)
    with suppress(AttributeError, ValueError):  # stderr may be None, a stand-in, or closed
        if sys.stderr.isatty():
            return _Terminal(sys.stderr)
    return None


def _is_worker() -> bool:
    """Workers, as threads or as processes, would all draw on the same line."""
    processes = sys.modules.get("multiprocessing.process")
    is_child = bool(processes and processes.parent_process())
    return is_child or threading.current_thread() is not threading.main_thread()


@contextmanager
def progress(name: str) -> Iterator[Tick | None]:
    """Shows the work of the block under this name. Wait for no typed input in it."""
    global _bar
    bar, screen = _living_bar(), _screen()
    if screen is None or _is_worker():
        yield None
        return
    stage = _Stage(name)
    if not (bar and bar.screen.place == screen.place and bar.add(stage)):
        bar = _bar = _Bar(screen)
        bar.add(stage)
    try:
        if bar.ident is None:
            bar.start()
        yield stage.tick
    finally:
        bar.remove(stage)


def aside() -> AbstractContextManager[None]:
    """Takes the bar off its line while the block prints whole lines."""
    return bar.erased() if (bar := _living_bar()) else nullcontext()

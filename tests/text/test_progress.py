"""The progress bar, on a real terminal."""

import os
import re
import select
import sys
import threading
import time
from contextlib import contextmanager

import pytest

import vsm
from tests.judge.samples import RIGHT, copying
from vsm.cli.main import cli, invoke
from vsm.engine.engine import Engine
from vsm.rules import sequence
from vsm.text import progress as module
from vsm.text.progress import progress

termios = pytest.importorskip("termios")


class Terminal:
    def __init__(self, controller, stream):
        self.controller, self.stream, self.received = controller, stream, ""

    def read(self, seconds=0.05):
        while select.select([self.controller], [], [], seconds)[0]:
            self.received += os.read(self.controller, 1 << 16).decode()
            seconds = 0
        return self.received

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, self.read()):
            assert time.monotonic() < deadline, self.received

    def rows(self):
        """What is left on the screen, where a carriage return writes over its row."""
        self.stream.write("\0")
        self.stream.flush()
        self.wait_for("\0")
        rows = []
        for line in self.received.removesuffix("\0").split("\n"):
            row = ""
            for piece in line.split("\r"):
                row = piece + row[len(piece) :]
            rows.append(row.rstrip())
        return rows


@pytest.fixture
def on_terminal(monkeypatch):
    """Within it stdout and stderr are one terminal, on which work counts as long at once."""
    monkeypatch.delenv("VSM_NO_PROGRESS", raising=False)
    monkeypatch.setattr(module, "PATIENCE", 0)
    monkeypatch.setattr(module, "_FRAME_SECONDS", 0.005)

    @contextmanager
    def opened(columns=80):
        controller, device = os.openpty()
        termios.tcsetwinsize(device, (24, columns))
        with open(device, "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            yield Terminal(controller, stream)
        os.close(controller)

    return opened


def lasting_until(monkeypatch, owner, name, terminal, pattern):
    real = getattr(owner, name)

    def slow(*arguments, **named):
        result = real(*arguments, **named)
        terminal.wait_for(pattern)
        return result

    monkeypatch.setattr(owner, name, slow)


@pytest.mark.parametrize(
    ("call", "owner", "name", "shown"),
    [
        (lambda: vsm.assemble(RIGHT), sequence, "check", "assembling"),
        (lambda: vsm.check(RIGHT), sequence, "check", "checking"),
        (lambda: vsm.Machine().run(RIGHT), Engine, "run", "running"),
        (lambda: copying().judge(RIGHT), Engine, "run", "judging"),
    ],
)
def test_a_long_call_shows_a_bar_and_leaves_nothing(
    on_terminal, monkeypatch, call, owner, name, shown
):
    with on_terminal() as terminal:
        lasting_until(monkeypatch, owner, name, terminal, rf"\r{shown}.* \[[# ]+\] +\d+% 0:\d\d")
        call()
        assert terminal.rows() == [""] and shown in terminal.received


def test_a_command_prints_its_lines_clear_of_the_bar(on_terminal, monkeypatch, tmp_path):
    (tmp_path / "p.vsm").write_text("d getf $r0n0c0b0m0p0 1")
    with on_terminal() as terminal:
        lasting_until(monkeypatch, Engine, "__init__", terminal, "running")
        assert invoke(cli, "vsm", ["run", str(tmp_path / "p.vsm")]) == 0
        dump, summary, last = terminal.rows()
    assert dump == "DEBUG-GREG0(n0c0b0m0p0,0):(0) (0x00000000) #d getf $r0n0c0b0m0p0 1"
    assert "running" not in summary and last == ""


def test_stages_and_passes_share_a_line_that_an_interrupt_erases(on_terminal):
    with on_terminal() as terminal:
        with pytest.raises(KeyboardInterrupt), progress("compiling") as outer:
            terminal.wait_for(r"\rcompiling 0:\d\d")
            outer(1, 4)
            with progress("scheduling") as inner:
                terminal.wait_for(r"\rcompiling: scheduling \[#{6} {18}\]  25%")
                inner(9, 10)
                inner(5, 10)
                terminal.wait_for(r"\rcompiling: scheduling, pass 2 \[#{12} {12}\]  50%")
                raise KeyboardInterrupt
        assert terminal.rows() == [""]


def test_the_line_never_wraps(on_terminal):
    with on_terminal(columns=20) as terminal:
        with progress("a name that is wider than the terminal"):
            terminal.wait_for("a name")
        assert max(map(len, terminal.read().split("\r"))) == 19


def test_short_work_shows_nothing(on_terminal, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE", 600)
    with on_terminal() as terminal, progress("short") as tick:
        tick(1, 2)
        assert terminal.read() == ""


def test_a_loop_of_short_calls_shares_a_thread_that_then_ends(on_terminal, monkeypatch):
    monkeypatch.setattr(module, "_FRAME_SECONDS", 0.2)
    with on_terminal() as terminal:
        threads = set()
        for _ in range(100):
            with progress("short"):
                threads.add(module._bar)
        assert len(threads) < 10
        module._bar.join()
        with progress("later"):
            terminal.wait_for("later")


def test_no_bar_in_a_pipe_in_a_worker_or_when_turned_off(on_terminal, monkeypatch, capsys):
    ticks = []

    def work():
        with progress("work") as tick:
            ticks.append(tick)

    work()
    with on_terminal():
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        monkeypatch.setenv("VSM_NO_PROGRESS", "1")
        work()
    assert ticks == [None] * 3

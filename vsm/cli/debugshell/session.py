"""What the commands share: the state of a session, and how they read and show things."""

import numpy as np

from vsm.arch.chip import LEVELS, Location
from vsm.cli import terminal
from vsm.debug.causes import naming
from vsm.debug.debugger import Debugger
from vsm.debug.job import Job
from vsm.debug.probes import Probe
from vsm.judge.selfcheck import Watcher
from vsm.syntax.numbers import natural
from vsm.text.diagnostics import Problem, counted, printable, quoted

AROUND = 5  # lines or statements on each side of the present one
# The units that `print` shows, and those that a command shows beside its own answer.
_MOST_UNITS, FEW_UNITS = 256, 8
_WIDTH = 160


class UsageProblem(Exception):
    """The words do not fit the command's usage, which the shell then shows."""


def say(*lines: str) -> None:
    terminal.write_lines([printable(line) for line in lines])


def decimal(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise Problem("", f"{what} is a decimal number, not {quoted(text)}")
    return natural(text)


def shortened(text: str) -> str:
    return text if len(text) <= _WIDTH else text[:_WIDTH] + "..."


class Session:
    def __init__(self, job: Job) -> None:
        self.job, self.done = job, False
        output = Watcher(job.main, terminal.write_lines, checks=False)
        self.debugger = Debugger(job, output)
        self.pe: Location = (0,) * len(LEVELS)
        self.dtype = self.job.dtype or "Float"
        self.listed: int | None = None  # the line at which `list` goes on
        self.texts: dict[int, str] = {}  # of watches and conditions, as they were typed
        self.edits: list[str] = []  # likewise

    def where(self) -> None:
        """Show the statement that runs next, and with --hardware the MVs in flight."""
        job, position = self.job, self.debugger.position
        if position == self.debugger.end:
            say(f"at the end, after {counted(job.steps[position], 'step')}")
        else:
            text = shortened(job.text(position))
            say(f"step {job.steps[position]}, {job.title(position)}: {text}")
        if flying := [each.issued for each in job.schedule.in_flight(position)]:
            say(f"  in flight: {naming.lines(job, flying)}")

    def tick(self, done: int, total: int) -> None:
        if self.debugger.interrupted:
            raise Problem("", "interrupted before the answer")

    def position(self, first: str, second: str | None = None) -> int:
        if second is None:
            position = self.job.position_of(decimal(first, "LINE"))
            missing = f"there is no statement on or after line {first}"
        elif first == "step":
            position = self.debugger.position_of_step(decimal(second, "N"))
            missing = f"the program has {counted(self.job.steps[-1], 'step')}, counted from 0"
        else:
            raise Problem("", "expected a LINE, or `step N`")
        if position is None:
            raise Problem("", missing)
        return position

    def probe(self, words: list[str], held: bool = True) -> Probe:
        """Of what `print` takes. `held`: a named value must have its value now."""
        probe = Probe.parse(words, self.pe, self.dtype, self.debugger.locate)
        if probe.name and held:
            self.debugger.require_held(probe.name)
        return probe

    def show(self, probe: Probe, indent: str = "", most: int = _MOST_UNITS) -> None:
        sample = probe.read(self.debugger.engine.state)
        units = list(np.ndindex(sample.addresses.shape))
        invalid = "  [invalid]" * (probe.operand.place in self.debugger.engine.state.invalid)
        labels = [probe.label(sample, *unit) for unit in units[:most]]
        width = max(map(len, labels))
        for label, unit in zip(labels, units, strict=False):
            say(f"{indent}{label:<{width}} = {probe.text(sample, *unit)}{invalid}")
        say(*[f"and {len(units) - most:,} more"] * (len(units) > most))

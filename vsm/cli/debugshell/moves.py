"""The commands that move through the run, and what they say where they stop."""

import numpy as np

from vsm.cli import terminal
from vsm.cli.debugshell.results import verdict
from vsm.cli.debugshell.session import FEW_UNITS, Session, decimal, say
from vsm.debug.debugger import Change, Stop


def step(session: Session, count: str = "1") -> None:
    """Run one statement, or COUNT. A breakpoint or a watch ends it early."""
    report(session, session.debugger.forward(session.debugger.position + decimal(count, "COUNT")))


def back(session: Session, count: str = "1") -> None:
    """Undo one statement, or COUNT. A breakpoint or a watch ends it early."""
    report(session, session.debugger.backward(session.debugger.position - decimal(count, "COUNT")))


def continue_(session: Session) -> None:
    """Run to a breakpoint, a change of a watched operand, a fault or the end."""
    report(session, session.debugger.forward(session.debugger.end))


def reverse_continue(session: Session) -> None:
    """Go back to a breakpoint, to before the last change of a watch, or to the start."""
    report(session, session.debugger.backward(0))


def goto(session: Session, first: str, second: str | None = None) -> None:
    """Go to before a line or step, in either direction, past breakpoints and watches."""
    report(session, session.debugger.seek(session.position(first, second)))


def restart(session: Session) -> None:
    """Go to the start. Breakpoints and watches stay."""
    report(session, session.debugger.seek(0))


def report(session: Session, stop: Stop) -> None:
    session.listed = None
    if session.debugger.interrupted:
        say("interrupted")
    for change in stop.changes:
        _change(session, change)
    if stop.breakpoint:
        say(f"breakpoint {stop.breakpoint}")
    if stop.fault:
        terminal.report([stop.fault], err=False)
        say("stopped before the statement that faults")
    session.where()
    if session.debugger.position == session.debugger.end and not session.debugger.interrupted:
        verdict(session)


def _change(session: Session, change: Change) -> None:
    probe, (number, position, old, new) = session.debugger.watches[change.number], change
    say(f"watch {number}, {session.texts[number]}: changed by {session.job.where(position)}")
    units = [tuple(each) for each in np.argwhere(new.differs(old)).tolist()]
    if condition := session.debugger.conditions.get(number):
        units = sorted(set(condition.units(new)) - set(condition.units(old)))
    for unit in units[:FEW_UNITS]:
        say(f"  {probe.label(new, *unit)} = {probe.text(new, *unit)}")
        say(f"  {'was':>{len(probe.label(new, *unit)) + 2}} {probe.text(old, *unit)}")
    say(*[f"  and {len(units) - FEW_UNITS:,} more"] * (len(units) > FEW_UNITS))

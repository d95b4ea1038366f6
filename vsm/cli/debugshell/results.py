"""The commands that check the outputs, and explain a value."""

import sys
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vsm.cli import jobs, terminal, wrong
from vsm.cli.debugshell.session import FEW_UNITS, Session, say
from vsm.debug.causes import answer
from vsm.debug.causes.labels import CHOSEN, parts_of
from vsm.debug.causes.table import RowLimits
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.tracing.records import TYPES
from vsm.engine import cells
from vsm.judge.compare import Checked, Comparison, comparisons_of
from vsm.judge.contents import outputs_of
from vsm.text.diagnostics import Error, Problem

_WRONG = 10


def _list_values(session: Session, checked: Checked) -> None:
    is_problem = session.job.options.junk_seed is not None  # whose testcase the user never sees
    wrong.list_values(checked, _WRONG, has_lines=not is_problem)


def verdict(session: Session) -> None:
    """Show what `vsm judge`, or `vsm run` for a file alone, says of the whole run."""
    if session.job.edits:
        _edited_verdict(session)
        return
    try:
        outcome = session.job.outcome(session.tick)
    except Error as error:
        terminal.report(error.diagnostics, err=False)
        return
    sys.stdout.flush()
    _list_values(session, outcome)
    sys.stderr.flush()
    say(*str(outcome).splitlines())


def _edited_verdict(session: Session) -> None:
    testcase = session.job.testcase
    if not testcase or session.debugger.position < session.debugger.end:
        say("after `set`, only the outputs of a testcase are checked, and only at the end")
        return
    listed = [each.listed for each in outputs_of(testcase)]
    state = session.debugger.engine.state
    checked = Checked([Comparison(each, cells.read(state, each.cells)) for each in listed])
    _list_values(session, checked)
    sys.stderr.flush()
    say(f"with what was set: {checked.correct:,} right, {checked.wrong:,} wrong")


def _comparisons(session: Session) -> Sequence[Comparison]:
    with suppress(Error):
        if not session.job.edits and (found := comparisons_of(session.job.outcome(session.tick))):
            return found
    raise Problem("", "there is no checked value to explain", help="name an operand")


def why(session: Session, *words: str) -> None:
    """Show the lines that produced an operand, back to the inputs.

    It takes what `print` takes, and `all` for more than a screenful. Without an operand, it
    explains the first wrong value of the whole run, as `vsm why` does; `Out(0)[3,4]` names another.
    """
    limits = RowLimits() if "all" in words else jobs.screen(3)
    limits = limits._replace(advice="`all` after the command shows them")
    state, position = session.debugger.engine.state, session.debugger.position
    named = [word for word in words if word != "all"]
    if not named or named[0].startswith("Out("):
        index = "".join(named)
        found = answer.of_output(session.job, _comparisons(session), index, limits, session.tick)
        say(*found.text_lines())
        return
    probe = session.probe(named)
    where = probe.reach(state)
    labels = np.full((len(where.words), where.words.shape[1] * parts_of(where.space), 1), CHOSEN)
    seed = Seed(position, where, labels.astype(np.uint16))
    session.show(probe, most=FEW_UNITS)
    if probe.operand.place not in state.invalid:
        walk = Walk(session.job, state.shape, position, session.tick)
        found = answer.of_place(walk, seed, probe.dtype * (probe.dtype in TYPES), limits)
        say("", *found.text_lines())

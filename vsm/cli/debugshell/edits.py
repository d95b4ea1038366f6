"""The commands that change the state by hand."""

from vsm.cli.debugshell.moves import report
from vsm.cli.debugshell.session import FEW_UNITS, Session, UsageProblem
from vsm.debug.conditions import assignment


def set_(session: Session, *words: str) -> None:
    """Store values in an operand. They stay part of the run, also after going back.

    Before `=` stands what `print` takes. The values repeat until all lanes are filled:
    `set $lr0v f p* = 1.5 0`. They are written as `print` shows them: in the formats x and b each
    is a word in hex or binary, and for `$imr1` four flags.
    """
    target, _, texts = (part.split() for part in " ".join(words).partition("="))
    if not (target and texts):
        raise UsageProblem
    probe = session.probe(target)
    session.debugger.edit(assignment(probe, texts, session.debugger.engine.state))
    step = session.job.steps[session.debugger.position]
    session.edits.append(f"set before step {step}: {' '.join(words)}")
    session.show(probe, most=FEW_UNITS)


def unset(session: Session) -> None:
    """Forget all that was set, and replay the run up to here without it."""
    session.edits.clear()
    report(session, session.debugger.forget_edits())

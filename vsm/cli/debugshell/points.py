"""The commands for breakpoints and watches."""

from vsm.arch.chip import location_name
from vsm.cli.debugshell import views
from vsm.cli.debugshell.session import Session, UsageProblem, decimal, say, shortened
from vsm.debug.conditions import Condition
from vsm.text.diagnostics import Problem


def break_(session: Session, *words: str) -> None:
    """Stop before a line or step, or before the current one; with `if`, on a condition.

    CONDITION is what `print` takes, one of == != < <= > >=, and a number: `$lr0v f p* < 0`.
    It holds if any lane compares so. Without a line or step, `break if` stops after each
    statement that makes it hold in another unit.
    """
    cut = words.index("if") if "if" in words else len(words)
    place, text = words[:cut], " ".join(words[cut + 1 :])
    if len(place) > 2:
        raise UsageProblem
    condition = None
    if cut < len(words):
        condition = Condition.parse(text, session.pe, session.dtype, session.debugger.locate)
    if condition and not place:
        number = session.debugger.add(condition.probe, condition)
    else:
        position = session.position(*place) if place else session.debugger.position
        if position == session.debugger.end:
            raise Problem("", "there is no statement here, at the end")
        number = session.debugger.add(position, condition)
    session.texts[number] = f"if {text}" * bool(condition)
    _point(session, number)


def watch(session: Session, *words: str) -> None:
    """Stop when the bits of an operand change.

    It takes what `print` takes, and stays with the PE that is chosen now.
    """
    probe = session.probe(list(words), held=False)
    number = session.debugger.add(probe)
    session.texts[number] = " ".join(words)
    _point(session, number)


def _point(session: Session, number: int) -> None:
    if number in session.debugger.breakpoints:
        position = session.debugger.breakpoints[number]
        text = shortened(session.job.text(position))
        where = f"{session.job.where(position)} {session.texts[number]}".rstrip()
        say(f"breakpoint {number}, {where}: {text}")
        return
    first, *others = session.debugger.watches[number].locations
    more = f" and {len(others):,} more" * bool(others)
    say(f"watch {number}, {session.texts[number]}: in {location_name(first)}{more}")


def info(session: Session) -> None:
    """List the breakpoints and watches, what was set, the chosen PE and the format."""
    for number in sorted([*session.debugger.breakpoints, *session.debugger.watches]):
        _point(session, number)
    say(*session.edits)
    views.pe(session)
    views.format_(session)


def delete(session: Session, number: str | None = None) -> None:
    """Remove one breakpoint or watch, or all."""
    points = session.debugger.breakpoints, session.debugger.watches
    known = [each for kind in points for each in kind]
    doomed = known if number is None else [decimal(number, "NUMBER")]
    if not set(doomed) <= set(known):
        raise Problem("", f"there is no breakpoint or watch {number}", help="`info` lists them")
    for kind in points:
        for each in doomed:
            kind.pop(each, None)

"""`print In(0)` and `print Out(0)`: the places of a testcase's tensors, as they are now."""

import re

import numpy as np

from vsm.cli import wrong
from vsm.cli.debugshell.session import Session, say
from vsm.engine import cells
from vsm.judge.compare import Comparison
from vsm.judge.contents import Content, inputs_of, outputs_of
from vsm.text.diagnostics import Problem, quoted

_TENSOR = re.compile(r"(in|out)\(([0-9]{1,9})\)(?:\[((?:[0-9]{1,9},)*[0-9]{1,9})\])?", re.I)


def names_tensor(text: str) -> bool:
    return text.lower().startswith(("in(", "out("))


def _content(session: Session, name: str) -> Content:
    testcase = session.job.testcase
    if testcase is None:
        raise Problem("", f"there is no {name} without a testcase or a problem")
    known = {each.name: each for each in (*inputs_of(testcase), *outputs_of(testcase))}
    if name not in known:
        raise Problem("", f"there is no {name}", help=f"the tensors are {', '.join(known)}")
    return known[name]


def print_tensor(session: Session, text: str) -> None:
    if not (match := _TENSOR.fullmatch(text)):
        raise Problem("", f"{quoted(text)} is not a tensor such as `In(0)` or `Out(0)[3,4]`")
    name, _, listed = _content(session, f"{match[1].title()}({int(match[2])})")
    now = Comparison(listed, cells.read(session.debugger.engine.state, listed.cells))
    notes, other = listed.notes, "at the start" if name.startswith("In") else "expected"
    if not match[3]:
        differ = f"{now.wrong.sum():,} of {len(now.wrong):,} differ, shown as now ({other})"
        state = differ if now.wrong.any() else f"all as {other}"
        wrong.show_tensor(now, f"{name} {notes.dtype.name} {list(notes.shape)}: {state}")
        return
    index = [int(each) for each in match[3].split(",")]
    fits = len(index) == len(notes.shape)
    if not fits or not len(found := np.flatnonzero((notes.indices == index).all(axis=1))):
        raise Problem("", f"{name} of shape {list(notes.shape)} has no {index}")
    k = int(found[0])
    differs = f" ({other} {now.short(notes.values[k])})" * bool(now.wrong[k])
    place = f"{now.location(k)} lane {listed.lanes[k]}"
    say(f"{name}{index} = {now.short(now.actual[k])}{differs}, at {place}")

"""The table of commands: it runs a typed line, completes one, and gives the help."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.cli.debugshell import edits, moves, points, results, views
from vsm.cli.debugshell.session import AROUND, Session, UsageProblem, say
from vsm.debug.probes import FORMATS
from vsm.text.diagnostics import Problem, counted, quoted, suggestion
from vsm.text.source import code_of

_LONG = ("grf", "lm", "matrix", "l1bm", "turnaround", "l2bm")  # the kinds that are spelt `$l...`
_OPERANDS = [f"${'l' * (place.kind in _LONG)}{name}" for name, place in PLACES.items()]


class Shell(Session):
    _repeat = ""  # what an empty line does

    def greet(self) -> None:
        program = self.job.program
        sizes = f"{counted(program.steps, 'step')}, {counted(program.moves, 'MV')}"
        say(f"{self.job.main.source.name}: {sizes}. `help` lists the commands.")
        self.where()

    def execute(self, line: str) -> None:
        """Raises Problem for a command that cannot be carried out."""
        self.debugger.interrupted = False
        line = line.strip() or self._repeat
        name, *words = line.split() or [""]
        if not name or name[0] == "#":
            return
        self._repeat = ""
        name, _, form = name.partition("/")  # as in `print/x`
        command = _command(name)
        words[1:1] = [form] * bool(form)
        try:
            if not command.least <= len(words) <= command.most:
                raise UsageProblem
            command.run(self, *words)
        except UsageProblem:
            raise Problem("", f"expected `{command.usage}`") from None
        self._repeat = line if command.repeats else ""

    def completions(self, before: str, word: str) -> list[str]:
        """What `word` may become, after the text `before` it."""
        name, *given = before.split() or [""]
        command = _NAMES.get(name.partition("/")[0])
        if not name or command is _NAMES["help"]:
            known = [each.usage.split()[0] for each in _COMMANDS]
        elif not command:
            known = []
        elif word[:1] == "%":
            known = list(self.job.names.writes)
        elif word[:1] == "$" or (given[-1:] in ([], ["if"]) and "OPERAND" in command.usage):
            near = range(max(0, self.debugger.position - AROUND), self.debugger.end)[: 2 * AROUND]
            text = " ".join(code_of(self.job.text(position)) for position in near)
            known = [*re.findall(r"\$[^\s;/]+|%\w+", text), *_OPERANDS]
        else:
            known = [each for each in ("step", "if") if f"{each} " in command.usage[5:]]
            known += list(FORMATS) * ("FORMAT" in command.usage or "if" in given)
        return sorted({each for each in known if each.startswith(word) and each != "$nowrite"})


def _help(session: Session, name: str | None = None) -> None:
    """List the commands, or describe one."""
    if name is not None:
        say(_command(name).usage, "", *_command(name).help.splitlines())
        return
    for each in _COMMANDS:
        say(f"{' '.join(each.short):<4}{each.usage}", f"        {each.help.splitlines()[0]}")
    say("An empty line repeats a move. Ctrl-C interrupts one, and Ctrl-D quits.")


def _quit(session: Session) -> None:
    """Leave."""
    session.done = True


class _Command(NamedTuple):
    usage: str
    short: tuple[str, ...]
    run: Callable[..., None]
    most: int = 0
    least: int = 0
    repeats: bool = False

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.run.__doc__ or " ")


_COMMANDS = (
    _Command("step [COUNT]", ("s", "n"), moves.step, 1, repeats=True),
    _Command("back [COUNT]", ("rs",), moves.back, 1, repeats=True),
    _Command("continue", ("c",), moves.continue_, repeats=True),
    _Command("reverse-continue", ("rc",), moves.reverse_continue, repeats=True),
    _Command("goto LINE | step N", ("g",), moves.goto, 2, 1),
    _Command("restart", (), moves.restart),
    _Command("break [LINE | step N] [if CONDITION]", ("b",), points.break_, 9),
    _Command("watch OPERAND [COUNT] [FORMAT] [LOCATION]", ("w",), points.watch, 4, 1),
    _Command("delete [NUMBER]", ("d",), points.delete, 1),
    _Command("info", ("i",), points.info),
    _Command("print [OPERAND] [COUNT] [FORMAT] [LOCATION]", ("p",), views.print_, 4),
    _Command("why [OPERAND] [COUNT] [FORMAT] [LOCATION] [all]", ("y",), results.why, 5),
    _Command("set OPERAND [COUNT] [FORMAT] [LOCATION] = VALUE ...", (), edits.set_, sys.maxsize, 1),
    _Command("unset", (), edits.unset),
    _Command("pe [LOCATION]", (), views.pe, 1),
    _Command("format [FORMAT]", (), views.format_, 1),
    _Command("list [LINE]", ("l",), views.list_, 1),
    _Command("where", (), Session.where),
    _Command("verdict", (), results.verdict),
    _Command("help [COMMAND]", ("h", "?"), _help, 1),
    _Command("quit", ("q",), _quit),
)
_NAMES = {name: each for each in _COMMANDS for name in (each.usage.split()[0], *each.short)}
# What gdb users type.
_NAMES |= {"next": _NAMES["step"], "reverse-step": _NAMES["back"], "exit": _NAMES["quit"]}


def _command(name: str) -> _Command:
    if name not in _NAMES:
        advice = suggestion(name, _NAMES) or "`help` lists them"
        raise Problem("", f"{quoted(name)} is not a command", help=advice)
    return _NAMES[name]

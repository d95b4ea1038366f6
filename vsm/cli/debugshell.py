"""The commands of `vsm debug`. A command's docstring is its help."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vsm.cli import jobs, terminal, wrong
from vsm.debug.causes import answer
from vsm.debug.causes.labels import CHOSEN, parts_of
from vsm.debug.causes.table import RowLimits
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.conditions import Condition, assignment
from vsm.debug.debugger import Change, Debugger, Stop
from vsm.debug.job import Job
from vsm.debug.probes import FORMATS, Probe, moved, parse_format
from vsm.debug.tracing.records import TYPES, input_type, result_type
from vsm.engine import cells
from vsm.ir.lower import lower
from vsm.isa import PLACES
from vsm.isa.chip import LEVELS, Location, location_name
from vsm.isa.statements import Move, Operand, Step
from vsm.judge.compare import Checked, Comparison, comparisons_of
from vsm.judge.contents import outputs_of
from vsm.judge.selfcheck import Watcher
from vsm.syntax.numbers import natural
from vsm.syntax.printer import operand_text
from vsm.text.diagnostics import Error, Problem, counted, printable, quoted, suggestion
from vsm.text.source import code_of

_SHOWN, _CHANGES, _WRONG, _AROUND, _WIDTH = 256, 8, 10, 5, 160
_LONG = ("grf", "lm", "matrix", "l1bm", "turnaround", "l2bm")  # the kinds that are spelt `$l...`
_OPERANDS = [f"${'l' * (place.kind in _LONG)}{name}" for name, place in PLACES.items()]


def _say(*lines: str) -> None:
    terminal.write_lines([printable(line) for line in lines])


def _number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise Problem("", f"{what} is a decimal number, not {quoted(text)}")
    return natural(text)


def _short(text: str) -> str:
    return text if len(text) <= _WIDTH else text[:_WIDTH] + "..."


class Shell:
    def __init__(self, job: Job) -> None:
        self.job, self.done = job, False
        output = Watcher(job.main, terminal.write_lines, checks=False)
        self.debugger = Debugger(job, output)
        self.pe: Location = (0,) * len(LEVELS)
        self.dtype = self.job.dtype or "Float"
        self._repeat = ""  # what an empty line does
        self._listed: int | None = None  # the line at which `list` goes on
        self._texts: dict[int, str] = {}  # of watches and conditions, as they were typed
        self._edits: list[str] = []

    def greet(self) -> None:
        program = self.job.program
        sizes = f"{counted(program.steps, 'step')}, {counted(program.moves, 'MV')}"
        _say(f"{self.job.main.source.name}: {sizes}. `help` lists the commands.")
        self._where()

    def execute(self, line: str) -> None:
        """Raises Problem for a command that cannot be carried out."""
        self.debugger.interrupted = False
        line = line.strip() or self._repeat
        name, *words = line.split() or [""]
        if not name or name[0] == "#":
            return
        self._repeat = ""
        name, slash, form = name.partition("/")  # as in `print/x`
        command = _command(name)
        words[1:1] = [form] * bool(slash and form and words)
        if not command.least <= len(words) <= command.most:
            raise Problem("", f"expected `{command.usage}`")
        command.run(self, *words)
        self._repeat = line if command.repeats else ""

    def _where(self) -> None:
        """Show the statement that runs next."""
        job, position = self.job, self.debugger.position
        if position == self.debugger.end:
            _say(f"at the end, after {counted(job.steps[position], 'step')}")
        else:
            _say(f"step {job.steps[position]}, {job.where(position)}: {_short(job.text(position))}")

    def _report(self, stop: Stop) -> None:
        self._listed = None
        if self.debugger.interrupted:
            _say("interrupted")
        for change in stop.changes:
            self._change(change)
        if stop.breakpoint:
            _say(f"breakpoint {stop.breakpoint}")
        if stop.fault:
            terminal.report([stop.fault], err=False)
            _say("stopped before the statement that faults")
        self._where()
        if self.debugger.position == self.debugger.end and not self.debugger.interrupted:
            self._verdict()

    def _change(self, change: Change) -> None:
        probe, (number, position, old, new) = self.debugger.watches[change.number], change
        _say(f"watch {number}, {self._texts[number]}: changed by {self.job.where(position)}")
        units = [tuple(each) for each in np.argwhere(new.differs(old)).tolist()]
        if condition := self.debugger.conditions.get(number):
            units = sorted(set(condition.units(new)) - set(condition.units(old)))
        for unit in units[:_CHANGES]:
            _say(f"  {probe.label(new, *unit)} = {probe.text(new, *unit)}")
            _say(f"  {'was':>{len(probe.label(new, *unit)) + 2}} {probe.text(old, *unit)}")
        _say(*[f"  and {len(units) - _CHANGES:,} more"] * (len(units) > _CHANGES))

    def _verdict(self) -> None:
        """Show what `vsm judge`, or `vsm run` for a file alone, says of the whole run."""

        if self.job.edits:
            self._edited_verdict()
            return
        try:
            outcome = self.job.outcome(self._tick)
        except Error as error:
            terminal.report(error.diagnostics, err=False)
            return
        sys.stdout.flush()
        wrong.list_values(outcome, _WRONG)
        sys.stderr.flush()
        _say(*str(outcome).splitlines())

    def _edited_verdict(self) -> None:
        testcase = self.job.testcase
        if not testcase or self.debugger.position < self.debugger.end:
            _say("after `set`, only the outputs of a testcase are checked, and only at the end")
            return
        listed = [each.listed for each in outputs_of(testcase)]
        state = self.debugger.engine.state
        checked = Checked([Comparison(each, cells.read(state, each.cells)) for each in listed])
        wrong.list_values(checked, _WRONG)
        sys.stderr.flush()
        _say(f"with what was set: {checked.correct:,} right, {checked.wrong:,} wrong")

    def _tick(self, done: int, total: int) -> None:
        if self.debugger.interrupted:
            raise Problem("", "interrupted before the answer")

    def _why(self, *words: str) -> None:
        """Show the lines that produced an operand, back to the inputs.

        It takes what `print` takes, and `all` for more than a screenful. Without an operand, it
        explains the first wrong value of the whole run, as `vsm why` does.
        """
        limits = RowLimits() if "all" in words else jobs.screen(3)
        state, position = self.debugger.engine.state, self.debugger.position
        if not (named := [word for word in words if word != "all"]):
            try:
                comparisons = [] if self.job.edits else comparisons_of(self.job.outcome(self._tick))
            except Error:
                comparisons = []
            if not comparisons:
                raise Problem("", "there is no checked value to explain", help="name an operand")
            _say(*answer.of_output(self.job, comparisons, "", limits, self._tick))
            return
        probe = Probe.parse(named, self.pe, self.dtype)
        where = probe.reach(state)
        labels = np.full(
            (len(where.words), where.words.shape[1] * parts_of(where.space), 1), CHOSEN
        )
        seed = Seed(position, where, labels.astype(np.uint16))
        self._show(probe)
        if probe.operand.place not in state.invalid:
            walk = Walk(self.job, state.shape, position, self._tick)
            _say("", *answer.of_place(walk, seed, probe.dtype * (probe.dtype in TYPES), limits))

    def _set(self, *words: str) -> None:
        """Store values in an operand. They stay part of the run, also after going back.

        Before `=` stands what `print` takes. The values repeat until all lanes are filled:
        `set $lr0v f p* = 1.5 0`. In the formats x and b each is a word, and for `$imr1` four flags.
        """
        target, _, texts = (part.split() for part in " ".join(words).partition("="))
        if not (target and texts):
            raise Problem("", f"expected `{_NAMES['set'].usage}`")
        probe = Probe.parse(target, self.pe, self.dtype)
        self.debugger.edit(assignment(probe, texts, self.debugger.engine.state))
        self._edits.append(
            f"set before step {self.job.steps[self.debugger.position]}: {' '.join(words)}"
        )
        self._show(probe)

    def _unset(self) -> None:
        """Forget all that was set, and replay the run up to here without it."""
        self._edits.clear()
        self._report(self.debugger.forget_edits())

    def completions(self, before: str, word: str) -> list[str]:
        """What `word` may become, after the text `before` it."""
        name, *given = before.split() or [""]
        command = _NAMES.get(name.partition("/")[0])
        if not name or command is _NAMES["help"]:
            known = [each.usage.split()[0] for each in _COMMANDS]
        elif not command:
            known = []
        elif word[:1] == "$" or (given[-1:] in ([], ["if"]) and "OPERAND" in command.usage):
            near = range(max(0, self.debugger.position - _AROUND), self.debugger.end)[: 2 * _AROUND]
            text = " ".join(code_of(self.job.text(position)) for position in near)
            known = [*re.findall(r"\$[^\s;/]+", text), *_OPERANDS]
        else:
            known = [each for each in ("step", "if") if f"{each} " in command.usage[5:]]
            known += list(FORMATS) * ("FORMAT" in command.usage or "if" in given)
        return sorted({each for each in known if each.startswith(word) and each != "$nowrite"})

    def _step(self, count: str = "1") -> None:
        """Run one statement, or COUNT. A breakpoint or a watch ends it early."""
        self._report(self.debugger.forward(self.debugger.position + _number(count, "COUNT")))

    def _back(self, count: str = "1") -> None:
        """Undo one statement, or COUNT. A breakpoint or a watch ends it early."""
        self._report(self.debugger.backward(self.debugger.position - _number(count, "COUNT")))

    def _continue(self) -> None:
        """Run to a breakpoint, a change of a watched operand, a fault or the end."""
        self._report(self.debugger.forward(self.debugger.end))

    def _reverse(self) -> None:
        """Go back to a breakpoint, to before the last change of a watch, or to the start."""
        self._report(self.debugger.backward(0))

    def _position(self, first: str, second: str | None = None) -> int:
        if second is None:
            position = self.debugger.position_of(_number(first, "LINE"))
            missing = f"there is no statement on or after line {first}"
        elif first == "step":
            position = self.debugger.position_of_step(_number(second, "N"))
            missing = f"the program has {counted(self.job.steps[-1], 'step')}, counted from 0"
        else:
            raise Problem("", "expected a LINE, or `step N`")
        if position is None:
            raise Problem("", missing)
        return position

    def _goto(self, first: str, second: str | None = None) -> None:
        """Go to before a line or step, in either direction, past breakpoints and watches."""
        self._report(self.debugger.seek(self._position(first, second)))

    def _restart(self) -> None:
        """Go to the start. Breakpoints and watches stay."""
        self._report(self.debugger.seek(0))

    def _break(self, *words: str) -> None:
        """Stop before a line or step, or before the current one; with `if`, on a condition.

        CONDITION is what `print` takes, one of == != < <= > >=, and a number: `$lr0v f p* < 0`.
        It holds if any lane compares so. Without a line or step, `break if` stops after each
        statement that makes it hold in another unit.
        """
        cut = words.index("if") if "if" in words else len(words)
        place, text = words[:cut], " ".join(words[cut + 1 :])
        if len(place) > 2:
            raise Problem("", f"expected `{_NAMES['break'].usage}`")
        condition = Condition.parse(text, self.pe, self.dtype) if cut < len(words) else None
        if condition and not place:
            number = self.debugger.add(condition.probe, condition)
        else:
            position = self._position(*place) if place else self.debugger.position
            if position == self.debugger.end:
                raise Problem("", "there is no statement here, at the end")
            number = self.debugger.add(position, condition)
        self._texts[number] = f"if {text}" * bool(condition)
        self._point(number)

    def _watch(self, *words: str) -> None:
        """Stop when the bits of an operand change.

        It takes what `print` takes, and stays with the PE that is chosen now.
        """
        probe = Probe.parse(list(words), self.pe, self.dtype)
        number = self.debugger.add(probe)
        self._texts[number] = " ".join(words)
        self._point(number)

    def _point(self, number: int) -> None:
        if number in self.debugger.breakpoints:
            position = self.debugger.breakpoints[number]
            text = _short(self.job.text(position))
            where = f"{self.job.where(position)} {self._texts[number]}".rstrip()
            _say(f"breakpoint {number}, {where}: {text}")
            return
        first, *others = self.debugger.watches[number].locations
        more = f" and {len(others):,} more" * bool(others)
        _say(f"watch {number}, {self._texts[number]}: in {location_name(first)}{more}")

    def _info(self) -> None:
        """List the breakpoints and watches, what was set, the chosen PE and the format."""
        for number in sorted([*self.debugger.breakpoints, *self.debugger.watches]):
            self._point(number)
        _say(*self._edits)
        self._pe()
        self._format()

    def _delete(self, number: str | None = None) -> None:
        """Remove one breakpoint or watch, or all."""
        points = self.debugger.breakpoints, self.debugger.watches
        known = [each for kind in points for each in kind]
        doomed = known if number is None else [_number(number, "NUMBER")]
        if not set(doomed) <= set(known):
            raise Problem("", f"there is no breakpoint or watch {number}", help="`info` lists them")
        for kind in points:
            for each in doomed:
                kind.pop(each, None)

    def _show(self, probe: Probe, indent: str = "") -> None:
        sample = probe.read(self.debugger.engine.state)
        units = list(np.ndindex(sample.addresses.shape))
        invalid = "  [invalid]" * (probe.operand.place in self.debugger.engine.state.invalid)
        labels = [probe.label(sample, *unit) for unit in units[:_SHOWN]]
        width = max(map(len, labels))
        for label, unit in zip(labels, units, strict=False):
            _say(f"{indent}{label:<{width}} = {probe.text(sample, *unit)}{invalid}")
        _say(*[f"and {len(units) - _SHOWN:,} more"] * (len(units) > _SHOWN))

    def _print(self, *words: str) -> None:
        """Show an operand; without one, the operands of the next statement.

        OPERAND   as in an instruction: $lm0, $lr8v, $lmt16v4, $t, $aluf, $imr1, $mb, $lx, $lb0,
                  $lbi, $lc0, $p0, $d0, $dar0, $peid; or as in `d get`: $lm0n0c0b0m1p2
        COUNT     that many from the address on; without it, one for each cycle that differs
        FORMAT    d f h (floats), l i s (integers), ul ui us, bd bf bg bh (block floats),
                  x (hex), b (binary), or a Dtype such as Byte or E4M3; also as print/FORMAT
        LOCATION  levels that replace those of the chosen PE: m3, n1p2; p* is all four PEs of the
                  MAB, and * the whole chip
        """
        if words:
            self._show(Probe.parse(list(words), self.pe, self.dtype))
            return
        for operand, dtype in self._operands():
            _say(f"{operand_text(operand)} as {dtype}")
            self._show(Probe(operand, self.pe, dtype), "  ")

    def _operands(self) -> list[tuple[Operand, str]]:
        """Those of the next statement, each in the type that its opcode gives it."""
        position = self.debugger.position
        found: list[tuple[Operand, str]] = []
        for each in self.job.statements[position : position + 1]:
            if isinstance(each, Move):
                found += [(each.source, ""), (each.destination, "")]
            ops = lower(each).ops if isinstance(each, Step) else ()
            units = {op.unit: self.job.spelled(position, op) for op in ops}
            for expression in each.expressions if isinstance(each, Step) else ():
                if op := units.get(expression.unit):
                    found += [(o, input_type(op, k)) for k, o in enumerate(expression.inputs)]
                    found += [(output, result_type(op)) for output in expression.outputs]
        found = [(o, dtype or self.dtype) for o, dtype in found if o.place != "nowrite"]
        if not found:
            raise Problem("", "there is no next statement with operands", help="name one to print")
        return found

    def _pe(self, location: str | None = None) -> None:
        """Choose the PE that `print` and `watch` look at: n1c0b2m3p0, m3, or p* for all four."""
        self.pe = self.pe if location is None else moved(self.pe, location)
        pairs = zip(LEVELS, self.pe, strict=True)
        _say("PE " + "".join(f"{level}{'*' if k is None else k}" for level, k in pairs))

    def _format(self, name: str | None = None) -> None:
        """Choose the format that `print` and `watch` use unless they are given one."""
        self.dtype = self.dtype if name is None else parse_format(name)
        _say(f"format {self.dtype}")

    def _list(self, line: str | None = None) -> None:
        """Show the source around the next statement or around LINE; again, what follows."""
        job, position = self.job, min(self.debugger.position, self.debugger.end - 1)
        source = job.main.source if line or position < 0 else job.source(position)
        middle = _number(line, "LINE") if line else job.lines[position] if position >= 0 else 1
        first = max(source.first, self._listed if self._listed and not line else middle - _AROUND)
        last = source.first + len(source.text.removesuffix("\n").split("\n")) - 1
        if first > last:
            raise Problem("", f"the source ends at line {last}")

        def lines(positions: list[int]) -> set[int]:
            return {
                job.lines[k] for k in positions if k < self.debugger.end and job.source(k) is source
            }

        breaks, now = (
            lines(list(self.debugger.breakpoints.values())),
            lines([self.debugger.position]),
        )
        self._listed = min(last, first + 2 * _AROUND) + 1
        for number in range(first, self._listed):
            marks = f"{'*' if number in breaks else ' '}{'>' if number in now else ' '}"
            _say(f"{marks}{number:>{len(str(last)) + 1}}  {_short(source.line(number))}".rstrip())

    def _help(self, name: str | None = None) -> None:
        """List the commands, or describe one."""
        if name is not None:
            _say(_command(name).usage, "", *_command(name).help.splitlines())
            return
        for each in _COMMANDS:
            _say(f"{' '.join(each.short):<4}{each.usage}", f"        {each.help.splitlines()[0]}")
        _say("An empty line repeats a move. Ctrl-C interrupts one, and Ctrl-D quits.")

    def _quit(self) -> None:
        """Leave."""
        self.done = True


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
    _Command("step [COUNT]", ("s", "n"), Shell._step, 1, repeats=True),
    _Command("back [COUNT]", ("rs",), Shell._back, 1, repeats=True),
    _Command("continue", ("c",), Shell._continue, repeats=True),
    _Command("reverse-continue", ("rc",), Shell._reverse, repeats=True),
    _Command("goto LINE | step N", ("g",), Shell._goto, 2, 1),
    _Command("restart", (), Shell._restart),
    _Command("break [LINE | step N] [if CONDITION]", ("b",), Shell._break, 9),
    _Command("watch OPERAND [COUNT] [FORMAT] [LOCATION]", ("w",), Shell._watch, 4, 1),
    _Command("delete [NUMBER]", ("d",), Shell._delete, 1),
    _Command("info", ("i",), Shell._info),
    _Command("print [OPERAND] [COUNT] [FORMAT] [LOCATION]", ("p",), Shell._print, 4),
    _Command("why [OPERAND] [COUNT] [FORMAT] [LOCATION] [all]", ("y",), Shell._why, 5),
    _Command("set OPERAND [COUNT] [FORMAT] [LOCATION] = VALUE ...", (), Shell._set, sys.maxsize, 1),
    _Command("unset", (), Shell._unset),
    _Command("pe [LOCATION]", (), Shell._pe, 1),
    _Command("format [FORMAT]", (), Shell._format, 1),
    _Command("list [LINE]", ("l",), Shell._list, 1),
    _Command("where", (), Shell._where),
    _Command("verdict", (), Shell._verdict),
    _Command("help [COMMAND]", ("h", "?"), Shell._help, 1),
    _Command("quit", ("q",), Shell._quit),
)
_NAMES = {name: each for each in _COMMANDS for name in (each.usage.split()[0], *each.short)}
# What gdb users type.
_NAMES |= {"next": _NAMES["step"], "reverse-step": _NAMES["back"], "exit": _NAMES["quit"]}


def _command(name: str) -> _Command:
    if name not in _NAMES:
        advice = suggestion(name, _NAMES) or "`help` lists them"
        raise Problem("", f"{quoted(name)} is not a command", help=advice)
    return _NAMES[name]

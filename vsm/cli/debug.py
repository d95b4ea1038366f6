"""`vsm debug`: the prompt. debugshell/ has the commands."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import click

from vsm.cli import jobs, terminal
from vsm.cli.debugshell.shell import Shell
from vsm.cli.main import BAD_INPUT
from vsm.debug.debugger import Debugger
from vsm.text.diagnostics import Problem

_PROMPT = "(vsm) "
_LONGEST = 10_000  # characters of a command


@contextmanager
def _interruptible(debugger: Debugger) -> Iterator[None]:
    """Ctrl-C only raises a flag, so that no statement is left half done."""

    def interrupt(*_: object) -> None:
        debugger.interrupted = True

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _complete_with(readline: Any, shell: Shell) -> None:
    def complete(word: str, number: int) -> str | None:
        found = shell.completions(readline.get_line_buffer()[: readline.get_begidx()], word)
        return found[number] + " " * (found[number][0] != "$") if number < len(found) else None

    readline.set_completer(complete)
    readline.set_completer_delims(" ")
    is_libedit = "libedit" in (readline.__doc__ or "")  # as on macOS
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")


def _typed(shell: Shell) -> Iterator[str]:
    with suppress(ImportError):  # line editing, history and completion, where Python has them
        _complete_with(import_module("readline"), shell)
    while True:
        try:
            yield input(_PROMPT)
        except KeyboardInterrupt:
            terminal.write("\n")
        except UnicodeDecodeError:
            terminal.write("error: that is not text\n", err=True)
        except EOFError:
            terminal.write("\n")
            return


def _piped() -> Iterator[str]:
    """Each command is echoed, so that the output reads as if typed."""
    while data := sys.stdin.buffer.readline(_LONGEST):
        if len(data) == _LONGEST:
            raise click.UsageError(f"a command on stdin has more than {_LONGEST:,} characters")
        line = data.decode("utf-8-sig", "replace").strip()
        if line and not line.startswith("#"):
            terminal.write(f"{_PROMPT}{line}\n")
            yield line


@click.command()
@jobs.arguments
@click.pass_context
def debug(ctx: click.Context, /, **given: Any) -> None:
    """Step through FILE, or through SOLUTION on the inputs of TESTCASE, forward and back.

    Commands come from the terminal or from piped stdin; `help` lists them.
    """
    if "-" in (given["file"], given["solution"]):
        raise click.UsageError("stdin carries the commands, so the program must be a file")
    shell, interactive, failed = Shell(jobs.load(ctx, **given)), sys.stdin.isatty(), False
    shell.greet()
    for line in _typed(shell) if interactive else _piped():
        try:
            with _interruptible(shell.debugger):
                shell.execute(line)
        except Problem as problem:
            failed = True
            terminal.write(f"error: {problem}\n", err=True)
        sys.stdout.flush()
        if shell.debugger.interrupted and not interactive:
            raise KeyboardInterrupt
        if shell.done:
            break
    ctx.exit(BAD_INPUT if failed and not interactive else 0)

"""The `vsm` command. It imports a subcommand only when that is called."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import click

import vsm
from vsm.cli import streams

# Each subcommand: its module, and its line in the help.
_COMMANDS = {
    "run": ("run", "Run source or machine code."),
    "asm": ("assemble", "Assemble source into machine code."),
    "disasm": ("assemble", "Turn machine code back into source."),
    "check": ("check", "List every error and warning, without running."),
    "judge": ("judge", "Give the contest's verdict, or rank many solutions."),
    "problems": ("problems", "List the problems of the course, or show one."),
    "standings": ("standings", "Rank the people of a class or a contest."),
    "explain": ("explain", "Look up an error code, a mnemonic, an operand, a layout or a word."),
    "describe": ("describe", "Summarise the inputs and outputs of a testcase."),
    "why": ("why", "Show the lines that produced a wrong value."),
    "debug": ("debug", "Step through a program, forward and back."),
    "trace": ("trace", "Record what each unit reads and writes in each cycle."),
    "profile": ("profile", "Show what is busy, and which nops are needed."),
    "schedule": ("schedule", "Shorten a program by reordering and packing it."),
    "optimize": ("optimize", "Shorten a program, keeping only the results that matter."),
    "compile": ("compile", "Compile an ONNX model into a kernel."),
    "lsp": ("lsp", "Serve an editor: errors while typing, fixes, hover and colours."),
    "compat": ("compat", "Write stand-ins for the vendor's tools."),
}
WRONG_VALUES, BAD_INPUT, REJECTED, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 3, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"vsm.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from vsm.engine.choice import settled

        click.echo(f"vsm {vsm.__version__} ({'numpy' if settled()[0] == 'numpy' else 'C'} kernels)")
        ctx.exit()


@click.group(
    cls=_Commands,
    epilog="Exit status: 0 success; 1 wrong values; 2 bad usage, a failed read or write, or a "
    "broken testcase; 3 program rejected or faulted. A FILE of `-` is stdin.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and which kernels are in use.",
)
def cli() -> None:
    """Assembler, emulator and judge for VSM, the assembly language of MN-Core 2."""


def prepare_process() -> None:
    # We do no linear algebra on the host, and starting BLAS threads is a third of numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # big files make many small objects, and hardly any cycles
    streams.install()


def _run(command: click.Command, name: str, arguments: list[str]) -> int:
    try:
        try:
            with command.make_context(name, arguments, help_option_names=["-h", "--help"]) as ctx:
                command.invoke(ctx)
        finally:
            streams.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        from vsm.cli.terminal import report_usage

        report_usage(error)
        return error.exit_code
    except vsm.Error as error:
        from vsm.cli.terminal import point_to_schedule, report

        report(error.diagnostics)
        if isinstance(error, vsm.InputError):
            return BAD_INPUT
        point_to_schedule(error.diagnostics)
        return REJECTED
    return 0


def invoke(command: click.Command, name: str, arguments: list[str] | None = None) -> int:
    """Runs a command and returns its exit status. No expected failure shows a traceback."""
    try:
        return _run(command, name, sys.argv[1:] if arguments is None else arguments)
    except (KeyboardInterrupt, click.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except OSError as error:
        cause = f"{error.strerror or error}" + f": {error.filename!r}" * bool(error.filename)
    except MemoryError:
        cause = "out of memory"
    with suppress(OSError):  # stderr may be what failed
        click.echo(f"error: {cause}", err=True)
    return BAD_INPUT


def run_process(work: Callable[[], int]) -> None:
    """Exits with the status of the work."""
    prepare_process()
    status = work()
    gc.freeze()  # Python's last collections would add a seventh to the time of a small verdict
    sys.exit(status)


def main() -> None:
    run_process(lambda: invoke(cli, "vsm"))

"""The `vsm` command. It imports a subcommand only when that is called."""

import gc
import os
import sys

import click

import vsm

# Each subcommand: its module, and its line in the help.
_COMMANDS = {
    "run": ("run", "Run source or machine code."),
    "asm": ("assemble", "Assemble source into machine code."),
    "disasm": ("assemble", "Turn machine code back into source."),
    "check": ("check", "List every error and warning, without running."),
    "judge": ("judge", "Give the contest's verdict, or rank many solutions."),
    "explain": ("explain", "Look up an error code, a mnemonic or an operand."),
    "debug": ("debug", "Step through a program, forward and back."),
    "trace": ("trace", "Record what each unit reads and writes in each cycle."),
    "profile": ("profile", "Show what is busy, and which nops are needed."),
    "schedule": ("schedule", "Shorten a program by reordering and packing it."),
    "compat": ("compat", "Write stand-ins for the vendor's tools."),
}
WRONG_VALUES, BAD_INPUT, REJECTED, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 3, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from importlib import import_module

        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"vsm.cli.{_COMMANDS[cmd_name][0]}"), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from vsm.arith import kernels

        click.echo(f"vsm {vsm.__version__} ({kernels.chosen().name} kernels)")
        ctx.exit()


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 success; 1 wrong values; 2 bad usage, unreadable file or broken "
    "testcase; 3 program rejected or faulted. A FILE of `-` is stdin.",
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
    gc.set_threshold(200_000)  # big files make millions of small objects, and hardly any cycles
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # closed by the caller, as with `>&-`
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


def invoke(command: click.Command, name: str, arguments: list[str] | None = None) -> int:
    """Runs a command and returns its exit status. No expected failure shows a traceback."""
    try:
        try:
            with command.make_context(
                name, sys.argv[1:] if arguments is None else arguments
            ) as ctx:
                command.invoke(ctx)
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        for stream in sys.stdout, sys.stderr:  # or Python complains when it flushes them at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        click.echo(f"error: {error.strerror or error}", err=True)
        return BAD_INPUT
    except MemoryError:
        click.echo("error: out of memory", err=True)
        return BAD_INPUT
    except vsm.Error as error:
        from vsm.cli.terminal import report

        report(error.diagnostics)
        return BAD_INPUT if isinstance(error, vsm.InputError) else REJECTED
    return 0


def main() -> None:
    prepare_process()
    status = invoke(cli, "vsm")
    gc.freeze()  # spares the last collection, which would only delay the exit
    sys.exit(status)

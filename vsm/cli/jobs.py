"""The arguments that `vsm trace` and `vsm debug` share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from vsm.assembler.machinecode import from_bytes
from vsm.cli import options, terminal
from vsm.debug.job import Job
from vsm.engine.initial import starting
from vsm.judge.testcase import Options, load_beside
from vsm.text import source as files

_Command = TypeVar("_Command", bound=Callable[..., Any])
_ALONE, _JUDGED = ("mode", "no_check", "seed", "host_tags"), ("enable_get", "enable_set")


def arguments(command: _Command) -> _Command:
    """Adds the parameters that `load` takes."""
    parameters = (
        click.argument("file", metavar="FILE | TESTCASE"),
        click.argument("solution", required=False),
        options.mode,
        options.no_check,
        options.dirty,
        options.seed,
        options.host_tags,
        options.engine,
        options.threads,
        click.option("--enable-get", is_flag=True, help="Keep a solution's `d get` statements."),
        click.option("--enable-set", is_flag=True, help="Keep a solution's `d set` statements."),
    )
    for parameter in reversed(parameters):
        command = parameter(command)
    return command


def load(ctx: click.Context, file: str, solution: str | None, **given: Any) -> Job:
    """Assembles the program, and reports its warnings."""
    for parameter in ctx.command.params:
        name = parameter.name or ""
        typed = ctx.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if typed and name in (_ALONE if solution else _JUDGED):
            use = "a FILE alone" if solution else "a TESTCASE with a SOLUTION"
            raise click.UsageError(f"{parameter.opts[0]} is for {use}")
    if file == solution == "-":
        raise click.UsageError("only one of the two files can be stdin")
    with terminal.progress("assembling") as tick:
        if solution is None:
            data, name = files.read_bytes(file), files.display_name(file)
            program = from_bytes(data, name, given["mode"], not given["no_check"], tick)
            initial = starting(given["dirty"], given["seed"])
            job = Job(program, initial, given["host_tags"])
        else:
            source = files.read_source(solution)
            flags = Options(given["dirty"], given["enable_get"], given["enable_set"])
            job = Job.solving(load_beside(file, solution), source, flags, tick)
    terminal.report_briefly(job.program.warnings)
    return job

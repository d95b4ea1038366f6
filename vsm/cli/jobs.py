"""The arguments that `vsm why`, `vsm trace` and `vsm debug` share."""

import shutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from vsm import named
from vsm.cli import options, terminal
from vsm.debug.causes.table import RowLimits
from vsm.debug.job import Job
from vsm.engine.initial import starting
from vsm.judge.testcase import Options, load_beside
from vsm.text import source as files
from vsm.text.diagnostics import printable
from vsm.text.progress import progress

_Command = TypeVar("_Command", bound=Callable[..., Any])
_HEIGHT, _LEAST_HEIGHT = 40, 22
_ALONE, _JUDGED = ("mode", "no_check", "seed", "host_tags"), ("enable_get", "enable_set")
_UNFIT_FOR_PROBLEM = ("mode", "no_check", "host_tags")


def screen(spent: int = 0) -> RowLimits:
    """What fits of an explanation, after some lines of other output."""
    if not sys.stdout.isatty():
        return RowLimits(_HEIGHT - spent)
    width, height = shutil.get_terminal_size()
    return RowLimits(max(height - 1, _LEAST_HEIGHT) - spent, max(width, 1))


def arguments(command: _Command) -> _Command:
    """Adds the parameters that `load` takes."""
    parameters = (
        click.argument("file", metavar="FILE | TESTCASE"),
        click.argument("solution", required=False),
        options.problem,
        options.mode,
        options.no_check,
        options.dirty,
        click.option(
            "--seed",
            type=click.IntRange(0),
            help="That of the junk of --dirty, or of the problem.  "
            "[default: 0; of a problem, one on which FILE fails]",
        ),
        options.host_tags,
        options.hardware,
        options.engine,
        options.threads,
        click.option("--enable-get", is_flag=True, help="Keep a solution's `d get` statements."),
        click.option("--enable-set", is_flag=True, help="Keep a solution's `d set` statements."),
    )
    for parameter in reversed(parameters):
        command = parameter(command)
    return command


def _solving(name: str, path: str, seed: int | None, flags: Options) -> Job:
    """The run that `vsm judge --problem` makes on this seed, or on one where it fails."""
    from vsm.problems.problem import Problem, attempt, options_for

    problem, source = Problem(name), files.read_source(path)
    with progress("judging") as tick:
        tried = attempt(problem, source.text, source.name, seed, flags, tick)
        job = Job.solving(tried.testcase, source, options_for(problem, tried.seed, flags), tick)
    if seed is None:
        terminal.write(f"{printable(problem.name)} with --seed {tried.seed}\n", err=True)
    return job


def load(
    ctx: click.Context,
    file: str,
    solution: str | None,
    problem: str | None,
    warns: bool = True,
    **given: Any,
) -> Job:
    """Assembles the program, and reports its warnings if it `warns`."""
    if problem is not None and solution is not None:
        raise click.UsageError("--problem takes the place of TESTCASE")
    unfit = _UNFIT_FOR_PROBLEM if problem is not None else _ALONE if solution else _JUDGED
    for parameter in ctx.command.params:
        name = parameter.name or ""
        typed = ctx.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if typed and name in unfit:
            use = "a FILE alone" if name in _ALONE else "a TESTCASE with a SOLUTION"
            raise click.UsageError(f"{parameter.opts[0]} is for {use}")
    if file == solution == "-":
        raise click.UsageError("only one of the two files can be stdin")
    flags = Options(
        given["dirty"], given["enable_get"], given["enable_set"], hardware=given["hardware"]
    )
    if problem is not None:
        job = _solving(problem, file, given["seed"], flags)
    elif solution is None:
        program = named.load(file, given["mode"], not given["no_check"])
        initial = starting(given["dirty"], given["seed"] or 0)
        job = Job(program, initial, given["host_tags"], None, flags)
    else:
        source, testcase = files.read_source(solution), load_beside(file, solution)
        with progress("assembling") as tick:
            job = Job.solving(testcase, source, flags, tick)
    if warns:
        terminal.report_briefly(job.program.warnings)
    return job

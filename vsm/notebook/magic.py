"""`%load_ext vsm` and the `%%vsm` cell magic."""

import os
import shlex
from contextlib import suppress
from itertools import groupby
from typing import Any

import click

import vsm
from vsm import named
from vsm.arch import PLACES
from vsm.assembler.program import listing_of
from vsm.cli import terminal
from vsm.debug.job import Job
from vsm.debug.page import page_of
from vsm.engine.cursor import Cursor
from vsm.engine.engine import Engine
from vsm.engine.initial import starting
from vsm.judge.testcase import Options
from vsm.problems.problem import attempt, options_for
from vsm.text import markup
from vsm.text.names import names_of
from vsm.text.progress import progress
from vsm.text.source import Source


@click.command("%%vsm")
@click.option(
    "-m",
    "--machine",
    metavar="NAME",
    help="The variable that holds the Machine. It is made if it is missing.  "
    "[default: machine; with --judge, judged]",
)
@click.option("--reset", is_flag=True, help="Start from a new Machine.")
@click.option("--dirty", is_flag=True, help="Start from a new Machine whose memories hold junk.")
@click.option(
    "--hardware",
    is_flag=True,
    help="Start from a new Machine whose MVs take effect as late as their waits allow.",
)
@click.option("-o", "--output", metavar="NAME", help="Keep the assembled Program in this variable.")
@click.option(
    "--judge", "testcase", metavar="TESTCASE", help="Judge the cell on a Testcase variable or file."
)
@click.option("--problem", metavar="NAME", help="Judge it on a Problem variable, name or folder.")
@click.option("--seed", type=click.IntRange(0), help="Judge on this seed of the problem alone.")
@click.option("--check", "action", flag_value="check", help="Only assemble, and show the program.")
@click.option(
    "--profile", "action", flag_value="profile", help="Only assemble, and show the profile."
)
@click.option(
    "--trace", "action", flag_value="trace", help="Show the page of a run from the start."
)
@click.option("--pe", "pes", multiple=True, metavar="LOCATION", help="A PE that --trace follows.")
@click.option(
    "--no-check", is_flag=True, help="Skip the rules that look at neighbouring statements."
)
@click.pass_obj
def _cell(
    given: tuple[dict[str, Any], str],
    machine: str | None,
    reset: bool,
    dirty: bool,
    hardware: bool,
    pes: tuple[str, ...],
    output: str | None,
    testcase: str | None,
    problem: str | None,
    seed: int | None,
    action: str | None,
    no_check: bool,
) -> object:
    """Run the cell as VSM, on a machine that keeps its state between cells."""
    variables, source = given
    if pes and action != "trace":
        raise click.UsageError("--pe is for --trace")
    options = Options(dirty, hardware=hardware)
    if problem and testcase:
        raise click.UsageError("--problem takes the place of --judge")
    judged_on = _chosen(variables, testcase, problem)
    if seed is not None and not isinstance(judged_on, vsm.Problem):
        raise click.UsageError("--seed is for --problem")
    if judged_on:
        shown: vsm.Attempt | vsm.Verdict
        with progress("judging") as tick:
            if isinstance(judged_on, vsm.Problem):
                shown = attempt(judged_on, source, "<cell>", seed, options, tick)
                options = options_for(judged_on, shown.seed, options)
                judged_on, verdict = shown.testcase, shown.verdict
            else:
                shown = verdict = named.Solution(source, "<cell>").judge(judged_on, options, tick)
        if not verdict.program:
            return shown
        if output:
            variables[output] = verdict.program
        job = Job.solving(judged_on, Source(source, "<cell>"), options)
        _replace(variables, machine or "judged", _after_judging(job))
        return _page(job, pes) if action == "trace" else shown
    if action == "profile":  # which takes a cell with hazards too
        if output:
            variables[output] = named.assemble(source, "<cell>", not no_check)
        return vsm.profile(source, name="<cell>")
    program = named.assemble(source, "<cell>", not no_check)
    if output:
        variables[output] = program
    if action == "check":
        return program
    terminal.report(program.warnings)
    if action == "trace":
        return _page(Job(program, starting(dirty, 0), options=options), pes)
    machine = machine or "machine"
    is_new = reset or dirty or hardware or machine not in variables
    chosen = vsm.Machine(dirty=dirty, hardware=hardware) if is_new else variables[machine]
    _replace(variables, machine, chosen)
    return _run(chosen, program)


def _run(machine: vsm.Machine, program: vsm.Program) -> vsm.Result:
    """Named values only borrow their memory, which may hold the results of earlier cells."""
    borrowed = []
    for place, words in names_of(listing_of(program).source).words.items():
        for _, run in groupby(enumerate(sorted(words)), lambda pair: pair[1] - pair[0]):
            memory, own = PLACES[place].title, [word for _, word in run]
            borrowed.append((memory, own[0], machine.get(memory, own[0], len(own))))
    try:
        return machine.run(program)
    finally:
        for memory, first, values in borrowed:
            machine.set(memory, first, values, dtype="UInt")


def _chosen(
    variables: dict[str, Any], testcase: str | None, problem: str | None
) -> vsm.Testcase | vsm.Problem | None:
    """What `--judge` or `--problem` names. A variable goes before a file."""
    known = variables.get(problem or testcase or "")
    if isinstance(known, vsm.Problem) or (testcase and isinstance(known, vsm.Testcase)):
        return known
    return vsm.Problem(problem) if problem else vsm.Testcase.load(testcase) if testcase else None


def _replace(variables: dict[str, Any], name: str, machine: vsm.Machine) -> None:
    if not isinstance(variables.get(name, machine), vsm.Machine):
        raise click.UsageError(f"the variable {name!r} is not a vsm.Machine")
    variables[name] = machine


def _after_judging(job: Job) -> vsm.Machine:
    """The judge simulates only a part of the chip, so the run is made again on all of it."""
    hardware = job.options.hardware
    engine, machine = Engine(job.start()), vsm.Machine(hardware=hardware)
    cursor = Cursor()
    with suppress(vsm.RunError):  # the verdict reports it
        job.advance(engine, range(len(job.statements)))
        cursor = cursor.resumed(hardware, [x.flight for x in job.schedule.in_flight()])
    engine.state.stalled = False
    machine.restore(vsm.Snapshot(engine.state, cursor))
    return machine


def _page(job: Job, pes: tuple[str, ...]) -> vsm.TracePage:
    try:
        return page_of(job, pes)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


class _Failure:
    """Shows diagnostics in place of a traceback."""

    def __init__(self, error: vsm.Error) -> None:
        self.error = error

    def __repr__(self) -> str:
        return str(self.error)

    def _repr_html_(self) -> str:
        return markup.notes(self.error.diagnostics)


def _arguments(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _with_a_body(lines: list[str]) -> list[str]:
    """IPython refuses a cell magic with an empty cell, as in `%%vsm --help` or `%%vsm --reset`."""
    is_bare = len(lines) == 1 and lines[0].split()[:1] == ["%%vsm"]
    return [*lines, "\n"] if is_bare else lines


def load_ipython_extension(ipython: Any) -> None:
    """Registers `%%vsm`. IPython calls this for `%load_ext vsm`."""

    def magic(line: str, cell: str) -> object:
        """Run the cell as VSM. `%%vsm --help` lists the options."""
        try:
            # The empty first line stands for the magic itself, so line numbers match the cell's.
            with _cell.make_context(
                "%%vsm", _arguments(line), obj=(ipython.user_ns, "\n" + cell)
            ) as ctx:
                return _cell.invoke(ctx)
        except vsm.Error as error:
            return _Failure(error)
        except click.ClickException as error:
            terminal.report_usage(error)
        except click.exceptions.Exit:
            pass
        return None

    ipython.register_magic_function(magic, magic_kind="cell", magic_name="vsm")
    if _with_a_body not in ipython.input_transformers_cleanup:
        ipython.input_transformers_cleanup.append(_with_a_body)

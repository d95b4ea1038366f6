"""`%load_ext vsm` and the `%%vsm` cell magic."""

import os
import shlex
from typing import Any

import click

import vsm
from vsm.cli import terminal
from vsm.text import markup


@click.command("%%vsm")
@click.option(
    "-m",
    "--machine",
    default="machine",
    show_default=True,
    metavar="NAME",
    help="The variable that holds the Machine. It is made if it is missing.",
)
@click.option("--reset", is_flag=True, help="Start from a new Machine.")
@click.option("-o", "--output", metavar="NAME", help="Keep the assembled Program in this variable.")
@click.option(
    "--judge", "testcase", metavar="TESTCASE", help="Judge the cell on a Testcase variable or file."
)
@click.option("--check", "action", flag_value="check", help="Only assemble, and show the program.")
@click.option(
    "--profile", "action", flag_value="profile", help="Only assemble, and show the profile."
)
@click.option(
    "--no-check", is_flag=True, help="Skip the rules that look at neighbouring statements."
)
@click.pass_obj
def _cell(
    given: tuple[dict[str, Any], str],
    machine: str,
    reset: bool,
    output: str | None,
    testcase: str | None,
    action: str | None,
    no_check: bool,
) -> object:
    """Run the cell as VSM, on a machine that keeps its state between cells."""
    variables, source = given
    if testcase:
        known = variables.get(testcase)
        loaded = known if isinstance(known, vsm.Testcase) else vsm.Testcase.load(testcase)
        verdict = loaded.judge(source, name="<cell>")
        if output and verdict.program:
            variables[output] = verdict.program
        return verdict
    if action == "profile":
        return vsm.profile(source, name="<cell>")
    program = vsm.assemble(source, name="<cell>", check=not no_check)
    if output:
        variables[output] = program
    if action == "check":
        return program
    if reset or machine not in variables:
        variables[machine] = vsm.Machine()
    if not isinstance(variables[machine], vsm.Machine):
        raise click.UsageError(f"the variable {machine!r} is not a vsm.Machine")
    return variables[machine].run(program)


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

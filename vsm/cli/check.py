"""`vsm check`."""

import json

import click

from vsm import named
from vsm.arch.statements import Statement
from vsm.assembler.lint import diagnose
from vsm.cli import options, terminal
from vsm.cli.main import BAD_INPUT, REJECTED
from vsm.text import source as files
from vsm.text.diagnostics import Diagnostic, InputError, counted
from vsm.text.progress import progress
from vsm.text.source import Source


def _testcase(path: str) -> tuple[list[Statement], list[Diagnostic]]:
    """The input lines of a testcase, and what is wrong with it."""
    from vsm.judge import blocks
    from vsm.judge.testcase import Options, Testcase, suffix_program

    testcase = Testcase.load(path)
    with progress("checking"):
        suffix_program(testcase, Options())
        source = Source(testcase.text, testcase.name)
        return list(blocks.input_statements(source)), list(blocks.inconsistencies(source))


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1)
@options.as_json
@options.mode
@click.option(
    "--hardware",
    is_flag=True,
    help="Also warn of what passes on the emulator and fails on a board, "
    "and of what the vendor's manual forbids (W10).",
)
@click.option(
    "--testcase",
    metavar="TESTCASE",
    help="Check that this testcase agrees with its own comments and headers. "
    "With --hardware, its inputs count as written.",
)
@click.pass_context
def check(
    ctx: click.Context,
    paths: tuple[str, ...],
    as_json: bool,
    mode: str,
    hardware: bool,
    testcase: str | None,
) -> None:
    """List every error and warning of each FILE, without running it."""
    if not paths and not testcase:
        raise click.UsageError("name at least one FILE")
    inputs: list[Statement] = []
    found: list[Diagnostic] = []
    unreadable = False
    for number, path in enumerate([testcase, *paths]):
        try:
            if path is not None and number:
                text, name = files.read_text(path), files.display_name(path)
                with progress("checking") as tick:
                    found += diagnose(text, name, mode, hardware, inputs, tick, named.read)
            elif path is not None:
                inputs, found = _testcase(path)
        except InputError as error:
            found += error.diagnostics
            unreadable = True
    errors = sum(each.severity == "error" for each in found)
    if as_json:
        click.echo(json.dumps([each.to_dict() for each in found], indent=1))
    else:
        terminal.report(found, err=False)
        advice = f"; `vsm explain {found[0].code}` describes the first" if found else ""
        click.echo(
            f"{counted(errors, 'error')}, {counted(len(found) - errors, 'warning')}{advice}",
            err=True,
        )
        terminal.point_to_schedule(each for each in found if each.file != testcase)
    ctx.exit(BAD_INPUT if unreadable else REJECTED if errors else 0)

"""`vsm run`."""

import click

from vsm import named
from vsm.assembler.program import listing_of
from vsm.cli import options, terminal, wrong
from vsm.cli.main import WRONG_VALUES
from vsm.engine.initial import starting
from vsm.judge.selfcheck import Printer, Watcher, run_alone
from vsm.rules.timing import estimate_text
from vsm.text.diagnostics import RunError
from vsm.text.progress import progress

_LISTED = 50


@click.command()
@click.argument("file")
@options.mode
@options.no_check
@options.dirty
@options.seed
@options.host_tags
@options.hardware
@options.engine
@options.threads
@click.option(
    "--tensors",
    is_flag=True,
    help="Show the values that `# expect=` checks as tables, in place of the dump.",
)
@click.pass_context
def run(
    ctx: click.Context,
    file: str,
    mode: str,
    no_check: bool,
    dirty: bool,
    seed: int,
    host_tags: list[int],
    hardware: bool,
    tensors: bool,
) -> None:
    """Run FILE: source, the vendor's .asm text, or our binary.

    `d get` lines go to stdout in the vendor's format. Their `# expect=` comments are checked.
    """
    program = named.load(file, mode, not no_check)
    terminal.report_briefly(program.warnings)
    with progress("running") as tick:
        printer: Printer = (lambda lines: None) if tensors else terminal.write_lines
        watcher = Watcher(listing_of(program), printer, terminal.write_lines)
        terminal.report_briefly(watcher.warnings)
        initial = starting(dirty, seed)
        result, stall = run_alone(program, watcher, initial, host_tags, tick, hardware=hardware)
    terminal.report_briefly(result.diagnostics[len(watcher.warnings) :])
    if stall:
        raise RunError(stall)
    if tensors and not result.correct + result.wrong:
        raise click.UsageError("--tensors has nothing to show: no `d get` has an `# expect=`")
    if tensors:
        wrong.show_all_tensors(result)
    wrong.list_values(result, _LISTED)
    terminal.write(f"{result}; {estimate_text(program.board_cycles)}\n", err=True)
    ctx.exit(WRONG_VALUES if result.wrong else 0)

"""`vsm judge`: one verdict. ranking.py has the many."""

import math
import os
import sys
import time
from typing import Any

import click

from vsm.cli import options, terminal, wrong
from vsm.cli.main import REJECTED, WRONG_VALUES
from vsm.cli.options import LAUNCHER_MARK
from vsm.judge import testcase as judging
from vsm.judge import verdict as verdicts
from vsm.judge.testcase import Options, Testcase
from vsm.text import limits
from vsm.text import source as files
from vsm.text.diagnostics import InputError, printable
from vsm.text.progress import progress

_STATUS = {verdicts.ACCEPTED: 0, verdicts.WRONG: WRONG_VALUES, verdicts.INVALID: WRONG_VALUES}
_POLL_SECONDS = 0.1


def _no_sandbox(ctx: click.Context, parameter: click.Parameter, given: bool) -> None:
    if given:
        raise click.UsageError(
            f"{parameter.opts[0]} is not supported: a solution runs no native code"
        )


def _number(ctx: click.Context, parameter: click.Parameter, given: float | None) -> float | None:
    if given and math.isnan(given):  # no range excludes it
        raise click.BadParameter("nan is not a number of seconds")
    return given


def _own_tool(ctx: click.Context, parameter: click.Parameter, path: str | None) -> None:
    if path is None:
        return
    if not (os.path.isfile(path) and LAUNCHER_MARK.encode() in files.read_bytes(path)[:1000]):
        raise click.UsageError(f"{parameter.opts[0]} is not supported: vsm runs no outside tool")


@click.command()
@click.argument("testcase")
@click.argument("solutions", metavar="SOLUTION...", nargs=-1, required=True)
@click.option("-v", "--verbose", is_flag=True, help="Print the vendor's sections on stderr.")
@click.option("--enable-get", is_flag=True, help="Keep the solution's `d get` statements.")
@click.option(
    "--enable-set", is_flag=True, help="Keep its `d set` statements; it cannot be accepted then."
)
@options.dirty
@options.hardware
@options.engine
@options.threads
@click.option(
    "--device", default="noto", metavar="NAME", help="The vendor's flag: `lime` scores `i` words."
)
@click.option("--watch", is_flag=True, help="Judge again whenever the solution is saved.")
@click.option("--json", "form", flag_value="json", help="Print the ranking as JSON.")
@click.option(
    "--jsonl", "form", flag_value="jsonl", help="Print a JSON line for each result as it comes."
)
@click.option("--csv", "form", flag_value="csv", help="Print the ranking as CSV.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1, 256), default=1, help="Processes for a ranking."
)
@click.option("--cluster", metavar="ADDRESS", help="Rank on the Dask scheduler at this address.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    callback=_number,
    help=f"CPU time for each solution of a ranking.  [default: {limits.SUBMISSION_SECONDS:g}]",
)
@click.option(
    "--size-limit",
    type=click.IntRange(1, limits.FILE_BYTES),
    metavar="BYTES",
    help=f"For each solution of a ranking.  [default: {limits.SUBMISSION_BYTES}]",
)
@click.option("--assembler", hidden=True, expose_value=False, callback=_own_tool)
@click.option("--emulator", hidden=True, expose_value=False, callback=_own_tool)
@click.option("--seccomp", is_flag=True, hidden=True, expose_value=False, callback=_no_sandbox)
@click.option("--seccomp-log", is_flag=True, hidden=True, expose_value=False, callback=_no_sandbox)
@click.pass_context
def judge(
    ctx: click.Context, /, testcase: str, solutions: tuple[str, ...], watch: bool, **given: Any
) -> None:
    """Judge SOLUTION on TESTCASE as the contest does.

    With several solutions, or with a folder for either, rank them by score, then bytes.
    """
    flags = Options(**{name: given.pop(name) for name in Options._fields})
    many = len(solutions) > 1 or os.path.isdir(testcase) or os.path.isdir(solutions[0])
    if many or any(given[name] for name in ("form", "cluster", "time_limit", "size_limit")):
        if watch or flags.verbose:
            raise click.UsageError("--watch and -v are for one verdict, not for a ranking")
        from vsm.cli.ranking import rank_all

        ctx.exit(rank_all(testcase, solutions, flags, **given))
    if watch:
        _watch(testcase, solutions[0], flags)
    ctx.exit(_judge_one(judging.load_beside(testcase, solutions[0]), solutions[0], flags))


def _judge_one(testcase: Testcase, path: str, flags: Options) -> int:
    text = files.read_text(path)
    with progress("judging") as tick:
        verdict = judging.judge(testcase, text, files.display_name(path), flags, tick)
    if flags.verbose or verdict.dump:
        from vsm.judge import transcript

        for section in (
            transcript.sections(testcase, text, verdict, flags)
            if flags.verbose
            else [transcript.user_dump(verdict)]
        ):
            terminal.write(section, err=True)
    terminal.report_briefly(verdict.diagnostics)
    terminal.point_to_schedule(verdict.diagnostics)
    if verdict and sys.stderr.isatty() and not flags.verbose:
        wrong.show_margin(verdict)
    if verdict.wrong and sys.stderr.isatty() and not flags.verbose:
        wrong.show_tensors(verdict)
        command = "vsm why" + " --hardware" * flags.hardware
        terminal.write(f"`{command}` with the same files shows the lines behind it\n", err=True)
    elif verdict.wrong:
        terminal.write_lines([*map(str, verdict.mismatches), ""], err=True)
    sys.stderr.flush()
    if verdict.status in _STATUS:
        terminal.write(f"{verdict}\n", err=verdict.status == verdicts.INVALID)
    return _STATUS.get(verdict.status, REJECTED)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:  # an editor is replacing it
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _watch(testcase_path: str, path: str, flags: Options) -> None:
    """Runs until it is interrupted."""
    if "-" in (testcase_path, path):
        raise click.UsageError("--watch needs files, not stdin")
    testcase, loaded = judging.load_beside(testcase_path, path), _stamp(testcase_path)
    files.read_bytes(path)
    judged = previous = None
    while True:
        stamps = _stamp(testcase_path), _stamp(path)
        # A file counts as saved once it has stayed the same for a moment.
        if stamps != judged and stamps == previous and None not in stamps:
            judged = stamps
            terminal.write(f"[{time.strftime('%H:%M:%S')}] {printable(path)}\n", err=True)
            try:
                if stamps[0] != loaded:
                    testcase, loaded = Testcase.load(testcase_path), stamps[0]
                _judge_one(testcase, path, flags)
            except InputError as error:
                terminal.report(error.diagnostics)
            sys.stderr.flush()
            sys.stdout.flush()
        previous = stamps
        time.sleep(_POLL_SECONDS)

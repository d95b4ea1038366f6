"""`vsm judge`: one verdict. ranking.py has the many."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

import click

from vsm import named
from vsm.cli import options, terminal, wrong
from vsm.cli.main import REJECTED, WRONG_VALUES
from vsm.cli.options import LAUNCHER_MARK
from vsm.judge import testcase as judging
from vsm.judge import verdict as verdicts
from vsm.judge.testcase import Options, Testcase
from vsm.judge.verdict import Verdict
from vsm.text import source as files
from vsm.text.diagnostics import InputError, printable
from vsm.text.progress import progress

if TYPE_CHECKING:
    from vsm.problems.problem import Problem

_STATUS = {verdicts.ACCEPTED: 0, verdicts.WRONG: WRONG_VALUES, verdicts.INVALID: WRONG_VALUES}
_POLL_SECONDS = 0.1


def _no_sandbox(ctx: click.Context, parameter: click.Parameter, given: bool) -> None:
    if given:
        raise click.UsageError(
            f"{parameter.opts[0]} is not supported: a solution runs no native code"
        )


def _own_tool(ctx: click.Context, parameter: click.Parameter, path: str | None) -> None:
    if path is None:
        return
    if not (os.path.isfile(path) and LAUNCHER_MARK.encode() in files.read_bytes(path)[:1000]):
        raise click.UsageError(f"{parameter.opts[0]} is not supported: vsm runs no outside tool")


@click.command()
@click.argument("paths", metavar="[TESTCASE] SOLUTION...", nargs=-1, required=True)
@options.problem
@click.option("--seed", type=click.IntRange(0), help="Judge on this seed of the problem alone.")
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
@options.ranking_limits
@click.option("--assembler", hidden=True, expose_value=False, callback=_own_tool)
@click.option("--emulator", hidden=True, expose_value=False, callback=_own_tool)
@click.option("--seccomp", is_flag=True, hidden=True, expose_value=False, callback=_no_sandbox)
@click.option("--seccomp-log", is_flag=True, hidden=True, expose_value=False, callback=_no_sandbox)
@click.pass_context
def judge(
    ctx: click.Context,
    /,
    paths: tuple[str, ...],
    problem: str | None,
    seed: int | None,
    watch: bool,
    stands_in: bool = False,
    **given: Any,
) -> None:
    """Judge SOLUTION on TESTCASE as the contest does.

    With several solutions, or with a folder for either, rank them by score, then bytes.

    With --problem there is no TESTCASE. SOLUTION is judged on seed 0 and four fresh seeds, from
    junk, and its score is given beside par.
    """
    flags = Options(**{name: given.pop(name) for name in Options._fields if name in given})
    ranks = any(given[name] for name in ("form", "cluster", "time_limit", "size_limit"))
    if problem is not None:
        if ranks or len(paths) > 1 or os.path.isdir(paths[0]):
            raise click.UsageError(
                "--problem takes one SOLUTION and no TESTCASE; `vsm standings` ranks many"
            )
        from vsm.problems.problem import Problem

        judge_once = partial(_judge_on_problem, Problem(problem), problem, paths[0], seed, flags)
        ctx.exit(_watch(paths, judge_once) if watch else judge_once())
    if seed is not None:
        raise click.UsageError("--seed is for --problem")
    if len(paths) < 2:
        raise click.UsageError("Missing argument 'SOLUTION...'. Give a TESTCASE or --problem too.")
    testcase, *solutions = paths
    if not os.path.exists(testcase):
        from vsm.problems.problem import course_folder

        if course_folder(testcase):
            raise click.UsageError(f"there is no file {testcase}; write `--problem {testcase}`")
    if ranks or len(solutions) > 1 or os.path.isdir(testcase) or os.path.isdir(solutions[0]):
        if watch or flags.verbose:
            raise click.UsageError("--watch and -v are for one verdict, not for a ranking")
        from vsm.cli.ranking import rank_all

        ctx.exit(rank_all(testcase, solutions, flags, **given))
    # A testcase is read again only when it has been saved.
    loaded = lru_cache(1)(lambda stamp: judging.load_beside(testcase, solutions[0]))

    def judge_file() -> int:
        return _judge_on_testcase(loaded(_stamp(testcase)), solutions[0], flags, stands_in)

    if watch and "-" not in paths:
        loaded(_stamp(testcase))
    ctx.exit(_watch(paths, judge_file) if watch else judge_file())


def _report(testcase: Testcase, text: str, verdict: Verdict, flags: Options) -> None:
    """All that comes before the wrong values."""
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


def _conclude(verdict: Verdict, line: str) -> int:
    sys.stderr.flush()
    if verdict.status in _STATUS:
        terminal.write(f"{line}\n", err=verdict.status == verdicts.INVALID)
    return _STATUS.get(verdict.status, REJECTED)


def _judge_on_testcase(testcase: Testcase, path: str, flags: Options, stands_in: bool) -> int:
    """`stands_in` for the vendor's judge, which rejects named values."""
    text, name = files.read_text(path), files.display_name(path)
    with progress("judging") as tick:
        if stands_in:
            verdict = judging.judge(testcase, text, name, flags, tick)
        else:
            verdict = named.Solution(text, name).judge(testcase, flags, tick)
    _report(testcase, text, verdict, flags)
    if verdict.wrong and sys.stderr.isatty() and not flags.verbose:
        wrong.show_tensors(verdict)
        terminal.write("`vsm why` with the same files shows the lines behind it\n", err=True)
    elif verdict.wrong:
        terminal.write_lines([*map(str, verdict.mismatches), ""], err=True)
    return _conclude(verdict, str(verdict))


def _judge_on_problem(
    problem: "Problem", called: str, path: str, seed: int | None, flags: Options
) -> int:
    from vsm.problems.problem import attempt, likely_cause

    text = files.read_text(path)
    with progress("judging") as tick:
        outcome = attempt(problem, text, files.display_name(path), seed, flags, tick)
        cause = likely_cause(outcome, text, flags, tick)
    verdict = outcome.verdict
    _report(outcome.testcase, text, verdict, flags)
    if verdict.wrong:
        wrong.show_tensors(verdict, has_lines=False)
    if verdict.status in (verdicts.WRONG, verdicts.FAULTED):
        words = ["--problem", called, "--seed", str(outcome.seed), path]
        command = " ".join(["vsm why", *map(terminal.argument, words)])
        advice = [cause] * bool(cause) + [f"`{command}` shows the lines behind it"]
        terminal.write_lines(advice, err=True)
    return _conclude(verdict, str(outcome))


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:  # an editor is replacing it
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _watch(paths: Sequence[str], judge_once: Callable[[], int]) -> NoReturn:
    """Runs until it is interrupted. The last path is the solution."""
    if "-" in paths:
        raise click.UsageError("--watch needs files, not stdin")
    files.read_bytes(paths[-1])
    judged = previous = None
    while True:
        stamps = list(map(_stamp, paths))
        # A file counts as saved once it has stayed the same for a moment.
        if stamps != judged and stamps == previous and None not in stamps:
            judged = stamps
            terminal.write(f"[{time.strftime('%H:%M:%S')}] {printable(paths[-1])}\n", err=True)
            try:
                judge_once()
            except InputError as error:
                terminal.report(error.diagnostics)
            sys.stderr.flush()
            sys.stdout.flush()
        previous = stamps
        time.sleep(_POLL_SECONDS)

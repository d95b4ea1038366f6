"""Options that several commands share."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click

from vsm.encoding.words import MODES
from vsm.engine import choice
from vsm.syntax import literals
from vsm.text import limits
from vsm.text.diagnostics import Problem, quoted

_Command = TypeVar("_Command", bound=Callable[..., Any])
LAUNCHER_MARK = "Written by `vsm compat`"  # by which `--assembler` and `--emulator` know our own


def each_read_by(read: Callable[[str], Iterable[Any]]) -> Callable[..., list[Any]]:
    """The callback of an option that may be repeated, and may name several things each time."""

    def callback(ctx: click.Context, _: click.Parameter, given: Sequence[str]) -> list[Any]:
        try:
            return [each for text in given for each in read(text)]
        except (Problem, ValueError) as error:
            raise click.BadParameter(str(error)) from None

    return callback


def span(ctx: click.Context, _: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch("([0-9]{0,15})(?:([-:])([0-9]{0,15}))?", text)
    if not match or not (match[1] or match[3]):
        raise click.BadParameter(f"{quoted(text)} is not a range such as 7, 10-20, 10- or -20")
    first, last = int(match[1] or 0), int((match[3] if match[2] else match[1]) or sys.maxsize - 1)
    if last < first:
        raise click.BadParameter(f"{quoted(text)} ends before it starts")
    return range(first, last + 1)


output = click.option("-o", "--output", metavar="OUT", help="Write to this file, not to stdout.")
mode = click.option(
    "--mode",
    type=click.Choice(list(MODES)),
    default="flat",
    show_default=True,
    help="flat makes `j` words, as in the contest; auto-stride makes `i` words.",
)
no_check = click.option(
    "--no-check", is_flag=True, help="Skip the rules that look at neighbouring statements."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dirty = click.option("--dirty", is_flag=True, help="Start the memories from junk, not from zeros.")
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The seed of the junk of --dirty."
)
problem = click.option(
    "--problem",
    metavar="NAME",
    help="In place of a testcase: a problem of the course, or the folder of one's own.",
)
hardware = click.option(
    "--hardware",
    is_flag=True,
    help="Let each MV take effect as late as its waits allow, so that a missing wait shows.",
)
host_tags = click.option(
    "--host-tag",
    "host_tags",
    multiple=True,
    metavar="TAG",
    callback=each_read_by(lambda text: map(literals.tag, text.split(","))),
    help="A tag such as i01 that a host would complete. May be repeated.",
)


def _choose(ctx: click.Context, parameter: click.Parameter, given: Any) -> None:
    ctx.with_resource(choice.using(choice.Choice(**{str(parameter.name): given})))


engine = click.option(
    "--engine",
    type=click.Choice(choice.ENGINES),
    callback=_choose,
    expose_value=False,
    help="All give the same bits.  [default: native, if it is built]",
)
threads = click.option(
    "--threads",
    type=click.IntRange(1),
    callback=_choose,
    expose_value=False,
    help="The most that the native engine uses.  [default: one for each core; 1 in a ranking]",
)


def _number(ctx: click.Context, parameter: click.Parameter, given: float | None) -> float | None:
    if given and math.isnan(given):  # no range excludes it
        raise click.BadParameter("nan is not a number of seconds")
    return given


def ranking_limits(command: _Command) -> _Command:
    """Adds `cluster`, `time_limit` and `size_limit`."""
    parameters = (
        click.option(
            "--cluster", metavar="ADDRESS", help="Rank on the Dask scheduler at this address."
        ),
        click.option(
            "--time-limit",
            type=click.FloatRange(0, min_open=True),
            metavar="SECONDS",
            callback=_number,
            help="CPU time for each solution of a ranking.  "
            f"[default: {limits.SUBMISSION_SECONDS:g}]",
        ),
        click.option(
            "--size-limit",
            type=click.IntRange(1, limits.FILE_BYTES),
            metavar="BYTES",
            help=f"For each solution of a ranking.  [default: {limits.SUBMISSION_BYTES}]",
        ),
    )
    for parameter in reversed(parameters):
        command = parameter(command)
    return command

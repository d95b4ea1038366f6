"""Runs a user's Python, which compiles a numpy function. The page calls it only when asked to."""

import io
import linecache
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import vsm
from bridge.shared import Json, table
from vsm.text.clock import Tick

_SCRIPT = "script.py"
_PRINTED = 100_000  # characters


def _failure(error: BaseException) -> str:
    if isinstance(error, vsm.Error):
        return str(error)
    account = traceback.TracebackException.from_exception(error)
    account.stack[:] = [each for each in account.stack if each.filename == _SCRIPT]
    return "".join(account.format(chain=False))


def _described(kernel: vsm.Kernel) -> Json:
    report = kernel.report
    header = "line", "result", "words", "cycles", "floor", "bound by"
    rows = [
        [
            x.line.removeprefix(f"{_SCRIPT}:"),
            x.result,
            *map(str, (x.words, x.cycles, x.floor)),
            x.bound,
        ]
        for x in report
    ]
    totals = {"words": report.words, "cycles": report.cycles, "floor": report.floor}
    return {"source": kernel.source, "report": table(header, rows), **totals}


def run(tick: Tick | None, text: str) -> Json:
    """Gives the last kernel and the last testcase among the script's variables."""
    # The compiler quotes the lines of a function in its comments, its report and its errors.
    linecache.cache[_SCRIPT] = len(text), None, text.splitlines(keepends=True), _SCRIPT
    names: dict[str, Any] = {"__name__": "__main__"}
    printed, failure = io.StringIO(), None
    with redirect_stdout(printed), redirect_stderr(printed):
        try:
            exec(compile(text, _SCRIPT, "exec"), names)
        except (Exception, SystemExit) as error:
            failure, names = _failure(error), {}
    latest = list(reversed(names.values()))
    kernel = next((each for each in latest if isinstance(each, vsm.Kernel)), None)
    testcase = next((each for each in latest if isinstance(each, vsm.Testcase)), None)
    return {
        "printed": printed.getvalue()[:_PRINTED],
        "failure": failure,
        "kernel": kernel and _described(kernel),
        "testcase": testcase and testcase.text,
    }

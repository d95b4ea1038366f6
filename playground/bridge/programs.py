"""What needs no run: the profile, the machine words, a shorter program; and reading a file."""

from base64 import b64decode
from itertools import islice

from bridge.shared import NAME, Json, table
from bridge.tasks import Task, problem_of, read_testcase, testcase_of
from vsm import named
from vsm.assembler import machinecode
from vsm.assembler.disassemble import disassemble
from vsm.assembler.program import listing_of, records
from vsm.text import source as files
from vsm.text.clock import Tick

_ROWS = 1000


def profile(tick: Tick | None, text: str, task: Task) -> Json:
    from vsm.optimizer.profile import report
    from vsm.optimizer.profile.picture import picture

    is_long = text.count("\n") > _ROWS  # with a testcase, it would explain every line
    found = report.profile(text, name=NAME, testcase=None if is_long else testcase_of(task))
    return {
        "score": found.score,
        "cycles": found.board_cycles,
        "bound": found.lower_bound if report.is_detailed(found) else None,
        "boundBy": found.bound_by,
        "summary": str(found),
        "picture": picture(report.timeline_of(found)),
        "grid": table(*report.grid(found, None, range(1, _ROWS + 1))),
        "partial": is_long,
    }


def words(tick: Tick | None, text: str) -> Json:
    program = machinecode.from_bytes(files.encode(text), NAME, "flat", True, tick, named.read)
    source = listing_of(program).source
    encoded = ((word, line) for _, word, line in records(program) if word)
    rows = [
        {
            "line": line,
            "text": files.code_of(source.line(line)).strip(),
            "word": word.text(),
            "fields": list(machinecode.busy_fields(word).items()),
        }
        for word, line in islice(encoded, _ROWS)
    ]
    return {"rows": rows, "partial": next(encoded, None) is not None}


def asm(tick: Tick | None, text: str) -> str:
    return named.assemble(text, NAME).to_asm()


def optimize(tick: Tick | None, text: str, task: Task, terse: bool, effort: int) -> Json:
    from vsm.optimizer.optimize import Request, shortened

    problem = problem_of(task)
    waits = bool(problem and problem.hardware)
    request = Request(testcase_of(task), effort=effort, terse=terse, waits=waits)
    shorter, before, after = shortened(files.Source(text, NAME), request, tick)
    return {"text": shorter, "before": before, "after": after.score}


def read(tick: Tick | None, name: str, base64: str) -> Json:
    """A user's file as text, and whether it is a testcase. A broken testcase is refused."""
    data = b64decode(base64)
    if data.startswith(files.BINARY_MAGIC):
        return {"text": disassemble(machinecode.read_binary(data, name, tick)), "isTestcase": False}
    text = files.decode(data, name)
    if is_testcase := f"\n{files.INSERTION_MARKER}" in f"\n{text}":
        read_testcase(text, name)
    return {"text": text, "isTestcase": is_testcase}

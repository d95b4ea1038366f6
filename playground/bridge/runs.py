"""Judging and running, and looking into a run: its memories, `why`, and the trace."""

import json
from functools import lru_cache
from typing import TypedDict

from bridge import tensors
from bridge.shared import NAME, Json, table
from bridge.tasks import Task, problem_of, testcase_of
from vsm import named
from vsm.assembler import machinecode
from vsm.assembler.program import Program, listing_of
from vsm.debug.job import Job
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.state import State
from vsm.judge import verdict as verdicts
from vsm.judge.selfcheck import Watcher, run_alone
from vsm.judge.testcase import Options
from vsm.problems.problem import attempt_on, likely_cause, options_for
from vsm.rules.timing import estimate_text
from vsm.tensors import memories
from vsm.text import source as files
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic, Problem, RunError

_DUMP_LINES, _DIAGNOSTICS, _LOCATIONS, _WHY_LINES = 2000, 50, 256, 200


class Run(TypedDict):
    """All that it takes to make a run again."""

    text: str
    task: Task
    seed: int | None  # of a problem; None for those of `vsm judge --problem`
    debug: bool  # keep `d get` and `d set`, which the judge drops


def _options(run: Run) -> Options:
    return Options(enable_get=run["debug"], enable_set=run["debug"])


def _load(text: str, tick: Tick | None) -> Program:
    return machinecode.from_bytes(files.encode(text), NAME, "flat", True, tick, named.read)


def _outcome(status: str, line: str, found: list[Diagnostic], dump: list[str]) -> Json:
    found = sorted(found, key=lambda each: each.severity != "error")[:_DIAGNOSTICS]
    return {
        "status": status,
        "line": line,
        "diagnostics": [
            {"line": each.line if each.file == NAME else 0, "pieces": list(each.pieces())}
            for each in found
        ],
        "dump": dump[:_DUMP_LINES],
        "dumpLines": len(dump),
        **dict.fromkeys(("score", "bytes", "seed", "time", "cause")),
        "outputs": [],
        "inputs": [],
    }


def _alone(text: str, tick: Tick | None) -> Json:
    """As `vsm run`."""
    dump: list[str] = []
    try:
        program = _load(text, tick)
        watcher = Watcher(listing_of(program), dump.extend)
        result, stall = run_alone(program, watcher, Initial(), tick=tick)
        if stall:
            raise RunError(stall)
    except (AssemblyError, RunError) as error:
        status = verdicts.FAULTED if isinstance(error, RunError) else verdicts.REJECTED
        return _outcome(status, "", list(error.diagnostics), dump)
    found = [*program.warnings, *result.diagnostics]
    return _outcome(verdicts.WRONG if result.wrong else "ran", str(result), found, dump) | {
        "score": program.score,
        "time": estimate_text(program.board_cycles),
        "outputs": list(tensors.outputs(result)),
    }


def judge(tick: Tick | None, run: Run) -> Json:
    """`line` is the last that the command prints."""
    text, options, seed, cause = run["text"], _options(run), None, ""
    if problem := problem_of(run["task"]):
        seeds = problem.seeds if run["seed"] is None else [run["seed"]]
        tried = attempt_on(seeds, problem, text, NAME, options, tick)
        verdict, testcase, line, seed = tried.verdict, tried.testcase, str(tried), tried.seed
        cause = likely_cause(tried, text, options, tick)
    elif given := testcase_of(run["task"]):
        verdict = named.Solution(text, NAME).judge(testcase := given, options, tick)
        line = str(verdict)
    else:
        return _alone(text, tick)
    has_run = verdict.program is not None
    return _outcome(verdict.status, line, list(verdict.diagnostics), verdict.dump) | {
        "score": verdict.score,
        "bytes": verdict.bytes,
        "seed": seed,
        "time": verdict.program and estimate_text(verdict.program.board_cycles),
        "cause": cause,
        "outputs": list(tensors.outputs(verdict)),
        "inputs": tensors.inputs(testcase) if has_run else [],
    }


def prepare(tick: Tick | None, task: Task, turn: int) -> bool:
    """A piece of what a problem's first verdict would wait for. Whether there is more to do."""
    problem = problem_of(task)
    if not problem or turn >= len(problem.seeds):
        return False
    problem.testcase(problem.seeds[turn])
    if not turn:  # which imports all that judging needs
        judge(tick, Run(text=problem.answer or "", task=task, seed=0, debug=False))
    return True


def _job(run: Run, tick: Tick | None = None) -> Job:
    seed, options = run["seed"] or 0, _options(run)
    if (testcase := testcase_of(run["task"], seed)) is None:
        return Job(_load(run["text"], tick))
    if problem := problem_of(run["task"]):
        options = options_for(problem, seed, options)
    return Job.solving(testcase, files.Source(run["text"], NAME), options, tick)


@lru_cache(1)
def _state(run: str, before: int | None) -> State:
    job = _job(json.loads(run))
    stop = None if before is None else job.position_of(before)
    engine = Engine(job.start())
    job.advance(engine, range(len(job.statements) if stop is None else stop))
    return engine.state


def memory(
    tick: Tick | None,
    run: Run,
    before: int | None,
    name: str,
    address: int,
    count: int,
    at: str,
    dtype: str,
) -> Json:
    """Before a line, or else at the end. A column is headed by its address, if it starts one."""
    try:
        state = _state(json.dumps(run), before)
        where, values = memories.get(state, name, address, count, at, dtype)
    except ValueError as error:
        raise Problem("", str(error)) from None
    labels = where.labels()
    rows = zip(labels[:_LOCATIONS], values.reshape(len(labels), -1), strict=False)
    cells = [[label, *map(tensors.value_text, row.tolist())] for label, row in rows]
    starts = memories.addresses(name, address, count, dtype)
    header = ["", *("" if each is None else str(each) for each in starts)]
    return {"table": table(header, cells), "locations": len(labels)}


def why(tick: Tick | None, run: Run, index: str) -> Json:
    from vsm.debug.causes import answer
    from vsm.debug.causes.table import RowLimits

    limits = RowLimits(_WHY_LINES, advice="the trace has them all")
    return answer.of_run(_job(run, tick), index, limits, tick).to_dict()


def trace(tick: Tick | None, run: Run, pes: str, lines: list[int] | None) -> str:
    from vsm.debug.page import page_of

    chosen = range(lines[0], lines[1] + 1) if lines else None
    try:
        return page_of(_job(run, tick), pes or (), None, chosen).html
    except ValueError as error:
        raise Problem("", str(error)) from None

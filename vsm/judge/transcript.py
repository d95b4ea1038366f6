"""The sections that the vendor's judge prints with `-v`."""

from collections.abc import Iterator

import numpy as np

from vsm.arith.lanes import Array
from vsm.judge import reader
from vsm.judge.blocks import notes_of
from vsm.judge.compare import comparisons_of
from vsm.judge.notes import Notes
from vsm.judge.testcase import Options, Testcase, suffix_program
from vsm.judge.verdict import FAULTED, Verdict
from vsm.text.diagnostics import InputError

_STRING_SHOWN = 100


def banner(name: str) -> str:
    return f"{'-' * 19} {name} {'-' * 20}\n"


def _lines(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


def user_dump(verdict: Verdict) -> str:
    return banner("user dump") + _lines(verdict.dump) + "\n" if verdict.dump else ""


def _tensor(notes: Notes, values: Array | None = None) -> str:
    dense = notes.tensor(values)
    if notes.dtype.kind == "string":
        text = "".join(map(chr, dense.ravel()))
        return text[:_STRING_SHOWN] + "..." * (len(text) > _STRING_SHOWN) + "\n\n"
    if notes.dtype.kind != "float":
        dense = np.array(
            dense.tolist(), np.uint64 if 0 <= dense.min() <= dense.max() < 1 << 64 else None
        )
    return np.array2string(dense, separator=", ", formatter={"float_kind": "{:g}".format}) + "\n\n"


def sections(
    testcase: Testcase, solution: str, verdict: Verdict, options: Options
) -> Iterator[str]:
    """Everything up to the banner of the check result, as far as the solution got."""
    source, parts = testcase._source, testcase._parts
    inputs, suffix, outputs = (source.text[part.start : part.stop] for part in parts)
    yield banner("vsm") + _lines([inputs, solution, suffix, outputs])
    yield banner("asm")
    if verdict.program is None:
        return
    yield verdict.program.to_asm() + "\n"
    if after := suffix_program(testcase, options):
        yield banner("asm") + after.to_asm() + "\n"
    yield banner("emu") + _lines(verdict._emulator_output or verdict.dump) + "\n"
    if verdict.status == FAULTED:
        return
    yield user_dump(verdict) + banner("inputs")
    for block in reader.blocks(source, parts.inputs):
        try:
            yield from map(_tensor, notes_of(source, block))
        except InputError:  # a verdict never depends on these comments
            yield f"(lines {block.lines[0]} to {block.lines[-1]} list no values)\n\n"
    comparisons = comparisons_of(verdict)
    yield banner("expect") + "".join(_tensor(each.expected.notes) for each in comparisons)
    yield banner("actual") + "".join(
        _tensor(each.expected.notes, each.actual) for each in comparisons
    )
    yield banner("check result")

"""A kernel for a testcase: with the shortcuts that its tolerances allow, and judged on it."""

import numpy as np

from vsm.compiler.compiled import Compiled
from vsm.compiler.front.function import Function
from vsm.compiler.options import Options
from vsm.compiler.origin import here
from vsm.compiler.pipeline import translate
from vsm.judge.testcase import Testcase
from vsm.judge.writer import Tensor
from vsm.optimizer.source import live_out
from vsm.text.diagnostics import Diagnostic, InputError, Problem

_ROUNDINGS = 4  # units in the last place by which a quick sequence may differ from numpy


def _allows_error(output: Tensor) -> bool:
    """An absolute tolerance is measured against the largest value that is expected."""
    if output.dtype != "Float":
        return False
    least = _ROUNDINGS * float(np.finfo(np.float32).eps)
    return output.rtol >= least or output.atol >= least * float(np.abs(output.values).max()) > 0


def for_testcase(function: Function, options: Options, testcase: Testcase) -> Compiled:
    try:
        live = live_out.of_testcase(testcase, [])
    except Problem as problem:
        raise InputError(Diagnostic(problem.code, problem.message, testcase.name)) from None
    foreign = frozenset(each.wait for each in live_out.suffix_of(testcase))
    inexact = frozenset(k for k, each in enumerate(testcase.outputs) if _allows_error(each))
    for own in (options._replace(inexact=inexact, signed_zeros=False), options):
        compiled = translate(function, own, live, foreign)
        if verdict := testcase.judge(compiled.source):
            return compiled
    advice = (
        "the function must give the testcase's outputs within its tolerances, on the chip's numbers"
    )
    first = "".join(f"; {each}" for each in verdict.mismatches[:1])
    raise here().error("C4", f"the testcase rejects this kernel: {verdict}{first}", advice)

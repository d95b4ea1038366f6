"""ONNX's own tests of single operators.

python -m tests.models.nodes [-j PROCESSES] [--host] [PATTERN]
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import onnx
from onnx import numpy_helper

import vsm
from vsm.compiler.models.operators import OPERATORS, lookup
from vsm.compiler.models.operators.table import Known
from vsm.compiler.models.sources import model_of

_ON_HOST = {"Constant", "ConstantOfShape", "Range"}
_TYPES = {"bool", *(f"{kind}{n}" for kind in ("float", "int", "uint") for n in (16, 32, 64))}


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _suits_the_chip(value):
    is_array = isinstance(value, np.ndarray | np.generic)
    return is_array and value.dtype.name in _TYPES and value.size and not np.isnan(value).any()


@cache
def cases():
    """By name: the model, with its shapes and axes as constants, its inputs, and its outputs."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    found = {}
    for case in collected:
        graph = case.model.graph
        inputs, outputs = ([*map(_array, each)] for each in case.data_sets[0])
        is_ours = {node.op_type for node in graph.node} <= {*OPERATORS, *_ON_HOST}
        if (
            "expanded" in case.name
            or not is_ours
            or not all(map(_suits_the_chip, inputs + outputs))
        ):
            continue
        known = set()
        for node in graph.node:
            own = lookup(node.op_type, onnx.defs.onnx_opset_version())
            known |= {x for k, x in enumerate(node.input) if not own or own.kind(k) == Known}
        given = {each.name: np.asarray(x) for each, x in zip(graph.input, inputs, strict=True)}
        for name in sorted(known & given.keys()):
            graph.initializer.append(numpy_helper.from_array(given.pop(name), name))
        found[case.name] = case.model, [*given.values()], outputs, case.rtol, case.atol
    return found


def check(name, on_host=False):
    """Raises `vsm.CompileError` if it is refused, and anything else if it is wrong."""
    model, inputs, outputs, rtol, atol = cases()[name]
    run = model_of(model, inputs) if on_host else vsm.compile(model, *inputs)
    results = run(*inputs)
    for found, wanted in zip(results if len(outputs) > 1 else [results], outputs, strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted)
        elif wanted.dtype == np.float16:  # the chip's halves have one bit less
            np.testing.assert_allclose(found, wanted, rtol=4 * rtol, atol=4 * rtol)
        else:
            np.testing.assert_allclose(found, wanted, rtol=rtol, atol=atol)


def _outcome(name, on_host):
    try:
        check(name, on_host)
    except vsm.CompileError as error:
        return "refused", error.diagnostics[0].message
    except Exception as error:
        return "WRONG", " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description="Runs ONNX's node tests on the emulator.")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("-j", "--processes", type=int, default=1)
    parser.add_argument("--host", action="store_true", help="run the operators in numpy")
    given, counts = parser.parse_args(), Counter()
    names = [name for name in cases() if re.search(given.pattern, name)]
    with ProcessPoolExecutor(given.processes) as pool:
        outcomes = pool.map(partial(_outcome, on_host=given.host), names)
        for name, (outcome, cause) in zip(names, outcomes, strict=True):
            counts[outcome] += 1
            if cause:
                print(f"{outcome} {name}: {cause}", flush=True)
    print(f"{len(names)} cases:", ", ".join(f"{n} {outcome}" for outcome, n in counts.items()))
    return bool(counts["WRONG"])


if __name__ == "__main__":
    sys.exit(main())

"""Prints the tables of large kernels in docs/compiler.md. Each row has a process of its own.

    python benchmarks/compiler.py                     all rows
    python benchmarks/compiler.py stencil gemm-1024   the rows whose names hold one of these texts

A kernel goes from DRAM to DRAM at the default effort. It runs twice from junk memory, the second
time with `hardware=True`. The exit status is 1 if a row fails a check. Needs a POSIX system.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

import vsm

# The error that a row may have, as a share of its largest result: by `precision`, or else by dtype.
TOLERANCES = {"half": 2e-2, "pseudo": 1e-4, "float32": 2e-5, "float64": 1e-13}
VECTOR_PEAKS = {"float32": 16_384, "float64": 4_096}  # FLOP a cycle


class Row(NamedTuple):
    title: str
    function: Callable
    shapes: list  # of normally distributed arguments, or functions that draw them
    precision: str | None = None
    dtype: str = "float32"
    flops: int = 0  # by convention, for the floor; otherwise the report counts them


def layers(x, *weights):
    for w in weights:
        x = np.tanh(x @ w)
    return x


def weights(rng):
    return (rng.standard_normal((768, 768)) / 768**0.5).astype("f4")


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def by_slices(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def by_rolls(u):
    return sum(np.roll(u, k, axis) for axis in (0, 1) for k in (1, -1)) - 4 * u


def seven_points(u):
    m = slice(1, -1)
    sides = u[:-2, m, m] + u[2:, m, m] + u[m, :-2, m] + u[m, 2:, m] + u[m, m, :-2] + u[m, m, 2:]
    return sides - 6 * u[m, m, m]


def gravity(p, mass):
    d = p - p[:, None]
    return (d * (mass * ((d * d).sum(axis=2) + 0.01) ** -1.5)[..., None]).sum(axis=1)


def convolution(x, w):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w, optimize=True)


def product(m, k, n, precision):
    size = f"{m} cubed" if m == k == n else f"{m} x {k} x {n}"
    title = f"{size}, {precision or 'no `precision`'}"
    dtype = "float16" if precision == "half" else "float32"
    return Row(title, np.matmul, [(m, k), (k, n)], precision, dtype)


def bodies(count, dtype, name):
    title = f"Gravity on {count:,} bodies, {name}"
    return Row(title, gravity, [(count, 3), (count,)], dtype=dtype, flops=20 * count**2)


TABLES = {
    "Product": {
        "gemm-1024": product(1024, 1024, 1024, "pseudo"),
        "gemm-2048": product(2048, 2048, 2048, "pseudo"),
        "gemm-4096-half": product(4096, 4096, 4096, "half"),
        "gemm-64-rows": product(64, 768, 3072, "pseudo"),
        "gemm-1-row": product(1, 768, 3072, "pseudo"),
        "gemm-vector-unit": product(1024, 1024, 1024, None),
        "layer-one": Row(
            "`tanh(x @ w)`, 256 x 768 x 768, pseudo", layers, [(256, 768), weights], "pseudo"
        ),
        "layer-twelve": Row("Twelve such layers", layers, [(256, 768), *[weights] * 12], "pseudo"),
        "convolution": Row(
            "3 x 3 convolution, 64 to 64 channels on 56 x 56, batch 8, pseudo",
            convolution,
            [(8, 64, 56, 56), (64, 64, 3, 3)],
            "pseudo",
        ),
    },
    "Other work": {
        "softmax": Row("The tutorial's softmax, 4096 x 16", softmax, [(4096, 16)]),
        "stencil-slices": Row("Five-point stencil, 1024 x 1024, slices", by_slices, [(1024, 1024)]),
        "stencil-roll": Row("The same by `roll`", by_rolls, [(1024, 1024)]),
        "stencil-3d": Row("Seven-point stencil, 128 cubed", seven_points, [(128, 128, 128)]),
        "gravity-128": bodies(128, "float32", "singles"),
        "gravity-single": bodies(4096, "float32", "singles"),
        "gravity-double": bodies(4096, "float64", "doubles"),
        "lookup": Row(
            "64 rows of a 50,257 x 768 table, by run-time indices",
            lambda table, rows: table[rows],
            [(50_257, 768), lambda rng: rng.integers(0, 50_257, 64, np.int32)],
        ),
        "difference": Row("`x[1:] - x[:-1]`, a million", lambda x: x[1:] - x[:-1], [(10**6,)]),
    },
}
ROWS = {name: row for table in TABLES.values() for name, row in table.items()}
COLUMNS = ["Cycles", "Floor", "Ratio", "Words", "Compiled in", "Error", "On a board"]


def run(kernel, inputs, hardware):
    machine = vsm.Machine(dirty=True, hardware=hardware)
    kernel.write(machine, *inputs)
    result = machine.run(kernel.program)
    return kernel.read(machine), len(result.diagnostics) + result.in_flight


def measure(name):
    """The cells of a row, and whether it passes."""
    row, rng = ROWS[name], np.random.default_rng(0)
    inputs = [
        each(rng)
        if callable(each)
        else rng.standard_normal(each, "f4").astype(row.dtype, copy=False)
        for each in row.shapes
    ]
    start = time.process_time()
    try:
        kernel = vsm.compile(row.function, *inputs, precision=row.precision)
    except vsm.CompileError as error:
        return [f"refused: {error.diagnostics[0].message}"], False
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)

    (found, _), (late, warnings) = (run(kernel, inputs, hardware) for hardware in (False, True))
    warnings += len(vsm.check(kernel.source, hardware=True))
    is_same = found.tobytes() == late.tobytes()
    expected = row.function(*(x.astype("f8") if x.dtype.kind == "f" else x for x in inputs))
    error = np.abs(found - expected).max() / np.abs(expected).max()
    is_right = error <= TOLERANCES[row.precision or row.dtype]

    cycles = kernel.report.cycles
    floor = row.flops // VECTOR_PEAKS[row.dtype] if row.flops else kernel.report.floor
    cells = [f"{cycles:,}", f"{floor:,}", f"{cycles / floor:.2f}", f"{kernel.score:,}"]
    cells += f"{seconds:.1f} s, {megabytes:.0f} MB", f"{error:.0e}" + " WRONG" * (not is_right)
    cells.append(f"{warnings or 'no'} warnings, {'same' if is_same else 'OTHER'} bits")
    return cells, bool(is_right and is_same and not warnings)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("texts", nargs="*", metavar="TEXT", help=f"part of: {', '.join(ROWS)}")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="processes at a time")
    options = parser.parse_args()
    names = [name for name in ROWS if any(text in name for text in options.texts or [""])]
    if not names:
        parser.error("no row has such a name")
    passed = True
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        futures = {name: pool.submit(measure, name) for name in names}
        for heading, table in TABLES.items():
            if chosen := [name for name in table if name in futures]:
                print(f"\n| {' | '.join([heading, *COLUMNS])} |\n|---|{'---:|' * 6}---|")
            for name in chosen:
                try:
                    cells, is_good = futures[name].result()
                except Exception as error:  # the other rows are still worth their minutes
                    cells, is_good = [f"failed: {error!r}"], False
                print(f"| {' | '.join([table[name].title, *cells])} |", flush=True)
                passed &= is_good
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

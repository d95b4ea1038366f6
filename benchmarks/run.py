"""Prints the table of docs/performance.md. Needs a POSIX system, to measure memory.

python benchmarks/run.py                     all rows, with both sets of kernels
python benchmarks/run.py --only step         the rows whose name holds this text
python benchmarks/run.py -- judge A.vsm B.vsm    one `vsm` command of your own
"""

import argparse
import compileall
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import workloads

import vsm

VSM = shutil.which("vsm", path=Path(sys.executable).parent)
IMPORT_NUMPY = [sys.executable, "-c", "import numpy"]
# A child starts with the peak memory of its parent, so a small process does the starting.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, status)
"""


def process(command):
    """Seconds and peak megabytes."""
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *map(str, command)])
    seconds, peak, status = map(float, printed.split())
    if status:
        sys.exit(f"failed: {command}")
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def baseline_n(runs=9):
    return median(process(IMPORT_NUMPY)[0] for _ in range(runs))


def baseline_f():
    a, b, c = np.random.default_rng(0).random((3, 32768), np.float32)
    return min(timeit.repeat(lambda: a * b + c, number=200, repeat=5)) / 200


def in_n(*arguments, runs=9):
    """A shared machine's speed drifts, so the work and its baseline take turns."""
    process([VSM, *arguments])
    pairs = [(process(IMPORT_NUMPY)[0], *process([VSM, *arguments])) for _ in range(runs)]
    baselines, times, peaks = zip(*pairs, strict=True)
    return f"{median(times) / median(baselines):.2f} N, {max(peaks):.0f} MB"


def growth(small, large, runs=3):
    times, peaks = [], []
    for arguments in small, large:
        measured = [process([VSM, *arguments]) for _ in range(runs)]
        times.append(median(seconds for seconds, _ in measured))
        peaks.append(max(mb for _, mb in measured))
    return f"{times[1] / times[0]:.1f} x time, {peaks[1] / peaks[0]:.1f} x memory"


def warm_judge(sources):
    testcase = vsm.Testcase.load(workloads.MATMUL / "testcase.vsm")
    times = []
    for _ in range(200):
        source, start = next(sources), time.perf_counter()
        assert testcase.judge(source).accepted
        times.append(time.perf_counter() - start)
    return f"N / {baseline_n() / median(times):.0f}"


def step(name, steps=100, seconds=3):
    machine, program = workloads.whole_chip(name, steps)
    machine.run(program)
    times, baselines, end = [], [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(timeit.timeit(partial(machine.run, program), number=1) / steps)
        baselines.append(baseline_f())
    return f"{min(times) / min(baselines):.1f} F"


def rows(folder):
    """Each row: its name, its target, and a function that measures it."""

    @cache
    def source(make, size):
        path = folder / f"{make.__name__}{size}.vsm"
        text = make(size)
        path.write_text(text if isinstance(text, str) else "\n".join(text))
        return path

    @cache
    def case(make, *sizes):
        testcase, text = make(*sizes)
        paths = folder / f"{make.__name__}{sizes}.testcase", folder / f"{make.__name__}{sizes}.vsm"
        testcase.save(paths[0])
        paths[1].write_text(text)
        return "judge", *paths

    matmul = [workloads.MATMUL / name for name in ("testcase.vsm", "solution.vsm")]
    scalar, layers = partial(source, workloads.scalar), partial(source, workloads.layers)
    training = partial(case, workloads.training)
    targets = dict(zip(workloads.STEPS, (4, 6, 6, 6, 12, 14, 18, 50), strict=False))
    return [
        ("`vsm --help`", "0.6 N", lambda: in_n("--help", runs=25)),
        ("`vsm judge`, 4 x 16 x 16 product", "2.2 N", lambda: in_n("judge", *matmul, runs=25)),
        (
            "`testcase.judge` on it, warm, new lines each time",
            "N / 30",
            partial(warm_judge, workloads.matmul_variants(4096)),
        ),
        *(
            (
                f"whole-chip step: {name}",
                f"{targets[name]} F" if name in targets else "",
                partial(step, name),
            )
            for name in workloads.STEPS
        ),
        ("`vsm judge`, upload (3.6 MB)", "4 N", lambda: in_n(*case(workloads.upload))),
        ("`vsm judge`, training step (13 MB)", "10 N, 500 MB", lambda: in_n(*training(), runs=5)),
        ("`vsm run`, 115,000 scalar steps", "9 N", lambda: in_n("run", scalar(115_000), runs=3)),
        (
            "`vsm run`, ten times the steps",
            "11 x",
            lambda: growth(("run", scalar(11_500)), ("run", scalar(115_000))),
        ),
        (
            "`vsm judge`, ten times the data lines",
            "11 x",
            lambda: growth(training(2180, 8), training(21800, 8)),
        ),
        (
            "`vsm check`, 1,200,000 against 120,000 steps",
            "12 x",
            lambda: growth(("check", scalar(120_000)), ("check", scalar(1_200_000))),
        ),
        ("`vsm schedule`, 2,500 lines", "30 N", lambda: in_n("schedule", layers(90), runs=3)),
        (
            "`vsm schedule`, 100,000 against 10,000 lines",
            "about 10 x",
            lambda: growth(("schedule", scalar(11_800)), ("schedule", scalar(118_000)), 1),
        ),
    ]


def hardware():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores"
    return f"{cpu}, {platform.system()}, Python {platform.python_version()}, numpy {np.__version__}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="TEXT")
    parser.add_argument("--kernels", nargs="+", choices=["C", "numpy"], default=["C", "numpy"])
    parser.add_argument("command", nargs="*")
    given = parser.parse_args()
    compileall.compile_dir(Path(vsm.__file__).parent, quiet=1)  # as `pip install` does
    version = subprocess.check_output([VSM, "--version"], text=True).strip()
    kernels = [name for name in given.kernels if name == "numpy" or "C kernels" in version]
    print(f"{version}; {hardware()}")
    print(f'N = {1e3 * baseline_n():.0f} ms: the process `python -c "import numpy"`')
    print(f"F = {1e6 * baseline_f():.1f} us: numpy float32 `a*b+c` over 32,768 lanes")
    print("Wall clock. Figures in N are medians; those in F are the best run over the best F.\n")
    print(f"| Work | Target | {' | '.join(kernels)} |\n|---|---|{'---|' * len(kernels)}")
    with tempfile.TemporaryDirectory() as folder:
        own = [(f"`vsm {' '.join(given.command)}`", "", partial(in_n, *given.command, runs=5))]
        for name, target, measure in own if given.command else rows(Path(folder)):
            if given.only in name:
                figures = []
                for os.environ["VSM_KERNELS"] in kernels:
                    figures.append(measure())
                print(f"| {name} | {target} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()

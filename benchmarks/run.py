"""Prints the times of commands and long programs in docs/performance.md.

python benchmarks/run.py                  all rows, on generated workloads
python benchmarks/run.py --only step      the rows whose name holds this text
python benchmarks/run.py --against HEAD   beside that revision, measured in turn

`--training`, `--small` and `--scalar` put programs of your own in the place of generated ones.
Needs git, a C compiler, and a POSIX system to measure memory.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import workloads

HERE = Path(__file__).resolve().parent
# A child starts with the peak memory of its parent, so a small process does the starting.
MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, status)
"""
RELAY = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"


class Install:
    """One version, as `pip install` leaves it, in a folder of its own."""

    def __init__(self, source, folder):
        command = "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, source
        subprocess.run([sys.executable, *command], check=True)
        self.folder = folder

    def python(self, *arguments):
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, env=environment, cwd=self.folder, text=True)

    def process(self, *arguments):
        """CPU seconds and peak megabytes of a `vsm` command."""
        printed = self.python("-S", "-c", MEASURE, sys.executable, "-m", "vsm", *arguments)
        seconds, peak, status = map(float, printed.split())
        if status:
            sys.exit(f"failed: vsm {' '.join(map(str, arguments))}")
        return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)

    def long(self, workload, lines):
        """What long.py reports. It is started by a small process, as in `process`."""
        return json.loads(
            self.python("-S", "-c", RELAY, sys.executable, HERE / "long.py", workload, lines)
        )

    def warm(self, *arguments):
        """The seconds that a function of warm.py reports."""
        return float(self.python(HERE / "warm.py", *arguments)), None


def exported(revision, folder):
    """A copy of a revision, or with None of the files in this checkout."""
    folder.mkdir()
    pack = f"git archive {revision}" if revision else "git ls-files | tar -c -T -"
    subprocess.run(f"{pack} | tar -x -C '{folder}'", shell=True, check=True, cwd=HERE.parent)
    return folder


def rows(folder, given):
    """Each row: its name, how many rounds it takes, and a function that measures one install."""

    @cache
    def source(make, size):
        path = folder / f"{make.__name__}{size}.vsm"
        text = make(size)
        path.write_text(text if isinstance(text, str) else "\n".join(text))
        return path

    @cache
    def case(make):
        testcase, text = make()
        paths = folder / f"{make.__name__}.testcase", folder / f"{make.__name__}.vsm"
        testcase.save(paths[0])
        paths[1].write_text(text)
        return paths

    def training():
        return given.training or case(workloads.training)

    def scalar():
        return given.scalar or source(workloads.scalar, 115_000)

    def step(name, vsm):
        return vsm.warm("step", name)

    long = cache(Install.long)  # one process gives three rows

    def stage(workload, lines, name, vsm):
        return long(vsm, workload, lines)[name]

    def check(make, size, *flags):
        return lambda vsm: vsm.process("check", *flags, source(make, size))

    small = given.small or [workloads.MATMUL / name for name in ("testcase.vsm", "solution.vsm")]
    return [
        *(
            (f"{lines:,} {workload} lines: {name}", 1, partial(stage, workload, lines, name))
            for workload, lines in (("unrolled", 100_000), ("compiled", 10_000))
            for name in ("assemble", "first run", "second run")
        ),
        ("`vsm check`, 10,000 unrolled lines", 1, check(workloads.unrolled, 10_000)),
        (
            "`vsm check --hardware`, 10,000 compiled lines",
            1,
            check(workloads.compiled, 10_000, "--hardware"),
        ),
        ("`machine.run`, training step, warm", 1, lambda vsm: vsm.warm("run", *training())),
        *((f"Whole-chip step: {name}", 1, partial(step, name)) for name in workloads.STEPS),
        ("`vsm judge`, training step", 9, lambda vsm: vsm.process("judge", *training())),
        ("`vsm run`, scalar code", 3, lambda vsm: vsm.process("run", scalar())),
        ("`vsm judge`, upload", 3, lambda vsm: vsm.process("judge", *case(workloads.upload))),
        ("`vsm judge`, small product", 21, lambda vsm: vsm.process("judge", *small)),
        ("`testcase.judge` on it, warm", 2, lambda vsm: vsm.warm("judge", *small)),
        ("The same with new lines each time", 2, lambda vsm: vsm.warm("judge_anew", *small)),
        ("`vsm schedule`, training step", 1, lambda vsm: vsm.process("schedule", training()[1])),
        ("`vsm --help`", 9, lambda vsm: vsm.process("--help")),
    ]


def compare(measure, rounds, installs):
    """A shared machine's speed drifts, so the versions take turns, and ratios go pair by pair."""
    unused = rounds > 1  # a round that fills the caches, unless the work dwarfs them
    pairs = [[measure(each) for each in installs] for _ in range(unused + rounds)][unused:]
    cells = []
    for results in zip(*pairs, strict=True):
        seconds, peaks = zip(*results, strict=True)
        time = median(seconds)
        cell = f"{1e6 * time:,.0f} us" if time < 1e-3 else f"{1e3 * time:,.{time < 0.1:d}f} ms"
        cell = f"{time:.1f} s" if time >= 10 else cell
        cells.append(cell + (f", {max(peaks):.0f} MB" if peaks[0] else ""))
    if len(installs) > 1:
        cells.append(f"{median(old[0] / new[0] for old, new in pairs):.{1 + (rounds > 1)}f}")
    return cells


def hardware():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores"
    return f"{cpu}, {platform.system()}, Python {platform.python_version()}, numpy {np.__version__}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    files = {"type": os.path.abspath, "nargs": 2, "metavar": ("TESTCASE", "SOLUTION")}
    parser.add_argument("--only", default="", metavar="TEXT")
    parser.add_argument("--against", metavar="REVISION")
    parser.add_argument("--training", **files)
    parser.add_argument("--small", **files)
    parser.add_argument("--scalar", type=os.path.abspath, metavar="FILE")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        installs = [
            Install(exported(revision, folder / f"source{k}"), folder / f"site{k}")
            for k, revision in enumerate([given.against, None] if given.against else [None])
        ]
        columns = [given.against, "Now", "Times as fast"] if given.against else ["Time"]
        print(f"{hardware()}\n\n| Work | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
        for title, rounds, measure in rows(folder, given):
            if given.only in title:
                print(f"| {title} | {' | '.join(compare(measure, rounds, installs))} |", flush=True)


if __name__ == "__main__":
    main()

"""Times one program on a warm machine, with each engine that this computer has.

python benchmarks/engines.py                      a generated training step
python benchmarks/engines.py TESTCASE SOLUTION    a program of your own, on a testcase's inputs
"""

import sys
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import workloads

import vsm
from vsm.engine.cores import cores


def main():
    if sys.argv[1:]:
        testcase, source = vsm.Testcase.load(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8")
    else:
        testcase, source = workloads.training()
    program = vsm.assemble(source)
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= cores()]
    print("| Engine | Threads | Best ms | Median ms |\n|---|---|---|---|")
    for engine, threads in [*(("native", count) for count in counts), ("cuda", None)]:
        try:
            machine = vsm.Machine(engine=engine, threads=threads)
        except vsm.InputError as error:
            print(error, file=sys.stderr)
            continue
        machine.write_inputs(testcase)
        times = timeit.repeat(partial(machine.run, program), number=1, repeat=53)[3:]
        print(
            f"| {engine} | {threads or ''} | {1e3 * min(times):.2f} | {1e3 * median(times):.2f} |"
        )


if __name__ == "__main__":
    main()

"""Assembles a long program and runs it twice. Prints the CPU seconds and the peak MB of each stage.

python benchmarks/long.py unrolled 2000000 [RUNS]
"""

import json
import resource
import sys
import time

import workloads

import vsm


def stages(source, runs):
    found = {}

    def timed(name, work, *arguments):
        start = time.process_time()
        result = work(*arguments)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found[name] = time.process_time() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)
        return result

    program, machine = timed("assemble", vsm.assemble, source), vsm.Machine(threads=1)
    for name in ["first run", "second run"][:runs]:
        timed(name, machine.run, program)
    return found


if __name__ == "__main__":
    workload, lines, runs = [*sys.argv[1:], "2"][:3]
    print(json.dumps(stages("\n".join(getattr(workloads, workload)(int(lines))), int(runs))))

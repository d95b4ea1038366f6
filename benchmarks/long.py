"""Assembles a long program and runs it twice. Prints the seconds and the peak MB after each stage.

python benchmarks/long.py unrolled 2000000
"""

import json
import resource
import sys
import time

import workloads

import vsm


def stages(source):
    found = {}

    def timed(name, work, *arguments):
        start = time.perf_counter()
        result = work(*arguments)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found[name] = time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)
        return result

    program, machine = timed("assemble", vsm.assemble, source), vsm.Machine()
    timed("first run", machine.run, program)
    timed("second run", machine.run, program)
    return found


if __name__ == "__main__":
    print(json.dumps(stages("\n".join(getattr(workloads, sys.argv[1])(int(sys.argv[2]))))))

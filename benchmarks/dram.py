"""Times MVs over 256 MiB of DRAM that a new machine has never touched.

python benchmarks/dram.py [ENGINE]
"""

import sys
import time

import vsm

SIZE, COUNT = 16384, 512  # long words of each group in an MV
WORK = {
    "Writing": (f"mvp/n{SIZE} $lc0@.0 $d{{}}", False),
    "Reading junk": (f"mvp/n{SIZE} $d{{}} $lc0@.0", True),
}

for name, (line, dirty) in WORK.items():
    program = vsm.assemble("\n".join(line.format(SIZE * k) for k in range(COUNT)), check=False)
    machine, times = vsm.Machine(engine=next(iter(sys.argv[1:]), None), dirty=dirty), []
    for _ in range(2):
        start = time.perf_counter()
        machine.run(program)
        times.append(time.perf_counter() - start)
    print(f"{name}: {times[0]:.3f} s, and again {times[1]:.3f} s")

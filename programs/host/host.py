"""Drives a kernel as a host program does: `python programs/host/host.py`."""

from pathlib import Path

import numpy as np

import vsm

COUNT = 8192
SENT, DONE = 0x10, 2  # the tags of accumulate.vsm
TOTALS = 32768  # bytes into the PDM


def sums_of_squares(machine, batches):
    """Yields the totals after each batch of COUNT floats."""
    kernel = vsm.load(Path(__file__).with_name("accumulate.vsm"))
    machine.run("zero $lm0")  # a board does not start from zeros
    for batch in batches:
        machine.send(batch, tag=SENT, dtype="Float")
        machine.run(kernel)
        yield machine.receive(COUNT, "Float", offset=TOTALS, tag=DONE)


if __name__ == "__main__":
    machine = vsm.Machine(dirty=True)
    batches = np.random.default_rng(0).integers(-99, 100, (20, COUNT))
    totals = list(sums_of_squares(machine, batches))
    assert np.array_equal(totals, np.cumsum(batches**2, axis=0))
    print(f"{len(totals)} launches, on a board an estimated {1e6 * machine.board_seconds:.1f} us")

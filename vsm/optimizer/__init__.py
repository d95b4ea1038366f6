"""Measures and shortens programs.

`form.py` defines a block of typed statements, and `block.py` takes one through the stages:
`rewrites/`, `allocation/` and `scheduling/`, which all ask `analysis/`. `linking.py` moves and
joins finished blocks, and `loops.py` uses that for a long block that repeats itself. The commands,
`optimize.py` and `schedule.py`, read a file with `source/`, run the same stages, and print.
"""

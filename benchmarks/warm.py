"""Prints the median CPU seconds of some work in a warm process, for run.py."""

import sys
import time
import timeit
from pathlib import Path
from statistics import median

import workloads

import vsm


def seconds(work, count):
    return median(
        timeit.repeat(work, "gc.enable()", time.process_time, number=1, repeat=count + 2)[2:]
    )


def run(testcase, solution):
    machine, program = vsm.Machine(threads=1), vsm.load(solution)
    machine.write_inputs(vsm.Testcase.load(testcase))
    return seconds(lambda: machine.run(program), 9)


def step(name, steps=200):
    machine, program = workloads.whole_chip(name, steps)
    return seconds(lambda: machine.run(program), 9) / steps


def _judging(testcase, sources):
    loaded = vsm.Testcase.load(testcase)
    return seconds(lambda: loaded.judge(next(sources)) or sys.exit("not accepted"), 200)


def judge(testcase, solution):
    return _judging(testcase, iter([Path(solution).read_text("utf-8")] * 202))


def judge_anew(testcase, solution):
    return _judging(
        testcase, iter(list(workloads.variants(Path(solution).read_text("utf-8"), 202)))
    )


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))

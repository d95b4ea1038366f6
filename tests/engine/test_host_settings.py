"""What a process may have set, or lack, before it runs a program."""

import ctypes
import os
import platform
import runpy
import shutil
import struct
import subprocess
import sys
import types
from contextlib import contextmanager
from pathlib import Path

import pytest

import vsm
from tests.agreement import ONE_L2B, outcome, start
from tests.states import differences
from vsm.engine import cores
from vsm.engine.choice import Choice
from vsm.ir.spaces import SPACES

ROOT = Path(__file__).parents[2]
ARITHMETIC = """\
fvfma $lr0v $ls0v $lm0v $ln0v
fvadd $lr0v $ls0v $ln8v
hvfmar $lr0v $ls0v $llm0v $ln16v
dvfmau $lr0v $ls0v $lm0v $ln24v
l1bmrffadd $lr0v $lb0
l1bmrdfadd $lr0v $lb64
l2bmrffadd $lb0 $lc0
gbfn $lr0v $lr32v
gmwrite $aluf $lx0
gmfma $lx $lr32v $lm0v $ln32v
hbfn/9 $llr0v $llr48v
hmwrite $aluf $lly0
hmfma $ly $lr48v4 $llm0v $lln48v
mvrffadd/n64 $lc0 $d0
d set $lm90n2c1b0m0p0 1 l0010000000000001
d getbd $lm90n2c1b0m0p0 1
"""
# x86's MXCSR: the rounding modes, and flush-to-zero with denormals-are-zero.
MODES = {"down": 0x2000, "up": 0x4000, "toward zero": 0x6000, "no subnormals": 0x8040}


@contextmanager
def control_bits(bits):
    """Gives a function that tells whether they are still set."""
    library, before = ctypes.CDLL(None), ctypes.create_string_buffer(32)

    def mxcsr():
        now = ctypes.create_string_buffer(32)
        library.fegetenv(now)
        return struct.unpack_from("I", now, 28)[0]

    library.fegetenv(before)
    library.fesetenv(before.raw[:28] + struct.pack("I", mxcsr() | bits))
    try:
        yield lambda: mxcsr() & bits == bits
    finally:
        library.fesetenv(before)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets MXCSR")
@pytest.mark.parametrize("mode", MODES)
def test_the_threads_rounding_changes_no_bit_and_stays_as_it_was(each_engine, mode):
    program = vsm.assemble(ARITHMETIC, check=False)
    expected, facts = outcome(program, start(ONE_L2B, 1), Choice("numpy"))
    state = start(ONE_L2B, 1)
    with control_bits(MODES[mode]) as still_set:
        found, own = outcome(program, state, Choice(each_engine, 2))
        assert still_set()
    assert facts[1] is None and own == facts
    assert differences(found, expected, tuple(SPACES)) == []


def python(script, **environment):
    command = [sys.executable, "-c", script]
    inherited = {name: value for name, value in os.environ.items() if name != "VSM_KERNELS"}
    options = {"env": inherited | environment, "cwd": ROOT, "text": True}
    return subprocess.run(command, capture_output=True, **options)


def test_the_smallest_stack_is_enough(native):
    done = python(f"""
import threading, vsm
program = vsm.assemble({ARITHMETIC * 10!r}, check=False)
machine = vsm.Machine(engine="native", threads=4)
machine.run(program)
threading.stack_size(32768)
machine.run(program)
thread = threading.Thread(target=machine.run, args=[program])
thread.start(), thread.join()
print(machine.steps)
""")
    assert (done.returncode, done.stdout) == (0, "390\n"), done.stderr


@pytest.mark.parametrize("chosen", ["", "numpy"])
def test_a_missing_build_is_explained_once(chosen):
    script = (
        "import sys, vsm; sys.modules['vsm.engine._native'] = None; vsm.Machine(); vsm.Machine()"
    )
    lines = python(script, VSM_KERNELS=chosen).stderr.splitlines()
    assert len(lines) == (not chosen)
    assert all("slower" in line and "C compiler" in line for line in lines)


@pytest.mark.parametrize("flags", ["-ffast-math", "-Ofast", "-funsafe-math-optimizations"])
def test_the_build_undoes_fast_math(monkeypatch, tmp_path, flags):
    if os.name == "nt" or not shutil.which("cc"):
        pytest.skip("there is no cc")
    given = {}
    setuptools = types.SimpleNamespace(
        setup=given.update, Extension=lambda *_, **rest: rest, find_packages=lambda **_: []
    )
    monkeypatch.setitem(sys.modules, "setuptools", setuptools)
    runpy.run_path(str(ROOT / "setup.py"))
    extension, source = given["ext_modules"][0], tmp_path / "error.c"
    source.write_text(
        '#include "lanes.h"\nfloat error(float a, float b) { return sum_error32(a, b, a + b); }\n'
    )

    def cc(*arguments):
        command = ["cc", flags, "-fPIC", f"-I{ROOT}/vsm/arith/c", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert cc("-c", source, *extension["extra_compile_args"]) == 0
    assert cc("-shared", "error.o", "-o", "error.so", *extension["extra_link_args"]) == 0
    done = python(f"""
from ctypes import CDLL, c_float
error, tiny = CDLL({str(tmp_path / "error.so")!r}).error, 5e-324
error.restype = c_float
print(error(c_float(2.0**30), c_float(1)), tiny + tiny > 0)
""")
    assert done.stdout == "1.0 True\n"
    assert cc("-c", source, "-ffast-math") != 0  # a build that is not ours refuses the flag


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000\n", "a/b/cpu.max": "400000 100000\n"}, 1),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota_of_a_container(tmp_path, monkeypatch, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    real = cores.quota
    monkeypatch.setattr(cores, "quota", lambda: real(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert vsm.Machine(engine="numpy")._engine.threads == (expected or 64)

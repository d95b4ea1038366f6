import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import vsm
from tests.judge.samples import ACCEPTED, HERE, OUTPUT, RIGHT
from vsm.cli.vendor import assemble3, command_of, gpfn3_package_main

HAZARD = "lpassa $lm0v $lr0v\nlpassa $lr0v $ln0v\n"
GET = "d getd $d0n1 1 # kept"
posix = pytest.mark.skipif(os.name != "posix", reason="runs the launchers as programs")


def process(*command, stdin="", **options):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


@posix
def test_the_launchers_work_as_programs(call, folder, monkeypatch):
    # An interpreter whose path a shell would split, in front of which the judge is another Python.
    python, real = folder / "it's a python", sys.executable
    python.write_text(f'#!/bin/sh\nexec "{real}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    tools = folder / "my tools"
    assert call("compat", tools).status == 0
    status, words, errors = process(tools / "mncore2_emuenv/assemble3", stdin=RIGHT)
    assert (status, words[:2], len(words), errors) == (0, "i ", 2 + 292 + 1, "")
    machine_code = f"r 1 000000000 001 3ff0000000000000\n{words}{GET}"
    assert process(tools / "mncore2_emuenv/gpfn3_package_main", stdin=machine_code) == (
        0,
        "",
        f"DEBUG-DRAM(n1,0):(1) (0x3ff0000000000000) #{GET}\n",
    )
    assert process(real, tools / "judge.py", "t.vsm", "wrong.vsm")[0] == 1


def test_judge_py_ignores_its_neighbours_and_takes_our_own_tools(call, folder):
    call("compat", ".")
    (folder / "vsm.py").write_text("raise SystemExit(9)")
    flags = "--dirty", "--assembler", "mncore2_emuenv/assemble3"
    done = process(sys.executable, "judge.py", "t.vsm", "right.vsm", *flags)
    assert done == (0, ACCEPTED + "\n", "")
    markers = runpy.run_path("vsm_here.py")
    assert (markers["VSM_HERE_COMMENT"], markers["GET_OUTPUT_COMMENT"]) == (HERE, OUTPUT)


@posix
def test_nothing_is_overwritten_without_force(call, folder):
    Path("judge.py").symlink_to("right.vsm")
    assert call("compat", ".").status == 2
    assert not Path("vsm_here.py").exists()
    os.link("wrong.vsm", "vsm_here.py")
    assert call("compat", ".", "--force").status == 0
    assert "vsm compat" not in Path("wrong.vsm").read_text()
    assert "vsm compat" in Path("judge.py").read_text()
    assert Path("right.vsm").read_text() == RIGHT


def test_files_in_and_out(call):
    Path("p.vsm").write_text(RIGHT + "d getd $d1n0 1")
    flags = "--instruction-mode", "flat", "--disable-packer", "--output-file", "p.asm"
    assert call("p.vsm", *flags, command=assemble3) == (0, "", "")
    assert Path("p.asm").read_text() == vsm.load("p.vsm").to_asm()
    assert call("-i", "p.asm", "-d", "p.dmp", command=gpfn3_package_main) == (0, "", "")
    assert "(0x000000000007ffff)" in Path("p.dmp").read_text()
    done = call("-i", "p.asm", "--offchip-memory-init", "zero", command=gpfn3_package_main)
    assert "(0x0000000000000000)" in done.err


def test_the_emulator_takes_a_log_file(call):
    Path("log").write_text("of an earlier run")
    done = call("-x", "log", stdin=GET, command=gpfn3_package_main)
    assert done == call(stdin=GET, command=gpfn3_package_main)
    assert (done.status, Path("log").read_text()) == (0, "")
    assert call("-x", "absent/log", stdin=GET, command=gpfn3_package_main).status == 2


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("--v", "--verbose"),
        ("--di --enable-g --enable-s -v", "--dirty --enable-get --enable-set -v"),
        ("--de lime", "--device lime"),
        ("--dev=lime", "--device=lime"),
        ("--a other", "--assembler other"),
        ("--em other", "--emulator other"),
        ("--seccomp-", "--seccomp-log"),
        ("--h", "--help"),
        ("-h", "--help"),
    ],
)
def test_judge_py_takes_unique_prefixes(call, short, full):
    judge = command_of("judge.py")
    one, other = (call("t.vsm", "right.vsm", *f.split(), command=judge) for f in (short, full))
    assert one == other
    assert one != call("t.vsm", "right.vsm", command=judge)


def test_judge_py_guesses_no_flag(call):
    judge = command_of("judge.py")
    for flag, said in ("--d", "--dirty, --device"), ("--seccomp", "--seccomp is not supported"):
        done = call("t.vsm", "right.vsm", flag, command=judge)
        assert (done.status, said in done.err) == (2, True)
    Path("--di").write_text(RIGHT)
    assert call("t.vsm", "--", "--di", command=judge) == (0, ACCEPTED + "\n", "")


def test_the_emulator_checks_no_expectation_and_can_start_dirty(call):
    line = "d getd $lm0n0c0b0m0p0 1 # expect=[1] / Long @[0]"
    clean, dirty = (call(*f, stdin=line, command=gpfn3_package_main) for f in ([], ["--dirty"]))
    assert (clean.status, clean.err.count("\n"), dirty.status) == (0, 1, 0)
    assert "0x" + "0" * 16 in clean.err
    assert "0x" + "0" * 16 not in dirty.err


@pytest.mark.parametrize(
    ("flag", "status", "said"),
    [
        ("--enable-hazard-checker", 3, "error"),
        ("--hazard-check-warning", 0, "warning"),
        ("--disable-hazard-checker", 0, ""),
        ("--ignore-contextual-error", 0, ""),
    ],
)
def test_hazard_flags(call, flag, status, said):
    done = call(flag, stdin=HAZARD, command=assemble3)
    assert (done.status, done.err.partition("[")[0]) == (status, said)
    assert done.out.count("\n") == (0 if status else 2)
    assert call(flag, stdin=HAZARD + "bad", command=assemble3).status == 3


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *((assemble3, f) for f in ["--loader", "--binary", "--alignment 8", "--print-csv"]),
        (assemble3, "--ll-mode hot"),
        (gpfn3_package_main, "--load-memory-file x"),
        (gpfn3_package_main, "-c x"),
    ],
)
def test_other_flags_are_refused_by_name(call, command, flag):
    done = call(*flag.split(), command=command)
    assert (done.status, done.out) == (2, "")
    assert flag.split()[0] in done.err


def test_the_emulator_loads_leading_data_in_order_and_keeps_line_numbers(folder):
    emulator = sys.executable, "-m", "vsm.cli.vendor", "gpfn3_package_main"
    data = [f"r {k % 4} {k % 1000:09X} 001 {k:016X}" for k in range(5000)]
    late = ["d getd $d7n3 1", f"r 3 {7:09X} 001 {1:016X}", "d getd $d7n3 1"]
    dump = process(*emulator, stdin="\n".join(data + late))[2]
    assert [line.split()[1] for line in dump.splitlines()] == [f"(0x{k:016x})" for k in (4007, 1)]
    assert "<stdin>:5001:1" in process(*emulator, stdin="\n".join([*data, "x"]))[2]

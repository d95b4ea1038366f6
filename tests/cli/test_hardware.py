"""`--hardware` in `run`, `judge`, `why`, `trace` and `debug`."""

import json

import numpy as np
import pytest

import vsm

SEVEN = "r 0 000000000 001 0000000000000007"
LOAD, WAIT, DOWN = "mvb2/n64i01 $d0 $lc0", "nop; wait i01", "l2bmb $lc0 $lb0"
UP, STORE = "l2bm@0 $lb0 $lc0", "mvp/n64i02 $lc0@.0 $d64"


def program(*lines, at="$lb0n0c0b0", value=7):
    return "\n".join([SEVEN, *lines, f"d get {at} 1 # expect=[{value}] / Long\n"])


STALE = program(LOAD, DOWN, WAIT)


def test_run_fails_only_with_the_option(call):
    assert call("run", "-", stdin=STALE).status == 0
    assert call("run", "--hardware", "-", stdin=STALE).status == 1
    assert call("run", "--hardware", "-", stdin=program(LOAD, WAIT, DOWN)).status == 0
    assert "1 MV still in flight" in call("run", "--hardware", "-", stdin=LOAD).err
    assert "W11" in call("run", "--hardware", "-", stdin=f"{LOAD}\n{LOAD}\n{WAIT}").err


@pytest.mark.parametrize(
    ("source", "race", "cover"),
    [
        (STALE, "line 3 reads L2BM[0] n0c0 before the MV on line 2 has finished", "before line 4"),
        (
            program("mvb2/n64 $d64 $lc64", "mvb2/n64 $di0 $lc0", DOWN),
            "line 4 reads L2BM[0] n0c0 before the MV on line 3 has finished",
            "no wait covers it",
        ),
        (
            program(LOAD, at="$lc0n0c0"),
            "the value is read from L2BM[0] n0c0 before the MV on line 2 has finished",
            "no wait covers it",
        ),
        (
            program(LOAD, STORE, WAIT, "nop; wait i02", at="$d64n0"),
            "line 3 reads L2BM[0] n0c0 before the MV on line 2 has finished",
            "before line 4",
        ),
        (
            program(LOAD, WAIT, STORE, UP, "nop/2", "nop; wait i02", at="$d64n0"),
            "line 5 overwrites L2BM[0] n0c0 before the MV on line 4 has read it",
            "before line 7",
        ),
        (
            program(LOAD, UP, "nop/2", WAIT, at="$lc0n0c0", value=0),
            "line 3 writes L2BM[0] n0c0 before the MV on line 2 has finished, "
            "which then overwrites it",
            "before line 5",
        ),
        (
            program(LOAD, WAIT, STORE, "d set $lc0 1 l9", "nop; wait i02", at="$d64n0"),
            "line 5 overwrites L2BM[0] n0c0 before the MV on line 4 has read it",
            "before line 6",
        ),
        (
            program(
                "d set $lc64 1 s9_9",
                "mvb2/n64i01 $di0 $lc0",
                "l2bmdars $lc64@.0 $dar0; l2bmdarw",
                WAIT,
                at="$lc0n0c0",
            ),
            "line 4 overwrites DAR[0] n* before the MV on line 3 has read it",
            "before line 5",
        ),
    ],
)
def test_why_names_the_mv(call, source, race, cover):
    assert call("why", "-", stdin=source).status == 0
    done = call("why", "--hardware", "-", stdin=source)
    assert (done.status, done.out.splitlines()[-2]) == (1, race)
    assert done.out.endswith(f"{cover}\n")


def test_why_blames_no_mv_that_writes_elsewhere(call):
    source = program("mvp/n64 $d0@0 $lc0@0.1", "mvb2/n64 $d0 $lc64", DOWN)
    done = call("why", "--hardware", "-", stdin=source)
    assert "the MV" not in done.out
    assert "which nothing has written" in done.out


@pytest.mark.parametrize(("suffix", "status"), [(WAIT, 0), ("", 1)])
def test_the_suffix_of_a_testcase_may_wait_for_the_solution(call, folder, suffix, status):
    data = np.arange(1.0, 65.0)
    inputs, outputs = (
        [vsm.Tensor("((64:1))@DRAM", data)],
        [vsm.Tensor("((64:1))@DRAM", data, base=64)],
    )
    vsm.Testcase.from_arrays(inputs, outputs, suffix=suffix).save("copy.vsm")
    (folder / "s.vsm").write_text(f"{LOAD}\n{WAIT}\n{STORE.replace('i02', 'i01')}")
    assert call("judge", "copy.vsm", "s.vsm").status == 0
    assert call("judge", "--hardware", "copy.vsm", "s.vsm").status == status
    done = call("why", "--hardware", "copy.vsm", "s.vsm")
    assert done.status == status
    assert ("before the MV on line 3 has finished" in done.out) == bool(status)
    traced = call("trace", "--hardware", "copy.vsm", "s.vsm", "--lines", "3").out
    assert ("MV before step 1, line 3 takes effect" in traced) == (not status)


def test_the_trace_shows_both_moments_of_an_mv(call):
    out = call("trace", "--hardware", "--format", "jsonl", "-", stdin=STALE).out
    records = [json.loads(line) for line in out.splitlines()]
    rows = dict.fromkeys(
        (each["line"], each.get("phase"), bool(each["writes"])) for each in records
    )
    assert list(rows) == [
        (2, "is issued", False),
        (3, None, True),
        (2, "takes effect", True),
        (4, None, False),
    ]
    assert "line 2 takes effect" in str(vsm.trace(STALE, hardware=True))


def test_the_debugger_goes_back_over_an_mv_that_takes_effect(call, folder):
    (folder / "stale.vsm").write_text(STALE)
    commands = "break 4\ncontinue\nprint $lc0 l\nback\nprint $lc0 l\ngoto 2\n"
    lines = call("debug", "--hardware", "stale.vsm", stdin=commands).out.splitlines()
    assert [line for line in lines[4:] if not line.startswith("(vsm)")] == [
        "breakpoint 1",
        f"step 1, line 4: {WAIT}",
        "n0c0 L2BM[0] = 7  (00000000_00000007)",
        f"step 1, line 2 takes effect: {LOAD}",
        "  in flight: line 2",
        "n0c0 L2BM[0] = 0  (00000000_00000000)",
        f"step 0, line 2 is issued: {LOAD}",
    ]

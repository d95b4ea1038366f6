import csv
import json
import os
import re
import sys

import click
import numpy as np
import pytest

import vsm
from tests.judge.samples import ACCEPTED, RIGHT, VALUES, WRONG, copying
from vsm.cli import judge as judge_module

GET = "d getd $ln0n0c0b0m0p0 1"
MISMATCHES = (
    "RESULT MISMATCH: pos=6 actual=0 expected=7 error=-7\n"
    "RESULT MISMATCH: pos=7 actual=0 expected=8 error=-8\n\n"
)
COUNTS = "6 value(s) correct, but 2 value(s) mismatch\n"


def sections(text):
    pieces = re.split("^-{19} (.*) -{20}\n", text, flags=re.MULTILINE)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def test_the_streams_are_the_vendors(call):
    assert call("judge", "t.vsm", "right.vsm") == (0, ACCEPTED + "\n", "")
    assert call("judge", "t.vsm", "wrong.vsm") == (1, COUNTS, MISMATCHES)


def test_verbose_sections(call):
    copying(suffix="nop").save("t.vsm")
    found = sections(call("judge", "-v", "--enable-get", "t.vsm", "-", stdin=WRONG + GET).err)
    names = "vsm,asm,asm,emu,user dump,inputs,expect,actual,check result"
    assert [name for name, _ in found] == names.split(",")
    text = dict(found)
    assert "YOUR VSM" not in text["vsm"]
    assert f"\n\n{WRONG}{GET}\nnop\n\n# ======= Out(0)" in text["vsm"]
    assert text["emu"].count("DEBUG-LM1") == 5
    assert text["inputs"] == text["expect"] == "[1, 2, 3, 4, 5, 6, 7, 8]\n\n"
    assert (text["actual"], text["check result"]) == ("[1, 2, 3, 4, 5, 6, 0, 0]\n\n", MISMATCHES)


def test_a_user_dump_is_shown_without_verbose(call):
    done = call("judge", "--enable-get", "t.vsm", "-", stdin=RIGHT + GET)
    ((name, text),) = sections(done.err)
    assert (done.status, name) == (0, "user dump")
    assert text.endswith(f"(0x0000000100000002) #{GET}\n\n")


def test_a_solution_with_d_set_is_never_accepted(call):
    done = call("judge", "--enable-set", "t.vsm", "-", stdin=RIGHT + "d set $lr0 1 l0")
    assert (done.status, done.out) == (1, "")
    assert done.err.endswith("\nbut 'd set' used. Score invalid. Remove and submit again.\n")


def test_other_devices(call):
    assert call("judge", "--device", "lime", "t.vsm", "right.vsm").out == (
        "ACCEPTED!! score=1 bytes=18\n"
    )
    vsm.Testcase.from_arrays([], [vsm.Tensor("((1:1))@DRAM", [0])]).save("zero.vsm")
    assert call("judge", "zero.vsm", "right.vsm").status == 0
    assert call("judge", "--device", "other", "zero.vsm", "right.vsm").status == 1


@pytest.mark.parametrize(
    "flag", ["--seccomp", "--seccomp-log", "--assembler=t.vsm", "--emulator=x"]
)
def test_flags_that_cannot_be_honoured_are_refused_by_name(call, flag):
    done = call("judge", flag, "t.vsm", "right.vsm")
    assert done.status == 2
    assert f"{flag.partition('=')[0]} is not supported" in done.err


def on_a_terminal(call, monkeypatch, *arguments, **options):
    for stream in sys.stdout, sys.stderr:
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    return call(*arguments, **options)


def test_a_terminal_shows_a_window_of_the_tensor(call, monkeypatch):
    values = np.zeros((256, 64), np.float32)
    values[100:, 50] = 1.5
    tensor = vsm.Tensor("((16_MAB:1, 16:32), (32:1, 2_W:1))@LM1", values)
    vsm.Testcase.from_arrays([], [tensor]).save("t.vsm")
    done = on_a_terminal(call, monkeypatch, "judge", "t.vsm", "right.vsm")
    lines = click.unstyle(done.err).splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines if "0 (1.5)" in line][0] == "[100]"  # noqa: RUF015
    assert "[100, 50] at $ln306n0c0b0m6p0 lane 0" in done.err


@pytest.mark.parametrize(
    ("off", "tolerance", "said"),
    [
        (0, {"atol": 1}, "every value is exact"),
        (0.25, {"atol": 1}, "worst error 0.5 at Out(0)[7]: 50% of the tolerance 1"),
        (0.25, {"rtol": 0.5}, "worst error 0.25 at Out(0)[0]: 40% of the tolerance 0.625"),
    ],
)
def test_a_terminal_shows_the_worst_error(call, monkeypatch, off, tolerance, said):
    values, layout = np.arange(1, 9, dtype=np.float32), "((4:1, 2_W:1))@LM"
    expected = values + np.float32([off, 0, 0, 0, 0, 0, 0, 2 * off])
    tensors = [vsm.Tensor(layout + "0", values)], [vsm.Tensor(layout + "1", expected, **tolerance)]
    vsm.Testcase.from_arrays(*tensors).save("t.vsm")
    piped = call("judge", "t.vsm", "right.vsm")
    shown = on_a_terminal(call, monkeypatch, "judge", "t.vsm", "right.vsm")
    assert (piped.err, shown.err, shown.out) == ("", said + "\n", piped.out)


@pytest.mark.parametrize("command", [["check"], ["run"], ["asm"], ["judge", "t.vsm"]])
@pytest.mark.parametrize("hazards", [1, 2])
def test_several_hazards_point_to_the_scheduler(call, command, hazards):
    done = call(*command, "-", stdin="linc $lm0v $lm0v\n" * (hazards + 1))
    assert ("`vsm schedule`" in done.err.splitlines()[-1]) == (hazards > 1)


def test_control_characters_do_not_reach_a_terminal(call, monkeypatch):
    solution = RIGHT + "# \x1b]0;title\x07"
    done = on_a_terminal(call, monkeypatch, "judge", "-v", "t.vsm", "-", stdin=solution)
    assert "]0;title" in done.err
    assert "\x1b]" not in done.err


def test_watch_judges_each_save_once(call, folder, monkeypatch):
    path = folder / "wrong.vsm"
    saves = [
        path.unlink,
        lambda: path.write_text("bad"),
        lambda: path.write_bytes(b"\0binary"),
        lambda: path.write_text(RIGHT),
        lambda: copying(0 * VALUES, suffix="lnot $lr0v $ln0v").save("t.vsm"),
    ]
    script = [action for save in saves for action in (int, int, int, save)] + [int] * 3

    def sleep(seconds):
        if not script:
            raise KeyboardInterrupt
        script.pop(0)()

    monkeypatch.setattr(judge_module.time, "sleep", sleep)
    done = call("judge", "--watch", "t.vsm", "wrong.vsm")
    assert done.status == 130
    assert done.out == f"{COUNTS}{ACCEPTED}\n0 value(s) correct, but 8 value(s) mismatch\n"
    assert done.err.count("] wrong.vsm\n") == 5


def test_a_ranking_as_a_table(call, folder):
    (folder / "tests").mkdir()
    copying().save("tests/a.vsm")
    copying(np.int32([1, 2, 3, 4, 5, 6, 0, 0])).save("tests/b.vsm.xz")
    done = call("judge", "tests", "wrong.vsm", "right.vsm")
    rows = [line.split() for line in done.out.splitlines()]
    assert done.status == 1
    assert rows[2] == ["1", "right.vsm", "accepted", "1", "18"]
    assert rows[-2:] == [["right.vsm", "2/2", "1", "18"], ["wrong.vsm", "1/2", "1", "23"]]
    assert done.err.count("\n") == 4
    assert call("judge", "tests", "right.vsm").status == 0


def test_json_lines(call):
    done = call("judge", "--jsonl", "t.vsm", "wrong.vsm", "right.vsm")
    rows = [json.loads(line) for line in done.out.splitlines()]
    assert [(row["status"], row["bytes"]) for row in rows] == [("wrong", 23), ("accepted", 18)]


def test_csv_cells_stay_text(call, folder):
    names = ["=1+1", "+a", "@a", "-a", "007", "1e5", "2024-01-02"]
    for name in [*names, "a,b"]:
        (folder / name).write_text(RIGHT)
    rows = list(
        csv.DictReader(call("judge", "--csv", "--", "t.vsm", "a,b", *names).out.split("\n"))
    )
    assert {row["solution"] for row in rows} == {"a,b", *("'" + name for name in names)}
    assert {row["score"] for row in rows} == {"1"}


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_a_folder_of_strangers_files(call, folder):
    (folder / "in" / "ann").mkdir(parents=True)
    (folder / "in" / "ann" / ".ipynb_checkpoints").mkdir()
    (folder / "in" / "loop").symlink_to(folder)
    for name in "ann/a.vsm", "B.VSM", "._a.vsm", "sam.vsm.txt", "ann/.ipynb_checkpoints/a.vsm":
        (folder / "in" / name).write_text(RIGHT)
    (folder / "in" / "link.vsm").symlink_to(folder / "right.vsm")
    os.mkfifo(folder / "in" / "pipe.vsm")
    done = call("judge", "--json", "t.vsm", "in")
    assert [row["solution"] for row in json.loads(done.out)] == ["in/B.VSM", "in/ann/a.vsm"]
    assert [line for line in done.err.splitlines() if line[0] != "["] == [
        "skipped in/._a.vsm: its name starts with a dot",
        "skipped in/ann/.ipynb_checkpoints: its name starts with a dot",
        "skipped in/link.vsm: it is a link",
        "skipped in/loop: it is a link",
        "skipped in/pipe.vsm: it is not a regular file",
        "skipped in/sam.vsm.txt: its name does not end in .vsm or .vsm.xz",
        "skipped 6 paths, named at the start",
    ]
    done = call("judge", "--jsonl", "t.vsm", "in", "./in/sam.vsm.txt")
    assert ("sam.vsm.txt" in done.out, "sam.vsm.txt" in done.err) == (True, False)


def test_a_skipped_testcase_is_named_even_if_it_is_the_only_one(call, folder):
    (folder / "tests").mkdir()
    copying().save("tests/a.txt")
    done = call("judge", "tests", "right.vsm")
    assert done.status == 2 and done.err.startswith("skipped tests/a.txt: ")


def test_stdin_is_judged_on_every_testcase(call, folder):
    (folder / "tests").mkdir()
    copying().save("tests/a.vsm")
    copying().save("tests/b.vsm")
    assert call("judge", "tests", "-", stdin=RIGHT).status == 0


def test_a_hidden_folder_is_read_when_it_is_named(call, folder):
    (folder / ".in").mkdir()
    (folder / ".in" / "a.vsm").write_text(RIGHT)
    assert call("judge", "t.vsm", ".in").status == 0


def test_a_subfolder_that_cannot_be_read_stops_the_ranking(call, folder, monkeypatch):
    (folder / "in" / "bob").mkdir(parents=True)
    (folder / "in" / "a.vsm").write_text(RIGHT)

    def scandir(path, real=os.scandir):  # permissions would not stop root
        if str(path).endswith("bob"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    done = call("judge", "t.vsm", "in")
    assert (done.status, done.out) == (2, "")
    assert "cannot read the folder: Permission denied" in done.err and "bob" in done.err


@pytest.mark.parametrize("form", [[], ["--json"], ["--jsonl"], ["--csv"], ["--jobs=2"]], ids=str)
def test_a_ranking_shows_warnings(call, folder, form):
    copying(suffix="zero $ln0v").save("t.vsm")  # so that only skipping the suffix passes
    (folder / "stall.vsm").write_text(RIGHT + "nop; wait i01")
    done = call("judge", "t.vsm", "stall.vsm", "right.vsm", *form)
    for stream in [done.out] if "json" in str(form) and not done.err else done[1:]:
        assert len(re.findall(r"line 2: this wait never ends.*\[R7\]", stream)) == 1


def test_the_table_of_all_testcases_counts_warnings(call, folder):
    (folder / "tests").mkdir()
    for name in "ab":
        copying().save(f"tests/{name}.vsm")
    done = call("judge", "tests", "-", stdin=RIGHT + "nop; wait i01")
    header, row = map(str.split, done.out.splitlines()[-2:])
    assert dict(zip(header, row, strict=True))["warned"] == "2"


def test_a_time_limit_is_a_number(call):
    assert call("judge", "t.vsm", "right.vsm", "--time-limit", "nan").status == 2

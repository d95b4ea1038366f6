"""Files as people save them, files that are wrong, and runs that are cut off."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc

import pytest

import vsm
from tests.judge.samples import ACCEPTED, RIGHT, copying

VSM = [sys.executable, "-m", "vsm"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes or a terminal")
COMMENT = "# 表示ソ能\n"  # in Shift-JIS, three of these end in a backslash
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "shift-jis": lambda text: text.encode("cp932"),
    "tabs": lambda text: text.replace(" $", "\t$").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(call, folder, how):
    program = vsm.assemble(RIGHT).to_asm()
    for name, text in {"t.vsm": copying().text, "s.vsm": RIGHT, "s.asm": program}.items():
        (folder / name).write_bytes(SAVED[how](COMMENT + text))
    assert call("judge", "t.vsm", "s.vsm") == (0, ACCEPTED + "\n", "")
    assert call("asm", "s.vsm") == call("asm", "s.asm") == (0, program, "")


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        ("nop\nlpasa $lm0v $ln0v", 3, "lpassa"),
        ("nop\nlpassa $lm9999v $ln0v", 3, "4095"),
        ("nop\nLPASSA $lm0v $ln0v", 3, "lower case"),
        ("nop\nlpassa\u3000$lm0v $ln0v", 3, "full-width space"),
        ("nop\nlpassa\u3000$lm0v $ln0v".encode("cp932"), 3, "Shift-JIS"),
        ("nop\nimm i“1” $lr0", 3, "curly quote"),
        ("nop\nnop\x01", 3, "control character"),
        (b"\x7fELF\x02\x01\x01\0\0\0", 2, "a binary file"),
        ("nop\n".encode("utf-16") + b"\0\xd8n\0", 2, "UTF-16"),
        ("nop\n".encode("utf-16")[:-1], 2, "truncated"),
        ("nop\n".encode("utf-32")[:-1], 2, "UTF-32"),
        (b"\xfd7zXZ\0\0", 2, "xz archive"),
    ],
)
@pytest.mark.parametrize("command", ["asm", "run", "check", "judge t.vsm"])
def test_a_message_names_the_cause(call, command, data, status, cause):
    done = call(*command.split(), "-", stdin=data)
    assert done.status == status
    assert cause in done.out + done.err
    assert "<stdin>" + ":2:" * (status == 3) in done.out + done.err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("judge right.vsm t.vsm", 2, "swapped"),
        ("judge t.vsm t.vsm", 3, "a testcase, not a solution"),
        ("judge right.vsm right.vsm", 2, "not a testcase"),
        ("judge t.vsm absent.vsm", 2, "absent.vsm"),
        ("judge absent.vsm right.vsm", 2, "absent.vsm"),
        ("judge t.vsm right.vsm --watch --json", 2, "--watch"),
        ("judge t.vsm", 2, "SOLUTION"),
        ("run .", 2, "cannot read"),
        ("run right.vsm --host-tag 1", 2, "--host-tag"),
        ("asm right.vsm -o absent/out", 2, "cannot write"),
        ("check", 2, "FILE"),
        ("nonsense", 2, "nonsense"),
    ],
)
def test_wrong_files_and_usage(call, arguments, status, cause):
    done = call(*arguments.split())
    assert (done.status, done.out) == (status, "")
    assert cause in done.err


def test_machine_code_is_no_solution(call):
    call("asm", "right.vsm", "--format", "bin", "-o", "right.bin")
    done = call("judge", "t.vsm", "right.bin")
    assert (done.status, "vsm disasm" in done.err) == (2, True)


def test_a_comment_may_hold_any_character(call):
    assert call("asm", "-", stdin="nop # \0\x01 ±×÷\n") == call("asm", "-", stdin="nop")


def test_a_doubled_marker_is_not_taken_for_swapped_files(call):
    assert "twice" in call("judge", "-", "t.vsm", stdin=copying().text * 2).err


@pytest.mark.parametrize(
    "line",
    [
        "nop/99999999999",
        "d get $d0 536870912",
        "d set $lm0 99999999999 0",
        f'imm i"{"9" * 5000}" $lr0',
        f"d get $lm{'9' * 5000} 1",
        f"d get $lm0 {'9' * 5000}",
    ],
    ids=lambda line: line[:22],
)
def test_huge_requests_are_refused_in_little_memory(call, line):
    call("run", "right.vsm")  # loads the modules
    tracemalloc.start()
    try:
        done = call("run", "-", stdin=line)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (done.status, done.out) == (3, "")
    assert len(done.err) < 1000
    assert peak < 20 << 20


def test_source_text_stays_text(call, folder):
    (folder / "[red]x.vsm").write_text("lpassa [red] $lm[0,4,8,12] # \x1b[2J\x07\x9b\u202e\n")
    for arguments in ["check"], ["asm"], ["judge", "t.vsm", "right.vsm"]:
        shown = "".join(call(*arguments, "[red]x.vsm")[1:])
        assert "[red]x.vsm" in shown
        assert shown.replace("\n", "").isprintable()
    assert "lpassa [red] $lm[0,4,8,12]" in call("check", "[red]x.vsm").out


@pytest.mark.parametrize(
    "arguments",
    ["run right.vsm {}", "{}", "run --{}", "asm --mode {} -", "run {}", "compat {}", "explain {}"],
)
def test_an_argument_stays_text(call, arguments):
    name = "name\x1b]0;title\x07\x9b2J\r\u202e"
    if os.name == "nt" and "compat" in arguments:
        pytest.skip("Windows has no such folder")
    shown = "".join(call(*(word.format(name) for word in arguments.split()))[1:])
    assert "name" in shown
    assert shown.replace("\n", "").isprintable()


def test_all_formats_run_alike_and_disassemble(call):
    source = 'imm f"1.5" $lr0\nd getf $r0n0c0b0m0p0 1\n'
    dump = "DEBUG-GREG0(n0c0b0m0p0,0):(1.5) (0x3fc00000) #d getf $r0n0c0b0m0p0 1\n"
    for form in "text", "bin":
        call("asm", "-", "--format", form, "-o", form, stdin=source)
        assert call("run", form)[:2] == (0, dump)
        assert call("asm", "-", stdin=call("disasm", form).out).out == call("asm", "text").out


def test_run_checks_expectations(call):
    source = 'imm i"7" $lr0\nd getf $lr0n0c0b0m0p0 1 # expect=[7, {}] / Int\n'
    right, wrong = (call("run", "-", stdin=source.format(n)) for n in (7, 8))
    assert (right.status, wrong.status) == (0, 1)
    assert right.err.startswith("2 values checked, none wrong; 1 step, 4 cycles")
    assert wrong.err.startswith("line 2: [1] expected 8, actual 7, at $lr0n0c0b0m0p0 lane 1\n")
    assert call("run", "-", stdin="nop # expect=[1] / Int").status == 2


def test_run_shows_tensors_in_place_of_the_dump(call):
    source = 'imm i"7" $lr0\nd getf $lr0n0c0b0m0p0 1 # expect=[7, {}] / Int @[0],[{}]\n'
    right, wrong, long = (
        call("run", "--tensors", "-", stdin=source.format(*n)) for n in [(7, 1), (8, 1), (7, 999)]
    )
    assert right[:2] == (0, "Out(0) Int [2]\n     +0  +1\n[0]   7   7\n\n")
    assert (wrong.status, "7 (8)" in wrong.out) == (1, True)
    assert long.out.startswith("Out(0) Int [1000] (in part)\n")
    assert call("run", "--tensors", "right.vsm").status == 2


def test_a_wait_needs_a_transfer_or_the_host(call):
    assert call("run", "-", stdin="nop; wait i01").status == 3
    assert call("run", "-", "--host-tag", "i01", stdin="nop; wait i01").status == 0


def test_check_goes_on_after_an_unreadable_file(call):
    done = call("check", "--json", "absent", "-", "right.vsm", stdin="nop\nbad")
    assert done.status == 2
    assert [(d["file"], d["line"]) for d in json.loads(done.out)] == [("absent", 0), ("<stdin>", 2)]


@posix
@pytest.mark.parametrize(("cut", "status"), [("pipe", 141), ("interrupt", 130)])
def test_a_run_that_is_cut_off_ends_quietly(folder, cut, status):
    (folder / "long.vsm").write_text("d get $lm0 100")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*VSM, "run", "long.vsm"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        process.stdout.readline()
        if cut == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


@posix
def test_closed_streams(folder):
    done = subprocess.run(["sh", "-c", '"$@" asm - <&- >&-', "sh", *VSM], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_repeated_warning_is_shown_once_except_by_check(cli):
    source = "nop/2\nl2bm@3 $lb0 $lc128\nmvp/n64 $lc128@.0 $d0\n" * 3
    ran = cli("run", "-", stdin=source)
    assert (ran.returncode, ran.stderr.count("warning[W1]")) == (0, 1)
    assert "and 2 more of warning W1" in ran.stderr
    assert cli("check", "-", stdin=source).stdout.count("warning[W1]") == 3


def test_the_grammar_cache_is_optional_and_lies_outside_the_package(cli, tmp_path):
    def assembles(cache):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        return cli("asm", "-", stdin="nop", env=environment).stdout.startswith("j 00")

    assert assembles(tmp_path)
    (tables,) = (tmp_path / "mncore-vsm").iterdir()
    tables.write_bytes(tables.read_bytes()[:500])
    assert assembles(tmp_path)
    assert assembles(tables / "not a folder")

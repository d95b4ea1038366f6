import hashlib
import os
import random
import re
from importlib.util import find_spec

import numpy as np
import pytest

import vsm
from tests.debug.kernels import planted, rotating
from tests.mixed import mixed_program
from vsm.cli.debugshell.shell import Shell
from vsm.debug.debugger import Debugger
from vsm.debug.job import Job
from vsm.debug.probes import Probe
from vsm.engine.engine import Output
from vsm.engine.initial import Initial
from vsm.engine.shape import Shape
from vsm.judge.testcase import Options
from vsm.text.diagnostics import Problem
from vsm.text.source import Source

PE = (0, 0, 0, 0, 0)
COUNTER = "iinc $r0 $r0\n"


class SmallJob(Job):
    """One L2B, on which comparing whole states is quick."""

    def start(self):
        return super().start(Shape((0,), (0,), tuple(range(8))))


def debugger_of(source, job=Job, initial=Initial(), **options):
    return Debugger(job(vsm.assemble(source, check=False), initial), Output(), **options)


def fingerprint(state):
    """Every attribute of the state, so that one added later is compared too."""
    found = {k: v for k, v in vars(state).items() if k not in ("arrays", "blocks")}
    found = {k: dict(v) if isinstance(v, dict) else v for k, v in found.items()}
    for name, array in state.arrays.items():
        found[name] = hashlib.sha1(array).digest()
    for name, block in state.blocks.items():
        found[name] = (
            list(block.pages),
            hashlib.sha1(block.words[: 1024 * (len(block.pages) + 1)]).digest(),
        )
    return found


def counter(debugger):
    return int(Probe.parse(["$r0"], PE, "Int").read(debugger.engine.state).words[0, 0, 0])


@pytest.mark.parametrize(("seed", "budget"), [(1, 1 << 30), (2, 60 << 20), (3, 0)])
def test_going_back_restores_the_whole_state(seed, budget):
    debugger = debugger_of(
        mixed_program(seed, 40), SmallJob, Initial(seed, "junk"), budget=budget, interval=7
    )
    seen = [fingerprint(debugger.engine.state)]
    while debugger.position < debugger.end:
        assert debugger.forward(debugger.position + 1).fault is None
        seen.append(fingerprint(debugger.engine.state))
        assert debugger.checkpoints.size <= budget
    assert bool(debugger.checkpoints.saved) == bool(budget)
    for target in [debugger.end - 1, *random.Random(seed).sample(range(debugger.end), 8), 0]:
        (debugger.backward if target < debugger.position else debugger.forward)(target)
        assert (debugger.position, fingerprint(debugger.engine.state)) == (target, seen[target])


def test_checkpoints_thin_out_far_from_the_present():
    debugger = debugger_of(COUNTER * 400, SmallJob, interval=1, budget=1 << 30)
    debugger.forward(1)
    debugger.checkpoints.budget = 12 * debugger.checkpoints.size
    debugger.forward(400)
    gaps = np.diff([0, *sorted(debugger.checkpoints.saved)])
    assert (len(gaps), gaps.sum()) == (12, 400)
    assert gaps[-1] <= 2 and gaps.max() < 250


def test_breakpoints_stop_before_their_line_in_both_directions():
    debugger = debugger_of(COUNTER * 3 + "# nothing\n" + COUNTER * 3, interval=2)
    numbers = [debugger.add(debugger.job.position_of(line)) for line in (2, 4)]
    moves = [(debugger.forward, 6)] * 3 + [(debugger.backward, 0)] * 3
    stops = [(move(target).breakpoint, counter(debugger)) for move, target in moves]
    assert numbers == [1, 2]
    assert stops == [(1, 1), (2, 3), (0, 6), (2, 3), (1, 1), (0, 0)]


def test_a_watch_finds_each_change_in_both_directions():
    idle = "zero $ls0\n"
    debugger = debugger_of(
        idle + COUNTER + idle * 9 + "d set $r0 1 s7_0\nd set $r1 1 s7_0\n" + idle, interval=3
    )
    debugger.add(Probe.parse(["$r0"], PE, "Int"))
    found = []
    for move, target in [(debugger.forward, 14)] * 3 + [(debugger.backward, 0)] * 3:
        changes = [
            (c.position, c.old.words.item(), c.new.words.item()) for c in move(target).changes
        ]
        found.append((debugger.position, *changes))
    first, second = (1, 0, 1), (11, 1, 7)
    assert found == [(2, first), (12, second), (14,), (11, second), (1, first), (0,)]


@pytest.mark.parametrize(
    "line", ["iadd $mauf $r0 $r0", "iinc $r0 $r0; wait i01", "d get $r0n0c0b0m0p0 1"]
)
def test_a_fault_leaves_the_state_before_its_line(line):
    debugger = debugger_of(f"{COUNTER * 2}d set $s0 1 s1_0\n{line}\n{COUNTER}", SmallJob)
    debugger.forward(3)
    before = fingerprint(debugger.engine.state)
    debugger.seek(0)
    for _ in range(2):
        assert debugger.forward(debugger.end).fault.line == 4
        assert (debugger.position, fingerprint(debugger.engine.state)) == (3, before)


def test_an_interrupt_ends_a_move_between_statements():
    class Interrupting(Output):
        def reading(self, reading):
            debugger.interrupted = True

    source = COUNTER * 2 + "d geth $r0n0c0b0m0p0 1\n" + COUNTER * 5
    debugger = Debugger(Job(vsm.assemble(source, check=False)), Interrupting())
    debugger.forward(debugger.end)
    assert (debugger.position, counter(debugger)) == (3, 2)


@pytest.fixture(scope="module")
def shell():
    source = """
        d set $lm0 2 s3fc00000_c0000000h3e00_ffff_1_0
        r 2 000000010 001 3FF0000000000000
        d set $lc5n1c1 1 l2a
        d set $lb7n0c0b0 1 lffffffffffffffff
        ipassa $peid $t $lr0
        ipassa $mt0 $omr3/1010
        fbfn $lm0 $nowrite
        fmwrite $aluf $ly0
        l1bmd+1 $lr0 $lbi; imm i"9" $nb
    """
    shell = Shell(Job(vsm.assemble(source, check=False)))
    shell.debugger.forward(shell.debugger.end)
    return shell


@pytest.mark.parametrize(
    ("command", "last", "count"),
    [
        ("print $lm0", "n0c0b0m0p0 LM0[0] = 1.5 -2 (3fc00000_c0000000)", 1),
        ("p $lm0 2 s", "n0c0b0m0p0 LM0[2] = 15872 -1 1 0 (3e00ffff_00010000)", 2),
        ("p $m2 UShort n3p1", "n3c0b0m0p1 LM0[2] = 15872 65535 (3e00ffff)", 1),
        ("p/h $m2", "n0c0b0m0p0 LM0[2] = 1 -inf (3e00ffff)", 1),
        ("p $m0 b", "n0c0b0m0p0 LM0[0] = 0011111111000000_0000000000000000", 1),
        ("p $m0v x", "n0c0b0m0p0 LM0[3] cycle 3 = 00010000", 4),
        ("p $mt0 x p1", "n0c0b0m0p1 LM0[1] cycle 3 = c0000000", 4),
        ("p $ln0 x", "n0c0b0m0p0 LM1[8] = 00000000_00000000", 1),
        ("p $lr0n1c0b2m3p1 i", "n1c0b2m3p1 GRF0[0] = 13 13 (0000000d_0000000d)", 1),
        ("p $r0 i m*p2", "n0c0b0m15p2 GRF0[0] = 62 (0000003e)", 16),
        ("p $r0 x *", "and 3,840 more", 257),
        ("p $t x p3", "n0c0b0m0p3 T cycle 3 = 00000003_00000003 00000003_00000003", 4),
        (
            "p $mauf x",
            "n0c0b0m0p0 $mauf cycle 3 = 00000000_00000000 00000000_00000000 [invalid]",
            4,
        ),
        ("p $imr3 m1", "n0c0b0m1p0 MASK[3] = 1111 0000 1111 0000", 1),
        ("p $nb", "n0c0b0m0p0 BAR1 = 9 (00000009)", 1),
        ("p $mabid x m7", "n0c0b0m7p0 $mabid = 00000007_00000007 00000007_00000007", 1),
        (
            "p $ly3 bf",
            "n0c0b0m0 Y row 3 = " + "1.5 -2 " * 4 + f"({' '.join(['3fe00000_c0400000'] * 4)})",
            1,
        ),
        ("p $lb7 l", "n0c0b0 L1BM[7] = -1 (ffffffff_ffffffff)", 1),
        ("p $lc5@1.1 ul", "n1c1 L2BM[5] = 42 (00000000_0000002a)", 1),
        ("p $d16@2 d", "n2 DRAM[16] = 1 (3ff00000_00000000)", 1),
        ("p $di0 17 d n2", "n2 DRAM[16] = 1 (3ff00000_00000000)", 17),
    ],
)
def test_print(shell, capsys, command, last, count):
    shell.execute(command)
    lines = capsys.readouterr().out.splitlines()
    assert (" ".join(lines[-1].split()), len(lines)) == (last, count)


def test_the_turnaround_register_prints_as_it_would_be_read(capsys):
    shell = Shell(
        Job(vsm.assemble("ipassa $peid $nowrite\nl1bmd+1 $aluf $lbi\nl1bmd+1 $lbi $lr0v\n"))
    )
    shell.debugger.forward(2)
    shell.execute("print $lbi x m*")
    shell.debugger.forward(3)
    shell.execute("print $lr0v x m*")
    bits = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert bits[:64] == bits[64:] and len(set(bits)) == 16


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stpe", "is not a command"),
        ("step -1", "decimal number"),
        ("step 1 2", "expected `step"),
        ("break 99", "no statement on or after"),
        ("break", "no statement here"),
        ("goto step 5", "has 5 steps"),
        ("delete 1", "no breakpoint or watch"),
        ("print $lm4096", "outside LM0"),
        ("print $lm0 0", "from 1 on"),
        ("print $lm0 99999999999", "at most"),
        ("print $lm0 flaot", "not a format"),
        ("print $imr32", "0 to 31"),
        ("print $nowrite", "holds nothing"),
        ("watch lm0", "not an operand"),
        ("pe m16", "0 to 15"),
        ("list 99", "source ends"),
    ],
)
def test_bad_commands(shell, command, message):
    with pytest.raises(Problem, match=message):
        shell.execute(command)


@pytest.mark.parametrize(
    ("solution", "verdict"), [("iadd", "ACCEPTED!! score=1"), ("ixor", "0 value(s) correct")]
)
def test_a_piped_session_ends_with_the_verdict(cli, tmp_path, solution, verdict):
    a, layout = np.arange(1, 9, dtype=np.int32), "((4_PE:1, 2_W:1))"
    tensors = [vsm.Tensor(layout + "@LM0", a)], [vsm.Tensor(layout + "@LM1", 2 * a)]
    vsm.Testcase.from_arrays(*tensors).save(tmp_path / "t.vsm")
    (tmp_path / "s.vsm").write_text(f"{solution} $lm0 $lm0 $ln0 # \x1b[2J\n")
    done = cli("debug", "t.vsm", "s.vsm", stdin="pe p1\nprint\n\nlist\nstep\nback\nquit\nstep\n")
    assert done.returncode == 0, done.stderr
    assert "n0c0b0m0p1 LM0[0] = 3 4 " in done.stdout
    assert done.stdout.count(verdict) == 1
    assert "\x1b" not in done.stdout


def test_a_bad_piped_command_sets_the_status_and_the_session_goes_on(cli, tmp_path):
    (tmp_path / "a.vsm").write_text("iinc $r0 $r0\nd getf $r0n0c0b0m0p0 1\n")
    done = cli("debug", "a.vsm", stdin="jump\ncontinue\nback\n")
    assert (done.returncode, done.stdout.count("DEBUG-GREG0")) == (2, 1)
    assert done.stderr == "error: `jump` is not a command; `help` lists them\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_tab_ctrl_c_and_ctrl_d_on_a_terminal(tmp_path):
    import pty
    import select
    import signal
    import subprocess
    import sys

    def until(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return seen

    (tmp_path / "a.vsm").write_text(
        "d getf $r0n0c0b0m0p0 1\n" + "fvadd $lr0v $lr0v $ls0v\n" * 200_000
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "vsm", "debug", "--no-check", tmp_path / "a.vsm"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        until(b"(vsm) ")
        os.write(ours, b"cont\t\n" if find_spec("readline") else b"continue\n")
        until(b"DEBUG")
        process.send_signal(signal.SIGINT)
        assert b"interrupted\r\nstep " in until(b"(vsm) ")
        os.write(ours, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def said(capsys, shell, *commands):
    """What the last of the commands prints, with single blanks."""
    for command in commands:
        capsys.readouterr()
        shell.execute(command)
    return re.sub(" +", " ", capsys.readouterr().out)


def counting(count=6):
    return Shell(Job(vsm.assemble(COUNTER * count, check=False)))


def test_a_breakpoint_stops_only_where_its_condition_holds(capsys):
    shell = counting()
    said(capsys, shell, "break 2 if $r0 i > 1", "break 3 if $r0 i==2", "break 5 if $r0 i p* != 4")
    assert said(capsys, shell, "continue").startswith("breakpoint 2\nstep 2,")
    assert said(capsys, shell, "continue").startswith("at the end")
    assert said(capsys, shell, "rc").startswith("breakpoint 2\nstep 2,")
    assert said(capsys, shell, "rc").startswith("step 0,")


def test_a_condition_alone_stops_where_it_starts_to_hold(capsys):
    shell = counting()
    assert "changed by line 3" in said(capsys, shell, "break if $r0 i >= 3", "continue")
    assert said(capsys, shell, "continue").startswith("at the end")
    assert "step 2, line 3" in said(capsys, shell, "rc")


def test_what_is_set_stays_part_of_the_run(capsys):
    shell = counting()
    shell.debugger._interval = 1  # so that there are checkpoints to go stale
    said(capsys, shell, "step 5", "goto 3", "set $r0 i = 100", "goto 6")
    assert counter(shell.debugger) == 103
    said(capsys, shell, "restart", "goto 5")
    assert counter(shell.debugger) == 102
    text = said(capsys, shell, "why $r0 i")
    assert re.findall(r"(?m)^ ?([0-9]|`set`) ", text) == ["4", "3", "`set`"]
    said(capsys, shell, "unset")
    assert counter(shell.debugger) == 4


@pytest.mark.parametrize(
    "operand", ["$lr2v p*", "$llm8", "$t", "$ly3", "$lb5 2", "$llb0", "$lc7@1.1", "$p9@2", "$d64@3"]
)
def test_set_stores_what_print_shows_and_why_finds(capsys, operand):
    shell = counting()
    assert "(3fc00000_c0000000" in said(capsys, shell, f"set {operand} f = 1.5 -2")
    assert " 0 " not in said(capsys, shell, f"print {operand} f").partition("=")[2].split("\n")[0]
    text = said(capsys, shell, f"why {operand} f")
    assert "`set` 1.5 -2" in text and "nothing has written" not in text


@pytest.mark.parametrize(
    "command",
    [
        *("set $lr0", "set $lr0 = x", "set $lr0 = 1 2 3", "set $r0 d = 1", "set $r0 i = 1.5"),
        *("set $aluf = 1", "set $imr0 = 1", "set $imr1 = 16", "set $lr0 bf = 1", "set $peid = 1"),
        *("break if $r0", "break if < 1", "break 1 2 3", "break if $r0 > nan", "why", "why $peid"),
    ],
)
def test_bad_edits_and_conditions_are_refused(command):
    shell = counting()
    with pytest.raises(Problem):
        shell.execute(command)
    assert not (shell.job.edits or shell.debugger.watches or shell.debugger.breakpoints)


def test_why_and_a_repair_in_a_testcase(capsys):
    source = Source(planted("$lr0 $ls0", "$lr0 $ls2"), "s.vsm")
    shell = Shell(Job.solving(rotating(), source, Options()))
    assert "NEVER WRITTEN" in said(capsys, shell, "why")
    assert "made from In(0)[8:10]\n" in said(capsys, shell, "goto 7", "why $lb4")
    assert "1,024 right, 0 wrong" in said(capsys, shell, "set $ls2 * = 1", "continue")


@pytest.mark.parametrize(
    ("target", "text", "word"),
    [
        ("$r0 x", "3e000000", 0x3E000000),
        ("$r0 x", "40000000", 0x40000000),
        ("$r0 x", "0x3fc00000", 0x3FC00000),
        ("$r0 b", "0000000000000001_0000000000000011", 0x10003),
        ("$r0 i", "10", 10),
        ("$imr1", "0011", 3),
        ("$imr1", "0b1100", 12),
    ],
)
def test_bits_are_typed_as_they_are_printed(capsys, target, text, word):
    shell = Shell(Job(vsm.assemble("nop\nnop")))
    said(capsys, shell, f"set {target} = {text}", f"break 2 if {target} == {text}")
    probe = Probe.parse(target.split(), PE, "Float")
    assert probe.read(shell.debugger.engine.state).words[0, 0, 0] == word
    assert said(capsys, shell, "continue").startswith("breakpoint 1")


def test_why_reads_a_block_of_halves_that_a_data_line_wrote(capsys):
    # The marked half 0x0100 is 1.0 times 2**-6 times the 2**6 of exponent field 37 in the next PE.
    source = "d set $lr0n0c0b0m2p1 1 h4b00_0_0_0\nd set $lr0n0c0b0m2p0 1 h100_0_0_0\nnop"
    text = said(capsys, Shell(Job(vsm.assemble(source))), "continue", "why $lr0 bh m2")
    printed, row = text.splitlines()[0], text.splitlines()[3]
    assert "= 1 0 0 0 (" in printed and " 1 0 0 0 in GRF0" in row


def test_a_watch_sees_the_turnaround_register_change_its_length(capsys):
    shell = Shell(Job(vsm.assemble("nop\nl1bmm@0 $llr0v $llbi\nnop")))
    assert "changed by line 2" in said(capsys, shell, "watch $lbi", "continue")


def test_why_finds_what_is_set_at_the_end(capsys):
    assert "`set` 7 in GRF0[0]" in said(capsys, counting(), "c", "set $r0 i = 7", "why $r0 i")


def test_why_names_the_debuggers_own_way_to_more_rows(capsys):
    shell = counting(60)
    assert "`all` after the command" in said(capsys, shell, "continue", "why $r0 i")
    assert said(capsys, shell, "why $r0 i all").count("iinc") == 60


def test_a_format_alone_is_for_the_next_operands(capsys):
    assert "GRF0[0] = 00000002\n" in said(capsys, counting(), "step 2", "print/x")


def test_piped_commands_may_start_with_a_byte_order_mark(cli, tmp_path):
    (tmp_path / "s.vsm").write_text("nop\nnop\n")
    done = cli("debug", "s.vsm", stdin="\ufeffstep\r\n")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "step 1, line 2: nop")


def test_completion():
    shell = Shell(Job(vsm.assemble("fvadd $lm8v $ln0v $nowrite")))
    assert shell.completions("", "re") == ["restart", "reverse-continue"]
    assert shell.completions("help ", "wh") == ["where", "why"]
    assert shell.completions("p ", "$lm") == ["$lm", "$lm8v"]
    assert shell.completions("print $lm0 ", "fl") == ["float"]
    assert shell.completions("break 3 ", "i") == ["if"]


def test_why_follows_a_base_register_into_the_address(capsys):
    source = 'imm i"8" $nowrite\nipassa $aluf $mb\nimm f"1.5" $nowrite\nfvpassa $aluf $lm0\n'
    shell = Shell(Job(vsm.assemble(source, check=False)))
    assert "8 in BAR0 n0c0b0m0p0" in said(capsys, shell, "continue", "why $mb")
    text = said(capsys, shell, "why $lm0")
    assert "1.5 1.5 in LM0[8:10]" in text and "index of $lm0 = 8 in BAR0 <- line 2" in text

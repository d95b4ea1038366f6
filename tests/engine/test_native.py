"""The native engine against the interpreter, and what it must leave working."""

import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest

import vsm
from tests import agreement
from tests.agreement import NATIVE, ONE_L2B, assert_agree, start
from tests.model.inputs import ROUNDS
from vsm.assembler.program import listing_of
from vsm.engine import choice, cores, interpreter
from vsm.engine import native as native_engine
from vsm.engine.choice import Choice
from vsm.engine.engine import Engine, Output
from vsm.engine.initial import Initial
from vsm.engine.shape import WHOLE_CHIP
from vsm.engine.state import State
from vsm.judge import batch

pytestmark = pytest.mark.usefixtures("native")
EDGES = [
    "l1bmd $lr0v $lb0; l2bmb $lc0 $lb16 | l1bmm@1 $llr0v $llb8; l2bmi@0/6 $lb64 $lb0",
    "l2bmi@3 $lb8176 $lb8160 | l2bmb $lc32752 $lb8176 | l2bmd $lb8184 $lc32704",
    "l2bm@0 $lb0 $lc0 | l2bm@7 $lb0 $lc16 | l2bmb $lc0 $lb0 | l2bmriiadd $lb0 $lc0",
    "mvp/n512 $p0@1 $p64@1 | mvp/n32704 $d0x1fffc000 $lc64@.1 | mvd/n32704 $lc0 $p0x7ffc0@3",
    "l2bmdars $lc32704@.1 $dar1022; l2bmdarw | l2bmdarw | mvr4iiadd/n256nd1 $lc0 $di1022",
    "lpassa $lr0v $t $lmt0v/$imr1 $omr1 | iinc $lr0v $omr1/$imr1 $t/$imr1 $ls0v/$imr1",
    "iinc $r0 $r0 | d set $lr2n3c1b7m9p0 1 s4f800000_0 | gmmul $lx $lr2 $ls0/0000 | iinc $r0 $r0",
]
COUNT = "ipassa $r0 $nowrite\n" + "iinc $aluf $r0\n" * 300


def assembled(source):
    return vsm.assemble(source.replace(" | ", "\n"), check=False)


@pytest.mark.parametrize("seed", range(64 * len(ROUNDS)))
def test_random_programs(seed):
    agreement.check(seed)


@pytest.mark.parametrize("seed", range(16 * len(ROUNDS)))
def test_damaged_machine_code(seed):
    agreement.check(seed, make=agreement.damaged_program)


@pytest.mark.parametrize("source", EDGES)
def test_the_order_of_writes_and_the_ends_of_memories(source):
    assert assert_agree(assembled(source), NATIVE, lambda: start(WHOLE_CHIP, 1)) is None


def test_no_l1b_runs_past_a_fault_in_another():
    source = "iinc $r0 $r0 | d set $lr2n3c1b7m9p0 1 l4f800000 | iinc $r0 $r0 | gmmul $lx $lr2 $ls0"
    program = assembled(source.replace("l4f800000", "s4f800000_0") + " | iinc $r0 $r0")
    assert "n3c1b7m9" in assert_agree(program, NATIVE, lambda: start(WHOLE_CHIP, 0))


@pytest.mark.parametrize("offchip", ["zero", "junk", "unique"])
def test_pages_of_dram_appear_as_they_are_needed(compiled, offchip, monkeypatch):
    lines = [f"mvb/n4096 $d{k << 20 | 960} $lc0 | mvp/n1088 $lc0@.0 $d{k << 12}" for k in range(40)]
    program = assembled(" | ".join([*lines, "mvp/n2048 $p0x7ffc0@1 $d0x1fffffc0@2"]))
    for initial in Initial(3, offchip), Initial(4, offchip, tame=True, period=4):
        assert_agree(program, [Choice(compiled)], lambda each=initial: State(ONE_L2B, each))
    monkeypatch.setattr(interpreter, "evaluate", None)  # no MV goes through Python
    Engine(State(WHOLE_CHIP, initial), choice=Choice(compiled)).run(listing_of(program), Output())


def test_no_python_runs_between_steps(monkeypatch):
    monkeypatch.setattr(interpreter, "evaluate", None)
    source = (
        "gbfn $lr0v $nowrite | gmwrite $aluf $lx0 | gmmul $lx $lr0v $ls0v | l1bmrffadd $mauf $lb0"
        " | l2bmrffadd $lb0 $lc0 | l2bmi@0 $lb0 $lb0 | mvrffadd/n64i01 $lc0 $d0 | nop; wait i01"
        " | l2bmdars $lc0@.0 $dar0; l2bmdarw | mvb/n64 $di0 $lc0 | l2bmb $lc0 $lb0 | msl $lbf $t"
    )
    assert vsm.Machine(engine="native").run(assembled(source)).steps == 10


def test_a_program_runs_again_in_another_context():
    machine, program = vsm.Machine(engine="native"), assembled("iinc $m0 $m0")
    machine.run(program)
    machine.set("BAR0", 0, [3], dtype="UInt")
    machine.run(program)
    assert machine.get("LM0", 0, 4, at="n1c1b1m1p1").tolist() == [1, 0, 0, 1]


def endless():
    """Many seconds of work, with no statement that needs Python."""
    return vsm.assemble("hmmul $lx $lr0v $lls0v\n" * 100_000, check=False)


def test_a_time_limit_ends_a_long_run_at_a_whole_statement():
    def tick(done, total):
        if done:
            raise TimeoutError(done)

    engine = Engine(State(), choice=Choice("native", 2))
    with pytest.raises(TimeoutError) as caught:
        engine.run(listing_of(endless()), Output(), tick=tick)
    assert 0 < engine.state.steps == caught.value.args[0] < 100_000


def test_ctrl_c_ends_a_long_run(monkeypatch):
    real = native_engine.run

    def run(*arguments):
        if (
            not machine.steps
        ):  # the timer's thread can only act while the loop has let go of the GIL
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        return real(*arguments)

    monkeypatch.setattr(native_engine, "run", run)
    machine = vsm.Machine(engine="native")
    with pytest.raises(KeyboardInterrupt):
        machine.run(endless())
    assert machine.steps < 100_000


def _count_on(machine):
    machine.run(COUNT)
    os._exit(0 if (machine.get("GRF0") == 600).all() else 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_and_a_state_of_its_own():
    machine = vsm.Machine(threads=2)
    machine.run(COUNT)
    child = multiprocessing.get_context("fork").Process(target=_count_on, args=[machine])
    child.start()
    child.join()
    assert child.exitcode == 0
    assert np.unique(machine.get("GRF0")).tolist() == [300]


def test_what_chooses_the_engine(monkeypatch):
    monkeypatch.delenv("VSM_KERNELS", raising=False)
    assert choice.settled() == ("native", cores.cores())
    monkeypatch.setenv("VSM_KERNELS", "numpy")
    assert choice.settled(Choice(threads=3)) == ("numpy", 3)
    with choice.using(Choice("native", 5)):
        assert choice.settled(Choice(threads=2)) == ("native", 2)
        assert choice.settled(Choice("numpy")) == ("numpy", 5)
    monkeypatch.setattr(native_engine, "extension", lambda: None)
    with pytest.raises(vsm.InputError, match="not built"):
        vsm.Machine(engine="native")


@pytest.mark.parametrize(
    "options", [{"engine": "C"}, {"engine": 1}, {"threads": 0}, {"threads": 1.5}, {"threads": True}]
)
def test_other_choices_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        vsm.Machine(**options)


def test_a_ranking_takes_one_thread_unless_told(monkeypatch):
    seen, real = [], native_engine.run
    monkeypatch.setattr(native_engine, "run", lambda *given: seen.append(given[4]) or real(*given))
    monkeypatch.setattr(batch, "cores", lambda: 4)
    testcase = vsm.Testcase.from_arrays([], [vsm.Tensor("((2_W:1))@LM1", np.zeros(2, np.int32))])
    for threads in None, 3, 9:
        with choice.using(Choice("native", threads)):
            list(vsm.judge_many([testcase], {"a": "zero $ln0"}))
    assert seen == [1, 3, 4]


@pytest.mark.parametrize("flags", [["--engine", "numpy"], ["--engine", "native", "--threads", 3]])
def test_the_command_line_chooses(cli, flags):
    done = cli("run", *flags, "-", stdin=COUNT + "d getf $r0n3c1b7m15p3 1")
    assert "(0x0000012c)" in done.stdout

"""A machine among threads, and after a run that has stopped early."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vsm
from vsm.engine import interpreter
from vsm.engine.engine import Engine

COUNT = "linc $lr0 $lr0\nnop/2\n"


def counter(machine):
    return machine.get("GRF0", 0, at="n0c0b0m0p0", dtype="Long").item()


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as threads:
        yield threads
    sys.setswitchinterval(interval)


def test_runs_of_two_threads_do_not_mix(pool):
    machine, program = vsm.Machine(), vsm.assemble(f"{COUNT}d get $lr0n0c0b0m0p0 1\n" * 5)
    results = list(pool.map(lambda _: machine.run(program), range(40)))
    assert {result.steps for result in results} == {15}
    assert (counter(machine), machine.steps) == (200, 600)


def test_kernel_calls_of_two_threads_do_not_mix(pool):
    machine, x = vsm.Machine(), np.arange(64, dtype="f4")
    kernel = vsm.compile(lambda a: a + a, x, effort=0)
    for k, y in enumerate(pool.map(lambda k: kernel(x + k, machine=machine), range(40))):
        assert np.array_equal(y, 2 * (x + k))


def test_the_lock_keeps_other_threads_out_between_calls():
    machine = vsm.Machine()
    other = threading.Thread(target=machine.run, args=[COUNT])
    with machine.lock:
        other.start()
        other.join(0.05)
        assert (other.is_alive(), counter(machine)) == (True, 0)
    other.join()
    assert counter(machine) == 1


def interrupt_after(monkeypatch, owner, name, calls):
    """Ctrl-C arrives when the work is done, and the books are not."""
    original, numbers = getattr(owner, name), iter(range(1, 1 << 20))

    def interrupted(*arguments):
        result = original(*arguments)
        if next(numbers) == calls:
            signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("hardware", [False, True])
def test_after_ctrl_c_the_run_goes_on_where_it_stopped(each_engine, hardware, monkeypatch):
    machine, handler = vsm.Machine(hardware=hardware), signal.getsignal(signal.SIGINT)
    if each_engine == "numpy":
        interrupt_after(monkeypatch, interpreter, "commit", 7)
    else:
        interrupt_after(monkeypatch, machine._engine, "_driver", 2)
    with pytest.raises(KeyboardInterrupt):
        machine.run(f"mvb2/n64i01 $d0 $lc0\n{COUNT}nop; wait i01\nd set $lm0 1 l1\n" * 5)
    assert signal.getsignal(signal.SIGINT) is handler
    assert 0 < counter(machine) < 5
    assert counter(machine) == (machine.steps + 3) // 4
    lines = [event.line for event in iter(machine.step, None)]
    assert lines == list(range(lines[0], 26))
    assert (counter(machine), machine.steps) == (5, 20)


def test_ctrl_c_acts_at_once_before_the_run_starts(monkeypatch):
    monkeypatch.setattr(Engine, "run", lambda *_, **__: signal.raise_signal(signal.SIGINT) or 1 / 0)
    with pytest.raises(KeyboardInterrupt) as caught:
        vsm.Machine().run(COUNT)
    assert caught.value.__context__ is None


def test_after_a_wait_that_never_ends_the_host_can_send_and_go_on(each_engine):
    machine = vsm.Machine()
    with pytest.raises(vsm.RunError, match="never ends"):
        machine.run(f"{COUNT}nop; wait i10\n{COUNT}")
    machine.send([0], tag=0x10)
    assert [event.line for event in iter(machine.step, None)] == [3, 4, 5]
    assert (counter(machine), machine.steps) == (2, 7)


def test_after_a_fault_the_machine_stands_before_its_statement(each_engine):
    machine = vsm.Machine()
    with pytest.raises(vsm.RunError):
        machine.run(f"{COUNT}lpassa $mauf $ln0")
    with pytest.raises(vsm.RunError) as again:
        machine.step()
    assert (again.value.diagnostics[0].line, counter(machine)) == (3, 1)


def test_a_result_is_true_unless_a_value_is_wrong():
    machine, look = vsm.Machine(), "d get $lr0n0c0b0m0p0 1"
    assert machine.run(look)
    assert machine.run(f"{look} # expect=[0] / Long")
    assert not machine.run(f"{look} # expect=[1] / Long")


def test_an_entry_is_true_if_it_is_accepted():
    assert vsm.Entry("testcase", "solution", "accepted", "")
    assert not vsm.Entry("testcase", "solution", "wrong", "")

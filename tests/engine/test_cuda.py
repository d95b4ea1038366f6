"""The CUDA engine. Without a GPU: that its kernel compiles, and the arrays that stand for its."""

import os
import re
from functools import cache

import numpy as np
import pytest

import vsm
from tests import agreement
from tests.agreement import assert_agree, start
from tests.engine.test_native import EDGES, assembled
from tests.model.inputs import ROUNDS
from vsm.assembler.program import listing_of
from vsm.engine import cuda
from vsm.engine.choice import Choice, using
from vsm.engine.engine import Engine, Output
from vsm.engine.remote import RemoteArray
from vsm.engine.shape import WHOLE_CHIP
from vsm.engine.state import State

CUDA, NATIVE = [Choice("cuda")], Choice("native")


@cache
def compiled_kernel():
    if not os.environ.get("VSM_REQUIRE_KERNELS"):
        pytest.importorskip("cuda.bindings", reason="NVRTC comes with the `dev` extra")
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(cuda.source().encode(), b"gpu.cu", 0, [], [])
    options = [each.encode() for each in (*cuda.OPTIONS, "--gpu-architecture=compute_75")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx


def test_the_kernel_compiles():
    ptx = compiled_kernel()
    assert b".entry run" in ptx and b"fma.rn" not in ptx


def test_what_is_missing_takes_one_line(cli):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = cli("run", "--engine", "cuda", "-", stdin="nop", env=hidden)
    assert (done.returncode, done.stdout, len(done.stderr.strip().splitlines())) == (2, "", 1)
    assert "CuPy" in done.stderr or "no usable GPU" in done.stderr


class Counted:
    """A buffer in the host's memory that counts the words that travel."""

    moved = 0

    def __init__(self, array):
        self.words = array.reshape(-1)

    def fetch(self, positions):
        found = self.words[positions].copy()
        Counted.moved += found.size
        return found

    def store(self, positions, words):
        assert isinstance(positions, slice) or len(set(positions.tolist())) == len(positions)
        self.words[positions] = words
        Counted.moved += words.size

    def extended(self, count):
        return Counted(np.pad(self.words, (0, count - len(self.words))))


def remote(state):
    state.move(lambda array: RemoteArray(Counted(array), array.shape))
    return state


@pytest.mark.parametrize("seed", range(8))
def test_the_interpreter_cannot_tell_a_remote_state(seed):
    program, states = agreement.random_program(4 * seed + 3), [lambda state: state, remote]
    makers = [lambda each=each: each(start(agreement.ONE_L2B, seed)) for each in states]
    assert_agree(program, [Choice("numpy")], iter(each() for each in makers).__next__)


def test_only_the_named_words_travel():
    machine = vsm.Machine(engine="numpy")
    remote(machine._state)
    values, Counted.moved = np.arange(8, dtype=np.int32), 0
    machine.set("LM0", 6, values, at="n1c0b2m3p1")
    machine.write("((4:1, 2_W:1))@DRAM", values, base=1 << 20)
    assert machine.get("LM0", 6, 8, at="n1c0b2m3p1").tolist() == values.tolist()
    assert machine.read("((4:1, 2_W:1))@DRAM", "Int", base=1 << 20).tolist() == values.tolist()
    assert Counted.moved < 100


@pytest.mark.parametrize("home", [lambda state: state, remote])
def test_long_runs_of_dram_over_pages_in_any_order(home):
    machine, model = vsm.Machine(engine="numpy"), np.zeros(1 << 19, np.uint32)
    home(machine._state)
    for first, count in (5000, 8), (70, 3000), (1000, 1 << 17), (150_001, 4097), (150_003, 2000):
        values = np.arange(2 * count, dtype=np.uint32) + first
        machine.set("DRAM", first, values, at="n2")
        model[2 * first : 2 * (first + count)] = values
        found = machine.get("DRAM", first + 1, 2 * count + 4000, at="n2")
        assert np.array_equal(found, model[2 * first + 2 :][: len(found)])
    assert np.array_equal(machine.get("DRAM", 0, len(model), at="n2"), model)
    assert not machine.get("DRAM", 0, len(model), at="n1").any()


@pytest.mark.parametrize("seed", range(32 * len(ROUNDS)))
def test_random_programs(gpu, seed):
    agreement.check(seed, CUDA, reference=NATIVE)
    agreement.check(seed, CUDA, agreement.damaged_program, NATIVE)


@pytest.mark.parametrize("source", EDGES)
def test_the_order_of_writes_and_the_ends_of_memories(gpu, source):
    assert_agree(assembled(source), CUDA, lambda: start(WHOLE_CHIP, 1), NATIVE)


def test_a_ranking_on_several_processes(gpu):
    testcase = vsm.Testcase.from_arrays([], [vsm.Tensor("((2_W:1))@LM1", np.zeros(2, np.int32))])
    with using(CUDA[0]):
        entries = vsm.judge_many([testcase], dict.fromkeys("abc", "zero $ln0"), jobs=2)
        assert [entry.status for entry in entries] == ["accepted"] * 3


def test_a_machine_stays_on_its_own_gpu(gpu):
    import cupy

    devices = [cupy.cuda.Device(k) for k in (0, cupy.cuda.runtime.getDeviceCount() - 1)]
    machines = []
    for device in devices:
        with device:
            machines.append(vsm.Machine(engine="cuda"))
    for machine, own, other in zip(machines, devices, reversed(devices), strict=True):
        with other:
            machine.run("iinc $r0 $r0")
            assert (machine.get("GRF0") == 1).all()
        assert machine._state.array("r").buffer.words.device == own


def test_two_blocks_fit_in_the_64_kb_of_a_turing_sm():
    shared = re.findall(rb"\.shared .*\.b8 \S+\[(\d+)\]", compiled_kernel())
    assert 0 < sum(map(int, shared)) <= 32 << 10


def test_a_long_program_is_cut_into_launches(gpu):
    ticks, program = [], assembled("iinc $r0 $r0\n" * 20_000)
    engine = Engine(State(), choice=CUDA[0])
    engine.run(listing_of(program), Output(), tick=lambda done, _: ticks.append(done))
    assert ticks == list(range(0, 20_000, cuda.LAUNCH_STATEMENTS))
    assert (engine.state.grid("r")[0, ...] == 20_000).all()


def test_a_machine_keeps_its_state_and_its_snapshots(gpu):
    machine, values = vsm.Machine(engine="cuda"), np.arange(8, dtype=np.float32)
    machine.write("((4:1, 2_W:1))@LM0", values)
    machine.run("fvadd $lm0v $lm0v $lm0v")
    saved = machine.snapshot()
    for _ in range(2):
        machine.run("fvmul $lm0v $lm0v $lm0v")
        assert machine.read("((4:1, 2_W:1))@LM0", "Float").tolist() == (4 * values**2).tolist()
        machine.restore(saved)
    assert isinstance(machine._state.array("m"), RemoteArray)

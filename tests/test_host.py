"""`Machine.send` and `receive`, and the time on a board."""

import gc
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest

import vsm

EXAMPLE = Path(__file__).parent.parent / "programs" / "host"
PDM_BYTES = 4 << 20
# Copies 64 long words from byte 0 of the PDM to byte 512, once the host has sent them.
UNAWAITED = "nop; wait i10\nmvp/n64i01 $p0@0 $d0@0\nnop; wait i01\nmvp/n64i02 $d0@0 $p64@0\n"
COPY = UNAWAITED + "nop; wait i02\n"
# 1,600 long words at 16 a cycle (SDM 3.5.8), then the step.
SLOW, SLOW_CYCLES = "mvp/n1600i01 $d0@0 $lc0@0.0\nnop; wait i01", 104


@pytest.fixture(params=[None, "numpy"], ids=["default", "numpy"])
def machine(request):
    return vsm.Machine(engine=request.param)


def fault(call, *arguments, **options):
    with pytest.raises(vsm.RunError) as caught:
        call(*arguments, **options)
    return caught.value.diagnostics[0]


@pytest.mark.parametrize(
    ("values", "dtype", "long_word"),
    [
        (np.array([1.5]), "Double", "3FF8000000000000"),
        (np.array([[1.0], [-1.0]], np.float32), "Float", "3F800000BF800000"),
        (np.array([[1, 3], [2, 4]], np.int16).T, "Short", "0001000200030004"),
        (np.array([1, 0.5, 0, 0], np.float16), "Half", "3E003C0000000000"),
        (np.array([2**63 + 1], ">u8"), "ULong", "8000000000000001"),
    ],
)
def test_elements_lie_in_order_from_a_byte_offset(machine, values, dtype, long_word):
    machine.send(values, offset=24)
    assert machine.run("e 0 0 i00 i00 0 000000003 001").dump[0].endswith(long_word)
    assert np.count_nonzero(machine.get("PDM", 0, 8, dtype="ULong")) == 1
    assert machine.receive(values.size, dtype, offset=24).tolist() == values.ravel().tolist()


def test_the_whole_pdm_is_within_reach(machine):
    values = np.arange(PDM_BYTES // 8)
    machine.send(values)
    assert np.array_equal(machine.receive(len(values), "Long"), values)


@pytest.mark.parametrize("source", [COPY, UNAWAITED])
def test_each_launch_needs_its_send_and_gives_one_receive(machine, source):
    kernel = vsm.assemble(source)
    for launch in range(3):
        machine.send(np.arange(64.0) + launch, tag=0x10)
        machine.run(kernel)
        assert machine.receive(64, "Double", offset=512, tag="i02")[5] == 5 + launch
    assert fault(machine.receive, 64, "Double", offset=512, tag=2).code == "R7"
    forgotten = fault(machine.run, kernel)
    assert (forgotten.code, forgotten.line) == ("R7", 1)
    assert "`send` with `tag=0x10`" in forgotten.help
    # Neither error is lasting, and the host has freed the tag that the kernel did not wait for.
    machine.send(np.ones(64), tag="i10")
    machine.run(COPY)
    assert machine.receive(64, "Double", offset=512, tag=2).sum() == 64


def test_two_transfers_with_one_tag_give_two_receives():
    machine = vsm.Machine(host_tags=[0x10])
    machine.run(COPY * 2)
    machine.receive(1, "Long", tag=2)
    machine.receive(1, "Long", tag=2)
    assert "tag i02" in fault(machine.receive, 1, "Long", tag=2).message


def test_only_the_last_send_of_a_batch_has_the_tag(machine):
    machine.send([1])
    assert fault(machine.run, COPY).code == "R7"
    machine.send([1], tag=0x10)
    machine.send([2], offset=8, tag=0x10)
    assert fault(machine.run, COPY).code == "R3"


def test_a_snapshot_holds_the_tags_and_the_time(machine):
    machine.send([7], tag=0x10)
    sent = machine.snapshot()
    cycles = machine.run(COPY).board_cycles
    done = machine.snapshot()
    for _ in range(2):
        machine.restore(sent)
        assert machine.board_cycles == 0
        assert fault(machine.receive, 1, "Long", tag=2).code == "R7"
        machine.run(COPY)
        machine.restore(done)
        assert machine.board_cycles == cycles > 12
        assert machine.receive(1, "Long", offset=512, tag=2) == [7]


@pytest.mark.parametrize(
    ("options", "count", "error", "message"),
    [
        ({"offset": 4}, 2, ValueError, "multiple of 8, not 4"),
        ({"offset": -8}, 2, ValueError, "at least 0"),
        ({"offset": 8.0}, 2, TypeError, "`offset` is an integer"),
        ({"offset": PDM_BYTES - 8}, 4, ValueError, "do not lie within"),
        ({}, 3, ValueError, r"not 12 bytes \(3 Floats\)"),
        ({}, 0, ValueError, "not 0"),
        ({"tag": 256}, 2, ValueError, "0 to 255"),
        ({"tag": None}, 2, TypeError, "tag"),
        ({"dtype": "float"}, 2, ValueError, "did you mean `Float`"),
    ],
)
def test_a_refused_transfer_changes_nothing(options, count, error, message):
    machine, options = vsm.Machine(), {"tag": 1, "dtype": "Float"} | options
    machine.run("mvb/n64i01 $d0 $lc0")
    with pytest.raises(error, match=message):
        machine.send(np.ones(count), **options)
    with pytest.raises(error, match=message):
        machine.receive(count, **options)
    machine.run("nop; wait i01")
    assert not machine.receive(8, "Long", tag=1).any()


def test_the_time_of_a_machine_is_that_of_its_runs(machine):
    result = machine.run(SLOW)
    assert (result.cycles, result.board_cycles) == (4, SLOW_CYCLES)
    assert result.board_seconds == pytest.approx(SLOW_CYCLES / 750e6)
    assert machine.run(SLOW, hook=lambda machine, event: None).board_cycles == SLOW_CYCLES
    machine.load(SLOW)
    while machine.step():
        pass
    assert machine.step() is None
    assert machine.run("nop/5").board_cycles == 20
    fault(machine.run, SLOW + "\nnop; wait i07")  # only its one step counts
    assert machine.board_cycles == 3 * SLOW_CYCLES + 20 + 4
    assert machine.board_seconds == pytest.approx(machine.board_cycles / 750e6)


def test_a_machine_keeps_no_history_of_programs(machine):
    program = vsm.assemble(SLOW)
    machine.run(program)
    first = weakref.ref(program)
    del program
    machine.run(SLOW)
    gc.collect()
    assert first() is None


def test_a_file_with_directives_is_told_once_to_be_linked():
    source = "nop\n\t@distribute _a from_param 8 size 1 $lm0\n@collect _c to_param 24 size 1 $lm0"
    (error,) = vsm.check(source)
    assert (error.code, error.line, error.labels[0].start) == ("S38", 2, 1)
    assert "must be linked first" in error.message


def test_the_example_sums_squares_from_junk():
    example = runpy.run_path(str(EXAMPLE / "host.py"))
    batches = np.random.default_rng(1).integers(-99, 100, (3, 8192))
    totals = list(example["sums_of_squares"](vsm.Machine(dirty=True), batches))
    assert np.array_equal(totals, np.cumsum(batches**2, axis=0))
    source = "zero $lm0\nnop/2\n" + (EXAMPLE / "accumulate.vsm").read_text()
    assert vsm.check(source, hardware=True) == []

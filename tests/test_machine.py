import re
from pathlib import Path

import numpy as np
import pytest

import vsm
from tests.judge.samples import RIGHT, copying

PE, MAB = "n1c1b2m3p1", "n1c1b2m3"
ROW = "((4:1, 2_W:1))@"
COUNT = 'imm i"1" $lr0\nnop/2\n' + "iadd $lr0 $lm0 $lm0\nnop/2\n" * 3


@pytest.fixture
def machine():
    return vsm.Machine()


def payloads(machine, statement):
    return [line.split("(0x")[1][:16] for line in machine.run(statement).dump]


def test_a_layout_puts_elements_where_the_dump_finds_them(machine):
    a = np.arange(64, dtype=np.int32).reshape(4, 16)
    layout = "((4:2), (2:1, 4_PE:1, 2_W:1))@LM0"
    machine.write(layout, a, base=16)
    assert payloads(machine, "d getd $lm22n3c1b7m15p1 1") == [f"{26:08x}{27:08x}"]
    assert np.array_equal(machine.read(layout, "Int", base=16), a)
    assert np.array_equal(machine.read(layout + " / Int", base=16, shape=(3, 5)), a[:3, :5])


def test_all_pes_compute_and_state_lasts_between_runs(machine):
    layout = "((8_L2B:1, 8_L1B:1, 16_MAB:1, 4_PE:1), (4:1, 2_W:1))@"
    a = np.random.default_rng(0).integers(-999, 999, (4096, 8)).astype(np.float32)
    machine.write(layout + "LM0", a)
    machine.run("fvadd $lm0v $lm0v $nowrite")
    result = machine.run(vsm.assemble("fvmul $mauf $lm0v $ln0v", check=False))
    assert np.array_equal(machine.read(layout + "LM1", "Float"), 2 * a * a)
    assert (result.steps, result.cycles, machine.steps) == (1, 4, 2)


@pytest.mark.parametrize(
    ("memory", "at", "target"),
    [
        ("LM0", PE, "$lm4"),
        ("LM1", PE, "$ln4"),
        ("GRF0", PE, "$lr4"),
        ("GRF1", PE, "$ls4"),
        ("L1BM", "n1c1b2", "$lb4"),
        ("L2BM", "n1c1", "$lc4"),
        ("PDM", "n1", "$p4"),
        ("DRAM", "n1", "$d4"),
    ],
)
def test_get_and_set_agree_with_the_dump(machine, memory, at, target):
    machine.set(memory, 4, np.uint32([1, 2, 3, 4]), at=at)
    machine.set(memory, 4, np.uint16([5]), at=at)  # leaves the other lanes alone
    assert payloads(machine, f"d getd {target}{at} 2") == ["0005000100000002", "0000000300000004"]
    everywhere = machine.get(memory, 4, 4)
    assert everywhere[tuple(map(int, at[1::2]))].tolist() == [0x50001, 2, 3, 4]
    assert np.count_nonzero(everywhere) == 4


def test_registers(machine):
    machine.set("T", 4, np.uint64([7]))
    machine.set("MASK", 1, np.uint32([0, 15, 0, 0]))
    machine.set("BAR1", 0, np.uint32([100]))
    machine.run("linc $t $ln0v/$imr1")
    assert machine.get("LM1", 100, 4, at=PE, dtype="Long").tolist() == [0, 8, 0, 0]
    assert machine.get("ALUF", 4, at=PE, dtype="Long").tolist() == [8]
    machine.set("X", 4, np.float64([[1], [2], [3], [4]]), at=MAB)
    (row,) = machine.run(f"d getd $lx1{MAB} 1").dump
    assert re.findall(r"\((\d)\)", row) == ["1", "2", "3", "4"]
    machine.set("DAR", 3, np.uint32([9]), at="n2")
    assert machine.get("DAR", 3).tolist() == [[0], [0], [9], [0]]


@pytest.mark.parametrize(
    ("dtype", "value", "bits"),
    [
        ("Double", -2.5, 0xC004 << 48),
        ("Float", 1.5, 0x3FC0 << 48),
        ("Half", 1.0, 0x3E00 << 48),
        ("Half", 2.0**31, 0x7C00 << 48),  # far beyond numpy's half
        ("Short", -2, 0xFFFE << 48),
        ("UByte", 200, 200 << 56),
        ("BlockDouble", 1.0, 0x3FF8 << 48),
        ("BlockFloat", 1.0, 0x3FC0 << 48),
    ],
)
def test_dtypes(machine, dtype, value, bits):
    machine.set("LM0", 0, [value], at=MAB, dtype=dtype)
    assert machine.get("LM0", at=PE, dtype="ULong").tolist() == [bits]
    assert machine.get("LM0", at=PE, dtype=dtype).tolist() == [value]


def test_numpys_half_is_converted(machine):
    machine.write("((1_W:1))@LM0", np.float16([1]))
    assert machine.get("LM0", at=PE, dtype="UShort").tolist() == [0x3E00]


@pytest.mark.parametrize(
    ("dtype", "plain", "opcode", "count"),
    [
        ("BlockDouble", "Double", "dbfn $lm0v $ln0v", 4),
        ("BlockFloat", "Float", "fbfn $lm0v $ln0v", 8),
        ("BlockPseudo", "Float", "gbfn $lm0v $ln0v", 8),
        ("BlockHalf", "Half", "hbfn/9 $llm0v $lln0v", 16),
    ],
)
def test_block_floats_are_those_of_the_chip(machine, dtype, plain, opcode, count):
    values = np.random.default_rng(0).integers(-99, 100, (16, 4, count))
    machine.set("LM0", 0, values, at="n0c0b0", dtype=plain)
    machine.run(opcode)
    machine.set("GRF0", 0, values, at="n0c0b0", dtype=dtype)
    assert np.array_equal(*(machine.get(name, 0, 8, at="n0c0b0") for name in ("LM1", "GRF0")))
    assert np.array_equal(machine.get("LM1", 0, count, at="n0c0b0", dtype=dtype), values)


def test_extended_halves_are_scaled_by_their_block(machine):
    values = np.full((4, 8), 1 / 64)
    values[0, ::4] = 256
    machine.set("LM0", 0, values, at=MAB, dtype="Half")
    machine.run("hbfe/9 $llm0 $lln0")
    assert np.array_equal(machine.get("LM1", 0, 8, at=MAB, dtype="BlockHalf"), values)
    assert np.array_equal(machine.get("LM1", 0, 8, at=PE, dtype="BlockHalf"), values[1])


def test_open_levels_become_axes(machine):
    machine.set("LM0", 0, np.int32([[1], [2]])[:, None, None], at="p2")
    found = machine.get("LM0", at="n3b0m0")
    assert found[..., 0].tolist() == [[0, 0, 1, 0], [0, 0, 2, 0]]
    found[...] = 9
    assert machine.get("LM0").max() == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.get("lm0"), "did you mean `LM0`"),
        (lambda m: m.get("LM0", 4095, 2), "0 to 4095"),
        (lambda m: m.get("LM0", -1), "0 to 4095"),
        (lambda m: m.get("LM0", at="p4"), "not a location"),
        (lambda m: m.get("DRAM", 0, 1 << 28), "at most"),
        (lambda m: m.set("LM0", 0, np.zeros((3, 2)), at=MAB), "takes shape"),
        (lambda m: m.set("LM0", 0, [1.0], at=PE, dtype="BlockFloat"), "names no PE"),
        (lambda m: m.set("MASK", 0, np.uint32([0])), "entries 1 to 15"),
        (lambda m: m.read(ROW + "LM0"), "name a Dtype"),
    ],
)
def test_refusals(machine, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(machine)


def counter(machine):
    return machine.get("LM0", at=PE).item()


def test_step(machine):
    assert machine.step() is None
    machine.load("# comment\nnop/3\nd getf $r0n0c0b0m0p0 1")
    first, second = machine.step(), machine.step()
    assert first == vsm.Event(2, "nop/3", 3)
    assert (second.line, second.steps, len(second.dump)) == (3, 3, 1)
    assert machine.step() is None


def test_a_hook_sees_each_step_and_may_change_the_state(machine):
    seen = []

    def hook(running, event):
        seen.append((event.line, counter(running)))
        if event.line == 4:
            running.set("LM0", 0, np.int32([10]))

    result = machine.run(COUNT + f"d getf $m0{PE} 1 # expect=[12] / Int", hook=hook)
    assert seen == list(enumerate([0, 0, 1, 1, 11, 11, 12, 12], 1))
    assert (result.correct, result.wrong) == (1, 0)


def test_a_snapshot_can_be_restored_again_and_again(machine):
    machine.load(COUNT + "mvp/n64 $d0@0 $p0@0")
    for _ in range(3):
        machine.step()
    snapshot = machine.snapshot()
    for k in range(2):
        machine.set("DRAM", 0, [k + 1])
        while machine.step():
            pass
        assert (counter(machine), machine.get("PDM", at="n0", dtype="Long")) == (3, k + 1)
        machine.restore(snapshot)
        assert (counter(machine), machine.steps) == (1, 4)
        assert not machine.get("DRAM", dtype="Long").any()


def test_a_machine_stays_usable_after_an_error(machine):
    with pytest.raises(vsm.AssemblyError):
        machine.run(COUNT + "bad")
    with pytest.raises(vsm.RunError, match="never ends"):
        machine.run("nop; wait i01")
    machine.run(COUNT)
    assert counter(machine) == 3
    assert vsm.Machine(host_tags=[1]).run("nop; wait i01").steps == 1


def test_junk_follows_the_seed():
    one, same, other = (vsm.Machine(dirty=True, seed=s).get("GRF0", 0, 4) for s in (1, 1, 2))
    assert np.array_equal(one, same)
    assert (one != other).mean() > 0.99


def test_the_inputs_of_a_testcase(machine):
    machine.write_inputs(copying())
    machine.run(RIGHT)
    assert machine.read(ROW + "LM1", "Int").tolist() == list(range(1, 9))


def test_a_view_has_a_row_for_each_location(machine):
    machine.set("LM0", 2, np.float32([1.5, -2]), at="p1")
    rows = [line.split() for line in repr(machine.view("LM0", 2, 2)).splitlines()]
    assert rows[2:4] == [["n0c0b0m0p0", "0", "0"], ["n0c0b0m0p1", "1.5", "-2"]]
    for memory in "X", "DAR", "L1BM", "L2BM", "DRAM", "MASK", "MAUF":
        assert "n0" in repr(machine.view(memory, dtype="UInt"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: vsm.check(Path("a.vsm")),
        lambda: vsm.Machine().run(Path("a.vsm")),
        lambda: vsm.Machine().write_inputs("a.vsm"),
        lambda: vsm.Machine().read(vsm.Tensor("((1:1))@LM0", [1])),
    ],
)
def test_an_argument_of_the_wrong_kind_says_what_to_pass(call):
    with pytest.raises(TypeError, match=r"read_text|Testcase\.load|tensor\.layout"):
        call()

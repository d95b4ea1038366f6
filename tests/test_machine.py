import copy
import pickle
import re
import tracemalloc
from fractions import Fraction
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


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_machine_runs_a_known_program_whole(machine, clone):
    program = vsm.assemble("linc $lm0 $lm0\nnop/2\nd getd $lm0n0c0b0m0p0 1")
    for _ in range(2):  # the second run starts as all later ones do
        machine.run(program)
    twin = clone(machine)
    assert "0x0000000000000003" in twin.run(program).dump[0]
    assert [each.get("LM0", at=PE, dtype="Long") for each in (machine, twin)] == [2, 3]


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


def by_set(values, dtype):
    machine = vsm.Machine()
    machine.set("LM0", 0, values, at=MAB, dtype=dtype)
    return machine


def by_write(values, dtype):
    machine = vsm.Machine()
    machine.write("((2:1))@LM0", values, dtype=dtype)
    return machine


def by_testcase(values, dtype):
    machine, tensor = vsm.Machine(), vsm.Tensor("((2:1))@LM0", values, dtype=dtype)
    testcase = vsm.Testcase.from_arrays([tensor], [tensor])
    assert testcase.judge("")
    machine.write_inputs(testcase)
    return machine


every_way = pytest.mark.parametrize("store", [by_set, by_write, by_testcase])


@every_way
@pytest.mark.parametrize(
    ("values", "dtype", "bits"),
    [
        ([2**63 + 1, 1], "ULong", [2**63 + 1, 1]),
        ([2**64 - 1, 1], None, [2**64 - 1, 1]),
        ((2**53 + 1, 1.0), "Long", [2**53 + 1, 1]),
        ([np.uint64(2**60 + 1), -1], None, [2**60 + 1, 2**64 - 1]),
        ([np.uint64(3), np.int8(-1)], None, [3, 2**64 - 1]),
        ([np.array(2**60 + 1), np.float32(2)], "Long", [2**60 + 1, 2]),
        (np.array([2**64 - 1, 0], object), "ULong", [2**64 - 1, 0]),
        (np.ma.array([1, 2], mask=False), "Long", [1, 2]),
        (np.array([1, 2], ">i8"), None, [1, 2]),
        ([2**70, float("-inf")], "Double", [(1023 + 70) << 52, 0xFFF << 52]),
    ],
)
def test_values_are_stored_exactly(store, values, dtype, bits):
    assert store(values, dtype).get("LM0", 0, 2, at=PE, dtype="ULong").tolist() == bits


@every_way
@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([2**63 + 1, -1], None, "whole numbers"),
        ([2**64, 1], "ULong", "whole numbers"),
        ([2**63, 1], "Long", "whole numbers"),
        ([2**64, float("nan")], "Long", "whole numbers"),
        ([float("inf"), 1], "Long", "whole numbers"),
        ([2**53 + 1, 0.5], None, "cannot hold"),
        (np.int64([2**53 + 1, 0]), "Double", "cannot hold"),
        ([10**400, 1], "Double", "beyond the range"),
        ([1e39, 1], "Float", "infinity"),
        ([-(2.0**32) + 1, 1], "Half", "infinity"),
        ([500, 1], "E4M3", "infinity"),
        ([65536, 1], "E5M2", "infinity"),
        (np.ma.array([1, 2], mask=[0, 1]), None, "masked"),
        ([np.ma.array([1, 2], mask=[0, 1])], None, "masked"),
        ([None, 1], "Float", "not NoneType"),
        ([Fraction(1, 3), 1], "Float", "not Fraction"),
        (["1", "2"], "Int", "cannot be stored"),
        ("12", "Int", "String"),
        ("あa", None, "0 to 255"),
        ([1, 2], np.float32, "no Dtype"),
    ],
)
def test_values_that_would_change_are_refused(store, values, dtype, cause):
    with pytest.raises(ValueError, match=cause):
        store(values, dtype)


@pytest.mark.parametrize(
    ("dtype", "largest"), [("Float", 2.0**128 - 2.0**104), ("Half", 2.0**32 - 2.0**22)]
)
def test_the_largest_float_fits_but_not_in_a_block(dtype, largest):
    assert by_set([largest], dtype).get("LM0", at=PE, dtype=dtype) == largest
    with pytest.raises(ValueError, match="infinity"):
        by_set([largest], "Block" + dtype)


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int16, np.uint64])
def test_numpy_integers_do_not_wrap(machine, kind):
    n = kind(100)
    machine.set("DRAM", n, np.arange(100), at="n0")
    assert payloads(machine, "d getd $d199n0 1") == [f"{99:016x}"]
    assert machine.get("DRAM", n, n, at="n0", dtype="Long").tolist() == list(range(100))
    machine.write("$d[200:300], ((100:1))", np.arange(100), base=n)
    assert payloads(machine, "d getd $d399n0 1") == [f"{99:016x}"]
    assert machine.read("((10:1), (10:10))@DRAM", "Long", base=n, shape=kind([9, 9]))[8, 8] == 88
    assert machine.read("((200:1))@DRAM", "Long", base=n, shape=n).shape == (100,)
    one, same = (vsm.Machine(dirty=True, seed=seed).get("T", at=PE) for seed in (n, 100))
    assert one == same


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.get("LM0", 2.5), "`address` is an integer"),
        (lambda m: m.set("LM0", True, [1]), "`address` is an integer"),
        (lambda m: m.get("LM0", np.ma.array(2, mask=True)), "masked"),
        (lambda m: m.get("LM0", 0, 1.5), "`count` is an integer"),
        (lambda m: m.view("LM0", 0, 0), "`count` is at least 1"),
        (lambda m: m.get("LM0", at=None), "`at` is text"),
        (lambda m: m.write("((1:1))@DRAM", [1], base=0.5), "`base` is an integer"),
        (lambda m: m.write("((1:1))@DRAM", [1], base=2**64), "addresses in DRAM"),
        (lambda m: m.write("$lm[0:2], ((1:1))@LM1", [1]), "two memories"),
        (lambda m: m.read(ROW + "LM0", "Int", shape=(2.5,)), "`shape` is an integer"),
        (lambda m: m.read(ROW + "LM0", "Int", shape=()), "for shape"),
        (lambda m: m.run("nop", hook=0), "`hook` is a function"),
        (lambda m: m.restore(m), "a Snapshot"),
        (lambda m: vsm.Machine(dirty=True, seed=None), "`seed` is an integer"),
        (lambda m: vsm.Machine(dirty="no"), "`dirty` is True or False"),
        (lambda m: vsm.Machine(host_tags=[999]), "0 to 255"),
        (lambda m: vsm.Machine(host_tags=[-1]), "0 to 255"),
        (lambda m: vsm.Machine(host_tags=["10"]), "not a tag"),
        (lambda m: vsm.Machine(host_tags=b"i10"), "a list"),
        (lambda m: copying().judge("", enable_set="no"), "`enable_set`"),
        (lambda m: copying(suffix=None), "`suffix` is text"),
        (lambda m: vsm.Testcase.from_arrays([], [np.zeros(2)]), "lists of Tensor"),
        (lambda m: vsm.Testcase.from_arrays([], iter([])), "at least one output"),
        (lambda m: vsm.Testcase.from_arrays([], [vsm.Tensor(ROW + "LM0", [1], atol=None)]), "atol"),
    ],
)
def test_arguments_are_refused_by_name(machine, call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(machine)


@pytest.mark.parametrize("tags", [["i10"], "i10", [16], np.uint8([16])], ids=repr)
def test_host_tags_are_numbers_or_spelled_as_in_a_program(tags):
    assert vsm.Machine(host_tags=tags).run("nop; wait i10").steps == 1
    with pytest.raises(vsm.RunError):
        vsm.Machine(host_tags=tags).run("nop; wait i0a")


def test_a_hook_that_is_false_is_called(machine):
    class Log(list):
        def __call__(self, machine, event):
            self.append(event.line)

    machine.run("nop\nnop", hook=(log := Log()))
    assert log == [1, 2]


def test_a_late_refusal_leaves_the_memory_as_it_was(machine):
    values = np.append(np.ones(299_999), 1e39)
    with pytest.raises(ValueError, match="infinity"):
        machine.set("DRAM", 0, values, at="n0", dtype="Float")
    with pytest.raises(ValueError, match="infinity"):
        machine.write("((150000:1, 2_W:1))@DRAM", values, dtype="Float")
    with pytest.raises(ValueError, match="same place"):
        machine.write("((2:149999, 150000:1))@DRAM", values)
    assert not machine.get("DRAM").any()


@pytest.mark.parametrize("kind", [np.float32, np.uint8])
def test_a_large_tensor_needs_a_few_times_its_size(machine, kind):
    lanes, dtype = 8 // kind().itemsize, {np.float32: "Float", np.uint8: "UByte"}[kind]
    rows = np.random.default_rng(0).integers(0, 256, (lanes, 1 << 20), np.uint8).astype(kind)
    layout, flat = f"(({lanes}_W:1), ({1 << 20}:1))@DRAM", rows.T.ravel()

    def frugal(function, *arguments, **named):
        tracemalloc.start()
        try:
            return function(*arguments, **named)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 8 * rows.nbytes

    machine.write(layout, np.zeros_like(rows))  # so that the chip's own memory is not counted
    frugal(machine.write, layout, rows)
    assert np.array_equal(frugal(machine.get, "DRAM", 0, flat.size, at="n0", dtype=dtype), flat)
    frugal(machine.set, "DRAM", 0, flat[::-1], at="n0")
    assert np.array_equal(frugal(machine.read, layout, dtype), rows[::-1, ::-1])


def test_no_values_are_not_blamed_on_the_address():
    with pytest.raises(ValueError, match="no values"):
        vsm.Machine().set("LM0", 0, [], dtype="Float")

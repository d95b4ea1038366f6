import lzma

import numpy as np
import pytest

import vsm
from tests.judge.samples import ACCEPTED, HERE, OUTPUT, RIGHT, WRONG, codes, copying, text_of
from vsm.judge.blocks import inconsistencies
from vsm.text import limits
from vsm.text.source import Source

ZERO = "0" * 16
# Payloads worked out from the bit layouts, with their values.
DTYPES = {
    "ULong": ("FFFFFFFFFFFFFFFE", [2**64 - 2]),
    "Long": ("8000000000000001", [1 - 2**63]),
    "UInt": ("FFFFFFFF00000002", [2**32 - 1, 2]),
    "Int": ("FFFFFFFF00000002", [-1, 2]),
    "UShort": ("FFFF000180000000", [65535, 1, 32768, 0]),
    "Short": ("FFFF000180000000", [-1, 1, -32768, 0]),
    "UByte": ("FF01800000000007", [255, 1, 128, 0, 0, 0, 0, 7]),
    "Byte": ("FF01800000000007", [-1, 1, -128, 0, 0, 0, 0, 7]),
    "Double": ("C004000000000000", [-2.5]),
    "Float": ("3FC00000FF800000", [1.5, -np.inf]),
    "Half": ("3E003CBC7E00C000", [1.0, 0.68359375, np.inf, -2.0]),
    "E4M3": ("38017E7F78C00800", [1.0, 2**-9, 448.0, np.inf, 256.0, -2.0, 2**-6, 0.0]),
    "E5M2": ("3C017B7CFCC00400", [1.0, 2**-16, 57344.0, np.inf, -np.inf, -2.0, 2**-14, 0.0]),
}


def judged(*pairs):
    return vsm.Testcase(text_of(*pairs)).judge("")


def indices(count):
    return ",".join(f"[{k}]" for k in range(count))


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_is_decoded(dtype):
    payload, values = DTYPES[dtype]
    comment = f"{values} / {dtype} @{indices(len(values))}"
    assert judged((payload, comment)).correct == len(values)
    wrong = judged((ZERO, comment)).mismatches
    assert [(m.lane, m.expected) for m in wrong] == [(k, v) for k, v in enumerate(values) if v]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_is_written_and_read_back(dtype):
    payload, values = DTYPES[dtype]
    tensor = vsm.Tensor("((8_W:1))@LM1", np.array(values), dtype=dtype, base=4)
    testcase = vsm.Testcase.from_arrays([tensor], [tensor])
    assert f"d set $ln4 1 {payload} # values={values} / {dtype} @" in testcase.text
    (back,) = testcase.outputs
    assert (back.values.tolist(), back.dtype, back.base) == (values, dtype, 4)


@pytest.mark.parametrize(
    ("payload", "comment", "wrong"),
    [
        # All zeros are one value, and all infinities of one sign.
        ("8000000000000123", "[0.0, -0.0] / Float @[0],[1]", 0),
        ("7FC00001FF800002", "[inf, -inf] / Float @[0],[1]", 0),
        ("3F800000FF800000", "[inf, inf] / Float @[0],[1] atol=1 rtol=1", 2),
        ("7F8000007F800000", "[1.0, 1e38] / Float @[0],[1] rtol=0.5", 2),
        ("7F00000000000000", "[1.0] / E4M3 @[0]", 1),
        # Either tolerance is enough, and its bound is inside. The payload is 10, 100.
        ("4120000042C80000", "[11.0, 104.0] / Float @[0],[1]", 2),
        ("4120000042C80000", "[11.0, 104.0] / Float @[0],[1] atol=1", 1),
        ("4120000042C80000", "[11.0, 104.0] / Float @[0],[1] rtol=0.04", 1),
        ("4120000042C80000", "[11.0, 104.0] / Float @[0],[1] atol=1 rtol=0.04", 0),
        ("4120000000000000", "[20.0] / Float @[0] rtol=0.5", 0),
        ("4120000000000000", "[5.0] / Float @[0] rtol=0.5", 1),
        ("0000000A00000064", "[11, 104] / Int @[0],[1] atol=1", 1),
        ("FFFFFFFFFFFFFFFF", f"[{2**64 - 2}] / ULong @[0]", 1),
        ("FFFFFFFFFFFFFFFF", "[-1] / ULong @[0]", 1),
        # Only lanes with both a value and an index count.
        ("0000000100000002", "[1, 9] / Int @[0]", 0),
        ("0000000100000002", "[1] / Int @[0],[1]", 0),
        ("61202F2022230A21", r'"a / \"#\n!" / String @' + indices(8), 0),
        ("5C71E90000000000", r'"\q\xe9" / String @' + indices(3), 0),
        ("6178000000000000", '"aw" / String @[0],[1] atol=5', 1),
    ],
)
def test_comparison(payload, comment, wrong):
    verdict = judged((payload, comment))
    assert (verdict.wrong, verdict.accepted) == (wrong, not wrong)


def test_mismatches_are_in_row_major_order_and_in_the_vendors_words():
    verdict = judged((ZERO, "[1.5, 2.0] / Float @[1,0],[0,1]"))
    assert list(map(str, verdict.mismatches)) == [
        "RESULT MISMATCH: pos=(0, 1) actual=0.0 expected=2.0 error=-2.0",
        "RESULT MISMATCH: pos=(1, 0) actual=0.0 expected=1.5 error=-1.5",
    ]
    (mismatch,) = judged(("78" + ZERO[2:], '"w" / String @[7]')).mismatches
    assert str(mismatch) == "RESULT MISMATCH: pos=7 actual='x' expected='w'"


def test_every_output_block_is_checked_against_its_own_lines():
    text = text_of((ZERO, "[1] / Long @[0]"), ("0" * 15 + "1", "[1] / Long @[0]"))
    verdict = vsm.Testcase(text.replace("d getd $ln2", "# second\nd getd $ln2")).judge("")
    (mismatch,) = verdict.mismatches
    assert (mismatch.output, mismatch.location, verdict.correct) == (0, "$ln0n0c0b0m0p0", 1)


def test_each_line_has_its_own_tolerance():
    verdict = judged((ZERO, "[1] / Long @[0] atol=1"), (ZERO, "[1] / Long @[1]"))
    assert [m.index for m in verdict.mismatches] == [(1,)]


def test_repeated_and_ragged_indices_hide_nothing():
    verdict = judged((ZERO, "[1, 0] / Int @[0,5],[0,5]"), (ZERO, "[0] / Int @[3,0]"))
    assert str(verdict) == "2 value(s) correct, but 1 value(s) mismatch"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(OUTPUT + "\n", ""),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\t\n"),
        lambda text: text.replace("\nd ", "\n  d\t"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "\n".join(line for line in text.split("\n") if "(0)" not in line),
    ],
    ids=["2024", "crlf", "blanks", "indented", "bom", "no headers"],
)
def test_other_spellings_of_a_testcase(change):
    testcase = vsm.Testcase(change(copying().text))
    assert str(testcase.judge(RIGHT)) == ACCEPTED
    assert [m.index for m in testcase.judge(WRONG).mismatches] == [(6,), (7,)]


def test_score_and_bytes():
    solution = "# é\n  lpassa  $lm0v $ln0v ! note\n\nnop/3\t\nmvp/n64 $d0@0 $lc0@0.0 # x\n"
    size = len("lpassa  $lm0v $ln0v\nnop/3\nmvp/n64 $d0@0 $lc0@0.0")
    assert str(copying().judge(solution)) == f"ACCEPTED!! score=5 j=4 m=1 bytes={size}"


def test_a_suffix_runs_after_the_solution_and_is_not_scored():
    testcase = copying(suffix="lpassa $lr0v $ln0v # moves the answer")
    verdict = testcase.judge("lpassa $lm0v $lr0v\nnop")
    assert (verdict.accepted, verdict.score, verdict.diagnostics) == (True, 2, ())
    assert testcase.judge("").wrong == 8


def test_a_hazard_across_the_boundary_is_a_warning():
    verdict = copying(suffix="lpassa $lr0v $ln0v").judge("lpassa $lm0v $lr0v")
    assert (verdict.accepted, codes(verdict.diagnostics)) == (True, ["W6"])


def test_a_broken_suffix_is_the_testcases_fault():
    testcase = copying(suffix="nop\nbad")
    with pytest.raises(vsm.InputError) as caught:
        testcase.judge(RIGHT)
    assert caught.value.diagnostics[0].line == testcase.text.split("\n").index("bad") + 1


def test_data_lines_of_a_solution_are_dropped_with_a_warning():
    solution = "d set $ln6 1 0000000700000008\n" + WRONG + "d getd $ln6n0c0b0m0p0 1"
    plain = copying().judge(solution)
    assert (plain.wrong, plain.dump, codes(plain.diagnostics)) == (2, [], ["W5"])
    kept = copying().judge(solution, enable_get=True, enable_set=True)
    assert (kept.status, kept.accepted, kept.wrong) == ("invalid", False, 0)
    assert "(0x0000000700000008)" in kept.dump[0]


def test_a_solution_cannot_load_its_answer_with_an_r_line():
    testcase = vsm.Testcase.from_arrays([], [vsm.Tensor("((1:1))@DRAM", [5])])
    assert testcase.judge("r 0 000000000 001 0000000000000005", enable_set=True).wrong == 1


def test_dirty_exposes_reliance_on_zeros():
    solution = "ladd $lm0v $lr0v $ln0v"
    assert copying().judge(solution)
    assert not copying().judge(solution, dirty=True)
    assert copying().judge(RIGHT, dirty=True)


def test_statuses():
    testcase = copying()
    verdicts = map(testcase.judge, [RIGHT, "", "lpasa $lm0v $ln0v", testcase.text])
    assert [(v.status, v.score) for v in verdicts] == [
        ("accepted", 1),
        ("wrong", 0),
        ("rejected", None),
        ("rejected", None),
    ]
    faulted = testcase.judge("lpassa $mauf $ln0v")
    assert str(faulted).startswith("faulted: line 1: ")


def test_nothing_runs_after_a_wait_that_never_ends():
    late, early = (copying().judge(s) for s in (RIGHT + "nop; wait i01", "nop; wait i01\n" + RIGHT))
    assert (late.accepted, early.wrong) == (True, 8)
    assert "R7" in codes(late.diagnostics)


def test_a_solution_may_be_pasted_into_a_copy_of_the_testcase():
    testcase = copying()
    assert testcase.judge(testcase.text.replace(HERE, f"{HERE}\n{RIGHT}"))


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        (HERE, "", "J1", 0),
        (HERE, HERE.replace(" ", "\xa0"), "J1", 7),
        (OUTPUT, HERE, "J1", 8),
        (f"{HERE}\n{OUTPUT}", f"{OUTPUT}\n{HERE}", "J1", 7),
        ("d set $lm2 1 0", "d set $lm2 1 x", "S26", 3),
        ("d set $lm2 ", "d set $lm4096 ", "S36", 3),
        ("d set $lm2 1 0000000300000004", "nop", "J3", 3),
        ("$ln2n0c0b0m0p0", "$ln2n0c0b0m0", "J3", 11),
        ("$ln2n0c0b0m0p0", "$ln2n0c0b0m0p4", "S36", 11),
        ("expect=[3, 4]", "expect=[3, x]", "J2", 11),
        ("expect=[3, 4]", "expect=[3, nan]", "J2", 11),
        ("expect=[3, 4]", "expect=[3, " + "9" * 400 + "]", "J2", 11),
        ("expect=[3, 4]", "expect=[__import__('os').getpid()]", "J2", 11),
        ("expect=[3, 4] / Int", "expect=[3, 4] / Integer", "J2", 11),
        ("expect=[3, 4] / Int", "expect=[3, 4] / Long", "J2", 11),
        ("expect=[3, 4] / Int @[2]", "expect=[3, 4] / Int @[999999999]", "J2", 11),
        (" # expect=[3, 4] / Int @[2],[3]", "", "J2", 11),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_testcase_is_refused_when_it_is_loaded(old, new, code, line):
    with pytest.raises(vsm.InputError) as caught:
        vsm.Testcase(copying().text.replace(old, new), "t.vsm")
    first = caught.value.diagnostics[0]
    assert (first.file, first.code, first.line) == ("t.vsm", code, line)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("", "", []),
        ("0000000300000004", "0000000300000005", [3]),
        ("d set $lm6", "d set $lm8", [5]),
        ("@LM1", "@LM0", [9]),
    ],
)
def test_comments_and_headers_are_compared_with_their_lines(old, new, lines):
    assert [
        each.line for each in inconsistencies(Source(copying().text.replace(old, new)))
    ] == lines


def test_xz_files(tmp_path):
    path, data = tmp_path / "t.vsm.xz", copying().text.encode()
    copying().save(path)
    assert lzma.decompress(path.read_bytes()) == data
    path.write_bytes(lzma.compress(data[:500]) + lzma.compress(data[500:]))  # as `cat` joins them
    assert vsm.Testcase.load(path).text.encode() == data
    path.write_bytes(lzma.compress(data)[:-20])
    with pytest.raises(vsm.InputError, match="cut short"):
        vsm.Testcase.load(path)


@pytest.mark.parametrize("memory", ["LM0", "LM1", "GRF0", "GRF1", "L1BM", "L2BM", "DRAM"])
def test_a_tensor_may_lie_in_any_memory(memory):
    given, other = (
        vsm.Tensor(f"((2_L2B:2), (3:1, 2_W:1))@{memory}", np.float32(values).reshape(2, 5), base=8)
        for values in (range(10), [*range(9), 0])
    )
    assert vsm.Testcase.from_arrays([given], [given]).judge("").correct == 10
    verdict = vsm.Testcase.from_arrays([given], [other]).judge("")
    assert [m.index for m in verdict.mismatches] == [(1, 4)]


def test_strings_and_tolerances_survive_writing():
    text = "".join(map(chr, range(256)))
    tensors = [
        vsm.Tensor("((32:1, 8_W:1))@LM0", text),
        vsm.Tensor("((1:1))@LM1", [1.0], atol=1e-5, rtol=0.25),
    ]
    testcase = vsm.Testcase.from_arrays(tensors, tensors)
    assert testcase.judge("").correct == 257
    string, number = testcase.outputs
    assert (string.values, number.atol, number.rtol) == (text, 1e-5, 0.25)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (vsm.Tensor("((1:1))@LM0", [np.nan]), "NaN"),
        (vsm.Tensor("((1:1))@LM0", [256], dtype="UByte"), "0 to 255"),
        (vsm.Tensor("((1:1))@LM0", [2.0**63], dtype="Long"), "whole numbers"),
        (vsm.Tensor("((1:1))@LM0", [0.5], dtype="Int"), "whole numbers"),
        (vsm.Tensor("((1:1))@LM0", [1], dtype="float"), "did you mean `Float`"),
        (vsm.Tensor("((1:1))@LM0", [1j]), "name a Dtype"),
        (vsm.Tensor("((1:1))@LM0", [1], atol=-1), "tolerance"),
        (vsm.Tensor("((2_W:2))@LM0", np.int16([1, 2])), "first lanes"),
    ],
)
def test_arrays_that_do_not_fit(tensor, cause):
    with pytest.raises(ValueError, match=cause):
        vsm.Testcase.from_arrays([], [tensor])


@pytest.mark.parametrize(
    "comment",
    ["[] / Int", "[] / Int @[0]", '"" / String @[0]', "[1.0] / Double @[0] atol=inf"],
)
def test_a_testcase_that_checks_no_value_is_broken(comment):
    with pytest.raises(vsm.InputError, match="checks no value"):
        vsm.Testcase(text_of((ZERO, comment)))
    assert judged((ZERO, comment), (ZERO, "[1] / Long @[1]")).wrong == 1


def warned(text):
    return [(each.code, each.line) for each in inconsistencies(Source(text))]


@pytest.mark.parametrize("lost", [[10], [11], [13], [12, 13]], ids=str)
def test_outputs_that_have_lost_lines(lost):
    lines = [text for n, text in enumerate(copying().text.split("\n"), 1) if n not in lost]
    assert ("J6", 9) in warned("\n".join(lines))


def test_other_gaps_in_the_outputs():
    text = copying().text
    assert warned(text.replace("expect=[3, 4]", "expect=[3]")) == [("J6", 9)]
    assert warned(text.replace("expect=[7, 8]", "expect=[]")) == [("J6", 9)]
    assert warned(text + "# ======= Out(1): ((1:1))@LM0 / Long =======") == [("J6", 14)]


@pytest.mark.parametrize("count", [7, 5, 1])
def test_padding_is_no_gap(count):
    text = copying(np.arange(count, dtype=np.int32)).text
    assert warned(text) == []
    assert codes(inconsistencies(Source(text[: text.rindex("d getd")]))) == ["J6"]


@pytest.mark.parametrize(
    ("first", "second", "lines"),
    [
        ("atol=1 rtol=2", "atol=1.0 rtol=2", []),
        ("", "atol=0", []),
        ("rtol=2 atol=1", "rtol=2 atol=1", [5]),
        ("atol=1", "", [6]),
    ],
)
def test_tolerances_that_the_vendor_would_drop(first, second, lines):
    text = text_of((ZERO, f"[0] / Long @[0] {first}"), (ZERO, f"[0] / Long @[1] {second}"))
    text = text.replace(ZERO, ZERO + " # values=[0] / Long @[0]")
    assert warned(text) == [("J7", line) for line in lines]


@pytest.mark.parametrize("indexed", [False, True])
def test_indices_run_on_through_a_long_block(indexed):
    count = 10_000
    lines = (
        f"d getd $d{k}n0 1 # expect=[{int(k == count - 1)}] / Long" + f" @[{k}]" * indexed
        for k in range(count)
    )
    (wrong,) = vsm.Testcase("\n".join([HERE, *lines])).judge("").mismatches
    assert (wrong.index, wrong.line, wrong.location) == ((count - 1,), count + 1, "$d9999n0")


def test_a_tolerance_given_twice_is_refused():
    with pytest.raises(vsm.InputError, match="twice"):
        judged((ZERO, "[0] / Long @[0] atol=1 atol=2"))


def test_a_comment_of_the_suffix_stays_a_comment():
    assert copying(suffix="nop # \x0czero $ln0v").judge(RIGHT)


def test_writing_stops_at_the_size_of_a_file(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    with pytest.raises(vsm.InputError, match="would be larger"):
        copying()

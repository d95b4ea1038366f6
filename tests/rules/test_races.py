import pytest

import vsm


def races(source):
    found = vsm.check(source.replace(" | ", "\n"), hardware=True)
    return [each for each in found if each.code in ("W2", "W3", "W8")]


IN, OUT = "mvb2/n64i01 $d0 $lc0", "mvp/n64i02 $lc0@.0 $d0"
USE = "nop; wait i01 | l2bmb $lc0 $lb0"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"{IN} | l2bmb $lc0 $lb0 | l2bmb $lc0 $lb64", ["W2"]),
        (f"{IN} | nop/500 | l2bmb $lc0 $lb0", ["W2"]),  # time proves nothing
        (f"{IN} | nop; wait i02 | l2bmb $lc0 $lb0", ["W2"]),
        (f"{IN} | l2bmb $lc0 $lb0; wait i01", []),
        (f"{IN} | mvp/n64 $lc0@2.1 $p0@0", ["W2", "W8"]),
        (f"{IN} | mvb2/n64 $d0 $lc64", ["W8"]),
        ("mvp/n64 $d0@0 $p0@0 | mvp/n64 $p0@1 $d0@1", ["W8", "W8"]),
        ("mvp/n128 $d0@0 $p524224@0 | mvp/n64 $p0@0 $d0@1", ["W2", "W8"]),
        ("mvb/n64 $d0 $lc0 | mvp/n64 $p0@3 $d16@3", ["W8", "W8"]),  # 16 long words of each DRAM
        ("mvb/n128 $d0 $lc0 | mvp/n64 $p0@3 $d16@3", ["W3", "W8"]),
        (f"{OUT} | mvb/n64 $p0@0 $lc0", ["W3", "W8"]),
        (f"{OUT} | nop; wait i02 | mvb/n64 $p0@0 $lc0", ["W8"]),
        ("mvp/n64 $p0@0 $p0@1 | mvp/n64i01 $p0@1 $p0@2 | nop; wait i01", ["W2"]),
        ("mvb/n64i01 $di0 $lc0 | l2bmdars $lc64@.0 $dar0; l2bmdarw | nop; wait i01", ["W3"]),
        ("mvp/n64 $p0@0 $di0@0 | mvp/n64i01 $p0@0 $di1@0 | nop; wait i01", []),
        ("mvp/n4096i01 $d0@0 $p0@0", ["W8"]),
        ("mvp/n4096i01 $d0@0 $p0@0 | e 0 0 i00 i01 0 0 1", []),
        ("mvp/n4096i01 $d0@0 $p0@0 | e 0 0 i00 i00 0 0 1", ["W2"]),
    ],
)
def test_missing_waits(source, expected):
    assert [each.code for each in races(source)] == expected


@pytest.mark.parametrize(
    ("earlier", "covered"),
    [
        ("mvp/n128 $p0@0 $lc0@0.0", True),
        ("mvp/n128 $p0@1 $lc0@1.0", True),
        ("mvp/n64p3 $p0@0 $lc0@0.0", True),
        ("mvp/n128p0 $p0@0 $lc0@0.0", False),  # a lower priority
        ("mvp/n192 $p0@0 $lc0@0.0", False),  # longer
        ("mvp/n128 $d0@0 $lc0@0.0", False),  # another form
        ("mvp/n4096 $p0@1 $lc4096@1.1 | mvp/n128 $p0@1 $lc0@1.0", False),  # held up
    ],
)
def test_a_wait_covers_the_earlier_mvs_of_its_batch(earlier, covered):
    priority = "p1" if "p0 " in earlier else ""
    found = races(f"{earlier} | mvp/n128i01{priority} $p512@0 $lc0@0.1 | {USE}")
    assert ("W2" not in [each.code for each in found]) == covered


def test_a_wait_does_not_cover_later_mvs():
    (found,) = races(f"mvp/n64i01 $p0@0 $lc64@0.0 | mvp/n64 $p0@0 $lc0@0.0 | {USE}")
    assert [label.line for label in found.labels] == [4, 2]


def test_a_batch_gets_one_warning_whose_advice_mends_it():
    batch = [f"mvp/n64 $p0@0 $lc{64 * k}@0.0" for k in range(4)]
    readers = [f"l2bmb $lc{64 * k} $lb{64 * k}" for k in range(4)]
    for rest in readers, []:
        (found,) = races(" | ".join(batch + rest))
        assert "the MV on line 4 a tag" in found.help
        assert not races(" | ".join([*batch[:3], batch[3].replace(" ", "i01 ", 1), USE, *rest]))

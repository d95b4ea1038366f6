import pytest

import vsm
from vsm.assembler.program import listing_of
from vsm.rules.timing import board_cycles, estimate_text


def listing(*lines):
    return listing_of(vsm.assemble("\n".join(lines), check=False))


def cycles(*lines):
    return board_cycles(listing(*lines))


# Long words per cycle, from the manual's section on each form (SDM 3.5.8.2 - 3.5.8.25).
RATES = {
    16: """mvp $p0@1 $d0@1; mvp $p0@1 $lc0@1.0; mvp $lc0@1.0 $p0@1; mvp $d0@1 $lc0@1.1;
        mvp $lc0@1.1 $d0@1; mvp $p0 $lc0@.0; mvp $lc0@.0 $p0; mvp $d0 $lc0@.1; mvp $lc0@.1 $d0;
        mvb2 $d0 $lc0; mvr2ffadd $lc0 $d0; mvr2ffadd $lc0@2 $p0@2; mvb4 $d0 $lc0;
        mvr4ffadd $lc0 $d0""",
    8: """mvp $p0@0 $d0@1; mvp $d0@1 $p0@1; mvp $p0@0 $lc0@1.0; mvp $lc0@1.0 $p0@0;
        mvp $d0@0 $lc0@1.1; mvp $lc0@1.1 $d0@0; mvp $p0@0 $p0@1; mvb $p0@3 $lc0;
        mvrffadd $lc0 $p0@3; mvd $p0@3 $d0; mvd $d0 $p0@3""",
    4: "mvp $d0@0 $p0@1",
    32: "mvb $d0 $lc0; mvrffadd $lc0 $d0",
    1: "mvd $p0@3 $lc0; mvd $lc0 $p0@3",
}


@pytest.mark.parametrize(
    ("form", "rate"), [(f.strip(), rate) for rate, forms in RATES.items() for f in forms.split(";")]
)
def test_an_mv_alone_takes_size_over_rate(form, rate):
    assert cycles(form.replace(" ", "/n1024 ", 1)) == 1024 // rate


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mvp/n128 $d16@3 $lc64@1.0", 16),
        ("mvb/n128 $d32 $lc0", 4),
        ("mvb4/n128 $d0 $lc0", 8),
        ("mvr4liadd/n64 $lc0 $d0", 4),
        ("mvrliadd/n64 $lc0 $d0", 2),
        ("mvd/n64 $p0@1 $lc0", 64),
        ("mvd/n128 $d0 $p64@0", 16),
        ("mvp/n64nd3 $di5@2 $lc0@0.0", 8),
    ],
)
def test_worked_examples(line, expected):
    assert cycles(line) == expected


LONG = "mvp/n1600i01 $d0@0 $lc0@0.0"  # 100 cycles


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], 0),
        (["zero $lr0", "nop/3", "d get $lr0n0c0b0m0p0 1"], 16),
        ([LONG, "nop/10"], 100),  # PE steps overlap it
        ([LONG, "nop/30"], 120),
        (["nop/2", LONG], 108),
        ([LONG, "nop; wait i01", "nop"], 108),
        ([LONG, "nop/30", "nop; wait i01"], 124),  # it has long finished
        ([LONG, "nop; wait i02"], 100),  # the host's tag
        ([LONG, "nop; wait i01", "mvp/n1600 $d0@1 $lc0@1.0"], 204),  # a wait holds MVs up too
        ([LONG, "mvp/n1600 $d0@1 $lc0@1.0"], 108),  # other memories: only the issue slot
        ([LONG, "mvp/n1600 $p0@0 $lc0@0.1"], 108),
        ([LONG, "mvp/n1600 $p0@0 $lc0@0.0"], 200),  # the same L2BM
        ([LONG, "mvp/n1600 $di0@0 $lc0@0.1"], 200),  # the same DRAM
        ([LONG, "mvb/n1600 $d0 $lc0"], 150),
        ([LONG, "e 0 0 i00 i01 0 0 1", "nop"], 104),  # so does a line of the host
        (["mvnop", "mvnop", "mvnop", "nop"], 20),  # one MV slot for two steps
        (["mvnop", "nop/2", "mvnop", "nop/2"], 16),
    ],
)
def test_overlap_waits_and_competition(lines, expected):
    assert cycles(*lines) == expected


@pytest.mark.parametrize(("mode", "slot"), [("flat", 8), ("auto-stride", 12)])
def test_the_mode_sets_the_distance_of_mv_slots(mode, slot):
    assert vsm.assemble("mvnop\nmvnop\nmvnop\nnop", mode=mode).board_cycles == 2 * slot + 4


def test_the_text_is_marked_as_an_estimate():
    assert estimate_text(12) == "on a board an estimated 12 cycles, 0.016 us"
    assert "1,500,000 cycles, 2,000 us" in estimate_text(1_500_000)

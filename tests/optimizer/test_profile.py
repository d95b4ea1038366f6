import json

import pytest
from hypothesis import given

import vsm
from tests.generator import Generator, seeds

SOURCE = """\
linc $lm0v $ln0v; fvfma $lr0v $ls0v $lr0v $ls8v
nop/5
linc $ln0v $lr16  # <b>
nop
mvnop
"""


def test_grid_shares_and_nops():
    found = vsm.profile(SOURCE)
    assert (found.score, found.steps, found.legal) == (9, 8, True)
    assert found.lines[0].units == {"ALU": "linc", "MAU": "fvfma"}
    assert {unit: n for unit, n in found.busy.items() if n} == {"ALU": 2, "MAU": 1, "MV": 1}
    assert [str(nop) for nop in found.nops] == ["H9: lines 1 and 3; 3 can go", "can go"]
    assert (found.unit_pressure, found.critical_path, found.lower_bound) == (2, 2, 3)


# The manual's FLOP per cycle and MAU (SDM 1.4).
@pytest.mark.parametrize(
    ("opcode", "flops"),
    [
        ("dmfmau $lx", 16),
        ("fmfma $lx", 64),
        ("gmfma $lx", 128),
        ("hmfma $lx", 512),
        ("dvfmad $t", 4),
        ("fvfma $t", 16),
        ("hvfma $t", 32),
    ],
)
def test_flops(opcode, flops):
    found = vsm.profile(f"{opcode} $lr0v $ls0v $ln0v")
    assert found.flops == flops * 4 * 1024
    assert (found.flops == found.peak_flops) == ("$lx" in opcode)


def test_the_rate_counts_the_time_of_mvs():
    found = vsm.profile("mvp/n4096i01 $d0@0 $lc0@0.0\nfvmul $lm0v $lm0v $ln0v; wait i01")
    assert found.board_cycles == 4096 // 16 + 4
    assert "(0.0945 TFLOPS)" in str(found)


def test_missing_nops_are_no_error():
    found = vsm.profile("linc $lm0v $lr0\nlinc $lr0 $ls0")
    assert (found.legal, found.score, found.lower_bound) == (False, 2, 4)


def with_nops(lines, counts):
    return "\n".join(f"nop/{counts[n]}" if n in counts else line for n, line in enumerate(lines, 1))


@given(seeds)
def test_spare_nops_can_all_go_and_no_needed_one_can(chance):
    lines = "\nnop/3\n".join(Generator(chance).lines(10)).split("\n")
    nops = vsm.profile("\n".join(lines)).nops
    counts = {nop.line: nop.needed for nop in nops}
    assert vsm.check(with_nops(lines, counts)) == []
    for nop in nops:
        if nop.needed and nop.rule != "DAR":
            assert vsm.check(with_nops(lines, counts | {nop.line: nop.needed - 1})), (lines, nop)


def test_a_nop_that_hides_h1_from_the_vendor_is_needed():
    (nop,) = vsm.profile("zero $lr0\nnop\nl2bm@3 $lb0 $lc128\nmvp/n64 $lc128@.0 $d0").nops
    assert (nop.needed, nop.rule) == (1, "H1")


def test_views(cli):
    table = cli("profile", "-", stdin=SOURCE).stdout.splitlines()
    assert table[0].split() == ["line", "ALU", "MAU", "MV", "nops"]
    assert table[1].split() == ["1", "linc", "fvfma", "."]
    assert "nops: 6, of which 4 can go" in table
    assert json.loads(cli("profile", "-", "--json", stdin=SOURCE).stdout)["nops"][0]["reader"] == 3
    html = vsm.profile(SOURCE, name="<b>x")._repr_html_()
    assert "&lt;b&gt;x" in html and "fvfma" in html

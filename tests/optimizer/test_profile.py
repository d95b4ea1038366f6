import json
import re

import pytest
from hypothesis import assume, given, settings

import vsm
from tests.generator import Generator, seeds
from tests.judge.samples import copying
from vsm.optimizer.profile.report import grid
from vsm.optimizer.schedule import shorten
from vsm.text.source import Source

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
    assert table[0].split() == ["line", "ALU", "MAU", "MV", "notes"]
    assert table[1].split() == ["1", "linc", "fvfma", "."]
    assert "nops: 6, of which 4 can go" in table
    assert json.loads(cli("profile", "-", "--json", stdin=SOURCE).stdout)["nops"][0]["reader"] == 3
    html = vsm.profile(SOURCE, name="<b>x")._repr_html_()
    assert "&lt;b&gt;x" in html and "fvfma" in html


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("linc $lr0v $ls0v\nfvpassa $lm0v $ln0v", "2 fits"),
        ("linc $lr0v $ls0v\nfvpassa $lr8v $ln0v", "2 needs the read port of GRF0"),
        ("linc $lr0v $ls0v\nfvpassa $lr0v $ls8v", "2 needs the write port of GRF1"),
        ('imm f"1" $ls0v\nfvpassa $lm0v $ln0v', "2 needs the port of LM0"),
        ("linc $lr0v $ls0v\nfvpassa $ls0v $ln0v", "2 reads GRF1 of line 1"),
        ("linc $lr0v $nowrite\nfvpassa $aluf $ln0v", "2 reads $aluf of line 1"),
        ("zero $t\nlinc $lr0v $ls0v\nfvpassa $lm0v $lr0v", "3 overwrites GRF0 of line 2"),
        ("zero $t\nlinc $lm0v $ls0v\nfvpassa $lr0v $lm8v", "3 would break H9 with line 2"),
        ("zero $t\nfvpassa $lr0v $nowrite\nlinc $mauf $ls0v", "2 forwards its result"),
        # A later expression that only lacks a port says more than the next one.
        (
            "linc $lr0v $ls0v\nfvpassa $aluf $t\nfvpassa $lr8v $ln0v",
            "3 needs the read port of GRF0",
        ),
    ],
)
def test_what_blocks_the_first_slot_of_the_mau(source, said):
    first = next(each for each in vsm.profile(source).idle if each.unit == "MAU")
    assert (first.line, str(first)) == (1, f"line {said}")


def test_a_slot_that_forwarding_would_fill():
    (slot,) = vsm.profile("linc $lm0v $lr0v\nnop\nfvpassa $lr0v $ls0v").idle[1:]
    assert (slot.line, str(slot)) == (2, "line 3 fits by forwarding")


@given(seeds)
def test_the_checker_agrees_with_what_is_said_of_a_slot(chance):
    """Moves each candidate that has its line to itself."""
    lines = shorten(Source("\n".join(Generator(chance).lines(10))), True).splitlines()
    assume(not any(line.startswith("mask") for line in lines))
    for slot in vsm.profile("\n".join(lines)).idle:
        host, guest = lines[slot.line - 1], lines[slot.candidate - 1]
        verdict = {"fits": "", "port": "P", "hazard": "H"}.get(slot.kind)
        plain = not re.search("nop|aluf|mauf|lbf|readf|bi", host + guest) and ";" not in guest
        if plain and verdict is not None and slot.what != " by forwarding":
            moved = {slot.line: f"{host}; {guest}", slot.candidate: "nop"}
            text = "\n".join(moved.get(n, line) for n, line in enumerate(lines, 1))
            found = vsm.check(text)
            families = {"H" if each.code == "W1" else each.code[0] for each in found} - {"W"}
            assert verdict in families if verdict else not families & {"P", "H"}, (text, slot)


@pytest.mark.parametrize(
    ("second", "steps"),
    [("fvpassa $lr8v $ln0v", 2), ("fvpassa $lr0v $ln0v", 1), ("fvpassa $lr0v $lm0v", 1)],
)
def test_two_readers_share_a_port_only_at_one_address(second, steps):
    found = vsm.profile(f"linc $lr0v $ls0v\n{second}")
    assert (
        found.lower_bound
        == steps
        == vsm.assemble(vsm.schedule(f"linc $lr0v $ls0v\n{second}")).score
    )
    assert (found.bottleneck == "the read port of GRF0") == (steps == 2)


def test_a_read_that_can_be_forwarded_needs_no_port():
    source = "linc $ls0v $lr0v\nfvpassa $lr0v $ln0v\nlinc $lr8v $t\nl1bmd $lr16v $lb0"
    assert vsm.profile(source).unit_pressure == 2


@settings(max_examples=15)
@given(seeds)
def test_the_scheduler_never_beats_the_bound(chance):
    source = "\n".join(Generator(chance).lines(12))
    assert vsm.profile(source).lower_bound <= vsm.assemble(shorten(Source(source), False)).score


def test_the_grid_explains_one_slot_of_each_line(cli):
    source = "zero $t\nzero $t\nfvpassa $lr0v $t\nl1bmd $lr8v $lb0"
    notes = [row[-1] for row in grid(vsm.profile(source))[1]]
    assert notes[0] == "PE>L1BM: line 4 fits" and notes[1].strip() == '"'
    assert notes[2:] == ["PE>L1BM: line 4 needs the read port of GRF0", ""]
    shown = cli("profile", "-", "--unit", "mau", stdin=source).stdout
    assert "MAU: line 3 overwrites T of line 2" in shown and "line 4" not in shown


@pytest.mark.parametrize(
    ("source", "dead"),
    [
        ("linc $lm0v $lr0v\nzero $lr0v", ["line 1: $lr0v, with its expression"]),
        ("linc $lm0v $lr0v\nlinc $aluf $lr0v", ["line 1: $lr0v"]),
        ("linc $lm0v $ls0v  $lr0x0v\nzero $lr0v", ["line 1: $lr0x0v"]),
        ("linc $lm0v $lr0v\nzero $lr0v/1110", []),
        ("linc $lm0v $lr0v\nzero $lr0v/$imr1", []),
        ("linc $lm0v $lr0v\nd get $lr6n0c0b0m0p0 1\nzero $lr0v", []),
        ("linc $lm0v $lm0v\nlinc $lmt0 $lr0\nzero $lm0v", []),
        ("mvp/n64 $d0@0 $p0@0\nmvp/n64 $d64@0 $p0@0", ["line 1: $p0@0, with its expression"]),
        ("mvp/n64i01 $d0@0 $p0@0\nmvp/n64 $d64@0 $p0@0", []),
        ("l1bmd $lr0v $lbi\nl1bmd $lbi $ls0v", []),
    ],
)
def test_dead_stores(source, dead):
    assert list(map(str, vsm.profile(source).dead_stores)) == dead


def test_a_testcase_says_which_last_stores_are_dead(cli, tmp_path):
    source = "lpassa $lm0v $lr0v\nlpassa $aluf $ln0v"
    assert vsm.profile(source).dead_stores == ()
    copying().save(tmp_path / "t.vsm")
    shown = cli("profile", "-", "--summary", "--testcase", "t.vsm", stdin=source).stdout
    assert "dead stores: 1\n  line 1: $lr0v\n" in shown

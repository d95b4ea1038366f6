"""Where the cycles go: the profile's summary, its trace events and its picture."""

import json
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings

import vsm
from tests.generator import Generator, seeds
from vsm.optimizer.profile import report

# The cycles on the right follow from the manual's rates, by hand.
SOURCE = """\
mvp/n1600i01 $d0@0 $lc0@0.0     # 0 to 100 <b>
mvp/n320i02 $p0@1 $lc0@1.0      # its slot comes at 8; to 28
zero $lr0                       # 8 to 12
zero $lr2; wait i02             # stalls until 28
zero $lr4                       # 32 to 36
nop/2
fvpassa $lm0 $ln0; wait i01     # stalls from 44 to 100
mvp/n640 $lc0@0.0 $d0@0         # 104 to 144
"""


def tracks(path):
    """The events of each track, by its name."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = {name: [] for name in names.values()}
    for each in events:
        if each["ph"] == "X":
            found[names[each["pid"], each["tid"]]].append(each)
    return found


def bars(events):
    return [(e["name"], *map(e["args"].get, ("cycle", "cycles", "line"))) for e in events]


def test_where_the_cycles_go():
    found = vsm.profile(SOURCE)
    assert found.cycles == {"work": 16, "nops": 8, "waits": 72, "MV slots": 8, "last MVs": 40}
    assert (found.board_cycles, found.busy_cycles["DRAM n0"]) == (144, 140)
    assert str(found).splitlines()[-4:] == [
        "on a board an estimated 144 cycles, 0.192 us: "
        "work 11%, nops 6%, waits 50%, MV slots 6%, last MVs 28%",
        "  wait i01: 56 cycles on line 7, for the MV on line 1",
        "  wait i02: 16 cycles on line 4, for the MV on line 2",
        "bound by: DRAM n0; time at work: DRAM n0 97%, L2BM n0c0 97%, PDM n1 14%",
    ]


@pytest.mark.parametrize(
    ("source", "bound"),
    [
        ("", ""),
        ("zero $lr0\nzero $lr2\nnop", "ALU"),
        ("zero $lr0\nnop/2", "nops"),
        ("mvb2/n640 $d0 $lc0\nzero $lr0", "DRAMs"),
        ("mvp/n64 $d0@0 $lc0@0.0\nmvp/n64 $d0@1 $lc0@1.0\nmvp/n64 $d0@2 $lc0@2.0", "MV slots"),
        ("".join(f"mvp/n640i01 $d0@{g} $lc0@{g}.0\nnop; wait i01\n" for g in range(4)), "waits"),
    ],
)
def test_what_bounds_a_program(source, bound):
    found = vsm.profile(source)
    assert found.bound_by == bound
    assert ("<svg" in found._repr_html_()) == bool(source)


def test_the_trace_events(cli, tmp_path):
    assert cli("profile", "-", "--timeline", "out.json", stdin=SOURCE).returncode == 0
    found = tracks(tmp_path / "out.json")
    assert {"mread", "DRAM n3"} <= found.keys() and "PDM n0" not in found
    assert bars(found["stalls"]) == [
        ("MV slot", 0, 8, 2),
        ("wait i02", 12, 16, 4),
        ("wait i01", 44, 56, 7),
        ("last MV", 104, 40, 8),
    ]
    assert bars(found["ALU"]) == [("zero", 8, 4, 3), ("zero", 28, 8, 4)]
    assert bars(found["DRAM n0"]) == [
        ("mvp DRAM > L2BM", 0, 100, 1),
        ("mvp L2BM > DRAM", 104, 40, 8),
    ]
    stall = found["stalls"][2]
    assert (stall["ts"], stall["dur"]) == pytest.approx((44 / 750, 56 / 750), abs=1e-3)
    assert (stall["args"]["tag"], stall["args"]["source"]) == ("i01", "fvpassa $lm0 $ln0; wait i01")
    assert stall["args"]["mv_source"] == "mvp/n1600i01 $d0@0 $lc0@0.0"


def test_the_timeline_replaces_no_input(cli, tmp_path):
    (tmp_path / "a.vsm").write_text(SOURCE)
    assert cli("profile", "a.vsm", "--timeline", "./a.vsm").returncode == 2
    assert (tmp_path / "a.vsm").read_text() == SOURCE


@settings(max_examples=20)
@given(seeds)
def test_the_tracks_add_up_and_never_overlap(tmp_path_factory, chance):
    source = "\nnop/3\n".join(Generator(chance).lines(15)) + "\n" + SOURCE
    found, path = vsm.profile(source), tmp_path_factory.mktemp("timeline") / "out.json"
    assert sum(found.cycles.values()) == vsm.assemble(source).board_cycles
    found.save_timeline(path)
    stalled = found.board_cycles - 4 * found.steps
    for name, events in tracks(path).items():
        assert sum(e["args"]["cycles"] for e in events) == found.busy_cycles.get(name, stalled)
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(events))


def test_auto_stride_has_fewer_mv_slots():
    assert vsm.profile(SOURCE, mode="auto-stride").cycles["MV slots"] == 12
    with pytest.raises(vsm.AssemblyError):
        vsm.profile("zero $r[0,1,2,4]", mode="auto-stride")


def tips(source):
    html = vsm.profile(source)._repr_html_()
    svg = ElementTree.fromstring(html[html.index("<svg") : html.index("</svg>") + len("</svg>")])
    return [each.text for each in svg.iter("{http://www.w3.org/2000/svg}title")]


def test_the_picture_names_its_bars_or_shows_how_busy_a_crowded_track_is():
    assert "wait i01, line 7, for the MV on line 1: 56 cycles from cycle 44" in tips(SOURCE)
    assert tips("zero $lr0\nnop/3\n" * 190 + "nop/760") == ["25% of cycles 0 to 3,040"]


def test_a_long_program_gets_details_only_where_they_are_asked_for(monkeypatch):
    source = "linc $lm0v $lr0v\nnop/4\nlinc $lr0v $ls0v\nfvpassa $lm8v $ln0v\n" * 30
    whole = vsm.profile(source)
    monkeypatch.setattr(report, "LONG", 100)
    brief = vsm.profile(source)
    assert "lower bound" not in str(brief) and "bound by: nops" in str(brief)
    assert str(vsm.profile(source, details=True)) == str(whole)
    assert brief.to_dict() == whole.to_dict()
    for lines in range(1, 5), range(62, 66), range(117, 200):
        rows = report.grid(brief, None, lines)[1]
        assert rows == report.grid(whole, None, lines)[1]
        assert [int(row[0]) for row in rows] == list(lines[:4])

import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import vsm
from tests.mixed import mixed_program
from vsm.debug.job import Job
from vsm.debug.tracing import formats
from vsm.debug.tracing.tracer import Trace, chosen_pes
from vsm.engine.initial import Initial
from vsm.syntax.datalines import parse_location
from vsm.text import limits


def trace_of(source, *pes, dirty=False, **ranges):
    job = Job(vsm.assemble(source, check=False), Initial(0, "junk") if dirty else Initial())
    return Trace(job, chosen_pes([parse_location(pe) for pe in pes or ["n0c0b0m0p0"]]), **ranges)


def records(*arguments, **options):
    return [json.loads(line) for line in formats.jsonl(trace_of(*arguments, **options))]


def at(found, line, cycle, unit=None):
    (record,) = (
        r for r in found if (r["line"], r["cycle"]) == (line, cycle) and unit in (None, r["unit"])
    )
    return record


def origins(access):
    return [(*o["half_words"], o["kind"], o.get("line"), o.get("cycle")) for o in access["from"]]


def test_reads_and_writes_of_each_cycle():
    found = records('imm f"1.5" $lr0v\nfvadd $aluf $lr8v $ls[6,4,2,0]\nfvmul $ls2 -$mauf $ln0v\n')
    assert [(r["step"], r["unit"], r["cycle"]) for r in found] == [
        (step, unit, cycle) for step, unit in enumerate(["ALU", "MAU", "MAU"]) for cycle in range(4)
    ]
    assert at(found, 1, 0)["writes"][0]["values"] == [1.5, 1.5]
    add = at(found, 2, 1)
    assert add["source"] == "fvadd $aluf $lr8v $ls[6,4,2,0]"
    assert origins(add["reads"][0]) == [(0, 8, "unit", 1, 1)]
    assert (add["reads"][1]["address"], origins(add["reads"][1])) == (
        10,
        [(0, 4, "initial", None, None)],
    )
    assert (add["writes"][0]["address"], add["writes"][0]["bits"]) == (4, "3fc000003fc00000")
    product = at(found, 3, 0)
    assert origins(product["reads"][0]) == [(0, 4, "unit", 2, 2)]
    assert product["writes"][0]["values"] == [-2.25, -2.25]


@pytest.mark.parametrize(
    ("line", "read", "written"),
    [
        ("iadd $lr0 $lr0 $ls0", "Int", "Int"),
        ("usadd $lr0 $lr0 $ls0", "UShort", "UShort"),
        ("fftoi $lr0 $ls0", "Float", "Int"),
        ("gbfn $lr0 $ls0", "Float", "BlockPseudo"),
        ("hpassa $llr0r $ls0", "Float", "Half"),
        ("hvmul $lr0 $lr0 $lls0", "Half", "Float"),
        ("dvpassar $lr0 $s0", "Double", "Float"),
        ("dvpassa $r0e $ls0", "Float", "Double"),
        ("hmmul $lx $lr0 $lls0", "BlockHalf", "Float"),
        ("l1bmrffaddr $llr0 $lb0", "Float", "Half"),
        ("fpassa $lr0 $ls0", "Float", "Float"),
        ("l1bmd $lr0 $lb0", None, None),
    ],
)
def test_values_have_the_type_of_the_opcode(line, read, written):
    first = records(line)[0]
    assert (first["reads"][0]["dtype"], first["writes"][0]["dtype"]) == (read, written)


def test_extended_halves_take_the_exponent_of_their_block():
    halves = "d set $lr0n0c0b0m0p1 1 h4a00_0_0_0\nd set $lr0n0c0b0m0p0 1 h3800_0_0_0\n"  # 64, 1/8
    written = records(halves + "hbfe/9 $llr0 $lls0")[0]["writes"][0]
    assert int(written["bits"][:4], 16) >> 9 == 0
    assert written["values"][0] == 0.125


def test_a_mask_splits_a_word_between_two_producers():
    found = records(
        "d set $lr0 1 h0_1_0_1\n"
        "spassa $lr0 $omr1\n"
        'imm us"7" $ls0\n'
        "sinc $lr0 $ls0/$imr1\n"
        "spassa $ls0 $ln0\n"
    )
    masked = at(found, 4, 0)
    assert (masked["writes"][0]["mask"], masked["writes"][0]["values"]) == ("1010", [1, 7, 1, 7])
    assert origins(masked["reads"][0]) == [(0, 4, "data", 1, None)]
    assert (masked["reads"][1]["values"], origins(masked["reads"][1])[0][3:]) == (["1010"], (2, 0))
    assert [each[3:] for each in origins(at(found, 5, 0)["reads"][0])] == [(4, 3), (3, 3)] * 2


def test_addresses_are_resolved_for_each_pe():
    source = "ipassa $subpeid $t\nipassa $s0 $mb\nipassa $mt8v $n0vj1\n"
    for pe, offset in (1, 1), (3, 0):
        record = at(records("d set $s0 1 s64_0\n" + source, f"n2c1b5m7p{pe}"), 4, 2)
        assert [(r["memory"], r["address"]) for r in record["reads"]] == [
            ("LM0", 100 + 8 + 2 + pe),
            ("T", 9),
            ("BAR0", None),
        ]
        assert [r["from"][0].get("line") for r in record["reads"]] == [None, 2, 3]
        assert record["writes"][0]["address"] == 2 + offset


def test_forwarding_passes_nop_and_noforward():
    found = records("iinc $lr0 $nowrite\nnop\nidec $lr0 $ls0; noforward\nipassa $aluf $ls2\n")
    assert at(found, 2, None)["unit"] == "nop"
    assert at(found, 3, 0)["writes"][0]["values"] == [-1, -1]
    read = at(found, 4, 3)["reads"][0]
    assert (read["values"][0], origins(read)) == (1, [(0, 8, "unit", 1, 3)])


def test_a_register_that_no_unit_filled_says_so():
    found = records("zero $lr0\nipassa $lbf $ls0\n")
    assert origins(at(found, 2, 1)["reads"][0]) == [(0, 8, "hidden", 1, 1)]
    read = at(records("zero $lr0\nlpassa $mreadf $ls0\n"), 2, 1)["reads"][0]
    assert (read["dtype"], origins(read)) == (None, [(0, 8, "hidden", 1, 1)])


def test_a_rotation_reads_in_the_neighbour():
    found = records("ipassa $subpeid $nowrite\nmsr $aluf $lr0v\n", "n0c0b0m2p1")
    (read,), (write, _) = at(found, 2, 0)["reads"], at(found, 2, 0)["writes"]
    assert (read["values"][:2], write["values"]) == ([2, 2], [2, 2])
    assert (read["note"], read["from"][0]["at"]) == ("in n0c0b0m2p2", "n0c0b0m2p2")


def test_matrix_rows_name_their_mwrite():
    found = records(
        "ipassa $peid $lr0\nfmwrite $lr0 $lx0\nfmwrite $lr0 $lx3\nfmread $lx0 $ls0v\n", "n0c0b0m0p1"
    )
    rows = at(found, 4, 0)["reads"]
    assert [(r["address"], *origins(r)[0][3:]) for r in rows] == [(2, 2, 2), (3, 3, 0)]
    assert rows[0]["bits"] == "".join(f"{pe:08x}" * 2 for pe in range(4))


def test_l1bm_names_the_pe_that_sent():
    found = records("ipassa $peid $lr0\nl1bmd+1 $lr0 $lb0\nl1bmp $lb22 $ls0v\n")
    read = at(found, 3, 1)["reads"][0]  # long word 23: the slot of MAB 5, PE 3
    assert (read["address"], read["dtype"], read["values"]) == (23, "Int", [19, 19])
    assert (read["from"][0]["line"], read["from"][0]["at"]) == (2, "n0c0b0m4p3")


def test_a_value_is_followed_from_dram_to_a_pe():
    found = records(
        "r 1 000000028 001 00000000000000AB\n"
        "mvp/n64i01 $d16@1 $lc64@0.1\n"
        "l2bmd $lc64 $lb0; wait i01\n"
        "l1bmp $lb0 $lr0v\n",
        "n0c1b3m0p0",
    )
    move, down, emit = at(found, 2, None), at(found, 3, 0), at(found, 4, 0)
    assert [
        (a["memory"], a["address"], a["long_words"]) for a in move["reads"] + move["writes"]
    ] == [
        ("DRAM n1", 16, 64),
        ("L2BM n0c1", 64, 64),
    ]
    assert origins(move["reads"][0])[1] == (96, 100, "data", 1, None)
    assert (down["reads"][0]["address"], down["reads"][0]["from"][0]["unit"]) == (88, "MV")
    assert origins(emit["reads"][0]) == [(0, 4, "unit", 3, 0)]
    assert emit["writes"][0]["bits"] == "00000000000000ab"


def test_an_indirect_mv_is_followed_to_the_dar():
    found = records(
        "d set $lc0 1 s5_9\nl2bmdars $lc0@.0 $dar4; l2bmdarw\nmvp/n64nd2 $di4@0 $lc0@0.0\n"
    )
    entries, data = at(found, 3, None)["reads"]
    assert (entries["values"], origins(entries)) == (
        [5, 9],
        [(0, 2, "unit", 2, 0), (2, 4, "unit", 2, 1)],
    )
    assert (data["address"], data["note"]) == (80, "not consecutive, ends at 175")


# For each memory: how many levels name its owner, and the half words of one address.
SHARED = {"L1BM": (3, 4), "L2BM": (2, 4), "PDM": (1, 4), "DRAM": (1, 4)}
PRIVATE = dict.fromkeys(["GRF0", "GRF1", "LM0", "LM1", "T"], (5, 2))


def half_words(record, access):
    """The cell and the bits of each half word that an access shows."""
    memory, _, owner = access["memory"].partition(" ")
    note = access.get("note", "")
    if memory not in SHARED | PRIVATE or "not consecutive" in note:
        return []
    levels, size = (SHARED | PRIVATE)[memory]
    owner = owner or (note[3:] if note.startswith("in ") else record["at"])
    owner = "".join(re.findall("[a-z][0-9]+", owner)[:levels])
    bits = re.findall("....", access["bits"])
    gap = 12 * ("and L1BM" in note)
    first = size * access["address"]
    return [((owner, memory, first + k + gap * (k > 3)), half) for k, half in enumerate(bits)]


@pytest.mark.parametrize("seed", range(3))
def test_origins_are_the_last_writers_of_those_bits(seed):
    """A dictionary of last writes, filled from the records of some PEs."""
    found = records(mixed_program(seed, 90), "n0c0b2m0", "n0c0b2m5", "n0c0b3m0", dirty=True)
    last, checked = {}, 0
    for line in sorted({r["line"] for r in found}):
        step = [r for r in found if r["line"] == line]
        for record, read in ((r, a) for r in step for a in r["reads"]):
            for k, (cell, bits) in enumerate(half_words(record, read)):
                origin = next(o for o in read["from"] if k < o["half_words"][1])
                if cell in last and origin.get("line", 0) <= last[cell][0]:
                    assert (origin.get("line"), origin.get("cycle"), bits) == last[cell], record
                    checked += 1
                elif cell[1] in PRIVATE:
                    assert origin["kind"] in ("initial", "data"), record
        for record, write in ((r, a) for r in step for a in r["writes"]):
            for k, (cell, bits) in enumerate(half_words(record, write)):
                if write.get("mask", "1" * 64)[k] == "1":
                    last[cell] = line, record["cycle"], bits
    assert checked > 1000


@pytest.mark.parametrize("seed", range(6, 9))
def test_writes_are_what_the_whole_chip_holds(seed):
    source, pe = mixed_program(seed, 60), "n1c0b3m6p2"
    found, machine = records(source, pe, dirty=True), vsm.Machine(dirty=True)
    machine.load(vsm.assemble(source, check=False))
    while event := machine.step():
        step = [r for r in found if r["line"] == event.line]
        cells = dict(c for r in step for w in r["writes"] for c in half_words(r, w))
        for (owner, memory, half), bits in cells.items():
            address, lane = divmod(half, (SHARED | PRIVATE)[memory][1])
            held = machine.get(memory, address, lane + 1, at=owner, dtype="UShort")[lane]
            assert f"{held:04x}" == bits, event


def test_a_range_keeps_the_origins_before_it():
    source = mixed_program(20, 80)
    pes = "n0c0b0m0p0", "n1c1b2m3p2"
    whole = records(source, *pes)
    assert records(source, *pes, steps=range(30, 41)) == [
        r for r in whole if 30 - (r["source"] == "nop/2") <= r["step"] <= 40
    ]
    assert records(source, *pes, lines=range(50, 56)) == [r for r in whole if 50 <= r["line"] <= 55]


@pytest.mark.parametrize(
    ("line", "code"), [("ipassa $mauf $ls0", "R1"), ("zero $ls0; wait i01", "R7")]
)
def test_a_fault_before_the_range_names_its_line(line, code):
    trace = trace_of(f"zero $lr0\nzero $lr2\n{line}\nzero $ln0\nzero $ln2\n", lines=range(5, 6))
    assert (list(trace), trace.fault.code, trace.faulted) == ([], code, 2)


def test_too_many_records_are_refused_before_anything_runs(monkeypatch):
    monkeypatch.setattr(limits, "TRACE_RECORDS", 32)
    assert len(records("zero $lr0\n" * 2, "n0c0b0m0")) == 32
    monkeypatch.setattr(Job, "start", None)
    with pytest.raises(vsm.InputError, match="would have 48"):
        trace_of("zero $lr0\n" * 3, "n0c0b0m0")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.scripts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.tags and self.tags[-1][0] == "script" and data.strip():
            self.scripts.append(data)


def test_the_page_is_self_contained_and_comments_stay_text(cli, tmp_path):
    line = "zero $lr0 # </script><script>alert(1)</script><!-- <img src=x> TRACE_DATA"
    assert cli("trace", "-", "-o", "t.html", stdin=line).returncode == 0
    page = Page((tmp_path / "t.html").read_text(encoding="utf-8"))
    assert [tag for tag, _ in page.tags if tag in ("script", "img")] == ["script", "script"]
    assert [a.get("src", a.get("href")) for _, a in page.tags if {"src", "href"} & set(a)] == [
        "data:,"
    ]
    assert line in json.loads(page.scripts[0])["strings"]
    assert "innerHTML" not in page.scripts[1]


def test_a_solution_is_traced_on_the_inputs_of_its_testcase(cli, tmp_path):
    a = np.arange(32, dtype=np.float32).reshape(4, 8) + 1
    layout = "((4:1), (4_PE:1, 2_W:1))"
    inputs, outputs = [vsm.Tensor(layout + "@LM0", a)], [vsm.Tensor(layout + "@LM1", 2 * a)]
    vsm.Testcase.from_arrays(inputs, outputs, suffix="fpassa $ls0v $ln0v").save(tmp_path / "t.vsm")
    done = cli("trace", "t.vsm", "-", "--pe", "n0c0b0m0p1", stdin="fvadd $lm0v $lm0v $ls0v\nnop/2")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert "c1 read $lm0v LM0[2] 41300000_41400000 Float 11 12 <- testcase input" in lines
    assert "c1 read $ls0v GRF1[2] 41b00000_41c00000 Float 22 24 <- line 1 cycle 1 MAU" in lines
    assert any(line.startswith("step 3, suffix line ") for line in lines)


@pytest.mark.parametrize(
    ("line", "code"), [("ipassa $mauf $ls0", "R1"), ("zero $ls0; wait i01", "R7")]
)
def test_a_fault_leaves_the_trace_up_to_it(cli, tmp_path, line, code):
    done = cli("trace", "-", "--no-check", "-o", "t.jsonl", stdin=f"zero $lr0\n{line}\nzero $ln0")
    *found, last = map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines())
    assert (done.returncode, last["fault"]["code"], last["fault"]["line"]) == (3, code, 2)
    assert f"error[{code}]" in done.stderr
    assert [(r["line"], bool(r["writes"])) for r in found] == [(1, True)] * 4 + [(2, False)] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pe", "n9"], "`n` is 0 to 3"),
        (["--steps", "5-2"], "ends before it starts"),
        (["--lines", "x"], "not a range"),
        (["--steps", "99-"], "no statement lies in the range"),
        (["--enable-get"], "is for a TESTCASE"),
        (["--pe", "p0,p1"], "at most 200,000 records"),
    ],
)
def test_bad_usage_writes_nothing(cli, tmp_path, arguments, message):
    done = cli("trace", "-", "-o", "t.html", *arguments, stdin="zero $lr0\n" * 30)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


def test_machine_code_is_shown_as_source(cli):
    done = cli("trace", "-", stdin=vsm.assemble("iinc $lr0v $ls0v").to_asm())
    assert done.stdout.startswith("step 0, line 1: iinc $lr0v $ls0v\n")


def test_lpassa_keeps_the_type_of_what_it_copies():
    found = records('imm f"1.5" $nowrite\nlpassa $aluf $lr0v\n')
    assert at(found, 2, 0)["writes"][0]["values"] == [1.5, 1.5]


def test_untyped_values_take_the_dtype_of_the_testcase(cli, tmp_path):
    numbers = vsm.Tensor("((2_W:1))@LM0", np.array([51, -92], np.int32))
    vsm.Testcase.from_arrays([numbers], [numbers]).save(tmp_path / "case.vsm")
    (tmp_path / "copy.vsm").write_text("lpassa $lm0 $ln0\n")
    assert "Int 51 -92" in cli("trace", "case.vsm", "copy.vsm").stdout
    assert "51 -92" in cli("debug", "case.vsm", "copy.vsm", stdin="p $lm0\n").stdout


@pytest.mark.parametrize(
    ("line", "across"),
    [
        ("gmmul $lx $lr0v $ls0v", [f"n0c0b1m5p{pe}" for pe in range(4)]),
        ("fmwrite $lr0v $lx0", [f"n0c0b1m5p{pe}" for pe in range(4)]),
        ("l1bmr4ffadd $lr0v $lb0", [f"n0c0b1m{mab}p2" for mab in range(4, 8)]),
        ("l1bmrffadd $lr0v $lbi", [f"n0c0b1m{mab}p2" for mab in range(16)]),
        ("l2bmr2ffadd $lb0 $lc0", ["n0c0b0", "n0c0b1"]),
        ("l1bmd $lr0v $lb0", None),
    ],
)
def test_a_read_names_all_who_make_the_result_together(line, across):
    found = records(line + "\nd get $lc0n0c0 1", "n0c0b1m5p2")
    assert [each["reads"][-1].get("across") for each in found] == [across] * 4

"""What assembles with a warning: isa/caveats.tsv, missed races and sure faults."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import vsm
from tests.engine.test_faults import FAULTS, HARMLESS
from tests.generator import Generator, seeds
from vsm import arch

ROWS = {row["name"]: row for row in arch.table("caveats")}


def lines(text):
    return text.replace(" | ", "\n")


def codes(source, **options):
    found = vsm.check(lines(source), **options)
    return [each.code for each in found if each.code not in ("W4", "W8")]


@pytest.mark.parametrize("name", ROWS)
def test_each_example_gets_its_warning_and_comes_back(name):
    row = ROWS[name]
    source = lines(row["example"])
    (found,) = [d for d in vsm.check(source, hardware=True) if d.code not in ("W4", "W8")]
    assert (found.code, found.severity) == (row["code"], "warning")
    assert row["form"] in found.message
    program = vsm.assemble(source)
    assert [each.code for each in program.warnings] == [row["code"]] * (row["code"] != "W10")
    assert codes(source) == [each.code for each in program.warnings]
    assert vsm.assemble(vsm.disassemble(program)).to_asm() == program.to_asm()
    assert vsm.assemble(vsm.schedule(source)).score <= program.score


def test_the_page_on_fidelity_lists_each():
    page = (Path(__file__).parents[2] / "docs" / "fidelity.md").read_text("utf-8")
    for row in ROWS.values():
        example = ", then ".join(f"`{line}`" for line in row["example"].split(" | "))
        form, meaning = (row[key][0].upper() + row[key][1:] for key in ("form", "meaning"))
        assert f"| {form} | {example} | {meaning} |" in page


@pytest.mark.parametrize(
    ("odd", "plain"),
    [
        ('imm f"1.5f" $r0', 'imm f"1.5" $r0'),
        ('imm h"0x1.fp1F" $r0', 'imm h"3.875" $r0'),
        ('imm f"0x1f" $r0', 'imm f"31" $r0'),
        ('imm us"+7" $r0', 'imm us"7" $r0'),
        ("linc $lm0 -> $ls0 $t; fvpassa -$lr0 -> $ln0", "linc $lm0 $ls0 $t; fvpassa -$lr0 $ln0"),
        ('imm i"1" -> $lr0 | zero -> $ls0', 'imm i"1" $lr0 | zero $ls0'),
        ("l1bmr_fmax $lr0v $lb0", "l1bmrfmax $lr0v $lb0"),
        ("l1bmr4_ffaddr $lr0v -> $lbi", "l1bmr4ffaddr $lr0v $lbi"),
        ("l2bmr_liadd@0/3 $lb0 -> $lc0", "l2bmrliadd@0/3 $lb0 $lc0"),
        ("mvr2_dfadd/n64i01 $lc0 -> $d0", "mvr2dfadd/n64i01 $lc0 $d0"),
        ("zero $lr0v514", "zero $lr0v"),
        ("zero $lr0/1000p", "zero $lr0/1000"),
        ("zero $t/ll1000t", "zero $llt/ll1000"),
        ("gmmul $ly0 $lr0 $ls0", "gmmul $ly $lr0 $ls0"),
        ("l2bmd $lbi $lc64", "l2bmd $lb0 $lc64"),
        ("l2bmb $lc64 $lbi", "l2bmb $lc64 $lb0"),
        ("l2bmb@[3,1,3] $lc0 $lb0", "l2bmb@1/2 $lc0 $lb0"),
        ("l2bm@3/0 $lb0 $lc0", "l2bm@3 $lb0 $lc0"),
        ("l2bmr2dmax@5/7 $lb0 $lc0", "l2bmr2dmax $lb0 $lc0"),
        ("mvb/n64nd2n0x40 $d16 $lc0;", "mvb/n64 $d16 $lc0"),
        ("l1bmd+1 $lr0v $lbi | l1bmd-2 $lbi $ls0v", "l1bmd+1 $lr0v $lbi | l1bmd+1 $lbi $ls0v"),
    ],
)
def test_another_spelling_gives_the_same_word(odd, plain):
    assert vsm.assemble(lines(odd)).to_asm() == vsm.assemble(lines(plain)).to_asm()
    assert codes(plain, hardware=True) == []


def test_the_spellings_of_the_vendors_compilers_get_one_warning_a_file():
    source = "zero $ls0 | zero -> $lr0 | l1bmr_fmax $lm0v $lb0 | mvb/n64 $d0 -> $lc0 | zero -> $lr0"
    assert [(each.code, each.line) for each in vsm.check(lines(source))] == [("W9", 2)]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("ladd $lr0 -> $ls0 $lm0", "S3"),
        ("linc $lr0 $ls0 -> $lm0", "S3"),
        ("linc $lr0 -> -> $ls0", "S3"),
        ("mvb/n64 -> $d0 $lc0", "S3"),
        ("nop ->", "S3"),
        ("nop; wait i01 ->", "S3"),
        ("mvnop ->", "S34"),
        ("-> linc $lr0 $ls0", "S1"),
        ("l1bmr_ $lr0v $lb0", "S1"),
        ("mv_b/n64 $d0 $lc0", "S1"),
        ("l_inc $lr0 $ls0", "S1"),
    ],
)
def test_they_are_errors_anywhere_else(line, code):
    assert codes(line) == [code]


@pytest.mark.parametrize(
    "form", ["l1bmm {} $nowrite", "l1bmm4 {} $t", "l1bmm@0 $llr0v {}", "l1bmr4ffadd $llr0v {}"]
)
def test_two_long_words_for_each_pe_start_at_a_multiple_of_8(form):
    assert codes(form.format("$llb8188")) == ["S21"]
    assert "S21" not in codes(form.format("$llb8184")) + codes(form.format("$lb8188"))


BLOCKS = "hbfn/9 $lm0v $nowrite | hmwrite $aluf $lx0 | "
# Singles and halves near 1 with one exponent, so that they are valid blocks as they stand.
SINGLES = 'imm f"1.5" $llr0v | imm h"1.75" $lls0v | gmwrite $llr0v $ly0 | '


@pytest.mark.parametrize(
    ("odd", "spelt_out"),
    [
        (
            f"{BLOCKS}{SINGLES}hmmul $lx $llr0vr $lln0v",
            f"{BLOCKS}{SINGLES}hpassa $llr0vr $nowrite | hmmul $lx $aluf $lln0v",
        ),
        (
            f"{SINGLES}gmmul $ly $s0e $ln0v",
            f'{SINGLES}imm f"1.75" $nowrite | gmmul $ly $aluf $ln0v',
        ),
        (
            "hmwrite $lr0v $llx0 | hmread $llx0 $lln0v",
            "lpassa $lr0v $nowrite | hmwrite $aluf $llx0 | hmread $llx0 $lln0v",
        ),
        *(
            (
                f"l1bmr{op} $llr0v $llbi | l1bmm $llbi $lln0v",
                f"l1bmr{op} $lr0v4 $lbi | l1bmm $lbi $ln0v4 | "
                f"l1bmr{op} $lr2v4 $lbi | l1bmm $lbi $ln2v4",
            )
            for op in ("liadd", "dfadd", "dmax", "sand", "iband", "ior", "siadd")
        ),
        *(
            (
                f"l1bmr4{op} $llr0v $llb0 | l1bmm4 $llb0 $lln0v",
                f"l1bmr4{op} $llr0v $lb0 | l1bmm4 $lb0 $lln0v",
            )
            for op in ("ffaddr", "fmaxr", "hfadd", "hmin")
        ),
        *(
            (
                f"l1bmr{op} $lr0ve $lb0 | l1bmm $lb0 $ln0v",
                f"l1bmr{op} $lr0ve $llb0 | l1bmm $llb0 $nowrite | lpassa $lbf $ln0v",
            )
            for op in ("ffadd", "fmax")
        ),
        (
            "l1bmp $llb59 $lln0v",
            "l1bmp $lb59 $ln0v4 | l1bmp $lb63 $ln2v4",
        ),
        ("zero $ls0 | linc $lbf $ln0v", "l1bmp $lb0 $nowrite | linc $lbf $ln0v"),
    ],
)
def test_a_form_computes_what_its_parts_do(each_engine, odd, spelt_out):
    def result(source):
        machine = vsm.Machine(dirty=True)
        machine.run(vsm.assemble(lines(source), check=False))
        return machine.get("LM1", 0, 16)

    assert np.array_equal(result(odd), result(spelt_out))
    assert not np.array_equal(result(odd), result("nop"))


def test_a_pdm_address_finer_than_64_is_a_plain_offset():
    machine = vsm.Machine()
    machine.set("PDM", 0, np.arange(128), dtype="ULong", at="n0")
    machine.run("mvp/n64 $p16@0 $p48@1")
    found = machine.get("PDM", 0, 128, dtype="ULong", at="n1").ravel().tolist()
    assert found == [0] * 48 + list(range(16, 80)) + [0] * 16


READ = "dvadd $lbf $ls[12,12,12,8] $nowrite"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"l1bmm $lb0 $lr8v $ls8v | {READ}", ["W1"]),
        ("l1bmm $lb0 $lr8 $lm0 $ls8 | nop | linc $ls8 $ln0", ["W1"]),
        ("l1bmm $lb0 $lr8v $ls8v | ladd $lr8v $ls8v $ln0", ["W1", "H10"]),
        ("l1bmm $lb0 $lr8v $ls8v | linc $lr8v $ln0", ["H10"]),
        (f"l1bmm $lb0 $ls8v $lr8v | {READ}", ["H10"]),
        (f"l1bmm $lb0 $lm8v $ls8v | {READ}", ["H10"]),
        (f"l1bmm $lb0 $lr8v; zero $ls8v | {READ}", ["H10"]),
        (f"zero $lr8v $ls8v | {READ}", ["H10"]),
    ],
)
def test_the_second_grf_output_of_a_transfer_is_overlooked(source, expected):
    assert codes(source) == expected


@pytest.mark.parametrize("source", [*FAULTS, *HARMLESS])
def test_faults_that_need_no_data_are_foreseen(source):
    code, (line, *_) = FAULTS.get(source, ("", [0]))
    found = [each.line for each in vsm.check(lines(source).replace("\n", "\nnop/3\n"))]
    assert found == [2 * line - 1] * (code not in ("", "R2"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ipassa $llr0vr $ln0v", ["W11"]),
        ("mvb/n0 $d0 $lc0", ["W11"]),
        ("l1bmd $aluf $lbi; noforward", ["W11"]),
        ("mvb/n64i01 $d0 $lc0 | mvb/n64i01 $d0 $lc64 | nop; wait i01", ["W11"]),
        ("mvb/n64i01 $d0 $lc0 | nop; wait i01 | mvb/n64i01 $d0 $lc64 | nop; wait i01", []),
        ("mvb/n64i01 $d0 $lc0 | mvb/n64i01 $d0 $lc64 | nop; wait i02", []),
    ],
)
def test_other_sure_faults(source, expected):
    assert codes(source) == expected


def test_the_register_that_was_meant_is_named():
    source = "fvpassa $lm0 $nowrite\nlpassa $aluf $ln0"
    (found,) = vsm.check(source)
    assert [fix.apply(source) for fix in found.fixes] == [source.replace("aluf", "mauf")]
    with pytest.raises(vsm.RunError, match=r"is in `\$mauf`"):
        vsm.Machine().run(source)


@given(seeds)
def test_a_foreseen_fault_happens(chance):
    source = "\nnop/3\n".join(Generator(chance, faults=True).lines(6))
    foreseen = [each.line for each in vsm.check(source) if each.code == "W11"]
    if foreseen:
        with pytest.raises(vsm.RunError) as caught:
            vsm.Machine().run(source)
        assert caught.value.diagnostics[0].line <= foreseen[0]


def test_many_warnings_hide_no_error():
    assert codes("mvnop; | " * 500 + "zero $r[0,1,2,3]", mode="auto-stride")[-1] == "S11"


def test_a_forbidden_form_is_named_once_in_a_file():
    source = "ulxor $lr0 $ls0 $ln0\nuland $lr0 $ls0 $ln2\nzero $lr8/$imr24"
    assert [d.line for d in vsm.check(source, hardware=True) if d.code == "W10"] == [1, 3]

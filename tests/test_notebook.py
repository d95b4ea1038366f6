from html.parser import HTMLParser

import pytest

import vsm
from tests.judge.samples import RIGHT, WRONG, copying, text_of

TAGS = "<script>alert(1)</script><img src=x>"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    module = pytest.importorskip("IPython.core.interactiveshell")
    from traitlets.config import Config

    config = Config({"HistoryManager": {"enabled": False}})
    shell = module.InteractiveShell(ipython_dir=str(tmp_path_factory.mktemp("ipy")), config=config)
    shell.run_line_magic("load_ext", "vsm")
    return shell


@pytest.fixture
def cell(shell):
    shell.user_ns.pop("machine", None)
    return lambda options, text: shell.run_cell_magic("vsm", options, text)


def test_cells_share_a_machine(shell, cell):
    check = "d getf $r0n0c0b0m0p0 1 # expect=[1.5]"
    cell("", 'imm f"1.5" $lr0')
    assert cell("", check).wrong == 0
    assert cell("-m other", check).wrong == 1
    assert cell("--reset", check).wrong == 1
    assert isinstance(shell.user_ns["machine"], vsm.Machine)


@pytest.mark.parametrize("typed", ["%%vsm --help", "%%vsm --help\n", "\n%%vsm --help\nnop"])
def test_help_needs_no_program(shell, typed, capsys):
    assert shell.run_cell(typed).success
    assert capsys.readouterr().out.startswith("Usage: %%vsm [OPTIONS]")


def test_an_empty_cell_resets_the_machine(shell, cell):
    cell("", "nop")
    assert shell.run_cell("%%vsm --reset").success
    assert shell.user_ns["machine"].steps == 0


def test_hardware_starts_a_machine_whose_mvs_stay_in_flight(shell, cell):
    assert cell("", "mvb2/n64i01 $d0 $lc0").in_flight == 0
    assert cell("--hardware", "mvb2/n64i01 $d0 $lc0").in_flight == 1
    assert cell("", "nop").in_flight == 1
    assert "line 2 is issued" in str(cell("--hardware --trace", "mvb2/n64i01 $d0 $lc0"))
    shell.user_ns["problem"] = copying()
    assert cell("--hardware --judge problem", f"{RIGHT}\nmvb2/n64i01 $d0 $lc0")
    assert "1 MV in flight" in repr(shell.user_ns["judged"])


def test_check_assembles_without_running(shell, cell):
    assert cell("--check -o program", "nop/3") is shell.user_ns["program"]
    assert (shell.user_ns["program"].score, "machine" in shell.user_ns) == (3, False)


def test_profile(shell, cell):
    assert isinstance(cell("--profile -o profiled", RIGHT), vsm.Profile)
    assert shell.user_ns["profiled"].score == 1


def test_a_cell_that_runs_shows_its_warnings(cell, capsys):
    assert cell("", "l2bmd $lbi $lc0").steps == 1
    assert "warning[W12]" in capsys.readouterr().err


def test_judge_takes_a_variable_or_a_file(shell, cell, tmp_path):
    shell.user_ns["problem"] = copying()
    copying().save(tmp_path / "a b.vsm")
    assert cell("--judge problem -o best", RIGHT).accepted
    assert shell.user_ns["best"].score == 1
    assert cell(f'--judge "{tmp_path / "a b.vsm"}"', WRONG).wrong == 2


def test_errors_are_shown_with_the_cells_line_numbers(cell):
    assert "<cell>:3:1" in repr(cell("", "nop\nbad"))


@pytest.mark.parametrize(
    "options", ["--bogus", '--judge "open', "-m get_ipython", "-m Out --reset"]
)
def test_bad_options_give_a_message(cell, options, capsys):
    assert cell(options, "nop") is None
    assert "Error: " in capsys.readouterr().err


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(cell, tmp_path):
    (tmp_path / "p.asm").write_text(vsm.assemble("nop").to_asm() + f"d getd $d0n0 1 # {TAGS}")
    for shown in (
        vsm.assemble(f"nop # {TAGS}"),
        vsm.check("bad", name=TAGS)[0],
        copying().judge(TAGS),
        vsm.Machine().run(vsm.load(tmp_path / "p.asm")),
        cell("", f"bad # {TAGS}"),
    ):
        page = Page(shown)
        assert TAGS in page.text
        assert not page.tags & {"script", "img"}


def test_tensors_and_memories_are_tables():
    assert "0 (7)0 (8)" in Page(copying().judge(WRONG)).text
    string = vsm.Testcase(text_of(("0" * 16, '"<" / String @[0]')))
    assert "&lt;" in string.judge("")._repr_html_()
    page = Page(vsm.Machine().view("LM0", at=""))
    assert "table" in page.tags
    assert page.text.endswith("and 3,696 more rows")


def test_the_machine_of_a_verdict_can_be_inspected(shell, cell):
    shell.user_ns["problem"] = copying()
    cell("--judge problem", WRONG)
    held = shell.user_ns["judged"].get("LM1", 0, 8, at="n3c1b7m15p3", dtype="Int")
    assert held.tolist() == [1, 2, 3, 4, 5, 6, 0, 0]
    assert "machine" not in shell.user_ns


def test_dirty(shell, cell):
    shell.user_ns["problem"], relying = copying(), "ladd $lm0v $lr0v $ln0v"
    assert cell("--judge problem", relying).accepted
    verdict = cell("--judge problem --dirty -m machine", relying)
    held = shell.user_ns["machine"].get("LM1", 0, 8, at="n0c0b0m0p0", dtype="Int")
    assert [each.actual for each in verdict.mismatches] == held.tolist()
    assert cell("--dirty", "d getf $r0n0c0b0m0p0 1 # expect=[0.0]").wrong == 1


def test_a_trace_is_inline_in_a_frame_of_its_own(shell, cell, capsys):
    shell.user_ns["problem"] = copying()
    page = cell("--trace --judge problem --pe n0c0b0m1p2", f"{WRONG}nop # {TAGS}")
    assert Page(page).tags == {"iframe"}
    assert "Out(0)[6] is 0, but should be 7" in page._repr_html_()
    assert "step 0, line 2: lpassa $lm0v $ln0v/1110\n  ALU n0c0b0m1p2" in str(page)
    assert cell("--trace --pe x", "nop") is None and "`pes`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"steps": 3}, TypeError, "`steps` is a range, not int"),
        ({"testcase": "t.vsm"}, TypeError, "`testcase` is a Testcase or an Attempt, not str"),
        ({"pes": 3}, TypeError, "`pes` is a location or a list of them"),
        ({"name": 3}, TypeError, "`name` is text"),
        ({"steps": range(0, 3, 2)}, ValueError, "`steps` counts up by 1"),
        ({"steps": range(5, 9)}, ValueError, "no statement lies in the range"),
        ({"lines": range(4, 5)}, ValueError, "no statement lies in the range"),
    ],
)
def test_a_trace_takes_its_arguments_exactly_or_refuses_them(given, error, message):
    with pytest.raises(error, match=message):
        vsm.trace("nop\nnop\nnop", **given)


def test_a_problem_is_judged_and_traced_on_the_seed_that_failed(shell, cell):
    assert "at par" in cell("--problem increment", "linc $lm0 $ln0")._repr_html_()
    shell.user_ns["first"] = vsm.Problem("increment")
    junk = shell.user_ns["first"].judge("linc $lr0 $ln0", seed=4).verdict.mismatches[0].actual
    assert str(junk) in str(cell("--judge first --seed 4 --trace", "linc $lr0 $ln0"))
    assert shell.user_ns["judged"].read("((1:1))@LM1", "Long")[0] == junk


def test_named_values_leave_the_results_of_earlier_cells_alone(cell):
    cell("--reset", 'imm i"7" $lr0v $ls0v')
    cell("", 'imm i"1" %a\niadd %a %a %b\niadd %a %b $ln0v')
    checks = [("r0", 7), ("s0", 7), ("n0", 3)]
    result = cell("", "\n".join(f"d getf ${x}n0c0b0m0p0 1 # expect=[{k}] / Int" for x, k in checks))
    assert (result.correct, result.wrong) == (3, 0)

"""A comment that nearly is an expectation is checked, or gets a warning."""

import pytest

import vsm
from tests.judge.samples import codes, copying
from vsm.cli.main import cli, invoke

GET = "d getf $lr0n0c0b0m0p0 1 "


@pytest.mark.parametrize(
    "comment", ["# expect = [1, 1]", "#expect =[1, 1]", "# expect= [1, 1]", "!\texpect\t=\t[1, 1]"]
)
def test_blanks_do_not_matter(comment):
    result = vsm.Machine().run(GET + comment)
    assert (result.wrong, result.diagnostics) == (2, ())


@pytest.mark.parametrize(
    "source",
    [
        *(
            GET + comment
            for comment in (
                "# Expect=[1, 1]",
                "# EXPECTED = [1, 1]",
                "# expects: 1, 1",
                "# expect [1, 1]",
                "# expect = 1",
                "# expect == [1, 1]",
                "# exepct=[1, 1]",
                "# expct=[1, 1]",
                "# except=[1, 1]",
                "## expect=[1, 1]",
                "# the sum; expect=[1, 1]",
                "# values=[1, 1]",
                "# [1, 1] / Float",
                "# expect=[]",
                "# expect=[0, 1] @[0]",
                "\n# expect=[1, 1]",
            )
        ),
        "zero $lr0 # expect = [1, 1]",
        "quit\n" + GET + "# expect=[1, 1]",
    ],
)
def test_near_misses_get_a_warning(source, tmp_path, capsys):
    result = vsm.Machine().run(source)
    assert (codes(result.diagnostics), result.wrong) == (["J5"], 0)
    assert result.diagnostics[0].line == source.count("\n") + 1
    assert "1 comment not checked" in repr(result) and "J5" in result._repr_html_()
    (tmp_path / "a.vsm").write_text(source)
    for command in "run", "check":
        assert invoke(cli, "vsm", [command, str(tmp_path / "a.vsm")]) == 0
        assert "".join(capsys.readouterr()).count("warning[J5]") == 1


@pytest.mark.parametrize(
    "source",
    [
        GET + "# we expect zeros here",
        GET + "# row [0] of 2",
        GET + "# all except 1",
        GET + "# aspect 2",
        "zero $lr0 # expect 2 steps of delay",
        "d set $lr0 1 l0 # values=[0] / Long @[0]",
        "# " + GET + "# expect=[1, 1]",
        "# Each `# expect=` comment is checked.",
    ],
)
def test_prose_gets_none(source):
    assert vsm.Machine().run(source).diagnostics == ()


def test_check_reads_the_suffix_of_a_testcase(tmp_path):
    copying(suffix="bad").save(tmp_path / "t.vsm")
    assert invoke(cli, "vsm", ["check", "--testcase", str(tmp_path / "t.vsm")]) == 2


def test_the_function_check_warns_like_the_command():
    assert [each.code for each in vsm.check(GET + "# expected: [1, 1]")] == ["J5"]

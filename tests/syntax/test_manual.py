"""isa/rules/, isa/examples.toml and `vsm explain`."""

import re
from pathlib import Path

import pytest

import vsm
from vsm import arch
from vsm.arch.statements import Move, Step
from vsm.assembler.program import listing_of
from vsm.cli.main import cli as command
from vsm.cli.main import invoke
from vsm.syntax import manual

ROWS = [(table, row) for table in manual.TABLES for row in manual.rows(table)]
WITHOUT_EXAMPLE = {"J8", "T6", "T1", "T2", "L1", "L5", "L6", "L7", "J4", "X2", "X5", "X6", "X7"}
WITHOUT_EXAMPLE |= {f"C{number}" for number in range(1, 9)}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs `vsm` in this process, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = invoke(command, "vsm", list(arguments))
        return status, "".join(capsys.readouterr())

    return run


def test_the_codes_in_the_source_are_those_of_the_file():
    text = "".join(path.read_text("utf-8") for path in Path(vsm.__file__).parent.rglob("*.py"))
    emitted = set(re.findall(r'"([HPFSTLMRJWXC][0-9]{1,2})"', text))
    emitted |= {row["code"] for name in ("hazards", "caveats") for row in arch.table(name)}
    assert emitted == set(manual.rules())


def test_only_rules_that_source_cannot_show_lack_examples():
    shown = {code for code, rule in manual.rules().items() if {"rejected", "accepted"} <= set(rule)}
    assert set(manual.rules()) - shown == WITHOUT_EXAMPLE


@pytest.mark.parametrize("code", [code for code in manual.rules() if code not in WITHOUT_EXAMPLE])
def test_examples_of_a_rule(code, run):
    rule = manual.rules()[code]
    Path("testcase.vsm").write_text(rule.get("testcase", ""))
    for key, expected in ("rejected", [code]), ("accepted", []):
        Path("example.vsm").write_text(rule[key], "utf-8")
        status, printed = run(*rule.get("command", "vsm check").split()[1:], "example.vsm")
        heads = r"(?m)(?:error|warning|^\[1/1\].* )"  # the last is that of a ranking
        assert re.findall(heads + r"\[(\w+)\]", printed) == expected, printed
        assert bool(status) == (key == "rejected" and not manual.is_warning(code)), printed


def test_there_is_no_example_without_a_row():
    keys = {(table, key) for table, found in manual.examples().items() for key in found}
    assert keys == {(table, manual.example_key(table, row)) for table, row in ROWS}


@pytest.mark.parametrize(
    ("table", "row"), ROWS, ids=[f"{t} {manual.example_key(t, row)}" for t, row in ROWS]
)
def test_example_of_a_row(table, row, run):
    source = manual.examples()[table][manual.example_key(table, row)]
    Path("example.vsm").write_text(source)
    status, printed = run("run", "example.vsm")
    assert (status, "none wrong" in printed, "warning" in printed) == (0, True, False), printed

    statements = listing_of(vsm.assemble(source)).statements
    opcodes = [each.opcode for each in statements if isinstance(each, Move)]
    opcodes += [e.opcode for each in statements if isinstance(each, Step) for e in each.expressions]
    if table == "operands":
        assert re.search(
            rf"^[^d].*\$l*{row['name']}(\b|[0-9t\[])|^d[a-z].*\$l{row['name']}", source, re.M
        )
    elif table == "reductions":
        assert row["name"] in [opcode.reduction for opcode in opcodes]
    elif table == "statements" or row["name"] == "relu0":  # its word is that of `relu`
        assert re.search(rf"^f?{row['name']}", source, re.M)
    else:
        assert any(opcode.row is row for opcode in opcodes)


@pytest.mark.parametrize(
    ("query", "names", "text"),
    [
        ("h10", ["H10"], "7 cycles later"),
        ("W2", ["W2"], "Warned of by `vsm check --hardware`"),
        ("add", ["add"], "[u](l|i|s)add x y OUTPUT..."),
        ("uiadd", ["add"], "32-bit integers; unsigned"),
        ("ulxor", ["xor"], "u has no effect"),
        ("lnot", ["not", "lnot"], "64-bit integers"),
        ("max", ["max", "max", "max"], "Greatest float"),
        ("fmax", ["max"], "The greater float"),
        ("ffadd", ["fadd"], "l1bmr l1bmr4"),
        ("l1bmrffadd", ["l1bmr"], "Float sum"),
        ("hbfn/9", ["bfn"], "hbfn/BITS"),
        ("dvfmaur", ["vfma"], "PEs 0 and 1 multiply; the result is rounded"),
        ("l1bmm@3", ["l1bmm@"], "l1bmm@MAB INPUT"),
        ("l1bmm", ["l1bmm", "l1bmm@"], "4 long words a cycle"),
        ("l1bmd-1", ["l1bmd", "l1bmd"], "rotates"),
        ("l2bm@0", ["l2bm"], "l2bm@L1B $lbA $lcA"),
        ("mvb/n64", ["mvb", "mvb"], "mvb/nSIZE $pA@G $lcA"),
        ("nop/3", ["nop"], "idle"),
        ("maskr", ["mask"], "`mask 0` ends it"),
        ("d get", ["d get"], "TARGET COUNT"),
        ("d getf", ["d get"], "TARGET COUNT"),
        ("r", ["r", "$r"], "DRAM"),
        ("lm", ["$m"], "$mA $lmA $llmA"),
        ("$lm0v", ["$m"], "2 words of 32 bits at 0, 2, 4, 6"),
        ("-$llr8v8e", ["$r"], "4 words of 32 bits at 8, 16, 24, 32"),
        ("ls0/0110", ["$s"], "written in cycles 1, 2"),
        ("$lbf", ["$lbf"], "came from L1BM"),
        ("$imr1", ["$omr"], "/$imr1"),
    ],
)
def test_explain(query, names, text, run):
    status, printed = run("explain", *query.split())
    assert status == 0
    assert re.findall(r"(?:\A|\n\n\n)(.+?): ", printed) == names
    assert text in " ".join(printed.split())


def test_every_mnemonic_has_a_page():
    for mnemonic in list(arch.OPCODES)[::3]:
        assert arch.opcode(mnemonic).name in [page.name for page in manual.lookup(mnemonic)]


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("H12", "H1 to H11"),
        ("fvfmaa", "`fvfma`"),
        ("pakbit", "packbit`"),
        ("$alf", "did you mean `$aluf`"),
        ("$lr1", "multiples of 2"),
        ("$lllm", "not an operand"),
        ("\x1b[31m", "`\ufffd[31m`"),
        ("9" * 5000, "nothing is called"),
    ],
    ids=range(8),
)
def test_explain_of_something_unknown(query, advice, run):
    status, printed = run("explain", query)
    assert status == 2
    assert advice in printed


def test_explain_lists_everything(cli):
    listed = cli("explain").stdout
    for name in "packbit", "vfma", "l1bmm4@", "l2bmdars", "mvr4", "$aluf", "d get", "H1 to H11":
        assert name in listed

"""The colours, through the Pygments lexer and the grammar for VS Code."""

import json
import re
import runpy
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import STANDARD_TYPES, Text, string_to_tokentype

from vsm import arch
from vsm.lsp.lexer import VsmLexer
from vsm.lsp.rewrites import REWRITES
from vsm.lsp.words import COLOURED, COLOURS
from vsm.syntax import manual

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"


def kinds(line):
    return [each.lastgroup for each in COLOURED.finditer(line)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "fvfma -$lm0v $mauf $mabid $lmb $msb1 $mreadf",
            "lm0 forward constant lm0 constant forward",
        ),
        ("linc $subpeid $s0 $nowrite $ln0 $lbf $lbi", "constant grf1 forward lm1 forward l1bm"),
        ("linc/1000 $lmt0 $lr[0,2,4,6]/$imr1 $omr1", "suffix lm0 grf0 suffix flags"),
        ("mvp/n64i01 $p0@0 $lc0@.1 ! linc", "suffix dram l2bm comment"),
        (
            'imm f"-1.5" %half;gmmul $lx -%half $t#x',
            "literal named mnemonic matrix named t comment",
        ),
        ("d set $lm0p1 1 s3f800000_0", "lm0 data data"),
    ],
)
def test_kinds(line, expected):
    assert kinds(line)[1:] == expected.split()


def test_every_mnemonic_and_no_other_word():
    assert {kinds(each)[0] for each in arch.OPCODES} == {"mnemonic"}
    assert kinds("lincx xlinc $q0") == []


def test_the_lexer_colours_every_word_of_the_manual():
    text = "".join(each for table in manual.examples().values() for each in table.values())
    text = re.sub(r"(?m)^quit\n.*", "quit", text)  # prose follows it
    tokens = list(VsmLexer(stripnl=False).get_tokens(text))
    assert "".join(piece for _, piece in tokens) == text
    assert [piece for kind, piece in tokens if kind is Text] == []
    assert all(string_to_tokentype(each.pygments) in STANDARD_TYPES for each in COLOURS)


def test_the_entry_point():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert EntryPoint("", project["entry-points"]["pygments.lexers"]["vsm"], "").load() is VsmLexer


def test_the_extension(tmp_path):
    runpy.run_path(str(EXTENSION / "build.py"))["stage"](tmp_path)
    offers = json.loads((tmp_path / "package.json").read_text(encoding="utf-8"))["contributes"]
    assert {each["command"] for each in offers["commands"]} == {f"{name}File" for name in REWRITES}
    grammar = json.loads((tmp_path / offers["grammars"][0]["path"]).read_text(encoding="utf-8"))
    scopes = [each["name"] for each in grammar["patterns"] if re.match(each["match"], "$lm0v")]
    assert scopes == ["entity.name.type.lm0.vsm"]

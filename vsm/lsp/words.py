"""The kinds of word that get a colour, with their spellings from the tables of isa/.

The semantic tokens, the Pygments lexer and the grammar for VS Code are all made from `COLOURS`.
So its patterns look at one line, keep to what Python and Oniguruma share, and take half-typed text.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pygments.regexopt import regex_opt

from vsm import arch
from vsm.arch import PLACES, PREFIXES

SPELLINGS = {
    f"${PREFIXES[length]}{place.name}": place
    for place in PLACES.values()
    for length in place.lengths
}
STATEMENTS = [row["name"] for row in arch.table("statements")]
_START, _END = r"(?<![^\s;])", r"(?![^\s;#!])"
_NAMED = _START + r"-?%[A-Za-z0-9_]+"


class Colour(NamedTuple):
    name: str
    pattern: str
    # The standard class nearest to it in each system, so that any theme has a colour for it.
    semantic: str
    pygments: str
    textmate: str


def _any_of(words: Iterable[str]) -> str:
    return regex_opt(sorted(set(words)))


def _operands(*wanted: str) -> str:
    """Of the places with one of these names or kinds, up to a write mask."""
    own = [text for text, place in SPELLINGS.items() if {place.name, place.kind} & {*wanted}]
    longer = [text for text in SPELLINGS if text not in own and text.startswith(tuple(own))]
    others = f"(?!{_any_of(longer)})" if longer else ""  # `$mauf` is not in LM0
    return rf"{_START}-?{others}{_any_of(own)}[^\s;#!/]*"


def _statements() -> str:
    """A word may have letters after it, as in `maskrs` and `d getf`; a single letter has none."""
    forms = (name.replace(" ", r"[ \t]+") + "[a-z]*" * (len(name) > 1) for name in STATEMENTS)
    return rf"{_START}(?:{'|'.join(forms)}|[jim](?= [01]{{16}})){_END}"


_OPCODES = [each for opcodes in arch.OPCODES.values() for each in opcodes]
_UNDERSCORED = [x.mnemonic.replace(x.name, x.name + "_", 1) for x in _OPCODES if x.reduction]
_MNEMONICS = [each.rstrip("@") for each in arch.OPCODES] + _UNDERSCORED
_MNEMONIC = _START + _any_of(_MNEMONICS) + "(?![a-z0-9])"
_DATA = rf"{_START}(?:0x|0o|[lshi])?[0-9a-fA-F][0-9a-fA-Flsh_]*{_END}"

# Where two patterns match, the first counts.
COLOURS = (
    Colour("comment", "[#!].*", "comment", "Comment.Single", "comment.line"),
    Colour("grf0", _operands("r"), "variable", "Name.Variable", "variable.other"),
    Colour("grf1", _operands("s"), "enumMember", "Name.Constant", "variable.other.enummember"),
    Colour("lm0", _operands("m", "mb"), "type", "Name.Class", "entity.name.type"),
    Colour("lm1", _operands("n", "nb"), "function", "Name.Attribute", "entity.name.function"),
    Colour("t", _operands("t"), "macro", "Name.Decorator", "constant.language"),
    Colour("forward", _operands("forward", "nowrite"), "regexp", "Name.Builtin", "string.regexp"),
    Colour("constant", _operands("constant"), "number", "Keyword.Constant", "constant.numeric"),
    Colour("flags", _operands("flags"), "modifier", "Name.Label", "storage.modifier"),
    Colour("matrix", _operands("matrix"), "struct", "Name.Entity", "support.class"),
    Colour("l1bm", _operands("l1bm", "turnaround"), "string", "String.Symbol", "string.other"),
    Colour("l2bm", _operands("l2bm"), "namespace", "Name.Namespace", "entity.name.namespace"),
    Colour("dram", _operands("pdm", "dram", "dar"), "method", "Name.Tag", "support.function"),
    Colour("named", _NAMED, "parameter", "Name.Variable.Magic", "variable.parameter"),
    Colour("mnemonic", _MNEMONIC, "keyword", "Keyword", "keyword.control"),
    Colour("statement", _statements(), "keyword", "Keyword.Pseudo", "keyword.other"),
    Colour("suffix", r"(?<=[^\s;])[/@+.-][^\s;#!]*", "modifier", "Name.Label", "storage.modifier"),
    Colour("literal", _START + r'[a-z]+"[^\s;#!"]*"?', "number", "Number", "constant.numeric"),
    Colour("data", _DATA, "number", "Number.Hex", "constant.numeric"),
)
COLOURED = re.compile("|".join(f"(?P<{each.name}>{each.pattern})" for each in COLOURS))

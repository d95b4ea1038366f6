"""Walking lark's tables gives the trees and the errors that lark itself gives."""

import random

import lark
import pytest

from vsm import arch
from vsm.syntax import lalr
from vsm.syntax.grammar import STARTS

SAMPLES = {
    "statement": [
        'imm/1000 f"1" $r0 $s0;; nop; wait i01;',
        "; mvp/n64 $d0@0 $p0@0",
        "nop/0x3",
        "maskllrs 17",
        "quit now",
        "d getbf $lx0n0 2",
        "d\tset $lm0 1 l2a",
        "r 0 10 1 ab",
        "c 0 0 i01 i00 0 10 1 1f",
        "f",
    ],
    "opcode": ["l2bmb@[0,1]", "l2bmb@1/2", "l1bmd-3/$imr1", "hbfn/9/ll0111", "l1bmd5"],
    "mv_opcode": ["mvb/i9fp3n64nd2"],
    "operand": ["-$lmt[0,2,4,0x6]j1e", "$lc0v2@1.0", "$lr0v/$llimr3t"],
    "literal": ['us"+0b1"', 'f"-1.5e3f"', 'h"0x.8p1"', 'f"inf"'],
    "tag": ["i0F"],
    "target": ["$llm0x10n0c1p3"],
    "location": ["n0c1b2m13p3"],
    "payload": ["l1s1_2h1_2_3_4", "0aF"],
}


@pytest.fixture(scope="module")
def parsers():
    grammar = arch.read("grammar.lark")
    return lark.Lark(grammar, parser="lalr", start=STARTS), lalr.Parser(grammar, STARTS, {})


def as_node(tree):
    if isinstance(tree, lark.Tree):
        return lalr.Derivation(str(tree.data), list(map(as_node, tree.children)))
    return tree and (tree.value, (tree.start_pos, tree.end_pos))


def by_lark(parser, text, rule):
    try:
        return as_node(parser.parse(text, rule))
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        return len(text) if ended else error.pos_in_stream


def by_tables(parser, text, rule):
    try:
        return parser.parse(text, rule, lambda match, name: (match[name], match.span(name)))
    except lalr.Unexpected as error:
        return error.column


@pytest.mark.parametrize("rule", STARTS)
def test_the_same_as_lark(parsers, rule):
    theirs, ours = parsers
    chance, letters = random.Random(0), "".join(SAMPLES[rule])
    for sample in SAMPLES[rule]:
        assert isinstance(by_tables(ours, sample, rule), lalr.Derivation)
        for _ in range(150):
            start = chance.randrange(len(sample) + 1)
            junk = chance.choice(["", chance.choice(letters)])
            text = sample[:start] + junk + sample[start + chance.choice([0, 1, 99]) :]
            assert by_tables(ours, text, rule) == by_lark(theirs, text, rule), text

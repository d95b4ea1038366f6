"""MV statements from their words (SDM 3.5)."""

from functools import lru_cache

from vsm import arch
from vsm.arch import Opcode
from vsm.arch.chip import CHUNK
from vsm.arch.statements import Move, Operand
from vsm.arch.transfers import MV_MOST, MV_UNIT
from vsm.syntax import literals
from vsm.syntax.expressions import compiler_spelling, parse_operands, without_arrows
from vsm.syntax.grammar import Token, parts
from vsm.syntax.hints import unknown_opcode
from vsm.syntax.operands import check_alignment, check_plain
from vsm.text.diagnostics import At, Problem, quoted

_ALIGNMENT = {"c": MV_UNIT, "p": CHUNK, "d": CHUNK, "di": 1}
_GREATEST = {"n": MV_MOST, "i": 0xFF, "nd": 31, "p": 3}


def parse_move(words: list[Token]) -> Move:
    first, *rest = without_arrows(words)
    with At(first.span):
        opcodes, parameters, caveats = _head(first.text)
    if opcodes[0].name == "mvnop":
        if parameters or words[1:]:
            raise Problem("S34", "`mvnop` takes no parameters and no operands")
        return Move(opcodes[0])
    if "n" not in parameters:
        message = f"an MV needs its size in long words, as in `{opcodes[0].mnemonic}/n64`"
        raise Problem("S34", message, first.span)
    if len(rest) != 2:
        raise Problem("S35", "an MV has two operands: a source and a destination")
    source, destination = parse_operands(rest)
    if opcodes[0].name == "mvp":  # it copies one L2BM of a group, so none named means the first
        bare = "bare l2bm" if _pattern(destination) == "d" else "other bare l2bm"
        source, destination = (
            side._replace(l2b=0, caveats=(bare,)) if _pattern(side) == "c" else side
            for side in (source, destination)
        )
    opcode = _form(opcodes, source, destination)
    for operand in source, destination:
        check_plain(operand, "an MV")
        check_alignment(operand, _ALIGNMENT[operand.place])
    caveats += compiler_spelling(words, 1, True)
    size, tag, run, priority = (parameters.get(name, 0) for name in _GREATEST)
    return Move(opcode, source, destination, size, tag, run, priority, caveats)


@lru_cache(maxsize=1 << 12)
def _head(text: str) -> tuple[list[Opcode], dict[str, int], tuple[str, ...]]:
    spelt = text.partition("/")[0]
    mnemonic = spelt.replace("_", "")
    if mnemonic not in arch.OPCODES or not parts(spelt, "mv_opcode"):
        raise unknown_opcode(text)
    if not (found := parts(text, "mv_opcode")):
        advice = "they are n<size>, i<tag>, nd<chunks> and p<priority>, without separators"
        raise Problem("S34", f"malformed MV parameters in {quoted(text)}", help=advice)
    given = [
        (name, number[0]) if number else ("i", literals.tag(name))
        for name, *number in filter(None, found[1:])
    ]
    parameters = dict(given)
    if len(parameters) != len(set(given)):
        raise Problem("S34", "an MV parameter is given twice, with different values")
    for name, value in given:
        if value > _GREATEST[name]:
            raise Problem("S34", f"`{name}` is at most {_GREATEST[name]}, not {value}")
    if parameters.get("n", 0) % MV_UNIT:
        raise Problem("S34", f"the size of an MV is a multiple of {MV_UNIT} long words")
    caveats = ("repeated parameter",) * (len(given) > len(parameters))
    return arch.OPCODES[mnemonic], parameters, caveats


def _pattern(operand: Operand) -> str:
    """The operand as isa/mv.tsv writes it."""
    position = "G" * (operand.group is not None) + ".L" * (operand.l2b is not None)
    return operand.memory + ("@" + position if position else "")


def _form(opcodes: list[Opcode], source: Operand, destination: Operand) -> Opcode:
    forms = {
        (each.row["source"], each.row["destination"]): each
        for each in opcodes
        if each.row["form"] != "-"
    }
    opcode = forms.get((_pattern(source), _pattern(destination)))
    span = source.span[0], destination.span[1]
    if opcode is None:
        near = [
            pair
            for pair in forms
            if (pair[0][0], pair[1][0]) == (source.memory, destination.memory)
        ]
        listed = ", ".join(f"`${a} ${b}`".replace("$c", "$lc") for a, b in near or forms)
        message = f"`{opcodes[0].mnemonic}` has no form with these operands"
        advice = f"its forms: {listed} (G: group, L: L2B)"
        if not {source.place, destination.place} <= _ALIGNMENT.keys():
            advice = "an MV reaches PDM, DRAM and L2BM only; `l2bmb` and `l1bmd` go further in"
        raise Problem("S35", message, span, advice)
    if opcode.reduction and source.group not in (None, destination.group):
        raise Problem("S35", f"`{opcode.mnemonic}` stays within one group", span)
    return opcode

"""One PE expression from its words: the opcode, its suffixes and its operands (SDM 3.6)."""

from functools import lru_cache

from vsm import arch
from vsm.arch import EMIT, L2BM, Opcode
from vsm.arch.chip import L1BS, MABS
from vsm.arch.formats import BLOCK_BITS
from vsm.arch.statements import Expression, L1BSet, Operand, Span
from vsm.syntax import literals
from vsm.syntax.caveats import COMPILER_SPELLING
from vsm.syntax.grammar import ARROW, Head, Token, parse
from vsm.syntax.hints import ends_operands, unknown_opcode
from vsm.syntax.lalr import Unexpected
from vsm.syntax.operands import entry_caveats, parse_operand
from vsm.syntax.roles import L1BM_SIDE, input_count, validated
from vsm.text.diagnostics import At, Problem, quoted

_MAX_SHIFT = 255
_LEAST_HALF_BITS = 6


class Problems(Exception):
    """Several independent problems of one line."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems


def parse_expression(words: list[Token]) -> Expression:
    """Raises Problem or Problems."""
    expression = _expression(without_arrows(words))
    literal = int(expression.opcode.name in ("imm", "immu"))
    caveats = compiler_spelling(words, literal + len(expression.inputs), bool(expression.outputs))
    return expression._replace(caveats=expression.caveats + caveats) if caveats else expression


def without_arrows(words: list[Token]) -> list[Token]:
    return [words[0], *(word for word in words[1:] if word.text != ARROW)]


def compiler_spelling(words: list[Token], inputs: int, has_outputs: bool) -> tuple[str, ...]:
    """The caveat for `->` and `_`, in valid words of which `inputs` follow the opcode."""
    for position, word in enumerate(words):
        if word.text == ARROW and not (has_outputs and position == 1 + inputs):
            message = "`->` can only stand between the inputs and the outputs"
            raise Problem("S3", message, word.span, "it may also be left out")
    spelt = "_" in words[0].text or any(word.text == ARROW for word in words)
    return (COMPILER_SPELLING,) * spelt


def _expression(words: list[Token]) -> Expression:
    first, *rest = words
    span = first.span[0], words[-1].span[1]
    with At(first.span):
        head, opcodes = _head(first.text)
    with At(span):
        if opcodes[0].name in ("imm", "immu", arch.WAIT):
            return _with_literal(head, opcodes[0], words, span)
        operands = parse_operands(rest)
        opcode = _choose(opcodes, operands)
        value, l1bs, caveats, count = _settled(first, head, opcode)
        inputs, outputs = tuple(operands[:count]), tuple(operands[count:])
        return validated(
            Expression(opcode, inputs, outputs, value, l1bs, head.flush, span, caveats)
        )


def parse_operands(words: list[Token]) -> list[Operand]:
    operands, problems = [], []
    for word in words:
        try:
            operands.append(parse_operand(word))
        except Problem as problem:
            problems.append(problem)
            if ends_operands(word.text):
                break
    if problems:
        raise Problems(problems)
    return operands


@lru_cache(maxsize=1 << 12)
def _head(text: str) -> tuple[Head, list[Opcode]]:
    try:
        head: Head = parse(text, "opcode")
    except Unexpected as error:
        mnemonic = text[: error.column].partition("/")[0].partition("@")[0]
        if mnemonic.replace("_", "") not in arch.OPCODES:
            raise unknown_opcode(text) from None
        advice = "a zero flush is `/` and four binary digits, or `/$imr` and an entry"
        message = f"malformed opcode suffix in {quoted(text)}"
        raise Problem("S27", message, help=advice if "/" in text else "") from None
    with_mab = head.l1bs is not None and arch.OPCODES.get(head.mnemonic + "@")
    opcodes = with_mab or arch.OPCODES.get(head.mnemonic)
    if not opcodes:
        raise unknown_opcode(head.mnemonic)
    return head, opcodes


def _choose(opcodes: list[Opcode], operands: list[Operand]) -> Opcode:
    """`l1bmd` and `l2bmd` take their direction from their first operand."""
    if len(opcodes) == 1 or not operands:
        return opcodes[0]
    inward, outward = opcodes
    far_side = L1BM_SIDE if inward.unit == EMIT else ("l2bm",)
    return inward if operands[0].kind in far_side else outward


@lru_cache(maxsize=1 << 12)
def _settled(word: Token, head: Head, opcode: Opcode) -> tuple[int, L1BSet, tuple[str, ...], int]:
    """What the first word settles: its suffixes, its caveats and the number of inputs."""
    with At(word.span):
        return *_suffixes(head, opcode), _caveats(word.text, head, opcode), input_count(opcode)


def _suffixes(head: Head, opcode: Opcode) -> tuple[int, L1BSet]:
    """The number and the L1B set that follow the mnemonic."""
    name = f"`{opcode.mnemonic}`"
    if head.flush and opcode.unit not in arch.FORWARDS:
        raise Problem("S27", f"{name} writes to no PE, so it takes no zero flush")
    if head.shift is not None and opcode.name != "l1bmd":
        raise Problem("S27", f"{name} takes no shift")
    if opcode.row.get("iselb") == "bits":
        if head.bits is None or not _LEAST_HALF_BITS <= head.bits <= BLOCK_BITS["h"]:
            raise Problem("S27", f"{name} needs its mantissa bits: `/6`, `/7`, `/8` or `/9`")
    elif head.bits is not None:
        advice = "a zero flush has exactly four binary digits"
        raise Problem("S27", f"{name} takes no `/{head.bits}`", help=advice)
    if opcode.unit == L2BM:
        return 0, _l1b_set(head.l1bs, opcode)
    if opcode.name.endswith("@"):
        if not head.l1bs or isinstance(head.l1bs, L1BSet) or head.l1bs[0] >= MABS:
            raise Problem("S27", f"{name} takes one MAB number from 0 to {MABS - 1}")
        return head.l1bs[0], L1BSet()
    if head.l1bs is not None:
        raise Problem("S27", f"{name} takes no `@`")
    if abs(head.shift or 0) > _MAX_SHIFT:
        raise Problem("S27", f"a shift is between -{_MAX_SHIFT} and +{_MAX_SHIFT}")
    return head.bits or (head.shift or 0) % MABS, L1BSet()


@lru_cache(maxsize=1 << 12)
def _caveats(text: str, head: Head, opcode: Opcode) -> tuple[str, ...]:
    """What is doubtful in the spelling of an opcode with valid suffixes."""
    members = len(head.l1bs.members) if isinstance(head.l1bs, L1BSet) else 0
    rule = opcode.row.get("set")
    signed = text.startswith(("l1bmd+", "l1bmd-"))
    applies = {
        "odd shift": head.shift is not None and (not signed or abs(head.shift) >= MABS),
        "repeated l1b": members and text.count(",") >= members,
        "set of one": members and rule == "one",
        "set of all": members and rule == "none",
    }
    return (*(name for name in applies if applies[name]), *entry_caveats(text, head.flush))


def _l1b_set(given: L1BSet | tuple[int, ...] | None, opcode: Opcode) -> L1BSet:
    rule, name = opcode.row["set"], f"`{opcode.mnemonic}`"
    if rule == "one" and (given is None or (isinstance(given, L1BSet) and given.free)):
        raise Problem("S29", f"{name} takes one L1B number, as in `{opcode.mnemonic}@0`")
    everyone = isinstance(given, L1BSet) and len(given.members) == L1BS
    if given is None or (rule == "none" and everyone):
        l1bs = L1BSet()
    elif rule == "none":
        raise Problem("S29", f"this form of {name} takes no set of L1Bs")
    else:
        l1bs = given if isinstance(given, L1BSet) else L1BSet(given[0], 0)
    if l1bs.base >= L1BS:
        raise Problem("S29", f"L1B numbers are 0 to {L1BS - 1}, not {l1bs.base}")
    if rule == "required" and len(l1bs.members) == L1BS:
        raise Problem("S29", f"{name} needs a set of senders that leaves some L1B to receive")
    return l1bs


def _with_literal(head: Head, opcode: Opcode, words: list[Token], span: Span) -> Expression:
    _suffixes(head, opcode)
    first, *words = words
    waits = opcode.unit == arch.WAIT
    if waits and len(words) != 1:
        raise Problem("S24", "`wait` takes one tag, as in `wait i01`")
    if not words:
        raise Problem("S23", f'`{opcode.mnemonic}` needs a literal, as in `imm i"42" $lr0`')
    text, where = words[0]
    with At(where):
        value, caveats = (literals.tag(text), ()) if waits else literals.immediate(text)
    if waits and not value:
        raise Problem("S24", "`i00` means no tag, so it cannot be waited for", where)
    outputs = tuple(parse_operands(words[1:]))
    caveats += _caveats(first.text, head, opcode)
    return validated(Expression(opcode, (), outputs, value, L1BSet(), head.flush, span, caveats))

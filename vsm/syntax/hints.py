"""What to tell someone who wrote a name that does not exist, often a habit from elsewhere."""

import re

from vsm import arch
from vsm.arch import PLACES, PREFIXES
from vsm.text.diagnostics import Problem, quoted, suggestion

COMMENTS = "comments start with `#`"
MASKS = (
    "a mask is four binary digits, one for each cycle, or `$imr` and an entry: `/$imr1`; "
    "it cannot be inverted"
)
_COMMENT = r"(?://|/\*|--|%).*"
_MULTIPLIERS = "two PEs of a MAB multiply doubles at a time: "
# The first pattern that matches the whole token gives the advice.
_OPCODE_HINTS = (
    (_COMMENT, COMMENTS),
    (r".*\.(vsm|asm)", "this looks like a file name; pass the file's text"),
    (r".*:|jmp|jump|goto|loop|call|ret|b(eq|ne)", "there are no labels, branches or loops"),
    (r"(mask[lrstmnk]*|quit|[drcef])", r"`\1` starts a statement, which needs a line of its own"),
    (r"d([gs]et[a-z]*)", r"write `d \1`"),
    (r"dv?(mul|fma)", _MULTIPLIERS + r"write `dv\1u` or `dv\1d`"),
    (r"dm(mul|fma)", _MULTIPLIERS + r"write `dm\1u` or `dm\1d`"),
    (r"([dfh])(add|mul|fma)", r"float arithmetic is done by the MAU: `\1v\2`"),
    (r"([dfh])v?sub", r"negate an input of `\1vadd`, as in `\1vadd $lr0 -$ls0 $ln0`"),
    (r"gv(add|mul|fma|passa)", r"`g` is for matrix products only; write `fv\1`"),
    (r"mul|fma", r"the MAU multiplies floats: `fv\g<0>`, `hv\g<0>`, `dv\g<0>u`, `dv\g<0>d`"),
    (r"u?[lis]mul", "there is no integer multiplication: shift and add, or multiply floats"),
    (r"u?([lis])(div|mod|rem)", r"there is no division; for a power of two, `\1lsr` or `\1and`"),
    (r"[dfh]?v?div", "there is no division; `frsqrt` gives a first guess to iterate from"),
    (r"([dfh])v?sqrt", r"there is no square root; `\1rsqrt` gives 5 bits of its reciprocal"),
    (r"u?[lisdfh]?(cmp|eq)|if", "compare through flags and masks: see `vsm explain compare`"),
    (r"[a-z]?(move?|copy)", "`lpassa` copies"),
    (
        r"l1bmr4?|l2bmr2?|mvr[24]?",
        r"it needs a precision letter and a reduction, as in `\g<0>ffadd` or `\g<0>liadd`",
    ),
)
_OPERAND_HINTS = (
    (_COMMENT, COMMENTS),
    (r"-?\$(ll)?imr.*", "`$omr1` stores flags; `$imr1` is read only as a mask: `$lr0/$imr1`"),
    (r"/.*", "a mask follows an output or the opcode without a blank: `$lr0/1000`"),
    (r"-?\$?l*grf.*", "GRF0 is `$r` and GRF1 is `$s`, each with an address: `$lr0`, `$ls0`"),
    (r"(-?)(l{0,2}([rsmnbcxy][0-9].*|t|bi)|aluf|mauf|lbf|nowrite)", r"write `\1$\2`"),
    (r"[-+]?[0-9.].*", 'a number enters through `imm`, as in `imm i"42" $lr0`'),
    (r"(?!-?\$).*", "operands start with `$`"),
)
# For an operand that starts well.
_MALFORMED_HINTS = (
    (r".*v-[0-9].*", "a stride is not negative; to go down, list the addresses: `$lm[6,4,2,0]`"),
    (
        r"-?(\$l*[rsmn])\(.*",
        r"an address is a number, not a formula; `\g<1>0v` moves on in each cycle",
    ),
    (
        r"\$l*[a-z]+[0-9]+([ncbmp][0-9]+)+",
        "all PEs run an instruction; only `d get` and `d set` name one",
    ),
    (r"-?(\$(aluf|mauf|lbf|mreadf))v.*", r"`\1` has a value for each cycle, and needs no `v`"),
)


def _hint(hints: tuple[tuple[str, str], ...], text: str) -> str:
    for pattern, advice in hints:
        if match := re.fullmatch(pattern, text):
            return match.expand(advice)
    return ""


def opcode_advice(text: str) -> str:
    """Advice for a token that is no opcode, or nothing."""
    if text != text.lower() and text.lower() in arch.OPCODES:
        return f"opcodes are lower case: {quoted(text.lower())}"
    name = re.sub(r"[^a-z0-9].*", "", text)
    typed = [
        f"`{spelling}`"
        for precision in "lisdfgh"
        for spelling in (precision + name, f"{precision}{name}u", f"{precision}{name}d")
        if spelling in arch.OPCODES and arch.opcode(spelling).name == name
    ]
    if advice := _hint(_OPCODE_HINTS, text) or _hint(_OPCODE_HINTS, name):
        return advice
    if typed:
        return f"it needs a precision letter: {', '.join(typed)}"
    return suggestion(name, [*arch.OPCODES, "mask", "quit"])


def unknown_opcode(text: str) -> Problem:
    name = re.sub(r"[^a-z0-9].*", "", text)
    advice = opcode_advice(text) or "an expression starts with an opcode; `vsm explain` lists them"
    return Problem("S1", f"unknown opcode {quoted(name or text)}", help=advice)


def ends_operands(text: str) -> bool:
    """Whether the tokens after this faulty one are not meant as operands."""
    if text in arch.OPCODES or re.fullmatch(_COMMENT, text):
        return True
    return text.count("[") > text.count("]") or text.count("(") > text.count(")")


def malformed_advice(text: str) -> str:
    """Advice for an operand with a part that does not parse, or nothing."""
    return _hint(_MALFORMED_HINTS, text)


def unknown_operand(text: str) -> Problem:
    advice = "expressions are separated by `;`" if text in arch.OPCODES else ""
    names = [f"${PREFIXES[n]}{place.name}" for place in PLACES.values() for n in place.lengths]
    near = suggestion(re.sub(r"[0-9]+.*", "", text.lstrip("-")), names)
    advice = advice or _hint(_OPERAND_HINTS, text) or near
    return Problem("S2", f"{quoted(text)} is not an operand", help=advice)

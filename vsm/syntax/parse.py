"""Source text into statements, line by line. `shapes` does the same for many lines at once."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vsm import arch
from vsm.arch import REACH
from vsm.arch.caches import statement_cache
from vsm.arch.shapes import Row, Shape, Shaped
from vsm.arch.statements import Expression, Mask, MaskSetting, Statement, Step
from vsm.syntax import bulk, coissue, grammar
from vsm.syntax.datalines import LETTERS, debug_statement, host_line, malformed_data_line
from vsm.syntax.expressions import Problems, parse_expression
from vsm.syntax.grammar import Token, cut, mask_entry
from vsm.syntax.hints import COMMENTS
from vsm.syntax.lalr import Unexpected
from vsm.syntax.moves import parse_move
from vsm.syntax.numbers import natural
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import Diagnostic, Problem, quoted
from vsm.text.listing import Listing
from vsm.text.source import Source, code_of

NOP = Step((Expression(arch.opcode("nop")),))
# Stands for a PE statement that could not be read, so that its neighbours keep their distances.
UNREADABLE = Step(())
# Stands for a faulty `nop` line, whose count is unknown, so that no hazard is blamed on it.
_PAUSE = Step(NOP.expressions, REACH)
_MASK_TARGETS = {"r": "r", "s": "s", "t": "t", "m": "m", "n": "n", "k": "omr"}
_QUIT = "quit"
_BATCH = 1024  # lines between two ticks
_KNOWN_LINES = 1 << 15
_ODD_CHARACTER = re.compile(r"[^\t -~]")
_DIRECTIVE = re.compile(r"[ \t]*(@[a-z_]+)")
_LOOKALIKES = {"“": '"', "”": '"', "‘": '"', "’": '"', "−": "-", "–": "-", "—": "-"}


class ParsedLine(NamedTuple):
    content: Statement | MaskSetting | str | None
    problems: Sequence[Problem] = ()


# Finds a shape and a row for some of the given lines, which need no parsing then.
Shortcut = Callable[[Sequence[str]], Iterable[tuple[str, tuple[Shape, Row]]]]


def parse(
    source: Source, tick: Tick | None = None, names: bool = False
) -> tuple[Listing, list[Diagnostic]]:
    """All statements, with mask statements folded into the steps that they govern.

    Unless `names` are allowed, the first named value is an error that ends the reading.
    """
    statements, lines, diagnostics = read_lines(source, tick, lambda texts: (), names)
    return Listing([each.template for each in statements.shapes], lines, source), diagnostics


def read_lines(
    source: Source, tick: Tick | None, shortcut: Shortcut, names: bool = False
) -> tuple[Shaped, list[int], list[Diagnostic]]:
    """The statements, the line of each, and what is wrong."""
    shapes: list[Shape] = []
    rows: list[Row] = []
    numbers: list[int] = []
    diagnostics: list[Diagnostic] = []
    data = dict(bulk.known_lines(source.text))
    known: dict[str, tuple[Shape, Row]] = {}  # recent lines without a problem
    setting = None
    for batch in batches(len(source.lines), tick, _BATCH):
        texts = source.lines[batch]
        if len(known) > _KNOWN_LINES:
            known.clear()
        known.update(
            shortcut([x for x in dict.fromkeys(texts) if x not in known and x not in data])
        )
        for number, text in enumerate(texts, source.first + batch.start):
            if not (found := known.get(text)):
                content, problems = (data[text], ()) if text in data else _read(text, names)
                if problems:
                    diagnostics += (source.diagnose(number, problem) for problem in problems)
                if isinstance(content, str) or len(diagnostics) > limits.ERRORS:
                    return Shaped(shapes, rows), numbers, diagnostics
                if isinstance(content, MaskSetting):
                    setting = None if content == MaskSetting() else content
                if content is None or isinstance(content, MaskSetting):
                    continue
                found = Shape(content), ()
                if not problems:
                    known[text] = found
            shapes.append(_masked_shape(found[0], setting) if setting else found[0])
            rows.append(found[1])
            numbers.append(number)
    return Shaped(shapes, rows), numbers, diagnostics


def _read(text: str, names: bool) -> ParsedLine:
    line = parse_line(text)
    return _without_names(line) if "%" in text and not names else line


def _without_names(line: ParsedLine) -> ParsedLine:
    step = line.content
    for operand in (*step.inputs(), *step.outputs()) if isinstance(step, Step) else ():
        if operand.name:
            message = f"the named value {quoted(operand.name)} has no memory yet"
            advice = "a contest rejects names: `vsm optimize` gives them memory"
            return ParsedLine(_QUIT, [Problem("X3", message, operand.span, advice)])
    return line


@statement_cache(1 << 12)
def _masked_shape(shape: Shape, setting: MaskSetting) -> Shape:
    return Shape(masked(shape.template, setting), shape.slots, shape.tag)


def masked(step: Statement, setting: MaskSetting) -> Statement:
    """A statement as it is after a mask statement."""
    if not isinstance(step, Step):
        return step
    own_mask = any(each.flush for each in step.expressions) or any(o.mask for o in step.outputs())
    if own_mask or step.idle or step is UNREADABLE:
        return step
    expressions = tuple(
        expression._replace(
            outputs=tuple(
                output._replace(mask=setting.mask) if output.memory in setting.targets else output
                for output in expression.outputs
            )
        )
        for expression in step.expressions
    )
    return Step(expressions, setting=setting)


def parse_line(text: str) -> ParsedLine:
    if len(text) > limits.DATA_LINE_CHARACTERS:
        message = f"a line has at most {limits.DATA_LINE_CHARACTERS:,} characters"
        return ParsedLine(None, [Problem("L2", message, (0, 1))])
    code = code_of(text).rstrip(" \t")
    if not code:
        return ParsedLine(None)
    line = _line(code)
    if line.problems and code.isascii() and code != code.lower():
        lowered = _line(code.lower())
        if not lowered.problems:
            token = next(t for t in cut(code.replace(";", " ")) if t.text != t.text.lower())
            advice = f"write {quoted(code.lower().strip())}"
            case = Problem("T4", "opcodes and operands are lower case", token.span, advice)
            return ParsedLine(lowered.content, [case])
    return line


def _line(code: str) -> ParsedLine:
    if directive := _DIRECTIVE.match(code):
        message = f"{quoted(directive[1])} is a linker's directive: this file must be linked first"
        advice = "`vsmlink` of open-mncore2-sdk turns a `._vsm` file and its `.param` into VSM"
        return ParsedLine(_QUIT, [Problem("S38", message, directive.span(1), advice)])
    first = code.lstrip(" \t")[:2].rstrip(" \t")
    if first not in LETTERS:
        if len(code) > limits.STATEMENT_CHARACTERS:
            message = f"a statement has at most {limits.STATEMENT_CHARACTERS:,} characters"
            return ParsedLine(UNREADABLE, [Problem("L2", message, (0, 1))])
        return _instruction(code)
    try:
        return _statement(code)
    except Unexpected as error:
        return ParsedLine(None, [_odd_character(code) or malformed_data_line(code, error.column)])
    except Problem as problem:
        return ParsedLine(None, [_odd_character(code) or problem])


@statement_cache(1 << 14)
def _instruction(code: str) -> ParsedLine:
    stand_in = _PAUSE if code.lstrip().startswith("nop") else UNREADABLE
    if odd := _odd_character(code):
        return ParsedLine(stand_in, [odd])
    try:
        try:
            return _statement(code)
        except Unexpected:
            return _malformed(code)
    except Problem as problem:
        return ParsedLine(stand_in, [problem])
    except Problems as found:
        return ParsedLine(stand_in, found.problems)


def _odd_character(code: str) -> Problem | None:
    odd = _ODD_CHARACTER.search(code)
    if not odd:
        return None
    character = odd[0]
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    name = unicodedata.name(character, "control character").lower()
    what = "a full-width space" if character == "\u3000" else f"{name} (U+{ord(character):04X})"
    if "quotation" in name:
        what = f"a curly quote (U+{ord(character):04X})"
    elif unicodedata.category(character) == "Cs":
        what = "a byte that is not ASCII, perhaps a full-width character in Shift-JIS,"
    advice = "only comments may hold characters outside ASCII"
    if plain.isascii() and plain.isprintable():
        advice = f"replace it with {'a plain space' if plain == ' ' else quoted(plain)}"
    return Problem("T3", f"{what} stands outside a comment", odd.span(), advice)


def _statement(code: str) -> ParsedLine:
    rule, words = grammar.statement(code)
    match rule:
        case "step":
            return _step(words, code)
        case "move":
            move = parse_move(words)
            return ParsedLine(move._replace(caveats=move.caveats + ("separator",) * (";" in code)))
        case "nops":
            count = natural(words[0].text.removeprefix("nop/"))
            if count > limits.WORDS:
                raise Problem("L3", f"a program has at most {limits.WORDS:,} words")
            return ParsedLine(Step(NOP.expressions, count) if count else None)
        case "mask_setting":
            letters = words[0].text.removeprefix("mask")
            mask = Mask(mask_entry(natural(words[1].text)), letters.startswith("ll"))
            targets = frozenset(_MASK_TARGETS[letter] for letter in letters.lstrip("l"))
            return ParsedLine(MaskSetting(mask, targets))
        case "host_line":
            return ParsedLine(host_line(words, code.lstrip(" \t")))
        case "debug_get" | "debug_set":
            return ParsedLine(debug_statement(*words))
    return ParsedLine(_QUIT)


def _malformed(code: str) -> ParsedLine:
    """What is wrong with an instruction that the grammar refuses."""
    pieces = (cut(piece[0], piece.start()) for piece in re.finditer("[^;]+", code))
    expressions = list(filter(None, pieces))
    if not expressions:
        raise Problem("S1", "this line has no expression")
    for words in expressions:
        if len(expressions) > 1 and words[0].text.startswith("mv"):
            raise Problem("P17", "an MV statement stands alone on its line", words[0].span)
        if words[0].text.startswith("nop/") and (len(expressions) > 1 or len(words) > 1):
            advice = "to wait, write `nop; wait i01` on a line of its own"
            raise Problem("S25", "`nop/N` stands alone on its line", words[0].span, advice)
    first, *rest = (word.text for word in expressions[0])
    if first.startswith("mv"):
        return ParsedLine(parse_move(expressions[0]))
    if first.startswith("nop/"):
        raise Problem("S25", "`nop/` is followed by a count, as in `nop/3`")
    if first == "nop" and len(rest) == 1 and ";" not in code:
        meant = f"nop/{rest[0].removeprefix('/')}"
        if not _instruction(meant).problems:
            raise Problem("S25", "the count of `nop` follows a `/`", help=f"write `{meant}`")
    if first.startswith("mask"):
        advice = "write `mask`, `l` or `ll`, any of r s t m n k, and an entry: `maskrs 3`"
        raise Problem("S16", "malformed mask statement", help=advice)
    return _step(expressions, code)


def setting_text(setting: MaskSetting) -> str:
    targets = "".join(k for k, memory in _MASK_TARGETS.items() if memory in setting.targets)
    return f"mask{'ll' * setting.mask.wide}{targets} {setting.mask.entry}"


def _is_prose(words: list[Token], code: str) -> bool:
    """Whether these words look like a comment that `;` was meant to start."""
    after_separator = ";" in code[: words[0].span[0]]
    return after_separator and len(words) > 1 and all(word.text.isalpha() for word in words)


def _step(tokenised: list[list[Token]], code: str) -> ParsedLine:
    if tokenised[0][0].text in ("i", "j", "m"):
        raise Problem("S1", "this is machine code, not source", help="`vsm disasm` reads it")
    expressions, problems = [], []
    for words in tokenised:
        try:
            expressions.append(parse_expression(words))
        except Problem as problem:
            if problem.code == "S1" and _is_prose(words, code):
                problem.help = f"`;` separates expressions; {COMMENTS}"
            problems.append(problem)
        except Problems as found:
            problems += found.problems
    if problems:
        return ParsedLine(UNREADABLE, problems)
    problems = coissue.conflicts(expressions)
    return ParsedLine(UNREADABLE if problems else Step(tuple(expressions)), problems)

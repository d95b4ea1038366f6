"""A finished block as source text, in the words of the file that it came from."""

from collections import defaultdict
from collections.abc import Callable

from vsm.arch.caches import statement_cache
from vsm.arch.statements import NO_SPAN, DataLine, Expression, Statement, Step, is_padding
from vsm.optimizer.form import Block, Note
from vsm.optimizer.source.reading import File
from vsm.optimizer.source.spelling import terse_text
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import expression_text, operand_text, statement_text
from vsm.text.source import code_of, comment_of


def _text(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines).rstrip("\n") + "\n" * any(lines)


def _head(expression: Expression) -> Expression:
    return expression._replace(inputs=(), outputs=())


@statement_cache(1 << 12)
def _expression_text(expression: Expression, codes: tuple[str, ...]) -> str:
    """In the words of the line that it came from, as far as it is still what stands there."""
    steps = ((code, parse_line(code).content) for code in codes if expression.span != NO_SPAN)
    for code, old in ((c, x) for c, s in steps if isinstance(s, Step) for x in s.expressions):
        if old == expression:
            return code[slice(*expression.span)]
        if _head(old) == _head(expression):
            given = old.inputs + old.outputs
            words = (
                code[slice(*each.span)] if each in given else operand_text(each)
                for each in expression.inputs + expression.outputs
            )
            return " ".join([code[old.span[0] : given[0].span[0]].rstrip(), *words])
    return expression_text(expression)


def _speller(file: File, terse: bool) -> Callable[[Statement, Note], str]:
    def spell(statement: Statement, note: Note) -> str:
        lines = [file.listing.source.line(number) for number in note.lines]
        if isinstance(statement, DataLine):
            return lines[0]
        if terse:
            return terse_text(statement)
        codes = tuple(map(code_of, lines))
        if isinstance(statement, Step) and not is_padding(statement):
            return "; ".join(_expression_text(each, codes) for each in statement.expressions)
        same = codes and parse_line(codes[0]).content == statement
        return codes[0].strip() if same else statement_text(statement)

    return spell


def rearranged(file: File, block: Block, terse: bool = False) -> str:
    """Comments move with their statements. Mask statements have become masks on the operands."""
    return _text([*file.head, *block.text_lines(_speller(file, terse))])


def in_place(file: File, block: Block, terse: bool = False) -> str:
    """For a block in the order of the file: each line that still holds stays as it is."""
    source, spell = file.listing.source, _speller(file, terse)
    given = dict(zip(file.listing.lines, file.listing.statements, strict=True))
    own, inserted = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    number = 0
    for statement, note in zip(block.statements, block.notes, strict=True):
        if not note.lines:  # directly after the statement before, so comments stay with theirs
            inserted[number].append(spell(statement, note))
            continue
        number = note.lines[0]
        line, same = source.line(number), statement == given[number]
        if isinstance(statement, DataLine) or (same and not terse):
            own[number].append(line)
            continue
        spelt = parse_line(line).content  # without the masks that a mask statement gives it
        code = spell(spelt if same and isinstance(spelt, Step) else statement, note)
        own[number].append(f"{code}  {'' if own[number] else comment_of(line)}".rstrip())
    lines: list[str] = []
    for number, line in enumerate(source.lines, source.first):
        left = filter(None, [comment_of(line)]) if number in given else [line]
        lines += (*own.get(number, left), *inserted.get(number, ()))
    return _text(lines)

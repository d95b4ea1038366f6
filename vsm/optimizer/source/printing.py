"""Writes a rearranged program in the words of the original: its spellings and its comments."""

from vsm import arch
from vsm.arch.statements import DataLine, Expression, Step, is_padding
from vsm.optimizer.scheduling.list_scheduler import ListScheduler
from vsm.optimizer.scheduling.nodes import CodeNode, Mode
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import expression_text, nop_text, operand_text, statement_text
from vsm.text.listing import Listing
from vsm.text.source import code_of, comment_of


def _text(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines).rstrip("\n") + "\n" * any(lines)


def with_padding(listing: Listing, padding: dict[int, int]) -> str:
    """The source with its nops replaced by `padding`, which is keyed by the following statement."""
    source = listing.source
    lines: list[list[str]] = [[text] for text in source.lines]
    for index, (statement, number) in enumerate(
        zip(listing.statements, listing.lines, strict=True)
    ):
        if is_padding(statement):
            lines[number - source.first] = list(filter(None, [comment_of(source.line(number))]))
        elif index in padding:  # directly after the statement before, so comments stay with theirs
            lines[listing.lines[index - 1] - source.first].append(nop_text(padding[index]))
    return _text([text for group in lines for text in group])


class _Comments:
    """The comments above and beside each statement."""

    def __init__(self, listing: Listing, nodes: list[CodeNode]) -> None:
        source = listing.source
        self.above: dict[CodeNode, list[str]] = {}
        self.beside: dict[CodeNode, str] = {}
        start = source.first
        self.head: list[str] = []
        for node in nodes:
            line = listing.lines[node.index]
            if line < start:
                continue
            between = self._loose([source.line(number) for number in range(start, line)])
            if start == source.first:  # the opening comment is about the whole file
                self.head, between = between, []
            self.above[node], self.beside[node] = between, comment_of(source.line(line))
            start = line + 1
        rest = source.lines[start - source.first :]
        quits = next(
            (k for k, text in enumerate(rest) if isinstance(parse_line(text).content, str)),
            len(rest),
        )
        self.tail = self._loose(rest[:quits]) + rest[quits:]

    @staticmethod
    def _loose(lines: list[str]) -> list[str]:
        """Comments and blank lines, with those of the nops and mask statements that go."""
        kept = (comment_of(text) if code_of(text).strip() else text for text in lines)
        return [text for text, old in zip(kept, lines, strict=True) if text or not old.strip()]


def _spelling(expression: Expression, line: str) -> str:
    """In the words of its source line, as far as it is still what stands there."""
    step = parse_line(line).content
    spelt = step.expressions if isinstance(step, Step) else ()
    old = next((each for each in spelt if each.span == expression.span), None)
    if old == expression:
        return line[slice(*expression.span)]
    if old is None or old._replace(inputs=(), outputs=()) != expression._replace(
        inputs=(), outputs=()
    ):
        return expression_text(expression)
    given = old.inputs + old.outputs
    words = (
        line[slice(*each.span)] if each in given else operand_text(each)
        for each in expression.inputs + expression.outputs
    )
    return " ".join([line[old.span[0] : given[0].span[0]].rstrip(), *words])


def from_schedule(listing: Listing, scheduler: ListScheduler) -> str:
    comments = _Comments(listing, scheduler.nodes)
    standing: list[list[CodeNode]] = [[] for _ in range(scheduler.length + 1)]
    for node in scheduler.nodes:
        standing[scheduler.times[node.number]].append(node)
    lines, nops = list(comments.head), 0

    def emit(nodes: list[CodeNode], code: str) -> None:
        nonlocal nops
        lines.extend([nop_text(nops)] if nops else [])
        lines.extend(text for node in nodes for text in comments.above.get(node, ()))
        beside = " ".join(filter(None, (comments.beside.get(node) for node in nodes)))
        lines.append(f"{code}{'  ' * bool(beside)}{beside}")
        nops = 0

    for time, nodes in enumerate(standing):
        for node in (each for each in nodes if not each.takes_step):
            text = listing.source.line(listing.lines[node.index])
            if isinstance(listing.statements[node.index], DataLine):  # its comment is part of it
                comments.beside.pop(node, None)
                emit([node], text)
            elif parse_line(text).content == listing.statements[node.index]:
                emit([node], code_of(text).strip())
            else:
                emit([node], statement_text(listing.statements[node.index]))
        working = [node for node in nodes if node.takes_step]
        parts = [
            _spelling(each, listing.source.line(listing.lines[node.index]))
            for node in working
            for each in scheduler.ports.located(node, scheduler.forms[node.number])
        ]
        if not parts:
            nops += 1
        elif len(parts) == 1 and arch.WAIT in working[0].form.units:
            emit(working, f"nop; {parts[0]}")
        else:
            holds = scheduler.slots[time].mode is Mode.HOLD
            emit(working, "; ".join(parts + ["noforward"] * holds))
    return _text(lines + comments.tail)

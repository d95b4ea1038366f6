"""Writes a rearranged program in the words of the original: its spellings and its comments."""

from collections.abc import Iterator

from vsm import isa
from vsm.isa.statements import DataLine, Step, is_padding
from vsm.optimizer.nodes import Form, Mode, Node
from vsm.optimizer.timeline import Timeline
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import nop_text, operand_text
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

    def __init__(self, listing: Listing, nodes: list[Node]) -> None:
        source = listing.source
        self.above: dict[Node, list[str]] = {}
        self.beside: dict[Node, str] = {}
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


def _expressions(listing: Listing, node: Node, form: Form) -> Iterator[str]:
    line = listing.source.line(listing.lines[node.index])
    step = listing.statements[node.index]
    by_statement = isinstance(step, Step) and step.setting
    for new, old in zip(form.expressions, node.form.expressions, strict=True):
        pairs = zip(new.inputs + new.outputs, old.inputs + old.outputs, strict=True)
        changed = [now for now, before in pairs if now != before or (by_statement and now.mask)]
        text = line[: new.span[1]]
        for operand in reversed(changed):
            text = text[: operand.span[0]] + operand_text(operand) + text[operand.span[1] :]
        yield text[new.span[0] :]


def from_timeline(listing: Listing, timeline: Timeline) -> str:
    comments = _Comments(listing, timeline.nodes)
    standing: list[list[Node]] = [[] for _ in range(timeline.length + 1)]
    for node in timeline.nodes:
        standing[timeline.times[node.number]].append(node)
    lines, nops = list(comments.head), 0

    def emit(nodes: list[Node], code: str) -> None:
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
                comments.beside.pop(node)
                emit([node], text)
            else:
                emit([node], code_of(text).strip())
        working = [node for node in nodes if node.takes_step]
        parts = [
            text
            for node in working
            for text in _expressions(listing, node, timeline.forms[node.number])
        ]
        if not parts:
            nops += 1
        elif len(parts) == 1 and isa.WAIT in working[0].form.units:
            emit(working, f"nop; {parts[0]}")
        else:
            holds = timeline.slots[time].mode is Mode.HOLD
            emit(working, "; ".join(parts + ["noforward"] * holds))
    return _text(lines + comments.tail)

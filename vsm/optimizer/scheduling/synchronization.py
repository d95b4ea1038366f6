"""The tags and waits of MVs: an emulator needs none, and a board needs one before each race."""

from collections.abc import Collection, Sequence

from vsm import arch
from vsm.arch.statements import Expression, Move, Statement, Step, is_padding
from vsm.ir.lower import Lowered, lower
from vsm.ir.stream import each_lowered
from vsm.rules.timing import Flight, Traffic
from vsm.syntax.parse import NOP, parse
from vsm.syntax.printer import expression_text, nop_text, statement_text
from vsm.text.listing import Listing
from vsm.text.source import Source, code_of, comment_of

_TAGS = range(1, 0x40)
_LOOK_BACK = 4  # statements in which a wait may find a step to ride on


def without_waits(listing: Listing, foreign: Collection[int] = ()) -> Listing:
    """Without the waits for the program's own MVs, and without the tags that nobody else needs.

    A later program waits for the `foreign` tags, and a host may wait for an MV that uses PDM.
    """
    statements = list(listing.statements)
    pending: dict[int, list[int]] = {}
    for index, lowered in enumerate(each_lowered(statements)):
        senders, step = pending.pop(lowered.wait, []), lowered.statement
        move = statements[senders[0]] if len(senders) == 1 else None
        if isinstance(move, Move) and isinstance(step, Step):
            statements[senders[0]] = move._replace(tag=0)
            statements[index] = Step(tuple(x for x in step.expressions if x.unit != arch.WAIT))
        if lowered.signal:
            pending.setdefault(lowered.signal, []).append(index)
    for index in (each for tag in pending if tag not in foreign for each in pending[tag]):
        move = statements[index]
        if isinstance(move, Move) and all(side.place != "p" for side in move.sides):
            statements[index] = move._replace(tag=0)
    return listing._replace(statements=statements)


def _vouches(late: Flight, early: Flight) -> bool:
    """Two MVs that share a memory end in their order, wherever the waits come to stand."""
    return late.follows(early) and any(
        a.access.space == b.access.space and not (a.holders or set()).isdisjoint(b.holders or ())
        for a in late.extents
        for b in early.extents
    )


class _Guard:
    """Follows a program, and waits for an MV as late as it can."""

    def __init__(self, program: Sequence[Lowered], foreign: Collection[int]) -> None:
        self.program, self.traffic = program, Traffic()
        used = {tag for each in program for tag in (each.wait, each.signal)}
        self.free = [tag for tag in _TAGS if tag not in used and tag not in foreign]
        self.tags: dict[int, int] = {}  # of each MV in flight, by position
        self.tagged: dict[int, int] = {}  # those that are waited for
        self.riding: dict[int, int] = {}  # the wait that each step gets
        self.before: dict[int, list[int]] = {}  # the waits that need a step of their own

    def run(self) -> None:
        traffic = self.traffic
        for position, lowered in enumerate(self.program):
            traffic.wait(lowered.wait)
            races = {flight.position: flight for flight, _, _ in traffic.races(lowered)}
            self._await(list(races.values()), position)
            is_move = isinstance(lowered.statement, Move) and lowered.ops
            if is_move and not self.free:
                self._await([x for x in traffic.flying if x.position in self.tags][:1], position)
            traffic.issue(lowered, position)
            if is_move and not lowered.signal and self.free:  # another tag is someone else's
                self.tags[position] = self.free.pop(0)
        self._await(list(traffic.flying), len(self.program))

    def _await(self, flights: list[Flight], position: int) -> None:
        flying = self.traffic.flying
        for flight in sorted(flights, key=lambda each: -each.position):
            if flight.position not in self.tags:
                continue
            self.tagged[flight.position] = tag = self.tags[flight.position]
            self._place(tag, flight.position, position)
            for each in [x for x in flying if x is flight or _vouches(flight, x)]:
                flying.remove(each)
                self.free += filter(None, [self.tags.pop(each.position, 0)])

    def _place(self, tag: int, sent: int, position: int) -> None:
        """A tag that is free again may go to the next MV, so no wait comes after `position`."""
        last = min(position, len(self.program) - 1)
        for index in range(last, max(sent, position - _LOOK_BACK), -1):
            step = self.program[index]
            if step.steps and not step.wait and index not in self.riding:
                self.riding[index] = tag
                return
        self.before.setdefault(position, []).append(tag)


def _wait_text(tag: int) -> str:
    return expression_text(Expression(arch.opcode(arch.WAIT), value=tag))


def _single_steps(listing: Listing) -> list[tuple[Statement, int]]:
    return [
        (NOP if is_padding(statement) else statement, line)
        for statement, line in zip(listing.statements, listing.lines, strict=True)
        for _ in range(lower(statement).steps if is_padding(statement) else 1)
    ]


def _code(statement: Statement, line: str) -> str:
    """As the line spells it, but for its tag or its wait."""
    if statement is NOP or isinstance(statement, Move):
        return statement_text(statement)
    if isinstance(statement, Step):
        return "; ".join(line[slice(*each.span)] for each in statement.expressions)
    return code_of(line).strip()


def with_waits(text: str, foreign: Collection[int] = ()) -> str:
    """Legal source text with the waits that a board needs. `foreign` tags are left to others."""
    source = Source(text)
    pairs = _single_steps(without_waits(parse(source)[0], foreign))
    program = each_lowered([statement for statement, _ in pairs])
    guard = _Guard(program, foreign)
    guard.run()
    codes: dict[int, list[str]] = {}
    for position, (statement, line) in enumerate(pairs):
        group = codes.setdefault(line, [])
        group += (f"nop; {_wait_text(tag)}" for tag in guard.before.get(position, ()))
        if isinstance(statement, Move) and position in guard.tagged:
            statement = statement._replace(tag=guard.tagged[position])
        code = _code(statement, source.line(line))
        if position in guard.riding:
            code += f"; {_wait_text(guard.riding[position])}"
        group.append(code)
    if pairs:
        final = guard.before.get(len(pairs), ())
        codes[pairs[-1][1]] += (f"nop; {_wait_text(tag)}" for tag in final)
    lines = []
    for number, line_text in enumerate(source.lines, source.first):
        group, own = codes.get(number, []), code_of(line_text).strip()
        if group and set(group) == {"nop"}:
            group = [nop_text(len(group))]
        if own in group or not group:  # the line stays as it is, with its comment
            lines += [line_text if each == own else each for each in group or [own]]
        else:
            lines += [*group[:-1], f"{group[-1]}  {comment_of(line_text)}".rstrip()]
    return "\n".join(lines).rstrip("\n") + "\n" * any(lines)

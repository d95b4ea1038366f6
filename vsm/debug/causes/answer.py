"""The text of an explanation: a row for each op that has a share in a value, and then clues.

Where the rows do not fit, those that a clue points at come first, then arithmetic near the value.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from vsm.debug.causes import question
from vsm.debug.causes.evidence import Evidence, Sighting, Witness
from vsm.debug.causes.labels import CHOSEN, RIGHT_SAMPLES, TWIN, WRONG_SAMPLES, reach_of
from vsm.debug.causes.places import Halves, Inputs
from vsm.debug.causes.walk import Link, Seed, Touch, Walk
from vsm.debug.job import Job
from vsm.debug.tracing.records import DATA, EDIT, INITIAL, INPUT, UNIT, precision_of
from vsm.ir.effects import extent
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import CONSTANTS, FLAGS, SPACES
from vsm.isa import ALU, PRODUCERS
from vsm.isa.statements import Step
from vsm.judge.compare import Comparison
from vsm.judge.contents import inputs_of
from vsm.judge.pattern import pattern
from vsm.judge.testcase import stores_of
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import expression_text, mask_text, operand_text
from vsm.text.clock import Tick
from vsm.text.diagnostics import counted, printable
from vsm.text.source import code_of

_WRONG, _RIGHT = sum(WRONG_SAMPLES), sum(RIGHT_SAMPLES)
_MOST_CLUES, _MOST_LINES = 3, 8
_STATEMENT, _VALUES = 44, 32  # characters


class Room(NamedTuple):
    """Which rows an explanation shows."""

    height: int | None = None  # of the whole text
    lines: range | None = None  # of the source
    width: int = 1 << 16  # at which the screen wraps a line

    def needed(self, text: Sequence[str]) -> int:
        return sum(max(1, -(-len(line) // self.width)) for line in text)


@lru_cache(maxsize=1 << 12)
def _expression(text: str, unit: str) -> str:
    """The part of a source line that keeps a unit busy."""
    pieces = [" ".join(piece.split()) for piece in code_of(text).split(";")]
    for piece in pieces if len(pieces) > 1 else ():
        step = parse_line(piece)[0]
        if isinstance(step, Step) and unit in step.units:
            return piece
    return "; ".join(pieces)


def _listing(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def _values(seen: Sighting) -> str:
    values = list(seen.values)
    if len(values) > 1:  # a list is for recognising values, which takes few digits
        values = [
            f"{float(each):.5g}" if "." in each and " " not in each else each for each in values
        ]
    while len(values) > 1 and len(" ".join(values)) > _VALUES:
        values.pop()
    total = len(seen.lanes.units)
    return " ".join(values) + f" ... ({total:,} values)" * (total > len(values))


def _is_move(link: Link) -> bool:
    op = link.op
    return bool(op and op.kind != Kind.LITERAL and not op.tree and len(link.reads) < 2)


class Explanation:
    """Of the values in the first seed. `dtype` is for those to which no opcode has given a type."""

    def __init__(self, walk: Walk, seeds: Sequence[Seed], dtype: str) -> None:
        self.walk, self.job, self.dtype, self.shape = walk, walk.job, dtype, walk.state.shape
        self.position = min(seeds[0].position, walk.stop)
        self.links = list(walk.links(seeds))
        (self.touch,) = Touch.of(seeds[0].where, seeds[0].labels)
        testcase = self.job.testcase
        self.inputs = Inputs(walk.state, inputs_of(testcase) if testcase else [])
        self.on_inputs = self.inputs.labelled(walk.labels)
        for store in stores_of(testcase) if testcase else ():
            if (where := reach_of(walk.state, store.cells)[1]).units.size:
                walk.labels.take(where)
        self.unwritten = walk.unwritten(self.links, [self.touch])
        self.compares = False  # whether right and wrong samples were followed
        self.subject = self.place(self.touch, self.position)

    def place(self, touch: Touch, position: int, op: Op | None = None) -> str:
        halves = Halves.of(touch.where(self.walk.steer(position)), touch.chosen)
        return halves.text(self.shape, op.precision if op else precision_of(self.dtype))

    @cached_property
    def suspects(self) -> set[int]:
        """The links that lead to every wrong sample and to no right one."""
        labels = (link.labels & (_WRONG | _RIGHT) for link in self.links)
        found = {k for k, each in enumerate(labels) if each == _WRONG}
        return found if self.compares and len(found) < len(self.links) else set()

    def made_from(self, label: int) -> list[str]:
        pairs = enumerate(self.on_inputs)
        return [self.inputs.text(k, (own & label) != 0) for k, own in pairs if (own & label).any()]

    def unused_inputs(self) -> list[str]:
        pairs = enumerate(self.on_inputs)
        return [self.inputs.text(k, own == 0) for k, own in pairs if not own.all()]

    def _number(self, position: int) -> str:
        return self.job.where(position).replace("suffix line ", "s").removeprefix("line ")

    def _statement(self, position: int, op: Op | None) -> str:
        text = _expression(self.job.text(position), op.unit if op else "")
        if len(text) > _STATEMENT and op and op.expression and op.inputs:
            text = expression_text(op.expression)  # which spells lists of addresses as strides
        return text if len(text) <= _STATEMENT else text[: _STATEMENT - 3] + "..."

    def _lines(self, positions: Sequence[int]) -> str:
        numbers, ordered = [], sorted(set(positions))
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
            own = [self._number(position) for _, position in run]
            numbers += own if len(own) < 3 else [f"{own[0]}-{own[-1]}"]
        return f"line{'s' * (len(ordered) > 1)} {_listing(numbers, _MOST_LINES)}"

    def _origins(self, seen: Sighting) -> str:
        found = []
        for kind, origins in groupby(sorted(seen.origins), lambda origin: origin.kind):
            first, *others = origins
            if kind == INPUT:
                found += self.inputs.names(seen.origins[first]) or ["an input"]
            elif kind == INITIAL:
                part = "in part " * (len(seen.origins) > 1)
                found.append(f"{part}NEVER WRITTEN")
            elif kind == EDIT:
                found.append("`set`")
            else:
                found.append(self._lines([each.position for each in (first, *others)]))
        return ", ".join(found)

    def _read(self, op: Op, seen: Sighting, members: str) -> str:
        """The place leaves out what the operand, or the row's own `members`, say already."""
        access = seen.touch.access
        assert isinstance(access, Access)
        name = operand_text(access.operand) if access.operand else op.unit
        if not any(access is each for each in op.inputs):
            mask = access.operand.mask if access.operand else op.flush
            name = (
                f"mask {mask_text(mask)}" if access.space == FLAGS and mask else f"index of {name}"
            )
        named = access.space in CONSTANTS or access.space in PRODUCERS
        place = [] if named else [seen.lanes.addresses(op.precision)]
        if (own := seen.lanes.members(self.shape)) != members:
            place.append(own)
        text = f"{name} = {_values(seen)}" + f" in {' '.join(place)}" * bool(place)
        return text + f" <- {self._origins(seen)}" * bool(seen.origins)

    def _key(self, index: int) -> tuple[int, str]:
        position, op, *_ = self.links[index]
        return position, op.unit if op else ""

    def _row(
        self, index: int, evidence: Evidence, places: dict[tuple[int, str], int]
    ) -> list[tuple[str, ...]]:
        """`places` numbers the rows that are shown."""
        link, (wrote, spared, reads) = self.links[index], evidence
        op, members = link.op, (wrote or spared)[0].lanes.members(self.shape)
        results = [
            f"{_values(seen) if k < len(wrote) else 'MASKED OFF'} in "
            f"{seen.lanes.addresses(op.precision if op else '')} {seen.lanes.members(self.shape)}"
            for k, seen in enumerate([*wrote, *spared])
        ]
        if (
            op
            and op.flush
            and op.inputs
            and wrote
            and not any(t.access in op.inputs for t in link.reads)
        ):
            results[0] += ", by the ZERO FLUSH"
        # A move between rows needs no line for its read, unless that is in a neighbouring PE.
        origins = [origin for seen in reads for origin in seen.origins]
        if op and len(reads) == len(origins) == 1 and origins[0].kind in (UNIT, DATA):
            turns = op.unit == ALU and reads[0].lanes.members(self.shape) != members
            source = places.get((origins[0].position, origins[0].unit))
            if source is not None and _is_move(link) and not turns:
                follows = source == places[self._key(index)] + 1
                results[0] += f" <- {self._origins(reads[0])}" * (not follows)
                reads = []
        number = "! " * (index in self.suspects) + self._number(link.position)
        head = ("", "`set`") if link.is_edit else (number, self._statement(link.position, op))
        rows: list[tuple[str, ...]] = [(*head, results[0]), *(("", "", r) for r in results[1:])]
        lines = dict.fromkeys(self._read(op, seen, members) for seen in reads if op)
        return rows + [("", "  " + line) for line in lines]

    def _table(self, evidence: dict[int, Evidence], shown: Sequence[int]) -> list[str]:
        shown = sorted(shown)
        rows: list[tuple[str, ...]] = [("line", "statement", "gives")]
        places = {self._key(index): k for k, index in enumerate(shown)}
        for index in shown:
            rows += self._row(index, evidence[index], places)
        left = max(len(row[0]) for row in rows)
        middle = max(len(row[1]) for row in rows if len(row) > 2)
        lines = (f"{row[0]:>{left}}  {row[1]:<{middle}}  {''.join(row[2:])}" for row in rows)
        return [line.rstrip() for line in lines] if shown else []

    def _ranked(self, lines: range | None) -> list[int]:
        """The links to show, the most telling first."""
        unwritten = [index for index, _ in self._unwritten_reads[:_MOST_CLUES]]
        suspects = sorted(self.suspects)
        pointed = {0, *unwritten, *suspects[:2], *suspects[-4:]}

        def rank(index: int) -> tuple[object, ...]:
            link = self.links[index]
            return (
                index not in pointed,
                not link.wrote,
                index not in self.suspects,
                _is_move(link),
                index,
            )

        main = len(self.job.main.lines)
        inside = (
            k
            for k, link in enumerate(self.links)
            if lines is None or (link.position < main and self.job.lines[link.position] in lines)
        )
        return sorted(inside, key=rank)

    @cached_property
    def _unwritten_reads(self) -> list[tuple[int, Touch]]:
        """Those that no right value shares come first."""
        return sorted(
            self.unwritten,
            key=lambda pair: pair[0] >= 0 and self.links[pair[0]].labels & _RIGHT != 0,
        )

    def _nearest_write(self, index: int, touch: Touch) -> Iterator[str]:
        """What is read unwritten was often written at a slightly wrong address."""
        stop = self.links[index].position if index >= 0 else self.position
        halves = Halves.of(touch.where(self.walk.steer(stop)), touch.chosen)
        address, way = (
            int(halves.words.min()) // SPACES[halves.space].words,
            set(self.walk.twin_way),
        )
        idle, found = {position for position, _ in self.walk.idle}, []
        for position, lowered in enumerate(self.walk.lowered[:stop]):
            for op in lowered.ops:
                for write in (w for w in op.outputs if w.space == halves.space and w.operand):
                    first, length = extent(write)
                    distance = max(0, first - address, address - first - length + 1)
                    # It carries the expected value elsewhere, or nothing reads its result.
                    signs = (position in way) * 2 + (position in idle)
                    found.append((-signs, distance, -position, op))
        if found:
            *_, latest, op = min(found, key=lambda each: each[:3])
            text = f"{self.job.where(-latest)}: {self._statement(-latest, op)}"
            yield f"  the write that may have been meant is {text}"

    def clues(self) -> Iterator[str]:
        for index, touch in self._unwritten_reads[:_MOST_CLUES]:
            if index < 0:
                yield f"nothing has written {self.place(touch, self.position)}"
            else:
                position, op, *_ = self.links[index]
                place = self.place(touch, position, op)
                yield f"{self.job.where(position)} reads {place}, which nothing has written"
            if touch is self._unwritten_reads[0][1]:
                yield from self._nearest_write(index, touch)
        if more := [
            self.links[k].position for k, _ in self._unwritten_reads[_MOST_CLUES:] if k >= 0
        ]:
            yield f"so {'does' if len(set(more)) == 1 else 'do'} {self._lines(more)}"

    def detour(self) -> str:
        """The lines that the twin passes, and the chosen value does not."""
        own = {link.position for link in self.links}
        others = [position for position in self.walk.twin_way if position not in own]
        return f", by way of {self._lines(others)}" if others else ""

    def idle_lines(self) -> Iterator[str]:
        linked = set(map(self._key, range(len(self.links))))  # by what their masks spare
        idle = [(k, op) for k, op in reversed(self.walk.idle) if (k, op.unit) not in linked]
        if len(idle) > _MOST_CLUES:
            yield f"no output depends on {self._lines([position for position, _ in idle])}"
            return
        for position, op in idle:
            text = self._statement(position, op)
            yield f"no output depends on {self.job.where(position)}: {text}"

    def text(self, head: Sequence[str], tail: Sequence[str], room: Room) -> list[str]:
        ranked = self._ranked(room.lines)
        wanted = len(ranked)
        height = (
            None if room.height is None else max(8, room.height - room.needed([*head, *tail]) - 3)
        )
        ranked = ranked[:height]
        witness = Witness(self.walk, self.links, set(ranked), self.dtype)
        evidence = witness.testify()
        table = self._table(evidence, ranked)
        while height and room.needed(table) > height and len(ranked) > 1:
            del ranked[-max(1, (room.needed(table) - height) // 12) :]
            table = self._table(evidence, ranked)
        if len(ranked) < wanted:
            positions = [link.position for link in self.links]
            span = f"{self._number(positions[-1])} to {self._number(positions[0])}"
            table.append(
                f"and {counted(wanted - len(ranked), 'more row')} on lines {span}: "
                "`--lines A-B` and `--all` show them"
            )
        parts = [part for part in (head, table, tail) if part]
        return [printable(line) for part in parts for line in ("", *part)][1:]


def of_output(
    job: Job, comparisons: Sequence[Comparison], index: str, room: Room, tick: Tick | None = None
) -> list[str]:
    """Explains a checked value: the one that `index` names, or else the first wrong one."""
    chosen = question.choose(comparisons, index)
    comparison = comparisons[chosen.output]
    notes = comparison.expected.notes
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    dtype = notes.dtype.name if notes.dtype.kind != "string" else "UByte"
    found = Explanation(walk, question.seeds(job, walk.state, comparisons, chosen, True), dtype)
    head = [f"{chosen.text(comparisons)}; it lies in {found.subject}"]
    head += pattern(comparisons, chosen.output) if comparison.wrong.any() else []
    samples = question.samples(comparison, chosen.number)
    found.compares = RIGHT_SAMPLES[0] in samples
    tail = list(found.clues())
    if found.suspects:
        tail.append("! leads to each sampled wrong value, and to no sampled right one")
    if job.testcase and found.inputs.contents:
        tail.append(f"it is made from {_listing(found.made_from(CHOSEN), 4) or 'no input'}")
        for label, role in (TWIN, "has the expected value"), (RIGHT_SAMPLES[0], "is right"):
            if label in samples and (others := found.made_from(label)):
                name = question.Element(chosen.output, samples[label]).name(comparisons)
                way = found.detour() if label == TWIN else ""
                if way or others != found.made_from(CHOSEN):
                    tail.append(f"{name} {role}, and is made from {_listing(others, 4)}{way}")
    if any(each.wrong.any() for each in comparisons):
        if unused := found.unused_inputs():
            tail.append(f"no output depends on {_listing(unused, 4)}")
        tail += found.idle_lines()
    return found.text(head, tail, room)


def of_place(walk: Walk, seed: Seed, dtype: str, room: Room, head: Sequence[str] = ()) -> list[str]:
    """Explains what some words hold before a statement."""
    found = Explanation(walk, [seed], dtype)
    tail = list(found.clues())
    if inputs := found.made_from(CHOSEN):
        tail.append(f"it is made from {_listing(inputs, 4)}")
    return found.text(head, tail, room)


def of_fault(job: Job, room: Room, tick: Tick | None = None) -> list[str]:
    """Explains a factor that is no block float. Other faults do not depend on data."""
    walk = Walk(job, job.needs().shape(), len(job.statements), tick)
    where = job.where(min(walk.stop, len(job.statements) - 1))
    advice = f"`continue` in `vsm debug` stops before {where}, with the state at hand"
    if not (malformed := question.malformed_factor(walk)):
        return [advice]
    seed, operand = malformed
    head = [
        f"{job.where(seed.position)} needs a block float in {operand_text(operand)}, and gets this:"
    ]
    return [*of_place(walk, seed, job.dtype, room, head), advice]

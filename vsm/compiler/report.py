"""Where a kernel's words and cycles go, by fused group or layer, beside the least they could be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm.arch import L2BM, WORKING_UNITS
from vsm.arch.chip import CLOCK_HZ, CYCLES
from vsm.arch.shapes import Shaped, templates
from vsm.assembler.program import Program, listing_of
from vsm.compiler.cost import DRAM_RATE, peak
from vsm.compiler.origin import ModelNode
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import FLOATS, PRECISIONS, Node
from vsm.compiler.tensor.fusion import FusedGraph, Group, parts_of
from vsm.ir.stream import stream
from vsm.rules.timing import Clock, estimate_text
from vsm.text import markup
from vsm.text.diagnostics import printable

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "sqrt")  # one FLOP each
_BUSY = 0.5  # a queue that works for less of a group's time does not bound it
_WIDTH = 60  # characters of a source line in the table
_QUEUES = _DRAM, _L2BM, _PES = "DRAM", "L2BM", "PEs"


class Work(NamedTuple):
    """What a fused step must do, however it is compiled."""

    line: str
    result: str
    flops: int
    arithmetic: float  # the cycles of those at the peak of their unit
    traffic: float  # the cycles in which the four DRAMs move the ports that it is first to touch
    layer: str | None  # of a model


class Row(NamedTuple):
    """A fused group or a layer. Where two overlap, a word counts for that whose PEs it drives."""

    line: str
    """The file, number and text of the Python line that makes its result, or the layer's name."""
    result: str
    words: int
    cycles: int
    floor: int
    """Its FLOPs over the peak, or its inputs and outputs over the four DRAMs, whichever is more."""
    bound: str
    """The busiest of "DRAM", "L2BM" and "PEs", or "latency" if all of them mostly wait."""
    flops: int
    share: float
    """Of the peak: the time of its FLOPs at the peak of their unit, over its cycles."""


def _flops(group: Group) -> tuple[int, float]:
    size = group.node.inputs[0].size if group.reduction else group.node.size
    if group.precision:
        return 2 * size, 2 * size / peak(PRECISIONS[group.precision].letter, on_matrix_unit=True)
    nodes = [term.node for term in group.formulas[0].inputs if term.node.op in _ARITHMETIC]
    counts = [(min(size, x.size), x.dtype) for x in nodes]
    counts += [(size, group.node.dtype)] * bool(
        group.reduction and group.reduction.op in _ARITHMETIC
    )
    letters = dict(zip(FLOATS.values(), "hfd", strict=True))
    own = [
        (count, peak(letters[dtype], on_matrix_unit=False))
        for count, dtype in counts
        if dtype in letters
    ]
    return sum(count for count, _ in own), sum(count / rate for count, rate in own)


def work_of(fused: FusedGraph, in_dram: dict[Node, int]) -> list[Work]:
    """`in_dram` has the elements that each node takes among the ports in DRAM."""
    found, left = [], dict(in_dram)
    for step in fused.steps or fused.graph.results[-1:]:
        parts = (
            parts_of(step) if fused.steps else [(each, [each.base]) for each in fused.graph.results]
        )
        node, groups = parts[-1][0], [step, step.epilogue] if isinstance(step, Group) else []
        counts = [_flops(each) for each in groups if each]
        touched = [
            x
            for made, reads in parts
            for x in (made, *reads)
            if x is not made or x.op != form.CONSTANT
        ]
        if node.op == form.GATHER:  # of a table, only the rows that it takes
            table = node.inputs[0].base
            left[table] = min(left.get(table, 0), node.size)
        bits = sum(left.pop(each, 0) * each.dtype.width for each in touched)
        flops, cycles = sum(x for x, _ in counts), sum(x for _, x in counts)
        origin = parts[0][0].origin
        layer = origin.layer if isinstance(origin, ModelNode) else None
        found.append(Work(str(origin), node.type, flops, cycles, bits / 64 / DRAM_RATE, layer))
    return found


def _accounts(program: Program, owners: Sequence[int]) -> Counter[tuple[int, str]]:
    """A stall counts for the group whose MV is waited for."""
    statements = Shaped.of(listing_of(program).statements)
    found, clock, tags, senders = (
        Counter[tuple[int, str]](),
        Clock(),
        statements.tags(),
        dict[int, int](),
    )
    for position, (lowered, owner) in enumerate(
        zip(stream(templates(statements)), owners, strict=True)
    ):
        start, tag = clock.clock, tags.get(position, lowered.wait or lowered.signal)
        if lowered.wait:
            clock.wait(tag)
            found[senders.get(tag, owner), "cycles"] += clock.clock - start
        start, held = clock.clock, clock.advance(lowered, lowered.signal and tag)
        found[owner, "cycles"] += clock.clock - start
        found[owner, "words"] += lowered.steps or 1
        units = {op.unit for op in lowered.ops if not op.hidden}.intersection(WORKING_UNITS)
        found[owner, _L2BM] += CYCLES * (L2BM in units)
        found[owner, _PES] += CYCLES * bool(units - {L2BM})
        if held:
            found[owner, _DRAM] += len(held)
            senders[tag] = owner
    found[owners[-1] if owners else 0, "cycles"] += clock.end - clock.clock
    return found


def _row(works: Sequence[Work], spent: Counter[str]) -> Row:
    arithmetic, last, cycles = sum(x.arithmetic for x in works), works[-1], spent["cycles"]
    busiest = max(_QUEUES, key=spent.__getitem__)
    return Row(
        last.layer or last.line,
        last.result,
        spent["words"],
        cycles,
        round(max(arithmetic, sum(x.traffic for x in works))),
        busiest if spent[busiest] >= _BUSY * cycles else "latency",
        sum(x.flops for x in works),
        arithmetic / max(cycles, 1),
    )


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """A table as text. `sides` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)


class Report(Sequence[Row]):
    """A row for each fused group, or for each layer of a model. It shows as a table."""

    words: int
    cycles: int
    """The estimated time on a board."""
    floor: int
    """The kernel's FLOPs over the peak, or its inputs and outputs over the four DRAMs."""
    share: float
    """Of the peak."""

    def __init__(self, program: Program, groups: Sequence[Work], owners: Sequence[int]) -> None:
        keys = [each.layer or k for k, each in enumerate(groups)]
        # In the order in which layers end: a layer's constants may be fetched long before.
        works: dict[str | int, list[Work]] = {key: [] for key in [*dict.fromkeys(keys[::-1])][::-1]}
        spent = {key: Counter[str]() for key in keys}
        for key, each in zip(keys, groups, strict=True):
            works[key].append(each)
        for (owner, what), count in _accounts(program, owners).items():
            spent[keys[owner]][what] += count
        self._rows = [_row(works[key], spent[key]) for key in works if spent[key]["words"]]
        self._is_model = any(each.layer for each in groups)
        whole = _row(groups, Counter(cycles=sum(each.cycles for each in self._rows)))
        self.words, self.cycles = program.score, whole.cycles
        self.floor, self.share = whole.floor, whole.share

    @property
    def seconds(self) -> float:
        """`cycles` as a time. It is an estimate, without the transfers to and from the host."""
        return self.cycles / CLOCK_HZ

    def __getitem__(self, index: int) -> Row:  # type: ignore[override]
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def _cells(self) -> Iterator[list[str]]:
        def figures(own: "Row | Report") -> list[str]:
            counts = [f"{each:,}" for each in (own.words, own.cycles, own.floor)]
            return counts + [f"{own.share:.1%}"] * self._is_model

        first, share = ("layer", ["of peak"]) if self._is_model else ("line", [])
        yield [first, "result", "words", "cycles", "floor", *share, "bound by"]
        for row in self._rows:
            cut = (
                "..." + row.line[3 - _WIDTH :] if self._is_model else row.line[: _WIDTH - 3] + "..."
            )
            name = printable(row.line if len(row.line) <= _WIDTH else cut)
            yield [name, row.result, *figures(row), row.bound]
        yield ["all", "", *figures(self), ""]

    @property
    def _summary(self) -> str:
        ratio = f", {self.cycles / self.floor:.2f} times the floor" if self.floor else ""
        return estimate_text(self.cycles) + ratio

    def __repr__(self) -> str:
        return f"{aligned([*self._cells()], '<<>>>' + '>' * self._is_model + '<')}\n{self._summary}"

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return markup.table(self._summary, header, rows)

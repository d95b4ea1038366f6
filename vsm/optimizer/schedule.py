"""Makes a program legal and as short as we can find, without changing what it computes."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from vsm.assembler.program import Program, check_size, listing_of, translate
from vsm.assembler.program import in_order as by_line
from vsm.ir.stream import each_lowered
from vsm.isa import REACH
from vsm.isa.statements import Step
from vsm.optimizer import rewrite
from vsm.optimizer.chains import Chain, chains, in_order
from vsm.optimizer.cover import lost_cover
from vsm.optimizer.dependences import critical_path, graph
from vsm.optimizer.nodes import Node
from vsm.optimizer.spacing import least_padding
from vsm.optimizer.timeline import Timeline
from vsm.rules import sequence as rules
from vsm.syntax.parse import NOP, parse
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic, RunError
from vsm.text.listing import Listing
from vsm.text.source import Source

_EFFORT = 12_000  # nodes placed in all; a small program gets many tries from it
_MOST_TRIES = 120


def sequential(source: Source) -> Listing:
    """The statements of a source whose only errors, if any, are missing nops."""
    listing, diagnostics = parse(source)
    pause = Step(NOP.expressions, REACH)
    spaced = [each for statement in listing.statements for each in (statement, pause)]
    diagnostics += rules.check(Listing(spaced, [n for n in listing.lines for _ in "ab"], source))
    diagnostics += filter(None, [check_size(listing)])
    if any(each.severity == "error" for each in diagnostics):
        raise AssemblyError(*by_line(diagnostics, source.name))
    return listing


def step_bounds(nodes: list[Node]) -> tuple[int, int]:
    """The fewest steps that the busiest unit or port allows, and that the critical path does."""
    uses = Counter(
        claim.part for node in nodes for claim in node.form.claims if claim.value is None
    )
    return max(uses.values(), default=0), critical_path(nodes)


def _urgencies(nodes: list[Node]) -> Iterator[Callable[[Chain], float]]:
    """The orders to try: the program's own, the critical path first, and seeded blends of both."""
    yield lambda chain: -chain.number
    yield lambda chain: chain.height
    chance = random.Random(0)

    def blend(weight: float, noise: int, chain: Chain) -> float:
        return weight * chain.height - (1 - weight) * chain.number + noise * chance.random()

    for _ in range(min(_EFFORT // max(len(nodes), 1), _MOST_TRIES) - 2):
        yield partial(blend, chance.random(), chance.choice((1, 3, 10, 30)))


def packed(nodes: list[Node], tick: Tick | None = None) -> Timeline | None:
    """The shortest timeline of several tries."""
    found, bound = chains(nodes), max(step_bounds(nodes))
    best = None
    urgencies = list(_urgencies(nodes))
    for done, urgency in enumerate(urgencies):
        if tick:
            tick(done, len(urgencies))
        timeline = Timeline(nodes)
        if timeline.fill(in_order(found, urgency)) and (
            best is None or timeline.length < best.length
        ):
            best = timeline
        if best and best.length <= bound:
            break
    return best


def shorten(source: Source, nops_only: bool, tick: Tick | None = None) -> str:
    """`schedule` without its final safety check."""
    listing = sequential(source)
    program = each_lowered(listing.statements)
    padding = least_padding(program)
    texts = [] if padding is None else [rewrite.with_padding(listing, padding)]
    if not nops_only and (timeline := packed(graph(program), tick)):
        texts.append(rewrite.from_timeline(listing, timeline))
    # A legal input can be shorter than ours only by a race that the vendor overlooks.
    if all(each.severity != "error" for each in rules.check(listing)):
        texts.append(source.text)
    if not texts:
        message = "a nop is needed inside a run of `l2bmdars`, which would change its meaning"
        advice = "move the other expressions of those lines to steps of their own"
        raise AssemblyError(Diagnostic("X1", message, source.name, help=advice))
    return min(texts, key=lambda text: sum(parse(Source(text))[0].sizes()))


def verified(source: Source, text: str) -> tuple[Program, Program]:
    """The programs before and after, if the second is legal and does what the first does."""
    from vsm.optimizer.equivalence import difference

    before = translate(source, check=False)
    try:
        after = translate(Source(text, "<result>"))
        different = difference(listing_of(before), listing_of(after))
    except (AssemblyError, RunError) as error:
        if error.diagnostics[0].file == source.name:  # the input itself faults
            raise
        different = f"a new error, {error.diagnostics[0].code}"
    if different:
        message = (
            f"the scheduled program differs from the original ({different}), so it is not used"
        )
        advice = "this is a defect of vsm; `--nops-only` may still work"
        raise AssemblyError(Diagnostic("X2", message, source.name, help=advice))
    return before, after


def schedule(source: str, *, name: str = "<source>", nops_only: bool = False) -> str:
    """Returns legal source text that computes what `source` does, in as few words as we can find.

    The statements are taken in their plain sequential meaning, so they need no nops at all.
    `nops_only` keeps their order and only sets the gaps. Both versions are run on random state
    first. Raises `AssemblyError` for errors that nops cannot mend, `RunError` if `source` faults.
    Issues a `UserWarning` if it shortens a gap that alone covers an MV on a board.
    """
    given = Source(source, name)
    text = shorten(given, nops_only)
    for each in lost_cover(*map(listing_of, verified(given, text))):
        warnings.warn(str(each), stacklevel=2)
    return text

"""Shortens a program by any means that leaves the kept places and the dump as they were."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from vsm.assembler.program import Program
from vsm.ir.stream import each_lowered
from vsm.judge.testcase import Testcase
from vsm.optimizer.allocation.linear_scan import NO_NAMES, planned, with_addresses
from vsm.optimizer.analysis.gaps import least_padding
from vsm.optimizer.analysis.names import declared
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.goal import Goal
from vsm.optimizer.rewrites.pipeline import FRUGAL, Rewriter, recipes
from vsm.optimizer.schedule import best_of, is_legal, sequential
from vsm.optimizer.scheduling.synchronization import without_waits
from vsm.optimizer.search import Candidate, search
from vsm.optimizer.source import live_out as places
from vsm.optimizer.source import printing
from vsm.optimizer.source.equivalence import verified
from vsm.tensors import arguments
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic, InputError, Problem
from vsm.text.listing import Listing
from vsm.text.source import Source


class Request(NamedTuple):
    testcase: Testcase | None = None
    keep: Sequence[Range] = ()
    hardware: bool = False
    effort: int = 1
    seed: int = 0
    terse: bool = False


def _kept(listing: Listing, request: Request) -> list[Range]:
    program, testcase = each_lowered(listing.statements), request.testcase
    if testcase is None:
        return list(request.keep) or places.by_default(program)
    try:
        return [*request.keep, *places.of_testcase(testcase, program)]
    except Problem as problem:
        raise InputError(Diagnostic(problem.code, problem.message, testcase.name)) from None


def _candidates(
    listing: Listing, kept: list[Range], goal: Goal, effort: int
) -> Iterator[Candidate]:
    """One for each version of the program whose values fit."""
    rewriter = Rewriter(without_waits(listing, goal.foreign), kept)
    wanted, fitted = recipes(effort, len(listing.statements)), False
    seen: list[list[object]] = []
    for number, recipe in enumerate((*wanted, *FRUGAL)):
        if number >= len(wanted) and fitted and not effort:
            break
        if number >= len(wanted) and fitted and recipe.reuse:
            continue
        version = rewriter.version(recipe)
        shape: list[object] = [getattr(each, "expressions", each) for each in version.statements]
        if shape not in seen:
            seen.append(shape)
            with suppress(AssemblyError):
                yield Candidate(*planned(version, kept), goal, loose=True)
                fitted = True


def shortened(
    source: Source, request: Request, tick: Tick | None = None
) -> tuple[str, int, Program]:
    """The result as text, the words of the input, and the result as a program."""
    listing = declared(sequential(source, names=True))
    kept = _kept(listing, request)
    suffix = places.suffix_of(request.testcase)
    keeps_t = any(each.space == "t" and each.stop for each in kept)
    goal = Goal(request.hardware, frozenset(x.wait for x in suffix), request.terse, keeps_t)
    named, plan = planned(listing, kept)
    plain = with_addresses(named, plan)
    texts = search(
        _candidates(listing, kept, goal, request.effort), request.effort, request.seed, tick
    )
    if not texts:
        texts = search(
            [Candidate(without_waits(plain, goal.foreign), NO_NAMES, goal, True)], 0, 0, None
        )
    if plan is NO_NAMES:
        padding = least_padding(each_lowered(listing.statements))
        texts += [] if padding is None else [printing.with_padding(listing, padding)]
        texts += [source.text] * is_legal(listing)
    text = best_of(texts, goal, source.name)
    return text, sum(listing.sizes()), verified(plain, text, kept)


def optimize(
    source: str,
    *,
    testcase: Testcase | None = None,
    keep: Iterable[str] = (),
    hardware: bool = False,
    bytes: bool = False,
    effort: int = 1,
    seed: int = 0,
    name: str = "<source>",
) -> str:
    """Returns legal source text that gives the results of `source`, in as few words as we can find.

    The statements are taken in their sequential meaning, and may use named values such as `%sum`.
    The results are every `d get`, the outputs of `testcase`, and the places in `keep`, such as
    "$ln0v", "$d64:256" or "LM1". With neither, they are all memories that the program names.
    `hardware` adds the tags and waits that a board needs, and aims at its time. `bytes` aims at the
    contest's tie-break. The search grows with `effort`; 0 makes one try.
    Raises `AssemblyError`, or `RunError` if `source` faults.
    """
    if not (testcase is None or isinstance(testcase, Testcase)):
        raise arguments.wrong_type("testcase", "a Testcase", testcase)
    texts = [keep] if isinstance(keep, str) else keep
    request = Request(
        testcase,
        [part for each in texts for part in places.spelt(arguments.text("keep", each))],
        arguments.flag("hardware", hardware),
        arguments.whole("effort", effort, 0),
        arguments.whole("seed", seed),
        arguments.flag("bytes", bytes),
    )
    return shortened(Source(arguments.text("source", source), name), request)[0]

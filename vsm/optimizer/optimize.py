"""`vsm optimize`: shortens a file by any means that leaves its results as they were."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from vsm.assembler.program import Program
from vsm.ir.stream import each_lowered
from vsm.judge.testcase import Testcase
from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.allocation.linear_scan import allocated, with_addresses
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.block import Options, few_collections, optimized
from vsm.optimizer.form import Block
from vsm.optimizer.schedule import best_text
from vsm.optimizer.scheduling.synchronization import host_tags, tags_of
from vsm.optimizer.source import live_out as places
from vsm.optimizer.source.equivalence import verified
from vsm.optimizer.source.reading import located_in, read
from vsm.optimizer.source.spelling import with_t_for_nowrite
from vsm.tensors import arguments
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem, blaming
from vsm.text.listing import Listing
from vsm.text.progress import progress
from vsm.text.source import Source


class Request(NamedTuple):
    testcase: Testcase | None = None
    keep: Sequence[Range] = ()
    hardware: bool = False
    effort: int = 1
    seed: int = 0
    terse: bool = False
    waits: bool = False  # the score is the goal, but MVs are to be waited for


def _live_out(block: Block, request: Request, name: str) -> Sequence[Range]:
    program, testcase, kept = each_lowered(block.statements), request.testcase, list(request.keep)
    if testcase is not None:
        with blaming(testcase.name):
            kept += places.of_testcase(testcase, program)
    elif not kept:
        return places.by_default(program)
    if places.misses(kept, program):
        what = "the testcase reads" if testcase else "is to be kept"
        advice = "check the places; to keep only the `d get` lines, give `--keep nothing`"
        with blaming(name):
            raise Problem("X7", f"the program writes nothing that {what}", help=advice)
    return kept


def _options(block: Block, request: Request) -> Options:
    """A testcase makes the score the goal. Otherwise the program may be meant for a board."""
    for_board = request.hardware or request.testcase is None
    return Options(
        request.effort,
        request.seed,
        "cycles" if request.hardware else "words",
        foreign=frozenset(each.wait for each in places.suffix_of(request.testcase)),
        visible=host_tags(block) if for_board else frozenset(),
        waits=request.waits or (for_board and bool(tags_of(block))),
        ties=request.terse,
    )


@few_collections()
def shortened(
    source: Source, request: Request, tick: Tick | None = None
) -> tuple[str, int, Program]:
    """The result as text, the words of the input, and the result as a program."""
    file = read(source, names=True)
    with located_in(source):
        block = declared(file.block)
        kept, options = _live_out(block, request, source.name), _options(block, request)
        plain = with_addresses(*allocated(block, Constraints(kept)))
        found = list(optimized(block, Constraints(kept), options, tick))
    by_default = not (request.testcase or request.keep)
    keeps_t = by_default or any(each.space == "t" and each.stop for each in kept)
    terse = partial(with_t_for_nowrite, keeps_t=keeps_t) if request.terse else None
    result, text = best_text(file, found, options, terse, stays_safe=options.timed or options.waits)
    if by_default and (taken := places.taken(each_lowered(result.statements), kept)):
        text = f"# Named values overwrite {', '.join(taken)}\n{text}"
    before = Listing(plain.statements, [each.lines[0] for each in plain.notes], source)
    return text, block.words, verified(before, text, kept)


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
    "$ln0v", "$d64:256" or "LM1". With neither, every memory is kept, but for the room that named
    values take, which the first comment of the result lists. A program with tags stays safe on a
    board unless there is a `testcase`.
    `hardware` adds the tags and waits that a board needs, and aims at its time. `bytes` aims at the
    contest's tie-break. The search grows with `effort`; 0 makes one try.
    Raises `AssemblyError`, `InputError` if `source` writes none of the places to keep, or
    `RunError` if it faults.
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
    given = Source(arguments.text("source", source), name)
    with progress("optimising") as tick:
        return shortened(given, request, tick)[0]

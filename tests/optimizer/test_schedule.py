import tracemalloc
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from hypothesis import assume, given

import vsm
from tests.generator import Generator, seeds
from tests.states import differences
from vsm import arch
from vsm.assembler.program import listing_of
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.state import State
from vsm.ir.stream import each_lowered
from vsm.judge.selfcheck import Watcher
from vsm.optimizer import schedule as scheduling
from vsm.optimizer.allocation.linear_scan import NO_NAMES
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.form import Block
from vsm.optimizer.scheduling.dependences import graph
from vsm.optimizer.scheduling.nodes import Mode, by_statement, uses_turnaround
from vsm.optimizer.scheduling.port_assignment import PortOptions
from vsm.optimizer.scheduling.search import Candidate
from vsm.optimizer.source.equivalence import difference
from vsm.optimizer.source.reading import sequential
from vsm.syntax.parse import parse
from vsm.syntax.printer import expression_text, statement_text
from vsm.text.source import Source, code_of

MEMORIES = (
    "r",
    "s",
    "m",
    "n",
    "t",
    "mb",
    "nb",
    "omr",
    "x",
    "y",
    "b",
    "c",
    "p",
    "d",
    "dar",
    "buffer",
)
EXAMPLES = sorted((Path(__file__).parents[2] / "programs").glob("*/*solution*.vsm"))


def run(source, shape):
    listing, dump = listing_of(vsm.assemble(source, check=False)), []
    engine = Engine(State(shape, Initial(7, "junk", tame=True)), check_blocks=False)
    engine.run(listing, Watcher(listing, dump.extend))
    return engine.state, dump


def assert_equivalent(source, result):
    needs = Needs()
    needs.program(
        listing_of(vsm.assemble(source + "\nd get $lr0n0c0b0m5 1", check=False)).statements
    )
    needs.may_fault = False
    (before, printed), (after, dump) = run(source, needs.shape()), run(result, needs.shape())
    assert dump == printed and not differences(before, after, MEMORIES), f"{source}\n---\n{result}"


def unchecked(source, nops_only=False):
    try:
        return scheduling.shorten(Source(source), nops_only)
    except vsm.AssemblyError as error:
        assume(error.diagnostics[0].code != "X1")
        raise


def code(text):
    return [line for line in (code_of(each).strip() for each in text.splitlines()) if line]


@given(seeds)
def test_random_programs_come_out_legal_and_equivalent(chance):
    lines = Generator(chance).lines(chance.randrange(1, 30))
    source = chance.choice(["\n", "\n", "\nnop/3\n"]).join(lines)
    result = unchecked(source, nops_only=chance.random() < 0.15)
    found = vsm.check(result)
    assert not found or (result == source and {each.code for each in found} == {"W1"}), result
    assert_equivalent(source, result)
    score = vsm.assemble(result).score
    assert found or score >= vsm.profile(source).lower_bound
    if not any(each.severity == "error" for each in vsm.check(source)):
        assert score <= vsm.assemble(source).score


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("linc $lm0v $lr0v\nnop/24\nzero $ls0", ["linc $lm0v $lr0v", "zero $ls0"]),
        ("linc $lm0v $lr0v\ndvpassa $ln0v $ls0v", ["linc $lm0v $lr0v; dvpassa $ln0v $ls0v"]),
        ("linc $lm0v $ln0v\nlinc $ln0v $ls0v", ["linc $lm0v $ln0v", "linc $aluf $ls0v"]),
        # Memory keeps the last cycle only, so forwarding would give other values.
        ("linc $lm0v $lr0\nlinc $lr0 $ls0v", ["linc $lm0v $lr0", "nop/2", "linc $lr0 $ls0v"]),
        (
            "maskr 24\nlinc $lm0v $lr0v\nmask 0\ndvpassa $ln0v $ls0v",
            ["linc $lm0v $lr0v/1000; dvpassa $ln0v $ls0v"],
        ),
        # The vendor would accept this without the last nop, by overlooking H1.
        (
            "l1bmd $lr0v $lb0\nl2bm@3 $lb0 $lc128\nmvp/n64 $lc128@.0 $d0",
            ["l1bmd $lr0v $lb0", "nop/2", "l2bm@3 $lb0 $lc128", "nop", "mvp/n64 $lc128@.0 $d0"],
        ),
        (
            "mvb/n64i01 $d0 $lc0\nnop; wait i01\nl2bmb $lc0 $lb0",
            ["mvb/n64i01 $d0 $lc0", "wait i01; l2bmb $lc0 $lb0"],
        ),
    ],
)
def test_small_programs(source, expected):
    assert code(vsm.schedule(source)) == expected


def test_work_fills_the_gap_inside_a_forwarding_pair():
    source = "linc $lm0v $lr0\nladd $aluf $lr0 $ls0v\nzero $ln0"
    assert code(vsm.schedule(source))[1] == "zero $ln0; noforward"


def test_a_t_indirect_write_may_alias_any_read():
    source = "lpassa $lr0v $lmt0v\ndvpassa $lm512v $ls0v"
    assert code(vsm.schedule(source)) == ["lpassa $lr0v $lmt0v", "nop/2", "dvpassa $lm512v $ls0v"]


def test_a_masked_write_with_j_still_writes_the_next_low_long_word():
    source = "dvpassa $lr0v $ln16v\nzero $lln0vj1/0000p\nlpassa $ln16v $t"
    assert_equivalent(source, vsm.schedule(source))


def test_nops_only_keeps_the_order_and_the_text():
    source = "zero   $ln0 # first\nnop/9 # wait\nzero $lr0\n# then\nlinc $ln0 $ls0\nnop\n"
    expected = "zero   $ln0 # first\n# wait\nzero $lr0\nnop\n# then\nlinc $ln0 $ls0\n"
    assert vsm.schedule(source, nops_only=True) == expected


def test_comments_follow_their_statements():
    source = "# head\nlinc $lm0v $lr0 # one\n"
    source += "# about two\nlinc $lr0 $lr8v # two\n# about three\nzero $ls0 # three\nquit\nany text"
    assert vsm.schedule(source).splitlines() == [
        "# head",
        "linc $lm0v $lr0  # one",
        "# about three",
        "zero $ls0  # three",
        "nop",
        "# about two",
        "linc $lr0 $lr8v  # two",
        "quit",
        "any text",
    ]


def test_a_legal_input_that_uses_the_vendors_blind_spot_does_not_grow():
    source = "l1bmd $lr0v $lb0\nnop/2\nl2bm@3 $lb0 $lc128\nmvp/n64 $lc128@.0 $d0\n"
    assert vsm.schedule(source) == source


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("lmov $lr0 $ls0", "S1"),
        ("zero $lr0\nlpassa $lbf $ls0", "F2"),
        ("lpassa $mauf $ls0", "R1"),
    ],
)
def test_what_nops_cannot_mend_is_an_error(source, wanted):
    with pytest.raises(vsm.Error) as raised:
        vsm.schedule(source)
    assert raised.value.diagnostics[0].code == wanted


def test_nops_only_does_not_break_a_run_of_l2bmdars():
    source = "l2bmdars $lc0@.0 $dar0; zero $ln0\nl2bmdars $lc0@.0 $dar8; linc $ln8 $lr0"
    with pytest.raises(vsm.AssemblyError, match="X1"):
        vsm.schedule(source, nops_only=True)
    assert_equivalent(source, vsm.schedule(source))


def test_the_safety_check_refuses_a_wrong_result(monkeypatch):
    monkeypatch.setattr(scheduling, "shorten", lambda *_: "ldec $lm0v $lr0v\n")
    with pytest.raises(vsm.AssemblyError, match=r"X2.*GRF0"):
        vsm.schedule("linc $lm0v $lr0v")


@pytest.mark.parametrize(
    ("first", "second", "memory"),
    [
        ("l2bmb@3 $lc0 $lb0", "nop", "L1BM"),
        ("l2bmi@0 $lb0 $lb64", "nop", "L1BM"),
        ("ipassa $l1bid $lr0v", "zero $lr0v", "GRF0"),
        ("ipassa $l2bid $ln4000v", "zero $ln4000v", "LM1"),
        ("ipassa $mabid $t", "zero $t", "T"),
        ("d set $lm8n3c1b7m15p3 1 0000000000000001", "nop", "LM0"),
        ("mvp/n64 $p0@0 $lc0@3.1", "nop", "L2BM"),
        ("l2bmdars $lc0@.1 $dar0", "nop", "the DAR's buffer"),
        ("lpassa $lm0v $lr0v", "lpassa $lm8v $lr0v", "GRF0"),
        ("d get $lr0n0c0b0m0p0 1\nzero $lr0", "zero $lr0\nd get $lr0n0c0b0m0p0 1", "the dump"),
    ],
)
def test_the_safety_check_sees_every_member_of_the_chip(first, second, memory):
    one, other = (listing_of(vsm.assemble(text)) for text in (first, second))
    assert difference(one, other) == difference(other, one) == memory
    assert difference(one, one) is None


@pytest.mark.parametrize(
    "source",
    [
        "mvp/n64 $p0@0 $lc0@0.0\nnop/24\nl2bmb $lc0 $lb0",
        "mvp/n64 $lc0@0.0 $p0@0\nnop/24\nl2bm@0 $lb0 $lc0",
        "mvp/n64 $d0@0 $p0@0\nnop/24\nmvp/n64i01 $p0@0 $lc0@0.0\nnop; wait i01",
        "mvp/n64 $lc0@0.0 $p0@0\nnop/24",
        "mvp/n64 $p0@0 $lc0@0.0\n" + "zero $lr0\n" * 24 + "l2bmb $lc0 $lb0",
    ],
)
def test_a_shortened_gap_that_covered_an_mv_gets_a_warning(source):
    with pytest.warns(UserWarning, match=r"(?s)W13.*<source>:1\b"):
        vsm.schedule(source)


def test_a_turnaround_read_may_follow_one_with_noforward():
    source = "l1bmd $lr0v $lbi\nl1bmd $lbi $ls0v; noforward\nl1bmd $lbi $ls8v"
    spaced = source.replace("\n", "\nnop\n")
    for nops_only in False, True:
        assert code(vsm.schedule(spaced, nops_only=nops_only)) == code(source)


def test_transfers_keep_their_order_before_a_hidden_turnaround_read():
    source = "zero $ln0v\nl1bmm4@1 $ln0v $lb32\nl1bmd $lr0v $lb128\n"
    source += "l1bmrliadd $ls0v $lb16\nfvpassa $lbf $lm8v"
    assert_equivalent(source, unchecked(source))


def test_many_readers_of_one_forwarded_value_take_linear_memory():
    def peak(readers):
        source = Source("zero $nowrite\n" + "iinc $aluf $lr0; noforward\n" * readers)
        tracemalloc.start()
        try:
            candidate = Candidate(
                Block.of(parse(source)[0].statements), NO_NAMES, False, False, False
            )
            candidate.attempt(candidate.blend(0), PortOptions())
            assert candidate.words == readers + 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1600) < 6 * peak(400)


@given(seeds)
def test_no_unconfirmed_form_is_added(chance):
    def doubts(text):
        return {each.message for each in vsm.check(text) if each.code == "W9"}

    source = "\nnop/3\n".join(Generator(chance, faults=True).lines(10))
    assert doubts(unchecked(source)) <= doubts(source)


def test_command(cli, tmp_path):
    (tmp_path / "a.vsm").write_text("zero $lr0\nnop/5\nzero $ls0\n")
    done = cli("schedule", "a.vsm", "-o", "b.vsm")
    assert (done.returncode, done.stderr) == (0, "score 7 -> 2\n")
    assert (tmp_path / "b.vsm").read_text() == "zero $lr0\nzero $ls0\n"
    assert cli("schedule", "-", "-o", "c.vsm", stdin="zero").returncode == 3
    assert not (tmp_path / "c.vsm").exists()


def unpacked(source):
    """One expression a line, and no nops. What forwarding ties together stays on its line."""
    listing = sequential(Source(source))
    nodes, lines = graph(each_lowered(listing.statements)), []
    spanned = {k for n in nodes for link in n.links for k in range(link.index, n.index + 1)}
    for step in by_statement(nodes):
        if not step[0].takes_step:
            lines.append(statement_text(listing.statements[step[0].index]))
            continue
        tied = [
            n
            for n in step
            if n.links
            or n.mode is not Mode.EITHER
            or (arch.EMIT in n.form.units and any(map(uses_turnaround, n.form.ops)))
        ]
        groups = [(n,) for n in step if n not in tied] + [tuple(tied)] * bool(tied)
        order = {
            g: [h for h in groups if h != g and any(m in n.after for n in g for m in h)]
            for g in groups
        }
        try:
            groups = list(TopologicalSorter(order).static_order())
        except CycleError:  # they exchange values
            groups = [step]
        for group in groups:
            parts = [expression_text(each) for n in group for each in n.form.expressions]
            crossed = step[0].index in spanned and not any(n.mode is Mode.UPDATE for n in group)
            if len(parts) == 1 and arch.WAIT in group[0].form.units:
                parts.append("nop")
            elif crossed or any(n.mode is Mode.HOLD for n in group):
                parts.append("noforward")
            lines.append("; ".join(parts))
    return "\n".join(lines)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_examples_schedule_back_to_their_score(path):
    source = path.read_text(encoding="utf-8")
    result = vsm.schedule(unpacked(source))
    assert vsm.assemble(result).score <= 1.1 * vsm.assemble(source).score
    assert_equivalent(source, result)


@pytest.mark.parametrize(
    "gather",
    [
        "l1bmrlbor $lr0 $lb0\nnop/3\nl2bmrlbor $lb0 $lc0",
        "l1bmm@0 $lr0 $lb0\nnop/3\nl2bmrlband $lb0 $lc0\nnop/3\nmvrlband/n64 $lc0 $d0",
    ],
)
def test_the_safety_check_sees_through_bitwise_reductions(gather):
    first, second = (
        listing_of(vsm.assemble(f"lpassa $lm{address} $lr0\nnop/2\n{gather}")) for address in (0, 2)
    )
    kept = [Range("d", 0, 1) if "$d0" in gather else Range("c", 0, 1)]
    assert difference(first, second, kept=kept) is not None
    assert difference(first, first, kept=kept) is None

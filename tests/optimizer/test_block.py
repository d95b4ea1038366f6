"""The entry point for blocks, which emulates nothing. So these tests do."""

import random

import pytest

from tests.optimizer import named, plain
from tests.optimizer.test_optimize import code, lm1_after
from vsm.optimizer.analysis.regions import EVERYTHING, Range, whole
from vsm.optimizer.block import Options, cost, optimize_block
from vsm.optimizer.form import BlockError, verify
from vsm.optimizer.linking import joined, relocated, seam_nops
from vsm.optimizer.source.equivalence import difference
from vsm.optimizer.source.live_out import spelt
from vsm.optimizer.source.reading import parse_block, sequential
from vsm.text.source import Source

QUICK = Options(effort=0)
LM1 = [whole("n")]


def finished(source, live_out, reserved=(), options=QUICK):
    block = optimize_block(parse_block(source), live_out, reserved, options)
    verify(block, finished=True)
    return block


def assert_same(source, block, kept):
    before, after = (sequential(Source(str(each))) for each in (source, block))
    assert difference(before, after, kept=kept) is None, f"{source}\n---\n{block}"


def test_a_block_prints_with_its_names_and_comments():
    text = "# first\nzero %a  # clear\nfvadd -%a %a.e $ln0v/1100\n# last\n"
    assert str(parse_block(text)) == text


def test_comments_and_lines_travel():
    block = finished(
        "# dead\nzero $ls0\n# inc\nlinc $lm0v $ln0v # a\nfvpassa $lr0v $t # b", [*LM1, whole("t")]
    )
    assert str(block) == "# dead\n# inc\nlinc $lm0v $ln0v; fvpassa $lr0v $t  # a # b\n"
    assert block.notes[0].lines == (4, 5)


@pytest.mark.parametrize(
    ("source", "is_finished", "wanted"),
    [
        ("zero %a\nlinc %b $ln0v", False, "X4"),
        ("zero $ln0v\nzero %a", True, "X3"),
        ("zero $ln0v\nlinc $ln0v $lr0v", True, "H9"),
    ],
)
def test_the_verifier_names_the_statement(source, is_finished, wanted):
    with pytest.raises(BlockError) as raised:
        verify(parse_block(source), is_finished)
    assert (raised.value.problem.code, raised.value.line) == (wanted, 2)


def test_the_verifier_checks_operands_that_no_parser_has_seen():
    with pytest.raises(BlockError, match="multiples of 2"):
        verify(relocated(parse_block("zero $lr0v"), {Range("r", 0, 8): 1}))


@pytest.mark.parametrize("seed", range(6))
def test_reserved_places_are_left_alone(seed):
    source, keep = plain.program(random.Random(seed), 25)
    live_out = [part for each in keep for part in spelt(each)]
    reserved = [Range(space, 64, 480) for space in "rs"] + [Range("omr", 12, 60)]
    reserved += [Range("b", 1024, 8000), Range("c", 1024, 30000), Range("n", 64, 4096)]
    assert_same(source, finished(source, live_out, reserved), live_out + reserved)


@pytest.mark.parametrize("seed", range(8))
def test_values_spill_into_one_lm(seed):
    """The GRFs hold four values each, and LM0 none."""
    source = named.program(random.Random(seed), 60, names=24)
    reserved = [Range("r", 32, 512), Range("s", 32, 512), whole("m"), whole("t")]
    block = finished(source, [Range("n", 0, 256)], reserved)
    assert lm1_after(str(block)) == lm1_after(named.by_hand(source))


def test_a_relocatable_block_merges_no_buffers():
    source = "mvp/n64 $d0 $lc0@.0\nmvp/n64 $d64 $lc64@.0\nlinc $lm0 $ln0\nlinc $lm8 $ln8"
    buffers = [Range("c", 0, 64), Range("c", 64, 128), Range("n", 0, 8), Range("n", 8, 16)]
    assert finished(source, buffers).words == 2
    block = finished(source, buffers, options=QUICK._replace(relocatable=buffers))
    moved = relocated(block, {buffers[0]: 256, buffers[3]: 32})
    assert_same(source.replace("$lc0", "$lc256").replace("$ln8", "$ln40"), moved, EVERYTHING)


def test_scratch_stays_in_its_buffer():
    source = "l1bmd $lm0v $lb512\nl1bmm $lb512 $ln0v"
    assert "$lb512" not in str(finished(source, LM1))
    options = QUICK._replace(relocatable=[Range("b", 512, 1024)])
    assert str(finished(source, LM1, options=options)).count("$lb512") == 2


@pytest.mark.parametrize("objective", ["words", "cycles"])
def test_more_effort_is_never_worse(objective):
    source = plain.program(random.Random(5), 14)[0]
    options = [Options(effort, objective=objective) for effort in range(3)]
    costs = [cost(finished(source, [*LM1, whole("d")], options=each), each) for each in options]
    assert costs == sorted(costs, reverse=True)


def test_a_seam_gets_its_nops_or_shares_steps():
    store, load = parse_block("zero $ln0v"), parse_block("fvpassa $ln8v $lr0v")
    assert seam_nops(store, load) == 2
    assert code(str(joined([store, load]))) == ["zero $ln0v", "nop/2", "fvpassa $ln8v $lr0v"]
    body = finished("linc $lm0v %a\nfvadd %a %a $ln0v", LM1)
    assert joined([body] * 3, overlap=False).words == 6
    bodies = [relocated(body, {Range("n", 0, 8): 8 * k}) for k in range(3)]
    assert joined(bodies).words == 4


@pytest.mark.parametrize("seed", range(15))
def test_joined_blocks_do_what_they_would_in_turn(seed):
    chance = random.Random(seed)
    sources = [plain.program(chance, chance.randrange(1, 4))[0] for _ in range(12)]
    block = joined(finished(each, EVERYTHING) for each in sources)
    verify(block, finished=True)
    assert_same("\n".join(sources), block, EVERYTHING)

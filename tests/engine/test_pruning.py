"""Simulating only the PEs that matter gives what the whole chip gives."""

import pytest
from hypothesis import given

import vsm
from tests.generator import Generator, seeds
from vsm.assembler.program import listing_of
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.judge.selfcheck import Watcher, run_alone


def outcome(run):
    try:
        return run()
    except vsm.RunError as error:
        return str(error)


def pruned(program, dirty=False):
    dump = []
    run_alone(
        program,
        Watcher(listing_of(program), dump.extend),
        Initial(0, "junk") if dirty else Initial(),
    )
    return dump


def shape(source):
    needs = Needs()
    needs.program(listing_of(vsm.assemble(source)).statements)
    return needs.shape()


@given(seeds)
def test_random_programs_print_and_fault_alike(chance):
    generator = Generator(chance, faults=True)
    lines = [generator.debug() for _ in range(chance.randrange(4))]
    lines += [f"ipassa {chance.choice(['$peid', '$l1bid', '$l2bid', '$subpeid'])} $llr0v $omr1"]
    lines += generator.lines(chance.randrange(1, 10))
    at = (
        f"n{chance.randrange(4)}c{chance.randrange(2)}b{chance.randrange(8)}m{chance.randrange(16)}"
    )
    lines += [f"d get $l{memory}0{at} 24" for memory in "rsmnbc"] + [
        f"d get $d0n{chance.randrange(4)} 200"
    ]
    program, dirty = vsm.assemble("\nnop/3\n".join(lines)), chance.random() < 0.15
    whole = outcome(lambda: vsm.Machine(dirty=dirty).run(program).dump)
    assert outcome(lambda: pruned(program, dirty)) == whole


@pytest.mark.parametrize(
    "source",
    [
        # Only MAB 9 of one L1B holds a malformed block.
        "d set $lr0n2c1b6m9p1 1 3f80000040000000\ngmmul $lx $lr0 $ls0",
        # Every L1B but the observed one stores an invalid value.
        "ilnot $l1bid $omr1\nzero $nowrite\nlpassa $mauf $lr0/$imr1",
    ],
)
def test_a_fault_in_an_unobserved_pe_is_found(source):
    with pytest.raises(vsm.RunError):
        pruned(vsm.assemble(source + "\nd get $ls0n0c0b0m0p0 1"))


def test_scalar_code_that_watches_one_l1b_runs_on_that_one():
    source = "fvadd $lm0 $ln0 $nowrite\nl1bmm@0 $mauf $lb0\nd getf $lb0n0c0b0 4"
    assert shape(source).l1b_count == 1


def test_a_reduction_keeps_its_level_whole():
    assert shape("l2bmrffadd $lb0 $lc0\nd getf $lc0n3c1 4") == ((3,), (1,), tuple(range(8)))


@pytest.mark.parametrize(
    ("transfer", "l1bs"),
    [
        ("l2bmb $lc0 $lb0", 1),
        ("l2bmb@3 $lc0 $lb0", 8),
        ("l2bmd $lc0 $lb0", 8),
        ("mvb/n64 $d0 $lc0", 1),
        ("mvb2/n64 $d0 $lc0", 8),
    ],
)
def test_a_product_keeps_every_l1b_whose_data_may_differ(transfer, l1bs):
    assert shape(f"{transfer}\ngmmul $lx $lr0 $ls0").l1b_count == l1bs

"""Each pass by itself. A file has the live-out places, a block and, after `# ---`, the result.

The result is also verified, and run against the block. `pytest --update-golden` rewrites it.
"""

from pathlib import Path

import pytest

from tests.optimizer.test_block import assert_same
from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.allocation.linear_scan import allocated, with_addresses
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.liveness import liveness
from vsm.optimizer.form import Block, verify
from vsm.optimizer.rewrites import dead_code, renaming, transfers
from vsm.optimizer.rewrites.common_subexpressions import ReuseOptions, without_common_subexpressions
from vsm.optimizer.rewrites.vectorization import vectorized
from vsm.optimizer.scheduling.padding import padded
from vsm.optimizer.scheduling.search import Candidate, Search
from vsm.optimizer.scheduling.synchronization import with_waits
from vsm.optimizer.source.live_out import spelt
from vsm.optimizer.source.reading import parse_block

MARK = "# ---\n"


def rewrite(function, *options):
    return lambda block, constraints: function(liveness(block, constraints), *options)


def with_memories(block, constraints):
    return with_addresses(*allocated(block, constraints))


def list_scheduled(block, constraints):
    search = Search(seed=0)
    search.add(Candidate(*allocated(block, constraints), True, False, False), thorough=False)
    return next(search.results())


PASSES = {
    "declarations": lambda block, _: block,
    "dead_code": rewrite(dead_code.without_dead_code),
    "unpacking": rewrite(dead_code.unpacked),
    "common_subexpressions": rewrite(
        without_common_subexpressions, ReuseOptions(folds=False, copies=False)
    ),
    "common_subexpressions_in_place": rewrite(
        without_common_subexpressions, ReuseOptions(folds=False, copies=False, names=False)
    ),
    "round_trips": rewrite(transfers.without_round_trips),
    "longer_moves": rewrite(transfers.with_longer_moves),
    "vectorization": rewrite(vectorized, False),
    "matrices": rewrite(renaming.with_matrices_in_turn),
    "renaming": rewrite(renaming.renamed, True),
    "allocation": with_memories,
    "spilling": with_memories,
    "scheduling": list_scheduled,
    "padding": lambda block, _: padded(block),
    "synchronization": lambda block, _: with_waits(block, (), ()),
}


@pytest.mark.parametrize("name", PASSES)
def test_pass(name, golden):
    path = Path(__file__).parent / "golden" / f"{name}.vsm"
    given = path.read_text(encoding="utf-8").partition(MARK)[0]
    places = given.splitlines()[0].removeprefix("# live out: ").split()
    constraints = Constraints([part for each in places for part in spelt(each)])
    block = declared(Block.of(parse_block(given).statements))
    result = PASSES[name](block, constraints)
    verify(result, finished=name in ("scheduling", "padding", "synchronization"))
    before, after = (with_memories(each, constraints) for each in (block, result))
    assert_same(before, after, constraints.live_out)
    golden(path, f"{given}{MARK}{result}")

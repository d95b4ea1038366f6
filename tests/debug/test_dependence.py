"""The walk back through random programs, against the engine and against the tracer's origins."""

import numpy as np
import pytest

import vsm
from tests.mixed import mixed_program
from vsm.debug.causes.evidence import Witness
from vsm.debug.causes.labels import CHOSEN
from vsm.debug.causes.slicing import Slice
from vsm.debug.causes.walk import Seed, Walk
from vsm.debug.job import Job
from vsm.engine.access import Reach, Write
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.ir.spaces import SPACES

L2B = Shape((0,), (0,), WHOLE_CHIP.l1bs)


def everything(space):
    level, size, words = SPACES[space]
    units = np.arange({"p": L2B.pe_count, "b": L2B.l1b_count, "c": 1}[level])
    return Reach(space, units, np.arange(size * words)[None, :, None])


def final(job, state):
    job.advance(Engine(state, job.host_tags, check_blocks=False), range(len(job.statements)))
    return state


def questioned(seed):
    """A job, and some of the words that it changes."""
    # The exponent of a block is the one dependence that the walk leaves out.
    lines = mixed_program(seed, 60).splitlines()
    source = "\n".join(
        each for each in lines if not any(k in each for k in ("bfn", "bfe", "$ly", "$lx"))
    )
    job, random = (
        Job(vsm.assemble(source, check=False), Initial(seed, "junk")),
        np.random.default_rng(seed),
    )
    before, after, seeds = job.start(L2B), final(job, job.start(L2B)), []
    for space in "rsb":
        where = everything(space)
        _, words, units = np.nonzero(where.read(before) != where.read(after))
        some = random.permutation(len(words))[:40]
        if len(some):
            where = Reach(space, units[some, None, None], words[some, None, None])
            seeds.append(
                Seed(len(job.statements), where, np.full((len(some), 2, 1), CHOSEN, np.uint16))
            )
    return job, seeds, after


@pytest.mark.parametrize("seed", range(4))
def test_what_has_no_label_does_not_matter(seed):
    job, seeds, after = questioned(seed)
    walk = Walk(job, L2B, len(job.statements))
    assert list(walk.links(seeds))
    state, labelled = job.start(L2B), 0
    for space in "rsmntbc":
        where = everything(space)
        free = walk.labels.spot(where).get() == 0
        labelled += (~free).sum()
        bits = np.where(free[:, 0::2], np.uint32(0x13570000), 0) | free[:, 1::2] * np.uint32(0x2468)
        Write(where, where.read(state) ^ bits).apply(state)
    final(job, state)
    assert 0 < labelled < 100_000
    for each in seeds:
        assert np.array_equal(each.where.read(state), each.where.read(after))


@pytest.mark.parametrize("seed", range(4, 7))
def test_the_origins_of_each_read_are_links(seed):
    job, seeds, _ = questioned(seed)
    found = Slice(Walk(job, L2B, len(job.statements)), seeds, "Int")
    evidence = Witness(found.walk, found.links, range(len(found.links)), "Int").testify()
    reads = [(k, seen) for k, each in evidence.items() for seen in each.reads]
    initial = {k for k, seen in reads if any(each.kind == "initial" for each in seen.origins)}
    assert initial == {k for k, _ in found.unwritten if k >= 0}
    writers = {(link.position, link.op.unit) for link in found.links if link.op and link.wrote}
    assert {o[1:3] for _, seen in reads for o in seen.origins if o.kind == "unit"} <= writers

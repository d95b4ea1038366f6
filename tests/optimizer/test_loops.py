"""Long programs that repeat themselves. The commands compare what the two versions compute."""

import random
import re

import pytest

import vsm
from tests.optimizer import plain
from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.analysis import repeats
from vsm.optimizer.source.reading import parse_block

BODY = """\
# round {k}
l1bmd $lb{near} %x
fvfma %x $lm{own}v $lr0v $lr0v  # sum {k}
iinc $lm{own}v $ls0v
lpassa $ls0v $ln{own}v
"""


def loop(rounds):
    return "".join(BODY.format(k=k, near=256 * (k % 2), own=8 * k) for k in range(rounds))


def instances(source):
    found = repeats.patterns(declared(parse_block(source)).statements)
    return max((len(each.instances) for each in found), default=0)


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr(repeats, "_SHORTEST", 20)
    monkeypatch.setattr(repeats, "_LONGEST", 20)


def test_a_long_loop_is_as_short_as_its_alu_allows():
    body = "iinc $lm{0}v $ls0v\nfvadd $ls0v $lr0v $ln{0}v\n"
    source = "".join(body.format(8 * (k % 250)) for k in range(2500))
    assert instances(source) > 4
    assert vsm.assemble(vsm.optimize(source, effort=0)).score < 1.01 * 2500


def test_each_instance_keeps_its_own_comments(short_stretches):
    source = loop(100)
    assert instances(source) > 4
    result = vsm.optimize(source, keep=["LM1", "$lr0v"], effort=0)
    assert sorted(re.findall(r"# \w+ \d+", result)) == sorted(re.findall(r"# \w+ \d+", source))


def test_stretches_whose_buffers_would_meet_are_no_instances(short_stretches):
    """The moving store passes over the place of the fixed one."""
    source = "".join(f"linc $lm0v $ln{8 * k}v\nladd $ln400v $lr0v $lr0v\n" for k in range(200))
    assert instances(source) > 10
    assert not vsm.check(vsm.optimize(source, effort=0))


@pytest.mark.parametrize("seed", range(4))
def test_random_bodies(seed, short_stretches):
    chance = random.Random(seed)
    body, keep = plain.program(chance, chance.randrange(3, 12))

    def shifted(k):
        return re.sub(r"(\$l*n|\$d)(\d+)", lambda x: f"{x[1]}{int(x[2]) + 64 * k}", body) + "\n"

    source = "".join(map(shifted, range(40)))
    assert instances(source) > 2
    keep = [*keep, "LM1", "nothing"] * (seed % 2)
    assert not vsm.check(vsm.optimize(source, keep=keep, effort=0, hardware=seed % 3 == 0))
    assert not vsm.check(vsm.schedule(source, hardware=True))

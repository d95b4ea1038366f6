"""No state of the file that keeps the parser's tables changes a result."""

import os
import random

import pytest

from vsm import arch
from vsm.syntax import lalr
from vsm.syntax.grammar import STARTS

GRAMMAR = arch.read("grammar.lark")


def tables(grammar):
    return lalr.tables(grammar, STARTS)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tables(GRAMMAR)
    (path,) = (tmp_path / "mncore-vsm").iterdir()
    return path


@pytest.fixture
def builds(monkeypatch):
    """Notes each time that the tables are built, and makes that quick."""
    built, calls = lalr._build(GRAMMAR, STARTS), []
    monkeypatch.setattr(lalr, "_build", lambda *_: calls.append(1) or built)
    return calls


def test_sound_tables_are_used_and_damaged_ones_replaced(stored, builds):
    sound, chance = stored.read_bytes(), random.Random(0)
    assert sound.endswith(tables(GRAMMAR))
    assert not builds
    damaged = [b"", sound[:4], sound[:-1], sound + b" "]
    for position in [0, *chance.sample(range(len(sound)), 20)]:
        flipped = bytearray(sound)
        flipped[position] ^= 1 << chance.randrange(8)
        damaged.append(flipped)
    for count, data in enumerate(damaged, 1):
        stored.write_bytes(data)
        assert tables(GRAMMAR) == tables(GRAMMAR)
        assert len(builds) == count


def test_the_tables_of_another_grammar_are_not_used(stored):
    tables(GRAMMAR.replace('"nop/"', '"other"'))
    (other,) = set(stored.parent.iterdir()) - {stored}
    other.replace(stored)
    assert b"other" not in tables(GRAMMAR)


@pytest.mark.parametrize("make", [os.mkdir, getattr(os, "mkfifo", os.mkdir)])
def test_something_else_in_the_place_of_the_file(stored, make, cli):
    stored.unlink()
    make(stored)
    assert cli("asm", "-", stdin="nop").stdout.startswith("j 00")

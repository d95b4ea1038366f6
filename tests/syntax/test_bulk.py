"""The fast path for data lines says what the grammar says, or nothing."""

import random

import pytest

import vsm
from vsm.syntax import bulk
from vsm.syntax.parse import parse_line

LEVELS = {"n": 4, "c": 2, "b": 8, "m": 16, "p": 4}


def sound_lines(chance, count):
    head = chance.choice(["r", "d set $lm", "d set $ln", "d getd $lm", "d getd $ln", "d getd $d"])
    for _ in range(count):
        word = format(chance.getrandbits(64), chance.choice(["016x", "016X"]))
        levels = [level for level in LEVELS if level == "n" or chance.random() < 0.7]
        location = "".join(f"{level}{chance.randrange(LEVELS[level])}" for level in levels)
        if head == "r":
            code = f"r {chance.randrange(4)} {chance.randrange(1 << 29):09X} 001 {word}"
        else:
            code = f"{head}{chance.randrange(4096)}{location} 1" + f" {word}" * ("set" in head)
        yield code + chance.choice(["", " #", " # é = [1] r 0", " # d getd $d0n0 1 # x"])


def damaged(line, chance):
    start = chance.randrange(len(line))
    junk = chance.choice(["", "", *" \t0129fFgnpx#!_+-٣\n", "99999", "9" * 10, "# "])
    return line[:start] + junk + line[start + chance.randrange(2) :]


@pytest.mark.parametrize("seed", range(4))
def test_sound_lines_all_take_it(seed):
    chance = random.Random(seed)
    lines = [line for _ in range(12) for line in sound_lines(chance, chance.randrange(1, 20))]
    expected = [(line, parse_line(line).content) for line in lines]
    assert list(bulk.known_lines("\n".join(lines))) == expected


@pytest.mark.parametrize("seed", range(4))
def test_what_it_takes_of_damaged_lines_is_what_the_grammar_reads(seed):
    chance, taken = random.Random(seed), 0
    for _ in range(500):
        first, second = sound_lines(chance, 2)
        text = "\n".join(chance.sample([first, damaged(second, chance)], 2))
        for line, statement in bulk.known_lines(text):
            assert line in text.split("\n")
            content, problems = parse_line(line)
            assert (type(content), content, list(problems)) == (type(statement), statement, [])
            taken += 1
    assert taken > 300


def test_a_mistake_in_a_run_is_named_at_its_line():
    lines = [f"r 0 {address:09X} 001 {address:016X}" for address in range(3000)]
    lines[2500] = lines[2500].replace("r 0 00", "r 0 02")
    assert [(each.code, each.line) for each in vsm.check("\n".join(lines))] == [("S37", 2501)]

"""The words for a layout are read back as formulas, and checked on a machine."""

import itertools
import re

import numpy as np
import pytest

import vsm
from vsm.tensors.layout import parse_layout
from vsm.tensors.wording import copies_text, element_text


def value(formula, digits):
    terms = re.findall(r"([0-9]*)([a-z][0-9]?)?(?: \+ |$)", formula)[:-1]
    return sum(int(factor or 1) * digits.get(letter, 1) for factor, letter in terms)


@pytest.mark.parametrize(
    ("layout", "base"),
    [
        ("((1:1))@GRF1", 6),
        ("((3:2), (2:1, 4_PE:1, 2_W:1))@LM0", 16),
        ("((2_L2B:4, 2_MAB:1), (2_MAB:8, 2_L1B:3))@LM1", 0),
        ("((2:8, 2_L1B:1), (2:1, 2:16, 2:2))@L1BM", 5),
        ("((4_L2B:2, 3:1))@DRAM", 64),
    ],
)
def test_every_element_is_where_the_words_say(layout, base):
    parsed = parse_layout(layout)
    x = np.arange(1, 1 + np.prod(parsed.capacity), dtype=np.int32).reshape(parsed.capacity)
    machine = vsm.Machine()
    machine.write(layout, x, base=base)
    index, lane, memory, address, holders, bounds = re.fullmatch(
        r"x\[(.*)\] is (?:lane (.*) of )?`(\$[a-z]+)\(?(.*?)\)?`(?: in (.*?))?(?:, for (.*))?",
        element_text("x", parsed, base),
    ).groups("")
    sizes = dict(re.findall(r"(\w+) < (\d+)", bounds))
    lines = []
    for chosen in itertools.product(*(range(int(size)) for size in sizes.values())):
        digits = dict(zip(sizes, chosen, strict=True))
        at = {h.split()[0]: value(h.partition(" ")[2], digits) for h in holders.split(" of ") if h}
        n, c = divmod(at.get("L2B", 2 * at.get("group", 0)), 2)
        where = f"n{n}c{c}b{at.get('L1B', 0)}m{at.get('MAB', 0)}p{at.get('PE', 0)}"
        where = where[: {"$d": 2, "$lb": 6}.get(memory)]
        element = x[tuple(value(each, digits) for each in index.split(", "))]
        lanes = [element - 1, element] if value(lane, digits) else [element]
        get = f"d get {memory}{value(address, digits)}{where} 1"
        lines.append(f"{get} # expect=[{', '.join(map(str, lanes))}] / Int")
    result = machine.run("\n".join(lines))
    assert len(lines) == x.size <= result.correct and not result.wrong


def test_the_levels_that_a_layout_lacks():
    layout = parse_layout("((8_L2B:1, 4_PE:1))@LM0")
    assert copies_text(layout, True) == "every MAB and L1B has a copy"
    assert copies_text(layout, False) == "it is read from MAB 0 of L1B 0"
    assert copies_text(parse_layout("((4:1))@DRAM"), True) == "it lies in group 0"


def test_explain_of_a_layout(cli):
    assert "x[2i + w] is lane w of `$lm(2i)`" in cli("explain", "((4:1, 2_W:1))").stdout
    assert "two elements in the same place" in cli("explain", "((4:1), (4:1))@LM1").stderr

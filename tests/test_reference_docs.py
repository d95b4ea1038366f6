"""The pages with generated parts: up to date, and their examples true."""

import re

import pytest

import vsm
from docs import generate

PAGES = generate.pages()
_BLOCK = re.compile(r"```vsm\n(.*?)```\n(?:\n```dump\n(.*?)```)?", re.DOTALL)
# The generated examples come from isa/, and tests/assembler/test_manual.py runs those.
EXAMPLES = {
    f"{page.stem} {number}": block
    for page in PAGES
    for number, block in enumerate(_BLOCK.findall(generate.PART.sub("", page.read_text("utf-8"))))
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_are_fresh(page):
    text = page.read_text("utf-8")
    assert text == generate.filled(text), "run `python docs/generate.py`"


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    source, dump = EXAMPLES[name]
    assert vsm.check(source) == []
    result = vsm.Machine().run(source)
    listed = re.findall(r"expect=\[(.*?)\]", source)
    assert (result.correct, result.wrong) == (sum(each.count(",") + 1 for each in listed), 0)
    assert not dump or result.dump == dump.splitlines()


def test_a_new_limit_must_be_described(monkeypatch):
    monkeypatch.setattr(generate.limits, "NEW", 1, raising=False)
    with pytest.raises(KeyError, match="NEW"):
        generate.bounds()

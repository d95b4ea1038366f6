"""Finds pages by a learner's words, in isa/topics.toml and in the summaries of the tables."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any

from vsm import arch
from vsm.syntax import manual
from vsm.syntax.manual import Page

_SHORTEST_WORD = 4  # shorter ones are in every summary, or are mistyped mnemonics


@cache
def topics() -> dict[str, dict[str, Any]]:
    return tomllib.loads(arch.read("topics.toml"))


def _brief(page: Page) -> tuple[str, str]:
    return page.name, f"{page.text} `{dict(page.facts)['Syntax']}`"


def _topic_page(name: str) -> Page:
    topic = topics()[name]
    # An MV has a page for each form, and the first stands for all.
    pages = [page for each in topic["see"] for page in _distinct(manual.lookup(each))]
    example = (("Example", topic["example"].strip()),) if "example" in topic else ()
    return Page(name, topic["title"], topic["text"].strip(), tuple(map(_brief, pages)), example)


def _distinct(pages: list[Page]) -> list[Page]:
    pages = [page for page in pages if page.title == pages[0].title]
    return pages if pages[0].title == "ALU" else pages[:1]


def _mentioning(words: list[str]) -> Iterator[Page]:
    for table in manual.TABLES:
        for row in manual.rows(table):
            if all(re.search(rf"\b{word}", row["summary"].lower()) for word in words):
                yield manual.row_page(table, row)


def search(query: str) -> list[Page]:
    """The pages for a name or for a question in plain words; none if nothing fits."""
    words = re.findall("[a-z0-9]+", query.lower())
    named = manual.lookup(query)
    # `add floats` is a question, and `iadd $lr0 $ls0 $ln0` and `d get` are not.
    if "$" in query or (named and (len(query.split()) == 1 or words[0] == "d")):
        return named
    for name, topic in topics().items():
        if re.search(rf"\b(?:{topic['words']})\b", " ".join(words)):
            return [_topic_page(name)]
    if named or not (long := [word for word in words if len(word) >= _SHORTEST_WORD]):
        return named
    found = tuple(map(_brief, _mentioning(long)))
    return [Page(query, "Entries that mention it", "Look one up by its name.", found)] * bool(found)

"""`vsm explain`."""

import re
from collections.abc import Iterator
from textwrap import fill, indent

import click

from vsm.syntax import manual, topics
from vsm.tensors import wording
from vsm.tensors.layout import parse_layout
from vsm.text.diagnostics import quoted

_WIDTH = 96
_LONGEST_QUERY = 400


def _bold(text: str) -> str:
    return click.style(text, bold=True)


def _beside(label: str, text: str, margin: int) -> str:
    hanging = " " * margin
    body = fill(
        text, _WIDTH, initial_indent=hanging, subsequent_indent=hanging, break_on_hyphens=False
    )
    return _bold(label) + body[len(label) :]


def _paragraphs(page: manual.Page) -> Iterator[str]:
    yield _bold(f"{page.name}: {page.title}")
    yield fill(page.text, _WIDTH, break_on_hyphens=False)
    if page.facts:
        margin = max(len(label) for label, _ in page.facts) + 2
        yield "\n".join(_beside(label, text, margin) for label, text in page.facts)
    for caption, source in page.examples:
        yield f"{_bold(caption + ':')}\n{indent(source, '    ')}"


def _contents() -> Iterator[str]:
    previous = ""
    for title, names in manual.contents():
        yield _beside(title if title != previous else "", ", ".join(names), 12)
        previous = title
    yield _beside("Topics", ", ".join(topics.topics()), 12)
    yield "\nLook one up, as in `vsm explain H10`, `vsm explain fvfma` or `vsm explain '$lm0v'`."


def _layout_page(text: str) -> manual.Page:
    import numpy as np

    from vsm.tensors.dtypes import DTYPES, dtype_named
    from vsm.tensors.placement import Placement

    try:
        layout = parse_layout(text if re.search(r"\$|\)\s*@", text) else f"{text}@LM0")
        shape = layout.shape or layout.capacity
        dtype = dtype_named(layout.dtype) if layout.dtype else DTYPES["Byte"]  # the most lanes
        placement = Placement(layout, shape, dtype, 0)
        next(placement.stores(np.zeros(shape, np.uint8)))  # which refuses what does not fit
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    facts = [*wording.factor_texts(layout)]
    for label, is_input in ("As an input", True), ("As an output", False):
        facts += [(label, copies)] if (copies := wording.copies_text(layout, is_input)) else []
    title = f"A layout for shape {list(shape)}"
    return manual.Page(str(layout), title, wording.element_text("x", layout) + ".", tuple(facts))


@click.command(context_settings={"ignore_unknown_options": True})  # for `-$lr0`
@click.argument("words", metavar="[CODE|MNEMONIC|OPERAND|LAYOUT|WORDS]", nargs=-1)
def explain(words: tuple[str, ...]) -> None:
    """Describe an error code, a mnemonic, an operand, a statement or a layout.

    For instance H10, fvfma, add, l1bmrffadd, mask or `d get`. Plain words work too: multiply,
    abs, int to float, broadcast. Keep the shell away from an operand or a layout with single
    quotes, '$lm0v' or '((4:1, 2_W:1))@LM0'. Without an argument, list all.
    """
    query = " ".join(words).strip()[:_LONGEST_QUERY]
    if not query:
        click.echo("\n".join(_contents()))
        return
    is_layout = re.search(r"\(\s*[0-9]", query) and not re.match(r"-?\$[a-z]+\(", query)
    pages = [_layout_page(query)] if is_layout else topics.search(query)
    if not pages:
        advice = manual.advice(query) or "`vsm explain` lists all that it knows"
        raise click.UsageError(f"nothing is called {quoted(query)}; {advice}")
    click.echo("\n\n\n".join("\n\n".join(_paragraphs(page)) for page in pages))

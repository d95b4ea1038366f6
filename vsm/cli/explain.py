"""`vsm explain`."""

from collections.abc import Iterator
from textwrap import fill, indent

import click

from vsm.syntax import manual
from vsm.text.diagnostics import quoted

_WIDTH = 96
_LONGEST_QUERY = 200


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
    yield "\nLook one up, as in `vsm explain H10`, `vsm explain fvfma` or `vsm explain '$lm0v'`."


@click.command(context_settings={"ignore_unknown_options": True})  # for `-$lr0`
@click.argument("words", metavar="[CODE|MNEMONIC|OPERAND]", nargs=-1)
def explain(words: tuple[str, ...]) -> None:
    """Describe an error code, a mnemonic, an operand or a statement, with an example.

    For instance H10, fvfma, add, l1bmrffadd, mask or `d get`. Keep the shell away from an
    operand with single quotes, '$lm0v', or leave its `$` out. Without an argument, list all.
    """
    query = " ".join(words).strip()[:_LONGEST_QUERY]
    if not query:
        click.echo("\n".join(_contents()))
        return
    pages = manual.lookup(query)
    if not pages:
        advice = manual.advice(query) or "`vsm explain` lists all that it knows"
        raise click.UsageError(f"nothing is called {quoted(query)}; {advice}")
    click.echo("\n\n\n".join("\n\n".join(_paragraphs(page)) for page in pages))

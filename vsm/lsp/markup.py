"""The two formats in which a client may take the text of a hover or a completion."""

import re
from collections.abc import Iterable, Sequence

from vsm.syntax import manual

_MARKUP = re.compile(r"(?P<code>`[^`]*`)|\\|(?<! )\*|\*(?! )|<(?=[A-Za-z/])")


class PlainText:
    kind = "plaintext"
    rule = "\n\n"

    def prose(self, text: str) -> str:
        return text

    def bold(self, text: str) -> str:
        return text

    def source(self, text: str) -> str:
        return "\n".join("    " + line for line in text.split("\n"))

    def page(self, page: manual.Page) -> str:
        facts = (
            f"- {self.bold(label)}: {f'`{text}`' if label == 'Syntax' else self.prose(text)}"
            for label, text in page.facts
        )
        examples = (f"{self.prose(what)}:\n{self.source(text)}" for what, text in page.examples)
        parts = f"`{page.name}`: {self.prose(page.title)}", self.prose(page.text), "\n".join(facts)
        return "\n\n".join(filter(None, (*parts, *examples)))

    def content(self, parts: Iterable[str]) -> str:
        return self.rule.join(filter(None, parts))


class Markdown(PlainText):
    kind = "markdown"
    rule = "\n\n---\n\n"

    def prose(self, text: str) -> str:
        """Some editors show the backslashes, so it adds few."""
        return _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", text)

    def bold(self, text: str) -> str:
        return f"**{self.prose(text)}**"

    def source(self, text: str) -> str:
        return f"```vsm\n{text}\n```"


def preferred(declared: Sequence[str] | None) -> PlainText:
    """A client lists its formats best first. One that lists none gets plain text."""
    return Markdown() if declared and declared[0] == Markdown.kind else PlainText()

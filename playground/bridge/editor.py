"""The language server's answers, for the page's editor."""

from dataclasses import asdict
from functools import lru_cache

from bridge.shared import NAME, Json
from vsm.lsp import completion, fixes
from vsm.lsp import hover as hovering
from vsm.lsp.analysis import Findings, Settings, analyse
from vsm.lsp.document import Document
from vsm.lsp.markup import Markdown
from vsm.text.clock import Tick


def _document(text: str) -> Document:
    return Document(NAME, 0, text, "utf-32")


@lru_cache(1)
def _findings(text: str) -> Findings:
    return analyse(_document(text), Settings("flat", hardware=False))


def check(tick: Tick | None, text: str) -> Json:
    document, diagnostics, *_ = found = _findings(text)
    problems = [
        {
            "code": each.code,
            "severity": each.severity,
            "message": fixes.message(each),
            "labels": list(map(asdict, fixes.labels(document, each))),
            "fixes": list(map(asdict, fixes.fixes(document, each))),
        }
        for each in diagnostics
    ]
    return {"problems": problems, "score": found.score}


def hover(tick: Tick | None, text: str, line: int, column: int) -> Json | None:
    found = hovering.hover(_findings(text), line, column, Markdown())
    return found._asdict() if found else None


def complete(tick: Tick | None, text: str, line: int, column: int) -> Json:
    found = completion.complete(_document(text), line, column)
    return {"start": found.start, "words": list(found.words.items())}


def explain(tick: Tick | None, word: str) -> str:
    return completion.documentation(word, Markdown())

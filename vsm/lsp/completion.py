"""The words that can stand at the cursor."""

import re
from typing import NamedTuple

from vsm import arch
from vsm.lsp.document import Document
from vsm.lsp.markup import PlainText
from vsm.lsp.words import COLOURED, SPELLINGS, STATEMENTS
from vsm.syntax import manual
from vsm.text import limits
from vsm.text.source import code_of

TRIGGERS = ["$", "%"]
# Each word with the few words shown beside it.
_EXPRESSIONS = {
    mnemonic: " or ".join(dict.fromkeys(each.unit for each in opcodes))
    for mnemonic, opcodes in arch.OPCODES.items()
    if opcodes[0].unit != arch.MV
}
_LINE_STARTS = {
    **dict.fromkeys(arch.OPCODES, arch.MV),
    **_EXPRESSIONS,
    **dict.fromkeys(STATEMENTS, "statement"),
}
_OPERANDS = {text: place.title for text, place in SPELLINGS.items()}
_MASKS = {"$imr": "a mask entry", "$llimr": "a mask entry, for two long words"}


def _named_values(document: Document, typed: str) -> dict[str, str]:
    words = (word for line in document.lines if "%" in line for word in COLOURED.finditer(line))
    names = (word[0].lstrip("-") for word in words if word.lastgroup == "named")
    return {name: "named value" for name in names if name != typed}


class Completion(NamedTuple):
    start: int  # the column from which a word replaces what is typed
    words: dict[str, str]  # each with the few words shown beside it, the common ones first
    are_keywords: bool = False


def complete(document: Document, line: int, column: int) -> Completion:
    before = document.line(line)[:column]
    if code_of(before) != before or column > limits.STATEMENT_CHARACTERS:
        return Completion(column, {})
    typed = re.split(r"[\s;/-]", before)[-1]
    head = before.removesuffix(typed)
    are_keywords = not head.rpartition(";")[2].strip()
    if are_keywords:
        words = _EXPRESSIONS if ";" in head else _LINE_STARTS
    elif head.endswith("/"):
        words = _MASKS if typed[:1] == "$" else {}
    elif typed[:1] == "%":
        words = _named_values(document, typed)
    else:
        words = _OPERANDS if typed[:1] in ("", "$") else {}
    # The client narrows the list as typing goes on; the first character already rules out most.
    fitting = {word: detail for word, detail in words.items() if word.startswith(typed[:1])}
    return Completion(len(head), fitting, are_keywords)


def documentation(word: str, style: PlainText) -> str:
    return style.content(map(style.page, manual.lookup(word)))

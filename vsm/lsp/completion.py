"""The words that can stand at the cursor."""

import re

from lsprotocol import types

from vsm import arch
from vsm.lsp.document import Document
from vsm.lsp.markup import PlainText
from vsm.lsp.words import COLOURED, SPELLINGS, STATEMENTS
from vsm.syntax import manual
from vsm.text import limits
from vsm.text.source import code_of

_Kind = types.CompletionItemKind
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


def complete(document: Document, position: types.Position) -> list[types.CompletionItem]:
    line, column = document.place(position)
    before = document.line(line)[:column]
    if code_of(before) != before or column > limits.STATEMENT_CHARACTERS:
        return []
    typed = re.split(r"[\s;/-]", before)[-1]
    head = before.removesuffix(typed)
    kind = _Kind.Variable
    if not head.rpartition(";")[2].strip():
        words, kind = _EXPRESSIONS if ";" in head else _LINE_STARTS, _Kind.Keyword
    elif head.endswith("/"):
        words = _MASKS if typed[:1] == "$" else {}
    elif typed[:1] == "%":
        words = _named_values(document, typed)
    else:
        words = _OPERANDS if typed[:1] in ("", "$") else {}
    where = document.range(line, len(head), column)
    # The client narrows the list as typing goes on; the first character already rules out most.
    return [
        types.CompletionItem(
            word,
            kind=kind,
            detail=detail,
            sort_text=f"{rank:04}",
            text_edit=types.TextEdit(where, word),
        )
        for rank, (word, detail) in enumerate(words.items())  # the tables put the common ones first
        if word.startswith(typed[:1])
    ]


def documented(item: types.CompletionItem, style: PlainText) -> types.CompletionItem:
    if pages := manual.lookup(item.label):
        item.documentation = style.content(map(style.page, pages))
    return item

"""The Pygments lexer, which an entry point makes known. It needs no extra."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer
from pygments.token import Punctuation, Text, Whitespace, string_to_tokentype

from vsm.lsp.words import COLOURS


class VsmLexer(RegexLexer):
    """For VSM, the assembly language of MN-Core 2."""

    name = "VSM"
    aliases = ("vsm",)
    filenames = ("*.vsm",)
    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"\s+", Whitespace),
            *((each.pattern, string_to_tokentype(each.pygments)) for each in COLOURS),
            (";", Punctuation),
            (r"\w+|.", Text),
        ]
    }

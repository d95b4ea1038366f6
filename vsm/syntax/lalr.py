"""Parsing by the LALR tables that lark builds from a grammar.

Importing lark and building the tables take longer than a whole small run, so the tables are kept
in the user's cache folder, and the short loop of `Parser.parse` walks them without lark.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

_FORMAT = 1  # of what `_build` returns
_SEAL_BYTES = 4
_MOST_TABLE_BYTES = 1 << 20
_END = "_END_OF_TEXT"
_compiled = cache(re.compile)


class Derivation(NamedTuple):
    """What a rule without a builder gives."""

    rule: str
    parts: list[Any]


class Unexpected(Exception):
    """The grammar does not allow what stands at `column` of the text."""

    def __init__(self, column: int) -> None:
        self.column = column


def _kept(rule: Any) -> list[int | None]:
    """Which symbols of a lark rule become parts: `~k` splices symbol k, None is an absent `[x]`."""
    kept: list[int | None] = []
    symbols = enumerate(rule.expansion)
    for absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if absent:
            kept.append(None)
            continue
        position, symbol = next(symbols)
        if not symbol.is_term:
            kept.append(~position if symbol.name.startswith("_") else position)
        elif rule.options.keep_all_tokens or not symbol.filter_out:
            kept.append(position)
    return kept


def _build(grammar: str, starts: Sequence[str]) -> dict[str, Any]:
    """A state is the pattern of the terminals that may come next, its keywords and its actions.

    An action is the next state, or `~k` to reduce by rule k.
    """
    from lark import Lark

    lark: Any = Lark(grammar, parser="lalr", start=list(starts))
    table, lexers = lark.parser.parser._parse_table, lark.parser.lexer.lexers
    ignored = "|".join(lark.get_terminal(name).pattern.to_regexp() for name in lark.ignore_tokens)
    states = []
    for state, row in sorted(table.states.items()):
        terminals = {t.name: t.pattern for t in lexers[state].terminals if t.name in row}
        choices = "".join(f"(?P<{name}>{each.to_regexp()})|" for name, each in terminals.items())
        keywords = {each.value: name for name, each in terminals.items() if each.type == "str"}
        actions = {
            symbol.replace("$END", _END): to if isinstance(to, int) else ~lark.rules.index(to)
            for symbol, (_, to) in row.items()
        }
        states.append((rf"(?:{ignored})?(?:{choices}(?P<{_END}>\Z)|)", keywords, actions))
    rules = [
        (rule.origin.name, rule.alias or rule.origin.name, len(rule.expansion), _kept(rule))
        for rule in lark.rules
    ]
    return {"states": states, "rules": rules, "starts": table.start_states}


def _sealed(tables: bytes, version: int) -> bytes:
    """With a checksum in front, which the tables of another grammar fail as well."""
    return crc32(tables, version).to_bytes(_SEAL_BYTES) + tables


def tables(grammar: str, starts: Sequence[str]) -> bytes:
    """As JSON. Lark's own cache is a pickle without a checksum, which one bad bit can derail."""
    version = crc32(f"{grammar}{starts}{_FORMAT}".encode())
    # Not inside the package: a file there would outlive `pip uninstall`.
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = os.path.join(home, "mncore-vsm", f"grammar-{version:08x}.tables")
    has_home = os.path.isabs(path)
    if has_home and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            stored = file.read(_MOST_TABLE_BYTES)
            if stored[_SEAL_BYTES:] and stored == _sealed(stored[_SEAL_BYTES:], version):
                return stored[_SEAL_BYTES:]
    built = json.dumps(_build(grammar, starts), separators=(",", ":")).encode()
    if has_home:
        with suppress(OSError):  # a write that fails halfway fails the checksum
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            if os.path.lexists(path):
                os.remove(path)
            with open(path, "xb") as fresh:
                fresh.write(_sealed(built, version))
    return built


class Parser:
    """`builders` make the value of a rule from its parts."""

    def __init__(
        self, grammar: str, starts: Sequence[str], builders: Mapping[str, Callable[..., Any]]
    ) -> None:
        loaded = json.loads(tables(grammar, starts))
        self.states, self.starts = loaded["states"], loaded["starts"]
        self.rules = [
            (origin, size, _reducer(name, size, kept, builders.get(name)))
            for origin, name, size, kept in loaded["rules"]
        ]

    def parse(self, text: str, start: str, leaf: Callable[[re.Match[str], str], Any]) -> Any:
        """`leaf` makes the value of a terminal from the match and the name of its group."""
        states, rules, position = self.states, self.rules, 0
        stack = [states[self.starts[start]]]
        values: list[Any] = []
        while True:
            pattern, keywords, actions = stack[-1]
            match: Any = _compiled(pattern).match(text, position)
            if not (group := match.lastgroup):
                raise Unexpected(match.end())
            terminal = keywords.get(match[group], group) if keywords else group
            while (action := actions.get(terminal)) is not None and action < 0:
                origin, size, reduce = rules[~action]
                below = len(values) - size
                value = reduce(values[below:])
                if not below and origin == start and terminal == _END:
                    return value
                state = states[stack[below][2][origin]]
                values[below:], stack[below + 1 :], actions = (value,), (state,), state[2]
            if action is None:
                raise Unexpected(match.start(group))
            stack.append(states[action])
            values.append(leaf(match, group))
            position = match.end()


def _reducer(
    name: str, size: int, kept: list[int | None], builder: Callable[..., Any] | None
) -> Callable[[list[Any]], Any]:
    """What makes the value of a rule from the values of its symbols."""

    def reduce(values: list[Any]) -> Any:
        parts = values if keeps_all else []
        for index in () if keeps_all else kept:
            if index is None:
                parts.append(None)
            elif index >= 0:
                parts.append(values[index])
            else:
                parts += values[~index]
        return builder(*parts) if builder else parts if splices else Derivation(name, parts)

    keeps_all, splices = kept == list(range(size)), name[0] == "_"
    return reduce

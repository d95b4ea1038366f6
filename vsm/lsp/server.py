"""The language server: which files are open, and what answers which message.

A file is checked in a thread, one version at a time; versions that are outdated before their turn
are skipped. Nothing that was worked out for one version is sent once there is a newer one.
"""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from operator import attrgetter
from typing import Any, BinaryIO, cast

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

import vsm
from vsm.lsp import colours, completion, markup, positions, problems
from vsm.lsp.analysis import Findings, Settings, analyse
from vsm.lsp.document import Document
from vsm.lsp.hover import hover
from vsm.lsp.rewrites import REWRITES, Rewrite, rewritten

SCORE = "$/vsm/score"  # for a status bar; a client may ignore a method that starts with `$/`
_FIX = "vsm.fix"  # a quick fix, for a client that takes actions only as commands
_APPLY_EDIT = "workspace.apply_edit"
_ACTION_LITERALS = "text_document.code_action.code_action_literal_support"
_Kind = types.CodeActionKind


def _capability(capabilities: types.ClientCapabilities, path: str) -> Any:
    with suppress(AttributeError):  # a group that the client leaves out is None
        return attrgetter(path)(capabilities)


class _OpenFile:
    document: Document
    checking: asyncio.Task[Findings | None]  # of `document`

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.rewriting: asyncio.Task[None] | None = None
        self.colours: tuple[str, colours.Rows] = "", []  # the last that were sent, and their id

    def stop_rewriting(self) -> bool:
        """Whether there was anything to stop."""
        return self.rewriting is not None and self.rewriting.cancel()


class _Server(LanguageServer):
    def __init__(self, settings: Settings) -> None:
        # Whole texts cost under a millisecond, and cannot drift apart from the editor's.
        super().__init__("vsm", vsm.__version__, types.TextDocumentSyncKind.Full)
        self.settings = settings
        self.files: dict[str, _OpenFile] = {}
        self.ids = map(str, count())

    def is_current(self, document: Document) -> bool:
        return document.uri in self.files and self.files[document.uri].document is document

    def tell(self, message: str, kind: types.MessageType) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"vsm: {message}"))

    def update(self, uri: str, version: int, text: str) -> None:
        file = self.files.setdefault(uri, _OpenFile())
        if file.stop_rewriting():
            self.tell("not scheduled, since the file has changed", types.MessageType.Warning)
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        file.document = Document(uri, version, text, encoding)
        file.checking = asyncio.create_task(self._check(file.document, file.turn))

    async def _check(self, document: Document, turn: asyncio.Lock) -> Findings | None:
        async with turn:
            if not self.is_current(document):
                return None
            analysis = await asyncio.to_thread(analyse, document, self.settings)
        gc.collect(1)  # a little each time, or the young objects pile up and stall some later key
        if self.is_current(document):
            found = [end for each in analysis.diagnostics for end in problems.ends(document, each)]
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(document.uri, found, document.version)
            )
            self.protocol.notify(SCORE, {"uri": document.uri, "score": analysis.score})
        return analysis

    async def analysis(self, uri: str) -> Findings | None:
        """Of the version that a request is about, or None if an edit has overtaken it."""
        found = await asyncio.shield(self.files[uri].checking) if uri in self.files else None
        return found if found and self.is_current(found.document) else None

    def declared(self, capability: str) -> Any:
        """The value of a capability of the client, such as "workspace.apply_edit", or None."""
        return _capability(self.client_capabilities, capability)

    def workspace_edit(self, document: Document, edit: types.TextEdit) -> types.WorkspaceEdit:
        """With the version, if the client takes one: it then refuses the edit for any other."""
        if not self.declared("workspace.workspace_edit.document_changes"):
            return types.WorkspaceEdit(changes={document.uri: [edit]})
        target = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(target, [edit])])

    async def apply(self, document: Document, edit: types.TextEdit, title: str) -> bool:
        """Asks the client to make an edit. If it does not, the user is told why."""
        reason: str | None = "it takes no edits from a server"
        if self.declared(_APPLY_EDIT):
            params = types.ApplyWorkspaceEditParams(self.workspace_edit(document, edit), title)
            try:
                answer = await self.workspace_apply_edit_async(params)
                if answer.applied:
                    return True
                reason = answer.failure_reason
            except JsonRpcException as error:
                reason = error.message
        message = "the editor did not change the file" + f": {reason}" * bool(reason)
        self.tell(message, types.MessageType.Error)
        return False

    async def _progress_token(self) -> str | None:
        if self.declared("window.work_done_progress"):
            with suppress(JsonRpcException):  # the work needs no token
                await asyncio.shield(self.work_done_progress.create_async(token := next(self.ids)))
                return token
        return None

    @asynccontextmanager
    async def _busy(self, title: str) -> AsyncIterator[None]:
        token, progress = await self._progress_token(), self.work_done_progress
        if token is None:
            yield
            return
        progress.begin(token, types.WorkDoneProgressBegin(title))
        try:
            yield
        finally:
            progress.end(token, types.WorkDoneProgressEnd())

    async def rewrite(self, rewrite: Rewrite, document: Document) -> None:
        """An edit of the file cancels this."""
        async with self._busy(rewrite.title):
            text, message, warnings = await rewritten(rewrite, document.text)
        if text is not None and text.split("\n") != document.lines:
            # The client may report our own edit as a change before it answers.
            self.files[document.uri].rewriting = None
            if not await self.apply(document, positions.rewrite(document, text), rewrite.title):
                return
        for warning in warnings:  # some are about what was lost, so the new text cannot show them
            self.tell(warning, types.MessageType.Warning)
        self.tell(message, types.MessageType.Error if text is None else types.MessageType.Info)


def _initialize(ls: _Server, params: types.InitializeParams) -> None:
    """The kinds of our actions may be announced only to a client that knows kinds."""
    if _capability(params.capabilities, _ACTION_LITERALS):
        kinds = types.CodeActionOptions([_Kind.QuickFix, _Kind.Source])
        ls.protocol.fm.feature_options[types.TEXT_DOCUMENT_CODE_ACTION] = kinds


def _opened(ls: _Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.update(params.text_document.uri, params.text_document.version, params.text_document.text)


def _changed(ls: _Server, params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    ls.update(uri, params.text_document.version, ls.workspace.get_text_document(uri).source)


def _closed(ls: _Server, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    if file := ls.files.pop(uri, None):
        file.stop_rewriting()
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


def _content(style: markup.PlainText, text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind(style.kind), text)


async def _hover(ls: _Server, params: types.HoverParams) -> types.Hover | None:
    analysis = await ls.analysis(params.text_document.uri)
    style = markup.preferred(ls.declared("text_document.hover.content_format"))
    if analysis is None:
        return None
    line, column = positions.place(analysis.document, params.position)
    if (found := hover(analysis, line, column, style)) is None:
        return None
    where = positions.span(analysis.document, line, found.start, found.end)
    return types.Hover(_content(style, found.text), where)


def _complete(ls: _Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    if (file := ls.files.get(params.text_document.uri)) is None:
        return []
    line, column = positions.place(file.document, params.position)
    start, words, are_keywords = completion.complete(file.document, line, column)
    where = positions.span(file.document, line, start, column)
    kind = types.CompletionItemKind.Keyword if are_keywords else types.CompletionItemKind.Variable
    return [
        types.CompletionItem(
            word,
            kind=kind,
            detail=detail,
            sort_text=f"{rank:04}",
            text_edit=types.TextEdit(where, word),
        )
        for rank, (word, detail) in enumerate(words.items())
    ]


def _documented(ls: _Server, item: types.CompletionItem) -> types.CompletionItem:
    formats = ls.declared("text_document.completion.completion_item.documentation_format")
    style = markup.preferred(formats)
    if text := completion.documentation(item.label, style):
        item.documentation = _content(style, text)
    return item


async def _score(ls: _Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    analysis = await ls.analysis(params.text_document.uri)
    if not (analysis and analysis.score) or params.range.start.line:
        return []
    end = positions.position(analysis.document, 1, len(analysis.document.line(1)))
    return [types.InlayHint(end, analysis.score, padding_left=True)]


def _quick_fixes(ls: _Server, analysis: Findings, where: types.Range) -> Iterator[types.CodeAction]:
    """For the problems with either end on these lines."""
    document = analysis.document
    for found in analysis.diagnostics:
        if any(where.start.line <= label.line - 1 <= where.end.line for label in found.labels):
            for rank, (title, edit) in enumerate(problems.edits(document, found)):
                ends = list(problems.ends(document, found))
                action = types.CodeAction(title, _Kind.QuickFix, ends, is_preferred=rank == 0)
                if ls.declared(_ACTION_LITERALS):
                    action.edit = ls.workspace_edit(document, edit)
                else:
                    arguments = [document.uri, document.version, title, edit]
                    action.command = types.Command(title, _FIX, arguments=arguments)
                yield action


async def _actions(
    ls: _Server, params: types.CodeActionParams
) -> list[types.CodeAction] | list[types.Command]:
    uri, only = params.text_document.uri, params.context.only
    analysis = await ls.analysis(uri)
    if not (analysis and analysis.is_source):
        return []
    actions = list(_quick_fixes(ls, analysis, params.range))
    actions += (
        types.CodeAction(title, _Kind.Source, command=types.Command(title, name, arguments=[uri]))
        for name, (title, _) in REWRITES.items()
        if not analysis.has_names
    )
    actions = [each for each in actions if not only or each.kind in only]
    if not ls.declared(_APPLY_EDIT):  # which every command needs
        actions = [each for each in actions if not each.command]
    if ls.declared(_ACTION_LITERALS):
        return actions
    return [each.command for each in actions if each.command]


async def _fix(ls: _Server, uri: str, version: int, title: str, edit: types.TextEdit) -> None:
    file = ls.files.get(uri)
    if file and file.document.version == version:
        await ls.apply(file.document, edit, title)
    else:
        ls.tell("not fixed, since the file has changed", types.MessageType.Warning)


def _command(rewrite: Rewrite) -> Callable[[_Server, str], None]:
    def start(ls: _Server, uri: str) -> None:
        """It answers at once, since some clients wait only seconds."""
        if file := ls.files.get(uri):
            file.stop_rewriting()
            file.rewriting = asyncio.create_task(ls.rewrite(rewrite, file.document))

    return start


def _colours(
    ls: _Server, params: types.SemanticTokensParams | types.SemanticTokensDeltaParams
) -> types.SemanticTokens | types.SemanticTokensDelta | None:
    file = ls.files.get(params.text_document.uri)
    if file is None:
        return None
    (old_id, old), new_id, new = file.colours, next(ls.ids), colours.rows(file.document)
    file.colours = new_id, new
    if isinstance(params, types.SemanticTokensDeltaParams) and params.previous_result_id == old_id:
        return types.SemanticTokensDelta([colours.change(old, new)], new_id)
    return types.SemanticTokens(colours.flat(new), new_id)


def _some_colours(ls: _Server, params: types.SemanticTokensRangeParams) -> types.SemanticTokens:
    file, where = ls.files.get(params.text_document.uri), params.range
    rows = colours.rows(file.document, where.start.line, where.end.line + 1) if file else []
    return types.SemanticTokens(colours.flat(rows))


# Each method with its handler and its options.
_FEATURES: dict[str, tuple[Callable[..., Any], object]] = {
    types.INITIALIZE: (_initialize, None),
    types.TEXT_DOCUMENT_DID_OPEN: (_opened, None),
    types.TEXT_DOCUMENT_DID_CHANGE: (_changed, None),
    types.TEXT_DOCUMENT_DID_CLOSE: (_closed, None),
    types.TEXT_DOCUMENT_HOVER: (_hover, None),
    types.TEXT_DOCUMENT_COMPLETION: (
        _complete,
        types.CompletionOptions(completion.TRIGGERS, resolve_provider=True),
    ),
    types.COMPLETION_ITEM_RESOLVE: (_documented, None),
    types.TEXT_DOCUMENT_INLAY_HINT: (_score, None),
    types.TEXT_DOCUMENT_CODE_ACTION: (_actions, None),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL: (_colours, colours.LEGEND),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL_DELTA: (_colours, colours.LEGEND),
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE: (_some_colours, colours.LEGEND),
}


class _ToClient:
    """Stdout. pygls closes it at `exit`, before the work that this cancels has said its last."""

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):  # the end of stdin stops the server
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def flush(self) -> None:
        pass

    close = flush


def serve(settings: Settings) -> None:
    """Speaks the protocol on stdin and stdout until the client leaves."""
    server = _Server(settings)
    for method, (handler, options) in _FEATURES.items():
        server.feature(method, options)(handler)
    for name, rewrite in REWRITES.items():
        server.command(name)(_command(rewrite))
    server.command(_FIX)(_fix)
    server.start_io(stdout=cast(BinaryIO, _ToClient()))

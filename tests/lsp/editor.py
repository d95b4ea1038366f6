"""An editor around pygls's client, talking to a real `vsm lsp`.

It keeps its text as encoded bytes and applies edits to those, so it shares no way of counting
columns with the server.
"""

import asyncio
import re
import sys
from itertools import count
from typing import NamedTuple

from lsprotocol import types
from pygls.lsp.client import LanguageClient

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_PATIENCE = 60


class Painted(NamedTuple):
    text: str
    type: str
    modifier: str


class Editor:
    def __init__(self, encoding, *flags, modern=True, applies_edits=True):
        self.encoding, self.runner, self.numbers = encoding, asyncio.Runner(), count()
        self.client = client = LanguageClient("tests", "1")
        self.published, self.scores, self.messages, self.progress = {}, {}, [], []
        self.edits = []
        client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.update({params.uri: params})
        )
        client.feature("$/vsm/score")(lambda params: self.scores.update({params.uri: params.score}))
        client.feature(types.WINDOW_SHOW_MESSAGE)(
            lambda params: self.messages.append(params.message)
        )
        client.feature(types.WINDOW_WORK_DONE_PROGRESS_CREATE)(lambda _: self.on_token())
        client.feature(types.PROGRESS)(lambda params: self.progress.append(params.value["kind"]))
        client.feature(types.WORKSPACE_APPLY_EDIT)(lambda params: self.on_edit(params.edit))
        self.runner.run(client.start_io(sys.executable, "-m", "vsm", "lsp", *flags))
        capabilities = types.ClientCapabilities(types.WorkspaceClientCapabilities(applies_edits))
        if modern:
            formats = [types.MarkupKind.Markdown, types.MarkupKind.PlainText]
            kinds = types.ClientCodeActionKindOptions(list(types.CodeActionKind))
            capabilities = types.ClientCapabilities(
                types.WorkspaceClientCapabilities(
                    True, types.WorkspaceEditClientCapabilities(document_changes=True)
                ),
                types.TextDocumentClientCapabilities(
                    hover=types.HoverClientCapabilities(content_format=formats),
                    completion=types.CompletionClientCapabilities(
                        completion_item=types.ClientCompletionItemOptions(
                            documentation_format=formats
                        )
                    ),
                    code_action=types.CodeActionClientCapabilities(
                        code_action_literal_support=types.ClientCodeActionLiteralOptions(kinds)
                    ),
                ),
                window=types.WindowClientCapabilities(work_done_progress=True),
                general=types.GeneralClientCapabilities(position_encodings=[encoding]),
            )
        self.offers = self.ask("initialize", types.InitializeParams(capabilities)).capabilities
        self.tell("initialized", types.InitializedParams())

    def on_token(self):
        pass

    def on_edit(self, edit):
        self.edits.append(edit)
        return types.ApplyWorkspaceEditResult(True)

    def ask(self, method, params):
        async def request():
            answer = self.client.protocol.send_request_async(method, params)
            return await asyncio.wait_for(answer, _PATIENCE)

        return self.runner.run(request())

    def tell(self, method, params):
        self.client.protocol.notify(method, params)

    def until(self, condition):
        async def poll():
            while not condition():
                await asyncio.sleep(0.002)

        self.runner.run(asyncio.wait_for(poll(), _PATIENCE))

    def quit(self):
        """The server's exit status, and what it wrote to stderr."""
        self.ask("shutdown", None)
        self.tell("exit", None)
        process = self.client._server
        errors = self.runner.run(process.stderr.read())
        self.runner.run(self.client.stop())
        self.runner.close()
        return process.returncode, errors.decode()

    def open(self, text):
        return Buffer(self, f"untitled:{next(self.numbers)}", text)


class Buffer:
    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.text, self.version = editor, uri, text, 1
        self.codec, self.size = CODECS[editor.encoding]
        self.id = types.TextDocumentIdentifier(uri)
        item = types.TextDocumentItem(uri, "vsm", self.version, text)
        editor.tell(types.TEXT_DOCUMENT_DID_OPEN, types.DidOpenTextDocumentParams(item))

    def replace(self, text):
        self.text, self.version = text, self.version + 1
        params = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(self.version, self.uri),
            [types.TextDocumentContentChangeWholeDocument(text)],
        )
        self.editor.tell(types.TEXT_DOCUMENT_DID_CHANGE, params)

    def close(self):
        self.editor.tell(types.TEXT_DOCUMENT_DID_CLOSE, types.DidCloseTextDocumentParams(self.id))

    def diagnostics(self):
        published = self.editor.published
        self.editor.until(
            lambda: self.uri in published and published[self.uri].version == self.version
        )
        return list(published[self.uri].diagnostics)

    def _offset(self, position):
        starts = [0, *(each.end() for each in re.finditer(r"\r\n|\r|\n", self.text))]
        before = self.text[: starts[position.line]].encode(self.codec)
        return len(before) + position.character * self.size

    def at(self, where):
        data = self.text.encode(self.codec)
        return data[self._offset(where.start) : self._offset(where.end)].decode(self.codec)

    def after(self, piece):
        """The position just after the first occurrence of this text."""
        lines = re.split(r"\r\n|\r|\n", self.text[: self.text.index(piece) + len(piece)])
        return types.Position(len(lines) - 1, len(lines[-1].encode(self.codec)) // self.size)

    def apply(self, change):
        if change.document_changes:
            (versioned,) = change.document_changes
            assert versioned.text_document.version == self.version
            (edit,) = versioned.edits
        else:
            (edit,) = change.changes[self.uri]
        data = self.text.encode(self.codec)
        head, tail = data[: self._offset(edit.range.start)], data[self._offset(edit.range.end) :]
        self.replace(head.decode(self.codec) + edit.new_text + tail.decode(self.codec))

    def actions(self, where, only=None):
        params = types.CodeActionParams(self.id, where, types.CodeActionContext([], only))
        return {
            each.title: each for each in self.editor.ask(types.TEXT_DOCUMENT_CODE_ACTION, params)
        }

    def take(self, action):
        """A bare command has the server send its edit."""
        if isinstance(action, types.CodeAction):
            return self.apply(action.edit)
        params = types.ExecuteCommandParams(action.command, action.arguments)
        self.editor.ask(types.WORKSPACE_EXECUTE_COMMAND, params)
        for edit in self.editor.edits:
            self.apply(edit)
        self.editor.edits.clear()

    def hover(self, piece):
        """On the last character of this text."""
        end = self.after(piece)
        params = types.HoverParams(self.id, types.Position(end.line, end.character - 1))
        found = self.editor.ask(types.TEXT_DOCUMENT_HOVER, params)
        return found and found.contents.value

    def complete(self, piece):
        params = types.CompletionParams(self.id, self.after(piece))
        return {
            each.label: each for each in self.editor.ask(types.TEXT_DOCUMENT_COMPLETION, params)
        }

    def hints(self):
        whole = types.Range(types.Position(0, 0), self.after(self.text))
        params = types.InlayHintParams(self.id, whole)
        return self.editor.ask(types.TEXT_DOCUMENT_INLAY_HINT, params)

    def command(self, name):
        params = types.ExecuteCommandParams(name, [self.uri])
        self.editor.ask(types.WORKSPACE_EXECUTE_COMMAND, params)

    def tokens(self):
        params = types.SemanticTokensParams(self.id)
        return self.editor.ask(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, params)

    def painted(self, data):
        legend = self.editor.offers.semantic_tokens_provider.legend
        found, line, column = [], 0, 0
        for lines, columns, length, kind, bits in zip(*[iter(data)] * 5, strict=True):
            line, column = line + lines, columns + column * (not lines)
            where = types.Range(types.Position(line, column), types.Position(line, column + length))
            modifier = legend.token_modifiers[bits.bit_length() - 1]
            found.append(Painted(self.at(where), legend.token_types[kind], modifier))
        return found

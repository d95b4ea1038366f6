"""Times `vsm lsp` from a keystroke to the last answer for it, through pygls's client.

    python benchmarks/editor.py [FILE...]

It types a statement into the middle of a file, key by key. After each key it also asks for the
colours, the score and the actions, as an editor does. Without FILE it makes 3,000 distinct lines.
The CPU time is that of both processes, so a busy machine hardly changes it. Needs the test extra.
"""

import asyncio
import statistics
import sys
import time
from pathlib import Path

import psutil
from lsprotocol import types
from pygls.lsp.client import LanguageClient

LINES = 3000
TYPED = "fvfma $lm16v $ln24v $lr32v $ls40v; linc $lm16v $t"
URI = "untitled:benchmark"


def distinct(hazards: bool) -> str:
    """Two expressions a line. With `hazards`, each line reads what the one before it wrote."""
    lines = []
    for k in range(LINES):
        source, target = f"$lm{8 * (k % 500)}v", f"$ln{8 * (k % 499)}v"
        factor = "$ls0" if hazards else f"$lr{8 * (k // 500)}v"
        lines.append(f"fvfma {source} {factor} {factor} $ls0v; linc {source} {target}  # 行 {k}")
    return "\n".join(lines)


async def measure(text: str) -> tuple[float, list[float], list[float]]:
    """Seconds to open the text, and for each key, on the clock and on the CPU until all answers."""
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: published.put_nowait(p))
    client.feature("$/vsm/score")(lambda _: None)
    await client.start_io(sys.executable, "-m", "vsm", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    file, lines = types.TextDocumentIdentifier(URI), text.split("\n")
    start, middle = time.perf_counter(), len(lines) // 2
    item = types.TextDocumentItem(URI, "vsm", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await published.get()
    opening = time.perf_counter() - start
    colours = await client.text_document_semantic_tokens_full_async(
        types.SemanticTokensParams(file)
    )
    (server,) = psutil.Process().children()
    waited, worked = [], []

    def cpu() -> float:
        return sum(server.cpu_times()[:2]) + time.process_time()

    for version in range(1, len(TYPED) + 1):
        edited = "\n".join([*lines[:middle], TYPED[:version], *lines[middle:]])
        cursor = types.Position(middle, version)
        start, used = time.perf_counter(), cpu()
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version, URI),
                [types.TextDocumentContentChangeWholeDocument(edited)],
            )
        )
        answers = asyncio.gather(
            client.text_document_semantic_tokens_full_delta_async(
                types.SemanticTokensDeltaParams(file, colours.result_id)
            ),
            client.text_document_inlay_hint_async(
                types.InlayHintParams(file, types.Range(types.Position(0, 0), cursor))
            ),
            client.text_document_code_action_async(
                types.CodeActionParams(
                    file, types.Range(cursor, cursor), types.CodeActionContext([])
                )
            ),
        )
        assert (await published.get()).version == version
        colours, *_ = await answers
        waited.append(time.perf_counter() - start)
        worked.append(cpu() - used)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return opening, waited, worked


def main() -> None:
    texts = {path: Path(path).read_text(encoding="utf-8") for path in sys.argv[1:]}
    texts = texts or {"distinct lines": distinct(False), "a hazard in each": distinct(True)}
    print("| File | Lines | Opening | A key: median, worst | Its CPU time |")
    print("|---|---:|---:|---:|---:|")
    for name, text in texts.items():
        opening, *keys = asyncio.run(measure(text))
        cells = [f"{1e3 * statistics.median(each):.0f}, {1e3 * max(each):.0f} ms" for each in keys]
        row = name, f"{len(text.splitlines()):,}", f"{1e3 * opening:,.0f} ms", *cells
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()

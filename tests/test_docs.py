"""Runs the notebook and the code blocks of the pages that teach by example, and follows all links.

The blocks of a page run in order, in a folder that holds a copy of programs/:

- `python` blocks share one namespace.
- `vsm` blocks run on a new machine, and their `# expect=` comments must hold. One whose first line
  is `# rejected: CODE` must give that error. A line `# file: NAME` saves the block for later ones.
- `console` blocks are `$ command` lines, each followed by its output, in which `...` is a wildcard.
  A command may fail only if that output shows an error or wrong values. What follows a `(vsm) `
  prompt there is its input.
- `sh` blocks are install commands, which are tested with the packaging; `text` blocks are not run.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import vsm
from vsm import named

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "programs/README.md", "docs/tutorial.md", "docs/compiler-tutorial.md"]
PAGES += ["docs/python.md", "docs/shortening.md", "docs/debugging.md", "docs/contest.md"]
PAGES += ["docs/debugging-reference.md", "docs/shortening-reference.md", "docs/problems.md"]


def blocks(page):
    """The first line number, the language and the text of each fenced block."""
    pieces = re.split(r"^( *)```(.*)\n?", page, flags=re.MULTILINE)
    assert len(pieces) % 6 == 1, "a code block is not closed"
    line = 1 + pieces[0].count("\n")
    for k in range(1, len(pieces), 6):
        indent, language, text, _, _, prose = pieces[k : k + 6]
        yield line + 1, language.strip(), re.sub(f"(?m)^{indent}", "", text)
        line += 2 + text.count("\n") + prose.count("\n")


def run_vsm(text):
    if saved := re.search(r"^# file: (\S+)$", text, re.MULTILINE):
        Path(saved[1]).write_text(text, encoding="utf-8")
    if rejected := re.match(r"# rejected: (\w+)", text):
        assert rejected[1] in [each.code for each in vsm.check(text) if each.severity == "error"]
    else:
        assert vsm.Machine().run(named.assemble(text, "<block>")).mismatches == []


def matches(expected, output):
    """`...` stands for any text, and on a line of its own for any number of lines."""
    pattern = "".join(
        "(?:.*\n)?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in map(str.rstrip, expected.rstrip().splitlines())
    )
    lines = "".join(line.rstrip() + "\n" for line in output.rstrip().splitlines())
    return re.fullmatch(pattern, lines, re.DOTALL)


def run_console(text):
    before, *pieces = re.split(r"^\$ (.*)\n", text, flags=re.MULTILINE)
    assert pieces and not before, "a console block starts with `$ `"
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    for command, expected in zip(pieces[::2], pieces[1::2], strict=True):
        done = subprocess.run(
            command,
            shell=True,
            input="".join(re.findall(r"(?m)^\(vsm\) (.*\n)", expected)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"},
            timeout=120,
        )
        shown = f"$ {command}\n{done.stdout}"
        assert matches(expected, done.stdout), shown
        assert not done.returncode or re.search(r"(?i)error|mismatch|(?<!none )wrong", expected), (
            shown
        )


def run_page(page, name="<page>"):
    namespace = {"__name__": "__main__"}
    for line, language, text in blocks(page):
        try:
            if language == "python":
                exec(compile("\n" * (line - 1) + text, name, "exec"), namespace)
            elif language not in ("sh", "text"):
                assert language in ("vsm", "console"), f"no test for the language {language!r}"
                {"vsm": run_vsm, "console": run_console}[language](text)
        except Exception as error:
            error.add_note(f"in the block at {name}:{line}")
            raise


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "programs", tmp_path / "programs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", PAGES)
def test_every_code_block(name, folder):
    run_page((ROOT / name).read_text(encoding="utf-8"), str(ROOT / name))


def test_the_first_command_of_the_readme_ends_as_shown(folder):
    found = list(blocks((ROOT / "README.md").read_text(encoding="utf-8")))
    command = next(text for _, language, text in found if language == "sh")
    shown = next(text for _, language, text in found if language == "text")
    run_console(f"$ {command.rpartition('.venv/bin/')[2]}{shown}")


@pytest.mark.parametrize(
    "page",
    [
        "```python\nassert False\n```",
        "- In a list:\n  ```python\n  assert False\n  ```",
        "```vsm\nd getf $r0n0c0b0m0p0 1 # expect=[1.0] / Float @[0]\n```",
        "```vsm\n# rejected: H10\nnop\n```",
        "```vsm\n# rejected: H10\nlmov $lr0 $ls0\n```",
        "```console\n$ vsm --version\nsomething else\n```",
        "```console\n$ vsm run missing.vsm\n...\n```",
        "```console\nvsm --version\n```",
        "```bash\ntrue\n```",
        "```\ntrue\n```",
        "```text\nnever closed",
    ],
)
def test_a_wrong_block_fails(page, folder):
    with pytest.raises(AssertionError):
        run_page(page)


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "programs/README.md", *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text("utf-8")
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), anchor
    for path in re.findall(r"`((?:benchmarks|docs|programs|tests|vsm)/[\w/.]*)", text):
        assert (ROOT / path).exists(), path


# Waits for the bar, which a notebook gets as an output that is updated.
LONG_CELL = """
import os, time
from vsm.text import progress
del os.environ["VSM_NO_PROGRESS"]
progress.PATIENCE = 0.2
with progress.progress("<long>") as tick:
    tick(1, 4)
    while not progress._bar.screen.output:
        time.sleep(0.01)
"""


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("VSM_NO_PROGRESS", "1")  # on a busy machine any cell may be long
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    shipped = [output for cell in cells for output in cell.outputs]
    notebook.cells.append(nbformat.v4.new_code_cell(LONG_CELL))
    client = NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}})
    messages, process = [], client.process_message
    client.process_message = lambda sent, *rest: messages.append(sent) or process(sent, *rest)
    client.execute()
    bar = [each for each in messages if each["msg_type"] == "display_data"][-1]["content"]["data"]
    assert bar["text/html"].startswith('&lt;long&gt; <progress value="0.25"></progress> 25%')
    assert [each.data for each in notebook.cells[-1].outputs] == [{"text/plain": ""}]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
    # The magic shows a rejected cell and raises nothing, so look at what each cell showed.
    shown = ["2 steps", "GRF0 from address 0", "H10", "gmread", "mismatch", "LM1 from address 16"]
    shown += ["but should be", "ACCEPTED!! score=8"]
    for run in shipped, outputs:
        views = [each.data["text/html"] for each in run if "data" in each]
        for view, text in zip(views, shown, strict=True):
            assert text in view

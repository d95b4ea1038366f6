"""Builds dist/vsm.vsix, the extension for VS Code. It needs npm, and vsm installed.

The grammar and the version come from the Python package. The work is done in a temporary folder.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import vsm
from vsm.lsp.words import COLOURS

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / "dist" / "vsm.vsix"


def stage(folder: Path) -> None:
    """Writes all of the extension but its libraries."""
    for name in "extension.js", "language-configuration.json", "README.md":
        shutil.copy(HERE / name, folder)
    manifest = json.loads((HERE / "package.json").read_text(encoding="utf-8"))
    manifest["version"] = vsm.__version__
    contributes = manifest["contributes"]
    contributes["semanticTokenModifiers"] = [
        {"id": each.name, "description": f"VSM: {each.name}"} for each in COLOURS
    ]
    # For a theme without colours for semantic tokens, they look as the grammar's do.
    scopes = {f"{each.semantic}.{each.name}": [each.textmate] for each in COLOURS}
    contributes["semanticTokenScopes"] = [{"language": "vsm", "scopes": scopes}]
    (grammar,) = contributes["grammars"]
    patterns = [{"name": f"{e.textmate}.{e.name}.vsm", "match": e.pattern} for e in COLOURS]
    generated = {
        "package.json": manifest,
        grammar["path"]: {"scopeName": grammar["scopeName"], "patterns": patterns},
    }
    for name, content in generated.items():
        (folder / name).write_text(json.dumps(content, indent=2), encoding="utf-8")
    (folder / ".vscodeignore").write_text("**/*.d.ts\n**/*.map\n", encoding="utf-8")


def main() -> None:
    npm = shutil.which("npm") or sys.exit("error: building the extension needs Node.js and npm")
    TARGET.parent.mkdir(exist_ok=True)
    package = "vsce", "package", "--skip-license", "--allow-missing-repository", "--out", TARGET
    with TemporaryDirectory() as folder:
        stage(Path(folder))
        for arguments in ("install", "--no-audit", "--no-fund"), ("exec", "--", *package):
            if subprocess.run([npm, *arguments], cwd=folder).returncode:
                sys.exit(f"error: `npm {arguments[0]}` failed")


if __name__ == "__main__":
    main()

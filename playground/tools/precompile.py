"""Replaces each module in a folder by its bytecode. It runs in Pyodide, not on the host."""

import py_compile
import site
from pathlib import Path

_HASHED = py_compile.PycInvalidationMode.UNCHECKED_HASH  # a date would differ between builds


def precompile(tree: str, level: int) -> None:
    for path in Path(tree).rglob("*.py"):
        if "course" not in path.parts:  # a problem's reference.py is read as text
            final = f"{site.getsitepackages()[0]}/{path.relative_to(tree)}"
            py_compile.compile(str(path), f"{path}c", final, True, level, _HASHED)
            path.unlink()

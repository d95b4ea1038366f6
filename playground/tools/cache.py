"""Downloads and slow results, kept in the user's cache folder under a digest of their inputs."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
PLAYGROUND = ROOT / "playground"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mncore-vsm/playground")


def run(*command: str | Path) -> None:
    program = shutil.which(command[0]) or sys.exit(f"error: the build needs `{command[0]}`")
    subprocess.run([program, *command[1:]], check=True, cwd=PLAYGROUND)


def cached(name: str, inputs: Iterable[str | Path], make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills. It runs only if an input, a text or a file, has changed."""
    contents = (each.read_bytes() if isinstance(each, Path) else each.encode() for each in inputs)
    digest = hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
    folder = _CACHE / f"{name}-{digest}"
    if not folder.exists():
        print(f"making {name}", flush=True)
        _CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=_CACHE) as scratch:  # so that no half result is kept
            (fresh := Path(scratch, name)).mkdir()
            make(fresh)
            fresh.rename(folder)
    return folder


def installed(name: str, *arguments: str) -> Path:
    """A folder with what `pip install` makes of these arguments."""
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"
    options = "--only-binary=:all:", "--disable-pip-version-check", *arguments
    return cached(name, arguments, lambda folder: run(*pip, "--target", folder, *options))

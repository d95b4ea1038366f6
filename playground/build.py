"""Builds the playground into playground/dist: `python playground/build.py`.

It needs Node, and a Python in which vsm's dependencies are installed. docs/playground.md has more.
"""

import shutil
import sys
from pathlib import Path
from subprocess import CalledProcessError

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # this clone's vsm, not another's

from tools.archives import write_archives
from tools.cache import PLAYGROUND, run
from tools.catalogue import write_catalogue


def build() -> None:
    lock, installed = (
        PLAYGROUND / "package-lock.json",
        PLAYGROUND / "node_modules/.package-lock.json",
    )
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        run("npm", "ci", "--no-audit", "--no-fund")
    generated = PLAYGROUND / "build"
    shutil.rmtree(generated, ignore_errors=True)
    generated.mkdir()
    write_catalogue(generated)
    write_archives(generated)
    run("npm", "exec", "--no", "--", "vite", "build")


if __name__ == "__main__":
    try:
        build()
    except CalledProcessError as error:  # the tool has said why
        sys.exit(error.returncode)

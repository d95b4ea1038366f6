"""The three archives that the worker loads: Python's library, numpy, and vsm with the bridge.

Compiling Python in WebAssembly would take most of a visitor's wait. So the archives hold bytecode,
which only Pyodide's own Python can make: precompile.py runs in it, under Node.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from tools.cache import PLAYGROUND, ROOT, cached, installed, run
from tools.engine import engine

PYODIDE = PLAYGROUND / "node_modules/pyodide"
_TOOLS = PLAYGROUND / "tools"
# The ABI and the Python of the `pyodide` in package.json.
_PLATFORM = (
    "--platform=pyemscripten_2026_0_wasm32",
    "--python-version=3.14",
    "--ignore-requires-python",
)
_PACKAGES = "numpy==2.6.0", "lazy-loader==0.6", "pygments==2.21.1"
_UNUSED = shutil.ignore_patterns(
    *("tests", "f2py", "_pyinstaller", "include", "_examples", "__pycache__"),
    *("*_tests.*", "*.pyi", "*.pxd", "*.a", "*.dist-info", "bin"),
    *("lexers", "formatters", "styles", "filters"),  # of Pygments, vsm needs only `regexopt`
)
_UNUSED_STDLIB = shutil.ignore_patterns(
    *("multiprocessing", "_pyrepl", "pdb.py", "doctest.py", "pydoc*", "xml", "xmlrpc", "wsgiref"),
    *("mailbox.py", "imaplib.py", "cp[0-9]*.py", "mac_*.py", "iso[0-9]*.py"),
)
_NOT_FOR_BROWSERS = shutil.ignore_patterns("cli", "notebook", "c", "*.so", "*.pyd", "__pycache__")


def _files(tree: Path) -> dict[str, bytes]:
    paths = sorted(each for each in tree.rglob("*") if each.is_file())
    return {path.relative_to(tree).as_posix(): path.read_bytes() for path in paths}


def _precompile(tree: Path, level: int) -> None:
    """`level` is that of `python -O`: 2 drops asserts and docstrings."""
    run("node", _TOOLS / "precompile.mjs", tree, str(level))


def _write_tar(tree: Path, archive: Path) -> None:
    """Without dates, so that a visitor fetches it again only if it has changed."""
    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT) as tar:
        for name, data in _files(tree).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, BytesIO(data))


def _dependencies(folder: Path) -> None:
    with TemporaryDirectory() as scratch:
        whole, stdlib, packages = (Path(scratch, name) for name in ("whole", "stdlib", "packages"))
        shutil.unpack_archive(PYODIDE / "python_stdlib.zip", whole)
        shutil.copytree(whole, stdlib, ignore=_UNUSED_STDLIB)
        shutil.copy(whole / "encodings/cp437.py", stdlib / "encodings")  # for reading a zip file
        _precompile(stdlib, 2)
        with ZipFile(folder / "stdlib.zip", "w") as zipped:  # Python imports from it as it is
            for name, data in _files(stdlib).items():
                zipped.writestr(ZipInfo(name), data, ZIP_DEFLATED, 9)
        shutil.copytree(installed("wheels", *_PLATFORM, *_PACKAGES), packages, ignore=_UNUSED)
        _precompile(packages, 2)
        _write_tar(packages, folder / "packages.tar.xz")


def _grammar_tables(home: Path) -> None:
    """With these in its cache, vsm needs no lark."""
    environment = os.environ | {"XDG_CACHE_HOME": str(home)}
    script = "import vsm; vsm.assemble('lpassa $lm0v $ln0v')"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, env=environment)


def write_archives(folder: Path) -> None:
    inputs = Path(__file__), _TOOLS / "precompile.py", PYODIDE / "package.json"
    shutil.copytree(cached("dependencies", inputs, _dependencies), folder, dirs_exist_ok=True)
    with TemporaryDirectory() as scratch:
        tree = Path(scratch)
        shutil.copytree(ROOT / "vsm", tree / "vsm", ignore=_NOT_FOR_BROWSERS)
        shutil.copytree(ROOT / "isa", tree / "vsm/isa", ignore=_NOT_FOR_BROWSERS)
        shutil.copytree(PLAYGROUND / "bridge", tree / "bridge", ignore=_NOT_FOR_BROWSERS)
        shutil.copy(engine(), tree / "vsm/engine")
        _grammar_tables(tree / "cache")
        _precompile(tree, 0)
        _write_tar(tree, folder / "vsm.tar.xz")

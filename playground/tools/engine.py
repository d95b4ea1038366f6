"""Compiles the C engine into a WebAssembly module that Pyodide imports as an extension.

The engine keeps to Python's stable ABI, so the headers of any Python serve, once pyconfig.h
describes a 32-bit machine. It links no C library: Pyodide's own supplies the few functions.
"""

import shutil
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.cache import ROOT, cached, installed, run

_ZIG = "ziglang==0.17.1"
# As in setup.py, no float operation may be fused or reordered.
_COMPILE = ("-target", "wasm32-wasi", "-O3", "-ffp-contract=off", "-fwrapv", "-fPIC")
_CPU = "-mcpu=generic+simd128"  # zig's default has extensions that Node 20 and older browsers lack
_LINK = ("-shared", "--experimental-pic", "--unresolved-symbols=import-dynamic", "--strip-all")
_SIZES = {"INT": 4, "LONG": 4, "LONG_LONG": 8, "SIZE_T": 4, "VOID_P": 4, "WCHAR_T": 4}
_HAS = ("ERRNO_H", "SSIZE_T", "STDDEF_H", "SYS_TYPES_H", "UNISTD_H", "WCHAR_H", "PTHREAD_H")
_PYCONFIG = "".join(
    [
        "#define Py_LIMITED_API 0x030B0000\n",
        *(f"#define SIZEOF_{name} {size}\n" for name, size in _SIZES.items()),
        *(f"#define HAVE_{name} 1\n" for name in _HAS),
    ]
)


def _compile(folder: Path) -> None:
    zig = installed("zig", _ZIG) / "ziglang/zig"
    with TemporaryDirectory() as scratch:
        headers, compiled = Path(scratch, "include"), Path(scratch, "engine.o")
        shutil.copytree(sysconfig.get_path("include"), headers)
        (headers / "pyconfig.h").write_text(_PYCONFIG)
        source = ROOT / "vsm/engine/c/module.c"
        run(zig, "cc", *_COMPILE, _CPU, "-g0", f"-I{headers}", "-c", source, "-o", compiled)
        run(
            zig, "wasm-ld", *_LINK, "--export=PyInit__native", compiled, "-o", folder / "_native.so"
        )


def engine() -> Path:
    sources = sorted(ROOT.glob("vsm/*/c/*.[ch]"))
    return cached("engine", [Path(__file__), *sources], _compile) / "_native.so"

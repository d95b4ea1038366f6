"""Builds the native engine. It is optional: without a compiler, numpy does the work."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, find_packages, setup

# The kernels rely on each float operation rounding by itself, so none may be fused.
GCC_FLAGS = ["-O3", "-ffp-contract=off", "-fno-trapping-math", "-fno-tree-slp-vectorize", "-g0"]
MSVC_FLAGS = ["/O2", "/fp:precise", "/std:c11", "/experimental:c11atomics"]
# One wheel serves Python 3.11 and later, except free-threaded builds, which lack the stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
ABI_MACRO = ("Py_LIMITED_API", "0x030B0000") if STABLE_ABI else ("Py_GIL_DISABLED", "1")

setup(
    packages=[*find_packages(include=["vsm*"]), "vsm.isa"],
    package_dir={"vsm": "vsm", "vsm.isa": "isa"},
    ext_modules=[
        Extension(
            "vsm.engine._native",
            ["vsm/engine/c/module.c"],
            depends=sorted(glob("vsm/*/c/*.h")),
            extra_compile_args=MSVC_FLAGS if sys.platform == "win32" else GCC_FLAGS,
            define_macros=[ABI_MACRO],
            py_limited_api=STABLE_ABI,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)

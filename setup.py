"""Builds the native engine. It is optional: without a compiler, numpy does the work."""

import os
import sys
import sysconfig
from glob import glob

from setuptools import Extension, find_packages, setup

# The kernels rely on each float operation rounding by itself, so none may be fused or reordered.
# These flags follow the user's CFLAGS, and so undo -Ofast or -ffast-math there. The linker needs
# them too, or it adds start-up code that flushes subnormals in the whole process.
EXACT_FLAGS = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-ffp-contract=off"]
GCC_FLAGS = [*EXACT_FLAGS, "-fno-trapping-math", "-fno-tree-slp-vectorize", "-fwrapv", "-g0"]
MSVC_FLAGS = ["/O2", "/fp:precise", "/std:c11", "/experimental:c11atomics"]
# On x86 there is a build for each of these as well, and native.py takes the best that the CPU runs.
AVX2_FLAGS = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mtune=haswell"]
AVX512_FLAGS = [*AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
LEVELS = {"avx2": AVX2_FLAGS, "avx512": AVX512_FLAGS}
IS_MSVC, PLATFORM = sys.platform == "win32", sysconfig.get_platform()
# One wheel serves Python 3.11 and later, except free-threaded builds, which lack the stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
ABI_MACRO = ("Py_LIMITED_API", "0x030B0000") if STABLE_ABI else ("Py_GIL_DISABLED", "1")


def engine(name, source, flags):
    return Extension(
        f"vsm.engine.{name}",
        [f"vsm/engine/c/{source}.c"],
        depends=sorted(glob("vsm/*/c/*.[ch]")),
        extra_compile_args=MSVC_FLAGS if IS_MSVC else GCC_FLAGS + flags,
        extra_link_args=[] if IS_MSVC else EXACT_FLAGS,
        libraries=[] if IS_MSVC else ["m"],
        define_macros=[ABI_MACRO],
        py_limited_api=STABLE_ABI,
        optional=True,
    )


engines = [engine("_native", "module", ["-msse2", "-mfpmath=sse"] * PLATFORM.endswith("86"))]
if PLATFORM.endswith("x86_64") and not IS_MSVC:
    engines += [engine(f"_native_{level}", level, flags) for level, flags in LEVELS.items()]

setup(
    packages=[*find_packages(include=["vsm*"]), "vsm.isa"],
    package_dir={"vsm": "vsm", "vsm.isa": "isa"},
    ext_modules=engines,
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
    },
)

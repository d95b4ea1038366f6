"""Builds the C kernels. They are optional: without a compiler, numpy does the work."""

import sys

from setuptools import Extension, setup

# The kernels rely on each float operation rounding by itself, so none may be fused.
GCC_FLAGS = ["-O3", "-ffp-contract=off", "-fno-trapping-math", "-fwrapv", "-g0"]
MSVC_FLAGS = ["/O2", "/fp:precise"]

setup(
    ext_modules=[
        Extension(
            "vsm.arith._native",
            ["vsm/arith/native/module.c"],
            depends=[f"vsm/arith/native/{name}.h" for name in ("lanes", "adder", "mau", "blocks")],
            extra_compile_args=MSVC_FLAGS if sys.platform == "win32" else GCC_FLAGS,
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

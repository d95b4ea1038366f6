"""The package as a whole: its wheel, its start-up and its public names."""

import ast
import inspect
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import types
import zipfile
from pathlib import Path

import pytest

import vsm

ROOT = Path(__file__).parent.parent
SQUARE = 'imm f"1.5" $nowrite\nfvmul $aluf $aluf $lr0\nd getf $r0n0c0b0m0p0 1'


@pytest.mark.parametrize("name", vsm.__all__)
def test_public_names_have_docstrings(name):
    thing = getattr(vsm, name)
    (definition,) = ast.parse(inspect.getsource(thing)).body
    methods = [node for node in definition.body if isinstance(node, ast.FunctionDef)]
    public = [definition, *[m for m in methods if m.name[0] != "_"] * inspect.isclass(thing)]
    assert [node.name for node in public if not ast.get_docstring(node)] == []


def test_public_names_load_on_first_use():
    script = "import sys, vsm.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert [name for name in loaded if name.startswith(("numpy", "lark", "vsm.arch"))] == []
    assert {"Machine", "assemble"} <= set(dir(vsm))


@pytest.mark.parametrize("free_threaded", [0, 1])
def test_the_stable_abi_is_asked_for_only_where_it_exists(monkeypatch, free_threaded):
    given = {}
    setuptools = types.SimpleNamespace(
        setup=given.update, Extension=lambda *_, **rest: rest, find_packages=lambda **_: []
    )
    monkeypatch.setitem(sys.modules, "setuptools", setuptools)
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": free_threaded}.get)
    runpy.run_path(str(ROOT / "setup.py"))
    extension = given["ext_modules"][0]
    macros = dict(extension["define_macros"])
    tagged = bool(given["options"]["bdist_wheel"])
    stable = extension["py_limited_api"], "Py_LIMITED_API" in macros, tagged
    assert stable == (not free_threaded,) * 3


def pip(*arguments, **options):
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.skipif(os.name == "nt", reason="CC does not choose the compiler there")
def test_a_wheel_built_without_a_compiler(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    built = shutil.ignore_patterns("__pycache__", "*.so", "*.pyd")
    for folder in "vsm", "isa":
        shutil.copytree(ROOT / folder, source / folder, ignore=built)
    for name in "pyproject.toml", "setup.py", "MANIFEST.in", "README.md":
        shutil.copy(ROOT / name, source)
    done = pip("wheel", source, "-w", tmp_path, "--retries=0", env=os.environ | {"CC": "false"})
    if done.returncode and pip("download", "setuptools", "--retries=0", cwd=tmp_path).returncode:
        pytest.skip("no package index is reachable")
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("mncore_vsm-*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(site)
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["vsm"]
    needed = (source / "vsm").rglob("*.*")
    assert [p for p in needed if not (site / p.relative_to(source)).exists()] == []
    tables = (source / "isa").rglob("*.*")
    assert [p for p in tables if not (site / "vsm" / p.relative_to(source)).exists()] == []

    def run(*arguments, stdin=""):
        # -S keeps an editable install, with its own C kernels, from answering for the wheel.
        paths = [str(site), *(each for each in sys.path if each.endswith("-packages"))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        environment.pop("VSM_KERNELS", None)
        command = [sys.executable, "-S", "-m", "vsm", *arguments]
        return subprocess.check_output(command, input=stdin, text=True, cwd=site, env=environment)

    assert "numpy kernels" in run("--version")
    assert "(2.25)" in run("run", "-", stdin=SQUARE)

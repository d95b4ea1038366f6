"""The package as a whole: its wheel, the direction of its imports and its public names."""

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
# What each part may import besides itself.
LOWER = {"core": set(), "asm": {"core"}, "arith": {"core"}, "emu": {"core", "arith"}}
LOWER["judge"] = set(LOWER)
LOWER["memories"] = set(LOWER)
LOWER["machine"] = set(LOWER)
LOWER["analysis"] = set(LOWER)
FRONT_ENDS = {"cli", "notebook", "__init__", "__main__"}
SQUARE = 'imm f"1.5" $nowrite\nfvmul $aluf $aluf $lr0\nd getf $r0n0c0b0m0p0 1'


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_flow_one_way_and_only_front_ends_print():
    for path in (ROOT / "vsm").rglob("*.py"):
        part = path.relative_to(ROOT / "vsm").parts[0].removesuffix(".py")
        if part in FRONT_ENDS:
            continue
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for name in imported(tree):
            package, _, rest = name.partition(".")
            assert package not in ("click", "rich"), path
            if package == "vsm":
                assert rest.partition(".")[0] in {part, "__version__", *LOWER[part]}, (path, name)
        assert "print" not in {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}, path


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
    assert [name for name in loaded if name.startswith(("numpy", "lark", "vsm.core"))] == []
    assert {"Machine", "assemble"} <= set(dir(vsm))


@pytest.mark.parametrize("free_threaded", [0, 1])
def test_the_stable_abi_is_asked_for_only_where_it_exists(monkeypatch, free_threaded):
    given = {}
    setuptools = types.SimpleNamespace(setup=given.update, Extension=lambda *_, **rest: rest)
    monkeypatch.setitem(sys.modules, "setuptools", setuptools)
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": free_threaded}.get)
    runpy.run_path(str(ROOT / "setup.py"))
    (extension,) = given["ext_modules"]
    macros = dict(extension["define_macros"])
    stable = extension["py_limited_api"], "Py_LIMITED_API" in macros, bool(given["options"])
    assert stable == (not free_threaded,) * 3


def pip(*arguments, **options):
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.skipif(os.name == "nt", reason="CC does not choose the compiler there")
def test_a_wheel_built_without_a_compiler(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in "vsm", "isa":
        built = shutil.ignore_patterns("__pycache__", "*.so", "*.pyd")
        shutil.copytree(ROOT / name, source / name, ignore=built)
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
    for folder, packed in (source / "isa", site / "vsm/isa"), (source / "vsm", site / "vsm"):
        needed = (p for p in folder.rglob("*.*") if p.parent.name != "native")
        assert [p for p in needed if not (packed / p.relative_to(folder)).exists()] == []

    def run(*arguments, stdin=""):
        # -S keeps an editable install, with its own C kernels, from answering for the wheel.
        paths = [str(site), *(each for each in sys.path if each.endswith("-packages"))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        environment.pop("VSM_KERNELS", None)
        command = [sys.executable, "-S", "-m", "vsm", *arguments]
        return subprocess.check_output(command, input=stdin, text=True, cwd=site, env=environment)

    assert "numpy kernels" in run("--version")
    assert "(2.25)" in run("run", "-", stdin=SQUARE)

"""What the page shows before Python has loaded: the course, the examples and the colours."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import vsm
from tools.cache import ROOT
from vsm.lsp.words import COLOURED
from vsm.tensors import memories
from vsm.tensors.dtypes import DTYPES

_PROGRAMS = ROOT / "programs"
# A row of the table in programs/README.md.
_EXAMPLE = re.compile(r"^\| `(\w+)/solution(\w*)\.vsm` \| \d+ \| (.*?) \|(.*)\|$", re.MULTILINE)


def _course() -> Iterator[dict[str, object]]:
    for problem in vsm.Problem.course():
        fields = "name", "title", "topic", "par", "hints", "answer"
        body = problem.statement.partition("\n")[2]  # without its title
        yield {name: getattr(problem, name) for name in fields} | {"statement": body}


def _examples(folder: Path) -> Iterator[dict[str, object]]:
    """Also copies their testcases into `folder`."""
    readme = (_PROGRAMS / "README.md").read_text(encoding="utf-8")
    for program, variant, computes, shows in _EXAMPLE.findall(readme):
        name, home = program + variant, _PROGRAMS / program
        (testcase,) = home.glob(f"testcase{variant}.vsm*")
        shutil.copy(testcase, folder / f"{name}.testcase")
        source = (home / f"solution{variant}.vsm").read_text(encoding="utf-8")
        par = vsm.assemble(source).score
        yield {
            "name": name,
            "computes": computes,
            "shows": shows.strip(),
            "source": source,
            "par": par,
        }


def write_catalogue(folder: Path) -> None:
    (folder / "examples").mkdir()
    catalogue = {
        "version": vsm.__version__,
        "colours": COLOURED.pattern.replace("(?P<", "(?<"),  # as JavaScript names a group
        "memories": list(memories.NAMES),
        "dtypes": [*(each for each in DTYPES if each != "String"), *memories.BLOCK_DTYPES],
        "course": list(_course()),
        "examples": list(_examples(folder / "examples")),
    }
    (folder / "catalogue.json").write_text(json.dumps(catalogue), encoding="utf-8")

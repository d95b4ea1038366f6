"""Writes the generated files of the examples: `python programs/build.py [FOLDER...]`.

The make.py of each folder defines:

- `testcase(rng)`, a Testcase with random inputs, and `edge_cases(rng)`, which yields more;
- `solution()`, if the source is generated;
- `SEARCHED`, if that source comes from the optimiser, whose results change from release to release;
- `VARIANTS`, if there are several programs: a suffix of the file names, and keyword arguments
  for the functions above;
- `other_files(testcase)`, if there are any.
"""

import runpy
import sys
from pathlib import Path

import numpy as np

import vsm

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/make.py"))
PLAIN_LIMIT = 60_000  # a longer testcase is stored compressed


def load(folder):
    """The names that a folder's make.py defines."""
    return {"VARIANTS": {"": {}}, "SEARCHED": False} | runpy.run_path(str(folder / "make.py"))


def files(folder, search=True):
    """The text of each generated file, by name. Without `search`, a searched source stays."""
    make, found = load(folder), {}
    for suffix, variant in make["VARIANTS"].items():
        testcase = make["testcase"](np.random.default_rng(0), **variant)
        packed = ".xz" if len(testcase.text) > PLAIN_LIMIT else ""
        found[f"testcase{suffix}.vsm{packed}"] = testcase.text
        name = f"solution{suffix}.vsm"
        if make["SEARCHED"] and not search:
            found[name] = (folder / name).read_text(encoding="utf-8")
        elif "solution" in make:
            found[name] = make["solution"](**variant)
        if "other_files" in make:
            found |= make["other_files"](testcase)
    return found


if __name__ == "__main__":
    for folder in [Path(name) for name in sys.argv[1:]] or FOLDERS:
        if not (folder / "make.py").is_file():
            sys.exit(f"{folder} is not a folder with a make.py")
        for name, text in files(folder).items():
            if name.endswith(".xz"):
                vsm.Testcase(text).save(folder / name)
            else:
                (folder / name).write_text(text, encoding="utf-8", newline="\n")
            print(folder / name)

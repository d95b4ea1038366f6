"""A class whose entries hold all that a teacher has to expect.

`python -m tests.problems.classroom FOLDER` writes one of 30, for `vsm standings PROBLEMS FOLDER`.
"""

import sys
from pathlib import Path

import vsm

PROBLEMS = ["increment", "collatz", "dot", "layer", "round-trip", "chip-product"]
MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=1+1"


def answer(name, padding=0):
    """The reference answer, made longer and different by steps that touch nothing of it."""
    return "zero $ls500\n" * padding + vsm.Problem(name).answer


def hard_coded():
    value = int(vsm.Problem("increment").testcase().outputs[0].values[0])
    return f'imm ui"{value >> 32 & 0xFFFFFFFF}" $n0\nimm ui"{value & 0xFFFFFFFF}" $n1\n'


def write_class(folder, size=30, problems=PROBLEMS):
    """Person k takes k lines more than par, but for these."""
    people = ["ada", "hard", "original", "copier", "blank", "utf16", "typo", "waiter"]
    people += [MARKUP, FORMULA, *(f"student{k}" for k in range(10, size))]
    files = {f"{p}/{name}.vsm": answer(name, k) for k, p in enumerate(people) for name in problems}
    files["hard/increment.vsm"] = hard_coded()
    respelled = files["original/collatz.vsm"].replace("$lm0v", "$lm[0,2,4,6]")
    files["copier/collatz.vsm"] = f"# All my own work\n{respelled}"
    files["blank/collatz.vsm"] = ""
    files["typo/colatz.vsm"] = files.pop("typo/collatz.vsm")
    files["waiter/increment.vsm"] += "nop; wait i01\n"
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        is_wide = name.startswith("utf16")
        path.write_text(text, "utf-16" if is_wide else "utf-8", newline="\r\n" if is_wide else "\n")


if __name__ == "__main__":
    write_class(sys.argv[1])
    print(",".join(PROBLEMS))

"""Fuzzes one reader with atheris: `python -m tests.fuzz.run TARGET CORPUS [libFuzzer flags]`.

TARGET is source, asm, bin or testcase. CORPUS is a folder, which also receives the crashes.
"""

import sys
from importlib import import_module
from pathlib import Path

import atheris


def main(target, folder, *flags):
    with atheris.instrument_imports(include=["vsm"]):
        targets = import_module("tests.fuzz.targets")
        seeds = targets.seeds(target)
        for seed in seeds:  # so that the modules which load late are instrumented too
            targets.attempt(target, seed)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        Path(folder, f"seed{number}").write_bytes(seed)
    defaults = [
        "-max_total_time=600",
        "-timeout=60",
        "-max_len=4096",
        f"-artifact_prefix={folder}/",
    ]
    atheris.Setup(["fuzz", folder, *defaults, *flags], lambda data: targets.attempt(target, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])

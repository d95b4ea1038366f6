"""An open assembler, cycle-level emulator and judge for VSM, the assembly language of MN-Core 2."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` for this would slow every command down
if TYPE_CHECKING:
    from vsm.analysis.profile import Profile, profile
    from vsm.analysis.scheduling.schedule import schedule
    from vsm.asm.disassemble import disassemble
    from vsm.asm.lint import check
    from vsm.asm.machinecode import load
    from vsm.asm.program import Program, assemble
    from vsm.core.diagnostics import (
        AssemblyError,
        Diagnostic,
        Error,
        Fix,
        InputError,
        Label,
        RunError,
    )
    from vsm.judge.batch import Entry, judge_many, rank
    from vsm.judge.compare import Mismatch
    from vsm.judge.selfcheck import Result
    from vsm.judge.testcase import Testcase
    from vsm.judge.verdict import Verdict
    from vsm.judge.writer import Tensor
    from vsm.machine import Event, Machine, MemoryView, Snapshot
    from vsm.notebook.magic import load_ipython_extension

__all__ = [
    "AssemblyError",
    "Diagnostic",
    "Entry",
    "Error",
    "Event",
    "Fix",
    "InputError",
    "Label",
    "Machine",
    "MemoryView",
    "Mismatch",
    "Profile",
    "Program",
    "Result",
    "RunError",
    "Snapshot",
    "Tensor",
    "Testcase",
    "Verdict",
    "assemble",
    "check",
    "disassemble",
    "judge_many",
    "load",
    "load_ipython_extension",
    "profile",
    "rank",
    "schedule",
]

# A name is imported when it is first used, so that each command loads only what it needs.
_MODULES = {
    "analysis.profile": "Profile profile",
    "analysis.scheduling.schedule": "schedule",
    "asm.disassemble": "disassemble",
    "asm.lint": "check",
    "asm.machinecode": "load",
    "asm.program": "Program assemble",
    "core.diagnostics": "AssemblyError Diagnostic Error Fix InputError Label RunError",
    "judge.batch": "Entry judge_many rank",
    "judge.compare": "Mismatch",
    "judge.selfcheck": "Result",
    "judge.testcase": "Testcase",
    "judge.verdict": "Verdict",
    "judge.writer": "Tensor",
    "machine": "Event Machine MemoryView Snapshot",
    "notebook.magic": "load_ipython_extension",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"vsm.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'vsm' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

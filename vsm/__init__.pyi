# Everything public. __init__.py reads this list when it runs; mypy and editors read it as it is.

from .assembler.disassemble import disassemble as disassemble
from .assembler.lint import check as check
from .assembler.machinecode import load as load
from .assembler.program import Program as Program
from .assembler.program import assemble as assemble
from .compiler.driver import compile as compile
from .compiler.kernel import Kernel as Kernel
from .compiler.origin import CompileError as CompileError
from .debug.calls import trace as trace
from .debug.calls import why as why
from .debug.causes.explanation import Explanation as Explanation
from .debug.page import TracePage as TracePage
from .judge.batch import judge_many as judge_many
from .judge.compare import Mismatch as Mismatch
from .judge.entry import Entry as Entry
from .judge.entry import rank as rank
from .judge.selfcheck import Result as Result
from .judge.testcase import Testcase as Testcase
from .judge.verdict import Verdict as Verdict
from .judge.writer import Tensor as Tensor
from .machine import Event as Event
from .machine import Machine as Machine
from .machine import MemoryView as MemoryView
from .machine import Snapshot as Snapshot
from .notebook.magic import load_ipython_extension as load_ipython_extension
from .optimizer.optimize import optimize as optimize
from .optimizer.profile import Profile as Profile
from .optimizer.profile import profile as profile
from .optimizer.schedule import schedule as schedule
from .problems.problem import Attempt as Attempt
from .problems.problem import Problem as Problem
from .text.diagnostics import AssemblyError as AssemblyError
from .text.diagnostics import Diagnostic as Diagnostic
from .text.diagnostics import Error as Error
from .text.diagnostics import Fix as Fix
from .text.diagnostics import InputError as InputError
from .text.diagnostics import Label as Label
from .text.diagnostics import RunError as RunError

__version__: str

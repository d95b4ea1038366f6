# Everything public. __init__.py reads this list when it runs; mypy and editors read it as it is.

from .analysis.profile import Profile as Profile
from .analysis.profile import profile as profile
from .analysis.scheduling.schedule import schedule as schedule
from .asm.disassemble import disassemble as disassemble
from .asm.lint import check as check
from .asm.machinecode import load as load
from .asm.program import Program as Program
from .asm.program import assemble as assemble
from .core.diagnostics import AssemblyError as AssemblyError
from .core.diagnostics import Diagnostic as Diagnostic
from .core.diagnostics import Error as Error
from .core.diagnostics import Fix as Fix
from .core.diagnostics import InputError as InputError
from .core.diagnostics import Label as Label
from .core.diagnostics import RunError as RunError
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

__version__: str

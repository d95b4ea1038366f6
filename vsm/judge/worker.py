"""One solution on one testcase. Every task of a ranking goes through `work`, wherever it runs."""

import hashlib
import threading
import time
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from vsm.assembler.program import Program, asm_lines, assemble
from vsm.engine.choice import Choice, settled, using
from vsm.judge.compare import comparisons_of
from vsm.judge.entry import Entry, Fingerprinted
from vsm.judge.testcase import Options, Testcase, judge
from vsm.judge.verdict import Verdict, warning_lines
from vsm.text import source as files
from vsm.text.diagnostics import InputError

_unpacking = threading.Lock()  # or each thread of a worker would parse the testcase


class Parcel(NamedTuple):
    """A testcase on its way to a worker, which may share no files with us."""

    name: str
    data: bytes


def pack(testcase: Testcase) -> Parcel:
    return Parcel(testcase.name, zlib.compress(testcase.text.encode(errors="surrogatepass"), 1))


@lru_cache(maxsize=4)
def _unpack(packed: Parcel) -> Testcase:
    return Testcase(zlib.decompress(packed.data).decode(errors="surrogatepass"), packed.name)


class Task(NamedTuple):
    testcase: Testcase | Parcel
    name: str
    options: Options
    seconds: float
    size_limit: int
    choice: Choice = Choice(threads=1)
    data: bytes = b""
    fingerprints: bool = False

    def failed(self, error: BaseException) -> Entry:
        if isinstance(error, InputError):
            first = error.diagnostics[0]
            status, message = "too large" if first.code == "L1" else "unreadable", first.message
        elif isinstance(error, TimeoutError):
            status, message = "too slow", f"stopped after {self.seconds:g} seconds"
        else:
            status, message = "crashed", f"the judge did not finish: {type(error).__name__}"
        return Entry(self.testcase.name, self.name, status, message)


def _digest(pieces: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece.encode())
    return digest.hexdigest()


def _fingerprinted(entry: Entry, verdict: Verdict, program: Program) -> Fingerprinted:
    outputs = (repr(each.actual.tolist()) for each in comparisons_of(verdict))
    return Fingerprinted(**vars(entry), code=_digest(asm_lines(program)), outputs=_digest(outputs))


def work(task: Task) -> Entry:
    with _unpacking:
        testcase = _unpack(task.testcase) if isinstance(task.testcase, Parcel) else task.testcase
    assemble("lpassa $lm0 $ln0")  # loading the grammar is not charged to the first solution
    settled(task.choice)  # nor is starting CUDA
    # Processor time, so that what else the machine does is not charged. A task on the main thread
    # has its process to itself, with all threads. On another it has neighbours, and starts none.
    alone = threading.current_thread() is threading.main_thread()
    clock = time.process_time if alone else time.thread_time
    start = clock()

    def tick(done: int, total: int) -> None:
        if clock() - start > task.seconds:
            raise TimeoutError

    try:
        text = files.decode(task.data, task.name, task.size_limit)
        with using(task.choice if alone else task.choice._replace(threads=1)):
            verdict = judge(testcase, text, task.name, task.options, tick)
        tick(1, 1)
        message = " ".join(str(verdict).splitlines())
        size = None if verdict.program is None else verdict.bytes
        entry = Entry(testcase.name, task.name, verdict.status, message, verdict.score, size)
        entry = replace(entry, warnings=warning_lines(verdict, task.name))
        if task.fingerprints and verdict.program:
            entry = _fingerprinted(entry, verdict, verdict.program)
    except Exception as error:  # one submission must not end a contest
        entry = task.failed(error)
    return replace(entry, seconds=round(clock() - start, 3))

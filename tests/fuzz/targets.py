"""What is fuzzed. Each target takes bytes, and may raise vsm.Error and nothing else."""

import zlib
from contextlib import suppress
from functools import cache

import numpy as np

import vsm
from vsm.arch.statements import DebugGet
from vsm.assembler import machinecode
from vsm.assembler.program import listing_of
from vsm.engine.initial import Initial
from vsm.judge import blocks, transcript
from vsm.judge.selfcheck import Watcher, run_alone
from vsm.judge.testcase import Options, judge
from vsm.text import source as files

PROGRAMS = [
    'imm f"1.5" $lr0v\nnop/2\nfvfma $lr0v -$lm0v $ln0v $ls0v\nfvadd $mauf $lr0v $ln8v/1010\n',
    "iadd $lm0v $ln[0,4,8,12] $lr0v $omr1\nnop\nlpassa $peid $lmt8v/$imr1\nmsl $aluf $t\n",
    "gbfn $lm0v $nowrite\ngmwrite $aluf $lx0; gbfn $ln0v $nowrite\ngmmul $lx $aluf $lr0v\n",
    "l1bmm@1 $lr0v $lbi\nl1bmm $lbi $ln2v4\nl1bmrffadd $lm0v $lb0\nl1bmd+1 $lr0v $lb256\n",
    "mvp/n64i01 $d0@0 $lc0@0.0\nnop; wait i01\nl2bmb $lc0 $lb0\nnop/3\nl1bmp $lb0 $lm0v\n",
    "l2bm@0 $lb0 $lc64\nnop/4\nmvrffadd/n64 $lc0 $d0\nmaskr 1\nzero $lr0v\nmask 0\nnoforward\n",
    "d set $lm0n0c0b0m0p0 1 s3F800000_0\nr 0 000000010 001 0123456789abcdef\n"
    "d getf $lm0n0c0b0m0p0 1 # expect=[1.0, 0.0] / Float @[0],[1] atol=1e-5\n"
    "d get $d16n0 1\nd getbh $lx0n0c0b0m0 2\nd get $omr1n0c0b0m0p0 1\n",
]
SOLUTION = "lpassa $lm0v $ln0v\n"


def _show(diagnostics):
    for each in diagnostics:
        str(each), each.to_dict(), each._repr_html_()


def _use(program):
    """Whatever is accepted can be written, disassembled and run."""
    listing = listing_of(program)
    printed = sum(each.dump_lines for each in listing.statements if type(each) is DebugGet)
    if program.score > 40 or printed > 200:
        return
    again = machinecode.read_binary(machinecode.binary(program), "again")
    assert again.score == program.score
    list(machinecode.listing_lines(program))
    with suppress(vsm.AssemblyError):  # a hand-made word may have no source
        vsm.disassemble(program)
    result, _ = run_alone(program, Watcher(listing, len), Initial())
    result._repr_html_(), result.mismatches


@cache
def _words():
    programs = (vsm.assemble(text, check=False).to_asm() for text in PROGRAMS)
    return [line for text in programs for line in text.splitlines() if line[0] in "jm"]


def _flipped(data):
    """Valid words with bits flipped: random bits would never get past the decoder."""
    lines = []
    for start in range(0, len(data) - 6, 7):
        chunk = data[start : start + 7]
        kind, bits = _words()[chunk[0] % len(_words())].split()
        value = int(bits, 2)
        for k in 1, 3, 5:
            position = int.from_bytes(chunk[k : k + 2]) % (2 * len(bits))
            value ^= (position < len(bits)) << position
        lines.append(f"{kind} {value:0{len(bits)}b}")
    return "\n".join(lines)


def _source(data):
    text = files.decode(data, "fuzz")
    _show(vsm.check(text, hardware=True))
    _use(vsm.assemble(text, mode="auto-stride" if len(data) % 4 == 0 else "flat"))


def _asm(data):
    text = _flipped(data[1:57]) if data.startswith(b"~") else files.decode(data, "fuzz")
    _use(machinecode.read_asm(files.Source(text)))


def _bin(data):
    if len(data) % 16:  # mostly repair the checksum, so that the records are read
        data = data[:-4] + zlib.crc32(data[:-4]).to_bytes(4)
    _use(machinecode.from_bytes(data, "fuzz"))


def _testcase(data):
    testcase = vsm.Testcase(files.decode(data, "fuzz"))
    options = Options(verbose=True, dirty=len(data) % 4 == 0)
    verdict = judge(testcase, SOLUTION, "solution", options)
    repr(testcase), repr(verdict), verdict._repr_html_(), list(map(str, verdict.mismatches))
    list(transcript.sections(testcase, SOLUTION, verdict, options))
    _show(blocks.inconsistencies(files.Source(testcase.text)))
    _ = testcase.inputs, testcase.outputs


TARGETS = {"source": _source, "asm": _asm, "bin": _bin, "testcase": _testcase}


def attempt(target, data):
    """Whether the input was accepted."""
    try:
        TARGETS[target](data)
    except vsm.Error as error:
        assert error.diagnostics
        _show(error.diagnostics)
        return False
    return True


def seeds(target):
    programs = [vsm.assemble(text, check=False) for text in PROGRAMS]
    if target == "source":
        return [text.encode() for text in PROGRAMS]
    if target == "asm":
        flips = [b"~" + bytes([k, 0, 3 * k % 256, 2, 0, 2, 0]) for k in range(len(_words()))]
        return [program.to_asm().encode() for program in programs] + flips
    if target == "bin":
        return list(map(machinecode.binary, programs))
    tensors = [
        vsm.Tensor("((2:1), (2_W:1))@LM0", np.float32([[1, 2], [-0.5, np.inf]]), atol=0.5),
        vsm.Tensor("((2_L2B:2, 2:1))@DRAM", np.uint64([1, 2, 3, 2**64 - 1]), base=64),
        vsm.Tensor("((2_PE:1, 8_W:1))@LM1", 'a "b" / c\n'),
        vsm.Tensor("((2_L1B:1, 4_W:1))@LM1", np.arange(6), dtype="Half", rtol=0.1),
    ]
    return [
        vsm.Testcase.from_arrays([each], [each], suffix="nop" * (k % 2)).text.encode()
        for k, each in enumerate(tensors)
    ]

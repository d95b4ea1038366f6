"""Invalid values fault only when stored, and name the line that stored and the one at fault."""

import numpy as np
import pytest

import vsm
from tests.model.bench import Bench

# Only PE 0 holds 1.0, so the exponents differ; this spoils cycle 1 of MAB 2 alone.
BAD = "d set $lr2n2c1b5m2p0 1 l3f8000003f800000"
PRODUCT = f"{BAD} | gmmul $lx $lr0v"
# MAB 2 gets the flags 0000 in entry 1, the others 1111; entry 2 is the other way round.
FLAGS = 'imm i"2" $nowrite | ixor $mabid $aluf $omr2 | ilnot $aluf $omr1'

FAULTS = {
    "ipassa $aluf $r0": ("R1", [1]),
    "zero $r0 | ipassa $mauf $r1": ("R1", [2, 1]),
    "zero $r0 | fvpassa $r0 $s0 | nop | ipassa $aluf $t": ("R1", [4, 2]),
    "zero $r0 | fvpassa $r0 $s0; noforward | ipassa $mauf $r1": ("R1", [3, 1]),
    "zero $r0 | iinc $mauf $nowrite | fvpassa $aluf $nowrite | iinc $mauf $r1": ("R1", [4, 1]),
    "zero $r0 | iinc/0000 $mauf $r1": ("R1", [2, 1]),
    "zero $r0 | iinc $mauf $r1/0001": ("R1", [2, 1]),
    "zero $r0 | iinc $mauf $llr0/0000p": ("R1", [2, 1]),
    "zero $r0 | iinc $mauf $nb": ("R1", [2, 1]),
    "zero $r0 | fmwrite $mauf $lx0": ("R1", [2, 1]),
    "zero $r0 | l1bmd $mauf $lb0": ("R1", [2, 1]),
    "zero $r0 | l1bmd $mauf $lbi": ("R1", [2, 1]),
    "dmread $lx0 $r0 | fvpassa $mauf $r1": ("R1", [2, 1]),
    f"{PRODUCT} $ls0v": ("R2", [2, 2]),
    f"{PRODUCT} $ls0v/0100": ("R2", [2, 2]),
    f"{PRODUCT} $nowrite | nop | iinc $mauf $nowrite | iinc $aluf $s0": ("R2", [5, 2]),
    f"{FLAGS} | {PRODUCT} $ls0v/$imr2": ("R2", [5, 5]),
    f"{PRODUCT} $nowrite | l1bmm@2 $mauf $lb0": ("R2", [3, 2]),
    f"{BAD} | gmwrite $lr0v $ly0 | gmmul $ly $ls0 $ln0/0001": ("R2", [3, 3]),
    f"{BAD} | dmwrite $lr0v $ly0 | dmmulu $ly $ls0 $ln0": ("R2", [3, 3]),
    "nop | fpassa $llr0r $ls0": ("R4", [2]),
    "nop | l1bmrdfaddr $lr0 $lb0": ("R4", [2]),
    "nop | l1bmr4dmax $lr0e $lb0": ("R4", [2]),
    "nop | d get $r0n0c0b0m0p0 1": ("R6", [2]),
}
HARMLESS = [
    "iadd $aluf $mauf $nowrite | iinc $aluf $omr1",
    "iinc $mauf $r1/0000 $t/0000",
    "iinc $mauf $llr0/ll0000",
    "iinc $mauf $r1/$imr1",
    "iinc $mauf $nowrite | zero $nowrite | iinc $aluf $r0",
    "zero $nowrite | iinc $mauf $nowrite; noforward | iinc $aluf $r0",
    f"{PRODUCT} $nowrite | fvpassa $r0 $nowrite | iinc $mauf $r0",
    f"{PRODUCT} $omr1",
    f"{PRODUCT} $ls0v/1011",
    f"{PRODUCT} $nowrite | iinc $mauf $ls0v/1011",
    f"{FLAGS} | {PRODUCT} $ls0v/$imr1",
    f"{PRODUCT} $nowrite | l1bmm@3 $mauf $lb0",
    f"{BAD} | gmwrite $lr0v $ly0 | gmread $ly0 $ls0v",
    f"{BAD} | dmwrite $lr0v $ly0 | dmmuld $ly $ls0 $ln0",
    "d set $lr0p0 1 l3f800000 | fmwrite $lr0 $lx0 | fmmul $lx $lr0 $ls0",
    "d set $lr0p0 1 h3e00_1_0_3f00 | hmwrite $lr0 $lx0 | hmmul $lx $lr0 $lls0",
]


@pytest.mark.parametrize("source", FAULTS)
@pytest.mark.parametrize("stepwise", [False, True])
def test_fault(each_engine, source, stepwise):
    machine, program = vsm.Machine(), vsm.assemble(source.replace(" | ", "\n"), check=False)
    with pytest.raises(vsm.RunError) as caught:
        machine.run(program, hook=(lambda *_: None) if stepwise else None)
    (fault,) = caught.value.diagnostics
    assert (fault.code, [label.line for label in fault.labels]) == FAULTS[source]
    assert fault.code != "R2" or "n2c1b5m2" in str(caught.value)


@pytest.mark.parametrize("source", HARMLESS)
def test_no_fault(each_engine, source):
    bench = Bench(range(16))
    bench.run(source.replace(" | ", "\n") + '\nimm i"7" $s99')
    assert (bench["s"][99] == 7).all()


def test_the_step_that_faults_stores_nothing():
    machine = vsm.Machine()
    with pytest.raises(vsm.RunError):
        machine.run('imm i"7" $r0 $t; fvpassa $mauf $s0')
    assert not np.any([machine.get("GRF0"), machine.get("T")])
    assert machine.steps == 0

"""Words, results and verdicts that the vendor's tools gave."""

import re

import numpy as np
import pytest

import vsm
from vsm import arch


def rows(data, name, count):
    """The `-reported` tables have one more column, which names their source."""
    lines = (data / "vectors" / f"{name}.tsv").read_text().splitlines()
    assert len(lines) == count
    return [line.split("\t")[: -1 if "reported" in name else None] for line in lines]


@pytest.mark.parametrize(("name", "count"), [("encoding", 695), ("encoding-reported", 21)])
def test_encodings(data, name, count):
    for kind, _, statement, bits in rows(data, name, count):
        mode = "auto-stride" if kind == "i" else "flat"
        program = vsm.assemble(statement, mode=mode, check=False)
        assert program.to_asm() == f"{kind} {bits}\n", statement
        assert "W9" not in [each.code for each in program.warnings], statement
        again = vsm.assemble(vsm.disassemble(program), mode=mode, check=False)
        assert again.to_asm() == program.to_asm(), statement


@pytest.mark.parametrize(("name", "count"), [("verdicts", 155), ("verdicts-reported", 210)])
def test_verdicts(data, name, count):
    for program, verdict, _ in rows(data, name, count):
        found = vsm.check(program.replace(" | ", "\n"))
        errors = [d for d in found if d.severity == "error"]
        assert bool(errors) == (verdict == "reject"), (program, errors)
        assert errors or "W9" not in [d.code for d in found], program  # its verdict is known


def test_examples_of_the_hazard_reference(data):
    text = (data / "reference" / "hazards.md").read_text()
    cases = re.findall(r"^# (rejected|accepted)\n((?:[^#`\n].*\n)+)", text, re.MULTILINE)
    for row in re.findall(r"^\| [PS]\d+ \|.*", text, re.MULTILINE):
        _, _, _, rejected, accepted, *_ = row.split("|")
        for verdict, cell in ("rejected", rejected), ("accepted", accepted):
            before = "l1bmd $lr0v $lbi\n" * ("(after an" in cell)
            cases += [
                (verdict, before + code)
                for code in re.findall(r"`([^`]+)`", cell.partition("(after")[0])
            ]
    assert len(cases) > 120
    for verdict, source in cases:
        mode = "auto-stride" if (verdict, source) == ("rejected", "zero $r[0,1,2,3]") else "flat"
        errors = [d for d in vsm.check(source, mode=mode) if d.severity == "error"]
        assert bool(errors) == (verdict == "rejected"), (source, errors)


def words(digits):
    return np.frombuffer(bytes.fromhex(digits.ljust(32, "0")), ">u4").astype(np.uint32)


def run_row(opcode, pe, inputs):
    """Returns the result buses and the flags, as vectors/README.md lays out."""
    machine, unit = vsm.Machine(), arch.OPCODES[opcode.partition("/")[0]][0]
    parsed = [re.fullmatch(r"(-?)([0-9a-f,]+)(?:/([er]))?", each).groups("") for each in inputs]
    buses = [[words(bus) for bus in listed.split(",")] for _, listed, _ in parsed]
    if unit.unit == arch.L2BM:
        for l1b, bus in enumerate(buses[0]):
            machine.set("L1BM", 0, bus[:2], at=f"n0c0b{l1b}")
        machine.run(f"{opcode} $lb0 $lc0")
        return [machine.get("L2BM", 0, 2, at="n0c0")], None
    if unit.unit == arch.COLLECT:
        for mab, bus in enumerate(buses[0]):
            machine.set("GRF0", 0, bus, at=f"n0c0b0m{mab}p0")
        machine.run(f"{opcode} $lr0 $lb0")
        return [machine.get("L1BM", 0, 2, at="n0c0b0")], None
    operands = []
    for memory, letter, (sign, _, suffix), listed in zip(
        ["GRF0", "GRF1", "LM0"], "rsm", parsed, buses, strict=False
    ):
        for offset, bus in enumerate(listed):
            machine.set(memory, 0, bus, at=f"n0c0b0m0p{pe + offset}")
        operands.append(f"{sign}$ll{letter}0{suffix}")
    before = ""
    if unit.name in ("mfma", "mmul"):
        before, operands[0] = f"{unit.precision}mwrite {operands[0]} $lx0\n", "$lx"
    machine.run(f"{before}{opcode} {' '.join(operands)} $lln0 $omr1")
    flags = machine.get("MASK", 1, 1, at=f"n0c0b0m0p{pe}")[0]
    return machine.get("LM1", 0, 4, at="n0c0b0m0")[pe:], flags


@pytest.mark.parametrize(("name", "count"), [("arithmetic", 601), ("arithmetic-reported", 21)])
def test_arithmetic(data, each_engine, name, count):
    for opcode, pe, inputs, result, flags in rows(data, name, count):
        buses, raised = run_row(opcode, int(pe), inputs.split())
        for expected, bus in zip(result.split(","), buses, strict=False):
            assert bus.astype(">u4").tobytes().hex()[: len(expected)] == expected, (opcode, inputs)
        assert flags == "-" or raised == int(flags, 16), (opcode, inputs)

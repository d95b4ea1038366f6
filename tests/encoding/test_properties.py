"""Properties of the assembler on random programs."""

import pytest
from hypothesis import given

import vsm
from tests.generator import Generator, seeds
from vsm.assembler.machinecode import binary, from_bytes
from vsm.assembler.program import listing_of
from vsm.optimizer.source.equivalence import difference


@pytest.mark.parametrize("mode", ["flat", "auto-stride"])
@given(seeds)
def test_disassembly_assembles_to_the_same_bits(mode, chance):
    lines = Generator(chance, faults=True, lists=mode == "flat", spread=10).lines(12)
    program = vsm.assemble("\nnop/3\n".join(lines), mode=mode)
    for stored in program.to_asm().encode(), binary(program):
        source = vsm.disassemble(from_bytes(stored, "stored", mode))
        assert vsm.assemble(source, mode=mode).to_asm() == program.to_asm()


def hazards(source):
    return [each for each in vsm.check(source) if each.code[0] == "H" or each.code == "W1"]


@given(seeds)
def test_each_suggested_fix_removes_its_hazard(chance):
    source = "\n".join(Generator(chance).lines(12))
    for _ in range(40):
        found = hazards(source)
        if not found:
            return
        first = found[0]
        for fix in first.fixes:
            fixed = fix.apply(source)
            line = first.line + fix.replacement.count("\n")
            memory = first.message.split()[0]
            again = [d for d in hazards(fixed) if d.line == line and d.code == first.code]
            assert memory not in [d.message.split()[0] for d in again], (source, fix)
            if "$" in fix.message:  # forwarding must not change a value
                listings = [listing_of(vsm.assemble(text, check=False)) for text in (source, fixed)]
                assert difference(*listings) is None, (source, fix)
        source = chance.choice(first.fixes).apply(source)
    pytest.fail(f"the fixes do not end:\n{source}")


@given(seeds)
def test_one_pass_reports_all_hazards(chance):
    source = "\n".join(Generator(chance).lines(12))
    needed = {}
    for hazard in hazards(source):
        needed[hazard.line] = max(
            needed.get(hazard.line, hazard.fixes[-1]), hazard.fixes[-1], key=lambda fix: fix.message
        )
    for line in sorted(needed, reverse=True):
        source = needed[line].apply(source)
    assert hazards(source) == []

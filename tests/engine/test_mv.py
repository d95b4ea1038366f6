"""Every MV form against its formula; tags, `wait`, host lines and the sparse DRAM."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest

import vsm
from tests.model import inputs, mv
from tests.model.mv import FORMS, SIZES
from tests.model.numerics import BITS, REDUCTIONS
from vsm.assembler.program import listing_of
from vsm.engine import blockmemory
from vsm.engine.choice import Choice
from vsm.engine.engine import Engine, Output
from vsm.engine.state import State

NAMES = {"p": "PDM", "d": "DRAM", "lc": "L2BM"}
WINDOW = 2048  # long words that are watched at each end of a memory


class Chip:
    """A machine, and [end, group, L2B, long word] of what its memories should hold."""

    def __init__(self, fill, dar):
        self.machine, self.dar, self.held = vsm.Machine(), dar.tolist(), {}
        self.machine.set("DAR", 0, dar)
        for name in NAMES:
            self.held[name] = fill((2, 4, 1 + (name == "lc"), WINDOW))
            for start, values in self.windows(name):
                self.machine.set(NAMES[name], start, values)

    def windows(self, name):
        ends = self.held[name] if name == "lc" else self.held[name][:, :, 0]
        return zip((0, SIZES[name] - WINDOW), ends, strict=True)

    def index(self, cell):
        name, group, l2b, address = cell
        assert (address + WINDOW) % SIZES[name] < 2 * WINDOW
        return self.held[name], (int(address >= WINDOW), group, l2b, address % WINDOW)

    def read(self, cell):
        array, index = self.index(cell)
        return int(array[index])

    def pages(self):
        """Those that hold anything."""
        blocks = self.machine._state.blocks
        return {
            name: each.words.reshape(-1, 2048).any(axis=1).sum() for name, each in blocks.items()
        }

    def check(self, form, statement):
        for cell, value in mv.writes(form, statement, self.read, self.dar).items():
            array, index = self.index(cell)
            array[index] = value
        pages = self.pages()
        self.machine.run(statement)
        assert self.pages() == pages, f"{statement} wrote outside the windows"
        for name, title in NAMES.items():
            for start, values in self.windows(name):
                found = self.machine.get(title, start, WINDOW, dtype="ULong")
                assert np.array_equal(found, values), (statement, title)


def statement(rng, form, op="liadd", size=128, wraps=False, indirect=None):
    """`indirect` is None, or the `nd` parameter of a `$di` operand."""
    mode, *sides = FORMS[form].split()
    numbers = {"G": rng.randrange(4), "H": rng.randrange(4), "L": rng.randrange(2)}
    operands = []
    for side in sides:
        name, at, suffix = side.partition("@")
        unit = 16 if name == "d" else 64
        address = SIZES[name] - unit if wraps else unit * rng.randrange(4)
        if name == "d" and indirect is not None:
            name, address = "di", rng.choice([3, 1022])
        operands.append(
            f"${name}{address}{at}{re.sub('[GHL]', lambda m: str(numbers[m[0]]), suffix)}"
        )
    return f"{mode.replace('OP', op)}/n{size}{indirect or ''} {' '.join(operands)}"


def numbered(dar):
    rng = inputs.seeded()
    return Chip(lambda shape: rng.integers(0, 1 << 64, shape, np.uint64), dar)


@pytest.mark.parametrize("form", FORMS)
def test_direct_forms(form):
    rng, chip = random.Random(form), numbered(np.zeros((4, 1024), np.uint32))
    for size, wraps in (64, False), (192, False), (128, True):
        chip.check(form, statement(rng, form, size=size, wraps=wraps))


@pytest.mark.parametrize("form", [form for form, text in FORMS.items() if " d" in text])
def test_indirect_forms(form):
    """Entries differ by group, point at both ends of DRAM and beyond it, and often collide."""
    rng, entries = random.Random(form), [0, 1, 2, 40, (1 << 25) - 2, (1 << 25) + 1, (1 << 32) - 1]
    chip = numbered(inputs.seeded(form).choice(np.uint32(entries), (4, 1024)))
    for run in "", "nd0", "nd1", "nd3", "nd31":
        chip.check(form, statement(rng, form, size=256, indirect=run))


@pytest.mark.parametrize(
    "form", [form for form, text in FORMS.items() if text.endswith((" d", "d@H"))]
)
def test_of_two_chunks_for_one_address_the_later_stays(form):
    chip = numbered(inputs.seeded(form).integers(0, 4, (4, 1024), np.uint32))
    for seed in range(3):
        chip.check(form, statement(random.Random(seed), form, size=256, indirect="nd1"))


def test_an_overlapping_copy_takes_the_old_contents():
    chip = numbered(np.zeros((4, 1024), np.uint32))
    chip.check(8, "mvp/n256 $p0@1 $p64@1")
    chip.check(8, "mvp/n256 $p128@2 $p64@2")


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions(op):
    rng, w = inputs.seeded(op), BITS[op[0]]

    def fill(shape):
        lanes = inputs.close_floats(rng, inputs.FORMATS[w], (*shape[:3], 512, 64 // w), (1, 2))
        return np.tile((lanes * (rng.random(lanes.shape) > 0.1)).view(np.uint64)[..., 0], 4)

    chip = Chip(fill, np.zeros((4, 1024), np.uint32))
    for form in 14, 15, 17, 19, 21:
        chip.check(form, statement(random.Random(form), form, op, 64))


def test_mvnop_does_nothing_and_takes_no_step():
    machine = vsm.Machine()
    assert machine.run("mvnop").steps == 0
    assert not machine._state.blocks


def test_a_time_limit_is_looked_at_between_any_two_transfers():
    ticks, program = [], vsm.assemble("mvp/n64 $d0@0 $p0@0\n" * 3)
    engine = Engine(State(), choice=Choice("numpy"))
    engine.run(listing_of(program), Output(), tick=lambda done, _: ticks.append(done))
    assert ticks == [0, 1, 2]


def fault(source, **options):
    with pytest.raises(vsm.RunError) as caught:
        vsm.Machine(**options).run(source)
    (diagnostic,) = caught.value.diagnostics
    return diagnostic.code, diagnostic.line


def test_size_zero_faults():
    assert fault("nop\nmvp/n0 $d0@0 $p0@0") == ("R5", 2)


MOVE = "mvp/n64i{} $d0@0 $p0@0\n".format


@pytest.mark.parametrize(
    "source",
    [
        MOVE("01") + "nop; wait i01",
        (MOVE("9f") + "zero $lr0; wait i9F\n") * 2,
        MOVE("01") + MOVE("ff") + "noforward; wait iff\nnop; wait i01",
        MOVE("01") * 3 + MOVE("00") * 2,
    ],
)
def test_waits_that_end(source):
    assert vsm.Machine().run(source).steps == source.count("wait")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("nop; wait i01", ("R7", 1)),
        (MOVE("02") + "nop; wait i01", ("R7", 2)),
        (MOVE("01") + "nop; wait i01\nnop; wait i01", ("R7", 3)),
        (MOVE("01") * 2 + "nop; wait i01", ("R3", 3)),
        ("e 0 0 i00 i07 0 000000000 001", ("R7", 1)),
    ],
)
def test_waits_that_do_not(source, expected):
    assert fault(source) == expected


def test_a_host_tag_ends_a_wait():
    assert vsm.Machine(host_tags=[5]).run("nop; wait i05\nnop; wait i05").steps == 2
    assert fault("nop; wait i06", host_tags=[5]) == ("R7", 1)


def test_after_a_stall_only_debug_statements_act(cli):
    source = """r 0 000000000 001 4000000000000000
        imm f"1" $lr0; wait i01
        imm f"1" $lr2
        mvp/n64 $d0@0 $lc0@0.0
        d set $lr4 1 l7
        d getd $lr0n0c0b0m0p0 3
        d getd $lc0n0c0 1"""
    done = cli("run", "-", stdin=source)
    assert [int(bits, 16) for bits in re.findall(r"\((0x\w+)\)", done.stdout)] == [0, 0, 7, 0]
    assert done.returncode == 3
    assert "--host-tag i01" in done.stderr


def test_a_machine_goes_on_after_a_wait_that_never_ended():
    machine = vsm.Machine()
    machine.set("L1BM", 0, np.uint64([7]))
    with pytest.raises(vsm.RunError):
        machine.run("zero $nowrite\nnop; wait i01\nzero $nowrite")
    machine.run(vsm.assemble("lpassa $lbf $lr0v", check=False))
    assert machine.get("GRF0", 0, 2, at="n0c0b0m0p0", dtype="ULong").tolist() == [7, 0]


def test_host_lines_pass_through_pdm():
    machine = vsm.Machine()
    result = machine.run("""c 0 0 i05 i00 0 000000040 002 00000000000000AB0123456789ABCDEF
        nop; wait i05
        mvp/n64i06 $p64@0 $p128@0
        e 0 0 i07 i06 0 000000080 003
        f
        nop; wait i07""")
    assert [line.rpartition(": ")[2] for line in result.dump] == [
        "00000000000000AB0123456789ABCDEF0000000000000000"
    ]
    assert machine.get("PDM", 64, 1, dtype="ULong").tolist() == [[0xAB], [0], [0], [0]]


def test_data_lines_reach_both_ends_of_dram_and_wrap():
    machine = vsm.Machine()
    machine.run(f"r 3 01FFFFFFF 002 {1:016X}{2:016X}\nr 1 000000000 001 {3:016X}")
    assert machine.get("DRAM", 0, 1, dtype="ULong").tolist() == [[0], [3], [0], [2]]
    assert machine.get("DRAM", (1 << 29) - 1, 1, dtype="ULong").tolist() == [[0], [0], [0], [1]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("dirty", [False, True])
def test_both_ends_of_dram_take_little_memory(dirty):
    script = f"""if True:
        import vsm
        vsm.Machine(dirty={dirty}).run("mvp/n4096 $lc0@.0 $d{(1 << 29) - 2048}")
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    peak = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(peak) < 200_000


def test_the_dram_limit_names_the_line_and_ignores_reads(monkeypatch):
    monkeypatch.setattr(blockmemory, "_MOST_PAGES", 100)
    lines = [f"mvp/n64 $lc0@0.0 $d{k << 20}@0" for k in range(101)]
    assert fault("\n".join(lines)) == ("L6", 101)
    machine = vsm.Machine()
    machine.run("\n".join(f"mvp/n64 $d{k << 20}@1 $lc0@0.0" for k in range(200)))
    machine.set("L2BM", 0, np.uint64([9]))
    machine.run("\n".join(lines[:100]))
    kept = [machine.get("DRAM", k << 20, 1, at="n0", dtype="ULong")[0] for k in range(101)]
    assert kept == [9] * 100 + [0]

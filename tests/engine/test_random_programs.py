"""Random programs over every PE unit, operand form and mask, against the model of an L1B."""

import random
import re
from collections import Counter

import numpy as np
import pytest

import vsm
from tests.model import inputs
from tests.model.alu import BLOCK_OPCODES, LANE_WISE
from tests.model.bench import GROUP, L2B, Bench, integers
from tests.model.l1b import L1B, SIZES, Invalid, input_count
from tests.model.numerics import REDUCTIONS

CONSTANTS = ["$l2bid", "$l1bid", "$mabid", "$peid", "$subpeid", "$msb1"]
FORWARDS = ["$aluf", "$mauf", "$lbf"]


class Writer:
    """Writes statements, most of which assemble. Addresses crowd at both ends of each memory."""

    def __init__(self, seed, collects):
        self.rng, self.collects = random.Random(seed), collects
        self.pick = self.rng.choice

    def maybe(self, text, chance):
        return text if self.rng.random() < chance else ""

    def memory(self, name, length):
        size, pick = SIZES[name], self.pick

        def address():
            return length * self.rng.randrange(-3, 8) % size

        listed = f"[{','.join(str(address()) for _ in range(4))}]"
        falling = f"[{','.join(str(length * k) for k in (6, 4, 2, 0))}]"
        stride = length * pick([0, 2, 3, size // 4 // length, size // 2 // length])
        body = pick([address(), *[f"{address()}v"] * 3, f"{address()}v{stride}", listed, falling])
        if name == "m" and self.maybe("t", 0.2):
            body = pick(["t", f"t{body}"])
        elif name in "mn":
            body = f"{body}{self.maybe(f'j{pick(range(4))}', 0.2)}"
        return f"${'l' * (length // 2)}{name}{body}"

    def source(self, suffixes=""):
        name = self.pick("rsmntf")
        if name == "f":
            operand = self.pick(FORWARDS)
        elif name == "t":
            operand = "$t"
        else:  # a memory has one read port
            operand = self.ports.setdefault(name, self.memory(name, self.pick([1, 2, 2, 4, 4])))
        return operand + self.maybe(suffixes, 0.25)

    def outputs(self, flags, lengths=(1, 2, 2, 4, 4)):
        found = []
        for name in self.rng.sample("rsmntk" if flags else "rsmnt", self.pick([1, 2, 3])):
            length = self.pick(lengths)
            if name in self.written or (name in "mn" and name in self.ports):
                continue
            self.written.add(name)
            if name in "tk":
                operand = "$t" if name == "t" else f"$omr{self.pick([1, 2, 15])}"
            elif name in "mn" and length < 4 and self.maybe("b", 0.1):
                operand = f"${'l' * (length - 1)}{name}b"
            else:
                operand = self.memory(name, length)
                self.ports.setdefault(name, operand)
            mismatch = name not in "tk" and (length == 4) != ("ll" in self.mask)
            suffix = ("p" if length == 4 else "t") * mismatch
            found.append(operand + self.maybe(self.mask + suffix, 0.6 * bool(self.mask)))
        return " ".join(found if found and self.maybe("x", 0.85) else ["$nowrite"])

    def flush(self):
        return self.maybe(self.mask, 0.25)

    def alu(self):
        name = self.pick(
            [
                self.maybe("u", 0.3) + self.pick(LANE_WISE),
                self.pick(LANE_WISE),
                self.pick(["lpassa", "spassa", "ixor", "sadd"]),
                self.pick(BLOCK_OPCODES),
                self.pick(["msl", "msr", "imm", "immu", "zero"]),
            ]
        )
        rounds = "r" * (name.removeprefix("u")[0] in "hs")
        operands = [self.source(rounds) for _ in range(input_count(name))]
        if name.startswith("imm"):
            operands, self.ports["m"] = [f'ui"{self.rng.getrandbits(32):#x}"'], "$r0"
        elif operands and self.maybe("x", 0.3):
            operands[0] = self.pick([*CONSTANTS, *["$mreadf"] * 6, *["$lbf"] * 3])
        return f"{name}{self.flush()} {' '.join(operands)} {self.outputs(True)}"

    def signed(self, suffix):
        return self.maybe("-", 0.3) + self.source(suffix)

    def arithmetic(self):
        prec = self.prec
        mode = "m" if prec == "g" else self.pick("vvm")
        op = self.pick(["fma", "mul"] if mode == "m" else ["fma", "mul", "add", "passa"])
        factor = "r" if prec == "h" else "e"
        operands = [self.signed(factor) for _ in range(2 if op in ("fma", "mul") else 1)]
        if mode == "m":
            operands = [f"$l{self.planes.pop()}", self.pick([self.signed(""), "$aluf"])]
        half = self.pick("ud") if prec == "d" and len(operands) == 2 else ""
        self.b = operands[1] if mode == "v" and len(operands) == 2 else None
        operands += [self.signed("e")] * (op in ("fma", "add"))
        name = f"{prec}{mode}{op}{half}{self.maybe('r', 0.3)}{self.flush()}"
        return f"{name} {' '.join(operands)} {self.outputs(True)}"

    def mwrite(self):
        two = self.maybe("l", 0.5 * (self.prec == "h"))
        source = self.b or self.pick([self.signed("r" if self.prec == "h" else "e"), "$aluf"])
        return f"{self.prec}mwrite {source} $l{two}{self.planes.pop()}{self.pick(range(16))}"

    def mread(self):
        matrix = f"$l{'l' * (self.prec == 'h')}{self.planes.pop()}{self.pick(range(16))}"
        return f"{self.prec}mread{self.flush()} {matrix} {self.outputs(False)}"

    def l1bm(self, rate, size):
        address = rate * self.rng.randrange(-2, 3) * (size if rate > 1 else 8) % 8192
        return f"${'l' * size}b{address + self.pick([0, 3, 7]) * (rate == 1 and address < 99)}"

    def form(self):
        name, rate = self.pick([("m", 4), ("m4", 16), ("d", 64)])
        shift = self.maybe(f"{self.rng.randrange(-17, 18):+}", 0.6 * (name == "d"))
        return name + shift, rate, 1 if name == "d" else self.pick([1, 2])

    def emit(self, turnaround=False):
        name, rate, size = self.form()
        if not turnaround and self.maybe("p", 0.25):
            name, rate = "p", 1
        source = f"${'l' * size}bi" if turnaround else self.l1bm(rate, size)
        outputs = self.outputs(False, [4] if size == 2 else [1, 2, 4])
        return f"l1bm{name}{self.flush()} {source} {outputs}"

    def collect(self):
        name, rate, size = self.form()
        if rate < 64 and self.maybe("r", 0.4):
            name = f"r{name[1:]}{self.pick(REDUCTIONS if size == 1 else ['ffadd', 'fmin', 'lbor'])}"
        elif rate < 64:
            name += f"@{self.pick(range(16))}"
        target = self.pick([self.l1bm(rate, size), f"${'l' * size}bi"])
        return f"l1bm{name} {self.source()} {target}"

    def statement(self):
        pick, wide = self.pick, self.maybe("ll", 0.4)
        entry = pick([0, 1, 1, 2, 2, 15, pick(range(16, 32))])
        if self.maybe("x", 0.08):
            targets = "".join(self.rng.sample("rstmnk", pick(range(7))))
            return pick(["nop", "nop/2", *[f"mask{wide}{targets} {entry}"] * 3])
        self.mask = pick(["", "", f"/${wide}imr{entry}", f"/{wide}{pick(range(16)):04b}"])
        self.ports, self.written, self.b = {}, set(), None
        self.prec, self.planes = pick("dfgh"), self.rng.sample("xy", 2)
        if self.collects:
            turn = [lambda: self.emit(turnaround=True)]
            units = pick([[self.collect], [self.emit], turn, [self.collect, *turn], []])
            units += [self.alu] * (not units or pick([0, 0, 1]))
        else:
            matrix = [self.arithmetic, self.mwrite, self.mread]
            units = [each for each in matrix if self.maybe("x", 0.45)][:2]
            units += [self.alu] * (not units or pick([0, 1, 1, 1]))
            units += [self.emit] * pick([0, 0, 1])
        parts = [unit() for unit in units] + ["noforward"] * pick([0] * 7 + [1])
        return "; ".join(self.rng.sample(parts, len(parts)))


def fill(rng, bench, model):
    def hard(shape):
        halves = inputs.lanes(rng, 16, (*shape, 2)).view(np.uint32)[..., 0]
        return inputs.mix(rng, shape, halves, inputs.lanes(rng, 32, shape))

    for name, size in SIZES.items():
        bench[name][...] = np.resize(hard((1021,)), (size, len(model.mabs), 4))
        columns = bench[name].reshape(size, -1).T.tolist()
        model.memory[name] = dict(zip(model.pes, columns, strict=True))
    bench["b"][...] = np.resize(hard((1021,)), 2 * 8192)
    model.l1bm = integers(bench["b"].reshape(-1, 2))


def assert_same(bench, model, text):
    for name in SIZES:
        columns = bench[name].reshape(SIZES[name], -1).T.tolist()
        assert bool(columns == list(model.memory[name].values())), f"${name} after\n{text}"

    def flat(nested):
        return [value for cycle in nested for mab in cycle for value in mab]

    assert flat(bench.take("t")) == [model.t[at] for at in model.lanes], text
    for entry in 1, 2, 15:
        assert flat(bench.flags(entry)) == [model.masks[entry, *at] for at in model.lanes], text
    for name in "mn":
        assert bench[name + "b"].ravel().tolist() == [model.base[name, *at] for at in model.pes], (
            text
        )
    for name, values in model.forward.items():
        for at, bus in zip(model.lanes, flat(bench.take(name[1:])), strict=True):
            assert at[:2] in model.invalid.get(name, ()) or bus == values()[at], f"{name}\n{text}"
    for name in "xy":
        rows = integers(np.moveaxis(bench[name].reshape(16, 2, -1, 4), (2, 1), (0, 3)))
        assert rows == [model.planes[name, m] for m in model.mabs], text
    assert bool(integers(bench["b"].reshape(-1, 2)) == model.l1bm), f"L1BM after\n{text}"


def compare(seed, mabs, pieces):
    """Runs a program piece by piece. Its last line, if there is one to be had, must fault."""
    writer, bench = Writer(seed, len(mabs) == 16), Bench(mabs)
    model, text, seen = L1B(2 * GROUP + L2B, 5, mabs), "", Counter()
    fill(inputs.seeded(seed), bench, model)
    setting = "mask 0"
    for number, length in enumerate(pieces, 1):
        lines, faults = [setting], False
        while len(lines) <= length and not faults:
            line = writer.statement()
            try:
                vsm.assemble(line, check=False)
                model.run(line)
            except vsm.AssemblyError:
                seen["rejected"] += 1
                continue
            except Invalid:
                if not (faults := number == len(pieces)):
                    continue
            lines.append(line)
            setting = line if line.startswith("mask") else setting
        text += "\n".join(lines) + "\n"
        if faults:
            with pytest.raises(vsm.RunError) as caught:
                bench.run("\n".join(lines))
            assert caught.value.diagnostics[0].line == len(lines), text
        else:
            try:
                bench.run("\n".join(lines))
            except vsm.RunError as error:  # in a MAB that the model leaves out
                assert int(re.search(r"first in n\dc\db\dm(\d+)", str(error))[1]) not in mabs
                break
            assert_same(bench, model, text)
    assert seen["rejected"] < 3 * sum(pieces)


@pytest.mark.parametrize("seed", range(5 * len(inputs.ROUNDS)))
def test_the_units_of_a_mab(each_engine, seed):
    compare(f"{each_engine} {seed}", (6, 13)[: 1 + seed % 2], [1, 1, 2, 3, 5, 8] * 3 + [12])


@pytest.mark.parametrize("seed", range(2 * len(inputs.ROUNDS)))
def test_transfers_and_the_turnaround_register(each_engine, seed):
    compare(f"{each_engine} {seed}", tuple(range(16)), [1, 4, 8, 8, 8, 8, 4])

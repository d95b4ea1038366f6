"""Random VSM that uses every unit, crowded into few addresses so that statements interact."""

import random

from hypothesis import strategies as st

import vsm
from vsm import arch

seeds = st.integers(0, 2**32).map(random.Random)
PRODUCERS = {"alu": "$aluf", "mau": "$mauf", "emit": "$lbf", "mread": "$mreadf"}
CONSTANTS = ["$peid", "$subpeid", "$mabid", "$l1bid", "$l2bid", "$msb1"]
UNITS = ["alu"] * 5 + ["mau"] * 4 + ["emit", "collect"] * 2 + ["mwrite", "mread", "l2bm", "darw"]
TURNAROUNDS = {"l1bmm@": "l1bmm", "l1bmr": "l1bmm", "l1bmm4@": "l1bmm4", "l1bmr4": "l1bmm4"}


def opcodes(unit):
    return [each for found in arch.OPCODES.values() for each in found if each.unit == unit]


def by_name(unit):
    """So that an operation with many spellings is no likelier than the others."""
    groups = {}
    for each in opcodes(unit):
        groups.setdefault(id(each.row), []).append(each)
    return list(groups.values())


OPCODES = {unit: by_name(unit) for unit in (*arch.WORKING_UNITS, arch.MV)}


class Generator:
    """Each program favours a few units and features, so that rare ones meet often."""

    def __init__(self, chance, *, faults=False, lists=True, spread=1):
        self.chance = chance
        self.faults = faults
        self.lists = lists
        self.spread = spread
        self.units = chance.sample(UNITS, chance.choice([3, 6, len(UNITS)]))
        self.oddness = chance.choice([0.0, 0.05, 0.15])
        self.memories = chance.sample("rsmn", chance.choice([2, 4]))
        self.strides = chance.choice([[""], ["v"], ["", "v", "v", "v8"]])
        self.filled = set()
        self.turnaround = None
        self.tags = set()
        self.mask = None

    def pick(self, *options):
        return self.chance.choice(options)

    def odd(self, factor=1):
        return self.chance.random() < factor * self.oddness

    def address(self, step, count=3):
        return step * self.chance.randrange(count * self.spread)

    def memory(self, length=None):
        if self.chance.random() < 0.1:
            return "$t", 4
        length = length or self.pick(2, 2, 2, 2, 4, 1)
        place = self.chance.choice(self.memories)
        addresses = f"{self.address(length if self.odd(3) else 8)}{self.pick(*self.strides)}"
        if self.lists and self.odd():
            addresses = f"[{','.join(str(self.address(length, 6)) for _ in range(4))}]"
        if place == "m" and self.odd():
            place = "mt"
        elif place in "mn" and self.odd():
            addresses += f"j{self.chance.randrange(4)}"
        return f"${arch.PREFIXES[length]}{place}{addresses}", length

    def source(self, first_of_alu=False):
        registers = set(self.filled)
        if self.odd():
            registers |= {"$lbf", "$mreadf", *(["$aluf", "$mauf"] * self.faults)}
        registers = sorted(registers - (set() if first_of_alu else {"$mreadf"}))
        if registers and self.chance.random() < 0.3:
            return self.chance.choice(registers)
        if first_of_alu and self.chance.random() < 0.1:
            return self.chance.choice(CONSTANTS)
        return self.memory()[0]

    def outputs(self, flags=False, length=None):
        if self.chance.random() < 0.15:
            return "$nowrite"
        found = [self.memory(length) for _ in range(self.pick(1, 1, 1, 2))]
        if flags and self.odd(2):
            found.append((f"$omr{self.pick(1, 2)}", None))
        if self.odd(0.3) and not length:
            found.append((self.pick("$mb", "$lmb", "$nb", "$lnb"), 1))
        return " ".join(text + self.write_mask(text, words) for text, words in found)

    def write_mask(self, text, length):
        if not self.mask or self.chance.random() < 0.3:
            return ""
        wide = "ll" in self.mask
        agrees = text == "$t" or length is None or wide == (length == 4)
        return f"/{self.mask}{'' if agrees else 't' if wide else 'p'}"

    def flush(self):
        return f"/{self.mask}" if self.mask and self.chance.random() < 0.2 else ""

    def opcode(self, unit):
        return self.chance.choice(self.chance.choice(OPCODES[unit]))

    def alu(self):
        opcode = (
            self.opcode(arch.ALU)
            if self.chance.random() < 0.7
            else arch.opcode(self.pick("lpassa", "imm", "gbfn"))
        )
        head = opcode.mnemonic + f"/{self.pick(6, 7, 8, 9)}" * (opcode.row["iselb"] == "bits")
        rounds = opcode.precision in ("h", "s")
        inputs = [
            self.source(k == 0) + "r" * (rounds and self.odd())
            for k in range(int(opcode.row["inputs"]))
        ]
        if opcode.name.startswith("imm"):
            inputs = [self.pick(f'ui"{self.chance.getrandbits(32)}"', 'f"1.5"', 'i"4"', 'h"-2"')]
        return " ".join([head + self.flush(), *inputs, self.outputs(flags=True)])

    def mau_source(self, opcode, port):
        if port == "M":
            return self.pick("$lx", "$ly")
        suffix = "r" if opcode.precision == "h" and port != "c" else "e"
        converts = self.odd() and not (port == "a" and "M" in opcode.row["ports"])
        return "-" * self.odd(2) + self.source() + suffix * converts

    def mau(self):
        opcode = self.opcode(arch.MAU)
        inputs = [self.mau_source(opcode, port) for port in opcode.row["ports"]]
        return " ".join([opcode.mnemonic + self.flush(), *inputs, self.outputs(flags=True)])

    def matrix(self, two):
        return f"${'ll' if two else 'l'}{self.pick('x', 'y')}{self.chance.randrange(16)}"

    def mwrite(self):
        opcode = self.opcode(arch.MWRITE)
        two = opcode.precision == "h" and self.pick(False, True)
        return f"{opcode.mnemonic} {self.mau_source(opcode, 'b')} {self.matrix(two)}"

    def mread(self):
        opcode = self.opcode(arch.MREAD)
        matrix = self.matrix(opcode.precision == "h")
        return f"{opcode.mnemonic}{self.flush()} {matrix} {self.outputs()}"

    def l1bm_head(self, opcode):
        shift = self.pick("", "+1", "-3") * (opcode.name == "l1bmd")
        head = opcode.mnemonic + shift + str(self.chance.randrange(16)) * opcode.name.endswith("@")
        two = opcode.row["wide"] == "yes" and self.pick(False, False, True)
        return head, "$llb" if two else "$lb", self.address(max(int(opcode.row["rate"]) * 2, 16))

    def emit(self):
        head, side, address = self.l1bm_head(self.opcode(arch.EMIT))
        if self.turnaround and self.chance.random() < 0.6:
            (head, side), address = self.turnaround, "i"
        outputs = self.outputs(length=4 if side == "$llb" else None)
        return f"{head}{self.flush()} {side}{address} {outputs}"

    def collect(self):
        opcode = self.opcode(arch.COLLECT)
        while opcode.precision == "d" and opcode.rounds:
            opcode = self.opcode(arch.COLLECT)
        head, side, address = self.l1bm_head(opcode)
        self.sent = TURNAROUNDS.get(opcode.name, head), side
        source = self.source() + "e" * (opcode.precision == "f" and self.odd(2))
        return f"{head} {source} {side}{self.pick(address, address, 'i')}"

    def l2bm(self):
        opcode = self.opcode(arch.L2BM)
        row, (base, free) = opcode.row, (self.chance.randrange(8), self.chance.randrange(7))
        sets = {"one": f"@{base}", "required": f"@{base}/{free}", "none": ""}
        head = opcode.mnemonic + sets.get(row["set"], self.pick("", f"@{base}/{free}"))
        if row["agent"] == "DARS":
            return f"{head} $lc{self.address(64)}@.{self.pick(0, 1)} $dar{self.address(2)}"
        sides = (
            f"$l{row[side]}{self.address(max(int(row[side + '_rate']), 32))}"
            for side in ("source", "destination")
        )
        return " ".join([head, *sides])

    def darw(self):
        return "l2bmdarw"

    def move(self):
        opcode = self.opcode(arch.MV)
        if "source" not in opcode.row:
            return "mvnop"
        tag = self.pick(0, 0, 1, 2)
        tag = 0 if tag in self.tags else tag
        group, sides, parameters = self.chance.randrange(4), [], f"n{self.pick(64, 128)}"
        for pattern in opcode.row["source"], opcode.row["destination"]:
            name = {"c": "lc", "d": "di" if self.odd(2) else "d"}.get(pattern[0], "p")
            group = group if opcode.reduction else self.chance.randrange(4)
            position = pattern[1:].replace("G", str(group)).replace("L", self.pick("0", "1"))
            sides.append(f"${name}{self.address(1 if name == 'di' else 64)}{position}")
            parameters += self.pick("", "nd2") * (name == "di")
        self.tag = tag
        parameters += f"i0{tag}" * bool(tag) + self.pick("", "p2")
        return f"{opcode.mnemonic}/{parameters} {' '.join(sides)}"

    def location(self):
        group = self.pick("n0", "n3", "n0c0b0", "n1c1b5", "n2b3")
        return group + self.pick("m0", "m9", "") + self.pick("p0", "p2", "")

    def debug(self):
        target = self.pick(
            *(f"$l{each}{self.address(8)}" for each in [*self.memories, "b", "c"]), "$llt"
        )
        if self.pick(False, True):
            return f"d get {target}{self.pick('n0c0b0m0', 'n1c1b5m9', 'n0c1b2m3p1')} 2"
        words = 4 if target == "$llt" else 2
        payload = "".join(f"{self.chance.getrandbits(64):016x}" for _ in range(words))
        return f"d set {target}{self.pick('', 'p1', self.location())} 2 {payload}"

    def setting(self):
        targets = self.pick("", "r", "smk", "rstmnk")
        return f"mask{self.pick('', 'll')}{targets} {self.pick(0, 1, 2, 26)}"

    def step(self):
        self.mask = None
        if self.odd(2):
            wide = "ll" * self.pick(0, 0, 1)
            self.mask = self.pick(
                f"{wide}{self.chance.getrandbits(4):04b}", f"${wide}imr{self.pick(1, 2)}"
            )
        self.chosen = [self.chance.choice(self.units) for _ in range(self.pick(1, 1, 1, 2, 3))]
        parts = [getattr(self, unit)() for unit in self.chosen] + ["noforward"] * self.odd()
        if self.tags and self.chance.random() < 0.3:
            parts.append(f"wait i0{min(self.tags)}")
        return "; ".join(parts)

    def line(self, before=""):
        """A line that is legal after the lines `before`, given enough nops."""
        while True:
            self.tag, self.chosen = 0, []
            kind = self.step
            if "l2bm" in self.units and self.chance.random() < 0.15:
                kind = self.move
            elif self.odd():
                kind = self.pick(self.debug, self.debug, self.setting, lambda: "nop")
            text = kind()
            found = {each.code for each in vsm.check(f"{before}nop\n{text}")}
            # Only programs that may go wrong hold forms whose verdict is unknown.
            if all(code[0] in "HW" for code in found) and (self.faults or "W9" not in found):
                break
        self.tags |= {self.tag} - {0}
        if "wait" in text:
            self.tags.remove(min(self.tags))
        if self.chosen and "noforward" not in text:
            self.filled = {PRODUCERS[unit] for unit in self.chosen if unit in PRODUCERS}
            self.turnaround = self.sent if "collect" in self.chosen else self.turnaround
        return text

    def lines(self, count):
        """A program in its sequential meaning: nops are missing."""
        found = []
        for _ in range(count):
            found.append(self.line("".join(f"{each}\nnop\n" for each in found)))
        return found

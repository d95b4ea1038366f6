"""One L1B, run from source text a PE and a cycle at a time. It shares no code with the package."""

import re
from collections import defaultdict
from functools import cache, partial

from tests.model import alu, mau
from tests.model.alu import FLOAT, put, take
from tests.model.numerics import BITS, D, F, H, l1bm_fadd, narrow, reduce_lane, widen

LONG = 1 << 64
CYCLES = range(4)
SIZES = {"r": 512, "s": 512, "m": 4096, "n": 4096}
_MEMORY = re.compile(r"\$(l*)([rsmn])(t?)(?:\[(.*)\]|(\d*)(v(\d*))?)(?:j(\d))?")
_INPUT = re.compile(r"(-?)(\$.*?)([er]?)")
_MASK = re.compile(r"(?:(ll)?([01]{4})|\$(ll)?imr(\d+))[tp]?")
_ARITHMETIC = re.compile(r"([dfgh])([vm])(fma|mul|add|passa)([ud]?)(r?)")
_TRANSFER = re.compile(r"l1bm([pmdr])(4?)(?:@(\d+)|([+-]\d+)|([a-z]+))?")


class Invalid(Exception):
    """The step would store an invalid value. Nothing has changed."""


def selection(text):
    wide, pattern, wide_entry, entry = _MASK.fullmatch(text).groups()
    return 16 + int(pattern, 2) if pattern else int(entry), bool(wide or wide_entry)


def enable(flags, wide):
    w = 32 if wide else 16
    return put([(1 << w) - 1 if flags >> (3 - k) & 1 else 0 for k in range(4)], w) | (
        0 if wide else LONG - 1
    )


def reduced(op, widens, buses):
    """The tree of an L1BM reduction over 4 or 16 MABs."""
    prec, name = op[0], op[1:]
    rounds = name in ("faddr", "maxr", "minr")
    name = name[:-1] if rounds else name
    if prec == "h":
        prec, widens, rounds = "f", True, True
    w, out = BITS[prec], []
    for xs in zip(
        *(take(b, 16, 4) if widens else take(b, w, 128 // w) for b in buses), strict=True
    ):
        if name == "fadd":
            out.append(l1bm_fadd(prec, xs, widens, rounds))
        else:
            z = reduce_lane(name, prec, [widen(H, F, x, keep=True) if widens else x for x in xs])
            out.append(narrow(z) if rounds else z)
    return put(out, 16 if rounds else w)


class L1B:
    """Values are {(cycle, MAB, PE): bus}. The (cycle, MAB) of invalid ones are kept beside them."""

    def __init__(self, l2b, l1b, mabs):
        self.ids, self.mabs = {"$l2bid": l2b, "$l1bid": l1b}, mabs
        self.pes = [(m, p) for m in mabs for p in range(4)]
        self.lanes = [(c, m, p) for c in CYCLES for m, p in self.pes]
        self.everywhere = {(c, m) for c in CYCLES for m in mabs}
        self.memory = {}  # [letter][MAB, PE][word]
        self.l1bm = [0] * 8192
        self.t, self.base, self.masks = defaultdict(int), defaultdict(int), defaultdict(int)
        self.planes = {(name, m): mau.new_plane() for name in "xy" for m in mabs}
        self.forward = dict.fromkeys(
            ["$aluf", "$mauf", "$lbf", "$mreadf"], lambda: defaultdict(int)
        )
        self.invalid = {"$aluf": self.everywhere, "$mauf": self.everywhere}
        self.high, self.low, self.mode = defaultdict(int), defaultdict(int), ("m", 1, 0)
        self.setting = "", (0, False)

    def flags(self, entry, c, m, p):
        if 0 < entry < 16:
            return self.masks[entry, c, m, p]
        return 15 if entry == 0 or entry >> (3 - c) & 1 else 0

    def locate(self, operand, c, m, p):
        """The words of a memory, the first address and the length."""
        prefix, name, t, listed, start, v, stride, j = _MEMORY.fullmatch(operand).groups()
        length = 1 << len(prefix)
        if listed:
            a = int(listed.split(",")[c])
        else:
            a = int(start or 0) + c * (int(stride or length) if v else 0)
        a += self.base[name, m, p]
        a += take(self.t[c, m, p], 32, 2)[1] if t else 0
        a += length if j and p <= int(j) else 0
        return self.memory[name][m, p], a % SIZES[name] // length * length, length

    def bus(self, operand, w, c, m, p):
        constants = {"$mabid": m, "$peid": 4 * m + p, "$subpeid": p, "$msb1": 1 << (w - 1)}
        if operand in constants or operand in self.ids:
            return put([(constants | self.ids)[operand]] * (128 // w), w)
        if operand in self.forward:
            return self.forward[operand]()[c, m, p]
        if operand in ("$t", "$lt", "$llt"):
            return self.t[c, m, p]
        words, a, length = self.locate(operand, c, m, p)
        return put(words[a : a + length], 32)

    def read(self, text, f, n, at):
        """The elements of an MAU input."""
        sign, operand, convert = _INPUT.fullmatch(text).groups()
        return mau.operand(self.bus(operand, 64, *at), f, n, bool(sign), convert)

    def alu(self, name, bits, inputs, c, m):
        """The (bus, flags) of the four PEs."""
        if name in ("zero", "imm", "immu"):
            word = int(inputs[0].split('"')[1], 0) if inputs else 0
            return [(put([word, 0 if name == "immu" else word] * 2, 32), 0)] * 4
        u, prec, op = ("", "l", name) if name[0] == "m" else re.match("(u?)(.)(.*)", name).groups()

        def port(text):
            _, operand, convert = _INPUT.fullmatch(text).groups()
            buses = [self.bus(operand, BITS[prec], c, m, p) for p in range(4)]
            return list(map(alu.round_input, buses)) if convert else buses

        xs, ys = port(inputs[0]), port(inputs[-1])
        if op in ("msl", "msr"):
            return [(xs[(p + (1 if op == "msr" else -1)) % 4] // LONG * LONG, 0) for p in range(4)]
        if op in ("bfn", "bfe"):
            return [(bus, 0) for bus in alu.block_op(prec, xs, bits, op == "bfe")]
        return [alu.alu(op, prec, bool(u), x, y) for x, y in zip(xs, ys, strict=True)]

    def arithmetic(self, name, inputs, spoiled, c, m):
        prec, mode, op, half, r = _ARITHMETIC.fullmatch(name).groups()
        f, n = FLOAT[prec], mau.SIZE[prec] // 4

        def port(text, f, n):
            return [self.read(text, f, n, (c, m, p)) for p in range(4)]

        cs = port(inputs[-1], D if prec == "d" else F, n) if op in ("fma", "add") else None
        if mode == "v":
            a, b = port(inputs[0], f, n), port(inputs[1], f, n) if op in ("fma", "mul") else None
            return [
                mau.vector_op(prec, p, a[p], b and b[p], cs and cs[p], half, bool(r))
                for p in range(4)
            ]
        plane, xs = self.planes[inputs[0][-1], m], port(inputs[1], f, 1 if prec == "f" else n)
        used = [i for i in range(4 * n) if not mau.idle(half, i // n)]
        rows = [mau.logical_row(plane, prec, i)[:: 2 if prec == "f" else 1] for i in used]
        if not all(mau.is_block(prec, row) for row in [*rows, [x for each in xs for x in each]]):
            spoiled.add((c, m))
        return mau.matrix_op(prec, plane, xs, cs, half, bool(r))

    def transposed(self, planes, name, prec, column):
        return {
            (c, m, p): bus
            for c, m in self.everywhere
            for p, bus in enumerate(mau.mread(planes[name, m], prec, column, c))
        }

    def emit(self, name, source):
        if source[-1] == "i":
            kind, size, shift = self.mode
            found = {}
            for c, m, p in self.lanes:
                t = p + {"m": 0, "m4": 4 * size * (m // 4), "d": 4 * ((m - shift) % 16)}[kind]
                found[c, m, p] = self.high[c, t] * LONG + self.low[c, t]
            return found
        kind, four, _, shift, _ = _TRANSFER.fullmatch(name).groups()
        size, a, found = source.count("l"), int(source.partition("b")[2]), {}
        for c, m, p in self.lanes:
            x = (
                a
                + {
                    "p": c,
                    "m": 4 * size * c + p,
                    "m4": 16 * size * c + 4 * size * (m // 4) + p,
                    "d": 64 * c + 4 * ((m - int(shift or 0)) % 16) + p,
                }[kind + four]
            )
            found[c, m, p] = self.l1bm[x % 8192] * LONG + self.l1bm[(x + 4) % 8192] * (size - 1)
        return found

    def collect(self, name, source, target, updates):
        """The writes of a transfer to L1BM, as (container, key, value), and its mode."""
        kind, four, mab, shift, op = _TRANSFER.fullmatch(name).groups()
        _, operand, convert = _INPUT.fullmatch(source).groups()
        size, shift, writes = target.count("l"), int(shift or 0) % 16, []
        streams = 16 if kind == "d" else 4 if four else 1
        for c, k, p in ((c, k, p) for c in CYCLES for k in range(streams) for p in range(4)):
            mabs = range(16 // streams * k, 16 // streams * (k + 1))
            mabs = [mabs[int(mab) % len(mabs)]] if mab else mabs
            if any((c, m) in self.invalid.get(operand, ()) for m in mabs):
                raise Invalid
            buses = [self.bus(operand, 64, c, m, p) for m in mabs]
            value = divmod(reduced(op, bool(convert), buses) if op else buses[0], LONG)
            for half, plane in enumerate([self.high, self.low][:size]):
                if updates:
                    writes.append((plane, (c, 4 * size * k + p), value[half]))
                if target[-1] != "i":
                    x = 4 * size * (streams * c + (k + shift) % streams) + 4 * half + p
                    writes.append((self.l1bm, (int(target.split("b")[1]) + x) % 8192, value[half]))
        return writes, ("d" if kind == "d" else "m" + four, size, shift)

    def stores(self, output, mask, buses, flags, spoiled):
        """Yields (container, key, value, bits that are written)."""
        entry, wide = mask
        for at in self.lanes:
            c, m, p = at
            on = self.flags(entry, *at)
            bus, bits = buses[at], enable(on, wide)
            if output.startswith("$omr"):
                yield (
                    self.masks,
                    (int(output[4:]), *at),
                    flags[at] & on * ((c, m) not in spoiled),
                    15,
                )
                continue
            if output in ("$t", "$lt", "$llt"):
                found = [(self.t, at, bus, bits if on else 0)]
            elif output[-1] == "b":
                shift = 64 if output[1] == "l" else 96
                found = [(self.base, (output[-2], m, p), bus >> shift, bits >> shift & 0xFFF)]
            else:
                words, a, length = self.locate(output, *at)
                pairs = zip(take(bus, 32, length), take(bits, 32, length), strict=True)
                found = [(words, a + k, *pair) for k, pair in enumerate(pairs)]
            if (c, m) in spoiled and any(each[-1] for each in found):
                raise Invalid
            yield from found

    def hidden_column(self, write, arithmetic):
        """Plane, precision and column of the transposed read that a step does unasked."""
        if write and arithmetic:
            name, inputs = arithmetic
            factor = inputs[name[1] == "m"]
            adds = "fma" in name or "add" in name
            column = 8 * (factor[0] == "-") + 4 * (adds and inputs[-1][0] == "-")
            column += 2 * ("add" in name or "passa" in name) + (not adds)
            return "x" if "y" in write[1] else "y", name[0], column
        if write:
            return "x" if "y" in write[1] else "y", write[0][0], 0
        if arithmetic:
            return "x" if arithmetic[1][0] == "$ly" else "y", arithmetic[0][0], 0
        return "y", "d", 0

    def run(self, line):
        if found := re.fullmatch(r"mask(l*)([rstmnk]*) (\d+)", line):
            self.setting = found[2], (int(found[3]), found[1] == "ll")
            return
        if line.startswith("nop"):
            return
        updates = "noforward" not in line
        suspended = bool(re.search(r"/(\$|ll|[01]{4})", line))
        invalid = {"$aluf": self.everywhere, "$mauf": self.everywhere}
        forward = dict.fromkeys(invalid, lambda: defaultdict(int))
        writes, rows, plain, mode = [], [], [], None
        write = arithmetic = turned = None
        for head, *operands in (part.split() for part in line.split(";") if "nofor" not in part):
            name, *suffixes = head.split("/")
            bits = int(suffixes.pop(0)) if re.fullmatch("u?hbf.", name) else 9
            count, unit, flags = input_count(name), None, None
            inputs, outputs = operands[:count], operands[count:]
            names = [_INPUT.fullmatch(each)[2] for each in inputs if "$" in each]
            spoiled = set().union(*(self.invalid.get(each, ()) for each in names))
            if name[1:] == "mwrite":
                if spoiled:
                    raise Invalid
                write, f, two = (name, outputs[0]), FLOAT[name[0]], outputs[0][2] == "l"
                n, w = (1 + two) * 64 // BITS[name[0]], BITS[name[0]]
                plane, row = re.search(r"([xy])(\d+)", outputs[0]).groups()
                for c, m in sorted(self.everywhere):
                    buses = [put(self.read(inputs[0], f, n, (c, m, p)), w) for p in range(4)]
                    rows.append((self.planes[plane, m], name[0], int(row), c, buses, two))
            elif name[1:] == "mread":
                plane, column = re.search(r"([xy])(\d+)", inputs[0]).groups()
                unit, buses = "$mreadf", self.transposed(self.planes, plane, name[0], int(column))
            elif name.startswith("l1bm") and re.fullmatch(r"\$l+b(i|\d+)", inputs[0]):
                unit, buses, turned = "$lbf", self.emit(name, inputs[0]), inputs[0][-1] == "i"
            elif name.startswith("l1bm"):
                plain, mode = self.collect(name, inputs[0], outputs[0], updates)
            else:
                unit, compute = "$aluf", partial(self.alu, name, bits, inputs)
                if _ARITHMETIC.fullmatch(name):
                    unit, compute = "$mauf", partial(self.arithmetic, name, inputs, spoiled)
                    arithmetic = name, inputs
                buses, flags = {}, {}
                for c, m in self.everywhere:
                    for p, pair in enumerate(compute(c, m)):
                        buses[c, m, p], flags[c, m, p] = pair
                invalid[unit] = spoiled
            if unit is None:
                continue
            for entry, wide in map(selection, suffixes):
                buses = {
                    at: bus & enable(self.flags(entry, *at), wide) for at, bus in buses.items()
                }
            forward[unit] = lambda buses=buses: buses
            for output, _, mask in (each.partition("/") for each in outputs if each != "$nowrite"):
                letter = "k" if "omr" in output else output.lstrip("$l")[0]
                masked = letter in self.setting[0] and not suspended
                chosen = selection(mask) if mask else self.setting[1] if masked else (0, False)
                writes += self.stores(output, chosen, buses, flags, spoiled)
        if "$lbf" not in forward:
            hidden = self.emit(*(("l1bmm", "$lbi") if mode else ("l1bmp", "$lb0")))
            forward["$lbf"] = lambda: hidden
        if "$mreadf" not in forward:
            planes = {key: list(plane) for key, plane in self.planes.items()}
            where = self.hidden_column(write, arithmetic)
            forward["$mreadf"] = cache(partial(self.transposed, planes, *where))
        if turned and not mode and updates:
            plain, mode = self.collect("l1bmm@0", "$lbf", "$lbi", updates)
        # Every read is done; only now does anything change.
        for container, key, value, bits in writes:
            container[key] = container[key] & ~bits | value & bits
        for container, key, value in plain:
            container[key] = value
        for arguments in rows:
            mau.mwrite(*arguments)
        if updates:
            self.forward, self.invalid, self.mode = forward, invalid, mode or self.mode


BINARY = [
    *("add", "sub", "and", "or", "xor", "lsl", "lsr", "bsl", "bsr", "max", "min", "packbit"),
    *("relu", "relu0", "relu1", "relu2", "relu3", "lrelud", "lreluo", "ilrelud"),
]


def input_count(name):
    if found := _ARITHMETIC.fullmatch(name):
        return {"fma": 3, "mul": 2, "add": 2, "passa": 1}[found[3]]
    return 0 if name == "zero" else 2 if name.removeprefix("u")[1:] in BINARY else 1

"""Times a pseudo-single product from DRAM to DRAM, laid out by hand, on a new machine each time.

    python benchmarks/gemm.py M K N [--engine E] [--threads T] [--runs R]

M is a multiple of 128, K of 8 and N of 1024; M and N are at most 3072. Each L2B takes M/8 rows of
the result, and each of its 128 MABs N/1024 blocks of 8 columns. The sums stay in the PEs, and
change between LM0 and LM1 with each block of 8 along K. A block of B is the matrix, and the rows
of A pass by. Three blocks along K are under way at once: one comes from DRAM, one goes down to
L1BM, and one is multiplied.
"""

import argparse
import time
import zlib
from statistics import median

import numpy as np

import vsm

AT_A, AT_B, AT_C = 0, 1 << 24, 1 << 25


class Product:
    def __init__(self, m, k, n):
        self.rows, self.blocks, self.depth = m // 8, n // 1024, k // 8
        self.size_a, self.size_b = 4 * self.rows, 4 * n  # long words of one block along K
        self.vectors = self.rows * self.blocks // 4  # of sums in a PE

    def fetch(self, k):
        """B goes to every L2BM, and each gets its own rows of A."""
        a, b = self.size_a, self.size_b
        c = k % 2 * (a + b)
        yield f"mvb/n{b}i03 $d{AT_B + k * b // 4} $lc{c + a}"
        yield f"mvp/n{a} $d{AT_A + 2 * k * a} $lc{c}@.0"
        yield f"mvp/n{a}i01 $d{AT_A + (2 * k + 1) * a} $lc{c}@.1"

    def descend(self, k):
        """B is dealt out over the L1Bs, and A goes to all."""
        c, b = k % 2 * (self.size_a + self.size_b), k % 2 * 4096
        for i in range(self.size_b // 256):
            yield f"l2bmd $lc{c + self.size_a + 256 * i} $lb{b + 2048 + 32 * i}"
        for i in range(self.size_a // 64):
            yield f"l2bmb $lc{c + 64 * i} $lb{b + 64 * i}"

    def multiply(self, k):
        """Pairs of a load and the MAU expression that uses it two steps later, after `gbfn`."""
        b, (old, new) = k % 2 * 4096, "mn" if k % 2 else "nm"
        for j in range(self.blocks):
            for half in 0, 1:
                load = f"l1bmd $lb{b + 2048 + 512 * j + 256 * half} $nowrite"
                yield load, f"gmwrite $aluf $lx{4 * half}"
            for row in range(0, self.rows, 4):
                at = 2 * (j * self.rows + row)
                use = f"gmfma $lx $aluf $l{old}{at}v" if k else "gmmul $lx $aluf"
                yield f"l1bmm $lb{b + 4 * row} $nowrite", f"{use} $l{new}{at}v"

    def store(self):
        sums = "mn"[(self.depth - 1) % 2]
        for t in range(self.vectors):
            c, tag = t % 2 * 2048, f"i0{4 + t % 2}"
            yield from (f"l1bmd $l{sums}{8 * t}v $lb0", "nop/3")
            if t >= 2:
                yield f"nop; wait {tag}"
            yield from (f"l2bmd $lb{32 * i} $lc{c + 256 * i}" for i in range(8))
            yield "nop/2"
            yield f"mvp/n2048 $lc{c}@.0 $d{AT_C + 4096 * t}"
            yield f"mvp/n2048{tag} $lc{c}@.1 $d{AT_C + 4096 * t + 2048}"
        yield from ("nop; wait i04", "nop; wait i05")

    def lines(self):
        waiting = [None, None]

        def step(load, use, *others):
            due, converts = waiting.pop(0), waiting[0]
            waiting.append(use)
            return "; ".join(filter(None, (load, converts and "gbfn $lbf $nowrite", due, *others)))

        yield from (*self.fetch(0), "nop; wait i03", "nop; wait i01")
        yield from (*self.fetch(1), *self.descend(0), "nop/2")
        for k in range(self.depth):
            beside = ["wait i03", "wait i01", *self.descend(k + 1)] if k + 1 < self.depth else []
            pairs = list(self.multiply(k))
            assert len(beside) + 2 <= len(pairs), "too few rows to hide the transfers behind"
            for i, pair in enumerate(pairs):
                yield step(*pair, *beside[i : i + 1])
                if i == 1 and k + 2 < self.depth:
                    yield from self.fetch(k + 2)
        yield from (step(None, None), step(None, None), "nop/2", *self.store())

    def write(self, machine, a, b):
        a = a.reshape(4, 2, self.rows, self.depth, 8).transpose(0, 3, 1, 2, 4).reshape(4, -1)
        b = b.reshape(self.depth, 4, 2, self.blocks, 8, 16, 8).transpose(0, 4, 3, 6, 5, 1, 2)
        b = b.reshape(self.depth, 8, -1, 16).transpose(0, 2, 1, 3)  # from L1BM's order to L2BM's
        b = b.reshape(-1, 4, 32).transpose(1, 0, 2).reshape(4, -1)
        for group in range(4):
            machine.set("DRAM", AT_A, a[group], at=f"n{group}", dtype="Float")
            machine.set("DRAM", AT_B, b[group], at=f"n{group}", dtype="Float")

    def read(self, machine):
        c = machine.get("DRAM", AT_C, 8192 * self.vectors, dtype="Float")
        c = c.reshape(4, self.vectors, 2, 32, 8, 16).transpose(0, 2, 1, 4, 3, 5)
        c = c.reshape(8, self.blocks, self.rows // 4, 8, 4, 16, 8).transpose(0, 2, 4, 1, 3, 5, 6)
        return c.reshape(8 * self.rows, -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", type=int, nargs=3, metavar="SIZE")
    parser.add_argument("--engine")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    m, k, n = given.sizes
    product, chance = Product(m, k, n), np.random.default_rng(0)
    a, b = chance.standard_normal((m, k), "f4"), chance.standard_normal((k, n), "f4")
    program, times = vsm.assemble("\n".join(product.lines())), []
    for _ in range(given.runs):
        machine = vsm.Machine(engine=given.engine, threads=given.threads)
        product.write(machine, a, b)
        wall, processor = time.perf_counter(), time.process_time()
        machine.run(program)
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    c = product.read(machine)
    assert abs(c - a @ b).max() < 1e-4 * abs(c).max()
    wall, processor = map(median, zip(*times, strict=True))
    print(
        f"{program.score} words: first run {times[0][0]:.3f} s, median {wall:.3f} s,"
        f" processor {processor:.3f} s; CRC of the result {zlib.crc32(c):08x}"
    )


if __name__ == "__main__":
    main()

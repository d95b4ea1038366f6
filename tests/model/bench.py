"""The emulator on a small part of the chip, loaded and read as plain arrays and integers."""

import numpy as np

import vsm
from vsm.assembler.program import listing_of
from vsm.engine.engine import Engine, Output
from vsm.engine.shape import Shape
from vsm.engine.state import State

GROUP, L2B = 2, 1


def words(lanes):
    """[..., lane] of any unsigned type as [..., 4] words, with zeros below."""
    raw = np.ascontiguousarray(lanes, lanes.dtype.newbyteorder(">")).view(np.uint8)
    padded = np.zeros((*raw.shape[:-1], 16), np.uint8)
    padded[..., : raw.shape[-1]] = raw
    return padded.view(">u4").astype(np.uint32)


def integers(array):
    """[..., word] as nested lists of one Python integer for each run of words."""
    total = 0
    for word in np.moveaxis(array, -1, 0):
        total = total << 32 | word.astype(object)
    return total.tolist()


class Bench:
    """Simulates some L1Bs of one L2B, and shows the last of them."""

    def __init__(self, mabs, l1bs=(5,)):
        self.state = State(Shape((GROUP,), (L2B,), l1bs))
        step = mabs[1] - mabs[0] if len(mabs) > 1 else 1
        self.mabs = slice(mabs[0], mabs[-1] + 1, step)

    def __getitem__(self, place):
        """A view: [word, MAB, PE], or [word] for L1BM."""
        grid = self.state.grid(place)[:, 0, 0, -1]
        return grid if grid.ndim == 1 else grid[:, self.mabs]

    def run(self, program):
        program = vsm.assemble(program, check=False) if isinstance(program, str) else program
        Engine(self.state).run(listing_of(program), Output())
        self.state.move(np.asarray)  # back from a GPU, since the tests work on views

    def put(self, place, buses, address=0):
        """Stores [cycle, MAB, PE, word] where `$ll<place><address>v` reads it."""
        rows = np.moveaxis(buses, -1, 1).reshape(-1, *buses.shape[1:3])
        self[place][address : address + len(rows)] = rows

    def take(self, place):
        """[cycle][MAB][PE]: the buses at `$ll<place>0v`."""
        rows = self[place][:16]
        return integers(np.moveaxis(rows.reshape(4, 4, *rows.shape[1:]), 1, -1))

    def flags(self, entry):
        """[cycle][MAB][PE]"""
        return self["omr"][4 * entry : 4 * entry + 4].tolist()

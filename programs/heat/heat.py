"""Lets heat flow through a plate on the emulated chip: `python programs/heat/heat.py`.

The kernel is one step of the five-point stencil. With `carry=1` its result takes the place of its
argument, so the grid stays on the machine and the host only reads it for the picture.
"""

import argparse

import numpy as np
from rich.console import Console
from rich.progress import track

import vsm

RATE = 0.24  # the scheme is stable up to 0.25
FRAMES = 4


def step(u):
    """The edges keep their temperatures."""
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    u[1:-1, 1:-1] += RATE * (neighbours - 4 * u[1:-1, 1:-1])
    return u


def first_grid(size):
    """A hot ring and a hot bar, and a left edge that is kept hot."""
    y, x = np.mgrid[:size, :size] / size
    ring = abs(np.hypot(x - 0.6, y - 0.38) - 0.2) < 0.06
    bar = (abs(x - 0.55) < 0.3) & (abs(y - 0.8) < 0.04)
    return np.float32(ring | bar | (x == 0))


def simulate(size=128, steps=300, engine=None):
    """Returns the grid at the start, and after each third of the steps."""
    frames, machine = [first_grid(size)], vsm.Machine(engine=engine)
    kernel = vsm.compile(step, frames[0], carry=1, effort=0)
    kernel.write(machine, frames[0])
    for done in track(range(1, steps + 1), "heat flows", console=Console(stderr=True)):
        machine.run(kernel.program)
        if done * (FRAMES - 1) >= len(frames) * steps:
            frames.append(kernel.read(machine))
    return frames


def save_picture(frames, path):
    from PIL import Image

    strip = np.hstack([np.pad(each, ((0, 0), (0, 4)), constant_values=1) for each in frames])
    colours = np.clip(3 * strip[:, :-4, None] - np.arange(3), 0, 1)  # black, red, yellow, white
    Image.fromarray(np.uint8(255 * colours)).quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--size", type=int, default=128, help="of the grid's side")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--engine", help="native, numpy or cuda")
    parser.add_argument("--picture", help="a PNG file to write, which takes Pillow")
    options = parser.parse_args()
    if options.steps < 1 or options.size < 3:
        parser.error("--steps is at least 1, and --size at least 3")
    try:
        grids = simulate(options.size, options.steps, options.engine)
        if options.picture:
            save_picture(grids, options.picture)
    except (vsm.Error, ValueError, OSError, ImportError) as error:
        parser.error(str(error))
    before, after = (each[1:-1, options.size // 4 : -1].max() for each in (grids[0], grids[-1]))
    print(f"away from the hot edge, the peak fell from {before:.3f} to {after:.3f}")

"""Lets two clouds of stars merge on the emulated chip: `python programs/cluster/cluster.py`.

The kernel is one leapfrog step with the forces between all pairs, and also gives the energy. With
`carry=1` the dict of positions and velocities stays on the machine. All stars have the same mass;
the total mass and the constant of gravity are 1.
"""

import argparse

import numpy as np
from rich.console import Console
from rich.progress import Progress

import vsm

TIME_STEP, SOFTENING = 0.04, 0.15
FRAMES = 4


def step(stars):
    """Drift, kick, drift. The energy is that at the middle of the step."""
    x, v = stars["x"] + TIME_STEP / 2 * stars["v"], stars["v"]
    apart = x[None, :] - x[:, None]
    nearness = ((apart**2).sum(axis=2) + SOFTENING**2) ** -0.5
    kicked = v + TIME_STEP * (apart * nearness[..., None] ** 3).mean(axis=1)
    itself = 1 / (SOFTENING * len(x))  # what a star's distance to itself adds to the mean
    energy = (((v + kicked) ** 2).sum() / (4 * len(x)) - (nearness.mean() - itself)) / 2
    return {"x": x + TIME_STEP / 2 * kicked, "v": kicked}, energy


def first_stars(count, rng):
    side = np.where(np.arange(count) % 2, 1, -1)[:, None]
    x = rng.normal(0, 0.25, (count, 3)) + side * [1, 0, 0]
    v = rng.normal(0, 0.3, (count, 3)) + side * [-0.15, 0.2, 0]
    return {"x": np.float32(x), "v": np.float32(v - v.mean(axis=0))}


def simulate(count=256, steps=150, engine=None, seed=0):
    """Returns the energy in each step, and the positions at the start and after each third."""
    stars, machine = first_stars(count, np.random.default_rng(seed)), vsm.Machine(engine=engine)
    kernel = vsm.compile(step, stars, carry=1, effort=0)
    kernel.write(machine, stars)
    energies, frames = [], [stars["x"]]
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=steps)
        for done in range(1, steps + 1):
            machine.run(kernel.program)
            energies.append(float(kernel.read(machine, 1)))
            progress.update(task, advance=1, description=f"energy {energies[-1]:.5f}")
            if done * (FRAMES - 1) >= len(frames) * steps:
                frames.append(kernel.read(machine, 0)["x"])
    return energies, frames


def save_picture(frames, path, side=160):
    """Seen from above, with a colour for each cloud."""
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (len(frames) * (side + 4) - 4, side), "white")
    for number, positions in enumerate(frames):
        panel = Image.new("RGB", (side, side))
        for star, (x, y, _) in enumerate((positions / 4 + 0.5) * side):
            ImageDraw.Draw(panel).rectangle((x, y, x + 1, y + 1), ("orange", "skyblue")[star % 2])
        picture.paste(panel, (number * (side + 4), 0))
    picture.quantize(4).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--stars", type=int, default=256)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--engine", help="native, numpy or cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", help="a PNG file to write, which takes Pillow")
    options = parser.parse_args()
    if options.steps < 1 or options.stars < 2:
        parser.error("--steps is at least 1, and --stars at least 2")
    try:
        history, views = simulate(options.stars, options.steps, options.engine, options.seed)
        if options.picture:
            save_picture(views, options.picture)
    except (vsm.Error, ValueError, OSError, ImportError) as error:
        parser.error(str(error))
    drift = np.ptp(history) / abs(history[0])
    print(f"the energy began at {history[0]:.5f} and varied by {drift:.3%} in {len(history)} steps")

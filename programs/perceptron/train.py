"""Trains a perceptron on the emulated chip: `python programs/perceptron/train.py`.

One compiled kernel does a whole step: forward, backward and update. The weights stay in the DRAM of
one machine from step to step, so the host only sends a batch and reads the loss.
"""

import argparse

import numpy as np
from rich.console import Console
from rich.progress import Progress

import vsm

BATCH, FEATURES, HIDDEN, CLASSES = 256, 64, 32, 10
RATE = 0.5


def step(w1, b1, w2, b2, x, labels):
    """The new weights, and the cross-entropy of the old ones."""
    hidden = np.maximum(x @ w1 + b1, 0)
    scores = hidden @ w2 + b2
    scores = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    total = odds.sum(axis=1, keepdims=True)
    is_right = labels[:, None] == np.arange(CLASSES)
    loss = np.where(is_right, np.log(total) - scores, 0).sum() / BATCH

    d_scores = (odds / total - is_right) * (RATE / BATCH)
    d_hidden = np.where(hidden > 0, d_scores @ w2.T, 0)
    w1, b1 = w1 - x.T @ d_hidden, b1 - d_hidden.sum(axis=0)
    w2, b2 = w2 - hidden.T @ d_scores, b2 - d_scores.sum(axis=0)
    return w1, b1, w2, b2, loss


def first_weights(rng):
    shapes = (FEATURES, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)
    return [np.float32(rng.normal(0, shape[0] ** -0.5, shape)) for shape in shapes]


def batches(rng):
    """Noisy points around two opposite centres for each class, which no line can separate."""
    centres = rng.normal(0, 1, (CLASSES, FEATURES))
    while True:
        labels = rng.integers(CLASSES, size=BATCH, dtype=np.int32)
        points = centres[labels] * rng.choice([-1, 1], (BATCH, 1))
        yield np.float32(points + rng.normal(0, 1, points.shape)) / 2, labels


def train(steps=60, engine=None, seed=0, effort=0):
    """Returns the loss of each step, and the last weights."""
    rng, machine, losses = np.random.default_rng(seed), vsm.Machine(engine=engine), []
    weights, data = first_weights(rng), batches(rng)
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("compiling", total=steps)
        batch = next(data)
        kernel = vsm.compile(step, *weights, *batch, carry=4, precision="pseudo", effort=effort)
        kernel.write(machine, *weights, *batch)
        for _ in range(steps):
            machine.run(kernel.program)
            losses.append(float(kernel.read(machine, -1)))
            progress.update(task, advance=1, description=f"loss {losses[-1]:.4f}")
            kernel.write(machine, None, None, None, None, *next(data))
    return losses, kernel.read(machine)[:4]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--engine", help="native, numpy or cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=int, default=0, help="of the compiler's search")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps is at least 1")
    try:
        history, _ = train(**vars(options))
    except (vsm.Error, ValueError) as error:
        parser.error(str(error))
    print(f"the loss fell from {history[0]:.4f} to {history[-1]:.4f} in {len(history)} steps")

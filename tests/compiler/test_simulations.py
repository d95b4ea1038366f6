"""The heat and star examples under programs/, at small sizes."""

import runpy
from pathlib import Path

import numpy as np
from PIL import Image


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / f"programs/{name}/{name}.py"))


def test_heat_flows_as_it_does_under_numpy(tmp_path):
    heat = example("heat")
    frames, expected = heat["simulate"](size=16, steps=6), heat["first_grid"](16)
    for _ in range(6):
        expected = heat["step"](expected)
    np.testing.assert_allclose(frames[-1], expected, atol=1e-6)
    assert abs(frames[-1] - frames[0]).max() > 0.3
    heat["save_picture"](frames, tmp_path / "heat.png")
    with Image.open(tmp_path / "heat.png") as picture:
        assert picture.size == (4 * 16 + 3 * 4, 16)


def test_the_stars_keep_their_energy(tmp_path):
    cluster = example("cluster")
    energies, frames = cluster["simulate"](count=16, steps=12)
    stars = cluster["first_stars"](16, np.random.default_rng(0))
    for _ in energies:
        stars, energy = cluster["step"](stars)
    np.testing.assert_allclose(frames[-1], stars["x"], atol=1e-5)
    np.testing.assert_allclose(energies, energy, rtol=5e-3)
    cluster["save_picture"](frames, tmp_path / "cluster.png")
    with Image.open(tmp_path / "cluster.png") as picture:
        assert len(picture.getcolors()) == 4

"""Modules with random weights, against PyTorch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import vsm
from tests.test_docs import run_page


class Transformer(nn.Module):
    def __init__(self, words=50, width=32, length=8):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.before, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        layers = nn.LayerNorm(width), nn.Linear(width, 64), nn.GELU(), nn.Linear(64, width)
        self.mlp, self.head = nn.Sequential(*layers), nn.Linear(width, words)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        heads = self.mix(self.before(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + attended.transpose(1, 2).flatten(2)
        return self.head((x + self.mlp(x))[:, -1])


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.stem, self.block = nn.Sequential(*layers), nn.Conv2d(8, 8, 3, padding=1)
        self.head = nn.Linear(8, 10)
        self.stem[1].running_mean.normal_()

    def forward(self, image):
        x = self.stem(image)
        return self.head(torch.relu(x + self.block(x)).mean((2, 3)))


@pytest.mark.parametrize(
    ("kind", "draw", "layers"),
    [
        (Transformer, lambda: torch.randint(50, (1, 8)), {"mix", "mlp.1", "mlp.3", "head"}),
        (Convolutional, lambda: torch.randn(1, 3, 14, 14), {"stem.0", "block", "head"}),
    ],
    ids=["transformer", "convolutional"],
)
def test_a_tiny_model(kind, draw, layers):
    torch.manual_seed(0)
    module = kind().eval()
    kernel, x = vsm.compile(module, draw(), precision="pseudo"), draw()
    found = kernel(x)
    torch.testing.assert_close(found, module(x), rtol=0, atol=1e-4)
    late = kernel(x.numpy(), machine=vsm.Machine(hardware=True, dirty=True))
    assert isinstance(late, np.ndarray) and (late == found.numpy()).all()
    assert not vsm.check(kernel.source)
    assert layers <= {row.line for row in kernel.report}


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page((Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8"))


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(4), nn.Dropout()], ids=["norm", "dropout"])
def test_a_module_that_trains_is_refused(layer):
    with pytest.raises(vsm.CompileError, match=r"module\.eval\(\)"):
        vsm.compile(nn.Sequential(layer), torch.ones(2, 4))


def test_an_example_that_the_module_cannot_take():
    with pytest.raises(vsm.CompileError, match="PyTorch cannot export the module"):
        vsm.compile(nn.Linear(4, 4), np.ones((2, 5)))

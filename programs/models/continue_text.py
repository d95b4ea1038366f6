"""Continues a prompt with distilgpt2, which runs whole on the emulated chip.

    pip install ".[torch]" transformers
    python programs/models/continue_text.py "The chip has no branches, so"

The model, distilbert/distilgpt2, is by Hugging Face, and is downloaded from its hub.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import vsm

NAME = "distilbert/distilgpt2"
WINDOW = 64  # tokens


class NextToken(torch.nn.Module):
    """The logits after the token at `last`. No token sees later ones, so those can be padding."""

    def __init__(self, name=NAME):
        super().__init__()
        model = AutoModelForCausalLM.from_pretrained(name)
        self.transformer, self.lm_head = model.transformer, model.lm_head
        self.eval()

    def forward(self, tokens, last):
        states = self.transformer(input_ids=tokens, use_cache=False).last_hidden_state
        return self.lm_head(states[0].index_select(0, last))


def window(tokens):
    """The arguments of `NextToken` for the end of a text."""
    kept = tokens[-WINDOW:]
    return torch.tensor([kept + [0] * (WINDOW - len(kept))]), torch.tensor([len(kept) - 1])


def greedy(logits_of, prompt, count):
    """Yields the likeliest token each time. `logits_of` is the module or its kernel."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(*window(tokens)).argmax()))
        yield tokens[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    parser.add_argument("--precision", default="pseudo", choices=["single", "pseudo", "half"])
    parser.add_argument("--kernel", type=Path, help="load this file, or save it if there is none")
    given = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer.encode(given.prompt) or [tokenizer.bos_token_id]
    if given.kernel and given.kernel.exists():
        kernel = vsm.Kernel.load(given.kernel)
    else:
        kernel = vsm.compile(NextToken(), *window(prompt), precision=given.precision)
        if given.kernel:
            kernel.save(given.kernel)
    streamer = TextStreamer(tokenizer)  # it holds back the part of a word or of a character
    streamer.put(np.array(prompt))
    for token in greedy(kernel, prompt, given.tokens):
        if token == tokenizer.eos_token_id:
            break
        streamer.put(np.array([token]))
    streamer.end()
    print(f"on a board an estimated {1e3 * kernel.report.seconds:.2f} ms a token", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Compiles and runs the two pretrained models of programs/models, and compares with PyTorch.

    python benchmarks/models.py [distilgpt2] [resnet50] [--photo FILE] [--precision P ...]
                                [--tokens N] [--engine E]

It needs the `torch` extra, transformers and pillow, and downloads the models. Each column of the
table is measured in a process of its own. The time and the memory of a compile include PyTorch's
exporter and the loaded module. Without a photograph, ResNet-50 gets seeded noise.
"""

import argparse
import resource
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import vsm
from vsm.compiler.report import aligned

EXAMPLES = Path(__file__).resolve().parent.parent / "programs" / "models"
PROMPTS = "The chip has no branches, so", "Once upon a time", "The capital of France is"


def distilgpt2(given):
    """The module, its inputs, and a function that says how well a kernel agrees with it."""
    example = runpy.run_path(str(EXAMPLES / "continue_text.py"))
    module, tokenizer = example["NextToken"](), example["AutoTokenizer"]
    prompts = [*map(tokenizer.from_pretrained(example["NAME"]).encode, PROMPTS)]

    def agreement(run):
        counts = []
        for prompt in prompts:
            texts = (example["greedy"](each, prompt, given.tokens) for each in (run, module))
            pairs = enumerate(zip(*texts, strict=True))
            counts.append(next((k for k, (x, y) in pairs if x != y), given.tokens))
        return f"{', '.join(map(str, counts))} of {given.tokens} tokens"

    return module, example["window"](prompts[0]), agreement


def resnet50(given):
    import torch

    example = runpy.run_path(str(EXAMPLES / "label_photo.py"))
    module, x = example["classifier"](), torch.randn(1, 3, 224, 224)
    if given.photo:
        x = example["pixels"](example["Image"].open(given.photo))

    def agreement(run):
        found, wanted = (each[0].topk(5).indices for each in (run(x), module(x).logits))
        return f"{int((found == wanted).sum())} of the top 5"

    return module, (x,), agreement


MODELS = {"distilgpt2": distilgpt2, "resnet50": resnet50}


def timed(work):
    """Its result, and its time on the clock and on the CPU as text."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, f"{time.perf_counter() - clock:.1f} s ({time.process_time() - cpu:.1f} s CPU)"


def measured(name, precision, given):
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    module, inputs, agreement = MODELS[name](given)
    kernel, compiling = timed(lambda: vsm.compile(module, *inputs, precision=precision))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    machine = vsm.Machine(engine=given.engine)

    def run(*arrays):
        return kernel(*arrays, machine=machine)

    found, first = timed(lambda: run(*inputs))
    warm = timed(lambda: run(*inputs))[1]
    wanted = module(*inputs)
    wanted, report = getattr(wanted, "logits", wanted), kernel.report
    late = kernel(*inputs, machine=vsm.Machine(engine=given.engine, hardware=True))
    return {
        "": f"{name}, {precision}",
        "agrees with PyTorch": agreement(run),
        "error of the logits": f"{float((found - wanted).abs().max() / wanted.abs().max()):.1e}",
        "words": f"{report.words:,}",
        "cycles": f"{report.cycles:,}",
        "times the floor": f"{report.cycles / report.floor:.2f}",
        "on a board, estimated": f"{1e3 * report.seconds:.2f} ms",
        "compiled in": compiling,
        "memory": f"{peak / 1e9:.1f} GB",
        "first call": first,
        "warm call": warm,
        "board warnings": str(len(vsm.check(kernel.source))),
        "hardware mode": "same bits" if torch.equal(late, found) else "DIFFERS",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=" or ".join(MODELS))
    parser.add_argument("--photo", type=Path)
    parser.add_argument("--precision", nargs="+", default=["pseudo", "half"])
    parser.add_argument("--tokens", type=int, default=20, help="for each of three prompts")
    parser.add_argument("--engine")
    given, columns = parser.parse_args(), []
    if not {*given.models} <= MODELS.keys():
        parser.error(f"a model is {' or '.join(MODELS)}")
    for name in given.models or MODELS:
        for precision in given.precision:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                columns.append(pool.submit(measured, name, precision, given).result())
    rows = [[key, *(each[key] for each in columns)] for key in columns[0]]
    print(aligned(rows, "<" + ">" * len(columns)))


if __name__ == "__main__":
    main()

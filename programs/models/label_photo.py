"""Labels a photograph with ResNet-50, which runs whole on the emulated chip.

    pip install ".[torch]" transformers pillow
    python programs/models/label_photo.py PHOTO.jpg

The model, microsoft/resnet-50, is by Microsoft, and is downloaded from the Hugging Face hub.
"""

import argparse
import sys
from pathlib import Path

from PIL import Image, ImageOps
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageClassification

import vsm

NAME = "microsoft/resnet-50"


def classifier():
    return AutoModelForImageClassification.from_pretrained(NAME).eval()


def pixels(photo):
    """Scaled, cropped and normalised as the model was trained: [1, 3, 224, 224]."""
    upright = ImageOps.exif_transpose(photo).convert("RGB")
    return AutoImageProcessor.from_pretrained(NAME)(upright, return_tensors="pt").pixel_values


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photo", type=Path)
    parser.add_argument("--precision", default="pseudo", choices=["single", "pseudo", "half"])
    parser.add_argument("--kernel", type=Path, help="load this file, or save it if there is none")
    given = parser.parse_args()
    try:
        photo = Image.open(given.photo)
        photo.load()
    except OSError as error:
        parser.error(str(error))
    x = pixels(photo)
    if given.kernel and given.kernel.exists():
        kernel = vsm.Kernel.load(given.kernel)
    else:
        kernel = vsm.compile(classifier(), x, precision=given.precision)
        if given.kernel:
            kernel.save(given.kernel)
    labels, best = AutoConfig.from_pretrained(NAME).id2label, kernel(x)[0].softmax(0).topk(5)
    for chance, label in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{chance:6.1%}  {labels[label]}")
    print(f"on a board an estimated {1e3 * kernel.report.seconds:.2f} ms", file=sys.stderr)


if __name__ == "__main__":
    main()

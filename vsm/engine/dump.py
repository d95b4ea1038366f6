"""The text of `d get` lines, exactly as the vendor's emulator prints it."""

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import LEVELS, depth
from vsm.arch.formats import BLOCK_BITS, DOUBLE, EXTENDED_SHIFT, FLOATS
from vsm.arith import lanes
from vsm.arith.floats import to_host
from vsm.arith.lanes import Array
from vsm.arith.rounding import to_nearest
from vsm.engine.debug import Reading

_RAW = "(f:%g, i:{{0x%X,0x%X},{0x%X,0x%X}}, v:0x%X)"


def elements(words: Array, width: int) -> Array:
    """[row, word] as [row, element]."""
    return lanes.split(words[..., None], width, words.shape[1] * 32 // width)[..., 0]


def floats(bits: Array, dtype: str, common: Array | None = None) -> Array:
    """The values of elements under a dtype of `d get`.

    `common` is the exponent of their block, which an extended half needs.
    """
    precision = dtype[-1]
    form = FLOATS[precision]
    if dtype[0] != "b":
        return to_host(bits, form)
    bits = lanes.integers(bits) & -(1 << (form.fraction - BLOCK_BITS[precision]))
    if precision != "h" or common is None:
        return to_host(bits, form, block=True)
    extended = form.split(bits)[1] == 0
    values = to_host(np.where(extended, bits | common << form.fraction, bits), form, block=True)
    return np.asarray(values / np.where(extended, 1 << EXTENDED_SHIFT, 1))


def _body(words: Array, dtype: str) -> tuple[str, list[Array]]:
    """The template and the columns for one word or long word of each row."""
    if not dtype:
        whole = elements(words, 64)
        return _RAW, [to_host(whole, DOUBLE), elements(words, 16), whole]
    width = FLOATS[dtype[-1]].width
    bits = elements(words, width)
    count = bits.shape[1]
    template = f"({', '.join(['%g'] * count)}) ({', '.join([f'0x%0{width // 4}x'] * count)})"
    return template, [floats(bits, dtype), bits]


@to_nearest
def dump_lines(reading: Reading) -> list[str]:
    place, words = PLACES[reading.cells.place], reading.words
    levels = depth(place.level)
    columns = [reading.cells.locations[:, :levels], reading.cells.addresses[:, None]]
    if place.kind == "flags":
        body = "Mask{%d}"
        columns.append(words)
    else:
        parts = [_body(words[:, k : k + 2], reading.dtype) for k in range(0, words.shape[1], 2)]
        templates = [template for template, _ in parts]
        columns += [column for _, group in parts for column in group]
        if not reading.dtype and len(parts) == 2:
            templates[1] = templates[1].replace("%g", "%G")
        body = templates[0] if len(parts) == 1 else "{" + ", ".join(templates) + "}"
    location = "".join(f"{level}%d" for level in list(LEVELS)[:levels])
    template = f"DEBUG-{place.dump}({location},%d):{body} #%s"
    lists = [values for column in columns for values in column.T.tolist()]
    return [template % row for row in zip(*lists, reading.texts, strict=True)]

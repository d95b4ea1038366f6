"""Writes testcases in the official format from arrays and layouts."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any

import numpy as np

from vsm.arch.chip import GROUPS, depth, location_name
from vsm.arith.lanes import UNSIGNED, Array
from vsm.engine.cells import ALL
from vsm.tensors import arguments
from vsm.tensors.dtypes import as_array
from vsm.tensors.layout import parse_layout
from vsm.tensors.placement import Placement, pieces
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError
from vsm.text.source import INSERTION_MARKER, OUTPUT_MARKER, unix_text


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input or an expected output of a testcase: values, and their place on the chip."""

    layout: str
    """Such as `((4:2), (2:1, 4_PE:1, 2_W:1))@LM0`."""
    values: Any
    """A numpy array, or a str for the Dtype `String`."""
    _: KW_ONLY
    base: int = 0
    """The first address: in words for LM and GRF, in long words elsewhere."""
    dtype: str | None = None
    """A Dtype such as `Half`. By default it follows the array."""
    atol: float = 0.0
    rtol: float = 0.0


def _string(codes: Sequence[int]) -> str:
    return (
        '"'
        + bytes(codes).decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"')
        + '"'
    )


def _selectors(location: list[int], levels: int) -> list[str]:
    """`c` and `b` need an `n`, so such a line is repeated for each group."""
    given = [None if index == ALL else index for index in location[:levels]]
    if given[0] is None and any(index is not None for index in given[1:3]):
        return [location_name([group, *given[1:]]) for group in range(GROUPS)]
    return [location_name(given)]


def _tolerances(tensor: Tensor) -> str:
    given = {name: arguments.real(name, getattr(tensor, name)) for name in ("atol", "rtol")}
    if not all(value >= 0 for value in given.values()):
        raise ValueError("a tolerance is not negative")
    return "".join(f" {name}={value!r}" for name, value in given.items() if value)


def _long_words(placement: Placement, values: Array, is_input: bool) -> Iterator[tuple[Any, ...]]:
    """The address, location, words, values and indices of each, by their first elements."""
    dtype, keys = placement.dtype, placement.long_words()
    numbers = range(1, placement.size + 1)  # 0 is for an empty lane
    owners = placement.arrange(keys, lambda piece: np.array(numbers[piece], np.uint32))
    if ((owners[:, :-1] == 0) & (owners[:, 1:] > 0)).any():
        raise ValueError("in a testcase, the elements of a long word fill its first lanes")
    order = np.argsort(owners.min(axis=1, where=owners > 0, initial=placement.size))
    for piece in pieces(len(keys)):
        cells, held = placement.cells(keys[order[piece]], is_input), owners[order[piece]]
        elements = held[held > 0] - 1
        bits = np.zeros(held.shape, UNSIGNED[dtype.width])
        bits[held > 0] = dtype.encode(values.flat[elements])
        indices = zip(*(a.tolist() for a in np.unravel_index(elements, values.shape)), strict=True)
        for address, location, words, lanes, count in zip(
            cells.addresses.tolist(),
            cells.locations.tolist(),
            dtype.pack(bits).tolist(),
            dtype.decode(bits).tolist(),
            np.count_nonzero(held, axis=1).tolist(),
            strict=True,
        ):
            yield address, location, words, lanes[:count], list(islice(indices, count))


def _block(tensor: Tensor, number: int, is_input: bool) -> Iterator[str]:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"inputs and outputs are lists of Tensor, not of {type(tensor).__name__}")
    layout, tolerances = parse_layout(tensor.layout), _tolerances(tensor) * (not is_input)
    values, dtype = as_array(tensor.values, tensor.dtype or layout.dtype)
    placement = Placement(layout, values.shape, dtype, tensor.base)
    place = placement.place
    if is_input and place.kind == "pdm":
        raise ValueError("a testcase cannot load PDM")
    # Without the shape, `vsm check --testcase` could not tell padding from lost lines.
    padded = not is_input and len(placement.long_words()) < layout.long_words
    shape = f"({','.join(map(str, values.shape))})/" * padded
    title = f"{'In' if is_input else 'Out'}({number})"
    yield f"# ======= {title}: {shape}{layout} / {dtype.name} ======="
    name = f"${'l' * (place.level != 'n')}{place.name}"
    for address, location, (high, low), lanes, indices in _long_words(placement, values, is_input):
        literal = (_string if dtype.kind == "string" else repr)(lanes)
        listed = ",".join(f"[{','.join(map(str, index))}]" for index in indices)
        note = f"{literal} / {dtype.name} @{listed}{tolerances}"
        for selector in _selectors(location, depth(place.level)):
            if not is_input:
                yield f"d getd {name}{address}{selector} 1 # expect={note}"
            elif place.kind == "dram":
                yield f"r {location[0]} {address:09X} 001 {high:08X}{low:08X} # values={note}"
            else:
                yield f"d set {name}{address}{selector} 1 {high:08X}{low:08X} # values={note}"


def _lines(inputs: Iterable[Tensor], outputs: Iterable[Tensor], suffix: str) -> Iterator[str]:
    for k, tensor in enumerate(inputs):
        yield from _block(tensor, k, True)
    yield from ["", INSERTION_MARKER, *[suffix.removesuffix("\n")] * bool(suffix), OUTPUT_MARKER]
    for k, tensor in enumerate(outputs):
        yield from _block(tensor, k, False)


def testcase_text(inputs: Iterable[Tensor], outputs: Iterable[Tensor], suffix: str) -> str:
    if not (outputs := list(outputs)):
        raise ValueError("a testcase needs at least one output")
    text = io.StringIO()
    for line in _lines(inputs, outputs, unix_text(arguments.text("suffix", suffix))):
        text.write(line + "\n")
        if text.tell() > limits.FILE_BYTES:  # before it fills the memory
            message = f"the testcase would be larger than {limits.FILE_BYTES:,} bytes"
            raise InputError(Diagnostic("L1", message, "<testcase>"))
    return text.getvalue()
